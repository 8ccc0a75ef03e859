"""From overlaps to one record of scores, for S sizes, K caps, C classes and T IoU thresholds.

Matching is greedy: a benchmark's rule is an order in which the pairs are offered, and a pair is
taken if both its ends are still free. Interpolated precision is the best one at a recall or more.
It peaks only at hits, so a curve is kept as its hits. `Verdicts` tells one threshold row by row.

COCO: Lin et al., "Microsoft COCO: Common Objects in Context", 2014.
VOC: Everingham et al., "The Pascal Visual Object Classes (VOC) Challenge", 2010.
TIDE: Bolya et al., "TIDE: A General Toolbox for Identifying Object Detection Errors", 2020.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from math import inf, nextafter
from typing import Any, NamedTuple

import numpy as np

from geomkit import _core
from geomkit._arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    batches,
    first_positions,
    run_lengths,
    run_starts,
)
from geomkit._core import Pairs
from geomkit._scoring import Overlaps, take_pairs
from geomkit.options import MetricTarget

Caps = tuple[int, int, int | None]  # on the predictions for each image and class; None is no cap
COCO_CAPS = (1, 10, 100)
COCO_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_LEVELS = np.linspace(0, 1, 101)
LOOSE_FROM = 0.1  # the least IoU of a prediction that is loose, and no background

SMALL, MEDIUM = 32.0**2, 96.0**2
# The areas of small, medium and large objects, with both ends included.
COCO_SIZES = ((0, SMALL), (SMALL, MEDIUM), (MEDIUM, inf))
DISJOINT_SIZES = ((0, nextafter(SMALL, 0)), (SMALL, nextafter(MEDIUM, 0)), (MEDIUM, inf))


def share(part: Array, whole: Array) -> Floats:
    """Return `part / whole`, and 0 where `whole` is."""
    result = np.zeros(np.broadcast_shapes(np.shape(part), np.shape(whole)))
    np.divide(part, whole, out=result, where=whole != 0)
    return result


# Matching. Overlaps are rounded to the dtype of the thresholds before they are ranked or compared.


class Bucket(NamedTuple):
    """The rows that count within one range of areas."""

    predictions: Bools
    targets: Bools

    @classmethod
    def of(cls, overlaps: Overlaps, low: float = 0, high: float = inf) -> Bucket:
        """Return the rows with an area from `low` to `high`, both included."""
        sides = overlaps.predictions, overlaps.targets
        predictions, targets = ((low <= side.area) & (side.area <= high) for side in sides)
        return cls(predictions, targets & ~overlaps.targets.crowd & ~overlaps.targets.ignore)


class Offers(NamedTuple):
    """The order of the pairs under one rule. Each list may hold the other's pairs too."""

    own: Ints  # those with a target that counts, which are all offered first
    other: Ints  # those with a crowd, an ignored target or one of another size, which absorb
    reusable: Bools  # the targets that absorb any number of predictions


def by_overlap(overlaps: Overlaps, thresholds: Array) -> Offers:
    """Offer the pairs by falling overlap, as supervision does; the lower rows first among equals.

    The predictions that are left then choose among the other targets in turn. This rule is for
    overlaps that were measured within classes.
    """
    overlap = overlaps.pairs[2]
    in_turn = _in_turn(overlaps, np.arange(len(overlap)), thresholds, later_first=False)
    falling = _core.best_first(overlap.astype(thresholds.dtype))
    return Offers(falling, in_turn, overlaps.targets.crowd)


def by_score(overlaps: Overlaps, thresholds: Array) -> Offers:
    """Let each image's predictions of a class choose in turn, the best first, as COCO does.

    Each takes its best free target, and the later one among equals.
    """
    can_match = overlaps.pairs[2].astype(thresholds.dtype, copy=False) >= thresholds.min()
    can_match &= overlaps.same_class()
    order = _in_turn(overlaps, can_match.nonzero()[0], thresholds, later_first=True)
    return Offers(order, order, overlaps.targets.crowd)


