"""Measure overlap: of given pairs, as a matrix, or as sparse pairs.

The gate is the broad phase, and a kind's `intersect` the narrow phase.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import isqrt

import numpy as np

from geomkit._arrays import Array, Bools, Floats, Ints, batches, ignoring_underflow
from geomkit._core.edges import need_windows
from geomkit._core.reference import boxes, masks, polygons
from geomkit._core.shapes import Divisor, Kind, Measure, Pairs, Shapes, Similarity
from geomkit._core.threads import collect

# The bound from envelopes has rounding of its own, so it must miss a floor by this share.
_MARGIN = 1e-5
# The entries of a node of the gate.
_FANOUT = 16
# The temporaries of this many pairs stay in cache. It affects speed, never a result.
_PAIRS_AT_ONCE = 2048

# Each returns the area that `a[i]` and `b[j]` share, and a bound on its rounding.
_INTERSECT: dict[Kind, Callable[[Shapes, Ints, Shapes, Ints], tuple[Floats, Floats | float]]] = {
    Kind.BOXES: boxes.intersect_boxes,
    Kind.QUADS: boxes.intersect_quads,
    Kind.BITMASKS: masks.intersect_bitmasks,
    Kind.RUNS: masks.intersect_runs,
    Kind.POLYGONS: polygons.intersect_polygons,
}


@ignoring_underflow
def prepare(
    kind: Kind, values: Array, offsets: Ints | None = None, height: int | Ints = 0
) -> Shapes:
    """Return `values`, shaped as `kind` says but of any real dtype, ready to be measured.

    Runs also need their `offsets` and the `height` of their canvas, or of each one's. Polygons
    come from `make_valid`.
    """
    if kind is Kind.RUNS:
        assert offsets is not None
        return Shapes(kind, values, masks.run_extents(values, offsets, height), offsets)
    if kind is Kind.BITMASKS:
        return Shapes(kind, values, masks.bitmask_extents(values))
    values = np.ascontiguousarray(values, np.float64)
    if kind is Kind.BOXES:
        return Shapes(kind, values, boxes.box_extents(values))
    values = boxes.untangled(values)
    return Shapes(kind, values, boxes.quad_extents(values))


class Gate:
    """Finds the envelopes that more than touch, with a packed R-tree. The key is a third axis.

    The leaves are in Sort-Tile-Recursive order (Leutenegger et al., 1997). An entry holds its low
    ends and its negated high ends, so that one comparison tests all six.
    """

    def __init__(self, shapes: Shapes, key: Ints | None) -> None:
        key = np.zeros(len(shapes), np.int64) if key is None else key
        rows = (shapes.area > 0).nonzero()[0]
        left, top, right, bottom, _ = shapes.extents.T
        rows = rows[np.lexsort([(left + right)[rows], key[rows]])]
        tile = np.arange(len(rows)) // (_FANOUT * isqrt(len(rows) // _FANOUT + 1))
        self._rows = rows = rows[np.lexsort([(top + bottom)[rows], key[rows], tile])]
        entries = np.array([left, top, key, -right, -bottom, -1.0 - key])[:, rows]
        self._levels: list[Floats] = []  # from the leaves up, each (6, node, entry)
        while not self._levels or entries.shape[1] > 1:
            nodes = np.full((6, entries.shape[1] // _FANOUT + 1, _FANOUT), np.inf)
            nodes.reshape(6, -1)[:, : entries.shape[1]] = entries
            self._levels.append(nodes)
            entries = nodes.min(axis=2)

    def find(self, shapes: Shapes, key: Ints | None, rows: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Yield batches of pairs: one of these `rows` of `shapes`, and a row that it meets."""
        rows = rows[shapes.area[rows] > 0]
        left, top, right, bottom, _ = shapes.extents[rows].T
        own = np.zeros(len(rows)) if key is None else key[rows]
        probes = np.array([right, bottom, own + 1.0, -left, -top, -1.0 * own])

        def descend(level: int, probe: Ints, node: Ints) -> Iterator[tuple[Ints, Ints]]:
            for part in _in_turn(len(probe)):
                entries = self._levels[level].take(node[part], axis=1)
                pair, entry = np.nonzero((entries < probes[:, probe[part], None]).all(axis=0))
                found, child = probe[part][pair], node[part][pair] * _FANOUT + entry
                if level:
                    yield from descend(level - 1, found, child)
                else:
                    yield rows[found], self._rows[child]

        return descend(len(self._levels) - 1, np.arange(len(rows)), np.zeros_like(rows))


