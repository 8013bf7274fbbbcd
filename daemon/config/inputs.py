"""Sources other than HTTP requests and queries, and how forwarded samples are read."""

from tidegauge.config.fields import Section


class Inputs(Section):
    """Sources other than HTTP requests and queries, and how forwarded samples are read."""
