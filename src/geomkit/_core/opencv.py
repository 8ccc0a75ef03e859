"""The `"opencv"` engine: `cv2.intersectConvexConvex`, in float32, wherever that is safe."""

from __future__ import annotations

import numpy as np

from geomkit._arrays import Array, Bools, Floats, Ints
from geomkit._core.reference import measure, overlap, quads
from geomkit._core.reference.measure import prepare
from geomkit._core.shapes import Divisor, Shapes

__all__ = ["matrix", "prepare"]

# OpenCV multiplies coordinates in float32, which overflows from about 1e19.
_LARGEST = 1e15


def matrix(a: Shapes, b: Shapes, divisor: Divisor, out: Floats) -> None:
    """Write the overlaps of prepared quads into `out`."""
    import cv2

    (corners_a, safe_a), (corners_b, safe_b) = _in_float32(a), _in_float32(b)

    def overlaps(i: Ints, j: Ints) -> Floats:
        values, safe = np.zeros(len(i)), safe_a[i] & safe_b[j]
        values[~safe] = measure.measure(a, i[~safe], b, j[~safe], divisor)
        i, j = i[safe], j[safe]
        pairs = zip(corners_a[i], corners_b[j], strict=True)
        shared = np.array([max(0.0, cv2.intersectConvexConvex(p, q)[0]) for p, q in pairs])
        values[safe] = measure.ratio(shared, a.area[i], b.area[j], divisor, noise=0.0)
        return values

    overlap.fill(a, b, overlap.gate_between(a, b), overlaps, out)


def _in_float32(shapes: Shapes) -> tuple[Array, Bools]:
    """Return the corners, and which are safe: some versions corrupt memory on any others."""
    corners = shapes.values.clip(-_LARGEST, _LARGEST).astype(np.float32)
    is_strictly_convex = np.abs(np.sign(quads.turns(corners)).sum(axis=0)) == 4
    return corners, is_strictly_convex & (np.abs(shapes.xyxy).max(axis=1) < _LARGEST)
