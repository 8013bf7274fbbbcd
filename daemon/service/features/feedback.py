"""Marking alerts as real or noise: `/api/v1/feedback`."""

import asyncio
import sqlite3
from collections.abc import Callable
from typing import Annotated, Self, TypeVar

from aiohttp import web
from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError, model_validator

from tidegauge.errors import InputError
from tidegauge.incidents.labels_file import labels_csv
from tidegauge.service.alerting import alerting_of
from tidegauge.service.daemon import Daemon
from tidegauge.service.incidents import incidents_of
from tidegauge.service.journal import wall_clock
from tidegauge.service.refusals import Overloaded, Refused
from tidegauge.store.feedback import FILE_NAME, Feedback, Mark, Verdict
from tidegauge.times import SECOND, rfc3339

Value = TypeVar("Value")
Id = Annotated[str, StringConstraints(max_length=100)]


class _Opinion(BaseModel):
    model_config = ConfigDict(extra="forbid")

    alert: Id | None = None
    incident: Id | None = None
    verdict: Verdict | None

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if (self.alert is None) == (self.incident is None):
            raise ValueError("give the id of either an alert or an incident")
        return self


def attach(daemon: Daemon) -> None:
    feedback = Feedback(daemon.state_dir / FILE_NAME)

    def record(opinion: _Opinion) -> tuple[list[Mark], int]:
        key = opinion.alert or opinion.incident or ""
        ids = incidents_of(daemon).store.alert_ids(key) if opinion.incident else [key]
        notices = [notice for notice in alerting_of(daemon).outbox.notices(ids) if notice["series"]]
        withdrawn = 0 if opinion.verdict else feedback.withdraw(ids)
        if not notices and not withdrawn:
            kind = "incident" if opinion.incident else "alert"
            raise Refused(404, "no_alert", f"no {kind} that is still kept has the id {key[:50]!r}")
        if not (verdict := opinion.verdict):
            return [], withdrawn
        now = rfc3339(wall_clock())
        marks = [
            Mark(
                alert=one["id"],
                series=one["series"],
                verdict=verdict,
                startsAt=one["startsAt"],
                endsAt=one["endsAt"],
                markedAt=now,
            )
            for one in notices
        ]
        feedback.put(marks)
        return marks, len(marks)

    def note_ends() -> None:
        if unfinished := feedback.unfinished():
            feedback.finish(alerting_of(daemon).outbox.ends(unfinished))

    async def marks(request: web.Request) -> list[Mark]:
        await daemon.call(lambda engine: None)  # so that the reply covers every sample acknowledged
        await _stored(note_ends)
        return await _stored(lambda: feedback.marks(request.query.get("series")))

    async def mark(request: web.Request) -> web.Response:
        try:
            opinion = _Opinion.model_validate_json(await daemon.read_body(request))
        except ValidationError as refusal:
            error = refusal.errors()[0]
            place = str(error["loc"][0])[:50] if error["loc"] else "the body"
            example = '{"alert": "ID", "verdict": "real"}'
            raise InputError(f"{place}: {error['msg'].removeprefix('Value error, ')}; for example {example}") from None
        await incidents_of(daemon).catch_up()
        made, total = await _stored(lambda: record(opinion))
        return web.json_response({"feedback": made, "total": total})

    async def as_json(request: web.Request) -> web.Response:
        return web.json_response({"feedback": (found := await marks(request)), "total": len(found)})

    async def as_csv(request: web.Request) -> web.Response:
        return web.Response(text=labels_csv(await marks(request)), content_type="text/csv")

    daemon.on_stop.append(lambda: asyncio.to_thread(feedback.close))
    daemon.every(5 * SECOND, lambda: _stored(note_ends), "feedback")
    daemon.route("POST", "/api/v1/feedback", mark, "admin")
    daemon.route("GET", "/api/v1/feedback", as_json, "read")
    daemon.route("GET", "/api/v1/feedback.csv", as_csv, "read")


async def _stored(work: Callable[[], Value]) -> Value:
    try:
        return await asyncio.to_thread(work)
    except sqlite3.Error as error:
        raise Overloaded("disk", f"feedback cannot be stored: {error}") from None
