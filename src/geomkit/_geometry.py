"""The four kinds of geometry, one class each, and the arguments that go with shapes of any kind.

Code above this module picks a kind here and calls its methods, so each job is written once.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from geomkit import _checks, _clipping, _core, _fusion, _pixels, _rings, _runs, _unions
from geomkit._arrays import (
    BOX_CORNERS,
    Array,
    Bools,
    Floats,
    Ints,
    at_least_float32,
    corner_envelopes,
    expand,
    ignoring_underflow,
    label_keys,
    offsets_of,
    owners_of,
)
from geomkit._core import Candidates, Divisor, Groups, Kind, Shapes, spans
from geomkit._fusion import Blend, Fused
from geomkit.compact import CompactMask
from geomkit.config import ORIENTED_BOX_COORDINATES, POLYGON_DATA_FIELD
from geomkit.options import MetricTarget, OverlapMetric, OverlapOn, Position, parse_option
from geomkit.polygons import Polygons

Stack: TypeAlias = Bools | CompactMask

_DIVISORS = {"IOU": Divisor.UNION, "IOS": Divisor.SMALLER}  # by the name of an `OverlapMetric`
# Pieces whose directions differ by less, in radians, are aligned but for the detector's noise.
_ALIGNED = np.radians(2)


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
    in_data = False  # whether `key` is in `data`; such shapes are exact, and `xyxy` goes round them
    how_to_add = "Set it"
    row_shape: tuple[int, ...] | None = None  # of one shape, if `shapes` is an array of coordinates
    has_canvas = False
    has_sides = False  # whether anchors lie on it; if not, it has a centre of mass

    # Reading and storing

    @abstractmethod
    def check(self, value: Any, name: str) -> Any:
        """Return what a user passed as `shapes`, or raise an error that calls it `name`."""

    def stored(self, detections: DetectionsLike) -> Any:
        """Return this geometry as it is stored, or None."""
        return detections.data.get(self.key) if self.in_data else getattr(detections, self.key)

    def read(self, detections: DetectionsLike, name: str) -> Any:
        """Return the checked `shapes`. An object with no rows has every kind."""
        label = f"{name}.data[{self.key!r}]" if self.in_data else f"{name}.{self.key}"
        value, count = self.stored(detections), len(detections.xyxy)
        if value is None and count:
            raise ValueError(
                f"`{label}` is missing. {self.how_to_add}, or measure boxes instead. "
                f"`to_geometry({self.target.value!r})` derives it from another geometry."
            )
        shapes = self.check([] if value is None else value, label)
        if len(shapes) != count:
            _checks.same_length(len(shapes), label, count, f"{name}.xyxy")
        if self.in_data and getattr(detections.xyxy, "shape", None) == (count, 4):
            self.refuse_strays(shapes, detections.xyxy, label)
        return shapes

    def refuse_strays(self, shapes: Any, xyxy: Array, name: str) -> None:
        """Refuse shapes that lie wholly outside their boxes. A box without area says nothing."""
        around = self.envelope(shapes)
        is_apart = (around[:, :2] > xyxy[:, 2:]) | (around[:, 2:] < xyxy[:, :2])
        if np.count_nonzero(is_apart):
            have_area = (xyxy[:, :2] < xyxy[:, 2:]) & (around[:, :2] < around[:, 2:])
            if len(rows := np.flatnonzero(is_apart.any(axis=1) & have_area.all(axis=1))):
                raise ValueError(
                    f"`{name}` row {rows[0]} lies outside its box in `xyxy` ({len(rows):,} such "
                    "rows in all), so one was moved or scaled without the other. Move detections "
                    "with `translate` or `transform`, and those of tiles with `merge_tiles`."
                )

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
        taken = [shapes[rows] for shapes, rows in parts]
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
        boxes = _rings.around_points(*self.outer_points(shapes))
        return _rings.corners_of(_rings.facing(boxes, 0.0))

    def outer_points(self, shapes: Any) -> tuple[Array, Ints]:
        """Return points that have each shape's convex hull, and where each shape's begin."""
        nested = self.as_polygons(shapes)._nested
        outer = nested.part_starts[:-1]
        first, counts = nested.ring_starts[outer], np.diff(nested.ring_starts)[outer]
        points = nested.points.take(expand(first, counts), axis=0)
        return points, offsets_of(counts)[nested.shape_starts]

    # Moving

    @abstractmethod
    def move(self, stored: Any, offset: Array, resolution_wh: object) -> Any:
        """Return `stored` shifted by a checked `(dx, dy)` or, but for masks, by one a row."""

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

    def blend(self, shapes: Any) -> Blend:
        """Return what keeps the shape of each growing cluster, for a kind that has a mean."""
        raise NotImplementedError

    def fused(self, shapes: Any, clusters: Groups, fused: Fused) -> Any:
        """Return the shapes of some `clusters` of `fused`, which another kind may have formed."""
        return fused.blend.of(clusters, fused.weights)


class BoxGeometry(Geometry):
    """A box that is inside out overlaps nothing."""

    target = MetricTarget.BOXES
    key = "xyxy"
    row_shape = (4,)
    has_sides = True

    def check(self, value: Any, name: str) -> Array:
        return value if is_plain(value, (4,)) else _checks.boxes(value, name)

    def prepare(self, xyxy: Array) -> Shapes:
        return _core.prepare(Kind.BOXES, xyxy)

    @ignoring_underflow
    def area(self, xyxy: Array) -> Array:
        x1, y1, x2, y2 = xyxy.astype(np.float64, copy=False).T
        area = (x2 - x1) * (y2 - y1)
        return _checks.narrowed(area, at_least_float32(xyxy.dtype), "xyxy")

    def envelope(self, xyxy: Array) -> Array:
        return xyxy

    @ignoring_underflow
    def anchors(self, boxes: Array, anchor: Position, xyxy: Array) -> Array:
        def pick(low: Array, high: Array, step: int) -> Array:
            return low if step < 0 else high if step > 0 else low / 2 + high / 2

        (x1, y1, x2, y2), (step_x, step_y) = boxes.T, _steps_to(anchor)
        return np.array([pick(x1, x2, step_x), pick(y1, y2, step_y)]).T.copy()

    def centers(self, xyxy: Array) -> Array:
        """Return the `(N, 2)` centres, which stand in for the centroids of empty shapes."""
        return self.anchors(self.check(xyxy, "detections.xyxy"), Position.CENTER, xyxy)

    def clip(self, xyxy: Array, windows: Floats) -> Shapes:
        return self.prepare(_rings.shared_boxes(xyxy.astype(np.float64), windows))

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
        return _shifted(self.check(stored, "xyxy"), "xyxy", offset)

    def warp(self, xyxy: Array, mapped: PointMap, resolution_wh: object) -> Floats:
        """Return the envelopes of the mapped corners."""
        return corner_envelopes(QUADS.warp(xyxy[:, BOX_CORNERS], mapped, resolution_wh))

    def merge(self, xyxy: Array, groups: Groups) -> Array:
        """Return the box around each group."""
        return groups.envelopes(xyxy).astype(at_least_float32(xyxy.dtype), copy=False)

    def blend(self, xyxy: Array) -> Blend:
        return _fusion.MeanBox(xyxy)

    def fused(self, xyxy: Array, clusters: Groups, fused: Fused) -> Array:
        return _fusion.mean_boxes(xyxy, clusters, fused.weights)


class QuadGeometry(Geometry):
    """Corners may come in any order. `prepare` puts them in one whose edges do not cross."""

    target = MetricTarget.ORIENTED_BOUNDING_BOXES
    key = ORIENTED_BOX_COORDINATES
    in_data = True
    how_to_add = "Build it with `Detections.from_oriented_boxes`"
    row_shape = (4, 2)
    has_sides = True

    def check(self, value: Any, name: str) -> Array:
        return value if is_plain(value, (4, 2)) else _checks.corners(value, name)

    def refuse_strays(self, corners: Array, xyxy: Array, name: str) -> None:
        """Finding the envelopes would slow suppression by a tenth, and one corner usually tells."""
        x, y, (x1, y1, x2, y2) = corners[:, 0, 0], corners[:, 0, 1], xyxy.T
        if np.count_nonzero((x < x1) | (y < y1) | (x > x2) | (y > y2)):
            super().refuse_strays(corners, xyxy, name)

    def store(self, corners: Array) -> Array:
        """Copy them, since `xyxy` would not follow a change to the caller's array."""
        return corners.copy()

    def prepare(self, corners: Array) -> Shapes:
        return _core.prepare(Kind.QUADS, corners)

    def area(self, corners: Array) -> Array:
        return self.prepare(corners).area.copy()

    def envelope(self, corners: Array) -> Array:
        return corner_envelopes(corners)

    @ignoring_underflow
    def anchors(self, corners: Array, anchor: Position, xyxy: Array) -> Array:
        """Take the side that spans more x to run from left to right."""
        corners = self.prepare(corners).values
        first, second = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 1]
        first_is_wider = np.abs(first[:, :1]) >= np.abs(second[:, :1])
        points: Array = corners.sum(axis=1) / 4
        for axis, step in enumerate(_steps_to(anchor)):
            if step:
                side = np.where(first_is_wider ^ bool(axis), first, second)
                points += side * np.where(side[:, axis, None] < 0, -step / 2, step / 2)
        return points

    def clip(self, corners: Array, windows: Floats) -> Shapes:
        return _rings.within(self.outline(corners), windows)

    def cover(self, corners: Array, height: int, width: int) -> Array:
        """Set the pixels that OpenCV fills."""
        covered = np.zeros((height, width), dtype=np.uint8)
        for ring in self.prepare(corners).values:
            _pixels.fill_polygon(covered, ring, self.key)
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
        moved = _shifted(self.check(given, "xyxyxyxy"), "xyxyxyxy", offset)
        return moved.reshape(-1, 8) if given.ndim == 2 else moved

    def warp(self, corners: Array, mapped: PointMap, resolution_wh: object) -> Floats:
        rows = np.arange(len(corners), dtype=np.int64).repeat(4)
        return mapped(corners.reshape(-1, 2), rows).reshape(-1, 4, 2)

    def merge(self, corners: Array, groups: Groups) -> Array:
        """Return the smallest rectangle around each group that is aligned with its leader."""
        leaders = self.prepare(corners[groups.leaders]).values.view(np.complex128)[:, :, 0]
        origin, edge = leaders[:, 0], leaders[:, 1] - leaders[:, 0]
        edge[edge == 0] = 1
        axis = edge.real / np.abs(edge) + 1j * (edge.imag / np.abs(edge))

        # In the leader's frame, as x + iy. From its corner, so that map coordinates keep digits.
        members = corners.take(groups.members, axis=0).astype(np.float64, copy=False)
        local = members.view(np.complex128)[:, :, 0]
        local -= origin.repeat(groups.sizes)[:, None]
        local *= axis.conj().repeat(groups.sizes)[:, None]
        bounds = [
            extreme.reduceat(side, 4 * groups.starts)
            for extreme in (np.minimum, np.maximum)
            for side in members.reshape(-1, 2).T
        ]
        upright = np.column_stack(bounds).take(BOX_CORNERS, axis=1).view(np.complex128)
        rectangles = (upright * axis[:, None, None] + origin[:, None, None]).view(np.float64)
        return _checks.narrowed(rectangles, at_least_float32(corners.dtype), self.key)

    def join(self, corners: Array, groups: Groups) -> Array:
        """Return the smallest rectangle around each group, with the leader's first edge first."""
        members = corners[groups.members]
        boxes = _rings.around_points(_trimmed(members, groups).reshape(-1, 2), 4 * groups.offsets)
        boxes = _rings.facing(boxes, _rings.first_edge_angles(members[groups.starts]))
        return _checks.narrowed(_rings.corners_of(boxes), at_least_float32(corners.dtype), self.key)

    @ignoring_underflow
    def blend(self, corners: Array) -> Blend:
        points = self.prepare(corners).values.view(np.complex128)
        # Sorted, so that the order of the corners cannot choose between equal rectangles.
        boxes = _rings.around_quads(np.sort(points, axis=1).view(np.float64))
        boxes = _rings.facing(boxes, _rings.first_edge_angles(corners))
        return _fusion.MeanRectangle(corners, boxes)