def by_best_target(overlaps: Overlaps, thresholds: Array) -> Offers:
    """Offer each prediction, the best first, only the target it overlaps most, as VOC does.

    That is the earlier one among equals.
    """
    best = _closest(overlaps.pairs, overlaps.same_class())
    order = _in_turn(overlaps, best, thresholds, later_first=False)
    return Offers(order, order, overlaps.targets.ignore)


def _at_once(overlaps: Overlaps) -> int:
    """Return how many pairs are sorted or offered at a time. It never affects a result.

    A pile of shapes then takes little more memory than its list of pairs.
    """
    return 2**15 + len(overlaps.rank) + len(overlaps.pairs[0]) // 32


def _in_turn(overlaps: Overlaps, places: Ints, thresholds: Array, *, later_first: bool) -> Ints:
    """Return these pairs by their prediction's rank, then by falling overlap, then by target."""
    i, _, overlap = overlaps.pairs
    order, done = np.empty_like(places), 0
    # Predictions of different ranks are sorted apart, as many ranks at a time as fit.
    rank = overlaps.rank.take(i.take(places))
    for ranks in batches(np.bincount(rank), _at_once(overlaps)):
        chosen = ((ranks.start <= rank) & (rank < ranks.stop)).nonzero()[0]
        chosen = chosen[::-1] if later_first else chosen
        rounded = overlap.take(some := places.take(chosen)).astype(thresholds.dtype)
        order[done : done + len(some)] = some.take(_core.best_first(rounded, rank.take(chosen)))
        done += len(some)
    return order


def _order(overlaps: Overlaps, offers: Offers, bucket: Bucket) -> Ints:
    """Return the pairs with the bucket's own targets, and then the others that may matter.

    Another target cannot, if all its predictions are outside the bucket and have no other choice.
    Leaving those out nearly halves the work for the three sizes.
    """
    (i, j, _), own, other = overlaps.pairs, offers.own, offers.other
    has_a_choice = np.bincount(i.take(other), minlength=len(overlaps.rank)) > 1
    is_linked = (bucket.predictions | has_a_choice).take(i.take(other))
    matters = np.zeros_like(bucket.targets)
    matters[j.take(other.compress(is_linked))] = True
    is_own = bucket.targets.take(j.take(own))
    is_other = (matters & ~bucket.targets).take(j.take(other))
    return np.concatenate([own.compress(is_own), other.compress(is_other)])


def _matches(overlaps: Overlaps, offers: Offers, bucket: Bucket, thresholds: Array) -> list[Ints]:
    """Return the pairs that match at each threshold."""
    order = _order(overlaps, offers, bucket)
    rounded = overlaps.pairs[2].take(order).astype(thresholds.dtype, copy=False)
    floors = np.maximum(thresholds, np.finfo(thresholds.dtype).smallest_subnormal)
    return [greedy(overlaps, order[rounded >= least], offers.reusable) for least in floors]


def greedy(overlaps: Overlaps, order: Ints, reusable: Bools) -> Ints:
    """Return the pairs that are taken when each, in this order, is if both its ends are free."""
    (i, j, _), taken = overlaps.pairs, order[:0]
    step = _at_once(overlaps)
    for start in range(0, len(order), step):
        # Those taken so far come first again, and so keep their ends.
        places = np.concatenate([taken, order[start : start + step]])
        ends = j.take(places)
        # A target that is never used up stands in each of its pairs as a new one.
        repeated = reusable.take(ends).nonzero()[0]
        ends[repeated] = len(reusable) + repeated
        taken = places.compress(_core.assign(i.take(places), ends))
    return taken


def best_of_each(scores: Array, key: Ints) -> Ints:
    """Return the row with the highest score for each key, by rising key; the first of equals."""
    order = _core.best_first(scores, key)
    return order[run_starts(key[order])]


