"""Run-length masks as regions of the plane, in which a pixel is a unit square."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from geomkit import _core
from geomkit._arrays import Floats, Ints, batches
from geomkit._core import Shapes
from geomkit._core.shapes import LEFT, RIGHT, SIGN, Y
from geomkit._masks import runs, spans
from geomkit._masks.runs import Pieces, Runs
from geomkit._polygons import clipping
from geomkit._polygons.min_rect import extremes as extremes

# Maps `(K, 2)` points, given the mask of each in rising order.
PointMap = Callable[[Floats, Ints], Floats]


def _pieces(masks: Runs) -> tuple[Pieces, Ints]:
    pieces = runs.cut(masks.spans, masks.offsets, masks.height)
    return pieces, pieces.each(np.arange(len(masks.offsets) - 1))


def outlines(masks: Runs) -> Shapes:
    """Return the masks as polygons, ready to be measured."""
    (x, top, bottom, _), owner = _pieces(masks)
    xyxy = runs.extents(masks).astype(np.float64)
    edges = np.zeros((len(x), 2, 5))
    edges[:, :, LEFT], edges[:, :, RIGHT], edges[:, :, SIGN] = x[:, None], x[:, None] + 1, (1, -1)
    edges[:, :, Y] = (np.array([top, bottom]) - xyxy[owner, 1]).T
    return clipping.of_edges(edges.reshape(-1, 5), owner.repeat(2), xyxy)


def warped(masks: Runs, move: PointMap, height: int, width: int) -> Runs:
    """Return the pixels of a new canvas whose centres lie in the masks, once `move` maps those."""
    filled = []
    for batch in batches(np.diff(masks.offsets) + 1):
        rows = np.arange(batch.start, batch.stop)
        ends, owner = _boundary(Runs(*runs.take(*masks[:2], rows), *masks[2:]))
        ends = move(ends.reshape(-1, 2), owner.repeat(2) + batch.start).reshape(-1, 4)
        filled.append(_core.fill_edges(ends, owner, len(rows), height, width))
    return Runs(*spans.concatenate(filled), height, width)


def _boundary(masks: Runs) -> tuple[Floats, Ints]:
    """Return `(E, 4)` edges, from and to, that run clockwise round the masks; and their masks."""
    (x, top, bottom, _), owner = _pieces(masks)
    # Sides run down the right of a piece and up its left. Along one line, any pairing of their
    # starts with their ends covers the same, and in sorted order those that are inside cancel.
    stride = masks.height + 1
    left = (owner * (masks.width + 1) + x) * stride
    starts = np.sort(np.concatenate([left + bottom, left + stride + top]), kind="stable")
    ends = np.sort(np.concatenate([left + top, left + stride + bottom]), kind="stable")
    line, from_y = np.divmod(starts[starts != ends], stride)
    side_owner, side_x = np.divmod(line, masks.width + 1)
    sides = [side_x, from_y, side_x, ends[starts != ends] % stride]
    edges = np.hstack([[x, top, x + 1, top], [x + 1, bottom, x, bottom], sides]).T
    owners = np.concatenate([owner, owner, side_owner])
    order = owners.argsort(kind="stable")
    return edges[order].astype(np.float64), owners.take(order)
