"""Compare by value whatever users keep in `data` and `metadata`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from geomkit import _checks
from geomkit._arrays import Array, join_exactly
from geomkit._masks.runs import is_compact
from geomkit.compact import CompactMask

_SIMPLE = {str, bytes, int, bool, type(None)}
_MAPPINGS = (dict, Mapping)  # the first is much quicker to test for


def equal(a: Any, b: Any, equal_nan: bool = False) -> bool:
    """Compare through dicts and ragged lists. A list may equal an array.

    Every object equals itself, even one that holds NaN.
    """
    if a is b:
        return True
    if type(a) is not type(b) or type(a) not in (np.ndarray, dict):
        if type(a) in _SIMPLE and type(b) in _SIMPLE:
            return bool(a == b)
        a, b = _plain(a), _plain(b)
    if type(a) is type(b) is np.ndarray and a.dtype.kind != "O" != b.dtype.kind:
        return _equal_arrays(a, b, equal_nan)
    if isinstance(a, _MAPPINGS) and isinstance(b, _MAPPINGS):
        return a.keys() == b.keys() and _all_equal(a.values(), map(b.__getitem__, a), equal_nan)
    if is_compact(a) or is_compact(b):
        compact, other = (a, b) if is_compact(a) else (b, a)
        return bool(CompactMask._read(compact, "mask") == other)
    if _has_items(a) and _has_items(b):
        return len(a) == len(b) and _all_equal(a, b, equal_nan)
    if hasattr(a, "equals") or hasattr(b, "equals"):  # tables, whose labels count too
        return type(a) is type(b) and bool(a.equals(b))
    return _equal_objects(a, b, equal_nan)


def _all_equal(a: Iterable[Any], b: Iterable[Any], equal_nan: bool) -> bool:
    return all(map(equal, a, b, repeat(equal_nan)))


def _plain(value: Any) -> Any:
    if type(value) in (np.ndarray, dict, list):
        return value
    if isinstance(value, np.ndarray):  # a masked entry becomes None
        return value.tolist() if np.ma.is_masked(value) else np.asarray(value)
    if isinstance(value, np.integer | np.floating):
        return value.item()  # Python compares ints with floats exactly
    return _checks.array(value, "metadata") if _checks.is_tensor(value) else value


def _has_items(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _equal_arrays(a: Array, b: Array, equal_nan: bool) -> bool:
    if a.shape != b.shape:
        return False
    if a.dtype.kind != b.dtype.kind:
        a, b = np.split(join_exactly([a.ravel(), b.ravel()]), 2)
    if a.dtype.kind == "V" and a.dtype != b.dtype:  # records with other fields do not compare
        return False
    differs = a != b
    if equal_nan:
        differs &= (a == a) | (b == b)
    return not np.count_nonzero(differs)


def _equal_objects(a: Any, b: Any, equal_nan: bool) -> bool:
    shape = getattr(a, "shape", ())
    if shape != getattr(b, "shape", ()) or _has_items(a) != _has_items(b):
        return False
    try:
        if shape:  # another library's array, which compares entry by entry
            return not np.sum(a != b)
        return bool(a == b or (equal_nan and a != a and b != b))
    except (TypeError, ValueError, RuntimeError):  # as from a dataclass that holds arrays
        has_state = type(a) is type(b) and bool(getattr(a, "__dict__", None))
        return has_state and equal(vars(a), vars(b), equal_nan)
