"""The fields of `Detections`: build, check, read, index and pickle them.

The functions take any object with those fields, such as supervision's.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import MemberDescriptorType, SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from geomkit import _checks, _core, _geometry
from geomkit._arrays import Array, Ints, take_rows
from geomkit._checks import state
from geomkit._core import Candidates
from geomkit._geometry import MASKS, Geometry
from geomkit._geometry import DetectionsLike as DetectionsLike
from geomkit.compact import CompactMask
from geomkit.config import CLASS_NAME_DATA_FIELD

Fields: TypeAlias = dict[str, Any]  # the constructor's keyword arguments
Column: TypeAlias = Array | list[Any]

ARRAY_FIELDS = ("xyxy", "mask", "confidence", "class_id", "tracker_id")
_VECTORS = ARRAY_FIELDS[2:]
_FIELDS = (*ARRAY_FIELDS, "data", "metadata")
# Holds the version in a pickle. A plain "version" could be an attribute of the user's.
_HEADER = "geomkit_state"


# Building


def from_arguments(
    geometry: Geometry,
    shapes: object,
    name: str,
    mask: object,
    confidence: object,
    class_id: object,
    tracker_id: object,
    data: object,
    metadata: object,
    keeps_dtypes: bool = False,
) -> tuple[Any, ...]:
    """Return the fields in order, for a `from_` constructor whose argument `name` is `shapes`.

    Lists and tensors become arrays, without the axis of length 1 that models put after N. Unless
    `keeps_dtypes`, masks become bool, scores must be numbers, and float ids become int64.
    """
    checked = geometry.check(_copied_if_tensor(shapes, name), name)
    columns = {} if data is None else _as_columns(data)
    if geometry.in_data:
        if geometry.key in columns:
            raise ValueError(
                f"`data` holds {geometry.key!r} already. Pass the shapes only as `{name}`."
            )
        columns[geometry.key] = geometry.store(checked)
    return (
        geometry.envelope(checked),
        None if mask is None else _as_masks(mask, keeps_dtypes),
        None if confidence is None else _as_vector(confidence, "confidence", keeps_dtypes),
        None if class_id is None else _as_vector(class_id, "class_id", keeps_dtypes),
        None if tracker_id is None else _as_vector(tracker_id, "tracker_id", keeps_dtypes),
        columns,
        {} if metadata is None else dict(check_dict(metadata, "metadata")),
    )


def _copied_if_tensor(value: Any, name: str) -> Any:
    """A tensor on the CPU would share its memory, and models write to theirs again."""
    is_tensor = type(value) is not np.ndarray and _checks.is_tensor(value)
    return _checks.array(value, name).copy() if is_tensor else value


def _as_masks(value: Any, keeps_dtype: bool) -> Any:
    if not MASKS.is_stack(value):
        value = _checks.array(_copied_if_tensor(value, "mask"), "mask")
        if value.ndim == 4 and value.shape[1] == 1:
            value = value[:, 0]
    return value if keeps_dtype else MASKS.check(value, "mask")


def _as_vector(value: Any, name: str, keeps_dtype: bool) -> Array:
    if type(value) is not np.ndarray:
        if np.ma.is_masked(value):
            plain = _as_vector(value.filled(0), name, keeps_dtype)
            return np.ma.array(plain, mask=value.mask.reshape(plain.shape).copy())
        value = _copied_if_tensor(value, name)
    if name != "confidence":
        values = _checks.labels(value, name)
        if not keeps_dtype and values.dtype.kind == "f" and values.ndim:
            values = _checks.whole(values, name)
    else:
        values = _checks.array(value, name) if keeps_dtype else _checks.numbers(value, name, "biuf")
    return values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values


def _as_columns(data: object) -> Fields:
    """Return a copy of `data` in which tuples are lists, and tensors and the like are arrays."""
    result = dict(check_dict(data, "data"))
    for key, value in result.items():
        if isinstance(value, tuple):
            result[key] = list(value)
        elif hasattr(value, "__array__") and not isinstance(value, np.ndarray):
            name = f"data[{key!r}]"
            result[key] = _checks.array(_copied_if_tensor(value, name), name)
    return result


def as_column(key: str, value: Any) -> Column:
    """Return a list, array or tensor as an array. A list stays one if it is ragged or masked."""
    if isinstance(value, list):
        with suppress(ValueError):
            return _checks.labels(value, f"data[{key!r}]")
        return value
    if isinstance(value, np.ndarray):
        return value if np.ma.isMaskedArray(value) else np.asarray(value)
    if _checks.is_tensor(value):
        return _checks.array(value, f"data[{key!r}]").copy()
    raise TypeError(f"`value` for {key!r} must be a list or an array, one entry a row.")


# Checking


def check_detections(value: object, name: str) -> None:
    """Raise a `TypeError` unless `value` has the fields of `Detections`."""
    for field in _FIELDS:
        if not hasattr(value, field):
            raise TypeError(
                f"`{name}` is of type {type(value).__name__}. Pass a `Detections`, "
                "such as `Detections(xyxy=boxes)`."
            )


def validate(detections: DetectionsLike) -> None:
    """Raise a `ValueError` unless every field has the right type and one entry a row.

    Masked entries are carried along, and refused only where they are read.
    """
    xyxy = detections.xyxy
    if not _core.try_coordinates(xyxy, (4,)):
        if not isinstance(xyxy, np.ndarray) or xyxy.shape[1:] != (4,):
            raise _wrong_array("xyxy", xyxy, "(N, 4)")
        _checks.finite(_checks.numbers(np.ma.filled(xyxy, 0), "xyxy"), "xyxy")
    count = len(xyxy)
    for name in _VECTORS:
        value = getattr(detections, name)
        if value is not None and (not isinstance(value, np.ndarray) or value.shape != (count,)):
            raise _wrong_array(name, value, f"({count},)")
    if (mask := detections.mask) is not None:
        if not MASKS.is_stack(mask) or len(mask) != count:
            raise _wrong_array("mask", mask, f"({count}, H, W)")
        if mask.dtype != bool:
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
        if not value.ndim:  # one value for every row
            return
    elif not isinstance(value, list):
        raise ValueError(
            f"`{name}` must be a list or an array with one entry a row. "
            "A value for all rows belongs in `metadata`."
        )
    _checks.same_length(len(value), name, count, "xyxy")


def _wrong_array(name: str, value: Any, shape: str) -> ValueError:
    given = f"{type(value).__name__}. `Detections.from_arrays` takes lists and tensors"
    if isinstance(value, np.ndarray) or MASKS.is_stack(value):
        given = f"shape {value.shape}"
        if name == "xyxy" and value.shape[1:] in ((4, 2), (8,), (5,)):
            given += ". For rotated boxes, see `from_oriented_boxes` and `cxcywhr_to_xyxyxyxy`"
    return ValueError(f"`{name}` must be a NumPy array of shape {shape}, but got {given}.")


# Reading. A field that is absent raises `missing`, and one that is not valid as in `_checks`.


def candidates(
    detections: DetectionsLike, geometry: Geometry, class_agnostic: bool, overlap_metric: object
) -> Candidates:
    """Return the rows as the core suppresses or merges them: shapes, scores and classes."""
    scores = confidence(detections, "detections")
    key = None if class_agnostic else _geometry.class_key(classes(detections, "detections"))
    shapes = geometry.prepare(geometry.read(detections, "detections"))
    geometry.check_against_xyxy(shapes, detections)
    return Candidates(shapes, scores, key, _geometry.divisor(overlap_metric))


def confidence(
    detections: DetectionsLike, name: str, missing: type[Exception] = ValueError
) -> Array:
    """Return the checked scores."""
    if detections.confidence is None:
        raise missing(f"`{name}.confidence` is None. Give each row a score.")
    return _geometry.vector(detections.confidence, f"{name}.confidence", len(detections.xyxy))


def classes(detections: DetectionsLike, name: str, missing: type[Exception] = ValueError) -> Array:
    """Return the checked class labels, which are numbers or text."""
    if detections.class_id is None:
        raise missing(
            f"`{name}.class_id` is None. Give each row a class, or pass `class_agnostic=True` "
            "where there is such an argument."
        )
    return _geometry.classes(detections.class_id, f"{name}.class_id", len(detections.xyxy))


def class_ids(detections: DetectionsLike, name: str, missing: type[Exception] = ValueError) -> Ints:
    """Return the checked classes, where only whole numbers will do."""
    return _checks.whole_ids(classes(detections, name, missing), f"{name}.class_id")


def named_classes(detections: DetectionsLike) -> set[tuple[Any, str]]:
    """Return each `(class_id, class name)` that the rows have, for `_checks.same_class_ids`."""
    names = detections.data.get(CLASS_NAME_DATA_FIELD)
    if detections.class_id is None or not isinstance(names, list | np.ndarray):
        return set()
    names = per_row(names, len(detections.xyxy))
    names = names if isinstance(names, list) else names.ravel().tolist()
    pairs = zip(np.ravel(detections.class_id).tolist(), names, strict=False)
    return {(class_id, name) for class_id, name in pairs if isinstance(name, str)}


def per_row(column: Column, count: int) -> Column:
    """Return a column of `data` with one entry a row, also if it is a 0-d array."""
    return column if isinstance(column, list) or column.ndim else column.repeat(count)


def as_dict(detections: DetectionsLike) -> Fields:
    """Return the fields as they are, with no copy."""
    return {name: getattr(detections, name) for name in _FIELDS}


def snapshot(detections: DetectionsLike, **changes: Any) -> DetectionsLike:
    """Return the arrays that an object holds now, whatever is assigned to it later, unchecked."""
    dicts = {"data": dict(detections.data), "metadata": dict(detections.metadata or {})}
    return SimpleNamespace(**as_dict(detections) | dicts | changes)


# Indexing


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


def row_numbers(index: object, count: int) -> Ints:
    """Return the rows that `index` picks. As in supervision, any index suits an empty object."""
    return _checks.rows(index, count) if count else np.empty(0, np.int64)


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
    if not isinstance(column, np.ndarray):  # such as compact masks, of either library
        return column._take(rows) if type(column) is CompactMask else column[rows]
    return take_rows(column, rows) if column.ndim else column.copy()


# Pickling. The state has Python's usual layout, which subclasses may build on, and a header.


def state_of(detections: object) -> Any:
    """Return the fields and whatever else a user or a subclass has set on the object."""
    # Fields can be assigned one at a time, so an object may be copied while they disagree.
    header = state.write(1, is_sound=_unsound_field(detections) is None)
    attributes = {**vars(detections), _HEADER: header}
    if not hasattr(detections, "__slots__"):
        return attributes
    return attributes, {
        name: getattr(detections, name)
        for base in type(detections).__mro__
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType) and hasattr(detections, name)
    }


def restore(detections: object, stored: Any, is_ours: bool) -> None:
    """Undo `state_of`. Pickles of 0.1.0 and 0.2.0 differ only in having no header.

    The fields are checked if the state `is_ours`: a subclass that writes its own may drop some.
    """
    attributes, slots = stored if isinstance(stored, tuple) and len(stored) == 2 else (stored, {})
    header = attributes.get(_HEADER, {}) if isinstance(attributes, dict) else {}
    with state.reading(header, detections, latest=1) as (_, facts):
        vars(detections).update(attributes or {})
        vars(detections).pop(_HEADER, None)
        for name, value in slots.items():
            setattr(detections, name, value)
        if is_ours and facts.get("is_sound", True) and (field := _unsound_field(detections)):
            state.require(False, field)


def _unsound_field(detections: Any) -> str | None:
    """Return a field that makes the object unusable. Lists, as can be assigned, are usable."""
    for name in _FIELDS:
        # A field that is missing would read as the class's default, None.
        if name not in vars(detections) and getattr(type(detections), name, None) is None:
            return name
    name = "xyxy"
    try:
        count = len(detections.xyxy)
        if count and np.shape(detections.xyxy)[1:] != (4,):
            return name
        for name in ARRAY_FIELDS[1:]:
            if (value := getattr(detections, name)) is not None and len(value) != count:
                return name
        name = "metadata"
        check_dict({} if detections.metadata is None else detections.metadata, name)
        name = "data"
        for column in check_dict(detections.data, name).values():
            has_rows = isinstance(column, list) or (isinstance(column, np.ndarray) and column.ndim)
            if has_rows and len(column) < count:
                return name
    except (AttributeError, TypeError, ValueError, RuntimeError):
        return name
    return None
