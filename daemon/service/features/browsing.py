"""Search series, and see one: its report card, its models' opinions, its history and its forecast."""

import asyncio
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from aiohttp import web
from numpy.typing import NDArray

from tidegauge.engine.engine import Engine
from tidegauge.engine.opinions import opinions
from tidegauge.engine.registry import Ids
from tidegauge.engine.report_card import report_card
from tidegauge.engine.stream import Batch
from tidegauge.engine.vocabulary import Reason
from tidegauge.errors import InputError
from tidegauge.report.downsampling import keep_spikes
from tidegauge.series import Series
from tidegauge.service import parameters
from tidegauge.service.charting import Charting
from tidegauge.service.daemon import Daemon
from tidegauge.service.finding import Finder, no_series, spelt
from tidegauge.service.journal import wall_clock
from tidegauge.service.listing import count_parameter
from tidegauge.service.selecting import read_selector
from tidegauge.sinks.latest import Latest
from tidegauge.sinks.notices import finite
from tidegauge.store.chart_history import CHARTED, Trail, cell_width
from tidegauge.times import HOUR, MILLISECOND, MINUTE, SECOND, rfc3339

LISTED, MOST_LISTED = 50, 1000
POINTS, MOST_POINTS = 1000, 20_000
MOST_SKIPPED = 100_000_000
MOST_WORDS = 16
FORECAST_POINTS = 96
_FIGURES = ("value", "expected", "lower", "upper", "score")


def attach(daemon: Daemon) -> None:
    charting = Charting(daemon)
    browsing = _Browsing(daemon, Finder(daemon), charting)
    daemon.subscribe(charting.take)
    daemon.on_start.append(lambda: asyncio.to_thread(charting.rehearse))
    daemon.before_snapshot.append(charting.make_durable)
    daemon.every(MINUTE, charting.prune, "prune_charts")
    daemon.every(5 * MINUTE, browsing.finder.release_if_idle, "release_series_texts")
    daemon.route("GET", "/api/v1/series", browsing.search, "read")
    daemon.route("GET", "/api/v1/series/card", browsing.card, "read")
    daemon.route("GET", "/api/v1/series/history", browsing.history, "read")
    daemon.route("GET", "/api/v1/series/selector", browsing.selector, "read")


@dataclass
class _Browsing:
    daemon: Daemon
    finder: Finder
    charting: Charting

    async def search(self, request: web.Request) -> web.Response:
        query, order = request.query.get("q", "").strip(), request.query.get("order", "score")
        skip = count_parameter(request, "skip", 0, MOST_SKIPPED)
        page = slice(skip, skip + count_parameter(request, "limit", LISTED, MOST_LISTED))
        if order not in ("score", "name"):
            raise InputError(f"order is {order[:50]!r}, and must be score or name")
        chosen = await self._chosen(query) if query or order == "name" else None
        rows, live = await self.daemon.call(lambda engine: (engine.latest(), Latest.of(engine)))
        return web.json_response(await asyncio.to_thread(_listing, rows, live, chosen, order == "score", page))

    async def _chosen(self, query: str) -> Ids:
        if "{" in query:
            return await self.finder.matching(read_selector(query))
        if len(words := query.split()) > MOST_WORDS:
            raise InputError(f"q has {len(words)} words, and the limit is {MOST_WORDS}")
        return await self.finder.containing(words)

    async def card(self, request: web.Request) -> web.Response:
        series = await self._named(request)
        await asyncio.to_thread(load_card_kernels)

        def describe(engine: Engine) -> dict[str, Any]:
            series_id = _id(engine, series)
            state = engine.registry.preparation[series_id]
            until = int(state["paused_until"])
            own = {
                "name": series.name,
                "labels": dict(series.labels),
                "rate": engine.is_rate(series_id),
                "step_seconds": int(state["step"]) / SECOND,
                "maintenance_until": rfc3339(until) if until > wall_clock() else None,
            }
            return report_card(engine, series_id) | own | opinions(engine, series_id)

        return web.json_response(await self.daemon.call(describe))

    async def selector(self, request: web.Request) -> web.Response:
        return web.json_response({"match": await self.finder.selector_of(await self._named(request))})

    async def history(self, request: web.Request) -> web.Response:
        span, ahead = parameters.duration(request, "range", "24h"), parameters.duration(request, "ahead", "0")
        until, limit = (
            parameters.instant(request, "end"),
            count_parameter(request, "points", POINTS, MOST_POINTS),
        )
        steps = count_parameter(request, "steps", 0, MOST_POINTS)
        series, history = await self._named(request), self.charting.history

        def look(engine: Engine) -> tuple[Trail, NDArray[Any], int, dict[str, Any]]:
            registry, series_id = engine.registry, _id(engine, series)
            state = registry.preparation[series_id]
            latest = registry.blocks[registry.block_of[series_id]].arrays["latest"][[registry.row_of[series_id]]]
            end = int(latest["time"][0]) or engine.clock if until is None else until
            resolution = max(int(state["step"]), cell_width(len(registry)))
            start = end - (steps * resolution if steps else span)
            facts = {
                "start": start // MILLISECOND,
                "end": end // MILLISECOND,
                "resolution": resolution / SECOND,
                "forecast": _forecast(engine, series_id, ahead),
            }
            return history.trail(series_id, int(state["hash"]), start), latest, end, facts

        trail, latest, end, facts = await self.daemon.call(look)
        columns = await asyncio.to_thread(lambda: _columns(_shown(history.read(trail), latest, end, limit)))
        return web.json_response({"series": spelt(series), **facts, **columns})

    async def _named(self, request: web.Request) -> Series:
        return await self.finder.named(parameters.required(request, "name"))


