"""Turn what users pass into valid arrays and numbers, or say what is wrong.

Arrays come back with their own dtype and without a copy, so callers must not write to them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from geomkit._arrays import Array, Bools

# Areas are products of two lengths. Between these bounds they neither overflow nor vanish.
MAX_COORDINATE = 1e120
MIN_COORDINATE = 1e-120
# A side this short counts as 0, so that dividing by it cannot overflow.
NO_LENGTH = 1e-160
# 46,000 x 46,000: 16 GiB as a float64 matrix, and the most that OpenCV can index in an image.
MAX_CELLS = 2**31 - 1
# 16 GiB of bool: 2,000 masks of a 4K frame.
MAX_STACK_PIXELS = 2**34


def array(value: object, name: str) -> Array:
    """Return `value` as an array of any dtype."""
    try:
        return np.asarray(value)
    except ValueError:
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


def numbers(value: object, name: str, kinds: str = "iuf") -> Array:
    """Return `value` as an array whose dtype is of one of these `kinds`."""
    result = array(value, name)
    if result.dtype.kind in kinds:
        return result
    if result.dtype == object and all(isinstance(item, Real) for item in result.flat):
        return result.astype(np.float64)
    raise TypeError(
        f"`{name}` must hold real numbers, but got {type(value).__name__} of dtype "
        f"{result.dtype}. Pass a numeric array or a nested list of numbers."
    )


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


def _rows(values: Array, name: str, shapes: Sequence[tuple[int, ...]], meaning: str) -> Array:
    """Return `values`, whose rows must have one of these `shapes`."""
    if values.shape[1:] in shapes:
        return values
    if values.shape == (0,):
        return values.reshape(0, *shapes[0])
    wanted = " or ".join(f"(N, {', '.join(map(str, shape))})" for shape in shapes)
    hint = " Wrap a single row in a list." if values.shape in shapes else ""
    raise ValueError(f"`{name}` has shape {values.shape}. Pass {wanted}: {meaning}.{hint}")


def boxes(value: object, name: str) -> Array:
    """Return `(N, 4)` coordinates."""
    return coordinates(_rows(numbers(value, name), name, [(4,)], "one box a row"), name)


def box(value: object, name: str) -> Array:
    """Return one box as `(1, 4)` coordinates."""
    values = numbers(value, name)
    if values.shape != (4,):
        raise ValueError(f"`{name}` has shape {values.shape}. Pass one box, (x1, y1, x2, y2).")
    return coordinates(values[None], name)


def corners(value: object, name: str) -> Array:
    """Return `(N, 4, 2)` coordinates, from that shape or `(N, 8)`."""
    values = numbers(value, name)
    if values.shape[1:] == (4, 2):
        return coordinates(values, name)
    meaning = "four corners a row"
    if values.shape[1:] == (5,):
        meaning += ". Convert (cx, cy, w, h, angle) rows with `cxcywhr_to_xyxyxyxy`"
    return coordinates(_rows(values, name, [(4, 2), (8,)], meaning).reshape(-1, 4, 2), name)


def angled_boxes(value: object, name: str) -> Array:
    """Return `(N, 5)` rows of centre, size and angle."""
    values = _rows(numbers(value, name), name, [(5,)], "rows of (cx, cy, w, h, angle)")
    coordinates(values, name)
    require(
        values[:, 2:4] >= 0,
        values,
        name,
        "has a negative size. Check that the columns are (cx, cy, w, h, angle).",
    )
    return values


def predictions(value: object, name: str) -> Array:
    """Return `(N, 5)` or `(N, 6)` rows of box, score and perhaps class. The box is not checked."""
    meaning = "rows of (x1, y1, x2, y2, score) and an optional class"
    rows = _rows(numbers(value, name), name, [(5,), (6,)], meaning)
    require(np.isfinite(rows[:, 4:]), rows, name, "is not finite. Fix or remove that row.")
    return rows


def segment(value: object, name: str) -> Array:
    """Return exactly `(K, 2)` numbers, whose values are not checked."""
    values = numbers(value, name)
    if values.shape[1:] != (2,):
        raise ValueError(
            f"`{name}` has shape {values.shape}. Pass (K, 2), one (x, y) a row; "
            "`np.reshape(points, (-1, 2))` converts a flat list or an OpenCV contour."
        )
    return values


def polygon(value: object, name: str) -> Array:
    """Return `(K, 2)` coordinates, also from `[]` or OpenCV's `(K, 1, 2)`."""
    values = numbers(value, name)
    if values.shape[1:] != (2,):
        reshapes = values.shape[1:] == (1, 2) or values.shape == (0,)
        values = segment(values.reshape(-1, 2) if reshapes else values, name)
    return coordinates(values, name)


