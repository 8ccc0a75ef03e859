"""Shapes as rings in four flat arrays, as in GeoArrow: select, nest, clip and measure them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from geomkit import _checks, _clipping, _core, _runs
from geomkit._arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    expand,
    first_positions,
    ignoring_underflow,
    join_offsets,
    offsets_of,
    owners_of,
    run_starts,
)
from geomkit._checks import state
from geomkit._core import Divisor, Shapes
from geomkit._core.edges import as_shapes, clipped, envelope_areas, envelopes, following
from geomkit._core.edges import signed_areas as edge_areas
from geomkit._core.shapes import LEFT, RIGHT, SIGN, SLOPE, TIE, Y

# A shape with this share of its area in another lies wholly within it, but for rounding.
_WHOLLY = 1 - 1e-9
# Parts that people draw side by side overlap by a sliver: in COCO, by up to 4% of the later one.
_SLIVER = 0.1
# With less than this share of its envelope's area, what is left is only edges that cancel.
_NOTHING = 1e-12
# From this many points on, it pays to find out whether rings are simple.
_LONG = 2**13
# An edge whose width is under this share of its height has no area below it to speak of.
_UPRIGHT = 1e-100


class Nested(NamedTuple):
    """N shapes of Q parts of R rings of P points.

    Rings are as they were given: open or closed, in either winding, perhaps under 3 points. A
    shape may have no parts, but a part has at least its outer ring, which comes first.
    """

    points: Floats  # (P, 2), C-contiguous, and never the caller's own array
    ring_starts: Ints  # (R + 1,) into points
    part_starts: Ints  # (Q + 1,) into rings
    shape_starts: Ints  # (N + 1,) into parts

    @property
    def point_starts(self) -> Ints:
        """The `(N + 1,)` offsets of the shapes into `points`."""
        return self.ring_starts[self.part_starts[self.shape_starts]]

    @property
    def xyxy(self) -> Floats:
        """The `(N, 4)` bounds of each shape's points; zeros if it has none."""
        return envelopes(self.points, self.point_starts)


@ignoring_underflow
def signed_areas(points: Array, lengths: Ints) -> Floats:
    """Return the shoelace area of each ring in `points`; positive is clockwise with y down."""
    areas = np.zeros(len(lengths))
    filled = lengths > 0
    lengths = lengths[filled]
    if len(lengths):
        starts = first_positions(lengths)
        x, y = np.array(points.T, dtype=np.float64, order="C")
        # From each ring's first point: map coordinates keep their digits, and the terms that
        # close a ring or straddle two rings are 0.
        x -= x[starts].repeat(lengths)
        y -= y[starts].repeat(lengths)
        cross = np.zeros(len(x))
        np.subtract(x[:-1] * y[1:], x[1:] * y[:-1], out=cross[:-1])
        areas[filled] = np.add.reduceat(cross, starts) / 2
    return areas


def of_rings(points: Floats, ring_starts: Ints) -> Nested:
    """Return each ring as a shape."""
    each = np.arange(len(ring_starts), dtype=np.int64)
    return Nested(points, ring_starts.astype(np.int64, copy=False), each, each)


def of_array(rings: Floats) -> Nested:
    """Return each of `(N, K, 2)` rings as a shape."""
    count, length, _ = rings.shape
    return of_rings(rings.reshape(-1, 2), length * np.arange(count + 1, dtype=np.int64))


def empty(count: int) -> Nested:
    """Return shapes without parts."""
    none = np.zeros(1, np.int64)
    return Nested(np.empty((0, 2)), none, none, none.repeat(count + 1))


def keep_points(nested: Nested, kept: Bools) -> Nested:
    """Return the same shapes, parts and rings with only some of their points."""
    ring_starts = offsets_of(kept)[nested.ring_starts]
    return nested._replace(points=nested.points.compress(kept, axis=0), ring_starts=ring_starts)


