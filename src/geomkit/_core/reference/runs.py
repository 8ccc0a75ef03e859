"""Run-length masks: rising `[start, stop)` spans, where a pixel is at `x * height + y`."""

from __future__ import annotations

import numpy as np

from geomkit._arrays import Array, Floats, Ints
from geomkit._core.reference import ragged
from geomkit._core.shapes import Shapes


def survey(spans: Array, offsets: Ints, height: int) -> tuple[Array, Floats]:
    """Return the spans and their extents, in which the area is the pixel count."""
    extents = np.zeros((5, len(offsets) - 1))
    filled = (offsets[1:] > offsets[:-1]).nonzero()[0]
    if len(filled):
        first = offsets.take(filled)
        length = spans[:, 1] - spans[:, 0]
        top = spans[:, 0] % height
        # A span that goes on into the next column touches both the top and the bottom.
        bottom = np.maximum.reduceat(top + length, first)
        extents[:, filled] = (
            spans[first, 0] // height,
            np.where(bottom > height, 0, np.minimum.reduceat(top, first)),
            (spans[offsets.take(filled + 1) - 1, 1] - 1) // height + 1,
            np.minimum(bottom, height),
            np.add.reduceat(length, first),
        )
    return spans, extents


def intersect(a: Shapes, i: Ints, b: Shapes, j: Ints) -> tuple[Floats, float]:
    """Return the pixels shared by `a[i]` and `b[j]`, whose envelopes meet. There is no noise."""
    area = np.zeros(len(i))
    for part, p, pair_p, q, pair_q in ragged.gathered(a, i, b, j):
        # Lay the pairs end to end on one line.
        stride = max(p.max(), q.max()) + 1
        p, (starts, stops) = p + pair_p * stride, q + pair_q * stride
        # The pixels of q before a position: those of the spans begun, less what lies past it.
        begun = starts.searchsorted(p)
        covered = np.concatenate([[0], (stops - starts).cumsum()]).take(begun)
        covered -= np.maximum(np.concatenate([[0], stops]).take(begun) - p, 0)
        area[part] = np.bincount(pair_p, covered[1] - covered[0])
    return area, 0.0
