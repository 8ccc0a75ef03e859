"""The one way into scoring: from what users pass, through `Batch`es of columns, to `Overlaps`.

Images arrive whole or bit by bit. `SetPair` takes two whole label sets, for `evaluate` and the
confusion matrix. A `Stream` takes a metric's updates and shards. Both read detections with
`Columns`, follow the same `Options`, and measure a bounded batch at a time.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from math import inf
from os import PathLike
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from geomkit import _checks
from geomkit._arrays import Ints, batches, expand, owners_of
from geomkit._checks import state
from geomkit._core import Shapes, TooManyPairsError
from geomkit._detections import fields
from geomkit._detections.columns import Columns
from geomkit._detections.fields import DetectionsLike
from geomkit._geometry import BY_TARGET
from geomkit._labels.table import LabelSet, from_detections
from geomkit._scoring import match
from geomkit._scoring.match import Batch, Overlaps, Predictions, Targets
from geomkit.config import ISCROWD_DATA_FIELD
from geomkit.labels import Labels
from geomkit.options import MetricTarget

Images: TypeAlias = DetectionsLike | Sequence[DetectionsLike]
ImageSet: TypeAlias = Mapping[Any, DetectionsLike] | Sequence[DetectionsLike]

# The shapes of only this many rows of a label set exist at once: some 20 MB of COCO's masks.
_SET_ROWS_PER_BATCH = 8_192
# A stream measures this many boxes or quads together, so that sorting stays in cache.
_STREAM_ROWS_PER_BATCH = 50_000
# A pair takes 24 bytes, and up to 60 while it is found and matched: 3 GB in all.
_MOST_PAIRS = 50_000_000
# A normalised corner may lie off the image, but not by the image's own size.
_LARGEST_NORMALISED = 2


class Options(NamedTuple):
    """What is read and measured."""

    target: MetricTarget
    floor: float  # the least overlap that can matter
    cap: float | None = None  # on the predictions for each image and class; inf if it was lifted
    across_classes: bool = False  # whether rows of different classes are measured too
    crowds: bool = True  # if not, a crowd is a target to ignore like any other
    # Whether a prediction's `data["area"]` gives its size, as in pycocotools and in supervision's
    # precision, recall and F1. Supervision's mAP and mAR take the area of its shape instead.
    prediction_areas: bool = False
    # Only for a stream:
    absent: int | None = None  # what a missing class or score stands for; None makes it an error
    class_agnostic: bool = False
    class_mapping: Mapping[int, int] | None = None


def _measure(batch: Batch, options: Options, held: int = 0) -> Overlaps:
    """Measure a batch, beside so many pairs that are `held` already."""
    if not options.crowds:
        crowd, ignore = batch.targets.crowd, batch.targets.ignore
        targets = batch.targets._replace(crowd=np.zeros_like(crowd), ignore=ignore | crowd)
        batch = batch._replace(targets=targets)
    cap, most = options.cap or inf, max(_MOST_PAIRS - held, 0)
    try:
        return match.measure(batch, options.floor, cap, most, across_classes=options.across_classes)
    except TooManyPairsError:
        advice = "" if options.cap is None else " Or set a lower cap in `max_detection_thresholds`."
        raise ValueError(
            f"More than {_MOST_PAIRS:,} pairs of a prediction and a target overlap, which is the "
            f"limit. Suppress duplicates first, as `with_nms` does, or drop low scores.{advice}"
        ) from None


def as_lists(predictions: object, targets: object) -> tuple[list[Any], list[Any]]:
    """Return `predictions` and `targets` as two equally long lists of detections."""
    lists = _as_list(predictions, "predictions"), _as_list(targets, "targets")
    _checks.same_length(len(lists[0]), "predictions", len(lists[1]), "targets")
    return lists


def _as_list(value: object, name: str) -> list[Any]:
    items = [value] if hasattr(value, "xyxy") else _checks.sequence(value, name, "`Detections`")
    for place, item in enumerate(items):
        fields.check_detections(item, f"{name}[{place}]")
    return items


class SetPair(NamedTuple):
    """Two whole label sets. Images are numbered as the targets' are."""

    predictions: LabelSet
    targets: LabelSet
    first: Ints  # for each image, where its rows begin in `predictions`
    counts: Ints  # and how many it has there
    sizes: Ints  # and its size there

    @classmethod
    def of(cls, predictions: object, targets: object) -> SetPair:
        """Check two mappings or two lists of detections, and find each image in both."""
        predicted, true = _label_sets(predictions, targets)
        places, counts = true.places, np.diff(predicted.offsets)
        image = np.array([places.get(key, -1) for key in predicted.keys], np.int64)
        if len(unknown := ((image < 0) & (counts > 0)).nonzero()[0]):
            example = f"Its keys are like {true.keys[0]!r}. " if true.keys else ""
            raise ValueError(
                f"`predictions` has rows on the image {predicted.keys[unknown[0]]!r}, which "
                f"`targets` lacks ({len(unknown):,} such images in all). {example}Use the same "
                "keys, and give an image without objects an empty entry in `targets`."
            )
        if len(unscored := np.isnan(predicted.confidence).nonzero()[0]):
            raise ValueError(
                f"`predictions[{predicted.keys[predicted.image[unscored[0]]]!r}]` has no "
                "`confidence`. Give each prediction a score, and check that predictions come first "
                "and targets second."
            )
        own = (image >= 0).nonzero()[0]
        each = np.zeros((len(true.keys), 4), np.int64)
        each[image[own]] = np.column_stack([predicted.offsets[:-1], counts, predicted.sizes])[own]
        return cls(predicted, true, each[:, 0], each[:, 1], each[:, 2:])

    @property
    def normalised(self) -> bool:
        """Whether coordinates run from 0 to 1."""
        return self.predictions.normalised or self.targets.normalised

    def class_names(self) -> dict[int, str]:
        """Return the name of each class of either side, if the sides agree. Digits are no name."""
        predicted, true = (
            {label: name for label, name in side.classes.items() if name != str(label)}
            for side in (self.predictions, self.targets)
        )
        id_of = {name: label for label, name in true.items()}
        for label, name in predicted.items():
            if true.get(label) != name and (label in true or name in id_of):
                other = label if label in true else id_of[name]
                raise ValueError(
                    f"`predictions` has {name!r} as class {label}, but `targets` has "
                    f"{true[other]!r} as class {other}. Read the predictions with `like=targets`, "
                    "or give both the same `classes`."
                )
        return self.predictions.classes | self.targets.classes | predicted | true

    def overlaps(self, options: Options) -> Overlaps:
        """Measure all images."""
        if BY_TARGET[options.target].has_canvas:
            self._require_same_canvases()
        parts, held = [], 0
        for images in batches(self.counts + np.diff(self.targets.offsets), _SET_ROWS_PER_BATCH):
            parts.append(_measure(self._batch(images, options), options, held))
            held += len(parts[-1].pairs[0])
        return match.join(parts)

    def _batch(self, images: slice, options: Options) -> Batch:
        predicted, true, counts = self.predictions, self.targets, self.counts[images]
        i = expand(self.first[images], counts)
        j = np.arange(true.offsets[images.start], true.offsets[images.stop])
        a, area = predicted.measured(options.target, i)
        b, target_area = true.measured(options.target, j)
        self._require_same_unit(a, b)
        area = area if options.prediction_areas else a.area
        target_image = true.image[j] - images.start
        return Batch(
            len(counts),
            Predictions(owners_of(counts), predicted.class_id[i], area, predicted.confidence[i]),
            Targets(target_image, true.class_id[j], target_area, true.iscrowd[j], true.ignore[j]),
            a,
            b,
        )

    def _require_same_canvases(self) -> None:
        ours, theirs = self.sizes, self.targets.sizes
        has_both = (self.counts > 0) & (np.diff(self.targets.offsets) > 0)
        differs = has_both & ours.all(axis=1) & theirs.all(axis=1) & (ours != theirs).any(axis=1)
        for image in differs.nonzero()[0][:1]:
            key = self.targets.keys[image]
            one, other = ((1, *sizes[image, ::-1].tolist()) for sizes in (ours, theirs))
            _checks.same_canvas(one, other, f"`predictions[{key!r}]` and `targets[{key!r}]`")

    def _require_same_unit(self, a: Shapes, b: Shapes) -> None:
        """Detections that were built by hand do not say their unit, so look at the coordinates."""
        sides = ("predictions", self.predictions, a), ("targets", self.targets, b)
        for name, side, shapes in sides if self.normalised else ():
            if not side.normalised and (shapes.xyxy > _LARGEST_NORMALISED).any():
                raise ValueError(
                    f"`{name}` is in pixels, but the other set has normalised coordinates. "
                    "Read that one with `resolution_wh`."
                )


