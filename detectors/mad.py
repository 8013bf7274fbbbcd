"""The modified z-score of Iglewicz and Hoaglin: |x - median| / (1.4826 * median absolute deviation)."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from tidegauge.compiler import Pointer, Record, inlined
from tidegauge.detectors.base import bounded
from tidegauge.detectors.lanes import WIDTH, greatest, least, load, lowest, repeated, rounded
from tidegauge.detectors.sorted_window import SortedWindowDetector, is_ready, scaled, sigma_from_mean_deviation

_SIGMAS_PER_MAD = 1.482602218505602  # 1 / the normal distribution's third quartile


@inlined
def _median_deviation(state: Record, median: float) -> float:
    """The k values nearest the median are adjacent, so the k-th deviation is the least reach of any run of k."""
    ascending, low, high = state.ascending, (state.count - 1) >> 1, state.count >> 1
    # The runs that end at the largest value come first, so that the loop stays inside the array.
    top = rounded(ascending, ascending[state.count - 1] - median)
    low_reach, high_reach = repeated(top), greatest(repeated(top), median - ascending[low])
    for start in range(0, high, WIDTH):
        below = median - load(ascending, start)
        low_reach = least(low_reach, greatest(below, load(ascending, start + low) - median))
        high_reach = least(high_reach, greatest(below, load(ascending, start + high) - median))
    return (np.float64(lowest(low_reach)) + lowest(high_reach)) / 2


@inlined
def _score(constants: Record, state: Record, point: Pointer) -> float:
    if not is_ready(constants, state):
        return math.nan
    ascending = state.ascending
    median = (np.float64(ascending[(state.count - 1) >> 1]) + ascending[state.count >> 1]) / 2
    sigma = _SIGMAS_PER_MAD * _median_deviation(state, median)
    if sigma == 0:
        sigma = sigma_from_mean_deviation(state, median)
    value = rounded(ascending, bounded(ascending, point[0]))
    return scaled(constants, abs(value - median), max(sigma, constants.resolution))


@dataclass
class MAD(SortedWindowDetector):
    """Distance from the median of the last `window` values, in robust standard deviations, over `threshold`.

    The deviation is never taken to be less than `resolution`.

    >>> detector = MAD(window=50)
    >>> detector.learn_many([10, 11, 12, 13, 14] * 10)
    >>> round(detector.score_one(13), 2), round(detector.score_one(20), 2)
    (0.19, 1.54)
    >>> round(detector.statistic_one(20), 2)
    5.4
    """

    _: KW_ONLY
    threshold: float = 3.5

    name: ClassVar = "mad"
    score = _score
