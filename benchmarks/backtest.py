"""`tidegauge backtest --report` from start to exit, beside a plain pandas read of the same file.

python -m benchmarks.backtest [--days 300] [--series 1000]
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.files import MINUTES_A_DAY, PANDAS, TIDEGAUGE, run, write_fleet
from benchmarks.table import Row, show


def measure(days: int = 30, series: int = 100) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        small, large, report = (Path(folder, name) for name in ("small.csv", "large.csv", "report.html"))
        write_fleet(small, 1, 1000)
        write_fleet(large, series, days * MINUTES_A_DAY)
        run(*TIDEGAUGE, "backtest", small)  # compiles the kernels
        ours, theirs = run(*TIDEGAUGE, "backtest", large, "--report", report), run(*PANDAS, large)
        size = report.stat().st_size / 1e6
    name = f"backtest of {series * days * MINUTES_A_DAY / 1e6:.1f} million rows of CSV, with a report"
    peer, target = "pandas.read_csv", "30 s" if (days, series) == (30, 100) else ""
    return [
        Row(name, "s", ours.seconds, peer, theirs.seconds, target, lower_is_better=True),
        Row(name, "CPU s", ours.cpu_seconds, peer, theirs.cpu_seconds, lower_is_better=True),
        Row(f"{name}, peak memory", "MB", ours.megabytes, peer, theirs.megabytes, "2,000 MB", lower_is_better=True),
        Row(f"that report, of {series:,} series", "MB", size, target="15 MB", lower_is_better=True),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30, help="of one-minute samples")
    parser.add_argument("--series", type=int, default=100)
    show(measure(**vars(parser.parse_args())))
