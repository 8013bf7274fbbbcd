"""Alerts: the log line, the notifications, and `/api/v1/alerts`."""

import asyncio

from aiohttp import web

from tidegauge.service.alerting import Alerting
from tidegauge.service.daemon import Daemon
from tidegauge.service.listing import count_parameter, firing_parameter
from tidegauge.times import SECOND

LISTED, MOST_LISTED = 10_000, 100_000


def attach(daemon: Daemon) -> None:
    alerting = Alerting(daemon)

    async def list_alerts(request: web.Request) -> web.Response:
        firing, limit = firing_parameter(request, "firing"), count_parameter(request, "limit", LISTED, MOST_LISTED)
        await daemon.call(lambda engine: None)  # so that the reply covers every sample acknowledged
        chosen = firing, request.query.get("series"), limit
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
