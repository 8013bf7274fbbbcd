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
        ("shaken", "u1", 2),  # by an untrusted sample
        ("strength", "f8"),  # how much of the shape the series really follows
        ("evidence", "f8"),  # the fading sum of squares behind `strength`
        ("mean", "f8"),  # the readings, smoothed as the level is
        ("nodes", precision, capacity),
        ("visits", "u1", capacity),  # cycles since the node was last learnt from an untrusted sample
    )


@subroutine
def start_table(table: Record, period: float, step: float, now: float) -> None:
    size = min(round(period / step), len(table.nodes)) if period else 0
    table.size = size if size >= 2 else 0
    table.period, table.start, table.pace = period, now, size / period if period else 0.0
    table.ready, table.open, table.strength, table.evidence, table.mean = False, 0, 0.0, 0.0, 0.0
    for side in range(2):
        table.sums[side], table.weights[side], table.shaken[side] = 0.0, 0.0, False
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
def bend(table: Record, now: float) -> float:
    """How sharply the shape turns at the nodes on either side."""
    node, size = _wrap(table, np.floor(position(table, now))), table.size
    after = node + 1 if node + 1 < size else 0
    before, later = table.nodes[node - 1 if node else size - 1], table.nodes[after + 1 if after + 1 < size else 0]
    here, there = np.float64(table.nodes[node]), np.float64(table.nodes[after])
    return max(abs(before - 2 * here + there), abs(here - 2 * there + later))


@inlined
def visits(table: Record, now: float) -> int:
    """The fewest visits of a node that a reading rests on."""
    place = position(table, now)
    return min(table.visits[_wrap(table, np.floor(place))], table.visits[_wrap(table, np.ceil(place))])


@inlined
def teach(table: Record, now: float, step: float, error: float, rate: float, eager: bool, trusted: bool) -> None:
    """Move the nodes around `now` by `rate` of the error. When `eager`, a node averages its first visits instead.

    An untrusted error is taken whole but for one cycle only: the next visit replaces it.
    """
    place = position(table, now)
    _close_before(table, int(np.floor(place)), rate, eager)
    share = place - table.open
    if share >= 0:  # not so in the hour that a clock change repeats
        table.sums[0] += (1 - share) * error
        table.weights[0] += 1 - share
        table.sums[1] += share * error
        table.weights[1] += share
        table.shaken[0] |= not trusted
        table.shaken[1] |= not trusted and share > 0
    _close_before(table, int(np.floor(position(table, now + step))), rate, eager)


@inlined
def _close_before(table: Record, node: int, rate: float, eager: bool) -> None:
    if node <= table.open:
        return
    for side in range(min(node - table.open, 2)):
        _close(table, side, rate, eager)
    carried = node - table.open == 1
    table.sums[0], table.weights[0] = (table.sums[1], table.weights[1]) if carried else (0.0, 0.0)
    table.shaken[0] = table.shaken[1] and carried
    table.sums[1], table.weights[1], table.shaken[1], table.open = 0.0, 0.0, False, node


@inlined
def _close(table: Record, side: int, rate: float, eager: bool) -> None:
    count, total, weight = table.open + side, table.sums[side], table.weights[side]
    # A distant sample says little of a node. In the first cycle, the last samples must not wrap round to node 0.
    if weight > 0.2 and (table.ready or count < table.size):
        node = _wrap(table, float(count))
        seen = 0 if table.shaken[side] else table.visits[node]
        table.nodes[node] += (max(rate, 1 / (seen + 1)) if eager or not table.ready else rate) * total / weight
        table.visits[node] = 0 if table.shaken[side] else min(seen + 1, 255)


@subroutine
def complete(table: Record) -> None:
    """End the first cycle: draw straight lines through the nodes that it missed."""
    _close_before(table, table.open + 2, 1.0, True)
    table.ready, table.open = True, table.size
    known = -1
    for node in range(table.size + 1):
        if node == table.size or table.visits[node] or table.nodes[node]:
            left = table.nodes[known if known >= 0 else node % table.size]
            right = table.nodes[node] if node < table.size else left
            for missed in range(known + 1, node):
                table.nodes[missed] = left + (right - left) * (missed - known) / (node - known)
            known = node


@subroutine
def remove_growth(table: Record, least: float, most: float) -> float:
    """Take out of a first cycle what the series grew during it, if that is more than noise.

    Returns the part of the growth that is worth carrying on: all of it for a straight line, little for a wandering one.
    """
    size, roughness = table.size, 0.0
    for node in range(1, size - 1):
        roughness += abs(table.nodes[node - 1] - 2.0 * table.nodes[node] + table.nodes[node + 1]) / (size - 2)
    if size < 6 or not (table.visits[0] and table.visits[size - 2] and table.visits[size - 1]):
        return 0.0
    # The step from the end to the start, less the steps on either side: an edge or a spike has none like it.
    seam = np.float64(table.nodes[size - 1]) - table.nodes[0]
    slope = (np.float64(table.nodes[size - 1]) - table.nodes[size - 2] + table.nodes[1] - table.nodes[0]) / 2
    growth, further = seam + slope, np.float64(table.nodes[size - 3]) - table.nodes[2] + 5 * slope
    if not growth * further > 1e-290:
        return 0.0
    growth = min(max(growth if abs(growth) < abs(further) else further, least), most)
    if not (growth**2):
        return 0.0
    growth *= growth**2 / (growth**2 + 4 * roughness**2)
    mean = squares = 0.0
    for node in range(size):
        table.nodes[node] += growth * (1 - node / size)
        mean += table.nodes[node] / size
    for node in range(size):
        squares += (table.nodes[node] - mean) ** 2 / size
    return growth * growth**2 / (growth**2 + 12 * squares) if growth**2 else 0.0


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
