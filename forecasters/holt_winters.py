"""Triple exponential smoothing, with a daily, a weekly and one other season, each indexed by the clock.

    forecast = level + trend + day + week + other      or, multiplicative,      (level + trend) (1 + day + week + other)

A season joins after its first cycle, which fills its table with the values themselves. With rates given, the updates
are the textbook's. Left to itself the model is slow and wary, to serve as the baseline that incidents are measured
from: it learns nothing from an untrusted sample, and weighs each season by how much of it the series really follows.
"""

import math
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, ClassVar, cast

import numpy as np
from numba import carray

from tidegauge.compiler import Pointer, Record, inlined, subroutine
from tidegauge.forecasters import season_table as season
from tidegauge.forecasters.base import Forecaster
from tidegauge.forecasters.durations import DAY, HOUR, WEEK
from tidegauge.forecasters.interval import ERRORS, count_error, fill_band
from tidegauge.forecasters.season_table import Spot
from tidegauge.model import record
from tidegauge.prefetch import prefetch_next, prefetch_next_element, prefetch_next_up_to

DAY_NODES, WEEK_NODES, OTHER_NODES = 288, 336, 128

DAY_RATE, WEEK_RATE = 0.2, 0.3

# When no rates are given:
LEVEL_SECONDS, LEVEL_STEPS = 28_800, 64  # the level's memory is the longer of the two
TREND_MEMORY = 40  # as a multiple of the level's
FIRST_DAY_STEPS = 24  # the level's memory until the daily wave is known, or an hour if that is longer
GAP_ALPHA = 0.1  # the most that one sample after a gap moves the level
STRENGTH_CYCLES = 2  # the memory of a season's strength
CLIP_SIGMAS = 3  # errors beyond this teach no more, and beyond `VARIANCE_REACH` times this widen the clip no more
VARIANCE_REACH = 4
WILDEST = 30  # times the level: the most of an untrusted value that a first cycle takes in
EDGE_REACH = 1.5  # how far from a table, in its bends, the samples around a sharp edge may lie


@inlined
def _level_rate(constants: Record, step: float) -> float:
    return min(step / LEVEL_SECONDS, 1 / LEVEL_STEPS) if constants.adaptive else constants.alpha


@inlined
def _carried(constants: Record, state: Record, moment: Record) -> float:
    """The level, carried by the trend to this moment."""
    phi = constants.phi
    return state.level + state.trend * (moment.ahead if phi == 1 else phi * (1 - phi**moment.ahead) / (1 - phi))


@inlined
def _locate(state: Record, moment: Record) -> tuple[Spot, Spot, Spot]:
    clock = moment.clock
    return season.locate(state.day, clock), season.locate(state.week, clock), season.locate(state.other, moment.time)


@inlined
def _prefetch(state: Record, table: Record, spot: Spot) -> None:
    """Series that began together are at the same spot."""
    prefetch_next(state, table.sums)
    if table.size:
        prefetch_next_element(state, table.nodes, spot.node)
        prefetch_next_element(state, table.visits, spot.node)


@inlined
def _predict(constants: Record, state: Record, moment: Record) -> float:
    if not state.seen:
        return math.nan
    level = _carried(constants, state, moment)
    unit = level if constants.multiplicative else 1.0
    day, week, other = state.day, state.week, state.other
    in_day, in_week, in_other = _locate(state, moment)
    daily, weekly, third = season.read_at(day, in_day), season.read_at(week, in_week), season.read_at(other, in_other)
    forecast = level + unit * (day.strength * daily + week.strength * weekly + other.strength * third)
    moment.below = moment.above = 0.0
    if constants.adaptive:
        _doubt(state, day, moment, in_day, daily, unit, forecast)
        _doubt(state, week, moment, in_week, weekly, unit, forecast)
        _doubt(state, other, moment, in_other, third, unit, forecast)
    return forecast


@inlined
def _doubt(
    state: Record, table: Record, moment: Record, spot: Spot, reading: float, unit: float, forecast: float
) -> None:
    """What was seen only once at this point of a cycle may or may not happen again."""
    if not table.ready:
        return
    if moment.step * table.pace < 0.99:  # a sharp edge may lie anywhere between two nodes
        edge = EDGE_REACH * table.strength * season.bend(table, spot) * unit
        if edge * edge > 9 * state.variance:
            moment.below, moment.above = max(moment.below, edge), max(moment.above, edge)
    visits, swing = season.visits(table, spot), unit * (reading - table.mean)
    if visits < 2:
        without, whole = -table.strength * swing, (1 - table.strength) * swing
        as_before = 0.0 if visits else state.ordinary - forecast
        moment.below = max(moment.below, -without, -whole, -as_before)
        moment.above = max(moment.above, without, whole, as_before)


