"""Axis-aligned boxes, and the envelopes of every kind of shape.

Here `extents` are columns: left, top, right, bottom and area along the first axis.
"""

from __future__ import annotations

import numpy as np

from geomkit._arrays import Array, Floats, Ints
from geomkit._core.shapes import Shapes

# Rounding moves an area by less than this times the width and height that it spans.
NOISE = 8 * np.finfo(np.float64).eps
TINY = np.finfo(np.float64).tiny


def survey(values: Array) -> tuple[Floats, Floats]:
    """Return the boxes as float64, and their extents. An inverted box has no area."""
    values = values.astype(np.float64, copy=False)
    extents = np.empty((5, len(values)))
    extents[:4] = values.T
    extents[4] = _area(extents[:2], extents[2:4])
    return values, extents


def extents_of(shapes: Shapes, rows: Ints) -> Floats:
    """Return the extents of these rows."""
    return shapes.extents.T.take(rows, axis=1)


def shared_envelope(p: Floats, q: Floats) -> tuple[Floats, Floats]:
    """Return the low and high corner of where two envelopes meet."""
    return np.maximum(p[:2], q[:2]), np.minimum(p[2:4], q[2:4])


def shared_area(p: Floats, q: Floats) -> Floats:
    """Return the area in which two envelopes meet."""
    return _area(*shared_envelope(p, q))


def noise(p: Floats, q: Floats) -> Floats:
    """Return a bound on the rounding error of the area that two shapes share."""
    width: Floats = np.minimum(p[2] - p[0], q[2] - q[0])
    return np.asarray(width * ((p[3] - p[1]) + (q[3] - q[1])) * NOISE)


def intersect(a: Shapes, i: Ints, b: Shapes, j: Ints) -> tuple[Floats, Floats]:
    """Return the area shared by `a[i]` and `b[j]`, and its noise. `i` and `j` may broadcast."""
    p, q = extents_of(a, i), extents_of(b, j)
    return shared_area(p, q), noise(p, q)


def _area(low: Floats, high: Floats) -> Floats:
    width, height = np.maximum(high - low, 0.0)
    return np.asarray(width * height)
