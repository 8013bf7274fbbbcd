"""What the daemon refuses."""

from tidegauge.config.fields import Section


class Limits(Section):
    """What the daemon refuses."""

    max_series: int | None = None
    """New series beyond this many are refused."""
