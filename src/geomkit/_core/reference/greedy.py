"""The greedy passes, for every kind of shape. Each takes the best that is left, until none is."""

from __future__ import annotations

import math

import numpy as np

from geomkit._arrays import Array, Bools, Floats, Ints, expand, ignoring_underflow, run_starts
from geomkit._core import spans
from geomkit._core.edges import corners_of_sides, sides_in_frames
from geomkit._core.reference import boxes
from geomkit._core.reference.overlap import Gate, may_reach, measure, prepare
from geomkit._core.shapes import Candidates, Groups, Kind, Shapes, Terms, completed


def best_first(scores: Array, key: Ints | None = None) -> Ints:
    """Return the rows by rising `key`, then by falling score, then by rising row.

    Examples:
        >>> best_first(np.array([0.5, 0.9, 0.5, 1.0]), np.array([0, 0, 0, 1])).tolist()
        [1, 0, 2, 3]
    """
    falling = -scores.astype(np.float64)
    return np.lexsort([falling] if key is None else [falling, key])


def suppress(candidates: Candidates, floor: float) -> Bools:
    """Return which rows no kept row overlaps by `floor` or more."""
    keep = np.zeros(len(candidates.scores), bool)
    keep[group(candidates, floor).leaders] = True
    return keep


def group(candidates: Candidates, floor: float) -> Groups:
    """Return the groups of NMM: by falling score, each free row claims those that reach `floor`.

    They come by rising key, and then by falling score of their leader.
    """
    shapes, scores, key, divisor = candidates
    gate, order = Gate(shapes, key), best_first(scores, key)
    is_free, claimed_in = np.ones(len(order), bool), np.empty(len(order), np.int64)
    for turn, leader in enumerate(order.tolist()):
        if is_free[leader]:
            is_free[leader], claimed_in[leader] = False, turn
            for i, j in gate.find(shapes, key, order[turn : turn + 1]):
                hopeful = is_free[j] & may_reach(shapes, i, shapes, j, divisor, floor)
                overlap = _overlaps(candidates, i[hopeful], j[hopeful])
                claimed = j[hopeful][(overlap >= floor) & (overlap > 0)]
                is_free[claimed], claimed_in[claimed] = False, turn
    members = order[claimed_in[order].argsort(kind="stable")]
    return Groups(members, run_starts(claimed_in[members]))


def _overlaps(candidates: Candidates, i: Ints, j: Ints) -> Floats:
    pairs = candidates.shapes, i, candidates.shapes, j, candidates.divisor
    return completed(measure(*pairs), *pairs)


@ignoring_underflow
def decay(candidates: Candidates, sigma: float) -> Floats:
    """Return every score after Gaussian Soft-NMS (Bodla et al., 2017), in input order."""
    shapes, _, key, _ = candidates
    gate, fixed = Gate(shapes, key), np.empty(len(shapes))
    scores = candidates.scores.astype(np.float64)  # minus infinity once fixed
    for _ in range(len(scores)):
        best = int(scores.argmax())
        fixed[best], scores[best] = scores[best], -np.inf
        for _, near in gate.find(shapes, key, np.array([best])):
            near = near[scores[near] > -np.inf]
            overlaps = _overlaps(candidates, np.minimum(best, near), np.maximum(best, near))
            # NumPy's own exp differs from C's in the last bit, which would break ties another way.
            scores[near] *= [math.exp(-(value * value) / sigma) for value in overlaps.tolist()]
    return fixed


def assign(i: Ints, j: Ints) -> Bools:
    """Return which pairs are accepted when each, in the given order, is if both ends are free.

    Examples:
        >>> assign(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])).tolist()
        [True, False, False, True]
    """
    accepted, taken_i, taken_j = np.zeros(len(i), bool), set(), set()
    for pair, (row, column) in enumerate(zip(i.tolist(), j.tolist(), strict=True)):
        if row not in taken_i and column not in taken_j:
            accepted[pair] = True
            taken_i.add(row)
            taken_j.add(column)
    return accepted


