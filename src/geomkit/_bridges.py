"""Join several rings into one, along bridges of no width that are walked once each way.

This is the keyhole construction. A bridge joins the closest pair of vertices of two rings, found
with a k-d tree (Bentley, 1975). The shortest set of bridges is a minimum spanning tree, by the
methods of Kruskal (1956) and Boruvka (1926).
"""

from __future__ import annotations

import heapq
from functools import cached_property
from itertools import pairwise
from math import isqrt
from typing import NamedTuple

import numpy as np

from geomkit import _core, _rings
from geomkit._arrays import (
    BATCH_SIZE,
    Array,
    Bools,
    Floats,
    Ints,
    batches,
    expand,
    first_positions,
    ignoring_underflow,
    lengths_of,
    offsets_of,
    owners_of,
    run_lengths,
    run_starts,
)
from geomkit._core import Shapes
from geomkit._core.edges import envelopes, following
from geomkit._core.shapes import LEFT, RIGHT, SIGN, SLOPE, Y
from geomkit._rings import Nested, signed_areas
from geomkit._simplify import _ON_EDGE, _PAIRS_AN_ITEM, child_pairs

# Within this span, squared integer distances are exact in float64.
_WIDEST_INTEGER_SPAN = 2**25
_LARGEST_EXACT_INTEGER = 2**53
# Up to this many distances, computing them all is fastest.
_DIRECT_CELLS = 2**18
# Larger outlines are cut into blocks of nearby points, at most about this many.
_MOST_BLOCKS, _SMALLEST_BLOCK = 1024, 64
# Up to this many parts, a look at every pair of them is quicker than a tree of their points.
_FEW_PARTS = 64
# The search starts from all pairs of this many nodes, as a level above them costs more in calls.
_TOP_NODES = 64
_MIXED = -1  # the group of a node whose points are of several


class Bridge(NamedTuple):
    """A link from a vertex of one part to a vertex of another."""

    part: int
    other: int
    vertex: int
    other_vertex: int


def measurable(parts: dict[int, Array]) -> list[Floats]:
    """Return the parts, keyed by their place in `segments`, as float64 that loses nothing."""
    bounds = {
        place: (part.min(axis=0).tolist(), part.max(axis=0).tolist())
        for place, part in parts.items()
        if part.dtype.kind != "f"
    }
    for neighbours in pairwise(parts):
        ends = [end for place in neighbours for end in bounds.get(place, ())]
        names = "`segments` items {} and {}".format(*neighbours)
        if len(ends) == 4:
            if any(
                max(axis) - min(axis) > _WIDEST_INTEGER_SPAN for axis in zip(*ends, strict=True)
            ):
                raise ValueError(f"{names} are integers that span over 2**25. Pass floats.")
        elif any(abs(value) > _LARGEST_EXACT_INTEGER for end in ends for value in end):
            raise ValueError(f"{names} mix floats with integers beyond 2**53. Subtract an offset.")
    if len(bounds) < len(parts):
        return [part.astype(np.float64, copy=False) for part in parts.values()]
    # Integers may be too large for float64, but their differences are not. They wrap and unwrap.
    wrapped = [part.astype(np.int64) for part in parts.values()]
    return [(part - wrapped[0][0]).astype(np.float64) for part in wrapped]


def walk(parts: list[Array], bridges: list[Bridge]) -> Array:
    """Return one ring that goes round every part, and out and back along every bridge."""
    exits: list[list[Bridge]] = [[] for _ in parts]
    for bridge in bridges:
        exits[bridge.part].append(bridge)
        exits[bridge.other].append(
            Bridge(bridge.other, bridge.part, bridge.other_vertex, bridge.vertex)
        )

    pieces: list[Array] = []
    pending: list[Array | Bridge] = [Bridge(-1, 0, 0, exits[0][0].vertex)]
    while pending:
        step = pending.pop()
        if not isinstance(step, Bridge):
            pieces.append(step)
            continue
        came_from, part, _, entry = step
        count = len(parts[part])
        ring = np.concatenate([parts[part][entry:], parts[part][: entry + 1]])
        onward = [((s.vertex - entry) % count, s) for s in exits[part] if s.other != came_from]
        if came_from < 0:  # the first part goes all the way round before it leaves by its start
            onward = [(at or count, bridge) for at, bridge in onward]
        steps: list[Array | Bridge] = []
        done = 0
        for at, bridge in sorted(onward):
            steps += [ring[done : at + 1], bridge]
            done = at
        pending += [ring[done:], *reversed(steps)]
    return np.concatenate(pieces)[:-1]  # the last point repeats the first


