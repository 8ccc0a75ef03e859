"""The crops of compact masks, as the windows of `runs.py`: read them, and keep them on a canvas."""

from __future__ import annotations

import numpy as np

from geomkit import _checks
from geomkit._arrays import Ints


def pairs(value: object, name: str, count: int, counted: str) -> Ints:
    """Return `(count, 2)` whole numbers, one row for each item of the argument `counted`."""
    values = _checks.whole(_checks.polygon(value, name), name)
    _checks.same_length(count, counted, len(values), name)
    return values


def at(corners: Ints, sizes: Ints, name: str, height: int, width: int) -> Ints:
    """Return the windows with these `(x, y)` and `(height, width)`, which must be on the canvas."""
    _checks.require(sizes > 0, sizes, name, "has no pixels. Give each crop at least one.")
    fits = (corners >= 0) & (corners <= np.array([width, height]) - sizes[:, ::-1])
    problem = f"puts its crop off the canvas, {(height, width)}. Check that the rows are (x, y)."
    _checks.require(fits, corners, "offsets", problem)
    problem = f"is a crop of over {_checks.MAX_CELLS:,} pixels. Make it tighter."
    _checks.require(sizes[:, 0] * sizes[:, 1] <= _checks.MAX_CELLS, sizes, name, problem)
    return np.hstack([corners, corners + sizes[:, ::-1]])


def from_boxes(xyxy: object, count: int, counted: str, height: int, width: int) -> Ints:
    """Return what is on the canvas of unchecked boxes whose x2 and y2 are inside."""
    boxes = _checks.boxes(xyxy, "xyxy")
    _checks.same_length(count, counted, len(boxes), "xyxy")
    edges = boxes.astype(np.float64).clip(-1, _checks.MAX_SIDE).astype(np.int64)
    edges[:, 2:] += 1
    return on_canvas(edges, height, width)


def on_canvas(windows: Ints, height: int, width: int) -> Ints:
    """Return the windows clipped, which may leave them empty."""
    clipped: Ints = np.minimum(np.maximum(windows, 0), np.array([width, height] * 2))
    return clipped


def at_least_a_pixel(windows: Ints, height: int, width: int) -> Ints:
    """Return the windows, with each empty one replaced by the pixel nearest to its corner."""
    has_length = windows[:, :2] < windows[:, 2:]
    if has_length.all():
        return windows
    corners = np.minimum(windows[:, :2], [max(width - 1, 0), max(height - 1, 0)])
    return np.where(
        has_length[:, :1] & has_length[:, 1:], windows, np.hstack([corners, corners + 1])
    )
