"""What became of each prediction and target at one IoU threshold, and what that costs.

The kinds of error and their costs follow Bolya et al., "TIDE: A General Toolbox for Identifying
Object Detection Errors", 2020.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from geomkit._arrays import Array, Bools, Floats, Ints, count_within_runs, run_starts
from geomkit._scoring.accumulate import Ranking
from geomkit._scoring.match import (
    Bucket,
    Matches,
    Overlaps,
    best_of_each,
    closest,
    is_greatest,
    take_pairs,
)
from geomkit._scoring.protocols import Protocol

LOOSE_FROM = 0.1  # IoU
NAMES = ("hit", "duplicate", "wrong class", "loose", "background", "ignored", "missed")
_HIT, _DUPLICATE, _WRONG_CLASS, _LOOSE, _BACKGROUND, _IGNORED, _MISSED = range(len(NAMES))
# For a pair that is too far; near, of another class or its own; close enough, likewise.
_BY_PRECEDENCE = np.array([_BACKGROUND, _LOOSE, _LOOSE, _WRONG_CLASS, _DUPLICATE], np.int64)


class Verdicts(NamedTuple):
    """A verdict on each prediction, with the target that it rests on."""

    overlaps: Overlaps
    verdict: Ints  # a place in `NAMES`
    target: Ints  # or -1
    overlap: Floats
    missed: Ints  # targets

    @classmethod
    def of(cls, overlaps: Overlaps, protocol: Protocol, threshold: float) -> Verdicts:
        """Judge overlaps that have the pairs across classes too."""
        matcher = protocol.matcher(overlaps, np.array([threshold]))
        bucket = overlaps.bucket(*protocol.ranges[0])
        (matches,) = matcher.matches(bucket)
        verdict = np.full(len(overlaps.rank), _BACKGROUND, np.int64)
        target, overlap = np.full(len(verdict), -1, np.int64), np.zeros(len(verdict))

        def rule(code: int | Ints, places: Ints) -> None:
            i, j, value = take_pairs(overlaps.pairs, places)
            verdict[i], target[i], overlap[i] = code, j, value

        # A prediction without a match is judged by its closest pair of the highest precedence.
        i, j, value = overlaps.pairs
        precedence = (value >= LOOSE_FROM).astype(np.int8)
        precedence[value >= matcher.thresholds[0]] = 3
        precedence += overlaps.same_class() & (precedence > 0)
        precedence[overlaps.targets.crowd.take(j)] = 0
        places = closest(overlaps.pairs, is_greatest(precedence, i))
        rule(_BY_PRECEDENCE.take(precedence.take(places)), places)
        verdict[~bucket.predictions | (overlaps.rank >= protocol.cap)] = _IGNORED
        rule(_IGNORED, matches.pairs[len(matches.hits) :])
        rule(_HIT, matches.pairs[: len(matches.hits)])

        is_missed = bucket.targets.copy()
        is_missed[target.take(matches.hits)] = False
        return cls(overlaps, verdict, target, overlap, is_missed.nonzero()[0])

    def columns(self, keys: list[Any]) -> dict[str, Array]:
        """Return the rows image by image: its predictions, then its missed targets."""
        predictions, targets, missed = self.overlaps.predictions, self.overlaps.targets, self.missed
        target_row = np.append(_within_images(self.overlaps.target_rows, targets.image), -1)
        image = np.concatenate([predictions.image, targets.image.take(missed)])
        order = image.argsort(kind="stable")

        def column(of_predictions: Array, of_missed: Array | float) -> Array:
            rest = np.broadcast_to(of_missed, missed.shape)
            return np.concatenate([of_predictions, rest]).take(order)

        are_ints = all(type(key) is int and abs(key) < 2**63 for key in keys)
        return {
            "image": np.fromiter(keys, np.int64 if are_ints else object).take(image.take(order)),
            "prediction": column(
                _within_images(self.overlaps.prediction_rows, predictions.image), -1
            ),
            "target": column(target_row[self.target], target_row[missed]),
            "class_id": column(predictions.class_id, targets.class_id.take(missed)),
            "score": column(predictions.score, np.nan),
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
        score = self.overlaps.predictions.score
        rising = counted.take(score.take(counted).argsort())
        scores, is_hit = score.take(rising), self.verdict[rising] == _HIT
        cuts = run_starts(scores)
        hits = is_hit[::-1].cumsum()[::-1].take(cuts)
        f1 = 2 * hits / (len(scores) - cuts + hits[0] + len(self.missed))
        return float(scores[cuts[f1.argmax()]]), float(f1.max())

    def error_costs(self, protocol: Protocol) -> dict[str, float]:
        """Return the rise in mAP when each kind of error alone is mended.

        Mending changes no other verdict, so nothing is matched again.
        """
        overlaps, verdict = self.overlaps, self.verdict
        is_hit, counts = verdict == _HIT, verdict != _IGNORED
        is_missed = np.zeros(len(overlaps.targets.image), dtype=bool)
        is_missed[self.missed] = True
        targets = overlaps.bucket(*protocol.ranges[0]).targets
        ranking = Ranking(overlaps, protocol.cap)

        def mean_ap(ranked: Ranking, predictions: Bools, hits: Bools, targets: Bools) -> float:
            none = np.empty(0, np.int64)
            matches = Matches(hits.nonzero()[0], none, none)
            ap = protocol.average(ranked.peaks(Bucket(predictions, targets), [matches]))
            return float(ap[ap >= 0].mean()) if (ap >= 0).any() else 0.0

        mended, pointed_at = {}, np.zeros_like(is_missed)
        for kind in (_WRONG_CLASS, _LOOSE):
            rows = (verdict == kind).nonzero()[0]
            rows = rows.compress(is_missed.take(self.target.take(rows)))
            j = self.target.take(rows)
            best = best_of_each(overlaps.predictions.score.take(rows), j)
            rows, j = rows.take(best), j.take(best)
            class_id, hits = overlaps.predictions.class_id.copy(), is_hit.copy()
            class_id[rows], hits[rows], pointed_at[j] = (
                overlaps.targets.class_id.take(j),
                True,
                True,
            )
            moved = replace(overlaps, predictions=overlaps.predictions._replace(class_id=class_id))
            kept = counts & (verdict != kind)
            mended[kind] = mean_ap(Ranking(moved, protocol.cap), kept, hits, targets)
        for kind in (_DUPLICATE, _BACKGROUND):
            mended[kind] = mean_ap(ranking, counts & (verdict != kind), is_hit, targets)
        mended[_MISSED] = mean_ap(ranking, counts, is_hit, targets & (pointed_at | ~is_missed))
        now = mean_ap(ranking, counts, is_hit, targets)
        return {NAMES[kind]: value - now for kind, value in mended.items()}


def _within_images(rows: Ints | None, image: Ints) -> Ints:
    return count_within_runs(image) if rows is None else rows
