"""Recurring events. What happened at this time in each of the last two days, weeks or seasons is no incident."""

from tidegauge.compiler import Record, subroutine
from tidegauge.engine.alerting import CALM_SCORE
from tidegauge.engine.verdict.state import EPISODES, JUMP
from tidegauge.times import SECOND

DAY, WEEK = 86_400.0, 604_800.0
SLACK_SECONDS = 1200.0
ALIKE = 2.0  # how much the two events may differ in size
ROUTINE_REACH = 1.5  # how much larger than the smaller of the two an event may be


@subroutine
def remember(state: Record, clock_offset: float) -> None:
    """Keep the incident that is ending."""
    incident, slot = state.incident, state.episode_count % EPISODES
    state.episode_times[slot, 0] = incident.started_at / SECOND + clock_offset
    state.episode_times[slot, 1] = incident.troubled_at / SECOND + clock_offset
    state.episode_peaks[slot, 0], state.episode_peaks[slot, 1] = min(incident.high, 1e38), min(-incident.low, 1e38)
    state.episode_count += 1


@subroutine
def excuse(state: Record, work: Record, moment: Record, row: Record) -> bool:
    """If the sample is part of a recurring event, widen its range to hold the event and lower its score."""
    reach = _reach(state, moment, work.down)
    if abs(row.value - state.blend.level) < state.limits[2 * JUMP]:
        reach = max(
            reach, _reach(state, moment, not work.down)
        )  # the baseline expects an event that came early or late
    if reach <= abs(work.gap):
        return False
    row.score = min(row.score, CALM_SCORE * abs(work.gap) / reach)
    if work.down:
        work.below = max(work.below, row.expected - work.baseline + reach)
    else:
        work.above = max(work.above, work.baseline + reach - row.expected)
    return True


@subroutine
def _reach(state: Record, moment: Record, down: bool) -> float:
    reach = 0.0
    for period in (DAY, WEEK, moment.period):
        if period >= 4 * moment.step:
            last = _peak_before(state, moment, period, 1, down)
            earlier = _peak_before(state, moment, period, 2, down)
            if max(last, earlier) < ALIKE * min(last, earlier):
                reach = max(reach, min(last, earlier))
    return ROUTINE_REACH * reach


@subroutine
def _peak_before(state: Record, moment: Record, period: float, cycles: int, down: bool) -> float:
    # Jobs start a little early or late: by up to 20 minutes.
    slack = max(min(period / 32, SLACK_SECONDS), moment.step if period > 30 * moment.step else 0.0)
    clock, peak = moment.clock - cycles * period, 0.0
    for slot in range(min(state.episode_count, EPISODES)):
        first, last = state.episode_times[slot, 0], state.episode_times[slot, 1]
        if first - slack <= clock <= last + slack and last - first < 0.75 * period:
            peak = max(peak, state.episode_peaks[slot, int(down)])
    return peak
