"""The shortest seams that join a set of rings: a minimum spanning tree."""

from __future__ import annotations

import heapq

import numpy as np

from geomkit._arrays import (
    Floats,
    Ints,
    first_positions,
    lengths_of,
    owners_of,
    run_lengths,
    run_starts,
)
from geomkit._polygons.nearest import Outline, closest_pair, squared_gaps
from geomkit._polygons.seams import Seam
from geomkit._polygons.strips import child_pairs

# Up to this many parts, a look at every pair of them is quicker than a tree of their points.
_FEW_PARTS = 64
# The search starts from all pairs of this many nodes, as a level above them costs more in calls.
_TOP_NODES = 64
_MIXED = -1


def spanning_tree(parts: list[Floats]) -> list[Seam]:
    """Return the seams of least total length that join all parts, the shortest first.

    Among equals, the lower parts win, and then the lower vertices.
    """
    forest = _Forest(len(parts))
    (_join_few if len(parts) <= _FEW_PARTS else _join_many)(parts, forest)
    return [seam for _, seam in sorted(forest.seams)]


class _Forest:
    """The groups of parts that are joined so far, and their seams with their squared lengths."""

    def __init__(self, count: int) -> None:
        self.seams: list[tuple[float, Seam]] = []
        self._parent = list(range(count))

    def group(self, part: int) -> int:
        """Return a label that joined parts share."""
        parent = self._parent
        while parent[part] != part:
            parent[part] = parent[parent[part]]
            part = parent[part]
        return part

    def offer(self, length: float, seam: Seam) -> None:
        """Accept a seam if it joins two groups."""
        if (first := self.group(seam.part)) != (second := self.group(seam.other)):
            self._parent[first] = second
            self.seams.append((length, seam))


def _join_few(parts: list[Floats], forest: _Forest) -> None:
    """Kruskal's method. A seam waits with the gap between envelopes, and is measured when due."""
    points, starts = np.concatenate(parts).T, first_positions(lengths_of(parts))
    low, high = np.minimum.reduceat(points, starts, 1), np.maximum.reduceat(points, starts, 1)
    gaps = squared_gaps(low[:, :, None], high[:, :, None], low[:, None], high[:, None]).tolist()
    waiting = sorted((gaps[a][b], a, b, -1, -1) for b in range(len(parts)) for a in range(b))
    outlines = [Outline(part) for part in parts]
    while len(forest.seams) < len(parts) - 1:
        length, a, b, vertex, other_vertex = heapq.heappop(waiting)
        if vertex >= 0:
            forest.offer(length, Seam(a, b, vertex, other_vertex))
        elif forest.group(a) != forest.group(b):
            length, vertex, other_vertex = closest_pair(outlines[a], outlines[b])
            heapq.heappush(waiting, (length, a, b, vertex, other_vertex))


def _join_many(parts: list[Floats], forest: _Forest) -> None:
    """Boruvka's method: in each round, every group takes its shortest seam to another."""
    points, lengths = np.concatenate(parts), lengths_of(parts)
    part_of = owners_of(lengths)
    vertex_of = np.arange(len(points)) - first_positions(lengths).repeat(lengths)

    def join(i: Ints, j: Ints) -> None:
        squared = ((points[i] - points[j]) ** 2).sum(axis=1)
        seams = np.array([part_of[i], part_of[j], vertex_of[i], vertex_of[j]]).T.tolist()
        for length, seam in sorted(zip(squared.tolist(), map(Seam._make, seams), strict=True)):
            forest.offer(length, seam)

    # Points that coincide are joined first, so that the search meets each place once.
    order = np.lexsort(points.T)
    starts = run_starts(points[order, 0] + 1j * points[order, 1])
    first = order[starts].repeat(run_lengths(starts, len(order)))
    is_shared = part_of[first] != part_of[order]
    join(first[is_shared], order[is_shared])

    tree = _Tree(points, order[starts])
    while len(forest.seams) < len(parts) - 1:
        group_of = np.array([forest.group(part) for part in range(len(parts))])[part_of]
        group, i, j = tree.shortest_ways_out(group_of)
        order = np.lexsort((j, i, part_of[j], part_of[i], group))
        chosen = order[run_starts(group[order])]
        join(i[chosen], j[chosen])


class _Tree:
    """A k-d tree down to single points. Node k has nodes 2 k and 2 k + 1 of the level below."""

    def __init__(self, points: Floats, rows: Ints) -> None:
        size = 1 << (len(rows) - 1).bit_length()
        rows = rows[np.arange(size) * len(rows) // size]  # some twice, to fill the last level
        nodes = 1
        while nodes < size and size > _TOP_NODES:
            x, y = points[:, 0][rows].reshape(nodes, -1), points[:, 1][rows].reshape(nodes, -1)
            along = np.where((np.ptp(x, axis=1) >= np.ptp(y, axis=1))[:, None], x, y)
            halves = along.argpartition(size // nodes // 2, axis=1)
            rows = np.take_along_axis(rows.reshape(nodes, -1), halves, axis=1).ravel()
            nodes *= 2
        self._rows = rows
        low = high = np.ascontiguousarray(points[rows].T)
        self._bounds = [(low, high)]  # for each level, from the points up
        while low.shape[1] > _TOP_NODES:
            low = np.minimum(low[:, ::2], low[:, 1::2])
            high = np.maximum(high[:, ::2], high[:, 1::2])
            self._bounds.append((low, high))

    def shortest_ways_out(self, group_of: Ints) -> tuple[Ints, Ints, Ints]:
        """Return `(group, i, j)`, with `i < j`, for all the shortest seams out of each group."""
        groups = [group_of[self._rows]]
        for _ in self._bounds[1:]:
            left, right = groups[-1][::2], groups[-1][1::2]
            groups.append(np.where(left == right, left, _MIXED))
        # No group's shortest seam is longer than this, squared. The last entry is `_MIXED`'s.
        longest = np.full(group_of.max() + 2, np.inf)

        found = []
        pending = [(len(groups) - 1, np.array(np.triu_indices(len(groups[-1]))))]
        while pending:
            level, pairs = pending.pop()  # (2, pairs) nodes, the first not after the second
            group = groups[level].take(pairs)
            apart = ((group[0] != group[1]) | (group[0] == _MIXED)).nonzero()[0]
            pairs, group = pairs.take(apart, axis=1), group.take(apart, axis=1)
            low, high = (bound.take(pairs, axis=1) for bound in self._bounds[level])
            least = squared_gaps(low[:, 0], high[:, 0], low[:, 1], high[:, 1])
            most = squared_gaps(high[:, 0], low[:, 0], high[:, 1], low[:, 1])
            for own in group:
                np.minimum.at(longest, own, most)
            # Within a mixed node, every group has another no further off than the diagonal.
            bound = np.where(group == _MIXED, ((high - low) ** 2).sum(axis=0), longest.take(group))
            near = ((least <= bound[0]) | (least <= bound[1])).nonzero()[0]
            pairs = pairs.take(near, axis=1)
            if level:
                pending += [(level - 1, batch) for batch in child_pairs(pairs)]
            else:
                found.append((pairs, least[near]))

        ends = np.sort(self._rows[np.hstack([pairs for pairs, _ in found])], axis=0)
        lengths = np.concatenate([least for _, least in found])
        end, pair = (lengths == longest[group_of[ends]]).nonzero()
        return group_of[ends[end, pair]], ends[0, pair], ends[1, pair]
