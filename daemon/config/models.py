"""A choice of forecasters or detectors: a list of names, or a mapping from names to parameters."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from tidegauge.config.fields import suggestion

Choice = dict[str, dict[str, Any]]

DEFAULT_FORECASTERS = ("ses", "holt", "holt_winters", "ar", "outlook")
DEFAULT_DETECTORS = ("mad", "iqr", "lof", "isolation_forest")
SET_BY_THE_ENGINE = {"dimensions", "compact"}
GROUP_STATISTICS = ("mahalanobis", "breadth", "corroboration")
"""A joint group's own detectors, and its default ones."""


def _as_mapping(given: Any) -> Any:
    chosen: dict[Any, Any] = {}
    for item in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(item, str | dict):
            raise ValueError("write a list of names, or a mapping from each name to its parameters")
        chosen |= {item: {}} if isinstance(item, str) else item
    return {name: {} if parameters is None else parameters for name, parameters in chosen.items()}


def _check(chosen: Choice, word: str, known: Mapping[str, Any], build: Callable[[Any, dict[str, Any]], Any]) -> None:
    problems = []
    for name, parameters in chosen.items():
        if name not in known:
            hint = "; name another library's model under `plugins`" if "." in name else suggestion(name, known)
            problems.append(f"there is no {word} {name[:50]!r}{hint}")
            continue
        allowed = [field.name for field in fields(known[name]) if field.init and field.name not in SET_BY_THE_ENGINE]
        unknown = [key for key in parameters if key not in allowed]
        problems += [f"{name} has no parameter {key[:50]!r}{suggestion(key, allowed)}" for key in unknown]
        try:
            build(known[name], {key: value for key, value in parameters.items() if key in allowed}).layout()
        except (TypeError, ValueError) as error:
            problems.append(str(error))
    if problems:
        raise ValueError("\n".join(problems))


def _forecasters(chosen: Choice) -> Choice:
    from tidegauge.forecasters import FORECASTERS

    _check(chosen, "forecaster", FORECASTERS, lambda model, parameters: model.for_engine(**parameters))
    if not chosen:
        raise ValueError("choose at least one forecaster, such as ses or holt_winters")
    return chosen


def _detectors(chosen: Choice) -> Choice:
    from tidegauge.detectors import DETECTORS

    _check(chosen, "detector", DETECTORS, lambda model, parameters: model.for_engine(1, **parameters))
    return chosen


def _joint_detectors(chosen: Choice) -> Choice:
    from tidegauge.detectors.joint import JOINT_DETECTORS, for_group

    for name in GROUP_STATISTICS:
        if chosen.get(name):
            raise ValueError(f"{name} has no parameters")
    models = {name: parameters for name, parameters in chosen.items() if name not in GROUP_STATISTICS}
    known = dict.fromkeys(GROUP_STATISTICS) | JOINT_DETECTORS
    _check(models, "joint detector", known, lambda model, parameters: for_group(model.name, 1, **parameters))
    if not chosen:
        raise ValueError("choose at least one detector, such as knn or pca")
    return chosen


_MAPPING = {"type": "object", "additionalProperties": {"type": ["object", "null"]}}
_SCHEMA = WithJsonSchema(
    {"anyOf": [{"type": "string"}, {"type": "array", "items": {"anyOf": [{"type": "string"}, _MAPPING]}}, _MAPPING]}
    | {"format": "models"}
)
Forecasters = Annotated[Choice, BeforeValidator(_as_mapping), AfterValidator(_forecasters), _SCHEMA]
Detectors = Annotated[Choice, BeforeValidator(_as_mapping), AfterValidator(_detectors), _SCHEMA]
JointDetectors = Annotated[Choice, BeforeValidator(_as_mapping), AfterValidator(_joint_detectors), _SCHEMA]