def _trimmed(pieces: Array, groups: Groups) -> Array:
    """Return the corners of pieces, with those of a turned piece drawn in to the object.

    The box around a cut-off corner is turned against the object, and its own corners are empty.
    But the object touches each of its sides. So in any direction the object reaches as far as the
    box's second farthest corner, and is not known to reach further.
    """
    starts, sizes, owner = groups.starts, groups.sizes, owners_of(groups.sizes)
    x, y, width, height, angle = _rings.around_quads(pieces).T
    # The longest piece has the object's direction. But an upright one may follow a tile border,
    # and a cut across an object can be sqrt(2) times as long as its side.
    is_upright = np.abs(np.sin(2 * angle)) < _ALIGNED
    length = np.maximum(width, height) / np.where(is_upright, np.sqrt(2), 1)
    main = _core.best_first(length, owner)[starts].repeat(sizes)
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


class MaskGeometry(Geometry):
    """Dense or compact. A result is stored as its input was, and is compact where both meet."""

    target = MetricTarget.MASKS
    key = "mask"
    has_canvas = True

    def check(self, value: Any, name: str) -> Any:
        read = CompactMask._read if _runs.is_compact(value) else _checks.masks
        return read(value, name)

    def is_stack(self, value: object) -> bool:
        """Return whether `value` can be kept in `Detections.mask` as it is."""
        return value.ndim == 3 if isinstance(value, np.ndarray) else _runs.is_compact(value)

    def overwrite(self, stored: Any, rows: Bools, masks: Stack) -> Stack:
        old = self.check(stored, "detections.mask")
        if not isinstance(masks, CompactMask):
            return _pixels.overwrite(old, rows, masks)
        places = np.where(rows, len(old) - 1 + rows.cumsum(), np.arange(len(old)))
        return CompactMask.merge([old, masks])[places]

    def alike(self, first: Stack, second: Stack, names: str) -> tuple[Any, Any]:
        _checks.same_canvas(first.shape, second.shape, names)
        if isinstance(first, CompactMask) or isinstance(second, CompactMask):
            return CompactMask._read(first, "masks"), CompactMask._read(second, "masks")
        return first, second

    def prepare(self, masks: Stack) -> Shapes:
        if isinstance(masks, CompactMask):
            return _runs.prepare(masks._runs)
        return _pixels.prepare(masks)

    def prepare_many(self, parts: Sequence[tuple[Stack, Ints]]) -> Shapes:
        taken = [CompactMask._read(masks, "mask")._take(rows)._runs for masks, rows in parts]
        heights = np.array([own.height for own in taken], np.int64)
        joined = spans.concatenate([(own.spans, own.offsets) for own in taken])
        return _core.prepare(Kind.RUNS, *joined, heights.repeat([len(rows) for _, rows in parts]))

    def area(self, masks: Stack) -> Ints:
        return masks.area if isinstance(masks, CompactMask) else _pixels.areas(masks)

    def envelope(self, masks: Stack) -> Ints:
        """Go along the pixels' edges, so that x2 and y2 are outside."""
        if isinstance(masks, CompactMask):
            return _runs.extents(masks._runs)
        return _pixels.extents(masks)

    def centroids(self, masks: Stack) -> Ints:
        """Return the `(N, 2)` pixels that hold the centroids; zeros for a blank mask."""
        if isinstance(masks, CompactMask):
            return _runs.centroids(masks._runs)
        return _pixels.centroids(masks)

    def anchors(self, masks: Stack, anchor: Position, xyxy: Array) -> Array:
        points = self.centroids(masks)
        filled = np.asarray(points.any(axis=1))
        if not filled.all():  # the top left pixel may be a centroid too
            filled[~filled] = self.envelope(masks[~filled]).any(axis=1)
        return points if filled.all() else np.where(filled[:, None], points, BOXES.centers(xyxy))

    def clip(self, masks: Stack, windows: Floats) -> Shapes:
        whole = _runs_of(masks)
        pieces = _runs.clipped(_runs.shifted(whole, 0, 0), windows.astype(np.int64))
        return _runs.prepare(_runs.joined(pieces, whole.height, whole.width))

    def cover(self, masks: Stack, height: int, width: int) -> Array:
        """Return the union of the masks, cropped or padded."""
        everything = Groups(np.arange(len(masks), dtype=np.int64), np.zeros(1, np.int64))
        union = self.merge(masks, everything)
        return np.asarray(self.shift(union, (0, 0), (width, height))).reshape(height, width)

    def convert(self, source: Geometry, shapes: Any, resolution_wh: object) -> Any:
        """Return compact masks. Other kinds are filled by COCO's rule."""
        if source is self:
            masks = CompactMask._read(shapes, "detections.mask")
            return masks if resolution_wh is None else self.shift(masks, (0, 0), resolution_wh)
        canvas = _image_shape(resolution_wh) if len(shapes) or resolution_wh is not None else (0, 0)
        filled = _pixels.fill(source.as_polygons(shapes)._nested, *canvas, "coco", "detections")
        return CompactMask._from_spans(*filled, canvas)

    def as_polygons(self, masks: Stack) -> Polygons:
        own = _runs_of(masks)
        return Polygons._around(_pixels.rings_of_runs(own.spans, own.offsets, own.height))

    def outline(self, masks: Stack) -> Shapes:
        """Measuring needs only the edges, so no rings are traced."""
        return _rings.of_masks(_runs_of(masks))

    def outer_points(self, masks: Stack) -> tuple[Array, Ints]:
        return _rings.extremes(_runs_of(masks))

    def move(self, stored: Any, offset: Array, resolution_wh: object) -> Any:
        return self.shift(self.check(stored, "masks"), offset, _given(resolution_wh))

    def shift(self, masks: Stack, offset: object, resolution_wh: object) -> Any:
        """Return the masks moved by whole pixels onto a new canvas, which crops them."""
        dx, dy = _checks.pair(offset, "offset", "(dx, dy)").tolist()
        if dx % 1 or dy % 1:
            raise ValueError(f"`offset` is {(dx, dy)}, but masks move by whole pixels. Round it.")
        if isinstance(masks, CompactMask):
            return masks.with_offset(int(dx), int(dy), _image_shape(resolution_wh))
        return _pixels.move(masks, int(dx), int(dy), *_checks.canvas(resolution_wh, len(masks)))

    def warp(self, masks: Stack, mapped: PointMap, resolution_wh: object) -> Stack:
        to_pixels = partial(mapped, farthest=_checks.FARTHEST_PIXEL)
        new = _pixels.warped(_runs_of(masks), to_pixels, *_image_shape(resolution_wh))
        return _stored_like(masks, CompactMask._of(new))

    def group(self, candidates: Candidates, threshold: float) -> Groups:
        return _unions.group(candidates, threshold)

    def merge(self, masks: Stack, groups: Groups) -> Stack:
        """Return the union of each group."""
        if not isinstance(masks, CompactMask):
            return _pixels.unite(masks, groups)
        united = _runs.unite(masks._runs.spans, masks._runs.offsets, groups)
        return CompactMask._from_spans(*united, masks.image_shape)

    def blend(self, masks: Stack) -> Blend:
        own = _runs_of(masks)
        return _fusion.Vote(own.spans, own.offsets, own.height)

    def fused(self, masks: Stack, clusters: Groups, fused: Fused) -> Stack:
        """Return each cluster's vote, or its union if boxes formed it."""
        if not isinstance(fused.blend, _fusion.Vote):
            return self.merge(masks, clusters)
        votes = fused.blend.of(clusters, fused.weights)
        assert votes.offsets is not None
        compact = CompactMask._from_spans(votes.values, votes.offsets, masks.shape[1:])
        return _stored_like(masks, compact)


