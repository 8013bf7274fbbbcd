"""Each view's limits, from what this series has done before.

History is kept as the peak of each span of a few hours. Peaks per span, unlike sigmas per sample, give the same
rate of false alarms a day at any step, and assume nothing of the noise. A limit is a little above the fading record.
For the views of one value it is also capped, at a multiple of the median peak that grows with the weight of the tail,
so that neither one huge incident nor frequent ones hide the next.
"""

import math

import numpy as np

from tidegauge.compiler import Record, inlined, subroutine
from tidegauge.engine.verdict.state import (
    FIRST_DETECTOR,
    GAP,
    JUMP,
    MEAN_VALUE,
    NOISE,
    POINT_SIDES,
    RANKED_SPANS,
    VALUE,
    VIEWS,
)
from tidegauge.times import HOUR

RARE_RANK = 3.0
RARE_POWER = 0.25
RARE_VALUE = 0.2
BUSY_RANK = 0.75
SPAN_HOURS = 4.0
SPAN_SAMPLES = 23.3
FIRST_SPANS, FIRST_SPAN_SAMPLES = 4, 8
TYPICAL_SPANS = 27.5
TYPICAL_CLIP = 1.0
RECORD_FADE = 0.003
RUNNER_UP_REACH = 10.0
NOVICE = 3.0
WEEK_NOVICE = 1.0
DAY_NOVICE = 0.2
NOVICE_CAP = 2.0
MIRROR = 0.873
ECHO = 0.344
MIRROR_MEAN = 0.9
LOW_JUMP = 2.6
LOW_GAP = 5.0
LOW_VALUE = 1.75
LOW_MEAN = 5.0
LOW_MEAN_VALUE = 1.5
LOW_NOISE = 6.0
LOW_DETECTOR = 5.0
MARGIN_JUMP = 1.15
MARGIN_GAP = 4.32
MARGIN_VALUE = 1.19
MARGIN_MEAN = 4.5
MARGIN_MEAN_VALUE = 1.03
MARGIN_NOISE = 2.18
MARGIN_DETECTOR = 1.5
CAP_JUMP = 1.89
CAP_GAP = 5.82
CAP_VALUE = 5.5
TAIL_JUMP = 1.6
TAIL_GAP = 1.03
TAIL_VALUE = 1.0
STEP_POWER = 0.4
STEP_POWER_GAP = 0.2
PATTERN_SAMPLES = 300  # the detectors' scores settle once their windows are full
LEAST_DETECTOR = 0.3


@inlined
def note_peaks(state: Record, time: int, step: int) -> None:
    state.span_samples += 1
    for view in range(VIEWS):
        state.peaks[2 * view] = max(state.peaks[2 * view], state.views[view])
        state.peaks[2 * view + 1] = max(state.peaks[2 * view + 1], -state.views[view])
    # Spans start short, so that a young series soon has limits. An incident stays within one.
    full = state.span_samples >= (FIRST_SPAN_SAMPLES if state.spans < FIRST_SPANS else SPAN_SAMPLES)
    if (
        full
        and time - state.span_opened_at >= min((time - state.born_at) / 8, SPAN_HOURS * HOUR)
        and not state.incident.samples
    ):
        close_span(state, time, step)


@subroutine
def close_span(state: Record, time: int, step: int) -> None:
    for side in range(POINT_SIDES):
        state.past_peaks[side, state.spans % RANKED_SPANS] = min(state.peaks[side], 1e38)
    state.spans += 1
    for side in range(2 * VIEWS):
        peak, record = state.peaks[side], state.record[side] * (1 - RECORD_FADE)
        state.runner_up[side] = max(state.runner_up[side] * (1 - RECORD_FADE), min(peak, record))
        state.record[side] = max(record, peak)
        if state.spans > FIRST_SPANS:
            peak = min(peak, max(TYPICAL_CLIP * state.limits[side], state.runner_up[side] / 4))
        state.typical[side] += (peak - state.typical[side]) / min(state.spans, TYPICAL_SPANS)
        state.peaks[side] = 0.0
    state.span_opened_at, state.span_samples = time, 0
    set_limits(state, step)


