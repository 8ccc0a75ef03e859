"""The fields of `Detections`: build, check, read, index, concatenate, compare and pickle them.

The functions take any object with those fields, such as supervision's.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from itertools import chain
from types import MemberDescriptorType, SimpleNamespace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from geomkit import _checks, _geometry
from geomkit._arrays import Array, Ints, join_exactly
from geomkit._checks import state
from geomkit._core import Candidates
from geomkit._geometry import MASKS, Geometry
from geomkit._geometry import DetectionsLike as DetectionsLike
from geomkit._runs import is_compact
from geomkit.compact import CompactMask
from geomkit.config import CLASS_NAME_DATA_FIELD

_T = TypeVar("_T")
_D = TypeVar("_D", bound=DetectionsLike)
Fields: TypeAlias = dict[str, Any]  # the constructor's keyword arguments
Column: TypeAlias = Array | list[Any]

ARRAY_FIELDS = ("xyxy", "mask", "confidence", "class_id", "tracker_id")
VECTORS = ARRAY_FIELDS[2:]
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
    return _checks.array(value, name).copy() if _checks.is_tensor(value) else value


def _as_masks(value: Any, keeps_dtype: bool) -> Any:
    if not MASKS.is_stack(value):
        value = _checks.array(_copied_if_tensor(value, "mask"), "mask")
        if value.ndim == 4 and value.shape[1] == 1:
            value = value[:, 0]
    return value if keeps_dtype else MASKS.check(value, "mask")


def _as_vector(value: Any, name: str, keeps_dtype: bool) -> Array:
    if type(value) is not np.ndarray and np.ma.is_masked(value):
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


def subclass_among(items: Iterable[object], base: type[_T]) -> type[_T]:
    """Return the class of a result that is made from `items`: the first subclass of `base`."""
    return next((kind for kind in map(type, items) if base in kind.__mro__[1:]), base)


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
    if not _geometry.is_plain(xyxy, (4,)):
        if not isinstance(xyxy, np.ndarray) or xyxy.shape[1:] != (4,):
            raise _wrong_array("xyxy", xyxy, "(N, 4)")
        _checks.finite(_checks.numbers(np.ma.filled(xyxy, 0), "xyxy"), "xyxy")
    count = len(xyxy)
    for name in VECTORS:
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
    if isinstance(value, (dict, Mapping)):
        return value
    raise TypeError(f"`{name}` must be a dict. Pass one, or leave it out.")


def validate_column(key: str, value: object, count: int) -> None:
    """Raise a `ValueError` unless `value` can be stored under `data[key]`."""
    if not isinstance(value, (np.ndarray, list)):
        raise ValueError(
            f"`data[{key!r}]` must be a list or an array with one entry a row. "
            "A value for all rows belongs in `metadata`."
        )
    if getattr(value, "ndim", 1) and len(value) != count:  # a 0-d array holds for every row
        _checks.same_length(len(value), f"data[{key!r}]", count, "xyxy")


def _wrong_array(name: str, value: Any, shape: str) -> ValueError:
    given = f"{type(value).__name__}. `Detections.from_arrays` takes lists and tensors"
    if isinstance(value, np.ndarray) or MASKS.is_stack(value):
        given = f"shape {value.shape}"
        if name == "xyxy" and value.shape[1:] in ((4, 2), (8,), (5,)):
            given += ". For rotated boxes, see `from_oriented_boxes` and `cxcywhr_to_xyxyxyxy`"
    return ValueError(f"`{name}` must be a NumPy array of shape {shape}, but got {given}.")


# Reading


def with_own_masks(detections: _D) -> _D:
    """Return the rows with supervision's compact masks as ours, so that a job converts once."""
    if is_compact(detections.mask) and not isinstance(detections.mask, CompactMask):
        detections = copy(detections)
        detections.mask = CompactMask._read(detections.mask, "detections.mask")
    return detections


def candidates(
    detections: DetectionsLike, geometry: Geometry, class_agnostic: bool, overlap_metric: object
) -> Candidates:
    """Return the rows as the core suppresses or merges them: shapes, scores and classes."""
    scores = confidence(detections, "detections")
    key = None if class_agnostic else _geometry.class_key(classes(detections, "detections"))
    shapes = geometry.prepare(geometry.read(detections, "detections"))
    return Candidates(shapes, scores, key, _geometry.divisor(overlap_metric))


def confidence(detections: DetectionsLike, name: str) -> Array:
    """Return the checked scores."""
    if detections.confidence is None:
        raise ValueError(f"`{name}.confidence` is None. Give each row a score.")
    return _geometry.vector(detections.confidence, f"{name}.confidence", len(detections.xyxy))