def polygons(values: list[Any], name: str) -> tuple[Array, Array]:
    """Return the `(K, 2)` coordinates of many polygons in one array, and the length of each."""
    try:
        return polygon(np.concatenate(values), name), np.fromiter(map(len, values), np.int64)
    except (TypeError, ValueError):  # mixed layouts, or a fault that one of them should own
        parts = [polygon(value, f"{name}[{place}]") for place, value in enumerate(values)]
        return np.concatenate([np.empty((0, 2)), *parts]), np.fromiter(map(len, parts), np.int64)


def sequence(value: object, name: str, of: str) -> list[Any]:
    """Return the items of a list, tuple or other iterable."""
    if not isinstance(value, Iterable) or isinstance(value, str | bytes | Mapping):
        raise TypeError(f"`{name}` is of type {type(value).__name__}. Pass a list of {of}.")
    return list(value)


def vector(value: object, name: str, length: int) -> Array:
    """Return `(length,)` finite numbers."""
    values = numbers(value, name, "biuf")
    if values.shape != (length,):
        raise ValueError(f"`{name}` has shape {values.shape}. Pass one value a row: ({length},).")
    return finite(values, name)


def whole(values: Array, name: str) -> Array:
    """Return finite `values` as int64, if that loses nothing."""
    if values.dtype.kind in "fu":
        wide = values.astype(np.float64)
        fits = (wide == np.trunc(wide)) & (np.abs(wide) < 2.0**63)
        require(fits, values, name, "is not a whole number that fits int64. Round it first.")
    return values.astype(np.int64)


def same_length(first: int, first_name: str, second: int, second_name: str) -> None:
    """Raise a `ValueError` unless two arguments have as many rows."""
    if first != second:
        raise ValueError(
            f"`{first_name}` has {first} rows but `{second_name}` has {second}, so row "
            f"{min(first, second)} has no partner. Pass equally many."
        )


def comparable(first: Array, second: Array, names: str) -> None:
    """Raise a `TypeError` if one array of labels holds numbers and the other text."""
    if len(first) and len(second) and (first.dtype.kind in "UO") != (second.dtype.kind in "UO"):
        raise TypeError(f"{names} mix numbers and text in `class_id`. Use one kind for both.")


def narrowed(result: Array, dtype: np.dtype[Any], name: str) -> Array:
    """Return `result` in `dtype` if that is a narrower float, which it must fit."""
    if dtype.kind != "f" or dtype.itemsize >= 8:
        return result
    fits = np.abs(result) <= float(np.finfo(dtype).max)
    require(fits, result, name, f"is a result too large for {dtype}. Pass float64, or rescale.")
    return result.astype(dtype)


def masks(value: object, name: str) -> Bools:
    """Return `(N, H, W)` bools; any value but 0 is foreground."""
    values = numbers(value, name, "biuf")
    if values.shape == (0,):
        values = values.reshape(0, 0, 0)
    if values.ndim != 3:
        raise ValueError(
            f"`{name}` has shape {values.shape}. Pass (N, H, W); for one mask, `mask[None]`."
        )
    return _foreground(values, name)


def mask(value: object, name: str) -> Bools:
    """Return `(H, W)` bools; any value but 0 is foreground."""
    values = numbers(value, name, "biuf")
    if values.ndim != 2:
        raise ValueError(f"`{name}` has shape {values.shape}. Pass one mask, shaped (H, W).")
    return _foreground(values, name)


def _foreground(values: Array, name: str) -> Bools:
    if values.dtype.kind == "f":
        # Probabilities and logits are non-zero nearly everywhere: all would be foreground.
        require(
            (finite(values, name) == np.trunc(values)),
            values,
            name,
            "holds fractions, but a mask is on or off. Threshold it first, as in `mask > 0.5`.",
        )
    return values.astype(bool, copy=False)


def same_canvas(first: Sequence[int], second: Sequence[int], names: str) -> None:
    """Raise a `ValueError` unless two `(N, H, W)` shapes agree in H and W. `[]` fits any."""
    if first[1:] != second[1:] and any(first) and any(second):
        raise ValueError(
            f"{names} hold masks of different sizes, {first[1:]} and {second[1:]}. "
            "Put them on one canvas, for example with `move_masks`."
        )


def number(value: object, name: str, low: float = -math.inf, high: float = math.inf) -> float:
    """Return one number from `low` to `high`, both included. NaN never passes."""
    if type(value) is int and abs(value) < 2**53:
        value = float(value)
    elif type(value) is not float:
        values = numbers(value, name)
        if values.ndim:
            raise TypeError(f"`{name}` has shape {values.shape}. Pass a single number.")
        value = float(values)
    if not low <= value <= high:
        raise ValueError(f"`{name}` is {value}. Pass a number from {low:g} to {high:g}.")
    return value


