"""`tidegauge replay` from start to exit, beside a plain pandas read of the same file.

python -m benchmarks.files [--days 300] [--shuffled]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.table import Row, show

TIDEGAUGE = [sys.executable, "-c", "from tidegauge.cli.main import main; main()"]
PANDAS = [sys.executable, "-c", "import sys, pandas; pandas.read_csv(sys.argv[1], parse_dates=['timestamp'])"]
MINUTES_A_DAY = 1440


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def run(*command: str | Path) -> Cost:
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, megabytes)


def write_fleet(path: Path, series: int, minutes: int, shuffled: bool = False) -> None:
    """A long table of noisy daily waves. Shuffled, every part of the file has rows from the whole period."""
    random = np.random.default_rng(0)
    names = pa.array([f"service_{number}_requests" for number in range(series)])
    schema = pa.schema({"timestamp": pa.timestamp("s"), "series": pa.string(), "value": pa.float64()})
    with pyarrow.csv.CSVWriter(path, schema, write_options=pyarrow.csv.WriteOptions(quoting_style="none")) as writer:
        order = random.permutation(minutes) if shuffled else np.arange(minutes)
        for some in np.array_split(order, minutes * series // 200_000 + 1):
            minute, number = np.repeat(some, series), np.tile(np.arange(series), len(some))
            wave = 100 + number + 30 * np.sin(2 * np.pi * minute / MINUTES_A_DAY + number)
            values = np.round(wave + random.normal(0, 3, len(wave)), 2)
            writer.write(pa.table([1_700_000_040 + 60 * minute, names.take(number), values], schema=schema))


def measure(days: int = 30, shuffled: bool = False) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.csv"), Path(folder, "large.csv")
        write_fleet(small, 1, 10_000)
        write_fleet(large, 100, days * MINUTES_A_DAY, shuffled)
        run(*TIDEGAUGE, "replay", small)  # compiles the kernels
        usage = min(run(*TIDEGAUGE, "--help") for _ in range(3))
        quick, quick_read = min(run(*TIDEGAUGE, "replay", small) for _ in range(3)), run(*PANDAS, small)
        ours, theirs = run(*TIDEGAUGE, "replay", large), run(*PANDAS, large)
    name = f"replay of {days * MINUTES_A_DAY / 1e4:.1f} million rows of {'shuffled ' * shuffled}CSV"
    peer = "pandas.read_csv"
    return [
        Row("tidegauge --help", "s", usage.seconds, target="0.3 s", lower_is_better=True),
        Row("replay of 10,000 rows", "s", quick.seconds, peer, quick_read.seconds, "2 s", lower_is_better=True),
        Row(name, "s", ours.seconds, peer, theirs.seconds, "10 s" if days == 30 else "", lower_is_better=True),
        Row(name, "CPU s", ours.cpu_seconds, peer, theirs.cpu_seconds, lower_is_better=True),
        Row(f"{name}, peak memory", "MB", ours.megabytes, peer, theirs.megabytes, "2,000 MB", lower_is_better=True),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30, help="of 100 one-minute series")
    parser.add_argument("--shuffled", action="store_true")
    show(measure(**vars(parser.parse_args())))
