"""Read shapes that nest as in GeoJSON, and write valid GeoJSON."""

from __future__ import annotations

import warnings
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any

import numpy as np

from geomkit import _checks, _core, _rings
from geomkit._arrays import (
    Bools,
    Floats,
    Ints,
    batches,
    ignoring_underflow,
    lengths_of,
    locate,
    offsets_of,
    owners_of,
)
from geomkit._core import Divisor, Kind
from geomkit._core.edges import envelopes, following
from geomkit._rings import Nested, of_array, of_rings

# How many lists deep the numbers lie.
_RING, _PART, _PARTS = 2, 3, 4
# Deeper than any shape, and the end of a list that holds itself.
_TOO_DEEP = 8
_WITHOUT_AREA = ("Point", "MultiPoint", "LineString", "MultiLineString")
_LAYOUTS = "a ring (K, 2), a list [outer, *holes], a list of those, or GeoJSON"
_MANY = 'shapes; for one shape, `[shape]`, and for a FeatureCollection, its `["features"]`'
_COCO = "For COCO's list of flat rings, pass `[[np.reshape(ring, (-1, 2))] for ring in rings]`."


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
    nested = _read_plain(items) or _read(items, name_of)
    if len(nested.ring_starts) > len(nested.part_starts) and len(stray := _stray_holes(nested)):
        row = locate(stray[0], nested.part_starts[nested.shape_starts])[0]
        warnings.warn(
            f"`{name_of(row)}` has a hole wholly outside its outer ring, so it covers nothing. "
            f"A list of rings means `[outer, *holes]`. {_COCO}",
            stacklevel=2,
        )
    return nested


def _stray_holes(nested: Nested) -> Ints:
    """Return the rings whose envelope is clear of their outer ring's."""
    xyxy = envelopes(nested.points, nested.ring_starts)
    outer = nested.part_starts[:-1].repeat(np.diff(nested.part_starts))
    is_clear = (xyxy[:, :2] > xyxy[outer, 2:]) | (xyxy[:, 2:] < xyxy[outer, :2])
    return (is_clear.any(axis=1) & (np.diff(nested.ring_starts) > 0)).nonzero()[0]


def _read_plain(shapes: list[Any]) -> Nested | None:
    """Read `(K, 2)` arrays, in lists of one depth, with no loop in Python. Decline all else."""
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


Json = dict[str, Any]

# Rounding can flip the sign of a cross product that is this small a share of its terms.
_UNSURE_SIGN = 1e-14
# Areas that differ by this share are equal but for rounding.
_SAME_AREA = 1e-9
# A batch whose edges have more neighbours than this, each, is swept vertex by vertex.
_MOST_NEIGHBOURS = 64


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
    shapes = _wound_parts(nested)
    for row in (_may_be_invalid(nested, areas) & (areas > 0)).nonzero()[0].tolist():
        shapes[row] = _dissolved(shapes[row], f"`{name}` row {row}")
    return [
        _geometry(parts) if has_area and parts else None
        for parts, has_area in zip(shapes, (areas > 0).tolist(), strict=True)
    ]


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
    for batch in batches(np.diff(nested.point_starts)):
        rows = np.arange(batch.start, batch.stop, dtype=np.int64)
        is_doubtful[rows[_with_edges_that_meet(_rings.take(nested, rows))]] = True
    return is_doubtful


def _with_edges_that_meet(nested: Nested) -> Ints:
    """Return the shapes in which two edges may share more than the vertex between them."""
    start, after = nested.points, following(nested.ring_starts)
    end, owner = start[after], owners_of(np.diff(nested.point_starts))
    # Grown a little, since the core finds only boxes that share some area.
    size = np.abs(end - start).max(axis=1, keepdims=True)
    margin = 1e-6 * size + 4 * np.spacing(np.maximum(np.abs(start), np.abs(end)))
    xyxy = np.hstack([np.minimum(start, end) - margin, np.maximum(start, end) + margin])
    boxes, most = _core.prepare(Kind.BOXES, xyxy), _MOST_NEIGHBOURS * len(xyxy) + 2**20
    try:
        i, j, _ = _core.pairs(boxes, None, Divisor.UNION, 0.0, owner, most=most)
        touching = owner[:0]
    except _core.TooManyPairsError:
        i, j, touching = _neighbours_in_sweep(start, after, owner)
    are_apart = (after[i] != j) & (after[j] != i)
    i, j = i[are_apart], j[are_apart]
    a, b, c, d = start[i], end[i], start[j], end[j]
    meet = (_side(a, b, c) * _side(a, b, d) <= 0) & (_side(c, d, a) * _side(c, d, b) <= 0)
    onward = end[after]
    turns_back = (_side(start, end, onward) == 0) & (((end - start) * (onward - end)).sum(1) < 0)
    return np.concatenate([owner[i[meet]], owner[turns_back], touching])


