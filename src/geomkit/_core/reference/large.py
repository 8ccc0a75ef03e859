"""Prepare polygons of very many points. Both backends leave that to this.

Making a shape valid takes time in proportion to its pairs of edges that lie above each other. Two
kinds of large shape have very many, and need not pay for them:

- A scene of small rings is cut into horizontal bands, and each band is made valid alone.
- A scribble, such as points out of order, is refused after a look along a few vertical lines.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from geomkit._arrays import Floats, Ints, ignoring_underflow, offsets_of, owners_of
from geomkit._core.edges import (
    MOST_PIECES,
    MOST_STACKED,
    TooTangledError,
    count_stacked,
    envelopes,
    following,
)
from geomkit._core.reference.clip import rebuilt_from
from geomkit._core.shapes import LEFT, RIGHT, Rings, Shapes

# From about this many pairs of edges above each other, bands save more than clipping costs.
_WORTH_BANDS = 2**22
# A band is about this many rings tall, so that few rings are cut. It holds at least so many, too.
_RINGS_TALL, _LEAST_RINGS = 8, 256
# With fewer bands than this the rings are a pile, which uniting a few at a time serves better.
_LEAST_BANDS = 4
# A scribble winds more than once round this share of its height, at each of these of its width.
_OVERWOUND, _PROBES = 0.01, (0.3, 0.5, 0.7)


@ignoring_underflow
def prepare_large(rings: Rings, rows: Ints, prepare: Callable[[Rings], Shapes]) -> Shapes:
    """Return what `prepare` would, but for rounding. `rows` are the shapes of many points."""
    points, ring_starts, part_starts, shape_starts = rings
    first_rings = part_starts[shape_starts]
    scenes = {}
    for row in rows.tolist():
        starts = ring_starts[first_rings[row] : first_rings[row + 1] + 1]
        own, starts = points[starts[0] : starts[-1]], starts - starts[0]
        for ring in (np.diff(starts) ** 2 > 2 * MOST_PIECES).nonzero()[0]:
            _refuse_scribble(own[starts[ring] : starts[ring + 1]], row)
        if len(starts) > _LEAST_BANDS * _LEAST_RINGS:
            bands, stacked = _bands(own, starts), _stacked(own, starts)
            if len(bands) >= _LEAST_BANDS and stacked > _WORTH_BANDS:
                scenes[row] = bands, stacked
    if not scenes:
        return prepare(rings)

    banded, windows = np.array([*scenes]), [bands for bands, _ in scenes.values()]
    shapes = prepare(_emptied(rings, banded))
    shapes.rings = rings
    shapes.extents[banded, :4] = [[*bands[0, :2], *bands[-1, 2:]] for bands in windows]
    owner = banded.take(owners_of(np.array([*map(len, windows)])))
    shapes = rebuilt_from(shapes, owner, np.concatenate(windows))
    assert shapes.offsets is not None
    for row, (_, stacked) in scenes.items():
        edges = shapes.values[shapes.offsets[row] : shapes.offsets[row + 1]]
        # Cutting adds edges, which alone must not take a shape past the limit.
        if min(stacked, count_stacked(edges[:, LEFT], edges[:, RIGHT])) > MOST_STACKED:
            raise TooTangledError(row, MOST_STACKED)
    return shapes


def _stacked(points: Floats, ring_starts: Ints) -> int:
    """Return how many pairs of the rings' edges lie above each other."""
    start, end = points[:, 0], points[following(ring_starts), 0]
    has_width = start != end
    return count_stacked(np.minimum(start, end)[has_width], np.maximum(start, end)[has_width])


def _refuse_scribble(ring: Floats, row: int) -> None:
    """Raise at once for a ring that plainly needs making valid, and is past the limit for it."""
    x, y = ring.T
    for share in _PROBES:
        line = x.min() + share * np.ptp(x)
        is_left = x < line
        start = (is_left != np.roll(is_left, -1)).nonzero()[0]
        end = (start + 1) % len(ring)
        heights = y[start] + (y[end] - y[start]) * ((line - x[start]) / (x[end] - x[start]))
        order = heights.argsort()
        winding = np.where(is_left[start[order]], 1, -1).cumsum()
        if np.diff(heights[order])[np.abs(winding[:-1]) > 1].sum() <= _OVERWOUND * np.ptp(y):
            return
    stacked = _stacked(ring, np.array([0, len(ring)]))
    if stacked - len(ring) > MOST_PIECES:
        raise TooTangledError(row, MOST_STACKED if stacked > MOST_STACKED else MOST_PIECES)


def _bands(points: Floats, ring_starts: Ints) -> Floats:
    """Return the xyxy of bands that fill the rings' envelope, from the top down."""
    xyxy = envelopes(points, np.unique(ring_starts))
    tops, bottoms = np.sort(xyxy[:, 1]), np.sort(xyxy[:, 3])
    side_by_side = count_stacked(tops, bottoms) // len(tops)
    cuts = np.unique(np.append(tops[:: max(_RINGS_TALL * side_by_side, _LEAST_RINGS)], bottoms[-1]))
    left, right = xyxy[:, 0].min(), xyxy[:, 2].max()
    return np.column_stack(np.broadcast_arrays(left, cuts[:-1], right, cuts[1:]))


def _emptied(rings: Rings, rows: Ints) -> Rings:
    """Return the same shapes, but with no parts in these rows."""
    points, *levels = rings
    lengths, ring_counts, part_counts = map(np.diff, levels)
    keeps_shape = np.ones(len(part_counts), dtype=bool)
    keeps_shape[rows] = False
    keeps_part = keeps_shape.repeat(part_counts)
    keeps_ring = keeps_part.repeat(ring_counts)
    return (
        points[keeps_ring.repeat(lengths)],
        offsets_of(lengths[keeps_ring]),
        offsets_of(ring_counts[keeps_part]),
        offsets_of(part_counts * keeps_shape),
    )