def _runs_of(masks: Stack) -> _runs.Runs:
    return CompactMask._read(masks, "mask")._runs


def _stored_like(given: Stack, masks: CompactMask) -> Stack:
    return masks if isinstance(given, CompactMask) else masks.to_dense()


def _given(resolution_wh: object) -> object:
    if resolution_wh is None:
        raise ValueError(
            "`resolution_wh` is None, but masks need a canvas. Pass the (width, height) of the "
            "image that they are to lie on."
        )
    return resolution_wh


def _image_shape(resolution_wh: object) -> tuple[int, int]:
    width, height = _checks.image_shape(_checks.resolution(_given(resolution_wh)), "resolution_wh")
    return height, width


class PolygonGeometry(Geometry):
    """A `Polygons`. A shape is the union of its parts, which may overlap.

    They are stored as a list of each row's parts, because supervision takes only lists and arrays
    in `data`. So they are packed again for each call.
    """

    target = MetricTarget.POLYGONS
    key = POLYGON_DATA_FIELD
    in_data = True
    how_to_add = "Build it with `Detections.from_polygons`"

    def check(self, value: Any, name: str) -> Polygons:
        return Polygons._of(value, name)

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
        taken = [_rings.take(polygons._nested, rows) for polygons, rows in parts]
        return _clipping.prepare_polygons(_rings.concatenate(taken))

    def area(self, polygons: Polygons) -> Floats:
        return polygons.area

    def envelope(self, polygons: Polygons) -> Floats:
        return polygons.xyxy

    def anchors(self, polygons: Polygons, anchor: Position, xyxy: Array) -> Array:
        has_area = polygons.area[:, None] > 0
        return np.where(has_area, _rings.centroids(polygons._prepared), BOXES.centers(xyxy))

    def clip(self, polygons: Polygons, windows: Floats) -> Shapes:
        return _rings.within(polygons._prepared, windows)

    def cover(self, polygons: Polygons, height: int, width: int) -> Array:
        """Set the pixels whose centres are inside."""
        filled = _pixels.fill(polygons._nested, height, width, "center", self.key)[0]
        return _runs.to_mask(np.column_stack(spans.merge(*filled.T)), height, width)

    def convert(self, source: Geometry, shapes: Any, resolution_wh: object) -> Polygons:
        return source.as_polygons(shapes)

    def as_polygons(self, polygons: Polygons) -> Polygons:
        return polygons

    def move(self, stored: Any, offset: Array, resolution_wh: object) -> list[Any]:
        nested = self.check(stored, self.key)._nested
        if offset.ndim == 2:
            offset = offset.repeat(np.diff(nested.point_starts), axis=0)
        points = _checks.coordinates(nested.points + offset.astype(np.float64), "offset")
        return list(Polygons._around(nested._replace(points=points)))

    def warp(self, polygons: Polygons, mapped: PointMap, resolution_wh: object) -> Polygons:
        nested = polygons._nested
        points = mapped(nested.points, owners_of(np.diff(nested.point_starts)))
        return Polygons._around(nested._replace(points=points))

    def merge(self, polygons: Polygons, groups: Groups) -> Polygons:
        """Return each group as one shape with all its members' parts."""
        nested = _rings.take(polygons._nested, groups.members)
        starts = nested.shape_starts[groups.offsets]
        return Polygons._around(nested._replace(shape_starts=starts))


