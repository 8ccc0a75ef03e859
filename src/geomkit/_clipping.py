"""Prepare and measure polygons of any scale, by clipping them to windows where that is needed.

The core's sum rounds in proportion to the shapes' envelopes, and takes time in proportion to their
edges that lie above each other. That is too coarse for a box in a half plane or for parts that lie
far apart. It is too slow for a box in a zone of many vertices, or a scene of thousands of rings.
So those are taken piece by piece:

1. The windows are disjoint boxes. For a scene they are horizontal bands. Otherwise they lie around
   the parts of one shape, the *host*, and are found by XY-cut (Nagy and Seth, 1984).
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
    Floats,
    Ints,
    expand,
    ignoring_underflow,
    offsets_of,
    owners_of,
    run_starts,
)
from geomkit._core.edges import (
    MOST_PIECES,
    MOST_STACKED,
    NOISE,
    TooTangledError,
    clipped,
    count_stacked,
    envelope_areas,
    envelopes,
    following,
    need_windows,
)
from geomkit._core.shapes import LEFT, RIGHT, Divisor, Kind, Rings, Shapes, Y

# Parts with an envelope this many times their area are far enough apart to cost the area digits.
_SPARSE = 2.0**12
# A shape of up to this many points has too few pairs of edges to pass `edges.MOST_PIECES`.
_LARGE = 11_585
# From about this many pairs of edges above each other, bands save more than clipping costs.
_WORTH_BANDS = 2**22
# A band is about this many rings tall, so that few rings are cut. It holds at least so many, too.
_RINGS_TALL, _LEAST_RINGS = 8, 256
# With fewer bands than this the rings are a pile, which uniting a few at a time serves better.
_LEAST_BANDS = 4
# A scribble winds more than once round this share of its height, at each of these of its width.
_OVERWOUND, _PROBES = 0.01, (0.3, 0.5, 0.7)
# A node of the strip tree has 2**this children.
_FANOUT_BITS = 2
# Windows that need more points than this are taken half at a time. It bounds memory only.
_MOST_POINTS = 2**20
# Each round cuts along both axes. Parts that need more stay together in one window.
_CUT_ROUNDS = 4


@ignoring_underflow
def prepare_polygons(rings: Rings) -> Shapes:
    """Return nested rings, made valid and ready to be measured.

    Raises:
        ValueError: For a shape that is too tangled to make valid.
    """
    points, _, part_starts, shape_starts = rings
    scenes = _scenes(rings) if len(points) > _LARGE else {}
    shapes = _made_valid_in_bands(rings, scenes) if scenes else _core.make_valid(rings)
    shapes.rings, shapes.in_windows = rings, measure
    if len(rows := (np.diff(part_starts[shape_starts]) > 1).nonzero()[0]):
        rows = rows[envelope_areas(shapes.xyxy[rows]) > _SPARSE * shapes.area[rows]]
    return _rebuilt_in_windows(shapes, rows) if len(rows) else shapes


@ignoring_underflow
def measure(a: Shapes, i: Ints, b: Shapes, j: Ints, divisor: Divisor) -> Floats:
    """Return the overlaps of the pairs that the core hands back."""
    values, (in_a, in_b) = np.empty(len(i)), need_windows(a, i, b, j)
    for chosen, host, rows, other, partners in ((in_a, a, i, b, j), (in_b, b, j, a, i)):
        if chosen.any():
            shared, noise = _intersect(host, rows[chosen], other, partners[chosen])
            areas = a.area[i[chosen]], b.area[j[chosen]]
            values[chosen] = _core.ratio(shared, *areas, divisor, noise)
    return values


def _intersect(host: Shapes, i: Ints, other: Shapes, j: Ints) -> tuple[Floats, Floats]:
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
            _at_origin(host, i[rows])
            if host.rings is None
            else _pieces(host.rings, i[rows], own, most)
        )
        assert other.rings is not None
        if p is None or (q := _pieces(other.rings, j[rows], own, most)) is None:
            halves = slice(part.start, half), slice(half, part.stop)
            return np.concatenate([shared_within(each) for each in halves])
        each = np.arange(len(own))
        return _core.aligned(p, each, q, each, Divisor.FIRST) * p.area

    shared = np.bincount(pair, shared_within(slice(0, len(pair))), len(i))
    # The noise of two shapes that fill the window, with two edges each across it.
    noise = np.bincount(pair, envelope_areas(windows), len(i)) * (8 * NOISE)
    return np.asarray(shared, np.float64), np.asarray(noise, np.float64)


def _rebuilt_in_windows(shapes: Shapes, rows: Ints) -> Shapes:
    """Return `shapes`, with the edges and areas of these rows worked out window by window."""
    assert shapes.rings is not None
    windows, owner = _windows(shapes.rings, rows)
    room = np.bincount(owner, envelope_areas(windows), len(rows))
    gains = room < envelope_areas(shapes.xyxy[rows]) / 2
    windows, owner = windows[gains[owner]], rows[owner[gains[owner]]]
    return _rebuilt_from(shapes, owner, windows) if len(owner) else shapes


def _rebuilt_from(shapes: Shapes, owner: Ints, windows: Floats) -> Shapes:
    """Return `shapes`, with each `owner` made of what its rings cover in its disjoint windows."""
    assert shapes.rings is not None and shapes.offsets is not None
    pieces = _pieces(shapes.rings, owner, windows, np.inf)
    assert pieces is not None and pieces.offsets is not None
    window, added = owners_of(np.diff(pieces.offsets)), pieces.values
    added[:, [LEFT, RIGHT]] += windows[window, :1]
    added[:, Y] += (windows[:, 1] - shapes.xyxy[owner, 1] + pieces.xyxy[:, 1])[window]
    has_width = added[:, LEFT] < added[:, RIGHT]  # far from 0, the shortest runs round to nothing
    added, added_owner = _core.in_order(added[has_width], owner[window[has_width]])

    is_kept = np.ones(len(shapes), dtype=bool)
    is_kept[owner] = False
    counts = np.diff(shapes.offsets)
    edges = shapes.values[is_kept.repeat(counts)]
    counts *= is_kept
    edges = np.insert(edges, offsets_of(counts)[added_owner], added, axis=0)
    counts += np.bincount(added_owner, minlength=len(shapes))
    extents = shapes.extents.copy()
    extents[owner, 4] = np.bincount(owner, pieces.area)[owner]
    return Shapes(Kind.POLYGONS, edges, extents, offsets_of(counts), shapes.rings, measure)


def _scenes(rings: Rings) -> dict[int, tuple[Floats, int]]:
    """Return the rows to make valid in bands, with those bands and their pairs of stacked edges.

    A scribble, such as points out of order, is refused after a look along a few vertical lines.
    """
    points, ring_starts, part_starts, shape_starts = rings
    first_rings, scenes = part_starts[shape_starts], {}
    for row in (np.diff(ring_starts[first_rings]) > _LARGE).nonzero()[0].tolist():
        starts = ring_starts[first_rings[row] : first_rings[row + 1] + 1]
        own, starts = points[starts[0] : starts[-1]], starts - starts[0]
        for ring in (np.diff(starts) ** 2 > 2 * MOST_PIECES).nonzero()[0]:
            _refuse_scribble(own[starts[ring] : starts[ring + 1]], row)
        if len(starts) > _LEAST_BANDS * _LEAST_RINGS:
            bands, stacked = _bands(own, starts), _stacked(own, starts)
            if len(bands) >= _LEAST_BANDS and stacked > _WORTH_BANDS:
                scenes[row] = bands, stacked
    return scenes


def _made_valid_in_bands(rings: Rings, scenes: dict[int, tuple[Floats, int]]) -> Shapes:
    """Return what `_core.make_valid` would, but for rounding."""
    banded, windows = np.array([*scenes]), [bands for bands, _ in scenes.values()]
    shapes = _core.make_valid(_emptied(rings, banded))
    shapes.rings = rings
    shapes.extents[banded, :4] = [[*bands[0, :2], *bands[-1, 2:]] for bands in windows]
    owner = banded[owners_of([*map(len, windows)])]
    shapes = _rebuilt_from(shapes, owner, np.concatenate(windows))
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


def _members(starts: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """Return the members of these rows, end to end, and how many each has."""
    counts = starts[rows + 1] - starts[rows]
    return expand(starts[rows], counts), counts


def _windows(rings: Rings, rows: Ints) -> tuple[Floats, Ints]:
    """Return disjoint boxes that cover each of these shapes, and the place in `rows` of each."""
    points, ring_starts, part_starts, shape_starts = rings
    distinct, which = np.unique(rows, return_inverse=True)
    parts, part_counts = _members(shape_starts, distinct)
    own, lengths = _members(ring_starts, part_starts[parts])
    xyxy = envelopes(points[own], offsets_of(lengths))
    has_area = (xyxy[:, :2] < xyxy[:, 2:]).all(axis=1)
    xyxy, shape = xyxy[has_area], owners_of(part_counts)[has_area]
    if not len(xyxy):
        return xyxy, shape

    group = shape
    for axis in (0, 1) * _CUT_ROUNDS * int(part_counts.max() > 1):
        order = np.lexsort([xyxy[:, axis], group])
        xyxy, group = xyxy[order], group[order]
        # Complex numbers compare by their real part first, so one pass serves all groups.
        reach = np.maximum.accumulate(group + 1j * xyxy[:, axis + 2])
        group = offsets_of(group[1:] + 1j * xyxy[1:, axis] > reach[:-1])
    starts = run_starts(group)
    low, high = np.minimum.reduceat(xyxy[:, :2], starts), np.maximum.reduceat(xyxy[:, 2:], starts)
    chosen, counts = _members(shape[starts].searchsorted(np.arange(len(distinct) + 1)), which)
    return np.hstack([low, high])[chosen], owners_of(counts)


def _at_origin(shapes: Shapes, rows: Ints) -> Shapes:
    """Return these rows, each moved so that its envelope begins at (0, 0)."""
    assert shapes.offsets is not None
    own, counts = _members(shapes.offsets, rows)
    edges, extents = shapes.values[own], shapes.extents[rows]
    edges[:, [LEFT, RIGHT]] -= extents[:, :1].repeat(counts, axis=0)
    extents[:, :4] -= extents[:, [0, 1, 0, 1]]
    return Shapes(Kind.POLYGONS, edges, extents, offsets_of(counts))


def _pieces(rings: Rings, rows: Ints, windows: Floats, most: float) -> Shapes | None:
    """Return what each row has in its window, from that origin. None if it takes `most` points."""
    all_points, ring_starts, part_starts, shape_starts = rings
    distinct, key = np.unique(rows, return_inverse=True)
    parts, part_counts = _members(shape_starts, distinct)
    own_rings, ring_counts = _members(part_starts, parts)
    own, lengths = _members(ring_starts, own_rings)
    points, starts = all_points[own], offsets_of(lengths)

    part_of = owners_of(ring_counts)
    near = _rings_near(
        windows, key, envelopes(points, starts), owners_of(part_counts)[part_of], most
    )
    if near is None:
        return None
    window, ring = near
    # Holes go if their outer ring, which comes first, is not near.
    part = window * len(parts) + part_of[ring]
    is_outer = ring == offsets_of(ring_counts)[part_of[ring]]
    kept = part == np.maximum.accumulate(np.where(is_outer, part, -1))
    window, ring, outers = window[kept], ring[kept], is_outer[kept].nonzero()[0]

    frames = windows[window]
    if (thinned := _thinned(points, starts[ring], starts[ring + 1], frames, most)) is None:
        return None
    (x, y), starts = _moved(*thinned, frames)
    x, y, starts = clipped(x, y, starts, frames - frames[:, [0, 1, 0, 1]])
    shapes = window[outers].searchsorted(np.arange(len(rows) + 1))
    inside = np.column_stack([x, y]), starts, np.append(outers, len(ring)), shapes
    try:
        return replace(prepare_polygons(inside), rings=None, in_windows=None)
    except TooTangledError as error:
        place, limit = error.args
        raise TooTangledError(rows[place], limit) from None


def _rings_near(
    windows: Floats, key: Ints, xyxy: Floats, shape: Ints, most: float
) -> tuple[Ints, Ints] | None:
    """Return, sorted, each window with each ring of its shape whose envelope it meets."""
    found, count = [key[:0]], 0
    for window, ring in _core.meeting(windows, xyxy, key, shape):
        found.append(window * len(xyxy) + ring)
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
            (low, high), own = tree[level - 1], sides[:, ring]
            within = (low[:, node] < own[2:]) & (high[:, node] > own[:2])
            meets = within[0] & within[1]
        kept.append((ring * len(points) + start)[~meets])
        ring, start, stop = ring[meets], start[meets], stop[meets]
    ring, row = np.divmod(np.sort(np.concatenate(kept)), max(len(points), 1))
    return points[row], ring.searchsorted(np.arange(len(first) + 1))


def _moved(points: Floats, starts: Ints, windows: Floats) -> tuple[Floats, Ints]:
    """Return the rings from their window's origin, as `(2, P)`, and their starts.

    Far points lose digits in that. So a long edge that passes the origin gets one more point, where
    it crosses an axis, and that one is worked out with twice the precision.
    """
    lengths, after = np.diff(starts), following(starts)
    moved, lost = _two_sum(points.T.copy(), -windows.T[:2].repeat(lengths, axis=1))
    ends = moved[:, after]
    run, rise = np.abs(ends - moved)
    is_steep, size = rise > run, (windows[:, 2:] - windows[:, :2]).max(axis=1, initial=0)
    passes = (moved < 0) != (ends < 0)
    is_long = np.maximum(run, rise) > 2 * size.repeat(lengths)
    edge = (is_long & np.where(is_steep, passes[1], passes[0])).nonzero()[0]

    along, end = is_steep[edge].astype(np.int64), after[edge]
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
