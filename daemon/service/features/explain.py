"""`GET /api/v1/explain`: the report cards of some series."""

import asyncio
from functools import partial

from aiohttp import web

from tidegauge.engine.engine import Engine
from tidegauge.engine.report_card import Card, report_card, unknown_card
from tidegauge.errors import InputError
from tidegauge.series import Series
from tidegauge.service.daemon import Daemon
from tidegauge.service.features.browsing import load_card_kernels
from tidegauge.service.selecting import read_selector, select

LISTED, MOST_LISTED = 10, 1000


def attach(daemon: Daemon) -> None:
    async def explain(request: web.Request) -> web.Response:
        selector, limit = read_selector(request.query.get("match")), request.query.get("limit", str(LISTED))
        if not (limit.isdecimal() and len(limit) < 10 and int(limit) <= MOST_LISTED):
            raise InputError(f"limit is {limit[:50]!r}, and must be a whole number up to {MOST_LISTED}")
        series = await select(daemon, selector)
        # The source of a series that is not there is unknown, so take one that the profile applies to.
        shown = series[: int(limit)] if series else list(filter(None, [selector.exact_series("remote_write")]))
        await asyncio.to_thread(load_card_kernels)
        cards = [await daemon.call(partial(_card, series=one)) for one in shown]
        return web.json_response({"series": cards, "total": len(series)})

    daemon.route("GET", "/api/v1/explain", explain, "read")


def _card(engine: Engine, series: Series) -> Card:
    series_id = engine.registry.id_of.get(series, engine.registry.member_id_of.get(series))
    return unknown_card(engine, series) if series_id is None else report_card(engine, series_id)
