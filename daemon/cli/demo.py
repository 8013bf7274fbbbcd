"""`tidegauge demo`."""

from typing import Annotated

from typer import Option

from tidegauge.cli.terminal import say


def command(
    listen: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Where to serve. By default 127.0.0.1:9476, or any free port.")
    ] = None,
    browser: Annotated[bool, Option(help="Open the page, when run in a terminal on a desktop.")] = True,
) -> None:
    """Show the product on real and simulated series. It keeps nothing, and leaves your state alone."""
    from tidegauge.demo.session import show

    show(listen, browser, say)
