"""Incidents: their clustering, their notifications, and `/api/v1/incidents`."""

import asyncio
import json

from aiohttp import web

from tidegauge.service.daemon import Daemon
from tidegauge.service.incidents import Incidents
from tidegauge.service.listing import count_parameter, firing_parameter
from tidegauge.service.refusals import Refused
from tidegauge.times import MINUTE, SECOND

LISTED, MOST_LISTED = 100, 10_000
ALERTS, MOST_ALERTS = 1000, 100_000  # for each incident, and for the whole reply


def attach(daemon: Daemon) -> None:
    incidents = Incidents(daemon)
    store = incidents.store

    def reply(firing: bool | None, key: str | None, limit: int, alerts: int) -> str:
        accounts, total = store.listing(firing, key, limit)
        if key is not None and not total and firing is None:
            raise Refused(404, "no_incident", f"no incident has the id {key[:50]!r}, or an alert with it")
        room, texts = MOST_ALERTS, []
        for account in accounts:
            room -= (count := min(alerts, account["alert_count"], room))
            texts.append(f'{json.dumps(account)[:-1]}, "alerts": {store.alerts_text(account["id"], count)}}}')
        return f'{{"incidents":[{",".join(texts)}],"total":{total}}}'

    async def list_incidents(request: web.Request) -> web.Response:
        chosen = firing_parameter(request, "all"), request.query.get("id")
        limit = count_parameter(request, "limit", LISTED, MOST_LISTED)
        alerts = count_parameter(request, "alerts", ALERTS, MOST_ALERTS)
        await incidents.catch_up()
        return web.json_response(text=await asyncio.to_thread(reply, *chosen, limit, alerts))

    daemon.journal.subscribers.insert(0, incidents.take)
    daemon.on_start.insert(0, incidents.start)
    daemon.on_stop.append(incidents.stop)
    daemon.every(SECOND, incidents.catch_up, "incidents")
    daemon.every(5 * MINUTE, lambda: asyncio.to_thread(store.prune), "prune_incidents")
    daemon.route("GET", "/api/v1/incidents", list_incidents, "read")
