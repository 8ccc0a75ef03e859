"""Measure polygons of very different scales within small windows. Both backends leave that to this.

The sum in `polygons.py` rounds in proportion to the shapes' envelopes, and takes time in proportion
to their edges. That is too coarse for a box in a half plane or for parts that lie far apart, and
too slow for a box in a zone of many vertices. So such a pair is measured piece by piece:

1. One shape, the *host*, gives the windows: disjoint boxes around its parts, found by XY-cut
   (Nagy and Seth, 1984).
2. The rings near each window are found, and stretches of them that miss it become chords, by a
   strip tree with upright strips (Ballard, 1981).
3. What is left is moved to the window's origin and clipped (Sutherland and Hodgman, 1974).

No step changes how often a ring winds round a point in the window, so the pieces are made valid
and measured like any other polygons.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from geomkit import _core
from geomkit._arrays import (
    Bools,
    Floats,
    Ints,
    expand,
    ignoring_underflow,
    offsets_of,
    owners_of,
    run_starts,
)
from geomkit._core.edges import (
    TooTangledError,
    clipped,
    envelope_areas,
    envelopes,
    following,
    in_order,
)
from geomkit._core.reference import boxes
from geomkit._core.reference.gate import Envelopes, Gate
from geomkit._core.shapes import LEFT, RIGHT, Divisor, Kind, Rings, Shapes, Y

# `native/polygons.c` has these four too. Past this ratio of the area that the sum spans to the
# smaller shape's, rounding could reach 1e-9 of that shape.
_WORST_CONDITION = 2.0**20
# From this many edges on, clipping a zone is quicker than a sweep through all of them ...
_MANY_EDGES = 2**13
# ... if the other shape has this many times fewer, and an envelope this many times smaller.
_LOPSIDED = 64
# Clipping also has a fixed cost, which takes about this many shapes in the call to pay for.
_MANY_SHAPES = 256
# A node of the strip tree has 2**this children.
_FANOUT_BITS = 2
# Windows that need more points than this are taken half at a time. It bounds memory only.
_MOST_POINTS = 2**20
# Each round cuts along both axes. Parts that need more stay together in one window.
_CUT_ROUNDS = 4


def choose_hosts(a: Shapes, i: Ints, b: Shapes, j: Ints) -> tuple[Bools, Bools]:
    """Return which pairs need windows with `a[i]` as their host, and which with `b[j]`."""
    p, q = boxes.extents_of(a, i), boxes.extents_of(b, j)
    low, high = boxes.shared_envelope(p, q)
    (width_p, height_p), (width_q, height_q) = p[2:4] - p[:2], q[2:4] - q[:2]
    spanned = (high[0] - low[0]) * (height_p + height_q)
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


def intersect(host: Shapes, i: Ints, other: Shapes, j: Ints) -> tuple[Floats, Floats]:
    """Return the area shared by `host[i]` and `other[j]`, and its noise."""
    assert other.rings is not None
    if host.rings is None:  # masks and clipped shapes have only their edges
        windows, pair = host.xyxy[i], np.arange(len(i))
    else:
        windows, pair = _windows(host.rings, i)

    def shared_within(part: slice) -> Floats:
        own, rows, half = windows[part], pair[part], (part.start + part.stop) // 2
        most = _MOST_POINTS if len(own) > 1 else np.inf
        p = (
            _at_origin(host, i.take(rows))
            if host.rings is None
            else _pieces(host.rings, i.take(rows), own, most)
        )
        assert other.rings is not None
        if p is None or (q := _pieces(other.rings, j.take(rows), own, most)) is None:
            halves = slice(part.start, half), slice(half, part.stop)
            return np.concatenate([shared_within(each) for each in halves])
        each = np.arange(len(own))
        return _core.aligned(p, each, q, each, Divisor.FIRST) * p.area

    shared = np.bincount(pair, shared_within(slice(0, len(pair))), len(i))
    # The noise of two shapes that fill the window, with two edges each across it.
    noise = np.bincount(pair, envelope_areas(windows), len(i)) * (8 * boxes.NOISE)
    return np.asarray(shared, np.float64), np.asarray(noise, np.float64)


@ignoring_underflow
def rebuilt_in_windows(shapes: Shapes, rows: Ints) -> Shapes:
    """Return `shapes`, with the edges and areas of these rows worked out window by window."""
    assert shapes.rings is not None
    windows, owner = _windows(shapes.rings, rows)
    room = np.bincount(owner, envelope_areas(windows), len(rows))
    gains = room < envelope_areas(shapes.xyxy[rows]) / 2
    windows, owner = windows[gains.take(owner)], rows.take(owner[gains.take(owner)])
    return rebuilt_from(shapes, owner, windows) if len(owner) else shapes


def rebuilt_from(shapes: Shapes, owner: Ints, windows: Floats) -> Shapes:
    """Return `shapes`, with each `owner` made of what its rings cover in its disjoint windows."""
    assert shapes.rings is not None and shapes.offsets is not None
    pieces = _pieces(shapes.rings, owner, windows, np.inf)
    assert pieces is not None and pieces.offsets is not None
    window, added = owners_of(np.diff(pieces.offsets)), pieces.values
    added[:, [LEFT, RIGHT]] += windows[window, :1]
    added[:, Y] += (windows[:, 1] - shapes.xyxy[owner, 1] + pieces.xyxy[:, 1]).take(window)
    has_width = added[:, LEFT] < added[:, RIGHT]  # far from 0, the shortest runs round to nothing
    added, added_owner = in_order(added[has_width], owner.take(window[has_width]))

    is_kept = np.ones(len(shapes), dtype=bool)
    is_kept[owner] = False
    counts = np.diff(shapes.offsets)
    edges = shapes.values[is_kept.repeat(counts)]
    counts *= is_kept
    edges = np.insert(edges, offsets_of(counts).take(added_owner), added, axis=0)
    counts += np.bincount(added_owner, minlength=len(shapes))
    extents = shapes.extents.copy(order="K")
    extents[owner, 4] = np.bincount(owner, pieces.area).take(owner)
    return Shapes(Kind.POLYGONS, edges, extents, offsets_of(counts), shapes.rings)


def _members(starts: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """Return the members of these rows, end to end, and how many each has."""
    counts = starts.take(rows + 1) - starts.take(rows)
    return expand(starts.take(rows), counts), counts


def _windows(rings: Rings, rows: Ints) -> tuple[Floats, Ints]:
    """Return disjoint boxes that cover each of these shapes, and the place in `rows` of each."""
    points, ring_starts, part_starts, shape_starts = rings
    distinct, which = np.unique(rows, return_inverse=True)
    parts, part_counts = _members(shape_starts, distinct)
    own, lengths = _members(ring_starts, part_starts.take(parts))
    xyxy = envelopes(points.take(own, axis=0), offsets_of(lengths))
    has_area = (xyxy[:, :2] < xyxy[:, 2:]).all(axis=1)
    xyxy, shape = xyxy[has_area], owners_of(part_counts)[has_area]
    if not len(xyxy):
        return xyxy, shape

    group = shape
    for axis in (0, 1) * _CUT_ROUNDS * int(part_counts.max() > 1):
        order = np.lexsort([xyxy[:, axis], group])
        xyxy, group = xyxy.take(order, axis=0), group.take(order)
        # Complex numbers compare by their real part first, so one pass serves all groups.
        reach = np.maximum.accumulate(group + 1j * xyxy[:, axis + 2])
        group = offsets_of(group[1:] + 1j * xyxy[1:, axis] > reach[:-1])
    starts = run_starts(group)
    low, high = np.minimum.reduceat(xyxy[:, :2], starts), np.maximum.reduceat(xyxy[:, 2:], starts)
    chosen, counts = _members(shape.take(starts).searchsorted(np.arange(len(distinct) + 1)), which)
    return np.hstack([low, high]).take(chosen, axis=0), owners_of(counts)


def _at_origin(shapes: Shapes, rows: Ints) -> Shapes:
    """Return these rows, each moved so that its envelope begins at (0, 0)."""
    assert shapes.offsets is not None
    own, counts = _members(shapes.offsets, rows)
    edges, extents = shapes.values.take(own, axis=0), shapes.extents[rows]
    edges[:, [LEFT, RIGHT]] -= extents[:, :1].repeat(counts, axis=0)
    extents[:, :4] -= extents[:, [0, 1, 0, 1]]
    return _core.laid_out(Shapes(Kind.POLYGONS, edges, extents, offsets_of(counts)))


def _pieces(rings: Rings, rows: Ints, windows: Floats, most: float) -> Shapes | None:
    """Return what each row has in its window, from that origin. None if it takes `most` points."""
    all_points, ring_starts, part_starts, shape_starts = rings
    distinct, key = np.unique(rows, return_inverse=True)
    parts, part_counts = _members(shape_starts, distinct)
    own_rings, ring_counts = _members(part_starts, parts)
    own, lengths = _members(ring_starts, own_rings)
    points, starts = all_points.take(own, axis=0), offsets_of(lengths)

    part_of = owners_of(ring_counts)
    near = _rings_near(
        windows, key, envelopes(points, starts), owners_of(part_counts)[part_of], most
    )
    if near is None:
        return None
    window, ring = near
    # Holes go if their outer ring, which comes first, is not near.
    part = window * len(parts) + part_of.take(ring)
    is_outer = ring == offsets_of(ring_counts).take(part_of.take(ring))
    kept = part == np.maximum.accumulate(np.where(is_outer, part, -1))
    window, ring, outers = window[kept], ring[kept], is_outer[kept].nonzero()[0]

    frames = windows.take(window, axis=0)
    if (
        thinned := _thinned(points, starts.take(ring), starts.take(ring + 1), frames, most)
    ) is None:
        return None
    (x, y), starts = _moved(*thinned, frames)
    x, y, starts = clipped(x, y, starts, frames - frames[:, [0, 1, 0, 1]])
    shapes = window.take(outers).searchsorted(np.arange(len(rows) + 1))
    inside = np.column_stack([x, y]), starts, np.append(outers, len(ring)), shapes
    try:
        return replace(_core.prepare_polygons(inside), rings=None)
    except TooTangledError as error:
        place, limit = error.args
        raise TooTangledError(rows[place], limit) from None


def _rings_near(
    windows: Floats, key: Ints, xyxy: Floats, shape: Ints, most: float
) -> tuple[Ints, Ints] | None:
    """Return, sorted, each window with each ring of its shape whose envelope it meets."""
    has_area = (xyxy[:, :2] < xyxy[:, 2:]).all(axis=1)
    around = Envelopes(xyxy.T[:2].copy(), np.where(has_area, xyxy.T[2:], -np.inf), shape)
    found, count = [key[:0]], 0
    for window, ring in Gate(Envelopes(windows.T[:2].copy(), windows.T[2:].copy(), key), around):
        found.append(window.astype(np.int64) * len(xyxy) + ring)
        if (count := count + len(ring)) > most:
            return None
    return np.divmod(np.sort(np.concatenate(found)), max(len(xyxy), 1))


def _thinned(
    points: Floats, first: Ints, end: Ints, windows: Floats, most: float
) -> tuple[Floats, Ints] | None:
    """Return the rings from `first` to `end`, with a chord for each stretch that misses its window.

    A node at a level holds the edges from 2**(level * `_FANOUT_BITS`) consecutive points.
    """
    tree, size = list[tuple[Floats, Floats]](), 1 << _FANOUT_BITS
    after = np.concatenate([points[1:], points[-1:]])
    low, high = np.minimum(points, after).T, np.maximum(points, after).T
    while size ** (len(tree) + 1) < (end - first).max(initial=0):
        cuts = np.arange(0, low.shape[1], size)
        low, high = np.minimum.reduceat(low, cuts, axis=1), np.maximum.reduceat(high, cuts, axis=1)
        tree.append((low, high))

    # Each stretch runs from point `start` to below `stop`. Of one that misses, only `start` stays.
    ring, start, stop = np.arange(len(first), dtype=np.int64), first, end - 1
    kept, sides = [ring * len(points) + stop], windows.T.copy()
    for level in range(len(tree), -1, -1):
        shift = level * _FANOUT_BITS
        counts = (stop - 1 >> shift) - (start >> shift) + 1
        if counts.sum() + sum(map(len, kept)) > most:
            return None
        node, ring = expand(start >> shift, counts), ring.repeat(counts)
        start = np.maximum(node << shift, start.repeat(counts))
        stop = np.minimum(node + 1 << shift, stop.repeat(counts))
        meets = np.zeros(len(node), dtype=bool)
        if level:
            (low, high), own = tree[level - 1], sides.take(ring, axis=1)
            within = (low.take(node, axis=1) < own[2:]) & (high.take(node, axis=1) > own[:2])
            meets = within[0] & within[1]
        kept.append((ring * len(points) + start)[~meets])
        ring, start, stop = ring[meets], start[meets], stop[meets]
    ring, row = np.divmod(np.sort(np.concatenate(kept)), max(len(points), 1))
    return points.take(row, axis=0), ring.searchsorted(np.arange(len(first) + 1))


def _moved(points: Floats, starts: Ints, windows: Floats) -> tuple[Floats, Ints]:
    """Return the rings from their window's origin, as `(2, P)`, and their starts.

    Far points lose digits in that. So a long edge that passes the origin gets one more point, where
    it crosses an axis, and that one is worked out with twice the precision.
    """
    lengths, after = np.diff(starts), following(starts)
    moved, lost = _two_sum(points.T.copy(), -windows.T[:2].repeat(lengths, axis=1))
    ends = moved.take(after, axis=1)
    run, rise = np.abs(ends - moved)
    is_steep, size = rise > run, (windows[:, 2:] - windows[:, :2]).max(axis=1, initial=0)
    passes = (moved < 0) != (ends < 0)
    is_long = np.maximum(run, rise) > 2 * size.repeat(lengths)
    edge = (is_long & np.where(is_steep, passes[1], passes[0])).nonzero()[0]

    along, end = is_steep.take(edge).astype(np.int64), after.take(edge)
    across = 1 - along
    u0, v0, u1, v1 = moved[along, edge], moved[across, edge], moved[along, end], moved[across, end]
    (left, left_lost), (right, right_lost) = _two_product(v0, u1), _two_product(v1, u0)
    rest = (v0 * lost[along, end] - v1 * lost[along, edge]) + (
        lost[across, edge] * u1 - lost[across, end] * u0
    )
    intercept = ((left - right) + (left_lost - right_lost) + rest) / (u1 - u0)
    added = np.zeros((2, len(edge)))
    added[across, np.arange(len(edge))] = intercept.clip(np.minimum(v0, v1), np.maximum(v0, v1))
    return np.insert(moved, edge + 1, added, axis=1), starts + edge.searchsorted(starts)


def _two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Return the rounded sum, and exactly what rounding lost (Knuth's TwoSum)."""
    total = a + b
    of_b = total - a
    return total, (a - (total - of_b)) + (b - of_b)


def _two_product(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Likewise for a product, from halves of the digits (Dekker, 1971)."""
    scaled_a, scaled_b = a * (2.0**27 + 1), b * (2.0**27 + 1)
    high_a, high_b = scaled_a - (scaled_a - a), scaled_b - (scaled_b - b)
    low_a, low_b, product = a - high_a, b - high_b, a * b
    return product, ((high_a * high_b - product) + high_a * low_b + low_a * high_b) + low_a * low_b
