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

SPAN_HOURS = 4.0
SPAN_SAMPLES = 16.0
FIRST_SPANS, FIRST_SPAN_SAMPLES = 4, 8
TYPICAL_SPANS = 40.0
TYPICAL_CLIP = 1.0
RECORD_FADE = 0.003
RUNNER_UP_REACH = 4.0
NOVICE = 3.0
NOVICE_CAP = 2.0
MIRROR = 0.6
MIRROR_MEAN = 0.9
LOW_JUMP = 2.6
LOW_GAP = 2.6
LOW_VALUE = 1.2
LOW_MEAN = 4.0
LOW_MEAN_VALUE = 1.5
LOW_NOISE = 6.0
LOW_DETECTOR = 5.0
MARGIN_JUMP = 1.15
MARGIN_GAP = 1.4
MARGIN_VALUE = 1.1
MARGIN_MEAN = 2.0
MARGIN_MEAN_VALUE = 1.2
MARGIN_NOISE = 1.5
MARGIN_DETECTOR = 1.5
CAP_JUMP = 2.2
CAP_GAP = 4.0
CAP_VALUE = 8.0
TAIL_JUMP = 1.9
TAIL_GAP = 1.5
TAIL_VALUE = 1.0
STEP_POWER = 0.4
STEP_POWER_GAP = 0.2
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
            usual_up, busy_up = _median_and_quartile(state, up)
            usual_down, busy_down = _median_and_quartile(state, down)
            state.limits[up] = _point_limit(state, up, usual_up, busy_up, usual_down, step)
            state.limits[down] = _point_limit(state, down, usual_down, busy_down, usual_up, step)
        elif view < NOISE:
            state.limits[up] = _record_limit(state, up, max(state.typical[up], MIRROR_MEAN * state.typical[down]))
            state.limits[down] = _record_limit(state, down, max(state.typical[down], MIRROR_MEAN * state.typical[up]))
        else:
            least = LEAST_DETECTOR if view >= FIRST_DETECTOR else 0.0
            limit = _record_limit(state, up, max(state.typical[up], state.typical[down]))
            state.limits[up], state.limits[down] = max(limit, least) if state.typical[up] else math.inf, math.inf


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
    record = min(state.record[side], RUNNER_UP_REACH * max(state.runner_up[side], usual))
    return max((1 + NOVICE / state.spans) * max(low * usual, margin * record), 1e-300)


@subroutine
def _point_limit(state: Record, side: int, usual: float, busy: float, opposite: float, step: int) -> float:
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
        limit = min(limit, (1 + NOVICE_CAP / state.spans) * max(cap, low * floor))
    return limit


@subroutine
def _median_and_quartile(state: Record, side: int) -> tuple[float, float]:
    """By counting, which for so few peaks is quicker than sorting."""
    count = min(state.spans, RANKED_SPANS)
    peaks = state.past_peaks[side]
    median = quartile = np.float32(0)
    for i in range(count):
        smaller = 0
        for j in range(count):
            smaller += peaks[j] < peaks[i]
        median = max(median, peaks[i]) if smaller <= count // 2 else median
        quartile = max(quartile, peaks[i]) if smaller <= (3 * count - 1) // 4 else quartile
    return float(median), float(max(quartile, median))
