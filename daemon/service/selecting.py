"""Find the series that a request's selector matches, without holding up the engine."""

import asyncio
from typing import Any

from tidegauge.errors import InputError
from tidegauge.selector import NAME, Selector
from tidegauge.series import Series
from tidegauge.service.shard import Shard

MAX_SELECTOR_LENGTH = 16_384


def read_selector(text: object) -> Selector:
    if not isinstance(text, str) or not 0 < len(text) <= MAX_SELECTOR_LENGTH:
        raise InputError(
            f'match must be a selector such as orders{{shop="eu"}}, of up to {MAX_SELECTOR_LENGTH} characters'
        )
    return Selector.parse(text)


async def select(shard: Shard, selector: Selector) -> list[Series]:
    """Sorted, with those that have models first. A series that is resampled is there once."""
    groups = await shard.call(lambda engine: (list(engine.registry.id_of), list(engine.registry.member_id_of)))
    found = await asyncio.to_thread(lambda: [one for group in groups for one in _matching(group, selector)])
    return list(dict.fromkeys(found))


def rank(shard: Shard, series: Series) -> list[Any]:
    """Sorts the series of several shards as `select` does, and is the same after a trip through JSON."""
    return [series not in shard.journal.engine.registry.id_of, series.name, list(map(list, series.labels))]


def _matching(series: list[Series], selector: Selector) -> list[Series]:
    for label in dict.fromkeys(matcher.label for matcher in selector.matchers):
        values = [one.name if label == NAME else dict(one.labels).get(label, "") for one in series]
        accepted = selector.accepted(label, values)
        series = [one for one, value in zip(series, values, strict=True) if value in accepted]
    return sorted(series, key=lambda one: (one.name, one.labels))
