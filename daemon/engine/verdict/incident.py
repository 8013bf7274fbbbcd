"""An incident is not learnt as normal. It ends when the series recovers, or has lasted long enough to be adopted."""

from tidegauge.compiler import Record, inlined, subroutine
from tidegauge.engine.alerting import CALM_SCORE, LATEST_ADOPTION, calm_time
from tidegauge.engine.verdict import limits, routine
from tidegauge.engine.verdict.state import GAP, MEAN_VALUE, POINT_SIDES, RANKED_SPANS, SHORT_GAP, VALUE, VIEWS
from tidegauge.engine.vocabulary import Reason
from tidegauge.times import DAY, HOUR, MINUTE, SECOND, WEEK

LASTING_SAMPLES = 7
ADOPT_HOURS = 1.0  # for a score of 1; it grows with the square of the score
SOONEST_ADOPTION = 30 * MINUTE
RETURN_DAYS = 2.91
LONG_INCIDENT = 12 * HOUR


@inlined
def follow(state: Record, work: Record, moment: Record, row: Record, step: int) -> None:
    """Decide what this sample may teach."""
    if state.incident.samples or row.score > 1:
        _follow(state, work, moment, row, step)


@subroutine
def _follow(state: Record, work: Record, moment: Record, row: Record, step: int) -> None:
    incident = state.incident
    if not incident.samples:
        incident.started_at, incident.high, incident.low = row.time, 0.0, 0.0
        incident.offset = incident.wobble = incident.severity = 0.0
    incident.samples += 1
    away = work.level_score > CALM_SCORE
    troubled = row.score > 1 or (incident.holding and away)
    if troubled:
        incident.troubled_at = row.time
        incident.high, incident.low = max(incident.high, work.gap), min(incident.low, work.gap)
    incident.routine = row.score > CALM_SCORE and routine.excuse(state, work, moment, row)
    troubled = troubled and not incident.routine

    incident.streak = incident.streak + 1 if troubled else 0
    lasting = incident.streak >= LASTING_SAMPLES
    collapsed = lasting and row.value == 0 and work.gap < 0 and not state.values.negative
    seen = state.values
    repeating = row.value == seen.last and seen.repeats < 0.5 and seen.run >= max(2 * seen.longest_run, 4)
    incident.stuck = troubled and (row.reason == Reason.FLAT_LINE or collapsed or repeating)
    if incident.routine:
        work.tamed = work.baseline
    if troubled and (away or row.reason != Reason.UNUSUAL_PATTERN):
        moment.trust = 0.0
        # A series that wanders may jump and stay: then the quick forecasters must follow it from the second sample on.
        if incident.holding or incident.streak == 1:
            work.tamed = min(max(row.value, row.expected - work.below / 2), row.expected + work.above / 2)
    if lasting and row.reason in (Reason.SPIKE.value, Reason.DROP.value):
        row.reason = Reason.LEVEL_SHIFT.value
    incident.holding = troubled and (away or incident.stuck)

    _watch(incident, work, step)
    if troubled and incident.samples > LASTING_SAMPLES and row.time - incident.started_at >= _patience(state, step):
        work.adopted = True
    elif row.time - incident.troubled_at >= calm_time(step):
        _end(state, moment, row.time, step)


@inlined
def _watch(incident: Record, work: Record, step: int) -> None:
    rate = 1 / min(incident.samples, 8)
    incident.offset += rate * (work.gap - incident.offset)
    incident.severity += rate * (work.level_score - incident.severity)
    if incident.samples > 2:
        fade = 1 - min(step / (4 * HOUR), 0.1)
        incident.wobble = max(incident.wobble * fade, abs(work.gap - incident.offset))


@inlined
def _patience(state: Record, step: int) -> float:
    """How long an incident may last. A young series has little claim to know what is normal."""
    incident = state.incident
    if incident.stuck:
        return max(WEEK - step, 0)
    earned = min(ADOPT_HOURS * HOUR * incident.severity**2, (incident.started_at - state.born_at) / 2)
    return min(max(earned, SOONEST_ADOPTION), LATEST_ADOPTION)


@subroutine
def _end(state: Record, moment: Record, time: int, step: int) -> None:
    incident = state.incident
    if incident.samples:
        routine.remember(state, moment.clock - time / SECOND)
    incident.samples = incident.streak = 0
    incident.holding = incident.stuck = incident.routine = False
    state.views[MEAN_VALUE] = state.views[VALUE]
    limits.set_limits(state, step)


@subroutine
def adopt(state: Record, moment: Record, time: int, step: int, value: float, amount: float) -> None:
    """The series' present level and noise are its new normal."""
    incident = state.incident
    if incident.samples and time - incident.started_at > LONG_INCIDENT:
        state.settled_at = time
        _widen(state, incident.wobble)
    if incident.stuck:
        state.values.repeats = 1.0
    _end(state, moment, time, step)
    state.way_back, state.adopted_at = -amount, time
    move_level(state, amount)
    state.values.lowest = min(state.values.lowest, value)


@inlined
def has_returned(state: Record, time: int) -> bool:
    """Whether the series is back where it was before its last adoption. A late recovery must not page."""
    if not state.way_back:
        return False
    returned = abs(state.blend.offsets[1] - state.way_back) < abs(state.way_back) / 3
    if returned or time - state.adopted_at > max(RETURN_DAYS * DAY, 8 * state.step):
        state.way_back = 0.0
    return returned


@subroutine
def move_level(state: Record, amount: float) -> None:
    state.values.mean += amount
    state.blend.level += amount
    for view in range(VIEWS):
        state.views[view] = 0.0
    for i in range(len(state.blend.offsets)):
        state.blend.offsets[i] = 0.0


@subroutine
def _widen(state: Record, wobble: float) -> None:
    """Rewrite history as if the series had always been as noisy as it is now."""
    if wobble > 1.5 * max(state.typical[2 * GAP], state.typical[2 * GAP + 1]):
        for side in range(2 * MEAN_VALUE + 2):
            state.typical[side] = max(state.typical[side], wobble if side < 2 * SHORT_GAP else wobble / 2)
        for side in range(POINT_SIDES):
            for span in range(RANKED_SPANS):
                state.past_peaks[side, span] = max(state.past_peaks[side, span], min(wobble, 1e38))
