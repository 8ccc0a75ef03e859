"""The scoring core of every metric: all images as one table, gated and matched at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from geomkit._arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    batches,
    count_within_runs,
    first_positions,
    label_keys,
)
from geomkit._core import assign, best_first
from geomkit._detections.geometry import BY_TARGET
from geomkit._scoring.collect import Image, Pairs, Reading, Rows, measure_pairs

# Images are gated together, this many rows at a time, so that sorting stays in cache.
_ROWS_PER_BLOCK = 50_000


class Columns(NamedTuple):
    """The predictions or the targets of many images."""

    class_id: Ints
    area: Floats
    score: Floats
    rank: Ints  # by falling score within one image and class, from 0
    crowd: Bools
    ignore: Bools


class Bucket(NamedTuple):
    """The rows that count within one range of areas."""

    predictions: Bools
    targets: Bools


class Matches(NamedTuple):
    """The predictions that found a target, at one threshold."""

    hits: Ints  # found a target that counts
    absorbed: Ints  # found a crowd, an ignored target or one of another size


Matcher = Callable[[Bucket], Iterator[Matches]]


class Table:
    """Every prediction and target, with the pairs that overlap.

    Attributes:
        predictions: Their columns, image after image.
        targets: Likewise.
        classes: The sorted class ids of both.
        prediction_class: For each prediction, its place in `classes`.
        target_class: Likewise.
        within_cap: For each prediction, whether it counts. The others have no pairs.
    """

    def __init__(self, images: Sequence[Image], reading: Reading) -> None:
        sizes = np.array([len(i.predictions.class_id) + len(i.targets.class_id) for i in images])
        parts = list(batches(sizes, _ROWS_PER_BLOCK)) or [slice(0)]
        found, wanted, pairs = zip(*(_block(images[part], reading) for part in parts), strict=True)
        self.predictions, self.targets = (
            Columns(*map(np.concatenate, zip(*side, strict=True))) for side in (found, wanted)
        )
        self.within_cap = self.predictions.rank < reading.cap
        # Masks were measured before their ranks were known, so some pairs may be past the cap.
        i, j, overlap = _join_pairs(pairs, _lengths(found), _lengths(wanted))
        kept = self.within_cap.take(i)
        self._pairs: Pairs = i[kept], j[kept], overlap[kept]
        # Few predictions have a pair. Numbering just those keeps the matcher's tables small.
        self._slots = np.unique(self._pairs[0], return_inverse=True)[1]

        labels = self.predictions.class_id, self.targets.class_id
        self.classes = np.unique(np.concatenate([np.unique(c.class_id) for c in found + wanted]))
        self.prediction_class, self.target_class = map(self.classes.searchsorted, labels)

    def per_class(self, places: Ints) -> Ints:
        """Count rows by their place in `classes`."""
        return np.bincount(places, minlength=len(self.classes))

    def bucket(self, low: float, high: float) -> Bucket:
        """Return the rows with an area from `low` to `high`, both included."""
        found, wanted = (
            (low <= c.area) & (c.area <= high) for c in (self.predictions, self.targets)
        )
        return Bucket(found, wanted & ~self.targets.crowd & ~self.targets.ignore)

    def by_overlap(self, thresholds: Array) -> Matcher:
        """Match a bucket's own targets by falling overlap; the lower rows first among equals.

        The predictions that are left then choose among the other targets in turn.
        """
        i, j, _ = self._pairs
        order = self._best_first((i * len(self.target_class) + j).argsort(), thresholds)
        return partial(self._match, order, self._in_turn(order), thresholds)

    def by_score(self, thresholds: Array, *, flagged: bool) -> Matcher:
        """Let each image's predictions of a class choose in turn, the best first, as COCO does.

        Each takes its best free target, the bucket's own first, and the later one among equals.
        Crowds and ignored targets take part only if `flagged`.
        """
        j = self._pairs[1]
        order = best_first(j)
        if not flagged:
            order = order[~(self.targets.crowd | self.targets.ignore).take(j.take(order))]
        order = self._in_turn(self._best_first(order, thresholds))
        return partial(self._match, order, order, thresholds)

    def _best_first(self, order: Ints, thresholds: Array) -> Ints:
        return order.take(best_first(self._pairs[2].take(order).astype(thresholds.dtype)))

    def _in_turn(self, order: Ints) -> Ints:
        return order.take(best_first(-self.predictions.rank.take(self._pairs[0].take(order))))

    def _match(
        self, own_order: Ints, other_order: Ints, thresholds: Array, bucket: Bucket
    ) -> Iterator[Matches]:
        """Yield the matches at each threshold. No pair of another target displaces an own one."""
        i, j, overlap = self._pairs
        own = bucket.targets.take(j)
        own_order, other_order = own_order[own.take(own_order)], other_order[~own.take(other_order)]
        order = np.concatenate([own_order, other_order])
        i, j, overlap = i.take(order), j.take(order), overlap.take(order).astype(thresholds.dtype)
        # A crowd is never used up, so each of its pairs gets a target of its own.
        j = np.where(self.targets.crowd.take(j), len(bucket.targets) + np.arange(len(j)), j)
        slot = self._slots.take(order)
        for threshold in thresholds.tolist():
            pairs = ((overlap >= threshold) & (overlap > 0)).nonzero()[0]
            pairs = pairs.compress(assign(slot.take(pairs), j.take(pairs)))
            yield Matches(*np.split(i.take(pairs), [pairs.searchsorted(len(own_order))]))


def _block(images: Sequence[Image], reading: Reading) -> tuple[Columns, Columns, Pairs]:
    """Stack some images and measure them, with image and class as the gate's group."""
    sides = [image.predictions for image in images], [image.targets for image in images]
    lengths = [_lengths(side) for side in sides]
    found, wanted = (_stack(side) for side in sides)
    labels = label_keys(found.class_id, wanted.class_id)
    groups = label_keys(
        *(
            np.arange(len(images)).repeat(n) << 31 | ids
            for n, ids in zip(lengths, labels, strict=True)
        )
    )
    order = best_first(found.score, groups[0])
    found.rank[order] = count_within_runs(groups[0].take(order))

    measured = [image.pairs for image in images if image.pairs is not None]
    if measured or not images:
        return found, wanted, _join_pairs(measured, *lengths)
    a, b = (
        BY_TARGET[reading.target].prepare(np.concatenate([rows.geometry for rows in side]))
        for side in sides
    )
    for columns, shapes in ((found, a), (wanted, b)):
        np.copyto(columns.area, shapes.area, where=columns.area < 0)
    kept = found.rank < reading.cap
    pairs = measure_pairs(
        a, b, (groups[0], groups[1]), wanted.crowd, reading.lowest_threshold, kept
    )
    return found, wanted, pairs


