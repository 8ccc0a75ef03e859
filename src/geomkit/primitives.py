"""Single rectangles and vectors in plain Python, as programs written for supervision use them."""

from __future__ import annotations

import math
from dataclasses import dataclass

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
        left, top, right, bottom = xyxy
        return cls(left, top, right - left, bottom - top)

    @property
    def top_left(self) -> Point:
        """The corner at `(x, y)`."""
        return Point(self.x, self.y)

    @property
    def bottom_right(self) -> Point:
        """The opposite corner."""
        return Point(self.x + self.width, self.y + self.height)

    def pad(self, padding: int) -> Rect:
        """Return the rectangle grown by `padding` on each side. A negative one shrinks it."""
        both = 2 * padding
        return Rect(self.x - padding, self.y - padding, self.width + both, self.height + both)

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
        return math.hypot(self.end.x - self.start.x, self.end.y - self.start.y)

    @property
    def center(self) -> Point:
        """The point halfway."""
        return Point((self.start.x + self.end.x) / 2, (self.start.y + self.end.y) / 2)

    def cross_product(self, point: Point) -> float:
        """Return twice the signed area of the triangle from `start` over `end` to `point`.

        It is positive if that turn is clockwise on screen, with y down, and 0 on the line.
        """
        start, end = self.start, self.end
        return (end.x - start.x) * (point.y - start.y) - (end.y - start.y) * (point.x - start.x)
