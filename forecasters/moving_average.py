"""The mean of a sliding window, which is the least-squares line held level."""

from dataclasses import dataclass
from typing import ClassVar

from tidegauge.forecasters.linear_trend import LinearTrend


@dataclass
class MovingAverage(LinearTrend):
    """Forecasts the mean of the last `window` samples.

    >>> model = MovingAverage(window=3)
    >>> _ = model.learn_many([50, 1, 3, 5])
    >>> model.forecast(2)
    [3.0, 3.0]
    """

    name: ClassVar = "moving_average"

    def parameters(self) -> dict[str, float | int | bool]:
        return {"sloped": False}
