"""Records for the few series that need them."""

import heapq
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidegauge.engine.memory import as_bytes, converted, grown


class Table:
    """Place 0 is never used, so that it can mean none. Records have a field `used`."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.records = np.zeros(1, dtype)
        self._free: list[int] = []

    def __len__(self) -> int:
        return len(self.records) - 1 - len(self._free)

    def take(self) -> int:
        if not self._free:
            size = len(self.records)
            self.records = grown(self.records, size + size // 2 + 4)
            self._free = list(range(size, len(self.records)))
        place = heapq.heappop(self._free)
        self.records["used"][place] = True
        return place

    def free(self, places: NDArray[Any]) -> None:
        places = np.unique(places[places > 0])
        as_bytes(self.records)[places] = 0
        for place in places.tolist():
            heapq.heappush(self._free, place)

    def load(self, stored: NDArray[Any]) -> None:
        self.records = converted(stored, self.records.dtype)
        self._free = np.flatnonzero(~self.records["used"])[1:].tolist()
