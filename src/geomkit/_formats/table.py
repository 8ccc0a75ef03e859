"""A label set as flat columns, so that scoring builds no object for an image.

Its geometry stays as it came, from files or from the caller's detections, until it is asked for.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike, fspath
from typing import Any, NamedTuple

import numpy as np

from geomkit import _core
from geomkit._arrays import (
    BOX_CORNERS,
    Array,
    Bools,
    Floats,
    Ints,
    expand,
    locate,
    offsets_of,
    owners_of,
    run_starts,
)
from geomkit._core import Kind, Shapes
from geomkit._detections import fields
from geomkit._detections.columns import Columns
from geomkit._formats import segmentations
from geomkit._formats.faults import HOW_TO_SKIP, Faults, InFiles, InList, require
from geomkit._formats.linking import Classes, Images, checked_classes, with_resolution
from geomkit._formats.segmentations import Segmentations, Unread
from geomkit._geometry import BY_TARGET, POLYGONS, DetectionsLike
from geomkit._polygons import pack
from geomkit.compact import CompactMask
from geomkit.config import (
    AREA_DATA_FIELD,
    CLASS_NAME_DATA_FIELD,
    ISCROWD_DATA_FIELD,
    ORIENTED_BOX_COORDINATES,
    POLYGON_DATA_FIELD,
)
from geomkit.detections import Detections
from geomkit.options import MetricTarget
from geomkit.polygons import Polygons

# A normalised corner may leave its image, but this many images away it is in pixels.
FARTHEST_NORMALISED = 10
_ROWS_PER_BATCH = 8_192
_HOW_TO_CONVERT = 'Or make them: `labels.map(lambda image: image.to_geometry("{}"))`.'


class Measured(NamedTuple):
    """The geometry of some rows."""

    shapes: Shapes
    area: Floats  # what sorts a row by size: the area that came with it, or else its shape's


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelSet:
    """I images with N rows in all, image after image. Its arrays are checked, and never written to.

    Within an image, rows are in the order of `labels[key]`. A COCO file's images are by rising id,
    the order in which pycocotools breaks ties between scores, unless there are `ranks`.
    """

    keys: list[Hashable]  # (I,)
    sizes: Ints  # (I, 2) width and height; 0 where unknown. An image's masks are of this size.
    offsets: Ints  # (I + 1,): where each image's rows begin
    file_names: list[str] | None = None  # (I,), if the keys are not the files' names
    ranks: Ints | None = None  # (I,): the place of each image when scores tie
    normalised: bool = False  # whether coordinates run from 0 to 1, so that areas are no pixels

    classes: dict[int, str]  # by rising id, with every id that occurs
    declared: bool  # whether `classes` was given in full, not gathered from the rows

    class_id: Ints  # (N,), as are the rest
    confidence: Floats  # NaN where a row has none
    area: Floats  # NaN where none came with a row
    iscrowd: Bools
    ignore: Bools

    source: FromFiles | FromDetections
    skips: bool = False  # whether it was read with `on_error="skip"`
    skipped: tuple[str, ...] = ()  # a message for each thing that this left out

    @property
    def images(self) -> Images:
        """The images, to lend to another set."""
        return Images(self.keys, self.sizes, self.file_names, self.ranks)

    @property
    def class_list(self) -> Classes:
        """The classes, likewise."""
        return Classes(self.classes, self.declared, self.class_id)

    @cached_property
    def places(self) -> Mapping[Hashable, int]:
        """The number of the image that has each key."""
        return {key: place for place, key in enumerate(self.keys)}

    @cached_property
    def image(self) -> Ints:
        """The `(N,)` number of each row's image."""
        return owners_of(np.diff(self.offsets))

    def rows_of(self, images: Ints) -> Ints:
        """Return the rows of these images, image after image."""
        first = self.offsets.take(images)
        return expand(first, self.offsets.take(images + 1) - first)

    def has(self, target: MetricTarget) -> Bools:
        """Return which rows to measure. If none has this geometry, all: measuring then says so."""
        count, source = len(self.class_id), self.source
        if isinstance(source, FromFiles) and target in (MetricTarget.MASKS, MetricTarget.POLYGONS):
            batches = np.array_split(np.arange(count, dtype=np.int64), count // _ROWS_PER_BATCH + 1)
            found = [source.select(self, rows).segmentations().is_present for rows in batches]
            if (is_present := np.concatenate(found)).any():
                return is_present
        return np.ones(count, bool)

    def measured(self, target: MetricTarget, rows: Ints) -> Measured:
        """Return the geometry of any rows, in their order. It is built anew, for these rows only.

        Masks are runs on their own image's canvas, so only those of one image can be compared.

        Raises:
            ValueError: Naming the first row that lacks this geometry, or whose own is damaged.
        """
        shapes, area = self.source.measured(self, target, rows)
        given = self.area.take(rows)
        return Measured(shapes, np.where(np.isnan(given), area, given))


def from_detections(mapping: object, classes: object, name: str = "mapping") -> LabelSet:
    """Return the set of a mapping from key to detections. Errors call that `name`."""
    if not isinstance(mapping, Mapping):
        raise TypeError(
            f"`{name}` is of type {type(mapping).__name__}. Pass a dict from each image's key to "
            "its `Detections`; for a list, `dict(enumerate(images))`."
        )
    names = [f"{name}[{key!r}]" for key in mapping]
    for image, label in zip(mapping.values(), names, strict=True):
        fields.check_detections(image, label)
    images = list(map(fields.snapshot, mapping.values()))
    for image, label in zip(images, names, strict=True):
        if image.class_id is None and len(image.xyxy):
            raise ValueError(f"`{label}.class_id` is None. Give each row a class, if only 0.")
    columns = Columns(images, names)
    class_id, offsets = columns.class_ids(), offsets_of(np.array(columns.counts, np.int64))
    if classes is None:
        named = columns.class_names()
        known = {each: named.get(each, str(each)) for each in np.unique(class_id).tolist()}
    else:
        known = checked_classes(classes)
    if len(unknown := np.isin(class_id, list(known), invert=True).nonzero()[0]):
        place, row = locate(unknown[0], offsets)
        raise ValueError(
            f"`{names[place]}` row {row} has class {class_id[unknown[0]]}, "
            "which `classes` lacks. Add it there."
        )
    sizes = [(0, 0) if image.mask is None else image.mask.shape[:0:-1] for image in images]
    return LabelSet(
        keys=list(mapping),
        sizes=np.array(sizes, np.int64).reshape(-1, 2),
        offsets=offsets,
        classes=known,
        declared=classes is not None,
        class_id=class_id,
        confidence=columns.scores(absent=np.nan),
        area=columns.areas(),
        iscrowd=columns.flags(ISCROWD_DATA_FIELD),
        ignore=columns.flags("ignore"),
        source=FromDetections(images, names),
    )


def inherited(new: LabelSet, old: LabelSet) -> LabelSet:
    """Return a set that was made of the images of `old`, with what that knows about them."""
    sizes = np.where(have_masks(new)[:, None], new.sizes, old.sizes)
    images = old.images._replace(sizes=sizes)._asdict()
    if new.classes == old.classes:  # handing them on does not make the list complete
        new = replace(new, declared=new.declared and old.declared)
    return replace(new, **images, normalised=old.normalised, skips=old.skips, skipped=old.skipped)


def described(table: LabelSet, resolution_wh: object, file_names: object) -> LabelSet:
    """Return a set of detections with these arguments of `Labels`."""
    for name, given in (("resolution_wh", resolution_wh), ("file_names", file_names)):
        if (
            isinstance(given, Mapping)
            and given
            and table.keys
            and table.places.keys().isdisjoint(given)
        ):
            raise ValueError(
                f"`{name}` has keys such as {next(iter(given))!r:.60}, but `mapping` has others, "
                f"such as {table.keys[0]!r:.60}. Use the same keys."
            )
    if table.normalised and resolution_wh is not None:
        raise ValueError(
            "`mapping` has normalised coordinates, which would pass for pixels with a size. Pass "
            "`resolution_wh` to `read_yolo` instead, which scales them."
        )
    sizes = with_resolution(table.sizes, resolution_wh, table.places)
    for image in (have_masks(table) & (sizes != table.sizes).any(axis=1)).nonzero()[0][:1]:
        raise ValueError(
            f"`resolution_wh` is {tuple(sizes[image].tolist())} for {table.keys[image]!r:.60}, "
            f"but its masks are {tuple(table.sizes[image].tolist())}. Both are (width, height)."
        )
    if file_names is None:
        return replace(table, sizes=sizes)
    known = table.file_names or [""] * len(table.keys)
    names = [*map(file_names.get, table.keys, known)] if isinstance(file_names, Mapping) else [None]
    if not all(isinstance(name, str | PathLike) for name in names):
        raise TypeError("`file_names` must be a dict from each image's key to its file's name.")
    return replace(table, sizes=sizes, file_names=list(map(fspath, names)))  # type: ignore[arg-type]


def mapped(table: LabelSet, function: Callable[[Detections], DetectionsLike]) -> LabelSet:
    """Return the set of what `function` makes of each image, with all else that `table` knows."""
    each = {key: function(table.source.detections(table, k)) for k, key in enumerate(table.keys)}
    new = from_detections(each, None, "labels.map(function)")
    added = {
        class_id: name for class_id, name in new.classes.items() if class_id not in table.classes
    }
    if added and table.declared:
        raise ValueError(
            f"`function` returns class {next(iter(added))}, which is not among `classes`. To "
            "change those, build `Labels(mapping, classes, resolution_wh=..., file_names=...)`."
        )
    # A box's centre and its size may each be that far.
    reach = 2 * FARTHEST_NORMALISED
    stays = table.normalised and all((np.abs(own.xyxy) <= reach).all() for own in each.values())
    return replace(
        inherited(new, table),
        normalised=stays,
        classes=dict(sorted((table.classes | added).items())),
        declared=table.declared,
    )


def have_masks(table: LabelSet) -> Bools:
    """Return which images have rows with masks, in a set that `from_detections` has just built."""
    return np.asarray(table.sizes.any(axis=1) & (np.diff(table.offsets) > 0))


class FromDetections(NamedTuple):
    """The caller's detections, and what errors call each."""

    images: list[DetectionsLike]
    names: list[str]

    def detections(self, table: LabelSet, image: int) -> Detections:
        """Return a new object with the caller's arrays."""
        return Detections(**fields.as_dict(fields.snapshot(self.images[image])))

    def measured(self, table: LabelSet, target: MetricTarget, rows: Ints) -> Measured:
        """Return the shapes of rows, checked only now."""
        geometry, images = BY_TARGET[target], table.image.take(rows)
        starts = run_starts(images)
        within = np.split(rows - table.offsets.take(images), starts[1:])
        parts = [
            (geometry.read(self.images[image], self.names[image]), own)
            for image, own in zip(images[starts].tolist(), within, strict=False)
        ]
        shapes = geometry.prepare_many(parts)
        return Measured(shapes, shapes.area)


class Rows(NamedTuple):
    """The N rows that a reader found, in the order of its files."""

    image: Ints
    class_id: Ints
    confidence: Floats | None
    xyxy: Floats  # (N, 4); NaN where the box is that of the segmentation
    corners: Floats | None = None  # (N, 4, 2); NaN likewise
    segmentations: Unread = None
    data: Mapping[str, Array] = {}  # for `Detections.data`; an area is NaN where none came

    def take(self, rows: Ints) -> Rows:
        """Return some rows."""
        arrays: list[Any] = [None if own is None else own[rows] for own in self[:5]]
        data = {key: own[rows] for key, own in self.data.items()}
        return Rows._make([*arrays, segmentations.take(self.segmentations, rows), data])


def assemble(
    images: Images, classes: Classes, rows: Rows, faults: Faults, *, normalised: bool = False
) -> LabelSet:
    """Return the set of the rows that `faults` has not refused."""
    if not isinstance(kept := faults.drop(len(rows.image)), slice):
        rows = rows.take(kept)
    is_in_order = (rows.image[1:] >= rows.image[:-1]).all()
    order = (
        np.arange(len(rows.image), dtype=np.int64)
        if is_in_order
        else rows.image.argsort(kind="stable")
    )

    def column(values: Array | None, absent: float) -> Array:
        if values is None:
            return np.full(len(order), absent)
        return values if is_in_order else values.take(order)

    return LabelSet(
        **images._asdict(),
        offsets=offsets_of(np.bincount(rows.image, minlength=len(images.keys))),
        normalised=normalised,
        classes=classes.names,
        declared=classes.declared,
        class_id=column(rows.class_id, 0),
        confidence=column(rows.confidence, np.nan),
        area=column(rows.data.get(AREA_DATA_FIELD), np.nan),
        iscrowd=column(rows.data.get(ISCROWD_DATA_FIELD), False).astype(bool),
        ignore=column(rows.data.get("ignore"), False).astype(bool),
        source=FromFiles(rows, faults.where, order),
        skips=faults.skips,
        skipped=tuple(faults.messages),
    )


class FromFiles(NamedTuple):
    """The source of a set that was read."""

    stored: Rows
    where: InList | InFiles  # what errors call each of those
    order: Ints  # the row of `stored` for each of the set's

    def measured(self, table: LabelSet, target: MetricTarget, rows: Ints) -> Measured:
        """Return the shapes of rows. Segmentations are read only if they are needed."""
        return _MEASURES[target](self.select(table, rows))

    def detections(self, table: LabelSet, image: int) -> Detections:
        """Return one image, in new arrays."""
        rows = table.rows_of(np.array([image]))
        some, class_id = self.select(table, rows), table.class_id.take(rows)
        found = some.segmentations()
        boxes, area = some.boxes()
        data: dict[str, Any] = {key: own.take(some.rows) for key, own in self.stored.data.items()}
        names = [table.classes[each] for each in class_id.tolist()]
        data[CLASS_NAME_DATA_FIELD] = np.array(names, dtype=str)
        if self.stored.corners is not None:
            data[ORIENTED_BOX_COORDINATES] = corners = some.corner_array()
            if found.is_present.any():  # or a rotated box beside a polygon would cover nothing
                quads = pack.of_array(corners[~found.is_present])
                found = found._replace(rings=pack.overwrite(found.rings, ~found.is_present, quads))
        mask, is_segmented = None, found.is_present
        if is_segmented.any() and found.have_canvases.all():
            width, height = table.sizes[image].tolist()
            mask = CompactMask._from_spans(*found.masks(), (height, width))
        if found.is_drawn.any():
            data[POLYGON_DATA_FIELD] = list(Polygons._around(found.polygons()))
        if AREA_DATA_FIELD in data and (is_absent := np.isnan(data[AREA_DATA_FIELD])).any():
            area = np.where(is_segmented, found.extents()[:, 4], area)
            data[AREA_DATA_FIELD][is_absent] = area[is_absent]
        confidence = None if self.stored.confidence is None else table.confidence.take(rows)
        return Detections(boxes.values, mask, confidence, class_id, data=data)

    def select(self, table: LabelSet, rows: Ints) -> _Selection:
        """Return some of the set's rows."""
        return _Selection(self, self.order.take(rows), table.sizes, table.skips)


class _Selection(NamedTuple):
    """Some rows of `source.stored`, as each kind of shape."""

    source: FromFiles
    rows: Ints
    image_sizes: Ints
    skips: bool

    def boxes(self) -> Measured:
        xyxy = self.source.stored.xyxy.take(self.rows, axis=0)
        if not (is_derived := np.isnan(xyxy[:, 0])).any():
            return _with_area(_core.prepare(Kind.BOXES, xyxy))
        derived = self._replace(rows=self.rows[is_derived])
        extents = derived.complete("a box or a segmentation").extents()
        xyxy[is_derived] = extents[:, :4]
        shapes = _core.prepare(Kind.BOXES, xyxy)
        area = shapes.area.copy()
        area[is_derived] = extents[:, 4]  # as in pycocotools
        return Measured(shapes, area)

    def corners(self) -> Measured:
        return _with_area(_core.prepare(Kind.QUADS, self.corner_array()))

    def masks(self) -> Measured:
        found = self.complete()
        return _with_area(_core.prepare(Kind.RUNS, *found.masks(), found.sizes[:, 1]))

    def polygons(self) -> Measured:
        return _with_area(_core.prepare_polygons(self.complete().polygons()))

    def corner_array(self) -> Floats:
        """Return each row's own corners, or else the smallest rectangle around its shape."""
        stored = self.source.stored
        if stored.corners is None:
            if not len(self.rows):
                return np.empty((0, 4, 2))
            problem = "there are no corners, so measure boxes instead."
            raise ValueError(f"{self.where(0)}: {problem} {_HOW_TO_CONVERT.format('obb')}")
        corners = stored.corners.take(self.rows, axis=0)
        if stored.segmentations is not None or np.isnan(corners[:, 0, 0]).any():
            upright = self.boxes().shapes.values[:, BOX_CORNERS]
            rows = (np.isnan(corners) | (corners == upright)).all(axis=(1, 2)).nonzero()[0]
            found = self._replace(rows=self.rows[rows]).segmentations()
            fitted = POLYGONS.rectangles(Polygons._around(found.polygons()))
            corners[rows] = np.where(fitted.any(axis=(1, 2), keepdims=True), fitted, upright[rows])
        return corners

    def segmentations(self) -> Segmentations:
        stored = self.source.stored
        sizes = self.image_sizes.take(stored.image.take(self.rows), axis=0)
        return segmentations.read(stored.segmentations, self.rows, sizes, self.where)

    def complete(self, needed: str = "a segmentation, or measure boxes instead") -> Segmentations:
        """Return the segmentations, of which none may be empty."""
        found = self.segmentations()
        can_skip = not self.skips and self.source.stored.segmentations is not None
        advice = HOW_TO_SKIP if can_skip else _HOW_TO_CONVERT.format("polygons")
        problem = segmentations.absent(needed) + " " + advice
        require(found.is_present, found.where, problem)
        return found

    def where(self, place: int) -> str:
        return self.source.where(int(self.rows[place]))


def _with_area(shapes: Shapes) -> Measured:
    return Measured(shapes, shapes.area)


_MEASURES = {
    MetricTarget.BOXES: _Selection.boxes,
    MetricTarget.ORIENTED_BOUNDING_BOXES: _Selection.corners,
    MetricTarget.MASKS: _Selection.masks,
    MetricTarget.POLYGONS: _Selection.polygons,
}
