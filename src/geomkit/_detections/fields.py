"""Validate, index, join and compare the fields of `Detections`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, Protocol, TypeAlias

import numpy as np

from geomkit import _checks
from geomkit._arrays import Array, Ints

Fields: TypeAlias = dict[str, Any]  # the constructor's keyword arguments
Column: TypeAlias = Array | list[Any]

ARRAY_FIELDS = ("xyxy", "mask", "confidence", "class_id", "tracker_id")
_FIELDS = (*ARRAY_FIELDS, "data", "metadata")


class DetectionsLike(Protocol):
    """Anything with the fields of `Detections`."""

    xyxy: Any
    mask: Any
    confidence: Any
    class_id: Any
    tracker_id: Any
    data: Any
    metadata: Any


def check_detections(value: object, name: str) -> None:
    """Raise a `TypeError` unless `value` has the fields of `Detections`."""
    for field in _FIELDS:
        if not hasattr(value, field):
            raise TypeError(
                f"`{name}` is of type {type(value).__name__}. Pass a `Detections`, "
                "such as `Detections(xyxy=boxes)`."
            )


def validate(detections: DetectionsLike) -> None:
    """Raise a `ValueError` unless every field has the right type and one entry a row."""
    xyxy = detections.xyxy
    if not isinstance(xyxy, np.ndarray) or xyxy.shape[1:] != (4,):
        raise _wrong_array("xyxy", xyxy, "(N, 4)")
    _checks.finite(_checks.numbers(xyxy, "xyxy"), "xyxy")
    count = len(xyxy)
    for name in ARRAY_FIELDS[2:]:
        value = getattr(detections, name)
        if value is not None and not (isinstance(value, np.ndarray) and value.shape == (count,)):
            raise _wrong_array(name, value, f"({count},)")
    if (mask := detections.mask) is not None:
        if not isinstance(mask, np.ndarray) or mask.ndim != 3 or len(mask) != count:
            raise _wrong_array("mask", mask, f"({count}, H, W)")
        if mask.dtype != bool:
            message = f"`mask` has dtype {mask.dtype}; any value but 0 counts. Pass `mask != 0`."
            warnings.warn(message, stacklevel=4)
    for name in ("data", "metadata"):
        if not isinstance(getattr(detections, name), Mapping):
            raise TypeError(f"`{name}` must be a dict. Pass one, or leave it out.")
    for key, value in detections.data.items():
        validate_column(key, value, count)


def validate_column(key: str, value: object, count: int) -> None:
    """Raise a `ValueError` unless `value` can be stored under `data[key]`."""
    if not (isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim)):
        raise ValueError(
            f"`data[{key!r}]` must be a list or an array with one entry a row. "
            "A value for all rows belongs in `metadata`."
        )
    _checks.same_length(len(value), f"data[{key!r}]", count, "xyxy")


def _wrong_array(name: str, value: object, shape: str) -> ValueError:
    found = f"shape {value.shape}" if isinstance(value, np.ndarray) else type(value).__name__
    return ValueError(f"`{name}` must be a NumPy array of shape {shape}, but got {found}.")


def row_numbers(index: object, count: int) -> Ints:
    """Return the rows that an int, a slice, or a list or array of ints or bools picks."""
    if not count:
        return np.arange(0)
    if isinstance(index, tuple) and len(index) == 1:  # as `np.where` returns
        index = index[0]
    if isinstance(index, slice):
        return np.arange(*index.indices(count))
    picks = _checks.array(int(index) if isinstance(index, int) else index, "index")
    if isinstance(index, tuple) or picks.ndim > 1 or (picks.size and picks.dtype.kind not in "biu"):
        raise TypeError(
            "`index` must be an int, a slice, or a flat list or array of ints or bools."
        )
    if picks.dtype == bool:
        if picks.shape != (count,):
            raise IndexError(f"`index` has {picks.size} bools. Pass one for each of {count} rows.")
        return picks.nonzero()[0]
    if picks.size and not -count <= int(picks.min()) <= int(picks.max()) < count:
        raise IndexError(f"`index` is out of range. Pass rows from {-count} to {count - 1}.")
    return picks.astype(np.int64).reshape(-1)


def select(detections: DetectionsLike, rows: Ints, skip: tuple[str, ...] = ()) -> Fields:
    """Return a copy of these rows, without the fields in `skip`."""

    def pick(column: Column | None) -> Column | None:
        if isinstance(column, list):
            return [column[row] for row in rows.tolist()]
        return None if column is None else column.take(rows, axis=0)

    return {
        **{name: pick(getattr(detections, name)) for name in ARRAY_FIELDS if name not in skip},
        "data": {key: pick(column) for key, column in detections.data.items()},
        "metadata": dict(detections.metadata),
    }


def concatenate(parts: Mapping[int, DetectionsLike]) -> Fields:
    """Return the rows of all `parts`, which are keyed by their place in `detections_list`."""
    (first_place, first), *others = parts.items()
    for place, part in others:
        if difference := _difference(first, part):
            raise ValueError(
                f"`detections_list` items {first_place} and {place} differ in {difference}. "
                "Make them agree before merging."
            )
    items = parts.values()
    return {
        **{name: _join([getattr(part, name) for part in items]) for name in ARRAY_FIELDS},
        "data": {key: _join([part.data[key] for part in items]) for key in first.data},
        "metadata": dict(first.metadata),
    }


def _difference(a: DetectionsLike, b: DetectionsLike) -> str | None:
    for name in ARRAY_FIELDS:
        if (getattr(a, name) is None) != (getattr(b, name) is None):
            return f"whether `{name}` is None"
    if a.mask is not None and a.mask.shape[1:] != b.mask.shape[1:]:
        return f"mask size, {a.mask.shape[1:]} and {b.mask.shape[1:]}"
    if a.data.keys() != b.data.keys():
        return f"`data` keys, {list(a.data)} and {list(b.data)}"
    for key, column in a.data.items():
        both_arrays = isinstance(column, np.ndarray) and isinstance(b.data[key], np.ndarray)
        if both_arrays and column.shape[1:] != b.data[key].shape[1:]:
            return f"the shape of `data[{key!r}]`"
    return None if equal(a.metadata, b.metadata) else "`metadata`"


def _join(columns: Sequence[Any]) -> Column | None:
    if columns[0] is None:
        return None
    if any(isinstance(column, list) for column in columns):
        return list(chain.from_iterable(columns))
    return np.concatenate(columns)


def equal(a: Any, b: Any) -> bool:
    """Compare by value, through dicts and ragged lists. A list may equal an array."""
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(equal(a[key], b[key]) for key in a)
    nested = [isinstance(x, list | tuple) or np.ndim(x) > 0 for x in (a, b)]
    if not any(nested):
        return bool(a == b)
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and object not in (a.dtype, b.dtype):
        return np.array_equal(a, b)
    return all(nested) and len(a) == len(b) and all(map(equal, a, b))
