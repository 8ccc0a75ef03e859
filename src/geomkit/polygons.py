"""Measure, filter, simplify and join polygons."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, is_dataclass
from functools import cached_property
from itertools import compress, pairwise
from typing import Any, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _bridges, _checks, _clipping, _geojson, _rings, _simplify
from geomkit._arrays import Array, Floats, ignoring_underflow
from geomkit._checks import state
from geomkit._core import Shapes

__all__ = [
    "Point",
    "Polygons",
    "approximate_polygon",
    "filter_polygons_by_area",
    "get_polygon_center",
    "merge_multi_segment",
    "polygon_area",
    "polygon_to_xyxy",
    "simplify_polygon",
]

_PolygonT = TypeVar("_PolygonT", bound=ArrayLike)


@dataclass
class Point(state.PickledFields):
    """A position, usually in pixels.

    Examples:
        >>> Point(1.5, 2.0).as_xy_int_tuple()
        (1, 2)
    """

    x: float
    y: float

    def __eq__(self, other: Any) -> bool:
        """Compare with a `Point` of geomkit's or of supervision's."""
        if isinstance(other, Point) or (type(other).__name__ == "Point" and is_dataclass(other)):
            return (self.x, self.y) == (other.x, other.y)  # type: ignore[union-attr]
        return NotImplemented

    def as_xy_int_tuple(self) -> tuple[int, int]:
        """Return `(x, y)`, truncated."""
        return int(self.x), int(self.y)

    def as_xy_float_tuple(self) -> tuple[float, float]:
        """Return `(x, y)`."""
        return self.x, self.y


class Polygons:
    """N shapes, checked and packed once so that many calls can measure them. It never changes.

    A shape nests as in GeoJSON: a ring `(K, 2)`; a part `[outer, *holes]`; or a list of parts,
    which means their union. A GeoJSON dict or an object with `__geo_interface__`, such as
    shapely's, works too; lines and points beside the polygons of a GeometryCollection add nothing.
    Rings may be open or closed, in either winding, with repeated points. A ring that crosses itself
    covers whatever it winds around. An empty list is an empty shape.

    A ring after the first is a part, not a hole, if under a tenth of its area lies in the first. So
    a list of an object's parts, as COCO has, needs no further brackets.

    An int index gives that shape as a list of parts. A slice, ints or bools give a `Polygons`.

    Args:
        shapes: N shapes in any unit, or an `(N, K, 2)` array of rings.

    Raises:
        ValueError: For other nesting, or a value that is not finite. For a shape that is tangled
            past the limits: on first measuring, or at once if some shape has holes.
        TypeError: For something that is not a shape.

    Examples:
        >>> square, hole = [[0, 0], [4, 0], [4, 4], [0, 4]], [[1, 1], [3, 1], [3, 3], [1, 3]]
        >>> bow_tie = [[0, 0], [2, 2], [2, 0], [0, 2]]
        >>> shapes = Polygons([[square, hole], [[square], [hole]], bow_tie])
        >>> shapes.area.tolist()
        [12.0, 16.0, 2.0]
        >>> shapes[1:].xyxy.tolist()
        [[0.0, 0.0, 4.0, 4.0], [0.0, 0.0, 2.0, 2.0]]
    """

    _nested: _rings.Nested

    def __init__(self, shapes: PolygonsLike) -> None:
        vars(self).update(vars(self._of(shapes, "shapes")))

    @classmethod
    def _of(cls, shapes: object, name: str) -> Polygons:
        return (
            shapes
            if isinstance(shapes, Polygons)
            else cls._around(_geojson.read_shapes(shapes, name))
        )

    @classmethod
    def _around(cls, nested: _rings.Nested) -> Polygons:
        polygons = cls.__new__(cls)
        polygons._nested = nested
        return polygons

    @cached_property
    def _prepared(self) -> Shapes:
        return _clipping.prepare_polygons(self._nested)

    @property
    def area(self) -> Floats:
        """The `(N,)` float64 areas that the shapes cover."""
        return self._prepared.area.copy()

    @property
    def xyxy(self) -> Floats:
        """The `(N, 4)` float64 envelopes of the shapes' points; zeros for an empty shape."""
        return self._nested.xyxy

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        """A GeoJSON FeatureCollection of valid shapes, as for `Detections`, with no properties.

        Examples:
            >>> Polygons([[[0, 0], [0, 2], [4, 0]]]).__geo_interface__["features"][0]["geometry"]
            {'type': 'Polygon', 'coordinates': [[[0.0, 0.0], [4.0, 0.0], [0.0, 2.0], [0.0, 0.0]]]}
        """
        shapes = _geojson.geometries(self._nested, self.area, "Polygons")
        return _geojson.feature_collection(shapes, ({} for _ in shapes))

    def __len__(self) -> int:
        return len(self._nested.shape_starts) - 1

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> list[list[Floats]]: ...
    @overload
    def __getitem__(self, index: slice | list[int] | list[bool] | Array) -> Polygons: ...
    def __getitem__(self, index: Any) -> list[list[Floats]] | Polygons:
        if isinstance(index, int | np.integer):
            if not -len(self) <= index < len(self):
                raise IndexError(f"`index` is {index}, but there are {len(self)} shapes.")
            row = int(index) % len(self)
            return next(iter(self._around(_rings.take(self._nested, np.array([row])))))
        rows = np.arange(len(self))[index]
        if rows.ndim != 1:
            raise TypeError("`index` must be an int, a slice, or a flat list of ints or bools.")
        return self._around(_rings.take(self._nested, rows))

    def __iter__(self) -> Iterator[list[list[Floats]]]:
        points, ring_starts, *levels = self._nested
        items: list[Any] = [points[a:b].copy() for a, b in pairwise(ring_starts.tolist())]
        for starts in levels:
            items = [items[a:b] for a, b in pairwise(starts.tolist())]
        return iter(items)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Polygons):
            return NotImplemented
        return all(map(np.array_equal, self._nested, other._nested))

    def __repr__(self) -> str:
        return f"<Polygons: {len(self)} shapes, {len(self._nested.points)} points>"

    def __getstate__(self) -> dict[str, Any]:
        return state.write(1, **self._nested._asdict())

    def __setstate__(self, stored: object) -> None:
        with state.reading(stored, self, latest=1) as (_, fields):
            nested = _rings.from_state(fields)
        self._nested = _rings.parts_set_apart(nested)  # up to 0.3.0, they were stored as holes


