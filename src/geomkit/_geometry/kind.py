"""What a kind of geometry must do, and the parts of that which the kinds share."""

from __future__ import annotations

import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import (
    FLOAT64,
    Array,
    Bools,
    Floats,
    Ints,
    expand,
    join_exactly,
    offsets_of,
    take_rows,
)
from geomkit._core import Candidates, Groups, Shapes
from geomkit._core.clusters import Blend, Fused
from geomkit._polygons import min_rect
from geomkit.options import MetricTarget, Position
from geomkit.polygons import Polygons

_COMPLEX = np.dtype(np.complex128)
# Steps from the centre of a box to each anchor, in half widths and half heights.
ANCHOR_STEPS = {
    Position.TOP_LEFT: (-1, -1),
    Position.TOP_CENTER: (0, -1),
    Position.TOP_RIGHT: (1, -1),
    Position.CENTER_LEFT: (-1, 0),
    Position.CENTER: (0, 0),
    Position.CENTER_RIGHT: (1, 0),
    Position.BOTTOM_LEFT: (-1, 1),
    Position.BOTTOM_CENTER: (0, 1),
    Position.BOTTOM_RIGHT: (1, 1),
}


class DetectionsLike(Protocol):
    """Anything with the fields of `Detections`."""

    xyxy: Any
    mask: Any
    confidence: Any
    class_id: Any
    tracker_id: Any
    data: Any
    metadata: Any


class PointMap(Protocol):
    """Maps `(K, 2)` points, given the row of each. It refuses results beyond `farthest`."""

    def __call__(self, xy: Array, rows: Ints, farthest: float = ...) -> Floats: ...


