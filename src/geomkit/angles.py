"""Convert between rotated boxes given by an angle and by their corners."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks, _inputs
from geomkit._arrays import Floats

__all__ = ["cxcywhr_to_xyxyxyxy", "xyxyxyxy_to_cxcywhr"]

# Every side of a quad's convex hull is among these, whatever the order of its corners.
_FROM, _TO = np.array([0, 1, 2, 3, 0, 1]), np.array([1, 2, 3, 0, 2, 3])
# Areas and angles this close count as equal, so that rounding does not choose the width.
_TIE = 1e-12
_BOXES_PER_CHUNK = 2048


def cxcywhr_to_xyxyxyxy(
    boxes: ArrayLike, *, degrees: bool = False, clockwise: bool = True
) -> Floats:
    """Return the four corners of each rotated box.

    Args:
        boxes: `(N, 5)` rows of `(centre x, centre y, width, height, angle)`. x and y must be in
            one unit, so scale normalised boxes to pixels first.
        degrees: Whether the angle is in degrees, not radians.
        clockwise: Whether a positive angle turns clockwise on screen, with y down.

    Returns:
        `(N, 4, 2)` float64, clockwise on screen from the corner that is top left at angle 0.

    Raises:
        ValueError: For another shape, a value that is not finite, or a negative size.

    Examples:
        A quarter turn takes the top left corner to the top right:

        >>> cxcywhr_to_xyxyxyxy([[5, 5, 6, 2, 90]], degrees=True).round(9).tolist()
        [[[6.0, 2.0], [6.0, 8.0], [4.0, 8.0], [4.0, 2.0]]]
    """
    degrees, clockwise = _checks.flag(degrees, "degrees"), _checks.flag(clockwise, "clockwise")
    cx, cy, width, height, angle = _checks.angled_boxes(boxes, "boxes").astype(np.float64).T
    corners = np.empty((len(cx), 4, 2))
    with np.errstate(under="ignore"):
        if degrees:
            angle = np.radians(np.fmod(angle, 360))
        cos, sin = np.cos(angle) / 2, np.sin(angle if clockwise else -angle) / 2
        halves = [(cx, width * cos, -height * sin), (cy, width * sin, height * cos)]
    for axis, (centre, along, across) in enumerate(halves):
        falling, rising = along + across, along - across
        corners[:, 0, axis], corners[:, 1, axis] = centre - falling, centre + rising
        corners[:, 2, axis], corners[:, 3, axis] = centre + falling, centre - rising
    return corners


def xyxyxyxy_to_cxcywhr(
    corners: ArrayLike, *, degrees: bool = False, clockwise: bool = True
) -> Floats:
    """Return the smallest rectangle around each quad, as centre, size and angle.

    The angle is from -45 degrees up to, but not including, 45: the width is the side that is
    nearer to horizontal, whether or not it is the longer one. A single point has angle 0.

    Args:
        corners: `(N, 4, 2)` or `(N, 8)`, in any order, with x and y in one unit.
        degrees: Whether to give the angle in degrees, not radians.
        clockwise: Whether a positive angle turns clockwise on screen, with y down.

    Returns:
        `(N, 5)` float64 rows of `(centre x, centre y, width, height, angle)`.

    Raises:
        ValueError: For another shape, or a value that is not finite.

    Examples:
        >>> xyxyxyxy_to_cxcywhr([[0, 0, 8, 6, 5, 10, -3, 4]], degrees=True).round(2).tolist()
        [[2.5, 5.0, 10.0, 5.0, 36.87]]
    """
    degrees, clockwise = _checks.flag(degrees, "degrees"), _checks.flag(clockwise, "clockwise")
    points = _inputs.corners(corners, "corners")
    boxes = np.empty((len(points), 5))
    with np.errstate(under="ignore"):
        for start in range(0, len(points), _BOXES_PER_CHUNK):
            part = slice(start, start + _BOXES_PER_CHUNK)
            boxes[part] = _smallest_rectangles(np.array(points[part].T, np.float64, order="C")).T

        angle = boxes[:, 4] if clockwise else -boxes[:, 4]
        angle, quarter = (np.degrees(angle), 90.0) if degrees else (angle, np.pi / 2)
        turns = np.floor(angle / quarter + (0.5 + _TIE))
    boxes[:, 4] = np.clip(angle - turns * quarter, -quarter / 2, np.nextafter(quarter / 2, 0))
    swapped = turns % 2 == 1
    boxes[swapped, 2:4] = boxes[swapped, 3:1:-1]
    return boxes


def _smallest_rectangles(points: Floats) -> Floats:
    """Map `(2, 4, N)` to `(5, N)`. The smallest rectangle lies along a side of the hull."""
    origin = points[:, 0]
    x, y = points - origin[:, None]
    dx, dy = x[_TO] - x[_FROM], y[_TO] - y[_FROM]
    dx[(dx == 0) & (dy == 0)] = 1.0  # a repeated corner
    length = np.hypot(dx, dy)
    cos, sin = dx / length, dy / length
    u = x[:, None] * cos + y[:, None] * sin  # (corner, direction, quad)
    v = y[:, None] * cos - x[:, None] * sin
    u0, u1, v0, v1 = u.min(axis=0), u.max(axis=0), v.min(axis=0), v.max(axis=0)
    area = (u1 - u0) * (v1 - v0)
    best = (area <= area.min(axis=0) * (1 + _TIE)).argmax(axis=0), np.arange(len(origin[0]))

    cos, sin, u0, u1, v0, v1 = (values[best] for values in (cos, sin, u0, u1, v0, v1))
    u, v = (u0 + u1) / 2, (v0 + v1) / 2
    cx, cy = origin[0] + (u * cos - v * sin), origin[1] + (u * sin + v * cos)
    return np.array([cx, cy, u1 - u0, v1 - v0, np.arctan2(sin, cos)])
