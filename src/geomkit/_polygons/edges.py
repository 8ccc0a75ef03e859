"""Work on polygons as the signed edges that the core measures: clip them, and find their centroids.

By Green's theorem, an integral over a shape is a sum over its edges, in any order.
"""

from __future__ import annotations

import numpy as np

from geomkit._arrays import Floats, Ints, ignoring_underflow, owners_of
from geomkit._core import Shapes
from geomkit._core.edges import as_shapes, envelope_areas, in_order, signed_areas
from geomkit._core.shapes import LEFT, RIGHT, SIGN, SLOPE, Y
from geomkit._masks import runs

# With less than this share of its envelope's area, what is left is only edges that cancel.
_NOTHING = 1e-12


def shared_boxes(a: Floats, b: Floats) -> Floats:
    """Return where each pair of xyxy boxes meets: inside out, if it does not."""
    shared = np.maximum(a, b)
    for side in (2, 3):
        np.minimum(a[:, side], b[:, side], out=shared[:, side])
    return shared


@ignoring_underflow
def within(shapes: Shapes, windows: Floats) -> Shapes:
    """Return the part of each polygon that lies in its `(x1, y1, x2, y2)` window.

    An edge is trimmed to its window's columns, and pressed flat against the top or bottom where it
    leaves the rows. Flat pieces outside the shape cancel each other, so no ring has to be rebuilt.
    """
    assert shapes.offsets is not None
    xyxy = shared_boxes(shapes.xyxy, windows)
    owner = owners_of(np.diff(shapes.offsets))
    start, end, y, slope, sign = np.ascontiguousarray(shapes.values.T)
    left, right = np.maximum(start, xyxy[owner, 0]), np.minimum(end, xyxy[owner, 2])
    right = np.maximum(left, right)
    y = y + slope * (left - start) - (xyxy[:, 1] - shapes.xyxy[:, 1]).take(owner)
    height = np.maximum(xyxy[:, 3] - xyxy[:, 1], 0).take(owner)

    # An edge is flat at `first` until it enters the rows, and flat at `last` once it leaves them.
    end_y = y + slope * (right - left)
    first, last = y.clip(0, height), end_y.clip(0, height)
    is_flat = first == last
    slope = np.where(is_flat, 1.0, slope)
    enters = np.where(is_flat, right, left + (first - y) / slope).clip(left, right)
    leaves = np.where(is_flat, right, right - (end_y - last) / slope).clip(enters, right)

    lefts, rights = np.array([left, enters, leaves]), np.array([enters, leaves, right])
    piece, edge = (lefts < rights).nonzero()
    pieces = np.empty((len(edge), 5))
    pieces[:, LEFT], pieces[:, RIGHT] = lefts[piece, edge], rights[piece, edge]
    pieces[:, Y] = np.where(piece == 2, last.take(edge), first.take(edge))
    pieces[:, SLOPE], pieces[:, SIGN] = slope.take(edge) * (piece == 1), sign.take(edge)
    return _of_edges(pieces, owner.take(edge), xyxy)


def _of_edges(signed: Floats, owner: Ints, xyxy: Floats) -> Shapes:
    """Return the shapes of edges in any order, which wind once round each owner's inside."""
    signed, owner = in_order(signed, owner)
    area = signed_areas(signed, owner, xyxy)
    area[area <= np.abs(envelope_areas(xyxy)) * _NOTHING] = 0
    return as_shapes(signed, owner, xyxy, area)


def of_masks(masks: runs.Runs) -> Shapes:
    """Return the masks as polygons in which a pixel is a unit square, ready to be measured."""
    x, top, bottom, offsets = runs.cut(masks.spans, masks.offsets, masks.height)
    owner = owners_of(np.diff(offsets))
    xyxy = runs.extents(masks).astype(np.float64)
    edges = np.zeros((len(x), 2, 5))
    edges[:, :, LEFT], edges[:, :, RIGHT], edges[:, :, SIGN] = x[:, None], x[:, None] + 1, (1, -1)
    edges[:, :, Y] = (np.array([top, bottom]) - xyxy[owner, 1]).T
    return _of_edges(edges.reshape(-1, 5), owner.repeat(2), xyxy)


@ignoring_underflow
def centroids(shapes: Shapes) -> Floats:
    """Return the `(N, 2)` centroids of prepared polygons; a corner for one without area."""
    assert shapes.offsets is not None
    edges, low = shapes.values, shapes.xyxy[:, :2]
    owner = owners_of(np.diff(shapes.offsets))
    has_area = shapes.area[:, None] > 0
    # In shares of the envelope, so that a product of three lengths stays in range.
    size = np.where(has_area, shapes.xyxy[:, 2:] - low, np.inf)
    (width, height), left = size[owner].T, low[owner, 0]
    x0, x1 = (edges[:, LEFT] - left) / width, (edges[:, RIGHT] - left) / width
    rise = edges[:, SLOPE] * (edges[:, RIGHT] - edges[:, LEFT])
    y0, y1 = edges[:, Y] / height, (edges[:, Y] + rise) / height

    # Six times the area and the moments of the trapezoid between each edge and the top.
    terms = 3 * (y0 + y1), x0 * (2 * y0 + y1) + x1 * (y0 + 2 * y1), y0 * y0 + y0 * y1 + y1 * y1
    weight = edges[:, SIGN] * (x1 - x0)
    area, *moments = (np.bincount(owner, weight * term, len(shapes)) for term in terms)
    shares = np.column_stack(moments) / np.where(area, area, 1)[:, None]
    points: Floats = low + shares * np.where(has_area, size, 0)
    return points
