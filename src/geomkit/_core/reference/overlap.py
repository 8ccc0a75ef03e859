"""Overlap as a matrix, row by row, or as sparse pairs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from geomkit._arrays import Array, Floats, Ints, batches
from geomkit._core.collect import collect
from geomkit._core.reference import boxes
from geomkit._core.reference.gate import Envelopes, Gate
from geomkit._core.reference.measure import METHODS, measure, ratio, reaching
from geomkit._core.shapes import Divisor, Pairs, Shapes

# Where whole rows can be measured, the gate stops paying once this share of pairs gets through.
_CROWDED = 0.15


def gate_between(a: Shapes, b: Shapes) -> Gate:
    """Return the gate for a matrix: for one triangle if `a is b`."""
    return Gate(Envelopes.of(a), None if a is b else Envelopes.of(b))


def matrix(a: Shapes, b: Shapes, divisor: Divisor, out: Array) -> None:
    """Write the overlaps into `out`."""
    gate = gate_between(a, b)
    with np.errstate(under="ignore"):
        if METHODS[a.kind].broadcasts and gate.work > _CROWDED * out.size:
            _fill_whole_rows(a, b, divisor, out)
        else:
            fill(a, b, gate, lambda i, j: measure(a, i, b, j, divisor), out)


def fill(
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
    for part in batches(np.full(len(a), len(b)), 2 * method.pairs_at_once):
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


def meeting(a: Shapes, b: Shapes | None) -> Iterator[tuple[Ints, Ints]]:
    """Yield batches of the pairs whose envelopes overlap."""
    return iter(Gate(Envelopes.of(a), None if b is None else Envelopes.of(b)))


def pairs(
    a: Shapes,
    b: Shapes | None,
    divisor: Divisor,
    floor: float,
    key_a: Ints | None,
    key_b: Ints | None,
) -> Pairs:
    """Return the pairs that reach `floor`, sorted."""
    gate = Gate(Envelopes.of(a, key_a), None if b is None else Envelopes.of(b, key_b))
    other = a if b is None else b
    i, j, values = collect(lambda: [overlapping(a, other, gate, divisor, floor)])
    order = (i * len(other) + j).argsort()
    return i.take(order), j.take(order), values.take(order)


def overlapping(
    a: Shapes, b: Shapes, gate: Iterable[tuple[Ints, Ints]], divisor: Divisor, floor: float
) -> Iterator[Pairs]:
    """Yield those of the gate's pairs that reach `floor`."""
    for i, j in gate:
        passed, values = reaching(a, i, b, j, divisor, floor)
        yield i.take(passed), j.take(passed), values
