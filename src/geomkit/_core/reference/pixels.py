"""Dense masks: bound their foreground, scan them into spans, and paint spans on them."""

from __future__ import annotations

import numpy as np

from geomkit._arrays import Bools, Ints
from geomkit._core.spans import lengths_between, moved


def bounds(mask: Bools) -> tuple[int, int, int, int]:
    """Return exclusive bounds, or zeros. As bytes, the first and last true are one search away."""
    rows = np.logical_or.reduce(mask, axis=1).tobytes()
    top, bottom = rows.find(1), rows.rfind(1) + 1
    if not bottom:
        return 0, 0, 0, 0
    columns = np.logical_or.reduce(mask[top:bottom], axis=0).tobytes()
    return columns.find(1), top, columns.rfind(1) + 1, bottom


def scan(mask: Bools, left: int, top: int, height: int) -> Ints:
    """Return the tidy spans of a mask that lies at `(left, top)` on a canvas of this height."""
    x1, y1, x2, y2 = bounds(mask)
    # With background above and below each column, its spans start and end within it.
    columns = np.zeros((x2 - x1, y2 - y1 + 2), dtype=bool)
    columns[:, 1:-1] = mask[y1:y2, x1:x2].astype(np.uint8, order="C").T.view(bool)
    flat = columns.ravel()
    x, y = np.divmod((flat[1:] != flat[:-1]).nonzero()[0], columns.shape[1])
    edges: Ints = (x + (x1 + left)) * height + (y + (y1 + top))
    if y2 - y1 == height:  # a span may go on from the foot of one column to the next
        joined = (edges[1:] == edges[:-1]).nonzero()[0]
        edges = np.delete(edges, [joined, joined + 1])
    return edges.reshape(-1, 2)


def paint(mask: Bools, spans: Ints, left: int, top: int, height: int) -> None:
    """Set the spans in a blank mask that lies at `(left, top)` on a canvas of this height."""
    if not len(spans) or not mask.size:
        return
    if left or height != len(mask):
        spans, height = moved(spans, -left, -top, height, len(mask)), len(mask)
    # Turning columns into rows is the slow part, so do only the foreground's bounds.
    first, last = int(spans[0, 0]) // height, -(-int(spans[-1, 1]) // height)
    lengths = lengths_between(spans, first * height, last * height)
    is_foreground = np.zeros(len(lengths), dtype=bool)
    is_foreground[1::2] = True
    columns = is_foreground.repeat(lengths).reshape(-1, height)
    used = np.logical_or.reduce(columns, axis=0).tobytes()
    rows = slice(used.find(1), used.rfind(1) + 1)
    mask[rows, first:last] = columns[:, rows].T
