"""Measure overlap: of given pairs, as a matrix, or as sparse pairs.

The gate is the broad phase, and a kind's `intersect` the narrow phase. Kinds of shape differ only
by their row in `METHODS`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from geomkit import _core
from geomkit._arrays import Array, Bools, Floats, Ints, batches, ignoring_underflow
from geomkit._core.reference import boxes, clip, masks, polygons
from geomkit._core.reference.gate import Envelopes, Gate
from geomkit._core.shapes import Divisor, Kind, Pairs, Shapes
from geomkit._core.threads import collect

# An overlap within rounding noise of a multiple of 1 / this is that multiple. So touching gives
# exactly 0, equal exactly 1, and 3/10 or 1/3 compares as equal to that threshold.
_SIMPLE_FRACTIONS = 10_000.0 * 9 * 7
# The bound from envelopes has rounding of its own, so it must miss a floor by this share.
_MARGIN = 1e-5
# Where whole rows can be measured, the gate stops paying once this share of pairs gets through.
_CROWDED = 0.15
# OpenCV multiplies coordinates in float32, which overflows from about 1e19.
_LARGEST_FOR_OPENCV = 1e15


class Method(NamedTuple):
    """What the backend knows about one kind of shape."""

    find_extents: Callable[..., tuple[Array, Floats]] | None  # None if they come with them
    intersect: Callable[[Shapes, Ints, Shapes, Ints], tuple[Floats, Floats | float]]
    pairs_at_once: int  # as many as `intersect` can take and stay in cache
    broadcasts: bool = False  # whether it can measure whole rows, with no gate


METHODS = {
    Kind.BOXES: Method(boxes.box_extents, boxes.intersect_boxes, 8192, broadcasts=True),
    Kind.QUADS: Method(boxes.quad_extents, boxes.intersect_quads, 1000),
    Kind.BITMASKS: Method(masks.bitmask_extents, masks.intersect_bitmasks, 8192),
    Kind.RUNS: Method(masks.run_extents, masks.intersect_runs, 8192),
    Kind.POLYGONS: Method(None, polygons.intersect_polygons, 8192),
}


@ignoring_underflow
def prepare(
    kind: Kind, values: Array, offsets: Ints | None = None, height: int | Ints = 0
) -> Shapes:
    """Return the shapes, with their extents."""
    find_extents = METHODS[kind].find_extents
    assert find_extents is not None
    values, extents = (
        find_extents(values) if offsets is None else find_extents(values, offsets, height)
    )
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


def simple_fraction_near(value: Floats) -> Floats:
    """Return the nearest of the fractions that results snap to."""
    return np.asarray(np.rint(value * _SIMPLE_FRACTIONS) / _SIMPLE_FRACTIONS)


@ignoring_underflow
def ratio(
    shared: Floats, area_a: Floats, area_b: Floats, divisor: Divisor, noise: Floats | float
) -> Floats:
    """Return overlaps, within [0, 1], from areas."""
    shared, whole = _shares(shared, area_a, area_b, divisor)
    whole = whole + boxes.TINY  # so that it is never 0
    value = shared / whole
    simple = simple_fraction_near(value)
    return np.where(np.abs(value - simple) * whole <= noise, simple, value)


@ignoring_underflow
def measure(a: Shapes, i: Ints, b: Shapes, j: Ints, divisor: Divisor) -> Floats:
    """Return the overlap of `a[i]` with `b[j]`, whose envelopes meet."""
    if a.rings is not None or b.rings is not None:
        return _measure_polygons(a, i, b, j, divisor)
    method = METHODS[a.kind]
    values = np.empty(len(i))
    for start in range(0, len(i), method.pairs_at_once):
        part = slice(start, start + method.pairs_at_once)
        shared, noise = method.intersect(a, i[part], b, j[part])
        values[part] = ratio(shared, a.area.take(i[part]), b.area.take(j[part]), divisor, noise)
    return values


def _measure_polygons(a: Shapes, i: Ints, b: Shapes, j: Ints, divisor: Divisor) -> Floats:
    """Measure in windows the pairs that need it, and leave the others to the backend in use."""
    values, (in_a, in_b) = np.empty(len(i)), clip.choose_hosts(a, i, b, j)
    plain = ~(in_a | in_b)
    bare_a, bare_b = replace(a, rings=None), replace(b, rings=None)
    values[plain] = _core.aligned(bare_a, i[plain], bare_b, j[plain], divisor)
    for chosen, host, rows, other, partners in ((in_a, a, i, b, j), (in_b, b, j, a, i)):
        if chosen.any():
            shared, noise = clip.intersect(host, rows[chosen], other, partners[chosen])
            values[chosen] = ratio(shared, a.area[i[chosen]], b.area[j[chosen]], divisor, noise)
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


def _gate_between(a: Shapes, b: Shapes) -> Gate:
    """Return the gate for a matrix: for one triangle if `a is b`."""
    return Gate(Envelopes.of(a), None if a is b else Envelopes.of(b))


def matrix(a: Shapes, b: Shapes, divisor: Divisor, out: Array) -> None:
    """Write the overlaps into `out`."""
    gate = _gate_between(a, b)
    with np.errstate(under="ignore"):
        if METHODS[a.kind].broadcasts and gate.work > _CROWDED * out.size:
            _fill_whole_rows(a, b, divisor, out)
        else:
            _fill(a, b, gate, lambda i, j: measure(a, i, b, j, divisor), out)


def _fill(
    a: Shapes, b: Shapes, gate: Gate, overlaps: Callable[[Ints, Ints], Floats], out: Array
) -> None:
    """Write the `overlaps` of the pairs that pass the gate into `out`."""
    for i, j in gate:
        out[i, j] = values = overlaps(i, j)
        if a is b:
            out[j, i] = values
    if a is b:
        np.fill_diagonal(out, np.sign(a.area))


def _fill_whole_rows(a: Shapes, b: Shapes, divisor: Divisor, out: Array) -> None:
    method, rows, columns = METHODS[a.kind], np.arange(len(a))[:, None], np.arange(len(b))[None]
    for part in batches(np.full(len(a), len(b), dtype=np.int64), 2 * method.pairs_at_once):
        shared, noise = method.intersect(a, rows[part], b, columns)
        values = ratio(shared, a.area[part, None], b.area, divisor, noise)
        np.copyto(out[part], values, where=b.area > 0)
    if a is b:
        np.fill_diagonal(out, np.sign(a.area))


def aligned(a: Shapes, i: Ints, b: Shapes, j: Ints, divisor: Divisor) -> Floats:
    """Return the overlap of `a[i]` with `b[j]`."""
    values = np.zeros(len(i))
    for part in batches(np.ones(len(i), np.int64)):
        p, q = boxes.extents_of(a, i[part]), boxes.extents_of(b, j[part])
        low, high = boxes.shared_envelope(p, q)
        meet = (low[0] < high[0]) & (low[1] < high[1]) & (p[4] > 0) & (q[4] > 0)
        values[part][meet] = measure(a, i[part][meet], b, j[part][meet], divisor)
    return values


def meeting(
    a: Shapes, b: Shapes | None, key_a: Ints | None, key_b: Ints | None
) -> Iterator[tuple[Ints, Ints]]:
    """Yield batches of the pairs whose envelopes overlap."""
    return iter(Gate(Envelopes.of(a, key_a), None if b is None else Envelopes.of(b, key_b)))


def pairs(
    a: Shapes,
    b: Shapes | None,
    divisor: Divisor,
    floor: float,
    key_a: Ints | None,
    key_b: Ints | None,
    most: int | None,
) -> Pairs:
    """Return the pairs that reach `floor`, sorted."""
    gate = Gate(Envelopes.of(a, key_a), None if b is None else Envelopes.of(b, key_b))
    other = a if b is None else b
    columns = list(collect(lambda: [overlapping(a, other, gate, divisor, floor)], most))
    order = (columns[0] * len(other) + columns[1]).argsort()
    i, j, values = (columns.pop(0).take(order) for _ in range(3))  # each is freed in turn
    return i, j, values


def overlapping(
    a: Shapes, b: Shapes, gate: Iterable[tuple[Ints, Ints]], divisor: Divisor, floor: float
) -> Iterator[Pairs]:
    """Yield those of the gate's pairs that reach `floor`."""
    for i, j in gate:
        passed, values = reaching(a, i, b, j, divisor, floor)
        yield i.take(passed), j.take(passed), values


