"""Read scores and classes from a detections object: ours, or supervision's.

A field that is absent raises `missing`; one that is invalid raises as in `_checks`.
"""

from __future__ import annotations

from geomkit import _inputs
from geomkit._arrays import Array
from geomkit._core import Rivals
from geomkit._detections.fields import DetectionsLike
from geomkit._detections.geometry import Geometry


def rivals(
    detections: DetectionsLike, geometry: Geometry, class_agnostic: bool, overlap_metric: object
) -> Rivals:
    """Check the fields and arguments of a `Detections.with_` method."""
    scores = confidence(detections, "detections")
    key = None if class_agnostic else _inputs.class_key(classes(detections, "detections"))
    shapes = geometry.prepare(geometry.read(detections, "detections"))
    return Rivals(shapes, scores, key, _inputs.divisor(overlap_metric))


def confidence(
    detections: DetectionsLike, name: str, missing: type[Exception] = ValueError
) -> Array:
    """Return the checked scores."""
    if detections.confidence is None:
        raise missing(f"`{name}.confidence` is None. Give each row a score.")
    return _inputs.vector(detections.confidence, f"{name}.confidence", len(detections.xyxy))


def classes(detections: DetectionsLike, name: str, missing: type[Exception] = ValueError) -> Array:
    """Return the checked class labels, which are numbers or text."""
    if detections.class_id is None:
        raise missing(
            f"`{name}.class_id` is None. Give each row a class, or pass `class_agnostic=True` "
            "where there is such an argument."
        )
    return _inputs.classes(detections.class_id, f"{name}.class_id", len(detections.xyxy))