def classes(detections: DetectionsLike, name: str) -> Array:
    """Return the checked class labels, which are numbers or text."""
    if detections.class_id is None:
        raise ValueError(
            f"`{name}.class_id` is None. Give each row a class, or pass `class_agnostic=True` "
            "where there is such an argument."
        )
    return _geometry.classes(detections.class_id, f"{name}.class_id", len(detections.xyxy))


def named_classes(detections: DetectionsLike) -> set[tuple[Any, str]]:
    """Return each `(class_id, class name)` that the rows have, for `_checks.same_class_ids`."""
    names = detections.data.get(CLASS_NAME_DATA_FIELD)
    if detections.class_id is None or not isinstance(names, (list, np.ndarray)):
        return set()
    names = per_row(names, len(detections.xyxy))
    names = names if isinstance(names, list) else names.ravel().tolist()
    pairs = zip(np.asarray(detections.class_id).ravel().tolist(), names, strict=False)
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


# Indexing and concatenating


def select(detections: DetectionsLike, rows: Ints, names: Sequence[str] = ARRAY_FIELDS) -> Fields:
    """Return a copy of these rows, with `data`, `metadata` and the fields of these `names`."""
    result: Fields = {"data": {}, "metadata": dict(detections.metadata)}
    for name in names:
        if (column := getattr(detections, name)) is not None:
            result[name] = _pick(column, rows)
    for key, column in detections.data.items():
        result["data"][key] = _pick(column, rows)
    return result


def _pick(column: Any, rows: Ints) -> Any:
    if not isinstance(column, np.ndarray):  # a list, or compact masks of either library
        return [column[row] for row in rows.tolist()] if isinstance(column, list) else column[rows]
    if not column.ndim:
        return column.copy()
    if column.flags.c_contiguous:  # `take` is several times as quick, but copies other arrays whole
        return column.take(rows, 0)
    return np.asanyarray(column[rows], order="C")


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
            result[name] = _join_field([getattr(part, name) for part in items], name, argument)
    for key in first.data:
        result["data"][key] = _join([per_row(part.data[key], len(part.xyxy)) for part in items])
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


def _join(columns: Sequence[Any]) -> Column:
    """Concatenate without changing a value. Masked entries stay masked."""
    if any(isinstance(column, list) for column in columns):
        return list(chain.from_iterable(columns))
    if all(type(column) is np.ndarray for column in columns):
        return join_exactly(columns)
    joined = join_exactly([np.ma.getdata(column) for column in columns])
    if any(map(np.ma.isMaskedArray, columns)):
        return np.ma.array(joined, mask=np.concatenate([*map(np.ma.getmaskarray, columns)]))
    return joined


def _join_field(columns: Sequence[Any], name: str, argument: str) -> Any:
    if name == "mask" and any(map(is_compact, columns)):
        if len(set(map(type, columns))) == 1:  # so supervision's are not converted
            return columns[0].merge(list(columns))
        return CompactMask.merge([CompactMask._read(column, name) for column in columns])
    joined = _join(columns)
    if isinstance(joined, np.ndarray) and joined.dtype == object:
        dtypes = sorted({str(column.dtype) for column in columns})
        if "object" not in dtypes:
            raise ValueError(
                f"`{argument}` holds `{name}` as {' and '.join(dtypes)}, and no dtype keeps "
                "all those values exact. Convert them to one dtype before merging."
            )
    return joined


# Comparing whatever users keep in `data` and `metadata`


def equal(a: Any, b: Any, equal_nan: bool = False) -> bool:
    """Compare by value, through dicts and ragged lists. A list may equal an array.

    Every object equals itself, even one that holds NaN.
    """
    if a is b:
        return True
    a, b = _plain(a), _plain(b)
    if type(a) is type(b) is np.ndarray and a.dtype.kind != "O" != b.dtype.kind:
        return _equal_arrays(a, b, equal_nan)
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(equal(a[key], b[key], equal_nan) for key in a)
    if is_compact(a) or is_compact(b):
        compact, other = (a, b) if is_compact(a) else (b, a)
        return bool(CompactMask._read(compact, "mask") == other)
    if _has_items(a) and _has_items(b):
        return len(a) == len(b) and all(equal(x, y, equal_nan) for x, y in zip(a, b, strict=True))
    if hasattr(a, "equals") or hasattr(b, "equals"):  # tables, whose labels count too
        return type(a) is type(b) and bool(a.equals(b))
    return _equal_objects(a, b, equal_nan)


def _plain(value: Any) -> Any:
    if type(value) in (np.ndarray, dict):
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
