"""Convert and transform boxes. Every function returns a new array, in the unit of its input."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks, _geometry
from geomkit._arrays import (
    BOX_CORNERS,
    Array,
    Floats,
    at_least_float32,
    corner_envelopes,
    ignoring_underflow,
)
from geomkit._geometry import BOXES, QUADS, wide_copy

__all__ = [
    "clip_boxes",
    "denormalize_boxes",
    "move_boxes",
    "move_oriented_boxes",
    "pad_boxes",
    "scale_boxes",
    "xcycarh_to_xyxy",
    "xcycwh_to_xyxy",
    "xywh_to_xyxy",
    "xyxy_to_polygons",
    "xyxy_to_xcycarh",
    "xyxy_to_xywh",
    "xyxyxyxy_to_xyxy",
]

# Arithmetic goes column by column: NumPy is slow along an axis of length 2 or 4.


def xywh_to_xyxy(xywh: ArrayLike) -> Array:
    """Convert `(N, 4)` rows of `(x1, y1, width, height)` to `(x1, y1, x2, y2)`.

    Floats keep their dtype; integers give int64.

    Raises:
        ValueError: For another shape, or a value that is not finite.

    Examples:
        >>> xywh_to_xyxy([[10, 20, 4, 2]]).tolist()
        [[10, 20, 14, 22]]
    """
    given = BOXES.check(xywh, "xywh")
    boxes = wide_copy(given, "xywh")
    x, y, width, height = boxes.T
    width += x
    height += y
    return _checks.narrowed(boxes, given.dtype, "xywh")


def xyxy_to_xywh(xyxy: ArrayLike) -> Array:
    """Convert `(N, 4)` rows of `(x1, y1, x2, y2)` to `(x1, y1, width, height)`.

    Floats keep their dtype; integers give int64.

    Raises:
        ValueError: For another shape, or a value that is not finite.

    Examples:
        >>> xyxy_to_xywh([[10, 20, 14, 22]]).tolist()
        [[10, 20, 4, 2]]
    """
    given = BOXES.check(xyxy, "xyxy")
    boxes = wide_copy(given, "xyxy")
    x1, y1, x2, y2 = boxes.T
    x2 -= x1
    y2 -= y1
    return _checks.narrowed(boxes, given.dtype, "xyxy")


@ignoring_underflow
def xcycwh_to_xyxy(xcycwh: ArrayLike) -> Array:
    """Convert `(N, 4)` rows of `(centre x, centre y, width, height)` to `(x1, y1, x2, y2)`.

    Floats keep their dtype; integers give float64.

    Raises:
        ValueError: For another shape, or a value that is not finite.

    Examples:
        >>> xcycwh_to_xyxy([[10, 20, 4, 3]]).tolist()
        [[8.0, 18.5, 12.0, 21.5]]
    """
    given = BOXES.check(xcycwh, "xcycwh")
    return _checks.narrowed(_around_centres(given.astype(np.float64)), given.dtype, "xcycwh")


@ignoring_underflow
def xcycarh_to_xyxy(xcycarh: ArrayLike) -> Floats:
    """Convert `(N, 4)` rows of `(centre x, centre y, width / height, height)` to float64 xyxy.

    It undoes `xyxy_to_xcycarh`, as for the state of a Kalman filter, unless the height was 0.

    Raises:
        ValueError: For another shape, or a value that is not finite.

    Examples:
        >>> xcycarh_to_xyxy([[3, 1, 3, 2]]).tolist()
        [[0.0, 0.0, 6.0, 2.0]]
    """
    boxes = BOXES.check(xcycarh, "xcycarh").astype(np.float64)
    boxes[:, 2] *= boxes[:, 3]
    return _around_centres(boxes)


def _around_centres(boxes: Floats) -> Floats:
    """Turn rows of centre and size into xyxy, in place."""
    x, y, width, height = boxes.T
    for centre, size in ((x, width), (y, height)):
        half = size * 0.5
        np.add(centre, half, out=size)
        centre -= half
    return boxes


@ignoring_underflow
def xyxy_to_xcycarh(xyxy: ArrayLike) -> Floats:
    """Convert `(N, 4)` xyxy rows to float64 `(centre x, centre y, width / height, height)`.

    The ratio is 0 where the height is.

    Raises:
        ValueError: For another shape, or a value that is not finite.

    Examples:
        >>> xyxy_to_xcycarh([[0, 0, 6, 2]]).tolist()
        [[3.0, 1.0, 3.0, 2.0]]
    """
    x1, y1, x2, y2 = BOXES.check(xyxy, "xyxy").astype(np.float64, copy=False).T
    result = np.zeros((len(x1), 4))
    x, y, ratio, height = result.T
    np.subtract(y2, y1, out=height)
    np.multiply(x1 + x2, 0.5, out=x)
    np.multiply(y1 + y2, 0.5, out=y)
    np.divide(x2 - x1, height, out=ratio, where=np.abs(height) > _checks.NO_LENGTH)
    return result


def xyxy_to_polygons(box: ArrayLike) -> Array:
    """Convert `(N, 4)` xyxy rows to `(N, 4, 2)` corners, clockwise from the top left.

    The dtype is kept.

    Raises:
        ValueError: For another shape, or a value that is not finite.

    Examples:
        >>> xyxy_to_polygons([[0, 0, 4, 2]]).tolist()
        [[[0, 0], [4, 0], [4, 2], [0, 2]]]
    """
    return BOXES.check(box, "box").take(BOX_CORNERS, axis=1)


def xyxyxyxy_to_xyxy(xyxyxyxy: ArrayLike) -> Array:
    """Return the `(N, 4)` xyxy envelopes of `(N, 4, 2)` or `(N, 8)` corners, in their dtype.

    Raises:
        ValueError: For another shape, or a value that is not finite.

    Examples:
        >>> xyxyxyxy_to_xyxy([[[1, 0], [2, 1], [1, 3], [0, 1]]]).tolist()
        [[0, 0, 2, 3]]
    """
    return corner_envelopes(QUADS.check(xyxyxyxy, "xyxyxyxy"))


def clip_boxes(xyxy: ArrayLike, resolution_wh: tuple[float, float]) -> Array:
    """Clip `(N, 4)` xyxy rows to an image of `(width, height)`. The dtype is kept.

    Raises:
        ValueError: For another shape, a value that is not finite, or a negative resolution.

    Examples:
        >>> clip_boxes([[-5, 2, 50, 8]], (20, 10)).tolist()
        [[0, 2, 20, 8]]
    """
    boxes = np.maximum(BOXES.check(xyxy, "xyxy"), 0)
    is_float = boxes.dtype.kind == "f"
    largest = float(np.finfo(boxes.dtype).max) if is_float else np.iinfo(boxes.dtype).max
    x1, y1, x2, y2 = boxes.T
    for sides, size in zip(((x1, x2), (y1, y2)), _checks.resolution(resolution_wh), strict=True):
        limit = np.array(min(size, largest), boxes.dtype)
        for side in sides:
            np.minimum(side, limit, out=side)
    return boxes


def pad_boxes(xyxy: ArrayLike, px: float, py: float | None = None) -> Array:
    """Grow `(N, 4)` xyxy rows by `px` left and right, and by `py` (or `px`) above and below.

    Negative padding shrinks. Floats keep their dtype; integers give int64 and truncate the padding.

    Raises:
        ValueError: For another shape, or a value that is not finite.

    Examples:
        >>> pad_boxes([[10, 10, 20, 20]], 2, 1).tolist()
        [[8, 9, 22, 21]]
    """
    given = BOXES.check(xyxy, "xyxy")
    boxes = wide_copy(given, "xyxy")
    limit = _checks.MAX_COORDINATE if boxes.dtype.kind == "f" else 2.0**61
    across = _checks.number(px, "px", -limit, limit)
    down = across if py is None else _checks.number(py, "py", -limit, limit)
    boxes += np.array([-across, -down, across, down]).astype(boxes.dtype)
    return _checks.narrowed(boxes, given.dtype, "xyxy")


@ignoring_underflow
def scale_boxes(xyxy: ArrayLike, factor: float) -> Array:
    """Scale `(N, 4)` xyxy rows about their own centres.

    Floats keep their dtype; integers give float64.

    Raises:
        ValueError: For another shape, or a value that is not finite.

    Examples:
        >>> scale_boxes([[10, 10, 20, 14]], 2).tolist()
        [[5.0, 8.0, 25.0, 16.0]]
    """
    given = BOXES.check(xyxy, "xyxy")
    boxes = given.astype(np.float64)
    half_factor = _checks.length(factor, "factor") / 2
    x1, y1, x2, y2 = boxes.T
    for low, high in ((x1, x2), (y1, y2)):
        centre, half = (low + high) * 0.5, (high - low) * half_factor
        np.subtract(centre, half, out=low)
        np.add(centre, half, out=high)
    return _checks.narrowed(boxes, given.dtype, "xyxy")


@ignoring_underflow
def denormalize_boxes(
    xyxy: ArrayLike, resolution_wh: tuple[float, float], normalization_factor: float = 1.0
) -> Array:
    """Convert `(N, 4)` xyxy rows that run from 0 to `normalization_factor` into pixels.

    Floats keep their dtype, but float16 gives float32; integers give float64.

    Raises:
        ValueError: For another shape, a value that is not finite, or a factor not above 0.

    Examples:
        >>> denormalize_boxes([[0, 0.5, 0.25, 1]], (640, 480)).tolist()
        [[0.0, 240.0, 160.0, 480.0]]
    """
    given = BOXES.check(xyxy, "xyxy")
    factor = _checks.number(normalization_factor, "normalization_factor", 1e-60, 1e60)
    width, height = _checks.resolution(resolution_wh)
    scale = np.array((width / factor, height / factor) * 2)
    boxes = np.ascontiguousarray(given, np.float64) * scale
    return _checks.narrowed(boxes, at_least_float32(given.dtype), "xyxy")


def move_boxes(xyxy: ArrayLike, offset: ArrayLike) -> Array:
    """Add `(dx, dy)` to `(N, 4)` xyxy rows.

    Integers with an integer offset give int64. Otherwise the dtype holds both arguments, so
    float32 boxes with Python numbers give float64.

    Raises:
        ValueError: For other shapes, or a value that is not finite.

    Examples:
        >>> move_boxes([[0, 0, 4, 2]], (10, 20)).tolist()
        [[10, 20, 14, 22]]
    """
    return BOXES.move(xyxy, _geometry.offset(offset))


def move_oriented_boxes(xyxyxyxy: ArrayLike, offset: ArrayLike) -> Array:
    """Add `(dx, dy)` to `(N, 4, 2)` or `(N, 8)` corners. Dtypes are as for `move_boxes`.

    Raises:
        ValueError: For other shapes, or a value that is not finite.

    Examples:
        >>> move_oriented_boxes([[1, 0, 2, 1, 1, 2, 0, 1]], (10, 20)).tolist()
        [[11, 20, 12, 21, 11, 22, 10, 21]]
    """
    return QUADS.move(xyxyxyxy, _geometry.offset(offset))
