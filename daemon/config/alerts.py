"""Where alerts are sent."""

from tidegauge.config.fields import Section


class Alerts(Section):
    """Where alerts are sent."""
