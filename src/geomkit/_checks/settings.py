"""Check the arguments that hold for a whole call: numbers, flags and sizes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np

from geomkit._arrays import Array
from geomkit._checks.containers import numbers, unwrapped
from geomkit._checks.values import MAX_COORDINATE, coordinates, require

# 46,000 x 46,000: 16 GiB as a float64 matrix, and the most that OpenCV can index in an image.
MAX_CELLS = 2**31 - 1
# 16 GiB of bool: 2,000 masks of a 4K frame.
MAX_STACK_PIXELS = 2**34
# For compact masks. Positions stay below 2**40, so that millions of masks fit on one int64 line.
MAX_SIDE = 1_000_000
_TRUE_WORDS = ("1", "true", "t", "yes", "y", "on", "enable", "enabled")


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
    """Return the truth of `value`.

    To Python any text but `""` is true. So other text is refused unless it means true: `"false"`
    does not, and `"IOS"` is an option in the wrong place.
    """
    if type(value) is bool:
        return value
    text = value.value if isinstance(value, Enum) else value
    if isinstance(text, np.ndarray) and text.size == 1:
        text = text.item()
    if isinstance(text, bytes):
        text = text.decode("latin-1")
    if not isinstance(text, str) or not text or text.strip().lower() in (*_TRUE_WORDS, name):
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
    dense_masks(count, height, width, "`resolution_wh`")
    return height, width


def dense_masks(count: int, height: int, width: int, asker: str = "A dense copy") -> None:
    """Raise a `ValueError` if so many masks of this size are past the limit."""
    if max(width, 1) * max(height, 1) > MAX_CELLS or count * width * height > MAX_STACK_PIXELS:
        raise ValueError(
            f"{asker} asks for {count:,} x {width:,} x {height:,} pixels; the limits are "
            f"{MAX_CELLS:,} a mask and {MAX_STACK_PIXELS:,} in all. Work in tiles, or keep the "
            "shapes as compact masks, polygons or boxes."
        )


def image_shape(value: object, name: str) -> tuple[int, int]:
    """Return the `(height, width)` of a canvas for compact masks."""
    if type(value) is tuple and len(value) == 2 and type(value[0]) is type(value[1]) is int:
        height, width = value
    else:
        height, width = pair(value, name, "(height, width)").tolist()
    if not (0 <= height <= MAX_SIDE and 0 <= width <= MAX_SIDE) or height % 1 or width % 1:
        raise ValueError(f"`{name}` is {value}. Pass whole numbers from 0 to {MAX_SIDE:,}.")
    return int(height), int(width)


def pixel_shift(value: object, name: str) -> int:
    """Return a whole number of pixels. One that would leave any canvas is shortened, and does."""
    shift = length(value, name)
    if shift % 1:
        raise ValueError(f"`{name}` is {shift}, but masks move by whole pixels. Round it.")
    return int(min(max(shift, -MAX_SIDE), MAX_SIDE))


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
    items = []
    if isinstance(value, Iterable) and getattr(value, "ndim", None) != 0:
        items = list(unwrapped(value, "max_detection_thresholds"))
    given = items[:2] if len(items) == 3 and items[2] is None else items
    are_ints = all(isinstance(cap, int | np.integer) and not isinstance(cap, bool) for cap in given)
    if len(items) != 3 or not are_ints or any(a >= b for a, b in pairwise([0, *given])):
        raise ValueError(
            f"`max_detection_thresholds` is {value!r}. Pass three rising positive ints, such as "
            "(1, 10, 100). The last may be None, for no cap."
        )
    return int(items[0]), int(items[1]), None if items[2] is None else int(items[2])


def optional(module: str, purpose: str, package: str | None = None) -> Any:
    """Import an optional dependency, or say that `purpose` needs it and what to install."""
    try:
        return import_module(module)
    except ImportError as error:
        package = package or module.partition(".")[0]
        raise ImportError(
            f"{purpose} needs {package}. Install it with `pip install {package}`."
        ) from error