def in_list_order(parts: list[Floats]) -> list[Bridge]:
    """Return the shortest bridge from each part to the next."""
    neighbours = enumerate(pairwise(map(_Outline, parts)))
    return [Bridge(k, k + 1, *_closest_pair(a, b)[1:]) for k, (a, b) in neighbours]


def spanning_tree(parts: list[Floats]) -> list[Bridge]:
    """Return the bridges of least total length that join all parts, the shortest first.

    Among equals, the lower parts win, and then the lower vertices.
    """
    forest = _Forest(len(parts))
    (_join_few if len(parts) <= _FEW_PARTS else _join_many)(parts, forest)
    return [bridge for _, bridge in sorted(forest.bridges)]


class _Forest:
    """The groups of parts that are joined so far, and their bridges with their squared lengths."""

    def __init__(self, count: int) -> None:
        self.bridges: list[tuple[float, Bridge]] = []
        self._parent = list(range(count))

    def group(self, part: int) -> int:
        """Return a label that joined parts share."""
        parent = self._parent
        while parent[part] != part:
            parent[part] = parent[parent[part]]
            part = parent[part]
        return part

    def offer(self, length: float, bridge: Bridge) -> None:
        """Accept a bridge if it joins two groups."""
        if (first := self.group(bridge.part)) != (second := self.group(bridge.other)):
            self._parent[first] = second
            self.bridges.append((length, bridge))


def _join_few(parts: list[Floats], forest: _Forest) -> None:
    """Kruskal's method. A bridge waits with the gap between envelopes, and is measured when due."""
    points, starts = np.concatenate(parts).T, first_positions(lengths_of(parts))
    low, high = np.minimum.reduceat(points, starts, 1), np.maximum.reduceat(points, starts, 1)
    gaps = _squared_gaps(low[:, :, None], high[:, :, None], low[:, None], high[:, None]).tolist()
    waiting = sorted((gaps[a][b], a, b, -1, -1) for b in range(len(parts)) for a in range(b))
    outlines = [_Outline(part) for part in parts]
    while len(forest.bridges) < len(parts) - 1:
        length, a, b, vertex, other_vertex = heapq.heappop(waiting)
        if vertex >= 0:
            forest.offer(length, Bridge(a, b, vertex, other_vertex))
        elif forest.group(a) != forest.group(b):
            length, vertex, other_vertex = _closest_pair(outlines[a], outlines[b])
            heapq.heappush(waiting, (length, a, b, vertex, other_vertex))


def _join_many(parts: list[Floats], forest: _Forest) -> None:
    """Boruvka's method: in each round, every group takes its shortest bridge to another."""
    points, lengths = np.concatenate(parts), lengths_of(parts)
    part_of = owners_of(lengths)
    vertex_of = np.arange(len(points)) - first_positions(lengths).repeat(lengths)

    def join(i: Ints, j: Ints) -> None:
        squared = ((points[i] - points[j]) ** 2).sum(axis=1)
        bridges = np.array([part_of[i], part_of[j], vertex_of[i], vertex_of[j]]).T.tolist()
        for length, bridge in sorted(
            zip(squared.tolist(), map(Bridge._make, bridges), strict=True)
        ):
            forest.offer(length, bridge)

    # Points that coincide are joined first, so that the search meets each place once.
    order = np.lexsort(points.T)
    starts = run_starts(points[order, 0] + 1j * points[order, 1])
    first = order[starts].repeat(run_lengths(starts, len(order)))
    is_shared = part_of[first] != part_of[order]
    join(first[is_shared], order[is_shared])

    tree = _Tree(points, order[starts])
    while len(forest.bridges) < len(parts) - 1:
        group_of = np.array([forest.group(part) for part in range(len(parts))])[part_of]
        group, i, j = tree.shortest_ways_out(group_of)
        order = np.lexsort((j, i, part_of[j], part_of[i], group))
        chosen = order[run_starts(group[order])]
        join(i[chosen], j[chosen])


