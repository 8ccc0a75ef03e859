"""Masks as spans: `(S, 2)` int64 rows of `[start, stop)`, where a pixel is at `x * height + y`.

The spans of one mask are *tidy*: rising, not empty, and neither overlapping nor touching. Those of
N masks come in one array, with `(N + 1,)` offsets that say which are each mask's.
"""

from __future__ import annotations

import numpy as np

from geomkit._arrays import Bools, Ints
from geomkit._core.spans import concatenate, merge, split, subtract, union
from geomkit._masks.cropping import crop

__all__ = ["concatenate", "merge", "split", "subtract", "union"]


def from_mask(mask: Bools) -> Ints:
    """Return the tidy spans of a checked `(H, W)` mask."""
    pixels, left, top = crop(mask)
    # With background above and below each column, its spans start and end within it.
    columns = np.zeros((pixels.shape[1], len(pixels) + 2), dtype=bool)
    columns[:, 1:-1] = pixels.T.view(bool)
    flat = columns.ravel()
    x, y = np.divmod((flat[1:] != flat[:-1]).nonzero()[0], columns.shape[1])
    edges: Ints = (x + left) * len(mask) + (y + top)
    if len(pixels) == len(mask):  # a span may go on from the foot of one column to the next
        joined = (edges[1:] == edges[:-1]).nonzero()[0]
        edges = np.delete(edges, [joined, joined + 1])
    return edges.reshape(-1, 2)


def to_mask(spans: Ints, height: int, width: int) -> Bools:
    """Return the `(height, width)` mask of one mask's tidy spans."""
    return paint(lengths_between(spans, 0, height * width), height, width)


def paint(lengths: Ints, height: int, width: int) -> Bools:
    """Return the mask of runs, background first, whose lengths add up to its size."""
    return paint_on(np.zeros((height, width), dtype=bool), lengths)


def paint_on(mask: Bools, lengths: Ints) -> Bools:
    """As `paint`, on a blank mask, which is returned."""
    height, width = mask.shape
    if len(lengths) > 1 and mask.size:
        # Turning columns into rows is the slow part, so do only the foreground's bounds.
        lengths, left, right = lengths.copy(), int(lengths[0]) // height, width
        lengths[0] -= left * height
        if len(lengths) % 2:
            right -= int(lengths[-1]) // height
            lengths[-1] %= height
        is_foreground = np.zeros(len(lengths), dtype=bool)
        is_foreground[1::2] = True
        columns = is_foreground.repeat(lengths).reshape(-1, height)
        used = np.logical_or.reduce(columns, axis=0).tobytes()
        rows = slice(used.find(1), used.rfind(1) + 1)
        mask[rows, left:right] = columns[:, rows].T
    return mask


def lengths_between(spans: Ints, first: int, last: int) -> Ints:
    """Return the lengths of gap, span, ..., span, gap that lead from `first` to `last`."""
    edges = np.empty(spans.size + 2, dtype=np.int64)
    edges[0], edges[1:-1], edges[-1] = first, spans.ravel(), last
    return edges[1:] - edges[:-1]
