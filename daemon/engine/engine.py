"""The engine: a deterministic function of its stream."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidegauge.config import Config
from tidegauge.engine.block import DETAIL_COLUMNS
from tidegauge.engine.preparation import GAUGE, find_expired, prepare
from tidegauge.engine.projection import project
from tidegauge.engine.records import ROW, SAMPLE
from tidegauge.engine.registry import Registry
from tidegauge.engine.results import Alert, Results
from tidegauge.engine.scheduling import tasks
from tidegauge.engine.stream import Accept, Batch, Downtime, Entry, Forget, Reconfigure, Register, Tick
from tidegauge.engine.vocabulary import Outcome, Phase, Reason, Refusal
from tidegauge.forecasters.base import BAND
from tidegauge.series import Series

THREADED_SAMPLES = 4096  # below this, waking a thread costs more than it saves


class Engine:
    """Only one thread at a time may use an engine."""

    def __init__(self, config: Config | None = None, *, details: bool = False, threads: int = 1) -> None:
        self.config = config or Config()
        self.registry = Registry(self.config)
        self.clock = 0
        """The time of the last tick."""
        self.judged = 0
        self.refusals = np.zeros(len(Refusal), np.int64)
        self._downtime = (0, 0)
        self._details = details
        self._pool = ThreadPoolExecutor(threads, "engine") if threads > 1 else None

    @property
    def position(self) -> int:
        """That of the last entry applied."""
        return self.registry.position

    def apply(self, entry: Entry, position: int | None = None) -> Results:
        """The only way to change the engine. Positions rise, by default by one."""
        self.registry.position = self.position + 1 if position is None else position
        match entry:
            case Batch():
                return self._judge(entry)
            case Register(series):
                return Results(ids=self.registry.add(series, self.clock))
            case Tick(now):
                return self._tick(now)
            case Downtime(until):
                if 0 < self.clock < until:
                    self.registry.preparation["heard_at"][self.registry.ids()] += until - self.clock
                    self._downtime, self.clock = (self.clock, until), until
                return Results()
            case Forget(ids):
                return self._forget(ids, [])
            case Accept(ids):
                located = ((self.registry.blocks[n], rows) for n, rows, _ in self.registry.locate(ids))
                return Results(alerts=self._alerts(b.accept(rows) for b, rows in located if self.registry.awaits(b)))
            case Reconfigure(config):
                self.config = config
                self.registry.reconfigure(config)
        return Results()

    def last_times(self, ids: NDArray[np.int32]) -> NDArray[np.int64]:
        """The time of each series' newest sample, or 0."""
        return np.where(ids >= 0, self.registry.preparation["last_at"][np.maximum(ids, 0)], 0)

    def register(self, series: Sequence[Series]) -> NDArray[np.int32]:
        return self.apply(Register(series)).ids

    @property
    def refused(self) -> dict[str, int]:
        """How many samples were not judged, by reason."""
        return {reason.word: int(self.refusals[reason]) for reason in Refusal if reason}

    def latest(self) -> NDArray[Any]:
        """A copy of the newest `ROW` of every series. Its time is 0 for a series that has had no sample judged."""
        rows = [block.arrays["latest"][block.ids >= 0] for block in self.registry.blocks.values()]
        return np.concatenate([np.empty(0, ROW), *rows], dtype=ROW)

    def alerts(self) -> list[Alert]:
        """The alerts that are firing."""
        states = (block.arrays["alert"] for block in self.registry.blocks.values())
        return self._alerts(state[state["phase"] == Phase.FIRING] for state in states)

    def steps(self, ids: NDArray[np.int32]) -> NDArray[np.int64]:
        """Each series' usual time between samples, or 0 while that is unknown."""
        return self.registry.preparation["step"][ids]

    def rates(self) -> list[Series]:
        """The series that are judged as rates per second."""
        return [self.registry.series[i] for i in np.flatnonzero(self.registry.preparation["kind"] != GAUGE).tolist()]

    def forecast(self, ids: NDArray[np.int32], times: NDArray[np.int64], model: str | None = None) -> NDArray[Any]:
        """A `BAND` for each series (rows) and each of its ascending future times (columns)."""
        bands = np.empty(times.shape, BAND)
        for number, rows, places in self.registry.locate(ids):
            bands[places] = project(self.registry.blocks[number], rows, self.steps(ids[places]), times[places], model)
        return bands

    def _judge(self, batch: Batch) -> Results:
        registry = self.registry
        samples = np.empty(len(batch), SAMPLE)
        columns = batch.ids, batch.times, batch.values
        samples = samples[: prepare(registry.preparation, *columns, self.clock, self._downtime, samples, self.refusals)]
        self.judged += len(samples)

        rows = np.empty(len(samples), ROW)
        details = np.full((len(samples) if self._details else 0, len(DETAIL_COLUMNS)), np.nan)
        each = self._pool.map if self._pool and len(samples) >= THREADED_SAMPLES else map
        work = list(tasks(samples, registry.block_of, max(registry.blocks, default=0) + 1))
        due = [task for task in work if registry.awaits(registry.blocks[task[0]])]
        events = each(
            lambda task: registry.blocks[task[0]].judge(samples, task[1], registry.row_of, rows, details),
            due,
        )
        alerts = self._alerts(events)
        if len(due) < len(work):
            judged = np.sort(np.concatenate([np.empty(0, np.int32), *(task[1] for task in due)]))
            rows, details = rows[judged], details[judged] if self._details else details
        return Results(rows, dict(zip(DETAIL_COLUMNS, details.T, strict=True)) if self._details else {}, alerts)

    def _tick(self, now: int) -> Results:
        self.clock = max(self.clock, now)
        registry, ids = self.registry, self.registry.ids()
        heard_at = registry.preparation["heard_at"]
        events = [
            block.resolve_silent(self.clock - heard_at[block.ids])
            for block in registry.blocks.values()
            if registry.awaits(block)
        ]
        expired = np.empty(len(ids), np.bool_)
        find_expired(registry.preparation, ids, self.clock, expired)
        return self._forget(ids[expired], events)

    def _forget(self, ids: NDArray[np.int32], events: list[NDArray[Any]]) -> Results:
        for number, rows, _ in self.registry.locate(ids):
            if self.registry.awaits(self.registry.blocks[number]):
                events.append(self.registry.blocks[number].resolve(rows, Outcome.VANISHED))
        alerts = self._alerts(events)
        self.registry.remove(ids)
        return Results(alerts=alerts, forgotten=ids)

    def _alerts(self, events: Iterable[NDArray[Any]]) -> list[Alert]:
        alerts = [
            Alert(
                self.registry.series[event["id"]],
                self.registry.settings[event["id"]],
                int(event["started_at"]),
                Reason(event["reason"]),
                float(event["value"]),
                float(event["expected"]),
                float(event["lower"]),
                float(event["upper"]),
                float(event["score"]),
                float(event["peak_score"]),
                ended_at=int(event["ended_at"]) if event["outcome"] else None,
                outcome=Outcome(event["outcome"]),
            )
            for some in events
            for event in some
        ]
        return sorted(alerts, key=lambda alert: (alert.ended_at or alert.started_at, str(alert.series)))
