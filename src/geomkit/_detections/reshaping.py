"""Give rows new shapes: moved, converted or merged. What depends on a row's shape follows it."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from geomkit import _checks
from geomkit._arrays import Array, Bools, Floats, Ints, ignoring_underflow, lengths_of, owners_of
from geomkit._core import Groups
from geomkit._detections import fields
from geomkit._detections.fields import Fields
from geomkit._geometry import (
    BOXES,
    MASKS,
    POLYGONS,
    QUADS,
    DetectionsLike,
    Geometry,
    most_precise,
    overwrite_rows,
    present,
)
from geomkit.config import (
    AREA_DATA_FIELD,
    HEADING_DATA_FIELD,
    KEYPOINTS_XY_DATA_FIELD,
    NATIVE_OBB_DATA_FIELD,
)

# A number this far below its terms is what rounding leaves of 0, as in the cosine of 90 degrees.
_ROUNDING = 2.0**-48
_KEYPOINTS = f"detections.data[{KEYPOINTS_XY_DATA_FIELD!r}]"


# Moving


def translated(detections: DetectionsLike, shift: Array, resolution_wh: object) -> Fields:
    """Return a copy of the fields with every geometry moved, as in `Geometry.move`."""
    result = _without_shapes(detections)
    for geometry in present(detections):
        stored = geometry.stored(detections)
        moved = geometry.move(stored, shift, resolution_wh)
        geometry.home(result)[geometry.key] = list(moved) if type(stored) is list else moved
    # As boxes without size, so that they get the dtype that a box would.
    each = np.broadcast_to(shift, (len(detections.xyxy), 2))
    _move_keypoints(result, lambda xy, rows: BOXES.move(np.tile(xy, 2), each[rows])[:, :2])
    return result


@ignoring_underflow
def transformed(detections: DetectionsLike, given: object, resolution_wh: object) -> Fields:
    """Return a copy of the fields with every geometry mapped by the `given` matrix."""
    matrix, boxes = _check_matrix(given), BOXES.read(detections, "detections")
    if detections.mask is not None and resolution_wh is None:
        detections = _with_outlines_for_masks(detections)
    mapped, result = partial(_mapped, matrix), _without_shapes(detections)
    xyxy = result["xyxy"] = np.zeros((len(boxes), 4))
    for geometry in present(detections)[1:]:
        moved = geometry.warp(geometry.read(detections, "detections"), mapped, resolution_wh)
        geometry.home(result)[geometry.key] = geometry.store(moved)
        around = geometry.envelope(moved)
        np.copyto(xyxy, around, where=around.any(axis=1, keepdims=True))

    # A box that turns is mapped only for want of anything finer: its envelope would be too large,
    # and its corners may lie past the horizon.
    stays_a_box = _keeps_upright(matrix) & (boxes[:, :2] < boxes[:, 2:]).all(axis=1)
    rows = np.flatnonzero(stays_a_box | ~xyxy.any(axis=1))
    xyxy[rows] = BOXES.warp(boxes[rows], lambda xy, own, farthest=0: mapped(xy, rows[own]), None)
    _move_keypoints(result, mapped)
    _change(result, AREA_DATA_FIELD, lambda areas: areas * _area_factors(matrix, detections))
    _change(result, HEADING_DATA_FIELD, partial(_turned, matrix, boxes))
    return result


def _without_shapes(detections: DetectionsLike) -> Fields:
    rows = np.arange(len(detections.xyxy), dtype=np.int64)
    return fields.select(detections, rows, fields.VECTORS)


def _with_outlines_for_masks(detections: DetectionsLike) -> DetectionsLike:
    """A row that has a polygon already keeps it, as the more precise of the two."""
    masks, stored = MASKS.read(detections, "detections"), POLYGONS.stored(detections)
    MASKS.refuse_strays(masks, detections.xyxy, "detections.mask")
    if stored is None:
        polygons: Any = MASKS.as_polygons(masks)
    else:
        is_blank = POLYGONS.read(detections, "detections").area == 0
        polygons = POLYGONS.overwrite(stored, is_blank, MASKS.as_polygons(masks[is_blank]))
    return fields.snapshot(detections, mask=None, data=detections.data | {POLYGONS.key: polygons})


def _check_matrix(value: Any) -> Floats:
    """Return `matrix` as 3 x 3, if it can be inverted."""
    if hasattr(value, "to_gdal"):  # an `affine.Affine`, as rasterio gives
        value = [[value.a, value.b, value.c], [value.d, value.e, value.f]]
    given = _checks.numbers(value, "matrix")
    if given.shape not in ((2, 3), (3, 3)):
        raise ValueError(
            f"`matrix` has shape {given.shape}. Pass (2, 3), affine, or (3, 3), perspective."
        )
    matrix = np.eye(3)
    matrix[: len(given)] = _checks.finite(given, "matrix")
    # The determinant is judged by its terms, since a map's offsets are far larger than its scales.
    scaled = matrix / np.abs(matrix).max(axis=1, keepdims=True, initial=1e-300)
    a, b, c, d, e, f, g, h, i = scaled.ravel().tolist()
    terms = [a * e * i, b * f * g, c * d * h, -c * e * g, -b * d * i, -a * f * h]
    if abs(math.fsum(terms)) <= _ROUNDING * sum(map(abs, terms)):
        raise ValueError(
            f"`matrix` ({given.tolist()}) cannot be inverted: it flattens every shape. "
            "Check for a scale of 0, or for source points that lie on one line."
        )
    return matrix


def _keeps_upright(matrix: Floats) -> bool:
    """Return whether `matrix` only shifts, scales, flips and turns by quarters."""
    a, b, _, d, e, _, g, h, i = np.abs(matrix).ravel().tolist()
    turns = min(a, b) > _ROUNDING * max(a, b) or min(d, e) > _ROUNDING * max(d, e)
    return not turns and bool(g + h <= _ROUNDING * i)


def _mapped(
    matrix: Floats, xy: Array, rows: Ints, farthest: float = _checks.MAX_COORDINATE
) -> Floats:
    """Return `(K, 2)` points mapped. Those of one of the `rows` lie together, and are one shape."""
    x, y = np.array(xy.T, dtype=np.float64, order="C")
    with np.errstate(all="ignore"):
        u, v, w = (a * x + b * y + c for a, b, c in matrix.tolist())
        moved = np.stack([u / w, v / w], axis=1)
    crosses = w == 0
    crosses[1:] |= ((w[1:] > 0) != (w[:-1] > 0)) & (rows[1:] == rows[:-1])
    if crosses.any():
        raise ValueError(
            f"`detections` row {rows[crosses.argmax()]} reaches the horizon of `matrix`, where it "
            "has no bounds. Remove or clip that row first."
        )
    if not (fits := np.abs(moved) <= farthest).all():
        raise ValueError(
            f"`matrix` takes `detections` row {rows[fits.argmin() // 2]} beyond {farthest:g}. "
            "Check its scale and offset."
        )
    return moved


# Columns that depend on the shape


def _change(result: Fields, key: str, change: Callable[[Floats], Floats]) -> None:
    """Replace `data[key]` by its `change`, if it holds a number a row and not, say, a flag."""
    stored, count = result["data"].get(key), len(result["xyxy"])
    if stored is None or not count:
        return
    column = fields.as_column(key, fields.per_row(stored, count))
    try:
        values = _checks.numbers(np.ma.filled(column, 0), key).reshape(count)
    except (TypeError, ValueError):
        return
    if not np.array_equal(changed := change(values.astype(np.float64)), values):
        changed = changed.reshape(np.shape(column))
        if np.ma.isMaskedArray(column):
            changed = np.ma.array(changed, mask=np.ma.getmaskarray(column))
        result["data"][key] = changed.tolist() if isinstance(stored, list) else changed


def _area_factors(matrix: Floats, detections: DetectionsLike) -> Floats:
    """Return by how much `matrix` grows each row's shape, whatever the pixels of a canvas."""
    if not matrix[2, :2].any():
        (a, b), (d, e) = matrix[:2, :2] / matrix[2, 2]
        return np.full(len(detections.xyxy), abs(a * e - b * d))
    geometry = most_precise(detections)
    before = geometry.as_polygons(geometry.read(detections, "detections"))
    return _ratios(POLYGONS.warp(before, partial(_mapped, matrix), None).area, before.area)


