"""The query parameters that the lists of alerts and of incidents share."""

from aiohttp import web

from tidegauge.errors import InputError

_FIRING_OF_STATE = {"firing": True, "resolved": False, "all": None}


def firing_parameter(request: web.Request, default: str) -> bool | None:
    if (state := request.query.get("state", default)) not in _FIRING_OF_STATE:
        raise InputError(f"state is {state[:50]!r}, and must be firing, resolved or all")
    return _FIRING_OF_STATE[state]


def count_parameter(request: web.Request, name: str, default: int, most: int) -> int:
    text = request.query.get(name, str(default))
    if not (text.isdecimal() and len(text) < 10 and int(text) <= most):
        raise InputError(f"{name} is {text[:50]!r}, and must be a whole number up to {most}")
    return int(text)
