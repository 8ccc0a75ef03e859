"""Overlap as a matrix, as sparse pairs, or row by row; and GIoU and DIoU as a matrix."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geomkit import _checks, _core, _geometry
from geomkit._arrays import Array, Bools, Floats, Ints, ignoring_underflow
from geomkit._core import Divisor, Kind, Shapes, Similarity
from geomkit._core.shapes import Measure
from geomkit._geometry import BOXES, MASKS, POLYGONS, QUADS, divisor
from geomkit.options import OverlapMetric
from geomkit.polygons import PolygonsLike

__all__ = [
    "box_diou_batch",
    "box_giou_batch",
    "box_iou",
    "box_iou_batch",
    "box_iou_batch_with_jaccard",
    "box_iou_pairs",
    "mask_iou_batch",
    "oriented_box_diou_batch",
    "oriented_box_giou_batch",
    "oriented_box_iou_aligned",
    "oriented_box_iou_batch",
    "oriented_box_iou_pairs",
    "polygon_iou_aligned",
    "polygon_iou_batch",
    "polygon_iou_pairs",
]

_BOTH_BOXES = "`boxes_true` and `boxes_detection`"
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
# OpenCV multiplies coordinates in float32, which overflows from about 1e19.
_LARGEST_FOR_OPENCV = 1e15


def box_iou(
    box_true: ArrayLike,
    box_detection: ArrayLike,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
) -> float:
    """Return the overlap of two axis-aligned boxes.

    Args:
        box_true: `(x1, y1, x2, y2)`, in any unit.
        box_detection: The other box.
        overlap_metric: IoU or IoS.

    Returns:
        From 0 to 1, in double precision. Touching, empty and inverted boxes give 0.

    Raises:
        ValueError: If a box is not four finite numbers.

    Examples:
        >>> box_iou([0, 0, 4, 2], [1, 0, 5, 2])
        0.6
    """
    a, b = _checks.box(box_true, "box_true"), _checks.box(box_detection, "box_detection")
    return float(_matrix(Kind.BOXES, a, b, divisor(overlap_metric), _FLOAT64).item())


def box_iou_batch(
    boxes_true: ArrayLike,
    boxes_detection: ArrayLike,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
) -> NDArray[np.float32]:
    """Return the overlap of every axis-aligned box with every other.

    Args:
        boxes_true: `(N, 4)` rows of `(x1, y1, x2, y2)`, in any unit.
        boxes_detection: `(M, 4)`.
        overlap_metric: IoU or IoS.

    Returns:
        `(N, M)` float32 from 0 to 1, computed in float64. Inverted boxes give 0.

    Raises:
        ValueError: For another shape, a value that is not finite, or 2**31 cells or more.

    Examples:
        >>> box_iou_batch([[0, 0, 4, 2]], [[0, 0, 2, 2], [4, 0, 6, 2]]).tolist()
        [[0.5, 0.0]]
    """
    return _matrix(Kind.BOXES, boxes_true, boxes_detection, divisor(overlap_metric), _FLOAT32)


def box_iou_batch_with_jaccard(
    boxes_true: ArrayLike, boxes_detection: ArrayLike, is_crowd: ArrayLike
) -> Floats:
    """Return IoU the way COCO does: boxes as xywh, detections as rows, and crowds.

    Args:
        boxes_true: `(N, 4)` rows of `(x, y, width, height)`, in any unit.
        boxes_detection: `(M, 4)`, likewise.
        is_crowd: `(N,)` flags. A crowd's intersection is divided by the detection's area.

    Returns:
        `(M, N)` float64 from 0 to 1. Note the order.

    Raises:
        ValueError: For another shape, a value that is not finite, or 2**31 cells or more.

    Examples:
        >>> box_iou_batch_with_jaccard([[0, 0, 4, 4]] * 2, [[0, 0, 2, 2]], [False, True]).tolist()
        [[0.25, 1.0]]
    """
    true = _boxes_from_xywh(boxes_true, "boxes_true")
    detected = _boxes_from_xywh(boxes_detection, "boxes_detection")
    crowds = _checks.vector(is_crowd, "is_crowd", len(true)) != 0
    _checks.dense_size(len(true), len(detected), _BOTH_BOXES, "`xywh_to_xyxy` and `box_iou_pairs`")
    matrix = np.zeros((len(detected), len(true)))
    _core.matrix(detected, true.only(~crowds), Divisor.UNION, matrix)
    if crowds.any():
        _core.matrix(detected, true.only(crowds), Divisor.FIRST, matrix)
    return matrix


def _boxes_from_xywh(value: ArrayLike, name: str) -> Shapes:
    boxes = BOXES.check(value, name).astype(np.float64)
    boxes[:, 2:] += boxes[:, :2]
    return BOXES.prepare(boxes)


def oriented_box_iou_batch(
    boxes_true: ArrayLike,
    boxes_detection: ArrayLike,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
    *,
    engine: Literal["auto", "numpy", "opencv"] = "auto",
) -> Floats:
    """Return the overlap of every oriented box with every other.

    Pass the same array twice to measure each pair once. That result is exactly symmetric, and
    its diagonal is exactly 1 (0 for a box without area).

    Args:
        boxes_true: `(N, 4, 2)` or `(N, 8)` corners, in any unit, from any first corner and in
            either winding. A concave quad has its true area; crossing corners are reordered.
        boxes_detection: `(M, 4, 2)` or `(M, 8)`.
        overlap_metric: IoU or IoS.
        engine: `"auto"` is the fastest way that is exact to float64 rounding. `"numpy"` measures
            in NumPy, and gives the same bits. `"opencv"` calls
            `cv2.intersectConvexConvex`, which is slower and only right for ordinary pixel boxes.

    Returns:
        `(N, M)` float64 from 0 to 1.

    Raises:
        ValueError: For another shape, a value that is not finite, or 2**31 cells or more.

    Examples:
        >>> bar, other = [[1, 0], [0, 1], [3, 4], [4, 3]], [[1, 1], [2, 0], [4, 2], [3, 3]]
        >>> oriented_box_iou_batch([bar], [other, bar]).tolist()
        [[0.25, 1.0]]
        >>> oriented_box_iou_batch([], [bar]).shape
        (0, 1)
    """
    _checks.choice(engine, "engine", ("auto", "numpy", "opencv"))
    if engine == "auto":
        return _matrix(Kind.QUADS, boxes_true, boxes_detection, divisor(overlap_metric), _FLOAT64)
    a, b = _sides(Kind.QUADS, boxes_true, boxes_detection, divisor(overlap_metric))
    matrix = np.zeros((len(a), len(b)))
    fill = _core.numpy_matrix if engine == "numpy" else _opencv_matrix
    fill(a, b, divisor(overlap_metric), matrix)
    return matrix


def oriented_box_iou_aligned(
    a: ArrayLike, b: ArrayLike, overlap_metric: OverlapMetric | str = OverlapMetric.IOU
) -> Floats:
    """Return the overlap of `a[i]` with `b[i]`, for each row.

    Args:
        a: `(N, 4, 2)` or `(N, 8)` corners, as for `oriented_box_iou_batch`.
        b: As many corners again.
        overlap_metric: IoU or IoS.

    Returns:
        `(N,)` float64 from 0 to 1.

    Raises:
        ValueError: For another shape, unequal lengths, or a value that is not finite.

    Examples:
        >>> square, diamond = [0, 0, 2, 0, 2, 2, 0, 2], [1, 0, 2, 1, 1, 2, 0, 1]
        >>> oriented_box_iou_aligned([square, square], [diamond, square]).tolist()
        [0.5, 1.0]
    """
    first = QUADS.prepare(QUADS.check(a, "a"))
    second = QUADS.prepare(QUADS.check(b, "b"))
    return _aligned(first, second, overlap_metric)


def mask_iou_batch(
    masks_true: ArrayLike,
    masks_detection: ArrayLike,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
    memory_limit: float = 5120,
) -> Floats:
    """Return the overlap of every mask with every other, from exact pixel counts.

    Args:
        masks_true: `(N, H, W)`, where any value but 0 is foreground, or a `CompactMask`.
        masks_detection: `(M, H, W)`, dense or compact.
        overlap_metric: IoU or IoS.
        memory_limit: Has no effect: the work takes a bit for each pixel, after the
            conversion to bool.

    Returns:
        `(N, M)` float64 from 0 to 1. A blank mask gives 0.

    Raises:
        ValueError: For another shape, unequal H or W, fractions, or 2**31 cells or more.

    Examples:
        >>> mask_iou_batch([[[1, 1, 1, 0]]], [[[0, 255, 255, 255]]]).tolist()
        [[0.5]]
    """
    _checks.number(memory_limit, "memory_limit")
    same = masks_detection is masks_true
    true = MASKS.check(masks_true, "masks_true")
    detected = true if same else MASKS.check(masks_detection, "masks_detection")
    names = "`masks_true` and `masks_detection`"
    true, detected = MASKS.alike(true, detected, names)
    _checks.dense_size(len(true), len(detected), names, "`match_detections`, or fewer masks a call")
    a = MASKS.prepare(true)
    return _filled(a, a if same else MASKS.prepare(detected), divisor(overlap_metric), _FLOAT64)


def box_iou_pairs(
    a: ArrayLike,
    b: ArrayLike | None = None,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
    *,
    min_overlap: float = 0.0,
) -> tuple[Ints, Ints, Floats]:
    """Return only the pairs of axis-aligned boxes that overlap.

    Args:
        a: `(N, 4)` rows of `(x1, y1, x2, y2)`, in any unit.
        b: `(M, 4)`, or None for each pair within `a` once, with row < column.
        overlap_metric: IoU or IoS.
        min_overlap: From 0 to 1. A pair needs at least this, and more than 0.

    Returns:
        `(rows, cols, values)` as int64, int64 and float64, sorted by row, then column.

    Raises:
        ValueError: For another shape, a value that is not finite, or over 2**27 pairs.

    Examples:
        >>> box_iou_pairs([[0, 0, 4, 2], [9, 9, 10, 10], [1, 0, 5, 2]])
        (array([0]), array([2]), array([0.6]))
    """
    second = None if b is None else BOXES.prepare(BOXES.check(b, "b"))
    return _sparse(BOXES.prepare(BOXES.check(a, "a")), second, overlap_metric, min_overlap)


def oriented_box_iou_pairs(
    a: ArrayLike,
    b: ArrayLike | None = None,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
    *,
    min_overlap: float = 0.0,
) -> tuple[Ints, Ints, Floats]:
    """Return only the pairs of oriented boxes that overlap.

    Args:
        a: `(N, 4, 2)` or `(N, 8)` corners, as for `oriented_box_iou_batch`.
        b: More corners, or None for each pair within `a` once, with row < column.
        overlap_metric: IoU or IoS.
        min_overlap: From 0 to 1. A pair needs at least this, and more than 0.

    Returns:
        `(rows, cols, values)` as int64, int64 and float64, sorted by row, then column.
        `scipy.sparse.coo_array((values, (rows, cols)), shape=(N, M))` takes them as they are.

    Raises:
        ValueError: For another shape, a value that is not finite, or over 2**27 pairs.

    Examples:
        >>> square, diamond = [0, 0, 2, 0, 2, 2, 0, 2], [1, 0, 2, 1, 1, 2, 0, 1]
        >>> oriented_box_iou_pairs([square], [diamond, square], min_overlap=0.6)
        (array([0]), array([1]), array([1.]))
    """
    second = None if b is None else QUADS.prepare(QUADS.check(b, "b"))
    return _sparse(QUADS.prepare(QUADS.check(a, "a")), second, overlap_metric, min_overlap)


def polygon_iou_batch(
    polygons_true: PolygonsLike,
    polygons_detection: PolygonsLike,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
) -> Floats:
    """Return the exact overlap of every polygon with every other.

    Pass the same object twice to measure each pair once.

    Args:
        polygons_true: N shapes in any unit: a `Polygons`, or anything that it takes.
        polygons_detection: M shapes.
        overlap_metric: IoU or IoS.

    Returns:
        `(N, M)` float64 from 0 to 1. Equal shapes give exactly 1, and touching ones exactly 0.

    Raises:
        ValueError: As `Polygons` does, or for 2**31 cells or more.

    Examples:
        >>> square, hole = [[0, 0], [4, 0], [4, 4], [0, 4]], [[1, 1], [3, 1], [3, 3], [1, 3]]
        >>> polygon_iou_batch([[square, hole]], [square, hole]).tolist()
        [[0.75, 0.0]]
    """
    a = _polygons(polygons_true, "polygons_true")
    same = polygons_detection is polygons_true
    b = a if same else _polygons(polygons_detection, "polygons_detection")
    names = "`polygons_true` and `polygons_detection`"
    _checks.dense_size(len(a), len(b), names, "`polygon_iou_pairs`")
    return _filled(a, b, divisor(overlap_metric), _FLOAT64)


def polygon_iou_aligned(
    a: PolygonsLike, b: PolygonsLike, overlap_metric: OverlapMetric | str = OverlapMetric.IOU
) -> Floats:
    """Return the exact overlap of `a[i]` with `b[i]`, for each row.

    Args:
        a: N shapes in any unit: a `Polygons`, or anything that it takes.
        b: As many again.
        overlap_metric: IoU or IoS.

    Returns:
        `(N,)` float64 from 0 to 1.

    Raises:
        ValueError: As `Polygons` does, or for unequal lengths.

    Examples:
        >>> ell = [[0, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2]]
        >>> polygon_iou_aligned([ell], [[[0, 0], [2, 0], [2, 2], [0, 2]]]).tolist()
        [0.75]
    """
    return _aligned(_polygons(a, "a"), _polygons(b, "b"), overlap_metric)


def polygon_iou_pairs(
    a: PolygonsLike,
    b: PolygonsLike | None = None,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
    *,
    min_overlap: float = 0.0,
) -> tuple[Ints, Ints, Floats]:
    """Return only the pairs of polygons that overlap.

    Args:
        a: N shapes in any unit: a `Polygons`, or anything that it takes.
        b: More shapes, or None for each pair within `a` once, with row < column.
        overlap_metric: IoU or IoS.
        min_overlap: From 0 to 1. A pair needs at least this, and more than 0.

    Returns:
        `(rows, cols, values)` as int64, int64 and float64, sorted by row, then column.

    Raises:
        ValueError: As `Polygons` does, or for over 2**27 pairs.

    Examples:
        >>> upper, lower = [[0, 0], [2, 0], [0, 2]], [[2, 2], [2, 0], [0, 2]]
        >>> polygon_iou_pairs([upper, lower, upper])
        (array([0]), array([2]), array([1.]))
    """
    second = None if b is None else _polygons(b, "b")
    return _sparse(_polygons(a, "a"), second, overlap_metric, min_overlap)


def box_giou_batch(boxes_true: ArrayLike, boxes_detection: ArrayLike) -> NDArray[np.float32]:
    """Return the generalised IoU (Rezatofighi et al., 2019) of every box with every other.

    That is the IoU, less the share of the envelope of both boxes that neither covers. If that
    envelope has no area, the result is 0.

    Args:
        boxes_true: `(N, 4)` rows of `(x1, y1, x2, y2)`, in any unit. An inverted box is flat: it
            has no width or no height, and lies at its `x1` or `y1`.
        boxes_detection: `(M, 4)`.

    Returns:
        `(N, M)` float32 from -1 to 1, computed in float64.

    Raises:
        ValueError: For another shape, a value that is not finite, or 2**31 cells or more.

    Examples:
        >>> box_giou_batch([[0, 0, 2, 2]], [[0, 0, 4, 2], [2, 0, 4, 2], [6, 0, 8, 2]]).tolist()
        [[0.5, 0.0, -0.5]]
    """
    return _matrix(Kind.BOXES, boxes_true, boxes_detection, Similarity.GIOU, _FLOAT32)


def box_diou_batch(boxes_true: ArrayLike, boxes_detection: ArrayLike) -> NDArray[np.float32]:
    """Return the distance IoU (Zheng et al., 2020) of every box with every other.

    That is the IoU less `(d / e) ** 2`, where `d` is the distance between the centres and `e` the
    diagonal of the envelope of both boxes. If `e` is 0, so is the result.

    Args:
        boxes_true: `(N, 4)` rows of `(x1, y1, x2, y2)`, in any unit. An inverted box is flat: it
            has no width or no height, and lies at its `x1` or `y1`.
        boxes_detection: `(M, 4)`.

    Returns:
        `(N, M)` float32 from -1 to 1, computed in float64.

    Raises:
        ValueError: For another shape, a value that is not finite, or 2**31 cells or more.

    Examples:
        >>> box_diou_batch([[0, 0, 2, 2]], [[0, 0, 2, 2], [2, 2, 4, 4], [6, 6, 8, 8]]).tolist()
        [[1.0, -0.25, -0.5625]]
    """
    return _matrix(Kind.BOXES, boxes_true, boxes_detection, Similarity.DIOU, _FLOAT32)


def oriented_box_giou_batch(boxes_true: ArrayLike, boxes_detection: ArrayLike) -> Floats:
    """Return the generalised IoU of every oriented box with every other.

    That is the IoU, less the share of the convex hull of both boxes that neither covers. If that
    hull has no area, the result is 0. Upright boxes can score higher than in `box_giou_batch`,
    which takes their envelope.

    Args:
        boxes_true: `(N, 4, 2)` or `(N, 8)` corners, as for `oriented_box_iou_batch`.
        boxes_detection: `(M, 4, 2)` or `(M, 8)`.

    Returns:
        `(N, M)` float64 from -1 to 1.

    Raises:
        ValueError: For another shape, a value that is not finite, or 2**31 cells or more.

    Examples:
        >>> diamond, beside = [1, 0, 2, 1, 1, 2, 0, 1], [5, 0, 6, 1, 5, 2, 4, 1]
        >>> oriented_box_giou_batch([diamond], [diamond, beside]).tolist()
        [[1.0, -0.6]]
    """
    return _matrix(Kind.QUADS, boxes_true, boxes_detection, Similarity.GIOU, _FLOAT64)


def oriented_box_diou_batch(boxes_true: ArrayLike, boxes_detection: ArrayLike) -> Floats:
    """Return the distance IoU of every oriented box with every other.

    That is the IoU less `(d / e) ** 2`, where `d` is the distance between the centroids and `e` the
    diagonal of the upright envelope of both boxes. If `e` is 0, so is the result. A quad without
    area has its centroid in the middle of its envelope.

    Args:
        boxes_true: `(N, 4, 2)` or `(N, 8)` corners, as for `oriented_box_iou_batch`.
        boxes_detection: `(M, 4, 2)` or `(M, 8)`.

    Returns:
        `(N, M)` float64 from -1 to 1.

    Raises:
        ValueError: For another shape, a value that is not finite, or 2**31 cells or more.

    Examples:
        >>> diamond, beside = [1, 0, 2, 1, 1, 2, 0, 1], [5, 0, 6, 1, 5, 2, 4, 1]
        >>> oriented_box_diou_batch([diamond], [diamond, beside]).tolist()
        [[1.0, -0.4]]
    """
    return _matrix(Kind.QUADS, boxes_true, boxes_detection, Similarity.DIOU, _FLOAT64)


def _matrix(
    kind: Kind, boxes_true: object, boxes_detection: object, measure: Measure, dtype: np.dtype[Any]
) -> Array:
    """Measure a caller's boxes or quads. For small, plain arrays, C does the checks as well."""
    matrix = _core.try_matrix(kind, boxes_true, boxes_detection, measure, dtype)
    if matrix is None:
        matrix = _filled(*_sides(kind, boxes_true, boxes_detection, measure), measure, dtype)
    return matrix


