"""The greedy passes, for every kind of shape. Each takes the best that is left, until none is.

- Non-maximum suppression and merging (NMS, NMM): by falling score, each shape that is still free
  becomes a leader and claims the free shapes that it overlaps enough.
- Gaussian Soft-NMS (Bodla et al., 2017): the best score left is fixed, and decays its neighbours.
- Greedy matching: each pair in turn is accepted if both its ends are free.

A loop over single shapes is slow in NumPy. So each pass works in *waves*: one wave decides all
that no undecided, better item can affect. What is left once waves stop paying goes through the
plain loop. A *pile* is a set of shapes that overlap so much that their pairs are never listed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import exp, isqrt

import numpy as np

from geomkit._arrays import BATCH_SIZE, Array, Bools, Floats, Ints, ignoring_underflow, run_starts
from geomkit._core.reference.gate import Envelopes, Gate
from geomkit._core.reference.overlap import measure, overlapping, reaching
from geomkit._core.shapes import Candidates, Groups
from geomkit._core.threads import collect

# More candidate pairs than this for each shape is a pile, which is cheaper to take in blocks.
_PILE_PAIRS_PER_SHAPE = 40
# Bounds the memory of a block, whatever the number of shapes.
_MOST_PAIRS_PER_BLOCK = 2**25
# The best one in this many of a pile are settled first, and then claim most of the rest.
_HEAD_SHARE = 8
# Where more leaders than this meet each shape, the best go first and spare the others the work.
_LEADERS_AT_ONCE = 3
# With this few pairs, the fixed cost of a wave is more than a plain loop takes.
_FEW_PAIRS, _FEW_PAIRS_TO_MATCH = 400, 100
# In Soft-NMS, shapes with more neighbours than this are a pile.
_MOST_LISTED_NEIGHBOURS = 400
# A wave reads every pair left. One that fixes fewer shapes than this share of them loses to
# fixing shapes one at a time.
_WORTHWHILE_WAVE = 1 / 2000
# Up to this many scores, one stable sort is quicker than three unstable ones.
_FEW_SCORES = 1000

# For a shape being fixed: its neighbours and the factor for each.
_Neighbours = Callable[[int], tuple[Ints, Floats]]


def best_first(scores: Array, key: Ints | None) -> Ints:
    """Return the rows by rising key, then by falling score, then by rising row."""
    falling = -scores.astype(np.float64)
    if len(falling) < _FEW_SCORES:
        return np.lexsort([falling] if key is None else [falling, key])
    # NumPy's unstable sorts are several times quicker, so make every value distinct.
    order = falling.argsort()
    ranked = falling.take(order)
    is_new = np.append(True, ranked[1:] != ranked[:-1])
    if not is_new.all():
        order = np.sort(is_new.cumsum(dtype=np.int64) << 32 | order) & 0xFFFF_FFFF
    if key is None:
        return order
    keyed = key.take(order).astype(np.int64, copy=False) << 32 | np.arange(len(order))
    return order.take(np.sort(keyed) & 0xFFFF_FFFF)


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


@ignoring_underflow
def decay(candidates: Candidates, sigma: float) -> Floats:
    """Return every score after soft-NMS, in input order."""
    shapes, divisor = candidates.shapes, candidates.divisor
    scores = candidates.scores.astype(np.float64)
    bounds = Envelopes.of(shapes, candidates.key)

    def factor(overlap: Floats) -> Floats:
        with np.errstate(over="ignore"):  # a tiny sigma rightly gives exp(-inf)
            exponents = -(overlap**2) / sigma
        # NumPy's own exp differs from C's in the last bit, which would break ties another way.
        return np.fromiter(map(exp, exponents.tolist()), np.float64, len(overlap))

    gate = Gate(bounds)
    piled = _piled(len(scores), gate)
    i, j, overlap = collect(
        lambda: [overlapping(shapes, shapes, _outside(piled, gate), divisor, 0)]
    )
    factors = factor(overlap)
    # Decay raises a negative score, and then the best of a neighbourhood need not go first.
    if len(i) and scores.min() >= 0:
        i, j, factors = _fix_in_waves(scores, piled, i, j, factors)
    undecided = piled.copy()
    undecided[i] = undecided[j] = True
    if not undecided.any():
        return scores

    listed, pile = _listed(len(scores), i, j, factors), piled.nonzero()[0]
    pile_bounds = bounds.take(pile)

    def neighbours(row: int) -> tuple[Ints, Floats]:
        others, factors = listed(row)
        if not piled[row]:
            return others, factors
        near = pile[bounds.take(np.array([row])).table(pile_bounds)[0]]
        near = near[undecided[near]]
        overlap = measure(shapes, np.minimum(near, row), shapes, np.maximum(near, row), divisor)
        return np.concatenate([others, near]), np.concatenate([factors, factor(overlap)])

    _fix_in_turn(scores, undecided, neighbours)
    return scores


def _piled(count: int, gate: Gate) -> Bools:
    """Return the shapes that have too many neighbours to list the pairs among them."""
    neighbours = np.zeros(count, dtype=np.int64)
    if gate.work > _MOST_LISTED_NEIGHBOURS * count / 2:
        for i, j in gate:
            np.add.at(neighbours, i, 1)
            np.add.at(neighbours, j, 1)
    return neighbours > _MOST_LISTED_NEIGHBOURS


def _outside(piled: Bools, gate: Gate) -> Iterator[tuple[Ints, Ints]]:
    for i, j in gate:
        listed = ~(piled.take(i) & piled.take(j))
        yield i[listed], j[listed]


def _fix_in_waves(
    scores: Floats, piled: Bools, i: Ints, j: Ints, factors: Floats
) -> tuple[Ints, Ints, Floats]:
    """Let shapes that beat all their undecided neighbours decay them. Return the pairs left over.

    A score takes its factors in the order of the plain loop, or rounding could break a tie.
    """
    while len(i):
        i_wins = scores.take(i) >= scores.take(j)  # i < j, so it wins a tie
        winner, loser = np.where(i_wins, i, j), np.where(i_wins, j, i)
        beaten = piled.copy()  # their other neighbours are unknown
        beaten[loser] = True
        best, first = np.zeros(len(scores)), np.full(len(scores), len(scores))
        np.maximum.at(best, loser, scores.take(winner))
        is_best = scores.take(winner) == best.take(loser)
        np.minimum.at(first, loser[is_best], winner[is_best])
        waits = beaten.take(winner) | piled.take(loser) | (winner != first.take(loser))
        done, left = (~waits).nonzero()[0], waits.nonzero()[0]
        scores[loser.take(done)] *= factors.take(done)
        i, j, factors = i.take(left), j.take(left), factors.take(left)
        if len(np.unique(winner.take(done))) < _WORTHWHILE_WAVE * len(i):
            break
    return i, j, factors


def _listed(count: int, i: Ints, j: Ints, factors: Floats) -> _Neighbours:
    source = np.concatenate([i, j])
    order = source.argsort()
    others, factors = np.concatenate([j, i]).take(order), np.tile(factors, 2).take(order)
    starts = source.take(order).searchsorted(np.arange(count + 1)).tolist()

    def neighbours(row: int) -> tuple[Ints, Floats]:
        part = slice(starts[row], starts[row + 1])
        return others[part], factors[part]

    return neighbours


def _fix_in_turn(scores: Floats, undecided: Bools, neighbours: _Neighbours) -> None:
    """Fix shapes one at a time. The scores sit in a square, so finding the best reads two rows."""
    side = isqrt(len(scores)) + 1
    current = np.full(side * side, -np.inf)
    current[: len(scores)][undecided] = scores[undecided]
    square = current.reshape(side, side)
    row_best = square.max(axis=1)
    for _ in range(np.count_nonzero(undecided)):
        line = int(row_best.argmax())
        best = line * side + int(square[line].argmax())
        scores[best], current[best], undecided[best] = current[best], -np.inf, False
        others, factors = neighbours(best)
        still = undecided[others]
        others = others[still]
        current[others] *= factors[still]
        lines = list({line, *(others // side).tolist()})
        row_best[lines] = square[lines].max(axis=1)


def assign(i: Ints, j: Ints) -> Bools:
    """Return which pairs are accepted when each, in the given order, is if both ends are free."""
    accepted = np.zeros(len(i), dtype=bool)
    place = np.arange(len(i))
    while len(place) > _FEW_PAIRS_TO_MATCH:
        # A pair that comes first for both its ends is accepted whatever the others do.
        first_for_i, first_for_j = _first_place(i, place), _first_place(j, place)
        accepted[place[(first_for_i == place) & (first_for_j == place)]] = True
        left = (~(accepted.take(first_for_i) | accepted.take(first_for_j))).nonzero()[0]
        stalled = len(left) > 0.95 * len(place)  # a chain needs one wave a link
        i, j, place = i.take(left), j.take(left), place.take(left)
        if stalled:
            break

    taken_i, taken_j = set(), set()
    for row, column, at in zip(i.tolist(), j.tolist(), place.tolist(), strict=True):
        if row not in taken_i and column not in taken_j:
            taken_i.add(row)
            taken_j.add(column)
            accepted[at] = True
    return accepted


def _first_place(ends: Ints, place: Ints) -> Ints:
    """Return, for each pair, the place of the first pair with the same end."""
    first = np.full(ends.max() + 1, place[-1])
    np.minimum.at(first, ends, place)
    return first.take(ends)