class Geometry(ABC):
    """One kind of shape: where `Detections` keeps it, and how each job is done for it.

    `shapes` are N shapes as `check` returns them. `stored` is what a `Detections` holds, unchecked.
    """

    target: MetricTarget
    key: str
    in_data = False  # whether `key` is in `data`, not a field
    how_to_add = "Set it"
    row_shape: tuple[int, ...] | None = None  # of one shape, if `shapes` is an array of coordinates
    has_canvas = False
    has_sides = False  # whether anchors lie on it; if not, it has a centre of mass
    sets_xyxy = False  # whether a merged row's `xyxy` follows this geometry

    # Reading and storing

    @abstractmethod
    def check(self, value: Any, name: str) -> Any:
        """Return what a user passed as `shapes`, or raise an error that calls it `name`."""

    def stored(self, detections: DetectionsLike) -> Any:
        """Return this geometry as it is stored, or None."""
        return detections.data.get(self.key) if self.in_data else getattr(detections, self.key)

    def read(
        self, detections: DetectionsLike, name: str, missing: type[Exception] = ValueError
    ) -> Any:
        """Return the checked `shapes`. An object with no rows has every kind."""
        label = f"{name}.data[{self.key!r}]" if self.in_data else f"{name}.{self.key}"
        value, count = self.stored(detections), len(detections.xyxy)
        if value is None and count:
            raise missing(
                f"`{label}` is missing. {self.how_to_add}, or measure boxes instead. "
                f"`to_geometry({self.target.value!r})` derives it from another geometry."
            )
        shapes = self.check([] if value is None else value, label)
        if len(shapes) != count:
            _checks.same_length(len(shapes), label, count, f"{name}.xyxy")
        return shapes

    def check_against_xyxy(self, prepared: Shapes, detections: DetectionsLike) -> None:
        """Warn if the shapes have been parted from their boxes, unless `read` does that."""
        return

    def home(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Return the dict that holds `key`, among the arguments of a new `Detections`."""
        home: dict[str, Any] = fields["data"] if self.in_data else fields
        return home

    def store(self, shapes: Any) -> Any:
        """Return `shapes` as they are stored."""
        return shapes

    def overwrite(self, stored: Any, rows: Bools, shapes: Any) -> Any:
        """Return `stored`, which may be changed, with `shapes` in these rows."""
        return overwrite_rows(stored, rows, shapes)

    # Measuring

    def alike(self, first: Any, second: Any, names: str) -> tuple[Any, Any]:
        """Return two sets of `shapes` in a form in which they can be measured together."""
        return first, second

    @abstractmethod
    def prepare(self, shapes: Any) -> Shapes:
        """Return the shapes as the core measures them."""

    def prepare_many(self, parts: Sequence[tuple[Any, Ints]]) -> Shapes:
        """As `prepare`, for the `shapes` of many images and the rows to take from each."""
        taken = [take_rows(shapes, rows) for shapes, rows in parts]
        return self.prepare(np.concatenate(taken) if taken else self.check([], ""))

    @abstractmethod
    def area(self, shapes: Any) -> Array:
        """Return the `(N,)` areas."""

    @abstractmethod
    def envelope(self, shapes: Any) -> Array:
        """Return the `(N, 4)` xyxy rows around the shapes; zeros for an empty one."""

    @abstractmethod
    def anchors(self, shapes: Any, anchor: Position, xyxy: Array) -> Array:
        """Return `(N, 2)` points: the `anchor` if this kind `has_sides`, else the centroid."""

    @abstractmethod
    def clip(self, shapes: Any, windows: Floats) -> Shapes:
        """Return the part of each shape that lies in its xyxy window, prepared."""

    @abstractmethod
    def cover(self, shapes: Any, height: int, width: int) -> Array:
        """Return a `(height, width)` image that is 0 where no shape lies."""

    # One kind as another

    @abstractmethod
    def convert(self, source: Geometry, shapes: Any, resolution_wh: object) -> Any:
        """Return the `shapes` of a `source` of any kind as new ones of this kind."""

    @abstractmethod
    def as_polygons(self, shapes: Any) -> Polygons:
        """Return the same regions as polygons."""

    def outline(self, shapes: Any) -> Shapes:
        """Return the shapes as prepared polygons, to be measured against another kind."""
        return self.as_polygons(shapes)._prepared

    def as_corners(self, shapes: Any) -> Array:
        """Return `(N, 4, 2)` new corners: the shapes' own, or else those of their `rectangles`."""
        return self.rectangles(shapes)

    def rectangles(self, shapes: Any) -> Floats:
        """Return the corners of the smallest rectangle around each shape; zeros if it is empty."""
        boxes = min_rect.around_points(*self.outer_points(shapes))
        return min_rect.corners_of(min_rect.facing(boxes, 0.0))

    def outer_points(self, shapes: Any) -> tuple[Array, Ints]:
        """Return points that have each shape's convex hull, and where each shape's begin."""
        nested = self.as_polygons(shapes)._nested
        if len(nested.ring_starts) == len(nested.part_starts):  # there are no holes to leave out
            return nested.points, nested.point_starts
        outer = nested.part_starts[:-1]
        first, counts = nested.ring_starts.take(outer), np.diff(nested.ring_starts).take(outer)
        points = nested.points.take(expand(first, counts), axis=0)
        return points, offsets_of(counts).take(nested.shape_starts)

    # Moving

    @abstractmethod
    def move(self, stored: Any, offset: Array, resolution_wh: object) -> Any:
        """Return `stored` shifted by a checked `(dx, dy)`."""

    @abstractmethod
    def warp(self, shapes: Any, mapped: PointMap, resolution_wh: object) -> Any:
        """Return the `shapes` that these become when their points are `mapped`."""

    # Making one shape of several

    def group(self, candidates: Candidates, threshold: float) -> Groups:
        """Return the groups of non-maximum merging."""
        return _core.group(candidates, threshold)

    @abstractmethod
    def merge(self, shapes: Any, groups: Groups) -> Any:
        """Return one shape for each group of duplicates."""

    def join(self, shapes: Any, groups: Groups) -> Any:
        """Return one shape for each group of pieces that tiles cut an object into."""
        return self.merge(shapes, groups)

    def check_fusable(self, present: Sequence[Geometry]) -> None:
        """Raise a `ValueError` if fusion cannot take this kind, among those `present`."""
        return

    def blend(self, shapes: Any) -> Blend:
        """Return what keeps the shape of each growing cluster, for a kind that is fusable."""
        raise NotImplementedError

    def fused(self, shapes: Any, fused: Fused, clusters: Ints, is_measured: bool) -> Any:
        """Return the shapes of these `clusters`. `is_measured`: whether this kind formed them."""
        raise NotImplementedError


def overwrite_rows(stored: Any, rows: Bools, values: Array) -> Any:
    """Put `values` in these rows of an array or list, in a dtype that holds the other rows too."""
    column = _checks.array(stored, "detections")
    values = values.reshape(len(values), *column.shape[1:])
    if not rows.all():
        column = column.astype(np.result_type(column, values), copy=False)
        column[rows] = values
        values = column
    return list(values) if isinstance(stored, list) else values


def concatenate_rows(parts: Sequence[Array]) -> Array:
    """As `join_exactly`, but masked entries stay masked."""
    if all(type(part) is np.ndarray for part in parts) or not any(map(np.ma.isMaskedArray, parts)):
        return join_exactly(parts)
    hidden = np.concatenate([np.ma.getmaskarray(part) for part in parts])
    return np.ma.array(join_exactly([np.ma.getdata(part) for part in parts]), mask=hidden)


def warn_if_outside(envelopes: Array, xyxy: object, label: str) -> None:
    """Warn of shapes that lie wholly outside their boxes. A box without area says nothing."""
    if not isinstance(xyxy, np.ndarray) or xyxy.shape != envelopes.shape:
        return
    is_apart = (envelopes[:, :2] > xyxy[:, 2:]) | (envelopes[:, 2:] < xyxy[:, :2])
    if np.count_nonzero(is_apart):
        have_area = (xyxy[:, :2] < xyxy[:, 2:]) & (envelopes[:, :2] < envelopes[:, 2:])
        if len(rows := np.flatnonzero(is_apart.any(axis=1) & have_area.all(axis=1))):
            warn(
                f"`{label}` row {rows[0]} lies outside its box in `xyxy` ({len(rows):,} such rows "
                "in all), so one was moved without the other. Move detections with `translate` "
                "or `transform`, and those of tiles with `merge_tiles`."
            )


def warn(message: str) -> None:
    """Warn at the line that called into geomkit, however deep the call has gone."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("geomkit."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def wide_copy(values: Array, name: str) -> Array:
    """Copy floats as float64, and integers as int64 with room to add two of them."""
    if values.dtype.kind == "f":
        return values.astype(FLOAT64, order="C")
    if values.itemsize == 8 and values.size and max(-int(values.min()), int(values.max())) >> 62:
        fits = np.abs(values.astype(FLOAT64)) < 2.0**62
        _checks.require(fits, values, name, "would overflow int64. Pass floats.")
    return values.astype(np.int64, order="C")


def shifted(points: Array, name: str, offset: Array) -> Array:
    """Return rows of x and y in turn plus `(dx, dy)`, as int64 or in a dtype that holds both."""
    if points.dtype.kind != "f" and offset.dtype.kind != "f":
        moved, offset = wide_copy(points, name), wide_copy(offset, "offset")
        flat = moved.ravel()
        flat[0::2] += offset[0]
        flat[1::2] += offset[1]
        return moved
    moved = points.astype(FLOAT64, order="C")
    as_complex = moved.view(_COMPLEX)  # one pass over both axes
    as_complex += complex(*offset.tolist())
    return _checks.narrowed(moved, np.promote_types(points.dtype, offset.dtype), name)