def opencv_matrix(a: Shapes, b: Shapes, divisor: Divisor, out: Floats) -> None:
    """As `matrix`, for quads, by `cv2.intersectConvexConvex` in float32 wherever that is safe."""
    import cv2

    (corners_a, safe_a), (corners_b, safe_b) = _in_float32(a), _in_float32(b)

    def overlaps(i: Ints, j: Ints) -> Floats:
        values, safe = np.zeros(len(i)), safe_a[i] & safe_b[j]
        values[~safe] = measure(a, i[~safe], b, j[~safe], divisor)
        i, j = i[safe], j[safe]
        pairs = zip(corners_a[i], corners_b[j], strict=True)
        shared = np.array([max(0.0, cv2.intersectConvexConvex(p, q)[0]) for p, q in pairs])
        values[safe] = ratio(shared, a.area[i], b.area[j], divisor, noise=0.0)
        return values

    _fill(a, b, _gate_between(a, b), overlaps, out)


def _in_float32(shapes: Shapes) -> tuple[Array, Bools]:
    """Return the corners, and which are safe: some versions corrupt memory on any others."""
    corners = shapes.values.clip(-_LARGEST_FOR_OPENCV, _LARGEST_FOR_OPENCV).astype(np.float32)
    is_strictly_convex = np.abs(np.sign(boxes.turns(corners)).sum(axis=0)) == 4
    return corners, is_strictly_convex & (np.abs(shapes.xyxy).max(axis=1) < _LARGEST_FOR_OPENCV)
