"""The one place where alerts become incidents and notifications, and where users' feedback on them is kept."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable
from typing import TypeVar

from aiohttp import web

from tidegauge.engine.results import Results
from tidegauge.service.access import Level
from tidegauge.service.alerting import Alerting
from tidegauge.service.asking import peers_of
from tidegauge.service.door import Door
from tidegauge.service.host import Host
from tidegauge.service.incidents import Incidents
from tidegauge.service.refusals import Overloaded
from tidegauge.service.seat import Seat
from tidegauge.store.feedback import FILE_NAME, Feedback
from tidegauge.times import MINUTE, SECOND

Value = TypeVar("Value")


class Desk:
    def __init__(self, seat: Seat) -> None:
        self.seat = seat
        self.alerting = Alerting(seat)
        self.incidents = Incidents(seat, self.alerting)
        self.feedback = Feedback(seat.folder / FILE_NAME, exclusive=seat.held is not None)

    def take(self, results: Results, repeated: bool) -> None:
        """On the desk's thread. With `repeated`, it may have been given some of these alerts before."""
        try:
            self.incidents.take(results, repeated)
        except Exception as error:  # the alerts go out all the same
            self.seat.door.failures.report("incidents", error)
        self.alerting.take(results, repeated)

    async def start(self, host: Host) -> None:
        """Once it has taken all the results that came while it was away. The host runs its jobs."""
        await self.seat.call(self.incidents.reconcile)
        await self.alerting.configure()
        host.every(SECOND // 2, self.alerting.release, "release_alerts")
        host.every(SECOND // 2, self.alerting.write_backlog, "write_alerts")
        host.every(10 * SECOND, self.alerting.prune, "prune_alerts")
        host.every(SECOND, self.incidents.catch_up, "incidents")
        host.every(5 * MINUTE, lambda: asyncio.to_thread(self.incidents.store.prune), "prune_incidents")
        host.every(5 * SECOND, self.note_ends, "feedback")
        host.on_reload.append(self.alerting.configure)
        self.seat.door.metrics.register(self.alerting)
        self.seat.door.parts[Desk] = self

    async def stop(self) -> None:
        if self.seat.door.parts.get(Desk) is self:
            del self.seat.door.parts[Desk]
            self.seat.door.metrics.unregister(self.alerting)
        try:
            await self.incidents.stop()
        finally:
            await self.alerting.stop()
            await asyncio.to_thread(self.feedback.close)

    async def catch_up(self) -> None:
        """Afterwards its files cover all results that have come."""
        await self.incidents.catch_up()
        await self.alerting.catch_up()

    async def note_ends(self) -> None:
        """Of the alerts that were marked while they fired."""

        def note() -> None:
            if unfinished := self.feedback.unfinished():
                self.feedback.finish(self.alerting.outbox.ends(unfinished))

        await stored(note)


async def stored(work: Callable[[], Value]) -> Value:
    try:
        return await asyncio.to_thread(work)
    except sqlite3.Error as error:
        raise Overloaded("disk", f"feedback cannot be stored: {error}") from None


async def desk_of(door: Door) -> Desk | None:
    """If it is in this process."""
    desk: Desk | None = door.parts.get(Desk)
    return None if desk and desk.seat.held and not await asyncio.to_thread(desk.seat.held) else desk


def desk_route(
    door: Door, method: str, path: str, handler: Callable[[Desk, web.Request], Awaitable[web.Response]], level: Level
) -> None:
    """A route that the desk answers, wherever it is."""

    async def serve(request: web.Request) -> web.Response:
        if not (desk := await desk_of(door)):
            return await peers_of(door).forward(request)
        try:
            return await handler(desk, request)
        finally:
            if await desk_of(door) is not desk:  # its files have closed, or its successor may lack what it wrote
                raise Overloaded("no_desk", "another node has just taken over the alerts: try again")

    door.route(method, path, serve, level)
