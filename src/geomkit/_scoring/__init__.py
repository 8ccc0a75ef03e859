"""The one way into scoring: from what users pass to `Overlaps`, the pairs that overlap.

`evaluate`, the five metrics and the confusion matrix each read two `Side`s into a `Stream`, which
measures their shapes once. Nothing after that sees a shape:

- `scores` matches the pairs by a benchmark's rules, into one record of `Scores`.
- `results` has the six views of that record, and `display` prints and draws them.
- `mismatch` tells two sets that missed each other from a poor model.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from math import inf
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from geomkit import _checks, _core, _geometry
from geomkit._arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    batches,
    count_within_runs,
    expand,
    first_positions,
    label_keys,
    owners_of,
)
from geomkit._checks import state
from geomkit._core import Divisor, Pairs, Shapes, TooManyPairsError
from geomkit._detections import fields
from geomkit._detections.columns import Columns
from geomkit._formats.linking import tile_of
from geomkit._geometry import BOXES, BY_TARGET, POLYGONS, QUADS, DetectionsLike, Geometry
from geomkit._wording import either
from geomkit.config import ISCROWD_DATA_FIELD
from geomkit.detections import Detections
from geomkit.labels import Labels
from geomkit.options import MetricTarget, parse_option

Images: TypeAlias = DetectionsLike | Sequence[DetectionsLike]
ImageSet: TypeAlias = Mapping[Any, DetectionsLike] | Sequence[DetectionsLike]

# The shapes of only this many rows exist at once: some 20 MB of COCO's masks. Of boxes, 4 times.
ROWS_PER_BATCH = 8_192
# Updates with fewer boxes than this are measured some at a time, to share the fixed cost.
_FEW_ROWS, _MOST_WAITING = 512, 128
# A pair takes 24 bytes, and up to 60 while it is found and matched: 3 GB in all.
_MOST_PAIRS = 50_000_000
# A normalised corner may lie off the image, but not by the image's own size.
LARGEST_NORMALISED = 2
_DEFAULTS = (QUADS, POLYGONS, BOXES)  # what `metric_target=None` may measure, the best first


class Predictions(NamedTuple):
    """One entry for each prediction."""

    image: Ints  # from 0
    class_id: Ints
    area: Floats  # the one that came with the row, or else its shape's
    score: Floats
    shape_area: Floats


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

    @cached_property
    def classes(self) -> Classes:
        """The classes of both sides."""
        labels = np.concatenate([self.predictions.class_id, self.targets.class_id])
        if labels.min(initial=0) < 0 or labels.max(initial=0) > len(labels):
            ids, places = np.unique(labels, return_inverse=True)
        else:  # sorting the usual small ids would take a tenth of all scoring
            occurs = np.bincount(labels) > 0
            ids, places = occurs.nonzero()[0], (occurs.cumsum() - 1)[labels]
        return Classes(ids, *np.split(places, [len(self.rank)]))

    def same_class(self) -> Bools:
        """Return which pairs are of one class."""
        i, j, _ = self.pairs
        same: Bools = self.predictions.class_id[i] == self.targets.class_id[j]
        return same

    def capped(self, cap: float) -> Overlaps:
        """Return these rows, without the pairs of predictions that rank past the `cap`."""
        is_within = self.rank[self.pairs[0]] < cap
        return self if is_within.all() else replace(self, pairs=take_pairs(self.pairs, is_within))

    def most_targets(self) -> int:
        """Return the most targets of one class that any image has."""
        (keys,) = _image_and_class(self.targets)
        return int(np.unique(keys, return_counts=True)[1].max(initial=0))

    def columns(self) -> dict[str, Array]:
        """Return every array by name. Pickles hold these names, so they must stay."""
        return {
            **{f"prediction {name}": values for name, values in self.predictions._asdict().items()},
            **{f"target {name}": values for name, values in self.targets._asdict().items()},
            **dict(zip(("rank", "i", "j", "overlap"), (self.rank, *self.pairs), strict=True)),
            **({} if self.image_ranks is None else {"image_ranks": self.image_ranks}),
        }

    @classmethod
    def from_columns(cls, images: int, columns: dict[str, Array]) -> Overlaps:
        """Undo `columns`. A report has no use for the shapes' own areas, and leaves them out."""
        columns = {"prediction shape_area": columns["prediction area"]} | columns
        predictions = Predictions(*(columns[f"prediction {name}"] for name in Predictions._fields))
        targets = Targets(*(columns[f"target {name}"] for name in Targets._fields))
        pairs = columns["i"], columns["j"], columns["overlap"]
        return cls(images, predictions, targets, columns["rank"], pairs, columns.get("image_ranks"))

    def checked(self) -> Overlaps:
        """Refuse damaged columns, inside `state.reading`."""
        predictions, targets, (i, j, overlap) = self.predictions, self.targets, self.pairs
        lengths = {"target": len(targets.image), "image_ranks": self.images}
        lengths |= dict.fromkeys(("prediction", "rank"), len(self.rank))
        kinds = {name: values.dtype.kind for name, values in _EMPTY.columns().items()}
        for name, values in self.columns().items():
            state.require(values.shape == (lengths.get(name.split()[0], len(i)),), name)
            state.require(values.dtype.kind == kinds.get(name, "i"), name)
            state.require(np.isfinite(values).all(), name)
        for image in (predictions.image, targets.image):
            state.require(_are_below(image, self.images) and (np.diff(image) >= 0).all(), "image")
        state.require(_are_below(self.rank, len(self.rank)), "rank")
        state.require(_are_below(i, len(self.rank)) and _are_below(j, len(targets.image)), "pairs")
        state.require((predictions.image[i] == targets.image[j]).all(), "pairs")
        state.require((np.diff(i * len(targets.image) + j) > 0).all(), "pairs")
        state.require(((overlap > 0) & (overlap <= 1)).all(), "overlap")
        return self


