"""Upright boxes, which are also every shape's envelope, and oriented boxes or any other quads.

Here `extents` are columns: left, top, right, bottom and area along the first axis.

Quads are intersected by the trapezoid (shoelace) formula, applied to pairs of edges. A simple
polygon is the signed sum of the trapezoids under its edges. So for polygons P and Q

    area(P & Q) = 1/2 * | sum over edges e of P, f of Q: s(e) * s(f) * integral |y_e - y_f| dx |

where `s` is the sign of an edge's step in x, and the integral runs over the x range that both
edges cover. Nothing is sorted or classified, so shared edges and corners are not special cases,
either winding works, and so do concave quads.
`native/boxes.c` does the same arithmetic in the same order.
"""

from __future__ import annotations

import numpy as np

from geomkit._arrays import Array, Floats, Ints
from geomkit._core.shapes import Shapes

# Rounding moves an area by less than this times the width and height that it spans.
NOISE = 8 * np.finfo(np.float64).eps
TINY = np.finfo(np.float64).tiny
_CLOSED = [0, 1, 2, 3, 0]


def box_extents(values: Array) -> tuple[Floats, Floats]:
    """Return the boxes as float64, and their extents. An inverted box has no area."""
    values = values.astype(np.float64, copy=False)
    extents = np.empty((5, len(values)))
    extents[:4] = values.T
    extents[4] = _area(extents[:2], extents[2:4])
    return values, extents


def extents_of(shapes: Shapes, rows: Ints) -> Floats:
    """Return the extents of these rows."""
    if shapes.extents.flags.f_contiguous:
        return shapes.extents.T.take(rows, axis=1)
    return np.moveaxis(shapes.extents.take(rows, axis=0), -1, 0)  # laid out by the native backend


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


def intersect_boxes(a: Shapes, i: Ints, b: Shapes, j: Ints) -> tuple[Floats, Floats]:
    """Return the area shared by `a[i]` and `b[j]`, and its noise. `i` and `j` may broadcast."""
    p, q = extents_of(a, i), extents_of(b, j)
    return shared_area(p, q), noise(p, q)


def _area(low: Floats, high: Floats) -> Floats:
    width, height = np.maximum(high - low, 0.0)
    return np.asarray(width * height)


def quad_extents(values: Array) -> tuple[Floats, Floats]:
    """Return float64 corners in an order whose edges do not cross, and their extents."""
    corners = untangled(np.ascontiguousarray(values, np.float64))
    extents = np.empty((5, len(corners)))
    x, y = points = np.ascontiguousarray(corners.T)
    extents[:2], extents[2:4] = points.min(axis=1), points.max(axis=1)
    area = np.abs(_turn(x, y, 0) + _turn(x, y, 2)) * 0.5
    width, height = extents[2:4] - extents[:2]
    extents[4] = np.where(area <= width * height * NOISE, 0.0, area)  # flat, but for rounding
    return corners, extents


def turns(corners: Array) -> Floats:
    """Return the cross product of the two edges at corners 1, 2, 3 and 0, as `(4, N)`."""
    x, y = np.ascontiguousarray(corners.T, np.float64)
    return np.array([_turn(x, y, corner) for corner in range(4)])


def _turn(x: Floats, y: Floats, first: int) -> Floats:
    a, b, c = first, (first + 1) % 4, (first + 2) % 4
    return np.asarray((x[b] - x[a]) * (y[c] - y[b]) - (y[b] - y[a]) * (x[c] - x[b]))


def untangled(corners: Floats) -> Floats:
    """Reorder the quads whose edges cross, which turn twice each way. The input is not changed."""
    signs = np.sign(turns(corners))
    crossed = (signs[0] * signs[2] < 0) & (signs[1] * signs[3] < 0)
    if not crossed.any():
        return corners
    first_edge_is_diagonal = (signs[0] == signs[1])[crossed, None, None]
    corners, tangled = corners.copy(), corners[crossed]
    corners[crossed] = np.where(
        first_edge_is_diagonal, tangled[:, [0, 2, 1, 3]], tangled[:, [0, 1, 3, 2]]
    )
    return corners


def intersect_quads(a: Shapes, i: Ints, b: Shapes, j: Ints) -> tuple[Floats, Floats]:
    """Return the area shared by `a[i]` and `b[j]`, and its noise."""
    p, q = extents_of(a, i), extents_of(b, j)
    size_p, size_q = p[2:4] - p[:2], q[2:4] - q[:2]
    # An origin inside the shared envelope makes map coordinates as accurate as pixels.
    origin = np.maximum(p[:2], q[:2])[:, None]
    ring_p = a.values.take(i, axis=0).T.take(_CLOSED, axis=1) - origin
    ring_q = b.values.take(j, axis=0).T.take(_CLOSED, axis=1) - origin
    shared = _shared_area(ring_p, ring_q, size_p[1] + size_q[1])
    # Two upright rectangles are measured as boxes are, so that they get the very same decisions.
    upright = (p[4] == size_p[0] * size_p[1]) & (q[4] == size_q[0] * size_q[1])
    return np.where(upright, shared_area(p, q), shared), noise(p, q)


def _lines(ring: Floats, height: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each edge's sign in x, half its slope, and its y at x = 0."""
    x, y = ring
    run = x[1:] - x[:-1]
    sign = np.copysign(1.0, run)
    # A vertical edge has no x range, so any finite slope will do.
    slope = (y[1:] - y[:-1]) / (run + sign * (height * 1e-100 + TINY))
    return sign, slope * 0.5, y[:-1] - slope * x[:-1]


def _shared_area(p: Floats, q: Floats, height: Floats) -> Floats:
    """Map two closed rings, `(x or y, 5, pair)`, to the area that they share."""
    _, half_slope_p, intercept_p = _lines(p, height)
    sign_q, half_slope_q, intercept_q = _lines(q, height)

    # From here on the axes are (edge of p, edge of q, pair). Clamped to the x range of each edge
    # of q, the corners of p bound the shared ranges.
    left, right = np.minimum(q[0, :-1], q[0, 1:]), np.maximum(q[0, :-1], q[0, 1:])
    bounds = np.minimum(np.maximum(p[0, :, None], left), right)
    width = bounds[1:] - bounds[:-1]  # has the sign s(e)
    swing = half_slope_p[:, None] - half_slope_q
    # The size of y_e - y_f halfway along the shared range.
    gap = np.abs((bounds[:-1] + bounds[1:]) * swing + (intercept_p[:, None] - intercept_q))

    # Twice the mean of |y_e - y_f| is reach + gap**2 / reach: twice the gap if the edges do not
    # cross, and the height of two triangles if they do.
    reach = np.maximum(np.abs(swing * width), gap) + TINY
    terms = (gap * (gap / reach) + reach) * width

    # The additions are explicit, because their order decides the last bit.
    sums = ((terms[0] + terms[2]) + (terms[1] + terms[3])) * sign_q
    return np.asarray(np.abs((sums[0] + sums[2]) + (sums[1] + sums[3])) * 0.25)
