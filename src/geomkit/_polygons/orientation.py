"""Which side of a line a point is on, exactly."""

from __future__ import annotations

import numpy as np

from geomkit._arrays import Floats

# Rounding moves the determinant by less than this share of its two terms (Shewchuk, 1997).
_ROUNDING = 2.0**-51
# Terms below this may have lost digits to underflow.
_TINY = 2.0**-960
# Coordinates on this grid, with terms below this bound, leave nothing to round.
_GRID, _EXACT_ON_GRID = 2.0**8, 2.0**36


def side(ax: Floats, ay: Floats, bx: Floats, by: Floats, x: Floats, y: Floats) -> Floats:
    """Return 1 where a, b and (x, y) turn clockwise with y down, -1 the other way, 0 in line.

    Examples:
        >>> side(*np.array([[0.1, 0.1, 0.7, 0.7, 0.3, 0.3], [0, 0, 1, 0, 5, 1e-300]]).T).tolist()
        [0.0, 1.0]
    """
    left, right = (bx - ax) * (y - ay), (by - ay) * (x - ax)
    determinant, size = left - right, np.abs(left) + np.abs(right)
    signs: Floats = np.sign(determinant)
    rows = (np.abs(determinant) <= _ROUNDING * size + _TINY).nonzero()[0]
    if len(rows):
        values = np.array([column[rows] for column in (ax, ay, bx, by, x, y)])
        ax, ay, bx, by, x, y = values
        is_exact = ((bx == ax) | (y == ay)) & ((by == ay) | (x == ax)) | (x == bx) & (y == by)
        scaled = values * _GRID
        is_exact |= (scaled == np.rint(scaled)).all(axis=0) & (size[rows] < _EXACT_ON_GRID)
        signs[rows[~is_exact]] = [_exact_side(row) for row in values.T[~is_exact].tolist()]
    return signs


def _exact_side(values: list[float]) -> int:
    ratios = [value.as_integer_ratio() for value in values]
    common = max(denominator for _, denominator in ratios)
    ax, ay, bx, by, x, y = (numerator * (common // under) for numerator, under in ratios)
    determinant = (bx - ax) * (y - ay) - (by - ay) * (x - ax)
    return (determinant > 0) - (determinant < 0)
