"""Polygons with holes and several parts: a `Polygons`.

They are stored as a plain list with each row's parts, because supervision takes only lists and
arrays in `data`. So they are packed again for each call, and the list may hold any shape that
`Polygons` takes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import Array, Bools, Floats, Ints, owners_of
from geomkit._core import Groups, Shapes, spans
from geomkit._geometry.boxes import BOXES
from geomkit._geometry.kind import DetectionsLike, Geometry, PointMap, warn_if_outside
from geomkit._masks import runs
from geomkit._polygons import edges, fill, pack
from geomkit._polygons.edges import centroids
from geomkit.config import POLYGON_DATA_FIELD
from geomkit.options import MetricTarget, Position
from geomkit.polygons import Polygons

_NAME = f"detections.data[{POLYGON_DATA_FIELD!r}]"


class PolygonGeometry(Geometry):
    """A shape is the union of its parts, which may overlap."""

    target = MetricTarget.POLYGONS
    key = POLYGON_DATA_FIELD
    in_data = True
    how_to_add = "Build it with `Detections.from_polygons`"
    sets_xyxy = True

    def check(self, value: Any, name: str) -> Polygons:
        return Polygons._of(value, name)

    def read(
        self, detections: DetectionsLike, name: str, missing: type[Exception] = ValueError
    ) -> Any:
        """Also warn of polygons that were left behind, as supervision leaves them."""
        polygons = super().read(detections, name, missing)
        warn_if_outside(polygons.xyxy, detections.xyxy, f"{name}.data[{self.key!r}]")
        return polygons

    def store(self, polygons: Polygons) -> list[Any]:
        return list(polygons)

    def overwrite(self, stored: Any, rows: Bools, polygons: Polygons) -> list[Any]:
        column = list(stored)
        for row, shape in zip(rows.nonzero()[0].tolist(), polygons, strict=True):
            column[row] = shape
        return column

    def prepare(self, polygons: Polygons) -> Shapes:
        return polygons._prepared

    def prepare_many(self, parts: Sequence[tuple[Polygons, Ints]]) -> Shapes:
        taken = [pack.take(polygons._nested, rows) for polygons, rows in parts]
        return _core.prepare_polygons(pack.concatenate(taken))

    def area(self, polygons: Polygons) -> Floats:
        return polygons.area

    def envelope(self, polygons: Polygons) -> Floats:
        return polygons.xyxy

    def anchors(self, polygons: Polygons, anchor: Position, xyxy: Array) -> Array:
        has_area = polygons.area[:, None] > 0
        return np.where(has_area, centroids(polygons._prepared), BOXES.centers(xyxy))

    def clip(self, polygons: Polygons, windows: Floats) -> Shapes:
        return edges.within(polygons._prepared, windows)

    def cover(self, polygons: Polygons, height: int, width: int) -> Array:
        """Set the pixels whose centres are inside."""
        filled = fill.runs(polygons._nested, height, width, "center", _NAME)[0]
        return runs.to_mask(np.column_stack(spans.merge(*filled.T)), height, width)

    def convert(self, source: Geometry, shapes: Any, resolution_wh: object) -> Polygons:
        return source.as_polygons(shapes)

    def as_polygons(self, polygons: Polygons) -> Polygons:
        return polygons

    def move(self, stored: Any, offset: Array, resolution_wh: object) -> list[Any]:
        nested = self.check(stored, _NAME)._nested
        points = _checks.coordinates(nested.points + offset.astype(np.float64), "offset")
        return list(Polygons._around(nested._replace(points=points)))

    def warp(self, polygons: Polygons, mapped: PointMap, resolution_wh: object) -> Polygons:
        nested = polygons._nested
        points = mapped(nested.points, owners_of(np.diff(nested.point_starts)))
        return Polygons._around(nested._replace(points=points))

    def merge(self, polygons: Polygons, groups: Groups) -> Polygons:
        """Return each group as one shape with all its members' parts."""
        nested = pack.take(polygons._nested, groups.members)
        starts = nested.shape_starts.take(groups.offsets)
        return Polygons._around(nested._replace(shape_starts=starts))

    def check_fusable(self, present: Sequence[Geometry]) -> None:
        raise ValueError(
            "`detections` has polygons, which have no mean. Use `with_nms` or `with_nmm`, or fuse "
            "masks from `CompactMask.from_polygons` or rotated boxes from `min_area_rect`."
        )


POLYGONS = PolygonGeometry()
