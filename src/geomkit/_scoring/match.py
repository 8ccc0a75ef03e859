"""Greedy matching of predictions to targets, by the rules of COCO, Pascal VOC and supervision.

Shapes are measured once, into `Overlaps`: flat columns and a sparse list of the pairs that overlap.
Each rule is then an order in which those pairs are offered, and a pair is taken if both its ends
are still free.

COCO: Lin et al., "Microsoft COCO: Common Objects in Context", 2014.
VOC: Everingham et al., "The Pascal Visual Object Classes (VOC) Challenge", 2010.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from geomkit import _core
from geomkit._arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    batches,
    count_within_runs,
    distinct_ids,
    expand,
    first_positions,
    label_keys,
    run_lengths,
    run_starts,
)
from geomkit._checks import state
from geomkit._core import Divisor, Pairs, Shapes

# Pairs are sorted and offered this many at a time, so that a pile of shapes takes little more
# memory than its list of pairs. It affects speed and memory, never a result.
_PAIRS_AT_ONCE = 2**17
_OPTIONAL = ("image_ranks", "prediction_rows", "target_rows")  # columns of `Overlaps`


class Predictions(NamedTuple):
    """One entry for each prediction."""

    image: Ints  # from 0
    class_id: Ints
    area: Floats
    score: Floats


class Targets(NamedTuple):
    """One entry for each target."""

    image: Ints
    class_id: Ints
    area: Floats
    crowd: Bools
    ignore: Bools


class Classes(NamedTuple):
    """The class ids that occur, and the place of each row's among them."""

    ids: Ints  # rising
    of_predictions: Ints
    of_targets: Ints

    def tally(self, places: Ints) -> Ints:
        """Return how often each class is among `places`."""
        return np.bincount(places, minlength=len(self.ids))

    def narrow_ids(self, wanted: Array) -> Array:
        """Return `ids[wanted]`, as int32 if they fit, which is what supervision gives."""
        ids: Array = self.ids[wanted]
        narrow = ids.astype(np.int32)
        return narrow if (narrow == ids).all() else ids


class Bucket(NamedTuple):
    """The rows that count within one range of areas."""

    predictions: Bools
    targets: Bools


@dataclass(eq=False)
class Overlaps:
    """Predictions and targets, image after image, with the pairs that overlap.

    Its arrays are never written to.
    """

    images: int
    predictions: Predictions
    targets: Targets
    rank: Ints  # of each prediction, by falling score within its image and class, from 0
    pairs: Pairs  # (prediction, target, overlap), sorted by prediction and then by target
    image_ranks: Ints | None = None  # each image's place when scores tie, if not its number
    # The number of each row within its image, if some rows were left out.
    prediction_rows: Ints | None = None
    target_rows: Ints | None = None

    @classmethod
    def from_columns(cls, images: int, columns: dict[str, Array]) -> Overlaps:
        """Undo `columns`."""
        predictions = Predictions(*(columns[f"prediction {name}"] for name in Predictions._fields))
        targets = Targets(*(columns[f"target {name}"] for name in Targets._fields))
        pairs = columns["i"], columns["j"], columns["overlap"]
        return cls(
            images, predictions, targets, columns["rank"], pairs, *map(columns.get, _OPTIONAL)
        )

    def columns(self) -> dict[str, Array]:
        """Return every array by name. Stored reports hold these names, so they must stay."""
        return {
            **{f"prediction {name}": values for name, values in self.predictions._asdict().items()},
            **{f"target {name}": values for name, values in self.targets._asdict().items()},
            **dict(zip(("rank", "i", "j", "overlap"), (self.rank, *self.pairs), strict=True)),
            **{name: getattr(self, name) for name in _OPTIONAL if getattr(self, name) is not None},
        }

    def check(self) -> None:
        """Refuse damaged columns, inside `state.reading`."""
        predictions, targets, (i, j, overlap) = self.predictions, self.targets, self.pairs
        lengths = dict.fromkeys(("prediction", "rank"), len(self.rank))
        lengths |= {"target": len(targets.image), "image": self.images}
        kinds = _EMPTY.columns()
        for name, values in self.columns().items():
            length = lengths.get(name.replace("_", " ").split()[0], len(i))
            is_column = (
                values.shape == (length,) and values.dtype.kind == kinds.get(name, _INTS).dtype.kind
            )
            state.require(is_column and np.isfinite(values).all(), name)
        for image in (predictions.image, targets.image):
            state.require(_are_below(image, self.images) and (np.diff(image) >= 0).all(), "image")
        state.require(_are_below(self.rank, len(self.rank)), "rank")
        state.require(_are_below(i, len(self.rank)) and _are_below(j, len(targets.image)), "pairs")
        state.require((predictions.image.take(i) == targets.image.take(j)).all(), "pairs")
        state.require((np.diff(i * len(targets.image) + j) > 0).all(), "pairs")
        state.require(((overlap > 0) & (overlap <= 1)).all(), "overlap")

    @cached_property
    def classes(self) -> Classes:
        """The classes of both sides."""
        labels = np.concatenate([self.predictions.class_id, self.targets.class_id])
        ids, places = distinct_ids(labels)
        return Classes(ids, *np.split(places, [len(self.rank)]))

    def bucket(self, low: float, high: float) -> Bucket:
        """Return the rows with an area from `low` to `high`, both included."""
        predictions, targets = (
            (low <= side.area) & (side.area <= high) for side in (self.predictions, self.targets)
        )
        return Bucket(predictions, targets & ~self.targets.crowd & ~self.targets.ignore)

    def same_class(self) -> Bools:
        """Return which pairs are of one class."""
        i, j, _ = self.pairs
        same: Bools = self.predictions.class_id.take(i) == self.targets.class_id.take(j)
        return same