BOXES, QUADS, MASKS, POLYGONS = BoxGeometry(), QuadGeometry(), MaskGeometry(), PolygonGeometry()
# From the least precise to the most.
BY_TARGET: dict[MetricTarget, Geometry] = {
    geometry.target: geometry for geometry in (BOXES, QUADS, MASKS, POLYGONS)
}


# Choosing a kind


def present(detections: DetectionsLike) -> list[Geometry]:
    """Return the geometries that `detections` carries, from boxes to the most precise."""
    kinds: list[Geometry] = [BOXES]
    if detections.data.get(QUADS.key) is not None:
        kinds.append(QUADS)
    if detections.mask is not None:
        kinds.append(MASKS)
    if detections.data.get(POLYGONS.key) is not None:
        kinds.append(POLYGONS)
    return kinds


def most_precise(detections: DetectionsLike, overlap_on: object = None) -> Geometry:
    """Return the most precise geometry present, or the one that `overlap_on` asks for."""
    if overlap_on is None:
        return present(detections)[-1]
    if parse_option(OverlapOn, overlap_on, "overlap_on") is OverlapOn.MASK:
        return MASKS
    return QUADS if QUADS in present(detections) else BOXES


def held(detections: DetectionsLike) -> frozenset[str]:
    """Return the `metric_target` of each geometry that the rows have. No rows have none."""
    kinds = present(detections) if len(detections.xyxy) else []
    return frozenset([kind.target._value_ for kind in kinds])


