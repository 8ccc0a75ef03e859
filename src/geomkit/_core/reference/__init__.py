"""The NumPy backend: the plain statement of each operation. Speed belongs to `../native/`."""

# What is imported here is the list of operations.
# mypy: implicit-reexport
# ruff: noqa: F401

from geomkit._arrays import Array, Bools
from geomkit._core.reference.boxes import ratio
from geomkit._core.reference.greedy import (
    assign,
    best_first,
    cluster,
    decay,
    group,
    match,
    suppress,
)
from geomkit._core.reference.masks import (
    bounds,
    compress,
    decode,
    encode,
    fill_as_coco,
    paint,
    scan,
)
from geomkit._core.reference.overlap import aligned, matrix, meeting, pairs, prepare
from geomkit._core.reference.polygons import make_valid
from geomkit._core.reference.rectangles import corners, enclose_points, enclose_quads
from geomkit._core.reference.simplify import are_simple, simplify
from geomkit._core.reference.yolo import draw_masks, pick_anchors
from geomkit._core.shapes import Divisor, Kind, Measure


def try_coordinates(value: object, row_shape: tuple[int, ...]) -> bool:
    """Return whether the checks would surely pass `value` as it is. NumPy has no shortcuts."""
    return False


def try_matrix(kind: Kind, a: object, b: object, measure: Measure, dtype: object) -> Array | None:
    """Return a new `matrix` of a caller's boxes or quads, or decline."""
    return None


def try_suppress(
    kind: Kind, predictions: object, values: object, threshold: object, divisor: Divisor
) -> Bools | None:
    """Return what `suppress` does for a caller's boxes or quads, or decline."""
    return None
