"""Greedy matching of predictions to targets, by the rules of COCO, Pascal VOC and supervision.

Shapes are measured once, into `Overlaps`: flat columns and a sparse list of the pairs that overlap.
Each rule is then an order in which those pairs are offered, and a pair is taken if both its ends
are still free.

COCO: Lin et al., "Microsoft COCO: Common Objects in Context", 2014.
VOC: Everingham et al., "The Pascal Visual Object Classes (VOC) Challenge", 2010.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from geomkit import _core
from geomkit._arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    count_within_runs,
    first_positions,
    label_keys,
    run_starts,
)
from geomkit._checks import state
from geomkit._core import Divisor, Pairs, Shapes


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

    @classmethod
    def from_columns(cls, images: int, columns: dict[str, Array]) -> Overlaps:
        """Undo `columns`."""
        predictions = Predictions(*(columns[f"prediction {name}"] for name in Predictions._fields))
        targets = Targets(*(columns[f"target {name}"] for name in Targets._fields))
        pairs = columns["i"], columns["j"], columns["overlap"]
        return cls(images, predictions, targets, columns["rank"], pairs)

    def columns(self) -> dict[str, Array]:
        """Return every array by name. Stored reports hold these names, so they must stay."""
        return {
            **{f"prediction {name}": values for name, values in self.predictions._asdict().items()},
            **{f"target {name}": values for name, values in self.targets._asdict().items()},
            **dict(zip(("rank", "i", "j", "overlap"), (self.rank, *self.pairs), strict=True)),
        }

    def check(self) -> None:
        """Refuse damaged columns, inside `state.reading`."""
        predictions, targets, (i, j, overlap) = self.predictions, self.targets, self.pairs
        lengths = [len(self.rank)] * 4 + [len(targets.image)] * 5 + [len(self.rank)] + [len(i)] * 3
        kinds = _EMPTY.columns()
        for (name, values), length in zip(self.columns().items(), lengths, strict=True):
            is_column = values.shape == (length,) and values.dtype.kind == kinds[name].dtype.kind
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
        if len(labels) and labels.min() >= 0 and labels.max() < len(labels):  # no sort is needed
            occurs = np.bincount(labels) > 0
            ids, places = occurs.nonzero()[0], (occurs.cumsum() - 1).take(labels)
        else:
            ids, places = np.unique(labels, return_inverse=True)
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

    def within_classes(self) -> Overlaps:
        """Return the same rows with only the pairs that can match."""
        return replace(self, pairs=take_pairs(self.pairs, self.same_class().nonzero()[0]))


def _are_below(places: Ints, count: int) -> bool:
    return bool(((places >= 0) & (places < count)).all())


class Batch(NamedTuple):
    """Some images, ready to be measured. An area is NaN where the shape's own is to count."""

    images: int
    predictions: Predictions
    targets: Targets
    prediction_shapes: Shapes
    target_shapes: Shapes


def measure(batch: Batch, floor: float, cap: float, *, across_classes: bool) -> Overlaps:
    """Return the pairs of each image that overlap by `floor` or more.

    The overlap is the IoU or, with a crowd, the share of the prediction that lies in it.
    Predictions that rank past the `cap` have no pairs.
    """
    images, predictions, targets, a, b = batch
    keys = _image_and_class(predictions, targets)
    order = _core.best_first(predictions.score, keys[0])
    rank = np.empty_like(order)
    rank[order] = count_within_runs(keys[0].take(order))
    if across_classes:
        keys = [predictions.image, targets.image]
    pairs = _pairs(a.only(rank < cap), b, targets.crowd, floor, keys)
    return Overlaps(images, _with_areas(predictions, a), _with_areas(targets, b), rank, pairs)


def _image_and_class(predictions: Predictions, targets: Targets) -> list[Ints]:
    """Return, for the rows of each side, one number for their image and class together."""
    predicted, true = label_keys(predictions.class_id, targets.class_id)
    classes = max(predicted.max(initial=0), true.max(initial=0)) + 1
    return label_keys(predictions.image * classes + predicted, targets.image * classes + true)


