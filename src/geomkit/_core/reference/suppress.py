"""The greedy core of suppression and merging, for every kind of shape.

By falling score, each shape that is still free becomes a leader and claims the free shapes that
it overlaps enough. This module gets that sequential result without visiting shapes one by one,
and without measuring most pairs.
"""

from __future__ import annotations

import numpy as np

from geomkit._arrays import BATCH_SIZE, Array, Bools, Ints, run_starts
from geomkit._core.reference.gate import Envelopes, Gate
from geomkit._core.reference.measure import reaching
from geomkit._core.shapes import Candidates, Groups

# More candidate pairs than this for each shape is a pile, which is cheaper to take in blocks.
_PILE_PAIRS_PER_SHAPE = 40
# Bounds the memory of a block, whatever the number of shapes.
_MOST_PAIRS_PER_BLOCK = 2**25
# The best one in this many of a pile are settled first, and then claim most of the rest.
_HEAD_SHARE = 8
# Where more leaders than this meet each shape, the best go first and spare the others the work.
_LEADERS_AT_ONCE = 3
# With this few pairs, the fixed cost of a wave is more than a plain loop takes.
_FEW_PAIRS = 400


def best_first(scores: Array, key: Ints | None) -> Ints:
    """Return the rows by rising key, then by falling score, then by rising row."""
    falling = -scores.astype(np.float64)
    return np.lexsort([falling] if key is None else [falling, key])


def suppress(candidates: Candidates, floor: float) -> Bools:
    """Return which rows no kept row overlaps by `floor` or more."""
    claims = _Claims(candidates, floor, first_claim=False)
    keep = np.empty(len(claims.order), dtype=bool)
    keep[claims.order] = claims.leader == np.arange(len(keep))
    return keep


def group(candidates: Candidates, floor: float) -> Groups:
    """Return each leader with the rows that it claims."""
    claims = _Claims(candidates, floor, first_claim=True)
    key = [] if candidates.key is None else [candidates.key.take(claims.order)]
    ranks = np.lexsort([claims.leader, *key])
    return Groups(claims.order.take(ranks), run_starts(claims.leader.take(ranks)))


class _Claims:
    """Runs the greedy pass. Shapes go by rank, their position in `order`, so lower is better.

    Attributes:
        order: The rows, best first.
        leader: For each rank, the rank that claimed it, or itself if none did.
    """

    def __init__(self, candidates: Candidates, floor: float, *, first_claim: bool) -> None:
        """With `first_claim` false, a claimed shape may name any leader that could claim it."""
        self._candidates, self._floor, self._first_claim = candidates, floor, first_claim
        self._all_envelopes = Envelopes.of(candidates.shapes, candidates.key)
        self.order = best_first(candidates.scores, None)
        self.leader = np.arange(len(self.order))
        self._settle(self.leader.copy())

    def _envelopes(self, ranks: Ints) -> Envelopes:
        return self._all_envelopes.take(self.order.take(ranks))

    def _passing(self, i: Ints, j: Ints) -> Ints:
        """Return which of these pairs of ranks overlap enough."""
        shapes, _, _, divisor = self._candidates
        passing = [i[:0]]
        for start in range(0, len(i), BATCH_SIZE):
            rows_i, rows_j = (self.order.take(r[start : start + BATCH_SIZE]) for r in (i, j))
            passing.append(
                start + reaching(shapes, rows_i, shapes, rows_j, divisor, self._floor)[0]
            )
        return np.concatenate(passing)

    def _claim(self, leaders: Ints, others: Ints) -> None:
        passes = self._passing(leaders, others)
        np.minimum.at(self.leader, others.take(passes), leaders.take(passes))

    def _free(self, ranks: Ints) -> Ints:
        return ranks.compress(self.leader.take(ranks) == ranks)

    def _settle(self, ranks: Ints) -> None:
        """Decide `ranks`, which no earlier leader claims, without ever listing a pile's pairs."""
        while len(ranks) > 1:
            gate = Gate(self._envelopes(ranks))
            if gate.work <= min(_PILE_PAIRS_PER_SHAPE * len(ranks), _MOST_PAIRS_PER_BLOCK):
                i, j = map(np.concatenate, zip((ranks[:0], ranks[:0]), *gate, strict=True))
                del gate
                self._settle_in_waves(ranks, i, j)
                return
            del gate
            head, ranks = np.split(ranks, [len(ranks) // _HEAD_SHARE])
            self._settle(head)
            ranks = self._unclaimed_by(self._free(head), ranks)

    def _unclaimed_by(self, leaders: Ints, ranks: Ints) -> Ints:
        """Let `leaders` claim among the worse `ranks`, and return those that stay free."""
        gate = Gate(self._envelopes(leaders), self._envelopes(ranks))
        if len(leaders) > _LEADERS_AT_ONCE and gate.work > _LEADERS_AT_ONCE * len(ranks):
            del gate
            best, others = np.split(leaders, [len(leaders) // _LEADERS_AT_ONCE])
            return self._unclaimed_by(others, self._unclaimed_by(best, ranks))
        for i, j in gate:
            self._claim(leaders.take(i), ranks.take(j))
        return self._free(ranks)

    def _settle_in_waves(self, ranks: Ints, i: Ints, j: Ints) -> None:
        """Decide the pairs `i < j`, which index `ranks`."""
        while len(i) > _FEW_PAIRS:
            before = len(i)
            # A shape that no undecided, better neighbour could claim is a leader.
            waiting = np.zeros(len(ranks), dtype=bool)
            waiting[j] = True
            led = (~waiting.take(i)).nonzero()[0]
            self._claim(ranks.take(i.take(led)), ranks.take(j.take(led)))

            leader = self.leader.take(ranks)
            free = leader == ranks
            live = (waiting & free).take(i)
            if not self._first_claim:
                live &= free.take(j)
            kept = live.nonzero()[0]
            i, j = i.take(kept), j.take(kept)
            if self._first_claim:  # a better leader may still turn up for a claimed shape
                kept = (ranks.take(i) < leader.take(j)).nonzero()[0]
                i, j = i.take(kept), j.take(kept)
            if len(i) > 0.8 * before:  # a chain needs one wave a link
                break
        if len(i):
            self._settle_in_turn(ranks.take(i), ranks.take(j))

    def _settle_in_turn(self, i: Ints, j: Ints) -> None:
        passes = self._passing(i, j)
        passes = passes.take(i.take(passes).argsort())
        claimed: dict[int, int] = {}
        for leader, other in zip(i.take(passes).tolist(), j.take(passes).tolist(), strict=True):
            if leader not in claimed and other not in claimed:
                claimed[other] = leader
        if claimed:
            np.minimum.at(self.leader, list(claimed), list(claimed.values()))
