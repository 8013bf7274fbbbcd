"""The loop over the samples of one block: forecast, detect, judge, learn, alert."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidegauge.compiler import kernel
from tidegauge.detectors import base as detector
from tidegauge.engine import alerting
from tidegauge.engine.moments import set_moment
from tidegauge.engine.records import RESTART
from tidegauge.engine.verdict import judge
from tidegauge.engine.vocabulary import Outcome
from tidegauge.forecasters import base as forecaster
from tidegauge.model import LINK, record

MEMBER = record(("link", LINK), ("role", "i4"), ("column", "i4"))
"""A model of a block, with its column among the details."""
ROLES = QUICK, STEADY, OUTLOOK, DETECTOR, FOLLOWER = range(5)  # a follower shares a state that another detector teaches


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
    moment, count = moments[0], 0
    for position in range(len(order)):
        i = order[position]
        sample, result = samples[i], results[i]
        row = row_of[sample.id]
        state = verdicts[row]
        if sample.flags & RESTART:
            alert = alerts[row]
            return position, alerting.resolve(alert, Outcome.VANISHED.value, alert.sampled_at, events, count)
        set_moment(moment, state.learnt_at, state.period, sample.time, offsets[position], sample.step)
        total = voices = 0.0
        for member in forecasters:
            if member.role != OUTLOOK:
                forecast = forecaster.predict(member.link, row, moment)
                if len(details):
                    details[i, member.column] = forecast
                if not math.isnan(forecast):
                    total, voices = total + forecast, voices + 1
        result.id, result.time, result.value, result.expected = sample.id, sample.time, sample.value, total / voices
        result.lower = result.upper = result.score = result.error = math.nan
        result.reason = 0
        if not math.isnan(sample.value):
            tamed = judge(state, result) if voices else sample.value
            for member in detectors:
                score = detector.score(member.link, row, state.point)
                if len(details):
                    details[i, member.column] = score
            for member in detectors:
                if member.role == DETECTOR:
                    detector.learn(member.link, row, state.point, thresholds[row].seed)
            for member in forecasters:
                forecaster.learn(member.link, row, moment, tamed if member.role == QUICK else sample.value)
            state.learnt_at, state.period = sample.time, moment.period
        count = alerting.advance(alerts[row], thresholds[row], result, sample.step, False, events, count)
        latest[row] = result
    return len(order), count


@kernel
def accept(forecasters: NDArray[Any], verdicts: NDArray[Any], latest: NDArray[Any], rows: NDArray[np.int32]) -> None:
    """Make the latest value of these series their normal level."""
    for row in rows:
        amount = latest[row].value - latest[row].expected
        if not math.isnan(amount):
            for member in forecasters:
                forecaster.shift(member.link, row, amount)
