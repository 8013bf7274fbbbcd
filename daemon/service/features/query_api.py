"""The routes of the read-only query API, under `/prometheus`."""

import asyncio
import json
from functools import partial
from urllib.parse import parse_qs

from aiohttp import web

from tidegauge.errors import InputError
from tidegauge.service.daemon import Daemon
from tidegauge.service.journal import wall_clock
from tidegauge.sinks.families import BAND_FIELDS, FAMILIES, HELP, PREFIX
from tidegauge.sinks.latest import Latest

QUERIES_AT_ONCE = 2
MOST_PARAMETERS = 100

_FIXED_REPLIES = {
    "metadata": {PREFIX + name: [{"type": "gauge", "help": HELP[name], "unit": ""}] for name in FAMILIES | BAND_FIELDS},
    "status/buildinfo": {"application": "tidegauge"},
    "rules": {"groups": []},
    "query_exemplars": [],
}


def attach(daemon: Daemon) -> None:
    slots = asyncio.Semaphore(QUERIES_AT_ONCE)

    async def serve(request: web.Request) -> web.Response:
        form = (await daemon.read_body(request)).decode(errors="replace") if request.method == "POST" else ""
        try:
            parameters = parse_qs(f"{form}&{request.rel_url.raw_query_string}", max_num_fields=MOST_PARAMETERS)
        except ValueError:
            raise InputError(f"there are more than {MOST_PARAMETERS} parameters") from None
        async with slots:
            data = await _answer(daemon, request.match_info["path"], parameters)
        if data is None:
            return _error(request, 404, "this API has only query, query_range, series, labels and label values")
        return web.json_response(text=f'{{"status":"success","data":{data}}}')

    for method in ("GET", "POST"):
        daemon.route(method, "/prometheus/api/v1/{path:.+}", serve, "read", _error)


async def _answer(daemon: Daemon, path: str, parameters: dict[str, list[str]]) -> str | None:
    from tidegauge.sinks import query_api as api  # an idle daemon need not load Arrow

    def given(name: str) -> str:
        if name not in parameters:
            raise InputError(f"the parameter `{name}` is missing")
        return parameters[name][0]

    now = wall_clock()
    match path.split("/"):
        case ["query"]:
            time = api.parse_time(given("time"), "time") if "time" in parameters else now
            return await api.instant_query(daemon.call, given("query"), time, now)
        case ["query_range"]:
            start, end = api.parse_time(given("start"), "start"), api.parse_time(given("end"), "end")
            return await api.range_query(daemon.call, given("query"), start, end, api.parse_step(given("step")), now)
        case ["series"] if given("match[]"):
            listing = partial(api.series)
        case ["labels"]:
            listing = partial(api.label_names)
        case ["label", name, "values"]:
            listing = partial(api.label_values, name=name)
        case _:
            return json.dumps(_FIXED_REPLIES[path]) if path in _FIXED_REPLIES else None
    limit = parameters.get("limit", ["0"])[0]
    if not limit.isdecimal() or len(limit) > 12:
        raise InputError(f"`limit` is {limit[:50]!r}, and must be a whole number")
    return await asyncio.to_thread(listing, await daemon.call(Latest.of), parameters.get("match[]", []), int(limit))


def _error(request: web.Request, status: int, message: str) -> web.Response:
    kind = {404: "not_found", 500: "internal", 503: "unavailable"}.get(status, "bad_data")
    return web.json_response({"status": "error", "errorType": kind, "error": message}, status=status)