@ignoring_underflow
def match(
    i: Ints, j: Ints, values: Floats, count_a: int, count_b: int
) -> tuple[Ints, Ints, Ints, Floats]:
    """`assign` pairs of rows of two sets by falling value, as float32.

    Returns:
        The `(K, 2)` accepted pairs, the rows of each set that are in none, and the pairs' values.
    """
    order = best_first(values.astype(np.float32))
    order = order[assign(i[order], j[order])]
    rest_a = np.delete(np.arange(count_a, dtype=np.int64), i[order])
    rest_b = np.delete(np.arange(count_b, dtype=np.int64), j[order])
    return np.column_stack([i[order], j[order]]), rest_a, rest_b, values[order]


@ignoring_underflow
def cluster(candidates: Candidates, threshold: float, terms: Terms) -> Ints:
    """Return each row's cluster in weighted box fusion (Solovyev et al., 2021), or -1.

    By falling score, a row joins the cluster that it overlaps most, and by more than `threshold`;
    among equals, the oldest. Or else it seeds one. They are numbered by key, and then by age.
    """
    shapes, scores, key, divisor = candidates
    clusters: list[_Cluster] = []
    labels, extents, first = np.full(len(shapes), -1, np.int64), np.empty((5, len(shapes))), 0
    for row in best_first(scores, key).tolist():
        if key is not None and clusters and key[row] != key[clusters[-1].members[0]]:
            first = len(clusters)
        best, most = len(clusters), threshold
        meets = boxes.can_overlap(shapes.extents[row, :, None], extents[:, first : len(clusters)])
        for place in (first + meets.nonzero()[0]).tolist():
            near = clusters[place]
            if terms.sources is None or terms.sources[row] not in terms.sources[near.members]:
                [overlap] = measure(shapes, np.array([row]), near.shape, np.array([0]), divisor)
                if overlap > most:
                    best, most = place, overlap
        if best < len(clusters):
            clusters[best].join(row)
        elif terms.can_seed is None or terms.can_seed[row]:
            clusters.append(_Cluster(shapes, terms, row))
        else:
            continue
        labels[row], extents[:, best] = best, clusters[best].shape.extents[0]
    return labels


class _Cluster:
    """Its `shape` is the weighted vote of masks, or else the weighted mean of each side.

    The sides of quads are their bounds in the frame of the seed.
    """

    def __init__(self, rows: Shapes, terms: Terms, seed: int) -> None:
        self._rows, self._terms, self.members = rows, terms, [seed]
        self._frame = None if terms.frames is None else terms.frames[[seed]]
        if rows.kind is Kind.RUNS:
            self.shape = self._seed = self._vote([1.0])
        else:
            self.shape = Shapes(rows.kind, rows.values[[seed]], rows.extents[[seed]])
            self._sides, self._other_weights = self._sides_of(seed), 0.0

    def join(self, row: int) -> None:
        self.members.append(row)
        weights = self._terms.weights[self.members]
        if weights[0] == 0:  # where even the seed has no weight, all count alike
            weights[:] = 1
        if self._rows.kind is Kind.RUNS:
            vote = self._vote(weights)
            self.shape = vote if vote.area[0] else self._seed
            return
        self._other_weights += weights[-1]
        share = weights[-1] / (self._other_weights + weights[0])
        self._sides = self._sides + (self._sides_of(row) - self._sides) * share
        if self._frame is None:
            self.shape = prepare(Kind.BOXES, self._sides)
        else:
            corners = corners_of_sides(self._sides, self._frame)
            self.shape = Shapes(Kind.QUADS, corners, boxes.quad_extents(corners))

    def _sides_of(self, row: int) -> Floats:
        values = self._rows.values[[row]]
        return values if self._frame is None else sides_in_frames(values, self._frame)

    def _vote(self, weights: Floats | list[float]) -> Shapes:
        first, counts = self._rows.ranges(np.array(self.members))
        voters = self._rows.values[expand(first, counts)], counts, np.zeros_like(counts)
        return prepare(Kind.RUNS, *spans.majority(*voters, np.array(weights)), self._terms.height)
