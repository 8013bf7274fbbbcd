"""Find series by their text, or by words of it."""

import asyncio
import json
import threading

import numpy as np

from tidegauge.engine.registry import Ids
from tidegauge.selector import NAME, Selector
from tidegauge.series import Series
from tidegauge.service.daemon import Daemon
from tidegauge.service.refusals import Refused
from tidegauge.sinks.labels import encodable


class Finder:
    """Gives ids in order of text. Spelling a fleet takes a while, so its texts are kept while somebody is looking."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._lock = threading.Lock()
        self._fleet: dict[int, Series] = {}
        self._ids: dict[str, int] = {}
        self._used = False

    async def named(self, text: str) -> Series:
        """The series that alerts spell this way."""
        self._used = True
        known = self._fleet.get(self._ids.get(text, -1))
        if known is None or known not in self._daemon.journal.engine.registry.id_of or spelt(known) != text:
            fleet, ids = await self._current()
            if text not in ids:
                raise no_series(text)
            known = fleet[ids[text]]
        return known

    async def containing(self, words: list[str]) -> Ids:
        """The ids of those whose text has all the words, in any case."""
        _, ids = await self._current()

        def search() -> Ids:
            texts = list(ids)
            for word in map(str.lower, words):
                texts = [text for text in texts if word in text.lower()]
            return np.array([ids[text] for text in texts], np.int32)

        return await asyncio.to_thread(search)

    async def matching(self, selector: Selector) -> Ids:
        fleet, in_order = await self._current()

        def search() -> Ids:
            ids = list(in_order.values())
            for label in dict.fromkeys(matcher.label for matcher in selector.matchers):
                values = [fleet[one].name if label == NAME else dict(fleet[one].labels).get(label, "") for one in ids]
                accepted = selector.accepted(label, values)
                ids = [one for one, value in zip(ids, values, strict=True) if value in accepted]
            return np.array(ids, np.int32)

        return await asyncio.to_thread(search)

    async def selector_of(self, series: Series) -> str:
        """A series' own text would also select those that have more labels."""
        fleet, _ = await self._current()
        own = set(series.labels)

        def more_labels() -> set[str]:
            wider = (one for one in fleet.values() if one.name == series.name and own.issubset(one.labels))
            return {label for one in wider for label, _ in set(one.labels) - own}

        pairs = [
            (NAME, series.name),
            *series.labels,
            *((label, "") for label in sorted(await asyncio.to_thread(more_labels))),
        ]
        return "{" + ",".join(f"{_label(label)}={_quoted(value)}" for label, value in pairs) + "}"

    async def release_if_idle(self) -> None:
        if not self._used and self._lock.acquire(blocking=False):
            self._fleet, self._ids = {}, {}
            self._lock.release()
        self._used = False

    async def _current(self) -> tuple[dict[int, Series], dict[str, int]]:
        self._used = True
        return await asyncio.to_thread(
            self._follow, await self._daemon.call(lambda engine: engine.registry.series.copy())
        )

    def _follow(self, fleet: dict[int, Series]) -> tuple[dict[int, Series], dict[str, int]]:
        with self._lock:
            if fleet != (old := self._fleet):
                ids = {text: number for text, number in self._ids.items() if fleet.get(number) is old[number]}
                ids |= {spelt(one): number for number, one in fleet.items() if old.get(number) is not one}
                self._fleet, self._ids = fleet, {text: ids[text] for text in sorted(ids)}
            return self._fleet, self._ids


def spelt(series: Series) -> str:
    return encodable(str(series))


def no_series(text: str) -> Refused:
    return Refused(404, "no_series", f"no series is named {text[:200]!r}")


def _label(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else _quoted(name)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