def _label_sets(predictions: object, targets: object) -> list[LabelSet]:
    for name, side in (("predictions", predictions), ("targets", targets)):
        if isinstance(side, str | PathLike):
            raise TypeError(
                f"`{name}` is of type {type(side).__name__}. Read a file or folder first, with "
                "`read_coco`, `read_dota` or `read_yolo` from `geomkit.labels`."
            )
    if isinstance(predictions, Mapping) != isinstance(targets, Mapping):
        raise TypeError(
            f"`predictions` is of type {type(predictions).__name__}, but `targets` is of type "
            f"{type(targets).__name__}. Pass two mappings by image, such as `Labels`, or two lists."
        )
    if not isinstance(predictions, Mapping):
        predictions, targets = (dict(enumerate(side)) for side in as_lists(predictions, targets))
    return [
        side._table if isinstance(side, Labels) else from_detections(side, None, name)
        for name, side in (("predictions", predictions), ("targets", targets))
    ]


class DeferredError(NamedTuple):
    """What an image lacks. As in supervision, that is for `compute` to raise, not `update`."""

    image: int
    is_key_error: bool  # else a `ValueError`
    message: str


class _MissingError(ValueError):
    """Stops the reading of a batch. It leaves `_Update` with a `DeferredError` as its argument."""


