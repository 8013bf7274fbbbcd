"""What a `Webhook` has been told, one alert at a time."""

from datetime import datetime
from typing import NamedTuple


class Page(NamedTuple):
    labels: dict
    started_at: int
    status: str
    fingerprint: str
    key: str
    arrived_at: float


def alerting_to(webhook):
    return {"alerts": {"webhooks": [{"url": webhook.url}]}}


def pages(webhook):
    whole = (post for post in list(webhook.posts) if len(post.body) == int(post.headers["Content-Length"]))
    return [
        Page(
            alert["labels"],
            round(datetime.fromisoformat(alert["startsAt"]).timestamp() * 1e6),
            alert["status"],
            alert["fingerprint"],
            post.headers["Idempotency-Key"],
            post.arrived_at,
        )
        for post in whole
        for alert in post.json()["alerts"]
    ]
