"""Run a whole supervision program on geomkit: `import geomkit.supervision as sv`.

Names that geomkit has come from geomkit. The rest, such as annotators, video and zones, come from
the installed supervision, which is geomkit's extra `supervision`. So do the enums, `Point`, `Rect`
and `CompactMask`: supervision checks their types, and geomkit takes either library's.

Examples:
    >>> import numpy as np
    >>> import geomkit.supervision as sv
    >>> found = sv.Detections(np.array([[2, 2, 8, 8]] * 2), None, np.ones(2), np.zeros(2, int))
    >>> frame = sv.BoxAnnotator().annotate(np.zeros((10, 10, 3), np.uint8), found.with_nms())
    >>> bool(frame.any())
    True
"""

# The order of the imports is the point: at run time the last one wins. mypy keeps the first, so a
# program that passed with supervision's types still does.
# ruff: noqa: E402, F403, I001
# mypy: disable-error-code="assignment, misc, no-redef"
from functools import wraps as _wraps
from typing import TYPE_CHECKING, Any

import geomkit as _geomkit
from geomkit import _checks, _runs

_checks.optional("supervision", "`geomkit.supervision` (geomkit's extra `supervision`)")

import supervision as _supervision
from supervision import *
from geomkit import *
from supervision import (
    CompactMask as CompactMask,
    FusionBoxWeights as FusionBoxWeights,
    OverlapFilter as OverlapFilter,
    OverlapMetric as OverlapMetric,
    OverlapOn as OverlapOn,
    Point as Point,
    Position as Position,
    Rect as Rect,
    config as config,
)

del metrics  # noqa: F821  # geomkit's own, which would hide the submodule
from geomkit.supervision import metrics as metrics

__version__ = _supervision.__version__  # programs check it for what they may call


class _EitherDetections(type(_geomkit.Detections)):
    def __instancecheck__(cls, instance: object) -> bool:
        """Count supervision's own class too, which its data sets and other libraries return."""
        if cls is Detections:
            return isinstance(instance, _supervision.Detections)
        return bool(super().__instancecheck__(instance))


class Detections(_geomkit.Detections, _supervision.Detections, metaclass=_EitherDetections):
    """Both libraries' `Detections` at once: geomkit's methods, and supervision's other adapters.

    Compact masks are held as supervision's `CompactMask`, since it takes no other.
    """

    def __post_init__(self) -> None:
        if isinstance(masks := self.mask, _geomkit.CompactMask):
            sizes = masks.bbox_xyxy[:, [3, 2]] - masks.offsets[:, ::-1] + 1
            counts = _runs.crop_counts(masks._runs, masks._crops())
            self.mask = CompactMask(counts, sizes, masks.offsets, masks.image_shape)
        super().__post_init__()

    @_wraps(_geomkit.Detections.to_compact_masks)
    def to_compact_masks(self) -> Any:
        return self if isinstance(self.mask, CompactMask) else super().to_compact_masks()


@_wraps(_geomkit.decode_yolo)
def decode_yolo(*arguments: Any, **options: Any) -> Detections:
    return Detections(**vars(_geomkit.decode_yolo(*arguments, **options)))


class ConfusionMatrix(_geomkit.ConfusionMatrix, _supervision.ConfusionMatrix):
    """geomkit's `ConfusionMatrix`, with supervision's `benchmark` and its other methods."""


class InferenceSlicer(_geomkit.InferenceSlicer):
    """geomkit's `InferenceSlicer`, which here returns this module's `Detections`."""

    _detections = Detections


if not TYPE_CHECKING:
    __all__ = sorted({*_supervision.__all__, *_geomkit.__all__})

    def __getattr__(name: str) -> Any:
        return getattr(_supervision, name)  # its subpackages, and names that it is retiring
