"""`POST /api/v1/records`."""

from aiohttp import web

from tidegauge.errors import InputError
from tidegauge.service.decoding import Decoding, accepted, summary
from tidegauge.service.door import Door
from tidegauge.sources.records import decode_records


def attach_door(door: Door) -> None:
    decoding = Decoding("records")

    async def post(request: web.Request) -> web.Response:
        body = await door.read_body(request)
        decoded = await decoding.run(len(body), lambda: decode_records(body, door.config))
        if problems := await door.ingest(decoded):
            raise InputError(summary(decoded, problems))
        return web.json_response({"accepted": accepted(decoded)})

    door.route("POST", "/api/v1/records", post, "write")
