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
# An edge with this many partners is taken alone against a slice, which spares gathering them.
_MANY_PARTNERS = 1024


def intersect_polygons(a: Shapes, i: Ints, b: Shapes, j: Ints) -> tuple[Floats, Floats]:
    """Return the area shared by `a[i]` and `b[j]`, whose envelopes meet, and its noise."""
    around_p, around_q = boxes.extents_of(a, i), boxes.extents_of(b, j)
    low, high = boxes.shared_envelope(around_p, around_q)
    height = (around_p[3] - around_p[1]) + (around_q[3] - around_q[1])
    x_scale, y_scale = _STEPS / (high[0] - low[0] + _THINNEST), _STEPS / (height + _THINNEST)
    drop = around_p[1] - around_q[1]

    total, widths = np.zeros((2, len(i)), dtype=np.int64)
    # Within one shape, two edges give the same term either way round, and one alone only width.
    is_self = a is b and np.array_equal(i, j)
    for part, p, pair_p, q, pair_q in gathered(a, i, b, j):
        pair_p, pair_q = pair_p + part.start, pair_q + part.start
        found = _one_way(p, pair_p) if is_self else _overlapping_in_x(p, pair_p, q, pair_q)
        for pair, first, second in found:
            width, doubled_gap = _between(first, second, drop.take(pair))
            width *= x_scale.take(pair)
            term = (doubled_gap * y_scale.take(pair) * width + 0.5).astype(np.int64)
            _add(total, pair, np.where(first[4] == second[4], -term, term))
            _add(widths, pair, width.astype(np.int64))
        if is_self:
            total[part] *= 2
            widths[part] *= 2
            _add(widths, pair_p, ((p[1] - p[0]) * x_scale.take(pair_p)).astype(np.int64))
    # Parts that lie far apart have little width, but their terms are rounded like any others.
    noise = np.maximum(widths, _STEPS) / x_scale * height * boxes.NOISE
    return np.maximum(total, 0) * 0.25 / x_scale / y_scale, noise


def _add(totals: Ints, pair: Ints, terms: Ints) -> None:
    np.add.at(totals, pair, terms.sum() if len(pair) == 1 else terms)


def _one_way(edges: Floats, pair: Ints) -> Iterator[tuple[Ints, Floats, Floats]]:
    """As `_overlapping_in_x` for shapes with themselves, but each edge meets only later ones."""
    left, right = pair + 1j * edges[:2]
    return _within(pair, edges, edges, np.arange(1, len(pair) + 1), left.searchsorted(right))


def _overlapping_in_x(
    p: Floats, pair_p: Ints, q: Floats, pair_q: Ints
) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Yield the edges that share an x range, after their pair: one begins within the other."""
    # Complex numbers sort by their real part first, so one search serves all pairs.
    ends_p, ends_q = pair_p + 1j * p[:2], pair_q + 1j * q[:2]
    yield from _within(pair_p, p, q, *ends_q[0].searchsorted(ends_p))
    later = ends_p[0].searchsorted(ends_q[0], side="right")
    for pair, f, e in _within(pair_q, q, p, later, ends_p[0].searchsorted(ends_q[1])):
        yield pair, e, f


def _within(
    pair: Ints, edges: Floats, partners: Floats, first: Array, end: Array
) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Yield batches of each edge's pair, the edge, and its partners from `first` to `end`."""
    count = end - first
    for row in (count >= _MANY_PARTNERS).nonzero()[0].tolist():
        yield pair[row : row + 1], edges[:, row], partners[:, first[row] : end[row]]
        count[row] = 0
    for part in batches(count):
        rows = np.arange(part.start, part.stop).repeat(count[part])
        others = expand(first[part], count[part])
        yield pair.take(rows), edges.take(rows, axis=1), partners.take(others, axis=1)


def _between(e: Floats, f: Floats, drop: Floats) -> tuple[Floats, Floats]:
    """Return the width that two edges share, and twice their mean distance along it."""
    start = np.maximum(e[0], f[0])
    width = np.minimum(e[1], f[1]) - start
    swing = (e[3] * width - f[3] * width) * 0.5
    gap = np.abs(drop + (e[2] - f[2]) + (e[3] * (start - e[0]) - f[3] * (start - f[0])) + swing)
    reach = np.maximum(np.abs(swing), gap) + boxes.TINY
    return width, gap * (gap / reach) + reach