def _in_image(image: int, message: object) -> str:
    return f"Image {image} of this metric: {message}"


class _Update(Columns):
    """One side of some images of an update. Errors give an image's number within its stream."""

    missing = _MissingError

    def __init__(self, images: list[DetectionsLike], name: str, run: slice, earlier: int) -> None:
        places = range(len(images))[run]
        super().__init__(images[run], [f"{name}[{k}]" for k in places] if images[1:2] else [name])
        self.first = earlier + run.start

    def failed(self, place: int, error: Exception) -> Exception:
        if isinstance(error, _MissingError):
            return _MissingError(DeferredError(self.first + place, False, str(error)))
        error.args = (_in_image(self.first + place, error),)
        return error

    def shapes(self, options: Options) -> Any:
        parts = self.geometry(BY_TARGET[options.target])
        return np.concatenate(parts) if _rows_per_batch(options) else parts[0]

    def classes(self, options: Options) -> Ints:
        if options.class_agnostic:
            ids = np.full(sum(self.counts), -1, np.int64)
        else:
            ids = self.class_ids(options.absent)
        if options.class_mapping is None:
            return ids
        try:
            return np.fromiter(map(options.class_mapping.__getitem__, ids.tolist()), np.int64)
        except KeyError as error:
            place = int(owners_of(self.counts)[ids == error.args[0]][0])
            message = f"`class_mapping` lacks class {error} of `{self.names[place]}`. Add it."
            raise _MissingError(DeferredError(self.first + place, True, message)) from None


