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
    """No update waits, so each change to an alert is posted."""
    return {"alerts": {"webhooks": [{"url": webhook.url}], "update_interval": "0"}}


def whole_posts(webhook):
    return [post for post in list(webhook.posts) if len(post.body) == int(post.headers["Content-Length"])]


def pages(webhook):
    return [
        Page(
            alert["labels"],
            round(datetime.fromisoformat(alert["startsAt"]).timestamp() * 1e6),
            alert["status"],
            alert["fingerprint"],
            post.headers["Idempotency-Key"],
            post.arrived_at,
        )
        for post in whole_posts(webhook)
        for alert in post.json()["alerts"]
    ]


def news(webhook):
    """Without the firing alerts that an update of their incident lists again."""
    first = {}
    for page in pages(webhook):
        first.setdefault((page.fingerprint, page.started_at, page.status), page)
    return list(first.values())
