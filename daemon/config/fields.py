"""The building blocks of config sections."""

from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, ConfigDict, PlainSerializer, PlainValidator, WithJsonSchema

from tidegauge.selector import Selector
from tidegauge.times import format_duration, parse_duration


class Section(BaseModel):
    """A field's docstring is its entry in the config reference."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        defer_build=True,
        serialize_by_alias=True,
        hide_input_in_errors=True,
    )


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{name[:50]!r} is not a time zone: use a name such as UTC or Europe/Berlin") from None
    return name


def _duration(value: Any) -> int:
    return parse_duration(str(value))


Duration = Annotated[
    int,
    PlainValidator(_duration),
    PlainSerializer(lambda duration: format_duration(duration), return_type=str),
    WithJsonSchema({"type": ["string", "integer"], "format": "duration"}),
]
"""Written like `5m`, held in microseconds."""
TimeZone = Annotated[str, AfterValidator(_known_zone)]
SeriesSelector = Annotated[
    Selector,
    PlainValidator(lambda text: Selector.parse(str(text))),
    PlainSerializer(lambda selector: selector.text, return_type=str),
    WithJsonSchema({"type": "string", "format": "selector"}),
]
