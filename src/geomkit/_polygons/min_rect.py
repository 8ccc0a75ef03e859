"""The minimum-area rectangle around points, by rotating calipers (Toussaint, 1983).

It lies along a side of their convex hull (Freeman and Shapira, 1975).
A rectangle is a row of `(centre x, centre y, width, height, radians)`.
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
    offsets_of,
    owners_of,
    run_lengths,
    run_starts,
)
from geomkit._core.edges import following
from geomkit._masks import runs

# Areas and angles this close count as equal, so that rounding does not choose between them.
TIE = 1e-12
# Every side of a quad's convex hull is among these, whatever the order of its corners.
_FROM, _TO = np.array([0, 1, 2, 3, 0, 1]), np.array([1, 2, 3, 0, 2, 3])
_QUADS_PER_CHUNK = 2048


@ignoring_underflow
def around_quads(corners: Array) -> Floats:
    """Return the `(N, 5)` rectangles around `(N, 4, 2)` corners. Four points need no hull."""
    boxes = np.empty((len(corners), 5))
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
def around_points(points: Array, offsets: Ints) -> Floats:
    """Return the `(N, 5)` rectangles around N ranges of `(K, 2)` points, none of them empty."""
    counts = np.diff(offsets)
    boxes = np.empty((len(counts), 5))
    for part in batches(counts):
        x, y = np.array(points[offsets[part.start] : offsets[part.stop]].T, np.float64, order="C")
        bounds = offsets_of(counts[part])
        order = np.lexsort((y, x, owners_of(counts[part])))
        x, y = x.take(order), y.take(order)
        # From a point of each shape, so that map coordinates keep their digits.
        origin = np.array([x.take(bounds[:-1]), y.take(bounds[:-1])])
        x -= origin[0].repeat(counts[part])
        y -= origin[1].repeat(counts[part])
        rows = _hulls(x, y, bounds)
        owners = bounds.searchsorted(rows, side="right") - 1
        boxes[part] = _boxes(origin, *_calipers(x.take(rows), y.take(rows), owners))
    return boxes


def _hulls(x: Floats, y: Floats, offsets: Ints) -> Ints:
    """Return the rows of each hull, clockwise on screen from the left. Points are sorted by x.

    This is Quickhull, on every side of every hull at once.
    """
    # Each shape's points there and back, so that a side's candidates lie between its ends.
    counts = np.diff(offsets)
    turn = counts.repeat(2 * counts)
    step = expand(np.zeros_like(counts), 2 * counts)
    rows = offsets[:-1].repeat(2 * counts) + np.minimum(step, 2 * turn - 1 - step)
    is_end = ((step == turn - 1) & (step > 0)) | (step == 2 * turn - 1)
    is_vertex = is_end | (step == 0) | (step == turn)
    while len(open_ := (~is_vertex).nonzero()[0]):
        vertices, side = rows[is_vertex], is_vertex.cumsum().take(open_)
        a, b, p = vertices.take(side - 1), vertices.take(side), rows.take(open_)
        outside = (x[p] - x[a]) * (y[b] - y[a]) - (y[p] - y[a]) * (x[b] - x[a])
        starts = run_starts(side)
        is_vertex[open_[_first_where(outside == _each(np.maximum, outside, starts), side)]] = True
        kept = np.ones(len(rows), dtype=bool)
        kept[open_] = outside > 0
        rows, is_vertex, is_end = rows[kept], is_vertex[kept], is_end[kept]
    hulls: Ints = rows[~is_end]
    return hulls


def _calipers(x: Floats, y: Floats, owners: Ints) -> tuple[Floats, ...]:
    """Return the direction of each hull's best side, and its bounds along and across that."""
    starts = run_starts(owners)
    after = following(np.append(starts, len(x)))
    cos, sin = _direction(x.take(after) - x, y.take(after) - y)
    # From the leftmost point the sides turn steadily, from just past straight up to straight up.
    turned = np.arctan2(cos, -sin)
    turned[turned <= 0] += 2 * np.pi
    turned[starts] = np.arctan2(np.abs(cos[starts]), -sin[starts])
    # Complex numbers sort by their real part first, so one search serves all hulls.
    sides = owners + 1j * turned
    last = np.append(starts[1:], len(x)).take(owners) - 1

    def farthest(quarters: int) -> Ints:
        """Return the vertex at which the hull has turned this much further than each side."""
        angles = owners + 1j * ((turned + quarters * np.pi / 2) % (2 * np.pi))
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
    return np.array([cx, cy, u1 - u0, v1 - v0, np.arctan2(sin, cos)]).T


@ignoring_underflow
def facing(boxes: Floats, radians: Floats | float) -> Floats:
    """Return the same rectangles, each with the width along its side nearest to `radians`."""
    turns = np.floor((boxes[:, 4] - radians) / (np.pi / 2) + (0.5 + TIE))
    turned = np.where((turns % 2 == 1)[:, None], boxes[:, [0, 1, 3, 2, 4]], boxes)
    turned[:, 4] -= turns * (np.pi / 2)
    return turned


@ignoring_underflow
def first_edge_angles(corners: Array) -> Floats:
    """Return the direction from the first corner of each quad to its second, in radians."""
    dx, dy = np.subtract(corners[:, 1], corners[:, 0], dtype=np.float64).T
    return np.asarray(np.arctan2(dy, dx))


@ignoring_underflow
def corners_of(boxes: Floats) -> Floats:
    """Return `(N, 4, 2)` corners, clockwise on screen from the one that is top left at angle 0."""
    cx, cy, width, height, angle = boxes.T
    corners = np.empty((len(cx), 4, 2))
    cos, sin = np.cos(angle) / 2, np.sin(angle) / 2
    halves = [(cx, width * cos, -height * sin), (cy, width * sin, height * cos)]
    for axis, (centre, along, across) in enumerate(halves):
        falling, rising = along + across, along - across
        corners[:, 0, axis], corners[:, 1, axis] = centre - falling, centre + rising
        corners[:, 2, axis], corners[:, 3, axis] = centre + falling, centre - rising
    return corners


def extremes(masks: runs.Runs) -> tuple[Ints, Ints]:
    """Return the four outermost corners of each column, and where each mask's begin."""
    x, top, bottom, offsets = runs.cut(masks.spans, masks.offsets, masks.height)
    columns = run_starts(owners_of(np.diff(offsets)) * masks.width + x)
    x, top, bottom = x.take(columns), top.take(columns), np.maximum.reduceat(bottom, columns)
    points = np.array([x, top, x, bottom, x + 1, top, x + 1, bottom]).T.reshape(-1, 2)
    return points, 4 * columns.searchsorted(offsets)
