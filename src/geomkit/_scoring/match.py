"""Measure which predictions overlap which targets, and choose the matches among those pairs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from geomkit import _core
from geomkit._arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    batches,
    count_within_runs,
    label_keys,
    run_starts,
)
from geomkit._core import Divisor, Pairs, Shapes
from geomkit._detections.geometry import BY_TARGET, Geometry
from geomkit._scoring.reading import STACKING, Reading
from geomkit._scoring.table import (
    Block,
    Bucket,
    Predictions,
    Table,
    Targets,
    Unmeasured,
    join_rows,
    stack,
    take_pairs,
)
from geomkit.options import MetricTarget

# Images are measured together, this many rows at a time, so that sorting stays in cache.
_ROWS_PER_BLOCK = 50_000


def rows_at_once(target: MetricTarget) -> int:
    """Return how many rows are worth measuring together. For 0, each image is measured alone."""
    return _ROWS_PER_BLOCK if target in STACKING else 0


def runs(rows: list[int], target: MetricTarget) -> list[slice]:
    """Return the runs of images, or of blocks, that go together, given the rows of each."""
    if len(rows) > 1 and (size := rows_at_once(target)):
        return list(batches(np.array(rows), size))
    return [slice(place, place + 1) for place in range(len(rows))]


def measure(blocks: Sequence[Block], reading: Reading) -> Table:
    """Return the table of the blocks' images.

    It has the pairs of one image and class that reach the floor, for predictions within the cap.
    """
    images, predictions, targets = join_rows(blocks)
    geometry = BY_TARGET[reading.target]
    a = _prepare([block.prediction_shapes for block in blocks], geometry, predictions.area)
    b = _prepare([block.target_shapes for block in blocks], geometry, targets.area)

    keys = class_keys(predictions, targets)
    rank = ranks(predictions.score, keys[0])
    pairs = overlaps(a.only(rank < reading.cap), b, targets.crowd, reading.floor, keys)
    return Table(images, predictions, targets, rank, pairs)


def ranks(scores: Floats, key: Ints) -> Ints:
    """Return each row's place by falling score among the rows with its key, from 0."""
    order = _core.best_first(scores, key)
    rank = np.empty_like(order)
    rank[order] = count_within_runs(key.take(order))
    return rank


def overlaps(a: Shapes, b: Shapes, crowd: Bools, floor: float, keys: Sequence[Ints]) -> Pairs:
    """Return the sorted pairs of equal key that reach `floor`, by IoU or by share in a crowd."""
    pairs = _core.pairs(a, b.only(~crowd), Divisor.UNION, floor, *keys)
    if not crowd.any():
        return pairs
    beside_a_crowd = np.isin(keys[0], keys[1][crowd])
    in_crowds = _core.pairs(a.only(beside_a_crowd), b.only(crowd), Divisor.FIRST, floor, *keys)
    i, j, overlap = map(np.concatenate, zip(pairs, in_crowds, strict=True))
    return take_pairs((i, j, overlap), (i * len(b) + j).argsort(kind="stable"))


def _prepare(parts: Sequence[Unmeasured], geometry: Geometry, areas: Floats) -> Shapes:
    """Return the parts as one set of shapes, and fill in the `areas` that were not given."""
    values, has_area = parts[0] if len(parts) == 1 else stack(parts)
    shapes = geometry.prepare(values)
    np.copyto(areas, shapes.area, where=~has_area)
    return shapes


def class_keys(predictions: Predictions, targets: Targets) -> list[Ints]:
    """Return, for the rows of each side, one number for their image and class together."""
    found, wanted = label_keys(predictions.class_id, targets.class_id)
    classes = max(found.max(initial=0), wanted.max(initial=0)) + 1
    return label_keys(predictions.image * classes + found, targets.image * classes + wanted)


def closest(pairs: Pairs) -> Ints:
    """Return the place among sorted `pairs` of each prediction's best; the first among equals."""
    i, _, overlap = pairs
    return _core.best_first(overlap, i).take(run_starts(i))


