"""Simplify rings to a stated loss, by the method of Visvalingam and Whyatt (1993).

The vertex that costs least to remove goes first. Here its cost is not that of a triangle, but the
growth of the area between the original ring and the simpler one. A shape of area A that loses L and
gains G has an IoU of (A - L) / (A + G), which is at least t while L + t G <= (1 - t) A. So the
costs add up against one budget.

There is no heap: each round removes every vertex that is cheaper than both its neighbours, in all
rings at once. That ranks the vertices, and the simpler shape lacks as many of the first as it can.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from geomkit import _core
from geomkit._arrays import (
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
from geomkit._core.edges import envelopes, following
from geomkit._polygons import pack
from geomkit._polygons.pack import Nested
from geomkit._polygons.simplify import as_floats, untangled
from geomkit._polygons.topology import meet_each_other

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
    nested = pack.keep_points(nested, pack.is_distinct(nested))
    shapes = _core.prepare_polygons(nested)
    originals = shapes if originals is None else originals
    budgets = np.maximum(shapes.area - min_iou * originals.area, 0)
    sizes = np.diff(starts := nested.point_starts)
    ranks, counts = np.empty(len(nested.points), np.int64), np.empty(len(sizes), np.int64)
    for batch in batches(sizes):
        some = pack.take(nested, np.arange(batch.start, batch.stop))
        own = slice(starts[batch.start], starts[batch.stop])
        ranks[own], counts[batch] = _rank(some, _rings(some, min_iou), budgets[batch], None)

    iou, rows, removed = np.zeros(len(sizes)), np.arange(len(sizes)), counts.copy()
    for share in _RETREATS:
        removed[rows] = counts[rows] * share
        simpler = pack.keep_points(nested, ranks >= removed.repeat(sizes))
        trial = _core.prepare_polygons(pack.take(simpler, rows))
        iou[rows] = _core.aligned(trial, np.arange(len(rows)), originals, rows, Divisor.UNION)
        rows = rows[(iou[rows] < min_iou) & (budgets[rows] > 0)]
        if not len(rows):
            break
    return simpler, iou


@ignoring_underflow
def simplify_ring(points: Array, min_iou: float | None, tolerance: float | None) -> Ints:
    """Return the rising rows to keep of checked `(K, 2)` points. A simple ring stays simple."""
    nested = pack.of_rings(as_floats(points), np.array([0, len(points)]))
    distinct = pack.is_distinct(nested)
    nested, rows = pack.keep_points(nested, distinct), distinct.nonzero()[0]
    ring, every = nested.points, np.arange(len(rows))
    if len(rows) <= 3:
        return rows if len(rows) == 3 else np.arange(min(len(points), 3))

    # For a simple ring the costs bound the IoU. Measuring it can take quadratic time, on spikes.
    is_simple = not meet_each_other(ring, every, np.roll(every, -1), every >= 0).any()
    budget = None
    if min_iou is not None:
        shape = None if is_simple else _core.prepare_polygons(nested)
        area = pack.signed_areas(ring, np.array([len(ring)])) if shape is None else shape.area
        budget = (1 - min_iou) * np.abs(area)
    rings = _rings(nested, min_iou or 0.0)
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
            trial = _core.prepare_polygons(pack.of_rings(ring[kept], np.array([0, len(kept)])))
            iou = _core.aligned(trial, every[:1], shape, every[:1], Divisor.UNION)[0]
            if iou >= min_iou or not shape.area[0]:
                break
    return rows.take(np.sort(kept))


def _rings(nested: Nested, min_iou: float) -> _Rings:
    sizes = np.diff(nested.ring_starts)
    reach = np.abs(envelopes(nested.points, nested.ring_starts)).max(axis=1)
    # The inside of a clockwise outer ring is to its right, so an arc there is gained.
    is_clockwise = pack.inside_signs(nested) > 0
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