def _pairs(a: Shapes, b: Shapes, crowd: Bools, floor: float, keys: Sequence[Ints]) -> Pairs:
    pairs = _core.pairs(a, b.only(~crowd), Divisor.UNION, floor, *keys)
    if not crowd.any():
        return pairs
    beside_a_crowd = np.isin(keys[0], keys[1][crowd])
    in_crowds = _core.pairs(a.only(beside_a_crowd), b.only(crowd), Divisor.FIRST, floor, *keys)
    i, j, overlap = map(np.concatenate, zip(pairs, in_crowds, strict=True))
    return take_pairs((i, j, overlap), (i * len(b) + j).argsort(kind="stable"))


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
    order: Ints  # the pairs that were offered, as places in `Overlaps.pairs`
    taken: Ints  # the places in `order` of the hits, then of the absorbed


class Matcher(NamedTuple):
    """A greedy rule: the order in which pairs are offered.

    Overlaps are rounded to the dtype of `thresholds` before they are ranked or compared.
    """

    overlaps: Overlaps
    thresholds: Array
    own_order: Ints  # for pairs with a bucket's own targets, which are all offered first
    other_order: Ints
    reusable: Bools  # the targets that absorb any number of predictions

    @classmethod
    def by_overlap(cls, overlaps: Overlaps, thresholds: Array) -> Matcher:
        """Match a bucket's own targets by falling overlap; the lower rows first among equals.

        The predictions that are left then choose among the other targets in turn.
        """
        i, _, overlap = overlaps.pairs
        overlap = overlap.astype(thresholds.dtype)
        in_turn = _core.best_first(overlap, overlaps.rank.take(i))
        crowd = overlaps.targets.crowd
        return cls(overlaps, thresholds, _core.best_first(overlap), in_turn, crowd)

    @classmethod
    def by_score(cls, overlaps: Overlaps, thresholds: Array, *, flagged: bool) -> Matcher:
        """Let each image's predictions of a class choose in turn, the best first, as COCO does.

        Each takes its best free target, the bucket's own first, and the later one among equals.
        Crowds and ignored targets take part only if `flagged`.
        """
        i, j, overlap = overlaps.pairs
        # A stable sort of the reversed pairs puts the later target first among equals.
        rank = overlaps.rank[i[::-1]]
        backwards = _core.best_first(overlap[::-1].astype(thresholds.dtype), rank)
        order = len(i) - 1 - backwards
        if not flagged:
            is_flagged = overlaps.targets.crowd | overlaps.targets.ignore
            order = order[~is_flagged.take(j.take(order))]
        return cls(overlaps, thresholds, order, order, overlaps.targets.crowd)

    @classmethod
    def by_best_target(cls, overlaps: Overlaps, thresholds: Array) -> Matcher:
        """Offer each prediction, the best first, only the target it overlaps most, as VOC does.

        That is the earlier one among equals. The overlap must be above the threshold.
        """
        i = overlaps.pairs[0]
        best = closest(overlaps.pairs)
        order = best.take(overlaps.rank.take(i.take(best)).argsort(kind="stable"))
        return cls(overlaps, np.nextafter(thresholds, 2), order, order, overlaps.targets.ignore)

    def matches(self, bucket: Bucket) -> Iterator[Matches]:
        """Yield the matches at each threshold."""
        is_own = bucket.targets.take(self.overlaps.pairs[1])
        own = self.own_order.compress(is_own.take(self.own_order))
        is_other = ~is_own & self._may_matter(bucket)
        order = np.concatenate([own, self.other_order.compress(is_other.take(self.other_order))])
        i, j, overlap = take_pairs(self.overlaps.pairs, order)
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
        i, j, _ = self.overlaps.pairs
        is_linked = bucket.predictions.take(i)
        same_prediction = i[1:] == i[:-1]
        is_linked[1:] |= same_prediction
        is_linked[:-1] |= same_prediction
        matters = np.zeros(len(bucket.targets), dtype=bool)
        matters[j.compress(is_linked)] = True
        return matters.take(j)
