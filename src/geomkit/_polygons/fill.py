"""Scan-line fill of polygons and warped masks: by OpenCV on a canvas, or by a rule into spans."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import Array, Floats, Ints, batches, ignoring_underflow, locate, owners_of
from geomkit._core.edges import crossed_columns
from geomkit._core.spans import concatenate
from geomkit._masks.runs import MAX_PIECES, Runs, check_count, cut, take
from geomkit._polygons.pack import Nested

# Maps `(K, 2)` points, given the mask of each in rising order.
PointMap = Callable[[Floats, Ints], Floats]
# OpenCV steps along each edge row by row, above the canvas too. This many steps take 2 seconds.
_FARTHEST_VERTEX, _MOST_STEPS_ABOVE = 2**24, 2**29
# A large set of ordinary outlines may pass `MAX_PIECES`: its masks grow only as it does.
_SPANS_A_VERTEX = 64
# The number of spans is estimated from this many crossings of edges and columns.
_SAMPLED_CROSSINGS = 2**20


def fill_polygon(canvas: Array, points: Array, name: str) -> None:
    """Draw checked `points` on a uint8 canvas."""
    import cv2

    if len(points) < 3 or not canvas.size:
        return
    wide = points.astype(np.float64, copy=False)
    if (squares := float(np.vdot(wide, wide))) > _FARTHEST_VERTEX**2:  # one call clears most
        problem = "is over 2**24 pixels from the canvas origin. Convert it to pixels first."
        _checks.require(np.abs(wide) <= _FARTHEST_VERTEX, points, name, problem)
    if squares * len(points) > _MOST_STEPS_ABOVE**2 / 4:  # a bound on the steps, squared
        _check_steps_above(wide, canvas.shape, name)
    cv2.fillPoly(canvas, [points.astype(np.int32, order="C")], (1,))


def _check_steps_above(points: Floats, shape: tuple[int, ...], name: str) -> None:
    above = np.minimum(points[:, 1], 0)
    steps = int(np.abs(above - np.roll(above, 1)).sum())
    # OpenCV passes over a polygon that is clear of the canvas.
    is_near = (points.max(axis=0) > -1).all() and (points.min(axis=0) < shape[::-1]).all()
    if steps > _MOST_STEPS_ABOVE and is_near:
        raise ValueError(
            f"`{name}` has edges that cross {steps:,} rows above the canvas, and OpenCV walks them "
            f'all; the limit is {_MOST_STEPS_ABOVE:,}. Clip it, or pass `rule="center"`.'
        )


def runs(
    nested: Nested, heights: int | Ints, widths: int | Ints, rule: str, name: str = "polygons"
) -> tuple[Ints, Ints]:
    """Return the tidy spans and offsets of shapes that are filled by `"center"` or `"coco"`.

    `heights` and `widths` are checked already, and are one for all shapes or one for each.

    Raises:
        ValueError: For a vertex beyond 2**40, or too many spans.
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
    if len(points) * int(widths.max(initial=0)) > 2 * MAX_PIECES:
        _check_spans(nested, heights, widths, rule)
    return _core.fill_rings(nested, heights, widths, rule)


@ignoring_underflow
def _check_spans(nested: Nested, heights: Ints, widths: Ints, rule: str) -> None:
    """Refuse shapes that fill to too many spans, before any memory is asked for.

    A span takes two crossings, but crossings may make none: where parts overlap, lie off the canvas
    or fill whole columns. So the spans are counted on narrower canvases, and scaled up.
    """
    limit = max(MAX_PIECES, _SPANS_A_VERTEX * len(nested.points))
    crossings = int(crossed_columns(nested, widths, rule)[1][-1])
    if crossings > 2 * limit:
        sizes = np.diff(nested.point_starts)
        narrow = -(-widths // (crossings // max(_SAMPLED_CROSSINGS, len(nested.points))))
        shrink = np.maximum(widths, 1) / np.maximum(narrow, 1)
        points = nested.points.copy()
        points[:, 0] /= shrink.repeat(sizes)
        spans, offsets = _core.fill_rings(nested._replace(points=points), heights, narrow, rule)
        owner = owners_of(np.diff(offsets))
        is_partial = spans[:, 1] - spans[:, 0] < heights.take(owner)
        check_count(round(shrink.take(owner[is_partial]).sum()), limit, "about ")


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
