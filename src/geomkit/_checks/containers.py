"""Read lists, tensors, indices and other containers as plain arrays."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

from geomkit._arrays import Array, Ints

_LISTS = (list, tuple)
_PLAIN = {int, float, bool, str, np.ndarray, *np.sctypeDict.values()}
_DEEPEST_LIST = 3  # masks and corners have the most axes


def array(value: object, name: str) -> Array:
    """Return `value` as an array of any dtype."""
    if type(value) is np.ndarray:
        return value
    value = unwrapped(value, name)
    try:
        return np.asarray(value)
    except ValueError:
        if hasattr(value, "xyxy"):
            raise ValueError(
                f"`{name}` is a `Detections`. Pass one of its arrays, such as `.xyxy`, `.mask` or "
                '`["xyxyxyxy"]`.'
            ) from None
        raise ValueError(
            f"`{name}` is ragged{_first_odd_row(value)}. Give every row the same shape."
        ) from None


def _first_odd_row(value: object) -> str:
    if not isinstance(value, Sequence):
        return ""
    for row, item in enumerate(value):
        try:
            if np.shape(item) == np.shape(value[0]):
                continue
        except ValueError:
            pass
        return f" at row {row}"
    return ""


def unwrapped(value: Any, name: str, depth: int = _DEEPEST_LIST, *, pixels: bool = False) -> Any:
    """Return `value` with its tensors as arrays, also within lists, if it is `unmasked`."""
    if isinstance(value, _LISTS):
        if not depth or _is_plain(value):
            return value
        rows = enumerate(value)
        return [unwrapped(item, f"{name}[{row}]", depth - 1, pixels=pixels) for row, item in rows]
    if isinstance(value, np.ndarray):
        return unmasked(value, name, pixels=pixels)
    return _from_tensor(value, name) if is_tensor(value) else value


def _is_plain(items: Sequence[Any]) -> bool:
    """Return whether nested lists hold only what NumPy reads rightly, without a loop in Python."""
    for depth in range(_DEEPEST_LIST):
        level: Iterable[Any] = items
        for _ in range(depth):
            level = chain.from_iterable(level)
        types = set(map(type, level))
        if not types or not types.issubset(_LISTS):
            return types <= _PLAIN
    return False


def is_tensor(value: object) -> bool:
    """Return whether `value` behaves like a torch tensor."""
    return hasattr(value, "detach") and hasattr(value, "cpu")


def _from_tensor(tensor: Any, name: str) -> Array:
    try:
        tensor = tensor.detach().cpu()
        lacks_dtype = str(tensor.dtype).startswith(("torch.bfloat16", "torch.float8"))
        return np.asarray(tensor.float() if lacks_dtype else tensor)  # float32 holds them exactly
    except (TypeError, RuntimeError) as error:
        raise TypeError(
            f"`{name}` is a tensor that cannot be read ({error}). Pass a dense one that has values."
        ) from error


def unmasked(values: Array, name: str, *, pixels: bool = False) -> Array:
    """Return `values`, unless it is a masked array that hides an entry.

    `pixels` may hide their zeros, as for plotting: those are background either way.
    """
    if type(values) is np.ndarray or not isinstance(values, np.ma.MaskedArray):
        return values
    hidden = np.ma.getmaskarray(values)
    if pixels:
        values = np.ma.getdata(values)
        hidden = hidden & (values != 0)
    if rows := np.atleast_1d(hidden).nonzero()[0][:1].tolist():
        raise ValueError(
            f"`{name}` row {rows[0]} is masked. Fill the masked entries with "
            "`.filled(value)`, or drop their rows, as `np.ma.compress_rows` does."
        )
    return values


def numbers(value: object, name: str, kinds: str = "iuf") -> Array:
    """Return `value` as an array whose dtype is of one of these `kinds`."""
    result = array(value, name)
    if result.dtype.kind in kinds:
        return result
    if result.dtype == object and all(isinstance(item, Real) for item in result.flat):
        return _as_floats(result, name)
    raise TypeError(
        f"`{name}` must hold real numbers, but got {type(value).__name__} of dtype "
        f"{result.dtype}. Pass a numeric array or a nested list of numbers."
    )


def _as_floats(objects: Array, name: str) -> Array:
    try:
        return objects.astype(np.float64)
    except OverflowError:
        row = next(at for at, item in np.ndenumerate(objects) if abs(item) > sys.float_info.max)
        where = f" row {row[0]}" if row else ""
        raise ValueError(f"`{name}`{where} is too large for float64. Rescale it.") from None


def sequence(value: object, name: str, of: str) -> list[Any]:
    """Return the items of a list, tuple or other iterable."""
    if isinstance(value, _LISTS):
        return list(value)
    if getattr(value, "ndim", None) == 0:
        raise TypeError(f"`{name}` is a single value. Pass a list of {of}.")
    if not isinstance(value, Iterable) or isinstance(value, str | bytes | Mapping):
        raise TypeError(f"`{name}` is of type {type(value).__name__}. Pass a list of {of}.")
    return list(unwrapped(value, name))


def rows(index: object, count: int) -> Ints:
    """Return the rows that an int, a slice, or a list or array of ints or bools picks."""
    if isinstance(index, tuple) and len(index) == 1:  # as `np.where` returns
        index = index[0]
    if isinstance(index, slice):
        return np.arange(*index.indices(count), dtype=np.int64)
    if isinstance(index, int):
        _check_range(index, index, count)
        return np.array([int(index)], np.int64)
    if index is ... or (isinstance(index, tuple) and not index):
        return np.arange(count, dtype=np.int64)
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
