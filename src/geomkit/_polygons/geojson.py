"""Write shapes as GeoJSON (RFC 7946) that is valid by the OGC's Simple Features rules.

Most shapes are valid once their rings are closed and wound the right way, which NumPy can tell.
The others have rings that touch or cross, or parts that overlap. Shapely dissolves those.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from geomkit import _core
from geomkit._arrays import Bools, Floats, Ints, batches, ignoring_underflow, offsets_of, owners_of
from geomkit._core import Divisor, Kind
from geomkit._core.edges import following
from geomkit._polygons import pack
from geomkit._polygons.pack import Nested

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
    areas = pack.signed_areas(nested.points, np.diff(nested.ring_starts))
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
        is_doubtful[rows[_with_edges_that_meet(pack.take(nested, rows))]] = True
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
