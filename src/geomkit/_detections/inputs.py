"""Read scores, classes, areas and flags from a detections object: ours, or supervision's.

A field that is absent raises `missing`; one that is invalid raises as in `_checks`.
"""

from __future__ import annotations

import numpy as np

from geomkit import _checks, _inputs
from geomkit._arrays import Array, Bools, Floats, Ints
from geomkit._core import Candidates
from geomkit._detections.fields import DetectionsLike, per_row
from geomkit._detections.geometry import Geometry
from geomkit.config import AREA_DATA_FIELD


def candidates(
    detections: DetectionsLike, geometry: Geometry, class_agnostic: bool, overlap_metric: object
) -> Candidates:
    """Check the fields and arguments of a `Detections.with_` method."""
    scores = confidence(detections, "detections")
    key = None if class_agnostic else _inputs.class_key(classes(detections, "detections"))
    shapes = geometry.prepare(geometry.read(detections, "detections"))
    return Candidates(shapes, scores, key, _inputs.divisor(overlap_metric))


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


def class_ids(detections: DetectionsLike, name: str, missing: type[Exception] = ValueError) -> Ints:
    """Return the checked classes, where only whole numbers will do."""
    return _checks.whole_ids(classes(detections, name, missing), f"{name}.class_id")


def _numbers(detections: DetectionsLike, name: str, key: str) -> Array:
    """Return the checked numbers in `data[key]`, one for each row."""
    count = len(detections.xyxy)
    return _inputs.vector(per_row(detections.data[key], count), f"{name}.data[{key!r}]", count)


def areas(detections: DetectionsLike, name: str) -> Floats:
    """Return the checked `data["area"]`."""
    given = _numbers(detections, name, AREA_DATA_FIELD).astype(np.float64)
    _checks.require(given >= 0, given, f"{name}.data['area']", "is negative. Fix or remove it.")
    return given


def flags(detections: DetectionsLike, name: str, key: str) -> Bools:
    """Return which rows are set in `data[key]`; none, if there is no such column."""
    if key not in detections.data:
        return np.zeros(len(detections.xyxy), dtype=bool)
    return _numbers(detections, name, key).astype(bool)
