"""Find the pairs that reach a GIoU or DIoU, by bounding how far apart they can be.

Shapes whose envelopes are apart have an IoU of 0, so only the penalty counts. Each bound below is
on the gap between the envelopes, and is a sum of one term for each shape. So if each envelope is
grown by its term, those of every passing pair meet.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from geomkit import _core
from geomkit._arrays import Floats, Ints, ignoring_underflow
from geomkit._checks import MAX_COORDINATE
from geomkit._core.shapes import Kind, Pairs, Shapes, Similarity
from geomkit._core.threads import collect

# Similarities have rounding of their own, so the bounds are for a floor that is this much lower.
_MARGIN = 1e-5
# Up to here, a whole matrix of similarities takes less time than finding the pairs within reach.
_FEW_CELLS = 2**16


def similar_pairs(
    a: Shapes,
    b: Shapes,
    similarity: Similarity,
    floor: float,
    key_a: Ints | None,
    key_b: Ints | None,
    *,
    setting: str = "",
) -> Pairs:
    """Return the pairs of equal key whose similarity is at least `floor`, as `_core.pairs` does."""
    if len(a) * len(b) <= _FEW_CELLS:
        table = np.zeros((len(a), len(b)))
        _core.matrix(a, b, similarity, table)
        passes = table >= floor
        if key_a is not None:
            passes &= key_a[:, None] == key_b
        i, j = passes.nonzero()
        return i, j, table[i, j]

    def within_reach() -> Iterator[tuple[Ints, Ints]]:
        grown_a, grown_b = (_grown_envelopes(side, similarity, floor) for side in (a, b))
        near = _core.meeting(grown_a, grown_b, key_a, key_b)
        flat_a, flat_b = a.area == 0, b.area == 0
        if similarity is Similarity.DIOU or floor > 0 or not (flat_a.any() and flat_b.any()):
            yield from near
            return
        for i, j in near:
            has_area = ~(flat_a[i] & flat_b[j])
            yield i[has_area], j[has_area]
        # Shapes without area have a GIoU of 0 at any distance, if they lie on one line.
        wide_a, wide_b = (_everywhere(len(flat)) * flat[:, None] for flat in (flat_a, flat_b))
        yield from _core.meeting(wide_a, wide_b, key_a, key_b)

    def passing(*_: int) -> Iterator[Pairs]:
        for i, j in within_reach():
            values = _core.aligned(a, i, b, j, similarity)
            passed = (values >= floor).nonzero()[0]
            yield i[passed], j[passed], values[passed]

    i, j, values = collect(passing, 1, None, setting)
    order = (i * len(b) + j).argsort()
    return i[order], j[order], values[order]


@ignoring_underflow
def _grown_envelopes(shapes: Shapes, similarity: Similarity, floor: float) -> Floats:
    """Return `(N, 4)` xyxy rows that overlap for each pair whose similarity is `floor` or more.

    That leaves out the GIoU of two shapes without area, which is 0 at any distance along a line.
    """
    penalty = _MARGIN - floor  # the most that shapes which are apart can afford
    if penalty >= 1:
        return _everywhere(len(shapes))
    low = shapes.xyxy[:, :2]
    high = np.maximum(shapes.xyxy[:, 2:], low)
    size = high - low
    if penalty <= 0:
        reach = 0 * size
    elif similarity is Similarity.DIOU:
        # The joint diagonal is at most the centroids' distance plus the two own diagonals.
        ratio = math.sqrt(penalty)
        reach = np.hypot(size[:, :1], size[:, 1:]) * (ratio / (1 - ratio))
    else:
        # If L is the longest vertical chord of either shape, the union is at most L times their two
        # widths. In a gap g, the envelope of both adds at least L * g to that. The hull adds the
        # tip of a triangle on that chord, at least L * g**2 / (2 * (g + widths)). Likewise in y.
        spare = penalty / (1 - penalty)  # the empty area that is allowed, in unions
        for_hull = math.sqrt(spare * (spare + 2)) if shapes.kind is Kind.QUADS else 0
        reach = size * (spare + for_hull)
    return np.hstack([np.nextafter(low - reach, -np.inf), np.nextafter(high + reach, np.inf)])


def _everywhere(count: int) -> Floats:
    """Return envelopes that overlap all others."""
    return np.tile([-MAX_COORDINATE, -MAX_COORDINATE, MAX_COORDINATE, MAX_COORDINATE], (count, 1))
