"""Runs every candidate through a history, tests each on forecasts from past origins, and blends them by the result.

Nothing is kept between calls. A whole pass takes some tens of microseconds, and keeping the candidates' tables would
take 27 KB a series. It also lets a season found today, or a shift adopted today, apply to all of the past.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegauge.compiler import inlined, subroutine
from tidegauge.forecasters.outlook import candidates as rate
from tidegauge.forecasters.outlook.folding import mean_cycle
from tidegauge.forecasters.outlook.lanes import WIDTH, Lanes, larger, least, load, smaller, store, total

_SHAPE_TREND_DAMPING = 0.8  # a season
_ERROR_MEMORY = 50  # buckets in the mean error that clipping goes by
_ORIGIN_FADING = 0.95
_TREND_REACH = 4  # past the length of the history, a trend fades over this many such lengths
_SHARPNESS = 12  # weights go as error to the minus this, so 6% more error is half the weight
_OVERALL = 0.4  # the share of a candidate's error at all horizons, in its weight at one


class Plan(NamedTuple):
    season: int  # buckets in the short season, and in the week; 1 for none
    week: int
    stride: int  # buckets between the origins of test forecasts
    origins: int
    tested: int  # buckets in each test forecast
    steps: int  # buckets in the real forecast
    unsettled: int  # the latest buckets, which an incident still holds


class Trial(NamedTuple):
    """Rows are horizons, and all but `counts` and `levels` are lanes."""

    forecasts: NDArray[Any]
    relative_errors: NDArray[Any]  # weighted sums, as are the rest
    errors: NDArray[Any]
    levels: NDArray[Any]
    counts: NDArray[Any]


class Path(NamedTuple):
    expected: NDArray[Any]
    error: NDArray[Any]  # the mean absolute error to expect
    response: NDArray[Any]  # how much of a surprise in the first bucket would last to this one
    tests: float  # the number of test forecasts behind `error`
    leader: int


@inlined
def _unrooted(value: Lanes, bend: Lanes) -> Lanes:
    """((1 + bend value)^4 - 1) / (4 bend), without cancelling. It is the value itself where there is no bend."""
    u = larger(value * bend, -1.5)
    return value * (1 + u * (1.5 + u * (1 + u * 0.25)))


@subroutine
def _try(values: NDArray[Any], zero: float, rates: NDArray[Any], plan: Plan) -> Trial:
    """The values are scaled to about one, with the series' own zero at `zero`, or NaN if it has negative values."""
    n, season, week = len(values), plan.season, plan.week
    curve, roots = (0.0 if math.isnan(zero) else -0.25 / zero), np.empty(n)
    for t in range(n):
        square_root = math.sqrt(max(1 + 4 * curve * values[t], 0))
        roots[t] = 4 * values[t] / ((1 + square_root) * (1 + math.sqrt(square_root)))
    rooted = load(rates, rate.ROOTED)
    plain, bend = 1 - rooted, rooted * curve

    # Rows: the shape and its trend, the same two within a forecast, and the week.
    tables = np.zeros((4 * season + week, WIDTH), np.float32)
    if season > 1:
        plain_shape, root_shape = mean_cycle(values, season), mean_cycle(roots, season)
        for i in range(season):
            store(tables, i, load(rates, rate.SEASONAL) * (plain * plain_shape[i] + rooted * root_shape[i]))
    sums = np.zeros((2 * plan.tested, WIDTH), np.float32)
    forecasts = np.empty((plan.steps, WIDTH), np.float32)
    trial = Trial(forecasts, sums[: plan.tested], sums[plan.tested :], np.zeros(plan.tested), np.zeros(plan.tested))

    level_rate, damping, carry = load(rates, rate.LEVEL), load(rates, rate.DAMPING), load(rates, rate.CARRY)
    shape_rate, shape_trend_rate = load(rates, rate.SHAPE) * (season > 1), load(rates, rate.SHAPE_TREND) * (season > 1)
    week_rate, feedback = load(rates, rate.WEEK) * (week > 1), load(rates, rate.FEEDBACK)
    trended, weekly = smaller(load(rates, rate.TRENDED) * 1e3, 1), smaller(week_rate * 1e3, 1)
    level = plain * values[0] + rooted * roots[0] - load(tables, 0)
    trend = error = rooted * 0
    usual_error = trend + 1

    i = j = 0
    to_origin, settled = n % plan.stride, n - plan.unsettled
    for t in range(n + 1):
        if to_origin == 0 and t > 0 and n - t <= plan.origins * plan.stride:
            for row in range(2 * season):
                store(tables, 2 * season + row, load(tables, row))
            weight = _ORIGIN_FADING ** ((n - t) // plan.stride)
            next_level, next_trend, next_error, k, w = level, trend * load(rates, rate.TRENDED), error, i, j
            for h in range(plan.steps if t == n else min(plan.tested, settled - t)):
                next_trend = next_trend * damping * (1 - 1 / (_TREND_REACH * n) if h > n else 1.0)
                next_level, next_error = next_level + next_trend, next_error * carry
                shape, fed = load(tables, 2 * season + k), next_error * feedback
                forecast = _unrooted(next_level + shape + load(tables, 4 * season + w) + next_error, bend)
                shape_trend = load(tables, 3 * season + k) * _SHAPE_TREND_DAMPING + shape_trend_rate * fed
                store(tables, 3 * season + k, shape_trend)
                store(tables, 2 * season + k, shape + shape_rate * fed + shape_trend)
                k, w = k + 1 if k + 1 < season else 0, w + 1 if w + 1 < week else 0
                if t == n:
                    store(forecasts, h, forecast)
                elif not math.isnan(values[t + h]):
                    # Misses count relative to the value, so that a few busy hours do not pick the candidate.
                    miss = larger(forecast - values[t + h], values[t + h] - forecast) * weight
                    store(sums, h, load(sums, h) + miss * (1 / (1.1 + 4 * curve * values[t + h])))
                    store(sums, plan.tested + h, load(sums, plan.tested + h) + miss)
                    trial.levels[h] += weight * values[t + h]
                    trial.counts[h] += weight
        if t == n:
            break
        to_origin = (to_origin or plan.stride) - 1

        shape, week_shape = load(tables, i), load(tables, 4 * season + j)
        trend = trend * damping
        level = level + trend
        # Young states learn as fast as a mean or a least-squares line would.
        gain = larger(level_rate, plain * 0 + (1 / (t + 1)) + trended * (4 / (t + 4) - 1 / (t + 1)))
        if math.isnan(values[t]):
            error = error * carry
            taught = error * feedback
        else:
            surprise = plain * values[t] + rooted * roots[t] - level - shape - week_shape
            limit = usual_error * load(rates, rate.CLIP)
            taught = error = larger(smaller(surprise, limit), 0 - limit)
            if t >= settled:  # the level follows an incident as far as it usually would, and the seasons not at all
                level, taught = level + gain * (surprise - error), error * 0
            if t:
                usual_error = usual_error + (larger(error, 0 - error) + 1e-6 - usual_error) * (
                    1 / min(t + 1, _ERROR_MEMORY)
                )
            level = level + gain * error
            trend = trend + larger(load(rates, rate.TREND) * level_rate, trended * gain * (1 / (t + 2))) * error
        shape_trend = load(tables, season + i) * _SHAPE_TREND_DAMPING + shape_trend_rate * taught
        store(tables, season + i, shape_trend)
        store(tables, i, shape + shape_rate * taught + shape_trend)
        if week > 1:
            week_gain = larger(week_rate, weekly * (week / (t - j + week)))
            store(tables, 4 * season + j, week_shape + week_gain * taught * (1 - gain))
        i, j = i + 1 if i + 1 < season else 0, j + 1 if j + 1 < week else 0
    return trial


@inlined
def _weights(near: Lanes, overall: Lanes, sharpness: int) -> Lanes:
    score = near * ((1 - _OVERALL) / total(near)) + overall
    ratio = larger(least(score) / score, 0.01)  # the floor keeps powers clear of slow, denormal numbers
    weights = ratio
    for _ in range(sharpness - 1):
        weights = weights * ratio
    return weights * (1 / total(weights))


@subroutine
def blend(history: NDArray[Any], zero: float, rates: NDArray[Any], plan: Plan) -> Path:
    """Forecast a history whose first value is not NaN. No value is below `zero`, unless that is NaN."""
    centre = spread = present = 0.0
    for value in history:
        if not math.isnan(value):
            centre, present = centre + value, present + 1
            zero = zero if value >= zero else math.nan
    centre /= present
    for value in history:
        spread += 0.0 if math.isnan(value) else abs(value - centre)
    spread = spread / present or 1e-300
    for t in range(len(history)):
        history[t] = (history[t] - centre) * (1 / spread)
    zero = (zero - centre) / spread if zero < centre else math.nan
    trial = _try(history, zero, rates, plan)

    tests = min((len(history) - 1) / plan.stride, plan.origins)
    sharpness = max(round(_SHARPNESS * math.sqrt(tests / plan.origins)), 2)
    level_rate, carry = load(rates, rate.LEVEL), load(rates, rate.CARRY)
    near = overall = weights = level_rate * 0 + 1e-9
    for h in range(plan.tested):
        overall = overall + load(trial.relative_errors, h)
    overall = overall * (_OVERALL / total(overall))

    path = np.zeros((3, plan.steps))
    carried, included = 1 - level_rate, 0
    for h in range(plan.steps):
        if included < plan.tested:  # horizons up to twice this one have a say, the nearer to it the more
            while included < min(plan.tested, 2 * h + 1):
                near = near * 0.9 + load(trial.relative_errors, included) * (1 / (trial.counts[included] + 0.1))
                included += 1
            weights = _weights(near + 1e-9, overall, sharpness)
        path[0, h] = centre + spread * total(weights * load(trial.forecasts, h))
        if h < plan.tested:
            path[1, h] = spread * total(weights * load(trial.errors, h)) / trial.counts[h]
            # Errors grow with the level, so those of a series that has grown are scaled up.
            grown = (total(weights * load(trial.forecasts, h)) - 1.1 * zero) / (
                trial.levels[h] / trial.counts[h] - 1.1 * zero
            )
            path[1, h] *= math.sqrt(min(max(grown, 0.25), 4)) if grown > 0 else 1.0
        path[2, h] = total(weights * (level_rate + carried)) if h else 1.0
        carried = carried * carry if h < 100 else carried * 0

    scores = np.empty((1, WIDTH), np.float32)
    store(scores, 0, overall)
    leader = 0
    for lane in range(WIDTH):
        leader = lane if scores[0, lane] < scores[0, leader] else leader
    return Path(path[0], path[1], path[2], tests, leader)
