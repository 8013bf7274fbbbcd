"""How results leave the daemon."""

from tidegauge.config.fields import Section


class Exports(Section):
    """How results leave the daemon."""
