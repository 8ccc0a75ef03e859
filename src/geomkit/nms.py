"""Non-maximum suppression, hard and soft, on arrays."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks, _core, _geometry
from geomkit._arrays import Array, Bools, Floats, ignoring_underflow
from geomkit._core import Kind
from geomkit._geometry import MASKS, POLYGONS, QUADS, divisor
from geomkit.options import OverlapMetric
from geomkit.polygons import PolygonsLike

__all__ = [
    "box_non_max_suppression",
    "box_soft_non_max_suppression",
    "mask_non_max_suppression",
    "mask_soft_non_max_suppression",
    "oriented_box_non_max_suppression",
    "oriented_box_soft_non_max_suppression",
    "polygon_non_max_suppression",
    "polygon_soft_non_max_suppression",
]


def box_non_max_suppression(
    predictions: ArrayLike,
    iou_threshold: float = 0.5,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
) -> Bools:
    """Keep the best of each set of overlapping axis-aligned boxes.

    By falling score, each kept row removes the rows that it overlaps by more than the threshold.
    Among equal scores the lower index goes first.

    Args:
        predictions: `(N, 5)` rows of `(x1, y1, x2, y2, score)` in any unit, or `(N, 6)` with a
            class last. Only rows of one class interact.
        iou_threshold: From 0 to 1.
        overlap_metric: IoU or IoS.

    Returns:
        `(N,)` bools in input order, true for the rows to keep.

    Raises:
        ValueError: For another shape, a value that is not finite, or a threshold out of range.

    Examples:
        >>> box_non_max_suppression([[0, 0, 4, 2, 0.8], [1, 0, 5, 2, 0.9]]).tolist()
        [False, True]
    """
    return _suppress(Kind.BOXES, predictions, None, iou_threshold, overlap_metric)


def oriented_box_non_max_suppression(
    predictions: ArrayLike,
    oriented_boxes: ArrayLike,
    iou_threshold: float = 0.5,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
) -> Bools:
    """Keep the best of each set of overlapping oriented boxes, as `box_non_max_suppression` does.

    Args:
        predictions: `(N, 5)` or `(N, 6)`. Only the score and class columns are used.
        oriented_boxes: `(N, 4, 2)` or `(N, 8)` corners, in any unit.
        iou_threshold: From 0 to 1. A greater overlap suppresses.
        overlap_metric: IoU or IoS.

    Returns:
        `(N,)` bools in input order, true for the rows to keep.

    Raises:
        ValueError: For other shapes, a value that is not finite, or a threshold out of range.

    Examples:
        Crossed bars have one envelope, but hardly overlap:

        >>> bars = [[0, 1, 1, 0, 10, 9, 9, 10], [9, 0, 10, 1, 1, 10, 0, 9]]
        >>> oriented_box_non_max_suppression([[0, 0, 10, 10, 0.9]] * 2, bars).tolist()
        [True, True]
    """
    return _suppress(Kind.QUADS, predictions, oriented_boxes, iou_threshold, overlap_metric)


def _suppress(
    kind: Kind, predictions: object, corners: object, iou_threshold: object, overlap_metric: object
) -> Bools:
    """Suppress a caller's boxes or quads. For plain arrays, C does the checks as well."""
    keep = _core.try_suppress(kind, predictions, corners, iou_threshold, divisor(overlap_metric))
    if keep is not None:
        return keep
    candidates = (
        _geometry.box_candidates(predictions, overlap_metric)
        if kind is Kind.BOXES
        else _geometry.candidates(QUADS, predictions, corners, "oriented_boxes", overlap_metric)
    )
    return _core.suppress(candidates, _geometry.threshold(iou_threshold))


def mask_non_max_suppression(
    predictions: ArrayLike,
    masks: ArrayLike,
    iou_threshold: float = 0.5,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
    mask_dimension: int = 640,
) -> Bools:
    """Keep the best of each set of overlapping masks, as `box_non_max_suppression` does.

    Args:
        predictions: `(N, 5)` or `(N, 6)`. Only the score and class columns are used.
        masks: `(N, H, W)`, where any value but 0 is foreground, or a `CompactMask`.
        iou_threshold: From 0 to 1. A greater overlap suppresses.
        overlap_metric: IoU or IoS.
        mask_dimension: Has no effect: masks are never resized.

    Returns:
        `(N,)` bools in input order, true for the rows to keep.

    Raises:
        ValueError: For other shapes, a value that is not finite, or a threshold out of range.

    Examples:
        >>> rows = [[0, 0, 3, 1, 0.9], [0, 0, 3, 1, 0.8]]
        >>> mask_non_max_suppression(rows, [[[1, 1, 1]], [[0, 1, 1]]]).tolist()
        [True, False]
    """
    candidates = _geometry.candidates(MASKS, predictions, masks, "masks", overlap_metric)
    return _core.suppress(candidates, _geometry.threshold(iou_threshold))


@ignoring_underflow
def box_soft_non_max_suppression(
    predictions: ArrayLike,
    sigma: float = 0.5,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
) -> Array:
    """Lower the scores of overlapping axis-aligned boxes instead of removing them.

    The best remaining score is fixed and multiplies the others by `exp(-overlap**2 / sigma)`,
    until all are fixed. Among equal scores the lower index goes first.

    Args:
        predictions: `(N, 5)` rows of `(x1, y1, x2, y2, score)` in any unit, or `(N, 6)` with a
            class last. Only rows of one class interact.
        sigma: Above 0. A smaller one decays harder.
        overlap_metric: IoU or IoS.

    Returns:
        `(N,)` scores in input order: float64, or float32 for `(N, 6)` float32 or float16 input.

    Raises:
        ValueError: For another shape, a value that is not finite, or `sigma` out of range.

    Examples:
        >>> box_soft_non_max_suppression([[0, 0, 4, 2, 0.9], [0, 0, 2, 2, 0.8]]).round(3).tolist()
        [0.9, 0.485]
    """
    rows = _checks.numbers(predictions, "predictions")
    scores = _core.decay(
        _geometry.box_candidates(rows, overlap_metric), _checks.positive(sigma, "sigma")
    )
    narrow = rows.shape[1:] == (6,) and rows.dtype in (np.float16, np.float32)
    return scores.astype(np.float32) if narrow else scores


