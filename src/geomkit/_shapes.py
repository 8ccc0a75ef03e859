"""Boxes and quads, each with its own way to measure a pair, behind one interface."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from geomkit import _clip, _quads
from geomkit._pairs import Envelopes
from geomkit._types import Array, Bools, Floats, Ints


class Shapes:
    """N shapes of one kind. Other code tells the kinds apart only to save time."""

    low: Floats  # (2, N): the envelope's left and top
    high: Floats  # (2, N): its right and bottom
    area: Floats  # (N,)
    pairs_per_chunk: int  # as many as `intersection` can take and stay in cache

    def __len__(self) -> int:
        return len(self.area)

    def envelopes(self, group: Ints | None = None) -> Envelopes:
        """Return what the gate needs to know."""
        return Envelopes(self.low, self.high, group)

    def intersection(self, i: Ints, other: Any, j: Ints) -> tuple[Floats, Floats | None]:
        """Return the area shared by `self[i]` and `other[j]`, and its error bound if it has one."""
        raise NotImplementedError

    def shared_envelope(self, i: Ints, other: Shapes, j: Ints) -> tuple[Floats, Floats]:
        """Return `low` and `high` of where the envelopes meet. `i` and `j` may broadcast."""
        low = np.maximum(self.low.take(i, axis=1), other.low.take(j, axis=1))
        return low, np.minimum(self.high.take(i, axis=1), other.high.take(j, axis=1))

    def shared_envelope_area(self, i: Ints, other: Shapes, j: Ints) -> Floats:
        """Return the area in which the envelopes meet."""
        return _box_area(*self.shared_envelope(i, other, j))


def _box_area(low: Floats, high: Floats) -> Floats:
    size = high - low
    np.maximum(size, _clip.ZERO, out=size)
    area: Floats = size[0] * size[1]
    return area


class Boxes(Shapes):
    """Axis-aligned boxes, from checked `(N, 4)` rows. An inverted box has no area."""

    pairs_per_chunk = 8192

    def __init__(self, xyxy: Array) -> None:
        columns = np.ascontiguousarray(xyxy.T, dtype=np.float64)
        self.low, self.high = columns[:2], columns[2:]
        self.area = _box_area(self.low, self.high)

    def intersection(self, i: Ints, other: Boxes, j: Ints) -> tuple[Floats, None]:
        return self.shared_envelope_area(i, other, j), None


class Quads(Shapes):
    """Oriented boxes or any other quads, from checked `(N, 4, 2)` corners."""

    pairs_per_chunk = 2048

    def __init__(self, corners: Array) -> None:
        self._table, self.low, self.high, self.area = _quads.survey(corners)

    @property
    def corners(self) -> Floats:
        """`(N, 4, 2)`, in an order whose edges do not cross."""
        return self._table[:, :4]

    def intersection(self, i: Ints, other: Quads, j: Ints) -> tuple[Floats, Floats | None]:
        return _clip.intersection(self._table.take(i, axis=0), other._table.take(j, axis=0))

    def may_meet(self, i: Ints, other: Quads, j: Ints) -> Bools:
        """Return false for pairs that a line at 45 degrees parts. Envelopes miss many of those."""
        clearance = self._diagonal_reach[0].take(i, axis=0)
        clearance += other._diagonal_reach[1].take(j, axis=0)
        # Four bools read as one word, since `any` is slow along a short axis.
        return np.asarray((clearance < 0).view(np.uint32)[:, 0] == 0)

    @cached_property
    def _diagonal_reach(self) -> tuple[Floats, Floats]:
        """How far each quad reaches in four diagonal directions, and in their opposites."""
        x, y = np.ascontiguousarray(self.corners.T)
        u, v = x + y, x - y
        reach = np.array([u.max(axis=0), v.max(axis=0), -v.min(axis=0), -u.min(axis=0)])
        return reach.T.copy(), reach[::-1].T.copy()


class OpenCVQuads(Quads):
    """Quads that `cv2.intersectConvexConvex` measures, in float32, wherever that is safe."""

    # OpenCV multiplies coordinates in float32, which overflows from about 1e19.
    _LARGEST = 1e15

    def __init__(self, corners: Array) -> None:
        super().__init__(corners)
        self._float32 = self.corners.clip(-self._LARGEST, self._LARGEST).astype(np.float32)
        # Some OpenCV versions corrupt memory on anything but strictly convex input.
        self._safe = _quads.is_strictly_convex(self._float32)
        self._safe &= np.maximum(-self.low, self.high).max(axis=0) < self._LARGEST

    def intersection(self, i: Ints, other: Any, j: Ints) -> tuple[Floats, Floats]:
        import cv2

        safe = self._safe[i] & other._safe[j]
        area, noise = np.zeros((2, len(i)))
        pairs = zip(self._float32[i[safe]], other._float32[j[safe]], strict=True)
        area[safe] = [max(0.0, cv2.intersectConvexConvex(p, q)[0]) for p, q in pairs]
        if not safe.all():
            area[~safe], noise[~safe] = super().intersection(i[~safe], other, j[~safe])
        return area, noise
