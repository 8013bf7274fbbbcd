"""`limit` beside Prometheus's `predict_linear`, on generated disks with a daily cycle and log rotation.

Half of the disks are steady, so any alert on them is false. The others start to grow on a random day, and fill.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tidegauge.config import Config
from tidegauge.engine.engine import Engine
from tidegauge.engine.results import LIMIT
from tidegauge.engine.stream import Batch
from tidegauge.series import Series
from tidegauge.times import MINUTE

STEP = 5 * MINUTE
PER_HOUR, PER_DAY, DAYS = 12, 288, 28
FULL, WARN_HOURS, IN_TIME_HOURS = 100.0, 24, 4
START = 1_704_067_200_000_000

Firing = NDArray[np.bool_]


def disk(rng: np.random.Generator, fills: bool) -> NDArray[np.float64]:
    """Percent used. Logs grow with the day's traffic and are rotated each night; temporary files come and go."""
    days = np.arange(DAYS * PER_DAY) / PER_DAY
    traffic = (1 + 0.8 * np.sin(2 * np.pi * (days - 0.3))) * np.repeat(rng.normal(1, 0.08, DAYS), PER_DAY)
    written = np.cumsum(traffic) / PER_DAY
    rotated_at = np.maximum(np.arange(len(days)) - (np.arange(len(days)) - rng.integers(PER_DAY // 4)) % PER_DAY, 0)
    logs, cycle = rng.uniform(5, 25), rng.uniform(1, 5)
    used = logs * (written - written[rotated_at]) + cycle * np.sin(2 * np.pi * (days - 0.3))
    used += rng.normal(0, 0.1, len(days))
    used += rng.uniform(75, 95) - used.max()
    if fills:
        begins = rng.uniform(8, 14)
        used += np.maximum(days - begins, 0) * (FULL - used.max()) / rng.uniform(2, 10)
    return used


def ours(disks: NDArray[np.float64]) -> Firing:
    engine = Engine(Config.model_validate({"rules": [{"limit": FULL, "warn_within": f"{WARN_HOURS}h"}]}))
    ids = engine.register([Series(str(i)) for i in range(len(disks))])
    times = START + STEP * np.arange(disks.shape[1])
    batch = Batch(np.repeat(ids, len(times)), np.tile(times, len(ids)), disks.ravel())
    firing = np.zeros(disks.shape, np.bool_)
    for alert in engine.apply(batch).alerts:
        if alert.name == LIMIT:
            firing[int(alert.series.name), times >= (alert.ended_at or alert.started_at)] = alert.ended_at is None
    return firing


def predict_linear(disks: NDArray[np.float64], window_hours: int) -> Firing:
    """`predict_linear(used[window], 24h) > 100` with `for: 1h`, computed by least squares."""
    size = window_hours * PER_HOUR
    ago = np.arange(size) - (size - 1.0)
    weights = 1 / size + (ago - ago.mean()) / np.sum((ago - ago.mean()) ** 2) * (WARN_HOURS * PER_HOUR - ago.mean())
    over = np.array([np.correlate(used, weights, "valid") for used in disks]) > FULL
    held = sliding_window_view(over, PER_HOUR + 1, axis=1).all(axis=2)
    return np.pad(held, ((0, 0), (disks.shape[1] - held.shape[1], 0)))


def judged(firing: Firing, disks: NDArray[np.float64]) -> Iterator[Any]:
    """An alert is false when the disk does not fill within three times the warning."""
    fills = (disks >= FULL).any(axis=1)
    full_at = np.where(fills, np.argmax(disks >= FULL, axis=1), disks.shape[1])
    ahead = full_at[:, None] - np.arange(disks.shape[1])
    early = ~fills[:, None] | (ahead > 3 * WARN_HOURS * PER_HOUR)
    starts = firing & ~np.pad(firing, ((0, 0), (1, 0)))[:, :-1]
    leads = np.where(firing & ~early & (ahead >= 0), ahead, 0).max(axis=1)[fills] / PER_HOUR
    yield f"{(starts & early).sum() / (early.sum() / PER_DAY / 7):.2f}"
    yield f"{(firing & early).sum() / early.sum():.1%}"
    yield f"{(leads >= IN_TIME_HOURS).sum()} of {fills.sum()}"
    yield f"{np.median(leads):.0f} h"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--disks", type=int, default=40)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    disks = np.array([disk(rng, fills=i % 2 == 1) for i in range(options.disks)])
    methods = {"tidegauge": ours(disks)}
    methods |= {f"`predict_linear` over {hours}h": predict_linear(disks, hours) for hours in (6, 24, 72)}
    print("| Method | False alerts a disk-week | Time falsely firing | Warned 4 h ahead | Median warning |")
    print("|---|---|---|---|---|")
    for name, firing in methods.items():
        print("| " + " | ".join([name, *judged(firing, disks)]) + " |")


if __name__ == "__main__":
    main()
