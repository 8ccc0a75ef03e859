"""Scan-line polygon fill, down each pixel column and straight into spans.

Each edge is cut where it crosses the columns, the crossings are sorted, and a fill rule says what
lies between them: `"center"` is the nonzero winding rule at pixel centres, and `"coco"` the
even-odd rule with the rounding of COCO's masks.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from geomkit._arrays import Array, Floats, Ints, batches, expand, ignoring_underflow
from geomkit._core import spans
from geomkit._core.edges import FINE, crossed_columns, following, next_columns, on_fine_grid, side
from geomkit._core.shapes import Rings

# A shape with more crossings is filled in bands of columns. It bounds memory, never a result.
_MOST_CROSSINGS = 2**21
# Rounding moves a crossing by less than this share of its edge's distance from y = 0.
_ROUNDING = 2.0**-48


@ignoring_underflow
def fill_rings(nested: Rings, heights: Ints, widths: Ints, rule: str) -> tuple[Ints, Ints]:
    """Return the tidy spans and offsets of the shapes, each on its own canvas."""
    points, ring_starts, part_starts, shape_starts = nested
    first_rings, after = part_starts[shape_starts], following(ring_starts)
    first_points = ring_starts[first_rings]
    columns, work = crossed_columns(nested, widths, rule)
    filled = []
    for batch in batches(np.diff(work) + np.diff(first_rings)):
        first, last = batch.start, batch.stop
        own = slice(first_points[first], first_points[last])
        rings = np.arange(first_rings[first], first_rings[last] + 1, dtype=np.int64)
        ring = (rings[:-1] - rings[0]).repeat(np.diff(ring_starts[rings]))
        height = heights[batch].repeat(np.diff(first_points[first : last + 1]))
        stride = int((heights[batch] * widths[batch]).max()) + 1
        ends = after[own]
        (x0, y0), (x1, y1) = points[own].T, points.take(ends, axis=0).T
        edges = Edges(x0, y0, x1, y1, columns[own], columns[ends], height, ring * stride)
        parts = part_starts[shape_starts[first] : shape_starts[last] + 1] - rings[0]
        shapes = first_rings[first : last + 1] - rings[0]
        inside = _inside(edges, rule, stride, parts, shapes)
        filled.append(spans.split(*inside, stride, last - first))
    return spans.concatenate(filled)


def fill_edges(ends: Floats, owner: Ints, count: int, height: int, width: int) -> tuple[Ints, Ints]:
    """As `fill_rings` by `"center"`, for `count` shapes of loose edges."""
    (x0, y0, x1, y1), stride = ends.T, height * width + 1
    column0, column1 = (next_columns(x, width, "center") for x in (x0, x1))
    heights = np.full(len(owner), height, dtype=np.int64)
    edges = Edges(x0, y0, x1, y1, column0, column1, heights, owner.astype(np.int64) * stride)
    return spans.split(*spans.merge(*_fill_centres(edges)), stride, count)


class Edges(NamedTuple):
    """Edges from `(x0, y0)` to `(x1, y1)`, each of which crosses a range of columns."""

    x0: Floats
    y0: Floats
    x1: Floats
    y1: Floats
    column0: Ints  # the first column of the canvas past each end
    column1: Ints
    height: Ints  # of the canvas
    origin: Ints  # the position of the canvas's first pixel, which keeps rings apart

    def take(self, rows: Ints) -> Edges:
        """Return these rows."""
        return Edges._make(field.take(rows) for field in self)

    def within(self, left: int, right: int) -> Edges:
        """Return the same edges, crossing only the columns from `left` to below `right`."""
        column0, column1 = self.column0.clip(left, right), self.column1.clip(left, right)
        return self._replace(column0=column0, column1=column1)

    def crossed(self) -> tuple[Ints, Ints]:
        """Return how many columns each edge crosses, and the column of each crossing."""
        counts = np.abs(self.column1 - self.column0)
        return counts, expand(np.minimum(self.column0, self.column1), counts)

    def positions(self, counts: Ints, columns: Ints, rows: Array) -> Ints:
        """Return the position of each crossing, from its row on the canvas or off it."""
        height = self.height.repeat(counts)
        positions: Ints = np.minimum(np.maximum(rows.astype(np.int64), 0), height)
        positions += columns * height
        positions += self.origin.repeat(counts)
        return positions


def _inside(edges: Edges, rule: str, stride: int, parts: Ints, shapes: Ints) -> tuple[Ints, Ints]:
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

    starts, stops = _fill_centres(edges) if rule == "center" else _fill_as_coco(edges)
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
    origins = np.arange(groups[-1] + 1, dtype=np.int64) * stride
    shift = (np.arange(len(groups) - 1, dtype=np.int64) * stride).repeat(np.diff(groups)) - origins[
        :-1
    ]
    shift = shift.repeat(np.diff(starts.searchsorted(origins)))
    return starts + shift, stops + shift


def _fill_centres(edges: Edges) -> tuple[Ints, Ints]:
    """Return rising starts and stops of the centres wound around. A tie moves right, then down."""
    counts, columns = edges.crossed()
    x0, y0, x1, y1 = (field.repeat(counts) for field in edges[:4])
    x = columns + 0.5
    y = y0 + (x - x0) / (x1 - x0) * (y1 - y0)
    rows = np.rint(y)  # the first whose centre is below the edge, unless the edge is close to one
    close = (0.5 - np.abs(y - rows) <= _ROUNDING * (np.abs(y0) + np.abs(y1))).nonzero()[0]
    is_rightward = x1 > x0
    if len(close):
        x0, y0, x1, y1, row = x0[close], y0[close], x1[close], y1[close], np.floor(y[close])
        direction = np.sign(x1 - x0)
        below = side(x0, y0, x1, y1, x[close], row + 0.5) * direction
        rows[close] = row + np.where(below == 0, (y1 - y0) * direction > 0, below < 0)

    events = edges.positions(counts, columns, rows) * 2 + is_rightward
    events.sort()
    wound = ((events & 1) * 2 - 1).cumsum().nonzero()[0]
    events >>= 1
    return events[wound], events[wound + 1]


def _fill_as_coco(edges: Edges) -> tuple[Ints, Ints]:
    """Fill from each crossing to the next, where COCO's steps along the fine grid put them."""
    edges = Edges._make([*map(on_fine_grid, edges[:4]), *edges[4:]])
    crosses = edges.column0 != edges.column1
    is_steep = np.abs(edges.y1 - edges.y0) > np.abs(edges.x1 - edges.x0)
    toggles = []
    for chosen, fine_rows in ((crosses & is_steep, _steep), (crosses & ~is_steep, _shallow)):
        some = edges.take(chosen.nonzero()[0])
        counts, columns = some.crossed()
        fine = fine_rows(some, counts, columns * float(FINE) + 2).astype(np.int64)
        toggles.append(some.positions(counts, columns, (fine + 2) // FINE))
    positions = np.concatenate(toggles)
    positions.sort()
    return positions[::2], positions[1::2]


def _shallow(edges: Edges, counts: Ints, line: Floats) -> Floats:
    """Return the lesser y of the step from x = `line` to the next, for edges drawn along x."""
    x, y = np.where(edges.x0 < edges.x1, edges[:2], edges[2:4])
    slope = (edges.y1 - edges.y0) / (edges.x1 - edges.x0)
    steps = line - (x - (slope < 0)).repeat(counts)
    rows: Floats = y.repeat(counts) + slope.repeat(counts) * steps + 0.5
    return rows


def _steep(edges: Edges, counts: Ints, line: Floats) -> Floats:
    """Return the lesser y of the step between x = `line` and the next, for edges drawn along y."""
    x, y = np.where(edges.y0 < edges.y1, edges[:2], edges[2:4]).repeat(counts, axis=1)
    slope = ((edges.x1 - edges.x0) / (edges.y1 - edges.y0)).repeat(counts)
    # The point nearest to the crossing starts or ends that step. COCO's own sum says which.
    steps = np.rint((line + 0.5 - x) / slope)
    is_past = (x + slope * steps + 0.5 >= line + 1) == (slope > 0)
    rows: Floats = y + steps - is_past
    return rows