PolygonsLike: TypeAlias = Polygons | Iterable[Any]


def polygon_area(polygon: ArrayLike) -> float:
    """Return the absolute shoelace area of `(K, 2)` or `(K, 1, 2)` vertices, in their unit squared.

    It is float64, and as accurate at map coordinates as at the origin. Under 3 points give 0.

    Raises:
        ValueError: For another shape, or a value that is not finite.

    Examples:
        >>> polygon_area(np.array([[0, 0], [0.5, 0], [0, 0.25]]) + [500_000, 4_000_000])
        0.0625
    """
    points = _checks.polygon(polygon, "polygon")
    return abs(float(_rings.signed_areas(points, np.array([len(points)]))[0]))


def polygon_to_xyxy(polygon: ArrayLike) -> Array:
    """Return the `(4,)` xyxy envelope of `(K, 2)` vertices, in their dtype; zeros for none.

    Raises:
        ValueError: For another shape, or a value that is not finite.

    Examples:
        >>> polygon_to_xyxy([[1, 5], [4, 2], [3, 7]]).tolist()
        [1, 2, 4, 7]
    """
    points = _checks.polygon(polygon, "polygon")
    if not len(points):
        return np.zeros(4, points.dtype if isinstance(polygon, np.ndarray) else np.int64)
    (left, top), (right, bottom) = points.argmin(axis=0).tolist(), points.argmax(axis=0).tolist()
    return points.take([2 * left, 2 * top + 1, 2 * right, 2 * bottom + 1])