_INTS, _FLOATS, _BOOLS = (np.empty(0, dtype) for dtype in (np.int64, np.float64, bool))
_EMPTY = Overlaps(
    images=0,
    predictions=Predictions(_INTS, _INTS, _FLOATS, _FLOATS, _FLOATS),
    targets=Targets(_INTS, _INTS, _FLOATS, _BOOLS, _BOOLS),
    rank=_INTS,
    pairs=(_INTS, _INTS, _FLOATS),
)


def take_pairs(pairs: Pairs, places: Ints | Bools) -> Pairs:
    """Return the pairs at these places."""
    i, j, overlap = pairs
    return i[places], j[places], overlap[places]


def _are_below(places: Ints, count: int) -> bool:
    return bool(((places >= 0) & (places < count)).all())


# Reading


class Settings(NamedTuple):
    """What is read and measured."""

    target: MetricTarget | None
    floor: float  # the least overlap that can matter
    cap: float = inf  # on the predictions for each image and class
    ranked: bool = True  # if not, stated areas are not read, and every rank is 0
    across_classes: bool = False  # whether rows of different classes are measured too
    crowds: bool = True  # if not, a crowd is a target to ignore like any other
    count_ignored: bool = False  # whether a target's `data["ignore"]` is disregarded
    inclusive: bool = False  # whether a box includes its right and bottom pixels
    absent: int | None = None  # what a missing class or score stands for; None makes it an error
    class_agnostic: bool = False
    class_mapping: Mapping[int, int] | None = None


def parse_target(metric_target: object) -> MetricTarget | None:
    """Check `metric_target`. None leaves the choice to the images."""
    if metric_target is None:
        return None
    return parse_option(MetricTarget, metric_target, "metric_target")


