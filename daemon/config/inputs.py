"""Sources other than HTTP requests and queries, and how forwarded samples are read."""

from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from tidegauge.config.fields import Section
from tidegauge.config.server import split_address


class Graphite(Section):
    """A TCP port for Graphite's plaintext protocol."""

    listen: str = "127.0.0.1:2003"
    """HOST:PORT."""
    authentication: Literal["none"] | None = None
    """The protocol has none. To listen on any host but loopback, say that you know with `none`."""

    @model_validator(mode="after")
    def _is_not_open_by_accident(self) -> Self:
        host = split_address(self.listen)[0]
        is_loopback = host == "localhost"
        with suppress(ValueError):
            is_loopback = ip_address(host).is_loopback
        if not is_loopback and not self.authentication:
            raise ValueError(f"anyone who can reach {self.listen} could send samples: add `authentication: none`")
        return self


class Inputs(Section):
    """Sources other than HTTP requests and queries, and how forwarded samples are read."""

    stdin: bool = False
    """Read records, as JSON Lines, from standard input."""
    follow: tuple[Path, ...] = ()
    """Files of records, as JSON Lines, to follow as they grow or are rotated."""
    graphite: Graphite | None = None
    """Take Graphite's plaintext protocol."""
    replica_labels: tuple[str, ...] = ("__replica__", "prometheus_replica")
    """Labels that tell apart the replicas of a Prometheus pair. They are removed, and one replica is followed."""
    otlp_resource_attributes: tuple[str, ...] = ()
    """OTLP resource attributes that become labels, such as `k8s.namespace.name`."""
