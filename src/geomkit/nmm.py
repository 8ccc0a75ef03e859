"""Non-maximum merging on arrays: which rows belong together."""

from __future__ import annotations

from numpy.typing import ArrayLike

from geomkit import _core, _geometry, _unions
from geomkit._geometry import MASKS, POLYGONS, QUADS
from geomkit.options import OverlapMetric
from geomkit.polygons import PolygonsLike

__all__ = [
    "box_non_max_merge",
    "mask_non_max_merge",
    "oriented_box_non_max_merge",
    "polygon_non_max_merge",
]


def box_non_max_merge(
    predictions: ArrayLike,
    iou_threshold: float = 0.5,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
) -> list[list[int]]:
    """Group overlapping axis-aligned boxes around the best of them.

    By falling score, each row that is still free leads a group. It takes the free rows that it
    overlaps by at least the threshold, and by more than 0. Among equal scores the lower index
    goes first.

    Args:
        predictions: `(N, 5)` rows of `(x1, y1, x2, y2, score)` in any unit, or `(N, 6)` with a
            class last. Only rows of one class interact.
        iou_threshold: From 0 to 1.
        overlap_metric: IoU or IoS.

    Returns:
        Row indices for each group, by falling score. Groups come by rising class, then by
        falling score of their leader.

    Raises:
        ValueError: For another shape, a value that is not finite, or a threshold out of range.

    Examples:
        >>> box_non_max_merge([[0, 0, 4, 1, 0.9], [2, 0, 6, 1, 0.8], [4, 0, 8, 1, 0.7]], 0.2)
        [[0, 1], [2]]
    """
    candidates = _geometry.box_candidates(predictions, overlap_metric)
    return _core.group(candidates, _geometry.threshold(iou_threshold)).tolist()


def oriented_box_non_max_merge(
    predictions: ArrayLike,
    oriented_boxes: ArrayLike,
    iou_threshold: float = 0.5,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
) -> list[list[int]]:
    """Group overlapping oriented boxes, as `box_non_max_merge` does.

    Args:
        predictions: `(N, 5)` or `(N, 6)`. Only the score and class columns are used.
        oriented_boxes: `(N, 4, 2)` or `(N, 8)` corners, in any unit.
        iou_threshold: From 0 to 1. At least this overlap with the leader joins its group.
        overlap_metric: IoU or IoS.

    Returns:
        Row indices for each group, the leader first.

    Raises:
        ValueError: For other shapes, a value that is not finite, or a threshold out of range.

    Examples:
        >>> rows = [[0, 0, 2, 2, 0.8], [0, 0, 2, 2, 0.9]]
        >>> square, diamond = [0, 0, 2, 0, 2, 2, 0, 2], [1, 0, 2, 1, 1, 2, 0, 1]
        >>> oriented_box_non_max_merge(rows, [square, diamond], 0.5)
        [[1, 0]]
    """
    candidates = _geometry.candidates(
        QUADS, predictions, oriented_boxes, "oriented_boxes", overlap_metric
    )
    return _core.group(candidates, _geometry.threshold(iou_threshold)).tolist()


def mask_non_max_merge(
    predictions: ArrayLike,
    masks: ArrayLike,
    iou_threshold: float = 0.5,
    *,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
) -> list[list[int]]:
    """Group overlapping masks.

    As `box_non_max_merge`, except that a mask is compared with the union of the group so far,
    round after round until no mask joins.

    Args:
        predictions: `(N, 5)` or `(N, 6)`. Only the score and class columns are used.
        masks: `(N, H, W)`, where any value but 0 is foreground, or a `CompactMask`.
        iou_threshold: From 0 to 1. At least this overlap with the union joins the group.
        overlap_metric: IoU or IoS.

    Returns:
        Row indices for each group: the leader, then each round by falling score.

    Raises:
        ValueError: For other shapes, a value that is not finite, or a threshold out of range.

    Examples:
        >>> rows = [[0, 0, 0, 0, score] for score in (0.9, 0.8, 0.7)]
        >>> mask_non_max_merge(rows, [[[1, 1, 0, 0]], [[0, 1, 1, 0]], [[0, 0, 1, 1]]], 0.2)
        [[0, 1, 2]]
    """
    candidates = _geometry.candidates(MASKS, predictions, masks, "masks", overlap_metric)
    return _unions.group(candidates, _geometry.threshold(iou_threshold)).tolist()


def polygon_non_max_merge(
    predictions: ArrayLike,
    polygons: PolygonsLike,
    iou_threshold: float = 0.5,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
) -> list[list[int]]:
    """Group overlapping polygons, as `box_non_max_merge` does.

    Args:
        predictions: `(N, 5)` or `(N, 6)`. Only the score and class columns are used.
        polygons: N shapes in any unit: a `Polygons`, or anything that it takes.
        iou_threshold: From 0 to 1. At least this overlap with the leader joins its group.
        overlap_metric: IoU or IoS.

    Returns:
        Row indices for each group, the leader first.

    Raises:
        ValueError: For other shapes, a value that is not finite, or a threshold out of range.

    Examples:
        >>> rows = [[0, 0, 2, 2, 0.8], [0, 0, 2, 2, 0.9]]
        >>> shapes = [[[0, 0], [2, 0], [0, 2]], [[0, 0], [2, 0], [2, 2], [0, 2]]]
        >>> polygon_non_max_merge(rows, shapes)
        [[1, 0]]
    """
    candidates = _geometry.candidates(POLYGONS, predictions, polygons, "polygons", overlap_metric)
    return _core.group(candidates, _geometry.threshold(iou_threshold)).tolist()
