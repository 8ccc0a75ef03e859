"""Prepare shapes and measure pairs of them. The kinds differ only by their row in `METHODS`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from geomkit._arrays import Array, Bools, Floats, Ints, ignoring_underflow
from geomkit._core.reference import bitmasks, boxes, polygons, quads, runs
from geomkit._core.shapes import Divisor, Kind, Shapes

# An overlap within rounding noise of a multiple of 1 / this is that multiple. So touching gives
# exactly 0, equal exactly 1, and 3/10 or 1/3 compares as equal to that threshold.
_SIMPLE_FRACTIONS = 10_000.0 * 9 * 7
# The bound from envelopes has rounding of its own, so it must miss a floor by this share.
_MARGIN = 1e-5


class Method(NamedTuple):
    """What the backend knows about one kind of shape."""

    survey: Callable[..., tuple[Array, Floats]] | None  # None if they come with their extents
    intersect: Callable[[Shapes, Ints, Shapes, Ints], tuple[Floats, Floats | float]]
    pairs_at_once: int  # as many as `intersect` can take and stay in cache
    broadcasts: bool = False  # whether it can measure whole rows, with no gate


METHODS = {
    Kind.BOXES: Method(boxes.survey, boxes.intersect, 8192, broadcasts=True),
    Kind.QUADS: Method(quads.survey, quads.intersect, 1000),
    Kind.BITMASKS: Method(bitmasks.survey, bitmasks.intersect, 8192),
    Kind.RUNS: Method(runs.survey, runs.intersect, 8192),
    Kind.POLYGONS: Method(None, polygons.intersect, 8192),
}


@ignoring_underflow
def prepare(kind: Kind, values: Array, offsets: Ints | None = None, height: int = 0) -> Shapes:
    """Return the shapes, with their extents."""
    survey = METHODS[kind].survey
    assert survey is not None
    values, extents = survey(values) if offsets is None else survey(values, offsets, height)
    return Shapes(kind, values, extents.T, offsets)


def laid_out(shapes: Shapes) -> Shapes:
    """Return the shapes with extents that lie column by column in memory."""
    return replace(shapes, extents=np.asfortranarray(shapes.extents))


def _shares(
    shared: Floats, area_a: Floats, area_b: Floats, divisor: Divisor
) -> tuple[Floats, Floats]:
    """Return the numerator and denominator of an overlap."""
    smaller = np.minimum(area_a, area_b)
    shared = np.minimum(shared, smaller)
    if divisor is Divisor.UNION:
        return shared, area_a + area_b - shared
    return shared, smaller if divisor is Divisor.SMALLER else area_a


@ignoring_underflow
def ratio(
    shared: Floats, area_a: Floats, area_b: Floats, divisor: Divisor, noise: Floats | float
) -> Floats:
    """Return overlaps, within [0, 1], from areas."""
    shared, whole = _shares(shared, area_a, area_b, divisor)
    whole = whole + boxes.TINY  # so that it is never 0
    value = shared / whole
    simple = np.rint(value * _SIMPLE_FRACTIONS) / _SIMPLE_FRACTIONS
    return np.where(np.abs(value - simple) * whole <= noise, simple, value)


@ignoring_underflow
def measure(a: Shapes, i: Ints, b: Shapes, j: Ints, divisor: Divisor) -> Floats:
    """Return the overlap of `a[i]` with `b[j]`, whose envelopes meet."""
    method = METHODS[a.kind]
    values = np.empty(len(i))
    for start in range(0, len(i), method.pairs_at_once):
        part = slice(start, start + method.pairs_at_once)
        shared, noise = method.intersect(a, i[part], b, j[part])
        values[part] = ratio(shared, a.area.take(i[part]), b.area.take(j[part]), divisor, noise)
    return values


@ignoring_underflow
def _may_reach(a: Shapes, i: Ints, b: Shapes, j: Ints, divisor: Divisor, floor: float) -> Bools:
    """Shapes share no more than their envelopes do, so this rules out most pairs cheaply."""
    p, q = boxes.extents_of(a, i), boxes.extents_of(b, j)
    most, whole = _shares(boxes.shared_area(p, q), p[4], q[4], divisor)
    return most >= floor * (1 - _MARGIN) * whole


def reaching(
    a: Shapes, i: Ints, b: Shapes, j: Ints, divisor: Divisor, floor: float
) -> tuple[Ints, Floats]:
    """Return which of the pairs overlap by at least `floor` and more than 0, and by how much."""
    hopeful = _may_reach(a, i, b, j, divisor, floor).nonzero()[0] if floor else np.arange(len(i))
    values = measure(a, i.take(hopeful), b, j.take(hopeful), divisor)
    passed = ((values >= floor) & (values > 0)).nonzero()[0]
    return hopeful.take(passed), values.take(passed)
