"""Where alerts are sent."""

import hashlib
from collections import Counter
from typing import Self

from pydantic import Field, model_validator

from tidegauge.config.endpoint import Endpoint, HttpUrl
from tidegauge.config.fields import Duration, Section
from tidegauge.config.kafka import Kafka, Topic
from tidegauge.times import SECOND

_NAME = r"^[\w.:-]{1,100}$"


class Receiver(Endpoint):
    """A server that is sent alerts."""

    name: str | None = Field(default=None, pattern=_NAME)
    """What logs, metrics and the outbox call it. By default its host and a hash of its URL."""

    @property
    def identity(self) -> str:
        return self.name or f"{self.host}#{hashlib.sha256(self.full_url.encode()).hexdigest()[:6]}"


class Alertmanager(Receiver):
    """One Alertmanager."""

    shared_with_replica: bool = False
    """Whether an [independent replica](scaling.md#two-replicas) of this daemon sends it the same alerts."""


class KafkaReceiver(Kafka):
    """A topic that is written what a webhook is posted. It needs the `kafka` extra."""

    topic: Topic
    """Its name."""
    name: str | None = Field(default=None, pattern=_NAME)
    """What logs, metrics and the outbox call it. By default `kafka:` and the topic."""

    @property
    def identity(self) -> str:
        return self.name or f"kafka:{self.topic}"


class Alerts(Section):
    """Where alerts are sent."""

    alertmanagers: tuple[Alertmanager, ...] = ()
    """Every replica of Alertmanager, never a load balancer before them."""
    webhooks: tuple[Receiver, ...] = ()
    """Each is posted Alertmanager's webhook payload, version 4."""
    kafka: tuple[KafkaReceiver, ...] = ()
    """Each is written that payload too."""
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

    @property
    def receivers(self) -> tuple[Receiver | KafkaReceiver, ...]:
        return *self.alertmanagers, *self.webhooks, *self.kafka

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        for identity, count in Counter(receiver.identity for receiver in self.receivers).items():
            if count > 1:
                raise ValueError(f"{count} receivers are called {identity}: remove one, or give each its own `name`")
        return self
