"""Fill polygons with pixels."""

from __future__ import annotations

import numpy as np

from geomkit import _checks
from geomkit._arrays import Array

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