@ignoring_underflow
def get_polygon_center(polygon: ArrayLike) -> Point:
    """Return the area centroid of `(K, 2)` vertices, rounded to whole units.

    A ring that is too small for that, such as a normalised one or one in degrees, gets its exact
    centroid. A polygon without area gives the mean of its vertices.

    Raises:
        ValueError: For another shape, no vertices, or a value that is not finite.

    Examples:
        >>> get_polygon_center([[0, 0], [9, 0], [0, 6]])
        Point(x=3.0, y=2.0)
        >>> get_polygon_center([[0.25, 0.5], [0.5, 0.5], [0.5, 0.75], [0.25, 0.75]])
        Point(x=0.375, y=0.625)
    """
    given = _checks.polygon(polygon, "polygon")
    points = given.astype(np.float64)
    if not len(points):
        raise ValueError("`polygon` has no vertices, so it has no centre. Skip empty polygons.")
    local = points - points[0]
    weights = local[:-1, 0] * local[1:, 1] - local[1:, 0] * local[:-1, 1]
    total = float(weights.sum())
    if abs(total) > 1e-12 * float(np.vdot(local, local)) / len(local):  # more than rounding
        # Scaling by a power of two keeps cubes of large coordinates finite, and rounds nothing.
        scale = 2.0 ** -max(math.frexp(total)[1], 0)
        offset = (weights * scale) @ (local[:-1] + local[1:]) / (3 * total * scale)
    else:
        offset = local.mean(axis=0)
    centre, low, high = points[0] + offset, points.min(axis=0), points.max(axis=0)
    rounded = np.rint(centre)
    # Normalised rings may reach a corner of the image, or stick out a little.
    is_normalised = given.dtype.kind == "f" and low.min() > -0.5 and high.max() < 1.5
    if is_normalised or (rounded < low).any() or (rounded > high).any():
        return Point(*centre.tolist())
    return Point(*rounded.tolist())


def filter_polygons_by_area(
    polygons: list[_PolygonT], min_area: float | None = None, max_area: float | None = None
) -> list[_PolygonT]:
    """Return the polygons whose `polygon_area` is within the bounds, both included.

    Args:
        polygons: Each `(K, 2)` or `(K, 1, 2)`.
        min_area: In the polygons' unit squared, or None for no bound.
        max_area: Likewise.

    Returns:
        A new list of the same objects, in order; `polygons` itself if there is no bound.

    Raises:
        ValueError: For another shape, a value that is not finite, or a bound that is NaN.

    Examples:
        >>> small, large = [[0, 0], [1, 0], [0, 1]], [[0, 0], [4, 0], [0, 4]]
        >>> filter_polygons_by_area([small, large], min_area=8)
        [[[0, 0], [4, 0], [0, 4]]]
    """
    if min_area is None and max_area is None:
        return polygons
    low = -np.inf if min_area is None else _checks.number(min_area, "min_area")
    high = np.inf if max_area is None else _checks.number(max_area, "max_area")
    items = _checks.sequence(_geojson.unwrap_contour(polygons), "polygons", "(K, 2) arrays")
    areas = np.abs(_rings.signed_areas(*_checks.polygons(items, "polygons")))
    return list(compress(items, ((low <= areas) & (areas <= high)).tolist()))


def approximate_polygon(
    polygon: ArrayLike,
    percentage: float,
    epsilon_step: float | None = 0.05,
    *,
    preserve_topology: bool = True,
) -> Array:
    """Drop a share of a closed outline's vertices, by the Ramer-Douglas-Peucker method.

    The budget is `max(int(K * (1 - percentage)), 3)` vertices.

    Args:
        polygon: `(K, 2)` or `(K, 1, 2)` vertices.
        percentage: The share to drop, from 0 up to but not including 1.
        epsilon_step: In the polygon's unit. The tolerance is the first multiple of this that
            meets the budget, often with fewer vertices. If that would leave under 3, the step
            before it is used, and the budget is missed. A step that is too coarse for a small
            or normalised polygon is refined instead. None keeps exactly the budget, the most
            significant vertices in input order, whatever the scale.
        preserve_topology: Keep a ring that neither crosses nor touches itself so. Where the method
            would not, the budget is met as in `simplify_polygon` instead.

    Returns:
        `(M, 2)` of the input's own vertices, in its dtype; the input itself if it fits already.

    Raises:
        ValueError: For another shape, a value that is not finite, or an argument out of range.

    Examples:
        >>> outline = [[0, 0], [5, 0.1], [10, 0], [10, 10], [5, 12], [0, 10]]
        >>> approximate_polygon(outline, 0.1, epsilon_step=None).tolist()
        [[0.0, 0.0], [10.0, 0.0], [10.0, 10.0], [5.0, 12.0], [0.0, 10.0]]
    """
    share = _checks.number(percentage, "percentage")
    if not 0 <= share < 1:
        raise ValueError(f"`percentage` is {share}. Pass a share from 0 to below 1, such as 0.5.")
    step = None if epsilon_step is None else _checks.positive(epsilon_step, "epsilon_step")
    preserve_topology = _checks.flag(preserve_topology, "preserve_topology")
    points = _checks.polygon(polygon, "polygon")
    budget = max(int(len(points) * (1 - share)), 3)
    if len(points) <= budget:
        return polygon if isinstance(polygon, np.ndarray) else points
    return points.take(_simplify.to_count(points, budget, step, preserve_topology), axis=0)


