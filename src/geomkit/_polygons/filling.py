"""Fill polygons: with OpenCV on a canvas, or by a rule into spans, without touching a pixel."""

from __future__ import annotations

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import Array, Ints, locate
from geomkit._polygons.nesting import Nested

# OpenCV steps through every row that a polygon spans, on the canvas or not.
_FARTHEST_VERTEX = 2**24


def fill_polygon(canvas: Array, points: Array, name: str) -> None:
    """Draw checked `points` on a uint8 canvas."""
    import cv2

    if len(points) < 3 or not canvas.size:
        return
    wide = points.astype(np.float64, copy=False)
    if np.vdot(wide, wide) > _FARTHEST_VERTEX**2:  # one call clears ordinary polygons
        problem = "is over 2**24 pixels from the canvas origin. Convert it to pixels first."
        _checks.require(np.abs(wide) <= _FARTHEST_VERTEX, points, name, problem)
    cv2.fillPoly(canvas, [points.astype(np.int32, order="C")], (1,))


def runs(
    nested: Nested, heights: int | Ints, widths: int | Ints, rule: str, name: str = "polygons"
) -> tuple[Ints, Ints]:
    """Return the tidy spans and offsets of shapes that are filled by `"center"` or `"coco"`.

    `heights` and `widths` are checked already, and are one for all shapes or one for each.

    Raises:
        ValueError: For a vertex beyond 2**40.
    """
    points, ring_starts, part_starts, shape_starts = nested
    count = len(shape_starts) - 1
    heights, widths = (np.zeros(count, dtype=np.int64) + sizes for sizes in (heights, widths))
    if max(points.max(initial=0), -points.min(initial=0)) > _checks.FARTHEST_PIXEL:
        first_points = ring_starts[part_starts[shape_starts]]
        row = int(np.abs(points).max(axis=1).argmax())
        shape = f" row {locate(row, first_points)[0]}" if count > 1 else ""
        raise ValueError(
            f"`{name}`{shape} has a vertex, {points[row].tolist()}, over 2**40 pixels from the "
            "canvas origin. Convert it to pixels first."
        )

    return _core.fill_rings(nested, heights, widths, rule)
