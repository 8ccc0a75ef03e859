"""Pair the images of two label sets, and measure them into one table, a block at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from geomkit import _checks
from geomkit._arrays import Ints, batches, expand, owners_of
from geomkit._core import Shapes
from geomkit._detections.fields import DetectionsLike
from geomkit._labels.table import LabelSet as LabelTable
from geomkit._labels.table import from_detections
from geomkit._scoring import match
from geomkit._scoring.reading import as_lists
from geomkit._scoring.table import Predictions, Table, Targets, join
from geomkit.labels import Labels
from geomkit.options import MetricTarget

LabelSet: TypeAlias = Mapping[Any, DetectionsLike] | Sequence[DetectionsLike]

# The shapes of only this many rows exist at once: some 20 MB of COCO's masks.
_ROWS_PER_BLOCK = 8_192
# A normalised corner may lie off the image, but not by the image's own size.
_LARGEST_NORMALISED = 2
_ON_A_CANVAS = {MetricTarget.MASKS}


class Sets(NamedTuple):
    """Predictions and targets. Images are numbered as the targets' are."""

    found: LabelTable
    wanted: LabelTable
    first: Ints  # for each image, where its rows begin in `found`
    counts: Ints  # and how many it has there
    sizes: Ints  # and its size there

    @property
    def normalised(self) -> bool:
        """Whether coordinates run from 0 to 1."""
        return self.found.normalised or self.wanted.normalised


def paired(predictions: object, targets: object) -> Sets:
    """Check two mappings or two lists of detections, and find each image in both."""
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
    found, wanted = _table(predictions, "predictions"), _table(targets, "targets")

    places, counts = wanted.places, np.diff(found.offsets)
    image = np.array([places.get(key, -1) for key in found.keys], np.int64)
    if len(unknown := ((image < 0) & (counts > 0)).nonzero()[0]):
        example = f"Its keys are like {wanted.keys[0]!r}. " if wanted.keys else ""
        raise ValueError(
            f"`predictions` has rows on the image {found.keys[unknown[0]]!r}, which `targets` "
            f"lacks ({len(unknown):,} such images in all). {example}Use the same keys, and give an "
            "image without objects an empty entry in `targets`."
        )
    own = (image >= 0).nonzero()[0]
    columns = np.zeros((len(wanted.keys), 4), np.int64)
    columns[image[own]] = np.column_stack([found.offsets[:-1], counts, found.sizes])[own]
    return Sets(found, wanted, columns[:, 0], columns[:, 1], columns[:, 2:])


def _table(labels: object, name: str) -> LabelTable:
    return labels._table if isinstance(labels, Labels) else from_detections(labels, None, name)


def require_scores(found: LabelTable) -> None:
    """Raise a `ValueError` for a prediction without a score."""
    if len(unscored := np.isnan(found.confidence).nonzero()[0]):
        raise ValueError(
            f"`predictions[{found.keys[found.image[unscored[0]]]!r}]` has no `confidence`. Give "
            "each prediction a score, and check that predictions come first and targets second."
        )


def class_names(sets: Sets) -> dict[int, str]:
    """Return the name of each class of either side, if the sides agree. Digits are no name."""
    ours, theirs = (
        {label: name for label, name in side.classes.items() if name != str(label)}
        for side in (sets.found, sets.wanted)
    )
    id_of = {name: label for label, name in theirs.items()}
    for label, name in ours.items():
        if theirs.get(label) != name and (label in theirs or name in id_of):
            other = label if label in theirs else id_of[name]
            raise ValueError(
                f"`predictions` has {name!r} as class {label}, but `targets` has "
                f"{theirs[other]!r} as class {other}. Read the predictions with `like=targets`, "
                "or give both the same `classes`."
            )
    return sets.found.classes | sets.wanted.classes | ours | theirs


def measure(sets: Sets, target: MetricTarget, floor: float, cap: float, *, crowds: bool) -> Table:
    """Return the table with the pairs of each image that reach `floor`, whatever their classes.

    Predictions past the `cap` have no pairs. Without `crowds`, a crowd is a target to ignore.
    """
    if target in _ON_A_CANVAS:
        _require_same_canvases(sets)
    found, wanted = sets.found, sets.wanted
    crowd = wanted.iscrowd & crowds
    ignore = wanted.ignore | (wanted.iscrowd & ~crowd)

    def block(images: slice) -> Table:
        counts = sets.counts[images]
        i = expand(sets.first[images], counts)
        j = np.arange(wanted.offsets[images.start], wanted.offsets[images.stop])
        (a, area), (b, target_area) = found.measured(target, i), wanted.measured(target, j)
        _require_same_unit(sets, a, b)
        image, target_image = owners_of(counts), wanted.image[j] - images.start
        predictions = Predictions(image, found.class_id[i], area, found.confidence[i])
        targets = Targets(target_image, wanted.class_id[j], target_area, crowd[j], ignore[j])
        rank = match.ranks(predictions.score, match.class_keys(predictions, targets)[0])
        pairs = match.overlaps(a.only(rank < cap), b, targets.crowd, floor, (image, target_image))
        return Table(len(counts), predictions, targets, rank, pairs)

    rows = sets.counts + np.diff(wanted.offsets)
    return join([block(images) for images in batches(rows, _ROWS_PER_BLOCK)])


def _require_same_canvases(sets: Sets) -> None:
    ours, theirs = sets.sizes, sets.wanted.sizes
    has_both = (sets.counts > 0) & (np.diff(sets.wanted.offsets) > 0)
    differs = has_both & ours.all(axis=1) & theirs.all(axis=1) & (ours != theirs).any(axis=1)
    for image in differs.nonzero()[0][:1]:
        key = sets.wanted.keys[image]
        one, other = ((1, *sizes[image, ::-1].tolist()) for sizes in (ours, theirs))
        _checks.same_canvas(one, other, f"`predictions[{key!r}]` and `targets[{key!r}]`")


def _require_same_unit(sets: Sets, a: Shapes, b: Shapes) -> None:
    """Detections that were built by hand do not say their unit, so look at their coordinates."""
    for name, side, shapes in (("predictions", sets.found, a), ("targets", sets.wanted, b)):
        if sets.normalised and not side.normalised and (shapes.xyxy > _LARGEST_NORMALISED).any():
            raise ValueError(
                f"`{name}` is in pixels, but the other set has normalised coordinates. "
                "Read that one with `resolution_wh`."
            )
