"""Rings of points and signed edges: the NumPy arithmetic that the twins and all layers share.

An edge is a row of its left x, its right x, its y at the left below the shape's top, its slope and
its sign: 1 if the inside lies below it, else -1. A shape's edges are sorted by their left x.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from geomkit._arrays import Bools, Floats, Ints, expand, offsets_of, owners_of
from geomkit._core.shapes import LEFT, RIGHT, SIGN, SLOPE, Kind, Rings, Shapes, Y

# Areas are added up in integer steps of 2**-58 of the envelope, if a float can scale it that far.
_AREA_BITS, _LEAST_EXPONENT = 58, -900
# COCO draws on a grid this many times as fine. Column c lies between its lines 5 c + 2 and 5 c + 3.
FINE = 5
# Rounding moves the determinant by less than this share of its two terms (Shewchuk, 1997).
_ROUNDING = 2.0**-51
# Terms below this may have lost digits to underflow.
_TINY = 2.0**-960
# Coordinates on this grid, with terms below this bound, leave nothing to round.
_GRID, _EXACT_ON_GRID = 2.0**8, 2.0**36
# The work to make one shape valid: about its vertices and crossings, times the edges in a slab.
MOST_PIECES = 2**26
# The work to measure one shape: the pairs of its edges whose x ranges overlap.
MOST_STACKED = 2**30
# More crossings of pixel columns are taken in bands. It bounds memory, never a result.
_MOST_CROSSINGS = 2**21
# Rounding moves an area by less than this times the width and height that it spans.
NOISE = 8 * np.finfo(np.float64).eps
# `native/polygons.c` has these four too. Past this ratio of the area that the sum of two polygons
# spans to the smaller one's, rounding could reach 1e-9 of that shape.
_WORST_CONDITION = 2.0**20
# From this many edges on, clipping a zone is quicker than a sweep through all of them ...
_MANY_EDGES = 2**13
# ... if the other shape has this many times fewer, and an envelope this many times smaller.
_LOPSIDED = 64
# Clipping also has a fixed cost, which takes about this many shapes in the call to pay for.
_MANY_SHAPES = 256


class TooTangledError(ValueError):
    """A shape is past `MOST_PIECES` or `MOST_STACKED`. The arguments are its row and that limit."""

    def __str__(self) -> str:
        row, limit = self.args
        fault = (
            f"has over {limit:,} pairs of edges above each other"
            if limit == MOST_STACKED
            else f"crosses or overlaps itself, and mending it takes over {limit:,} steps"
        )
        return (
            f"Polygon {row} {fault}, which is the limit. Check that its points are in order "
            "round the outline, or simplify it."
        )


def envelopes(points: Floats, starts: Ints) -> Floats:
    """Return the `(N, 4)` xyxy bounds of N ranges of points; zeros for an empty one."""
    xyxy = np.zeros((len(starts) - 1, 4))
    filled = (starts[:-1] < starts[1:]).nonzero()[0]
    for axis, values in enumerate(points.T if len(filled) else ()):
        xyxy[filled, axis] = np.minimum.reduceat(values, starts[filled])
        xyxy[filled, axis + 2] = np.maximum.reduceat(values, starts[filled])
    return xyxy


def following(ring_starts: Ints) -> Ints:
    """Return the row of the next point round its ring, for each point."""
    rows = np.arange(1, ring_starts[-1] + 1)
    filled = ring_starts[:-1] < ring_starts[1:]
    rows[ring_starts[1:][filled] - 1] = ring_starts[:-1][filled]
    return rows


def side(ax: Floats, ay: Floats, bx: Floats, by: Floats, x: Floats, y: Floats) -> Floats:
    """Return 1 where a, b and (x, y) turn clockwise with y down, -1 the other way, 0 in line.

    Examples:
        >>> side(*np.array([[0.1, 0.1, 0.7, 0.7, 0.3, 0.3], [0, 0, 1, 0, 5, 1e-300]]).T).tolist()
        [0.0, 1.0]
    """
    left, right = (bx - ax) * (y - ay), (by - ay) * (x - ax)
    determinant, size = left - right, np.abs(left) + np.abs(right)
    signs: Floats = np.sign(determinant)
    rows = (np.abs(determinant) <= _ROUNDING * size + _TINY).nonzero()[0]
    if len(rows):
        values = np.array([column[rows] for column in (ax, ay, bx, by, x, y)])
        ax, ay, bx, by, x, y = values
        is_exact = ((bx == ax) | (y == ay)) & ((by == ay) | (x == ax)) | (x == bx) & (y == by)
        scaled = values * _GRID
        is_exact |= (scaled == np.rint(scaled)).all(axis=0) & (size[rows] < _EXACT_ON_GRID)
        signs[rows[~is_exact]] = [_exact_side(row) for row in values.T[~is_exact].tolist()]
    return signs


def _exact_side(values: list[float]) -> int:
    ratios = [value.as_integer_ratio() for value in values]
    common = max(denominator for _, denominator in ratios)
    ax, ay, bx, by, x, y = (numerator * (common // under) for numerator, under in ratios)
    determinant = (bx - ax) * (y - ay) - (by - ay) * (x - ax)
    return (determinant > 0) - (determinant < 0)


def clipped(x: Floats, y: Floats, starts: Ints, windows: Floats) -> tuple[Floats, Floats, Ints]:
    """Return the part of each ring in its xyxy window, by Sutherland and Hodgman's method (1974).

    Vertices inside stay as they are. A ring that is cut in two stays one, joined along the border,
    and one that is outside is left without points.
    """
    for corner, outward in ((windows[:, :2], -1), (windows[:, 2:], 1)):
        x, y, starts = _without_beyond(x, y, starts, corner[:, 0], outward)
        y, x, starts = _without_beyond(y, x, starts, corner[:, 1], outward)
    return x, y, starts


def _without_beyond(
    u: Floats, v: Floats, starts: Ints, bounds: Floats, outward: int
) -> tuple[Floats, Floats, Ints]:
    """Return the rings without what lies past their `bounds` in `u`, on the `outward` side."""
    bound = bounds.repeat(np.diff(starts))
    past = (u - bound) * outward
    if (is_inside := past <= 0).all():
        return u, v, starts
    after, sides = following(starts), np.sign(past)
    crosses = sides * sides.take(after) < 0
    edge = crosses.nonzero()[0]
    end = after.take(edge)
    # From the nearer end, since the other may be too far away to have the digits. A tie goes to
    # the end that is inside, so that an edge and its reverse are cut at the same point.
    is_nearer = (past.take(edge) + past.take(end) >= 0) == is_inside.take(edge)
    near, far = np.where(is_nearer, edge, end), np.where(is_nearer, end, edge)
    share = past.take(near) / (past.take(near) - past.take(far))
    counts = is_inside.astype(np.int64) + crosses
    places = offsets_of(counts)
    new_u, new_v, added = u.repeat(counts), v.repeat(counts), places.take(edge + 1) - 1
    new_u[added] = bound.take(edge)
    new_v[added] = v.take(near) + (v.take(far) - v.take(near)) * share
    return new_u, new_v, places.take(starts)


def need_windows(a: Shapes, i: Ints, b: Shapes, j: Ints) -> tuple[Bools, Bools]:
    """Return which pairs of polygons must be clipped to windows round `a[i]`, and round `b[j]`.

    Measured whole, they would lose digits, or take too long.
    """
    p, q = a.extents[i].T, b.extents[j].T
    (width_p, height_p), (width_q, height_q) = p[2:4] - p[:2], q[2:4] - q[:2]
    spanned = (np.minimum(p[2], q[2]) - np.maximum(p[0], q[0])) * (height_p + height_q)
    is_coarse = spanned > _WORST_CONDITION * np.minimum(p[4], q[4])
    room_p, room_q = width_p * height_p, width_q * height_q
    edges_p, edges_q = a.ranges(i)[1], b.ranges(j)[1]
    in_q = (edges_q >= np.maximum(_MANY_EDGES, _LOPSIDED * edges_p)) & (room_q > _LOPSIDED * room_p)
    in_p = (edges_p >= np.maximum(_MANY_EDGES, _LOPSIDED * edges_q)) & (room_p > _LOPSIDED * room_q)
    pays = len(a) + len(b) >= _MANY_SHAPES
    return (
        np.where(is_coarse, p[4] <= q[4], in_q & pays) & (b.rings is not None),
        np.where(is_coarse, p[4] > q[4], in_p & pays) & (a.rings is not None),
    )


def count_stacked(left: Floats, right: Floats) -> int:
    """Return how many pairs of these x ranges overlap, counting each range with itself."""
    return int((np.sort(left).searchsorted(np.sort(right)) - np.arange(len(left))).sum())


def envelope_areas(xyxy: Floats) -> Floats:
    """Return width times height."""
    return (xyxy[:, 2] - xyxy[:, 0]) * (xyxy[:, 3] - xyxy[:, 1])


def signed_areas(edges: Floats, owner: Ints, xyxy: Floats) -> Floats:
    """Return each owner's signed area. It is added up in integers, so length costs no digits."""
    scale = np.ldexp(
        1.0, _AREA_BITS - np.maximum(np.frexp(envelope_areas(xyxy))[1], _LEAST_EXPONENT)
    )
    width = edges[:, RIGHT] - edges[:, LEFT]
    above = (edges[:, Y] + edges[:, SLOPE] * width * 0.5) * width
    steps = np.maximum(above * scale.take(owner) + 0.5, 0).astype(np.int64)
    total = np.zeros(len(xyxy), dtype=np.int64)
    np.add.at(total, owner, np.where(edges[:, SIGN] > 0, -steps, steps))
    return np.asarray(total / scale)


