"""Upright boxes, which are also every shape's envelope, and oriented boxes or any other quads.

Here `p` and `q` are extents as columns: left, top, right, bottom and area along the first axis.

Quads are intersected by the trapezoid (shoelace) formula, applied to pairs of edges. A simple
polygon is the signed sum of the trapezoids under its edges. So for polygons P and Q

    area(P & Q) = 1/2 * | sum over edges e of P, f of Q: s(e) * s(f) * integral |y_e - y_f| dx |

where `s` is the sign of an edge's step in x, and the integral runs over the x range that both
edges cover. Nothing is sorted or classified, so shared edges and corners are not special cases,
either winding works, and so do concave quads.

`envelope.h`, `boxes.c` and `similarity.c` do the same arithmetic in the same order.
"""

from __future__ import annotations

import numpy as np

from geomkit._arrays import Array, Bools, Floats, Ints
from geomkit._core.edges import NOISE
from geomkit._core.shapes import Divisor, Kind, Shapes, Similarity

TINY = np.finfo(np.float64).tiny
# An overlap within rounding noise of a multiple of 1 / this is that multiple. So touching gives
# exactly 0, equal exactly 1, and 3/10 or 1/3 compares as equal to that threshold.
_SIMPLE_FRACTIONS = 10_000.0 * 9 * 7
_CLOSED = [0, 1, 2, 3, 0]
# A figure is a shape's extents, and then its centroid from the envelope's left and top. Those of
# a quad end in the x, and then the y, of its corners.
_AREA, _CENTRE, _X, _Y = 4, slice(5, 7), slice(7, 11), slice(11, 15)


def box_extents(xyxy: Floats) -> Floats:
    """Return the `(N, 5)` extents of boxes. An inverted box has no area."""
    return np.column_stack([xyxy, _area(xyxy.T[:2], xyxy.T[2:])])


def can_overlap(p: Floats, q: Floats) -> Bools:
    """Return whether two shapes have area, and envelopes that more than touch."""
    low, high = shared_envelope(p, q)
    return np.asarray((low < high).all(axis=0) & (p[4] > 0) & (q[4] > 0))


def shared_envelope(p: Floats, q: Floats) -> tuple[Floats, Floats]:
    """Return the low and high corner of where two envelopes meet."""
    return np.maximum(p[:2], q[:2]), np.minimum(p[2:4], q[2:4])


def shared_area(p: Floats, q: Floats) -> Floats:
    """Return the area in which two envelopes meet."""
    return _area(*shared_envelope(p, q))


def _noise(p: Floats, q: Floats) -> Floats:
    """Return a bound on the rounding error of the area that two shapes share."""
    width: Floats = np.minimum(p[2] - p[0], q[2] - q[0])
    return np.asarray(width * ((p[3] - p[1]) + (q[3] - q[1])) * NOISE)


def intersect_boxes(a: Shapes, i: Ints, b: Shapes, j: Ints) -> tuple[Floats, Floats]:
    """Return the area shared by `a[i]` and `b[j]`, and its noise."""
    p, q = a.extents[i].T.copy(), b.extents[j].T.copy()
    return shared_area(p, q), _noise(p, q)


def _area(low: Floats, high: Floats) -> Floats:
    width, height = np.maximum(high - low, 0.0)
    return np.asarray(width * height)


def shares(
    shared: Floats, area_a: Floats, area_b: Floats, divisor: Divisor
) -> tuple[Floats, Floats]:
    """Return the numerator and denominator of an overlap."""
    smaller = np.minimum(area_a, area_b)
    shared = np.minimum(shared, smaller)
    if divisor is Divisor.UNION:
        return shared, area_a + area_b - shared
    return shared, smaller if divisor is Divisor.SMALLER else area_a


def _simple_fraction_near(value: Floats) -> Floats:
    """Return the nearest of the fractions that results snap to."""
    return np.asarray(np.rint(value * _SIMPLE_FRACTIONS) / _SIMPLE_FRACTIONS)


def ratio(
    shared: Floats, area_a: Floats, area_b: Floats, divisor: Divisor, noise: Floats | float
) -> Floats:
    """Return overlaps, within [0, 1], from areas."""
    shared, whole = shares(shared, area_a, area_b, divisor)
    whole = whole + TINY  # so that it is never 0
    value = shared / whole
    simple = _simple_fraction_near(value)
    return np.where(np.abs(value - simple) * whole <= noise, simple, value)


def quad_extents(corners: Floats) -> Floats:
    """Return the `(N, 5)` extents of quads whose edges do not cross."""
    x, y = points = np.ascontiguousarray(corners.T)
    low, high = points.min(axis=1), points.max(axis=1)
    area = np.abs(_turn(x, y, 0) + _turn(x, y, 2)) * 0.5
    width, height = high - low
    area[area <= width * height * NOISE] = 0  # flat, but for rounding
    return np.column_stack([*low, *high, area])


def _turns(corners: Array) -> Floats:
    """Return the cross product of the two edges at corners 1, 2, 3 and 0, as `(4, N)`."""
    x, y = np.ascontiguousarray(corners.T, np.float64)
    return np.array([_turn(x, y, corner) for corner in range(4)])


def _turn(x: Floats, y: Floats, first: int) -> Floats:
    a, b, c = first, (first + 1) % 4, (first + 2) % 4
    return np.asarray((x[b] - x[a]) * (y[c] - y[b]) - (y[b] - y[a]) * (x[c] - x[b]))


