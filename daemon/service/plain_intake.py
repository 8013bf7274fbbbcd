"""Maps decoded samples to a batch, one by one."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from tidegauge.config import Config
from tidegauge.engine.stream import Batch
from tidegauge.series import Series
from tidegauge.sources.decoded import Decoded


class Intake:
    def __init__(self, config: Config, register: Callable[[Sequence[Series]], NDArray[np.int32]]) -> None:
        self._register = register

    def batch(self, decoded: Decoded) -> Batch:
        ids = self._register([decoded.describe(place) for place in range(len(decoded.times))])
        return Batch(ids, decoded.times, decoded.values)

    def forget(self, ids: NDArray[np.int32]) -> None:
        pass