def _ratios(after: Array, before: Array) -> Floats:
    return np.asarray(np.divide(after, before, out=np.ones(len(after)), where=before > 0))


def _turned(matrix: Floats, xyxy: Array, headings: Floats) -> Floats:
    """Return where each direction points once it is mapped, at the centre of its box."""
    (a, b, _), (d, e, _), (g, h, i) = matrix.tolist()
    if b == d == g == h == 0 and a == e and (a > 0) == (i > 0):
        return headings
    problem = "is beyond 2π. Pass radians, as from `np.radians`, or give the column another name."
    name = f"detections.data[{HEADING_DATA_FIELD!r}]"
    _checks.require(~(np.abs(headings) > np.float32(2 * np.pi)), headings, name, problem)
    u, v, w = matrix @ np.vstack([BOXES.centers(xyxy).T, np.ones(len(xyxy))])
    du, dv, dw = matrix[:, :2] @ [np.cos(headings), np.sin(headings)]
    return np.asarray(np.arctan2(dv * w - v * dw, du * w - u * dw))  # the quotient rule


def _move_keypoints(result: Fields, mapped: Callable[[Array, Ints], Array]) -> None:
    """Replace supervision's keypoints in `data`, if any. `mapped` takes points and their rows."""
    data, key = result["data"], KEYPOINTS_XY_DATA_FIELD
    if (stored := data.get(key)) is None or not len(result["xyxy"]):
        return
    if isinstance(stored, np.ndarray) and np.ma.is_masked(stored):
        # A point with a hidden coordinate is missing, and stays as it is.
        hidden = np.ma.getmaskarray(stored)
        is_missing = hidden[..., :2].any(axis=-1, keepdims=True)
        data[key] = np.where(is_missing, 0, stored)
        _move_keypoints(result, mapped)
        data[key] = np.ma.array(np.where(is_missing, stored, data[key]), mask=hidden)
    elif isinstance(stored, np.ndarray) and (stored.dtype != object or not stored.ndim):
        points = _keypoints(stored, _KEYPOINTS, 3)
        rows = np.arange(len(points), dtype=np.int64).repeat(points.shape[1])
        moved = _moved_keypoints(points.reshape(-1, points.shape[2]), rows, mapped)
        data[key] = moved.reshape(points.shape)
    else:  # rows may differ in their number of points
        each = [_keypoints(own, f"{_KEYPOINTS}[{row}]", 2) for row, own in enumerate(stored)]
        joined, counts = np.concatenate([own for own in each if len(own)] or each), lengths_of(each)
        moved = _moved_keypoints(joined, owners_of(counts), mapped)
        data[key] = np.split(moved, counts.cumsum()[:-1])


