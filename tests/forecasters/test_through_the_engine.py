import numpy as np
import pandas as pd
import pytest

import tidegauge


def next_day(shape, days=13):
    """The errors of a forecast for the day after this many, which begin on a Monday."""
    times = pd.date_range("2024-01-01", periods=288 * (days + 1), freq="5min")
    truth = shape(times.hour + times.minute / 60, times.day_of_week).to_numpy()
    values = truth + np.random.default_rng(0).normal(size=len(times))
    rows = tidegauge.forecast(pd.DataFrame({"timestamp": times, "load": values})[:-288], "1d")
    return np.abs(rows.expected - truth[-288:])


def test_a_nightly_job_is_forecast_to_the_minute():
    assert next_day(lambda hour, _: 20 + 60 * pd.Series((hour > 2.2) & (hour < 2.5))).max() < 18


def test_a_smooth_day_gains_no_noise_from_the_fine_shape():
    assert next_day(lambda hour, _: 100 + 30 * pd.Series(np.sin(hour * np.pi / 12))).mean() < 0.25


@pytest.mark.parametrize("days", [26, 29], ids=["Saturday", "Tuesday"])
def test_a_shop_opens_sharply_and_only_on_weekdays(days):
    assert next_day(lambda hour, day: 10 + 50 * pd.Series((hour >= 8.5) & (hour < 17) & (day < 5)), days).max() < 15
