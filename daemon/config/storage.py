"""Where and how state is kept."""

from tidegauge.config.fields import Section


class Storage(Section):
    """Where and how state is kept."""