class _Unprepared(NamedTuple):
    """A `Batch` whose shapes are checked but not prepared, so that it joins others cheaply."""

    images: int
    predictions: Predictions
    targets: Targets
    prediction_shapes: Any
    target_shapes: Any

    @classmethod
    def read(cls, predicted: _Update, true: _Update, options: Options) -> _Unprepared:
        """Copy what scoring needs. Masks and polygons stay the caller's, and so must not wait."""
        a, b = predicted.shapes(options), true.shapes(options)
        try:
            names = f"`{predicted.names[0]}` and `{true.names[0]}`"
            a, b = BY_TARGET[options.target].alike(a, b, names)
        except ValueError as error:
            raise predicted.failed(0, error) from None
        image = owners_of(predicted.counts)
        area = predicted.areas() if options.prediction_areas else np.full(len(image), np.nan)
        target_area, scores = true.areas(), predicted.scores
        predictions = Predictions(image, predicted.classes(options), area, scores(options.absent))
        classes, flags = true.classes(options), map(true.flags, (ISCROWD_DATA_FIELD, "ignore"))
        targets = Targets(owners_of(true.counts), classes, target_area, *flags)
        return cls(len(true.images), predictions, targets, a, b)

    @property
    def rows(self) -> int:
        return len(self.predictions.image) + len(self.targets.image)


def _measure_together(parts: Sequence[_Unprepared], options: Options) -> Overlaps:
    images, predictions, targets, *sides = zip(*parts, strict=True)
    prepare = BY_TARGET[options.target].prepare
    a, b = (prepare(np.concatenate(side) if side[1:] else side[0]) for side in sides)
    rows = match.join_rows(predictions, images), match.join_rows(targets, images)
    return _measure(Batch(sum(images), *rows, a, b), options)


def _rows_per_batch(options: Options) -> int:
    """Return 0 where the shapes of several images fit no one array, so that each goes alone."""
    return _STREAM_ROWS_PER_BATCH if BY_TARGET[options.target].row_shape else 0


def _runs(rows: list[int], options: Options) -> list[slice]:
    """Return the runs of parts that make a batch, given the rows of each part."""
    if len(rows) > 1 and (size := _rows_per_batch(options)):
        return list(batches(np.array(rows, np.int64), size))
    return [slice(place, place + 1) for place in range(len(rows))]


class Stream:
    """A metric's images, from any number of updates and shards.

    Small updates wait until they fill a batch, and so share the fixed cost of measuring.
    """

    def __init__(self) -> None:
        self.images = 0
        self.brought_ids: dict[int, Any] = {}  # by an image's number, as `ImageIds` explains
        self._measured: list[Overlaps] = []
        self._waiting: list[_Unprepared] = []  # their images follow the measured ones
        self._waiting_rows = 0
        self._deferred: DeferredError | None = None  # the first

    def add(
        self, predictions: list[DetectionsLike], targets: list[DetectionsLike], options: Options
    ) -> None:
        """Add equally long lists of images. If that fails, nothing is added."""
        rows = [len(a.xyxy) + len(b.xyxy) for a, b in zip(predictions, targets, strict=True)]
        deferred: list[DeferredError] = []

        def parts() -> Iterator[_Unprepared]:
            for run in _runs(rows, options):
                predicted = _Update(predictions, "predictions", run, self.images)
                true = _Update(targets, "targets", run, self.images)
                try:
                    yield _Unprepared.read(predicted, true, options)
                except _MissingError as error:
                    deferred.append(error.args[0])

        self._queue(parts(), options)
        self._deferred = self._deferred or next(iter(deferred), None)
        self.images += len(predictions)

    def merge(self, other: Stream, options: Options) -> None:
        """Add the images of `other`, which may be this stream."""
        waiting, rows = other._waiting, other._waiting_rows
        if other._measured:
            self._measured += [*self._measure_waiting(options), *other._measured]
            self._waiting, self._waiting_rows = [], 0
        self._waiting += waiting
        self._waiting_rows += rows
        if self._deferred is None and other._deferred is not None:
            self._deferred = other._deferred._replace(image=self.images + other._deferred.image)
        self.images += other.images

    def overlaps(self, options: Options) -> Overlaps:
        """Return all images, or raise for the first that lacked something."""
        if self._deferred is not None:
            image, is_key_error, message = self._deferred
            raise (KeyError if is_key_error else ValueError)(_in_image(image, message))
        return self._joined(options)

    def to_state(self, options: Options) -> dict[str, Any]:
        """Return arrays and built-in types only, for a pickle."""
        return {
            "images": self.images,
            "columns": self._joined(options).columns(),
            "deferred": self._deferred and tuple(self._deferred),
            "brought_ids": self.brought_ids,
        }

    @classmethod
    def from_state(cls, stored: dict[str, Any]) -> Stream:
        """Undo `to_state`, inside `state.reading`."""
        stream = cls()
        stream.images, stream.brought_ids = stored["images"], dict(stored["brought_ids"])
        state.require(type(stream.images) is int and stream.images >= 0, "images")
        state.require(
            all(0 <= image < stream.images for image in stream.brought_ids), "brought_ids"
        )
        stream._measured = [Overlaps.from_columns(stream.images, stored["columns"])]
        stream._measured[0].check()
        if stored["deferred"] is not None:
            image, is_key_error, message = stored["deferred"]
            stream._deferred = DeferredError(int(image), bool(is_key_error), str(message))
        return stream

    def _joined(self, options: Options) -> Overlaps:
        return match.join([*self._measured, *self._measure_waiting(options)])

    def _measure_waiting(self, options: Options) -> list[Overlaps]:
        runs = _runs([part.rows for part in self._waiting], options)
        return [_measure_together(self._waiting[run], options) for run in runs]

    def _queue(self, parts: Iterable[_Unprepared], options: Options) -> None:
        """Measure whenever a batch is full. Nothing changes until the last part has been read."""
        measured: list[Overlaps] = []
        fresh: list[_Unprepared] = []
        older, rows = self._waiting, self._waiting_rows
        for part in parts:
            fresh.append(part)
            rows += part.rows
            if rows >= _rows_per_batch(options):
                measured.append(_measure_together(older + fresh, options))
                older, fresh, rows = [], [], 0
        older += fresh
        self._measured += measured
        self._waiting, self._waiting_rows = older, rows


