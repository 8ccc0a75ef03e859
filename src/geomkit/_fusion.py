"""Weighted box fusion (Solovyev et al., 2021): its rule, and the shapes and scores of clusters.

By falling score, a row joins the cluster that it overlaps most, or else seeds one. The backend
runs that loop. A *blend* gives the shape of a cluster: a mean of boxes, a mean of rectangles, or a
vote of masks. It keeps a *state* for each row, which is the shape of that row's cluster just after
the row joined. A seed's state is its own shape.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    expand,
    ignoring_underflow,
    offsets_of,
    owners_of,
    run_starts,
    take_rows,
)
from geomkit._core import spans
from geomkit._core.shapes import Candidates, Divisor, Groups, Kind, Shapes

# Votes are added in digits of this size, which int64 holds exactly.
_DIGIT = 2**30


class Sources(NamedTuple):
    """The models or passes that the rows came from."""

    total: int | None = None  # how many there are
    ids: Ints | None = None  # (N,): a cluster holds at most one row of each
    weights: Floats | None = None  # (total,), at most 1; None if they are equal

    def numbered(self) -> Ints | None:
        """Return the `ids`, or their ranks if they would need more than a byte as bits."""
        if self.ids is None or self.ids.max() < 8:
            return self.ids
        return np.unique(self.ids, return_inverse=True)[1]


class FusionRule(NamedTuple):
    """Who may join or start a cluster, and how much each row counts in it."""

    threshold: float
    sources: Sources
    uniform: bool = False  # whether scores play no part in the fused shape
    can_seed: Bools | None = None

    def weights(self, scores: Floats) -> Floats:
        """Return each row's weight in its cluster's shape, from 0 to 1."""
        weights = np.ones(len(scores)) if self.uniform else at_most_one(scores)
        _, ids, by_source = self.sources
        return weights if ids is None or by_source is None else weights * by_source.take(ids)

    def scores(self, scores: Floats, groups: Groups) -> Floats:
        """Return the score of each cluster, in which a source that missed it counts as 0."""
        total, ids, by_source = self.sources
        (members, starts), sizes = groups, groups.sizes
        if ids is None or by_source is None:
            whole = np.maximum(sizes, float(total or 0)).repeat(sizes)
        else:
            whole = by_source.sum() / by_source.take(ids.take(members))
        return np.add.reduceat(scores.take(members) / whole, starts)


def at_most_one(weights: Floats) -> Floats:
    """Scale by a power of two, which keeps ties exact, so that no sum overflows."""
    return np.asarray(np.ldexp(weights, -np.frexp(weights.max(initial=0))[1]))


class Fused(NamedTuple):
    """Clusters by falling score, then by rising key, then in the order in which they began."""

    groups: Groups
    scores: Array
    states: Ints  # where `blend` has each rectangle; C keeps none, so ask `mean_boxes` or `Vote.of`
    blend: Blend
    weights: Floats  # of the input rows


@ignoring_underflow
def fuse(
    blend: Blend,
    scores: Array,
    key: Ints | None,
    divisor: Divisor,
    rule: FusionRule,
    dtype: np.dtype[Any],
) -> Fused:
    """Cluster and blend one row or more. Scores are rounded to `dtype` before they are sorted."""
    scores = scores.astype(np.float64)
    candidates, weights = Candidates(blend.shapes, scores, key, divisor), rule.weights(scores)
    labels = _core.cluster(candidates, blend, rule, weights)
    rows = (labels >= 0).nonzero()[0]
    rows = rows.take(_core.best_first(scores.take(rows), labels.take(rows)))
    groups = Groups(rows, run_starts(labels.take(rows)))
    fused = _checks.narrowed(rule.scores(scores, groups), dtype, "confidence")
    order = _core.best_first(fused)
    groups = groups.take(order)
    states = groups.members.take(groups.offsets[1:] - 1)
    return Fused(groups, fused.take(order), states, blend, weights)


class Blend(Protocol):
    """The rows of one kind of shape, and their states."""

    shapes: Shapes
    extents: Floats  # of the states
    height: int  # of the canvas, for masks

    def restart(self, rows: Ints) -> None:
        """Make each of these rows a cluster of its own."""

    def join(self, rows: Ints, states: Ints, seeds: Ints, weights: Floats) -> None:
        """Work out the states of `rows`, which join the `states` of different clusters."""

    def take(self, states: Ints) -> Shapes:
        """Return the shapes of these states."""

    def overlaps(self, rows: Ints, states: Ints, divisor: Divisor) -> Floats:
        """Return the overlap of each row with its state."""


def _weights_in_cluster(weights: Floats, rows: Ints, seeds: Ints) -> Floats:
    """Return the weights of `rows`. Where even the seed has none, all count alike."""
    return np.where(weights.take(seeds) > 0, weights.take(rows), 1.0)


@ignoring_underflow
def mean_boxes(xyxy: Array, groups: Groups, weights: Floats) -> Floats:
    """Return the weighted mean of each finished cluster's boxes."""
    (members, starts), sizes = groups, groups.sizes
    shares = _weights_in_cluster(weights, members, groups.leaders.repeat(sizes))
    shares /= np.add.reduceat(shares, starts).repeat(sizes)
    boxes = take_rows(xyxy, members).astype(np.float64)
    seeds = boxes.take(starts, axis=0)
    # As a step from the seed, so that sides which agree stay exactly as they are.
    return seeds + np.add.reduceat((boxes - seeds.repeat(sizes, axis=0)) * shares[:, None], starts)


