"""The fill rules: where edges cross the pixel columns, and what lies between the crossings."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from geomkit._arrays import Array, Floats, Ints, expand
from geomkit._polygons.orientation import side

# COCO draws on a grid this many times as fine. Column c lies between its lines 5 c + 2 and 5 c + 3.
_FINE = 5
# Rounding moves a crossing by less than this share of its edge's distance from y = 0.
_ROUNDING = 2.0**-48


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


class Rule(NamedTuple):
    """A way to fill rings."""

    columns: Callable[[Floats], Floats]  # the first column past each x, on an endless canvas
    fill: Callable[[Edges], tuple[Ints, Ints]]  # rising starts and stops; some empty or touching


def _fill_centres(edges: Edges) -> tuple[Ints, Ints]:
    """Fill the pixels whose centre the ring winds around. A tie moves right, and then down."""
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


def _on_fine_grid(values: Floats) -> Floats:
    fine: Floats = np.trunc(_FINE * values + 0.5)
    return fine


def _fill_as_coco(edges: Edges) -> tuple[Ints, Ints]:
    """Fill from each crossing to the next, where COCO's steps along the fine grid put them."""
    edges = Edges._make([*map(_on_fine_grid, edges[:4]), *edges[4:]])
    crosses = edges.column0 != edges.column1
    is_steep = np.abs(edges.y1 - edges.y0) > np.abs(edges.x1 - edges.x0)
    toggles = []
    for chosen, fine_rows in ((crosses & is_steep, _steep), (crosses & ~is_steep, _shallow)):
        some = edges.take(chosen.nonzero()[0])
        counts, columns = some.crossed()
        fine = fine_rows(some, counts, columns * float(_FINE) + 2).astype(np.int64)
        toggles.append(some.positions(counts, columns, (fine + 2) // _FINE))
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


RULES = {
    "center": Rule(lambda x: np.ceil(x - 0.5), _fill_centres),
    "coco": Rule(lambda x: np.ceil((_on_fine_grid(x) - 2) / _FINE), _fill_as_coco),
}
