"""Check shapes that nest as in GeoJSON, and pack them into four flat arrays, as GeoArrow does.

A shape is one ring, a part `[outer, *holes]`, or a list of parts. A ring is `(K, 2)` or OpenCV's
`(K, 1, 2)`. A GeoJSON dict, or an object with `__geo_interface__`, stands for its parts.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    expand,
    first_positions,
    ignoring_underflow,
    join_offsets,
    lengths_of,
    locate,
    offsets_of,
)
from geomkit._checks import state
from geomkit._core.edges import envelopes

# How many lists deep the numbers lie.
_RING, _PART, _PARTS = 2, 3, 4
# Deeper than any shape, and the end of a list that holds itself.
_TOO_DEEP = 8
_WITHOUT_AREA = ("Point", "MultiPoint", "LineString", "MultiLineString")
_LAYOUTS = "a ring (K, 2), a list [outer, *holes], a list of those, or GeoJSON"
_MANY = 'shapes; for one shape, `[shape]`, and for a FeatureCollection, its `["features"]`'
_COCO = "For COCO's list of flat rings, pass `[[np.reshape(ring, (-1, 2))] for ring in rings]`."


class Nested(NamedTuple):
    """N shapes of Q parts of R rings of P points.

    Rings are as they were given: open or closed, in either winding, perhaps under 3 points. A
    shape may have no parts, but a part has at least its outer ring, which comes first.
    """

    points: Floats  # (P, 2), C-contiguous, and never the caller's own array
    ring_starts: Ints  # (R + 1,) into points
    part_starts: Ints  # (Q + 1,) into rings
    shape_starts: Ints  # (N + 1,) into parts

    @property
    def point_starts(self) -> Ints:
        """The `(N + 1,)` offsets of the shapes into `points`."""
        return self.ring_starts[self.part_starts[self.shape_starts]]

    @property
    def xyxy(self) -> Floats:
        """The `(N, 4)` bounds of each shape's points; zeros if it has none."""
        return envelopes(self.points, self.point_starts)


@ignoring_underflow
def signed_areas(points: Array, lengths: Ints) -> Floats:
    """Return the shoelace area of each ring in `points`; positive is clockwise with y down."""
    areas = np.zeros(len(lengths))
    filled = lengths > 0
    lengths = lengths[filled]
    if len(lengths):
        starts = first_positions(lengths)
        x, y = np.array(points.T, dtype=np.float64, order="C")
        # From each ring's first point: map coordinates keep their digits, and the terms that
        # close a ring or straddle two rings are 0.
        x -= x.take(starts).repeat(lengths)
        y -= y.take(starts).repeat(lengths)
        cross = np.zeros(len(x))
        np.subtract(x[:-1] * y[1:], x[1:] * y[:-1], out=cross[:-1])
        areas[filled] = np.add.reduceat(cross, starts) / 2
    return areas


def of_rings(points: Floats, ring_starts: Ints) -> Nested:
    """Return each ring as a shape."""
    each = np.arange(len(ring_starts), dtype=np.int64)
    return Nested(points, ring_starts.astype(np.int64, copy=False), each, each)


def of_array(rings: Floats) -> Nested:
    """Return each of `(N, K, 2)` rings as a shape."""
    count, length, _ = rings.shape
    return of_rings(rings.reshape(-1, 2), length * np.arange(count + 1, dtype=np.int64))


def empty(count: int) -> Nested:
    """Return shapes without parts."""
    none = np.zeros(1, np.int64)
    return Nested(np.empty((0, 2)), none, none, none.repeat(count + 1))


def keep_points(nested: Nested, kept: Bools) -> Nested:
    """Return the same shapes, parts and rings with only some of their points."""
    ring_starts = offsets_of(kept).take(nested.ring_starts)
    return nested._replace(points=nested.points.compress(kept, axis=0), ring_starts=ring_starts)