class Matches(NamedTuple):
    """The predictions that found a target, at one threshold.

    One that is outside the bucket and no hit counts for nothing, and may be left out.
    """

    hits: Ints  # found a target that counts
    absorbed: Ints  # found a crowd, an ignored target or one of another size
    order: Ints  # the places in the table of the pairs that were offered
    taken: Ints  # the places in `order` of the hits, then of the absorbed


class Matcher(NamedTuple):
    """A greedy rule: the order in which the pairs of `table` are offered.

    Overlaps are rounded to the dtype of `thresholds` before they are ranked or compared.
    """

    table: Table
    thresholds: Array
    own_order: Ints  # for pairs with a bucket's own targets, which are all offered first
    other_order: Ints
    reusable: Bools  # the targets that absorb any number of predictions

    @classmethod
    def by_overlap(cls, table: Table, thresholds: Array) -> Matcher:
        """Match a bucket's own targets by falling overlap; the lower rows first among equals.

        The predictions that are left then choose among the other targets in turn.
        """
        i, _, overlap = table.pairs
        overlap = overlap.astype(thresholds.dtype)
        in_turn = _core.best_first(overlap, table.rank.take(i))
        return cls(table, thresholds, _core.best_first(overlap), in_turn, table.targets.crowd)

    @classmethod
    def by_score(cls, table: Table, thresholds: Array, *, flagged: bool) -> Matcher:
        """Let each image's predictions of a class choose in turn, the best first, as COCO does.

        Each takes its best free target, the bucket's own first, and the later one among equals.
        Crowds and ignored targets take part only if `flagged`.
        """
        i, j, overlap = table.pairs
        backwards = _core.best_first(overlap[::-1].astype(thresholds.dtype), table.rank[i[::-1]])
        order = len(i) - 1 - backwards
        if not flagged:
            is_flagged = table.targets.crowd | table.targets.ignore
            order = order[~is_flagged.take(j.take(order))]
        return cls(table, thresholds, order, order, table.targets.crowd)

    @classmethod
    def by_best_target(cls, table: Table, thresholds: Array) -> Matcher:
        """Offer each prediction, the best first, only the target it overlaps most, as VOC does.

        That is the earlier one among equals. The overlap must be above the threshold.
        """
        i = table.pairs[0]
        best = closest(table.pairs)
        order = best.take(table.rank.take(i.take(best)).argsort(kind="stable"))
        return cls(table, np.nextafter(thresholds, 2), order, order, table.targets.ignore)

    def matches(self, bucket: Bucket) -> Iterator[Matches]:
        """Yield the matches at each threshold."""
        is_own = bucket.targets.take(self.table.pairs[1])
        own = self.own_order.compress(is_own.take(self.own_order))
        is_other = ~is_own & self._may_matter(bucket)
        order = np.concatenate([own, self.other_order.compress(is_other.take(self.other_order))])
        i, j, overlap = take_pairs(self.table.pairs, order)
        overlap = overlap.astype(self.thresholds.dtype, copy=False)
        # A target that is never used up stands in each of its pairs as a new one.
        reused = self.reusable.take(j).nonzero()[0]
        j[reused] = len(bucket.targets) + np.arange(len(reused))

        above_zero = np.finfo(overlap.dtype).smallest_subnormal
        for threshold in np.maximum(self.thresholds, above_zero):
            offered = (overlap >= threshold).nonzero()[0]
            taken = offered.compress(_core.assign(i.take(offered), j.take(offered)))
            matched, hits = i.take(taken), taken.searchsorted(len(own))
            yield Matches(matched[:hits], matched[hits:], order, taken)

    def _may_matter(self, bucket: Bucket) -> Bools:
        """Return which pairs can decide whether one of the bucket's predictions is absorbed.

        Those of a target cannot, if all its predictions are outside and have no other target.
        Leaving them out nearly halves the work for the three sizes.
        """
        i, j, _ = self.table.pairs
        is_linked = bucket.predictions.take(i)
        same_prediction = i[1:] == i[:-1]
        is_linked[1:] |= same_prediction
        is_linked[:-1] |= same_prediction
        matters = np.zeros(len(bucket.targets), dtype=bool)
        matters[j.compress(is_linked)] = True
        return matters.take(j)