def _closest(pairs: Pairs, chosen: Bools) -> Ints:
    """Return the place of each prediction's best pair among the `chosen`; the first of equals."""
    i, _, overlap = pairs
    places = _is_greatest(np.where(chosen, overlap, 0), i).nonzero()[0]
    return places[run_starts(i[places])]


def _is_greatest(values: Array, owners: Ints) -> Bools:
    """Return which values are above 0 and the greatest in their run of equal `owners`."""
    starts = run_starts(owners)
    greatest = np.maximum.reduceat(values, starts).repeat(run_lengths(starts, len(values)))
    result: Bools = (values == greatest) & (values > 0)
    return result


# Precision-recall curves


class _Matched(NamedTuple):
    """The predictions that matched at one threshold: the hits, then those that were absorbed."""

    rows: Ints
    hit_count: int


class _Ranking:
    """The predictions within `cap`, by their `labels` and then by falling score.

    Equal scores rank by their image's rank, and then by row.
    """

    def __init__(self, overlaps: Overlaps, cap: float, labels: Ints) -> None:
        rows = (overlaps.rank < cap).nonzero()[0]
        if overlaps.image_ranks is not None:
            image_rank = overlaps.image_ranks[overlaps.predictions.image[rows]]
            rows = rows[image_rank.argsort(kind="stable")]
        labels = labels[rows]
        self._order = rows[_core.best_first(overlaps.predictions.score[rows], labels)]
        self._place = np.zeros(len(overlaps.rank), dtype=np.int64)
        self._place[self._order] = np.arange(len(rows))
        self._class_starts = first_positions(overlaps.classes.tally(labels))

    def peaks(self, counted: Bools, targets: Ints, matches: Sequence[_Matched]) -> Floats:
        """Return the precision at the first, second... hit of each class, for each of `matches`.

        There is a place for each of the `targets` of each class, which is 0 past its last hit.
        A prediction that matched nothing is false if it is `counted`.
        """
        is_counted = counted.take(self._order)
        counted_before = np.concatenate([[0], is_counted.cumsum()])
        first_target, peaks = first_positions(targets), np.zeros((len(matches), targets.sum()))
        for precision, (rows, hit_count) in zip(peaks, matches, strict=True):
            places = self._place.take(rows)
            hits, absorbed = np.sort(places[:hit_count]), places[hit_count:]
            absorbed = np.sort(absorbed.compress(is_counted.take(absorbed)))
            # How many count before each hit and each class. A hit does even if of another size.
            first_hit = hits.searchsorted(self._class_starts)
            from_outside = np.concatenate([[0], (~is_counted.take(hits)).cumsum()])
            between = np.bincount(hits.searchsorted(absorbed), minlength=len(hits) + 1)
            before_hit = counted_before.take(hits) + (from_outside - between.cumsum())[:-1]
            before_class = counted_before.take(self._class_starts) + from_outside.take(first_hit)
            before_class -= absorbed.searchsorted(self._class_starts)
            class_hits = run_lengths(first_hit, len(hits))
            true = np.arange(1, len(hits) + 1) - first_hit.repeat(class_hits)
            so_far = before_hit - (before_class - 1).repeat(class_hits)
            precision[true + (first_target - 1).repeat(class_hits)] = true / so_far
        return peaks


def _sampled(peaks: Floats, targets: Ints, levels: Floats) -> Floats:
    """Return the best precision at each recall level or more, `(C, T, levels)`.

    `peaks` has a row for each threshold. A class without targets gets -1.
    """
    curves = np.full((len(targets), len(peaks), len(levels)), -1.0)
    counts = targets[targets > 0, None]
    # The product may round either way, so the division decides how many hits reach a level.
    hits = np.floor(levels * counts)
    hits += hits / counts < levels
    places = first_positions(counts[:, 0])[:, None] + np.maximum(hits - 1, 0).astype(np.int64)
    best = np.maximum.reduceat(peaks, places.ravel(), axis=1)
    best = best.reshape(len(best), *places.shape).swapaxes(0, 1)
    curves[targets > 0] = np.maximum.accumulate(best[..., ::-1], axis=2)[..., ::-1]
    return curves


