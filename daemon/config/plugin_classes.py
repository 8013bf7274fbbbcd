"""The classes that a config may name. A name is looked up in a list, and never imported as a path."""

import inspect
import json
import re
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tidegauge.config.fields import suggestion

ENTRY_POINTS = "tidegauge.plugins"
MAX_PARAMETERS_SIZE = 4096

INTERFACES = {
    "batch_detector": ("fit", "decision_function"),
    "online_detector": ("learn_one", "score_one"),
    "forecaster": ("learn_one", "forecast"),
    "drift_detector": ("update", "drift_detected"),
}

_PYOD_CLASS = re.compile(r"^class (\w+)\(Base(?:DeepLearning)?Detector\)", re.MULTILINE)
# These want graphs, sound, text, whole sequences, labels or other detectors, where we have points and plain data.
_PYOD_UNFIT = ("base", "pyg_", "audio_", "embedding", "ts_", "xgbod", "devnet", "lscp", "so_gaal_new")
_RIVER_MODULES = ("river.anomaly", "river.time_series", "river.drift", "river.drift.binary")
_STATSMODELS = {
    "ARIMA": "statsmodels.tsa.arima.model:ARIMA",
    "ETS": "statsmodels.tsa.exponential_smoothing.ets:ETSModel",
}
_DATA_ARGUMENTS = {"endog", "exog", "dates", "freq", "missing"}


def interface(model: type[Any]) -> str | None:
    return next((name for name, verbs in INTERFACES.items() if all(hasattr(model, verb) for verb in verbs)), None)


@cache
def listed(library: str) -> Mapping[str, str]:
    """Where each class of a library is, as `module:class`."""
    if library == "pyod":  # its source is read, since some of its modules import PyTorch
        spec = find_spec("pyod")
        files = sorted(Path(spec.origin).parent.glob("models/*.py")) if spec and spec.origin else []
        return {
            name: f"pyod.models.{file.stem}:{name}"
            for file in files
            if not file.stem.startswith(_PYOD_UNFIT)
            for name in _PYOD_CLASS.findall(file.read_text(encoding="utf-8"))
        }
    if library == "river":
        return {
            name: f"{module.__name__}:{name}"
            for module in map(import_module, _RIVER_MODULES)
            for name in module.__all__
            if inspect.isclass(model := getattr(module, name)) and interface(model) and not name.endswith("Filter")
        }
    if library == "custom":
        return {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}
    return _STATSMODELS


def find(name: str) -> type[Any]:
    """
    >>> find("statsmodels.Arima")
    Traceback (most recent call last):
    ValueError: there is no plug-in 'statsmodels.Arima'; did you mean statsmodels.ARIMA?
    """
    library, _, own = name.partition(".")
    if library not in ("pyod", "river", "statsmodels", "custom"):
        raise ValueError(f"there is no plug-in {name!r}: a name begins with pyod., river., statsmodels. or custom.")
    if own not in (known := listed(library)):
        hint = suggestion(name, [f"{library}.{one}" for one in known])
        raise ValueError(f"there is no plug-in {name!r}{hint if known else f': nothing provides {ENTRY_POINTS}'}")
    try:
        if library == "custom":
            model = entry_points(group=ENTRY_POINTS)[own].load()
        else:
            module, _, attribute = known[own].partition(":")
            model = getattr(import_module(module), attribute)
    except Exception as error:
        raise ValueError(f"{name} cannot be imported: {error}") from None
    if library != "statsmodels" and not (inspect.isclass(model) and interface(model)):
        verbs = "; ".join(" and ".join(pair) for pair in INTERFACES.values())
        raise ValueError(f"{name} must be a class with one of these pairs: {verbs}")
    return model


def build(model: type[Any], parameters: Mapping[str, Any], seed: int) -> Any:
    """An instance whose random choices follow from the seed, unless the parameters give their own."""
    seeds = {key: seed for key in ("random_state", "seed") if key in inspect.signature(model).parameters}
    return model(**seeds | dict(parameters))


def check(name: str, parameters: Mapping[str, Any]) -> None:
    """Raises `ValueError` for all that shows without data."""
    model = find(name)
    try:
        size = len(json.dumps(parameters, allow_nan=False))
    except (TypeError, ValueError):
        raise ValueError(f"the parameters of {name} may hold only text, finite numbers, lists and mappings") from None
    if size > MAX_PARAMETERS_SIZE:
        raise ValueError(f"the parameters of {name} may have {MAX_PARAMETERS_SIZE} characters, not {size}")
    arguments = inspect.signature(model).parameters.values()
    allowed = [one.name for one in arguments if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
    if name.startswith("statsmodels."):
        allowed = [key for key in allowed if key not in _DATA_ARGUMENTS]
    if unknown := [key for key in parameters if key not in allowed]:
        raise ValueError(
            "\n".join(f"{name} has no parameter {key[:50]!r}{suggestion(key, allowed)}" for key in unknown)
        )
    if name == "statsmodels.ARIMA" and parameters.get("trend") not in (None, "n", "c", "t", "ct"):
        raise ValueError("the trend of statsmodels.ARIMA is one of n, c, t and ct")
    try:
        if name.startswith("statsmodels."):
            model([1.0 + i % 7 for i in range(50_000)], **parameters)
        else:
            build(model, parameters, 0)
    except Exception as error:
        raise ValueError(f"{name} refuses its parameters: {error}") from None
