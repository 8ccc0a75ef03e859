"""Array idioms that stand in for Python loops: ranges, runs, shifts and orders."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np

from geomkit._types import Array, Ints

# Temporaries of this many elements stay in cache. It affects speed, never a result.
BATCH_SIZE = 32_768
# NumPy buffers a broadcast whose last axis is shorter than its buffer, at twice the cost.
_SHORT_BUFFER = 256


@contextmanager
def short_buffers() -> Iterator[None]:
    """Stop NumPy from copying broadcast operands through its buffer, in this thread only."""
    previous = np.setbufsize(_SHORT_BUFFER)
    try:
        yield
    finally:
        np.setbufsize(previous)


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


def shifts(values: Array, count: int) -> Array:
    """Return `values` rolled left by 1, 2, ... `count`, as rows that share their memory.

    Examples:
        >>> shifts(np.array([5, 6, 7]), 2).tolist()
        [[6, 7, 5], [7, 5, 6]]
    """
    ring = np.concatenate([values, values[:count]])
    step = ring.itemsize
    # `sliding_window_view` does the same, at ten times the cost.
    return np.ndarray((count, len(values)), ring.dtype, ring[1:], strides=(step, step))


def best_first(scores: Array) -> Ints:
    """Return the order by falling score; among equals, the lower index first."""
    falling = -scores.astype(np.float64)
    order = falling.argsort()  # several times faster than a stable sort
    in_order = falling.take(order)
    drops = in_order[1:] != in_order[:-1]
    if drops.all():
        return order
    level = np.concatenate([[0], drops.cumsum()]) * len(order)
    repaired: Ints = np.sort(level + order) - level
    return repaired


def stable_order(keys: Ints) -> Ints:
    """Return the stable order of keys from 0 to 2**31. Sorting values beats `argsort`."""
    order: Ints = np.sort(keys << 32 | np.arange(len(keys))) & 0xFFFFFFFF
    return order
