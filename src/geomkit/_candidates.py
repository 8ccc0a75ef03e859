"""The checked input of suppression and merging, from arrays or from detections."""

from __future__ import annotations

from dataclasses import dataclass

from geomkit import _checks, _reading
from geomkit._bitmasks import Masks, pack
from geomkit._pairs import group_ids
from geomkit._shapes import Boxes, Quads, Shapes
from geomkit._types import Array, Ints
from geomkit.options import MetricTarget, OverlapMetric, OverlapOn, parse_option


@dataclass
class Candidates:
    """Scored shapes that compete with each other."""

    shapes: Shapes
    scores: Array  # (N,)
    group: Ints | None  # (N,): only rows of one group interact; it rises with the class
    metric: OverlapMetric


def from_boxes(predictions: object, overlap_metric: object) -> Candidates:
    """Check the arguments of a `box_` function."""
    rows = _checks.predictions(predictions, "predictions")
    return _from_rows(rows, Boxes(_checks.coordinates(rows[:, :4], "predictions")), overlap_metric)


def from_corners(predictions: object, oriented_boxes: object, overlap_metric: object) -> Candidates:
    """Check the arguments of an `oriented_box_` function."""
    rows = _checks.predictions(predictions, "predictions")
    corners = _checks.corners(oriented_boxes, "oriented_boxes")
    _checks.same_length(len(rows), "predictions", len(corners), "oriented_boxes")
    return _from_rows(rows, Quads(corners), overlap_metric)


def from_masks(predictions: object, masks: object, overlap_metric: object) -> Candidates:
    """Check the arguments of a `mask_` function."""
    rows = _checks.predictions(predictions, "predictions")
    pixels = _checks.masks(masks, "masks")
    _checks.same_length(len(rows), "predictions", len(pixels), "masks")
    return _from_rows(rows, Masks(pack(pixels)), overlap_metric)


def from_detections(
    detections: _reading.DetectionsLike,
    class_agnostic: bool,
    overlap_metric: object,
    overlap_on: object,
) -> Candidates:
    """Check the fields and arguments of a `Detections.with_` method."""
    on = None if overlap_on is None else parse_option(OverlapOn, overlap_on, "overlap_on")
    if on is OverlapOn.MASK:
        target = MetricTarget.MASKS
    else:
        target = _reading.best_geometry(detections, masks=on is None)
    scores = _reading.confidence(detections, "detections")
    labels = None if class_agnostic else _reading.classes(detections, "detections")
    shapes = _reading.as_shapes(_reading.geometry(detections, target, "detections"), target)
    return _build(shapes, scores, labels, overlap_metric)


def _from_rows(rows: Array, shapes: Shapes, overlap_metric: object) -> Candidates:
    return _build(shapes, rows[:, 4], rows[:, 5] if rows.shape[1] == 6 else None, overlap_metric)


def _build(shapes: Shapes, scores: Array, labels: Array | None, metric: object) -> Candidates:
    group = None if labels is None or (labels == labels[:1]).all() else group_ids(labels)[0]
    return Candidates(shapes, scores, group, parse_option(OverlapMetric, metric, "overlap_metric"))
