"""Check an index into rows."""

from __future__ import annotations

import numpy as np

from geomkit._arrays import Ints
from geomkit._checks.reading import array


def rows(index: object, count: int) -> Ints:
    """Return the rows that an int, a slice, or a list or array of ints or bools picks."""
    if isinstance(index, tuple) and len(index) == 1:  # as `np.where` returns
        index = index[0]
    if isinstance(index, slice):
        return np.arange(*index.indices(count))
    if isinstance(index, int):
        _check_range(index, index, count)
        return np.array([int(index)])
    if index is ... or (isinstance(index, tuple) and not index):
        return np.arange(count)
    picks = array(index, "index")
    if isinstance(index, tuple) or picks.ndim > 1 or (picks.size and picks.dtype.kind not in "biu"):
        raise TypeError(
            "`index` must be an int, a slice, or a flat list or array of ints or bools."
        )
    if picks.dtype == bool:
        if picks.shape != (count,):
            raise IndexError(f"`index` has {picks.size} bools. Pass one for each of {count} rows.")
        return picks.nonzero()[0]
    if picks.size:
        _check_range(int(picks.min()), int(picks.max()), count)
    return picks.astype(np.int64).reshape(-1)


def _check_range(low: int, high: int, count: int) -> None:
    if low < -count or high >= count:
        raise IndexError(f"`index` is out of range. Pass rows from {-count} to {count - 1}.")
