"""`/-/healthy` says whether a restart would help, and `/-/ready` whether samples can be taken."""

import time

from aiohttp import web

from tidegauge.service.daemon import Daemon

UNREADY_SECONDS = 10
STUCK_SECONDS = 120  # longer than compiling the kernels of a model that a reload brings


def attach(daemon: Daemon) -> None:
    def stuck(limit: float) -> str | None:
        since = daemon.worker.busy_since
        if daemon.ready and since is not None and (seconds := time.monotonic() - since) > limit:
            return f"the engine has been busy with one job for {seconds:.0f} s"
        return None

    async def healthy(request: web.Request) -> web.Response:
        return _reply("healthy", stuck(STUCK_SECONDS))

    async def ready(request: web.Request) -> web.Response:
        if not daemon.ready:
            return _reply("ready", "it is starting or stopping")
        return _reply("ready", stuck(UNREADY_SECONDS) or daemon.journal.write_error)

    daemon.route("GET", "/-/healthy", healthy, "public")
    daemon.route("GET", "/-/ready", ready, "public")


def _reply(state: str, fault: str | None) -> web.Response:
    if fault:
        return web.Response(status=503, text=f"tidegauge is not {state}: {fault}.\n")
    return web.Response(text=f"tidegauge is {state}.\n")