def default_geometry(holdings: Iterable[frozenset[str]]) -> Geometry:
    """Return what `metric_target=None` measures, given what each image of each side has `held`.

    Neither order nor repeats matter, so the holdings of shards can be united.

    Examples:
        >>> rotated, upright, empty = map(frozenset, [["boxes", "obb"], ["boxes"], []])
        >>> [default_geometry([rotated, other]).target.value for other in (empty, upright)]
        ['obb', 'boxes']
    """
    filled = [*filter(None, holdings)] or [frozenset()]
    common = frozenset(filled[0]).intersection(*filled)
    if "obb" in common:
        return QUADS
    # A set with masks is scored by its boxes unless it asks, as COCO and supervision do.
    if "polygons" in common and "masks" not in frozenset().union(*filled):
        return POLYGONS
    return BOXES


# Arguments that go with shapes


def divisor(overlap_metric: object) -> Divisor:
    """Check `overlap_metric`, and return what it divides an intersection by."""
    return _DIVISORS[parse_option(OverlapMetric, overlap_metric, "overlap_metric")._name_]


def threshold(value: object, name: str = "iou_threshold") -> float:
    """Check a threshold on overlap."""
    return _checks.number(value, name, 0, 1)


@lru_cache
@ignoring_underflow
def float32_floor(threshold: float, *, signed: bool = False) -> float:
    """Return the least float64 that, rounded to float32, reaches `threshold`.

    Unless the measure is `signed`, that is also above 0.
    """
    least = np.float32(threshold)
    least = least if signed else max(least, np.finfo(np.float32).smallest_subnormal)
    halfway = (float(least) + float(np.nextafter(least, np.float32(-2)))) / 2
    return halfway if np.float32(halfway) == least else math.nextafter(halfway, 1)


