"""The intersection of any polygons, by the trapezoid formula for pairs of edges in `boxes.py`.

`../edges.py` describes the edges. Only those whose x ranges overlap contribute to the sum, and a
sweep from left to right finds them.

The terms are rounded to integers before they are added. So the sum is exact whatever its order or
length, and `native/polygons.c` gets the same bits.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from geomkit._arrays import Array, Floats, Ints, batches, expand
from geomkit._core.reference import boxes
from geomkit._core.shapes import Shapes, gathered

# Widths and heights are counted in this many steps of the whole, so a term fits 59 bits.
_STEPS = 2.0**29
# Keeps that scale finite for the thinnest sliver.
_THINNEST = 1e-290


def intersect_polygons(a: Shapes, i: Ints, b: Shapes, j: Ints) -> tuple[Floats, Floats]:
    """Return the area shared by `a[i]` and `b[j]`, whose envelopes meet, and its noise."""
    around_p, around_q = boxes.extents_of(a, i), boxes.extents_of(b, j)
    low, high = boxes.shared_envelope(around_p, around_q)
    height = (around_p[3] - around_p[1]) + (around_q[3] - around_q[1])
    x_scale, y_scale = _STEPS / (high[0] - low[0] + _THINNEST), _STEPS / (height + _THINNEST)
    drop = around_p[1] - around_q[1]

    total, widths = np.zeros((2, len(i)), dtype=np.int64)
    for part, p, pair_p, q, pair_q in gathered(a, i, b, j):
        for e, f in _overlapping_in_x(p, pair_p, q, pair_q):
            pair = pair_p.take(e) + part.start
            first, second = p.take(e, axis=1), q.take(f, axis=1)
            width, doubled_gap = _between(first, second, drop.take(pair))
            width *= x_scale.take(pair)
            term = (doubled_gap * y_scale.take(pair) * width + 0.5).astype(np.int64)
            np.add.at(total, pair, np.where(first[4] == second[4], -term, term))
            np.add.at(widths, pair, width.astype(np.int64))
    # Parts that lie far apart have little width, but their terms are rounded like any others.
    noise = np.maximum(widths, _STEPS) / x_scale * height * boxes.NOISE
    return np.maximum(total, 0) * 0.25 / x_scale / y_scale, noise


def _overlapping_in_x(
    p: Floats, pair_p: Ints, q: Floats, pair_q: Ints
) -> Iterator[tuple[Ints, Ints]]:
    """Yield the edges that share an x range: one of them begins within the other."""
    # Complex numbers sort by their real part first, so one search serves all pairs.
    ends_p, ends_q = pair_p + 1j * p[:2], pair_q + 1j * q[:2]
    yield from _within(ends_q[0].searchsorted(ends_p[0]), ends_q[0].searchsorted(ends_p[1]))
    later = ends_p[0].searchsorted(ends_q[0], side="right")
    yield from ((e, f) for f, e in _within(later, ends_p[0].searchsorted(ends_q[1])))


def _within(first: Array, end: Array) -> Iterator[tuple[Ints, Ints]]:
    count = end - first
    for part in batches(count):
        yield np.arange(part.start, part.stop).repeat(count[part]), expand(first[part], count[part])


def _between(e: Floats, f: Floats, drop: Floats) -> tuple[Floats, Floats]:
    """Return the width that two edges share, and twice their mean distance along it."""
    start = np.maximum(e[0], f[0])
    width = np.minimum(e[1], f[1]) - start
    swing = (e[3] * width - f[3] * width) * 0.5
    gap = np.abs(drop + (e[2] - f[2]) + (e[3] * (start - e[0]) - f[3] * (start - f[0])) + swing)
    reach = np.maximum(np.abs(swing), gap) + boxes.TINY
    return width, gap * (gap / reach) + reach
