"""The NumPy backend: the plain statement of what every operation of the seam returns."""

from geomkit._arrays import Array
from geomkit._core.reference.assign import assign
from geomkit._core.reference.measure import laid_out, prepare
from geomkit._core.reference.overlap import aligned, matrix, meeting, pairs
from geomkit._core.reference.soft_nms import decay
from geomkit._core.reference.suppress import best_first, group, suppress
from geomkit._core.shapes import Divisor, Kind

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


def try_coordinates(value: object, row_shape: tuple[int, ...]) -> bool:
    """Decline: NumPy has no quicker way than the full checks."""
    return False


def try_matrix(kind: Kind, a: object, b: object, divisor: Divisor, dtype: object) -> Array | None:
    """Decline."""
    return None


def try_suppress(
    kind: Kind, predictions: object, values: object, threshold: object, divisor: Divisor
) -> Array | None:
    """Decline."""
    return None
