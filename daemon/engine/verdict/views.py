"""The ways of looking at one sample."""

import math

import numpy as np
from numpy.typing import NDArray

from tidegauge.compiler import Record, inlined
from tidegauge.engine.verdict import values
from tidegauge.engine.verdict.state import (
    FIRST_DETECTOR,
    GAP,
    JUMP,
    LONG_GAP,
    MEAN_VALUE,
    MEDIUM_GAP,
    NOISE,
    SHORT_GAP,
    VALUE,
    VIEWS,
)
from tidegauge.times import DAY, SECOND

SHORT_SAMPLES = 4.0
MEDIUM_SAMPLES = 16.0
LONG_SAMPLES = 64.0
VALUE_SAMPLES = 8.0
NOISE_SAMPLES = 12.0
HOURLY_SHARE = 0.5
HOURLY_RATE = 0.15
SIZE_DAYS = 2.0
TOWARD = 0.3
YOUTH_FADE = 0.5
STALE_STEPS = 4  # after a longer gap the one-step forecast says little
_LARGEST_FEATURE = 1e6


@inlined
def measure(state: Record, work: Record, moment: Record, row: Record) -> None:
    """Take every view but the detectors', and make the point that they score."""
    views, holding = state.views, state.incident.holding
    work.hour = int(moment.clock * (1 / 3600)) % 24
    work.resolution = values.resolution(state.values, work.baseline)
    work.spread = 1 + HOURLY_SHARE * state.hourly_size[work.hour]

    # Until it has seen a few days the baseline is a guess, so its recent error is as plausible as it is.
    days = (row.time - state.settled_at) / max(DAY, 24 * moment.step * SECOND)
    work.youth = 1.0 if days < 1 else YOUTH_FADE ** (days - 1) if days < 8 else 0.0
    moment.above += max(work.youth * state.blend.offsets[1], state.way_back, 0.0)
    moment.below += max(-work.youth * state.blend.offsets[1], -state.way_back, 0.0)

    work.gap = row.value - work.baseline
    gap = (work.gap - min(max(work.gap, -moment.below), moment.above)) / work.spread
    # Nor is it a jump to be where the baseline expects, least of all at the end of an incident.
    home = work.baseline - row.expected
    home = home if state.incident.samples else TOWARD * (home + state.blend.offsets[2])
    work.slack_above, work.slack_below = max(moment.above, home), max(moment.below, -home)
    deviation = row.value - row.expected
    jump = (deviation - min(max(deviation, -work.slack_below), work.slack_above)) / work.spread
    _average_gap(state, gap)
    views[JUMP], views[GAP] = 0.0 if holding or moment.ahead > STALE_STEPS else jump, gap
    views[VALUE] = row.value - state.values.mean
    views[MEAN_VALUE] += (views[VALUE] - views[MEAN_VALUE]) / VALUE_SAMPLES
    if holding:
        views[NOISE] *= 0.5
    else:
        swing = min(abs(jump), state.limits[2 * JUMP]) if state.spans else abs(jump)
        views[NOISE] += (swing - state.jump_size - views[NOISE]) / NOISE_SAMPLES

    # 1.25 mean absolute errors are one sigma of normal noise.
    jump_unit, gap_unit = (
        1.25 * max(state.jump_size, work.resolution / 4),
        1.25 * max(state.gap_size, work.resolution / 4),
    )
    unit = gap_unit if holding else jump_unit
    row.error, work.point[0] = _feature(deviation / (work.spread * unit)), _feature(jump / unit)
    work.point[1] = _feature(gap / gap_unit)
    work.point[2] = _feature(2 * views[SHORT_GAP] / gap_unit)


@inlined
def _feature(value: float) -> float:
    return min(max(value, -_LARGEST_FEATURE), _LARGEST_FEATURE)


@inlined
def _average_gap(state: Record, gap: float) -> None:
    views = state.views
    if state.spans:
        gap = min(max(gap, -state.limits[2 * GAP + 1]), state.limits[2 * GAP])
    views[SHORT_GAP] += (gap - views[SHORT_GAP]) / SHORT_SAMPLES
    views[MEDIUM_GAP] += (gap - views[MEDIUM_GAP]) / MEDIUM_SAMPLES
    views[LONG_GAP] += (gap - views[LONG_GAP]) / LONG_SAMPLES
    if state.incident.samples:
        # A mean must not keep an incident alive that newer samples say is over.
        newer, noise = gap if abs(gap) > abs(views[GAP]) else views[GAP], state.typical[2 * GAP]
        for view in range(SHORT_GAP, LONG_GAP + 1):
            if abs(views[view]) > 2 * abs(newer) + noise:
                views[view] = newer / 2
            newer, noise = views[view], state.typical[2 * view]


@inlined
def take_detector_score(state: Record, detector: int, score: float) -> None:
    usual = state.usual_scores[detector]
    state.views[FIRST_DETECTOR + detector] = score - usual if usual and not math.isnan(score) else 0.0


@inlined
def learn_detector_score(state: Record, detector: int, score: float) -> None:
    if not math.isnan(score):
        usual = state.usual_scores[detector]
        state.usual_scores[detector] = usual + (min(score, 1.0) - usual) / (min(state.seen / 8, 256) if usual else 1)


@inlined
def copy(source: NDArray[np.float64], target: NDArray[np.float64]) -> None:
    for view in range(VIEWS):
        target[view] = source[view]


@inlined
def learn_sizes(state: Record, work: Record, moment: Record, row: Record) -> None:
    """The usual size of errors, overall and in this hour of the day."""
    jump = abs(row.value - row.expected)
    rate = max(1 / state.seen, min(moment.step / (SIZE_DAYS * 86_400), 1 / 200))
    state.jump_size += rate * (jump - state.jump_size)
    state.gap_size += rate * (abs(state.views[GAP]) - state.gap_size)
    if moment.step <= 3600 and state.jump_size > 0:
        excess = min(jump / state.jump_size, 20.0) - 1 - state.hourly_size[work.hour]
        state.hourly_size[work.hour] += HOURLY_RATE * moment.step / 3600 * excess
