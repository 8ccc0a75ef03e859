"""Scan-line fill of polygons and warped masks: by OpenCV on a canvas, or by a rule into spans."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import Array, Floats, Ints, batches, locate, owners_of
from geomkit._core.spans import concatenate
from geomkit._masks.runs import Runs, cut, take
from geomkit._polygons.pack import Nested

# Maps `(K, 2)` points, given the mask of each in rising order.
PointMap = Callable[[Floats, Ints], Floats]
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


def warped(masks: Runs, move: PointMap, height: int, width: int) -> Runs:
    """Return the pixels of a new canvas whose centres lie in the masks, once `move` maps those."""
    filled = []
    for batch in batches(np.diff(masks.offsets) + 1):
        rows = np.arange(batch.start, batch.stop)
        ends, owner = _boundary(Runs(*take(*masks[:2], rows), *masks[2:]))
        ends = move(ends.reshape(-1, 2), owner.repeat(2) + batch.start).reshape(-1, 4)
        filled.append(_core.fill_edges(ends, owner, len(rows), height, width))
    return Runs(*concatenate(filled), height, width)


def _boundary(masks: Runs) -> tuple[Floats, Ints]:
    """Return `(E, 4)` edges, from and to, that run clockwise round the masks; and their masks."""
    x, top, bottom, offsets = cut(masks.spans, masks.offsets, masks.height)
    owner = owners_of(np.diff(offsets))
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