def _keypoints(value: object, name: str, axes: int) -> Array:
    points = _checks.numbers(value, name)
    if not points.size and points.ndim == axes - 1:
        return points.reshape(*points.shape, 2)
    if points.ndim != axes or points.shape[-1] < 2:
        raise ValueError(f"`{name}` has shape {points.shape}. Pass (K, 2) points for each row.")
    return points


def _moved_keypoints(points: Array, rows: Ints, mapped: Callable[[Array, Ints], Array]) -> Array:
    """Map the points, but not those that stand for a missing one, nor any further columns."""
    xy = points[:, :2]
    exists = np.isfinite(xy).all(axis=1) & xy.any(axis=1)
    values = mapped(xy[exists], rows[exists])
    moved = points.astype(np.result_type(points, values))
    moved[exists, :2] = values
    return moved


# Converting


def converted(
    detections: DetectionsLike,
    target: Geometry,
    resolution_wh: object,
    change: Callable[[Any], Any] = lambda shapes: shapes,
) -> Fields:
    """Return a copy of the fields with only the `target` geometry, and `xyxy` around it."""
    source = most_precise(detections)
    if resolution_wh is not None:
        _checks.resolution(resolution_wh)
    elif detections.mask is not None:
        resolution_wh = detections.mask.shape[:0:-1]
    given = source.read(detections, "detections")
    shapes = change(target.convert(source, given, resolution_wh))
    xyxy = target.envelope(shapes)
    # A row with a blank mask or polygon still has its box or corners, which must not be lost.
    if not xyxy.any(axis=1).all() and (is_blank := ~source.envelope(given).any(axis=1)).any():
        boxes = BOXES.read(detections, "detections")
        xyxy = np.where(is_blank.reshape(-1, 1), boxes, xyxy)
        if target.row_shape:
            is_blank = is_blank.reshape(-1, *(1 for _ in target.row_shape))
            spare = QUADS if QUADS in present(detections) else BOXES
            kept = target.convert(spare, spare.read(detections, "detections"), resolution_wh)
            shapes = np.where(is_blank, kept, shapes)
    result = _without_shapes(detections)
    for geometry in present(detections):
        geometry.home(result).pop(geometry.key, None)
    target.home(result)[target.key] = target.store(shapes)
    return result | {"xyxy": xyxy}


