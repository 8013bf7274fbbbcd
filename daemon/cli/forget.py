"""`tidegauge forget`."""

from typing import Annotated

import typer

from tidegauge.cli.remote import LOCAL, Match, TokenFile, Url, call, listing
from tidegauge.cli.terminal import say


def command(
    match: Match,
    everything: Annotated[bool, typer.Option("--all", help="Go ahead when more than one series matches.")] = False,
    url: Url = LOCAL,
    token_file: TokenFile = None,
) -> None:
    """Make the daemon drop a series and all that it has learnt of it."""
    answer = call(url, token_file, "/api/v1/forget", {"match": match, "all": everything})
    say(listing(f"Forgot {answer['total']} series:", answer))
