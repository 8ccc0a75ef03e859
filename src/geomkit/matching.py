"""Greedy one-to-one matching of two sets of detections."""

from __future__ import annotations

import numpy as np

from geomkit import _checks, _core, _geometry
from geomkit._arrays import Ints, despite_underflow, label_keys
from geomkit._detections.fields import check_detections, classes
from geomkit._geometry import (
    BY_TARGET,
    DetectionsLike,
)
from geomkit.options import MetricTarget, parse_option

__all__ = ["match_detections"]

_BOTH = "`detections_a` and `detections_b`"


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
        metric_target: What to measure: `"boxes"`, `"obb"` (`data["xyxyxyxy"]`), `"masks"` or
            `"polygons"`.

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
    threshold = _geometry.threshold(iou_threshold)
    geometry = BY_TARGET[parse_option(MetricTarget, metric_target, "metric_target")]
    check_detections(detections_a, "detections_a")
    check_detections(detections_b, "detections_b")
    key_a = key_b = None
    if not _checks.flag(class_agnostic, "class_agnostic"):
        labels_a = classes(detections_a, "detections_a")
        labels_b = classes(detections_b, "detections_b")
        _checks.comparable(labels_a, labels_b, _BOTH)
        key_a, key_b = label_keys(labels_a, labels_b)
    values_a = geometry.read(detections_a, "detections_a")
    values_b = geometry.read(detections_b, "detections_b")
    a, b = map(geometry.prepare, geometry.alike(values_a, values_b, _BOTH))

    floor, union = _geometry.float32_floor(threshold), _core.Divisor.UNION
    i, j, iou = _core.pairs(a, b, union, floor, key_a, key_b, setting="iou_threshold")
    order = _core.best_first(despite_underflow(iou.astype, np.float32))
    order = order[_core.assign(i[order], j[order])]
    i, j = i[order], j[order]
    pairs = np.empty((len(order), 2), np.int64)
    pairs[:, 0], pairs[:, 1] = i, j
    return pairs, _others(i, len(values_a)), _others(j, len(values_b))


def _others(rows: Ints, count: int) -> Ints:
    matched = np.zeros(count, bool)
    matched[rows] = True
    return (~matched).nonzero()[0]
