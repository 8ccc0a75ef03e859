"""Join several rings into one, along bridges of no width that are walked once each way.

This is the keyhole construction. A bridge joins the closest pair of vertices of two rings, found
among the leaves of a k-d tree (Bentley, 1975). The shortest set of bridges is a minimum spanning
tree, by the method of Boruvka (1926).
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from geomkit import _clipping, _core, _rings
from geomkit._arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    expand,
    first_positions,
    ignoring_underflow,
    lengths_of,
    offsets_of,
    owners_of,
    run_starts,
)
from geomkit._core import Shapes
from geomkit._core.edges import envelopes, following
from geomkit._core.shapes import LEFT, RIGHT, SIGN, SLOPE, Y
from geomkit._rings import Nested

# Within this span, squared integer distances are exact in float64.
_WIDEST_INTEGER_SPAN = 2**25
_LARGEST_EXACT_INTEGER = 2**53
# A leaf of the k-d tree has at most this many points, and meets this many others at a time.
_LEAF_SIZE, _MET_AT_ONCE = 128, 1024
# Lengths and areas that differ by less than this share differ only by rounding.
_ROUNDING = 1e-11
# A ring may lie within another if this share of its envelope does. The rest may be a spike.
_MAY_HOLD = 0.5


class Bridge(NamedTuple):
    """A link from a vertex of one part to a vertex of another."""

    part: int
    other: int
    vertex: int
    other_vertex: int


@ignoring_underflow
def merge(placed: dict[int, Array], orient: bool | None, shortest_seams: bool) -> Array:
    """Return one ring of several checked parts, which are keyed by their place in `segments`."""
    parts, outlines = list(placed.values()), _measurable(placed)
    if orient is not False:
        for place in _to_reverse(outlines, make_holes=bool(orient)):
            parts[place], outlines[place] = parts[place][::-1], outlines[place][::-1]
    return _walk(parts, _spanning_tree(outlines) if shortest_seams else _in_list_order(outlines))


def _measurable(parts: dict[int, Array]) -> list[Floats]:
    """Return the parts as float64 that loses nothing."""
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


def _to_reverse(rings: list[Floats], make_holes: bool) -> list[int]:
    """Return which rings to reverse, so that those within no other wind as the first of them does.

    A ring within another turns with the outermost or, with `make_holes`, against the one around it.
    """
    winding = [_winding(ring) for ring in rings]
    if not make_holes and not {1, -1} <= set(winding):
        return []
    first = next(filter(None, winding), 0)
    points, starts = np.concatenate(rings), offsets_of(lengths_of(rings))
    boxes = _core.prepare(_core.Kind.BOXES, envelopes(points, starts))
    if len(_core.pairs(boxes, None, _core.Divisor.SMALLER, _MAY_HOLD)[0]):  # seldom, and slow
        outermost, depth = _rings.nesting(_rings.of_outlines(points, starts))
        own = np.array(winding)
        first = own[np.argmax((own != 0) & (depth == 0))]
        winding = (own * (-1) ** depth if make_holes else own[outermost]).tolist()
    return [place for place, sign in enumerate(winding) if sign * first < 0]


def _winding(ring: Floats) -> int:
    """Return the sign of the shoelace area. For a few rings, this is quicker than all at once."""
    local = ring - ring[0]
    (_, plus), (minus, _) = local[:-1].T.dot(local[1:]).tolist()
    return int(plus > minus) - int(plus < minus)


def _walk(parts: list[Array], bridges: list[Bridge]) -> Array:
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


def _in_list_order(parts: list[Floats]) -> list[Bridge]:
    """Return the shortest bridge from each part to the next."""
    return [Bridge(k, k + 1, *_closest_pair(a, b)) for k, (a, b) in enumerate(pairwise(parts))]


def _closest_pair(a: Floats, b: Floats) -> tuple[int, int]:
    if len(a) * len(b) <= _LEAF_SIZE * _MET_AT_ONCE:  # one step of the search would do
        return divmod(int(_squared_distances(a, b).argmin()), len(b))
    return _spanning_tree([a, b])[0][2:]


def _squared_distances(a: Floats, b: Floats) -> Floats:
    return (a[:, :1] - b[:, 0]) ** 2 + (a[:, 1:] - b[:, 1]) ** 2


def _spanning_tree(parts: list[Floats]) -> list[Bridge]:
    """Return the bridges of least total length that join all parts. Earlier vertices win a tie.

    In each round, every group of joined parts takes its shortest bridge to another.
    """
    points, lengths = np.concatenate(parts), lengths_of(parts)
    part_of, starts = owners_of(lengths), first_positions(lengths).tolist()
    leaves, parent = _kd_leaves(points), list(range(len(parts)))

    def group_of(part: int) -> int:
        while parent[part] != part:
            parent[part] = parent[parent[part]]
            part = parent[part]
        return part

    bridges: list[Bridge] = []
    while len(bridges) < len(parts) - 1:
        groups = np.array([group_of(part) for part in range(len(parts))])
        for i, j in _shortest_ways_out(points, leaves, groups[part_of]):
            part, other = int(part_of[i]), int(part_of[j])
            if group_of(part) != group_of(other):
                parent[group_of(part)] = group_of(other)
                bridges.append(Bridge(part, other, i - starts[part], j - starts[other]))
    return bridges


def _kd_leaves(points: Floats) -> Ints:
    """Return the rows of the points as the equal leaves of a k-d tree. Some come twice."""
    count = 1 << ((len(points) - 1) // _LEAF_SIZE).bit_length()
    size = -(-len(points) // count) * count
    nodes = (np.arange(size, dtype=np.int64) * len(points) // size)[None]
    while len(nodes) < count:  # halve each node along its longer side
        x, y = points[:, 0][nodes], points[:, 1][nodes]
        along = np.where((np.ptp(x, axis=1) >= np.ptp(y, axis=1))[:, None], x, y)
        halves = along.argpartition(nodes.shape[1] // 2, axis=1)
        nodes = np.take_along_axis(nodes, halves, axis=1).reshape(2 * len(nodes), -1)
    return nodes


def _shortest_ways_out(points: Floats, leaves: Ints, group: Ints) -> list[tuple[int, int]]:
    """Return, for each group of points, the rising rows of its closest pair with another."""
    in_leaves, groups = points.T.take(leaves, axis=1), group[leaves]
    low, high = in_leaves.min(axis=2), in_leaves.max(axis=2)
    is_mixed = (groups != groups[:, :1]).any(axis=1)
    shortest = np.full(group.max() + 1, np.inf)  # so far, and squared like all lengths here
    found = []
    for leaf, rows in enumerate(leaves):
        has_others = is_mixed | (groups[:, 0] != groups[leaf, 0]) | is_mixed[leaf]
        before, after = low[:, leaf, None] - high, low - high[:, leaf, None]
        least = (np.maximum(np.maximum(before, after), 0) ** 2).sum(axis=0)
        most = (np.minimum(before, after) ** 2).sum(axis=0)
        reach = min(most[has_others].min(), shortest[groups[leaf]].max())
        near = np.sort(leaves[has_others & (least <= reach)], axis=None)
        for start in range(0, len(near), _MET_AT_ONCE):
            others = near[start : start + _MET_AT_ONCE]
            lengths = _squared_distances(points[rows], points[others])
            lengths[groups[leaf, :, None] == group[others]] = np.inf
            found.append((rows, others[lengths.argmin(axis=1)], lengths.min(axis=1)))
            np.minimum.at(shortest, groups[leaf], found[-1][2])

    i, j, lengths = map(np.concatenate, zip(*found, strict=True))
    first, second = np.minimum(i, j), np.maximum(i, j)
    order = np.lexsort((second, first, lengths, group[i]))
    best = order[run_starts(group[i[order]])]
    return list(zip(first[best].tolist(), second[best].tolist(), strict=True))


@ignoring_underflow
def join(nested: Nested) -> tuple[Floats, Ints]:
    """Return the points and `(N + 1,)` offsets of one ring for each shape; none without area.

    A ring winds once round what its shape covers and not at all elsewhere, so the even-odd rule
    and the winding rule fill it alike. Shapes that cross or overlap themselves are made valid
    first. The others keep their vertices, and the direction of their first ring.
    """
    nested = _rings.keep_points(nested, _rings.is_distinct(nested))
    shapes, count = _clipping.prepare_polygons(nested), len(nested.shape_starts) - 1
    sizes, ring_offsets = np.diff(nested.ring_starts), nested.part_starts[nested.shape_starts]
    owner, signs = owners_of(np.diff(ring_offsets)), _rings.inside_signs(nested)
    has_area, is_valid = shapes.area > 0, _is_valid(nested, shapes, signs, owner)

    kept = ((is_valid & has_area)[owner] & (sizes > 2)).nonzero()[0]
    is_reversed = (signs != signs[ring_offsets[owner]]).repeat(sizes)
    mirrored = (nested.ring_starts[:-1] + nested.ring_starts[1:] - 1).repeat(sizes)
    rows = np.arange(len(nested.points))
    points = nested.points[np.where(is_reversed, mirrored - rows, rows)]
    traced, traced_owner = _boundary_rings(shapes, has_area & ~is_valid)
    rings = _rings.concatenate([_rings.of_rings(points, nested.ring_starts), traced])
    owner = np.concatenate([owner[kept], traced_owner])
    kept = np.concatenate([kept, len(sizes) + np.arange(len(traced_owner))])
    points, ring_starts = _rings.take(rings, kept[owner.argsort(kind="stable")])[:2]

    # Each bridge adds two points.
    ring_counts = np.bincount(owner, minlength=count)
    first_rings = offsets_of(ring_counts)
    lengths = np.diff(ring_starts[first_rings])
    offsets = offsets_of(lengths + 2 * np.maximum(ring_counts - 1, 0))
    joined = np.empty((offsets[-1], 2))
    joined[expand(offsets[:-1], lengths)] = points
    for shape in (ring_counts > 1).nonzero()[0].tolist():
        own = ring_starts[first_rings[shape] : first_rings[shape + 1] + 1].tolist()
        parts = [points[start:stop] for start, stop in pairwise(own)]
        joined[offsets[shape] : offsets[shape + 1]] = _walk(parts, _spanning_tree(parts))
    return joined, offsets


def _is_valid(nested: Nested, shapes: Shapes, signs: Floats, owner: Ints) -> Bools:
    """Return which shapes' rings, turned by `signs`, wind once round the inside and nowhere else.

    Making a shape valid drops edges round what it winds twice, which shortens its boundary, and
    turns those round what it winds backwards, which changes its area.
    """
    assert shapes.offsets is not None
    count, sizes, x = len(shapes), np.diff(nested.ring_starts), nested.points[:, 0]
    runs = np.abs(x[following(nested.ring_starts)] - x)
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
    own, owner = shapes.values[chosen[owner]], owner[chosen[owner]]
    top, bottom = shapes.xyxy[owner, 1], shapes.xyxy[owner, 3]
    rise = own[:, SLOPE] * (own[:, RIGHT] - own[:, LEFT])
    left = np.array([own[:, LEFT], (top + own[:, Y]).clip(top, bottom)])
    right = np.array([own[:, RIGHT], (top + (own[:, Y] + rise)).clip(top, bottom)])
    start, end = np.where(own[:, SIGN] > 0, [left, right], [right, left])
    # As many edges end on a vertical line as start there. Any pairing winds round the same, and in
    # sorted order the vertical edges between them are shortest.
    successor = np.empty(len(own), dtype=np.int64)
    successor[np.lexsort((*end[::-1], owner))] = np.lexsort((*start[::-1], owner))
    order, bounds, _ = _rings.cycles(successor)
    rings = _rings.of_rings(np.vstack([start, end]).T[order].reshape(-1, 2), 2 * bounds)
    is_apart = np.abs(start[1][successor] - end[1]) > _ROUNDING * (bottom - top)
    kept = np.column_stack([np.ones(len(order), dtype=bool), is_apart[order]]).ravel()
    return _rings.keep_points(rings, kept), owner[order[bounds[:-1]]]
