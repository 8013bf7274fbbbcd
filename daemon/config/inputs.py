"""Sources other than HTTP requests and queries, and how forwarded samples are read."""

from tidegauge.config.fields import Section


class Inputs(Section):
    """Sources other than HTTP requests and queries, and how forwarded samples are read."""

    replica_labels: tuple[str, ...] = ("__replica__", "prometheus_replica")
    """Labels that tell apart the replicas of a Prometheus pair. They are removed, and one replica is followed."""
