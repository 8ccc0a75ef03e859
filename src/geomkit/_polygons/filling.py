"""Fill polygons: with OpenCV on a canvas, or by a rule into spans, without touching a pixel."""

from __future__ import annotations

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import Array, Ints, batches, ignoring_underflow, locate, offsets_of
from geomkit._masks import spans
from geomkit._polygons.crossings import RULES, Edges, Rule
from geomkit._polygons.nesting import Nested
from geomkit._polygons.rings import following

# OpenCV steps through every row that a polygon spans, on the canvas or not.
_FARTHEST_VERTEX = 2**24
# A shape with more crossings is filled in bands of columns. It bounds memory, never a result.
_MOST_CROSSINGS = 2**21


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


@ignoring_underflow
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
    first_rings = part_starts[shape_starts]
    first_points = ring_starts[first_rings]
    if max(points.max(initial=0), -points.min(initial=0)) > _checks.FARTHEST_PIXEL:
        row = int(np.abs(points).max(axis=1).argmax())
        shape = f" row {locate(row, first_points)[0]}" if count > 1 else ""
        raise ValueError(
            f"`{name}`{shape} has a vertex, {points[row].tolist()}, over 2**40 pixels from the "
            "canvas origin. Convert it to pixels first."
        )

    # An edge crosses the columns from that of one end up to that of the other.
    unbounded = RULES[rule].columns(points[:, 0])
    columns = unbounded.clip(0, widths.repeat(np.diff(first_points))).astype(np.int64)
    after = following(ring_starts)
    work = offsets_of(np.abs(columns[after] - columns) + 1)[first_points]

    has_holes = len(part_starts) != len(ring_starts)
    if rule == "coco" and not has_holes:
        canvases = np.column_stack([heights, widths])
        most_spans = min(int(work[-1]) // 2, _MOST_CROSSINGS + count * int(widths.max(initial=0)))
        if made := _core.try_fill_as_coco(points, ring_starts, first_rings, canvases, most_spans):
            return made

    filled = []
    for batch in batches(np.diff(work) + np.diff(first_rings)):
        first, last = batch.start, batch.stop
        own = slice(first_points[first], first_points[last])
        rings = np.arange(first_rings[first], first_rings[last] + 1)
        ring = (rings[:-1] - rings[0]).repeat(np.diff(ring_starts[rings]))
        height = heights[batch].repeat(np.diff(first_points[first : last + 1]))
        stride = int((heights[batch] * widths[batch]).max()) + 1
        ends = after[own]
        (x0, y0), (x1, y1) = points[own].T, points.take(ends, axis=0).T
        edges = Edges(x0, y0, x1, y1, columns[own], columns[ends], height, ring * stride)
        parts = part_starts[shape_starts[first] : shape_starts[last] + 1] - rings[0]
        shapes = first_rings[first : last + 1] - rings[0]
        inside = _inside(edges, RULES[rule], stride, parts, shapes)
        filled.append(spans.split(*inside, stride, last - first))
    return spans.concatenate(filled)


def _inside(edges: Edges, rule: Rule, stride: int, parts: Ints, shapes: Ints) -> tuple[Ints, Ints]:
    """Return the starts and stops of shapes that lie on one line, `stride` apart.

    The edges put their rings on such a line. `parts` and `shapes` are offsets into the rings.
    """
    crossings = np.abs(edges.column1 - edges.column0)
    if crossings.sum() > _MOST_CROSSINGS:
        edges = edges.take(crossings.nonzero()[0])
        left = min(edges.column0.min(), edges.column1.min())
        right = max(edges.column0.max(), edges.column1.max())
        if right - left > 1:
            middle = (left + right) // 2
            bands = [
                _inside(edges.within(*band), rule, stride, parts, shapes)
                for band in ((left, middle), (middle, right))
            ]
            return spans.merge(*np.concatenate(bands, axis=1))

    starts, stops = rule.fill(edges)
    if len(parts) - 1 < parts[-1]:  # some ring is a hole
        is_outer = np.zeros(parts[-1], dtype=bool)
        is_outer[parts[:-1]] = True
        outer = is_outer[starts // stride]
        starts, stops = _moved_to_groups(starts, stops, stride, parts)
        starts, stops = spans.subtract(
            spans.merge(starts[outer], stops[outer]), spans.merge(starts[~outer], stops[~outer])
        )
        shapes = parts.searchsorted(shapes)
    return spans.merge(*_moved_to_groups(starts, stops, stride, shapes))


def _moved_to_groups(starts: Ints, stops: Ints, stride: int, groups: Ints) -> tuple[Ints, Ints]:
    """Move rising spans from their member's place on the line to that of its group."""
    origins = np.arange(groups[-1] + 1) * stride
    shift = (np.arange(len(groups) - 1) * stride).repeat(np.diff(groups)) - origins[:-1]
    shift = shift.repeat(np.diff(starts.searchsorted(origins)))
    return starts + shift, stops + shift
