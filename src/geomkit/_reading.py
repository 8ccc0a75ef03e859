"""Read shapes, scores and classes from a detections object: ours, or supervision's.

A field that is absent raises `missing`; one that is invalid raises as in `_checks`.
"""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from geomkit import _checks
from geomkit._bitmasks import Masks, pack
from geomkit._shapes import Boxes, Quads, Shapes
from geomkit._types import Array
from geomkit.config import ORIENTED_BOX_COORDINATES
from geomkit.options import MetricTarget

_FIELDS = ("xyxy", "mask", "confidence", "class_id", "tracker_id", "data", "metadata")
GEOMETRY_FIELD = {
    MetricTarget.BOXES: "xyxy",
    MetricTarget.MASKS: "mask",
    MetricTarget.ORIENTED_BOUNDING_BOXES: f"data['{ORIENTED_BOX_COORDINATES}']",
}


class DetectionsLike(Protocol):
    """Anything with the fields of `Detections`."""

    xyxy: Any
    mask: Any
    confidence: Any
    class_id: Any
    tracker_id: Any
    data: Any
    metadata: Any


def check_detections(value: object, name: str) -> None:
    """Raise a `TypeError` unless `value` has the fields of `Detections`."""
    for field in _FIELDS:
        if not hasattr(value, field):
            raise TypeError(
                f"`{name}` is of type {type(value).__name__}. Pass a `Detections`, "
                "such as `Detections(xyxy=boxes)`."
            )


def best_geometry(detections: DetectionsLike, *, masks: bool = True) -> MetricTarget:
    """Return the most precise geometry present: masks, else corners, else boxes."""
    if masks and detections.mask is not None:
        return MetricTarget.MASKS
    if ORIENTED_BOX_COORDINATES in detections.data:
        return MetricTarget.ORIENTED_BOUNDING_BOXES
    return MetricTarget.BOXES


def geometry(
    detections: DetectionsLike,
    target: MetricTarget,
    name: str,
    missing: type[Exception] = ValueError,
) -> Array:
    """Return the checked boxes, corners or masks. An object with no rows has all three."""
    label = f"{name}.{GEOMETRY_FIELD[target]}"
    if target is MetricTarget.BOXES:
        return _checks.boxes(detections.xyxy, label)
    is_mask = target is MetricTarget.MASKS
    value = detections.mask if is_mask else detections.data.get(ORIENTED_BOX_COORDINATES)
    if value is None and len(detections.xyxy):
        fix = "Set it" if is_mask else "Build it with `Detections.from_oriented_boxes`"
        raise missing(f"`{label}` is missing. {fix}, or measure boxes instead.")
    values = (_checks.masks if is_mask else _checks.corners)([] if value is None else value, label)
    _checks.same_length(len(values), label, len(detections.xyxy), f"{name}.xyxy")
    return values


def as_shapes(values: Array, target: MetricTarget) -> Shapes:
    """Return checked geometry, ready to be measured."""
    if target is MetricTarget.MASKS:
        return Masks(pack(values))
    return Boxes(values) if target is MetricTarget.BOXES else Quads(values)


def confidence(
    detections: DetectionsLike, name: str, missing: type[Exception] = ValueError
) -> Array:
    """Return the checked scores."""
    if detections.confidence is None:
        raise missing(f"`{name}.confidence` is None. Give each row a score.")
    return _checks.vector(detections.confidence, f"{name}.confidence", len(detections.xyxy))


def classes(detections: DetectionsLike, name: str, missing: type[Exception] = ValueError) -> Array:
    """Return the checked class labels, which are numbers or text."""
    if detections.class_id is None:
        raise missing(
            f"`{name}.class_id` is None. Give each row a class, or pass `class_agnostic=True` "
            "where there is such an argument."
        )
    labels = np.asarray(detections.class_id)
    is_text = labels.dtype.kind in "USO" and all(isinstance(x, str) for x in labels.flat)
    if is_text and labels.shape == (len(detections.xyxy),):
        return labels
    return _checks.vector(labels, f"{name}.class_id", len(detections.xyxy))
