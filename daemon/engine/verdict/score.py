"""From views and their limits to one normal range, one score and a reason."""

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
from tidegauge.engine.verdict.views import STALE_STEPS
from tidegauge.engine.vocabulary import Reason

SURPRISE = 2.4
MEAN_SURPRISE = 2.5
PATTERN_SURPRISE = 2.2
YOUTH_DOUBT = 0.7


@inlined
def conclude(state: Record, work: Record, moment: Record, row: Record) -> None:
    """The score is the largest of the views, each over its limit. The reason is the first of them to pass 1."""
    _normal_range(state, work, moment, row.expected)
    views, deviation = state.views, row.value - row.expected
    work.down = deviation < 0
    score = abs(deviation) / (work.below if work.down else work.above)
    reason = Reason.DROP if work.down else Reason.SPIKE

    # After a step the short mean runs well ahead of the longer one; in a drift they move together.
    lasting = Reason.DRIFT if abs(views[MEDIUM_GAP]) > 0.55 * abs(views[SHORT_GAP]) else Reason.LEVEL_SHIFT
    least = work.resolution
    work.level_score = score if state.incident.holding else min(_opinion(state, GAP), abs(work.gap) / least)
    for view in range(SHORT_GAP, LONG_GAP + 1):
        opinion = min(
            _opinion(state, view) * (1 - YOUTH_DOUBT * work.youth), abs(views[view]) * 2 * (view - VALUE) / least
        )
        work.level_score = max(work.level_score, opinion)
        if opinion > score and score <= 1:
            work.down, reason = views[view] < 0, lasting
        score = max(score, opinion)

    # A record mean is no news when the baseline saw it coming.
    down = views[MEAN_VALUE] < 0
    surprise = (-views[SHORT_GAP] if down else views[SHORT_GAP]) / max(
        MEAN_SURPRISE * state.typical[2 * SHORT_GAP + down], least / 2
    )
    opinion = 0.0 if state.incident.holding else min(_opinion(state, MEAN_VALUE), surprise)
    if opinion > score and score <= 1:
        work.down, reason = down, lasting
    score = max(score, opinion)

    pattern = 0.0
    for view in range(FIRST_DETECTOR, VIEWS):
        pattern = max(pattern, views[view] / state.limits[2 * view])
    pattern = max(
        min(pattern, abs(views[JUMP]) / max(PATTERN_SURPRISE * state.typical[2 * JUMP + (deviation < 0)], least)),
        min(_opinion(state, NOISE), 4 * views[NOISE] / least),
    )
    if score <= 1 < pattern:
        work.down, reason = deviation < 0, Reason.UNUSUAL_PATTERN
    score = max(score, pattern)

    flat = values.flat_score(state.values, row.value)
    if flat > 1 or (state.incident.stuck and row.value == state.values.last):
        if score <= 1:
            work.down = work.gap <= 0
        score, reason = max(score, min(flat, 2.0), 1.01), Reason.FLAT_LINE
    row.score, row.reason = score, reason.value


@inlined
def _opinion(state: Record, view: int) -> float:
    return abs(state.views[view]) / state.limits[2 * view + (state.views[view] < 0)]


@inlined
def _normal_range(state: Record, work: Record, moment: Record, expected: float) -> None:
    limits, seen, spread = state.limits, state.values, work.spread
    above = work.baseline + moment.above + spread * limits[2 * GAP] - expected
    below = expected - work.baseline + moment.below + spread * limits[2 * GAP + 1]
    if not state.incident.holding:
        above = min(above, seen.mean + limits[2 * VALUE] - expected + max(state.way_back, 0.0))
        below = min(below, expected - seen.mean + limits[2 * VALUE + 1] - min(state.way_back, 0.0))
        if values.far_from_zero(seen):
            below = min(below, expected - values.FLOOR_SHARE * seen.lowest)
        # Nor is a record value, when it was forecast.
        above = max(above, SURPRISE * spread * state.typical[2 * JUMP] + work.slack_above)
        below = max(below, SURPRISE * spread * state.typical[2 * JUMP + 1] + work.slack_below)
        if moment.ahead <= STALE_STEPS:
            above = min(above, spread * limits[2 * JUMP] + work.slack_above)
            below = min(below, spread * limits[2 * JUMP + 1] + work.slack_below)
    work.above = max(above, work.resolution)
    # A gauge that is 1 when all is well has a smallest change of 1, and its fall to 0 must still count.
    work.below = max(
        below, min(work.resolution, 0.9 * expected) if values.far_from_zero(seen) else work.resolution, 1e-150
    )
