"""`GET /api/v1/alerts`."""

import asyncio

from aiohttp import web

from tidegauge.service.desk import Desk, desk_route
from tidegauge.service.door import Door
from tidegauge.service.listing import count_parameter, firing_parameter, listing_reply

LISTED, MOST_LISTED = 10_000, 100_000


def attach_door(door: Door) -> None:
    desk_route(door, "GET", "/api/v1/alerts", _list_alerts, "read")


async def _list_alerts(desk: Desk, request: web.Request) -> web.Response:
    query = request.query
    firing, limit = firing_parameter(query, "firing"), count_parameter(query, "limit", LISTED, MOST_LISTED)
    await desk.alerting.catch_up()
    alerts, total = await asyncio.to_thread(desk.alerting.outbox.listing, firing, query.get("series"), limit)
    return listing_reply("alerts", alerts, total, desk.seat.unheard())
