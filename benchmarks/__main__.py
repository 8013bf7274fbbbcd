"""Print the speed table: the rows of every module here that has a `measure()`, or of the modules named."""

import importlib
import pkgutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.table import Row, show


def rows(names: list[str]) -> Iterator[Row]:
    for name in names:
        if measure := getattr(importlib.import_module(f"benchmarks.{name}"), "measure", None):
            yield from measure()


everything = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name != "__main__"]
show(rows(sys.argv[1:] or everything))
