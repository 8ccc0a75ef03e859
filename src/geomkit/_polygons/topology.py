"""How rings lie to each other: which edges meet, and which ring is inside which.

Edges that may meet are found with a tree of slanted rectangles, after the strip tree (Ballard,
1981). Upright envelopes would not do: those of long spikes side by side nearly all overlap.
Containment is decided by ray casting.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from geomkit import _core
from geomkit._arrays import (
    BATCH_SIZE,
    Array,
    Bools,
    Floats,
    Ints,
    batches,
    expand,
    first_positions,
    lengths_of,
    offsets_of,
    run_starts,
)
from geomkit._core.edges import envelopes, following, side
from geomkit._polygons.pack import signed_areas

# The search starts from all pairs of this many nodes, as a level above them costs more in calls.
_TOP_NODES = 32
# More than rounding can move a side of a rectangle within the unit circle.
_MARGIN = 2.0**-44
# A point counts as on an edge within this share of the ring's size.
_ON_EDGE = 1e-9
# Halving the probes costs about as much as this many comparisons for each probe and edge.
_PAIRS_AN_ITEM = 4


def as_complex(points: Array) -> Array:
    """Return points as `x + iy`, from the first of them and scaled to fit the unit circle."""
    ring: Array = points[:, 0].astype(np.float64) + 1j * points[:, 1].astype(np.float64)
    ring -= ring[0]
    ring /= np.abs(ring).max() or 1.0
    return ring


def meet_each_other(ring: Floats, start: Ints, stop: Ints, asked: Bools) -> Bools:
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


def meet_the_ring(ring: Floats, start: Ints, stop: Ints) -> Bools:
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


def near_pairs(ends: Array, asked: Bools) -> Iterator[tuple[Ints, Ints]]:
    """Yield bounded batches of `i < j`, among them each pair that meets and has an `asked` edge.

    `ends` is `(N, 2)`: each edge's two points as complex numbers within the unit circle.
    """
    size = 1 << (len(ends) - 1).bit_length()
    rows: Ints = np.arange(size, dtype=np.int64) * len(ends) // size  # some twice, to fill a level
    ends = np.asfortranarray(ends)
    strips: list[Array] = []  # for each level, from the edges up
    for depth in range(size.bit_length()):
        rows = rows.reshape(1 << depth, -1)
        if len(rows) == size or size > _TOP_NODES:
            level_strips, rows = _wrap_and_halve(ends, rows)
            strips.insert(0, level_strips)
    rows = rows.ravel()
    flags = [asked[rows]]
    while len(flags[-1]) > _TOP_NODES:
        flags.append(flags[-1][::2] | flags[-1][1::2])

    pending = [(len(flags) - 1, np.array(np.triu_indices(len(flags[-1]))))]
    while pending:
        level, pairs = pending.pop()
        pairs = pairs.compress(flags[level].take(pairs).any(axis=0), axis=1)
        pairs = pairs.compress(_overlap(*strips[level].take(pairs, axis=1)), axis=1)
        if level:
            pending += [(level - 1, batch) for batch in child_pairs(pairs)]
        else:
            i, j = rows.take(pairs)
            yield np.minimum(i, j)[i != j], np.maximum(i, j)[i != j]


def child_pairs(pairs: Ints) -> list[Ints]:
    """Return batches of the pairs below `(2, N)` pairs of nodes, the first not after the second.

    Node k has the nodes 2 k and 2 k + 1 of the level below.
    """
    pairs = np.hstack([2 * pairs + [[first], [second]] for first in (0, 1) for second in (0, 1)])
    pairs = pairs.compress(pairs[0] <= pairs[1], axis=1)
    return [pairs[:, start : start + BATCH_SIZE] for start in range(0, pairs.shape[1], BATCH_SIZE)]


def _wrap_and_halve(ends: Array, rows: Ints) -> tuple[Array, Ints]:
    """Return the centre, unit axis and half size of each node's strip, and its `rows` in halves."""
    count = rows.shape[1]
    # NumPy reduces quickly only along a long axis in memory.
    points = (
        ends.T.take(rows.T, axis=1)
        if len(rows) > count
        else ends.T.take(rows, axis=1).swapaxes(1, 2)
    )
    mean = points.mean(axis=(0, 1))
    local = points - mean  # (2, count, nodes)
    doubled = (local * local).sum(axis=(0, 1))
    axis = np.exp(0.5j * np.angle(doubled))
    local *= axis.conj()

    lows, highs, shares = [], [], []
    for values in (local.real, local.imag):
        lows.append(values.min(axis=(0, 1)) - _MARGIN)
        highs.append(values.max(axis=(0, 1)) + _MARGIN)
        shares.append(
            (np.abs(values[0] - values[1]).mean(axis=0) + 2 * _MARGIN) / (highs[-1] - lows[-1])
        )
    if count > 2:  # The halves overlap least along the side of which an edge spans the least.
        middles = local[0] + local[1]
        places = np.where(shares[0] <= shares[1], middles.real, middles.imag).T
        rows = np.take_along_axis(rows, places.argpartition(count // 2, axis=1), axis=1)
    low, high = lows[0] + 1j * lows[1], highs[0] + 1j * highs[1]
    return np.array([mean + (low + high) / 2 * axis, axis, (high - low) / 2]), rows


def _overlap(centre: Array, axis: Array, half: Array) -> Bools:
    """Return which `(2, N)` pairs of rectangles no side of either separates."""
    turn = axis[0] * axis[1].conj()
    cos, sin = np.abs(turn.real), np.abs(turn.imag)
    offset, other = (centre[1] - centre[0]) * axis.conj(), half[::-1]
    near = np.abs(offset.real) <= half.real + other.real * cos + other.imag * sin
    near &= np.abs(offset.imag) <= half.imag + other.real * sin + other.imag * cos
    both: Bools = near[0] & near[1]
    return both


def to_reverse(rings: list[Floats]) -> Ints:
    """Return which rings to reverse, so that parts wind alike and their holes the other way."""
    points, lengths = np.concatenate(rings), lengths_of(rings)
    areas, starts = signed_areas(points, lengths), offsets_of(lengths)
    size, after = np.abs(areas), points[following(starts)]
    # Grown by the least step, so that touching counts.
    xyxy = np.nextafter(envelopes(points, starts), [-np.inf, -np.inf, np.inf, np.inf])
    low, high = xyxy[:, :2], xyxy[:, 2:]
    margins = _ON_EDGE * (high - low).max(axis=1)
    is_hole = np.zeros(len(rings), dtype=bool)
    for i, j in _core.meeting(xyxy):
        outer, inner = np.where(size[i] >= size[j], [i, j], [j, i])
        slack = margins[outer, None]
        fits = ((low[outer] - slack <= low[inner]) & (high[inner] <= high[outer] + slack)).all(1)
        order = fits.nonzero()[0][outer[fits].argsort()]
        firsts = run_starts(outer[order])
        # Each ring is read once for all that it may hold: every vertex and midpoint must be in it.
        for around, held in zip(
            outer[order[firsts]], np.split(inner[order], firsts)[1:], strict=True
        ):
            own, rows = slice(*starts[around : around + 2]), expand(starts[held], lengths[held])
            origin = rings[around][0]
            edges = np.vstack([(points[own] - origin).T, (after[own] - origin).T])
            vertices = points[rows] - origin
            probes = np.concatenate([vertices, (vertices + (after[rows] - origin)) / 2])
            covered = _covers(edges, probes, margins[around]).reshape(2, -1).all(axis=0)
            is_hole[held] ^= np.logical_and.reduceat(covered, first_positions(lengths[held]))
    winding = np.sign(areas) * np.where(is_hole, -1, 1)
    first = winding[np.argmax((winding != 0) & ~is_hole)]
    return np.flatnonzero(winding * first < 0)


def _covers(edges: Floats, probes: Floats, margin: float) -> Bools:
    """Return which probes are in a ring, given as rows of x0, y0, x1 and y1, or on its edge.

    A ray goes to the right from each. Where rays meet many edges, the probes are halved by x:
    edges to the right of a whole half are then counted without a look at each probe.
    """
    crossings, on_edge = np.zeros(len(probes), dtype=np.int64), np.zeros(len(probes), dtype=bool)
    pending = [(probes[:, 1].argsort(), edges)]
    while pending:
        rows, edges = pending.pop()
        x, y = probes[rows].T
        # Each edge meets only the probes at its own height.
        first = y.searchsorted(np.minimum(edges[1], edges[3]) - margin)
        count = y.searchsorted(np.maximum(edges[1], edges[3]) + margin, side="right") - first
        if count.sum() > BATCH_SIZE + _PAIRS_AN_ITEM * (len(rows) + len(count)):
            is_left = np.zeros(len(rows), dtype=bool)
            is_left[x.argpartition(len(rows) // 2)[: len(rows) // 2]] = True
            edges = edges[:, count > 0]
            for half in (is_left, ~is_left):
                is_past = np.minimum(edges[0], edges[2]) > x[half].max() + margin
                is_before = np.maximum(edges[0], edges[2]) < x[half].min() - margin
                # An edge spans a probe's height if just one of its ends is not below it.
                crossings[rows[half]] += np.sort(edges[1::2, is_past], None).searchsorted(
                    y[half], "right"
                )
                pending.append((rows[half], edges[:, ~is_past & ~is_before]))
            continue
        for part in batches(count):
            probe = expand(first[part], count[part])
            x0, y0, x1, y1 = edges[:, part].repeat(count[part], axis=1)
            ax, ay, bx, by = x0 - x[probe], y0 - y[probe], x1 - x[probe], y1 - y[probe]
            side = ax * by - ay * bx
            np.add.at(crossings, rows[probe[((ay > 0) != (by > 0)) & ((side > 0) == (by > ay))]], 1)
            beside = (np.minimum(ax, bx) <= margin) & (np.maximum(ax, bx) >= -margin)
            touches = beside & (np.abs(side) <= margin * np.hypot(bx - ax, by - ay))
            on_edge[rows[probe[touches]]] = True
    covered: Bools = on_edge | (crossings % 2 == 1)
    return covered
