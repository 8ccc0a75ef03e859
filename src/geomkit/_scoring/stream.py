"""A metric's images, which arrive in any number of updates and shards, on their way to `ingest`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from geomkit import _checks
from geomkit._arrays import Floats, Ints, batches, owners_of
from geomkit._checks import state
from geomkit._detections.columns import Columns
from geomkit._detections.fields import DetectionsLike
from geomkit._geometry import BY_TARGET
from geomkit._scoring import match
from geomkit._scoring.ingest import Options, agreed_names, measure
from geomkit._scoring.match import Batch, Overlaps, Predictions, Targets
from geomkit.config import AREA_DATA_FIELD, CLASS_NAME_DATA_FIELD, ISCROWD_DATA_FIELD

# This many boxes or quads are measured together, so that sorting stays in cache.
_ROWS_PER_BATCH = 50_000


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
    return measure(Batch(sum(images), *rows, a, b), options)


def _rows_per_batch(options: Options) -> int:
    """Return 0 where the shapes of several images fit no one array, so that each goes alone."""
    return _ROWS_PER_BATCH if BY_TARGET[options.target].row_shape else 0


def _runs(rows: list[int], options: Options) -> list[slice]:
    """Return the runs of parts that make a batch, given the rows of each part."""
    if len(rows) > 1 and (size := _rows_per_batch(options)):
        return list(batches(np.array(rows, np.int64), size))
    return [slice(place, place + 1) for place in range(len(rows))]


@dataclass
class ReportNotes:
    """What only a report needs of a stream's images. A fault here must not stop `compute`."""

    areas: dict[int, Floats]  # the predictions' `data["area"]`, by image
    names: list[dict[int, str]]  # of predictions and of targets
    fault: tuple[int, str] | None  # the first, and its image

    def add(self, first: int, sides: Sequence[list[DetectionsLike]], options: Options) -> None:
        """Note the predictions and targets of the images from number `first`."""
        keeps_classes = not options.class_agnostic and options.class_mapping is None
        for number, both in enumerate(zip(*sides, strict=True), first):
            try:
                if AREA_DATA_FIELD in both[0].data:
                    self.areas[number] = Columns(both[:1], ["predictions"]).areas()
                for image, names in zip(both, self.names, strict=True):
                    if keeps_classes and CLASS_NAME_DATA_FIELD in image.data:
                        names |= Columns([image], [""]).class_names()
            except (TypeError, ValueError) as error:
                self.fault = self.fault or (number, str(error))

    def merge(self, first: int, other: ReportNotes) -> None:
        """Add the notes of a shard, whose first image gets the number `first`."""
        self.areas |= {first + number: areas for number, areas in other.areas.items()}
        self.names = [ours | theirs for ours, theirs in zip(self.names, other.names, strict=True)]
        self.fault = self.fault or (other.fault and (first + other.fault[0], other.fault[1]))

    def applied(self, overlaps: Overlaps) -> tuple[Overlaps, dict[int, str]]:
        """Return the overlaps as `evaluate` would have read them, and the names of the classes."""
        if self.fault is not None:
            raise ValueError(_in_image(*self.fault))
        predictions = overlaps.predictions._replace(area=overlaps.predictions.area.copy())
        if self.areas:
            is_stated = np.isin(predictions.image, list(self.areas))
            predictions.area[is_stated] = np.concatenate([a for _, a in sorted(self.areas.items())])
        return replace(overlaps, predictions=predictions), agreed_names(*self.names)


class Stream:
    """A metric's images, from any number of updates and shards.

    Small updates wait until they fill a batch, and so share the fixed cost of measuring.
    """

    def __init__(self) -> None:
        self.images = 0
        self.brought_ids: dict[int, Any] = {}  # by an image's number, as `ImageIds` explains
        self.notes = ReportNotes({}, [{}, {}], None)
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
        if options.for_report:
            self.notes.add(self.images, (predictions, targets), options)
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
        self.notes.merge(self.images, other.notes)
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
            "notes": vars(self.notes),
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
        stream.notes.merge(0, ReportNotes(**stored["notes"]))
        rows = np.bincount(stream._measured[0].predictions.image, minlength=stream.images)
        are_whole = (areas.shape == (rows[image],) for image, areas in stream.notes.areas.items())
        state.require(stored["deferred"] or all(are_whole), "notes")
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
        brought = shard.brought_ids if is_shared else dict(enumerate(other.of(shard)))
        stream.brought_ids |= {stream.images + image: item for image, item in brought.items()}

    def ranks(self, stream: Stream) -> Ints:
        """Return the place of each image when they are sorted by id."""
        ids = self.of(stream)
        order = _rising(ids)
        for one, other in pairwise(order):
            if not ids[one] < ids[other]:
                raise ValueError(
                    f"`image_indices` gives images {one} and {other} the ids {ids[one]!r} and "
                    f"{ids[other]!r}. Give each image an id of its own, or pass None."
                )
        return np.argsort(order)

    def of(self, stream: Stream) -> list[Any]:
        """Return the id of each image."""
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
