"""The building blocks of config sections."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetPydanticSchema,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
)

from tidegauge.selector import Selector
from tidegauge.times import MILLISECOND, format_duration, parse_duration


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


def suggestion(given: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word.

    >>> suggestion("sesitivity", ["sensitivity", "severity"])
    '; did you mean sensitivity?'
    """
    words = {word.lower(): word for word in known}
    if nearest := get_close_matches(given[:100].lower(), words, 1):
        return f"; did you mean {words[nearest[0]]}?"
    return f"; choose from {', '.join(words.values())}" if 0 < len(words) <= 16 else ""


def known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        hint = suggestion(name, sorted(available_timezones()))
        raise ValueError(f"{name[:50]!r} is not a time zone such as UTC or Europe/Berlin{hint}") from None
    return name


def _duration(value: Any) -> int:
    return parse_duration(str(value))


def _positive(duration: int) -> int:
    if duration < MILLISECOND:
        raise ValueError("this duration must be at least 1ms")
    return duration


def _selector(text: Any) -> Selector:
    if isinstance(text, dict):
        raise ValueError("""put a selector that begins with a brace in quotes: '{job="api"}'""")
    return Selector.parse(str(text))


def _one_or_list(schema: Any, handler: Any) -> Any:
    many = handler(schema)
    return {"anyOf": [many, many["items"]], "format": "several"}


Duration = Annotated[
    int,
    PlainValidator(_duration),
    PlainSerializer(lambda duration: format_duration(duration), return_type=str),
    WithJsonSchema({"type": ["string", "integer"], "format": "duration"}),
]
"""Written like `5m`, held in microseconds."""
PositiveDuration = Annotated[Duration, AfterValidator(_positive)]
TimeZone = Annotated[str, AfterValidator(known_zone)]
SeriesSelector = Annotated[
    Selector,
    PlainValidator(_selector),
    PlainSerializer(lambda selector: selector.text, return_type=str),
    WithJsonSchema({"type": "string", "format": "selector"}),
]
_Item = TypeVar("_Item")
Several = Annotated[
    tuple[_Item, ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    GetPydanticSchema(get_pydantic_json_schema=_one_or_list),
]
"""A list, or one item alone."""
