"""What became of each prediction and target at one IoU threshold."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from geomkit._arrays import Array, Bools, Floats, Ints, count_within_runs, run_starts
from geomkit._core import Pairs
from geomkit._scoring.match import closest
from geomkit._scoring.protocols import Protocol
from geomkit._scoring.table import Table, take_pairs

LOOSE_FROM = 0.1  # IoU
NAMES = ("hit", "duplicate", "wrong class", "loose", "background", "ignored", "missed")
_HIT, _DUPLICATE, _WRONG_CLASS, _LOOSE, _BACKGROUND, _IGNORED, _MISSED = range(len(NAMES))


def within_classes(table: Table) -> Table:
    """Return the table with only the pairs that can match."""
    return replace(table, pairs=take_pairs(table.pairs, _same_class(table).nonzero()[0]))


def _same_class(table: Table) -> Bools:
    i, j, _ = table.pairs
    same: Bools = table.predictions.class_id.take(i) == table.targets.class_id.take(j)
    return same


class Verdicts(NamedTuple):
    """A verdict on each prediction of `table`, with the target that it rests on."""

    table: Table
    verdict: Ints  # a place in `NAMES`
    target: Ints  # or -1
    overlap: Floats
    missed: Ints  # targets

    @classmethod
    def of(cls, table: Table, protocol: Protocol, threshold: float) -> Verdicts:
        """Judge a table that has the pairs across classes too."""
        own = within_classes(table)
        matcher = protocol.matcher(own, np.array([threshold]))
        bucket = own.bucket(*protocol.ranges[0])
        found = next(matcher.matches(bucket))
        verdict = np.full(len(table.rank), _BACKGROUND)
        target, overlap = np.full(len(verdict), -1), np.zeros(len(verdict))

        def rule(code: int, pairs: Pairs) -> None:
            i, j, value = pairs
            verdict[i], target[i], overlap[i] = code, j, value

        def best_of(wanted: Bools) -> Pairs:
            pairs = take_pairs(table.pairs, wanted.nonzero()[0])
            return take_pairs(pairs, closest(pairs))

        _, j, value = table.pairs
        same, single = _same_class(table), ~table.targets.crowd.take(j)
        near, enough = single & (value >= LOOSE_FROM), single & (value >= matcher.thresholds[0])
        # Each ruling overrides those before it.
        rule(_LOOSE, best_of(near & ~same))
        rule(_LOOSE, best_of(near & same))
        rule(_WRONG_CLASS, best_of(enough & ~same))
        rule(_DUPLICATE, best_of(enough & same))
        verdict[~bucket.predictions | (table.rank >= protocol.cap)] = _IGNORED
        matched = found.order.take(found.taken)
        rule(_IGNORED, take_pairs(own.pairs, matched[len(found.hits) :]))
        rule(_HIT, take_pairs(own.pairs, matched[: len(found.hits)]))

        is_missed = bucket.targets.copy()
        is_missed[target.take(found.hits)] = False
        return cls(table, verdict, target, overlap, is_missed.nonzero()[0])

    def columns(self, keys: list[Any]) -> dict[str, Array]:
        """Return the rows image by image: its predictions, then its missed targets."""
        found, wanted, missed = self.table.predictions, self.table.targets, self.missed
        target_row = np.append(count_within_runs(wanted.image), -1)
        image = np.concatenate([found.image, wanted.image.take(missed)])
        order = image.argsort(kind="stable")

        def column(of_predictions: Array, of_missed: Array | float) -> Array:
            rest = np.broadcast_to(of_missed, missed.shape)
            return np.concatenate([of_predictions, rest]).take(order)

        are_ints = all(type(key) is int and abs(key) < 2**63 for key in keys)
        return {
            "image": np.fromiter(keys, np.int64 if are_ints else object).take(image.take(order)),
            "prediction": column(count_within_runs(found.image), -1),
            "target": column(target_row[self.target], target_row[missed]),
            "class_id": column(found.class_id, wanted.class_id.take(missed)),
            "score": column(found.score, np.nan),
            "iou": column(self.overlap, 0.0),
            "verdict": np.array(NAMES, dtype=object).take(column(self.verdict, _MISSED)),
        }

    def best_threshold(self) -> tuple[float, float]:
        """Return the score from which predictions give the best F1, and that F1.

        Better predictions choose first, so dropping the worse ones changes no other verdict.
        """
        counted = (self.verdict != _IGNORED).nonzero()[0]
        if not len(counted):
            return 0.0, 0.0
        rising = counted.take(self.table.predictions.score.take(counted).argsort())
        scores, is_hit = self.table.predictions.score.take(rising), self.verdict[rising] == _HIT
        cuts = run_starts(scores)
        hits = is_hit[::-1].cumsum()[::-1].take(cuts)
        f1 = 2 * hits / (len(scores) - cuts + hits[0] + len(self.missed))
        return float(scores[cuts[f1.argmax()]]), float(f1.max())
