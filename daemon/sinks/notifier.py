"""From the engine's alert events to the log, the history and the outbox.

Each event is acted on once. Recovery repeats events, and those that the outbox already knows are passed over.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tidegauge.engine.engine import Engine
from tidegauge.engine.results import Alert
from tidegauge.engine.vocabulary import Outcome
from tidegauge.sinks.catch_up import CatchUp, is_live
from tidegauge.sinks.notices import Notice, alert_id, finite, firing_notice, resolved_notice
from tidegauge.sinks.receivers import Message, message_about
from tidegauge.store.outbox import Outbox

log = logging.getLogger("tidegauge")

_UNSAVED_LIMIT = 10_000


@dataclass(slots=True)
class _Open:
    fingerprint: str
    notified: bool


class Notifier:
    """For the engine thread. If the outbox fails, a method raises, and its changes wait in memory for `save`."""

    def __init__(self, outbox: Outbox, external_url: Callable[[], str], on_queued: Callable[[], object]) -> None:
        self.catch_up = CatchUp()
        self.receivers = list(outbox.receivers())
        self.fired = 0
        self._outbox = outbox
        self._external_url = external_url
        self._on_queued = on_queued
        self._open = {notice["id"]: _Open(notice["fingerprint"], notice["notified"]) for notice in outbox.firing()}
        self._fingerprints = {state.fingerprint for state in self._open.values()}
        self._unsaved: dict[str, Notice] = {}
        self._unqueued: list[tuple[str, Message]] = []

    @property
    def firing(self) -> int:
        return len(self._open)

    @property
    def waiting(self) -> bool:
        """Whether `release` has anything to look at."""
        return bool(self.catch_up or self._unsaved)

    def handle(self, engine: Engine, events: Sequence[Alert], *, repeated: bool = False) -> None:
        """An alert that fires and resolves within these events was over before anybody could have been told."""
        ids = [alert_id(event) for event in events]
        ended = {key for key, event in zip(ids, events, strict=True) if event.ended_at is not None}
        known = self._outbox.known(ids) | self._unsaved.keys() if repeated else set()
        notices = self._notices([key for key in ended if key in self._open])
        for key, event in zip(ids, events, strict=True):
            if key not in self._open and key not in known:
                notices[key] = self._fire(engine, event, over=key in ended)
            if event.ended_at is not None and key in self._open:
                self._resolve(resolved_notice(notices[key], event.ended_at, event.outcome, finite(event.peak_score)))
                known.add(key)
        self.save(engine.clock)

    def release(self, engine: Engine, seconds: float) -> None:
        """Notify of the alerts whose series have caught up. `seconds` is a monotonic clock."""
        for notice in self._notices(self.catch_up.release(engine, seconds)).values():
            self._notify(notice)
            _log(notice, "Still firing after catching up")
        self.save(engine.clock)

    def reconcile(self, engine: Engine) -> None:
        """Agree with the engine, after a start or a change of rules. Either one's files may have been replaced."""
        firing = {alert_id(alert): alert for alert in engine.alerts()}
        for notice in self._notices([key for key in self._open if key not in firing]).values():
            self._resolve(resolved_notice(notice, engine.clock, Outcome.VANISHED, None))
        for key, alert in firing.items():
            if not alert.settings.notify:
                self.catch_up.drop(key)
            elif key in self._open and not self._open[key].notified:
                self.catch_up.hold(key, alert)
        self.handle(engine, [alert for key, alert in firing.items() if key not in self._open], repeated=True)

    def set_receivers(self, names: Sequence[str], now: int) -> None:
        """A new receiver is told what is firing, since it will be told of the resolves."""
        self.save(now)
        new = [name for name in names if name not in self.receivers]
        firing = [notice for notice in self._outbox.firing() if notice["notified"]] if new else []
        greetings = [(name, notice["fingerprint"], message_about(notice)) for notice in firing for name in new]
        self._outbox.set_receivers(names, greetings)
        self.receivers = list(names)

    def save(self, now: int) -> None:
        if self._unsaved:
            deliveries = [(name, subject, message) for subject, message in self._unqueued for name in self.receivers]
            try:
                self._outbox.record(self._unsaved.values(), deliveries, now)
            finally:
                del self._unqueued[:-_UNSAVED_LIMIT]
            self._unsaved, self._unqueued = {}, []
            if deliveries:
                self._on_queued()

    def _notices(self, ids: Sequence[str]) -> dict[str, Notice]:
        stored = {notice["id"]: notice for notice in self._outbox.notices(ids)} if ids else {}
        return {key: self._unsaved.get(key) or stored[key] for key in ids}

    def _fire(self, engine: Engine, alert: Alert, *, over: bool) -> Notice:
        series_id = engine.registry.id_of.get(alert.series)
        rate = series_id is not None and engine.is_rate(series_id)
        notice = firing_notice(alert, self._external_url(), rate=rate)
        if notice["fingerprint"] in self._fingerprints:
            notice = firing_notice(alert, self._external_url(), rate=rate, distinguished=True)
        self._open[notice["id"]], self._unsaved[notice["id"]] = _Open(notice["fingerprint"], False), notice
        self._fingerprints.add(notice["fingerprint"])
        self.fired += 1
        if not alert.settings.notify:
            _log(notice, "Alert firing (does not notify)")
        elif over or not is_live(engine, alert):
            self.catch_up.hold(notice["id"], alert)
            _log(notice, "Alert firing (held while catching up)")
        else:
            self._notify(notice)
            _log(notice, "Alert firing")
        return notice

    def _notify(self, notice: Notice) -> None:
        notice["notified"] = self._open[notice["id"]].notified = True
        self._unsaved[notice["id"]] = notice
        self._unqueued.append((notice["fingerprint"], message_about(notice)))

    def _resolve(self, notice: Notice) -> None:
        self._unsaved[notice["id"]] = notice
        if notice["notified"]:
            self._notify(notice)
        self._fingerprints.discard(self._open.pop(notice["id"]).fingerprint)
        self.catch_up.drop(notice["id"])
        _log(notice, "Alert resolved")


def _log(notice: Notice, event: str) -> None:
    """As a literal, so that a label cannot forge a line."""
    level = logging.WARNING if notice["notified"] and notice["state"] == "firing" else logging.INFO
    facts = f"{notice['labels'].get('alertname')} {notice['reason']} at {notice['startsAt']}"
    log.log(level, "%s: %r (%s)", event, notice["annotations"]["summary"], facts)
