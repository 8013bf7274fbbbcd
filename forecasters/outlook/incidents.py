"""What the marks of the alerting mean for the history. The alerting is sometimes wrong, so the data has a say too."""

import math
from typing import Any

from numpy.typing import NDArray

from tidegauge.compiler import Record, inlined, subroutine
from tidegauge.forecasters.outlook.history import LENGTHS, MAIN, STARTS, TIERS, held, is_marked, position, read
from tidegauge.forecasters.outlook.seasons import calendar_season

_GROWING = 1.4  # a steady drift is twice as far out at its end as at its middle, and a step is no further


@inlined
def _is_drifting(values: NDArray[Any], start: int, end: int, season: int) -> bool:
    """Whether these buckets keep moving away from the season before them, as a disk does that has begun to fill."""
    if end - start < 2 or start < season:
        return False
    middle, last = (start + end - 1) // 2, end - 1
    halfway = values[middle] - values[start - season + (middle - start) % season]
    now = values[last] - values[start - season + (last - start) % season]
    return now / halfway > _GROWING and (values[last] - values[middle]) / (now - halfway) > 0.2


@inlined
def _recurs(state: Record, start: int, end: int, season: int) -> bool:
    for lag in (season, -season, 7 * season, -7 * season):
        twin = (start + end) // 2 + lag
        if 2 * (end - start) < abs(lag) and 0 <= twin <= held(state, MAIN) and is_marked(state, twin):
            return True
    return False


@subroutine
def hide_incidents(state: Record, values: NDArray[Any]) -> None:
    """Blank the main tier's incidents, except those that recur and a drift that is still going on."""
    marks = state.marked
    for mark in state.marks:
        marks |= mark > 0
    season, end = calendar_season(state.widths[MAIN]) or 1, len(values) if marks else 0
    while end > 1:
        start = end
        while start > 1 and is_marked(state, start - 1):
            start -= 1
        going_on = state.in_incident and end == len(values)
        if start < end and not (
            _recurs(state, start, end, season) or (going_on and _is_drifting(values, start, end, season))
        ):
            for i in range(start, end):
                values[i] = math.nan
        end = start - 1


@subroutine
def shift_past(state: Record, amount: float) -> None:
    """Trust the incident that proved to be a lasting shift. If it was a step, move all that came before it."""
    age = state.last_time - state.incident_since if state.in_incident else -state.step
    if state.in_incident and state.step:
        values = read(state, MAIN)
        start = max(len(values) - 1 - math.ceil(age / state.widths[MAIN] - 0.5), 0)
        if _is_drifting(values, start, len(values), calendar_season(state.widths[MAIN]) or 1):
            amount = 0.0
    for tier in range(TIERS):
        width = state.widths[tier]
        if not width:
            continue
        now, end = position(tier, state.last_time, state.last_clock) + state.step / 2, state.ends[tier]
        since = now - age - state.step
        state.sums[tier] += amount * state.counts[tier] * min(max((since - end + width) / (now - end + width), 0), 1)
        for back in range(1, held(state, tier) + 1):
            at = (state.closed[tier] - back) % LENGTHS[tier]
            before = min(max((since - end) / width + back + 1, 0), 1)
            state.means[STARTS[tier] + at] += amount * before
            if tier == MAIN and before < 1:
                state.marks[at] = False
    if not state.in_incident:
        state.last += amount
    state.in_incident = state.marked = False
    state.negative |= state.last < 0
