"""From raw samples to what is judged: order, missing values, each series' step, and counters as rates."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidegauge.compiler import Record, inlined, kernel, subroutine
from tidegauge.engine.records import MUTED, RESTART, STALE_BITS
from tidegauge.engine.vocabulary import Refusal
from tidegauge.model import record
from tidegauge.times import DAY, HOUR, SECOND

GAUGE, COUNTER, PRESUMED_COUNTER, DELTA = range(4)
COUNTER_SUFFIXES = ("_total", "_count", "_sum", "_bucket")

GAPS = 16

PREPARATION = record(
    ("seen", "i8"),
    ("first_at", "i8"),
    ("last_at", "i8"),
    ("heard_at", "i8"),  # by the engine's clock, so that old samples arriving now do not count as silence
    ("step", "i8"),
    ("kind", "u1"),
    ("stale", "?"),
    ("rises", "f4"),
    ("falls", "f4"),
    ("previous", "f8"),
    ("gaps", "i8", GAPS),
)


@inlined
def lifetime(state: Record) -> int:
    """How long a series may be silent before it is forgotten: longer for a longer step, and for more history."""
    if not state.step:
        return 32 * DAY  # it may be monthly
    return max(HOUR, 20 * state.step, min(3 * (state.last_at - state.first_at), 14 * DAY))


@subroutine
def _review_step(state: Record, gaps: int) -> None:
    """The median of recent gaps, changed later only for a clear reason, so that jitter does not move it."""
    known = min(gaps, GAPS)
    for gap in state.gaps[:known]:
        shorter = equal = 0
        for other in state.gaps[:known]:
            shorter += other < gap
            equal += other == gap
        if shorter <= (known - 1) // 2 < shorter + equal:
            if gaps <= GAPS or not 0.7 * state.step < gap < 1.4 * state.step:
                state.step = gap
            return


@inlined
def _behaves_like_a_gauge(state: Record, value: float) -> bool:
    """A counter rises far more often than it falls, and falls only by starting again."""
    if value > state.previous:
        state.rises = min(state.rises + 1, 1000)
        state.falls *= 0.999
    elif value < state.previous:
        state.falls += 1 if value < state.previous / 2 else 10
    return value < 0 or state.falls > 2 + state.rises / 4


@inlined
def _to_rate(state: Record, sample: Record, gap: int) -> None:
    value = sample.value
    if state.kind == PRESUMED_COUNTER and state.seen and _behaves_like_a_gauge(state, value):
        state.kind = GAUGE
        sample.flags |= RESTART
    elif not state.seen:
        sample.value = math.nan
    elif state.kind == DELTA:
        sample.value = value * SECOND / (state.step if gap > 2 * state.step else gap)
    elif value >= state.previous:
        sample.value = (value - state.previous) * SECOND / gap
    else:
        # What was counted between the last sample and the reset is lost, so this rate is too low to judge.
        sample.value = value * SECOND / gap if value < state.previous / 2 else math.nan
        sample.flags |= MUTED
    state.previous = value


@kernel
def prepare(
    states: NDArray[Any],
    ids: NDArray[np.int32],
    times: NDArray[np.int64],
    values: NDArray[np.float64],
    clock: int,
    downtime: tuple[int, int],
    samples: NDArray[Any],
    refused: NDArray[np.int64],
) -> int:
    """Fill `samples` and return how many there are; count the others in `refused`."""
    count = 0
    for i in range(len(ids)):
        if ids[i] < 0:
            refused[-ids[i]] += 1
            continue
        state, time = states[ids[i]], times[i]
        if state.seen and time <= state.last_at:
            refused[Refusal.OUT_OF_ORDER.value] += 1
            continue
        if not abs(values[i]) < 1e100:  # NaN, infinite, or too large to square
            state.stale = values.view(np.int64)[i] == STALE_BITS
            refused[Refusal.STALE_MARKER.value if state.stale else Refusal.MISSING.value] += 1
            continue

        sample = samples[count]
        sample.id, sample.flags, sample.time, sample.value = ids[i], 0, time, values[i]
        gap = time - state.last_at
        excused = max(min(time, downtime[1]) - max(state.last_at, downtime[0]), 0)
        if state.step and gap - excused > lifetime(state):
            # The daemon would have forgotten it by now, so a replay must too.
            sample.flags, state.seen, state.step = RESTART, 0, 0
        if state.seen:
            state.gaps[state.seen % GAPS if state.seen >= GAPS + 1 else state.seen - 1] = gap
            if state.seen <= GAPS or (state.seen % GAPS == 0 and gap != state.step):
                _review_step(state, state.seen)
        else:
            state.first_at = time
        if state.kind != GAUGE:
            _to_rate(state, sample, gap)
        sample.step = state.step
        state.seen += 1
        state.last_at, state.heard_at, state.stale = time, max(clock, time), False
        count += 1
    return count


@kernel
def find_expired(states: NDArray[Any], ids: NDArray[np.int32], now: int, expired: NDArray[np.bool_]) -> None:
    for i in range(len(ids)):
        state = states[ids[i]]
        expired[i] = now - state.heard_at > lifetime(state)
