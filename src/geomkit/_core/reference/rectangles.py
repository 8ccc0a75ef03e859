"""The minimum-area rectangle around points, by rotating calipers (Toussaint, 1983).

It lies along a side of their convex hull (Freeman and Shapira, 1975).
`native/rectangles.c` does the same arithmetic in the same order.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from geomkit._arrays import Array, Floats, Ints, ignoring_underflow
from geomkit._core.shapes import TIE

# Every side of a quad's convex hull is among these, whatever the order of its corners.
_FROM, _TO = np.array([0, 1, 2, 3, 0, 1]), np.array([1, 2, 3, 0, 2, 3])


@ignoring_underflow
def enclose_quads(corners: Array) -> Floats:
    """Return the smallest rectangle around each of `(N, 4, 2)` quads. Four points need no hull.

    Its row holds the centre, the width, the height, and the cosine and sine of the width's
    direction. Angles are left to NumPy, whose trigonometry differs from C's in the last bit.
    """
    points = np.array(corners.T, np.float64, order="C")
    x, y = points - points[:, :1]
    cos, sin = _direction(x[_TO] - x[_FROM], y[_TO] - y[_FROM])
    u = x[:, None] * cos + y[:, None] * sin  # (corner, direction, quad)
    v = y[:, None] * cos - x[:, None] * sin
    frames = np.array([cos, sin, u.min(axis=0), u.max(axis=0), v.min(axis=0), v.max(axis=0)])
    return _smallest(frames, points[:, 0])


@ignoring_underflow
def enclose_points(points: Array, offsets: Ints) -> Floats:
    """As `enclose_quads`, for N ranges of `(K, 2)` points. An empty one is a point at 0."""
    boxes = np.tile([0.0, 0, 0, 0, 1, 0], (len(offsets) - 1, 1))
    for box, (start, stop) in zip(boxes, pairwise(offsets.tolist()), strict=True):
        if start < stop:
            x, y = points[start:stop].T.astype(np.float64)
            # From the leftmost point, so that map coordinates keep their digits.
            origin = np.array([x.min(), y[x == x.min()].min()])
            x, y = x - origin[0] + 0.0, y - origin[1] + 0.0  # every zero is positive
            order = np.lexsort([y, x])
            hull = np.concatenate([_chain(x, y, order), _chain(x, y, order[::-1])])
            box[:] = _smallest(_calipers(x[hull], y[hull])[:, :, None], origin[:, None])[0]
    return boxes


def _chain(x: Floats, y: Floats, rows: Ints) -> Ints:
    """Return the hull's vertices from the first of the sorted `rows` up to but without the last.

    They run clockwise on screen. This is Quickhull (Barber et al., 1996).
    """
    chain, sides = [], [(rows[0], rows[1:-1], rows[-1])]
    while sides:
        a, between, b = sides.pop()
        outside = (x[between] - x[a]) * (y[b] - y[a]) - (y[between] - y[a]) * (x[b] - x[a])
        between, outside = between[outside > 0], outside[outside > 0]
        if len(between):
            far = outside.argmax()
            sides += [(between[far], between[far + 1 :], b), (a, between[:far], between[far])]
        else:
            chain.append(a)
    # Rounding can take the inner of two near copies for the farthest. That leaves a dent, whose
    # short side may point anywhere.
    path = np.array([*chain, rows[-1]])
    while True:
        dx, dy = np.diff(x[path]), np.diff(y[path])
        if not len(dents := (dx[:-1] * dy[1:] < dy[:-1] * dx[1:]).nonzero()[0]):
            return path[:-1]
        path = np.delete(path, dents + 1)


def _calipers(x: Floats, y: Floats) -> Floats:
    """Return the frame of each side of a hull, as `_smallest` takes them."""
    cos, sin = _direction(np.roll(x, -1) - x, np.roll(y, -1) - y)
    # From the leftmost point the sides turn steadily, from just past straight up to straight up.
    # `turned` runs from 0 to 4. It is no angle, but rises with it, and by 1 in a quarter turn.
    lean = sin / (np.abs(sin) + np.abs(cos))
    turned = np.where(cos > 0, 1 + lean, 3 - lean)
    turned[0] = 1 + lean[0]
    turned = np.maximum.accumulate(turned)  # rounding must not turn a side back
    ahead, opposite, behind = (turned.searchsorted((turned + k) % 4) % len(x) for k in (1, 2, 3))
    u0, u1 = (x[at] * cos + y[at] * sin for at in (behind, ahead))
    v0, v1 = y * cos - x * sin, y[opposite] * cos - x[opposite] * sin
    # Rounding can turn a flat hull inside out.
    return np.array([cos, sin, u0, np.maximum(u0, u1), v0, np.maximum(v0, v1)])


def _direction(dx: Floats, dy: Floats) -> tuple[Floats, Floats]:
    dx[(dx == 0) & (dy == 0)] = 1.0  # a repeated point
    length = np.hypot(dx, dy)
    return dx / length, dy / length


def _smallest(frames: Floats, origin: Floats) -> Floats:
    """Return the rectangle of the first of each shape's frames that tie for the least area.

    The axes are (6, direction, shape): a cosine and sine, and the bounds along and across that.
    """
    area = (frames[3] - frames[2]) * (frames[5] - frames[4])
    best = (area <= area.min(axis=0) * (1 + TIE)).argmax(axis=0)
    cos, sin, u0, u1, v0, v1 = frames[:, best, np.arange(len(best))]
    u, v = (u0 + u1) / 2, (v0 + v1) / 2
    cx, cy = origin[0] + (u * cos - v * sin), origin[1] + (u * sin + v * cos)
    return np.array([cx + 0.0, cy + 0.0, u1 - u0 + 0.0, v1 - v0 + 0.0, cos, sin]).T


@ignoring_underflow
def corners(boxes: Floats, cos: Floats, sin: Floats) -> Floats:
    """Return the `(N, 4, 2)` corners of rows of `(cx, cy, w, h, angle)`, given its cos and sin.

    They run clockwise on screen from the one that is top left at angle 0.
    """
    cx, cy, width, height, _ = boxes.T
    corners = np.empty((len(cx), 4, 2))
    cos, sin = cos / 2, sin / 2
    halves = [(cx, width * cos, -height * sin), (cy, width * sin, height * cos)]
    for axis, (centre, along, across) in enumerate(halves):
        falling, rising = along + across, along - across
        corners[:, 0, axis], corners[:, 1, axis] = centre - falling, centre + rising
        corners[:, 2, axis], corners[:, 3, axis] = centre + falling, centre - rising
    return corners
