"""The one way into scoring: from what users pass, through `Batch`es of columns, to `Overlaps`.

Images arrive whole or bit by bit. `SetPair` takes two whole label sets, for `evaluate` and the
confusion matrix. `stream.Stream` takes a metric's updates and shards. Both read detections with
`Columns`, and hand a bounded batch at a time to `measure`, under the same `Options`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf
from os import PathLike
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from geomkit import _checks
from geomkit._arrays import Ints, batches, expand, offsets_of, owners_of
from geomkit._core import Shapes, TooManyPairsError
from geomkit._detections import fields
from geomkit._detections.fields import DetectionsLike
from geomkit._formats.table import LabelSet, from_detections
from geomkit._geometry import BOXES, BY_TARGET
from geomkit._scoring import match
from geomkit._scoring.match import Batch, Overlaps, Predictions, Targets
from geomkit.labels import Labels
from geomkit.options import MetricTarget

Images: TypeAlias = DetectionsLike | Sequence[DetectionsLike]
ImageSet: TypeAlias = Mapping[Any, DetectionsLike] | Sequence[DetectionsLike]

# The shapes of only this many rows of a label set exist at once: some 20 MB of COCO's masks.
_ROWS_PER_BATCH = 8_192
_SAMPLE_ROWS = 8_192  # on which `mismatch` tries other coordinates
# A pair takes 24 bytes, and up to 60 while it is found and matched: 3 GB in all.
_MOST_PAIRS = 50_000_000
# A normalised corner may lie off the image, but not by the image's own size.
LARGEST_NORMALISED = 2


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
    count_ignored: bool = False  # whether a target's `data["ignore"]` is disregarded
    inclusive: bool = False  # whether a box includes its right and bottom pixels
    # Only for a stream:
    absent: int | None = None  # what a missing class or score stands for; None makes it an error
    for_report: bool = False  # whether what only a report needs is noted too
    class_agnostic: bool = False
    class_mapping: Mapping[int, int] | None = None


def measure(batch: Batch, options: Options, held: int = 0) -> Overlaps:
    """Measure a batch, beside so many pairs that are `held` already."""
    crowd, ignore = batch.targets.crowd, batch.targets.ignore & (not options.count_ignored)
    if not options.crowds:
        crowd, ignore = np.zeros_like(crowd), ignore | crowd
    batch = batch._replace(targets=batch.targets._replace(crowd=crowd, ignore=ignore))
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


def agreed_names(of_predictions: dict[int, str], of_targets: dict[int, str]) -> dict[int, str]:
    """Return the names of both sides, or raise a `ValueError` if they clash. Digits are no name."""
    predicted, true = (
        {label: name for label, name in side.items() if name != str(label)}
        for side in (of_predictions, of_targets)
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
    return of_predictions | of_targets | predicted | true


class _Selection(NamedTuple):
    """The rows of a label set that are scored, in the order of the targets' images."""

    labels: LabelSet
    rows: Ints
    counts: Ints  # for each image
    offsets: Ints

    @classmethod
    def of(cls, labels: LabelSet, first: Ints, counts: Ints, target: MetricTarget) -> _Selection:
        """Take so many rows from each `first`. A set that skips faults may lack some shapes."""
        rows = expand(first, counts)
        if labels.skips:
            has_shape = labels.has(target).take(rows)
            rows = rows.compress(has_shape)
            counts = np.bincount(owners_of(counts).compress(has_shape), minlength=len(counts))
        return cls(labels, rows, counts, offsets_of(counts))

    @property
    def left_out(self) -> int:
        return len(self.labels.class_id) - len(self.rows)

    def on(self, images: slice) -> tuple[Ints, Ints]:
        """Return the rows on these images, and the place of each one's image among them."""
        rows = self.rows[self.offsets[images.start] : self.offsets[images.stop]]
        return rows, owners_of(self.counts[images])

    def within_images(self) -> Ints | None:
        """Return the number of each row within its image, unless counting them gives that."""
        labels = self.labels
        return self.rows - labels.offsets.take(labels.image[self.rows]) if self.left_out else None