def offset(value: Any) -> Array:
    """Check `offset`."""
    return _checks.pair(value, "offset", "(dx, dy)")


def vector(value: Any, name: str, length: int) -> Array:
    """Return `(length,)` finite numbers, such as scores."""
    return value if is_plain(value, (), length) else _checks.vector(value, name, length)


def classes(value: Any, name: str, length: int) -> Array:
    """Return `(length,)` labels that are all text, or all finite numbers."""
    return value if is_plain(value, (), length) else _checks.classes(value, name, length)


def is_plain(value: Any, row_shape: tuple[int, ...], length: int | None = None) -> bool:
    """Return whether `value` is an array that the checks would pass as it is. C tells quickly."""
    return _core.try_coordinates(value, row_shape) and length in (None, len(value))


def class_key(labels: Array) -> Ints | None:
    """Return the core's key for checked class labels, or None if they are all the same."""
    differ = len(labels) and labels.argmin() != labels.argmax()
    return label_keys(labels)[0] if differ else None


def box_candidates(predictions: object, overlap_metric: object) -> Candidates:
    """Check the arguments of a `box_` function that suppresses or merges."""
    rows = _checks.predictions(predictions, "predictions")
    return _candidates(BOXES, rows, BOXES.check(rows[:, :4], "predictions"), overlap_metric)