class InMemory(Columns):
    """One side's `Detections`, for some images."""

    normalised = False  # whether coordinates are known to run from 0 to 1
    assumed: frozenset[str] = frozenset()  # what a reader of files took on trust

    def part(self, run: slice) -> InMemory:
        """Return a run of these images."""
        return InMemory(self.images[run], self.names[run])

    def holdings(self) -> list[frozenset[str]]:
        """Return the geometries that each image holds."""
        return list(map(_geometry.held, self.images))

    def named_classes(self) -> Collection[tuple[int, str]]:
        """Return each id with each name that it has."""
        return {pair for image in self.images for pair in fields.named_classes(image)}

    def sizes(self) -> Ints:
        """Return the width and height of each image's masks, and 0 where it has none."""
        sizes = [(0, 0) if image.mask is None else image.mask.shape[:0:-1] for image in self.images]
        return np.array(sizes, np.int64).reshape(-1, 2)

    def shapes(self, geometry: Geometry) -> tuple[Shapes, Floats]:
        """Return the shapes of all rows, and the area of each where none came with it."""
        shapes = self.prepared(geometry)
        return shapes, shapes.area


class InLabels:
    """Some images of a label set, read as `InMemory` is but with no object for each.

    Args:
        labels: The whole set.
        places: Of the images in it, and -1 for one that it lacks.
        names: What errors call each.
    """

    def __init__(self, labels: Labels, places: Ints, names: Sequence[str]) -> None:
        self.labels, self.table, self.places, self.names = labels, labels._table, places, names
        self.normalised, self.assumed = self.table.normalised, self.table.assumed
        first = self.table.offsets[places]
        counts = np.where(places < 0, 0, self.table.offsets[places + 1] - first)
        self.counts: list[int] = counts.tolist()
        self._rows = expand(first, counts)

    def part(self, run: slice) -> InLabels:
        return InLabels(self.labels, self.places[run], self.names[run])

    def holdings(self) -> list[frozenset[str]]:
        return [self.table.geometries if count else frozenset() for count in self.counts]

    def named_classes(self) -> Collection[tuple[int, str]]:
        return [(label, name) for label, name in self.table.classes.items() if name != str(label)]

    def sizes(self) -> Ints:
        return np.vstack([self.table.sizes, [0, 0]])[self.places]

    def shapes(self, geometry: Geometry) -> tuple[Shapes, Floats]:
        return self.table.measured(geometry.target, self._rows)

    def class_ids(self, absent: int | None) -> Ints:
        return self.table.class_id[self._rows]

    def scores(self, absent: int | None) -> Floats:
        scores = self.table.confidence[self._rows]
        if (is_absent := np.isnan(scores)).any():
            name = self.names[owners_of(self.counts)[is_absent.argmax()]]
            raise ValueError(
                either(f"`{name}` has no `confidence`.", f"The image {name} has no scores.")
                + " Give each prediction a score, and check which set comes first."
            )
        return scores

    def areas(self) -> Floats:
        return self.table.area[self._rows]

    def flags(self, key: str) -> Bools:
        return (self.table.iscrowd if key == ISCROWD_DATA_FIELD else self.table.ignore)[self._rows]


Side: TypeAlias = InMemory | InLabels


def sides_of_lists(predictions: object, targets: object) -> tuple[InMemory, InMemory]:
    """Check two `Detections`, or two equally long lists of them."""
    sides = []
    for name, given in (("predictions", predictions), ("targets", targets)):
        if hasattr(given, "xyxy"):
            sides.append(_in_memory([given], [name]))
        else:
            images = _checks.sequence(given, name, "`Detections`")
            sides.append(_in_memory(images, [f"{name}[{k}]" for k in range(len(images))]))
    predicted, true = sides
    _checks.same_length(len(predicted.counts), "predictions", len(true.counts), "targets")
    return predicted, true


