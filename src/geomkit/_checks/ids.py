"""Check classes and other ids, without rounding any."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from geomkit._arrays import Array, Ints, integer_dtype
from geomkit._checks.reading import array, numbers, unwrapped
from geomkit._checks.values import require, vector, whole


def labels(value: object, name: str) -> Array:
    """Return classes or ids as an array that keeps each value exactly, if need be as objects."""
    values = array(value, name)
    if values.ndim != 1 or not (values.dtype == object or _may_be_changed(value, values)):
        return values
    items = [
        item.item() if isinstance(item, np.generic | np.ndarray) and not item.ndim else item
        for item in unwrapped(value, name)
    ]
    if items and all(isinstance(item, int) for item in items):
        return np.array(items, integer_dtype(min(items), max(items)))
    if values.dtype == object:
        return values
    is_exact = all(a == b or a != a for a, b in zip(items, values.tolist(), strict=True))
    return values if is_exact else np.array(items, dtype=object)


def _may_be_changed(value: object, values: Array) -> bool:
    """NumPy turns `[0, "a"]` into text and `[2**63, 1]` into floats."""
    if not isinstance(value, list | tuple) or values.dtype.kind not in "fU":
        return False
    return set(map(type, value)) not in ({float}, {str})


def classes(value: object, name: str, length: int) -> Array:
    """Return `(length,)` labels that are all text, or all finite numbers."""
    values = labels(value, name)
    if values.dtype.kind in "UTO" and values.shape == (length,):
        if values.dtype.kind == "U" or all(is_text := [isinstance(x, str) for x in values]):
            return values
        if any(is_text):
            raise TypeError(
                f"`{name}` mixes text with other values, as in rows 0 and "
                f"{is_text.index(not is_text[0])}. Use all text or all numbers."
            )
    rounded = vector(values, name, length)
    return values if values.dtype == object and (rounded != values).any() else rounded


def whole_ids(ids: Array, name: str) -> Ints:
    """Return checked `classes` as int64, if that changes none."""
    result = whole(numbers(ids, name, "biuf"), name)
    if ids.dtype == object:  # large ints among floats, which were read by way of float64
        require(ids == result, result, name, "cannot be read exactly. Pass them all as ints.")
    return result


def comparable(first: Array, second: Array, names: str) -> None:
    """Raise a `TypeError` if one array of labels holds numbers and the other text."""
    if len(first) and len(second) and isinstance(first[0], str) != isinstance(second[0], str):
        raise TypeError(f"{names} mix numbers and text in `class_id`. Use one kind for both.")


def class_mapping(value: object) -> dict[int, int]:
    """Return a copy of `class_mapping`."""
    if not isinstance(value, Mapping):
        raise TypeError("`class_mapping` must be a dict from old class ids to new ones.")
    new_ids = whole_ids(classes(list(value.values()), "class_mapping", len(value)), "class_mapping")
    return dict(zip(value, new_ids.tolist(), strict=True))
