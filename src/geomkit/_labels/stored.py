"""What a reader found, in the order of its files, and the table that puts it in order of images."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from geomkit import _core
from geomkit._arrays import Array, Floats, Ints, offsets_of
from geomkit._core import Kind, Shapes
from geomkit._labels.faults import Where, require
from geomkit._labels.images import Images
from geomkit._labels.segmentations import Segmentations
from geomkit._labels.table import Measured, Table, mask_shapes
from geomkit._polygons import edges
from geomkit._polygons.nesting import Nested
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


class Stored(NamedTuple):
    """The geometry and further columns of N rows."""

    xyxy: Floats  # (N, 4); NaN where the box is that of the segmentation
    where: Where  # what errors call a row
    corners: Floats | None = None  # (N, 4, 2)
    # From some rows, the sizes of their images and what errors call each of them.
    segmentations: Callable[[Ints, Ints, Where], Segmentations] | None = None
    data: Mapping[str, Array] = {}  # for `Detections.data`; an area is NaN where none came


def assemble(
    images: Images,
    image: Ints,
    stored: Stored,
    *,
    classes: dict[int, str],
    declared: bool,
    class_id: Ints,
    confidence: Floats | None = None,
    normalised: bool = False,
) -> Table:
    """Return the table of rows in any order, given the `image` of each."""
    order = image.argsort(kind="stable")

    def column(values: Array | None, absent: float) -> Array:
        return np.full(len(order), absent) if values is None else values.take(order)

    return Table(
        **images._asdict(),
        offsets=offsets_of(np.bincount(image, minlength=len(images.keys))),
        normalised=normalised,
        classes=classes,
        declared=declared,
        class_id=class_id.take(order),
        confidence=column(confidence, np.nan),
        area=column(stored.data.get(AREA_DATA_FIELD), np.nan),
        iscrowd=column(stored.data.get(ISCROWD_DATA_FIELD), False).astype(bool),
        ignore=column(stored.data.get("ignore"), False),
        source=FromFiles(stored, order, is_scored=confidence is not None),
    )


class FromFiles(NamedTuple):
    """The source of a table that was read."""

    stored: Stored
    order: Ints  # the row of `stored` for each of the table's
    is_scored: bool

    def measured(self, table: Table, target: MetricTarget, rows: Ints) -> Measured:
        """Return the shapes of rows. Segmentations are read only if they are needed."""
        return _MEASURES[target](self._rows(table, rows))

    def detections(self, table: Table, image: int) -> Detections:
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

    def _rows(self, table: Table, rows: Ints) -> _Rows:
        sizes = table.sizes.take(table.image.take(rows), axis=0)
        return _Rows(self.stored, self.order.take(rows), sizes)


class _Rows(NamedTuple):
    """Some rows of `stored`, as each kind of shape."""

    stored: Stored
    rows: Ints
    sizes: Ints

    def boxes(self) -> Measured:
        xyxy = self.stored.xyxy.take(self.rows, axis=0)
        if not (is_derived := np.isnan(xyxy[:, 0])).any():
            return _with_area(_core.prepare(Kind.BOXES, xyxy))
        derived = _Rows(self.stored, self.rows[is_derived], self.sizes[is_derived])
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
        return _with_area(mask_shapes(*self.complete().masks(), self.sizes[:, 1]))

    def polygons(self) -> Measured:
        return _with_area(edges.prepare(self.complete().polygons()))

    def segmentations(self) -> Segmentations:
        read = self.stored.segmentations or _blank
        return read(self.rows, self.sizes, self.where)

    def complete(self, wanted: str = "a segmentation, or measure boxes instead") -> Segmentations:
        """Return the segmentations, of which none may be empty."""
        found = self.segmentations()
        problem = f"the segmentation is empty or absent. Give it {wanted}."
        require(found.is_encoded | found.is_drawn, found.where, problem)
        return found

    def where(self, place: int) -> str:
        return self.stored.where(int(self.rows[place]))


def _blank(rows: Ints, sizes: Ints, where: Where) -> Segmentations:
    none = np.zeros(1, np.int64)
    no_shapes = Nested(np.empty((0, 2)), none, none, none.repeat(len(rows) + 1))
    return Segmentations(no_shapes, np.zeros(len(rows), bool), [], sizes, where)


def _with_area(shapes: Shapes) -> Measured:
    return Measured(shapes, shapes.area)


_MEASURES = {
    MetricTarget.BOXES: _Rows.boxes,
    MetricTarget.ORIENTED_BOUNDING_BOXES: _Rows.corners,
    MetricTarget.MASKS: _Rows.masks,
    MetricTarget.POLYGONS: _Rows.polygons,
}
