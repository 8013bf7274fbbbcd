"""`GET /api/v1/overview`: the fleet and the ingest in a few figures."""

from collections import Counter, deque
from itertools import pairwise
from typing import Any

import numpy as np
from aiohttp import web

import tidegauge
from tidegauge.engine.engine import Engine
from tidegauge.service.alerting import alerting_of
from tidegauge.service.daemon import Daemon
from tidegauge.service.journal import wall_clock
from tidegauge.sinks.latest import Latest
from tidegauge.times import MILLISECOND, MINUTE, SECOND

READING_INTERVAL, READINGS_FOR = 5 * SECOND, 15 * MINUTE


def attach(daemon: Daemon) -> None:
    readings: deque[tuple[int, int, int, int]] = deque(maxlen=READINGS_FOR // READING_INTERVAL + 1)

    def dropped() -> Counter[str]:
        counts = Counter(dict(daemon.dropped))
        counts.update(daemon.journal.engine.refused, engine_error=daemon.journal.failed_samples)
        return +counts

    async def take_reading() -> None:
        firing = alerting_of(daemon).notifier.firing
        readings.append((wall_clock(), daemon.journal.engine.judged, dropped().total(), firing))

    async def overview(request: web.Request) -> web.Response:
        fleet, spans = await daemon.call(_fleet), list(pairwise(readings))
        return web.json_response(
            {
                "version": tidegauge.__version__,
                "time": wall_clock() // MILLISECOND,
                "timezone": daemon.config.timezone,
                "needs_tokens": daemon.http.access.needs_tokens,
                "series": fleet | {"limit": daemon.config.limits.max_series},
                "alerts_firing": alerting_of(daemon).notifier.firing,
                "ingest": {
                    "judged": daemon.journal.engine.judged,
                    "dropped": dropped(),
                    "queued": daemon.queued_samples,
                    "requests_refused": dict(daemon.http.refused),
                    "errors": dict(daemon.failures.counts),
                    "log_error": daemon.journal.write_error,
                    "config_refused": not daemon.reloaded_well,
                },
                "recent": {
                    "time": [now[0] // MILLISECOND for _, now in spans],
                    "judged_per_second": [_rate(before, now, 1) for before, now in spans],
                    "dropped_per_second": [_rate(before, now, 2) for before, now in spans],
                    "alerts_firing": [now[3] for _, now in spans],
                },
            }
        )

    daemon.every(READING_INTERVAL, take_reading, "overview_reading", at_once=True)
    daemon.route("GET", "/api/v1/overview", overview, "read")


def _fleet(engine: Engine) -> dict[str, Any]:
    rows = Latest.of(engine).rows
    scores = rows["score"][rows["id"] < len(engine.registry.preparation)]  # the higher ids are those of groups
    return {
        "total": len(engine.registry),
        "reporting": len(scores),
        "scored": int(np.count_nonzero(~np.isnan(scores))),
        "anomalous": int(np.count_nonzero(scores > 1)),
    }


def _rate(before: tuple[int, ...], now: tuple[int, ...], column: int) -> float:
    return round((now[column] - before[column]) * SECOND / max(now[0] - before[0], 1), 2)
