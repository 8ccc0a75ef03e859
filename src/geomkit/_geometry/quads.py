"""Quadrilaterals, usually rotated boxes: an `(N, 4, 2)` array of corners."""

from __future__ import annotations

from typing import Any

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import (
    Array,
    Floats,
    Ints,
    at_least_float32,
    corner_envelopes,
    ignoring_underflow,
    owners_of,
    take_rows,
)
from geomkit._core import Groups, Kind, Shapes
from geomkit._core.clusters import Blend, Fused, MeanRectangle
from geomkit._geometry.kind import (
    ANCHOR_STEPS,
    DetectionsLike,
    Geometry,
    PointMap,
    shifted,
    warn_if_outside,
)
from geomkit._polygons import edges
from geomkit._polygons.fill import fill_polygon
from geomkit._polygons.min_rect import (
    around_points,
    around_quads,
    corners_of,
    facing,
    first_edge_angles,
)
from geomkit.config import ORIENTED_BOX_COORDINATES
from geomkit.options import MetricTarget, Position
from geomkit.polygons import Polygons

_NAME = f"detections.data[{ORIENTED_BOX_COORDINATES!r}]"
# Pieces whose directions differ by less, in radians, are aligned but for the detector's noise.
_ALIGNED = np.radians(2)


class QuadGeometry(Geometry):
    """Corners may come in any order. `prepare` puts them in one whose edges do not cross."""

    target = MetricTarget.ORIENTED_BOUNDING_BOXES
    key = ORIENTED_BOX_COORDINATES
    in_data = True
    how_to_add = "Build it with `Detections.from_oriented_boxes`"
    row_shape = (4, 2)
    has_sides = True
    sets_xyxy = True
    _kind = Kind.QUADS

    def check(self, value: Any, name: str) -> Array:
        return value if _core.try_coordinates(value, (4, 2)) else _checks.corners(value, name)

    def check_against_xyxy(self, prepared: Shapes, detections: DetectionsLike) -> None:
        # Not in `read`, where finding the envelopes would slow every small call.
        warn_if_outside(prepared.xyxy, detections.xyxy, _NAME)

    def store(self, corners: Array) -> Array:
        """Copy them, since `xyxy` would not follow a change to the caller's array."""
        return corners.copy()

    def prepare(self, corners: Array) -> Shapes:
        return _core.prepare(self._kind, corners)

    def area(self, corners: Array) -> Array:
        return self.prepare(corners).area.copy()

    def envelope(self, corners: Array) -> Array:
        return corner_envelopes(corners)

    def anchors(self, corners: Array, anchor: Position, xyxy: Array) -> Array:
        """Take the side that spans more x to run from left to right."""
        corners = self.prepare(corners).values
        first, second = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 1]
        first_is_wider = np.abs(first[:, :1]) >= np.abs(second[:, :1])
        with np.errstate(under="ignore"):
            points: Array = corners.sum(axis=1) / 4
            for axis, step in enumerate(ANCHOR_STEPS[anchor]):
                if step:
                    side = np.where(first_is_wider ^ bool(axis), first, second)
                    points += side * np.where(side[:, axis, None] < 0, -step / 2, step / 2)
        return points

    def clip(self, corners: Array, windows: Floats) -> Shapes:
        return edges.within(self.outline(corners), windows)

    def cover(self, corners: Array, height: int, width: int) -> Array:
        """Set the pixels that OpenCV fills."""
        covered = np.zeros((height, width), dtype=np.uint8)
        for ring in self.prepare(corners).values:
            fill_polygon(covered, ring, _NAME)
        return covered

    def convert(self, source: Geometry, shapes: Any, resolution_wh: object) -> Array:
        return source.as_corners(shapes)

    def as_polygons(self, corners: Array) -> Polygons:
        return Polygons._of(self.prepare(corners).values, "corners")

    def as_corners(self, corners: Array) -> Array:
        return corners.copy()

    def move(self, stored: Any, offset: Array, resolution_wh: object = None) -> Array:
        """Keep the layout, which may be `(N, 8)`."""
        given = _checks.array(stored, "xyxyxyxy")
        moved = shifted(self.check(given, "xyxyxyxy"), "xyxyxyxy", offset)
        return moved.reshape(-1, 8) if given.ndim == 2 else moved

    def warp(self, corners: Array, mapped: PointMap, resolution_wh: object) -> Floats:
        return mapped(
            corners.reshape(-1, 2), np.arange(len(corners), dtype=np.int64).repeat(4)
        ).reshape(-1, 4, 2)

    def merge(self, corners: Array, groups: Groups) -> Array:
        """Return the smallest rectangle around each group that is aligned with its leader."""
        dtype = at_least_float32(corners.dtype)
        corners, starts, sizes = take_rows(corners, groups.members), groups.starts, groups.sizes
        leaders = self.prepare(corners.take(starts, axis=0)).values
        origin, edge = leaders[:, 0], leaders[:, 1] - leaders[:, 0]
        edge[~edge.any(axis=1)] = 1, 0
        cos, sin = edge.T / np.hypot(*edge.T)

        # Relative to the leader, so that map coordinates keep their digits.
        x, y = np.subtract(corners.T, origin.T.repeat(sizes, axis=1)[:, None], order="C")
        along, across = cos.repeat(sizes), sin.repeat(sizes)
        u, v = x * along + y * across, y * along - x * across
        u0, v0 = (np.minimum.reduceat(side.min(axis=0), starts) for side in (u, v))
        u1, v1 = (np.maximum.reduceat(side.max(axis=0), starts) for side in (u, v))
        u, v = np.array([u0, u1, u1, u0]), np.array([v0, v0, v1, v1])
        turned_back = np.array([u * cos - v * sin, u * sin + v * cos]).T
        rectangles = np.add(turned_back, origin[:, None], order="C")
        return _checks.narrowed(rectangles, dtype, _NAME)

    def join(self, corners: Array, groups: Groups) -> Array:
        """Return the smallest rectangle around each group, with the leader's first edge first."""
        members = take_rows(corners, groups.members)
        boxes = around_points(_trimmed(members, groups).reshape(-1, 2), 4 * groups.offsets)
        boxes = facing(boxes, first_edge_angles(members.take(groups.starts, axis=0)))
        dtype = at_least_float32(corners.dtype)
        return _checks.narrowed(corners_of(boxes), dtype, _NAME)

    @ignoring_underflow
    def blend(self, corners: Array) -> Blend:
        points = self.prepare(corners).values.view(np.complex128)
        # Sorted, so that the order of the corners cannot choose between equal rectangles.
        boxes = around_quads(np.sort(points, axis=1).view(np.float64))
        return MeanRectangle(corners, facing(boxes, first_edge_angles(corners)))

    def fused(self, corners: Array, fused: Fused, clusters: Ints, is_measured: bool) -> Array:
        return fused.blend.take(fused.states[clusters]).values


