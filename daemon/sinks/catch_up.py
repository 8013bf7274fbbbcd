"""Alerts on old samples wait until their series has caught up, so only those still firing at the end notify.

No source says when it has finished. A series has caught up when it reaches the present, or when its time stops
running ahead of the clock: then its history has ended, or it is a feed that is always late.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tidegauge.engine.engine import Engine
from tidegauge.series import FORWARDED_SOURCES, Series
from tidegauge.times import SECOND

USUAL_LAG = 30 * SECOND  # beyond one step
SETTLING_SECONDS = 3
FORWARDED_SETTLING_SECONDS = 7  # Prometheus may pause for 5 s between batches and between retries
RACING_PACE = 1.25  # seconds of samples for each second of the clock


@dataclass(slots=True)
class _Held:
    series: Series
    newest: int
    seen_at: float | None = None


class CatchUp:
    """For the engine thread, except `fetching`."""

    def __init__(self) -> None:
        self._held: dict[str, _Held] = {}
        self._fetching: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._held)

    @contextmanager
    def fetching(self, name: str) -> Iterator[None]:
        """More history of the series with this name is on its way, however long it pauses."""
        self._fetching[name] += 1
        try:
            yield
        finally:
            self._fetching[name] -= 1

    def hold(self, alert_id: str, series: Series) -> None:
        self._held.setdefault(alert_id, _Held(series, 0))

    def drop(self, alert_id: str) -> None:
        self._held.pop(alert_id, None)

    def release(self, engine: Engine, seconds: float) -> list[str]:
        """The held alerts that may now notify. `seconds` is a monotonic clock."""
        released = [key for key, held in self._held.items() if self._caught_up(engine, held, seconds)]
        for key in released:
            del self._held[key]
        return released

    def _caught_up(self, engine: Engine, held: _Held, seconds: float) -> bool:
        if is_live(engine, held.series):
            return True
        state = engine.registry.preparation[engine.registry.id_of[held.series]]
        if held.seen_at is not None and not self._fetching[held.series.name] and not state["stale"]:
            waited = seconds - held.seen_at
            if waited < (FORWARDED_SETTLING_SECONDS if held.series.source in FORWARDED_SOURCES else SETTLING_SECONDS):
                return False
            if state["last_at"] - held.newest <= RACING_PACE * waited * SECOND:
                return True
        held.newest, held.seen_at = int(state["last_at"]), seconds
        return False


def is_live(engine: Engine, series: Series) -> bool:
    """By the engine's clock, so that a recovery decides as the first run did."""
    if (series_id := engine.registry.id_of.get(series)) is None:
        return True  # an alert about several series, which only the clock can raise
    state = engine.registry.preparation[series_id]
    return bool(engine.clock - state["last_at"] <= state["step"] + USUAL_LAG)