def is_distinct(nested: Nested) -> Bools:
    """Return which points differ from the one before. Of a closed ring, the last is the repeat."""
    points, starts = nested.points.view(np.complex128).ravel(), nested.ring_starts
    distinct = np.ones(len(points), dtype=bool)
    distinct[1:] = points[1:] != points[:-1]
    filled = starts[:-1] < starts[1:]
    first, last = starts[:-1][filled], starts[1:][filled] - 1
    distinct[first] = True
    rows = distinct.nonzero()[0]
    last = rows[rows.searchsorted(last, side="right") - 1]
    distinct[last[(last > first) & (points[last] == points[first])]] = False
    return distinct


def inside_signs(nested: Nested) -> Floats:
    """Return 1 for each ring that has its shape's inside to the right with y down, or else -1."""
    is_outer = np.zeros(len(nested.ring_starts) - 1, dtype=bool)
    is_outer[nested.part_starts[:-1]] = True
    is_clockwise = signed_areas(nested.points, np.diff(nested.ring_starts)) >= 0
    return np.where(is_clockwise == is_outer, 1.0, -1.0)


def nesting(shapes: Shapes, key: Ints | None = None) -> tuple[Ints, Ints]:
    """Return an outermost shape that holds each, or else itself, and how many hold it.

    Only shapes of one `key` count. Of two equal shapes, the first holds the second.
    """
    i, j, _ = _core.pairs(shapes, None, Divisor.SMALLER, _WHOLLY, key)
    outer, inner = np.where(shapes.area[i] >= shapes.area[j], [i, j], [j, i])
    depth, outermost = np.bincount(inner, minlength=len(shapes)), np.arange(len(shapes))
    outermost[inner[depth[outer] == 0]] = outer[depth[outer] == 0]
    return outermost, depth