def _in_turn(pairs: int) -> Iterator[slice]:
    return (slice(start, start + _PAIRS_AT_ONCE) for start in range(0, pairs, _PAIRS_AT_ONCE))


def meeting(
    a: Shapes, b: Shapes | None, key_a: Ints | None, key_b: Ints | None
) -> Iterator[tuple[Ints, Ints]]:
    """Yield batches of the pairs of equal key whose envelopes meet; with no `b`, within `a`."""
    gate = Gate(a, key_a) if b is None else Gate(b, key_b)
    for i, j in gate.find(a, key_a, np.arange(len(a), dtype=np.int64)):
        if b is None:
            i, j = i[i < j], j[i < j]
        if len(i):
            yield i, j


@ignoring_underflow
def measure(a: Shapes, i: Ints, b: Shapes, j: Ints, divisor: Divisor) -> Floats:
    """Return the overlap of `a[i]` with `b[j]`, whose envelopes meet; NaN if they need windows."""
    values, todo = np.full(len(i), np.nan), np.arange(len(i))
    if a.rings is not None or b.rings is not None:
        todo = todo[~np.logical_or(*need_windows(a, i, b, j))]
    for part in _in_turn(len(todo)):
        rows, others = i[todo[part]], j[todo[part]]
        shared, noise = _INTERSECT[a.kind](a, rows, b, others)
        values[todo[part]] = boxes.ratio(shared, a.area[rows], b.area[others], divisor, noise)
    return values


@ignoring_underflow
def may_reach(a: Shapes, i: Ints, b: Shapes, j: Ints, divisor: Divisor, floor: float) -> Bools:
    """Shapes share no more than their envelopes do, so this rules out most pairs cheaply."""
    p, q = a.extents[i].T, b.extents[j].T
    most, whole = boxes.shares(boxes.shared_area(p, q), p[4], q[4], divisor)
    return most >= floor * (1 - _MARGIN) * whole


@ignoring_underflow
def matrix(a: Shapes, b: Shapes, what: Measure, out: Array) -> bool:
    """Write the overlaps or similarities into `out`, and return whether any is left as NaN."""
    if isinstance(what, Similarity):
        if a.kind is Kind.QUADS:
            matrix(a, b, Divisor.UNION, out)
        p, q = (boxes.figures(side, np.arange(len(side))) for side in (a, b))
        for rows in batches(np.full(len(a), len(b), np.int64), _PAIRS_AT_ONCE):
            out[rows] = boxes.similarities(out[rows], p[:, rows, None], q[:, None], a.kind, what)
        return False
    is_open = False
    for i, j in meeting(a, None if a is b else b, None, None):
        out[i, j] = values = measure(a, i, b, j, what)
        is_open |= bool(np.isnan(values).any())
        if a is b:
            out[j, i] = values
    if a is b:
        np.fill_diagonal(out, np.sign(a.area))
    return is_open


@ignoring_underflow
def aligned(a: Shapes, i: Ints, b: Shapes, j: Ints, what: Measure) -> Floats:
    """Return the overlap or similarity of `a[i]` with `b[j]`; NaN if they need windows."""
    values, divisor = np.zeros(len(i)), what if isinstance(what, Divisor) else Divisor.UNION
    for part in _in_turn(len(i)):
        meet = boxes.can_overlap(a.extents[i[part]].T, b.extents[j[part]].T)
        values[part][meet] = measure(a, i[part][meet], b, j[part][meet], divisor)
        if isinstance(what, Similarity):
            p, q = boxes.figures(a, i[part]), boxes.figures(b, j[part])
            values[part] = boxes.similarities(values[part], p, q, a.kind, what)
    return values


def pairs(
    a: Shapes,
    b: Shapes | None,
    divisor: Divisor,
    floor: float,
    key_a: Ints | None,
    key_b: Ints | None,
    most: int | None,
    setting: str,
) -> Pairs:
    """Return, sorted, the pairs that reach `floor`, and with NaN those that need windows."""
    other = a if b is None else b

    def search(*_: int) -> Iterator[Pairs]:
        for i, j in meeting(a, b, key_a, key_b):
            hopeful = may_reach(a, i, other, j, divisor, floor)
            i, j = i[hopeful], j[hopeful]
            values = measure(a, i, other, j, divisor)
            fails = (values < floor) | (values == 0)
            yield i[~fails], j[~fails], values[~fails]

    i, j, values = collect(search, 1, most, setting)
    order = (i * len(other) + j).argsort()
    return i[order], j[order], values[order]