class _Tree:
    """A k-d tree down to single points. Node k has nodes 2 k and 2 k + 1 of the level below."""

    def __init__(self, points: Floats, rows: Ints) -> None:
        size = 1 << (len(rows) - 1).bit_length()
        rows = _kd_leaves(points, rows, size).ravel() if size > _TOP_NODES else rows
        self._rows = rows
        low = high = np.ascontiguousarray(points[rows].T)
        self._bounds = [(low, high)]  # for each level, from the points up
        while low.shape[1] > _TOP_NODES:
            low = np.minimum(low[:, ::2], low[:, 1::2])
            high = np.maximum(high[:, ::2], high[:, 1::2])
            self._bounds.append((low, high))

    def shortest_ways_out(self, group_of: Ints) -> tuple[Ints, Ints, Ints]:
        """Return `(group, i, j)`, with `i < j`, for all the shortest bridges out of each group."""
        groups = [group_of[self._rows]]
        for _ in self._bounds[1:]:
            left, right = groups[-1][::2], groups[-1][1::2]
            groups.append(np.where(left == right, left, _MIXED))
        # No group's shortest bridge is longer than this, squared. The last entry is `_MIXED`'s.
        longest = np.full(group_of.max() + 2, np.inf)

        closest = []
        pending = [(len(groups) - 1, np.array(np.triu_indices(len(groups[-1]))))]
        while pending:
            level, pairs = pending.pop()  # (2, pairs) nodes, the first not after the second
            group = groups[level].take(pairs)
            apart = ((group[0] != group[1]) | (group[0] == _MIXED)).nonzero()[0]
            pairs, group = pairs.take(apart, axis=1), group.take(apart, axis=1)
            low, high = (bound.take(pairs, axis=1) for bound in self._bounds[level])
            least = _squared_gaps(low[:, 0], high[:, 0], low[:, 1], high[:, 1])
            most = _squared_gaps(high[:, 0], low[:, 0], high[:, 1], low[:, 1])
            for own in group:
                np.minimum.at(longest, own, most)
            # Within a mixed node, every group has another no further off than the diagonal.
            bound = np.where(group == _MIXED, ((high - low) ** 2).sum(axis=0), longest.take(group))
            near = ((least <= bound[0]) | (least <= bound[1])).nonzero()[0]
            pairs = pairs.take(near, axis=1)
            if level:
                pending += [(level - 1, batch) for batch in child_pairs(pairs)]
            else:
                closest.append((pairs, least[near]))

        ends = np.sort(self._rows[np.hstack([pairs for pairs, _ in closest])], axis=0)
        lengths = np.concatenate([least for _, least in closest])
        end, pair = (lengths == longest[group_of[ends]]).nonzero()
        return group_of[ends[end, pair]], ends[0, pair], ends[1, pair]


