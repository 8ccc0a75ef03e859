"""Masks as spans: `(S, 2)` int64 rows of `[start, stop)`, where a pixel is at `x * height + y`.

The spans of one mask are *tidy*: rising, not empty, and neither overlapping nor touching. Those of
N masks come in one array, with `(N + 1,)` offsets that say which are each mask's.
"""

from __future__ import annotations

import numpy as np

from geomkit._arrays import Bools, Ints, join_offsets
from geomkit._masks.cropping import crop


def union(spans: Ints, owners: Ints, count: int) -> tuple[Ints, Ints]:
    """Return the tidy spans and offsets of `count` masks, from any spans and the mask of each.

    Examples:
        >>> spans, offsets = union(np.array([[4, 6], [1, 2], [0, 4]]), np.array([2, 0, 2]), 3)
        >>> spans.tolist(), offsets.tolist()
        ([[1, 2], [0, 6]], [0, 1, 1, 2])
    """
    stride = int(spans.max(initial=0)) + 1
    shift = owners * stride
    return split(*merge(spans[:, 0] + shift, spans[:, 1] + shift), stride, count)


def merge(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Return the tidy starts and stops of what any of these spans covers."""
    if not (filled := starts < stops).all():
        starts, stops = starts[filled], stops[filled]
    # Sorted apart, they cover the same. The stable sort is quick on runs that are sorted already.
    starts, stops = np.sort(starts, kind="stable"), np.sort(stops, kind="stable")
    is_gap = np.ones(len(starts) + 1, dtype=bool)
    np.greater(starts[1:], stops[:-1], out=is_gap[1:-1])
    gaps = is_gap.nonzero()[0]
    return starts.take(gaps[:-1]), stops.take(gaps[1:] - 1)


def subtract(kept: tuple[Ints, Ints], removed: tuple[Ints, Ints]) -> tuple[Ints, Ints]:
    """Return the starts and stops of what `kept` covers and `removed` does not. All are tidy."""
    # The gaps of `removed` are spans too, and the result is where two spans overlap.
    starts = np.sort(np.concatenate([kept[0], removed[1]]), kind="stable")
    stops = np.sort(np.concatenate([kept[1], removed[0]]), kind="stable")
    filled = starts < stops
    return starts[filled], stops[filled]


def split(starts: Ints, stops: Ints, stride: int, count: int) -> tuple[Ints, Ints]:
    """Return the spans and offsets of `count` masks that lie on one line, `stride` apart."""
    origins = np.arange(count + 1, dtype=np.int64) * stride
    offsets = starts.searchsorted(origins)
    shift = origins[:-1].repeat(offsets[1:] - offsets[:-1])
    spans = np.empty((len(starts), 2), dtype=np.int64)
    np.subtract(starts, shift, out=spans[:, 0])
    np.subtract(stops, shift, out=spans[:, 1])
    return spans, offsets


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


def concatenate(batches: list[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    """Return the spans and offsets of the masks of several `(spans, offsets)`, in order."""
    if len(batches) == 1:
        return batches[0]
    spans = np.concatenate([np.empty((0, 2), np.int64), *(spans for spans, _ in batches)])
    return spans, join_offsets([offsets for _, offsets in batches])