class MeanBox:
    """Each side is the weighted mean of the members' sides."""

    height = 0

    def __init__(self, xyxy: Array) -> None:
        self._begin(_core.prepare(Kind.BOXES, xyxy))

    def _begin(self, shapes: Shapes) -> None:
        self.shapes, self.extents = shapes, shapes.extents.copy(order="K")
        self._states = replace(shapes, values=shapes.values.copy(), extents=self.extents)
        self._sides = np.empty((len(shapes), 4))
        self._others = np.zeros(len(shapes))  # the weight of all members but the seed

    def _sides_of(self, rows: Ints, seeds: Ints) -> Floats:
        return self.shapes.values.take(rows, axis=0)

    def _shape_of(self, sides: Floats, seeds: Ints) -> Floats:
        return sides

    def restart(self, rows: Ints) -> None:
        self._states.values[rows] = self.shapes.values.take(rows, axis=0)
        self.extents[rows] = self.shapes.extents[rows]
        self._sides[rows], self._others[rows] = self._sides_of(rows, rows), 0

    def join(self, rows: Ints, states: Ints, seeds: Ints, weights: Floats) -> None:
        weight = _weights_in_cluster(weights, rows, seeds)
        self._others[rows] = others = self._others.take(states) + weight
        share = weight / (others + _weights_in_cluster(weights, seeds, seeds))
        sides = self._sides.take(states, axis=0)
        sides += (self._sides_of(rows, seeds) - sides) * share[:, None]
        self._sides[rows] = sides
        fused = _core.prepare(self.shapes.kind, self._shape_of(sides, seeds))
        self._states.values[rows], self.extents[rows] = fused.values, fused.extents

    def take(self, states: Ints) -> Shapes:
        return _core.prepare(self.shapes.kind, self._states.values.take(states, axis=0))

    def overlaps(self, rows: Ints, states: Ints, divisor: Divisor) -> Floats:
        return _core.aligned(self.shapes, rows, self._states, states, divisor)


class MeanRectangle(MeanBox):
    """The same, for the members' bounds along the sides of the seed's smallest rectangle."""

    @ignoring_underflow
    def __init__(self, corners: Array, boxes: Floats) -> None:
        """`boxes` are those rectangles, as `(N, 5)` rows of centre, size and radians."""
        self._begin(_core.prepare(Kind.QUADS, corners))
        self._points = self.shapes.values.view(np.complex128)[:, :, 0]
        self._origin, self._axis = boxes[:, 0] + 1j * boxes[:, 1], np.exp(1j * boxes[:, 4])

    def _sides_of(self, rows: Ints, seeds: Ints) -> Floats:
        local = np.subtract(self._points.take(rows, axis=0).T, self._origin.take(seeds), order="C")
        local *= self._axis.take(seeds).conj()
        u, v = local.real, local.imag
        return np.array([u.min(axis=0), v.min(axis=0), u.max(axis=0), v.max(axis=0)]).T

    def _shape_of(self, sides: Floats, seeds: Ints) -> Floats:
        local = sides.take([0, 1, 2, 1, 2, 3, 0, 3], axis=1).view(np.complex128)
        points = local * self._axis.take(seeds)[:, None] + self._origin.take(seeds)[:, None]
        return np.asarray(points)[:, :, None].view(np.float64)

    @ignoring_underflow
    def of(self, groups: Groups, weights: Floats) -> Floats:
        """Return the corners of each finished cluster."""
        return self.take(groups.members[groups.offsets[1:] - 1]).values


