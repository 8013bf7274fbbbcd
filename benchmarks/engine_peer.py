"""The engine's eight default models, assembled from river, NumPy and PyOD with the same windows and tree counts.

The peer gets every advantage that its libraries offer: the detectors score 256 samples in one call, which a live
system could not wait for, and it has no verdict or alert states to keep.
"""

import time
from collections import Counter

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pyod.models.iforest import IForest
from pyod.models.lof import LOF
from river import stats, time_series

WINDOW = 256


def forecast_errors(models, values):
    level, *others = models
    errors = []
    for value in values.tolist():
        forecasts = [level.get()] + [model.forecast(1)[0] for model in others]
        errors.append(value - sum(forecasts) / len(forecasts))
        level.update(value)
        for model in others:
            model.learn_one(value)
    return np.array(errors)


def trained_forecasters(history, season):
    # river's Holt-Winters needs a trend, so single smoothing is its exponentially weighted mean.
    level, *others = models = [
        stats.EWMean(0.2),
        time_series.HoltWinters(alpha=0.4, beta=0.1),
        time_series.HoltWinters(alpha=0.1, beta=0.01, gamma=0.2, seasonality=season),
        time_series.SNARIMAX(p=8, d=0, q=0),
    ]
    for value in history.tolist():
        level.update(value)
        for model in others:
            model.learn_one(value)
    return models


def mad_scores(windows, values):
    medians = np.median(windows, axis=1)
    return np.abs(values - medians) / (1.4826 * np.median(np.abs(windows - medians[:, None]), axis=1))


def iqr_scores(windows, values):
    lower, upper = np.quantile(windows, [0.25, 0.75], axis=1)
    return np.maximum(lower - values, values - upper) / (upper - lower)


def seconds_per_sample(series, season):
    """CPU time by model, in the steady state. Each row of `series` is a season, a window, then the timed samples."""
    spent, samples = Counter(), 0

    def timed(name, work, *arguments):
        started = time.process_time()
        result = work(*arguments)
        spent[name] += time.process_time() - started
        return result

    def refit_and_score(model, history, points):
        return model.fit(history).decision_function(points)

    for values in series:
        forecasters = trained_forecasters(values[:season], season)
        errors = forecast_errors(forecasters, values[season : season + WINDOW])
        for start in range(season + WINDOW, len(values) - WINDOW + 1, WINDOW):
            fresh = timed("forecasters", forecast_errors, forecasters, values[start : start + WINDOW])
            errors = np.concatenate([errors[-WINDOW:], fresh])
            windows = sliding_window_view(errors[:-1], WINDOW)
            timed("mad", mad_scores, windows, fresh)
            timed("iqr", iqr_scores, windows, fresh)
            features = np.column_stack([errors, np.diff(errors, prepend=0), values[start - WINDOW : start + WINDOW]])
            features = (features - features[:WINDOW].mean(axis=0)) / features[:WINDOW].std(axis=0)
            history, points = features[:WINDOW], features[WINDOW:]
            timed("lof", refit_and_score, LOF(n_neighbors=10), history[::2], points)
            # Our trees of 64 points stop at five levels. PyOD's do so only with 32, which is less work than ours.
            forest = IForest(16, max_samples=32, random_state=0)
            timed("isolation_forest", refit_and_score, forest, history[::2], points)
            samples += WINDOW
    return {name: seconds / samples for name, seconds in spent.items()}
