"""Sends one shard's bulletins to the desk's topic, in order, and again until the broker has them."""

import threading
from functools import partial
from itertools import count

from tidegauge.cluster.bulletin import Bulletin, encode
from tidegauge.cluster.parcels import parcels
from tidegauge.cluster.partition import Partition

RETRY_SECONDS = 0.5
FLUSH_SECONDS = 10
MOST_WAITING_ROWS = 500_000  # 13 MB


class Postman:
    """Any thread may use it."""

    def __init__(self, partition: Partition) -> None:
        node = partition.node
        self._wrap = partial(parcels, node.key, partition.number, int(partition.state_dir.name))
        self._send = partial(node.broker.send, node.cluster.events_topic, 0)
        self._held, self._failures = partition.held, node.failures
        self._news, self._closed = threading.Condition(), threading.Event()
        self._waiting: list[Bulletin] = []
        self._posted = self._delivered = self._waiting_rows = 0
        threading.Thread(target=self._run, name=f"bulletins {partition.number}", daemon=True).start()

    @property
    def backlog(self) -> int:
        return self._posted - self._delivered

    def post(self, bulletin: Bulletin) -> None:
        """Samples may go on coming while the desk's topic takes nothing. Their rows only explain incidents."""
        with self._news:
            if self._waiting_rows >= MOST_WAITING_ROWS:
                bulletin.rows = bulletin.rows[:0].copy()
            self._waiting_rows += len(bulletin.rows)
            self._waiting.append(bulletin)
            self._posted += 1
            self._news.notify_all()

    def flush(self) -> None:
        """Return once the broker has all that was posted."""
        with self._news:
            posted = self._posted
            self._news.wait_for(lambda: self._delivered >= posted or self._closed.is_set(), FLUSH_SECONDS)
            if self._delivered < posted:
                raise OSError("the broker has not taken the partition's alerts yet")

    def close(self) -> None:
        """The next owner replays whatever has not been flushed."""
        with self._news:
            self._closed.set()
            self._news.notify_all()

    def _run(self) -> None:
        for number in count():
            with self._news:
                self._news.wait_for(lambda: self._waiting or self._closed.is_set())
                bulletins, self._waiting, self._waiting_rows = self._waiting, [], 0
            with self._failures.contained("bulletins"):
                if not all(map(self._deliver, self._wrap(number, encode(bulletins)))):
                    self.close()
                    return
            with self._news:
                self._delivered += len(bulletins)
                self._news.notify_all()

    def _deliver(self, parcel: bytes) -> bool:
        while not self._closed.is_set():
            try:
                if not self._held():
                    break
                self._send(parcel).result()
                return True
            except Exception as error:
                self._failures.warn("bulletins", f"Alerts wait until the broker takes them: {error}")
                self._closed.wait(RETRY_SECONDS)
        return False
