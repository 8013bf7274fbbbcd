"""Which series exist, and where each one's state is."""

import heapq
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidegauge.config import Config
from tidegauge.config.rules import Settings
from tidegauge.engine.block import LARGEST, SMALLEST, Block
from tidegauge.engine.preparation import COUNTER, COUNTER_SUFFIXES, DELTA, GAUGE, PREPARATION, PRESUMED_COUNTER
from tidegauge.engine.settings import Layout, Rulebook, thresholds
from tidegauge.engine.vocabulary import Refusal
from tidegauge.series import Series


class Registry:
    """`series`, `settings`, `block_of`, `row_of` and `preparation` are indexed by series id."""

    def __init__(self, config: Config) -> None:
        self.id_of: dict[Series, int] = {}
        self.series: dict[int, Series] = {}
        self.settings: dict[int, Settings] = {}
        self.blocks: dict[int, Block] = {}
        self.block_of = np.zeros(0, np.int32)
        self.row_of = np.zeros(0, np.int32)
        self.preparation = np.zeros(0, PREPARATION)
        self._limit = config.limits.max_series or np.iinfo(np.int32).max
        self._rulebook = Rulebook(config)
        self._free: list[int] = []
        self._layouts: dict[int, Layout] = {}
        self._filling: dict[Layout, int] = {}

    def __len__(self) -> int:
        return len(self.series)

    def ids(self) -> NDArray[np.int32]:
        return np.flatnonzero(self.block_of >= 0).astype(np.int32)

    def add(self, series: Series, clock: int) -> int:
        """The series' id, or a negated `Refusal`."""
        if (known := self.id_of.get(series)) is not None:
            return known
        if len(self) >= self._limit:
            return -Refusal.SERIES_LIMIT
        if not self._free:
            self._grow()
        new, settings = heapq.heappop(self._free), self._rulebook.settings(series)
        self.id_of[series], self.series[new], self.settings[new] = new, series, settings
        self.block_of[new] = number = self._block_with_room(settings)
        self.row_of[new] = self.blocks[number].admit(new, thresholds(series, settings))
        presumed = PRESUMED_COUNTER if series.name.endswith(COUNTER_SUFFIXES) else GAUGE
        state = self.preparation[new]
        state["kind"] = {"auto": presumed, "gauge": GAUGE, "counter": COUNTER, "delta": DELTA}[series.kind]
        state["heard_at"] = clock
        return new

    def remove(self, ids: NDArray[np.int32]) -> None:
        for number, rows, _ in self.locate(ids):
            self.blocks[number].release(rows)
            if not len(self.blocks[number]):
                del self.blocks[number]
        self._filling.clear()
        self.block_of[ids], self.preparation[ids] = -1, np.zeros(1, PREPARATION)
        for gone in ids.tolist():
            del self.id_of[self.series.pop(gone)], self.settings[gone]
            heapq.heappush(self._free, gone)

    def locate(self, ids: NDArray[np.int32]) -> Iterator[tuple[int, NDArray[np.int32], NDArray[Any]]]:
        """For each block that has some of these series: its number, their rows, and their places in `ids`."""
        numbers = self.block_of[ids]
        for number in np.unique(numbers).tolist():
            places = np.flatnonzero(numbers == number)
            yield number, self.row_of[ids[places]], places

    def _grow(self) -> None:
        size = len(self.block_of)
        more = max(size // 2, SMALLEST)
        self.block_of = np.concatenate([self.block_of, np.full(more, -1, np.int32)])
        self.row_of = np.concatenate([self.row_of, np.zeros(more, np.int32)])
        self.preparation = np.concatenate([self.preparation, np.zeros(more, PREPARATION)], dtype=PREPARATION)
        self._free = list(range(size, size + more))

    def _block_with_room(self, settings: Settings) -> int:
        if id(settings) not in self._layouts:
            self._layouts[id(settings)] = Layout.of(settings)
        layout = self._layouts[id(settings)]
        number = self._filling.get(layout)
        if number is None or self.blocks[number].full:
            alike = {number: block for number, block in self.blocks.items() if block.layout == layout}
            number = min((number for number, block in alike.items() if not block.full), default=None)
            if number is None:
                number = min(set(range(len(self.blocks) + 1)) - set(self.blocks))
                held = sum(len(block) for block in alike.values())
                self.blocks[number] = Block(layout, min(max(held, SMALLEST), LARGEST))
            self._filling[layout] = number
        return number
