"""Single rectangles and vectors in plain Python, as programs written for supervision use them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from geomkit._checks.state import PickledFields
from geomkit.polygons import Point

__all__ = ["Rect", "Vector"]


@dataclass
class Rect(PickledFields):
    """An upright rectangle, from its top left corner, usually in pixels. Nothing is checked.

    Examples:
        >>> Rect.from_xyxy((1, 2, 5, 4)).pad(1)
        Rect(x=0, y=1, width=6, height=4)
    """

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def from_xyxy(cls, xyxy: tuple[float, float, float, float]) -> Rect:
        """Return the rectangle of `(x1, y1, x2, y2)`."""
        left, top, right, bottom = _widened(*xyxy)
        return cls(left, top, right - left, bottom - top)

    @property
    def top_left(self) -> Point:
        """The corner at `(x, y)`."""
        return Point(self.x, self.y)

    @property
    def bottom_right(self) -> Point:
        """The opposite corner."""
        x, y, width, height = _widened(self.x, self.y, self.width, self.height)
        return Point(x + width, y + height)

    def pad(self, padding: int) -> Rect:
        """Return the rectangle grown by `padding` on each side. A negative one shrinks it."""
        x, y, width, height, pad = _widened(self.x, self.y, self.width, self.height, padding)
        return Rect(x - pad, y - pad, width + 2 * pad, height + 2 * pad)

    def as_xyxy_int_tuple(self) -> tuple[int, int, int, int]:
        """Return `(x1, y1, x2, y2)`, truncated."""
        return *self.top_left.as_xy_int_tuple(), *self.bottom_right.as_xy_int_tuple()


@dataclass
class Vector(PickledFields):
    """The directed line from one `Point` to another, usually in pixels. Nothing is checked.

    Examples:
        >>> line = Vector(Point(1, 2), Point(4, 6))
        >>> line.magnitude, line.center, line.cross_product(Point(1, 3))
        (5.0, Point(x=2.5, y=4.0), 3)
    """

    start: Point
    end: Point

    @property
    def magnitude(self) -> float:
        """The length."""
        x0, y0, x1, y1 = self._ends()
        return math.hypot(x1 - x0, y1 - y0)

    @property
    def center(self) -> Point:
        """The point halfway."""
        x0, y0, x1, y1 = self._ends()
        return Point((x0 + x1) / 2, (y0 + y1) / 2)

    def cross_product(self, point: Point) -> float:
        """Return twice the signed area of the triangle from `start` over `end` to `point`.

        It is positive if that turn is clockwise on screen, with y down, and 0 on the line.
        """
        (x0, y0, x1, y1), (x, y) = self._ends(), _widened(point.x, point.y)
        return (x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)

    def _ends(self) -> list[float]:
        return _widened(self.start.x, self.start.y, self.end.x, self.end.y)


def _widened(*values: float) -> list[float]:
    """Return NumPy's integers and half floats as Python's own numbers, which do not overflow."""
    return [v.item() if isinstance(v, np.integer | np.float16) else v for v in values]