def _sides(
    kind: Kind, boxes_true: object, boxes_detection: object, measure: Measure
) -> tuple[Shapes, Shapes]:
    """Check and prepare the sides of a matrix. If they came as one object, they go back as one."""
    geometry, sparse = (BOXES, "box") if kind is Kind.BOXES else (QUADS, "oriented_box")
    true, same = geometry.check(boxes_true, "boxes_true"), boxes_detection is boxes_true
    detected = true if same else geometry.check(boxes_detection, "boxes_detection")
    way_out = f"`{sparse}_iou_pairs`" if isinstance(measure, Divisor) else "`match_detections`"
    _checks.dense_size(len(true), len(detected), _BOTH_BOXES, way_out)
    a = geometry.prepare(true)
    return a, a if same else geometry.prepare(detected)


def _filled(a: Shapes, b: Shapes, measure: Measure, dtype: np.dtype[Any]) -> Array:
    matrix = np.zeros((len(a), len(b)), dtype)
    _core.matrix(a, b, measure, matrix)
    return matrix


@ignoring_underflow
def _opencv_matrix(a: Shapes, b: Shapes, over: Divisor, out: Floats) -> None:
    """As `_core.matrix`, by `cv2.intersectConvexConvex` wherever that is safe."""
    import cv2

    (corners_a, safe_a), (corners_b, safe_b) = _in_float32(a), _in_float32(b)
    for i, j in _core.meeting(a.xyxy, None if a is b else b.xyxy):
        safe = safe_a[i] & safe_b[j]
        out[i[~safe], j[~safe]] = _core.aligned(a, i[~safe], b, j[~safe], over)
        pairs = zip(corners_a[i[safe]], corners_b[j[safe]], strict=True)
        shared = np.array([max(0.0, cv2.intersectConvexConvex(p, q)[0]) for p, q in pairs])
        out[i[safe], j[safe]] = _core.ratio(shared, a.area[i[safe]], b.area[j[safe]], over, 0.0)
        if a is b:
            out[j, i] = out[i, j]
    if a is b:
        np.fill_diagonal(out, np.sign(a.area))