def is_distinct(nested: Nested) -> Bools:
    """Return which points differ from the one before. Of a closed ring, the last is the repeat."""
    points, starts = nested.points.view(np.complex128).ravel(), nested.ring_starts
    distinct = np.ones(len(points), dtype=bool)
    distinct[1:] = points[1:] != points[:-1]
    filled = starts[:-1] < starts[1:]
    first, last = starts[:-1][filled], starts[1:][filled] - 1
    distinct[first] = True
    rows = distinct.nonzero()[0]
    last = rows.take(rows.searchsorted(last, side="right") - 1)
    distinct[last[(last > first) & (points[last] == points[first])]] = False
    return distinct


def inside_signs(nested: Nested) -> Floats:
    """Return 1 for each ring that has its shape's inside to the right with y down, or else -1."""
    is_outer = np.zeros(len(nested.ring_starts) - 1, dtype=bool)
    is_outer[nested.part_starts[:-1]] = True
    is_clockwise = signed_areas(nested.points, np.diff(nested.ring_starts)) >= 0
    return np.where(is_clockwise == is_outer, 1.0, -1.0)


def cycles(successor: Ints) -> tuple[Ints, Ints]:
    """Return the rows of a permutation cycle after cycle, and the offsets of the cycles.

    Each begins with its lowest row, and those rise. This is pointer jumping (Wyllie, 1979).

    Examples:
        >>> [part.tolist() for part in cycles(np.array([3, 1, 0, 2]))]
        [[0, 3, 2, 1], [0, 3, 4]]
    """
    count = len(successor)
    rows = np.arange(count, dtype=np.int64)
    # The lowest row within `reach` steps in the high bits, and the steps to it in the low ones.
    best, jump, reach = rows << 32, successor, 1
    while ((ahead := best.take(jump) + reach) < best).any():
        best, jump, reach = np.minimum(best, ahead), jump.take(jump), 2 * reach
    lowest, steps = best >> 32, best & 2**32 - 1
    sizes = np.bincount(lowest, minlength=count)
    offsets = offsets_of(sizes)
    order = np.empty(count, dtype=np.int64)
    order[np.where(steps, offsets.take(lowest + 1) - steps, offsets.take(lowest))] = rows
    return order, offsets_of(sizes[sizes > 0])


def from_state(fields: dict[str, Any]) -> Nested:
    """Return the shapes in a pickle, after checking all that the other code relies on."""
    points, *levels = Nested(**fields)
    state.require(points.dtype.kind == "f" and points.shape[1:] == (2,), "points")
    points = np.ascontiguousarray(points, dtype=np.float64)
    state.require(np.abs(points).max(initial=0) <= _checks.MAX_COORDINATE, "points")
    count = len(points)
    for key, starts in zip(Nested._fields[1:], levels, strict=True):
        state.require(starts.dtype.kind == "i" and starts.ndim == 1, key)
        rises = np.greater if key == "part_starts" else np.greater_equal  # a part has a ring
        state.require(starts[0] == 0 and starts[-1] == count, key)
        state.require(rises(starts[1:], starts[:-1]).all(), key)
        count = len(starts) - 1
    return Nested(points, *(np.ascontiguousarray(starts, dtype=np.int64) for starts in levels))


def take(nested: Nested, rows: Ints) -> Nested:
    """Return the shapes at `rows`, which are from 0 to below N."""
    levels = []
    for starts in (nested.shape_starts, nested.part_starts, nested.ring_starts):
        first = starts[rows]
        counts = starts[rows + 1] - first
        levels.append(offsets_of(counts))
        rows = expand(first, counts)
    return Nested(nested.points.take(rows, axis=0), *reversed(levels))


def concatenate(parts: Sequence[Nested]) -> Nested:
    """Return the shapes of all `parts`, in order."""
    return Nested(
        np.concatenate([np.empty((0, 2)), *(part.points for part in parts)]),
        join_offsets([part.ring_starts for part in parts]),
        join_offsets([part.part_starts for part in parts]),
        join_offsets([part.shape_starts for part in parts]),
    )


def overwrite(nested: Nested, rows: Bools, shapes: Nested) -> Nested:
    """Return `nested` with `shapes` in the marked rows. It may be one of the two itself."""
    if rows.all() or not rows.any():
        return shapes if rows.any() else nested
    places = np.where(rows, len(rows) - 1 + rows.cumsum(), np.arange(len(rows), dtype=np.int64))
    return take(concatenate([nested, shapes]), places)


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
