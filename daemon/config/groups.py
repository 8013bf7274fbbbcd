"""Series that are judged together."""

from tidegauge.config.fields import Section


class Group(Section):
    """Series that are judged together."""
