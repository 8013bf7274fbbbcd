"""Read a request's query parameters."""

from aiohttp import web

from tidegauge.errors import InputError
from tidegauge.times import SECOND, parse_duration

_LATEST_SECOND = 10**11


def required(request: web.Request, name: str) -> str:
    if not request.query.get(name):
        raise InputError(f"the parameter {name} is missing")
    return request.query[name]


def duration(request: web.Request, name: str, default: str) -> int:
    try:
        return parse_duration(request.query.get(name, default))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def instant(request: web.Request, name: str) -> int | None:
    if (text := request.query.get(name)) is None:
        return None
    try:
        if abs(seconds := float(text)) < _LATEST_SECOND:
            return round(seconds * SECOND)
    except ValueError:
        pass
    raise InputError(f"{name} is {text[:50]!r}, and must be a time in Unix seconds")
