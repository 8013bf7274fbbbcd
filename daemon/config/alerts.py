"""Where alerts are sent."""

import hashlib
from collections import Counter
from typing import Self

from pydantic import Field, model_validator

from tidegauge.config.endpoint import Endpoint, HttpUrl
from tidegauge.config.fields import Duration, Section
from tidegauge.times import SECOND


class Receiver(Endpoint):
    """A server that is sent alerts."""

    name: str | None = Field(default=None, pattern=r"^[\w.:-]{1,100}$")
    """What logs, metrics and the outbox call it. By default its host and a hash of its URL."""

    @property
    def identity(self) -> str:
        return self.name or f"{self.host}#{hashlib.sha256(self.full_url.encode()).hexdigest()[:6]}"


class Alerts(Section):
    """Where alerts are sent."""

    alertmanagers: tuple[Receiver, ...] = ()
    """Every replica of Alertmanager, never a load balancer before them."""
    webhooks: tuple[Receiver, ...] = ()
    """Each is posted Alertmanager's webhook payload, version 4."""
    external_url: HttpUrl | None = None
    """Where people reach the daemon, for the links in alerts. By default the address it listens on."""
    update_interval: Duration = 30 * SECOND
    """After its first few notifications, the least time between a webhook's updates on one incident."""
    major_incidents: bool = True
    """Whether an incident far beyond the fleet's background notifies when its members do not."""
    history: int = Field(default=10_000, ge=0, le=1_000_000)
    """How many resolved alerts are kept for the API."""
    max_pending: int = Field(default=100_000, ge=1)
    """How many notifications may wait for one receiver. Beyond that the oldest are dropped, and counted."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        for identity, count in Counter(receiver.identity for receiver in self.alertmanagers + self.webhooks).items():
            if count > 1:
                raise ValueError(f"{count} receivers are called {identity}: remove one, or give each its own `name`")
        return self
