"""Turns one shard's results into bulletins for the desk."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidegauge.cluster.absences import hearing
from tidegauge.cluster.bulletin import BRIEF, Bulletin, Sighting, is_shared
from tidegauge.engine.engine import Engine
from tidegauge.engine.memory import grown, joined
from tidegauge.engine.results import Alert, Results
from tidegauge.incidents.view import EngineView
from tidegauge.series import Series
from tidegauge.sinks.catch_up import is_live

MOST_ROWS = 50_000
LARGEST_ERROR = 1000.0  # sigmas: far beyond what a trace tells apart, and within a half-precision float


class Reporter:
    """For the engine's thread. An entry with alerts is reported at once, and the others together."""

    def __init__(self, shard: int, engine: Engine, post: Callable[[Bulletin], None]) -> None:
        self._shard, self._engine, self._view, self._post = shard, engine, EngineView(engine), post
        self._rulebook = engine.registry.rulebook
        self._told: NDArray[np.bool_] | None = None
        """Which ids the desk knows the series of."""
        self._rows: list[NDArray[Any]] = []
        self._row_count = 0
        self._gone: list[int] = []
        self._registered = False
        self._behind: dict[str, Sighting] = {}
        self._hearing: list[Series] | None = None
        self._listened_at = 0

    def take(self, results: Results) -> None:
        if self._told is None:  # what was there before this entry was reported before its snapshot was taken
            self._told = (self._engine.registry.block_of >= 0) & (len(results.ids) == 0)
        if len(results.rows):
            self._rows.append(results.rows)
            self._row_count += len(results.rows)
        self._gone += results.forgotten.tolist()
        self._registered |= len(results.ids) > 0
        if results.alerts or self._row_count >= MOST_ROWS:
            self._post(self._compose(results.alerts))
        if self._engine.registry.rulebook is not self._rulebook:  # the settings of firing alerts may have changed
            self.census()

    def flush(self) -> None:
        self._post(self._compose([]))

    def beat(self, fetching: list[str]) -> None:
        bulletin = self._compose([])
        for key, sighting in list(self._behind.items()):
            if (progress := self._view.progress(sighting.alert)) != sighting.progress:
                bulletin.progress[key] = sighting.progress = progress
            if is_live(progress):
                del self._behind[key]
        bulletin.beat, bulletin.fetching = True, fetching
        self._post(bulletin)

    def census(self) -> None:
        """All the series and firing alerts, which puts right whatever the desk has missed."""
        self._rulebook, self._behind, self._hearing = self._engine.registry.rulebook, {}, None
        bulletin = self._compose([])
        bulletin.came, self._told = self._engine.registry.series.copy(), self._engine.registry.block_of >= 0
        bulletin.firing = list(map(self._sighting, self._view.alerts()))
        self._post(bulletin)

    def _compose(self, events: list[Alert]) -> Bulletin:
        engine, registry = self._engine, self._engine.registry
        bulletin = Bulletin(self._shard, engine.position, engine.clock, self._briefs(), self._gone)
        if self._told is not None and (self._registered or self._gone):
            told, present = grown(self._told, len(registry.block_of)), registry.block_of >= 0
            told[self._gone] = False
            bulletin.came = {one: registry.series[one] for one in np.flatnonzero(present & ~told).tolist()}
            self._told = present
        self._rows, self._row_count, self._gone, self._registered = [], 0, [], False
        bulletin.events = list(map(self._sighting, events))
        if self._hearing is None or engine.clock != self._listened_at or any(map(is_shared, events)):
            self._listened_at = engine.clock
            if (heard := hearing(engine)) != self._hearing:
                bulletin.hearing = self._hearing = heard
        return bulletin

    def _briefs(self) -> NDArray[Any]:
        if not self._rows:
            return np.empty(0, BRIEF)
        rows = joined(self._rows) if len(self._rows) > 1 else self._rows[0]
        if self._gone:
            rows = rows.compress(~np.isin(rows["id"], self._gone))
        briefs, ids = np.empty(len(rows), BRIEF), rows["id"].astype(np.intp)
        briefs["id"], briefs["time"] = ids, rows["time"]
        briefs["error"] = rows["error"].clip(-LARGEST_ERROR, LARGEST_ERROR)
        briefs["step"], briefs["age"] = self._view.steps[ids], self._view.ages[ids].clip(0, 2**31)
        return briefs

    def _sighting(self, alert: Alert) -> Sighting:
        view, series_id = self._view, self._view.id_of.get(alert.series)
        step = 0 if series_id is None else int(view.steps[series_id])
        own = view.is_rate(alert), step, list(view.names(alert)), view.progress(alert)
        seen = Sighting(alert, *own)
        if alert.ended_at is None and not is_live(seen.progress):
            self._behind[seen.id] = replace(seen)
        else:
            self._behind.pop(seen.id, None)
        return seen
