"""The groups of NMM for masks, which are compared with a group's union instead of its leader."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, compress, pairwise

import numpy as np

from geomkit import _core, _runs
from geomkit._arrays import Bools, Ints, lengths_of, owners_of
from geomkit._core import Candidates, Divisor, Groups, Kind, Shapes


def group(candidates: Candidates, threshold: float) -> Groups:
    """Grow one group at a time, round after round until no mask joins."""
    order = _core.best_first(candidates.scores, candidates.key)
    reach = _Reach(candidates, threshold, order)
    free = [True] * len(order)
    groups = []
    for leader in order.tolist():
        if free[leader]:
            members, joining = [], [leader]
            while joining:
                members += joining
                for row in joining:
                    free[row] = False
                joining = [row for row in reach.of(members, free) if free[row]]
            groups.append(members)
    return _as_groups(groups)


class _Reach:
    """Finds the masks that overlap the union of some others by the threshold, best first.

    Most groups end as they would if only leaders counted. So those leaders and those groups are
    measured beforehand, all at once, and only the unions that differ are measured one by one.
    """

    def __init__(self, candidates: Candidates, threshold: float, order: Ints) -> None:
        self.masks, _, self.key, self.divisor = candidates
        self.threshold, self.rank = threshold, order.argsort()
        likely = _core.group(candidates, threshold).tolist()
        is_leader = np.zeros(len(order), dtype=bool)
        is_leader[[members[0] for members in likely]] = True
        alone = self._measure(self.masks.only(is_leader), self.key)
        self.known = {frozenset(members[:1]): alone[members[0]] for members in likely}
        several = [members for members in likely if len(members) > 1]
        self.known.update({frozenset(members): [] for members in several})
        if several and (growing := list(compress(several, self._may_grow(several)))):
            key = None if self.key is None else self.key[[members[0] for members in growing]]
            united = self._measure(_unite(self.masks, growing), key)
            self.known.update(zip(map(frozenset, growing), united, strict=True))

        # Sorted by their left edges, the masks that meet a range of x lie within one slice.
        self.by_left = self.masks.xyxy[:, 0].argsort()
        self.left, self.top, self.right, self.bottom = self.masks.xyxy[self.by_left].T.copy()
        self.rightmost = np.maximum.accumulate(self.right)

    def _may_grow(self, groups: list[list[int]]) -> Bools:
        """Return which groups might reach another mask, going by envelopes and areas alone."""
        flat = _as_groups(groups)
        boxes, area, leaders = flat.envelopes(self.masks.xyxy), self.masks.area, flat.leaders
        group_of = np.full(len(area), -1)
        group_of[flat.members] = owners_of(flat.sizes)
        least_divisor = np.maximum if self.divisor is Divisor.UNION else np.minimum
        may_grow = np.zeros(len(groups), dtype=bool)
        for i, j in _core.meeting(boxes, self.masks.xyxy):
            own, other = boxes[i], self.masks.xyxy[j]
            sides = np.minimum(own[:, 2:], other[:, 2:]) - np.maximum(own[:, :2], other[:, :2])
            most_shared = np.minimum(sides[:, 0] * sides[:, 1], area[j])
            reaches = most_shared / least_divisor(area[leaders[i]], area[j]) >= self.threshold
            if self.key is not None:
                reaches &= self.key[leaders[i]] == self.key[j]
            may_grow[i[reaches & (group_of[j] != i)]] = True
        return may_grow

    def _measure(self, shapes: Shapes, key: Ints | None) -> list[list[int]]:
        i, j, _ = _core.pairs(shapes, self.masks, self.divisor, self.threshold, key, self.key)
        rows = j[np.lexsort((self.rank[j], i))].tolist()
        bounds = i.searchsorted(np.arange(len(shapes) + 1)).tolist()
        return [rows[start:stop] for start, stop in pairwise(bounds)]

    def of(self, members: list[int], free: list[bool]) -> list[int]:
        """Return the rows within reach of these. Those that are not `free` may be left out."""
        if (known := self.known.get(frozenset(members))) is not None:
            return known
        boxes = self.masks.xyxy[members]
        (left, top), (right, bottom) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
        strip = slice(self.rightmost.searchsorted(left, "right"), self.left.searchsorted(right))
        meets = (self.right[strip] > left) & (self.top[strip] < bottom) & (self.bottom[strip] > top)
        near = self.by_left[strip][meets]
        if self.key is not None:
            near = near[self.key[near] == self.key[members[0]]]
        rows = np.array([row for row in near.tolist() if free[row]], dtype=np.int64)
        if not len(rows):
            return []
        united = _unite(self.masks, [members])
        overlap = _core.aligned(united, np.zeros_like(rows), self.masks, rows, self.divisor)
        rows = rows[(overlap >= self.threshold) & (overlap > 0)]
        joining: list[int] = rows[self.rank[rows].argsort()].tolist()
        return joining


def _as_groups(groups: Sequence[list[int]]) -> Groups:
    return Groups.of_sizes(np.fromiter(chain.from_iterable(groups), np.int64), lengths_of(groups))


def _unite(masks: Shapes, groups: Sequence[list[int]]) -> Shapes:
    return _UNITE[masks.kind](masks, groups)


def _unite_bitmasks(masks: Shapes, groups: Sequence[list[int]]) -> Shapes:
    united = np.zeros((len(groups), *masks.values.shape[1:]), masks.values.dtype)
    for union, members in zip(united, groups, strict=True):
        for member in members:
            lines = slice(int(masks.extents[member, 1]), int(masks.extents[member, 3]))
            union[lines] |= masks.values[member, lines]
    return _core.prepare(Kind.BITMASKS, united)


def _unite_runs(masks: Shapes, groups: Sequence[list[int]]) -> Shapes:
    assert masks.offsets is not None
    flat = _as_groups(groups)
    spans, offsets = _runs.unite(masks.values, masks.offsets, flat)
    area = _runs.sums(spans[:, 1] - spans[:, 0], offsets)
    extents = np.column_stack([flat.envelopes(masks.xyxy), area])
    return Shapes(Kind.RUNS, spans, extents, offsets)


_UNITE = {Kind.BITMASKS: _unite_bitmasks, Kind.RUNS: _unite_runs}
