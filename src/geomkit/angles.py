"""Convert between rotated boxes given by an angle and by their corners."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks
from geomkit._arrays import Floats, ignoring_underflow
from geomkit._core.shapes import TIE
from geomkit._geometry import QUADS
from geomkit._rings import around_quads, corners_of, turn_back

__all__ = ["cxcywhr_to_xyxyxyxy", "xyxyxyxy_to_cxcywhr"]

# Rounding, as to float16 or to two decimals, may take 2 pi up to here.
_FULL_TURN = 6.29
# Where each range with the longer side as the width begins, in quarter turns.
_LONG_EDGE_FROM = {"le90": -1.0, "le135": -0.5}


@ignoring_underflow
def cxcywhr_to_xyxyxyxy(
    boxes: ArrayLike, *, degrees: bool | None = None, clockwise: bool = True
) -> Floats:
    """Return the four corners of each rotated box.

    Args:
        boxes: `(N, 5)` rows of `(centre x, centre y, width, height, angle)`. x and y must be in
            one unit, so scale normalised boxes to pixels first.
        degrees: Whether the angle is in degrees. If this is not stated it is in radians, and must
            lie within a full turn either way.
        clockwise: Whether a positive angle turns clockwise on screen, with y down.

    Returns:
        `(N, 4, 2)` float64, clockwise on screen from the corner that is top left at angle 0.

    Raises:
        ValueError: For another shape, a value that is not finite, or a negative size. Unless
            `degrees` is stated, for an angle beyond 2 pi in size.

    Examples:
        A quarter turn takes the top left corner to the top right:

        >>> cxcywhr_to_xyxyxyxy([[5, 5, 6, 2, 90]], degrees=True).round(9).tolist()
        [[[6.0, 2.0], [6.0, 8.0], [4.0, 8.0], [4.0, 2.0]]]
    """
    rows = _checks.angled_boxes(boxes, "boxes").astype(np.float64, order="C")
    if degrees is None:
        problem = "has an angle beyond 2 pi. Pass `degrees=True`, or `degrees=False` for radians."
        _checks.require(np.abs(rows[:, 4]) <= _FULL_TURN, rows, "boxes", problem)
    elif _checks.flag(degrees, "degrees"):
        rows[:, 4] = np.radians(np.fmod(rows[:, 4], 360.0))
    if not _checks.flag(clockwise, "clockwise"):
        rows[:, 4] *= -1
    return corners_of(rows)


@ignoring_underflow
def xyxyxyxy_to_cxcywhr(
    corners: ArrayLike,
    *,
    degrees: bool = False,
    clockwise: bool = True,
    convention: str | None = None,
) -> Floats:
    """Return the smallest rectangle around each quad, as centre, size and angle.

    By default the angle is in [-45, 45) degrees: the width is the side that is nearer to
    horizontal, whether or not it is the longer one. A single point counts as an upright square.

    Args:
        corners: `(N, 4, 2)` or `(N, 8)`, in any order, with x and y in one unit.
        degrees: Whether to give the angle in degrees, not radians.
        clockwise: Whether a positive angle turns clockwise on screen, with y down.
        convention: Another range for the returned angle. With `"le90"`, [-90, 90), and
            `"le135"`, [-45, 135), the width is the longer side, and a square keeps its default
            angle. With `"oc"`, (0, 90] as in mmrotate 0.x, the width may be either side.

    Returns:
        `(N, 5)` float64 rows of `(centre x, centre y, width, height, angle)`.

    Raises:
        ValueError: For another shape or convention, or a value that is not finite.

    Examples:
        >>> xyxyxyxy_to_cxcywhr([[0, 0, 8, 6, 5, 10, -3, 4]], degrees=True).round(2).tolist()
        [[2.5, 5.0, 10.0, 5.0, 36.87]]
        >>> tall = [[0, 0, 2, 0, 2, 6, 0, 6]]
        >>> xyxyxyxy_to_cxcywhr(tall, degrees=True, convention="le90").tolist()
        [[1.0, 3.0, 6.0, 2.0, -90.0]]
    """
    degrees, clockwise = _checks.flag(degrees, "degrees"), _checks.flag(clockwise, "clockwise")
    if convention is not None:
        _checks.choice(convention, "convention", (*_LONG_EDGE_FROM, "oc"))
    boxes = around_quads(QUADS.check(corners, "corners"))
    if not clockwise:
        boxes[:, 4] *= -1
    if degrees:
        boxes[:, 4] = np.degrees(boxes[:, 4])
    quarter = 90.0 if degrees else math.pi / 2
    _wrap(boxes, quarter, -0.5, 1)
    if convention == "oc":  # (0, 90] is the mirror image of [-90, 0)
        boxes[:, 4] *= -1
        _wrap(boxes, quarter, -1.0, 1)
        boxes[:, 4] *= -1
    elif convention is not None:
        boxes[:, 4] += quarter * (boxes[:, 3] > boxes[:, 2] * (1 + TIE))
        boxes[:, 2:4] = np.sort(boxes[:, 2:4])[:, ::-1]
        _wrap(boxes, quarter, _LONG_EDGE_FROM[convention], 2)
    return boxes


def _wrap(boxes: Floats, quarter: float, start: float, length: int) -> None:
    """Bring the angles into `[start, start + length)` quarter turns, keeping each region."""
    angle = boxes[:, 4]
    turns = np.floor(angle / (length * quarter) + (TIE - start / length))
    turn_back(boxes, turns if length == 1 else length * turns, quarter)
    np.maximum(angle, start * quarter, out=angle)
    np.minimum(angle, math.nextafter((start + length) * quarter, -math.inf), out=angle)
