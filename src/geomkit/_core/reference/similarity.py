"""GIoU (Rezatofighi et al., 2019) and DIoU (Zheng et al., 2020), of boxes and of quads.

Each is the IoU less a penalty from 0 to 1. GIoU's is the empty share of what encloses both shapes:
their envelope for boxes, and their convex hull for quads. DIoU's is the squared distance between
the centroids over the squared diagonal of that envelope. With nothing to divide by, it is 0.
`native/similarity.c` does the same arithmetic in the same order.
"""

from __future__ import annotations

import numpy as np

from geomkit._arrays import Array, Floats, Ints, batches, ignoring_underflow
from geomkit._core.reference import overlap
from geomkit._core.reference.boxes import NOISE, TINY, shared_area, turns
from geomkit._core.shapes import Divisor, Kind, Shapes, Similarity

_PAIRS_AT_ONCE = 4096  # as many as stay in cache
# A figure is a shape's extents, and then its centroid from the envelope's left and top. Those of
# a quad end in the x, and then the y, of its corners.
_AREA, _CENTRE, _X, _Y = 4, slice(5, 7), slice(7, 11), slice(11, 15)


@ignoring_underflow
def similarity_matrix(a: Shapes, b: Shapes, similarity: Similarity, out: Array) -> None:
    """Write the similarities into `out`, which holds zeros."""
    if a.kind is Kind.QUADS:
        overlap.matrix(a, b, Divisor.UNION, out)
    p, q = _figures(a, np.arange(len(a)))[:, :, None], _figures(b, np.arange(len(b)))[:, None]
    for part in batches(np.full(len(a), len(b), dtype=np.int64), _PAIRS_AT_ONCE):
        out[part] = _similarities(out[part], p[:, part], q, a.kind, similarity)


@ignoring_underflow
def similarity_aligned(a: Shapes, i: Ints, b: Shapes, j: Ints, similarity: Similarity) -> Floats:
    """Return the similarity of `a[i]` with `b[j]`."""
    is_quads = a.kind is Kind.QUADS
    values = overlap.aligned(a, i, b, j, Divisor.UNION) if is_quads else np.zeros(len(i))
    for part in batches(np.ones(len(i), np.int64), _PAIRS_AT_ONCE):
        p, q = _figures(a, i[part]), _figures(b, j[part])
        values[part] = _similarities(values[part], p, q, a.kind, similarity)
    return values


def _figures(shapes: Shapes, rows: Ints) -> Floats:
    """Return the figures of these rows, as columns."""
    extents = shapes.extents[rows].T
    low, area = extents[:2], extents[_AREA]
    high = np.maximum(extents[2:4], low)  # an inverted box is flat
    size = high - low
    if shapes.kind is Kind.BOXES:
        return np.vstack([low, high, area, size * 0.5])
    corners = shapes.values[rows]
    points, (first, _, second, _) = corners.T, turns(corners)
    is_centred = (area == 0) | (area == size[0] * size[1])  # as a box is
    share = first / np.where(is_centred, 1.0, first + second)  # of the triangle 0, 1, 2
    share[is_centred] = 0
    spokes = points - points[:, :1]
    total = spokes[:, 2] + share * spokes[:, 1] + (1 - share) * spokes[:, 3]
    centroid = np.minimum(np.maximum(total / 3 + (points[:, 0] - low), 0.0), size)
    return np.vstack([low, high, area, np.where(is_centred, size * 0.5, centroid), *points])


def _similarities(iou: Floats, p: Floats, q: Floats, kind: Kind, similarity: Similarity) -> Floats:
    """Return the similarities of figures that broadcast. The `iou` of boxes is found here."""
    areas = p[_AREA] + q[_AREA]
    if kind is Kind.BOXES:
        shared = shared_area(p, q)
        iou = shared / (areas - shared + TINY)
    low = np.minimum(p[:2], q[:2])
    width, height = np.maximum(p[2:4], q[2:4]) - low

    if similarity is Similarity.DIOU:
        dx, dy = (p[:2] - q[:2]) + (p[_CENTRE] - q[_CENTRE])
        value = iou - np.minimum((dx * dx + dy * dy) / (width * width + height * height + TINY), 1)
        simple = overlap.simple_fraction_near(value) + 0.0  # never -0
        return np.where(np.abs(value - simple) <= NOISE, simple, value)

    envelope = width * height
    noise = envelope * NOISE
    hull = _hull_area(p, q, low, height) if kind is Kind.QUADS else envelope
    enclosing = np.maximum(hull, noise) + TINY
    filled = areas / np.maximum(enclosing * (1 + iou), areas)  # the union is areas / (1 + iou)
    value = iou - np.where((areas > 0) | (hull > noise), 1 - filled, 0.0)
    simple = overlap.simple_fraction_near(value) + 0.0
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