@inlined
def _learn(constants: Record, state: Record, moment: Record, value: float) -> None:
    if not state.seen:
        state.level = state.origin = value
        state.seen = 1
        return
    if abs(moment.step - state.step) > 0.3 * state.step or (moment.period != state.found and not constants.period):
        _plan_tables(constants, state, moment)

    day, week, other = state.day, state.week, state.other
    in_day, in_week, in_other = _locate(state, moment)
    prefetch_next_up_to(state, state.day)
    _prefetch(state, day, in_day)
    _prefetch(state, week, in_week)
    _prefetch(state, other, in_other)
    level = _carried(constants, state, moment)
    unit = (level or 1.0) if constants.multiplicative else 1.0
    daily, weekly, third = season.read_at(day, in_day), season.read_at(week, in_week), season.read_at(other, in_other)
    seasons = day.strength * daily + week.strength * weekly + other.strength * third
    missed = value - level - unit * seasons
    state.level = level
    state.trend *= 1 if constants.phi == 1 else constants.phi**moment.ahead
    if moment.trust:
        state.untrusted = 0
    else:
        _watch_incident(state, unit * seasons, value - level)
        wildest = WILDEST * (abs(level) + math.sqrt(state.variance)) or math.inf
        if abs(missed) > wildest:
            missed = _clip(missed, wildest)
            value = level + unit * seasons + missed

    # A first cycle learns the value without the other seasons. The week's drops the daily one when it is complete.
    plain = (value - state.origin) / (state.origin if constants.multiplicative and state.origin else 1.0)
    ending = (
        _fill(day, moment, in_day, plain - other.strength * third),
        _fill(week, moment, in_week, plain - other.strength * third),
        _fill(other, moment, in_other, plain - day.strength * daily - week.strength * weekly),
    )
    taken = constants.adaptive and (
        _overwrite(day, moment, in_day, daily, missed / unit)
        or _overwrite(other, moment, in_other, third, missed / unit)
        or _overwrite(week, moment, in_week, weekly, missed / unit)
    )
    if moment.trust and not taken:
        limit = CLIP_SIGMAS * math.sqrt(state.variance) if constants.adaptive and state.seen > 16 else math.inf
        error = _clip(missed, limit)
        alpha, beta = _rates(constants, state, moment)
        count_error(state, _clip(missed, VARIANCE_REACH * limit) or missed, 1.0)
        relative = 1 + seasons if constants.multiplicative and seasons > -0.999 else 1.0
        state.level += alpha * error / relative
        state.trend += beta * error / relative
        state.ordinary = value
        _smooth(constants, state, day, moment, in_day, daily, missed / unit, limit / abs(unit), alpha, constants.gamma)
        _smooth(
            constants,
            state,
            week,
            moment,
            in_week,
            weekly,
            missed / unit,
            limit / abs(unit),
            alpha,
            constants.weekly_gamma,
        )
        _smooth(
            constants, state, other, moment, in_other, third, missed / unit, limit / abs(unit), alpha, constants.gamma
        )
    if ending[0]:
        _join(constants, state, day, moment)
    if ending[1]:
        _join(constants, state, week, moment)
    if ending[2]:
        _join(constants, state, other, moment)


@inlined
def _clip(error: float, limit: float) -> float:
    return min(max(error, -limit), limit)


@inlined
def _rates(constants: Record, state: Record, moment: Record) -> tuple[float, float]:
    """The shares of an error that go to the level and to the trend."""
    if not constants.adaptive:
        return constants.alpha, constants.alpha * constants.beta / moment.ahead
    alpha, n = _level_rate(constants, moment.step), state.seen + 1.0
    if state.day.size and not state.day.ready:  # until the daily wave is known, the level must follow it
        n = min(n, max(FIRST_DAY_STEPS, HOUR / moment.step))
    beta = alpha * alpha / TREND_MEMORY
    if n * n * beta < 6 and not state.day.ready:  # until then, these rates give the least-squares line
        alpha, beta = max(alpha, (4 * n - 2) / (n * n + n)), 6 / (n * n + n) / moment.ahead
    return max(alpha, min(alpha * moment.ahead, GAP_ALPHA)), beta


@inlined
def _fill(table: Record, moment: Record, spot: Spot, plain: float) -> bool:
    """Learn a first cycle, and say if it ends here. It takes incidents too: a first weekend looks like one."""
    if table.ready or not table.size:
        return False
    season.teach(table, spot, moment.step, plain, 1.0, True, moment.trust > 0)
    return spot.place + 1.01 * moment.step * table.pace >= table.size