def oriented_box_soft_non_max_suppression(
    predictions: ArrayLike,
    oriented_boxes: ArrayLike,
    sigma: float = 0.5,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
) -> Floats:
    """Lower the scores of overlapping oriented boxes, as `box_soft_non_max_suppression` does.

    Args:
        predictions: `(N, 5)` or `(N, 6)`. Only the score and class columns are used.
        oriented_boxes: `(N, 4, 2)` or `(N, 8)` corners, in any unit.
        sigma: Above 0. A smaller one decays harder.
        overlap_metric: IoU or IoS.

    Returns:
        `(N,)` float64 scores in input order.

    Raises:
        ValueError: For other shapes, a value that is not finite, or `sigma` out of range.

    Examples:
        >>> rows = [[0, 0, 2, 2, 0.9], [0, 0, 2, 2, 0.8]]
        >>> square, diamond = [0, 0, 2, 0, 2, 2, 0, 2], [1, 0, 2, 1, 1, 2, 0, 1]
        >>> oriented_box_soft_non_max_suppression(rows, [square, diamond]).round(3).tolist()
        [0.9, 0.485]
    """
    candidates = _geometry.candidates(
        QUADS, predictions, oriented_boxes, "oriented_boxes", overlap_metric
    )
    return _core.decay(candidates, _checks.positive(sigma, "sigma"))


def mask_soft_non_max_suppression(
    predictions: ArrayLike,
    masks: ArrayLike,
    sigma: float = 0.5,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
    mask_dimension: int = 640,
) -> Floats:
    """Lower the scores of overlapping masks, as `box_soft_non_max_suppression` does.

    Args:
        predictions: `(N, 5)` or `(N, 6)`. Only the score and class columns are used.
        masks: `(N, H, W)`, where any value but 0 is foreground, or a `CompactMask`.
        sigma: Above 0. A smaller one decays harder.
        overlap_metric: IoU or IoS.
        mask_dimension: Has no effect: masks are never resized.

    Returns:
        `(N,)` float64 scores in input order.

    Raises:
        ValueError: For other shapes, a value that is not finite, or `sigma` out of range.

    Examples:
        >>> rows = [[0, 0, 2, 1, 0.9], [0, 0, 2, 1, 0.8]]
        >>> mask_soft_non_max_suppression(rows, [[[1, 1]], [[0, 1]]]).round(3).tolist()
        [0.9, 0.485]
    """
    candidates = _geometry.candidates(MASKS, predictions, masks, "masks", overlap_metric)
    return _core.decay(candidates, _checks.positive(sigma, "sigma"))


def polygon_non_max_suppression(
    predictions: ArrayLike,
    polygons: PolygonsLike,
    iou_threshold: float = 0.5,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
) -> Bools:
    """Keep the best of each set of overlapping polygons, as `box_non_max_suppression` does.

    Args:
        predictions: `(N, 5)` or `(N, 6)`. Only the score and class columns are used.
        polygons: N shapes in any unit: a `Polygons`, or anything that it takes.
        iou_threshold: From 0 to 1. A greater overlap suppresses.
        overlap_metric: IoU or IoS.

    Returns:
        `(N,)` bools in input order, true for the rows to keep.

    Raises:
        ValueError: For other shapes, a value that is not finite, or a threshold out of range.

    Examples:
        >>> rows = [[0, 0, 2, 2, 0.8], [0, 0, 2, 2, 0.9]]
        >>> shapes = [[[0, 0], [2, 0], [0, 2]], [[0, 0], [2, 0], [2, 2], [0, 2]]]
        >>> polygon_non_max_suppression(rows, shapes, 0.4).tolist()
        [False, True]
    """
    candidates = _geometry.candidates(POLYGONS, predictions, polygons, "polygons", overlap_metric)
    return _core.suppress(candidates, _geometry.threshold(iou_threshold))


def polygon_soft_non_max_suppression(
    predictions: ArrayLike,
    polygons: PolygonsLike,
    sigma: float = 0.5,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
) -> Floats:
    """Lower the scores of overlapping polygons, as `box_soft_non_max_suppression` does.

    Args:
        predictions: `(N, 5)` or `(N, 6)`. Only the score and class columns are used.
        polygons: N shapes in any unit: a `Polygons`, or anything that it takes.
        sigma: Above 0. A smaller one decays harder.
        overlap_metric: IoU or IoS.

    Returns:
        `(N,)` float64 scores in input order.

    Raises:
        ValueError: For other shapes, a value that is not finite, or `sigma` out of range.

    Examples:
        >>> rows = [[0, 0, 2, 2, 0.8], [0, 0, 2, 2, 0.9]]
        >>> shapes = [[[0, 0], [2, 0], [0, 2]], [[0, 0], [2, 0], [2, 2], [0, 2]]]
        >>> polygon_soft_non_max_suppression(rows, shapes).round(3).tolist()
        [0.485, 0.9]
    """
    candidates = _geometry.candidates(POLYGONS, predictions, polygons, "polygons", overlap_metric)
    return _core.decay(candidates, _checks.positive(sigma, "sigma"))
