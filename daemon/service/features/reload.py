"""`POST /-/reload`."""

from aiohttp import web

from tidegauge.service.door import Door


def attach_door(door: Door) -> None:
    async def reload(request: web.Request) -> web.Response:
        await door.reload()
        return web.Response(text="The config is reloaded.\n")

    door.route("POST", "/-/reload", reload, "admin", _as_text)


def _as_text(request: web.Request, status: int, message: str) -> web.Response:
    return web.Response(status=status, text=message + "\n")
