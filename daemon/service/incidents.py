"""The tracker of incidents, their store and their notifications, bound to a running daemon."""

import sqlite3
import time
from dataclasses import replace
from functools import cached_property

from aiohttp import web

from tidegauge.engine.engine import Engine
from tidegauge.engine.results import Results
from tidegauge.incidents.background import Background
from tidegauge.incidents.incident import Incident
from tidegauge.incidents.tracker import Changes, Tracker
from tidegauge.service.alerting import alerting_of
from tidegauge.service.daemon import Daemon
from tidegauge.sinks.escalation import Escalation
from tidegauge.sinks.notices import alert_id
from tidegauge.store.incidents import IncidentStore

INDEXED_AT_ONCE = 5000  # series, which takes some 15 ms


class Incidents:
    """Its methods are for the engine thread, unless they are coroutines."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._alerting = daemon, alerting_of(daemon)
        self.store = IncidentStore(self._alerting.outbox)
        self._alerting.notifier.incident_of = self._incident_of
        daemon.http.app[_KEY] = self

    @cached_property
    def _tracker(self) -> Tracker:
        """Made at the first results, since a recovery replaces the engine."""
        tracker = Tracker(self._daemon.journal.engine, Background(self.store.background()), live=True)
        for incident in self.store.open_incidents():
            incident.told = incident.id in self._alerting.notifier.conversations
            tracker.restore(incident)
        return tracker

    @cached_property
    def _escalation(self) -> Escalation:
        return Escalation(self._tracker, self._alerting.notifier)

    def take(self, results: Results, recovering: bool) -> None:
        """Before the notifier does. What that has seen already was counted and clustered by an earlier run."""
        if recovering and results.alerts:
            known = self._alerting.outbox.known(ids := list(map(alert_id, results.alerts)))
            wanted = [key not in known or key in self._tracker.members for key in ids]
            results = replace(results, alerts=[one for one, new in zip(results.alerts, wanted, strict=True) if new])
        self._tracker.observe(results)
        if recovering:
            self._tracker.background.unreviewed[:] = 0

    async def start(self) -> None:
        await self._daemon.call(self._reconcile)

    async def catch_up(self) -> None:
        """Afterwards the store covers every sample acknowledged."""
        await self._daemon.call(self._settle)

    async def stop(self) -> None:
        await self._daemon.call(lambda engine: self._settle(engine, always=True))

    def _reconcile(self, engine: Engine) -> None:
        tracker, firing = self._tracker, engine.alerts()
        tracker.observe(Results(alerts=firing))
        still = set(map(alert_id, firing))
        for member in [member for key, member in tracker.members.items() if key not in still]:
            tracker.end(member, engine.clock)
        tracker.changes.incidents |= {one.incident.id: one.incident for one in tracker.members.values() if one.incident}
        self._settle(engine, always=True)

    def _settle(self, engine: Engine, always: bool = False) -> None:
        tracker = self._tracker
        tracker.fleet.index(INDEXED_AT_ONCE)
        tracker.review()
        changed = tracker.changes.incidents
        try:
            if changed or always:
                self.store.save(tracker.changes, tracker.background.saved())
                tracker.changes = Changes()
        except sqlite3.Error as error:
            self._daemon.failures.report("outbox", str(error))
        if changed or always or self._escalation.waiting:
            enabled = self._daemon.config.alerts.major_incidents
            self._alerting.guarded(
                lambda _: self._escalation.review(engine, changed.values(), time.monotonic(), enabled)
            )

    def _incident_of(self, key: str) -> Incident | None:
        """If clustering fails, the alert goes out alone."""
        with self._daemon.failures.contained("incidents"):
            if member := self._tracker.members.get(key):
                if not member.incident:
                    self._tracker.review()
                return member.incident
        return None


_KEY = web.AppKey("incidents", Incidents)


def incidents_of(daemon: Daemon) -> Incidents:
    """For other features, once all have attached."""
    return daemon.http.app[_KEY]
