"""What is in the files that the manual's examples name."""

import time

import numpy as np
import pandas as pd

from tests.incidents.shop import calm, fleet_of, having

TOKEN = "0123456789abcdef0123456789abcdef"
OUTAGES = ["2024-01-05 09:00", "2024-01-07 20:00", "2024-01-09 12:00", "2024-01-11 03:00", "2024-01-18 15:00"]


def orders():
    """Three weeks of two shops. One has five outages of two hours, and both are failing at the end."""
    times = pd.date_range("2024-01-01", "2024-01-22", freq="10min", name="timestamp")
    values = (
        100 + 20 * np.sin(2 * np.pi * np.arange(len(times)) / 144) + np.random.default_rng(0).normal(size=(2, 3025))
    )
    table = pd.DataFrame({"eu": values[0], "us": values[1]}, times).round(2)
    for start in map(pd.Timestamp, OUTAGES):
        table.loc[start : start + pd.Timedelta("2h"), "eu"] = 20
    table.iloc[-3:] = 20
    return table.melt(var_name="shop", ignore_index=False).assign(series="orders").reset_index()


def failing_fleet():
    """120 series, in which one version fails in one zone."""
    fleet = fleet_of()
    values = calm(fleet, 400)
    values[300:310, np.flatnonzero(having(fleet, zone="eu-1", version="2.3"))[:11]] -= 90
    table = pd.DataFrame([dict(series.labels) for series in fleet] * 400)
    table["replica"], table["version"] = "r" + table["replica"], "v" + table["version"]
    times = pd.date_range("2027-01-01", periods=400, freq="min").repeat(len(fleet))
    return table.assign(timestamp=times, series="orders", value=values.ravel())


def records():
    rows = orders().sort_values("timestamp").itertuples()
    return [
        {"metric": row.series, "labels": {"shop": row.shop}, "timestamp": row.timestamp.timestamp(), "value": row.value}
        for row in rows
    ]


def write_openmetrics(path):
    """The last day of a counter, for Prometheus."""
    times = int(time.time()) - 60 * np.arange(1440)[::-1]
    totals = np.random.default_rng(0).poisson(600, len(times)).cumsum()
    lines = [f'orders_total{{shop="eu"}} {total} {at}\n' for total, at in zip(totals, times, strict=True)]
    path.write_text("".join([*lines, "# EOF\n"]))
    return path


def write(path):
    table = failing_fleet() if path.stem == "shop" else orders()
    table.loc[3100, "value"] = np.nan  # for the summary to leave out
    match path.suffix:
        case ".csv":
            table.to_csv(path, index=False)
        case ".parquet":
            table.to_parquet(path, index=False)
        case ".xlsx":
            table.to_excel(path, index=False)
        case ".jsonl":
            pd.DataFrame(records()).to_json(path, orient="records", lines=True)
        case _:
            path.write_text("rules: [{match: orders, direction: down}]\n")
