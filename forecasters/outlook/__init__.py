"""The forecaster behind every multi-step forecast, and the finder of seasons."""

from tidegauge.forecasters.outlook.model import Outlook
from tidegauge.forecasters.outlook.report_card import Report, report

__all__ = ["Outlook", "Report", "report"]
