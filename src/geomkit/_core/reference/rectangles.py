"""The minimum-area rectangle around points, by rotating calipers (Toussaint, 1983).

It lies along a side of their convex hull (Freeman and Shapira, 1975).
`native/rectangles.c` does the same arithmetic in the same order.
"""

from __future__ import annotations

import numpy as np

from geomkit._arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    batches,
    expand,
    ignoring_underflow,
    owners_of,
    run_lengths,
    run_starts,
)
from geomkit._core.edges import following
from geomkit._core.shapes import TIE

# Every side of a quad's convex hull is among these, whatever the order of its corners.
_FROM, _TO = np.array([0, 1, 2, 3, 0, 1]), np.array([1, 2, 3, 0, 2, 3])
_QUADS_PER_CHUNK = 2048


@ignoring_underflow
def enclose_quads(corners: Array) -> Floats:
    """Return the `(N, 6)` rectangles around `(N, 4, 2)` corners. Four points need no hull."""
    boxes = np.empty((len(corners), 6))
    for start in range(0, len(corners), _QUADS_PER_CHUNK):
        part = slice(start, start + _QUADS_PER_CHUNK)
        points = np.array(corners[part].T, np.float64, order="C")
        x, y = points - points[:, :1]
        cos, sin = _direction(x[_TO] - x[_FROM], y[_TO] - y[_FROM])
        u = x[:, None] * cos + y[:, None] * sin  # (corner, direction, quad)
        v = y[:, None] * cos - x[:, None] * sin
        u0, u1, v0, v1 = u.min(axis=0), u.max(axis=0), v.min(axis=0), v.max(axis=0)
        area = (u1 - u0) * (v1 - v0)
        best = (area <= area.min(axis=0) * (1 + TIE)).argmax(axis=0), np.arange(x.shape[1])
        boxes[part] = _boxes(points[:, 0], *(side[best] for side in (cos, sin, u0, u1, v0, v1)))
    return boxes


@ignoring_underflow
def enclose_points(points: Array, offsets: Ints) -> Floats:
    """Return the `(N, 6)` rectangles around N ranges of `(K, 2)` points."""
    boxes = np.tile([0.0, 0, 0, 0, 1, 0], (len(offsets) - 1, 1))
    filled = np.diff(offsets).nonzero()[0]
    for part in batches(np.diff(offsets).take(filled)):
        shapes = filled[part]
        bounds = np.append(offsets.take(shapes), offsets[shapes[-1] + 1])
        x, y = np.array(points[bounds[0] : bounds[-1]].T, np.float64, order="C")
        bounds, counts = bounds - bounds[0], np.diff(bounds)
        owners = owners_of(counts)
        # From the leftmost point of each shape, so that map coordinates keep their digits.
        left = np.minimum.reduceat(x, bounds[:-1])
        x -= left.repeat(counts)
        origin = np.array([left, np.minimum.reduceat(np.where(x, np.inf, y), bounds[:-1])])
        y -= origin[1].repeat(counts)
        order = np.lexsort((y, x, owners))
        x, y = x.take(order) + 0.0, y.take(order) + 0.0  # every zero is positive
        rows = _hulls(x, y, bounds)
        boxes[shapes] = _boxes(origin, *_calipers(x.take(rows), y.take(rows), owners.take(rows)))
    return boxes


def _hulls(x: Floats, y: Floats, offsets: Ints) -> Ints:
    """Return the rows of each hull, clockwise on screen from the left. Points are sorted by x.

    This is Quickhull (Barber et al., 1996), on every side of every hull at once.
    """
    # Each shape's points there and back, so that a side's candidates lie between its ends.
    counts = np.diff(offsets)
    turn = counts.repeat(2 * counts)
    step = expand(np.zeros_like(counts), 2 * counts)
    rows = offsets[:-1].repeat(2 * counts) + np.minimum(step, 2 * turn - 1 - step)
    is_end = ((step == turn - 1) & (step > 0)) | (step == 2 * turn - 1)
    is_tip = is_end | (step == 0) | (step == turn)  # the leftmost point or the rightmost
    is_vertex = is_tip.copy()
    while len(open_ := (~is_vertex).nonzero()[0]):
        vertices, side = rows[is_vertex], is_vertex.cumsum().take(open_)
        a, b, p = vertices.take(side - 1), vertices.take(side), rows.take(open_)
        outside = (x[p] - x[a]) * (y[b] - y[a]) - (y[p] - y[a]) * (x[b] - x[a])
        starts = run_starts(side)
        is_vertex[open_[_first_where(outside == _each(np.maximum, outside, starts), side)]] = True
        kept = np.ones(len(rows), dtype=bool)
        kept[open_] = outside > 0
        rows, is_vertex, is_tip, is_end = (own[kept] for own in (rows, is_vertex, is_tip, is_end))
    # Rounding can take the inner of two near copies for the farthest. That leaves a dent, whose
    # short side may point anywhere.
    while not (kept := is_tip | ~_are_dents(x.take(rows), y.take(rows))).all():
        rows, is_tip, is_end = rows[kept], is_tip[kept], is_end[kept]
    hulls: Ints = rows[~is_end]
    return hulls


