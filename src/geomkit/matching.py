"""Greedy one-to-one matching of two sets of detections."""

from __future__ import annotations

import numpy as np

from geomkit import _checks, _reading
from geomkit._assign import assign
from geomkit._overlap import overlapping, reaches_in_float32
from geomkit._pairs import Gate, group_ids
from geomkit._reading import DetectionsLike
from geomkit._types import Ints
from geomkit.options import MetricTarget, OverlapMetric, parse_option


def match_detections(
    detections_a: DetectionsLike,
    detections_b: DetectionsLike,
    iou_threshold: float = 0.5,
    class_agnostic: bool = False,
    *,
    metric_target: MetricTarget | str = MetricTarget.BOXES,
) -> tuple[Ints, Ints, Ints]:
    """Pair up two sets one to one, highest IoU first.

    This is greedy, not optimal. IoUs that are equal in float32 tie; then the lower row of
    `detections_a` goes first, and after that the lower row of `detections_b`.

    Args:
        detections_a: N detections.
        detections_b: M detections, in the same coordinates.
        iou_threshold: From 0 to 1. A pair needs at least this IoU in float32, and more than 0.
        class_agnostic: Whether rows of different classes may pair up.
        metric_target: What to measure: `"boxes"`, `"obb"` (`data["xyxyxyxy"]`) or `"masks"`.

    Returns:
        int64 arrays: `(K, 2)` pairs of rows by falling IoU, then the sorted unmatched rows of
        each set.

    Raises:
        ValueError: For a threshold out of range, or a needed field that is missing or not finite.

    Examples:
        >>> from geomkit import Detections
        >>> a = Detections(np.array([[0, 0, 4, 2], [9, 9, 12, 12]]))
        >>> b = Detections(np.array([[9, 9, 12, 11]]))
        >>> [part.tolist() for part in match_detections(a, b, class_agnostic=True)]
        [[[1, 0]], [0], []]
    """
    threshold = _checks.number(iou_threshold, "iou_threshold", 0, 1)
    target = parse_option(MetricTarget, metric_target, "metric_target")
    _reading.check_detections(detections_a, "detections_a")
    _reading.check_detections(detections_b, "detections_b")
    group_a = group_b = None
    if not class_agnostic:
        labels_a = _reading.classes(detections_a, "detections_a")
        labels_b = _reading.classes(detections_b, "detections_b")
        _checks.comparable(labels_a, labels_b, "`detections_a` and `detections_b`")
        group_a, group_b = group_ids(labels_a, labels_b)
    values_a = _reading.geometry(detections_a, target, "detections_a")
    values_b = _reading.geometry(detections_b, target, "detections_b")
    if target is MetricTarget.MASKS:
        _checks.same_canvas(values_a.shape, values_b.shape, "`detections_a` and `detections_b`")
    a, b = _reading.as_shapes(values_a, target), _reading.as_shapes(values_b, target)

    gate = Gate(a.envelopes(group_a), b.envelopes(group_b))
    i, j, iou = overlapping(a, b, gate, OverlapMetric.IOU, threshold, reaches_in_float32)
    order = np.lexsort((i * len(b) + j, -iou.astype(np.float32)))
    order = order[assign(i.take(order), j.take(order))]
    pairs = np.empty((len(order), 2), dtype=np.int64)
    pairs[:, 0], pairs[:, 1] = i.take(order), j.take(order)
    return pairs, _others(pairs[:, 0], len(a)), _others(pairs[:, 1], len(b))


def _others(rows: Ints, count: int) -> Ints:
    matched = np.zeros(count, dtype=bool)
    matched[rows] = True
    return (~matched).nonzero()[0]