def _in_float32(quads: Shapes) -> tuple[Array, Bools]:
    """Return the corners, and which are safe: some versions corrupt memory on any others."""
    corners = quads.values.clip(-_LARGEST_FOR_OPENCV, _LARGEST_FOR_OPENCV).astype(np.float32)
    dx, dy = np.diff(corners[:, [0, 1, 2, 3, 0, 1]].astype(np.float64), axis=1).T
    is_strictly_convex = np.abs(np.sign(dx[:-1] * dy[1:] - dy[:-1] * dx[1:]).sum(axis=0)) == 4
    return corners, is_strictly_convex & (np.abs(quads.xyxy).max(axis=1) < _LARGEST_FOR_OPENCV)


def _polygons(value: object, name: str) -> Shapes:
    return POLYGONS.prepare(POLYGONS.check(value, name))


def _aligned(a: Shapes, b: Shapes, overlap_metric: object) -> Floats:
    _checks.same_length(len(a), "a", len(b), "b")
    rows = np.arange(len(a))
    return _core.aligned(a, rows, b, rows, divisor(overlap_metric))


def _sparse(
    a: Shapes, b: Shapes | None, overlap_metric: object, min_overlap: float
) -> tuple[Ints, Ints, Floats]:
    over, floor = divisor(overlap_metric), _geometry.threshold(min_overlap, "min_overlap")
    return _core.pairs(a, b, over, floor, setting="min_overlap")
