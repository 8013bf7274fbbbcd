"""Split a batch into tasks that share no series, so that they can run in any order or at once."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidegauge.compiler import kernel

TASK_SAMPLES = 32_768


def tasks(samples: NDArray[Any], block_of: NDArray[np.int32], blocks: int) -> Iterator[tuple[int, NDArray[np.int32]]]:
    """Each task is a block's number and the places of some samples in it. A series' samples keep their order."""
    ids, order = samples["id"], np.arange(len(samples), dtype=np.int32)
    # With several samples a series, taking them series by series keeps its state in the processor's cache.
    by_series = len(samples) >= 2 * len(block_of)
    if by_series:
        order, _ = _counting_sort(order, ids, np.arange(len(block_of), dtype=np.int32), len(block_of))
    order, ends = _counting_sort(order, ids, block_of, blocks)
    for number, (first, end) in enumerate(pairwise([0, *ends.tolist()])):
        places = order[first:end]
        if by_series and len(places) > TASK_SAMPLES:
            sorted_ids = ids[places]
            cuts = np.unique(np.searchsorted(sorted_ids, sorted_ids[::TASK_SAMPLES]))
            yield from ((number, part) for part in np.split(places, cuts[1:]))
        elif len(places):
            yield number, places


@kernel
def _counting_sort(
    order: NDArray[np.int32], ids: NDArray[np.int32], key_of: NDArray[np.int32], keys: int
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """`order`, sorted stably by the key of each id, and where each key ends."""
    ends = np.zeros(keys + 1, np.int64)
    for place in order:
        ends[key_of[ids[place]] + 1] += 1
    for key in range(keys):
        ends[key + 1] += ends[key]
    result = np.empty_like(order)
    for place in order:
        key = key_of[ids[place]]
        result[ends[key]] = place
        ends[key] += 1
    return result, ends[:keys]