def length(value: object, name: str) -> float:
    """Return one number of either sign that is no larger than a coordinate may be."""
    return number(value, name, -MAX_COORDINATE, MAX_COORDINATE)


def positive(value: object, name: str) -> float:
    """Return one finite number above 0."""
    result = number(value, name)
    if not 0 < result < math.inf:
        raise ValueError(f"`{name}` is {result}. Pass a finite number above 0.")
    return result


def flag(value: object, name: str) -> bool:
    """Return the truth of `value`. Text is refused: it is an option in the wrong place."""
    if type(value) is bool:
        return value
    # Options such as `OverlapMetric.IOS` are text under another name, and always true.
    text = value.value if isinstance(value, Enum) else value
    is_text_array = isinstance(text, np.ndarray) and text.dtype.kind in "SUT"
    if not is_text_array and not isinstance(text, str | bytes):
        with suppress(TypeError, ValueError, RuntimeError):  # as for an array of several values
            return bool(value)
    raise TypeError(
        f"`{name}` is {value!r}. Pass True or False, and check the order of the arguments."
    )


def choice(value: object, name: str, allowed: tuple[object, ...]) -> None:
    """Raise a `ValueError` unless `value` is one of `allowed`."""
    if not isinstance(value, (str, int, np.integer)) or value not in allowed:
        raise ValueError(f"`{name}` is {value!r}. Pass one of {allowed}.")


def pair(value: object, name: str, meaning: str) -> Array:
    """Return two finite numbers, shaped `(2,)`."""
    values = numbers(value, name)
    if values.size != 2:
        raise ValueError(f"`{name}` has shape {values.shape}. Pass two numbers, {meaning}.")
    return coordinates(values.reshape(2), name)


def resolution(value: object) -> tuple[float, float]:
    """Return `resolution_wh` as two numbers that are not negative."""
    if type(value) is tuple and len(value) == 2 and type(value[0]) is type(value[1]) is int:
        width, height = value
    else:
        width, height = pair(value, "resolution_wh", "(width, height)").tolist()
    if not (0 <= width <= MAX_COORDINATE and 0 <= height <= MAX_COORDINATE):
        raise ValueError(f"`resolution_wh` is {value}. Pass (width, height), neither below 0.")
    return width, height


def canvas(value: object, count: int = 1) -> tuple[int, int]:
    """Return `(height, width)` from `resolution_wh`, if `count` such masks can be built."""
    width, height = resolution(value)
    if width % 1 or height % 1:
        raise ValueError(f"`resolution_wh` is {value}. Pass whole numbers of pixels.")
    width, height = int(width), int(height)
    if max(width, 1) * max(height, 1) > MAX_CELLS or count * width * height > MAX_STACK_PIXELS:
        raise ValueError(
            f"`resolution_wh` asks for {count:,} x {width:,} x {height:,} pixels; the limits are "
            f"{MAX_CELLS:,} a mask and {MAX_STACK_PIXELS:,} in all. Work in tiles, or keep the "
            "shapes as polygons or boxes."
        )
    return height, width


def dense_size(rows: int, columns: int, names: str, way_out: str) -> None:
    """Raise a `ValueError` if a matrix of this size is past the limit."""
    if rows * columns > MAX_CELLS:
        raise ValueError(
            f"{names} would make a {rows:,} x {columns:,} matrix; the limit is {MAX_CELLS:,} "
            f"cells. Use {way_out}."
        )


def thresholds(value: object) -> Array:
    """Return `iou_thresholds` as a new float64 array."""
    values = np.atleast_1d(numbers(value, "iou_thresholds")).astype(np.float64)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"`iou_thresholds` has shape {values.shape}. Pass a list such as [0.5].")
    require((values >= 0) & (values <= 1), values, "iou_thresholds", "must be from 0 to 1.")
    return values


def caps(value: object) -> tuple[int, int, int | None]:
    """Return `max_detection_thresholds`."""
    items = list(value) if isinstance(value, Iterable) else []
    given = items[:2] if len(items) == 3 and items[2] is None else items
    are_ints = all(isinstance(cap, int | np.integer) and not isinstance(cap, bool) for cap in given)
    if len(items) != 3 or not are_ints or any(a >= b for a, b in pairwise([0, *given])):
        raise ValueError(
            f"`max_detection_thresholds` is {value!r}. Pass three rising positive ints, such as "
            "(1, 10, 100). The last may be None, for no cap."
        )
    return int(items[0]), int(items[1]), None if items[2] is None else int(items[2])


def class_mapping(value: object) -> dict[int, int]:
    """Return a copy of `class_mapping`."""
    if not isinstance(value, Mapping):
        raise TypeError("`class_mapping` must be a dict from old class ids to new ones.")
    new_ids = whole(vector(list(value.values()), "class_mapping", len(value)), "class_mapping")
    return dict(zip(value, new_ids.tolist(), strict=True))
