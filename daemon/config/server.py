"""Who may reach the daemon, and how."""

from tidegauge.config.fields import Section


class Server(Section):
    """Who may reach the daemon, and how."""
