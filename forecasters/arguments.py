"""The values and times that users give to one series' forecaster, as floats."""

import math
import sys
from contextlib import suppress
from datetime import UTC, date, datetime
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_SECOND = np.timedelta64(1, "s")


def as_value(value: Any) -> float:
    pandas = sys.modules.get("pandas")  # its NA cannot turn up unless it is loaded
    if value is None or (pandas and value is pandas.NA):
        return math.nan
    try:
        return float(value)
    except (TypeError, ValueError):
        raise ValueError(f"a value must be a number, or NaN, None or NA if missing, not {value!r:.60}") from None


def as_values(values: ArrayLike) -> NDArray[np.float64]:
    given = np.asarray(values)
    if given.ndim != 1:
        raise ValueError(f"values must be one series, not an array of shape {given.shape}")
    if given.dtype.kind in "Mmc":
        raise ValueError(f"values must be real numbers, not {given.dtype}")
    numbers = given if given.dtype.kind in "biuf" else [as_value(value) for value in given.tolist()]
    return np.ascontiguousarray(numbers, np.float64)


def as_seconds(time: Any) -> float:
    """A date or datetime with no zone is in UTC.

    >>> as_seconds("1970-01-02"), as_seconds(date(1970, 1, 2)), as_seconds(86400)
    (86400.0, 86400.0, 86400.0)
    """
    if type(time) in (float, int) and not math.isnan(time):
        return time + 0.0
    seconds = math.nan
    with suppress(ValueError):
        read = datetime.fromisoformat(time) if isinstance(time, str) else time
        if isinstance(read, datetime):
            seconds = (read if read.tzinfo else read.replace(tzinfo=UTC)).timestamp()
        elif isinstance(read, date | np.datetime64):
            seconds = float(_since_1970(np.asarray(read)))
        elif isinstance(read, Real) and not isinstance(read, np.timedelta64):
            seconds = float(read)
    if math.isnan(seconds):
        raise ValueError(f"a time must be Unix seconds, a date, a datetime or ISO 8601 text, not {time!r:.60}")
    return seconds


def all_as_seconds(times: ArrayLike, count: int) -> NDArray[np.float64]:
    given = np.asarray(times)
    if given.shape != (count,):
        raise ValueError(f"there are {count} values but {given.size} times")
    if given.dtype.kind not in "Miuf":
        return np.array([as_seconds(time) for time in given], np.float64)
    seconds = np.ascontiguousarray(_since_1970(given) if given.dtype.kind == "M" else given, np.float64)
    if len(missing := np.flatnonzero(np.isnan(seconds))):
        raise ValueError(f"the time at position {missing[0]} is missing")
    return seconds


def _since_1970(times: NDArray[Any]) -> NDArray[Any]:
    return (times.astype("datetime64[us]") - np.datetime64(0, "s")) / _SECOND
