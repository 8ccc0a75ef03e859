"""Read shapes that nest as in GeoJSON (RFC 7946), and write valid GeoJSON.

A shape is one ring, a part `[outer, *holes]`, or a list of parts. A ring is `(K, 2)` or OpenCV's
`(K, 1, 2)`. A GeoJSON dict, or an object with `__geo_interface__`, stands for its parts.

What is written is valid by the OGC's Simple Features rules. Most shapes are, once their rings are
closed and wound the right way. Those whose rings meet or whose parts overlap need shapely.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any

import numpy as np

from geomkit import _checks, _clipping, _core, _rings
from geomkit._arrays import (
    Bools,
    Floats,
    Ints,
    ignoring_underflow,
    lengths_of,
    offsets_of,
    owners_of,
)
from geomkit._core import Divisor
from geomkit._core.edges import following
from geomkit._rings import Nested, of_array, of_rings

Json = dict[str, Any]

# Areas that differ by this share are equal but for rounding.
_SAME_AREA = 1e-9
# How many lists deep the numbers lie.
_RING, _PART, _PARTS = 2, 3, 4
# Deeper than any shape, and the end of a list that holds itself.
_TOO_DEEP = 8
_WITHOUT_AREA = ("Point", "MultiPoint", "LineString", "MultiLineString")
_LAYOUTS = "a ring (K, 2), a list [outer, *holes], a list of those, or GeoJSON"
_MANY = 'shapes; for one shape, `[shape]`, and for a FeatureCollection, its `["features"]`'


def read_shapes(shapes: object, name: str) -> Nested:
    """Return a list of shapes, or an `(N, K, 2)` array of rings, checked and flattened."""
    shapes = unwrap_contour(shapes)
    if isinstance(shapes, np.ndarray) and shapes.dtype != object and shapes.shape[2:] == (2,):
        points = _checks.coordinates(_checks.numbers(shapes, name), name)
        return of_array(points.astype(np.float64, order="C"))
    items = _checks.sequence(shapes, name, _MANY)
    return _read_named(items, lambda row: f"{name}[{row}]")


def unwrap_contour(shapes: Any) -> Any:
    """Return one OpenCV contour as `(K, 2)`, so that it cannot pass for K shapes of one point."""
    if isinstance(shapes, list | tuple):
        is_contour = len(shapes) > 2 and all(map(_is_wrapped_point, shapes))
        return [point[0] for point in shapes] if is_contour else shapes
    return shapes[:, 0] if tuple(getattr(shapes, "shape", ()))[1:] == (1, 2) else shapes


def read_shape(shape: object, name: str) -> Nested:
    """Return one shape, checked and flattened."""
    return _read_named([shape], lambda _: name)


def _starts(groups: Sequence[Any]) -> Ints:
    return offsets_of(lengths_of(groups))


def _read_named(items: list[Any], name_of: Callable[[int], str]) -> Nested:
    return _rings.parts_set_apart(_read_plain(items) or _read(items, name_of))


def _read_plain(shapes: list[Any]) -> Nested | None:
    """Read `(K, 2)` arrays, in lists of one depth, 2 to 5 times as fast. Decline all else."""
    levels: list[Ints] = []
    items = shapes
    while (types := set(map(type, items))) != {np.ndarray}:
        if len(levels) == 2 or not types or not types <= {list, tuple} or not all(items):
            return None
        levels.append(_starts(items))
        items = list(chain.from_iterable(items))
    if (points := _joined(items)) is None:
        return None
    ring_starts = _starts(items)
    if not levels:
        return of_rings(points, ring_starts)
    if (ring_starts[1:] - ring_starts[:-1] == 1).any():  # perhaps a (K, 1, 2) ring
        return None
    if len(levels) < 2:
        levels.insert(0, np.arange(len(shapes) + 1, dtype=np.int64))
    return Nested(points, ring_starts, levels[1], levels[0])


def _joined(rings: list[Any]) -> Floats | None:
    """Return sound `(K, 2)` rings as one array, or None if each needs a look of its own."""
    try:
        points = np.concatenate(_checks.unwrapped(rings, ""))
        if not _core.try_coordinates(points, (2,)):
            points = _checks.polygon(points, "")
    except (TypeError, ValueError):
        return None
    return np.ascontiguousarray(points, dtype=np.float64)


def _read(items: list[Any], name_of: Callable[[int], str]) -> Nested:
    shapes = [_parts_of(item, name_of(row)) for row, item in enumerate(items)]
    parts = list(chain.from_iterable(shapes))
    rings = list(chain.from_iterable(parts))
    points = _joined(rings) if set(map(type, rings)) <= {np.ndarray, list, tuple} else None
    if points is None:
        rings = [
            _checks.polygon(ring, _ring_name(name_of(row), shape, part, place))
            for row, shape in enumerate(shapes)
            for part in range(len(shape))
            for place, ring in enumerate(shape[part])
        ]
        points = np.ascontiguousarray(np.concatenate([np.empty((0, 2)), *rings]), np.float64)
    return Nested(points, _starts(rings), _starts(parts), _starts(shapes))


def _ring_name(name: str, shape: list[list[Any]], part: int, ring: int) -> str:
    if len(shape) > 1:
        return f"{name}[{part}][{ring}]"
    return f"{name}[{ring}]" if len(shape[0]) > 1 else name


def _parts_of(shape: Any, name: str, level: int = 0) -> list[list[Any]]:
    """Return a shape as a list of `[outer, *holes]`, whose rings are not checked yet."""
    if level > _TOO_DEEP:
        raise ValueError(f"`{name}` is nested too deeply. Pass {_LAYOUTS}.")
    if _is_geojson(shape):
        return _geojson_parts(getattr(shape, "__geo_interface__", shape), name, level)
    depth = _depth(shape)
    if depth is None:
        return []
    if depth == 0:
        raise TypeError(f"`{name}` is of type {type(shape).__name__}. Pass {_LAYOUTS}.")
    if depth < _RING:
        raise ValueError(
            f"`{name}` is a flat list. Pass {_LAYOUTS}. `np.reshape(points, (-1, 2))` converts "
            "flat coordinates, and a list of shapes needs brackets even round a single one."
        )
    if depth == _RING:
        return [[shape]]
    if depth == _PART:
        return [list(shape)] if len(shape) else []
    if depth > _PARTS:
        raise ValueError(f"`{name}` is nested too deeply. Pass {_LAYOUTS}.")
    members = (_parts_of(item, f"{name}[{k}]", level + 1) for k, item in enumerate(shape))
    return list(chain.from_iterable(members))


def _is_geojson(value: object) -> bool:
    # `Polygons` and `Detections` have the interface too, but each is many shapes, not one.
    if type(value) in (list, tuple, np.ndarray) or hasattr(value, "xyxy"):
        return False
    # Asking the class first spares shapely from building the dict twice.
    key = "__geo_interface__"
    return isinstance(value, Mapping) or hasattr(type(value), key) or hasattr(value, key)


def _depth(value: Any, level: int = 0) -> int | None:
    """Return how many lists deep the numbers lie, or None if there are only empty lists."""
    if isinstance(value, float | int | str | bytes):
        return 0
    if level > _TOO_DEEP:
        return _TOO_DEEP
    if _is_geojson(value):
        return _PART
    if hasattr(value, "shape") and (not value.shape or getattr(value, "dtype", None) != "O"):
        sizes = tuple(value.shape)
        return None if sizes == (0,) else len(sizes) - (len(sizes) > 2 and sizes[-2:] == (1, 2))
    if not isinstance(value, Sequence | np.ndarray):
        return 0
    depths = (depth for item in value if (depth := _depth(item, level + 1)) is not None)
    if (first := next(depths, None)) is None:
        return None
    if first == _RING and all(_is_wrapped_point(item, level + 1) for item in value):
        return _RING
    # A lone ring may stand among parts. Within a ring, the first point speaks for the rest.
    while _RING <= first < _PARTS and (depth := next(depths, None)) is not None:
        first = max(first, depth)
    return 1 + first


def _is_wrapped_point(value: Any, level: int = 0) -> bool:
    """Return whether `value` is `[[x, y]]`, a row of an OpenCV contour."""
    if type(value) is np.ndarray and value.dtype != object:
        return bool(value.shape == (1, 2))
    is_list = isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0
    return is_list and len(value) == 1 and _depth(value[0], level + 1) == 1


def _geojson_parts(geometry: Any, name: str, level: int) -> list[list[Any]]:
    kind = geometry.get("type") if isinstance(geometry, Mapping) else None

    def listed(value: object) -> list[Any]:
        return _checks.sequence(value, name, f"coordinates or members, as a GeoJSON {kind} has")

    if kind == "Feature":
        inner = geometry.get("geometry", kind)  # GeoJSON allows null here, but not a missing key
        return [] if inner is None else _parts_of(inner, name, level + 1)
    if kind in ("GeometryCollection", "FeatureCollection"):
        members = listed(geometry.get("features" if kind == "FeatureCollection" else "geometries"))
        if kind == "GeometryCollection":  # `make_valid` leaves what collapsed beside the polygons
            members = [member for member in members if not _is_line_or_point(member)] or members
        return [part for member in members for part in _parts_of(member, name, level + 1)]
    if kind not in ("LinearRing", "Polygon", "MultiPolygon"):
        raise ValueError(
            f"`{name}` has the GeoJSON type {kind!r}. Pass a Polygon, a MultiPolygon, or a "
            "Feature or collection of those."
        )
    given = listed(geometry.get("coordinates"))
    parts = {"LinearRing": [[given]], "Polygon": [given], "MultiPolygon": given}[kind]
    return [[_on_the_ground(ring, name) for ring in part] for part in map(listed, parts) if part]


def _is_line_or_point(member: Any) -> bool:
    geometry = getattr(member, "__geo_interface__", member)
    return isinstance(geometry, Mapping) and geometry.get("type") in _WITHOUT_AREA


def _on_the_ground(ring: Any, name: str) -> Any:
    """Return GeoJSON positions without the altitude that any of them may have."""
    if isinstance(ring, list | tuple):
        # A number in place of a position is refused later.
        with suppress(TypeError, LookupError):
            if len(lengths := set(map(len, ring))) > 1:
                ring = [position[:2] for position in ring]
            elif lengths == {2} and type(ring[0][0]) in (float, int):
                return ring  # the usual ring, which is converted with all the others
        if (_depth(ring) or 0) > _PARTS:
            raise ValueError(f"`{name}` is nested too deeply. Pass {_LAYOUTS}.")
    positions = _checks.array(ring, name)
    return positions[:, :2] if positions.ndim == 2 else positions


def feature_collection(geometries: Iterable[Json | None], properties: Iterable[Json]) -> Json:
    """Return one feature for each geometry."""
    features = [
        {"type": "Feature", "geometry": geometry, "properties": own}
        for geometry, own in zip(geometries, properties, strict=True)
    ]
    return {"type": "FeatureCollection", "features": features}


@ignoring_underflow
def geometries(nested: Nested, areas: Floats, name: str) -> list[Json | None]:
    """Return a Polygon or MultiPolygon for each shape that covers its `areas`; None for 0."""
    nested = _without_repeats(nested)
    is_doubtful = _may_be_invalid(nested, areas) & (areas > 0)
    dissolved = [
        _dissolved(_rings.take(nested, row), f"`{name}` row {row[0]}")
        for row in np.argwhere(is_doubtful)
    ]
    shapes = valid_geometries(_rings.overwrite(nested, is_doubtful, _rings.concatenate(dissolved)))
    return [shape if area else None for shape, area in zip(shapes, areas.tolist(), strict=True)]


def valid_geometries(nested: Nested) -> list[Json | None]:
    """As `geometries`, for open rings that are known to be valid, as the outlines of masks are."""
    return [_geometry(parts) if parts else None for parts in _wound_parts(nested)]


def _geometry(parts: list[Any]) -> Json:
    if len(parts) == 1:
        return {"type": "Polygon", "coordinates": parts[0]}
    return {"type": "MultiPolygon", "coordinates": parts}


def _without_repeats(nested: Nested) -> Nested:
    """Return open rings with no point twice in a row. Drop those left with under 3 points."""
    points, ring_starts, part_starts, shape_starts = nested
    is_new = (points != points[following(ring_starts)]).any(axis=1)
    lengths = np.diff(offsets_of(is_new)[ring_starts])
    keeps_part = lengths[part_starts[:-1]] >= 3
    keeps_ring = (lengths >= 3) & keeps_part.repeat(np.diff(part_starts))
    return Nested(
        points[is_new & keeps_ring.repeat(np.diff(ring_starts))],
        offsets_of(lengths[keeps_ring]),
        offsets_of(np.diff(offsets_of(keeps_ring)[part_starts])[keeps_part]),
        offsets_of(keeps_part)[shape_starts],
    )


def _ring_areas(nested: Nested) -> tuple[Floats, Ints]:
    """Return each ring's signed area, and the sign that it should have: -1 for a hole."""
    areas = _rings.signed_areas(nested.points, np.diff(nested.ring_starts))
    signs = np.full(len(areas), -1, np.int64)
    signs[nested.part_starts[:-1]] = 1
    return areas, signs


