import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.ar_model import AutoReg
from statsmodels.tsa.arima_process import arma_generate_sample
from statsmodels.tsa.exponential_smoothing.ets import ETSModel
from statsmodels.tsa.holtwinters import ExponentialSmoothing

from tidegauge.forecasters import AR, SES, Holt, LastValue, LinearTrend, MovingAverage, SeasonalNaive


def walk(length=400, seed=0):
    return 50 + np.random.default_rng(seed).normal(0.1, 1, length).cumsum()


def autoregressive(length):
    noise = np.random.default_rng(1).standard_normal
    return 20 + arma_generate_sample([1, -0.6, 0.3, -0.2], [1], length, distrvs=noise)


def test_ses_equals_statsmodels():
    y, model = walk(), SES(alpha=0.3)
    fit = ExponentialSmoothing(y[1:], initialization_method="known", initial_level=y[0]).fit(0.3, optimized=False)
    np.testing.assert_allclose(model.learn_many(y)[1:], fit.fittedvalues, rtol=0, atol=1e-9)
    np.testing.assert_allclose(model.forecast(9), fit.forecast(9), rtol=0, atol=1e-9)


@pytest.mark.parametrize("phi", [0.9, 1.0])
def test_holt_equals_statsmodels(phi):
    y, model = walk(), Holt(alpha=0.3, beta=0.2, phi=phi)
    start = {"initialization_method": "known", "initial_level": y[0], "initial_trend": 0}
    oracle = ExponentialSmoothing(y[1:], trend="add", damped_trend=True, **start)
    fit = oracle.fit(0.3, 0.2, damping_trend=phi, optimized=False)
    np.testing.assert_allclose(model.learn_many(y)[1:], fit.fittedvalues, rtol=0, atol=1e-9)
    np.testing.assert_allclose(model.forecast(30), fit.forecast(30), rtol=0, atol=1e-9)

    ets = ETSModel(pd.Series(y[1:]), trend="add", damped_trend=phi < 1, **start)
    ets = ets.smooth([0.3, 0.06, phi] if phi < 1 else [0.3, 0.06])
    deviation = np.sqrt(np.asarray(ets.get_prediction(399, 428).var_pred_mean))
    width = np.diff(model.forecast_interval(30)).ravel()
    np.testing.assert_allclose(width / width[0], deviation / deviation[0], rtol=1e-9)


def test_holt_carries_its_trend_across_a_gap():
    y = np.arange(300.0)
    y[250:290] = np.nan
    np.testing.assert_allclose(Holt(phi=1).learn_many(y)[290:], y[290:], atol=1e-2)


def test_ar_converges_to_autoreg():
    y, model = autoregressive(64 * 100), AR(p=3, memory=1e9)
    model.learn_many(y)
    fit = AutoReg(y, 3).fit()
    np.testing.assert_allclose(model.coefficients, fit.params, rtol=5e-3)
    np.testing.assert_allclose(model.forecast(20), fit.forecast(20), atol=5e-3)


def test_ar_equals_weighted_ridge_regression():
    y, model = walk(192), AR(p=3, memory=100)
    model.learn_many(y)
    padded = np.r_[[y[0]] * 3, y]
    design = np.c_[np.ones(192), padded[2:-1], padded[1:-2], padded[:-3]]
    weighted = design.T * 0.99 ** np.arange(191, -1, -1)
    ridge = np.diag([0, 1, 1, 1]) * 4 * model.state["variance"]
    expected = np.linalg.solve(weighted @ design + ridge, weighted @ y + ridge[1])
    np.testing.assert_allclose(model.coefficients, expected, rtol=1e-6)


@pytest.mark.parametrize(("start", "slope"), [(0, 0), (1e12, 0), (0, 3), (1e12, 1000)])
def test_ar_follows_constants_and_ramps_for_long(start, slope):
    y, model = start + slope * np.arange(200_050.0), AR()
    model.learn_many(y[:-50])
    np.testing.assert_allclose(model.forecast(50), y[-50:], rtol=0, atol=0.01 * slope)


def test_ar_is_as_good_near_1e12():
    y = autoregressive(3000)
    np.testing.assert_allclose(AR().learn_many(y + 1e12)[1:] - 1e12, AR().learn_many(y)[1:], atol=0.01)


def test_ar_does_not_explode_after_explosive_growth():
    model = AR()
    model.learn_many(1.1 ** np.arange(128))
    assert np.abs(model.forecast(5000)).max() < 1e4 * 1.1**128


def test_ar_keeps_the_phase_across_a_gap():
    y = np.sin(np.arange(1000) / 3)
    y[900:905] = np.nan
    np.testing.assert_allclose(AR().learn_many(y)[905:], y[905:], atol=0.02)


def test_baselines_equal_their_definitions():
    y = pd.Series(walk())
    np.testing.assert_allclose(LastValue().learn_many(y), y.shift())
    np.testing.assert_allclose(MovingAverage(7).learn_many(y), y.rolling(7, min_periods=1).mean().shift())
    hours = 1.7e9 + 3600 * np.arange(400)
    np.testing.assert_array_equal(SeasonalNaive().learn_many(y, hours)[24:], y[:-24])


def test_seasonal_naive_with_more_steps_than_slots_still_looks_a_season_back():
    y = np.arange(1000.0)
    assert np.abs(SeasonalNaive(period=100, slots=25).learn_many(y)[200:] - y[100:-100]).max() <= 4


def test_linear_trend_equals_polyfit_across_gaps():
    y = walk()
    y[np.random.default_rng(2).random(400) < 0.2] = np.nan
    present, expected = np.flatnonzero(~np.isnan(y)), LinearTrend(10).learn_many(y)
    for i in range(2, len(present)):
        window = present[max(i - 10, 0) : i]
        assert expected[present[i]] == pytest.approx(np.polyval(np.polyfit(window, y[window], 1), present[i]))
