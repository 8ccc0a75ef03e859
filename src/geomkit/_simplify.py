"""Simplify rings."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from geomkit import _core, _rings
from geomkit._arrays import (
    BATCH_SIZE,
    Array,
    Bools,
    Floats,
    Ints,
    batches,
    expand,
    first_positions,
    ignoring_underflow,
    owners_of,
    run_starts,
)
from geomkit._core import Divisor, Shapes
from geomkit._core.edges import envelopes, following, side
from geomkit._rings import Nested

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


# A step that is too coarse for an outline is replaced by this share of the outline's size.
_FINE_STEP = 2.0**-14
# Below this share of the outline's size, float32 cannot tell one step from the next.
_FINEST_STEP = 2.0**-40
# Normalised coordinates run from 0 or -1 to 1, and labels can stick out of the frame.
_NORMALISED_SIZE = 2.5
# Outlines of another size are scaled to 1 first, because OpenCV works in float32.
_ORDINARY_SIZES = (2.0**-20, 2.0**40)
# The method reads a real outline's vertices some tens of times each. On a long zigzag or spiral it
# peels off one turn at a time. Past this many reads, spans are split near their middle instead.
_FREE_READS, _READS_A_VERTEX = 2**22, 64
# Spans shorter than this are cheap however they split.
_LONG_SPAN = 512
# A split edge can cross its neighbour, and that one the next, through every turn of a spiral.
# After this many rounds edges must also clear the original ring, which frees all turns at once.
_GENTLE_ROUNDS = 12


def by_steps(points: Array, budget: int, step: float) -> Ints:
    """Return the rows kept at the first multiple of `step` that fits the budget."""
    local = points - points.min(axis=0).astype(np.float64)
    size = float(local.max())
    if size == 0:
        return np.arange(budget)
    if not _ORDINARY_SIZES[0] < size < _ORDINARY_SIZES[1]:
        local, step, size = local / size, step / size, 1.0
    curve = local.astype(np.float32, order="C")

    step = min(max(step, size * _FINEST_STEP), 2 * size)
    is_normalised = size <= _NORMALISED_SIZE and points.dtype.kind == "f"
    if _peels(curve, step):
        rows, significance = _ranked(local @ [1, 1j] / size, budget + 1, balanced=True)
        steps = np.ceil(significance * size / step).clip(1)
        kept = np.count_nonzero(steps > steps[budget])
        is_coarse = kept < 3 or (is_normalised and steps[budget] == 1)
        return np.sort(rows[: budget if is_coarse else kept])
    before, fitting = _first_fit(curve, budget, step, size)
    # Pixel outlines keep their step unless even the first is too coarse.
    collapsed, at_once = len(fitting) < 3, before is curve
    if (collapsed and at_once) or (is_normalised and (collapsed or at_once)):
        fitting = _first_fit(curve, budget, min(step, size * _FINE_STEP), size)[1]
        return _rows_of(fitting, curve) if len(fitting) >= 3 else most_significant(points, budget)
    return _rows_of(before if collapsed else fitting, curve)


def _peels(curve: Array, tolerance: float) -> bool:
    """Return whether OpenCV would read the vertices too often, by a trial on the long spans."""
    allowed = _FREE_READS + _READS_A_VERTEX * len(curve)
    if len(curve) ** 2 // 2 <= allowed:
        return False
    ring = curve.view(np.complex64).ravel().astype(np.complex128)  # unscaled, to keep its ties
    first = int(np.abs(ring - ring[0]).argmax())
    ring = np.concatenate([ring[first:], ring[: first + 1]])
    second = int(np.abs(ring - ring[0]).argmax())
    pending = [ring[: second + 1], ring[second:]]
    while pending and allowed >= 0:
        if len(span := pending.pop()) > _LONG_SPAN:
            allowed -= len(span)
            chord = span[-1] - span[0]
            areas = np.abs(((span[1:-1] - span[0]) * chord.conjugate()).imag)
            split = int(areas.argmax())
            if areas[split] > tolerance * abs(chord):
                pending += [span[: split + 2], span[split + 1 :]]
    return allowed < 0


def _first_fit(curve: Array, budget: int, step: float, size: float) -> tuple[Array, Array]:
    """Search the step count. Return the last outline above the budget and the first within it."""
    import cv2

    sums = _running_sums(step)

    def outline(steps: int) -> Array:
        return cv2.approxPolyDP(curve, sums[steps] if steps < len(sums) else steps * step, True)

    low, high = 0, max(int(size / len(curve) / step), 1)
    before, fitting = curve, outline(high)
    while len(fitting) > budget:
        low, high = high, high * 2
        before, fitting = fitting, outline(high)
    while high - low > 1:
        middle = (low + high) // 2
        if len(attempt := outline(middle)) > budget:
            low, before = middle, attempt
        else:
            high, fitting = middle, attempt
    return before, fitting


@lru_cache(maxsize=8)
def _running_sums(step: float) -> list[float]:
    """Return the first multiples of `step` with the rounding of repeated addition.

    Pixel contours have vertices exactly 0.5 or 1 from a chord, so the last bit decides whether
    they stay. These are the bits that give supervision's outlines.
    """
    return list(itertools.accumulate(itertools.repeat(step, 256), initial=0.0))


def _rows_of(kept: Array, curve: Array) -> Ints:
    """Return where in `curve` the points `kept` are, following it where points repeat."""
    twice_round = curve.view(np.uint64).ravel().tolist() * 2
    rows, row = [], -1
    for point in kept.reshape(-1, 2).view(np.uint64).ravel().tolist():
        row = twice_round.index(point, row + 1) % len(curve)
        rows.append(row)
    return np.array(rows)


def most_significant(points: Array, budget: int) -> Ints:
    """Return the rising rows of the `budget` vertices that the method would give up last."""
    return np.sort(_ranked(as_complex(points), budget, balanced=False)[0][:budget])


def _ranked(ring: Array, budget: int, *, balanced: bool) -> tuple[Ints, Floats]:
    """Return the rows by falling significance, and that significance. Only `budget` are right.

    All spans are split at once, level by level. A vertex is as significant as its distance from
    the chord that it splits, but never more than the vertices that made that chord.
    """
    count = len(ring)
    first = int(np.abs(ring - ring.mean()).argmax())  # a true extreme, wherever the list starts
    ring = np.concatenate([ring[first:], ring[: first + 1]])

    significance, depth = np.zeros(count), np.full(count, count)
    significance[0], depth[0] = np.inf, 0
    start, stop, ceiling = np.array([0]), np.array([count]), np.array([np.inf])
    ranked = np.array([np.inf])  # the `budget` highest significances so far
    level, allowed = 0, _FREE_READS + _READS_A_VERTEX * count
    while len(start):
        level += 1
        allowed -= int((stop - start).sum())
        split, distance = _farthest(ring, start, stop, balanced=balanced or allowed < 0)
        significance[split], depth[split] = np.minimum(distance, ceiling), level
        ranked = np.sort(np.concatenate([ranked, significance[split]]))[-budget:]
        start, stop = np.concatenate([start, split]), np.concatenate([split, stop])
        ceiling = np.tile(significance[split], 2)
        live = (stop - start > 1) & (ceiling > (ranked[0] if len(ranked) == budget else -1.0))
        start, stop, ceiling = start[live], stop[live], ceiling[live]
    order = np.lexsort((depth, -significance))
    return (order + first) % count, significance[order]


def _farthest(ring: Array, start: Ints, stop: Ints, *, balanced: bool) -> tuple[Ints, Floats]:
    """Return the inner vertex of each span that is farthest from its chord, and how far.

    If `balanced`, the vertex is the farthest in the span's middle half. The distance stays.
    """
    inner = stop - start - 1
    rows, spans = expand(start + 1, inner), first_positions(inner)
    chord = (ring[stop] - ring[start]).repeat(inner)
    offset = ring[rows] - ring[start].repeat(inner)
    along = (offset * chord.conj()).real / (chord.real**2 + chord.imag**2 + 1e-300)
    distance = np.abs(offset - chord * along.clip(0, 1))
    distance[distance < 1e-14] = 0.0  # on the chord, but for rounding
    largest = np.maximum.reduceat(distance, spans)
    peak = largest
    if balanced:
        place, margin = rows - start.repeat(inner) - 1, (inner // 4).repeat(inner)
        distance[(place < margin) | (place >= inner.repeat(inner) - margin)] = -1.0
        peak = np.maximum.reduceat(distance, spans)
    # Among equals take the middle one, so that a straight or zigzag run halves at each level.
    ties = (distance == peak.repeat(inner)).nonzero()[0]
    middle = (ties.searchsorted(spans) + ties.searchsorted(spans + inner) - 1) // 2
    return rows[ties[middle]], largest


def as_floats(points: Array) -> Floats:
    """Return new float64 points. Integers count from the first, as they may be too large."""
    if points.dtype.kind != "f":
        points = points.astype(np.int64) - points[:1].astype(np.int64)
    return points.astype(np.float64, order="C")


def untangled(points: Array, rows: Ints, ranks: Ints | None = None) -> Ints:
    """Return `rows`, which go once round the ring, with those added that keep it simple.

    An edge that meets another is split at its farthest vertex, until none does or it is one of
    the ring's own. With `ranks`, it is split at the vertex of the highest rank instead.
    """
    points = as_floats(points)
    is_distinct = (points != np.roll(points, 1, axis=0)).any(axis=1)
    ring = points[is_distinct]
    size = len(ring)
    if size < 3:
        return rows
    twice_round = np.tile(as_complex(ring), 2)
    is_kept = np.zeros(size, dtype=bool)
    is_kept[(is_distinct.cumsum() - 1)[rows]] = True
    was_kept, is_new = is_kept.copy(), is_kept.copy()

    for rounds in itertools.count():
        start = is_kept.nonzero()[0]
        stop = np.append(start[1:], start[0] + size)
        is_strict = rounds >= _GENTLE_ROUNDS
        asked = is_new[start] | is_new[stop % size] | (rounds == _GENTLE_ROUNDS)
        is_tangled = meet_each_other(ring, start, stop % size, asked) | (len(start) < 3)
        is_shortcut = stop - start > 1
        if is_strict:
            chosen = (asked & is_shortcut & ~is_tangled).nonzero()[0]
            is_tangled[chosen] = meet_the_ring(ring, start[chosen], stop[chosen])
        split = is_tangled & is_shortcut
        if not split.any():
            break
        start, stop = start[split], stop[split]
        if ranks is None:
            restored = _farthest(twice_round, start, stop, balanced=is_strict)[0]
        else:
            inner = stop - start - 1
            skipped = expand(start + 1, inner) % size
            ranked = ranks[is_distinct].take(skipped) * size + skipped
            restored = np.maximum.reduceat(ranked, first_positions(inner))
        is_new[:] = False
        is_new[restored % size] = True
        is_kept |= is_new

    added = is_distinct.nonzero()[0][is_kept & ~was_kept]
    if not len(added):
        return rows
    rows, first = np.union1d(rows, added), rows[0]
    return np.roll(rows, -int(rows.searchsorted(first)))


# A distance below this share of a ring's largest coordinate is rounding.
_ROUNDING = 2.0**-49
# This share of the budget stays unspent, so that rounding cannot take an IoU below the bound.
_SPARE = 1e-7
# Costs are compared in steps, this many to a factor of 2, so that rounding decides no tie. Those
# between neighbours are coarse, or a smooth curve would lose one vertex a round.
_NEIGHBOUR_STEPS, _RANK_STEPS = 8, 4096
# A round removes about a third of the vertices. Only a contrived ring is cut short by this limit.
_MOST_ROUNDS = 200
# Where a result misses the bound, these shares of the removals are tried in turn.
_RETREATS = (1, 0.98, 0.95, 0.9, 0.8, 0.6, 0.3, 0)


class _Rings(NamedTuple):
    """Rings in which no point repeats the one before, and what it costs to move their edges."""

    x: Floats
    y: Floats
    first: Ints  # for each point, the first row of its ring
    size: Ints  # ... the number of points in that ring
    noise: Floats  # ... the distance that counts as 0
    right_price: Floats  # ... the cost of a unit of area that is cut off to the right of a chord
    left_price: Floats

    def errors(self, start: Ints, stop: Ints, with_distance: bool) -> tuple[Floats, Floats]:
        """Return the cost of each chord, and how far from it the vertices that it skips lie."""
        size, first = self.size.take(start), self.first.take(start)
        counts = (stop - start) % size + 1
        rows, heads = expand(start, counts), first_positions(counts)
        rows -= size.repeat(counts) * (rows >= (first + size).repeat(counts))
        x0, y0 = self.x.take(start), self.y.take(start)
        dx, dy = self.x.take(stop) - x0, self.y.take(stop) - y0
        length = np.hypot(dx, dy)
        dx[length == 0] = 1.0
        scale = np.where(length, length, 1.0).repeat(counts)
        x, y = self.x.take(rows) - x0.repeat(counts), self.y.take(rows) - y0.repeat(counts)
        dx, dy = dx.repeat(counts), dy.repeat(counts)
        along, across = (x * dx + y * dy) / scale, (y * dx - x * dy) / scale
        across *= np.abs(across) > self.noise.take(start).repeat(counts)

        # The skipped edges fall into arcs, each on one side of the chord's line. An edge that
        # crosses the line is shared between two.
        side, step = np.sign(across), np.diff(along)
        crosses = (side[1:] * side[:-1] < 0).nonzero()[0]
        widths = np.append(step, 0.0)
        widths[crosses] *= across[crosses] / (across[crosses] - across[crosses + 1])
        step[crosses] -= widths[crosses]
        widths[1:] += step
        arcs = run_starts(side)
        areas = np.add.reduceat(widths * across, arcs) / 2
        chord = heads.searchsorted(arcs, side="right") - 1
        point = start.take(chord)
        costs = areas * np.where(areas > 0, self.right_price[point], -self.left_price[point])
        errors = np.bincount(chord, costs, len(start)).astype(np.float64)
        if not with_distance:
            return errors, np.zeros(len(start))
        beyond = along - along.clip(0, along.take(heads + counts - 1).repeat(counts))
        return errors, np.maximum.reduceat(np.hypot(beyond, across), heads)


@ignoring_underflow
def simplify_shapes(
    nested: Nested, min_iou: float, originals: Shapes | None = None
) -> tuple[Nested, Floats]:
    """Return the shapes with fewer of their own vertices, and the exact IoU of each.

    The bound is on the whole shape, and every ring keeps 3 vertices. Rings may come to cross.
    `originals` are the prepared shapes that `nested` was clipped from, if it was. The IoU is with
    those, and a shape that is below `min_iou` already loses only vertices that change nothing.
    """
    nested = _rings.keep_points(nested, _rings.is_distinct(nested))
    shapes = _core.prepare_polygons(nested)
    originals = shapes if originals is None else originals
    budgets = np.maximum(shapes.area - min_iou * originals.area, 0)
    sizes = np.diff(starts := nested.point_starts)
    ranks, counts = np.empty(len(nested.points), np.int64), np.empty(len(sizes), np.int64)
    for batch in batches(sizes):
        some = _rings.take(nested, np.arange(batch.start, batch.stop))
        own = slice(starts[batch.start], starts[batch.stop])
        ranks[own], counts[batch] = _rank(some, _priced(some, min_iou), budgets[batch], None)

    iou, rows, removed = np.zeros(len(sizes)), np.arange(len(sizes)), counts.copy()
    for share in _RETREATS:
        removed[rows] = counts[rows] * share
        simpler = _rings.keep_points(nested, ranks >= removed.repeat(sizes))
        trial = _core.prepare_polygons(_rings.take(simpler, rows))
        iou[rows] = _core.aligned(trial, np.arange(len(rows)), originals, rows, Divisor.UNION)
        rows = rows[(iou[rows] < min_iou) & (budgets[rows] > 0)]
        if not len(rows):
            break
    return simpler, iou


@ignoring_underflow
def simplify_ring(points: Array, min_iou: float | None, tolerance: float | None) -> Ints:
    """Return the rising rows to keep of checked `(K, 2)` points. A simple ring stays simple."""
    nested = _rings.of_rings(as_floats(points), np.array([0, len(points)]))
    distinct = _rings.is_distinct(nested)
    nested, rows = _rings.keep_points(nested, distinct), distinct.nonzero()[0]
    ring, every = nested.points, np.arange(len(rows))
    if len(rows) <= 3:
        return rows if len(rows) == 3 else np.arange(min(len(points), 3))

    # For a simple ring the costs bound the IoU. Measuring it can take quadratic time, on spikes.
    is_simple = not meet_each_other(ring, every, np.roll(every, -1), every >= 0).any()
    budget = None
    if min_iou is not None:
        shape = None if is_simple else _core.prepare_polygons(nested)
        area = _rings.signed_areas(ring, np.array([len(ring)])) if shape is None else shape.area
        budget = (1 - min_iou) * np.abs(area)
    rings = _priced(nested, min_iou or 0.0)
    ranks, (count,) = _rank(nested, rings, budget, tolerance)

    for share in _RETREATS:
        kept = (ranks >= int(count * share)).nonzero()[0]
        if is_simple:
            kept = untangled(ring, kept, ranks)
        if min_iou is None or budget is None:
            break
        if shape is None:
            exact = rings._replace(noise=np.zeros(len(ring)))
            if exact.errors(kept, np.roll(kept, -1), False)[0].sum() <= budget[0]:
                break
        else:
            trial = _core.prepare_polygons(_rings.of_rings(ring[kept], np.array([0, len(kept)])))
            iou = _core.aligned(trial, every[:1], shape, every[:1], Divisor.UNION)[0]
            if iou >= min_iou or not shape.area[0]:
                break
    return rows.take(np.sort(kept))


def _priced(nested: Nested, min_iou: float) -> _Rings:
    sizes = np.diff(nested.ring_starts)
    reach = np.abs(envelopes(nested.points, nested.ring_starts)).max(axis=1)
    # The inside of a clockwise outer ring is to its right, so an arc there is gained.
    is_clockwise = _rings.inside_signs(nested) > 0
    right, left = np.where(is_clockwise, min_iou, 1.0), np.where(is_clockwise, 1.0, min_iou)
    each = nested.ring_starts[:-1], sizes, reach * (_ROUNDING if min_iou < 1 else 0), right, left
    return _Rings._make([*nested.points.T.copy(), *(values.repeat(sizes) for values in each)])


def _rank(
    nested: Nested, rings: _Rings, budgets: Floats | None, tolerance: float | None
) -> tuple[Ints, Ints]:
    """Return each point's place in its shape's order of removal, and how many of each can go.

    Without `budgets`, a vertex costs the distance from its chord instead.
    """
    starts, count = nested.point_starts, len(nested.points)
    shape = owners_of(np.diff(starts))
    sides = np.diff(nested.xyxy.reshape(-1, 2, 2), axis=1).max(axis=(1, 2))
    unit = (np.where(sides, sides, 1.0) ** (1 if budgets is None else 2)).take(shape)
    most = np.full(count, np.inf) if budgets is None else budgets.take(shape)
    after = following(nested.ring_starts)
    before = np.empty_like(after)
    live = np.arange(count)
    before[after] = live
    lots, left = _shuffled(live - rings.first), rings.size.copy()  # `left` is read at `first`

    # Of the edge that leaves each point: its error, and the highest level that it skips.
    edge_error, edge_level = np.zeros(count), np.full(count, -np.inf)
    # Of each point's removal: the new edge's error, its growth, and that in steps.
    error, growth, cost, level, key = np.full((5, count), np.inf)
    turn = np.full(count, _MOST_ROUNDS)
    changed = live = live[rings.size > 3]
    for round_ in range(_MOST_ROUNDS):
        a, b = before.take(changed), after.take(changed)
        errors, distances = rings.errors(a, b, tolerance is not None)
        error[changed] = errors
        growth[changed] = grown = errors - edge_error.take(a) - edge_error.take(changed)
        costs = distances if budgets is None else np.maximum(grown, errors * _SPARE)
        is_allowed = errors <= most.take(changed)
        if tolerance is not None:
            is_allowed &= distances <= tolerance + rings.noise.take(changed) * (tolerance > 0)
        costs = np.where(is_allowed, np.log2(costs / unit.take(changed) + 1e-300), np.inf)
        cost[changed], key[changed] = costs, np.rint(costs * _NEIGHBOUR_STEPS) + lots.take(changed)

        live = live[(turn.take(live) == _MOST_ROUNDS) & (left[rings.first.take(live)] > 3)]
        a, b, own = before.take(live), after.take(live), key.take(live)
        goes = (own < key.take(a)) & (own < key.take(b))
        # Of four vertices, only one may go.
        goes &= (left[rings.first.take(live)] > 4) | (own < key[after.take(b)])
        gone, a, b = live[goes], a[goes], b[goes]
        if not len(gone):
            break
        # A vertex never ranks before one that its chord skips.
        skipped = np.maximum(edge_level.take(a), edge_level.take(gone))
        edge_level[a] = level[gone] = np.maximum(np.rint(cost.take(gone) * _RANK_STEPS), skipped)
        after[a], before[b], edge_error[a], turn[gone] = b, a, error.take(gone), round_
        np.subtract.at(left, rings.first.take(gone), 1)
        is_changed = np.zeros(count, dtype=bool)
        is_changed[a] = is_changed[b] = True
        changed = is_changed.nonzero()[0]

    order = _core.best_first(-(np.minimum(level, 2.0**40) * _MOST_ROUNDS + turn), shape)
    ranks = np.empty(count, np.int64)
    ranks[order] = np.arange(count) - starts.take(shape)
    fits: Bools = turn.take(order) < _MOST_ROUNDS
    if budgets is not None:
        # As shares of each budget, so that one running sum serves shapes of any size.
        shares = np.where(fits, growth.take(order), 0) / np.where(most, most, 1.0)
        spent = np.append(0.0, shares.cumsum())
        fits &= spent[1:] - spent.take(starts.take(shape)) <= 1 - _SPARE
    counts = np.zeros(len(starts) - 1, np.int64)
    np.maximum.at(counts, shape[fits], ranks.take(order[fits]) + 1)
    return ranks, counts


def _shuffled(places: Ints) -> Floats:
    """Return a fixed number from 0 to below 1 for each place, in no order and never twice."""
    mixed = places.astype(np.uint32)
    for _ in range(2):
        mixed *= np.uint32(0x9E3779B1)
        mixed ^= mixed >> np.uint32(15)
    return mixed / 2.0**32
