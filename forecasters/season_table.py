"""One season's shape: evenly spaced nodes round a cycle of the clock, joined by straight lines.

A node changes only once the samples around it have passed, by their mean error. So it learns at the same rate at any
step, and a sample never feeds the forecast of the next one through the table.
"""

import math
from typing import Any

import numpy as np

from tidegauge.compiler import Record, inlined, subroutine
from tidegauge.model import record


def table_layout(capacity: int, precision: str) -> np.dtype[Any]:
    return record(
        ("size", "i8"),  # nodes in use; 0 when the series has no such season
        ("period", "f8"),
        ("start", "f8"),  # the time of node 0, which is that of a sample, so that regular samples fall on nodes
        ("pace", "f8"),  # nodes per second
        ("ready", "?"),  # a whole cycle has been seen
        ("open", "i8"),  # this node, counted from the start, and the next are gathering errors
        ("sums", "f8", 2),
        ("weights", "f8", 2),
        ("strength", "f8"),  # how much of the shape the series really follows
        ("evidence", "f8"),  # the fading sum of squares behind `strength`
        ("mean", "f8"),  # the readings, smoothed as the level is
        ("nodes", precision, capacity),
        ("visits", "u1", capacity),
    )


@subroutine
def start_table(table: Record, period: float, step: float, now: float) -> None:
    size = min(round(period / step), len(table.nodes)) if period else 0
    table.size = size if size >= 2 else 0
    table.period, table.start, table.pace = period, now, size / period if period else 0.0
    table.ready, table.open, table.strength, table.evidence, table.mean = False, 0, 0.0, 0.0, 0.0
    for side in range(2):
        table.sums[side] = table.weights[side] = 0.0
    for node in range(len(table.nodes)):
        table.nodes[node] = table.visits[node] = 0


@inlined
def position(table: Record, now: float) -> float:
    """Nodes since the start. Rounding errors must not move a sample off its node."""
    place = (now - table.start) * table.pace
    return np.rint(place) if abs(place - np.rint(place)) < 1e-6 else place


@inlined
def _wrap(table: Record, node: float) -> int:
    return int(node - table.size * np.floor((node + 0.5) / table.size))


@inlined
def read(table: Record, now: float) -> float:
    if not table.ready:
        return 0.0
    place = position(table, now)
    node = _wrap(table, np.floor(place))
    here = np.float64(table.nodes[node])
    return here + (place - np.floor(place)) * (table.nodes[node + 1 if node + 1 < table.size else 0] - here)


@inlined
def visits(table: Record, now: float) -> int:
    """In how many cycles the nearest node was learnt."""
    return table.visits[_wrap(table, np.rint(position(table, now)))]


@inlined
def teach(table: Record, now: float, step: float, error: float, rate: float, eager: bool) -> None:
    """Move the nodes around `now` by `rate` of the error. When `eager`, a node averages its first visits instead."""
    place = position(table, now)
    _close_before(table, int(np.floor(place)), rate, eager)
    share = place - table.open
    if share >= 0:  # not so in the hour that a clock change repeats
        table.sums[0] += (1 - share) * error
        table.weights[0] += 1 - share
        table.sums[1] += share * error
        table.weights[1] += share
    _close_before(table, int(np.floor(position(table, now + step))), rate, eager)


@inlined
def _close_before(table: Record, node: int, rate: float, eager: bool) -> None:
    if node <= table.open:
        return
    for side in range(min(node - table.open, 2)):
        _close(table, table.open + side, table.sums[side], table.weights[side], rate, eager)
    carried = node - table.open == 1
    table.sums[0], table.weights[0] = (table.sums[1], table.weights[1]) if carried else (0.0, 0.0)
    table.sums[1], table.weights[1], table.open = 0.0, 0.0, node


@inlined
def _close(table: Record, count: int, total: float, weight: float, rate: float, eager: bool) -> None:
    # A distant sample says little of a node. In the first cycle, the last samples must not wrap round to node 0.
    if weight > 0.2 and (table.ready or count < table.size):
        node = _wrap(table, float(count))
        seen = table.visits[node]
        table.nodes[node] += (max(rate, 1 / (seen + 1)) if eager or not table.ready else rate) * total / weight
        table.visits[node] = min(seen + 1, 255)


@subroutine
def complete(table: Record) -> None:
    """End the first cycle: draw straight lines through the nodes that it missed."""
    _close_before(table, table.open + 2, 1.0, True)
    table.ready, table.open = True, table.size
    known = -1
    for node in range(table.size + 1):
        if node == table.size or table.visits[node]:
            left = table.nodes[known if known >= 0 else node % table.size]
            right = table.nodes[node] if node < table.size else left
            for missed in range(known + 1, node):
                table.nodes[missed] = left + (right - left) * (missed - known) / (node - known)
            known = node


@subroutine
def remove_growth(table: Record, growth: float) -> float:
    """Take out of a first cycle what the series grew during it, if that is more than noise.

    Returns the part of the growth that is worth carrying on: all of it for a straight line, little for a wandering one.
    """
    size, roughness = table.size, 0.0
    for node in range(1, size - 1):
        roughness += abs(table.nodes[node - 1] - 2.0 * table.nodes[node] + table.nodes[node + 1]) / (size - 2)
    if not growth or size < 3:
        return 0.0
    growth *= growth**2 / (growth**2 + 4 * roughness**2)
    mean = squares = 0.0
    for node in range(size):
        table.nodes[node] += growth * (1 - node / size)
        mean += table.nodes[node] / size
    for node in range(size):
        squares += (table.nodes[node] - mean) ** 2 / size
    return growth * growth**2 / (growth**2 + 12 * squares) if growth else 0.0


@subroutine
def mean_around(table: Record, now: float, reach: float) -> float:
    """What a coarser table, with nodes `reach` seconds apart, would have learnt of this one."""
    nodes = max(round(reach * table.pace), 1)
    total = 0.0
    for offset in range(1 - nodes, nodes):
        total += (nodes - abs(offset)) * read(table, now + offset / table.pace)
    return total / nodes**2


@subroutine
def centre(table: Record, memory: float) -> float:
    """Subtract the mean of a first cycle, whose weights fade backwards over `memory` seconds, and return it."""
    total = weights = 0.0
    for node in range(table.size):
        weight = math.exp((node + 1 - table.size) / (table.pace * memory))
        total, weights = total + weight * table.nodes[node], weights + weight
    for node in range(table.size):
        table.nodes[node] -= total / weights
    return total / weights
