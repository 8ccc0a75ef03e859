"""Validate, index and join the fields of `Detections`."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from types import SimpleNamespace
from typing import Any, Protocol, TypeAlias

import numpy as np

from geomkit import _checks, _core, _stacks
from geomkit._arrays import Array, Ints, join_exactly, take_rows
from geomkit._detections.equality import equal

Fields: TypeAlias = dict[str, Any]  # the constructor's keyword arguments
Column: TypeAlias = Array | list[Any]

ARRAY_FIELDS = ("xyxy", "mask", "confidence", "class_id", "tracker_id")
_VECTORS = ARRAY_FIELDS[2:]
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


def as_dict(detections: DetectionsLike) -> Fields:
    """Return the fields as they are, with no copy."""
    return {name: getattr(detections, name) for name in _FIELDS}


def snapshot(detections: DetectionsLike, **changes: Any) -> DetectionsLike:
    """Return the arrays that an object holds now, whatever is assigned to it later, unchecked."""
    dicts = {"data": dict(detections.data), "metadata": dict(detections.metadata or {})}
    return SimpleNamespace(**as_dict(detections) | dicts | changes)


def validate(detections: DetectionsLike) -> None:
    """Raise a `ValueError` unless every field has the right type and one entry a row."""
    xyxy = detections.xyxy
    if not _core.try_coordinates(xyxy, (4,)):
        if not isinstance(xyxy, np.ndarray) or xyxy.shape[1:] != (4,):
            raise _wrong_array("xyxy", xyxy, "(N, 4)")
        _checks.finite(_checks.numbers(xyxy, "xyxy"), "xyxy")
    count = len(xyxy)
    for name in _VECTORS:
        if (value := getattr(detections, name)) is not None:
            if not isinstance(value, np.ndarray) or value.shape != (count,):
                raise _wrong_array(name, value, f"({count},)")
            _checks.unmasked(value, name)
    if (mask := detections.mask) is not None:
        if not _stacks.is_stack(mask) or len(mask) != count:
            raise _wrong_array("mask", mask, f"({count}, H, W)")
        if _checks.unmasked(mask, "mask").dtype != bool:
            message = f"`mask` has dtype {mask.dtype}; any value but 0 counts. Pass `mask != 0`."
            warnings.warn(message, stacklevel=4)
    check_dict(detections.metadata, "metadata")
    for key, value in check_dict(detections.data, "data").items():
        validate_column(key, value, count)


def check_dict(value: object, name: str) -> Mapping[str, Any]:
    """Return `value`, which must be a mapping."""
    if type(value) is dict or isinstance(value, Mapping):  # the first test is much quicker
        return value
    raise TypeError(f"`{name}` must be a dict. Pass one, or leave it out.")


def validate_column(key: str, value: object, count: int) -> None:
    """Raise a `ValueError` unless `value` can be stored under `data[key]`."""
    if type(value) is np.ndarray and value.ndim and len(value) == count:
        return
    name = f"data[{key!r}]"
    if isinstance(value, np.ndarray):
        if not _checks.unmasked(value, name).ndim:  # one value for every row
            return
    elif not isinstance(value, list):
        raise ValueError(
            f"`{name}` must be a list or an array with one entry a row. "
            "A value for all rows belongs in `metadata`."
        )
    _checks.same_length(len(value), name, count, "xyxy")


def per_row(column: Column, count: int) -> Column:
    """Return a column of `data` with one entry a row, also if it is a 0-d array."""
    return column if isinstance(column, list) or column.ndim else column.repeat(count)


def each_row(detections: DetectionsLike) -> Iterator[tuple[Any, Any, Any, Any, Any, Fields]]:
    """Yield the fields of each row. As in supervision, a list in `data` gives a list of one."""
    xyxy, mask, confidence = detections.xyxy, detections.mask, detections.confidence
    class_id, tracker_id, data = detections.class_id, detections.tracker_id, detections.data
    for row in range(len(xyxy)):
        entries = {}
        for key, column in data.items():
            if isinstance(column, list):
                entries[key] = [column[row]]
            else:
                entries[key] = column[row] if column.ndim else column
        yield (
            xyxy[row],
            None if mask is None else mask[row],
            None if confidence is None else confidence[row],
            None if class_id is None else class_id[row],
            None if tracker_id is None else tracker_id[row],
            entries,
        )


def _wrong_array(name: str, value: Any, shape: str) -> ValueError:
    found = f"{type(value).__name__}. `Detections.from_arrays` takes lists and tensors"
    if isinstance(value, np.ndarray) or _stacks.is_stack(value):
        found = f"shape {value.shape}"
        if name == "xyxy" and value.shape[1:] in ((4, 2), (8,), (5,)):
            found += ". For rotated boxes, see `from_oriented_boxes` and `cxcywhr_to_xyxyxyxy`"
    return ValueError(f"`{name}` must be a NumPy array of shape {shape}, but got {found}.")


def row_numbers(index: object, count: int) -> Ints:
    """Return the rows that `index` picks. As in supervision, any index suits an empty object."""
    return _checks.rows(index, count) if count else np.arange(0)


def select(detections: DetectionsLike, rows: Ints, skip: tuple[str, ...] = ()) -> Fields:
    """Return a copy of these rows, without the fields in `skip`."""
    result: Fields = {"data": {}, "metadata": dict(detections.metadata)}
    for name in ARRAY_FIELDS:
        if name not in skip:
            column = getattr(detections, name)
            result[name] = None if column is None else _pick(column, rows)
    for key, column in detections.data.items():
        result["data"][key] = _pick(column, rows)
    return result


def _pick(column: Any, rows: Ints) -> Any:
    if isinstance(column, list):
        return [column[row] for row in rows.tolist()]
    if not isinstance(column, np.ndarray):  # such as compact masks
        return column[rows]
    return take_rows(column, rows) if column.ndim else column.copy()


def concatenate(parts: Mapping[int, DetectionsLike], argument: str) -> Fields:
    """Return the rows of all `parts`, which are keyed by their place in `argument`."""
    (first_place, first), *others = parts.items()
    for place, part in others:
        if difference := _difference(first, part):
            raise ValueError(
                f"`{argument}` items {first_place} and {place} differ in {difference}. "
                "Make them agree before merging."
            )
    items = parts.values()
    result: Fields = {"data": {}, "metadata": dict(first.metadata or {})}
    for name in ARRAY_FIELDS:
        if getattr(first, name) is not None:
            join = _stacks.join if name == "mask" else partial(_join_field, argument)
            result[name] = join([getattr(part, name) for part in items], name)
    for key in first.data:
        columns = [per_row(part.data[key], len(part.xyxy)) for part in items]
        result["data"][key] = _join(columns, f"data[{key!r}]")
    return result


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
    return None if equal(a.metadata or {}, b.metadata or {}, equal_nan=True) else "`metadata`"


def _join(columns: Sequence[Any], name: str) -> Column:
    for column in columns:
        if isinstance(column, list):
            return list(chain.from_iterable(columns))
        _checks.unmasked(column, name)
    return join_exactly(columns)


def _join_field(argument: str, columns: Sequence[Any], name: str) -> Column:
    joined = _join(columns, name)
    if isinstance(joined, np.ndarray) and joined.dtype == object:
        dtypes = sorted({str(column.dtype) for column in columns})
        if "object" not in dtypes:
            raise ValueError(
                f"`{argument}` holds `{name}` as {' and '.join(dtypes)}, and no dtype keeps "
                "all those values exact. Convert them to one dtype before merging."
            )
    return joined