def sides_of_sets(predictions: object, targets: object) -> tuple[Side, Side, list[Hashable]]:
    """Check two lists, or two mappings by image. Return both in the order of the targets' keys."""
    for name, side in (("predictions", predictions), ("targets", targets)):
        if isinstance(side, str) or hasattr(side, "__fspath__"):
            raise TypeError(
                f"`{name}` is of type {type(side).__name__}. Read a file or folder first, with "
                "a reader from `geomkit.labels`, such as `read_coco`."
            )
    if not isinstance(predictions, Mapping) and not isinstance(targets, Mapping):
        predicted, true = sides_of_lists(predictions, targets)
        return predicted, true, list(range(len(true.counts)))
    if not isinstance(predictions, Mapping) or not isinstance(targets, Mapping):
        raise TypeError(
            f"`predictions` is of type {type(predictions).__name__}, but `targets` is of type "
            f"{type(targets).__name__}. Pass two mappings by image, such as `Labels`, or two lists."
        )
    keys, known = list(targets), set(targets)
    others = [key for key in predictions if key not in known]
    counts = _side(predictions, others, "predictions").counts
    if unknown := [key for key, count in zip(others, counts, strict=True) if count]:
        example = f"Their keys are like {keys[0]!r}. " if keys else ""
        fix = "Use the same keys, and list each image without objects among the targets too."
        if tile_of(unknown[0]):
            join = either("`predictions.merge_tiles()`", "--merge-tiles")
            fix = f"Join the tiles first, with {join}."
        raise ValueError(
            f"The predictions have rows on the image {unknown[0]!r}, which the targets lack "
            f"({len(unknown):,} such images in all). {example}{fix}"
        )
    return _side(predictions, keys, "predictions"), _side(targets, keys, "targets"), keys


def _side(images: Mapping[Any, Any], keys: list[Hashable], name: str) -> Side:
    names = [either(f"{name}[{key!r}]", repr(key)) for key in keys]
    if isinstance(images, Labels):
        place_of = {key: place for place, key in enumerate(images)}
        return InLabels(images, np.array([place_of.get(key, -1) for key in keys], np.int64), names)
    empty = Detections.empty()
    return _in_memory([images.get(key, empty) for key in keys], names)


def _in_memory(images: list[Any], names: list[str]) -> InMemory:
    for image, name in zip(images, names, strict=True):
        fields.check_detections(image, name)
    return InMemory(images, names)


class Batch(NamedTuple):
    """Some images, ready to be measured."""

    images: int
    predictions: Predictions
    targets: Targets
    prediction_shapes: Shapes
    target_shapes: Shapes


def read_batch(predicted: Side, true: Side, geometry: Geometry, settings: Settings) -> Batch:
    """Copy what scoring needs of the same images of both sides."""
    a, area = _shapes(predicted, geometry, settings)
    b, target_area = _shapes(true, geometry, settings)
    _require_same_frame(predicted, a, true, b, geometry)
    classes, scores = _class_ids(predicted, settings), predicted.scores(settings.absent)
    predictions = Predictions(owners_of(predicted.counts), classes, area, scores, a.area)
    crowd, ignore = true.flags(ISCROWD_DATA_FIELD), true.flags("ignore")
    if settings.count_ignored:
        ignore = np.zeros_like(ignore)
    if not settings.crowds:
        crowd, ignore = np.zeros_like(crowd), ignore | crowd
    targets = Targets(
        owners_of(true.counts), _class_ids(true, settings), target_area, crowd, ignore
    )
    return Batch(len(true.counts), predictions, targets, a, b)


def _shapes(side: Side, geometry: Geometry, settings: Settings) -> tuple[Shapes, Floats]:
    """Return the shapes, and the areas that sort them by size."""
    shapes, area = side.shapes(geometry)
    if settings.inclusive:
        shapes = BOXES.prepare(shapes.values + [0, 0, 1, 1])
        area = shapes.area
    if not settings.ranked:
        return shapes, area
    stated = side.areas()
    return shapes, np.where(np.isnan(stated), area, stated)


