"""Alerts: the log line, the notifications, and `/api/v1/alerts`."""

import asyncio

from aiohttp import web

from tidegauge.errors import InputError
from tidegauge.service.alerting import Alerting
from tidegauge.service.daemon import Daemon
from tidegauge.times import SECOND

LISTED, MOST_LISTED = 10_000, 100_000
_FIRING_OF_STATE = {"firing": True, "resolved": False, "all": None}


def attach(daemon: Daemon) -> None:
    alerting = Alerting(daemon)

    async def list_alerts(request: web.Request) -> web.Response:
        state, limit = request.query.get("state", "firing"), request.query.get("limit", str(LISTED))
        if state not in _FIRING_OF_STATE:
            raise InputError(f"state is {state[:50]!r}, and must be firing, resolved or all")
        if not (limit.isdecimal() and len(limit) < 10 and int(limit) <= MOST_LISTED):
            raise InputError(f"limit is {limit[:50]!r}, and must be a whole number up to {MOST_LISTED}")
        await daemon.call(lambda engine: None)  # so that the reply covers every sample acknowledged
        chosen = _FIRING_OF_STATE[state], request.query.get("series"), int(limit)
        alerts, total = await asyncio.to_thread(alerting.outbox.listing, *chosen)
        return web.json_response(text=f'{{"alerts":{alerts},"total":{total}}}')

    daemon.subscribe(alerting.take)
    daemon.on_start.append(alerting.configure)
    daemon.on_reload.append(alerting.configure)
    daemon.on_stop.append(alerting.stop)
    daemon.before_snapshot.append(alerting.make_durable)
    daemon.every(SECOND // 2, alerting.release, "release_alerts")
    daemon.every(10 * SECOND, alerting.prune, "prune_alerts")
    daemon.metrics.register(alerting)
    daemon.route("GET", "/api/v1/alerts", list_alerts, "read")
