"""From matches to numbers: counts, precision-recall curves and interpolated average precision.

Interpolated precision is the best one at a recall or more (Everingham et al., "The Pascal Visual
Object Classes (VOC) Challenge", 2010). It peaks only at hits, so a curve is kept as its hits.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from geomkit import _core
from geomkit._arrays import Array, Floats, Ints, first_positions, run_lengths
from geomkit._scoring.match import Bucket, Matches, Overlaps

RECALL_LEVELS = np.linspace(0, 1, 101)


def share(part: Array, whole: Array) -> Floats:
    """Return `part / whole`, and 0 where `whole` is."""
    result = np.zeros(np.broadcast_shapes(np.shape(part), np.shape(whole)))
    np.divide(part, whole, out=result, where=whole != 0)
    return result


def count_targets(overlaps: Overlaps, bucket: Bucket) -> Ints:
    """Return how many targets of each class count."""
    return overlaps.classes.tally(overlaps.classes.of_targets[bucket.targets])


def count_positives(
    overlaps: Overlaps, bucket: Bucket, matches: Iterable[Matches]
) -> tuple[Ints, Ints]:
    """Return true and false positives, each `(classes, thresholds)`."""
    tally, labels = overlaps.classes.tally, overlaps.classes.of_predictions
    in_bucket = tally(labels[bucket.predictions])
    true, false = [], []
    for hits, absorbed, *_ in matches:
        matched = np.concatenate([hits, absorbed])
        true.append(tally(labels[hits]))
        false.append(in_bucket - tally(labels[matched[bucket.predictions[matched]]]))
    return np.stack(true, axis=1), np.stack(false, axis=1)


def count_hits(overlaps: Overlaps, matches: Iterable[Matches], caps: Sequence[int | None]) -> Ints:
    """Return the hits that lie within each of the rising caps, `(caps, classes, thresholds)`."""
    shape = len(caps) + 1, len(overlaps.classes.ids)
    counts = []
    for hits, *_ in matches:
        rank, cell = overlaps.rank.take(hits), overlaps.classes.of_predictions.take(hits)
        for cap in filter(None, caps):
            cell += (rank >= cap) * shape[1]
        counts.append(np.bincount(cell, minlength=shape[0] * shape[1]))
    return np.stack(counts, axis=1).reshape(*shape, len(counts))[:-1].cumsum(axis=0)


class Peaks(NamedTuple):
    """Precision-recall curves at their hits, which is where precision peaks."""

    # For each threshold, class after class: the precision at its first, second... hit, with a
    # place for each target. It is 0 where there are no more hits.
    precision: Floats
    targets: Ints  # how many count, for each class

    def sampled(self, levels: Floats = RECALL_LEVELS) -> Floats:
        """Return the best precision at each recall level or more, `(classes, thresholds, levels)`.

        It is -1 for a class without targets. The levels rise from 0 to 1.
        """
        curves = np.full((len(self.targets), len(self.precision), len(levels)), -1.0)
        present = self.targets > 0
        targets = self.targets[present, None]
        # The product may round either way, so the division decides how many hits reach a level.
        hits = np.floor(levels * targets)
        hits += hits / targets < levels
        places = first_positions(targets[:, 0])[:, None] + np.maximum(hits - 1, 0).astype(np.int64)
        best = np.maximum.reduceat(self.precision, places.ravel(), axis=1)
        best = best.reshape(len(best), *places.shape).swapaxes(0, 1)
        curves[present] = np.maximum.accumulate(best[..., ::-1], axis=2)[..., ::-1]
        return curves

    def area(self) -> Floats:
        """Return the area under the curve of those best precisions, `(classes, thresholds)`."""
        areas = np.full((len(self.targets), len(self.precision)), -1.0)
        ends = self.targets.cumsum()
        for label in self.targets.nonzero()[0]:
            curve = self.precision[:, ends[label] - self.targets[label] : ends[label]]
            areas[label] = np.maximum.accumulate(curve[:, ::-1], axis=1).mean(axis=1)
        return areas


class Ranking:
    """The predictions within `cap`, by class and then by falling score.

    Equal scores rank by their image's rank, and then by row.

    Attributes:
        classes: The places in `overlaps.classes` of those that have targets. Only they get curves.
    """

    def __init__(self, overlaps: Overlaps, cap: float) -> None:
        self._overlaps = overlaps
        rows = (overlaps.rank < cap).nonzero()[0]
        if overlaps.image_ranks is not None:
            image_rank = overlaps.image_ranks.take(overlaps.predictions.image[rows])
            rows = rows.take(image_rank.argsort(kind="stable"))
        labels = overlaps.classes.of_predictions.take(rows)
        self._order = rows.take(_core.best_first(overlaps.predictions.score.take(rows), labels))
        self._place = np.zeros(len(overlaps.rank), dtype=np.int64)
        self._place[self._order] = np.arange(len(rows))
        self.classes = overlaps.classes.tally(overlaps.classes.of_targets).nonzero()[0]
        self._class_start = first_positions(overlaps.classes.tally(labels)).take(self.classes)

    def peaks(self, bucket: Bucket, matches: Iterable[Matches]) -> Peaks:
        """Return the curves of `classes`. The work for one threshold follows its matches alone."""
        targets = count_targets(self._overlaps, bucket).take(self.classes)
        first_target, total = first_positions(targets), targets.sum()
        in_bucket = bucket.predictions.take(self._order)
        in_bucket_before = np.concatenate([[0], in_bucket.cumsum()])

        def precision(matched: Matches) -> Floats:
            hits = np.sort(self._place.take(matched.hits))
            absorbed = self._place.take(matched.absorbed)
            absorbed = np.sort(absorbed.compress(in_bucket.take(absorbed)))
            first_hit = hits.searchsorted(self._class_start)
            class_hits = run_lengths(first_hit, len(hits))
            # A prediction counts if it is in the bucket and not absorbed, or if it is a hit.
            from_outside = np.concatenate([[0], (~in_bucket.take(hits)).cumsum()])
            counted = in_bucket_before[1:].take(hits) + from_outside[1:]
            absorbed_between = np.bincount(hits.searchsorted(absorbed), minlength=len(hits) + 1)
            counted -= absorbed_between[:-1].cumsum()
            before_class = in_bucket_before.take(self._class_start) + from_outside.take(first_hit)
            counted -= (before_class - absorbed.searchsorted(self._class_start)).repeat(class_hits)
            true = np.arange(1, len(hits) + 1) - first_hit.repeat(class_hits)
            values = np.zeros(total)
            values[true + (first_target - 1).repeat(class_hits)] = true / counted
            return values

        return Peaks(np.stack([precision(matched) for matched in matches]), targets)