def _are_below(places: Ints, count: int) -> bool:
    return bool(((places >= 0) & (places < count)).all())


class Batch(NamedTuple):
    """Some images, ready to be measured. An area is NaN where the shape's own is to count."""

    images: int
    predictions: Predictions
    targets: Targets
    prediction_shapes: Shapes
    target_shapes: Shapes


def measure(batch: Batch, floor: float, cap: float, most: int, *, across_classes: bool) -> Overlaps:
    """Return the pairs of each image that overlap by `floor` or more.

    The overlap is the IoU or, with a crowd, the share of the prediction that lies in it.
    Predictions that rank past the `cap` have no pairs.

    Raises:
        TooManyPairsError: For more than `most`.
    """
    images, predictions, targets, a, b = batch
    keys = _image_and_class(predictions, targets)
    order = _core.best_first(predictions.score, keys[0])
    rank = np.empty_like(order)
    rank[order] = count_within_runs(keys[0].take(order))
    if across_classes:
        keys = [predictions.image, targets.image]
    a_capped, crowd = a.only(rank < cap), targets.crowd
    pairs = _core.pairs(a_capped, b.only(~crowd), Divisor.UNION, floor, *keys, most=most)
    if crowd.any():
        has_crowd = np.bincount(targets.image[crowd], minlength=images) > 0
        beside = a_capped.only(has_crowd.take(predictions.image))
        left = max(most - len(pairs[0]), 0)
        in_crowds = _core.pairs(beside, b.only(crowd), Divisor.FIRST, floor, *keys, most=left)
        places = (pairs[0] * len(b) + pairs[1]).searchsorted(in_crowds[0] * len(b) + in_crowds[1])
        merged: list[Array] = [
            np.insert(old, places, new) for old, new in zip(pairs, in_crowds, strict=True)
        ]
        pairs = merged[0], merged[1], merged[2]
    return Overlaps(images, _with_areas(predictions, a), _with_areas(targets, b), rank, pairs)


def _image_and_class(predictions: Predictions, targets: Targets) -> list[Ints]:
    """Return, for the rows of each side, one number for their image and class together."""
    predicted, true = label_keys(predictions.class_id, targets.class_id)
    classes = max(predicted.max(initial=0), true.max(initial=0)) + 1
    first, second = (rows.image.astype(np.int64) * classes for rows in (predictions, targets))
    return label_keys(first + predicted, second + true)


_Rows = TypeVar("_Rows", Predictions, Targets)


def _with_areas(rows: _Rows, shapes: Shapes) -> _Rows:
    return rows._replace(area=np.where(np.isnan(rows.area), shapes.area, rows.area))


def join_rows(parts: Sequence[_Rows], images: Sequence[int]) -> _Rows:
    """Return the rows of parts that have so many `images` each, with images numbered through."""
    rows = type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))
    rows.image[:] += _shifts(images, [len(part.image) for part in parts])
    return rows


def _shifts(sizes: Sequence[int], repeats: Sequence[int]) -> Ints:
    return first_positions(np.array(sizes, np.int64)).repeat(repeats)


_INTS, _FLOATS, _BOOLS = (np.empty(0, dtype) for dtype in (np.int64, np.float64, bool))
_EMPTY = Overlaps(
    images=0,
    predictions=Predictions(_INTS, _INTS, _FLOATS, _FLOATS),
    targets=Targets(_INTS, _INTS, _FLOATS, _BOOLS, _BOOLS),
    rank=_INTS,
    pairs=(_INTS, _INTS, _FLOATS),
)


