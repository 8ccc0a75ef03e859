"""Make polygons valid by the nonzero winding rule, and turn them into signed edges.

The core integrates the product of two shapes' winding numbers. That is their shared area if each
is valid: it winds once round its inside and not at all elsewhere. This holds exactly when a shape
shares its own signed area with itself. Rings, parts and shapes are put to that test in turn.

One that fails is rebuilt by slab decomposition (Dobkin and Lipton, 1976). Cut at every vertex and
crossing, the plane falls into vertical slabs in which no edges cross. Going down each slab, the
pieces at which "inside" changes are the boundary.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from geomkit import _core
from geomkit._arrays import Array, Floats, Ints, batches, expand, ignoring_underflow, owners_of
from geomkit._core.edges import (
    MOST_PIECES,
    MOST_STACKED,
    TooTangledError,
    as_shapes,
    count_stacked,
    envelope_areas,
    envelopes,
    following,
    in_order,
    signed_areas,
)
from geomkit._core.reference.boxes import NOISE
from geomkit._core.shapes import LEFT, RIGHT, SIGN, SLOPE, Divisor, Rings, Shapes, Y

# Parts are united this many at a time, so that a pile of them never crosses itself all at once.
_UNITED_AT_ONCE = 4
# An x nearer to 0 than this is 0, so that no run is too short to divide by.
_LEAST_X = 1e-140


@ignoring_underflow
def prepare_polygons(rings: Rings) -> Shapes:
    """Return the shapes as valid signed edges."""
    points, ring_starts, part_starts, shape_starts = rings
    xyxy = envelopes(points, ring_starts[part_starts[shape_starts]])
    shape_of_part, part_of_ring = owners_of(np.diff(shape_starts)), owners_of(np.diff(part_starts))
    shape_of_ring = shape_of_part[part_of_ring]
    edges, ring = _edges_of(
        points, ring_starts, xyxy[shape_of_ring, 1].repeat(np.diff(ring_starts))
    )

    edges, ring = in_order(edges, ring)
    edges[:, SIGN] *= np.where(signed_areas(edges, ring, xyxy[shape_of_ring]) < 0, -1.0, 1.0)[ring]
    edges, ring = _made_valid(edges, ring, xyxy, shape_of_ring, np.arange(len(part_of_ring)), True)

    part = part_of_ring[ring]
    if len(holed := (np.diff(part_starts) > 1).nonzero()[0]):
        edges[ring != part_starts[part], SIGN] *= -1
        edges, part = _made_valid(*in_order(edges, part), xyxy, shape_of_part, holed, False)

    # Each round hands the edges of a few parts to the first of them.
    place, step = np.arange(len(shape_of_part)) - shape_starts[shape_of_part], 1
    while step <= place.max(initial=0):
        first = np.arange(len(place)) - place % (step * _UNITED_AT_ONCE)
        grown = first[place % (step * _UNITED_AT_ONCE) == step]
        edges, part = _made_valid(*in_order(edges, first[part]), xyxy, shape_of_part, grown, False)
        step *= _UNITED_AT_ONCE

    shape = shape_of_part[part]
    area = signed_areas(edges, shape, xyxy)
    area[area <= envelope_areas(xyxy) * NOISE] = 0  # flat, but for rounding
    return as_shapes(edges, shape, xyxy, area)


def _edges_of(points: Floats, ring_starts: Ints, top: Floats) -> tuple[Floats, Ints]:
    """Return the edges that have an x range, and the ring of each."""
    x, y = points[:, 0], points[:, 1] - top
    x = np.where(np.abs(x) < _LEAST_X, 0.0, x)
    end = following(ring_starts)
    run = x.take(end) - x
    start = run.nonzero()[0]
    end, run = end.take(start), run.take(start)
    left, right = np.where(run > 0, start, end), np.where(run > 0, end, start)
    edges = np.empty((len(start), 5))
    edges[:, LEFT], edges[:, RIGHT], edges[:, Y] = x.take(left), x.take(right), y.take(left)
    edges[:, SLOPE], edges[:, SIGN] = (y.take(end) - y.take(start)) / run, np.sign(run)
    return edges, owners_of(np.diff(ring_starts)).take(start)


def _made_valid(
    edges: Floats, owner: Ints, xyxy: Floats, shape_of: Ints, doubtful: Ints, either_way: bool
) -> tuple[Floats, Ints]:
    """Test the `doubtful` owners, and make valid those that fail. The edges stay sorted."""
    _check_depth(edges, owner, shape_of)
    # An overlap never comes out above 1, so claim twice the area and look for exactly a half.
    doubled = as_shapes(
        edges, owner, xyxy[shape_of], 2 * signed_areas(edges, owner, xyxy[shape_of])
    )
    is_faulty = np.zeros(len(shape_of), dtype=bool)
    is_faulty[doubtful] = _core.aligned(doubled, doubtful, doubled, doubtful, Divisor.FIRST) != 0.5
    if not (faulty := is_faulty[owner]).any():
        return edges, owner
    valid, valid_owner = in_order(*_boundary(edges[faulty], owner[faulty], shape_of, either_way))
    owner = np.concatenate([owner[~faulty], valid_owner])
    order = owner.argsort(kind="stable")
    rows = np.concatenate([(~faulty).nonzero()[0], len(edges) + np.arange(len(valid))])
    return np.concatenate([edges, valid]).take(rows.take(order), axis=0), owner.take(order)


def _check_depth(edges: Floats, owner: Ints, shape_of: Ints) -> None:
    """Raise a `ValueError` for an owner whose sorted edges would take minutes to measure."""
    counts = np.bincount(owner)
    for large in (counts > (2 * MOST_STACKED) ** 0.5).nonzero()[0]:
        own = edges[slice(*owner.searchsorted([large, large + 1]))]
        if count_stacked(own[:, LEFT], own[:, RIGHT]) > MOST_STACKED:
            raise TooTangledError(shape_of[large], MOST_STACKED)


def _boundary(edges: Floats, owner: Ints, shape_of: Ints, either_way: bool) -> tuple[Floats, Ints]:
    """Return edges that wind once round what these wind round, and their owners.

    The edges come sorted by owner and left x. Winding the wrong way counts only if `either_way`.
    """
    # Complex numbers sort by their real part first, so one order serves all owners.
    ends = owner + 1j * edges[:, [LEFT, RIGHT]].T
    for cuts in _more_and_more_cuts(ends, _crossings(edges, owner, ends, shape_of)):
        first, past = cuts.searchsorted(ends)
        _check_work(past - first, owner, shape_of)
    depth = (np.bincount(first, minlength=len(cuts)) - np.bincount(past)).cumsum()

    pieces, active, begun = [], first[:0], 0
    for slabs in batches(depth):
        starting = np.arange(begun, first.searchsorted(slabs.stop))
        active = np.concatenate([active[past[active] > slabs.start], starting])
        begun += len(starting)
        start, stop = np.maximum(first[active], slabs.start), np.minimum(past[active], slabs.stop)
        edge, slab = active.repeat(stop - start), expand(start, stop - start)
        pieces.append(_changes(edges, edge, slab, cuts.imag, either_way))
    edge, slab, sign = map(np.concatenate, zip(*pieces, strict=True))

    # Join the pieces of one edge that follow each other.
    order = np.lexsort((slab, edge))
    edge, slab, sign = edge[order], slab[order], sign[order]
    is_break = np.ones(len(edge) + 1, dtype=bool)
    is_break[1:-1] = (np.diff(edge) != 0) | (np.diff(slab) != 1) | (np.diff(sign) != 0)
    opens, closes = is_break[:-1], is_break[1:]
    joined, left = edges[edge[opens]], cuts.imag[slab[opens]]
    joined[:, Y] = _y_at(joined, left)
    joined[:, LEFT], joined[:, RIGHT] = left, cuts.imag[slab[closes] + 1]
    joined[:, SIGN] = sign[opens]
    return joined, owner[edge[opens]]


def _y_at(edges: Floats, x: Floats) -> Floats:
    return edges[:, Y] + edges[:, SLOPE] * (x - edges[:, LEFT])


def _check_work(pieces: Array, owner: Ints, shape_of: Ints) -> None:
    work = np.bincount(owner, pieces)
    if work.max() > MOST_PIECES:
        raise TooTangledError(shape_of[work.argmax()], MOST_PIECES)


def _more_and_more_cuts(ends: Array, crossings: Iterator[Array]) -> Iterator[Array]:
    """Yield sorted cuts, and last all of them. A scribble's first few take it past the limit."""
    found, count, room = [ends.ravel()], ends.size, 2 * ends.size
    for batch in crossings:
        found.append(batch)
        if (count := count + len(batch)) > room:
            yield np.unique(np.concatenate(found))
            room = 4 * count
    yield np.unique(np.concatenate(found))


