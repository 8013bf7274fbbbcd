"""Arrays that take memory only for the rows in use."""

import mmap
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

HUGE = 4 << 20  # from this size on, large pages save more in address look-ups than they waste


def zeros(rows: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Mapped directly, since the allocator neither returns part of an array nor always returns a whole one."""
    pages = mmap.mmap(-1, rows * dtype.itemsize, mmap.MAP_PRIVATE)
    if len(pages) >= HUGE:
        with suppress(AttributeError, OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(rows, dtype, pages)


def as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """One row of bytes for each record. NumPy copies these far faster than it does records."""
    return array.view(np.uint8).reshape(len(array), array.dtype.itemsize)


def give_back(array: NDArray[Any], unused: NDArray[np.bool_]) -> None:
    """Return the pages of an array from `zeros` that hold only unused rows, which must be zero."""
    pages: Any = array.base
    runs = np.flatnonzero(np.diff(unused, prepend=False, append=False)).reshape(-1, 2) * array.itemsize
    starts, ends = -(-runs[:, 0] // mmap.PAGESIZE), runs[:, 1] // mmap.PAGESIZE
    for start, end in zip(starts[starts < ends].tolist(), ends[starts < ends].tolist(), strict=True):
        pages.madvise(mmap.MADV_DONTNEED, start * mmap.PAGESIZE, (end - start) * mmap.PAGESIZE)


def grown(array: NDArray[Any], rows: int) -> NDArray[Any]:
    result = np.zeros(rows, array.dtype)
    as_bytes(result)[: len(array)] = as_bytes(array)
    return result


def copied(array: NDArray[Any]) -> NDArray[Any]:
    return grown(array, len(array))


def converted(stored: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Records that another version wrote, matched by field name. New fields are zero."""
    if stored.dtype == dtype:
        return copied(stored).view(dtype)
    result = np.zeros(len(stored), dtype)
    for name in set(dtype.names or ()) & set(stored.dtype.names or ()):
        if dtype[name].shape == stored.dtype[name].shape:
            result[name] = stored[name]
    return result


def joined(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    """Records end to end, with their padding kept, since kernels are compiled for one layout."""
    return np.concatenate([as_bytes(array) for array in arrays]).reshape(-1).view(arrays[0].dtype)
