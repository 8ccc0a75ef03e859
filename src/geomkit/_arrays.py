"""Short names for array types, and idioms that stand in for Python loops."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence, Sized
from functools import wraps
from itertools import pairwise
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
_P = ParamSpec("_P")
_T = TypeVar("_T")

# The columns of an xyxy row that make its corners, clockwise on screen from the top left.
BOX_CORNERS = np.array([[0, 1], [2, 1], [2, 3], [0, 3]])

# Temporaries of this many elements stay in cache. It affects speed, never a result.
BATCH_SIZE = 32_768


def expand(starts: Array, counts: Array) -> Ints:
    """Return `start, start + 1, ...` for each range, all in one array.

    Examples:
        >>> expand(np.array([5, 9, 0]), np.array([2, 0, 3])).tolist()
        [5, 6, 0, 1, 2]
    """
    values: Ints = (starts - first_positions(counts)).repeat(counts)
    values += np.arange(len(values), dtype=np.int64)
    return values


def first_positions(counts: Array) -> Ints:
    """Return where each range begins in the result of `expand`."""
    positions: Ints = counts.cumsum(dtype=np.int64) - counts
    return positions


def offsets_of(counts: Array) -> Ints:
    """Return the `(N + 1,)` bounds of N ranges of these lengths, laid end to end."""
    offsets = np.zeros(len(counts) + 1, dtype=np.int64)
    counts.cumsum(dtype=np.int64, out=offsets[1:])
    return offsets


def owners_of(counts: Array | Sequence[int]) -> Ints:
    """Return the range that each element lies in, for ranges of these lengths.

    Examples:
        >>> owners_of([2, 0, 1]).tolist()
        [0, 0, 2]
    """
    return np.arange(len(counts), dtype=np.int64).repeat(counts)


def lengths_of(items: Collection[Sized]) -> Ints:
    """Return the length of each item."""
    return np.fromiter(map(len, items), np.int64, len(items))


def join_offsets(parts: Sequence[Ints]) -> Ints:
    """Return the offsets of several sets of ranges, laid end to end."""
    counts = [offsets[1:] - offsets[:-1] for offsets in parts]
    return offsets_of(np.concatenate([np.empty(0, np.int64), *counts]))


def locate(position: int, offsets: Ints) -> tuple[int, int]:
    """Return the range that holds `position`, and the place within it."""
    owner = int(offsets.searchsorted(position, side="right")) - 1
    return owner, int(position - offsets[owner])


def batches(counts: Array, size: int = BATCH_SIZE) -> Iterator[slice]:
    """Split ranges into runs that hold about `size` elements. No range is cut."""
    ends = counts.cumsum(dtype=np.int64)
    if len(ends):
        cuts = ends.searchsorted(
            np.arange(size, ends[-1], size, dtype=np.int64), side="right"
        ).tolist()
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
    return np.arange(len(values), dtype=np.int64) - starts.repeat(run_lengths(starts, len(values)))


def integer_dtype(low: int, high: int) -> type:
    """Return int64 or uint64, whichever first holds this range, or else `object`."""
    if low >= -(2**63) and high < 2**63:
        return np.int64
    return np.uint64 if low >= 0 and high < 2**64 else object


def join_exactly(parts: Sequence[Array]) -> Array:
    """Concatenate without changing a value; as objects, if no other dtype holds them all.

    Examples:
        >>> join_exactly([np.array([2**60 + 1], np.uint64), np.array([-1])]).tolist()
        [1152921504606846977, -1]
        >>> join_exactly([np.array([0]), np.array(["a"])]).tolist()
        [0, 'a']
    """
    kinds = {part.dtype.kind for part in parts}
    if len(kinds) == 1 or kinds == {"U", "T"}:
        return np.concatenate(parts)
    if kinds <= set("biufc"):
        joined = np.concatenate(parts)
        integers = [part for part in parts if part.dtype.kind in "iu"]
        if joined.dtype.kind in "iu":
            return joined
        low = min((int(part.min(initial=0)) for part in integers), default=0)
        high = max((int(part.max(initial=0)) for part in integers), default=0)
        if kinds <= set("biu") and (dtype := integer_dtype(low, high)) is not object:
            return np.concatenate([part.astype(dtype) for part in parts])
        if max(-low, high) <= 2**53 or all(
            float(n) == n for p in integers for n in p.ravel().tolist()
        ):
            return joined
    return np.concatenate([part.astype(object) for part in parts])


def label_keys(*labels: Array) -> list[Ints]:
    """Number the labels of several arrays alike, in rising order and from 0 to below 2**31."""
    keys = []
    for part in labels:
        if part.dtype.kind not in "iu":
            return _ranks(labels)
        keys.append(key := part.astype(np.int64, copy=False))
        # Unsigned, so that a negative label is the largest. `argmax` is quicker than `max`.
        if len(key) and key.item(key.view(np.uint64).argmax()) >> 31:
            return _ranks(labels)
    return keys


def _ranks(labels: Sequence[Array]) -> list[Ints]:
    joined = join_exactly([part for part in labels if len(part)] or labels[:1])
    keys = np.unique(joined, return_inverse=True)[1]
    return np.split(keys, np.cumsum([len(part) for part in labels[:-1]], dtype=np.int64))


def at_least_float32(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return float32 in place of float16, which cannot hold every whole pixel past 2,048."""
    return np.dtype(np.float32) if dtype.char == "e" else dtype


def corner_envelopes(corners: Array) -> Array:
    """Return the `(N, 4)` xyxy rows around `(N, 4, 2)` corners, in their dtype."""
    by_axis = np.ascontiguousarray(corners.T)
    return np.concatenate([by_axis.min(axis=1), by_axis.max(axis=1)]).T.copy()


def ignoring_underflow(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Decorate a function whose tiny results rightly become 0, even if NumPy is set to raise."""

    # `errstate` is a decorator too, but in NumPy 1 it shares its saved state between threads.
    @wraps(function)
    def quiet(*arguments: _P.args, **options: _P.kwargs) -> _T:
        with np.errstate(under="ignore"):
            return function(*arguments, **options)

    return quiet