def _wound_parts(nested: Nested) -> list[Any]:
    """Return each shape as lists of closed rings: outer ones anticlockwise with y up, holes not."""
    areas, signs = _ring_areas(nested)
    lengths = np.diff(nested.ring_starts)
    ring, starts = owners_of(lengths + 1), offsets_of(lengths + 1)
    step = (np.arange(len(ring)) - starts[ring]) * np.where(areas * signs < 0, -1, 1)[ring]
    items = nested.points[nested.ring_starts[ring] + step % lengths[ring]].tolist()
    for level in (starts, nested.part_starts, nested.shape_starts):
        items = [items[start:stop] for start, stop in pairwise(level.tolist())]
    return list(items)


def _may_be_invalid(nested: Nested, areas: Floats) -> Bools:
    """Return the shapes whose edges meet, or whose rings do not add up to the area they cover."""
    ring_areas, signs = _ring_areas(nested)
    owner = owners_of(np.diff(nested.part_starts[nested.shape_starts]))
    total = np.bincount(owner, np.abs(ring_areas) * signs, len(areas))
    has_rings = np.bincount(owner, minlength=len(areas))
    is_doubtful: Bools = (np.abs(total - areas) > _SAME_AREA * areas) & (has_rings > 1)
    return is_doubtful | ~_core.are_simple(nested)


