"""Check boxes, corners, polygons and masks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from geomkit._arrays import Array, Bools, lengths_of
from geomkit._checks.containers import numbers, unmasked, unwrapped
from geomkit._checks.values import coordinates, finite, require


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
    elif values.shape[-2:] == (5, 2) or values.shape[1:] == (10,):
        meaning += ". If these are closed rings, drop the fifth point, which repeats the first"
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


def predictions(value: Any, name: str, *, reads_boxes: bool = True) -> Array:
    """Return `(N, 5)` or `(N, 6)` rows of box, score and perhaps class. The box is not checked."""
    if not reads_boxes and hasattr(value, "filled") and value.ndim == 2:  # they may be masked
        unmasked(value[:, 4:], name)
        value = value.filled(0)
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
        joined = np.concatenate(unwrapped(values, name))
        return polygon(joined, name), lengths_of(values)
    except (TypeError, ValueError):  # mixed layouts, or a fault that one of them should own
        parts = [polygon(value, f"{name}[{place}]") for place, value in enumerate(values)]
        return np.concatenate([np.empty((0, 2)), *parts]), lengths_of(parts)


def masks(value: object, name: str) -> Bools:
    """Return `(N, H, W)` bools; any value but 0 is foreground."""
    values = _pixels(value, name)
    if values.shape == (0,):
        values = values.reshape(0, 0, 0)
    if values.ndim != 3:
        raise ValueError(
            f"`{name}` has shape {values.shape}. Pass (N, H, W); for one mask, `mask[None]`."
        )
    return _foreground(values, name)


def mask(value: object, name: str) -> Bools:
    """Return `(H, W)` bools; any value but 0 is foreground."""
    values = _pixels(value, name)
    if values.ndim != 2:
        raise ValueError(f"`{name}` has shape {values.shape}. Pass one mask, shaped (H, W).")
    return _foreground(values, name)


def _pixels(value: object, name: str) -> Array:
    plain = value if type(value) is np.ndarray else unwrapped(value, name, pixels=True)
    return numbers(plain, name, "biuf")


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
