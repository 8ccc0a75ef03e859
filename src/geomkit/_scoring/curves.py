"""From matches to numbers: counts, their averages, and precision-recall curves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from geomkit import _core
from geomkit._arrays import Array, Floats, Ints, first_positions, run_lengths
from geomkit._scoring.match import Matches
from geomkit._scoring.table import Bucket, Table

RECALL_LEVELS = np.linspace(0, 1, 101)


def share(part: Array, whole: Array) -> Floats:
    """Return `part / whole`, and 0 where `whole` is."""
    result = np.zeros(np.broadcast_shapes(np.shape(part), np.shape(whole)))
    np.divide(part, whole, out=result, where=whole != 0)
    return result


def count_targets(table: Table, bucket: Bucket) -> Ints:
    """Return how many targets of each class count."""
    return table.classes.tally(table.classes.of_targets[bucket.targets])


def count_positives(table: Table, bucket: Bucket, matches: Iterable[Matches]) -> tuple[Ints, Ints]:
    """Return true and false positives, each `(classes, thresholds)`."""
    tally, labels = table.classes.tally, table.classes.of_predictions
    in_bucket = tally(labels[bucket.predictions])
    true, false = [], []
    for hits, absorbed, _ in matches:
        matched = np.concatenate([hits, absorbed])
        true.append(tally(labels[hits]))
        false.append(in_bucket - tally(labels[matched[bucket.predictions[matched]]]))
    return np.stack(true, axis=1), np.stack(false, axis=1)


def count_hits(table: Table, matches: Iterable[Matches], caps: Iterable[int | None]) -> Ints:
    """Return the hits that lie within each cap, `(caps, classes, thresholds)`."""
    limits, true = [cap or np.inf for cap in caps], []
    for found in matches:
        rank, labels = table.rank.take(found.hits), table.classes.of_predictions.take(found.hits)
        true.append([table.classes.tally(labels.compress(rank < limit)) for limit in limits])
    return np.stack(true, axis=2)


class Peaks(NamedTuple):
    """The points of each class's precision-recall curve at its hits, class after class."""

    label: Ints  # the place in `targets`
    recall: Floats
    precision: Floats
    targets: Ints  # how many count, for each class

    def sampled(self, levels: Floats = RECALL_LEVELS) -> Floats:
        """Return the best precision at each recall level or more, `(classes, levels)`."""
        level = levels.searchsorted(self.recall, side="right") - 1
        curve = np.zeros((len(self.targets), len(levels)))
        np.maximum.at(curve.ravel(), self.label * len(levels) + level, self.precision)
        return np.maximum.accumulate(curve[:, ::-1], axis=1)[:, ::-1]

    def area(self) -> Floats:
        """Return the area under each class's curve of the best precision at a recall or more."""
        ends = self.label.searchsorted(np.arange(len(self.targets)), side="right")
        curves = np.split(self.precision, ends)[:-1]
        sums = [np.maximum.accumulate(curve[::-1]).sum() for curve in curves]
        return share(np.array(sums), self.targets)


class Ranking:
    """The predictions within `cap`, by class and then by falling score.

    Equal scores rank by their image's entry in `image_ranks`, if given, and then by row.

    Attributes:
        classes: The places in `table.classes` of those that have targets. Only they get curves.
    """

    def __init__(self, table: Table, cap: float, image_ranks: Ints | None) -> None:
        self._table = table
        rows = (table.rank < cap).nonzero()[0]
        if image_ranks is not None:
            rows = rows.take(image_ranks.take(table.predictions.image[rows]).argsort(kind="stable"))
        labels = table.classes.of_predictions.take(rows)
        self._order = rows.take(_core.best_first(table.predictions.score.take(rows), labels))
        self._place = np.zeros(len(table.rank), dtype=np.int64)
        self._place[self._order] = np.arange(len(rows))
        self.classes = table.classes.tally(table.classes.of_targets).nonzero()[0]
        self._class_start = first_positions(table.classes.tally(labels)).take(self.classes)

    def curves(self, bucket: Bucket, matches: Iterable[Matches]) -> Floats:
        """Return the best precision at each recall level or more, `(classes, thresholds, 101)`.

        It is -1 for a class with no target in `bucket`.
        """
        curves = np.stack([peaks.sampled() for peaks in self.peaks(bucket, matches)], axis=1)
        curves[count_targets(self._table, bucket).take(self.classes) == 0] = -1
        return curves

    def peaks(self, bucket: Bucket, matches: Iterable[Matches]) -> Iterator[Peaks]:
        """Yield the curves at each threshold.

        Precision peaks only at hits, so the work for one threshold follows its matches alone.
        """
        targets = count_targets(self._table, bucket).take(self.classes)
        in_bucket_before = np.concatenate([[0], bucket.predictions.take(self._order).cumsum()])
        for found in matches:
            matched = np.concatenate([found.hits, found.absorbed])
            excused = np.sort(self._place.take(matched.compress(bucket.predictions.take(matched))))
            hits = np.sort(self._place.take(found.hits))
            false_before_hit, false_before_class = (
                in_bucket_before.take(places) - excused.searchsorted(places)
                for places in (hits, self._class_start)
            )
            first_hit = hits.searchsorted(self._class_start)
            label = np.arange(len(targets)).repeat(run_lengths(first_hit, len(hits)))
            true = np.arange(1, len(hits) + 1) - first_hit.take(label)
            precision = true / (true + false_before_hit - false_before_class.take(label))
            yield Peaks(label, true / targets.take(label), precision, targets)
