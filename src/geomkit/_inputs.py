"""Turn the arguments of the array functions into the core's input, checking them once."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from geomkit import _checks, _core, _stacks
from geomkit._arrays import Array, Ints, label_keys
from geomkit._core import Candidates, Divisor, Kind, Shapes
from geomkit.options import OverlapMetric, parse_option
from geomkit.polygons import Polygons

Check = Callable[[Any, str], Array]
VectorCheck = Callable[[Any, str, int], Array]
# Looking up a member of an enum is slow enough to show in a call of one microsecond.
BOXES, QUADS = Kind.BOXES, Kind.QUADS
IOU, UNION, _SMALLER = OverlapMetric.IOU, Divisor.UNION, Divisor.SMALLER


def _unless_plain(check: Check, row_shape: tuple[int, ...]) -> Check:
    """Return `check`, skipped for the arrays that the core can clear at a glance."""

    def checked(value: Any, name: str) -> Array:
        return value if _core.try_coordinates(value, row_shape) else check(value, name)

    return checked


boxes = _unless_plain(_checks.boxes, (4,))
corners = _unless_plain(_checks.corners, (4, 2))


def _unless_plain_vector(check: VectorCheck) -> VectorCheck:
    """As `_unless_plain`, for a check that also takes a length."""

    def checked(value: Any, name: str, length: int) -> Array:
        is_plain = _core.try_coordinates(value, ()) and len(value) == length
        return value if is_plain else check(value, name, length)

    return checked


vector = _unless_plain_vector(_checks.vector)
classes = _unless_plain_vector(_checks.classes)


def offset(value: Any) -> Array:
    """Check `offset`."""
    is_plain = _core.try_coordinates(value, ()) and len(value) == 2
    return value if is_plain else _checks.pair(value, "offset", "(dx, dy)")


def polygons(value: object, name: str) -> Shapes:
    """Check polygons, unless they are packed already, and return them ready to be measured."""
    return Polygons._of(value, name)._prepared


def divisor(overlap_metric: object) -> Divisor:
    """Check `overlap_metric`."""
    if overlap_metric is IOU:
        return UNION
    is_iou = parse_option(OverlapMetric, overlap_metric, "overlap_metric") is IOU
    return UNION if is_iou else _SMALLER


def threshold(value: object, name: str = "iou_threshold") -> float:
    """Check a threshold on overlap."""
    return _checks.number(value, name, 0, 1)


@lru_cache
def float32_floor(threshold: float) -> float:
    """Return the least float64 that, rounded to float32, reaches `threshold` and is above 0."""
    with np.errstate(under="ignore"):
        least = max(np.float32(threshold), np.finfo(np.float32).smallest_subnormal)
        halfway = (float(least) + float(np.nextafter(least, np.float32(0)))) / 2
        return halfway if np.float32(halfway) == least else math.nextafter(halfway, 1)


def box_candidates(predictions: object, overlap_metric: object) -> Candidates:
    """Check the arguments of a `box_` function."""
    rows = _checks.predictions(predictions, "predictions")
    return _candidates(
        rows, _core.prepare(BOXES, boxes(rows[:, :4], "predictions")), overlap_metric
    )


def oriented_candidates(
    predictions: object, oriented_boxes: object, overlap_metric: object
) -> Candidates:
    """Check the arguments of an `oriented_box_` function."""
    rows = _checks.predictions(predictions, "predictions")
    points = corners(oriented_boxes, "oriented_boxes")
    _checks.same_length(len(rows), "predictions", len(points), "oriented_boxes")
    return _candidates(rows, _core.prepare(QUADS, points), overlap_metric)


def mask_candidates(predictions: object, masks: object, overlap_metric: object) -> Candidates:
    """Check the arguments of a `mask_` function."""
    rows = _checks.predictions(predictions, "predictions")
    pixels = _stacks.read(masks, "masks")
    _checks.same_length(len(rows), "predictions", len(pixels), "masks")
    return _candidates(rows, _stacks.prepare(pixels), overlap_metric)


def polygon_candidates(predictions: object, shapes: object, overlap_metric: object) -> Candidates:
    """Check the arguments of a `polygon_` function."""
    rows, prepared = _checks.predictions(predictions, "predictions"), polygons(shapes, "polygons")
    _checks.same_length(len(rows), "predictions", len(prepared), "polygons")
    return _candidates(rows, prepared, overlap_metric)


def _candidates(rows: Array, shapes: Shapes, overlap_metric: object) -> Candidates:
    key = class_key(rows[:, 5]) if rows.shape[1] == 6 else None
    return Candidates(shapes, rows[:, 4], key, divisor(overlap_metric))


def class_key(labels: Array) -> Ints | None:
    """Return the core's key for checked class labels, or None if they are all the same."""
    return label_keys(labels)[0] if np.count_nonzero(labels != labels[:1]) else None
