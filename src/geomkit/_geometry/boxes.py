"""Upright boxes: an `(N, 4)` array of `(x1, y1, x2, y2)`. Every `Detections` has them."""

from __future__ import annotations

from typing import Any

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import (
    BOX_CORNERS,
    FLOAT64,
    Array,
    Floats,
    Ints,
    at_least_float32,
    columns,
    corner_envelopes,
    despite_underflow,
)
from geomkit._core import Groups, Kind, Shapes
from geomkit._core.clusters import Blend, Fused, MeanBox, mean_boxes
from geomkit._geometry.kind import ANCHOR_STEPS, Geometry, PointMap, shifted
from geomkit._geometry.quads import QUADS
from geomkit._polygons.edges import shared_boxes
from geomkit.options import MetricTarget, Position
from geomkit.polygons import Polygons


class BoxGeometry(Geometry):
    """A box that is inside out overlaps nothing."""

    target = MetricTarget.BOXES
    key = "xyxy"
    row_shape = (4,)
    has_sides = True
    _kind = Kind.BOXES

    def check(self, value: Any, name: str) -> Array:
        return value if _core.try_coordinates(value, (4,)) else _checks.boxes(value, name)

    def prepare(self, xyxy: Array) -> Shapes:
        return _core.prepare(self._kind, xyxy)

    def area(self, xyxy: Array) -> Array:
        x1, y1, x2, y2 = columns(xyxy.astype(FLOAT64, copy=False))
        area = despite_underflow(np.multiply, x2 - x1, y2 - y1)
        return _checks.narrowed(area, at_least_float32(xyxy.dtype), "xyxy")

    def envelope(self, xyxy: Array) -> Array:
        return xyxy

    def anchors(self, shapes: Array, anchor: Position, xyxy: Array) -> Array:
        def pick(axis: int, step: int) -> Array:
            if step:
                return shapes[:, axis if step < 0 else axis + 2]
            with np.errstate(under="ignore"):
                return shapes[:, axis] / 2 + shapes[:, axis + 2] / 2

        step_x, step_y = ANCHOR_STEPS[anchor]
        return np.array([pick(0, step_x), pick(1, step_y)]).T.copy()

    def centers(self, xyxy: Array) -> Array:
        """Return the `(N, 2)` centres, which stand in for the centroids of empty shapes."""
        return self.anchors(self.check(xyxy, "detections.xyxy"), Position.CENTER, xyxy)

    def clip(self, xyxy: Array, windows: Floats) -> Shapes:
        return self.prepare(shared_boxes(xyxy.astype(np.float64), windows))

    def cover(self, xyxy: Array, height: int, width: int) -> Array:
        """Set the pixels within the truncated boxes."""
        covered = np.zeros((height, width), dtype=bool)
        edges = xyxy.astype(np.float64).clip(0, [width, height] * 2).astype(np.int64)
        for left, top, right, bottom in edges.tolist():
            covered[top:bottom, left:right] = True
        return covered

    def convert(self, source: Geometry, shapes: Any, resolution_wh: object) -> Array:
        return source.envelope(shapes).copy()

    def as_polygons(self, xyxy: Array) -> Polygons:
        return Polygons._of(self.as_corners(xyxy), "xyxy")

    def as_corners(self, xyxy: Array) -> Array:
        """Flatten a box that is inside out, so that it still has no area."""
        flattened = np.hstack([xyxy[:, :2], np.maximum(xyxy[:, :2], xyxy[:, 2:])])
        return flattened.take(BOX_CORNERS, axis=1)

    def move(self, stored: Any, offset: Array, resolution_wh: object = None) -> Array:
        return shifted(self.check(stored, "xyxy"), "xyxy", offset)

    def warp(self, xyxy: Array, mapped: PointMap, resolution_wh: object) -> Floats:
        """Return the envelopes of the mapped corners."""
        return corner_envelopes(QUADS.warp(xyxy[:, BOX_CORNERS], mapped, resolution_wh))

    def merge(self, xyxy: Array, groups: Groups) -> Array:
        """Return the box around each group."""
        return groups.envelopes(xyxy).astype(at_least_float32(xyxy.dtype), copy=False)

    def blend(self, xyxy: Array) -> Blend:
        return MeanBox(xyxy)

    def fused(self, xyxy: Array, fused: Fused, clusters: Ints, is_measured: bool) -> Array:
        return mean_boxes(xyxy, fused.groups.take(clusters), fused.weights)


BOXES = BoxGeometry()
