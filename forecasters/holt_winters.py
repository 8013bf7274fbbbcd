"""Triple exponential smoothing, with a daily, a weekly and one other season, each indexed by the clock.

    forecast = level + trend + day + week + other      or, multiplicative,      (level + trend) (1 + day + week + other)

A season joins after its first cycle, which fills its table with the values themselves. With rates given, the updates
are the textbook's. Left to itself the model is slow and wary, to serve as the baseline that incidents are measured
from: it learns nothing from an untrusted sample, and weighs each season by how much of it the series really follows.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numba import carray

from tidegauge.compiler import Pointer, Record, inlined, subroutine
from tidegauge.forecasters import season_table as season
from tidegauge.forecasters.base import Forecaster
from tidegauge.forecasters.interval import ERRORS, count_error, fill_band
from tidegauge.model import record

DAY, WEEK = 86_400.0, 604_800.0
DAY_NODES, WEEK_NODES = 288, 336

LEVEL_SECONDS = 28_800.0
LEVEL_STEPS = 48.0
TREND_MEMORY = 30.0  # as a multiple of the level's
DAY_RATE = 0.25
WEEK_RATE = 0.3
STRENGTH_CYCLES = 2.0
CLIP_SIGMAS = 2.0


@inlined
def _level_rate(constants: Record, step: float) -> float:
    return min(step / LEVEL_SECONDS, 1 / LEVEL_STEPS) if constants.adaptive else constants.alpha


@inlined
def _carried(constants: Record, state: Record, moment: Record) -> float:
    """The level, carried by the trend to this moment."""
    phi = constants.phi
    return state.level + state.trend * (moment.ahead if phi == 1 else phi * (1 - phi**moment.ahead) / (1 - phi))


@inlined
def _predict(constants: Record, state: Record, moment: Record) -> float:
    if not state.seen:
        return math.nan
    level = _carried(constants, state, moment)
    unit = level if constants.multiplicative else 1.0
    day, week, other = state.day, state.week, state.other
    weekly = season.read(week, moment.clock)
    moment.below = moment.above = 0.0
    if constants.adaptive and week.ready and season.visits(week, moment.clock) < 2:
        # What happened at this time last week may or may not happen again.
        swing = unit * (weekly - week.mean)
        without, whole = -week.strength * swing, (1 - week.strength) * swing
        moment.below, moment.above = -min(without, whole), max(without, whole)
    seasons = day.strength * season.read(day, moment.clock) + other.strength * season.read(other, moment.time)
    return level + unit * (seasons + week.strength * weekly)


@inlined
def _learn(constants: Record, state: Record, moment: Record, value: float) -> None:
    if not state.seen:
        state.level = state.origin = value
        state.seen = 1
        return
    if abs(moment.step - state.step) > 0.3 * state.step or (moment.period != state.found and not constants.period):
        _plan_tables(constants, state, moment)

    day, week, other = state.day, state.week, state.other
    level = _carried(constants, state, moment)
    unit = level if constants.multiplicative else 1.0
    daily, weekly, third = (
        season.read(day, moment.clock),
        season.read(week, moment.clock),
        season.read(other, moment.time),
    )
    seasons = day.strength * daily + week.strength * weekly + other.strength * third
    missed = value - level - unit * seasons
    limit = CLIP_SIGMAS * math.sqrt(state.variance) if constants.adaptive and state.seen > 16 else math.inf
    error = min(max(missed, -limit), limit)
    alpha, beta = _rates(constants, state, moment)

    if not moment.trust:
        _watch_incident(state, unit * seasons, value - level)
        alpha = beta = 0.0
    else:
        count_error(state, missed, 1.0)
        state.untrusted = 0
    relative = 1 + seasons if constants.multiplicative and seasons > -0.999 else 1.0
    state.level = level + alpha * error / relative
    state.trend = state.trend * (1 if constants.phi == 1 else constants.phi**moment.ahead) + beta * error / relative
    if not unit:
        return

    # A first cycle learns the value without the other seasons. The week's drops the daily one when it is complete.
    plain = (value - state.origin) / (state.origin if constants.multiplicative and state.origin else 1.0)
    errors = error / unit, missed / unit
    rest = plain - other.strength * third
    _learn_season(constants, state, day, moment, moment.clock, daily, errors, rest, alpha, constants.gamma)
    _learn_season(constants, state, week, moment, moment.clock, weekly, errors, rest, alpha, constants.weekly_gamma)
    rest = plain - day.strength * daily - week.strength * weekly
    _learn_season(constants, state, other, moment, moment.time, third, errors, rest, alpha, constants.gamma)


@inlined
def _rates(constants: Record, state: Record, moment: Record) -> tuple[float, float]:
    """The shares of an error that go to the level and to the trend."""
    if not constants.adaptive:
        return constants.alpha, constants.alpha * constants.beta / moment.ahead
    alpha, n = _level_rate(constants, moment.step), state.seen + 1.0
    beta = alpha * alpha / TREND_MEMORY
    if n * n * beta < 6 and not state.day.ready:  # until then, these rates give the least-squares line
        alpha, beta = max(alpha, (4 * n - 2) / (n * n + n)), 6 / (n * n + n) / moment.ahead
    return max(alpha, min(alpha * moment.ahead, 0.5)), beta


@inlined
def _learn_season(
    constants: Record,
    state: Record,
    table: Record,
    moment: Record,
    now: float,
    reading: float,
    errors: tuple[float, float],
    plain: float,
    alpha: float,
    gamma: float,
) -> None:
    if not table.size:
        return
    if not table.ready:
        # A first weekend looks like an incident, and waiting for the next would take a week.
        if moment.trust or table.period == WEEK:
            season.teach(table, now, moment.step, plain, 1.0, True)
        if season.position(table, now + 1.01 * moment.step) >= table.size:
            _join(constants, state, table, moment, plain)
        return
    swing, (error, missed) = reading - table.mean, errors
    if not moment.trust:
        # An incident hid this part of the first cycle, and here it is again.
        if not season.visits(table, now):
            season.teach(table, now, moment.step, missed, gamma, True)
        return
    season.teach(table, now, moment.step, error - (1 - table.strength) * swing, gamma, constants.adaptive)
    if constants.adaptive:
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
    if period != table.period or min(round(period / step), len(table.nodes)) != table.size:
        state.level += table.strength * table.mean * (state.level if constants.multiplicative else 1.0)
        season.start_table(table, period, step, now)


@subroutine
def _join(constants: Record, state: Record, table: Record, moment: Record, plain: float) -> None:
    """Turn a first cycle of values into a season."""
    season.complete(table)
    alone = state.day.ready + state.week.ready + state.other.ready == 1
    unit = state.origin if constants.multiplicative and state.origin else 1.0
    if table.period == WEEK and state.day.ready and not alone:
        for node in range(table.size):
            daily = season.mean_around(state.day, table.start + node / table.pace, 1 / table.pace)
            table.nodes[node] -= state.day.strength * daily
    if constants.adaptive:
        last, before = table.nodes[table.size - 1], table.nodes[table.size - 2]
        growth = season.remove_growth(table, 2.0 * last - before - table.nodes[0])
        if alone:
            state.trend = unit * growth * moment.step / table.period
    mean = season.centre(table, moment.step / _level_rate(constants, moment.step) if constants.adaptive else math.inf)
    if alone:
        state.level = state.origin + unit * mean - state.trend * constants.adaptive
        state.trend *= constants.adaptive
    if constants.multiplicative and state.level:
        for node in range(table.size):
            table.nodes[node] *= unit / state.level
    table.strength = 0.5 if constants.adaptive else 1.0
    table.evidence = 0.0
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
    fits = state.covariance**2 > 0.8 * state.spread * state.rise_spread
    if state.untrusted >= 7 and state.covariance > 0 and fits and not constants.multiplicative:
        gain = state.covariance / state.spread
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

    With no `period` it follows the day and the week of the samples' times. A `period` is in seconds, or in samples
    when they come with no times. `alpha`, `beta`, `gamma` and `weekly_gamma` smooth the level, the trend and the
    seasons, and each step keeps `phi` of the trend. With no `alpha`, the level and trend rates follow from the step.

    >>> model = HoltWinters(period=4, alpha=0.3)
    >>> for y in [10, 20, 30, 20] * 3:
    ...     model.learn_one(y)
    >>> model.forecast(5)
    [10.0, 20.0, 30.0, 20.0, 10.0]
    """

    period: float = 0.0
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
        self.require_between("period", 0, 1e9)

    @classmethod
    def for_engine(cls, **parameters: Any) -> "HoltWinters":
        return cls(**{"compact": True, **parameters})

    def parameters(self) -> dict[str, float | int | bool]:
        return super().parameters() | {"alpha": float(self.alpha or 0), "adaptive": self.alpha is None}

    def layout(self) -> np.dtype[Any]:
        precision = "f4" if self.compact else "f8"
        nodes = DAY_NODES if self.compact or self.period <= DAY_NODES else 16_384
        numbers = "step", "found", "origin", "level", "trend"
        incident = "mean_seasons", "mean_rise", "spread", "covariance", "rise_spread"
        return record(
            *ERRORS,
            *((name, "f8") for name in (*numbers, *incident)),
            ("untrusted", "i8"),
            ("day", season.table_layout(nodes, precision)),
            ("week", season.table_layout(WEEK_NODES, precision)),
            ("other", season.table_layout(DAY_NODES, precision)),
        )