def _class_ids(side: Side, settings: Settings) -> Ints:
    if settings.class_agnostic:
        ids = np.full(sum(side.counts), -1, np.int64)
    else:
        ids = side.class_ids(settings.absent)
    if settings.class_mapping is None:
        return ids
    try:
        return np.fromiter(map(settings.class_mapping.__getitem__, ids.tolist()), np.int64)
    except KeyError as error:
        name = side.names[owners_of(side.counts)[ids == error.args[0]][0]]
        raise KeyError(f"`class_mapping` lacks class {error} of `{name}`. Add it.") from None


def _require_same_frame(
    predicted: Side, a: Shapes, true: Side, b: Shapes, geometry: Geometry
) -> None:
    """Refuse masks of different sizes, and pixels beside normalised coordinates."""
    if geometry.has_canvas:
        ours, theirs = predicted.sizes(), true.sizes()
        are_sized = np.column_stack([predicted.counts, true.counts, ours, theirs]).all(axis=1)
        for k in (are_sized & (ours != theirs).any(axis=1)).nonzero()[0]:
            one, other = ((1, *sizes[k, ::-1].tolist()) for sizes in (ours, theirs))
            _checks.same_canvas(one, other, f"`{predicted.names[k]}` and `{true.names[k]}`")
    if predicted.normalised != true.normalised:
        name, shapes = ("targets", b) if predicted.normalised else ("predictions", a)
        if (shapes.xyxy > LARGEST_NORMALISED).any():
            raise ValueError(
                f"The {name} are in pixels, but the other set has normalised coordinates. Read "
                f"that one with {either('`resolution_wh`', '--images or --resolution')}."
            )


# Measuring


def _measure(batch: Batch, settings: Settings, most: int) -> Overlaps:
    """Return the pairs of each image that overlap by the floor or more, and at `most` so many.

    The overlap is the IoU or, with a crowd, the share of the prediction that lies in it.
    Predictions that rank past the cap have no pairs.
    """
    images, predictions, targets, a, b = batch
    keys, rank = [predictions.image, targets.image], np.zeros(len(a), np.int64)
    if settings.ranked:
        by_class = _image_and_class(predictions, targets)
        order = _core.best_first(predictions.score, by_class[0])
        rank[order] = count_within_runs(by_class[0][order])
        a, keys = a.only(rank < settings.cap), keys if settings.across_classes else by_class
    crowd, floor = targets.crowd, settings.floor
    has_crowds = np.count_nonzero(crowd)
    single = b.only(~crowd) if has_crowds else b
    pairs = _core.pairs(a, single, Divisor.UNION, floor, *keys, most=most)
    if has_crowds:
        beside = a.only(np.bincount(targets.image[crowd], minlength=images)[predictions.image] > 0)
        left = most - len(pairs[0])
        in_crowds = _core.pairs(beside, b.only(crowd), Divisor.FIRST, floor, *keys, most=left)
        places = (pairs[0] * len(b) + pairs[1]).searchsorted(in_crowds[0] * len(b) + in_crowds[1])
        merged: Any = [
            np.insert(old, places, new) for old, new in zip(pairs, in_crowds, strict=True)
        ]
        pairs = tuple(merged)
    return Overlaps(images, predictions, targets, rank, pairs)


def _image_and_class(*sides: Predictions | Targets) -> list[Ints]:
    """Return, for the rows of each side, one number for their image and class together."""
    keys = label_keys(*(side.class_id for side in sides))
    classes = max(key.max(initial=0) for key in keys) + 1
    return label_keys(*(side.image * classes + key for side, key in zip(sides, keys, strict=True)))


_Rows = TypeVar("_Rows", Predictions, Targets)


def _join_rows(parts: Sequence[_Rows], images: Sequence[int]) -> _Rows:
    """Return the rows of parts that have so many `images` each, with images numbered through."""
    rows = type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))
    rows.image[:] += _shifts(images, [len(part.image) for part in parts])
    return rows


