"""Isolation forest (Liu, Ting and Zhou, 2008): random cuts isolate a strange point sooner than an ordinary one.

    statistic = 2 ** -(mean path length / c(sample size)), where c(n) is the mean path length in a tree of n points

A tree is a binary heap, and sixteen trees lie side by side in the lanes of a grove, so one walk serves them all.
A node holds its cut, its dimension and how many points went left: counting down the path gives the size of the leaf,
so leaves need no storage. A node where none went left is a leaf.
"""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros
from numpy.typing import NDArray

from tidegauge.compiler import Pointer, Record, inlined, subroutine
from tidegauge.detectors import lanes
from tidegauge.detectors.base import Detector, bounded, capacity
from tidegauge.detectors.lanes import WIDTH, lane, load, read, repeated, rounded, to_mask, where, write
from tidegauge.detectors.refitting import (
    RefittingDetector,
    begin_refit,
    dimensions_of,
    random_below,
    random_bits,
    remember,
)
from tidegauge.model import record

_MAX_SAMPLE = 1024
_PATH_LENGTH = np.array(
    [0, 0, 1] + [2 * (math.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n for n in range(3, _MAX_SAMPLE + 1)]
)


@inlined
def _room(state: Record) -> int:
    """The largest sample that the trees can hold: a power of two, known at compile time."""
    return state.cuts.shape[1] + 1


@inlined
def _levels(state: Record) -> int:
    return int(math.log2(_room(state)) + 0.5)


@inlined
def _score(constants: Record, state: Record, point: Pointer) -> float:
    if state.fitted == 0:
        return math.nan
    sample, length = min(constants.sample_size, state.fitted), 0.0
    for grove in range((constants.trees + WIDTH - 1) // WIDTH):
        position = depth = repeated(rounded(state.splits, 0))
        size = position + sample
        for level in range(_levels(state)):
            # Reading the whole level and keeping each tree's own node is faster than sixteen look-ups.
            first = (1 << level) - 1
            cut, split = load(state.cuts, (grove, first, 0)), load(state.splits, (grove, first, 0))
            for node in range(1, 1 << level):
                here = position == node
                cut = where(here, load(state.cuts, (grove, first + node, 0)), cut)
                split = where(here, load(state.splits, (grove, first + node, 0)), split)
            coordinate = cut
            for dimension in range(dimensions_of(constants, state)):
                value = rounded(state.cuts, bounded(state.cuts, point[dimension]))
                coordinate = where(split >> _levels(state) == dimension, value, coordinate)
            left, goes_right = split & (_room(state) - 1), coordinate > cut
            size = where(left > 0, where(goes_right, size - left, left), size)
            depth = where(left > 0, depth + 1, depth)
            position = where(goes_right, position + position + 1, position + position)
        for tree in range(min(WIDTH, constants.trees - grove * WIDTH)):
            length += lane(depth, tree) + read(_PATH_LENGTH, lane(size, tree))
    return np.exp2(-length / (constants.trees * read(_PATH_LENGTH, sample))) / constants.threshold


@inlined
def _extent(points: NDArray[Any], members: NDArray[np.uint16], node: int, dimension: int, room: int) -> Any:
    low, high = repeated(rounded(points, math.inf)), repeated(rounded(points, -math.inf))
    for group in range(room // WIDTH):
        inside, values = to_mask(read(members, (node, group))), load(points, (dimension, group * WIDTH))
        low, high = where(inside, lanes.least(low, values), low), where(inside, lanes.greatest(high, values), high)
    return lanes.lowest(low), lanes.highest(high)


@inlined
def _grow(
    constants: Record,
    state: Record,
    tree: int,
    points: NDArray[Any],
    members: NDArray[np.uint16],
    queue: NDArray[np.int64],
    seed: int,
) -> None:
    """Cut breadth first. `members` has a bit for each point of each node, and `queue` each node's number and size."""
    room, dimensions, sample = _room(state), dimensions_of(constants, state), min(constants.sample_size, state.fitted)
    done, queued = 0, 1
    queue[0, 0], queue[0, 1] = 0, sample
    while done < queued:
        node, size = read(queue, (done, 0)), read(queue, (done, 1))
        done += 1
        bits = random_bits(seed, node)
        dimension = random_below(bits, dimensions)
        low, high = _extent(points, members, node, dimension, room)
        if high - low <= constants.resolution:
            varying = 0
            for other in range(dimensions):
                extent = _extent(points, members, node, other, room)
                if extent[1] - extent[0] > constants.resolution:
                    varying += 1
                    if random_below(random_bits(bits, other), varying) == 0:
                        dimension, (low, high) = other, extent
            if varying == 0:
                continue
        cut = rounded(state.cuts, low + (high - low) * (np.uint32(bits) / 2**32))
        cut = cut if cut < high else low
        left = 0
        for group in range(room // WIDTH):
            inside = read(members, (node, group))
            below = to_mask(inside) & (load(points, (dimension, group * WIDTH)) <= cut)
            write(members, (2 * node + 1, group), lanes.to_bits(below))
            write(members, (2 * node + 2, group), inside ^ lanes.to_bits(below))
            left += lanes.count(below)
        write(state.cuts, (tree // WIDTH, node, tree % WIDTH), cut)
        write(state.splits, (tree // WIDTH, node, tree % WIDTH), dimension * room + left)
        shallow = node + 1 < _half_leaves(sample)
        for child, child_size in (2 * node + 1, left), (2 * node + 2, size - left):
            write(queue, (queued, 0), child)
            write(queue, (queued, 1), child_size)
            queued += shallow & (child_size > 1)


@inlined
def _half_leaves(sample: int) -> int:
    """Trees stop at depth ceil(log2(sample)), so only nodes numbered below this have children that are cut."""
    return 1 << (63 - leading_zeros(sample - 1))


@subroutine
def _refit(constants: Record, state: Record, seed: int) -> None:
    room, sample = _room(state), min(constants.sample_size, state.fitted)
    points = np.empty((state.recent.shape[1], room), type(rounded(state.cuts, 0.0)))
    members, queue = np.empty((2 * room, room // WIDTH), np.uint16), np.empty((room + 1, 2), np.int64)
    order = np.empty(state.fitted, np.int64)
    for i in range(state.fitted):
        order[i] = i
    for group in range(room // WIDTH):
        members[0, group] = (1 << min(max(sample - group * WIDTH, 0), WIDTH)) - 1
    for grove in range(len(state.splits)):
        for node in range(room - 1):
            lanes.store(state.splits, (grove, node, 0), repeated(rounded(state.splits, 0)))
    for tree in range(constants.trees):
        tree_seed = random_bits(seed, tree)
        for i in range(sample):
            other = i + random_below(random_bits(tree_seed, room + i), state.fitted - i)
            chosen = read(order, other)
            write(order, other, read(order, i))
            write(order, i, chosen)
            for dimension in range(dimensions_of(constants, state)):
                write(points, (dimension, i), read(state.recent, (chosen, dimension)))
        _grow(constants, state, tree, points, members, queue, tree_seed)


@inlined
def _learn(constants: Record, state: Record, point: Pointer, seed: int) -> None:
    if remember(constants, state, point, seed):
        _refit(constants, state, begin_refit(constants, state, seed))


@dataclass
class IsolationForest(RefittingDetector):
    """The anomaly score of `trees` trees, each grown on `sample_size` of the last `window` points, over `threshold`.

    The statistic is about 0.5 for an ordinary point and never reaches 1. No cut is made where points span no more
    than `resolution`.

    >>> detector = IsolationForest()
    >>> detector.learn_many(np.random.default_rng(0).normal(size=(256, 2)))
    >>> detector.score_one((0, 0)) < 1 < detector.score_one((4, -4))
    True
    """

    _: KW_ONLY
    threshold: float = 0.6
    trees: int = 100
    sample_size: int = 256

    name: ClassVar = "isolation_forest"
    score, learn = _score, _learn

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_count("trees", 1, 1024)
        self._require_count("sample_size", 2, _MAX_SAMPLE)

    @classmethod
    def for_engine(cls, dimensions: int, **parameters: Any) -> Detector:
        return super().for_engine(dimensions, **{"trees": 16, "sample_size": 64, **parameters})

    def layout(self) -> np.dtype[Any]:
        room = capacity(min(self.sample_size, self.window), 64)
        nodes = (capacity(self.trees, WIDTH) // WIDTH, room - 1, WIDTH)
        split = np.min_scalar_type(max(room * self._shape[1] - 1, room))
        return record(*self._members(), ("cuts", self._number, nodes), ("splits", split, nodes))