def join(parts: Sequence[Overlaps]) -> Overlaps:
    """Return the images of all parts, in their order."""
    if len(parts) < 2:
        return parts[0] if parts else _EMPTY
    images, pairs = [part.images for part in parts], [len(part.pairs[0]) for part in parts]
    i, j, overlap = map(np.concatenate, zip(*(part.pairs for part in parts), strict=True))
    i += _shifts([len(part.rank) for part in parts], pairs)
    j += _shifts([len(part.targets.image) for part in parts], pairs)
    return Overlaps(
        sum(images),
        join_rows([part.predictions for part in parts], images),
        join_rows([part.targets for part in parts], images),
        np.concatenate([part.rank for part in parts]),
        (i, j, overlap),
    )


def take_pairs(pairs: tuple[Array, Array, Array], places: Ints) -> Pairs:
    """Return the pairs at these places."""
    i, j, overlap = pairs
    return i.take(places), j.take(places), overlap.take(places)


def closest(pairs: Pairs, chosen: Bools) -> Ints:
    """Return the place of each prediction's best pair among the `chosen`; the first of equals."""
    i, _, overlap = pairs
    places = is_greatest(np.where(chosen, overlap, 0), i).nonzero()[0]
    return places.take(run_starts(i.take(places)))


def best_of_each(scores: Array, key: Ints) -> Ints:
    """Return the row with the highest score for each key, by rising key; the first of equals."""
    order = _core.best_first(scores, key)
    return order.take(run_starts(key.take(order)))


def is_greatest(values: Array, owners: Ints) -> Bools:
    """Return which values are above 0 and the greatest in their run of equal `owners`."""
    starts = run_starts(owners)
    greatest = np.maximum.reduceat(values, starts).repeat(run_lengths(starts, len(values)))
    result: Bools = (values == greatest) & (values > 0)
    return result


class Matches(NamedTuple):
    """The predictions that matched a target, at one threshold.

    One that is outside the bucket and no hit counts for nothing, and may be left out.
    """

    hits: Ints  # matched a target that counts
    absorbed: Ints  # matched a crowd, an ignored target or one of another size
    pairs: Ints  # the places in `Overlaps.pairs` of the hits, then of the absorbed