def _crossings(edges: Floats, owner: Ints, ends: Array, shape_of: Ints) -> Iterator[Array]:
    """Yield batches of `owner + 1j * x` for the points where edges cross."""
    later = np.arange(1, len(edges) + 1)
    count = ends[0].searchsorted(ends[1]) - later
    _check_work(count, owner, shape_of)
    for part in batches(count):
        rows = np.arange(part.start, part.stop).repeat(count[part])
        e, f = edges.take(rows, axis=0), edges.take(expand(later[part], count[part]), axis=0)
        start, stop = f[:, LEFT], np.minimum(e[:, RIGHT], f[:, RIGHT])
        before, after = _y_at(e, start) - f[:, Y], _y_at(e, stop) - _y_at(f, stop)
        cross = (np.sign(before) * np.sign(after) < 0).nonzero()[0]
        start, stop, share = start[cross], stop[cross], before[cross] / (before - after)[cross]
        yield owner[rows[cross]] + 1j * np.minimum(start + (stop - start) * share, stop)


def _changes(
    edges: Floats, edge: Ints, slab: Ints, x: Floats, either_way: bool
) -> tuple[Ints, Ints, Ints]:
    """Return the edge and slab of the pieces that bound the inside, and which way."""
    own, left = edges.take(edge, axis=0), x[slab]
    middle = _y_at(own, left) + own[:, SLOPE] * (x[slab + 1] - left) * 0.5
    order = _core.best_first(-middle, slab - slab.min(initial=len(x)))
    winding = own[order, SIGN].cumsum()  # it is back at 0 below each slab
    inside = winding != 0 if either_way else winding > 0
    change = np.diff(inside.astype(np.int64), prepend=0)
    kept = order[change != 0]
    return edge[kept], slab[kept], change[change != 0]
