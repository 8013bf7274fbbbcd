"""Selectors over the series as outputs show them, for the query API."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from tidegauge.errors import InputError
from tidegauge.selector import NAME, Matcher, Selector
from tidegauge.sinks import arrow
from tidegauge.sinks.families import BAND_FIELDS, FAMILIES, PREFIX
from tidegauge.sinks.labels import distinct_labels, encodable
from tidegauge.sinks.latest import Latest

QUERY_FAMILIES = [*FAMILIES, *BAND_FIELDS]


@dataclass(frozen=True)
class Found:
    """Each of the families has each of the series. `places` index the rows of `Latest`."""

    families: list[str]
    places: list[int]
    labels: list[dict[str, str]]


def find(latest: Latest, selector: Selector) -> Found:
    names = accepted_values(selector, NAME, [PREFIX + family for family in QUERY_FAMILIES])
    if not names:
        return Found([], [], [])
    # Making labels is the costly part, so the metric's name narrows the fleet first.
    fleet = [latest.series[i] for i in latest.rows["id"].tolist()]
    spelling = cache(encodable)
    metrics = accepted_values(selector, "metric", [spelling(series.name) for series in fleet])
    places = [place for place, series in enumerate(fleet) if spelling(series.name) in metrics]
    found = list(zip(places, distinct_labels([fleet[place] for place in places]), strict=True))
    for label in {matcher.label for matcher in selector.matchers} - {NAME, "metric"}:
        values = accepted_values(selector, label, [labels.get(label, "") for _, labels in found])
        found = [(place, labels) for place, labels in found if labels.get(label, "") in values]
    families = [family for family in QUERY_FAMILIES if PREFIX + family in names]
    return Found(families, [place for place, _ in found], [labels for _, labels in found])


def accepted_values(selector: Selector, label: str, values: Sequence[str]) -> set[str]:
    remaining = list(set(values))
    for matcher in selector.matchers:
        if matcher.label == label:
            remaining = [value for value, kept in zip(remaining, _verdicts(matcher, remaining), strict=True) if kept]
    return set(remaining)


def _verdicts(matcher: Matcher, values: Sequence[str]) -> list[bool]:
    """Patterns come from the network, so they run in RE2, as in Prometheus: Python's own can take for ever."""
    if not matcher.pattern or not values:
        return [matcher.accepts(value) for value in values]
    try:
        found = pc.match_substring_regex(arrow.strings([value.encode() for value in values]), f"^(?s:{matcher.value})$")
    except pa.ArrowInvalid as error:
        raise InputError(f"{matcher.value[:50]!r} is not a regular expression: {str(error)[:200]}") from None
    return [matched != matcher.negated for matched in found.to_pylist()]
