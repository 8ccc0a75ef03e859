"""The closest pair of vertices between two outlines, in bounded memory."""

from __future__ import annotations

from functools import cached_property
from math import isqrt

import numpy as np

from geomkit._arrays import Floats, Ints

# Up to this many distances, computing them all is fastest.
_DIRECT_CELLS = 2**18
# Larger outlines are cut into blocks of nearby points, at most about this many.
_MOST_BLOCKS = 1024
_SMALLEST_BLOCK = 64


class Outline:
    """`(K, 2)` points, which are cut into blocks once, if ever."""

    def __init__(self, points: Floats) -> None:
        self.points = points

    @cached_property
    def blocks(self) -> tuple[list[Ints], Floats, Floats]:
        """The rising rows of each block of distinct points, and its `(2, blocks)` bounds."""
        return _blocks(self.points)


def closest_pair(a: Outline, b: Outline) -> tuple[float, int, int]:
    """Return `(squared distance, row of a, row of b)`. The lower rows win a tie, `a` first."""
    if len(a.points) * len(b.points) <= _DIRECT_CELLS:
        return _closest_of_all(a.points, b.points)
    # Blocks take longer to make than a scan, which finds the few points near a small outline.
    near_a, near_b = _within_reach(a.points, b.points), _within_reach(b.points, a.points)
    if len(near_a) * len(near_b) <= _DIRECT_CELLS:
        distance, i, j = _closest_of_all(a.points[near_a], b.points[near_b])
        return distance, int(near_a[i]), int(near_b[j])

    (rows_a, low_a, high_a), (rows_b, low_b, high_b) = a.blocks, b.blocks
    least = squared_gaps(low_a[:, :, None], high_a[:, :, None], low_b[:, None], high_b[:, None])
    best = (np.inf, 0, 0)
    for block in least.min(axis=1).argsort().tolist():
        points = a.points[rows_a[block]]
        for other in least[block].argsort().tolist():
            if least[block, other] > best[0]:
                break
            distance, i, j = _closest_of_all(points, b.points[rows_b[other]])
            best = min(best, (distance, int(rows_a[block][i]), int(rows_b[other][j])))
    return best


def _within_reach(points: Floats, others: Floats) -> Ints:
    """Return the rows that may be closest to `others`, going by the envelope of those."""
    columns, around = points.T.copy(), others.T.copy()
    low, high = around.min(axis=1, keepdims=True), around.max(axis=1, keepdims=True)
    least = squared_gaps(columns, columns, low, high)
    return (least <= _closest_of_all(points[least.argmin(), None], others)[0]).nonzero()[0]


def _closest_of_all(a: Floats, b: Floats) -> tuple[float, int, int]:
    distances = _squared(a[:, :1] - b[:, 0], a[:, 1:] - b[:, 1])
    i, j = divmod(int(distances.argmin()), len(b))
    return float(distances[i, j]), i, j


def squared_gaps(low_a: Floats, high_a: Floats, low_b: Floats, high_b: Floats) -> Floats:
    """Return the squared distance between envelopes, whose first axis is (x, y)."""
    dx, dy = np.maximum(np.maximum(low_a - high_b, low_b - high_a), 0.0)
    return _squared(dx, dy)


def _squared(dx: Floats, dy: Floats) -> Floats:
    dx *= dx
    dy *= dy
    dx += dy
    return dx


def _blocks(points: Floats) -> tuple[list[Ints], Floats, Floats]:
    size = max(_SMALLEST_BLOCK, isqrt(len(points)) // 2, len(points) // _MOST_BLOCKS)
    pending = [np.unique(points[:, 0] + 1j * points[:, 1], return_index=True)[1]]
    blocks, low, high = [], [], []
    while pending:  # halve along the longer side, as a k-d tree does
        rows = pending.pop()
        columns = points.take(rows, axis=0).T.copy()
        smallest, largest = columns.min(axis=1), columns.max(axis=1)
        if len(rows) <= size:
            blocks.append(np.sort(rows))
            low.append(smallest)
            high.append(largest)
        else:
            half = len(rows) // 2
            rows = rows[columns[(largest - smallest).argmax()].argpartition(half)]
            pending += [rows[:half], rows[half:]]
    return blocks, np.array(low).T, np.array(high).T
