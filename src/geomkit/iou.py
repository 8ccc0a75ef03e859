"""Overlap as a matrix, as sparse pairs, or row by row."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geomkit import _checks
from geomkit._bitmasks import Masks, pack
from geomkit._overlap import measure, overlapping, ratio, reaches
from geomkit._pairs import Gate
from geomkit._shapes import Boxes, OpenCVQuads, Quads, Shapes
from geomkit._types import Array, Floats, Ints
from geomkit.options import OverlapMetric, parse_option

_ENGINES = {"numpy": Quads, "opencv": OpenCVQuads}
_BOTH_BOXES = "`boxes_true` and `boxes_detection`"
# Boxes are so cheap to measure that the gate stops paying once this share of pairs gets through.
_CROWDED = 0.1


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
    metric = parse_option(OverlapMetric, overlap_metric, "overlap_metric")
    pair = [_checks.box(box_true, "box_true"), _checks.box(box_detection, "box_detection")]
    boxes, rows = Boxes(np.concatenate(pair)), np.arange(2)
    return float(measure(boxes, rows[:1], boxes, rows[1:], metric)[0])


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
    metric = parse_option(OverlapMetric, overlap_metric, "overlap_metric")
    a = Boxes(_checks.boxes(boxes_true, "boxes_true"))
    same = boxes_detection is boxes_true
    b = a if same else Boxes(_checks.boxes(boxes_detection, "boxes_detection"))
    _checks.dense_size(len(a), len(b), _BOTH_BOXES, "`box_iou_pairs`")
    return _matrix(a, b, metric, np.float32)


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
    crowds = _checks.vector(is_crowd, "is_crowd", len(true)).nonzero()[0]
    _checks.dense_size(len(true), len(detected), _BOTH_BOXES, "`xywh_to_xyxy` and `box_iou_pairs`")
    matrix = _matrix(detected, true, OverlapMetric.IOU, np.float64)
    if len(crowds):
        shared = detected.shared_envelope_area(
            np.arange(len(detected))[:, None], true, crowds[None]
        )
        own = detected.area[:, None]
        matrix[:, crowds] = ratio(shared, own, own, OverlapMetric.IOS)
    return matrix


def _boxes_from_xywh(value: ArrayLike, name: str) -> Boxes:
    boxes = _checks.boxes(value, name).astype(np.float64)
    boxes[:, 2:] += boxes[:, :2]
    return Boxes(boxes)


def oriented_box_iou_batch(
    boxes_true: ArrayLike,
    boxes_detection: ArrayLike,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
    *,
    engine: Literal["numpy", "opencv"] = "numpy",
) -> Floats:
    """Return the overlap of every oriented box with every other.

    Pass the same array twice to measure each pair once. That result is exactly symmetric, and
    its diagonal is exactly 1 (0 for a box without area).

    Args:
        boxes_true: `(N, 4, 2)` or `(N, 8)` corners, in any unit, from any first corner and in
            either winding. A concave quad has its true area; crossing corners are reordered.
        boxes_detection: `(M, 4, 2)` or `(M, 8)`.
        overlap_metric: IoU or IoS.
        engine: `"numpy"` is exact to float64 rounding. `"opencv"` calls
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
    metric = parse_option(OverlapMetric, overlap_metric, "overlap_metric")
    _checks.choice(engine, "engine", ("numpy", "opencv"))
    kind = _ENGINES[engine]
    a = kind(_checks.corners(boxes_true, "boxes_true"))
    same = boxes_detection is boxes_true
    b = a if same else kind(_checks.corners(boxes_detection, "boxes_detection"))
    _checks.dense_size(len(a), len(b), _BOTH_BOXES, "`oriented_box_iou_pairs`")
    return _matrix(a, b, metric, np.float64)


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
    metric = parse_option(OverlapMetric, overlap_metric, "overlap_metric")
    first, second = Quads(_checks.corners(a, "a")), Quads(_checks.corners(b, "b"))
    _checks.same_length(len(first), "a", len(second), "b")
    rows = np.flatnonzero(((first.low < second.high) & (second.low < first.high)).all(axis=0))
    values = np.zeros(len(first))
    values[rows] = measure(first, rows, second, rows, metric)
    return values


def mask_iou_batch(
    masks_true: ArrayLike,
    masks_detection: ArrayLike,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
    memory_limit: float = 5120,
) -> Floats:
    """Return the overlap of every mask with every other, from exact pixel counts.

    Args:
        masks_true: `(N, H, W)`; any value but 0 is foreground.
        masks_detection: `(M, H, W)`.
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
    metric = parse_option(OverlapMetric, overlap_metric, "overlap_metric")
    _checks.number(memory_limit, "memory_limit")
    same = masks_detection is masks_true
    true = _checks.masks(masks_true, "masks_true")
    detected = true if same else _checks.masks(masks_detection, "masks_detection")
    names = "`masks_true` and `masks_detection`"
    _checks.same_canvas(true.shape, detected.shape, names)
    _checks.dense_size(len(true), len(detected), names, "`match_detections`, or fewer masks a call")
    a = Masks(pack(true))
    return _matrix(a, a if same else Masks(pack(detected)), metric, np.float64)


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
    second = None if b is None else Boxes(_checks.boxes(b, "b"))
    return _sparse(Boxes(_checks.boxes(a, "a")), second, overlap_metric, min_overlap)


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
    second = None if b is None else Quads(_checks.corners(b, "b"))
    return _sparse(Quads(_checks.corners(a, "a")), second, overlap_metric, min_overlap)


def _matrix(a: Shapes, b: Shapes, metric: OverlapMetric, dtype: type) -> Array:
    gate = Gate(a.envelopes(), None if a is b else b.envelopes())
    count, width = len(a), len(b)
    matrix: Array = np.zeros((count, width), dtype)
    if isinstance(a, Boxes) and gate.work > _CROWDED * matrix.size:
        columns = np.arange(width)[None]
        step = max(2 * a.pairs_per_chunk // width, 1)
        for start in range(0, count, step):
            rows = np.arange(start, min(start + step, count))[:, None]
            shared = a.shared_envelope_area(rows, b, columns)
            matrix[start : start + step] = ratio(shared, a.area[rows], b.area, metric)
        return matrix

    for i, j in gate:
        matrix[i, j] = values = measure(a, i, b, j, metric)
        if a is b:
            matrix[j, i] = values
    if a is b:
        matrix.ravel()[:: count + 1] = np.sign(a.area)
    return matrix


def _sparse(
    a: Shapes, b: Shapes | None, overlap_metric: OverlapMetric | str, min_overlap: float
) -> tuple[Ints, Ints, Floats]:
    metric = parse_option(OverlapMetric, overlap_metric, "overlap_metric")
    floor = _checks.number(min_overlap, "min_overlap", 0, 1)
    gate = Gate(a.envelopes(), None if b is None else b.envelopes())
    other = a if b is None else b
    i, j, values = overlapping(a, other, gate, metric, floor, reaches)
    order = (i * len(other) + j).argsort()
    return i.take(order), j.take(order), values.take(order)
