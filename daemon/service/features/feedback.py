"""Marking alerts as real or noise: `/api/v1/feedback`."""

from typing import Annotated, Self

from aiohttp import web
from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError, model_validator

from tidegauge.errors import InputError
from tidegauge.service.desk import Desk, desk_route, stored
from tidegauge.service.door import Door
from tidegauge.service.journal import wall_clock
from tidegauge.service.refusals import Refused
from tidegauge.sinks.labels_file import labels_csv
from tidegauge.store.feedback import Mark, Verdict
from tidegauge.times import rfc3339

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


def attach_door(door: Door) -> None:
    desk_route(door, "POST", "/api/v1/feedback", _mark, "admin")
    desk_route(door, "GET", "/api/v1/feedback", _as_json, "read")
    desk_route(door, "GET", "/api/v1/feedback.csv", _as_csv, "read")


async def _mark(desk: Desk, request: web.Request) -> web.Response:
    try:
        opinion = _Opinion.model_validate_json(await desk.seat.door.read_body(request))
    except ValidationError as refusal:
        error = refusal.errors()[0]
        place = str(error["loc"][0])[:50] if error["loc"] else "the body"
        example = '{"alert": "ID", "verdict": "real"}'
        raise InputError(f"{place}: {error['msg'].removeprefix('Value error, ')}; for example {example}") from None
    await desk.catch_up()
    made, total = await stored(lambda: _record(desk, opinion))
    return web.json_response({"feedback": made, "total": total})


def _record(desk: Desk, opinion: _Opinion) -> tuple[list[Mark], int]:
    key = opinion.alert or opinion.incident or ""
    ids = desk.incidents.store.alert_ids(key) if opinion.incident else [key]
    notices = [notice for notice in desk.alerting.outbox.notices(ids) if notice["series"]]
    withdrawn = 0 if opinion.verdict else desk.feedback.withdraw(ids)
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
    desk.feedback.put(marks)
    return marks, len(marks)


async def _as_json(desk: Desk, request: web.Request) -> web.Response:
    return web.json_response({"feedback": (found := await _marks(desk, request)), "total": len(found)})


async def _as_csv(desk: Desk, request: web.Request) -> web.Response:
    return web.Response(text=labels_csv(await _marks(desk, request)), content_type="text/csv")


async def _marks(desk: Desk, request: web.Request) -> list[Mark]:
    await desk.alerting.catch_up()
    await desk.note_ends()
    return await stored(lambda: desk.feedback.marks(request.query.get("series")))
