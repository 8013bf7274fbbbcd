"""Online forecasters, one module per method."""

from tidegauge.forecasters.base import Forecaster
from tidegauge.forecasters.ses import SES

FORECASTERS: dict[str, type[Forecaster]] = {model.name: model for model in (SES,)}

__all__ = ["FORECASTERS", "SES", "Forecaster"]
