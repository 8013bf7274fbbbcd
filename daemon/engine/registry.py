"""Which series exist, and where each one's state is."""

import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidegauge.config import Config
from tidegauge.config.rules import Settings
from tidegauge.engine.block import SMALLEST
from tidegauge.engine.memory import converted, copied, grown
from tidegauge.engine.placement import Placement
from tidegauge.engine.preparation import COUNTER, COUNTER_SUFFIXES, DELTA, GAUGE, PREPARATION, PRESUMED_COUNTER
from tidegauge.engine.settings import Layout, Rulebook, thresholds
from tidegauge.engine.vocabulary import Refusal
from tidegauge.series import Series


class Registry(Placement):
    """`series`, `settings` and `preparation` are indexed by series id."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.id_of: dict[Series, int] = {}
        self.series: dict[int, Series] = {}
        self.settings: dict[int, Settings] = {}
        self.preparation = np.zeros(0, PREPARATION)
        self._free: list[int] = []
        self.reconfigure(config)

    def __len__(self) -> int:
        return len(self.series)

    def reconfigure(self, config: Config) -> None:
        self._limit = config.limits.max_series or np.iinfo(np.int32).max
        self._rulebook = Rulebook(config)
        self.settings = {i: self._rulebook.settings(series) for i, series in self.series.items()}
        self._settle(sorted(self.series), self.move)

    def add(self, series: Sequence[Series], clock: int) -> NDArray[np.int32]:
        """Each series' id, or a negated `Refusal`."""
        new: list[int] = []
        ids = np.array([self._add(one, clock, new) for one in series], np.int32)
        self._settle(new, self.place)
        return ids

    def _add(self, series: Series, clock: int, added: list[int]) -> int:
        if (known := self.id_of.get(series)) is not None:
            return known
        if len(self) >= self._limit:
            return -Refusal.SERIES_LIMIT
        if not self._free:
            self._grow()
        new, settings = heapq.heappop(self._free), self._rulebook.settings(series)
        self.id_of[series], self.series[new], self.settings[new] = new, series, settings
        presumed = PRESUMED_COUNTER if series.name.endswith(COUNTER_SUFFIXES) else GAUGE
        state = self.preparation[new]
        state["kind"] = {"auto": presumed, "gauge": GAUGE, "counter": COUNTER, "delta": DELTA}[series.kind]
        state["heard_at"] = clock
        added.append(new)
        return new

    def _settle(self, ids: list[int], put: Any) -> None:
        groups: dict[int, list[int]] = {}
        for one in ids:
            groups.setdefault(id(self.settings[one]), []).append(one)
        for group in groups.values():
            settings = self.settings[group[0]]
            put(np.array(group, np.int32), Layout.of(settings))
            for one in group:
                if self.awaits(block := self.blocks[self.block_of[one]]):
                    block.arrays["thresholds"][self.row_of[one]] = thresholds(self.series[one], settings)

    def remove(self, ids: NDArray[np.int32]) -> None:
        self.vacate(ids)
        self.preparation[ids] = np.zeros(1, PREPARATION)
        for gone in ids.tolist():
            del self.id_of[self.series.pop(gone)], self.settings[gone]
            heapq.heappush(self._free, gone)

    def export(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]], dict[str, dict[int, Series]]]:
        arrays = {name: copied(getattr(self, name)) for name in ("block_of", "row_of", "preparation")}
        return {}, arrays, {"series": dict(self.series)}

    def load(self, meta: dict[str, Any], arrays: dict[str, NDArray[Any]], series: dict[str, dict[int, Series]]) -> None:
        for name in ("block_of", "row_of", "preparation"):
            setattr(self, name, converted(arrays[name], getattr(self, name).dtype))
        self.series = series["series"]
        self.id_of = {one: i for i, one in self.series.items()}
        self.settings = {i: self._rulebook.settings(one) for i, one in self.series.items()}
        self._free = np.flatnonzero(self.block_of < 0).tolist()

    def _grow(self) -> None:
        size = len(self.block_of)
        more = max(size // 2, SMALLEST)
        self.block_of = np.concatenate([self.block_of, np.full(more, -1, np.int32)])
        self.row_of, self.preparation = grown(self.row_of, size + more), grown(self.preparation, size + more)
        self._free = list(range(size, size + more))
