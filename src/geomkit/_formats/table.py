"""A label set as one table of rows, so that scoring and writing build no object for an image."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from geomkit import _rings
from geomkit._arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    locate,
    offsets_of,
    owners_of,
    run_starts,
)
from geomkit._core import Shapes
from geomkit._detections import fields
from geomkit._detections.columns import Columns
from geomkit._formats import geometries, reading
from geomkit._formats.geometries import ROWS_PER_BATCH, Batch
from geomkit._formats.linking import Classes, Images, checked_classes
from geomkit._formats.reading import Places
from geomkit._geometry import DetectionsLike, held
from geomkit._rings import Nested
from geomkit._wording import either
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

# A normalised corner may leave its image, but this many images away it is in pixels.
FARTHEST_NORMALISED = 10
FLAGS = ("difficult", "ignore", ISCROWD_DATA_FIELD)
# The fields that the table's own columns stand for: in `Detections.data`, and in COCO's rows.
_IN_DATA = {AREA_DATA_FIELD, CLASS_NAME_DATA_FIELD, ORIENTED_BOX_COORDINATES, POLYGON_DATA_FIELD}
_IN_COCO = {"id", "image_id", "file_name", "category_id", "score", "area", "iscrowd", "difficult"}
_IN_COCO |= {"bbox", "segmentation", "poly", "rbox"}


class Measured(NamedTuple):
    """The geometry of some rows."""

    shapes: Shapes
    area: Floats  # what sorts a row by size: the area that came with it, or else its shape's


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelSet:
    """N rows on some images. Its arrays are checked, and never written to.

    A reader makes one in the order of its files. In `Labels`, the rows come image after image.
    """

    images: Images
    class_list: Classes

    image: Ints  # (N,): the number of each row's image
    class_id: Ints  # (N,)
    confidence: Floats  # (N,); NaN where a row has none
    data: Mapping[str, Array] = field(default_factory=dict)  # `FLAGS`, and areas or NaN

    # The geometry stays as it came until `batch` reads it. It is in the caller's detections,
    detections: list[DetectionsLike] | None = None  # one for each image
    name: str = "mapping"  # what errors call those
    # or else in rows from files.
    origins: Places | None = None
    xyxy: Floats | None = None  # (N, 4); NaN where the box is that of the outline
    corners: Floats | None = None  # (N, 4, 2); NaN where there are none
    rings: Nested | None = None  # N shapes; one without points is its corners or its box
    records: Array | None = None  # (N,): COCO's rows themselves, if they hold more than columns
    is_segmented: bool = False  # whether any of those has a segmentation

    normalised: bool = False  # whether coordinates run from 0 to 1, so that areas are no pixels
    # What a reader took on trust: "class ids" that had no names, and "open ids" if they could well
    # mean other classes; "keys" that may be stems; and "columns", if a last number is the score.
    assumed: frozenset[str] = frozenset()
    header: Mapping[str, Any] | None = None  # the rest of COCO's instances; "images" are by key
    unkept: Mapping[str, int] = field(default_factory=dict)  # how many rows had other fields
    skips: bool = False  # whether it was read with `on_error="skip"`
    skipped: tuple[str, ...] = ()  # a message for each thing that this left out

    @property
    def keys(self) -> list[Hashable]:
        """Those of the images, as are the next three."""
        return self.images.keys

    @property
    def sizes(self) -> Ints:
        return self.images.sizes

    @property
    def file_names(self) -> list[str] | None:
        return self.images.file_names

    @property
    def ranks(self) -> Ints | None:
        return self.images.ranks

    @property
    def classes(self) -> dict[int, str]:
        """The name of each class id."""
        return self.class_list.names

    @property
    def declared(self) -> bool:
        """Whether the classes were given in full."""
        return self.class_list.declared

    @property
    def lent_classes(self) -> Classes:
        """The classes, for another set to find its own among."""
        return replace(self.class_list, class_id=self.class_id)

    @cached_property
    def offsets(self) -> Ints:
        """Where each image's rows begin, and where the last end."""
        return offsets_of(np.bincount(self.image, minlength=len(self.keys)))

    @cached_property
    def area(self) -> Floats:
        """The area that came with each row, or NaN."""
        given = self.data.get(AREA_DATA_FIELD)
        return np.full(len(self.image), np.nan) if given is None else given

    @cached_property
    def is_scored(self) -> bool:
        """Whether any row has a score. In a set from files, all have one then."""
        return not np.isnan(self.confidence).all()

    @cached_property
    def iscrowd(self) -> Bools:
        """Which rows are crowds."""
        return self.flag(ISCROWD_DATA_FIELD)

    @cached_property
    def ignore(self) -> Bools:
        """Which rows are not scored."""
        return self.flag("ignore")

    def flag(self, key: str) -> Bools:
        """Return which rows are set in one of `FLAGS`."""
        if key not in self.data and self.detections is not None:
            return Columns(self.detections, self._names).flags(key)
        return self.data[key].astype(bool) if key in self.data else np.zeros(len(self.image), bool)

    @cached_property
    def _names(self) -> list[str]:
        return [f"{self.name}[{key!r}]" for key in self.keys]

    def where(self, row: int) -> str:
        """Return what errors call a row."""
        if self.origins is None:
            image, within = locate(row, self.offsets)
            return f"`{self._names[image]}` row {within}"
        place = self.origins(row)
        return place if self.records is None else reading.with_id(place, self.records[row])

    def only(self, rows: Ints) -> LabelSet:
        """Return some rows of a set from files."""
        names = "image", "class_id", "confidence", "xyxy", "corners", "records"
        columns = {name: own[rows] for name in names if (own := getattr(self, name)) is not None}
        return replace(
            self,
            **columns,
            data={key: own[rows] for key, own in self.data.items()},
            origins=self.origins and self.origins.only(rows),
            rings=self.rings and _rings.take(self.rings, rows),
        )

    def other_fields(self) -> Counter[str]:
        """Count the rows that have each field besides an image, a class, a score and a shape."""
        flags = {key: self.flag(key) for key in FLAGS}
        flags["ignore"] = flags["ignore"] & ~flags["difficult"]  # readers set the two together
        counts = Counter({key: int(own.sum()) for key, own in flags.items()})
        counts.update(self.unkept)
        for image in self.detections or ():
            own = [key for key in image.data if key not in _IN_DATA and key not in FLAGS]
            own += ["tracker_id"] * (image.tracker_id is not None)
            counts.update(dict.fromkeys(own, len(image.xyxy)))
        return +counts

    def fields_in_records(self) -> Counter[str]:
        """Likewise for those that only COCO's own rows hold, such as key points."""
        counts: Counter[str] = Counter()
        for row, record in enumerate(() if self.records is None else self.records.tolist()):
            try:
                given = reading.fields_of(record)
                others = {key: reading.parsed(given[key]) for key in given.keys() - _IN_COCO}
            except ValueError:  # such as a name that is not UTF-8
                others = {"unreadable": True}
            for key, value in others.items():
                counts[key] += _is_set(value, key) and not (key == "ignore" and self.ignore[row])
        return +counts

    # The shapes

    @property
    def has_outlines(self) -> bool:
        """Whether a set from files has rings or masks. Then each row without them is its box."""
        return self.is_segmented or self.rings is not None

    def are_only_boxes(self) -> bool:
        """Return whether no row has an outline or corners."""
        if self.detections is not None:
            return all(held(image) <= {"boxes"} for image in self.detections)
        return not self.has_outlines and self.corners is None

    @cached_property
    def geometries(self) -> frozenset[str]:
        """The values of `MetricTarget` that all rows can be measured as, without conversion."""
        if self.detections is not None:
            kinds = [own for own in map(held, self.detections) if own]
            return frozenset.intersection(*kinds) if kinds else frozenset()
        are_quads = self.has_outlines and self.holds_for_all(lambda batch: batch.quads()[0])
        has = {
            "boxes": True,
            "obb": self.corners is not None or are_quads,
            "polygons": self.has_outlines,
            "masks": self.has_outlines and geometries.have_canvases(self.sizes)[self.image].any(),
        }
        return frozenset(kind for kind in has if has[kind] and len(self.image))

    def holds_for_all(self, test: Callable[[Batch], Bools]) -> bool:
        """Return whether every row passes a test, which a damaged one does not."""
        rows = np.arange(len(self.image), dtype=np.int64)
        parts = np.split(rows, range(8, len(rows), ROWS_PER_BATCH))  # a few mostly settle it
        with suppress(ValueError):
            return all(test(self.batch(part)).all() for part in parts)
        return False

    def batch(self, rows: Ints, target: MetricTarget | None = None) -> Batch:
        """Return the geometry of any rows, in their order: all of it, or what a `target` needs."""
        image = self.image[rows]
        xyxy = np.zeros((len(rows), 4)) if self.xyxy is None else self.xyxy[rows]
        batch = Batch.of_boxes(rows, self.where, self.sizes[image], self.normalised, xyxy)
        if self.detections is not None:
            starts = run_starts(image)
            within = np.split(rows - self.offsets[image], starts[1:])
            each = zip(image[starts].tolist(), within, strict=False)
            parts = [(self.detections[place], self._names[place], own) for place, own in each]
            return geometries.with_detections(batch, parts, target, self.iscrowd[rows])
        if self.corners is not None:
            batch = replace(batch, corners=self.corners[rows])
        if self.rings is not None:
            return replace(batch, rings=_rings.take(self.rings, rows))
        if self.records is not None and self.is_segmented:
            wanted = np.isnan(xyxy[:, 0]) | (target is not MetricTarget.BOXES)
            return geometries.with_segmentations(batch, self.records[rows], wanted)
        return batch

    def complete_batch(self, rows: Ints, target: MetricTarget | None = None) -> Batch:
        """Likewise, but refuse a row that has no geometry at all."""
        batch = self.batch(rows, target)
        problem = "the segmentation is empty or absent. Give it a box or a segmentation."
        batch.require(batch.has_geometry, problem + reading.how_to_skip())
        return batch

    def measured(self, target: MetricTarget, rows: Ints) -> Measured:
        """Return the geometry of any rows, in their order.

        Raises:
            ValueError: Naming the first row that lacks this geometry, or whose own is damaged.
        """
        batch = self.complete_batch(rows, target)
        is_bare = self.detections is None and self.are_only_boxes()
        if len(rows) and is_bare and target is not MetricTarget.BOXES:
            lacking = "the segmentation is empty or absent. Give it a segmentation, or"
            if target is MetricTarget.ORIENTED_BOUNDING_BOXES:
                lacking = "there are no corners, so"
            convert = f'`labels.map(lambda image: image.to_geometry("{target.value}"))`'
            how = either(convert, f"geomkit convert --to coco --target {target.value}")
            batch.refuse(0, f"{lacking} measure boxes instead. Or make them: {how}.")
        shapes = batch.prepared(target)
        area = shapes.area
        if target is MetricTarget.BOXES and (is_derived := np.isnan(batch.xyxy[:, 0])).any():
            area = np.where(is_derived, batch.extents[:, 4], area)  # as in pycocotools
        return Measured(shapes, np.where(np.isnan(given := self.area[rows]), area, given))

    def detections_of(self, image: int) -> Detections:
        """Return one image as a new object. Only the caller's own arrays are shared."""
        if self.detections is not None:
            return Detections(**fields.as_dict(fields.snapshot(self.detections[image])))
        rows = np.arange(*self.offsets[image : image + 2], dtype=np.int64)
        batch, class_id, mask = self.complete_batch(rows), self.class_id[rows], None
        data: dict[str, Any] = {key: own[rows] for key, own in self.data.items()}
        names = [self.classes[each] for each in class_id.tolist()]
        data[CLASS_NAME_DATA_FIELD] = np.array(names, dtype=str)
        if self.corners is not None:
            data[ORIENTED_BOX_COORDINATES] = batch.rectangles()
        if self.has_outlines and len(rows):
            if geometries.have_canvases(batch.sizes).all():
                width, height = self.sizes[image].tolist()
                spans = batch.filled(~batch.is_encoded).masks
                mask = CompactMask._from_spans(*spans, (height, width))
            if batch.has_rings.any() or not batch.is_encoded.any():
                data[POLYGON_DATA_FIELD] = list(batch.outlines)
        if AREA_DATA_FIELD in data and (is_absent := np.isnan(data[AREA_DATA_FIELD])).any():
            data[AREA_DATA_FIELD][is_absent] = batch.extents[is_absent, 4]
        confidence = self.confidence[rows] if self.is_scored else None
        return Detections(batch.boxes, mask, confidence, class_id, data=data)