def candidates(
    geometry: Geometry, predictions: object, shapes: object, name: str, overlap_metric: object
) -> Candidates:
    """Likewise where the `shapes` are an argument of their own, called `name`."""
    rows = _checks.predictions(predictions, "predictions", reads_boxes=False)
    checked = geometry.check(shapes, name)
    _checks.same_length(len(rows), "predictions", len(checked), name)
    return _candidates(geometry, rows, checked, overlap_metric)


def _candidates(geometry: Geometry, rows: Array, shapes: Any, overlap_metric: object) -> Candidates:
    key = class_key(rows[:, 5]) if rows.shape[1] == 6 else None
    return Candidates(geometry.prepare(shapes), rows[:, 4], key, divisor(overlap_metric))


# Steps that the kinds share


def _steps_to(anchor: Position) -> tuple[int, int]:
    """Return the way from the centre of a box to an anchor, in half widths and half heights."""
    name = anchor.name
    return ("RIGHT" in name) - ("LEFT" in name), ("BOTTOM" in name) - ("TOP" in name)


def overwrite_rows(stored: Any, rows: Bools, values: Array) -> Any:
    """Put `values` in these rows of an array or list, in a dtype that holds the other rows too."""
    column = _checks.array(stored, "detections")
    values = values.reshape(len(values), *column.shape[1:])
    if not rows.all():
        column = column.astype(np.result_type(column, values), copy=False)
        column[rows] = values
        values = column
    return list(values) if isinstance(stored, list) else values