def _lengths(parts: Sequence[Rows | Columns]) -> Ints:
    return np.array([len(part.class_id) for part in parts], dtype=np.int64)


def _stack(side: Sequence[Rows]) -> Columns:
    """Join the images' columns. An area that is left to the geometry is -1 for now."""
    lengths = _lengths(side)

    def column(name: str, default: float) -> Array:
        values = np.full(lengths.sum(), default)
        parts = [getattr(rows, name) for rows in side]
        present = np.array([part is not None for part in parts], dtype=bool)
        if present.any():
            values[present.repeat(lengths)] = np.concatenate([p for p in parts if p is not None])
        return values

    return Columns(
        class_id=column("class_id", 0),
        area=column("area", -1.0),
        score=column("score", 0.0),
        rank=np.zeros(lengths.sum(), dtype=np.int64),
        crowd=column("crowd", False),
        ignore=column("ignore", False),
    )


def _join_pairs(parts: Sequence[Pairs], predictions: Ints, targets: Ints) -> Pairs:
    """Join pairs whose rows were numbered within parts of these lengths."""
    none = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    i, j, overlap = (np.concatenate(column) for column in zip(none, *parts, strict=True))
    counts = np.array([len(part[0]) for part in parts], dtype=np.int64)
    i += first_positions(predictions).repeat(counts)
    j += first_positions(targets).repeat(counts)
    return i, j, overlap
