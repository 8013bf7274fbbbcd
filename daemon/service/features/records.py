"""`POST /api/v1/records`."""

from aiohttp import web

from tidegauge.errors import InputError
from tidegauge.service.daemon import Daemon
from tidegauge.service.decoding import Decoding, accepted, summary
from tidegauge.sources.records import decode_records


def attach(daemon: Daemon) -> None:
    decoding = Decoding("records")

    async def post(request: web.Request) -> web.Response:
        body = await daemon.read_body(request)
        decoded = await decoding.run(len(body), lambda: decode_records(body, daemon.config))
        if problems := await daemon.ingest(decoded):
            raise InputError(summary(decoded, problems))
        return web.json_response({"accepted": accepted(decoded)})

    daemon.route("POST", "/api/v1/records", post, "write")
