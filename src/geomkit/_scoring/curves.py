"""From matches to numbers: counts, their averages, and precision-recall curves."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from geomkit._arrays import Array, Floats, Ints, count_within_runs, first_positions
from geomkit._core import best_first
from geomkit._scoring.match import Bucket, Matches, Table

RECALL_LEVELS = np.linspace(0, 1, 101)


def share(part: Array, whole: Array) -> Floats:
    """Return `part / whole`, and 0 where `whole` is."""
    result = np.zeros(np.broadcast_shapes(np.shape(part), np.shape(whole)))
    np.divide(part, whole, out=result, where=whole != 0)
    return result


def counts(table: Table, bucket: Bucket, matches: Iterable[Matches]) -> tuple[Ints, Ints]:
    """Return true and false positives, each `(classes, thresholds)`."""
    labels = table.prediction_class
    in_bucket = table.per_class(labels[bucket.predictions])
    true, false = [], []
    for hits, absorbed in matches:
        matched = np.concatenate([hits, absorbed])
        true.append(table.per_class(labels[hits]))
        false.append(in_bucket - table.per_class(labels[matched[bucket.predictions[matched]]]))
    return np.stack(true, axis=1), np.stack(false, axis=1)


class Ranking:
    """The predictions within the cap, by class and then by falling score."""

    def __init__(self, table: Table) -> None:
        self._table = table
        kept = table.within_cap.nonzero()[0]
        order = best_first(table.predictions.score.take(kept), table.prediction_class.take(kept))
        self._order = kept.take(order)
        self._place = np.zeros(len(table.prediction_class), dtype=np.int64)
        self._place[self._order] = np.arange(len(kept))
        self._class_start = first_positions(table.per_class(table.prediction_class.take(kept)))

    def curves(self, bucket: Bucket, matches: Iterable[Matches]) -> Floats:
        """Return the best precision at each recall level or more, `(classes, thresholds, 101)`.

        Precision peaks only at hits, so the work for a threshold follows its matches alone.
        """
        table = self._table
        targets = table.per_class(table.target_class[bucket.targets])
        in_bucket_before = np.concatenate([[0], bucket.predictions.take(self._order).cumsum()])
        curves = []
        for hits, absorbed in matches:
            matched = np.concatenate([hits, absorbed])
            excused = np.sort(self._place.take(matched[bucket.predictions.take(matched)]))
            places = np.sort(self._place.take(hits))
            labels = np.sort(table.prediction_class.take(hits))
            misses_here, misses_at_class_start = (
                in_bucket_before.take(at) - excused.searchsorted(at)
                for at in (places, self._class_start)
            )
            true = count_within_runs(labels) + 1
            precision = true / (true + misses_here - misses_at_class_start.take(labels))
            level = RECALL_LEVELS.searchsorted(true / targets.take(labels), side="right") - 1
            curve = np.zeros((len(targets), len(RECALL_LEVELS)))
            np.maximum.at(curve.ravel(), labels * len(RECALL_LEVELS) + level, precision)
            curves.append(np.maximum.accumulate(curve[:, ::-1], axis=1)[:, ::-1])
        result = np.stack(curves, axis=1)
        result[targets == 0] = -1
        return result
