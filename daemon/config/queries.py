"""A PromQL query whose results are watched."""

from tidegauge.config.fields import Section


class Query(Section):
    """A PromQL query whose results are watched."""
