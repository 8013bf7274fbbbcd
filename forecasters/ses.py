"""Single exponential smoothing: level += alpha * error."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numba import carray

from tidegauge.compiler import Pointer, Record, inlined
from tidegauge.forecasters.base import Forecaster
from tidegauge.model import record


@inlined
def _predict(constants: Record, state: Record, moment: Record) -> float:
    return state.level if state.seen else math.nan


@inlined
def _learn(constants: Record, state: Record, moment: Record, value: float) -> None:
    if state.seen:
        error = value - state.level
        state.level += constants.alpha * error
        state.variance += (error * error - state.variance) / min(state.seen, 200)
    else:
        state.level = value
    state.seen += 1


@inlined
def _shift(constants: Record, state: Record, amount: float) -> None:
    state.level += amount


@inlined
def _project(constants: Record, state: Record, moments: Pointer, bands: Pointer, count: int) -> None:
    for i in range(count):
        moment, band = carray(moments, count)[i], carray(bands, count)[i]
        half = 1.96 * math.sqrt(state.variance * (1 + constants.alpha**2 * max(moment.ahead - 1, 0)))
        band.expected = _predict(constants, state, moment)
        band.lower, band.upper = band.expected - half, band.expected + half


@dataclass
class SES(Forecaster):
    """Single exponential smoothing."""

    alpha: float = 0.2

    name: ClassVar = "ses"
    predict, learn, shift, project = _predict, _learn, _shift, _project

    def layout(self) -> np.dtype[Any]:
        return record(("seen", "i8"), ("level", "f8"), ("variance", "f8"))
