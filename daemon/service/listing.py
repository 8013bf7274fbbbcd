"""The parameters and the reply that lists share."""

import json

from aiohttp import web

from tidegauge.errors import InputError
from tidegauge.service.asking import Arguments, partiality

_FIRING_OF_STATE = {"firing": True, "resolved": False, "all": None}


def firing_parameter(query: Arguments, default: str) -> bool | None:
    if (state := query.get("state", default)) not in _FIRING_OF_STATE:
        raise InputError(f"state is {state[:50]!r}, and must be firing, resolved or all")
    return _FIRING_OF_STATE[state]


def count_parameter(query: Arguments, name: str, default: int, most: int) -> int:
    text = query.get(name, str(default))
    if not (text.isdecimal() and len(text) < 10 and int(text) <= most):
        raise InputError(f"{name} is {text[:50]!r}, and must be a whole number up to {most}")
    return int(text)


def listing_reply(key: str, array: str, total: int, missing: list[int]) -> web.Response:
    """`array` is JSON already."""
    return web.json_response(text=f'{{"{key}":{array},{json.dumps({"total": total} | partiality(missing))[1:]}')