class ImageIds:
    """The ids by which mAP orders a stream's images.

    Images take the `given` ids in turn, except those that brought their own from a shard.
    """

    def __init__(self, image_indices: object) -> None:
        given = _checks.sequence(image_indices, "image_indices", "image ids")
        self.given = [item.item() if isinstance(item, np.generic) else item for item in given]
        _rising(self.given)

    def bring(self, stream: Stream, other: ImageIds, shard: Stream) -> None:
        """Note the ids of a shard that is about to join `stream`."""
        # Shards hold either the ids of their own images, or all the same full list.
        is_shared = other.given == self.given
        brought = shard.brought_ids if is_shared else dict(enumerate(other._of(shard)))
        stream.brought_ids |= {stream.images + image: item for image, item in brought.items()}

    def ranks(self, stream: Stream) -> Ints:
        """Return the place of each image when they are sorted by id."""
        ids = self._of(stream)
        order = _rising(ids)
        for one, other in pairwise(order):
            if not ids[one] < ids[other]:
                raise ValueError(
                    f"`image_indices` gives images {one} and {other} the ids {ids[one]!r} and "
                    f"{ids[other]!r}. Give each image an id of its own, or pass None."
                )
        return np.argsort(order)

    def _of(self, stream: Stream) -> list[Any]:
        brought, given = stream.brought_ids, iter(self.given)
        if (needed := stream.images - len(brought)) > len(self.given):
            raise ValueError(
                f"`image_indices` has {len(self.given)} ids for {needed} images. "
                "Give each image an id of its own, or pass None."
            )
        return [brought[k] if k in brought else next(given) for k in range(stream.images)]


def _rising(ids: list[Any]) -> list[int]:
    try:
        return sorted(range(len(ids)), key=ids.__getitem__)
    except (TypeError, ValueError):
        kinds = " and ".join(sorted({type(item).__name__ for item in ids}))
        raise TypeError(
            f"`image_indices` holds {kinds}, which cannot be put in order. "
            "Pass a flat list of ints, or one of strings."
        ) from None
