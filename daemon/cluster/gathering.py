"""One fault reaches the desk in many shards' bulletins. The first waits for the rest, to be one notification."""

from collections.abc import Iterable

from tidegauge.cluster.bulletin import Bulletin

QUIET_SECONDS = 0.4
LONGEST_SECONDS = 4.0


class Gathering:
    """`seconds` is a monotonic clock."""

    def __init__(self, shards: int) -> None:
        self._shards = shards
        self._held: list[Bulletin] = []
        self._began: float | None = None
        self._last_alert = 0.0
        self._sample_time = 0
        self._through: set[int] = set()
        """The shards that would have told of the same moment by now."""

    def add(self, bulletins: Iterable[Bulletin], seconds: float) -> None:
        for bulletin in bulletins:
            self._held.append(bulletin)
            if bulletin.events:
                self._last_alert = seconds
                if self._began is None:
                    alert = bulletin.events[0].alert
                    self._began, self._sample_time = seconds, alert.ended_at or alert.started_at
            if bulletin.beat and self._began is not None and seconds >= self._began + QUIET_SECONDS:
                times = bulletin.rows["time"]
                if not len(times) or times.max() >= self._sample_time:
                    self._through.add(bulletin.shard)

    def is_due(self, seconds: float) -> bool:
        if self._began is None or seconds >= self._began + LONGEST_SECONDS:
            return True
        return len(self._through) >= self._shards and seconds >= self._last_alert + QUIET_SECONDS

    def release(self) -> list[Bulletin]:
        held, self._held, self._began, self._through = self._held, [], None, set()
        return held
