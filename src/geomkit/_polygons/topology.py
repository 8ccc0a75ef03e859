"""Put vertices back into a simplified ring until it no longer meets itself."""

from __future__ import annotations

from itertools import count

import numpy as np

from geomkit._arrays import Array, Bools, Floats, Ints
from geomkit._polygons.orientation import side
from geomkit._polygons.simplify import as_complex, farthest
from geomkit._polygons.strips import near_pairs

# A mended edge can cross its neighbour, and that one the next, through every turn of a spiral.
# After this many rounds edges must also clear the original ring, which mends all turns at once.
_GENTLE_ROUNDS = 12


def untangled(points: Array, rows: Ints) -> Ints:
    """Return `rows`, which go once round the ring, with those added that keep it simple.

    An edge that meets another is split at its farthest vertex, until none does or it is one of
    the ring's own.
    """
    if points.dtype.kind != "f":  # they may be too large for float64, but not their differences
        points = points.astype(np.int64) - points[:1].astype(np.int64)
    points = points.astype(np.float64)
    is_distinct = (points != np.roll(points, 1, axis=0)).any(axis=1)
    ring = points[is_distinct]
    size = len(ring)
    if size < 3:
        return rows
    twice_round = np.tile(as_complex(ring), 2)
    is_kept = np.zeros(size, dtype=bool)
    is_kept[(is_distinct.cumsum() - 1)[rows]] = True
    was_kept, is_new = is_kept.copy(), is_kept.copy()

    for rounds in count():
        start = is_kept.nonzero()[0]
        stop = np.append(start[1:], start[0] + size)
        is_strict = rounds >= _GENTLE_ROUNDS
        asked = is_new[start] | is_new[stop % size] | (rounds == _GENTLE_ROUNDS)
        is_tangled = _meet_each_other(ring, start, stop % size, asked) | (len(start) < 3)
        is_shortcut = stop - start > 1
        if is_strict:
            chosen = (asked & is_shortcut & ~is_tangled).nonzero()[0]
            is_tangled[chosen] = _meet_the_ring(ring, start[chosen], stop[chosen])
        split = is_tangled & is_shortcut
        if not split.any():
            break
        restored = farthest(twice_round, start[split], stop[split], balanced=is_strict)[0]
        is_new[:] = False
        is_new[restored % size] = True
        is_kept |= is_new

    added = is_distinct.nonzero()[0][is_kept & ~was_kept]
    if not len(added):
        return rows
    rows, first = np.union1d(rows, added), rows[0]
    return np.roll(rows, -int(rows.searchsorted(first)))


def _meet_each_other(ring: Floats, start: Ints, stop: Ints, asked: Bools) -> Bools:
    """Return which edges of a closed chain meet another. Only pairs with an `asked` one count."""
    a, b = ring[start], ring[stop]
    # Neighbours share a point, and share more only if the second turns right back.
    c = np.roll(b, -1, axis=0)
    folds = (np.sign(a - b) == np.sign(c - b)).all(axis=1).nonzero()[0]
    folds = folds[_side(a[folds], b[folds], c[folds]) == 0]
    meets = np.zeros(len(a), dtype=bool)
    meets[folds] = meets[(folds + 1) % len(a)] = True

    for i, j in near_pairs(as_complex(ring)[np.column_stack([start, stop])], asked):
        apart = (i - j + 1) % len(a) > 2
        i, j = i[apart], j[apart]
        hit = _intersect(a[i], b[i], a[j], b[j])
        meets[i[hit]] = meets[j[hit]] = True
    return meets


def _meet_the_ring(ring: Floats, start: Ints, stop: Ints) -> Bools:
    """Return which shortcuts meet an edge of the ring that they neither replace nor adjoin."""
    size, own = len(ring), np.arange(len(ring))
    ends = np.column_stack([np.append(own, start), np.append(own + 1, stop) % size])
    meets = np.zeros(len(ends), dtype=bool)
    for i, j in near_pairs(as_complex(ring)[ends], np.arange(len(ends)) >= size):
        first, last = ends[j].T
        apart = (i < size) & (j >= size) & ((i - first + 1) % size > (last - first) % size + 1)
        i, j = i[apart], j[apart]
        meets[j[_intersect(*ring[ends[i].T], *ring[ends[j].T])]] = True
    return meets[size:]


def _intersect(a: Floats, b: Floats, c: Floats, d: Floats) -> Bools:
    """Return which segments ab and cd have a point in common."""
    touch = (np.minimum(a, b) <= np.maximum(c, d)) & (np.minimum(c, d) <= np.maximum(a, b))
    hit: Bools = touch[:, 0] & touch[:, 1]
    a, b, c, d = a[hit], b[hit], c[hit], d[hit]
    hit[hit] = (_side(a, b, c) * _side(a, b, d) <= 0) & (_side(c, d, a) * _side(c, d, b) <= 0)
    return hit


def _side(a: Floats, b: Floats, point: Floats) -> Floats:
    return side(a[:, 0], a[:, 1], b[:, 0], b[:, 1], point[:, 0], point[:, 1])