def as_shapes(edges: Floats, owner: Ints, xyxy: Floats, area: Floats) -> Shapes:
    """Return edges that are sorted by owner and left x as one shape for each owner."""
    offsets = offsets_of(np.bincount(owner, minlength=len(area)))
    return Shapes(Kind.POLYGONS, edges, np.column_stack([xyxy, area]), offsets)


def sides_in_frames(corners: Floats, frames: Floats) -> Floats:
    """Return the xyxy bounds of `(N, 4, 2)` corners along the axes of frames.

    A frame is a row of the x and y of its origin, and the cosine and sine of its direction.
    """
    (x, y), cos, sin = corners.T - frames.T[:2, None], frames[:, 2], frames[:, 3]
    u, v = x * cos + y * sin, y * cos - x * sin
    return np.column_stack([u.min(axis=0), v.min(axis=0), u.max(axis=0), v.max(axis=0)])


def corners_of_sides(sides: Floats, frames: Floats) -> Floats:
    """Return the `(N, 4, 2)` corners of the rectangles that have these `sides_in_frames`."""
    u, v, (x, y, cos, sin) = sides[:, [0, 2, 2, 0]], sides[:, [1, 1, 3, 3]], frames.T[:, :, None]
    return np.stack([x + (u * cos - v * sin), y + (u * sin + v * cos)], axis=2)