def _is_set(value: object, key: str) -> bool:
    """Return whether a field says anything. An id of 0 does, but a flag of 0 does not."""
    if isinstance(value, str | list | tuple | dict):
        return bool(value)
    return value is not None and not (key == "ignore" and not value)


def from_detections(mapping: object, classes: object, name: str = "mapping") -> LabelSet:
    """Return the set of a mapping from key to detections. Errors call that `name`."""
    if not isinstance(mapping, Mapping):
        raise TypeError(
            f"`{name}` is of type {type(mapping).__name__}. Pass a dict from each image's key to "
            "its `Detections`; for a list, `dict(enumerate(images))`."
        )
    given, names = list(mapping.values()), [f"{name}[{key!r}]" for key in mapping]
    for image, label in zip(given, names, strict=True):
        fields.check_detections(image, label)
        if image.class_id is None and len(image.xyxy):
            raise ValueError(f"`{label}.class_id` is None. Give each row a class, if only 0.")
    columns = Columns(images := list(map(fields.snapshot, given)), names)
    class_id, named = columns.class_ids(), columns.class_names() if classes is None else {}
    sizes = [(0, 0) if image.mask is None else image.mask.shape[:0:-1] for image in images]
    table = LabelSet(
        images=Images(list(mapping), np.array(sizes, np.int64).reshape(-1, 2)),
        class_list=Classes(named, declared=False),
        image=owners_of(np.array(columns.counts, np.int64)),
        class_id=class_id,
        confidence=columns.scores(absent=np.nan),
        data={
            AREA_DATA_FIELD: columns.areas(),
            **{key: columns.flags(key) for key in ("ignore", ISCROWD_DATA_FIELD)},
        },
        detections=images,
        name=name,
    )
    return with_classes(table, classes)


def with_classes(table: LabelSet, classes: object) -> LabelSet:
    """Return a set with the argument `classes`. None keeps only the classes that occur."""
    old = table.class_list
    if classes is None:
        names = {k: old.names.get(k, str(k)) for k in np.unique(table.class_id).tolist()}
        return replace(table, class_list=replace(old, names=names, declared=False))
    names = checked_classes(classes)
    for row in np.isin(table.class_id, list(names), invert=True).nonzero()[0][:1]:
        raise ValueError(
            f"{table.where(row)} has class {table.class_id[row]}, which `classes` lacks. Add it "
            "there."
        )
    return replace(table, class_list=Classes(names, declared=True))
