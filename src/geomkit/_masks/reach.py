"""Which pixels lie within a distance of a component, in whole numbers and so exactly."""

from __future__ import annotations

import math

import numpy as np

from geomkit._arrays import BATCH_SIZE, Bools, Ints


def within(component: Bools, x: Ints, y: Ints, limit: float) -> Bools:
    """Return which pixels are at most `limit` from a connected component, cropped to its bounds.

    `x` and `y` count from the crop's corner, and may be outside it. In any column, each row of the
    component reaches as far up and down as its nearest pixel to that column allows.
    """
    height, width = component.shape
    left, right = min(int(x.min()), 0), max(int(x.max()) + 1, width)
    tallest = max(int(y.max()), height) - min(int(y.min()), 0)
    reach_at = _half_chords(min(limit, right - left + tallest), right - left)

    # Rows lie so far apart on one line that a row's own pixels are the nearest to all its columns.
    stride = 2 * (right - left)
    padded = np.zeros((height, width + 2), dtype=bool)
    padded[:, 1:-1] = component
    flat = padded.ravel()
    row, column = np.divmod((flat[1:] != flat[:-1]).nonzero()[0], width + 2)
    edges = row * stride + column
    firsts = np.append(edges[::2], (height + 1) * stride)
    lasts = np.append(-2 * stride, edges[1::2] - 1)

    is_asked = np.zeros(right - left, dtype=bool)
    is_asked[x - left] = True
    columns, place = is_asked.nonzero()[0] + left, (is_asked.cumsum() - 1)[x - left]
    rows = np.arange(height)[:, None]
    lowest, highest = np.empty((2, height, len(columns)), dtype=np.int64)
    step = max(BATCH_SIZE // height, 1)
    for block in (slice(start, start + step) for start in range(0, len(columns), step)):
        at = rows * stride + columns[block]
        after = lasts.searchsorted(at) - 1
        reach = reach_at.take(np.minimum(firsts.take(after) - at, at - lasts[after]), mode="clip")
        lowest[:, block] = np.maximum.accumulate(rows + reach)
        highest[::-1, block] = np.minimum.accumulate((rows - reach)[::-1])
    level = y.clip(0, height - 1)
    from_above = (y >= 0) & (lowest[level, place] >= y)
    near: Bools = from_above | (y < height) & (highest[level, place] <= y)
    return near


def _half_chords(radius: float, most: int) -> Ints:
    """Return the largest dy within `radius` at dx = 0, 1, ... up to `most`, and then -1."""
    numerator, denominator = float(radius).as_integer_ratio()
    squared = numerator**2 // denominator**2
    if radius % 1 and math.sqrt(squared + 1) <= radius:  # a root that was rounded down
        squared += 1
    left_over = squared - np.arange(min(math.isqrt(squared), most) + 1) ** 2
    roots = np.rint(np.sqrt(left_over)).astype(np.int64)
    return np.append(roots - (roots * roots > left_over), -1)
