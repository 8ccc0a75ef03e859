"""Gaussian soft-NMS: fix the best remaining score, and let it decay its neighbours."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import exp, isqrt

import numpy as np

from geomkit._arrays import Bools, Floats, Ints, ignoring_underflow
from geomkit._core.collect import collect
from geomkit._core.reference.gate import Envelopes, Gate
from geomkit._core.reference.measure import measure
from geomkit._core.reference.overlap import overlapping
from geomkit._core.shapes import Candidates

# Pairs of shapes with more neighbours than this are measured when needed, not listed.
_MOST_LISTED_NEIGHBOURS = 400
# A wave reads every pair left. One that fixes fewer shapes than this share of them loses to
# fixing shapes one at a time.
_WORTHWHILE_WAVE = 1 / 2000

# For a shape being fixed: its neighbours and the factor for each.
_Neighbours = Callable[[int], tuple[Ints, Floats]]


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
