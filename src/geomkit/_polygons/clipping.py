"""Clip polygons to upright windows, as signed edges.

An edge is trimmed to its window's columns, and pressed flat against the top or bottom where it
leaves the rows. Flat pieces outside the shape cancel each other, so no ring has to be rebuilt.
"""

from __future__ import annotations

import numpy as np

from geomkit._arrays import Floats, Ints, ignoring_underflow, owners_of
from geomkit._core import Shapes
from geomkit._core.shapes import LEFT, RIGHT, SIGN, SLOPE, Y
from geomkit._polygons import edges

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
    """Return the part of each polygon that lies in its `(x1, y1, x2, y2)` window."""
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
    return of_edges(pieces, owner.take(edge), xyxy)


def of_edges(signed: Floats, owner: Ints, xyxy: Floats) -> Shapes:
    """Return the shapes of edges in any order, which wind once round each owner's inside."""
    signed, owner = edges.in_order(signed, owner)
    area = edges.signed_areas(signed, owner, xyxy)
    area[area <= np.abs(edges.envelope_areas(xyxy)) * _NOTHING] = 0
    return edges.as_shapes(signed, owner, xyxy, area)
