"""Scan-line polygon fill, down each pixel column and straight into spans.

Each edge is cut where it crosses the columns, the crossings are sorted, and a fill rule says what
lies between them: `"center"` is the nonzero winding rule at pixel centres, and `"coco"`, which is
the core's, the even-odd rule with the rounding of COCO's masks.

To be worked on together, the canvases of many rings or shapes lie on one line, `stride` apart.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from geomkit import _core
from geomkit._arrays import Array, Floats, Ints, batches, ignoring_underflow, owners_of
from geomkit._core import spans
from geomkit._core.edges import crossed_columns, crossings, following, next_columns, side
from geomkit._core.shapes import Rings

# Rounding moves a crossing by less than this share of its edge's distance from y = 0.
_ROUNDING = 2.0**-48


@ignoring_underflow
def fill_rings(rings: Rings, heights: Ints, widths: Ints, rule: str) -> tuple[Ints, Ints]:
    """Return the spans and offsets of shapes filled by `"center"` or `"coco"`, a canvas each."""
    points, ring_starts, part_starts, shape_starts = rings
    first_rings, canvases = part_starts[shape_starts], np.column_stack([heights, widths])
    if rule == "coco" and len(part_starts) == len(ring_starts):  # there are no holes
        return _core.fill_as_coco(points, ring_starts, first_rings, canvases)
    filled = []
    for batch in batches(np.diff(crossed_columns(rings, widths, rule)[1] + first_rings)):
        shapes = first_rings[batch.start : batch.stop + 1]
        parts = part_starts[shape_starts[batch.start] : shape_starts[batch.stop] + 1]
        starts = ring_starts[shapes[0] : shapes[-1] + 1]
        stride = int(canvases[batch].prod(axis=1).max()) + 1
        own = points[starts[0] : starts[-1]], starts - starts[0]
        bands = [
            _shapes_of_rings(*band, stride, parts - shapes[0], shapes - shapes[0])
            for band in _fill_each(*own, canvases[batch].repeat(np.diff(shapes), 0), stride, rule)
        ]
        filled.append(spans.split(*_joined(bands), stride, len(shapes) - 1))
    return spans.concatenate(filled)


@ignoring_underflow
def fill_edges(ends: Floats, owner: Ints, count: int, height: int, width: int) -> tuple[Ints, Ints]:
    """As `fill_rings` by `"center"`, for `(E, 4)` edges, from and to, and the shape of each."""
    stride, canvases = height * width + 1, np.full((len(owner), 2), [height, width], np.int64)
    bands = _fill_centres(ends, canvases, owner.astype(np.int64) * stride)
    return spans.split(*_joined([spans.merge(*band) for band in bands]), stride, count)


def _joined(bands: list[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    return bands[0] if len(bands) == 1 else spans.merge(*np.concatenate(bands, axis=1))


def _fill_each(
    points: Floats, ring_starts: Ints, canvases: Ints, stride: int, rule: str
) -> Iterator[tuple[Ints, Ints]]:
    """Yield, band by band, the rising starts and stops of the inside of each ring."""
    if rule == "coco":
        inside, offsets = _core.fill_as_coco(
            points, ring_starts, np.arange(len(ring_starts)), canvases
        )
        origin = owners_of(np.diff(offsets)) * stride
        yield inside[:, 0] + origin, inside[:, 1] + origin
    else:
        ends, ring = (
            np.hstack([points, points[following(ring_starts)]]),
            owners_of(np.diff(ring_starts)),
        )
        yield from _fill_centres(ends, canvases[ring], ring * stride)


def _fill_centres(ends: Floats, canvases: Ints, origins: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Yield, band by band, the rising starts and stops of the centres that edges wind around.

    Each edge has its canvas, and that one's place on the line. A tie moves right, then down.
    """
    heights, widths = canvases.T
    for edge, columns in crossings(*(next_columns(x, widths, "center") for x in ends.T[::2])):
        x0, y0, x1, y1 = (column[edge] for column in ends.T)
        height, rows = heights[edge], _rows_below(x0, y0, x1, y1, columns + 0.5)
        events = (origins[edge] + columns * height + rows.clip(0, height)) * 2 + (x1 > x0)
        events.sort()
        wound = ((events & 1) * 2 - 1).cumsum().nonzero()[0]
        yield events[wound] >> 1, events[wound + 1] >> 1


def _rows_below(x0: Floats, y0: Floats, x1: Floats, y1: Floats, x: Array) -> Ints:
    """Return the first row whose centre lies below each edge at `x`."""
    y = y0 + (x - x0) / (x1 - x0) * (y1 - y0)
    rows = np.rint(y)  # unless the edge is close to a centre
    close = (0.5 - np.abs(y - rows) <= _ROUNDING * (np.abs(y0) + np.abs(y1))).nonzero()[0]
    if len(close):
        x0, y0, x1, y1, row = x0[close], y0[close], x1[close], y1[close], np.floor(y[close])
        direction = np.sign(x1 - x0)
        below = side(x0, y0, x1, y1, x[close], row + 0.5) * direction
        rows[close] = row + np.where(below == 0, (y1 - y0) * direction > 0, below < 0)
    return np.asarray(rows, np.int64)


def _shapes_of_rings(
    starts: Ints, stops: Ints, stride: int, parts: Ints, shapes: Ints
) -> tuple[Ints, Ints]:
    """Take holes from their parts, and unite those. `parts` and `shapes` are offsets into rings."""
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
    shift = owners_of(np.diff(groups)) * stride - origins[:-1]
    shift = shift.repeat(np.diff(starts.searchsorted(origins)))
    return starts + shift, stops + shift
