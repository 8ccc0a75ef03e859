"""From intersections to overlaps, and the rules that compare an overlap with a threshold."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from geomkit._clip import TINY
from geomkit._pairs import collect
from geomkit._ranges import short_buffers
from geomkit._shapes import Boxes, Quads, Shapes
from geomkit._types import Array, Bools, Floats, Ints
from geomkit.options import OverlapMetric

# An overlap within rounding noise of a multiple of 1 / this is that multiple. So touching gives
# exactly 0, equal exactly 1, and 3/10 or 1/3 compares as equal to that threshold.
_SIMPLE_FRACTIONS = np.array(10_000.0 * 9 * 7)
# Below this many pairs, ruling some out and tuning NumPy cost more than they save.
_SCREEN_FROM = 300

Rule = Callable[[Array, float], Bools]


def exceeds(overlap: Array, threshold: float) -> Bools:
    """The rule for suppressing."""
    return overlap > threshold


def reaches(overlap: Array, threshold: float) -> Bools:
    """The rule for merging and matching. Shapes that are apart or only touch never pass."""
    return overlap >= threshold if threshold > 0 else overlap > 0


def reaches_in_float32(overlap: Array, threshold: float) -> Bools:
    """`reaches` after rounding both sides, as supervision matches."""
    return reaches(overlap.astype(np.float32), float(np.float32(threshold)))


def ratio(
    shared: Floats,
    area_a: Floats,
    area_b: Floats,
    metric: OverlapMetric,
    noise: Floats | None = None,
) -> Floats:
    """Return IoU or IoS, within [0, 1], from areas."""
    whole = np.minimum(area_a, area_b)
    shared = np.minimum(shared, whole)
    if metric is OverlapMetric.IOU:
        whole = area_a + area_b - shared
    whole += TINY  # changes nothing but a 0
    value: Floats = shared / whole
    if noise is not None:
        simple = np.rint(value * _SIMPLE_FRACTIONS) / _SIMPLE_FRACTIONS
        np.putmask(value, np.abs(value - simple) * whole <= noise, simple)
    return value


def measure(
    a: Shapes, i: Ints, b: Shapes, j: Ints, metric: OverlapMetric, floor: float = 0.0
) -> Floats:
    """Return the overlap of `a[i]` with `b[j]`. One that is below `floor` may come back as 0."""
    if not len(i):
        return np.empty(0)
    if len(i) < _SCREEN_FROM:
        return _measure_chunk(a, i, b, j, metric)
    values = np.zeros(len(i))
    with short_buffers():
        hopeful = screen(a, i, b, j, metric, floor)
        for part in _even_parts(len(hopeful), a.pairs_per_chunk):
            at = hopeful[part]
            values[at] = _measure_chunk(a, i.take(at), b, j.take(at), metric)
    return values


def screen(a: Shapes, i: Ints, b: Shapes, j: Ints, metric: OverlapMetric, floor: float) -> Ints:
    """Return the pairs that a test much cheaper than measuring does not rule out."""
    if floor > 0 and not isinstance(a, Boxes):
        # Shapes share no more than their envelopes do. The margin covers float32 comparisons.
        most = ratio(a.shared_envelope_area(i, b, j), a.area.take(i), b.area.take(j), metric)
        return (most >= floor * (1 - 1e-5)).nonzero()[0]
    if isinstance(a, Quads) and isinstance(b, Quads):
        return a.may_meet(i, b, j).nonzero()[0]
    return np.arange(len(i))


def _measure_chunk(a: Shapes, i: Ints, b: Shapes, j: Ints, metric: OverlapMetric) -> Floats:
    shared, noise = a.intersection(i, b, j)
    return ratio(shared, a.area.take(i), b.area.take(j), metric, noise)


def _even_parts(total: int, most: int) -> Iterator[slice]:
    size = math.ceil(total / math.ceil(total / most)) if total else 1
    return (slice(start, start + size) for start in range(0, total, size))


def overlapping(
    a: Shapes,
    b: Shapes,
    pairs: Iterable[tuple[Ints, Ints]],
    metric: OverlapMetric,
    threshold: float,
    rule: Rule,
) -> tuple[Ints, Ints, Floats]:
    """Return `(i, j, overlap)` for those of the gate's pairs that pass `rule`, unsorted."""

    def measured() -> Iterator[tuple[Array, ...]]:
        for i, j in pairs:
            values = measure(a, i, b, j, metric, threshold)
            kept = rule(values, threshold).nonzero()[0]
            yield i.take(kept), j.take(kept), values.take(kept)

    i, j, values = collect(measured(), [np.int64, np.int64, np.float64])
    return i, j, values