# Merging


@ignoring_underflow
def one_row_a_group(
    detections: DetectionsLike,
    groups: Groups,
    is_merged: Bools,
    make: Callable[[Geometry, Any, Groups], Any],
) -> Fields:
    """Return each group's leader. Where it `is_merged`, it has shapes that `make` derives."""
    result, geometries = fields.select(detections, groups.leaders), present(detections)
    if not is_merged.any():
        return result
    merged = groups.take(is_merged.nonzero()[0])
    if QUADS in geometries:  # they give every row its box, as a blank polygon cannot
        geometries.remove(BOXES)
    for geometry in geometries:
        old = geometry.read(detections, "detections")
        new, home = make(geometry, old, merged), geometry.home(result)
        home[geometry.key] = geometry.overwrite(home[geometry.key], is_merged, new)
        if geometry.in_data:
            around, rows = geometry.envelope(new), is_merged.copy()
            rows[is_merged] = is_filled = around.any(axis=1)
            result["xyxy"] = overwrite_rows(result["xyxy"], rows, around[is_filled])

    def grown(areas: Floats) -> Floats:
        """By a ratio, since the areas may be in other units, or those of a finer shape."""
        areas[is_merged] *= _ratios(geometry.area(new), geometry.area(old[merged.leaders]))
        return areas

    _change(result, AREA_DATA_FIELD, grown)
    return result


def merged(detections: DetectionsLike, groups: Groups) -> Fields:
    """Return the fields after non-maximum merging. A group of one keeps its row unchanged."""
    is_merged = (groups.sizes > 1) & ~_are_native(detections, groups)
    result = one_row_a_group(detections, groups, is_merged, lambda kind, *own: kind.merge(*own))
    if is_merged.any():
        scores = _mean_scores(detections, groups)[is_merged]
        scores = _checks.narrowed(scores, np.dtype(np.float32), "confidence")
        result["confidence"] = overwrite_rows(result["confidence"], is_merged, scores)
    return result


def _are_native(detections: DetectionsLike, groups: Groups) -> Bools:
    """Return which groups hold boxes with a heading, whose order of corners merging would lose."""
    if not {NATIVE_OBB_DATA_FIELD, HEADING_DATA_FIELD} <= detections.data.keys():
        return np.zeros(len(groups.starts), dtype=bool)
    name, count = f"detections.data[{NATIVE_OBB_DATA_FIELD!r}]", len(detections.xyxy)
    flags = _checks.array(fields.per_row(detections.data[NATIVE_OBB_DATA_FIELD], count), name)
    if flags.size != count:
        raise ValueError(f"`{name}` has shape {flags.shape}. Pass one bool a row: ({count},).")
    native = flags.reshape(count).astype(bool)[groups.members]
    leaders: Bools = native[groups.starts]
    if len(odd := groups.members[native != leaders.repeat(groups.sizes)]):
        raise ValueError(
            f"`{name}` differs between row {odd[0]} and the row that it would merge into. "
            "Merge native and ordinary rows separately."
        )
    return leaders


@ignoring_underflow
def _mean_scores(detections: DetectionsLike, groups: Groups) -> Floats:
    """Return each group's score, weighted by box area; the leader's if there is no area."""
    members, starts = groups
    weights = BOXES.prepare(BOXES.read(detections, "detections")).area[members]
    weights[starts[np.add.reduceat(weights, starts) == 0]] = 1
    weights /= np.add.reduceat(weights, starts).repeat(groups.sizes)
    return np.add.reduceat(weights * fields.confidence(detections, "detections")[members], starts)