def simplify_polygon(
    polygon: ArrayLike, *, min_iou: float | None = None, tolerance: float | None = None
) -> Array:
    """Drop as many of a ring's vertices as a stated loss allows, by Visvalingam's method.

    A ring that neither crosses nor touches itself stays so. The same vertices are kept at any
    scale and offset. The search is greedy, so a smaller ring may exist.

    Args:
        polygon: `(K, 2)` or `(K, 1, 2)` vertices, open or closed.
        min_iou: From 0 to 1: the least exact IoU of the result with `polygon`. At 1, only vertices
            that add no area go. The same holds for a ring without area, whose IoU is always 0.
        tolerance: In the polygon's unit: how far any point of its outline may be from the result's.

    Returns:
        A new, open `(M, 2)` ring of the input's own vertices, in their order and dtype. It has at
        least 3, if the input has.

    Raises:
        ValueError: For another shape, a value that is not finite, a bound out of range, or neither
            bound. With `min_iou`, for a ring that is tangled past the limits of `Polygons`.

    Examples:
        >>> outline = [[0, 0], [50, 1], [100, 0], [100, 100], [50, 130], [0, 100]]
        >>> simplify_polygon(outline, min_iou=0.99).tolist()
        [[0, 0], [100, 0], [100, 100], [50, 130], [0, 100]]
        >>> len(simplify_polygon(outline, tolerance=30))
        4
    """
    bounds = _simplify.check_bounds(min_iou, tolerance)
    points = _checks.polygon(polygon, "polygon")
    return points[_simplify.to_loss(points, *bounds)]


def merge_multi_segment(
    segments: Iterable[ArrayLike], *, orient: bool | None = None, shortest_seams: bool = False
) -> Array:
    """Join the parts of one object into one ring, along bridges of zero width.

    Each bridge joins the closest vertices of two parts, and adds two points.

    Args:
        segments: A list of `(K, 2)` parts. Those with no points are skipped.
        orient: By default, separate parts are wound like the first, so that their areas add up. A
            part inside another stays a hole if it winds against that one. With True it is a hole
            either way. False reverses nothing, so opposite windings cancel.
        shortest_seams: Join parts along a minimum spanning tree, not each to the next in the list.

    Returns:
        `(M, 2)` in the parts' common dtype. A single part is returned itself, and none gives
        float32 `(0, 2)`.

    Raises:
        ValueError: If `segments` is one array or a part is not `(K, 2)`. With several parts, for
            a value that is not finite, integer neighbours that span over 2**25, or an integer
            beyond 2**53 next to floats. Where windings differ, for a part that is tangled past the
            limits of `Polygons`.

    Examples:
        >>> square = np.array([[0, 0], [2, 0], [2, 2], [0, 2]])
        >>> polygon_area(merge_multi_segment([square, square[::-1] + [5, 0]]))
        8.0
    """
    orient = None if orient is None else _checks.flag(orient, "orient")
    shortest_seams = _checks.flag(shortest_seams, "shortest_seams")
    if isinstance(segments, np.ndarray):
        raise ValueError(
            "`segments` is one array. Pass a list of (K, 2) arrays, one for each part."
        )
    placed = {}
    for place, segment in enumerate(_checks.sequence(segments, "segments", "(K, 2) arrays")):
        if len(part := _checks.segment(segment, f"segments[{place}]")):
            placed[place] = part
    parts = list(placed.values())
    if len(parts) < 2:
        return parts[0] if parts else np.empty((0, 2), np.float32)
    for place, part in placed.items():
        _checks.coordinates(part, f"segments[{place}]")
    return _bridges.merge(placed, orient, shortest_seams)
