"""A label set as flat columns, so that scoring builds no object for an image.

Its geometry stays as it came, from files or from the caller's detections, until it is asked for.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import (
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
from geomkit._checks import state
from geomkit._core import Kind, Shapes
from geomkit._detections import fields
from geomkit._detections.columns import Columns
from geomkit._geometry import BY_TARGET, MASKS, DetectionsLike
from geomkit._labels import segmentations
from geomkit._labels.files import InFiles, InList, require
from geomkit._labels.linking import Classes, Images, checked_classes
from geomkit._labels.segmentations import Segmentations, Unread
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


class Measured(NamedTuple):
    """The geometry of some rows."""

    shapes: Shapes
    area: Floats  # what sorts a row by size: the area that came with it, or else its shape's


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelSet:
    """I images with N rows in all, image after image. Its arrays are checked, and never written to.

    Within an image, rows are in the order of `labels[key]`. A COCO file's images are by rising id,
    the order in which pycocotools breaks ties between scores.
    """

    keys: list[Hashable]  # (I,)
    sizes: Ints  # (I, 2) width and height; 0 where unknown. An image's masks are of this size.
    offsets: Ints  # (I + 1,): where each image's rows begin
    file_names: list[str] | None = None  # (I,), if the keys are not the files' names
    normalised: bool = False  # whether coordinates run from 0 to 1, so that areas are no pixels

    classes: dict[int, str]  # by rising id, with every id that occurs
    declared: bool  # whether `classes` was given in full, not gathered from the rows

    class_id: Ints  # (N,), as are the rest
    confidence: Floats  # NaN where a row has none
    area: Floats  # NaN where none came with a row
    iscrowd: Bools
    ignore: Bools

    source: FromFiles | FromDetections

    @property
    def images(self) -> Images:
        """The images, to lend to another set."""
        return Images(self.keys, self.sizes, self.file_names)

    @property
    def class_list(self) -> Classes:
        """The classes, likewise."""
        return Classes(self.classes, self.declared)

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
    """The geometry and further columns of N rows that a reader found, in the order of its files."""

    xyxy: Floats  # (N, 4); NaN where the box is that of the segmentation
    where: InList | InFiles  # what errors call a row
    corners: Floats | None = None  # (N, 4, 2)
    segmentations: Unread = None
    data: Mapping[str, Array] = {}  # for `Detections.data`; an area is NaN where none came


def assemble(
    images: Images,
    image: Ints,
    stored: Rows,
    *,
    classes: Classes,
    class_id: Ints,
    confidence: Floats | None = None,
    normalised: bool = False,
) -> LabelSet:
    """Return the set of rows in any order, given the `image` of each."""
    order = image.argsort(kind="stable")

    def column(values: Array | None, absent: float) -> Array:
        return np.full(len(order), absent) if values is None else values.take(order)

    return LabelSet(
        **images._asdict(),
        offsets=offsets_of(np.bincount(image, minlength=len(images.keys))),
        normalised=normalised,
        classes=classes.names,
        declared=classes.declared,
        class_id=class_id.take(order),
        confidence=column(confidence, np.nan),
        area=column(stored.data.get(AREA_DATA_FIELD), np.nan),
        iscrowd=column(stored.data.get(ISCROWD_DATA_FIELD), False).astype(bool),
        ignore=column(stored.data.get("ignore"), False),
        source=FromFiles(stored, order, is_scored=confidence is not None),
    )


class FromFiles(NamedTuple):
    """The source of a set that was read."""

    stored: Rows
    order: Ints  # the row of `stored` for each of the table's
    is_scored: bool

    def measured(self, table: LabelSet, target: MetricTarget, rows: Ints) -> Measured:
        """Return the shapes of rows. Segmentations are read only if they are needed."""
        return _MEASURES[target](self._rows(table, rows))

    def detections(self, table: LabelSet, image: int) -> Detections:
        """Return one image, in new arrays."""
        rows = table.rows_of(np.array([image]))
        some, class_id = self._rows(table, rows), table.class_id.take(rows)
        found = some.segmentations()
        boxes, area = some.boxes()
        data: dict[str, Any] = {key: own.take(some.rows) for key, own in self.stored.data.items()}
        names = [table.classes[each] for each in class_id.tolist()]
        data[CLASS_NAME_DATA_FIELD] = np.array(names, dtype=str)
        if self.stored.corners is not None:
            data[ORIENTED_BOX_COORDINATES] = self.stored.corners.take(some.rows, axis=0)
        mask, is_drawn = None, found.is_drawn
        is_segmented = is_drawn | found.is_encoded
        if is_segmented.any() and found.have_canvases.all():
            width, height = table.sizes[image].tolist()
            mask = CompactMask._from_spans(*found.masks(), (height, width))
        if is_drawn.any():
            data[POLYGON_DATA_FIELD] = list(Polygons._around(found.polygons()))
        if AREA_DATA_FIELD in data and (is_absent := np.isnan(data[AREA_DATA_FIELD])).any():
            area = np.where(is_segmented, found.extents()[:, 4], area)
            data[AREA_DATA_FIELD][is_absent] = area[is_absent]
        confidence = table.confidence.take(rows) if self.is_scored else None
        return Detections(boxes.values, mask, confidence, class_id, data=data)

    def _rows(self, table: LabelSet, rows: Ints) -> _Selection:
        sizes = table.sizes.take(table.image.take(rows), axis=0)
        return _Selection(self.stored, self.order.take(rows), sizes)


class _Selection(NamedTuple):
    """Some rows of `stored`, as each kind of shape."""

    stored: Rows
    rows: Ints
    sizes: Ints

    def boxes(self) -> Measured:
        xyxy = self.stored.xyxy.take(self.rows, axis=0)
        if not (is_derived := np.isnan(xyxy[:, 0])).any():
            return _with_area(_core.prepare(Kind.BOXES, xyxy))
        derived = _Selection(self.stored, self.rows[is_derived], self.sizes[is_derived])
        extents = derived.complete("a box or a segmentation").extents()
        xyxy[is_derived] = extents[:, :4]
        shapes = _core.prepare(Kind.BOXES, xyxy)
        area = shapes.area.copy()
        area[is_derived] = extents[:, 4]  # as in pycocotools
        return Measured(shapes, area)

    def corners(self) -> Measured:
        if self.stored.corners is None and len(self.rows):
            raise ValueError(f"{self.where(0)}: there are no corners, so measure boxes instead.")
        corners = np.empty((0, 4, 2)) if self.stored.corners is None else self.stored.corners
        return _with_area(_core.prepare(Kind.QUADS, corners.take(self.rows, axis=0)))

    def masks(self) -> Measured:
        return _with_area(MASKS.prepare_spans(*self.complete().masks(), self.sizes[:, 1]))

    def polygons(self) -> Measured:
        return _with_area(_core.prepare_polygons(self.complete().polygons()))

    def segmentations(self) -> Segmentations:
        return segmentations.read(self.stored.segmentations, self.rows, self.sizes, self.where)

    def complete(self, wanted: str = "a segmentation, or measure boxes instead") -> Segmentations:
        """Return the segmentations, of which none may be empty."""
        found = self.segmentations()
        problem = f"the segmentation is empty or absent. Give it {wanted}."
        require(found.is_encoded | found.is_drawn, found.where, problem)
        return found

    def where(self, place: int) -> str:
        return self.stored.where(int(self.rows[place]))


def _with_area(shapes: Shapes) -> Measured:
    return Measured(shapes, shapes.area)


_MEASURES = {
    MetricTarget.BOXES: _Selection.boxes,
    MetricTarget.ORIENTED_BOUNDING_BOXES: _Selection.corners,
    MetricTarget.MASKS: _Selection.masks,
    MetricTarget.POLYGONS: _Selection.polygons,
}


def to_state(table: LabelSet) -> dict[str, Any]:
    """Return the fields that `Labels` pickles. Every later release must read them."""
    shared = table.images._asdict() | {"classes": table.classes, "declared": table.declared}
    shared["normalised"] = table.normalised
    if isinstance(table.source, FromDetections):
        return shared | {"detections": list(map(fields.as_dict, table.source.images))}
    stored, order, is_scored = table.source
    unread, where = stored.segmentations, stored.where
    if isinstance(where, InFiles):
        where = replace(where, lines=np.asarray(where.lines))
    return shared | {
        # For each row of the set, image after image.
        "offsets": table.offsets,
        "class_id": table.class_id,
        "confidence": table.confidence if is_scored else None,
        "order": order,
        # For each row of the files, which `order` points at.
        "xyxy": stored.xyxy,
        "corners": stored.corners,
        "segmentations": Polygons._around(unread) if isinstance(unread, pack.Nested) else unread,
        "data": dict(stored.data),
        "where": dict(vars(where)),
    }


def from_state(saved: dict[str, Any]) -> LabelSet:
    """Return the set that `to_state` was given, after checking all that other code relies on."""

    def column(key: str, dtype: type, *shape: int, within: Mapping[str, Any] = saved) -> Array:
        values: Array = within[key].astype(dtype, casting="safe", copy=False)
        state.require(values.shape == shape, key)
        return values

    keys, file_names = list(saved["keys"]), saved["file_names"]
    sizes = column("sizes", np.int64, len(keys), 2)
    state.require(len(set(keys)) == len(keys), "keys")
    state.require(((sizes >= 0) & (sizes <= _checks.MAX_CELLS)).all(), "sizes")
    state.require(file_names is None or len(file_names) == len(keys), "file_names")
    images = Images(keys, sizes, file_names and list(map(str.__str__, file_names)))
    classes = Classes(checked_classes(saved["classes"]), bool(saved["declared"]))
    normalised = bool(saved["normalised"])
    if "detections" in saved:
        given = {k: SimpleNamespace(**v) for k, v in zip(keys, saved["detections"], strict=True)}
        table = from_detections(given, classes.names)
        state.require((table.sizes == sizes)[table.sizes.any(axis=1)].all(), "sizes")
        return replace(table, **images._asdict(), declared=classes.declared, normalised=normalised)

    count = len(saved["xyxy"])
    order, offsets = column("order", np.int64, count), column("offsets", np.int64, len(keys) + 1)
    state.require((np.sort(order) == np.arange(count)).all(), "order")
    state.require(
        offsets[0] == 0 and offsets[-1] == count and (np.diff(offsets) >= 0).all(), "offsets"
    )
    class_id, xyxy = column("class_id", np.int64, count), column("xyxy", np.float64, count, 4)
    state.require(np.isin(class_id, list(classes.names)).all(), "class_id")
    is_box = np.isfinite(xyxy).all(axis=1) & (xyxy[:, :2] <= xyxy[:, 2:]).all(axis=1)
    state.require((is_box | np.isnan(xyxy).all(axis=1)).all(), "xyxy")
    confidence = corners = None
    back = order.argsort()
    if saved["confidence"] is not None:
        confidence = _checks.finite(column("confidence", np.float64, count), "confidence")[back]
    if saved["corners"] is not None:
        corners = _checks.finite(column("corners", np.float64, count, 4, 2), "corners")
    unread, data = saved["segmentations"], dict(saved["data"])
    state.require(
        unread is None or (isinstance(unread, list | Polygons) and len(unread) == count),
        "segmentations",
    )
    for key in data:
        values = column(key, np.float64, count, within=data)
        state.require(not ((values < 0) | np.isinf(values)).any(), key)
    where = (InList if "ids" in saved["where"] else InFiles)(**saved["where"])
    state.require(not count or (where(0) and where(count - 1)), "where")
    unread = unread._nested if isinstance(unread, Polygons) else unread
    return assemble(
        images,
        owners_of(np.diff(offsets))[back],
        Rows(xyxy, where, corners, unread, data),
        classes=classes,
        class_id=class_id[back],
        confidence=confidence,
        normalised=normalised,
    )
