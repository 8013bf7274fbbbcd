"""What an export holds, whatever its format: for each family, some series and their values."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegauge.engine.engine import Engine
from tidegauge.forecasters.base import BAND
from tidegauge.sinks.families import BAND_FIELDS, FAMILIES
from tidegauge.sinks.latest import Latest
from tidegauge.times import format_duration

EngineCall = Callable[[Callable[[Engine], Any]], Awaitable[Any]]
"""Runs a function on the engine thread."""

FORECASTS_PER_CALL = 4096  # a few milliseconds of the engine thread


class Column(NamedTuple):
    """`places` index the exported rows. A value that is not known yet has no place."""

    family: str
    places: NDArray[np.intp]
    values: NDArray[np.float64]
    horizon: str = ""


async def gather_columns(call: EngineCall, latest: Latest, rows: NDArray[Any], wanted: tuple[str, ...]) -> list[Column]:
    """The columns of one family are next to each other."""
    everywhere = np.arange(len(rows))
    columns = [Column(family, everywhere, rows[family]) for family in FAMILIES if family in wanted]
    places_of_horizon: defaultdict[int, list[NDArray[np.intp]]] = defaultdict(list)
    for settings, places in _by_settings(latest, rows):
        for horizon in set(getattr(settings, "horizons", ())) if "forecast" in wanted else ():
            places_of_horizon[horizon].append(places)

    forecasts = []
    for horizon, groups in sorted(places_of_horizon.items()):
        places = np.concatenate(groups)
        bands = await forecast(call, latest, rows["id"][places], rows["time"][places, None] + horizon)
        forecasts.append((format_duration(horizon), places, bands[:, 0]))
    for family, field in BAND_FIELDS.items():
        columns += [Column(family, places, bands[field], horizon) for horizon, places, bands in forecasts]
    return columns


def known(column: Column, start: int, stop: int) -> Column:
    """A slice of the column, without the values that are NaN."""
    values = column.values[start:stop].astype(np.float64)
    kept = ~np.isnan(values)
    return column._replace(places=column.places[start:stop][kept], values=values[kept])


async def forecast(call: EngineCall, latest: Latest, ids: NDArray[np.int32], times: NDArray[np.int64]) -> NDArray[Any]:
    """A `BAND` for each series and each of its times, a few series at a time. It is NaN for one forgotten meanwhile."""
    bands = np.full(times.shape, np.array((np.nan,) * 3, BAND))
    size = max(FORECASTS_PER_CALL // max(times.shape[1], 1), 1)

    def fill(engine: Engine) -> None:
        places = start + _surviving(engine, latest, ids[start : start + size])
        bands[places] = engine.forecast(ids[places], times[places])

    for start in range(0, len(ids), size):  # noqa: B007
        await call(fill)
    return bands


def _surviving(engine: Engine, latest: Latest, ids: NDArray[np.int32]) -> NDArray[np.intp]:
    return np.flatnonzero([engine.registry.series.get(i) is latest.series[i] for i in ids.tolist()])


def _by_settings(latest: Latest, rows: NDArray[Any]) -> list[tuple[Any, NDArray[np.intp]]]:
    """Series that match the same rules share one object."""
    ids = rows["id"].tolist()
    owners = np.fromiter(map(id, map(latest.settings.__getitem__, ids)), np.int64, len(ids))
    order = np.argsort(owners, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)
    return [(latest.settings[ids[places[0]]], places) for places in groups if len(places)]
