"""The loop over the samples of one block: forecast, detect, judge, learn, alert."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidegauge.compiler import Record, inlined, kernel, subroutine
from tidegauge.detectors import base as detector
from tidegauge.engine import alerting
from tidegauge.engine.moments import set_moment
from tidegauge.engine.records import FILL, RESTART, UNLEARNT
from tidegauge.engine.verdict import blend, incident, limits, preferences, score, values, views
from tidegauge.engine.verdict.state import CANDIDATES, JUMP, WORK
from tidegauge.engine.vocabulary import Outcome, Reason
from tidegauge.forecasters import base as forecaster
from tidegauge.forecasters.base import MOMENT
from tidegauge.model import LINK, record
from tidegauge.prefetch import prefetch_next_up_to

MEMBER = record(("link", LINK), ("role", "i4"), ("column", "i4"))
"""A model of a block, with its column among the details."""
ROLES = QUICK, STEADY, OUTLOOK, DETECTOR, FOLLOWER = range(5)  # a follower shares a state that another detector teaches

WARM_UP = 16
"""Samples before the first score."""
GAP_STEPS = 4  # after a longer gap, the quick forecasters need as many samples to catch up


@kernel
def run(
    forecasters: NDArray[Any],
    detectors: NDArray[Any],
    verdicts: NDArray[Any],
    thresholds: NDArray[Any],
    alerts: NDArray[Any],
    latest: NDArray[Any],
    row_of: NDArray[np.int32],
    samples: NDArray[Any],
    order: NDArray[np.int32],
    offsets: NDArray[np.int64],
    results: NDArray[Any],
    details: NDArray[np.float64],
    events: NDArray[Any],
    moments: NDArray[Any],
) -> tuple[int, int]:
    """Judge `samples[order]` until one needs its series restarted. Returns how many were done, and how many events."""
    works, count = np.zeros(1, WORK), 0
    for position in range(len(order)):
        i, work, moment = order[position], works[0], moments[0]
        sample, result = samples[i], results[i]
        row = row_of[sample.id]
        state, alert, wanted = verdicts[row], alerts[row], thresholds[row]
        if state.seen == WARM_UP and values.began_with_a_glitch(state):
            sample.flags |= RESTART
        if sample.flags & RESTART:
            return position, alerting.resolve(alert, Outcome.VANISHED.value, alert.sampled_at, events, count)
        prefetch_next_up_to(state, state.hourly_size)
        flags = sample.flags | wanted.flags
        set_moment(moment, state.learnt_at, state.period, sample.time, offsets[position], sample.step)

        result.id, result.time, result.reason = sample.id, sample.time, Reason.NONE.value
        result.expected = _forecast(forecasters, row, state, work, moment, details, i)
        result.value = work.tamed = result.expected if flags & FILL else sample.value
        result.lower = result.upper = result.score = result.error = alarm = math.nan
        learning, work.adopted = not (flags & (UNLEARNT | FILL) or math.isnan(result.value)), False

        if state.born_at and not math.isnan(result.value):
            if not learning:
                views.copy(state.views, work.kept_views)
            views.measure(state, work, moment, result)
            _detect(detectors, row, state, work, details, i)
            if state.seen >= WARM_UP and state.spans:
                score.conclude(state, work, moment, result)
                if learning:
                    incident.follow(state, work, moment, result, sample.step)
                alarm = preferences.apply(wanted, flags, state, work, result, len(detectors))
            else:
                result.error = math.nan
            if not learning:
                views.copy(work.kept_views, state.views)
        if learning:
            _learn_verdict(state, work, moment, result, sample.step)
            _teach(forecasters, detectors, row, state, work, moment, result.value, wanted.seed)
            state.learnt_at, state.step, state.period = sample.time, sample.step, moment.period
        if work.adopted:
            _adopt(forecasters, row, state, moment, result, sample.step, state.incident.offset)
        elif learning and incident.has_returned(state, sample.time):
            _return(forecasters, row, state)
            alert.adopted = False
        count = alerting.advance(alert, wanted, result, alarm, sample.step, work.adopted, events, count)
        latest[row] = result
    return len(order), count


@inlined
def _forecast(
    forecasters: NDArray[Any], row: int, state: Record, work: Record, moment: Record, details: NDArray[Any], i: int
) -> float:
    work.baseline, work.candidate_count = state.blend.level if state.born_at else math.nan, 0
    moment.below = moment.above = 0.0
    for m in range(len(forecasters)):
        member = forecasters[m]
        if member.role != OUTLOOK:
            forecast = forecaster.predict(member.link, row, moment)
            if len(details):
                details[i, member.column] = forecast
            if member.role == STEADY:
                work.baseline = work.baseline if math.isnan(forecast) else forecast
            elif work.candidate_count < CANDIDATES - blend.CORRECTIONS:
                work.candidates[work.candidate_count] = forecast
                work.candidate_count += 1
    blend.add_baseline(state.blend, work)
    work.stale = moment.ahead > GAP_STEPS or 0 < state.resumed > state.seen - GAP_STEPS
    if state.incident.holding or moment.ahead > 4 * GAP_STEPS:
        expected = work.baseline
    elif work.stale:
        expected = work.baseline + state.blend.offsets[0]
    else:
        expected = blend.combine(state.blend, work, blend.REACH * state.typical[2 * JUMP])
    return 0.0 if expected < 0 and not state.values.negative else expected


@inlined
def _detect(detectors: NDArray[Any], row: int, state: Record, work: Record, details: NDArray[Any], i: int) -> None:
    for m in range(len(detectors)):
        work.scores[m] = detector.score(detectors[m].link, row, work.point)
        views.take_detector_score(state, m, work.scores[m])
        if len(details):
            details[i, detectors[m].column] = work.scores[m]


@inlined
def _learn_verdict(state: Record, work: Record, moment: Record, result: Record, step: int) -> None:
    if not state.born_at:
        state.born_at = state.settled_at = state.span_opened_at = result.time or 1
        state.blend.level = result.value
        values.begin(state.values, result.value)
        return
    if state.seen < WARM_UP:
        values.note_first_change(state, result.value)
    state.seen += 1
    if moment.ahead > GAP_STEPS:
        state.resumed = state.seen
    values.learn(state.values, result.value, step, state.seen, moment.trust > 0)
    if not state.incident.routine:
        limits.note_peaks(state, result.time, step)
        if moment.trust:
            views.learn_sizes(state, work, moment, result)
    if not state.incident.holding:
        blend.learn(state.blend, work)


@inlined
def _teach(
    forecasters: NDArray[Any],
    detectors: NDArray[Any],
    row: int,
    state: Record,
    work: Record,
    moment: Record,
    value: float,
    seed: int,
) -> None:
    for m in range(len(forecasters)):
        forecaster.learn(forecasters[m].link, row, moment, work.tamed if forecasters[m].role == QUICK else value)
    if state.seen and not state.incident.holding:
        for m in range(len(detectors)):
            views.learn_detector_score(state, m, work.scores[m])
            if detectors[m].role == DETECTOR:
                detector.learn(detectors[m].link, row, work.point, seed)


@subroutine
def _adopt(
    forecasters: NDArray[Any], row: int, state: Record, moment: Record, result: Record, step: int, amount: float
) -> None:
    # The quick forecasters have followed the series unless it was held.
    behind = result.value - result.expected if state.incident.holding else 0.0
    for member in forecasters:
        forecaster.shift(member.link, row, behind if member.role == QUICK else amount)
    incident.adopt(state, moment, result.time, step, result.value, amount)


@subroutine
def _return(forecasters: NDArray[Any], row: int, state: Record) -> None:
    for member in forecasters:
        if member.role != QUICK:
            forecaster.shift(member.link, row, state.blend.offsets[0])
    state.resumed = state.seen + GAP_STEPS  # the quick forecasters are still on their way
    incident.move_level(state, state.blend.offsets[0])


@kernel
def accept(forecasters: NDArray[Any], verdicts: NDArray[Any], latest: NDArray[Any], rows: NDArray[np.int32]) -> None:
    """Make the present level of these series their normal one."""
    moments = np.zeros(1, MOMENT)
    for row in rows:
        state, result = verdicts[row], latest[row]
        if state.spans and not math.isnan(result.value):
            amount = state.incident.offset if state.incident.samples else state.blend.offsets[1]
            _adopt(forecasters, row, state, moments[0], result, state.step, amount)
