"""CSV files of several shapes, for the file commands."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

MINUTES_A_DAY = 1440
_START = 1_700_000_040
_PLAIN = pyarrow.csv.WriteOptions(quoting_style="none")


def _waves(random: np.random.Generator, minute: np.ndarray, number: np.ndarray) -> np.ndarray:
    wave = 100 + number % 100 + 30 * np.sin(2 * np.pi * minute / MINUTES_A_DAY + number)
    return np.round(wave + random.normal(0, 3, wave.shape), 2)


def write_fleet(path: Path, series: int, minutes: int, name: str = "service_{}_requests") -> None:
    """A long table of noisy daily waves."""
    random = np.random.default_rng(0)
    names = pa.array([name.format(number) for number in range(series)])
    schema = pa.schema({"timestamp": pa.timestamp("s"), "series": pa.string(), "value": pa.float64()})
    with pyarrow.csv.CSVWriter(path, schema, write_options=None if '"' in name else _PLAIN) as writer:
        for some in np.array_split(np.arange(minutes), min(minutes * series // 200_000 + 1, minutes)):
            minute, number = np.repeat(some, series), np.tile(np.arange(series), len(some))
            writer.write(
                pa.table([_START + 60 * minute, names.take(number), _waves(random, minute, number)], schema=schema)
            )


def write_long_labels(path: Path, series: int) -> None:
    labels = ",".join(f'label_{key}="{"kubernetes-pod-" * 3}{{0}}"' for key in range(16))
    write_fleet(path, series, 100, "container_cpu{{" + labels + "}}")


def _write_long(path: Path, seconds: np.ndarray, number: np.ndarray, values: np.ndarray) -> None:
    times = pa.array((1e6 * (_START + seconds)).astype(np.int64), pa.timestamp("us"))
    names = pa.array([f"pod_{one}" for one in range(number.max() + 1)]).take(number)
    pyarrow.csv.write_csv(pa.table({"timestamp": times, "series": names, "value": values}), path, _PLAIN)


def write_irregular(path: Path, rows: int) -> None:
    """100 series whose samples come at random, with their rows in random order."""
    random = np.random.default_rng(0)
    minute, number = random.uniform(0, rows / 100, rows), random.integers(100, size=rows)
    _write_long(path, 60 * minute, number, _waves(random, minute, number))


def write_churn(path: Path, series: int) -> None:
    """Pods that each live for half an hour, at some time in one day."""
    random, number = np.random.default_rng(0), np.arange(series).repeat(30)
    minute = random.integers(MINUTES_A_DAY, size=series)[number] + np.tile(np.arange(30), series)
    _write_long(path, 60 * minute, number, _waves(random, minute, number))


def write_wide(path: Path, columns: int) -> None:
    minute = np.arange(150)
    values = _waves(np.random.default_rng(0), minute, np.arange(columns)[:, None])
    table = {"timestamp": pa.array(_START + 60 * minute, pa.timestamp("s"))}
    pyarrow.csv.write_csv(pa.table(table | {f"host_{n}": column for n, column in enumerate(values)}), path, _PLAIN)


class Shape(NamedTuple):
    name: str
    """With a place for the size."""
    size: int
    write: Callable[[Path, int], None]


SHAPES = {
    "long": Shape("one series of {:,} rows", 1_000_000, lambda path, rows: write_fleet(path, 1, rows)),
    "many": Shape("{:,} short-lived series of 30 rows", 20_000, write_churn),
    "labels": Shape("{:,} series of 100 rows, 1 KB of labels", 2000, write_long_labels),
    "irregular": Shape("{:,} shuffled rows at random times", 1_000_000, write_irregular),
    "wide": Shape("{:,} columns of 150 rows", 15_000, write_wide),
}