def untangled(corners: Floats) -> Floats:
    """Reorder the quads whose edges cross, which turn twice each way. The input is not changed."""
    signs = np.sign(_turns(corners))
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
    p, q = a.extents[i].T.copy(), b.extents[j].T.copy()
    size_p, size_q = p[2:4] - p[:2], q[2:4] - q[:2]
    # An origin inside the shared envelope makes map coordinates as accurate as pixels.
    origin = np.maximum(p[:2], q[:2])[:, None]
    ring_p = a.values[i].T.take(_CLOSED, axis=1) - origin
    ring_q = b.values[j].T.take(_CLOSED, axis=1) - origin
    shared = _shared_area(ring_p, ring_q, size_p[1] + size_q[1])
    # Two upright rectangles are measured as boxes are, so that they get the very same decisions.
    upright = (p[4] == size_p[0] * size_p[1]) & (q[4] == size_q[0] * size_q[1])
    return np.where(upright, shared_area(p, q), shared), _noise(p, q)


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


def figures(shapes: Shapes, rows: Ints) -> Floats:
    """Return the figures of these rows, as columns."""
    extents = shapes.extents[rows].T
    low, area = extents[:2], extents[_AREA]
    high = np.maximum(extents[2:4], low)  # an inverted box is flat
    size = high - low
    if shapes.kind is Kind.BOXES:
        return np.vstack([low, high, area, size * 0.5])
    corners = shapes.values[rows]
    points, (first, _, second, _) = corners.T, _turns(corners)
    is_centred = (area == 0) | (area == size[0] * size[1])  # as a box is
    share = first / np.where(is_centred, 1.0, first + second)  # of the triangle 0, 1, 2
    share[is_centred] = 0
    spokes = points - points[:, :1]
    total = spokes[:, 2] + share * spokes[:, 1] + (1 - share) * spokes[:, 3]
    centroid = np.minimum(np.maximum(total / 3 + (points[:, 0] - low), 0.0), size)
    return np.vstack([low, high, area, np.where(is_centred, size * 0.5, centroid), *points])


def similarities(iou: Floats, p: Floats, q: Floats, kind: Kind, similarity: Similarity) -> Floats:
    """Return the GIoU (Rezatofighi et al., 2019) or DIoU (Zheng et al., 2020) of `figures`.

    Each is the IoU less a penalty from 0 to 1. GIoU's is the empty share of what encloses both
    shapes: their envelope for boxes, and their convex hull for quads. DIoU's is the squared
    distance between the centroids over the squared diagonal of that envelope. With nothing to
    divide by, it is 0. The figures may broadcast, and the `iou` of boxes is found here.
    """
    areas = p[_AREA] + q[_AREA]
    if kind is Kind.BOXES:
        shared = shared_area(p, q)
        iou = shared / (areas - shared + TINY)
    low = np.minimum(p[:2], q[:2])
    width, height = np.maximum(p[2:4], q[2:4]) - low

    if similarity is Similarity.DIOU:
        dx, dy = (p[:2] - q[:2]) + (p[_CENTRE] - q[_CENTRE])
        value = iou - np.minimum((dx * dx + dy * dy) / (width * width + height * height + TINY), 1)
        simple = _simple_fraction_near(value) + 0.0  # never -0
        return np.where(np.abs(value - simple) <= NOISE, simple, value)

    envelope = width * height
    noise = envelope * NOISE
    hull = _hull_area(p, q, low, height) if kind is Kind.QUADS else envelope
    enclosing = np.maximum(hull, noise) + TINY
    filled = areas / np.maximum(enclosing * (1 + iou), areas)  # the union is areas / (1 + iou)
    value = iou - np.where((areas > 0) | (hull > noise), 1 - filled, 0.0)
    simple = _simple_fraction_near(value) + 0.0
    is_simple = np.abs(value - simple) * enclosing <= noise * filled + enclosing * NOISE
    return np.where(is_simple, simple, value)


def _hull_area(p: Floats, q: Floats, low: Floats, height: Floats) -> Floats:
    """Return the area of the convex hull of two quads, by the trapezoid rule.

    At the x of a corner, the hull spans that corner and every chord that passes above or below it.
    No corner is ever judged to be on the hull, so repeated and collinear ones are no special case.
    """
    points = np.empty((8, *height.shape), np.complex128)
    for half, figure in ((points[:4], p), (points[4:], q)):
        half.real, half.imag = figure[_X] - low[0], figure[_Y] - low[1]
    points.sort(axis=0)  # by x, and then y
    x, y = points.real.copy(), points.imag.copy()
    top, bottom = y.copy(), y.copy()
    least_run = height * 1e-100 + TINY  # for a vertical chord, any finite slope will do
    for start in range(6):
        runs = x[start + 1 :] - x[start]
        slopes = (y[start + 1 :] - y[start]) / (runs + least_run)
        for k in range(start + 1, 7):
            chords = y[start] + runs[k - start - 1] * slopes[k - start :]
            np.minimum(top[k], chords.min(axis=0), out=top[k])
            np.maximum(bottom[k], chords.max(axis=0), out=bottom[k])
    spans = bottom - top
    # Python's `sum` adds in order, and the order decides the last bit.
    return np.asarray(sum((x[1:] - x[:-1]) * (spans[1:] + spans[:-1])) * 0.5)