def wide_copy(values: Array, name: str) -> Array:
    """Copy floats as float64, and integers as int64 with room to add two of them."""
    if values.dtype.kind == "f":
        return values.astype(np.float64, order="C")
    if values.itemsize == 8 and values.size and max(-int(values.min()), int(values.max())) >> 62:
        fits = np.abs(values.astype(np.float64)) < 2.0**62
        _checks.require(fits, values, name, "would overflow int64. Pass floats.")
    return values.astype(np.int64, order="C")


def _shifted(points: Array, name: str, offset: Array) -> Array:
    """Return rows of x and y in turn plus `(dx, dy)`, as int64 or in a dtype that holds both."""
    if offset.ndim == 2:  # one a row
        offset = offset.repeat(points[:1].size // 2, axis=0)
    if points.dtype.kind != "f" and offset.dtype.kind != "f":
        moved, offset = wide_copy(points, name), wide_copy(offset, "offset")
        moved.ravel()[0::2] += offset[..., 0]
        moved.ravel()[1::2] += offset[..., 1]
        return moved
    moved = points.astype(np.float64, order="C")
    as_complex = moved.ravel().view(np.complex128)  # one pass over both axes
    as_complex += offset.astype(np.float64).ravel().view(np.complex128)
    return _checks.narrowed(moved, np.promote_types(points.dtype, offset.dtype), name)
