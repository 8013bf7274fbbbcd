"""Online forecasters, one module per method."""

from tidegauge.forecasters.ar import AR
from tidegauge.forecasters.base import Forecaster
from tidegauge.forecasters.holt import Holt
from tidegauge.forecasters.holt_winters import HoltWinters
from tidegauge.forecasters.last_value import LastValue
from tidegauge.forecasters.linear_trend import LinearTrend
from tidegauge.forecasters.moving_average import MovingAverage
from tidegauge.forecasters.outlook import Outlook
from tidegauge.forecasters.seasonal_naive import SeasonalNaive
from tidegauge.forecasters.ses import SES

FORECASTERS: dict[str, type[Forecaster]] = {
    model.name: model
    for model in (SES, Holt, HoltWinters, AR, Outlook, LastValue, SeasonalNaive, MovingAverage, LinearTrend)
}

__all__ = [
    "AR",
    "FORECASTERS",
    "SES",
    "Forecaster",
    "Holt",
    "HoltWinters",
    "LastValue",
    "LinearTrend",
    "MovingAverage",
    "Outlook",
    "SeasonalNaive",
]
