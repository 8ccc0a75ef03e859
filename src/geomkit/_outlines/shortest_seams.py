"""The shortest seams that join a set of rings: a minimum spanning tree."""

from __future__ import annotations

import heapq
from collections.abc import Iterator

import numpy as np

from geomkit import _core
from geomkit._arrays import Floats, Ints
from geomkit._core.collect import collect
from geomkit._outlines.nearest import Outline, closest_pair, squared_gaps
from geomkit._outlines.rings import envelopes_of
from geomkit._outlines.seams import Seam


def spanning_tree(parts: list[Floats]) -> list[Seam]:
    """Return the seams of least total length that join all parts: Kruskal's method, lazily.

    Each round looks twice as far, and a seam is measured only when the gap between its parts'
    envelopes says that it could be the next.
    """
    bounds, forest = envelopes_of(parts), _Forest(parts)
    low, high = bounds[:2], bounds[2:]
    span = float((high.max(axis=1) - low.min(axis=1)).max())
    reach = max(min(float(np.median(high - low)), span / len(parts) ** 0.5), span * 1e-9, 1e-150)
    while len(forest.seams) < len(parts) - 1:
        i, j, gaps = _gaps_between_trees(bounds, forest.trees(), reach)
        while len(gaps):  # a few at a time, since one seam can make most of the rest needless
            joined, now = len(forest.seams), 4 * len(parts)
            for a, b, gap in zip(*(column[:now].tolist() for column in (i, j, gaps)), strict=True):
                forest.join_below(gap)
                forest.offer(a, b)
            i, j, gaps = i[now:], j[now:], gaps[now:]
            if len(gaps) and len(forest.seams) > joined:
                tree = forest.trees()
                apart = tree[i] != tree[j]
                i, j, gaps = i[apart], j[apart], gaps[apart]
        forest.join_below(reach * reach)
        reach *= 2
    return forest.seams


def _gaps_between_trees(bounds: Floats, tree: Ints, reach: float) -> tuple[Ints, Ints, Floats]:
    """Return the parts of different trees that may be within `reach`, by rising squared gap."""
    low, high = bounds[:2], bounds[2:]
    in_largest = tree == np.bincount(tree).argmax()
    others = (~in_largest).nonzero()[0]

    def near() -> Iterator[_core.Pairs]:
        for place, j in _core.meeting(np.vstack([low - reach, high + reach]).T[others], bounds.T):
            i = others[place]
            wanted = (tree[i] != tree[j]) & ((i < j) | in_largest[j])
            i, j = i[wanted], j[wanted]
            gaps = squared_gaps(low[:, i], high[:, i], low[:, j], high[:, j])
            close = gaps <= reach * reach
            yield i[close], j[close], gaps[close]

    i, j, gaps = collect(lambda: [near()])
    order = gaps.argsort(kind="stable")
    return i[order], j[order], gaps[order]


class _Forest:
    """The parts joined so far, and the measured seams that wait for their turn."""

    def __init__(self, parts: list[Floats]) -> None:
        self.seams: list[Seam] = []
        self._outlines = [Outline(part) for part in parts]
        self._parent = list(range(len(parts)))
        self._waiting: list[tuple[float, Seam]] = []
        self._measured: set[tuple[int, int]] = set()

    def _root(self, part: int) -> int:
        parent = self._parent
        while parent[part] != part:
            parent[part] = parent[parent[part]]
            part = parent[part]
        return part

    def trees(self) -> Ints:
        """Return a label for each part, the same for those that are joined."""
        return np.array([self._root(part) for part in range(len(self._parent))])

    def offer(self, a: int, b: int) -> None:
        """Measure the seam between two parts, if it could be needed."""
        a, b = min(a, b), max(a, b)
        if self._root(a) != self._root(b) and (a, b) not in self._measured:
            self._measured.add((a, b))
            length, vertex, other_vertex = closest_pair(self._outlines[a], self._outlines[b])
            heapq.heappush(self._waiting, (length, Seam(a, b, vertex, other_vertex)))

    def join_below(self, squared_length: float) -> None:
        """Accept the waiting seams up to this length that join two trees."""
        while self._waiting and self._waiting[0][0] <= squared_length:
            seam = heapq.heappop(self._waiting)[1]
            if self._root(seam.part) != self._root(seam.other):
                self._parent[self._root(seam.part)] = self._root(seam.other)
                self.seams.append(seam)