def _dissolved(shape: Nested, label: str) -> Nested:
    """Return the valid shape that covers the same: the faces between its edges that are inside."""
    purpose = f"{label} has parts that overlap or rings that touch, and making it valid GeoJSON"
    shapely = _checks.optional("shapely", purpose)
    rings = shapely.linearrings(shape.points, indices=owners_of(np.diff(shape.ring_starts)))
    edges = shapely.union_all(shapely.multilinestrings(rings))  # cut wherever they meet
    faces = shapely.get_parts(shapely.polygonize([edges]))

    # A small square within each face tells whether all of it is inside.
    probes = shapely.point_on_surface(faces)
    radii = shapely.distance(probes, shapely.boundary(faces))[:, None, None] / 2
    squares = shapely.get_coordinates(probes)[:, None] + radii * [
        [-1, -1],
        [1, -1],
        [1, 1],
        [-1, 1],
    ]
    small, whole = map(_clipping.prepare_polygons, (of_array(squares), shape))
    rows = np.arange(len(faces), dtype=np.int64)
    is_inside = _core.aligned(small, rows, whole, np.zeros_like(rows), Divisor.FIRST) > 0.5

    # Before GEOS 3.14, `coverage_union_all` gives rings that touch themselves.
    parts = shapely.get_parts(shapely.union_all(faces[is_inside]))
    rings, part_of = shapely.get_rings(parts, return_index=True)
    ring_starts = offsets_of(shapely.get_num_coordinates(rings))
    part_starts, shape_starts = (
        offsets_of(np.bincount(part_of)),
        np.array([0, len(parts)], np.int64),
    )
    return _without_repeats(
        Nested(shapely.get_coordinates(rings), ring_starts, part_starts, shape_starts)
    )
