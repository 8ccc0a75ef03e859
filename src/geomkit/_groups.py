"""The groups of non-maximum merging."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from geomkit import _checks
from geomkit._bitmasks import Masks
from geomkit._candidates import Candidates
from geomkit._overlap import measure, reaches
from geomkit._ranges import best_first, run_starts, stable_order
from geomkit._suppress import Claims
from geomkit._types import Ints


class Groups(NamedTuple):
    """Groups by rising class, then falling score of their leader."""

    members: Ints  # every row, group after group, each with its leader first
    starts: Ints  # where each group begins in `members`

    def tolist(self) -> list[list[int]]:
        """Return one list of rows for each group."""
        members = self.members.tolist()
        edges = pairwise([*self.starts.tolist(), len(members)])
        return [members[start:stop] for start, stop in edges]


def merge_groups(candidates: Candidates, threshold: float, name: str = "iou_threshold") -> Groups:
    """Return the groups of NMM. `name` is what the caller calls the threshold."""
    threshold = _checks.number(threshold, name, 0, 1)
    if isinstance(candidates.shapes, Masks):
        members, leaders = _grow_unions(candidates, candidates.shapes, threshold)
    else:
        claims = Claims(candidates, threshold, reaches, first_claim=True)
        ranks = stable_order(claims.leader)
        members, leaders = claims.order.take(ranks), claims.leader.take(ranks)
    if candidates.group is not None:
        by_class = stable_order(candidates.group.take(members))
        members, leaders = members.take(by_class), leaders.take(by_class)
    return Groups(members, run_starts(leaders))


def _grow_unions(candidates: Candidates, masks: Masks, threshold: float) -> tuple[Ints, Ints]:
    """Return rows and their leaders. A mask is compared with its group's union, not a row."""
    order = best_first(candidates.scores)
    bounds = masks.envelopes(candidates.group).take(order)
    free = np.ones(len(order), dtype=bool)
    members, leaders = [], []
    for leader in range(len(order)):
        joining = [leader] if free[leader] else []
        near = np.zeros_like(free)
        union = np.zeros_like(masks.words[:1])
        while joining:
            free[joining] = False
            members += joining
            leaders += [leader] * len(joining)
            near |= bounds.meeting(joining)
            others = (near & free).nonzero()[0]
            if not len(others):
                break
            union |= np.bitwise_or.reduce(masks.words[order[joining]])
            rows = order[others]
            overlap = measure(Masks(union), np.zeros_like(rows), masks, rows, candidates.metric)
            joining = others[reaches(overlap, threshold)].tolist()
    return order[members], np.array(leaders, dtype=np.int64)