def _are_dents(x: Floats, y: Floats) -> Bools:
    """Return at which points a path turns anticlockwise on screen."""
    dx, dy, is_dent = np.diff(x), np.diff(y), np.zeros(len(x), dtype=bool)
    is_dent[1:-1] = dx[:-1] * dy[1:] < dy[:-1] * dx[1:]
    return is_dent


def _calipers(x: Floats, y: Floats, owners: Ints) -> tuple[Floats, ...]:
    """Return the direction of each hull's best side, and its bounds along and across that."""
    starts = run_starts(owners)
    after = following(np.append(starts, len(x)))
    cos, sin = _direction(x.take(after) - x, y.take(after) - y)
    # From the leftmost point the sides turn steadily, from just past straight up to straight up.
    # `turned` runs from 0 to 4. It is no angle, but rises with it, and by 1 in a quarter turn.
    lean = sin / (np.abs(sin) + np.abs(cos))
    turned = np.where(cos > 0, 1 + lean, 3 - lean)
    turned[starts] = 1 + lean[starts]
    # Complex numbers sort by their real part first, so one search serves all hulls.
    sides = np.maximum.accumulate(owners + 1j * turned)  # rounding must not turn a side back
    last = np.append(starts[1:], len(x)).take(owners) - 1

    def farthest(quarters: int) -> Ints:
        """Return the vertex at which the hull has turned this much further than each side."""
        angles = owners + 1j * ((sides.imag + quarters) % 4)
        vertex = sides.searchsorted(angles)
        return np.where(vertex > last, starts.take(owners), vertex)

    u1, u0 = (x[at] * cos + y[at] * sin for at in (farthest(1), farthest(3)))
    v0, v1 = (y[at] * cos - x[at] * sin for at in (slice(None), farthest(2)))
    u1, v1 = np.maximum(u0, u1), np.maximum(v0, v1)  # rounding can turn a flat hull inside out
    area = (u1 - u0) * (v1 - v0)
    best = _first_where(area <= _each(np.minimum, area, starts) * (1 + TIE), owners)
    return tuple(values.take(best) for values in (cos, sin, u0, u1, v0, v1))


def _each(reduction: np.ufunc, values: Floats, starts: Ints) -> Floats:
    """Return, for each value, the reduction of its run."""
    return reduction.reduceat(values, starts).repeat(run_lengths(starts, len(values)))


def _first_where(chosen: Bools, owners: Ints) -> Ints:
    places = chosen.nonzero()[0]
    return places.take(run_starts(owners.take(places)))


def _direction(dx: Floats, dy: Floats) -> tuple[Floats, Floats]:
    dx[(dx == 0) & (dy == 0)] = 1.0  # a repeated point
    length = np.hypot(dx, dy)
    return dx / length, dy / length


def _boxes(origin: Floats, *frame: Floats) -> Floats:
    cos, sin, u0, u1, v0, v1 = frame
    u, v = (u0 + u1) / 2, (v0 + v1) / 2
    cx, cy = origin[0] + (u * cos - v * sin), origin[1] + (u * sin + v * cos)
    return np.array([cx + 0.0, cy + 0.0, u1 - u0 + 0.0, v1 - v0 + 0.0, cos, sin]).T


@ignoring_underflow
def corners(boxes: Floats, cos: Floats, sin: Floats) -> Floats:
    """Return `(N, 4, 2)` corners, clockwise on screen from the one that is top left at angle 0."""
    cx, cy, width, height, _ = boxes.T
    corners = np.empty((len(cx), 4, 2))
    cos, sin = cos / 2, sin / 2
    halves = [(cx, width * cos, -height * sin), (cy, width * sin, height * cos)]
    for axis, (centre, along, across) in enumerate(halves):
        falling, rising = along + across, along - across
        corners[:, 0, axis], corners[:, 1, axis] = centre - falling, centre + rising
        corners[:, 2, axis], corners[:, 3, axis] = centre + falling, centre - rising
    return corners