def on_fine_grid(values: Floats) -> Floats:
    """Return coordinates as COCO rounds them, in steps of 1 / `FINE` pixel."""
    fine: Floats = np.trunc(FINE * values + 0.5)
    return fine


def next_columns(x: Floats, widths: int | Ints, rule: str) -> Ints:
    """Return the first pixel column past each x. An edge crosses those between its two ends'."""
    columns = np.ceil(x - 0.5 if rule == "center" else (on_fine_grid(x) - 2) / FINE)
    return np.asarray(columns.clip(0, widths), dtype=np.int64)


def crossed_columns(rings: Rings, widths: Ints, rule: str) -> tuple[Ints, Ints]:
    """Return the `next_columns` of the points, and the offsets of the shapes' work to fill them.

    The work is a step for each edge, and one for each column that it crosses.
    """
    points, ring_starts, part_starts, shape_starts = rings
    first_points = ring_starts[part_starts[shape_starts]]
    columns = next_columns(points[:, 0], widths.repeat(np.diff(first_points)), rule)
    return columns, offsets_of(np.abs(columns[following(ring_starts)] - columns) + 1)[first_points]


def crossings(one: Ints, other: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Yield the edge and the column of each crossing, in bands of whole columns from the left.

    `one` and `other` are the `next_columns` of the edges' ends.
    """
    first, counts = np.minimum(one, other), np.abs(other - one)
    if counts.sum() > _MOST_CROSSINGS:
        left, right = first[counts > 0].min(), (first + counts)[counts > 0].max()
        if (middle := (left + right) // 2) > left:
            yield from crossings(np.minimum(one, middle), np.minimum(other, middle))
            yield from crossings(np.maximum(one, middle), np.maximum(other, middle))
            return
    yield owners_of(counts), expand(first, counts)