def _trimmed(pieces: Array, groups: Groups) -> Array:
    """Return the corners of pieces, with those of a turned piece drawn in to the object.

    The box around a cut-off corner is turned against the object, and its own corners are empty.
    But the object touches each of its sides. So in any direction the object reaches as far as the
    box's second farthest corner, and is not known to reach further.
    """
    starts, sizes, owner = groups.starts, groups.sizes, owners_of(groups.sizes)
    x, y, width, height, angle = around_quads(pieces).T
    # The longest piece has the object's direction. But an upright one may follow a tile border,
    # and a cut across an object can be sqrt(2) times as long as its side.
    is_upright = np.abs(np.sin(2 * angle)) < _ALIGNED
    length = np.maximum(width, height) / np.where(is_upright, np.sqrt(2), 1)
    main = _core.best_first(length, owner).take(starts).repeat(sizes)
    is_turned = (np.abs(np.sin(2 * (angle - angle[main]))) > 2 * _ALIGNED)[:, None]
    if not is_turned.any():
        return pieces

    origin, axis = (x + 1j * y)[main, None], np.exp(1j * angle[main, None])
    local = (pieces[:, :, 0] - origin + 1j * pieces[:, :, 1].astype(np.float64)) / axis
    for side in (local.real, local.imag):
        ranked = np.sort(side, axis=1)
        low, high = np.where(is_turned, ranked[:, 1:3], ranked[:, ::3]).T
        low, high = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
        side[:] = side.clip(low[owner, None], high[owner, None])
    drawn_in = (local * axis + origin)[:, :, None].view(np.float64)
    return np.where(is_turned[:, None], drawn_in, pieces)


QUADS = QuadGeometry()