class Matcher:
    """A greedy rule: the order in which the pairs of one class are offered.

    Overlaps are rounded to the dtype of `thresholds` before they are ranked or compared.

    Args:
        overlaps: What is matched.
        thresholds: The least overlap of a match, for each round of matching.
        own_order: Of the pairs with a bucket's own targets, which are all offered first.
        other_order: Of the pairs with other targets. Each order may list the other's pairs too.
        reusable: The targets that absorb any number of predictions.
    """

    def __init__(
        self,
        overlaps: Overlaps,
        thresholds: Array,
        own_order: Ints,
        other_order: Ints,
        reusable: Bools,
    ) -> None:
        self.thresholds, self._overlaps, self._reusable = thresholds, overlaps, reusable
        self._own_order, self._other_order = own_order, other_order
        pairs_of = np.bincount(overlaps.pairs[0].take(own_order), minlength=len(overlaps.rank))
        self._has_a_choice = pairs_of > 1

    @classmethod
    def by_overlap(cls, overlaps: Overlaps, thresholds: Array) -> Matcher:
        """Match a bucket's own targets by falling overlap; the lower rows first among equals.

        The predictions that are left then choose among the other targets in turn. This rule is
        for overlaps that were measured within classes.
        """
        overlap = overlaps.pairs[2]
        falling = _core.best_first(overlap.astype(thresholds.dtype))
        in_turn = _in_turn(overlaps, np.arange(len(overlap)), thresholds, later_first=False)
        return cls(overlaps, thresholds, falling, in_turn, overlaps.targets.crowd)

    @classmethod
    def by_score(cls, overlaps: Overlaps, thresholds: Array, *, flagged: bool) -> Matcher:
        """Let each image's predictions of a class choose in turn, the best first, as COCO does.

        Each takes its best free target, the bucket's own first, and the later one among equals.
        Crowds and ignored targets take part only if `flagged`.
        """
        (_, j, overlap), targets = overlaps.pairs, overlaps.targets
        eligible = overlaps.same_class()
        eligible &= overlap.astype(thresholds.dtype, copy=False) >= thresholds.min()
        if not flagged:
            eligible &= ~(targets.crowd | targets.ignore).take(j)
        order = _in_turn(overlaps, eligible.nonzero()[0], thresholds, later_first=True)
        return cls(overlaps, thresholds, order, order, targets.crowd)

    @classmethod
    def by_best_target(cls, overlaps: Overlaps, thresholds: Array) -> Matcher:
        """Offer each prediction, the best first, only the target it overlaps most, as VOC does.

        That is the earlier one among equals. The overlap must be above the threshold.
        """
        best = closest(overlaps.pairs, overlaps.same_class())
        order = _in_turn(overlaps, best, thresholds, later_first=False)
        return cls(overlaps, np.nextafter(thresholds, 2), order, order, overlaps.targets.ignore)

    def matches(self, bucket: Bucket) -> list[Matches]:
        """Return the matches at each threshold."""
        pairs, above_zero = self._overlaps.pairs, np.finfo(self.thresholds.dtype).smallest_subnormal
        order = self._order(bucket)
        taken = [_INTS] * len(self.thresholds)
        for start in range(0, len(order), _PAIRS_AT_ONCE):
            places = order[start : start + _PAIRS_AT_ONCE]
            i, j, overlap = take_pairs(pairs, places)
            overlap = overlap.astype(self.thresholds.dtype, copy=False)
            # A target that is never used up stands in each of its pairs as a new one.
            ends = np.where(self._reusable.take(j), len(bucket.targets) + np.arange(len(j)), j)
            for step, threshold in enumerate(np.maximum(self.thresholds, above_zero)):
                is_open = overlap >= threshold
                if start:
                    is_open &= self._are_free(i, j, taken[step])
                offered = is_open.nonzero()[0]
                accepted = offered.compress(_core.assign(i.take(offered), ends.take(offered)))
                taken[step] = np.concatenate([taken[step], places.take(accepted)])

        def split(places: Ints) -> Matches:
            matched = pairs[0].take(places)
            hits = np.count_nonzero(bucket.targets.take(pairs[1].take(places)))
            return Matches(matched[:hits], matched[hits:], places)

        return list(map(split, taken))

    def _order(self, bucket: Bucket) -> Ints:
        """Return the pairs with the bucket's own targets, and then the others that may matter.

        Another target cannot, if all its predictions are outside the bucket and have no other
        choice. Leaving those out nearly halves the work for the three sizes.
        """
        (i, j, _), own, other = self._overlaps.pairs, self._own_order, self._other_order
        is_linked = (bucket.predictions | self._has_a_choice).take(i.take(other))
        matters = np.zeros(len(bucket.targets), dtype=bool)
        matters[j.take(other.compress(is_linked))] = True
        is_other = (matters & ~bucket.targets).take(j.take(other))
        is_own = bucket.targets.take(j.take(own))
        return np.concatenate([own.compress(is_own), other.compress(is_other)])

    def _are_free(self, i: Ints, j: Ints, taken: Ints) -> Bools:
        """Return which of the pairs `(i, j)` have both ends free, after those `taken`."""
        used_i, used_j = np.zeros_like(self._has_a_choice), np.zeros_like(self._reusable)
        used_i[self._overlaps.pairs[0].take(taken)] = True
        used_j[self._overlaps.pairs[1].take(taken)] = True
        return ~(used_i.take(i) | (used_j & ~self._reusable).take(j))


def _in_turn(overlaps: Overlaps, places: Ints, thresholds: Array, *, later_first: bool) -> Ints:
    """Return these pairs by their prediction's rank, then by falling overlap, then by target."""
    i, _, overlap = overlaps.pairs
    order, done = np.empty_like(places), 0
    for run in _runs_by_rank(overlaps, places):
        some = run[::-1] if later_first else run
        rounded, rank = (
            overlap.take(some).astype(thresholds.dtype),
            overlaps.rank.take(i.take(some)),
        )
        order[done : done + len(some)] = some.take(_core.best_first(rounded, rank))
        done += len(some)
    return order


def _runs_by_rank(overlaps: Overlaps, places: Ints) -> Iterator[Ints]:
    """Yield the pairs of a few whole predictions at a time, the better ranks first."""
    if len(places) <= _PAIRS_AT_ONCE:
        yield places
        return
    starts = run_starts(overlaps.pairs[0].take(places))
    turn = overlaps.rank.take(overlaps.pairs[0].take(places.take(starts))).argsort(kind="stable")
    starts, counts = starts.take(turn), run_lengths(starts, len(places)).take(turn)
    for run in batches(counts, _PAIRS_AT_ONCE):
        yield places.take(expand(starts[run], counts[run]))
