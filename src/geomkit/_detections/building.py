"""Build the fields of `Detections` from what models return, or under other class names."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from geomkit import _checks
from geomkit._arrays import Array
from geomkit._detections import fields
from geomkit._detections.fields import Column, DetectionsLike, Fields
from geomkit.config import CLASS_NAME_DATA_FIELD


def ids(value: object, name: str) -> Array | None:
    """Return classes or identities. Floats, as in a model's one array of results, become int64."""
    if value is None:
        return None
    values = _checks.labels(value, name)
    return _checks.whole(values, name) if values.dtype.kind == "f" and values.ndim else values


def column(key: str, value: Any) -> Column:
    """Return a list, array or tensor as an array. A list stays one if it is ragged or masked."""
    if isinstance(value, list):
        with suppress(ValueError):
            return _checks.labels(value, f"data[{key!r}]")
        return value
    if isinstance(value, np.ndarray) or _checks.is_tensor(value):
        return _checks.array(value, f"data[{key!r}]")
    raise TypeError(f"`value` for {key!r} must be a list or an array, one entry a row.")


def columns(data: object) -> Fields:
    """Return a copy of `data` in which tuples are lists, and tensors and the like are arrays."""
    result = {} if data is None else dict(fields.check_dict(data, "data"))
    for key, value in result.items():
        if isinstance(value, tuple):
            result[key] = list(value)
        elif hasattr(value, "__array__") and not isinstance(value, np.ndarray):
            result[key] = _checks.array(value, f"data[{key!r}]")
    return result


def remapped_fields(detections: DetectionsLike, classes: object, renames: object) -> Fields:
    """Return the rows whose class name, once renamed, is in `classes`, numbered as there."""
    id_of = _ids_by_name(classes)
    renames = _checked_renames({} if renames is None else renames, id_of)
    names = [renames.get(name, name) for name in _class_names(detections)]
    class_id = np.array([id_of.get(name, -1) for name in names], dtype=np.int64)
    rows = (class_id >= 0).nonzero()[0]
    result = fields.select(detections, rows)
    result["class_id"] = class_id[rows]
    result["data"][CLASS_NAME_DATA_FIELD] = np.array(names, dtype=str)[rows]
    return result


def _ids_by_name(classes: object) -> dict[str, int]:
    names = list(classes) if isinstance(classes, Mapping) else classes
    id_of: dict[str, int] = {}
    for place, name in enumerate(_checks.sequence(names, "classes", "class names")):
        if not isinstance(name, str):
            raise TypeError(f"`classes` item {place} is {name!r}. Pass class names, as text.")
        if id_of.setdefault(name, place) != place:
            raise ValueError(f"`classes` item {place} repeats {name!r}. List each name once.")
    return id_of


def _checked_renames(renames: object, id_of: Mapping[str, int]) -> Mapping[str, Any]:
    renames = fields.check_dict(renames, "class_name_mapping")
    for old, new in renames.items():
        if not isinstance(old, str):
            raise TypeError(f"`class_name_mapping` has the key {old!r}. Use class names, not ids.")
        if not isinstance(new, str) or new not in id_of:
            raise ValueError(
                f"`class_name_mapping` turns {old!r} into {new!r}, which `classes` lacks. Add it."
            )
    return renames


def _class_names(detections: DetectionsLike) -> list[str]:
    label, count = f"detections.data[{CLASS_NAME_DATA_FIELD!r}]", len(detections.xyxy)
    if CLASS_NAME_DATA_FIELD not in detections.data:
        raise ValueError(f"`{label}` is missing. Give each row its class name.")
    names = _checks.array(fields.per_row(detections.data[CLASS_NAME_DATA_FIELD], count), label)
    if names.shape not in ((count,), (count, 1)):
        raise ValueError(f"`{label}` has shape {names.shape}. Pass one name a row: ({count},).")
    as_text: list[str] = (names if names.dtype.kind == "T" else names.astype(str)).ravel().tolist()
    return as_text
