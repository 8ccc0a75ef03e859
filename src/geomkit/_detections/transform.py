"""The same objects in another form: moved, as another geometry, or under other class names."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from geomkit import _checks, _geometry
from geomkit._arrays import Array, Floats, Ints, lengths_of, owners_of
from geomkit._detections import fields
from geomkit._detections.fields import Fields
from geomkit._geometry import BOXES, QUADS, DetectionsLike, Geometry, most_precise, present
from geomkit.config import CLASS_NAME_DATA_FIELD, KEYPOINTS_XY_DATA_FIELD

# A determinant this many bits below its terms is what rounding leaves of 0.
_SINGULAR_BITS = 50
# The signs of a determinant's terms, in the order of `permutations`.
_SIGNS = (1, -1, -1, 1, 1, -1)
_KEYPOINTS = f"detections.data[{KEYPOINTS_XY_DATA_FIELD!r}]"


def translated_fields(detections: DetectionsLike, offset: object, resolution_wh: object) -> Fields:
    """Return a copy of the fields with every geometry moved."""
    shift, count = _geometry.offset(offset), len(detections.xyxy)
    result = fields.select(detections, np.arange(count, dtype=np.int64), skip=("xyxy", "mask"))
    for geometry in present(detections):
        stored = geometry.stored(detections)
        moved = geometry.move(stored, shift, resolution_wh)
        geometry.home(result)[geometry.key] = list(moved) if type(stored) is list else moved
    # As boxes without size, so that they get the dtype that a box would.
    _move_keypoints(result["data"], count, lambda xy, _: BOXES.move(np.tile(xy, 2), shift)[:, :2])
    return result


def transformed_fields(detections: DetectionsLike, matrix: object, resolution_wh: object) -> Fields:
    """Return a copy of the fields with every geometry mapped, and `xyxy` around the finest."""
    mapped, count = partial(_mapped, _check_matrix(matrix)), len(detections.xyxy)
    xyxy, blank = np.zeros((count, 4)), np.arange(count, dtype=np.int64)
    result = fields.select(detections, blank, skip=("xyxy", "mask"))
    for geometry in reversed(present(detections)[1:]):
        moved = geometry.warp(geometry.read(detections, "detections"), mapped, resolution_wh)
        geometry.home(result)[geometry.key] = geometry.store(moved)
        xyxy[blank] = geometry.envelope(moved)[blank]
        blank = blank[~xyxy[blank].any(axis=1)]

    def mapped_blank(xy: Array, rows: Ints, farthest: float = _checks.MAX_COORDINATE) -> Floats:
        return mapped(xy, blank.take(rows), farthest)

    # A box is mapped only for want of anything finer: its corners may lie past the horizon.
    xyxy[blank] = BOXES.warp(BOXES.read(detections, "detections")[blank], mapped_blank, None)
    _move_keypoints(result["data"], count, mapped)
    return result | {"xyxy": xyxy}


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
    from fractions import Fraction  # slow to import

    # Exact and term by term, since a map's offsets and scales are many powers of ten apart.
    rows = [list(map(Fraction, row)) for row in matrix.tolist()]
    terms = [rows[0][a] * rows[1][b] * rows[2][c] for a, b, c in permutations(range(3))]
    determinant = Fraction(sum(sign * term for sign, term in zip(_SIGNS, terms, strict=True)))
    if abs(determinant) * 2**_SINGULAR_BITS <= sum(abs(term) for term in terms):
        raise ValueError(
            f"`matrix` ({given.tolist()}) cannot be inverted: it flattens every shape. "
            "Check for a scale of 0, or for source points that lie on one line."
        )
    return matrix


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


def _move_keypoints(data: Fields, count: int, mapped: Callable[[Array, Ints], Array]) -> None:
    """Replace supervision's keypoints in `data`, if any. `mapped` takes points and their rows."""
    stored = data.get(KEYPOINTS_XY_DATA_FIELD)
    if stored is None or not count:
        return
    if isinstance(stored, np.ndarray) and np.ma.is_masked(stored):
        # A point with a hidden coordinate is missing, and stays as it is.
        hidden = np.ma.getmaskarray(stored)
        is_missing = hidden[..., :2].any(axis=-1, keepdims=True)
        data[KEYPOINTS_XY_DATA_FIELD] = np.where(is_missing, 0, stored)
        _move_keypoints(data, count, mapped)
        values = np.where(is_missing, stored, data[KEYPOINTS_XY_DATA_FIELD])
        data[KEYPOINTS_XY_DATA_FIELD] = np.ma.array(values, mask=hidden)
        return
    if isinstance(stored, np.ndarray) and (stored.dtype != object or not stored.ndim):
        points = _keypoints(stored, _KEYPOINTS, 3)
        rows = np.arange(len(points)).repeat(points.shape[1])
        moved = _moved_keypoints(points.reshape(-1, points.shape[2]), rows, mapped).reshape(
            points.shape
        )
        data[KEYPOINTS_XY_DATA_FIELD] = moved
        return
    # Rows may differ in their number of points.
    each = [_keypoints(own, f"{_KEYPOINTS}[{row}]", 2) for row, own in enumerate(stored)]
    counts = lengths_of(each)
    joined = np.concatenate([own for own in each if len(own)] or each)
    moved = _moved_keypoints(joined, owners_of(counts), mapped)
    data[KEYPOINTS_XY_DATA_FIELD] = np.split(moved, counts.cumsum()[:-1])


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