@inlined
def _overwrite(table: Record, moment: Record, spot: Spot, reading: float, missed: float) -> bool:
    """Until two cycles have agreed on a part of a season, the newer one is the better guess."""
    if not table.ready or season.visits(table, spot) >= (1 if moment.trust else 2):
        return False
    error = missed - (1 - table.strength) * (reading - table.mean)
    season.teach(table, spot, moment.step, error, 1.0, True, moment.trust > 0)
    return True


@inlined
def _smooth(
    constants: Record,
    state: Record,
    table: Record,
    moment: Record,
    spot: Spot,
    reading: float,
    missed: float,
    limit: float,
    alpha: float,
    gamma: float,
) -> None:
    if not table.ready:
        return
    swing = reading - table.mean
    error = _clip(missed - (1 - table.strength) * swing, limit)
    season.teach(table, spot, moment.step, error, gamma, constants.adaptive, True)
    if constants.adaptive:
        error = _clip(missed, max(limit, abs(swing)))  # a tall feature of the season must be able to prove itself
        table.evidence += swing * swing - table.evidence * min(moment.step / (STRENGTH_CYCLES * table.period), 0.02)
        if table.evidence > 0:
            strength = min(max(table.strength + error * swing / table.evidence, 0.0), 1.0)
            state.level -= (strength - table.strength) * table.mean * (state.level if constants.multiplicative else 1)
            table.strength = strength
        table.mean += alpha * swing


@subroutine
def _plan_tables(constants: Record, state: Record, moment: Record) -> None:
    """Start the tables that a new step or a newly found period calls for."""
    step, second = moment.step, state.seen == 1
    # The second sample reveals the step, and the cycles begin with the first, whose `plain` value is 0.
    back = step * moment.ahead if second else 0.0
    if abs(step - state.step) > 0.3 * state.step:
        _restart(constants, state, state.day, constants.period or DAY, step, moment.clock - back)
        _restart(constants, state, state.week, 0.0 if constants.period else WEEK, step, moment.clock - back)
        state.trend *= step / state.step if state.step else 1.0
        state.step = step
        if second:
            state.day.visits[0] = state.week.visits[0] = 1
    other = state.other
    if other.size and abs(moment.period - other.period) < 0.02 * other.period:  # only refined: keep the phase
        other.start = moment.time - season.position(other, moment.time) * moment.period / other.size
        other.period, other.pace = moment.period, other.size / moment.period
    elif not constants.period:
        _restart(constants, state, other, moment.period, step, moment.time)
    state.found = moment.period


@inlined
def _restart(constants: Record, state: Record, table: Record, period: float, step: float, now: float) -> None:
    size = min(round(period / step), len(table.nodes))
    if period == table.period and size == table.size:
        return
    if period == table.period and table.ready and size >= 2:
        season.resize(table, step, now)
    else:
        state.level += table.strength * table.mean * (state.level if constants.multiplicative else 1.0)
        season.start_table(table, period, step, now)


@subroutine
def _join(constants: Record, state: Record, table: Record, moment: Record) -> None:
    """Turn a first cycle of values into a season."""
    season.complete(table)
    alone = state.day.ready + state.week.ready + state.other.ready == 1
    unit = state.origin if constants.multiplicative and state.origin else 1.0
    if table.period == WEEK and state.day.ready and not alone:
        for node in range(table.size):
            daily = season.mean_around(state.day, table.start + node / table.pace, 1 / table.pace)
            table.nodes[node] -= state.day.strength * daily
    if constants.adaptive:
        # A step from Sunday to Monday looks like growth, so a later season must agree with the trend.
        grown = 1.5 * state.trend * table.period / (moment.step * unit)
        least, most = (-math.inf, math.inf) if alone else (min(grown, 0.0), max(grown, 0.0))
        growth = season.remove_growth(table, least, most)
        if alone:
            state.trend = unit * growth * moment.step / table.period
    mean = season.centre(table, moment.step / _level_rate(constants, moment.step) if constants.adaptive else math.inf)
    if alone:
        state.level = state.origin + unit * mean - state.trend * constants.adaptive
        state.trend *= constants.adaptive
    if constants.multiplicative and state.level:
        for node in range(table.size):
            table.nodes[node] *= unit / state.level
    table.strength, table.evidence = 1.0, 0.0
    for node in range(table.size):
        table.evidence += np.float64(table.nodes[node]) ** 2 / table.size