class Vote:
    """A pixel is set if it has half the weight or more. If none has, the seed's mask stands."""

    def __init__(self, runs: Ints, offsets: Ints, height: int) -> None:
        self.shapes, self.height = _core.prepare(Kind.RUNS, runs, offsets, height), height
        self.extents = self.shapes.extents.copy()
        # The spans of all states lie in one growing pool, which begins with the rows' own.
        self._pool, self._used = runs, len(runs)
        self._own = np.array([offsets[:-1], np.diff(offsets)])
        self._places = self._own.copy()
        self._before = np.full(len(self.shapes), -1)  # the state that each row joined

    def restart(self, rows: Ints) -> None:
        self._places[:, rows], self.extents[rows] = self._own[:, rows], self.shapes.extents[rows]
        self._before[rows] = -1

    def join(self, rows: Ints, states: Ints, seeds: Ints, weights: Floats) -> None:
        self._before[rows] = states
        self._count(rows, *self._members_of(rows), seeds, weights)

    def of(self, groups: Groups, weights: Floats) -> Shapes:
        """Return the vote of each finished cluster."""
        seeds = groups.leaders
        self._count(seeds, groups.members, owners_of(groups.sizes), seeds, weights)
        return self.take(seeds)

    def _count(self, rows: Ints, members: Ints, owners: Ints, seeds: Ints, weights: Floats) -> None:
        """Make the state of each row the vote of the members that it owns."""
        first, count = self._own[:, members]
        won = _majority(
            self._pool[expand(first, count)],
            count,
            owners,
            _weights_in_cluster(weights, members, seeds.take(owners)),
        )
        fused = _core.prepare(Kind.RUNS, *won, self.height)
        places = np.array([self._store(won[0]) + won[1][:-1], np.diff(won[1])])
        blank = fused.area == 0
        self._places[:, rows] = np.where(blank, self._own[:, seeds], places)
        self.extents[rows] = np.where(blank[:, None], self.shapes.extents[seeds], fused.extents)

    def _members_of(self, states: Ints) -> tuple[Ints, Ints]:
        """Return every member of these states, and the place in `states` that it belongs to."""
        found, latest = [], np.array([states, np.arange(len(states))])
        while latest.size:
            found.append(latest)
            latest = np.array([self._before.take(latest[0]), latest[1]])
            latest = latest[:, latest[0] >= 0]
        members, owners = np.hstack(found)
        return members, owners

    def _store(self, added: Ints) -> int:
        start, self._used = self._used, self._used + len(added)
        if self._used > len(self._pool):
            self._pool = np.concatenate([self._pool[:start], np.empty((self._used, 2), np.int64)])
        if len(added):
            self._pool[start : self._used] = added
        return start

    def take(self, states: Ints) -> Shapes:
        first, count = self._places[:, states]
        values, offsets = self._pool.take(expand(first, count), axis=0), offsets_of(count)
        return _core.laid_out(Shapes(Kind.RUNS, values, self.extents[states], offsets))

    def overlaps(self, rows: Ints, states: Ints, divisor: Divisor) -> Floats:
        distinct, which = np.unique(states, return_inverse=True)
        return _core.aligned(self.shapes, rows, self.take(distinct), which, divisor)


def _majority(pixels: Ints, counts: Ints, owners: Ints, weights: Floats) -> tuple[Ints, Ints]:
    """Return the spans and offsets of each owner's vote. A voter has `counts` of the spans."""
    stride, count = int(pixels.max()) + 1, int(owners.max()) + 1
    edges = (pixels + (owners * stride).repeat(counts)[:, None]).ravel()
    order = edges.argsort(kind="stable")
    edges, step = edges.take(order), 1 - 2 * (order[:-1] & 1)
    voter = owners_of(2 * counts).take(order[:-1])
    owner = owners.take(voter)

    # The votes for, less those against, from each edge to the next. Highest digit first.
    lead = np.zeros(len(voter), dtype=np.int64)
    while weights.any():
        weights, whole = np.modf(weights * _DIGIT)
        digits, totals = whole.astype(np.int64), np.zeros(count, dtype=np.int64)
        np.add.at(totals, owners, digits)
        lead = lead.clip(-_DIGIT, _DIGIT) * _DIGIT  # no later digits make up for this much
        lead += 2 * (digits.take(voter) * step).cumsum() - totals.take(owner)
    won = lead >= 0
    return spans.split(*spans.merge(edges[:-1][won], edges[1:][won]), stride, count)