def _eleven_points(peaks: Floats, targets: Ints) -> Floats:
    # The toolkit's own levels. The fourth is 0.30000000000000004, which a recall of 3 in 10 misses.
    average: Floats = _sampled(peaks, targets, np.arange(0.0, 1.1, 0.1)).mean(axis=2)
    return average


def _area_under(peaks: Floats, targets: Ints) -> Floats:
    areas, ends = np.full((len(targets), len(peaks)), -1.0), targets.cumsum()
    for label in targets.nonzero()[0]:
        curve = peaks[:, ends[label] - targets[label] : ends[label]]
        areas[label] = np.maximum.accumulate(curve[:, ::-1], axis=1).mean(axis=1)
    return areas


# The record


class Rules(NamedTuple):
    """How predictions are matched, and how a curve becomes one number."""

    thresholds: Array
    offers: Callable[[Overlaps, Array], Offers]
    sizes: tuple[tuple[float, float], ...] = ()
    caps: tuple[int | None, ...] = (None,)  # rising
    average: Callable[[Floats, Ints], Floats] | None = None  # by default, COCO's 101 levels

    @property
    def cap(self) -> float:
        """How many predictions count for each image and class."""
        return self.caps[-1] or inf

    def precision(self, peaks: Floats, targets: Ints) -> tuple[Floats, Floats]:
        """Return the `(C, T)` AP and the `(C, T, 101)` curves; -1 for a class without targets."""
        curves = _sampled(peaks, targets, RECALL_LEVELS)
        return curves.mean(axis=2) if self.average is None else self.average(peaks, targets), curves


PROTOCOLS = {
    "coco": Rules(COCO_THRESHOLDS, by_score, COCO_SIZES, COCO_CAPS),
    "voc07": Rules(np.array([0.5]), by_best_target, average=_eleven_points),
    "voc12": Rules(np.array([0.5]), by_best_target, average=_area_under),
}


class Scores:
    """The record that every result is a view of. Size 0 is that of all objects.

    Everything is matched at once. Each figure is counted when a view asks for it.

    Args:
        overlaps: With no pair past the last cap.
        rules: How to match and average.
        target: What they measure.
        normalised: Whether coordinates are known to run from 0 to 1.

    Attributes:
        normalised: Whether areas are no pixels, so that no row is of any size.
        targets: `(S, C)`: how many count.
        has_curves: `(C,)`: the D classes that have any target, even one that does not count.
    """

    def __init__(
        self, overlaps: Overlaps, rules: Rules, target: MetricTarget, normalised: bool = False
    ) -> None:
        self.overlaps, self.rules, self.target = overlaps, rules, target
        classes, area, (i, j, _) = overlaps.classes, overlaps.targets.area, overlaps.pairs
        # Detections do not say their unit, but no set in pixels has only objects of about a pixel.
        self.normalised = normalised or bool(area.max(initial=0) <= 2 and (area % 1).any())
        sizes = [(inf, inf)] * len(rules.sizes) if self.normalised else rules.sizes
        self._buckets = [Bucket.of(overlaps, *areas) for areas in ((0, inf), *sizes)]
        self.targets = np.array(
            [classes.tally(classes.of_targets[b.targets]) for b in self._buckets]
        )
        self.has_curves = classes.tally(classes.of_targets) > 0
        offers = rules.offers(overlaps, rules.thresholds)
        self._matches = [
            [
                _Matched(i.take(taken), int(np.count_nonzero(bucket.targets.take(j.take(taken)))))
                for taken in _matches(overlaps, offers, bucket, rules.thresholds)
            ]
            for bucket in self._buckets
        ]

    def hits(self, size: int) -> Ints:
        """Return the `(K, C, T)` predictions within each cap that matched a target that counts."""
        (ids, labels, _), caps, counts = self.overlaps.classes, self.rules.caps, []
        for rows, hit_count in self._matches[size]:
            cell, rank = labels.take(rows[:hit_count]), self.overlaps.rank.take(rows[:hit_count])
            for cap in caps[:-1]:
                cell += (rank >= (cap or inf)) * len(ids)
            counts.append(np.bincount(cell, minlength=len(caps) * len(ids)))
        return np.stack(counts, axis=1).reshape(len(caps), len(ids), len(counts)).cumsum(axis=0)

    def false_positives(self, size: int) -> Ints:
        """Return the `(C, T)` predictions that count and matched nothing, whatever the cap."""
        classes, is_counted = self.overlaps.classes, self._buckets[size].predictions
        labels = classes.of_predictions
        matched = [classes.tally(labels[rows[is_counted[rows]]]) for rows, _ in self._matches[size]]
        return classes.tally(labels[is_counted])[:, None] - np.stack(matched, axis=1)

    def precision(self, size: int) -> tuple[Floats, Floats]:
        """Return the `(D, T)` AP and the `(D, T, 101)` curves; -1 where no target counts."""
        counted, targets = self._buckets[size].predictions, self.targets[size]
        peaks = self._ranking.peaks(counted, targets, self._matches[size])
        return self.rules.precision(peaks, targets[self.has_curves])

    @cached_property
    def _ranking(self) -> _Ranking:
        return _Ranking(self.overlaps, self.rules.cap, self.overlaps.classes.of_predictions)