@inlined
def _watch_incident(state: Record, seasons: float, rise: float) -> None:
    """Regress the series on its seasons, in case this turns out to be a lasting change of scale."""
    if not state.untrusted:
        state.mean_seasons = state.mean_rise = state.spread = state.covariance = state.rise_spread = 0.0
    state.untrusted += 1
    seasons_step, rise_step = seasons - state.mean_seasons, rise - state.mean_rise
    state.mean_seasons += seasons_step / state.untrusted
    state.mean_rise += rise_step / state.untrusted
    state.spread += seasons_step * (seasons - state.mean_seasons)
    state.covariance += seasons_step * (rise - state.mean_rise)
    state.rise_spread += rise_step * (rise - state.mean_rise)


@inlined
def _shift(constants: Record, state: Record, amount: float) -> None:
    state.level += amount
    gain = max(state.covariance / state.spread, 0.0) if state.spread else 1.0
    unexplained = state.rise_spread - 2 * gain * state.covariance + gain * gain * state.spread
    scaled = unexplained < 0.3 * (state.rise_spread - 2 * state.covariance + state.spread)
    if state.untrusted * state.step >= DAY / 2 and scaled and not constants.multiplicative:
        _scale(state.day, gain)
        _scale(state.week, gain)
        _scale(state.other, gain)
        state.level = state.level - amount + state.mean_rise - gain * state.mean_seasons
    state.untrusted = 0


@inlined
def _scale(table: Record, gain: float) -> None:
    if table.ready:
        table.mean *= gain
        for node in range(table.size):
            table.nodes[node] *= gain


@inlined
def _project(constants: Record, state: Record, moments: Pointer, bands: Pointer, count: int) -> None:
    for i in range(count):
        moment = carray(moments, count)[i]
        cycles = np.floor((moment.ahead - 1) * moment.step / state.day.period) if state.day.ready else 0.0
        growth = 1 + _level_rate(constants, moment.step) ** 2 * (moment.ahead - 1) + constants.gamma**2 * cycles
        fill_band(carray(bands, count)[i], state, _predict(constants, state, moment), growth)


@dataclass
class HoltWinters(Forecaster):
    """The Holt-Winters method.

    With no `period` it follows the day and the week of the samples' times. A `period` is a `timedelta`, or a
    number of samples when they come with no times. `alpha`, `beta`, `gamma` and `weekly_gamma` smooth the level, the
    trend and the seasons, and each step keeps `phi` of the trend. `alpha` is 0.3 when a `period` is given; with
    neither, the level and trend rates follow from the step.

    >>> model = HoltWinters(period=4, alpha=0.3)
    >>> for y in [10, 20, 30, 20] * 3:
    ...     model.learn_one(y)
    >>> model.forecast(5)
    [10.0, 20.0, 30.0, 20.0, 10.0]
    """

    period: float | timedelta = 0.0
    alpha: float | None = None
    beta: float = 0.01
    gamma: float = DAY_RATE
    weekly_gamma: float = WEEK_RATE
    phi: float = 1.0
    multiplicative: bool = False
    compact: bool = False
    """Keep the tables in 32 bits, and at most 288 nodes of a given period."""

    name: ClassVar = "holt_winters"
    role: ClassVar = "steady"
    predict, learn, shift, project = _predict, _learn, _shift, _project

    def __post_init__(self) -> None:
        for rate in ("beta", "gamma", "weekly_gamma", "phi", *(() if self.alpha is None else ("alpha",))):
            self.require_between(rate, 0, 1)
        self.require_period(self.period, 0, 1e9)

    @classmethod
    def for_engine(cls, **parameters: Any) -> "HoltWinters":
        return cls(**{"compact": True, **parameters})

    def parameters(self) -> dict[str, float | int | bool]:
        adaptive = self.alpha is None and (self.compact or not self.period)
        return super().parameters() | {"alpha": 0.3 if self.alpha is None else float(self.alpha), "adaptive": adaptive}

    def layout(self) -> np.dtype[Any]:
        precision = "f4" if self.compact else "f8"
        nodes = DAY_NODES if self.compact or cast(float, self.period) <= DAY_NODES else 16_384
        numbers = "step", "found", "origin", "ordinary", "level", "trend"
        incident = "mean_seasons", "mean_rise", "spread", "covariance", "rise_spread"
        return record(
            *ERRORS,
            *((name, "f8") for name in (*numbers, *incident)),
            ("untrusted", "i8"),
            ("day", season.table_layout(nodes, precision)),
            ("week", season.table_layout(WEEK_NODES, precision)),
            ("other", season.table_layout(OTHER_NODES, precision)),
        )
