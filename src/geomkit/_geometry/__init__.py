"""The kinds of geometry, one class each, and the arguments that go with shapes of any kind.

Code above this folder never asks which kind it has. It picks one here, and calls its methods.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import Array, Ints, label_keys
from geomkit._core import Candidates, Divisor
from geomkit._geometry.boxes import BOXES
from geomkit._geometry.kind import DetectionsLike, Geometry
from geomkit._geometry.masks import MASKS
from geomkit._geometry.polygons import POLYGONS
from geomkit._geometry.quads import QUADS
from geomkit.options import MetricTarget, OverlapMetric, OverlapOn, parse_option

__all__ = ["BOXES", "MASKS", "POLYGONS", "QUADS", "DetectionsLike", "Geometry"]

# From the least precise to the most.
BY_TARGET: Mapping[MetricTarget, Geometry] = {
    geometry.target: geometry for geometry in (BOXES, QUADS, MASKS, POLYGONS)
}
# Looking up or hashing a member of an enum is slow enough to show in a call of one microsecond.
_DIVISORS = {"IOU": Divisor.UNION, "IOS": Divisor.SMALLER}  # by the name of an `OverlapMetric`
IOU, UNION = OverlapMetric.IOU, Divisor.UNION


def present(detections: DetectionsLike) -> list[Geometry]:
    """Return the geometries that `detections` carries, from boxes to the most precise."""
    return [geometry for geometry in BY_TARGET.values() if geometry.stored(detections) is not None]


def most_precise(detections: DetectionsLike, overlap_on: object = None) -> Geometry:
    """Return the most precise geometry present, or the one that `overlap_on` asks for."""
    if overlap_on is None:
        if POLYGONS.key in detections.data:
            return POLYGONS
        wants_masks = detections.mask is not None
    else:
        wants_masks = parse_option(OverlapOn, overlap_on, "overlap_on") is OverlapOn.MASK
    if wants_masks:
        return MASKS
    return BOXES if QUADS.stored(detections) is None else QUADS


def held(detections: DetectionsLike) -> frozenset[str]:
    """Return the `metric_target` of each geometry that the rows have. No rows have none."""
    return frozenset(kind.target.value for kind in present(detections) if len(detections.xyxy))


def default_geometry(holdings: Iterable[frozenset[str]]) -> Geometry:
    """Return what `metric_target=None` measures, given what each image of each side has `held`.

    Neither order nor repeats matter, so the holdings of shards can be united.

    Examples:
        >>> rotated, upright, empty = {"boxes", "obb"}, {"boxes"}, set()
        >>> [default_geometry([rotated, other]).target.value for other in (empty, upright)]
        ['obb', 'boxes']
    """
    filled = [kinds for kinds in holdings if kinds]
    if filled and all("obb" in kinds for kinds in filled):
        return QUADS
    # A set with masks is scored by its boxes unless it asks, as COCO and supervision do.
    if filled and all("polygons" in kinds and "masks" not in kinds for kinds in filled):
        return POLYGONS
    return BOXES


def divisor(overlap_metric: object) -> Divisor:
    """Check `overlap_metric`, and return what it divides an intersection by."""
    if overlap_metric is IOU:
        return UNION
    return _DIVISORS[parse_option(OverlapMetric, overlap_metric, "overlap_metric")._name_]


def threshold(value: object, name: str = "iou_threshold") -> float:
    """Check a threshold on overlap."""
    return _checks.number(value, name, 0, 1)


@lru_cache
def float32_floor(threshold: float, *, signed: bool = False) -> float:
    """Return the least float64 that, rounded to float32, reaches `threshold`.

    Unless the measure is `signed`, that is also above 0.
    """
    with np.errstate(under="ignore"):
        least = np.float32(threshold)
        least = least if signed else max(least, np.finfo(np.float32).smallest_subnormal)
        halfway = (float(least) + float(np.nextafter(least, np.float32(-2)))) / 2
        return halfway if np.float32(halfway) == least else math.nextafter(halfway, 1)


def offset(value: Any) -> Array:
    """Check `offset`."""
    return value if _is_plain(value, 2) else _checks.pair(value, "offset", "(dx, dy)")


def vector(value: Any, name: str, length: int) -> Array:
    """Return `(length,)` finite numbers, such as scores."""
    return value if _is_plain(value, length) else _checks.vector(value, name, length)


def classes(value: Any, name: str, length: int) -> Array:
    """Return `(length,)` labels that are all text, or all finite numbers."""
    return value if _is_plain(value, length) else _checks.classes(value, name, length)


def _is_plain(value: Any, length: int) -> bool:
    return _core.try_coordinates(value, ()) and len(value) == length


def class_key(labels: Array) -> Ints | None:
    """Return the core's key for checked class labels, or None if they are all the same."""
    return label_keys(labels)[0] if np.count_nonzero(labels != labels[:1]) else None


def box_candidates(predictions: object, overlap_metric: object) -> Candidates:
    """Check the arguments of a `box_` function that suppresses or merges."""
    rows = _checks.predictions(predictions, "predictions")
    return _candidates(BOXES, rows, BOXES.check(rows[:, :4], "predictions"), overlap_metric)


def candidates(
    geometry: Geometry, predictions: object, shapes: object, name: str, overlap_metric: object
) -> Candidates:
    """Likewise where the `shapes` are an argument of their own, called `name`."""
    rows = _checks.predictions(predictions, "predictions", reads_boxes=False)
    checked = geometry.check(shapes, name)
    _checks.same_length(len(rows), "predictions", len(checked), name)
    return _candidates(geometry, rows, checked, overlap_metric)


def _candidates(geometry: Geometry, rows: Array, shapes: Any, overlap_metric: object) -> Candidates:
    key = class_key(rows[:, 5]) if rows.shape[1] == 6 else None
    return Candidates(geometry.prepare(shapes), rows[:, 4], key, divisor(overlap_metric))