@cache
def load_card_kernels() -> None:
    """So that the engine thread never waits for the compiler."""
    engine, times = Engine(), HOUR * np.arange(1, 200)
    (series_id,) = ids = engine.register([Series("rehearsal")])
    engine.apply(Batch(ids.repeat(len(times)), times, np.sin(times)))
    report_card(engine, series_id)
    opinions(engine, series_id)


def _id(engine: Engine, series: Series) -> int:
    if (series_id := engine.registry.id_of.get(series)) is None:
        raise no_series(spelt(series))
    return series_id


def _listing(rows: NDArray[Any], live: Latest, chosen: Ids | None, by_score: bool, page: slice) -> dict[str, Any]:
    """Firing series come first. The old score of a series that has stopped reporting does not count."""
    places = np.arange(len(rows))
    if chosen is not None:
        place_of = np.full(max(rows["id"].max(initial=0), chosen.max(initial=0)) + 1, -1)
        place_of[rows["id"]] = places
        places = place_of[chosen][place_of[chosen] >= 0]
    reporting = np.isin(rows["id"][places], live.rows["id"])
    scores = np.where(reporting, np.nan_to_num(rows["score"][places], nan=-1.0), -2)
    best = np.lexsort((-scores * by_score, rows["alert"][places] == 0))[page]
    listed = [
        {
            "series": spelt(series := live.series[row["id"]]),
            "name": series.name,
            "labels": dict(series.labels),
            "time": int(row["time"]) // MILLISECOND or None,
            **{name: finite(float(row[name])) for name in _FIGURES},
            "reason": Reason(row["reason"]).word if row["score"] > 1 else None,
            "firing": bool(row["alert"]),
            "reporting": reports,
        }
        for row, reports in zip(rows[places[best]], reporting[best].tolist(), strict=True)
    ]
    return {"series": listed, "total": len(places)}


def _forecast(engine: Engine, series_id: int, ahead: int) -> dict[str, list[Any]] | None:
    ids = np.array([series_id], np.int32)
    if not ahead or not (step := int(engine.steps(ids)[0])):
        return None
    steps = np.unique(np.linspace(1, max(ahead // step, 2), FORECAST_POINTS).astype(np.int64))
    times = engine.last_times(ids) + step * steps
    bands = engine.forecast(ids, times[None, :])[0]
    return {"time": (times // MILLISECOND).tolist(), **{name: _plain(bands[name]) for name in bands.dtype.names}}


def _shown(points: NDArray[Any], latest: NDArray[Any], end: int, limit: int) -> NDArray[Any]:
    """With the newest sample, which is seldom an extreme of its cell; and one point past the end, to draw a line to."""
    if not np.isnan(latest["value"][0]) and latest["time"][0] not in points["time"][-1:]:
        points = np.append(points, latest[list(CHARTED.names or ())].astype(CHARTED))
    points = points[: np.searchsorted(points["time"], end) + 1]
    return points[keep_spikes(points["value"], limit, points["score"])]


def _columns(points: NDArray[Any]) -> dict[str, list[Any]]:
    return {"time": (points["time"] // MILLISECOND).tolist(), **{name: _plain(points[name]) for name in _FIGURES}}


def _plain(values: NDArray[np.float64]) -> list[float | None]:
    return list(map(finite, values.tolist()))
