"""`tidegauge explain`."""

import json
from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import urlencode

import typer

from tidegauge.cli.remote import LOCAL, Match, TokenFile, Url, call
from tidegauge.cli.terminal import say
from tidegauge.errors import InputError


def command(
    match: Match,
    limit: Annotated[int, typer.Option(metavar="N", help="The most series to show.")] = 10,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, which also has every setting.")] = False,
    url: Url = LOCAL,
    token_file: TokenFile = None,
) -> None:
    """Show the daemon's report card of a series."""
    answer = call(url, token_file, "/api/v1/explain?" + urlencode({"match": match, "limit": limit}))
    if as_json:
        say(json.dumps(answer, indent=2).splitlines())
        return
    if not answer["series"]:
        raise InputError(f"no series matches {match}")
    for card in answer["series"]:
        say([card["series"], *(f"  {name:<14}{text}" for name, text in _facts(card) if text), ""])
    if (more := answer["total"] - len(answer["series"])) > 0:
        say([f"{more} more series match: narrow the selector, or raise --limit."])


def _facts(card: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    yield "rules", ", ".join(f"[{rule['index']}] {rule['match'] or 'all'}" for rule in card["rules"]) or "none match"
    if "kind" in card:
        step = f", every {card['step']}" if card["step"] else ""
        yield "input", f"{card['kind']} from {card['source']}, {card['samples']} samples{step}"
        yield "last sample", card["last_sample_at"]
        yield (
            "collisions",
            card["colliding_samples"] and f"{card['colliding_samples']} samples of other senders refused",
        )
    yield "not scored", card["not_scored"]
    yield "not notifying", card.get("not_notifying")
    if "latest" in card:
        figures = ((name, value) for name, value in card["latest"].items() if isinstance(value, float))
        yield "latest", ", ".join(f"{name} {value:.6g}" for name, value in figures)
        yield "alert", card["alert"]
        yield "seasons", ", ".join(card["seasons"]) or "none found"
        yield "one step", card["leading_forecaster"] and f"{card['leading_forecaster']} leads"
        if card["seconds_to_limit"] is not None:
            yield "limit", f"reached in {card['seconds_to_limit'] / 3600:.1f} hours"
    tested = card.get("long_range", {})
    yield "long range", tested.get("leader") and f"{tested['leader']} leads"
    if tested.get("error_over_seasonal_naive") is not None:
        yield (
            "error",
            f"{tested['error_over_seasonal_naive']:.2f} times seasonal naive's, up to {tested['horizon']} ahead",
        )
    if tested.get("interval_coverage") is not None:
        yield "coverage", f"{tested['interval_coverage']:.0%} of values were inside the 95% interval"