def _neighbours_in_sweep(points: Floats, after: Ints, owner: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the edges that are ever next to each other on a line that sweeps each shape.

    If any two edges meet, two such neighbours do (Shamos and Hoey, 1976). Also returns the shapes
    in which the sweep itself came upon edges that meet. Edge k runs from point k to `after[k]`.
    """
    order = np.lexsort([points[:, 1], points[:, 0], owner])
    rank, before = order.argsort(), after.argsort()
    is_forward = rank < rank[after]
    left = np.where(is_forward[:, None], points, points[after])
    lines = np.hstack([left, np.where(is_forward[:, None], points[after], points) - left]).tolist()
    # Whether the edge that leaves a point lies above the one that comes in, if both go right.
    leaves_above = _side(points, points[after], points[before]) > 0

    def offset(edge: int) -> float:
        """Return how far an edge passes below the point at hand, times its width."""
        x0, y0, dx, dy = lines[edge]
        return float(dy * (x - x0) - dx * (y - y0))

    pairs, touching, last = list[tuple[int, int]](), set[int](), None
    active = list[int]()  # from the top down
    columns = (owner, *points.T, before, is_forward[before], is_forward, leaves_above)
    for edge, shape, x, y, previous, arrives, leaves, is_above in zip(
        order.tolist(), *(column[order].tolist() for column in columns), strict=True
    ):
        if shape in touching:
            continue
        ending = [previous] * arrives + [edge] * (not leaves)
        beginning = [edge] * leaves + [previous] * (not arrives)
        place = bisect_left(active, 0.0, key=offset)
        if (shape, x, y) == last or {*active[place : place + len(ending)]} != {*ending}:
            touching.add(shape)
            active.clear()
            continue
        active[place : place + len(ending)] = beginning if is_above else beginning[::-1]
        pairs += pairwise(active[max(place - 1, 0) : place + len(beginning) + 1])
        last = shape, x, y
    i, j = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    return i, j, np.array([*touching], dtype=np.int64)


def _side(a: Floats, b: Floats, point: Floats) -> Floats:
    """Return which side of the line from `a` to `b` each point is on, or 0 if that is unsure.

    The exact `edges.side` would not do: the sweep rounds, so a near miss must count as a touch.
    """
    (dx, dy), (x, y) = (b - a).T, (point - a).T
    cross, terms = dx * y - dy * x, np.abs(dx * y) + np.abs(dy * x)
    return np.where(np.abs(cross) > _UNSURE_SIGN * terms, np.sign(cross), 0)


def _dissolved(parts: list[Any], label: str) -> list[Any]:
    """Return the parts of the valid shape that covers the same."""
    try:
        import shapely  # type: ignore[import-untyped, unused-ignore]
    except ImportError as error:
        raise ImportError(
            f"{label} has parts that overlap or rings that touch, and making it valid GeoJSON "
            "needs shapely. Install it with `pip install shapely`."
        ) from error

    def covered(ring: list[Any]) -> Any:
        """Return what a ring winds around, which `make_valid` would fill by the even-odd rule."""
        if (polygon := shapely.Polygon(ring)).is_valid:
            return polygon
        lines = shapely.get_parts(shapely.union_all(shapely.LineString(ring)))
        faces, points = shapely.get_parts(shapely.polygonize(lines)), np.array(ring)
        inner = shapely.get_coordinates(shapely.point_on_surface(faces))
        return shapely.union_all(faces[np.array([_winds(points, at) for at in inner], bool)])

    regions = [
        covered(outer) - shapely.union_all(list(map(covered, holes))) for outer, *holes in parts
    ]
    pieces = shapely.get_parts(shapely.union_all(regions))
    return [
        [shapely.get_coordinates(ring).tolist() for ring in shapely.get_rings(wound)]
        for wound in map(shapely.geometry.polygon.orient, pieces[shapely.area(pieces) > 0])
    ]


def _winds(ring: Floats, point: Floats) -> bool:
    """Return whether a closed ring has a winding number other than 0 at `point`."""
    x, y = (ring - point).T
    steps = np.diff((y > 0).astype(np.int8))
    cross = x[:-1] * y[1:] - x[1:] * y[:-1]
    return bool(steps[cross * steps > 0].sum())
