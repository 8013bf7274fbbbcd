"""Alerts on old samples wait until their series has caught up, so only those still firing at the end notify.

No source says when it has finished. A series has caught up when it reaches the present, or when its time stops
running ahead of the clock: then its history has ended, or it is a feed that is always late.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tidegauge.engine.engine import Engine
from tidegauge.engine.results import ABSENT, Alert
from tidegauge.series import FORWARDED_SOURCES
from tidegauge.times import SECOND

if TYPE_CHECKING:
    from tidegauge.groups.instance import Instance

USUAL_LAG = 45 * SECOND  # beyond one step: senders batch, and queries wait for the newest point to settle
SETTLING_SECONDS = 3
FORWARDED_SETTLING_SECONDS = 7  # Prometheus may pause for 5 s between batches and between retries
RACING_PACE = 1.25  # seconds of samples for each second of the clock


@dataclass(slots=True)
class _Held:
    alert: Alert
    newest: int = 0
    seen_at: float | None = None


class CatchUp:
    """For the engine thread, except `fetching`."""

    def __init__(self) -> None:
        self._held: dict[str, _Held] = {}
        self._fetching: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._held)

    def sibling(self) -> "CatchUp":
        """It holds other things, and knows of the same fetches."""
        other = CatchUp()
        other._fetching = self._fetching
        return other

    @contextmanager
    def fetching(self, name: str) -> Iterator[None]:
        """More history of the series with this name is on its way, however long it pauses."""
        self._fetching[name] += 1
        try:
            yield
        finally:
            self._fetching[name] -= 1

    def hold(self, alert_id: str, alert: Alert) -> None:
        self._held.setdefault(alert_id, _Held(alert))

    def drop(self, alert_id: str) -> None:
        self._held.pop(alert_id, None)

    def release(self, engine: Engine, seconds: float) -> list[str]:
        """The held alerts that may now notify. `seconds` is a monotonic clock."""
        released = [key for key, held in self._held.items() if self._caught_up(engine, held, seconds)]
        for key in released:
            del self._held[key]
        return released

    def _caught_up(self, engine: Engine, held: _Held, seconds: float) -> bool:
        if is_live(engine, held.alert):
            return True
        series, (newest, _, ended) = held.alert.series, _progress(engine, held.alert)
        group = _group(engine, held.alert)
        fetching = any(self._fetching[one.name] for one in (group.members if group else [series]))
        if held.seen_at is not None and not fetching and (held.alert.name == ABSENT or not ended):
            waited = seconds - held.seen_at
            if waited < (FORWARDED_SETTLING_SECONDS if series.source in FORWARDED_SOURCES else SETTLING_SECONDS):
                return False
            if newest - held.newest <= RACING_PACE * waited * SECOND:
                return True
        held.newest, held.seen_at = newest, seconds
        return False


def is_live(engine: Engine, alert: Alert) -> bool:
    """By the engine's clock, so that a recovery decides as the first run did."""
    newest, step, _ = _progress(engine, alert)
    return engine.clock - newest <= step + USUAL_LAG


def _group(engine: Engine, alert: Alert) -> "Instance | None":
    return engine.stages.groups.instance_of(alert.series) if alert.members and engine.stages.groups else None


def _progress(engine: Engine, alert: Alert) -> tuple[int, int, bool]:
    """How far the alert's series has come, its step, and whether it has ended. An absence may be of no one series."""
    registry = engine.registry
    if group := _group(engine, alert):
        return max(int(group.queue.passed[1]), alert.started_at), int(group.queue.members["step"].max()), False
    if (series_id := registry.id_of.get(alert.series)) is None:
        return alert.started_at, 0, False
    state = registry.preparation[series_id]
    # A bucket closes some steps after its samples came, so those say how far the series has come.
    buckets = registry.buckets.records[state["buckets"]]
    newest = buckets["newest"] - buckets["offset"] if state["buckets"] else state["last_at"]
    return max(int(newest), alert.started_at), int(state["step"]), bool(state["stale"])