def cycles(successor: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the rows of a permutation cycle after cycle, their offsets, and each row's cycle.

    Each begins with its lowest row, and those rise. This is pointer jumping (Wyllie, 1979).

    Examples:
        >>> [part.tolist() for part in cycles(np.array([3, 1, 0, 2]))]
        [[0, 3, 2, 1], [0, 3, 4], [0, 1, 0, 0]]
    """
    count = len(successor)
    rows = np.arange(count, dtype=np.int64)
    # The lowest row within `reach` steps in the high bits, and the steps to it in the low ones.
    best, jump, reach = rows << 32, successor, 1
    while ((ahead := best[jump] + reach) < best).any():
        best, jump, reach = np.minimum(best, ahead), jump[jump], 2 * reach
    lowest, steps = best >> 32, best & 2**32 - 1
    sizes = np.bincount(lowest, minlength=count)
    offsets = offsets_of(sizes)
    order = np.empty(count, dtype=np.int64)
    order[np.where(steps, offsets[lowest + 1] - steps, offsets[lowest])] = rows
    return order, offsets_of(sizes[sizes > 0]), offsets_of(sizes > 0)[lowest]


def parts_set_apart(nested: Nested) -> Nested:
    """Return the shapes with each hole that lies outside its outer ring as a part of its own.

    Lists of an object's parts look like `[outer, *holes]`. A ring within such a part is its hole.
    """
    points, ring_starts, part_starts, shape_starts = nested
    if len(ring_starts) == len(part_starts):
        return nested
    part = owners_of(np.diff(part_starts))
    each, outer = np.arange(len(part)), part_starts[part]
    rings, holes = _clipping.prepare_polygons(of_rings(points, ring_starts)), each[outer != each]
    inside = _core.aligned(rings, holes, rings, outer[holes], Divisor.FIRST)
    if not len(strays := holes[(inside < _SLIVER) & (rings.area[holes] > 0)]):
        return nested
    apart = _clipping.prepare_polygons(take(of_rings(points, ring_starts), strays))
    outer[strays] = strays[nesting(apart, part[strays])[0]]
    order = np.lexsort((outer != each, outer))
    firsts = np.append(run_starts(outer[order]), len(order))
    ordered = take(of_rings(points, ring_starts), order)
    return Nested(*ordered[:2], firsts, firsts.searchsorted(part_starts[shape_starts]))


def from_state(fields: dict[str, Any]) -> Nested:
    """Return the shapes in a pickle, after checking all that the other code relies on."""
    points, *levels = Nested(**fields)
    state.require(points.dtype.kind == "f" and points.shape[1:] == (2,), "points")
    points = np.ascontiguousarray(points, dtype=np.float64)
    state.require(np.abs(points).max(initial=0) <= _checks.MAX_COORDINATE, "points")
    count = len(points)
    for key, starts in zip(Nested._fields[1:], levels, strict=True):
        state.require(starts.dtype.kind == "i" and starts.ndim == 1, key)
        rises = np.greater if key == "part_starts" else np.greater_equal  # a part has a ring
        state.require(starts[0] == 0 and starts[-1] == count, key)
        state.require(rises(starts[1:], starts[:-1]).all(), key)
        count = len(starts) - 1
    return Nested(points, *(np.ascontiguousarray(starts, dtype=np.int64) for starts in levels))


def take(nested: Nested, rows: Ints) -> Nested:
    """Return the shapes at `rows`, which are from 0 to below N."""
    levels = []
    for starts in (nested.shape_starts, nested.part_starts, nested.ring_starts):
        first = starts[rows]
        counts = starts[rows + 1] - first
        levels.append(offsets_of(counts))
        rows = expand(first, counts)
    return Nested(nested.points.take(rows, axis=0), *reversed(levels))


def concatenate(parts: Sequence[Nested]) -> Nested:
    """Return the shapes of all `parts`, in order."""
    return Nested(
        np.concatenate([np.empty((0, 2)), *(part.points for part in parts)]),
        join_offsets([part.ring_starts for part in parts]),
        join_offsets([part.part_starts for part in parts]),
        join_offsets([part.shape_starts for part in parts]),
    )


def overwrite(nested: Nested, rows: Bools, shapes: Nested) -> Nested:
    """Return `nested` with `shapes` in the marked rows. It may be one of the two itself."""
    if rows.all() or not rows.any():
        return shapes if rows.any() else nested
    places = np.where(rows, len(rows) - 1 + rows.cumsum(), np.arange(len(rows), dtype=np.int64))
    return take(concatenate([nested, shapes]), places)


@ignoring_underflow
def clip(nested: Nested, windows: Floats) -> Nested:
    """Return the part of each shape in its xyxy window, with as many rings as before."""
    of_rings = windows.repeat(np.diff(nested.part_starts[nested.shape_starts]), axis=0)
    x, y = nested.points.T
    x, y, ring_starts = clipped(x, y, nested.ring_starts, of_rings)
    return nested._replace(points=np.column_stack([x, y]), ring_starts=ring_starts)


# Shapes as the signed edges that the core measures. By Green's theorem, an integral over a shape is
# a sum over its edges, in any order.


def shared_boxes(a: Floats, b: Floats) -> Floats:
    """Return where each pair of xyxy boxes meets: inside out, if it does not."""
    shared = np.maximum(a, b)
    for side in (2, 3):
        np.minimum(a[:, side], b[:, side], out=shared[:, side])
    return shared


@ignoring_underflow
def within(shapes: Shapes, windows: Floats) -> Shapes:
    """Return the part of each polygon that lies in its `(x1, y1, x2, y2)` window.

    An edge is trimmed to its window's columns, and pressed flat against the top or bottom where it
    leaves the rows. Flat pieces outside the shape cancel each other, so no ring has to be rebuilt.
    """
    assert shapes.offsets is not None
    xyxy = shared_boxes(shapes.xyxy, windows)
    owner = owners_of(np.diff(shapes.offsets))
    start, end, y, slope, sign = np.ascontiguousarray(shapes.values.T)
    left, right = np.maximum(start, xyxy[owner, 0]), np.minimum(end, xyxy[owner, 2])
    right = np.maximum(left, right)
    y = y + slope * (left - start) - (xyxy[:, 1] - shapes.xyxy[:, 1])[owner]
    height = np.maximum(xyxy[:, 3] - xyxy[:, 1], 0)[owner]

    # An edge is flat at `first` until it enters the rows, and flat at `last` once it leaves them.
    end_y = y + slope * (right - left)
    first, last = y.clip(0, height), end_y.clip(0, height)
    is_flat = first == last
    slope = np.where(is_flat, 1.0, slope)
    enters = np.where(is_flat, right, left + (first - y) / slope).clip(left, right)
    leaves = np.where(is_flat, right, right - (end_y - last) / slope).clip(enters, right)

    lefts, rights = np.array([left, enters, leaves]), np.array([enters, leaves, right])
    piece, edge = (lefts < rights).nonzero()
    pieces = np.empty((len(edge), 5))
    pieces[:, LEFT], pieces[:, RIGHT] = lefts[piece, edge], rights[piece, edge]
    pieces[:, Y] = np.where(piece == 2, last[edge], first[edge])
    pieces[:, SLOPE], pieces[:, SIGN] = slope[edge] * (piece == 1), sign[edge]
    return _of_edges(pieces, owner[edge], xyxy)


def _of_edges(signed: Floats, owner: Ints, xyxy: Floats) -> Shapes:
    """Return the shapes of edges in any order, which wind once round each owner's inside."""
    signed, owner = _core.in_order(signed, owner)
    area = edge_areas(signed, owner, xyxy)
    area[area <= np.abs(envelope_areas(xyxy)) * _NOTHING] = 0
    return as_shapes(signed, owner, xyxy, area)


@ignoring_underflow
def of_outlines(points: Floats, ring_starts: Ints) -> Shapes:
    """Return each ring as a shape that is ready to be measured.

    Making a long jagged ring valid takes nearly quadratic time, and a simple one needs none.
    """
    rings = of_rings(points, ring_starts)
    if len(points) < _LONG or not _core.are_simple(keep_points(rings, is_distinct(rings))).all():
        return _clipping.prepare_polygons(rings)
    lengths, xyxy, after = np.diff(ring_starts), rings.xyxy, points[following(ring_starts)]
    dx, dy = (after - points).T
    kept = np.abs(dx) > _UPRIGHT * np.abs(dy)
    owner, dx, dy = owners_of(lengths)[kept], dx[kept], dy[kept]
    left, right = np.where(
        dx[:, None] > 0, [points[kept], after[kept]], [after[kept], points[kept]]
    )
    sign = np.sign(dx) * inside_signs(rings)[owner]
    edges = np.column_stack([left[:, 0], right[:, 0], left[:, 1] - xyxy[owner, 1], dy / dx, sign])
    shapes = _of_edges(edges, owner, xyxy)
    shapes.rings, shapes.in_windows = rings, _clipping.measure
    return shapes


def of_masks(masks: _runs.Runs) -> Shapes:
    """Return the masks as polygons in which a pixel is a unit square, ready to be measured."""
    x, top, bottom, offsets = _runs.cut(masks.spans, masks.offsets, masks.height)
    owner = owners_of(np.diff(offsets))
    xyxy = _runs.extents(masks).astype(np.float64)
    edges = np.zeros((len(x), 2, 5))
    edges[:, :, LEFT], edges[:, :, RIGHT], edges[:, :, SIGN] = x[:, None], x[:, None] + 1, (1, -1)
    edges[:, :, Y] = (np.array([top, bottom]) - xyxy[owner, 1]).T
    return _of_edges(edges.reshape(-1, 5), owner.repeat(2), xyxy)


@ignoring_underflow
def centroids(shapes: Shapes) -> Floats:
    """Return the `(N, 2)` centroids of prepared polygons; a corner for one without area."""
    assert shapes.offsets is not None
    edges, low = shapes.values, shapes.xyxy[:, :2]
    owner = owners_of(np.diff(shapes.offsets))
    has_area = shapes.area[:, None] > 0
    # In shares of the envelope, so that a product of three lengths stays in range.
    size = np.where(has_area, shapes.xyxy[:, 2:] - low, np.inf)
    (width, height), left = size[owner].T, low[owner, 0]
    x0, x1 = (edges[:, LEFT] - left) / width, (edges[:, RIGHT] - left) / width
    rise = edges[:, SLOPE] * (edges[:, RIGHT] - edges[:, LEFT])
    y0, y1 = edges[:, Y] / height, (edges[:, Y] + rise) / height

    # Six times the area and the moments of the trapezoid between each edge and the top.
    terms = 3 * (y0 + y1), x0 * (2 * y0 + y1) + x1 * (y0 + 2 * y1), y0 * y0 + y0 * y1 + y1 * y1
    weight = edges[:, SIGN] * (x1 - x0)
    area, *moments = (np.bincount(owner, weight * term, len(shapes)) for term in terms)
    shares = np.column_stack(moments) / np.where(area, area, 1)[:, None]
    points: Floats = low + shares * np.where(has_area, size, 0)
    return points


# Rectangles, as rows of (centre x, centre y, width, height, radians)


def around_quads(corners: Array) -> Floats:
    """Return the `(N, 5)` smallest rectangles around `(N, 4, 2)` corners."""
    return _with_angles(_core.enclose_quads(corners))


def around_points(points: Array, offsets: Ints) -> Floats:
    """Return the `(N, 5)` smallest rectangles around N ranges of points; zeros if one is empty."""
    return _with_angles(_core.enclose_points(points, offsets))


@ignoring_underflow
def _with_angles(enclosures: Floats) -> Floats:
    boxes = enclosures[:, :5].copy()
    boxes[:, 4] = np.arctan2(enclosures[:, 5], enclosures[:, 4])
    return boxes


@ignoring_underflow
def facing(boxes: Floats, radians: Floats | float) -> Floats:
    """Give each rectangle, in place, its width along its side nearest to `radians`."""
    quarters = (boxes[:, 4] - radians) / (math.pi / 2)
    turn_back(boxes, np.floor(quarters + (0.5 + TIE)), math.pi / 2)
    return boxes


def turn_back(boxes: Floats, turns: Floats, quarter: float) -> None:
    """Take whole quarter turns off the angles, in place, and keep each rectangle's region."""
    width, height, angle = boxes[:, 2], boxes[:, 3], boxes[:, 4]
    odd = np.fmod(turns, 2.0).nonzero()[0]
    width[odd], height[odd] = height[odd], width[odd]
    angle -= turns * quarter


@ignoring_underflow
def first_edge_angles(corners: Array) -> Floats:
    """Return the direction from the first corner of each quad to its second, in radians."""
    dx, dy = np.subtract(corners[:, 1], corners[:, 0], dtype=np.float64).T
    return np.asarray(np.arctan2(dy, dx))


@ignoring_underflow
def corners_of(boxes: Floats) -> Floats:
    """Return `(N, 4, 2)` corners, clockwise on screen from the one that is top left at angle 0."""
    angle = boxes[:, 4]
    return _core.corners(boxes, np.cos(angle), np.sin(angle))


def extremes(masks: _runs.Runs) -> tuple[Ints, Ints]:
    """Return the four outermost corners of each column, and where each mask's begin."""
    x, top, bottom, offsets = _runs.cut(masks.spans, masks.offsets, masks.height)
    columns = run_starts(owners_of(np.diff(offsets)) * masks.width + x)
    x, top, bottom = x[columns], top[columns], np.maximum.reduceat(bottom, columns)
    points = np.array([x, top, x, bottom, x + 1, top, x + 1, bottom]).T.reshape(-1, 2)
    return points, 4 * columns.searchsorted(offsets)
