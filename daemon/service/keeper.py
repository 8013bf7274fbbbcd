"""Keeps the journal's engine in a state folder: recovers it at the start, and bounds the log with snapshots."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tidegauge.config import Config
from tidegauge.config.storage import Storage
from tidegauge.engine.codec import encode
from tidegauge.engine.snapshot import Interrupted, Snapshot
from tidegauge.engine.stream import Entry
from tidegauge.service.failures import Failures
from tidegauge.service.journal import Journal
from tidegauge.service.refusals import Overloaded
from tidegauge.service.worker import Worker
from tidegauge.store.log import LogWriter, segments
from tidegauge.store.recovery import Recovery
from tidegauge.store.saving import Buffer, drop_spare, head_buffer, require_room, save, state_size
from tidegauge.store.snapshot_file import snapshots
from tidegauge.times import SECOND

log = logging.getLogger("tidegauge")

Value = TypeVar("Value")

RETRY_SECONDS = 30


class LocalLog:
    def __init__(self, writer: LogWriter) -> None:
        self._writer = writer

    def stage(self, entry: Entry) -> int:
        return self._writer.stage(encode(entry))

    def commit(self, entry: Entry | None = None) -> int:
        return self._writer.commit(None if entry is None else encode(entry))


class Keeper(Collector):
    def __init__(
        self, folder: Path, journal: Journal, worker: Worker, failures: Failures, settlers: list[Callable[[], None]]
    ) -> None:
        self._folder, self._journal, self._worker = folder, journal, worker
        self._failures, self._settlers = failures, settlers
        self._loop = asyncio.get_running_loop()
        self._writer = LogWriter(folder, 0)
        self._saving: asyncio.Task[None] | None = None
        self._abandon = False
        self._retry_at = 0.0
        # Of the newest snapshot: when it was begun, its size, and the journal's and the writer's totals then.
        self._saved_at, self._saved_size = time.time(), 0
        self._busy_before, self._written_before = 0.0, 0
        self._snapshot_bytes, self._longest_pause = 0, 0.0

    def recover(self, config: Config) -> None:
        """On the engine thread."""
        started, journal = time.monotonic(), self._journal
        recovery = Recovery(self._folder, config)
        journal.engine, first = recovery.engine, recovery.engine.position
        for position, entry in recovery.entries():
            journal.apply(entry, position, recovering=True, publish=position > recovery.settled)
        journal.position = journal.engine.position
        self._writer = LogWriter(self._folder, journal.position)
        journal.log = LocalLog(self._writer)
        self._written_before = -sum(path.stat().st_size for at, path in segments(self._folder).items() if at > first)
        if newest := snapshots(self._folder).get(first):
            self._saved_at, self._saved_size = min(newest.stat().st_mtime, time.time()), newest.stat().st_size
        if journal.position:
            log.info(
                "Recovered %d series in %.1f s, from %s and %d entries of the log.",
                len(journal.engine.registry),
                time.monotonic() - started,
                "a snapshot" if newest else "no snapshot",
                journal.position - first,
            )

    async def review(self, storage: Storage) -> None:
        """Start a snapshot if one is due."""
        if self._saving and not self._saving.done():
            return
        if self._journal.write_error:
            await asyncio.to_thread(drop_spare, self._folder)
            return
        age = time.time() - self._saved_at
        wanted = (
            age >= storage.snapshot_interval / SECOND
            or self._journal.busy_seconds - self._busy_before >= storage.max_replay / SECOND
            or self._writer.written - self._written_before >= storage.max_log_size
        )
        if wanted and abs(age) >= self._saved_size / storage.snapshot_traffic and time.monotonic() >= self._retry_at:
            self._saving = asyncio.create_task(asyncio.to_thread(self._save))

    async def snapshot(self) -> None:
        """Take one now, in place of any that is under way. A failure is reported, and loses nothing."""
        if self._saving:
            self._abandon = True
            await self._saving
        self._abandon = False
        self._saving = asyncio.create_task(asyncio.to_thread(self._save))
        await self._saving

    def collect(self) -> Iterator[Metric]:
        written = CounterMetricFamily("tidegauge_storage_written_bytes", "Written to the state folder.", labels=["to"])
        written.add_metric(["log"], self._writer.written)
        written.add_metric(["snapshots"], self._snapshot_bytes)
        yield written
        yield GaugeMetricFamily(
            "tidegauge_snapshot_timestamp_seconds", "When the last snapshot began, or the daemon.", self._saved_at
        )
        yield GaugeMetricFamily("tidegauge_snapshot_size_bytes", "The size of the last snapshot.", self._saved_size)
        yield GaugeMetricFamily(
            "tidegauge_snapshot_pause_seconds", "The last snapshot's longest pause of ingest.", self._longest_pause
        )

    def _save(self) -> None:
        began_at, self._longest_pause = time.time(), 0.0
        try:
            drop_spare(self._folder)
            require_room(self._folder, self._pause(lambda: state_size(self._journal.engine)))
            snapshot, busy, written = self._pause(partial(self._begin, head_buffer(self._journal.engine)))
            size = save(self._folder, snapshot, self._pause, self._settle).stat().st_size
        except Interrupted:
            return
        except Exception as error:
            self._retry_at = time.monotonic() + RETRY_SECONDS
            self._failures.report("snapshot", str(error) if isinstance(error, OSError | Overloaded) else error)
            return
        self._saved_at, self._saved_size, self._busy_before, self._written_before = began_at, size, busy, written
        self._snapshot_bytes += size
        log.info(
            "Wrote a snapshot of %.1f MB in %.1f s, pausing ingest for at most %.0f ms.",
            size / 1e6,
            time.time() - began_at,
            self._longest_pause * 1e3,
        )

    def _begin(self, buffer: Buffer) -> tuple[Snapshot, float, int]:
        self._journal.commit()
        self._writer.close_segment()
        return Snapshot(self._journal.engine, buffer.copy), self._journal.busy_seconds, self._writer.written

    def _settle(self) -> None:
        self._pause(self._journal.commit)
        for settle in self._settlers:
            settle()

    def _pause(self, function: Callable[[], Value]) -> Value:
        def timed() -> Value:
            started = time.monotonic()
            value = function()
            self._longest_pause = max(self._longest_pause, time.monotonic() - started)
            return value

        async def call() -> Value:
            return await self._worker.call(timed)

        if self._abandon:
            raise Interrupted
        return asyncio.run_coroutine_threadsafe(call(), self._loop).result()
