"""Apply an affine or perspective matrix to each kind of shape."""

from __future__ import annotations

from itertools import permutations
from typing import Any

import numpy as np

from geomkit import _checks, _stacks
from geomkit._arrays import BOX_CORNERS, Array, Floats, Ints, corner_envelopes, owners_of
from geomkit._polygons import pixels
from geomkit.compact import CompactMask, as_compact
from geomkit.polygons import Polygons

# A determinant this many bits below its terms is what rounding leaves of 0.
_SINGULAR_BITS = 50
# The signs of a determinant's terms, in the order of `permutations`.
_SIGNS = (1, -1, -1, 1, 1, -1)


def check_matrix(value: object) -> Floats:
    """Return `matrix` as 3 x 3, if it can be inverted."""
    given = _checks.numbers(value, "matrix")
    if given.shape not in ((2, 3), (3, 3)):
        raise ValueError(
            f"`matrix` has shape {given.shape}. Pass (2, 3), affine, or (3, 3), perspective."
        )
    matrix = np.eye(3)
    matrix[: len(given)] = _checks.finite(given, "matrix")
    from fractions import Fraction  # slow to import

    # Exact and term by term, since a map's offsets and scales are many powers of ten apart.
    rows = [list(map(Fraction, row)) for row in matrix.tolist()]
    terms = [rows[0][a] * rows[1][b] * rows[2][c] for a, b, c in permutations(range(3))]
    determinant = Fraction(sum(sign * term for sign, term in zip(_SIGNS, terms, strict=True)))
    if abs(determinant) * 2**_SINGULAR_BITS <= sum(abs(term) for term in terms):
        raise ValueError(
            f"`matrix` ({given.tolist()}) cannot be inverted: it flattens every shape. "
            "Check for a scale of 0, or for source points that lie on one line."
        )
    return matrix


def points(
    xy: Array, rows: Ints, matrix: Floats, farthest: float = _checks.MAX_COORDINATE
) -> Floats:
    """Return `(K, 2)` points mapped. Those of one of the `rows` lie together, and are one shape."""
    x, y = np.array(xy.T, dtype=np.float64, order="C")
    with np.errstate(all="ignore"):
        u, v, w = (a * x + b * y + c for a, b, c in matrix.tolist())
        moved = np.stack([u / w, v / w], axis=1)
    crosses = w == 0
    crosses[1:] |= ((w[1:] > 0) != (w[:-1] > 0)) & (rows[1:] == rows[:-1])
    if crosses.any():
        raise ValueError(
            f"`detections` row {rows[crosses.argmax()]} reaches the horizon of `matrix`, where it "
            "has no bounds. Remove or clip that row first."
        )
    if not (fits := np.abs(moved) <= farthest).all():
        raise ValueError(
            f"`matrix` takes `detections` row {rows[fits.argmin() // 2]} beyond {farthest:g}. "
            "Check its scale and offset."
        )
    return moved


def corners(quads: Array, matrix: Floats, resolution_wh: object) -> Floats:
    """Return the corners mapped, in their order."""
    return points(quads.reshape(-1, 2), np.arange(len(quads)).repeat(4), matrix).reshape(-1, 4, 2)


def boxes(xyxy: Array, rows: Ints, matrix: Floats) -> Floats:
    """Return the envelopes of the boxes in these rows mapped."""
    moved = points(xyxy[rows][:, BOX_CORNERS].reshape(-1, 2), rows.repeat(4), matrix)
    return corner_envelopes(moved.reshape(-1, 4, 2))


def polygons(shapes: Polygons, matrix: Floats, resolution_wh: object) -> Polygons:
    """Return the polygons mapped. None is clipped."""
    nested = shapes._nested
    moved = points(nested.points, owners_of(np.diff(nested.point_starts)), matrix)
    return Polygons._around(nested._replace(points=moved))


def masks(stack: _stacks.Stack, matrix: Floats, resolution_wh: object) -> Any:
    """Return the masks mapped onto a new canvas, in the storage that they came in."""
    if resolution_wh is None:
        raise ValueError(
            "`resolution_wh` is None, but masks need a canvas to move onto. "
            "Pass the (width, height) of the new image."
        )
    width, height = _checks.image_shape(_checks.resolution(resolution_wh), "resolution_wh")
    moved = pixels.warped(
        as_compact(stack, "detections.mask")._runs,
        lambda xy, rows: points(xy, rows, matrix, _checks.FARTHEST_PIXEL),
        height,
        width,
    )
    return _stacks.storage(stack).from_compact(CompactMask._of(moved))