def _shifts(sizes: Sequence[int], repeats: Sequence[int]) -> Ints:
    return first_positions(np.array(sizes, np.int64)).repeat(repeats)


def _join_batches(parts: Sequence[Batch], geometry: Geometry) -> Batch:
    if len(parts) == 1:
        return parts[0]
    images, predictions, targets, *sides = zip(*parts, strict=True)
    a, b = (geometry.prepare(np.concatenate([own.values for own in side])) for side in sides)
    return Batch(sum(images), _join_rows(predictions, images), _join_rows(targets, images), a, b)


def _join_overlaps(parts: Sequence[Overlaps]) -> Overlaps:
    if len(parts) < 2:
        return parts[0] if parts else _EMPTY
    images, pairs = [part.images for part in parts], [len(part.pairs[0]) for part in parts]
    i, j, overlap = map(np.concatenate, zip(*(part.pairs for part in parts), strict=True))
    i += _shifts([len(part.rank) for part in parts], pairs)
    j += _shifts([len(part.targets.image) for part in parts], pairs)
    return Overlaps(
        sum(images),
        _join_rows([part.predictions for part in parts], images),
        _join_rows([part.targets for part in parts], images),
        np.concatenate([part.rank for part in parts]),
        (i, j, overlap),
    )


class Stream:
    """Images that have been read: a whole set, or any number of a metric's updates and shards.

    With no `target` in the settings, an image with rows on both sides decides the geometry. Until
    one comes, the others are kept in each geometry that they hold, so order makes no difference.

    Attributes:
        names: Each `(id, name)` among the predictions, and among the targets.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings, self.images = settings, 0
        self.names: list[set[tuple[int, str]]] = [set(), set()]
        kinds = _DEFAULTS if settings.target is None else [BY_TARGET[settings.target]]
        self._parts: dict[Geometry, list[Overlaps | Batch]] = {kind: [] for kind in kinds}
        self._waiting = 0  # updates since all batches were last measured

    @classmethod
    def of(cls, predicted: Side, true: Side, settings: Settings) -> Stream:
        """Read both sides, a batch at a time."""
        stream = cls(settings)
        stream.images = len(true.counts)
        if not settings.class_agnostic and settings.class_mapping is None:
            stream._add_names(predicted.named_classes(), true.named_classes())
        if settings.target is None:
            holdings = zip(predicted.holdings(), true.holdings(), strict=True)
            for ours, theirs in dict.fromkeys(holdings):
                stream._parts = stream._narrowed(_possible_defaults(ours, theirs))
        rows = sum(predicted.counts) + sum(true.counts)
        for geometry, parts in stream._parts.items():
            if geometry.row_shape and stream.images and rows < _FEW_ROWS:
                parts.append(read_batch(predicted, true, geometry, settings))
                continue
            most, size = _MOST_PAIRS, ROWS_PER_BATCH * (4 if geometry.row_shape else 1)
            for run in batches(np.add(predicted.counts, true.counts), size):
                batch = read_batch(predicted.part(run), true.part(run), geometry, settings)
                parts.append(measured := stream._measure(batch, most))
                most -= len(measured.pairs[0])
        return stream

    @property
    def geometry(self) -> Geometry:
        """What is measured."""
        best = next(iter(self._parts))
        return BOXES if len(self._parts) == len(_DEFAULTS) and not self._has_rows() else best

    def merge(self, other: Stream) -> None:
        """Add the images of `other`, which may be this stream. If that fails, nothing is added."""
        narrowed = self._narrowed(other._parts)
        self._add_names(*other.names)
        for geometry, parts in narrowed.items():
            parts += other._parts[geometry]
        self._parts, self.images = narrowed, self.images + other.images
        self._waiting += other._waiting + 1
        if self._waiting >= _MOST_WAITING:
            self._parts = {geometry: [*self._measured(geometry)] for geometry in self._parts}
            self._waiting = 0

    def overlaps(self, geometry: Geometry | None = None) -> Overlaps:
        """Return all images."""
        return _join_overlaps(self._measured(geometry or self.geometry))

    def class_names(self) -> dict[int, str]:
        """Return a name for each class that has one, for a report. The sides must agree."""
        predicted, true = ({int(k): str(name) for k, name in sorted(own)} for own in self.names)
        for label, name in predicted.items():
            if _checks.folded_name(true.get(label, name)) != _checks.folded_name(name):
                raise ValueError(
                    f"`predictions` has {name!r} as class {label}, but `targets` has "
                    f"{true[label]!r}. Read the predictions with `like=targets`, or give both the "
                    "same `classes`."
                )
        return predicted | true

    def to_state(self) -> dict[str, Any]:
        """Return arrays and built-in types only, for a pickle."""
        columns = {kind.target.value: self.overlaps(kind).columns() for kind in self._parts}
        return {"images": self.images, "measured": columns, "names": list(map(sorted, self.names))}

    def load(self, stored: dict[str, Any]) -> None:
        """Undo `to_state` in a new stream, inside `state.reading`."""
        self.images, (predicted, true) = stored["images"], stored["names"]
        state.require(type(self.images) is int and self.images >= 0, "images")
        self.names = [{(label, name) for label, name in side} for side in (predicted, true)]
        self._parts = self._narrowed([BY_TARGET[MetricTarget(key)] for key in stored["measured"]])
        for geometry, parts in self._parts.items():
            columns = stored["measured"][geometry.target.value]
            parts.append(Overlaps.from_columns(self.images, columns).checked())

    def _has_rows(self) -> bool:
        parts = self._parts[BOXES]
        return any(len(part.predictions.image) + len(part.targets.image) for part in parts)

    def _narrowed(self, kinds: Collection[Geometry]) -> dict[Geometry, list[Overlaps | Batch]]:
        """Return the parts in those geometries that are among `kinds` too."""
        if narrowed := {kind: parts for kind, parts in self._parts.items() if kind in kinds}:
            return narrowed
        ours, theirs = (min(own, key=_DEFAULTS.index).target.value for own in (self._parts, kinds))
        raise ValueError(
            f"Some images would be measured as {ours} and others as {theirs}. Give all images the "
            f"same geometry, or pass {either('`metric_target`', '--target')}."
        )

    def _add_names(self, *sides: Collection[tuple[int, str]]) -> None:
        if not all(map(set.issuperset, self.names, sides)):
            names = list(map(set.union, self.names, sides))
            try:
                _checks.same_class_ids({"predictions": names[0], "targets": names[1]})
            except ValueError as error:
                raise ValueError(f"{error} Read files of results with `like=targets`.") from None
            self.names = names

    def _measured(self, geometry: Geometry) -> list[Overlaps]:
        """Return the parts, with each run of batches that waited measured as one."""
        measured: list[Any] = []
        for kind, run in groupby(self._parts[geometry], type):
            parts: list[Any] = list(run)
            if kind is Batch:
                parts = [self._measure(_join_batches(parts, geometry))]
            measured += parts
        return measured

    def _measure(self, batch: Batch, most: int = _MOST_PAIRS) -> Overlaps:
        try:
            return _measure(batch, self.settings, most)
        except TooManyPairsError:
            how = either(", as `with_nms` does", "")
            raise ValueError(
                f"More than {_MOST_PAIRS:,} pairs of a prediction and a target overlap, which is "
                f"the limit. Suppress duplicates first{how}, or drop low scores."
            ) from None


def _possible_defaults(predicted: frozenset[str], true: frozenset[str]) -> Collection[Geometry]:
    """Return what `metric_target=None` may measure on an image whose sides hold these."""
    if predicted and true:
        return [_geometry.default_geometry([predicted, true])]
    others = (frozenset([kind.target.value]) for kind in _DEFAULTS)
    return [_geometry.default_geometry([predicted, true, other]) for other in others]
