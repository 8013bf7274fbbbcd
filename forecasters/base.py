"""What every forecaster is, and how kernels call one."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from tidegauge.compiler import Record, inlined
from tidegauge.model import Model, call_for_effect, call_for_float, record, state_address

MOMENT = record(
    ("time", "f8"),  # Unix seconds
    ("clock", "f8"),  # the same on the wall clock of the series' time zone; daily and weekly seasons go by this
    ("step", "f8"),  # the series' usual seconds between samples; 0 until two have been seen
    ("ahead", "f8"),  # steps since the last sample learnt: 1 on a regular series, more after a gap or in a forecast
    ("period", "f8"),  # seconds in a season other than the day and the week; 0 when none has been found
    ("trust", "f8"),  # 1 for an ordinary sample, 0 during an incident
)
BAND = record(("expected", "f8"), ("lower", "f8"), ("upper", "f8"))  # the bounds are a 95% prediction interval

_MOMENT, _BAND = numba.from_dtype(MOMENT), numba.from_dtype(BAND)


@dataclass
class Forecaster(Model):
    """Each kernel is an `inlined` function that takes `(constants, state, ...)`:

    - `predict(moment)`: the forecast for that moment, or NaN when nothing has been learnt. Changes nothing.
    - `learn(moment, value)`: takes in one finite value, in constant time.
    - `shift(amount)`: the series has moved by this much for good.
    - `project(moments, bands, count)`: fills one band for each of the ascending moments. Changes nothing.
    """

    signatures: ClassVar = {
        "predict": (types.float64, _MOMENT),
        "learn": (types.void, _MOMENT, types.float64),
        "shift": (types.void, types.float64),
        "project": (types.void, types.CPointer(_MOMENT), types.CPointer(_BAND), types.int64),
    }


@inlined
def predict(link: Record, row: int, moment: Record) -> float:
    return call_for_float(link.kernels[0], (link.constants, state_address(link, row), moment))


@inlined
def learn(link: Record, row: int, moment: Record, value: float) -> None:
    call_for_effect(link.kernels[1], (link.constants, state_address(link, row), moment, np.float64(value)))


@inlined
def shift(link: Record, row: int, amount: float) -> None:
    call_for_effect(link.kernels[2], (link.constants, state_address(link, row), np.float64(amount)))


@inlined
def project(link: Record, row: int, moments: NDArray[Any], bands: NDArray[Any]) -> None:
    call_for_effect(link.kernels[3], (link.constants, state_address(link, row), moments, bands, len(moments)))
