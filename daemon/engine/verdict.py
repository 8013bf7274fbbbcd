"""From a forecast and a value to one score."""

import math

from tidegauge.compiler import Record, inlined
from tidegauge.engine.vocabulary import Reason
from tidegauge.model import record

FEATURES = 3
VERDICT = record(("seen", "i8"), ("scale", "f8"), ("learnt_at", "i8"), ("period", "f8"), ("point", "f8", FEATURES))


@inlined
def judge(state: Record, row: Record) -> float:
    """Fill in the row's range, score and reason, and return the value that models should learn."""
    error = row.value - row.expected
    width = 8 * max(state.scale, 1e-6 * abs(row.expected), 1e-12)
    if state.seen >= 30:
        row.lower, row.upper, row.score = row.expected - width, row.expected + width, abs(error) / width
        row.error = 8 * error / width
        if row.score > 1:
            row.reason = Reason.SPIKE.value if error > 0 else Reason.DROP.value
            error = math.copysign(width, error)
    state.point[2], state.point[1], state.point[0] = state.point[1], state.point[0], 8 * error / width
    state.seen += 1
    state.scale += (abs(error) - state.scale) / min(state.seen, 500)
    return row.expected + error
