"""Which series are watched."""

from tidegauge.config.fields import Section


class Selection(Section):
    """Which series are watched."""
