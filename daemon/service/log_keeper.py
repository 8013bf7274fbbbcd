"""A single process's state folder: a local log, and the snapshots that bound it."""

import logging
import time

from tidegauge.config import Config
from tidegauge.engine.codec import encode
from tidegauge.engine.stream import Entry
from tidegauge.service.keeper import Keeper
from tidegauge.store.log import LogWriter, segments
from tidegauge.store.recovery import Recovery
from tidegauge.store.snapshot_file import snapshots

log = logging.getLogger("tidegauge")


class LocalLog:
    def __init__(self, writer: LogWriter) -> None:
        self._writer = writer

    def stage(self, entry: Entry) -> int:
        return self._writer.stage(encode(entry))

    def commit(self, entry: Entry | None = None) -> int:
        return self._writer.commit(None if entry is None else encode(entry))


class LogKeeper(Keeper):
    _writer: LogWriter

    @property
    def _logged(self) -> int:
        return self._writer.written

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
            self._begin_from(newest)
        if journal.position:
            log.info(
                "Recovered %d series in %.1f s, from %s and %d entries of the log.",
                len(journal.engine.registry),
                time.monotonic() - started,
                "a snapshot" if newest else "no snapshot",
                journal.position - first,
            )

    def _cut(self) -> None:
        self._journal.commit()
        self._writer.close_segment()
