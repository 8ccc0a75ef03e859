"""Weighted box fusion (Solovyev et al., 2021): its rule, and the shapes and scores of clusters.

The core finds the clusters. A *blend* gives their shapes: a mean of boxes, a mean of rectangles,
or a vote of masks.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    expand,
    ignoring_underflow,
    label_keys,
    owners_of,
    run_starts,
)
from geomkit._core import spans
from geomkit._core.edges import corners_of_sides, sides_in_frames
from geomkit._core.shapes import Candidates, Divisor, Groups, Kind, Shapes, Terms


class Sources(NamedTuple):
    """The models or passes that the rows came from."""

    total: int | None = None  # how many there are
    ids: Ints | None = None  # (N,): a cluster holds at most one row of each
    weights: Floats | None = None  # (total,), at most 1; None if they are equal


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
        return weights if ids is None or by_source is None else weights * by_source[ids]

    def scores(self, scores: Floats, groups: Groups) -> Floats:
        """Return the score of each cluster, in which a source that missed it counts as 0."""
        total, ids, by_source = self.sources
        (members, starts), sizes = groups, groups.sizes
        if ids is None or by_source is None:
            whole = np.maximum(sizes, float(total or 0)).repeat(sizes)
        else:
            whole = by_source.sum() / by_source[ids[members]]
        return np.add.reduceat(scores[members] / whole, starts)


def at_most_one(weights: Floats) -> Floats:
    """Scale by a power of two, which keeps ties exact, so that no sum overflows."""
    return np.asarray(np.ldexp(weights, -np.frexp(weights.max(initial=0))[1]))


class Fused(NamedTuple):
    """Clusters by falling score, then by rising key, then in the order in which they began."""

    groups: Groups
    scores: Array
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
    weights, sources = rule.weights(scores), rule.sources.ids
    sources = None if sources is None else label_keys(sources)[0]
    terms = Terms(weights, sources, rule.can_seed, blend.frames, blend.height)
    labels = _core.cluster(Candidates(blend.shapes, scores, key, divisor), rule.threshold, terms)
    rows = (labels >= 0).nonzero()[0]
    rows = rows[_core.best_first(scores[rows], labels[rows])]
    groups = Groups(rows, run_starts(labels[rows]))
    fused = _checks.narrowed(rule.scores(scores, groups), dtype, "confidence")
    order = _core.best_first(fused)
    return Fused(groups.take(order), fused[order], blend, weights)


def _weights_in_clusters(groups: Groups, weights: Floats) -> Floats:
    """Return the weights of the members. Where even the seed has none, all count alike."""
    is_weighed = weights[groups.leaders] > 0
    return np.where(is_weighed.repeat(groups.sizes), weights[groups.members], 1.0)


def _mean_sides(sides: Floats, groups: Groups, weights: Floats) -> Floats:
    """Return the weighted mean of each cluster, given the `(K, 4)` sides of its members."""
    starts, sizes, shares = groups.starts, groups.sizes, _weights_in_clusters(groups, weights)
    shares /= np.add.reduceat(shares, starts).repeat(sizes)
    # As a step from the seed, so that sides which agree stay exactly as they are.
    steps = sides - sides[starts].repeat(sizes, axis=0)
    return np.asarray(sides[starts] + np.add.reduceat(steps * shares[:, None], starts))


@ignoring_underflow
def mean_boxes(xyxy: Array, groups: Groups, weights: Floats) -> Floats:
    """Return the weighted mean of each cluster's boxes."""
    return _mean_sides(xyxy[groups.members].astype(np.float64), groups, weights)


class Blend:
    """Rows of one kind, and what the core needs to know of them."""

    shapes: Shapes
    frames: Floats | None = None
    height = 0

    def of(self, groups: Groups, weights: Floats) -> Any:
        """Return the shape of each cluster."""
        raise NotImplementedError


class MeanBox(Blend):
    """Each side is the weighted mean of the members' sides."""

    def __init__(self, xyxy: Array) -> None:
        self.shapes = _core.prepare(Kind.BOXES, xyxy)

    def of(self, groups: Groups, weights: Floats) -> Floats:
        return mean_boxes(self.shapes.values, groups, weights)


class MeanRectangle(Blend):
    """The same, for the members' bounds along the sides of the seed's smallest rectangle."""

    frames: Floats

    @ignoring_underflow
    def __init__(self, corners: Array, boxes: Floats) -> None:
        """`boxes` are those rectangles, as `(N, 5)` rows of centre, size and radians."""
        self.shapes = _core.prepare(Kind.QUADS, corners)
        self.frames = np.column_stack([boxes[:, :2], np.cos(boxes[:, 4]), np.sin(boxes[:, 4])])

    @ignoring_underflow
    def of(self, groups: Groups, weights: Floats) -> Floats:
        frames, corners = self.frames[groups.leaders], self.shapes.values[groups.members]
        sides = sides_in_frames(corners, frames.repeat(groups.sizes, axis=0))
        return corners_of_sides(_mean_sides(sides, groups, weights), frames)


class Vote(Blend):
    """A pixel is set if it has half the weight or more. If none has, the seed's mask stands."""

    def __init__(self, runs: Ints, offsets: Ints, height: int) -> None:
        self.shapes, self.height = _core.prepare(Kind.RUNS, runs, offsets, height), height

    @ignoring_underflow
    def of(self, groups: Groups, weights: Floats) -> Shapes:
        voters = *self._spans_of(groups.members), owners_of(groups.sizes)
        won, offsets = spans.majority(*voters, _weights_in_clusters(groups, weights))
        blank = (np.diff(offsets) == 0).nonzero()[0]
        seeds, counts = self._spans_of(groups.leaders[blank])
        owners = np.concatenate([owners_of(np.diff(offsets)), blank.repeat(counts)])
        united = spans.union(np.vstack([won, seeds]), owners, len(groups.starts))
        return _core.prepare(Kind.RUNS, *united, self.height)

    def _spans_of(self, rows: Ints) -> tuple[Ints, Ints]:
        first, counts = self.shapes.ranges(rows)
        return self.shapes.values[expand(first, counts)], counts