# What became of each row. The kinds of error and their costs follow TIDE.

_VERDICTS = ("hit", "duplicate", "wrong class", "loose", "background", "ignored", "missed")
_HIT, _DUPLICATE, _WRONG_CLASS, _LOOSE, _BACKGROUND, _IGNORED, _MISSED = range(len(_VERDICTS))
# For a pair that is too far; near, of another class or its own; close enough, likewise.
_BY_PRECEDENCE = np.array([_BACKGROUND, _LOOSE, _LOOSE, _WRONG_CLASS, _DUPLICATE], np.int64)


class Verdicts:
    """A verdict on each prediction at one threshold, with the target that it rests on.

    The overlaps must have the pairs across classes too.
    """

    def __init__(self, overlaps: Overlaps, rules: Rules, threshold: float) -> None:
        self._overlaps, self._rules = overlaps, rules
        self._verdict = np.full(len(overlaps.rank), _BACKGROUND, np.int64)
        self._target = np.full(len(overlaps.rank), -1, np.int64)
        self._overlap = np.zeros(len(overlaps.rank))
        bucket, thresholds = Bucket.of(overlaps), np.array([threshold])
        (taken,) = _matches(overlaps, rules.offers(overlaps, thresholds), bucket, thresholds)
        matched = take_pairs(overlaps.pairs, taken)

        # A prediction without a match is judged by its closest pair of the highest precedence.
        i, j, overlap = overlaps.pairs
        precedence = (overlap >= LOOSE_FROM).astype(np.int8)
        precedence[overlap >= threshold] = 3
        precedence += overlaps.same_class() & (precedence > 0)
        precedence[overlaps.targets.crowd[j]] = 0
        places = _closest(overlaps.pairs, _is_greatest(precedence, i))
        self._judge(take_pairs(overlaps.pairs, places), _BY_PRECEDENCE[precedence[places]])
        self._verdict[overlaps.rank >= rules.cap] = _IGNORED
        self._judge(matched, np.where(bucket.targets[matched[1]], _HIT, _IGNORED))

        self._counts, self._is_missed = bucket.targets, bucket.targets.copy()
        self._is_missed[matched[1]] = False

    def _judge(self, pairs: Pairs, verdicts: Ints) -> None:
        i, j, overlap = pairs
        self._verdict[i], self._target[i], self._overlap[i] = verdicts, j, overlap

    def columns(self, keys: list[Any], rows: Ints, target_rows: Ints) -> dict[str, Array]:
        """Return the rows image by image: its predictions, then its missed targets.

        `rows` and `target_rows` are the number of each row within its image.
        """
        predictions, targets = self._overlaps.predictions, self._overlaps.targets
        missed, target_rows = self._is_missed.nonzero()[0], np.append(target_rows, -1)
        image = np.concatenate([predictions.image, targets.image[missed]])
        order = image.argsort(kind="stable")

        def column(of_predictions: Array, of_missed: Array | float) -> Array:
            rest = np.broadcast_to(of_missed, missed.shape)
            return np.concatenate([of_predictions, rest])[order]

        are_ints = all(type(key) is int and abs(key) < 2**63 for key in keys)
        return {
            "image": np.fromiter(keys, np.int64 if are_ints else object)[image[order]],
            "prediction": column(rows, -1),
            "target": column(target_rows[self._target], target_rows[missed]),
            "class_id": column(predictions.class_id, targets.class_id[missed]),
            "score": column(predictions.score, np.nan),
            "iou": column(self._overlap, 0.0),
            "verdict": np.array(_VERDICTS, dtype=object)[column(self._verdict, _MISSED)],
        }

    def best_threshold(self) -> tuple[float, float]:
        """Return the score from which predictions give the best F1, and that F1.

        Better predictions choose first, so dropping the worse ones changes no other verdict.
        """
        counted = (self._verdict != _IGNORED).nonzero()[0]
        if not len(counted):
            return 0.0, 0.0
        rising = counted[self._overlaps.predictions.score[counted].argsort()]
        scores, is_hit = self._overlaps.predictions.score[rising], self._verdict[rising] == _HIT
        cuts = run_starts(scores)
        hits = is_hit[::-1].cumsum()[::-1][cuts]
        f1 = 2 * hits / (len(scores) - cuts + np.count_nonzero(self._counts))
        return float(scores[cuts[f1.argmax()]]), float(f1.max())

    def error_costs(self) -> dict[str, float]:
        """Return the rise in mAP when each kind of error alone is mended.

        Mending changes no other verdict, so nothing is matched again.
        """
        overlaps, verdict, classes = self._overlaps, self._verdict, self._overlaps.classes
        is_hit, counted, targets = verdict == _HIT, verdict != _IGNORED, self._counts

        def mean_ap(ranking: _Ranking, counted: Bools, is_hit: Bools, targets: Bools) -> float:
            tally, hits = classes.tally(classes.of_targets[targets]), is_hit.nonzero()[0]
            peaks = ranking.peaks(counted, tally, [_Matched(hits, len(hits))])
            ap, _ = self._rules.precision(peaks, tally[tally > 0])
            return float(ap.mean()) if ap.size else 0.0

        mended, is_pointed_at = {}, np.zeros_like(targets)
        for kind in (_WRONG_CLASS, _LOOSE):
            rows = (verdict == kind).nonzero()[0]
            rows = rows[self._is_missed[self._target[rows]]]
            rows = rows[best_of_each(overlaps.predictions.score[rows], self._target[rows])]
            is_pointed_at[self._target[rows]] = True
            labels, hits = classes.of_predictions.copy(), is_hit.copy()
            labels[rows], hits[rows] = classes.of_targets[self._target[rows]], True
            ranking = _Ranking(overlaps, self._rules.cap, labels)
            mended[kind] = mean_ap(ranking, counted & (verdict != kind), hits, targets)
        ranking = _Ranking(overlaps, self._rules.cap, classes.of_predictions)
        for kind in (_DUPLICATE, _BACKGROUND):
            mended[kind] = mean_ap(ranking, counted & (verdict != kind), is_hit, targets)
        in_reach = targets & (is_pointed_at | ~self._is_missed)
        mended[_MISSED] = mean_ap(ranking, counted, is_hit, in_reach)
        now = mean_ap(ranking, counted, is_hit, targets)
        return {_VERDICTS[kind]: value - now for kind, value in mended.items()}
