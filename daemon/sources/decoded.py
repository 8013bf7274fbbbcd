"""What every decoder of wire formats yields."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tidegauge.series import Series


@dataclass
class Decoded:
    """Samples that name their series by a hash of the sender's spelling, so that known series cost no Python."""

    aliases: NDArray[np.uint64]
    times: NDArray[np.int64]
    values: NDArray[np.float64]
    describe: Callable[[int], Series]
    """The series of the sample at this place. Raises `InputError`, naming the place, when it is not a valid one."""
    problems: list[str] = field(default_factory=list)
    """For the sender: the place and the cause of the first few samples left out."""
    refused: Counter[str] = field(default_factory=Counter)
    """How many samples were left out, by reason."""
