"""From matches to numbers: counts, their averages, and precision-recall curves."""

from __future__ import annotations

from collections.abc import Iterable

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
    for hits, absorbed in matches:
        matched = np.concatenate([hits, absorbed])
        true.append(tally(labels[hits]))
        false.append(in_bucket - tally(labels[matched[bucket.predictions[matched]]]))
    return np.stack(true, axis=1), np.stack(false, axis=1)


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
        targets = count_targets(self._table, bucket).take(self.classes)
        in_bucket_before = np.concatenate([[0], bucket.predictions.take(self._order).cumsum()])
        curves = np.stack(
            [self._curve(bucket, in_bucket_before, targets, found) for found in matches], axis=1
        )
        curves[targets == 0] = -1
        return curves

    def _curve(
        self, bucket: Bucket, in_bucket_before: Ints, targets: Ints, found: Matches
    ) -> Floats:
        """Precision peaks only at hits, so the work for one threshold follows its matches alone."""
        matched = np.concatenate(found)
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
        level = RECALL_LEVELS.searchsorted(true / targets.take(label), side="right") - 1
        curve = np.zeros((len(targets), len(RECALL_LEVELS)))
        np.maximum.at(curve.ravel(), label * len(RECALL_LEVELS) + level, precision)
        return np.maximum.accumulate(curve[:, ::-1], axis=1)[:, ::-1]
