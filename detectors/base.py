"""What every detector is, and how kernels call one."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numba import types
from numpy.typing import NDArray

from tidegauge.compiler import Record, inlined
from tidegauge.model import Model, call_for_effect, call_for_float, state_address


@dataclass
class Detector(Model):
    """Each kernel is an `inlined` function that takes `(constants, state, point, ...)`:

    - `score(point)`: how strange the point is, scaled so that 1 is the method's textbook threshold; NaN when there is
      too little history. Changes nothing.
    - `learn(point, seed)`: takes in one finite point. Any random choice is a hash of `seed` and the refit count.

    `point` points at float64 coordinates. A one-dimensional method reads the first.
    """

    signatures: ClassVar = {
        "score": (types.float64, types.CPointer(types.float64)),
        "learn": (types.void, types.CPointer(types.float64), types.uint64),
    }

    @classmethod
    def for_engine(cls, dimensions: int, **parameters: object) -> "Detector":
        """The detector as the engine runs it, on standardised points with this many coordinates."""
        return cls(**parameters)


@inlined
def score(link: Record, row: int, point: NDArray[np.float64]) -> float:
    return call_for_float(link.kernels[0], (link.constants, state_address(link, row), point))


@inlined
def learn(link: Record, row: int, point: NDArray[np.float64], seed: int) -> None:
    call_for_effect(link.kernels[1], (link.constants, state_address(link, row), point, np.uint64(seed)))
