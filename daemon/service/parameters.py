"""Read a request's query parameters."""

from tidegauge.errors import InputError
from tidegauge.service.asking import Arguments
from tidegauge.times import SECOND, parse_duration

_LATEST_SECOND = 10**11


def required(query: Arguments, name: str) -> str:
    if not query.get(name):
        raise InputError(f"the parameter {name} is missing")
    return query[name]


def duration(query: Arguments, name: str, default: str) -> int:
    try:
        return parse_duration(query.get(name, default))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def instant(query: Arguments, name: str) -> int | None:
    if (text := query.get(name)) is None:
        return None
    try:
        if abs(seconds := float(text)) < _LATEST_SECOND:
            return round(seconds * SECOND)
    except ValueError:
        pass
    raise InputError(f"{name} is {text[:50]!r}, and must be a time in Unix seconds")