class SetPair(NamedTuple):
    """Two whole label sets. Images are numbered as the targets' are."""

    predictions: LabelSet
    targets: LabelSet
    selections: tuple[_Selection, _Selection]
    sizes: Ints  # of each image, in `predictions`

    @classmethod
    def of(cls, predictions: object, targets: object, target: MetricTarget) -> SetPair:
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
        selections = (
            _Selection.of(predicted, each[:, 0], each[:, 1], target),
            _Selection.of(true, true.offsets[:-1], np.diff(true.offsets), target),
        )
        return cls(predicted, true, selections, each[:, 2:])

    def left_out(self, target: MetricTarget) -> list[str]:
        """Return a warning for each side that has rows without the geometry being scored."""
        return [
            f"{side.left_out:,} {name} have no {target.value}, and are left out because their set "
            'was read with `on_error="skip"`. Score "boxes" to count them.'
            for name, side in zip(("predictions", "targets"), self.selections, strict=True)
            if side.left_out
        ]

    @property
    def normalised(self) -> bool:
        """Whether coordinates run from 0 to 1."""
        return self.predictions.normalised or self.targets.normalised

    def class_names(self) -> dict[int, str]:
        """Return the name of each class of either side, if the sides agree."""
        return agreed_names(self.predictions.classes, self.targets.classes)

    def overlaps(self, options: Options) -> Overlaps:
        """Measure all images."""
        if BY_TARGET[options.target].has_canvas:
            self._require_same_canvases()
        if options.inclusive and self.normalised:
            raise ValueError(
                "`inclusive` adds a pixel, but the coordinates are normalised. Read the sets with "
                "`resolution_wh`."
            )
        parts, held, (predicted, true) = [], 0, self.selections
        for images in batches(predicted.counts + true.counts, _ROWS_PER_BATCH):
            parts.append(measure(self._batch(images, options), options, held))
            held += len(parts[-1].pairs[0])
        return replace(
            match.join(parts),
            image_ranks=self.targets.ranks,
            prediction_rows=predicted.within_images(),
            target_rows=true.within_images(),
        )

    def sample(self, options: Options) -> tuple[Batch, Ints]:
        """Return some images and their sizes, from the first with both predictions and targets."""
        predicted, true = (side.counts for side in self.selections)
        start = int(((predicted > 0) & (true > 0)).argmax())
        count = max(int((predicted + true)[start:].cumsum().searchsorted(_SAMPLE_ROWS)), 1)
        images = slice(start, start + count)
        return self._batch(images, options), self.targets.sizes[images]

    def _batch(self, images: slice, options: Options) -> Batch:
        predicted, true = self.predictions, self.targets
        (i, image), (j, target_image) = (side.on(images) for side in self.selections)
        a, area = predicted.measured(options.target, i)
        b, target_area = true.measured(options.target, j)
        self._require_same_unit(a, b)
        if options.inclusive:
            a, b = (BOXES.prepare(side.values + [0, 0, 1, 1]) for side in (a, b))
            area, target_area = predicted.area[i], true.area[j]
        area = area if options.prediction_areas else a.area
        return Batch(
            images.stop - images.start,
            Predictions(image, predicted.class_id[i], area, predicted.confidence[i]),
            Targets(target_image, true.class_id[j], target_area, true.iscrowd[j], true.ignore[j]),
            a,
            b,
        )

    def _require_same_canvases(self) -> None:
        ours, theirs = self.sizes, self.targets.sizes
        has_both = np.minimum(*(side.counts for side in self.selections)) > 0
        differs = has_both & ours.all(axis=1) & theirs.all(axis=1) & (ours != theirs).any(axis=1)
        for image in differs.nonzero()[0][:1]:
            key = self.targets.keys[image]
            one, other = ((1, *sizes[image, ::-1].tolist()) for sizes in (ours, theirs))
            _checks.same_canvas(one, other, f"`predictions[{key!r}]` and `targets[{key!r}]`")

    def _require_same_unit(self, a: Shapes, b: Shapes) -> None:
        """Detections that were built by hand do not say their unit, so look at the coordinates."""
        sides = ("predictions", self.predictions, a), ("targets", self.targets, b)
        for name, side, shapes in sides if self.normalised else ():
            if not side.normalised and (shapes.xyxy > LARGEST_NORMALISED).any():
                raise ValueError(
                    f"`{name}` is in pixels, but the other set has normalised coordinates. "
                    "Read that one with `resolution_wh`."
                )


def _label_sets(predictions: object, targets: object) -> list[LabelSet]:
    for name, side in (("predictions", predictions), ("targets", targets)):
        if isinstance(side, str | PathLike):
            raise TypeError(
                f"`{name}` is of type {type(side).__name__}. Read a file or folder first, with "
                "`read_coco`, `read_dota`, `read_voc` or `read_yolo` from `geomkit.labels`."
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