def converted_fields(detections: DetectionsLike, target: Geometry, resolution_wh: object) -> Fields:
    """Return a copy of the fields with only the `target` geometry, and `xyxy` around it."""
    source = most_precise(detections)
    if resolution_wh is not None:
        _checks.resolution(resolution_wh)
    elif detections.mask is not None:
        resolution_wh = detections.mask.shape[:0:-1]
    given = source.read(detections, "detections")
    shapes = target.convert(source, given, resolution_wh)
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
    result = fields.select(detections, np.arange(len(shapes)), skip=("xyxy", "mask"))
    for geometry in present(detections):
        geometry.home(result).pop(geometry.key, None)
    target.home(result)[target.key] = target.store(shapes)
    return result | {"xyxy": xyxy}


def remapped_fields(detections: DetectionsLike, classes: object, renames: object) -> Fields:
    """Return the rows whose class name, once renamed, is in `classes`, numbered as there."""
    id_of = _ids_by_name(classes)
    renames = _checked_renames({} if renames is None else renames, id_of)
    names = [renames.get(name, name) for name in _class_names(detections)]
    class_id = np.array([id_of.get(name, -1) for name in names], dtype=np.int64)
    rows = (class_id >= 0).nonzero()[0]
    result = fields.select(detections, rows)
    result["class_id"] = class_id[rows]
    result["data"][CLASS_NAME_DATA_FIELD] = np.array(names, dtype=str)[rows]
    return result


def _ids_by_name(classes: object) -> dict[str, int]:
    names = list(classes) if isinstance(classes, Mapping) else classes
    id_of: dict[str, int] = {}
    for place, name in enumerate(_checks.sequence(names, "classes", "class names")):
        if not isinstance(name, str):
            raise TypeError(f"`classes` item {place} is {name!r}. Pass class names, as text.")
        if id_of.setdefault(name, place) != place:
            raise ValueError(f"`classes` item {place} repeats {name!r}. List each name once.")
    return id_of


def _checked_renames(renames: object, id_of: Mapping[str, int]) -> Mapping[str, Any]:
    renames = fields.check_dict(renames, "class_name_mapping")
    for old, new in renames.items():
        if not isinstance(old, str):
            raise TypeError(f"`class_name_mapping` has the key {old!r}. Use class names, not ids.")
        if not isinstance(new, str) or new not in id_of:
            raise ValueError(
                f"`class_name_mapping` turns {old!r} into {new!r}, which `classes` lacks. Add it."
            )
    return renames


def _class_names(detections: DetectionsLike) -> list[str]:
    label, count = f"detections.data[{CLASS_NAME_DATA_FIELD!r}]", len(detections.xyxy)
    if CLASS_NAME_DATA_FIELD not in detections.data:
        raise ValueError(f"`{label}` is missing. Give each row its class name.")
    names = _checks.array(fields.per_row(detections.data[CLASS_NAME_DATA_FIELD], count), label)
    if names.shape not in ((count,), (count, 1)):
        raise ValueError(f"`{label}` has shape {names.shape}. Pass one name a row: ({count},).")
    as_text: list[str] = (names if names.dtype.kind == "T" else names.astype(str)).ravel().tolist()
    return as_text
