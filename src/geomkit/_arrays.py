"""Short names for array types, and idioms that stand in for Python loops."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]

# Temporaries of this many elements stay in cache. It affects speed, never a result.
BATCH_SIZE = 32_768


def expand(starts: Array, counts: Array) -> Ints:
    """Return `start, start + 1, ...` for each range, all in one array.

    Examples:
        >>> expand(np.array([5, 9, 0]), np.array([2, 0, 3])).tolist()
        [5, 6, 0, 1, 2]
    """
    values: Ints = (starts - first_positions(counts)).repeat(counts)
    values += np.arange(len(values))
    return values


def first_positions(counts: Array) -> Ints:
    """Return where each range begins in the result of `expand`."""
    positions: Ints = counts.cumsum() - counts
    return positions


def batches(counts: Array, size: int = BATCH_SIZE) -> Iterator[slice]:
    """Split ranges into runs that hold about `size` elements. No range is cut."""
    ends = counts.cumsum()
    if len(ends):
        cuts = ends.searchsorted(np.arange(size, ends[-1], size), side="right").tolist()
        for start, stop in pairwise([0, *cuts, len(ends)]):
            if start < stop:
                yield slice(start, stop)


def run_starts(values: Array) -> Ints:
    """Return the index at which each run of equal values begins."""
    is_start = np.ones(len(values), dtype=bool)
    is_start[1:] = values[1:] != values[:-1]
    return is_start.nonzero()[0]


def run_lengths(starts: Ints, total: int) -> Ints:
    """Return the length of each run, from where they begin."""
    lengths: Ints = np.concatenate([starts[1:], [total]])[: len(starts)] - starts
    return lengths


def count_within_runs(values: Array) -> Ints:
    """Return 0, 1, 2, ... afresh in each run of equal values."""
    starts = run_starts(values)
    return np.arange(len(values)) - starts.repeat(run_lengths(starts, len(values)))


def label_keys(*labels: Array) -> list[Ints]:
    """Number the labels of several arrays alike, in rising order and from 0 to below 2**31."""
    joined = np.concatenate([part for part in labels if len(part)] or labels)
    if joined.dtype.kind in "iu" and len(joined) and joined.min() >= 0 and joined.max() < 2**31:
        return [part.astype(np.int64, copy=False) for part in labels]
    keys = np.unique(joined, return_inverse=True)[1]
    return np.split(keys, np.cumsum([len(part) for part in labels[:-1]], dtype=np.int64))