@subroutine
def set_limits(state: Record, step: int) -> None:
    for view in range(VIEWS):
        up, down = 2 * view, 2 * view + 1
        if up < POINT_SIDES:
            usual_up, busy_up, rare_up = _median_and_quartile(state, up)
            usual_down, busy_down, rare_down = _median_and_quartile(state, down)
            state.limits[up] = _point_limit(state, up, usual_up, busy_up, rare_up, usual_down, step)
            state.limits[down] = _point_limit(state, down, usual_down, busy_down, rare_down, usual_up, step)
            if view != VALUE:
                state.limits[down] = max(state.limits[down], ECHO * state.limits[up])
        elif view < NOISE:
            state.limits[up] = _record_limit(state, up, max(state.typical[up], MIRROR_MEAN * state.typical[down]))
            state.limits[down] = _record_limit(state, down, max(state.typical[down], MIRROR_MEAN * state.typical[up]))
        else:
            least = LEAST_DETECTOR if view >= FIRST_DETECTOR else 0.0
            limit = _record_limit(state, up, max(state.typical[up], state.typical[down]))
            state.limits[up], state.limits[down] = (
                max(limit, least) if state.typical[up] and state.seen > PATTERN_SAMPLES else math.inf,
                math.inf,
            )


@subroutine
def _record_limit(state: Record, side: int, usual: float) -> float:
    view = side // 2
    if view == JUMP:
        low, margin = LOW_JUMP, MARGIN_JUMP
    elif view == GAP:
        low, margin = LOW_GAP, MARGIN_GAP
    elif view == VALUE:
        low, margin = LOW_VALUE, MARGIN_VALUE
    elif view < MEAN_VALUE:
        low, margin = LOW_MEAN, MARGIN_MEAN
    elif view == MEAN_VALUE:
        low, margin = LOW_MEAN_VALUE, MARGIN_MEAN_VALUE
    elif view == NOISE:
        low, margin = LOW_NOISE, MARGIN_NOISE
    else:
        low, margin = LOW_DETECTOR, MARGIN_DETECTOR
    peak, record = state.peaks[side], state.record[side]
    record = min(max(record, peak), RUNNER_UP_REACH * max(state.runner_up[side], min(record, peak), usual))
    days = (state.span_opened_at - state.born_at) / (24 * HOUR)
    caution = 1 + NOVICE / state.spans + (WEEK_NOVICE if view == MEAN_VALUE else DAY_NOVICE) / (1 + days)
    return max(caution * max(low * usual, margin * record), 1e-300)


@subroutine
def _point_limit(state: Record, side: int, usual: float, busy: float, rare: float, opposite: float, step: int) -> float:
    view = side // 2
    floor = max(usual, MIRROR * opposite)
    limit = _record_limit(state, side, floor)
    if usual > 0:
        cap = floor * CAP_JUMP * (busy / usual) ** TAIL_JUMP
        low = LOW_JUMP
        if view == GAP:
            cap, low = (
                floor * CAP_GAP * (busy / usual) ** TAIL_GAP * (HOUR / 12 / min(step, HOUR)) ** STEP_POWER_GAP,
                LOW_GAP,
            )
        elif view == VALUE:
            cap, low = (
                floor * CAP_VALUE * (busy / usual) ** TAIL_VALUE * (HOUR / 12 / min(step, HOUR)) ** STEP_POWER,
                LOW_VALUE,
            )
        cap *= (rare / busy) ** (RARE_VALUE if view == VALUE else RARE_POWER)
        limit = min(limit, (1 + NOVICE_CAP / state.spans) * max(cap, low * floor))
    return limit


@subroutine
def _median_and_quartile(state: Record, side: int) -> tuple[float, float, float]:
    """By counting, which for so few peaks is quicker than sorting."""
    count = min(state.spans, RANKED_SPANS)
    peaks = state.past_peaks[side]
    median = quartile = fourth = np.float32(0)
    for i in range(count):
        smaller = 0
        for j in range(count):
            smaller += peaks[j] < peaks[i]
        median = max(median, peaks[i]) if smaller <= count // 2 else median
        quartile = max(quartile, peaks[i]) if smaller <= BUSY_RANK * count - 0.25 else quartile
        fourth = max(fourth, peaks[i]) if smaller <= count - RARE_RANK else fourth
    return float(median), float(max(quartile, median)), float(max(fourth, quartile, median))
