"""Gaussian soft-NMS: fix the best remaining score, and let it decay its neighbours."""

from __future__ import annotations

from collections.abc import Callable
from math import isqrt

import numpy as np

from geomkit import _checks
from geomkit._candidates import Candidates
from geomkit._overlap import envelopes, measure, overlapping, reaches
from geomkit._pairs import Gate
from geomkit._types import Bools, Floats, Ints

# Past this many candidate pairs a shape, neighbours are measured when needed, not listed.
_PILE_PAIRS_PER_SHAPE = 200
# A wave reads every pair left. One that fixes fewer shapes than this share of them loses to
# fixing shapes one at a time.
_WORTHWHILE_WAVE = 1 / 2000

# For a shape being fixed: its neighbours and the factor for each.
_Neighbours = Callable[[int], tuple[Ints, Floats]]


def soft_scores(candidates: Candidates, sigma: float) -> Floats:
    """Return every score after soft-NMS, in input order."""
    sigma = _checks.positive(sigma, "sigma")
    shapes, metric = candidates.shapes, candidates.metric
    scores = candidates.scores.astype(np.float64)
    bounds = envelopes(shapes, candidates.group)

    def factor(overlap: Floats) -> Floats:
        with np.errstate(over="ignore"):  # a tiny sigma rightly gives exp(-inf)
            return np.exp(-(overlap**2) / sigma)

    gate = Gate(bounds)
    if gate.work > _PILE_PAIRS_PER_SHAPE * len(scores):
        undecided = np.ones(len(scores), dtype=bool)

        def measured(row: int) -> tuple[Ints, Floats]:
            others = (bounds.meeting([row]) & undecided).nonzero()[0]
            return others, factor(
                measure(shapes, np.full_like(others, row), shapes, others, metric)
            )

        _fix_in_turn(scores, undecided, measured)
        return scores

    i, j, overlap = overlapping(shapes, shapes, gate, metric, 0.0, reaches)
    decay = factor(overlap)
    # Decay raises a negative score, and then the best of a neighbourhood need not go first.
    if len(i) and scores.min() >= 0:
        i, j, decay = _fix_in_waves(scores, i, j, decay)
    if len(i):
        _fix_in_turn(scores, _involved(len(scores), i, j), _listed(len(scores), i, j, decay))
    return scores


def _involved(count: int, i: Ints, j: Ints) -> Bools:
    involved = np.zeros(count, dtype=bool)
    involved[i] = involved[j] = True
    return involved


def _fix_in_waves(scores: Floats, i: Ints, j: Ints, decay: Floats) -> tuple[Ints, Ints, Floats]:
    """Fix every shape that beats all its undecided neighbours. Return the pairs left over."""
    while len(i):
        i_wins = scores.take(i) >= scores.take(j)  # i < j, so it wins a tie
        winner, loser = np.where(i_wins, i, j), np.where(i_wins, j, i)
        beaten = np.zeros(len(scores), dtype=bool)
        beaten[loser] = True
        waits = beaten.take(winner)
        done, left = (~waits).nonzero()[0], waits.nonzero()[0]
        np.multiply.at(scores, loser.take(done), decay.take(done))
        i, j, decay = i.take(left), j.take(left), decay.take(left)
        if len(np.unique(winner.take(done))) < _WORTHWHILE_WAVE * len(i):
            break
    return i, j, decay


def _listed(count: int, i: Ints, j: Ints, decay: Floats) -> _Neighbours:
    source = np.concatenate([i, j])
    order = source.argsort()
    others, factors = np.concatenate([j, i]).take(order), np.tile(decay, 2).take(order)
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