def _kd_leaves(points: Floats, rows: Ints, count: int) -> Ints:
    """Return `rows` as the `count` equal leaves of a k-d tree, a power of 2. Some come twice."""
    size = -(-len(rows) // count) * count
    nodes = rows[np.arange(size, dtype=np.int64) * len(rows) // size][None]
    while len(nodes) < count:  # halve each node along its longer side
        x, y = points[:, 0][nodes], points[:, 1][nodes]
        along = np.where((np.ptp(x, axis=1) >= np.ptp(y, axis=1))[:, None], x, y)
        halves = along.argpartition(nodes.shape[1] // 2, axis=1)
        nodes = np.take_along_axis(nodes, halves, axis=1).reshape(2 * len(nodes), -1)
    return nodes


class _Outline:
    """`(K, 2)` points, which are cut into blocks once, if ever."""

    def __init__(self, points: Floats) -> None:
        self.points = points

    @cached_property
    def blocks(self) -> tuple[Ints, Floats, Floats]:
        """The rising rows of each block of distinct points, and its `(2, blocks)` bounds."""
        points = self.points
        rows = np.unique(points[:, 0] + 1j * points[:, 1], return_index=True)[1]
        size = max(_SMALLEST_BLOCK, isqrt(len(points)) // 2, len(points) // _MOST_BLOCKS)
        count = 1 << ((len(rows) - 1) // size).bit_length()
        blocks = np.sort(_kd_leaves(points, rows, count), axis=1)
        coordinates = points.T.take(blocks, axis=1)
        return blocks, coordinates.min(axis=2), coordinates.max(axis=2)


def _closest_pair(a: _Outline, b: _Outline) -> tuple[float, int, int]:
    """Return `(squared distance, row of a, row of b)`. The lower rows win a tie, `a` first."""
    if len(a.points) * len(b.points) <= _DIRECT_CELLS:
        return _closest_of_all(a.points, b.points)
    # Blocks take longer to make than a scan, which finds the few points near a small outline.
    near_a, near_b = _within_reach(a.points, b.points), _within_reach(b.points, a.points)
    if len(near_a) * len(near_b) <= _DIRECT_CELLS:
        distance, i, j = _closest_of_all(a.points[near_a], b.points[near_b])
        return distance, int(near_a[i]), int(near_b[j])

    (rows_a, low_a, high_a), (rows_b, low_b, high_b) = a.blocks, b.blocks
    least = _squared_gaps(low_a[:, :, None], high_a[:, :, None], low_b[:, None], high_b[:, None])
    best = (np.inf, 0, 0)
    for block in least.min(axis=1).argsort().tolist():
        points = a.points[rows_a[block]]
        for other in least[block].argsort().tolist():
            if least[block, other] > best[0]:
                break
            distance, i, j = _closest_of_all(points, b.points[rows_b[other]])
            best = min(best, (distance, int(rows_a[block][i]), int(rows_b[other][j])))
    return best


def _within_reach(points: Floats, others: Floats) -> Ints:
    """Return the rows that may be closest to `others`, going by the envelope of those."""
    columns, around = points.T.copy(), others.T.copy()
    low, high = around.min(axis=1, keepdims=True), around.max(axis=1, keepdims=True)
    least = _squared_gaps(columns, columns, low, high)
    return (least <= _closest_of_all(points[least.argmin(), None], others)[0]).nonzero()[0]


def _closest_of_all(a: Floats, b: Floats) -> tuple[float, int, int]:
    distances = _squared(a[:, :1] - b[:, 0], a[:, 1:] - b[:, 1])
    i, j = divmod(int(distances.argmin()), len(b))
    return float(distances[i, j]), i, j


def _squared_gaps(low_a: Floats, high_a: Floats, low_b: Floats, high_b: Floats) -> Floats:
    """Return the squared distance between envelopes, whose first axis is (x, y)."""
    dx, dy = np.maximum(np.maximum(low_a - high_b, low_b - high_a), 0.0)
    return _squared(dx, dy)


def _squared(dx: Floats, dy: Floats) -> Floats:
    dx *= dx
    dy *= dy
    dx += dy
    return dx


def to_reverse(rings: list[Floats]) -> Ints:
    """Return which rings to reverse, so that parts wind alike and their holes the other way."""
    points, lengths = np.concatenate(rings), lengths_of(rings)
    areas, starts = signed_areas(points, lengths), offsets_of(lengths)
    size, after = np.abs(areas), points[following(starts)]
    # Grown by the least step, so that touching counts.
    xyxy = np.nextafter(envelopes(points, starts), [-np.inf, -np.inf, np.inf, np.inf])
    low, high = xyxy[:, :2], xyxy[:, 2:]
    margins = _ON_EDGE * (high - low).max(axis=1)
    is_hole = np.zeros(len(rings), dtype=bool)
    for i, j in _core.meeting(xyxy):
        outer, inner = np.where(size[i] >= size[j], [i, j], [j, i])
        slack = margins[outer, None]
        fits = ((low[outer] - slack <= low[inner]) & (high[inner] <= high[outer] + slack)).all(1)
        order = fits.nonzero()[0][outer[fits].argsort()]
        firsts = run_starts(outer[order])
        # Each ring is read once for all that it may hold: every vertex and midpoint must be in it.
        for around, held in zip(
            outer[order[firsts]], np.split(inner[order], firsts)[1:], strict=True
        ):
            own, rows = slice(*starts[around : around + 2]), expand(starts[held], lengths[held])
            origin = rings[around][0]
            edges = np.vstack([(points[own] - origin).T, (after[own] - origin).T])
            vertices = points[rows] - origin
            probes = np.concatenate([vertices, (vertices + (after[rows] - origin)) / 2])
            covered = _covers(edges, probes, margins[around]).reshape(2, -1).all(axis=0)
            is_hole[held] ^= np.logical_and.reduceat(covered, first_positions(lengths[held]))
    winding = np.sign(areas) * np.where(is_hole, -1, 1)
    first = winding[np.argmax((winding != 0) & ~is_hole)]
    return np.flatnonzero(winding * first < 0)


def _covers(edges: Floats, probes: Floats, margin: float) -> Bools:
    """Return which probes are in a ring, given as rows of x0, y0, x1 and y1, or on its edge.

    A ray goes to the right from each. Where rays meet many edges, the probes are halved by x:
    edges to the right of a whole half are then counted without a look at each probe.
    """
    crossings, on_edge = np.zeros(len(probes), dtype=np.int64), np.zeros(len(probes), dtype=bool)
    pending = [(probes[:, 1].argsort(), edges)]
    while pending:
        rows, edges = pending.pop()
        x, y = probes[rows].T
        # Each edge meets only the probes at its own height.
        first = y.searchsorted(np.minimum(edges[1], edges[3]) - margin)
        count = y.searchsorted(np.maximum(edges[1], edges[3]) + margin, side="right") - first
        if count.sum() > BATCH_SIZE + _PAIRS_AN_ITEM * (len(rows) + len(count)):
            is_left = np.zeros(len(rows), dtype=bool)
            is_left[x.argpartition(len(rows) // 2)[: len(rows) // 2]] = True
            edges = edges[:, count > 0]
            for half in (is_left, ~is_left):
                is_past = np.minimum(edges[0], edges[2]) > x[half].max() + margin
                is_before = np.maximum(edges[0], edges[2]) < x[half].min() - margin
                # An edge spans a probe's height if just one of its ends is not below it.
                crossings[rows[half]] += np.sort(edges[1::2, is_past], None).searchsorted(
                    y[half], "right"
                )
                pending.append((rows[half], edges[:, ~is_past & ~is_before]))
            continue
        for part in batches(count):
            probe = expand(first[part], count[part])
            x0, y0, x1, y1 = edges[:, part].repeat(count[part], axis=1)
            ax, ay, bx, by = x0 - x[probe], y0 - y[probe], x1 - x[probe], y1 - y[probe]
            side = ax * by - ay * bx
            np.add.at(crossings, rows[probe[((ay > 0) != (by > 0)) & ((side > 0) == (by > ay))]], 1)
            beside = (np.minimum(ax, bx) <= margin) & (np.maximum(ax, bx) >= -margin)
            touches = beside & (np.abs(side) <= margin * np.hypot(bx - ax, by - ay))
            on_edge[rows[probe[touches]]] = True
    covered: Bools = on_edge | (crossings % 2 == 1)
    return covered


# Lengths and areas that differ by less than this share differ only by rounding.
_ROUNDING = 1e-11


@ignoring_underflow
def join(nested: Nested) -> tuple[Floats, Ints]:
    """Return the points and `(N + 1,)` offsets of one ring for each shape; none without area.

    A ring winds once round what its shape covers and not at all elsewhere, so the even-odd rule
    and the winding rule fill it alike. Shapes that cross or overlap themselves are made valid
    first. The others keep their vertices, and the direction of their first ring.
    """
    nested = _rings.keep_points(nested, _rings.is_distinct(nested))
    shapes, count = _core.prepare_polygons(nested), len(nested.shape_starts) - 1
    sizes, ring_offsets = np.diff(nested.ring_starts), nested.part_starts[nested.shape_starts]
    owner, signs = owners_of(np.diff(ring_offsets)), _rings.inside_signs(nested)
    has_area, is_valid = shapes.area > 0, _is_valid(nested, shapes, signs, owner)

    kept = ((is_valid & has_area).take(owner) & (sizes > 2)).nonzero()[0]
    is_reversed = (signs != signs.take(ring_offsets.take(owner))).repeat(sizes)
    mirrored = (nested.ring_starts[:-1] + nested.ring_starts[1:] - 1).repeat(sizes)
    rows = np.arange(len(nested.points))
    points = nested.points.take(np.where(is_reversed, mirrored - rows, rows), axis=0)
    traced, traced_owner = _boundary_rings(shapes, has_area & ~is_valid)
    rings = _rings.concatenate([_rings.of_rings(points, nested.ring_starts), traced])
    owner = np.concatenate([owner.take(kept), traced_owner])
    kept = np.concatenate([kept, len(sizes) + np.arange(len(traced_owner))])
    points, ring_starts = _rings.take(rings, kept.take(owner.argsort(kind="stable")))[:2]

    # Each bridge adds two points.
    ring_counts = np.bincount(owner, minlength=count)
    first_rings = offsets_of(ring_counts)
    lengths = np.diff(ring_starts.take(first_rings))
    offsets = offsets_of(lengths + 2 * np.maximum(ring_counts - 1, 0))
    joined = np.empty((offsets[-1], 2))
    joined[expand(offsets[:-1], lengths)] = points
    for shape in (ring_counts > 1).nonzero()[0].tolist():
        own = ring_starts[first_rings[shape] : first_rings[shape + 1] + 1].tolist()
        parts = [points[start:stop] for start, stop in pairwise(own)]
        joined[offsets[shape] : offsets[shape + 1]] = walk(parts, spanning_tree(parts))
    return joined, offsets


def _is_valid(nested: Nested, shapes: Shapes, signs: Floats, owner: Ints) -> Bools:
    """Return which shapes' rings, turned by `signs`, wind once round the inside and nowhere else.

    Making a shape valid drops edges round what it winds twice, which shortens its boundary, and
    turns those round what it winds backwards, which changes its area.
    """
    assert shapes.offsets is not None
    count, sizes, x = len(shapes), np.diff(nested.ring_starts), nested.points[:, 0]
    runs = np.abs(x.take(following(nested.ring_starts)) - x)
    drawn = np.bincount(owner.repeat(sizes), runs, count)
    valid_runs = shapes.values[:, RIGHT] - shapes.values[:, LEFT]
    valid = np.bincount(owners_of(np.diff(shapes.offsets)), valid_runs, count)
    area = np.bincount(owner, _rings.signed_areas(nested.points, sizes) * signs, count)
    is_as_long: Bools = np.abs(drawn - valid) <= _ROUNDING * drawn
    return is_as_long & (np.abs(area - shapes.area) <= _ROUNDING * shapes.area)


def _boundary_rings(shapes: Shapes, chosen: Bools) -> tuple[Nested, Ints]:
    """Return the signed edges of the `chosen` shapes as clockwise rings, and the shape of each."""
    assert shapes.offsets is not None
    owner = owners_of(np.diff(shapes.offsets))
    own, owner = shapes.values[chosen.take(owner)], owner[chosen.take(owner)]
    top, bottom = shapes.xyxy[owner, 1], shapes.xyxy[owner, 3]
    rise = own[:, SLOPE] * (own[:, RIGHT] - own[:, LEFT])
    left = np.array([own[:, LEFT], (top + own[:, Y]).clip(top, bottom)])
    right = np.array([own[:, RIGHT], (top + (own[:, Y] + rise)).clip(top, bottom)])
    start, end = np.where(own[:, SIGN] > 0, [left, right], [right, left])
    # As many edges end on a vertical line as start there. Any pairing winds round the same, and in
    # sorted order the vertical edges between them are shortest.
    successor = np.empty(len(own), dtype=np.int64)
    successor[np.lexsort((*end[::-1], owner))] = np.lexsort((*start[::-1], owner))
    order, bounds = _rings.cycles(successor)
    rings = _rings.of_rings(
        np.vstack([start, end]).T.take(order, axis=0).reshape(-1, 2), 2 * bounds
    )
    is_apart = np.abs(start[1].take(successor) - end[1]) > _ROUNDING * (bottom - top)
    kept = np.column_stack([np.ones(len(order), dtype=bool), is_apart.take(order)]).ravel()
    return _rings.keep_points(rings, kept), owner.take(order.take(bounds[:-1]))
