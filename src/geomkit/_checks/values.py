"""Check the numbers, classes and ids in arrays, and name the first row that fails."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from geomkit._arrays import Array, Bools, Ints, integer_dtype
from geomkit._checks.containers import array, numbers, unwrapped

# Areas are products of two lengths. Between these bounds they neither overflow nor vanish.
MAX_COORDINATE = 1e120
MIN_COORDINATE = 1e-120
# Up to here, float64 places an edge to a small fraction of a pixel, so polygons can be filled.
FARTHEST_PIXEL = 2.0**40
# A side this short counts as 0, so that dividing by it cannot overflow.
NO_LENGTH = 1e-160


def require(good: Bools, values: Array, name: str, problem: str) -> None:
    """Raise a `ValueError` for the first row of `values` where `good` is false."""
    if not good.all():
        row = int(np.argmin(good.reshape(len(good), -1).all(axis=1)))
        shown = f" ({values[row].tolist()})" if values[row].size <= 8 else ""
        raise ValueError(f"`{name}` row {row}{shown} {problem}")


def finite(values: Array, name: str) -> Array:
    """Return `values`, which must hold no NaN or infinity."""
    if values.dtype.kind == "f":
        require(np.isfinite(values), values, name, "is not finite. Fix or remove that row.")
    return values


def coordinates(values: Array, name: str) -> Array:
    """Return `values`, which must be finite and of a size that float64 can square."""
    if values.dtype.kind == "f" and values.size:
        peak = float(np.maximum.reduce(np.abs(values), axis=None))
        if not MIN_COORDINATE <= peak <= MAX_COORDINATE and peak != 0:
            finite(values, name)
            require(
                np.abs(values) < peak,
                values,
                name,
                f"has the largest coordinate, and its size is outside {MIN_COORDINATE:g} to "
                f"{MAX_COORDINATE:g}. Rescale the coordinates.",
            )
    return values


def vector(value: object, name: str, length: int) -> Array:
    """Return `(length,)` finite numbers."""
    values = numbers(value, name, "biuf")
    if values.shape != (length,):
        raise ValueError(f"`{name}` has shape {values.shape}. Pass one value a row: ({length},).")
    return finite(values, name)


def whole(values: Array, name: str) -> Array:
    """Return finite `values` as int64, if that loses nothing."""
    problem = "is not a whole number that fits int64. Round it first."
    if values.dtype.kind == "u":
        require(values <= np.uint64(2**63 - 1), values, name, problem)
    elif values.dtype.kind == "f":
        wide = values.astype(np.promote_types(values.dtype, np.float64))
        require((wide == np.trunc(wide)) & (np.abs(wide) < 2.0**63), values, name, problem)
    return values.astype(np.int64)


def same_length(first: int, first_name: str, second: int, second_name: str) -> None:
    """Raise a `ValueError` unless two arguments have as many rows."""
    if first != second:
        raise ValueError(
            f"`{first_name}` has {first} rows but `{second_name}` has {second}, so row "
            f"{min(first, second)} has no partner. Pass equally many."
        )


def narrowed(result: Array, dtype: np.dtype[Any], name: str) -> Array:
    """Return `result` in `dtype` if that is a narrower float, which it must fit."""
    if dtype.itemsize >= 8 or dtype.kind != "f":
        return result
    try:
        with np.errstate(over="raise", under="ignore"):
            return result.astype(dtype)
    except FloatingPointError:
        fits = np.abs(result) <= float(np.finfo(dtype).max)
        require(fits, result, name, f"is a result too large for {dtype}. Pass float64, or rescale.")
        raise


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
    if ids.dtype == object:  # large ints among floats, which float64 would round
        exact = np.array([int(item) for item in ids], np.int64)
        require(ids == exact, result, name, "is not a whole number. Round it first.")
        return exact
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
