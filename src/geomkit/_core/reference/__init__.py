"""The NumPy backend: the plain statement of what every operation of the seam returns."""

from collections.abc import Callable
from typing import Any

from geomkit._core.reference.assign import assign
from geomkit._core.reference.measure import laid_out, prepare
from geomkit._core.reference.overlap import aligned, matrix, meeting, pairs
from geomkit._core.reference.soft_nms import decay
from geomkit._core.reference.suppress import best_first, group, suppress

__all__ = [
    "aligned",
    "assign",
    "best_first",
    "decay",
    "group",
    "laid_out",
    "matrix",
    "meeting",
    "pairs",
    "prepare",
    "suppress",
]


def _decline(*arguments: object) -> Any:
    """NumPy has no shortcuts: the full way is its only one."""
    return None


try_box_areas: Callable[..., Any] = _decline
try_coordinates: Callable[..., Any] = _decline
try_decode: Callable[..., Any] = _decline
try_fill_as_coco: Callable[..., Any] = _decline
try_float32: Callable[..., Any] = _decline
try_fuse_boxes: Callable[..., Any] = _decline
try_matrix: Callable[..., Any] = _decline
try_polygons: Callable[..., Any] = _decline
try_suppress: Callable[..., Any] = _decline
