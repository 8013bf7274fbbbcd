"""How kernels are compiled and cached. Every numba option of the project is here.

There is no fastmath: reassociation would let results differ between machines and between batch sizes.
"""

import hashlib
import itertools
import logging
import os
import re
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.core import bytecode, event

Record: TypeAlias = Any
"""One element of a structured array, which a kernel sees as a mutable struct."""
Pointer: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger("tidegauge")

# A zero division must give inf or NaN: raising would leave a batch half learnt.
_OPTIONS = {"error_model": "numpy", "nogil": True}
_OWN_IMPORT = re.compile(r"^from (tidegauge[\w.]*) import (.*)", re.MULTILINE)

# numba names machine code by per-process counters, so kernels cached by different processes for different
# record types can share a name, and the loader would then link one in place of the other.
bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(48))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk."""
    with _cache_folder(function) as cached:
        return cast(Function, numba.njit(cache=cached, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a function into each kernel that calls it."""
    return cast(Function, numba.njit(forceinline=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """Compile a function that kernels call rarely. It stays out of their loops."""
    return cast(Function, numba.njit(forceinline=False, no_cfunc_wrapper=True, **_OPTIONS)(function))


@cache
def entry_point(function: Any, signature: Any) -> Any:
    """Compile an `inlined` function on its own, so that kernels can call it by its `address`."""
    with _cache_folder(function.py_func, str(signature)) as cached:
        return numba.cfunc(signature, cache=cached, error_model="numpy", forceinline=True)(function.py_func)


@contextmanager
def _cache_folder(function: Callable[..., Any], variant: str = "") -> Iterator[bool]:
    """Point numba at a folder named by all the source that the function can reach; say if there is one.

    numba itself hashes only the function's own file, so a kernel that calls into another would go stale.
    """
    root, previous = _cache_root(), numba.config.CACHE_DIR
    if root:
        digest = hashlib.sha256(f"{variant}{numba.config.BOUNDSCHECK}".encode())
        for module in sorted(_reachable(function.__module__, set())):
            digest.update(_source(module).encode())
        numba.config.CACHE_DIR = str(root / digest.hexdigest()[:20])
    try:
        yield root is not None
    finally:
        numba.config.CACHE_DIR = previous


def _reachable(module: str, seen: set[str]) -> set[str]:
    if module not in seen and _source(module):
        seen.add(module)
        for parent, names in _OWN_IMPORT.findall(_source(module)):
            children = [f"{parent}.{name}" for name in re.findall(r"\w+", names)] if _is_package(parent) else []
            for imported in [child for child in children if _source(child)] or [parent]:
                _reachable(imported, seen)
    return seen


def _is_package(module: str) -> bool:
    spec = find_spec(module)
    return bool(spec and spec.submodule_search_locations)


@cache
def _source(module: str) -> str:
    spec = find_spec(module) if module != "__main__" else None
    return Path(spec.origin).read_text(encoding="utf-8") if spec and spec.origin else ""


@cache
def _cache_root() -> Path | None:
    """The cache holds code, so it never falls back to a folder that other users can write to."""
    with suppress(OSError, RuntimeError):
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        root = Path(os.environ.get("TIDEGAUGE_CACHE_DIR") or Path(home, "tidegauge"))
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
        return root
    return None


class _FirstCompileNotice(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self.given = False

    def on_start(self, compile_pass: Any) -> None:
        if not self.given and compile_pass.data["module"].startswith("tidegauge"):
            self.given = True
            root = _cache_root()
            kept = f"they are kept in {root}" if root else "set TIDEGAUGE_CACHE_DIR to a writable folder to keep them"
            log.warning("Compiling kernels for this machine, which takes up to a minute; %s.", kept)

    def on_end(self, compile_pass: Any) -> None:
        pass


event.register("numba:run_pass", _FirstCompileNotice())
