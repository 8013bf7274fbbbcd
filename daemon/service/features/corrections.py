"""Accept a level, forget series, or start maintenance. Each correction is logged, so it survives restarts."""

import asyncio
import json
import logging
from typing import Any

import numpy as np
from aiohttp import web

from tidegauge.config.fields import suggestion
from tidegauge.engine.engine import Engine
from tidegauge.engine.loading import load_accept_kernel
from tidegauge.engine.registry import Ids
from tidegauge.engine.stream import Accept, Forget, Maintain
from tidegauge.errors import InputError
from tidegauge.series import Series
from tidegauge.service.daemon import Daemon
from tidegauge.service.journal import wall_clock
from tidegauge.service.refusals import Refused
from tidegauge.service.selecting import read_selector, select
from tidegauge.times import DAY, parse_duration, rfc3339

log = logging.getLogger("tidegauge")

LISTED = 20
LONGEST_MAINTENANCE = 366 * DAY
MAX_WINDOWS = 1000


def attach(daemon: Daemon) -> None:
    async def read(request: web.Request, *allowed: str) -> dict[str, Any]:
        try:
            keys = json.loads(await daemon.read_body(request))
        except (ValueError, RecursionError):
            keys = None
        if not isinstance(keys, dict):
            raise InputError('the body must be a JSON object such as {"match": "orders"}')
        for key in sorted(keys.keys() - allowed):
            raise InputError(f"unknown key {key[:50]!r}{suggestion(key, allowed)}")
        return keys

    async def matching(keys: dict[str, Any]) -> list[Series]:
        if not (series := await select(daemon, selector := read_selector(keys.get("match")))):
            raise Refused(404, "no_series", f"no series matches {selector.text[:200]}")
        return series

    async def accept(request: web.Request) -> web.Response:
        keys = await read(request, "match")
        found = await matching(keys)
        series = await daemon.call(lambda engine: [one for one in found if one in engine.registry.id_of])
        if not series:
            raise InputError(f"{found[0]} only feeds another series: accept that one, which /api/v1/explain names")
        await asyncio.to_thread(load_accept_kernel)
        await daemon.submit(lambda engine: Accept(_ids(engine, series)))
        log.info("Accepted the current level of %d series that match %r.", len(series), keys["match"])
        return _reply(series)

    async def forget(request: web.Request) -> web.Response:
        keys = await read(request, "match", "all")
        series = await matching(keys)
        if len(series) > 1 and keys.get("all") is not True:
            raise InputError(f'{len(series)} series match: to forget them all, give "all": true, or --all')
        await daemon.submit(lambda engine: Forget(_ids(engine, series)))
        log.info("Forgot %d series that match %r.", len(series), keys["match"])
        return _reply(series)

    async def maintain(request: web.Request) -> web.Response:
        keys = await read(request, "match", "for")
        selector, duration = read_selector(keys.get("match")), parse_duration(str(keys.get("for", "1h")))
        if duration > LONGEST_MAINTENANCE:
            raise InputError("maintenance may last at most 366d")
        if duration and await daemon.call(lambda engine: len(engine.registry.maintenance)) >= MAX_WINDOWS:
            raise InputError(f"{MAX_WINDOWS} windows are open, which is the limit: use a selector that covers several")
        series, now = await select(daemon, selector), wall_clock()
        await daemon.submit(Maintain(selector.text, now, now + duration))
        log.info("Series that match %r are in maintenance until %s.", selector.text, rfc3339(now + duration))
        return _reply(series, until=rfc3339(now + duration))

    async def windows(request: web.Request) -> web.Response:
        current = await daemon.call(
            lambda engine: [one for one in engine.registry.maintenance if one.end > wall_clock()]
        )
        listed = [{"match": one.selector, "from": rfc3339(one.start), "until": rfc3339(one.end)} for one in current]
        return web.json_response({"maintenance": listed})

    daemon.route("POST", "/api/v1/accept", accept, "admin")
    daemon.route("POST", "/api/v1/forget", forget, "admin")
    daemon.route("POST", "/api/v1/maintenance", maintain, "admin")
    daemon.route("GET", "/api/v1/maintenance", windows, "read")


def _ids(engine: Engine, series: list[Series]) -> Ids:
    tables = engine.registry.id_of, engine.registry.member_id_of
    return np.array([ids[one] for one in series for ids in tables if one in ids], np.int32)


def _reply(series: list[Series], **more: str) -> web.Response:
    return web.json_response({"total": len(series), "series": [str(one) for one in series[:LISTED]], **more})
