"""Weighted box fusion on arrays. `Detections.fuse` also takes rotated boxes, masks and sources."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks, _geometry
from geomkit._arrays import Array
from geomkit._core.clusters import FusionRule, MeanBox, fuse, mean_boxes
from geomkit._detections.fusion import check_rows, check_sources
from geomkit._geometry import BOXES
from geomkit.options import OverlapMetric

__all__ = ["box_weighted_box_fusion"]


def box_weighted_box_fusion(
    predictions: ArrayLike,
    iou_threshold: float = 0.5,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
    num_models: int | None = None,
) -> Array:
    """Replace each cluster of overlapping boxes by its mean, weighted by score.

    By falling score, each row joins the cluster whose mean so far it overlaps most, or starts
    one. The method is from Solovyev et al., "Weighted Boxes Fusion" (2019).

    Args:
        predictions: `(N, 5)` rows of `(x1, y1, x2, y2, score)` in any unit, or `(N, 6)` with a
            class last. Only rows of one class interact.
        iou_threshold: From 0 to 1. A row joins a cluster only at an overlap above it.
        overlap_metric: IoU or IoS.
        num_models: How many models the rows came from. A cluster with fewer rows is scored as
            if the missing ones had score 0.

    Returns:
        One row for each cluster, with the same columns and its members' mean score, by falling
        score. The dtype is the input's, widened to float32 or float64 as needed.

    Raises:
        ValueError: For another shape, a value that is not finite, a negative score or size, a
            threshold out of range, or a `num_models` that is not a positive int.

    Examples:
        >>> box_weighted_box_fusion([[0, 0, 8, 4, 0.75], [2, 0, 8, 4, 0.25]]).tolist()
        [[0.5, 0.0, 8.0, 4.0, 0.5]]
    """
    rows = _checks.predictions(predictions, "predictions")
    xyxy, scores = BOXES.check(rows[:, :4], "predictions"), rows[:, 4]
    check_rows(xyxy, scores, "predictions", "predictions")
    threshold = _geometry.threshold(iou_threshold)
    rule = FusionRule(threshold, check_sources(len(rows), num_models, None, None))
    divisor, dtype = _geometry.divisor(overlap_metric), np.result_type(rows.dtype, np.float32)
    if not len(rows):
        return rows.astype(dtype)
    key = _geometry.class_key(rows[:, 5]) if rows.shape[1] == 6 else None
    fused = fuse(MeanBox(xyxy), scores, key, divisor, rule, dtype)
    result = rows[fused.groups.leaders].astype(dtype, copy=False)
    boxes = mean_boxes(xyxy, fused.groups, fused.weights)
    result[:, :4] = _checks.narrowed(boxes, dtype, "predictions")
    result[:, 4] = fused.scores
    return result
