"""`tidegauge accept`."""

from tidegauge.cli.remote import LOCAL, Match, TokenFile, Url, call, listing
from tidegauge.cli.terminal import say


def command(match: Match, url: Url = LOCAL, token_file: TokenFile = None) -> None:
    """Tell the daemon that the current level of some series is normal."""
    answer = call(url, token_file, "/api/v1/accept", {"match": match})
    say(listing(f"The current level is now normal for {answer['total']} series:", answer))
