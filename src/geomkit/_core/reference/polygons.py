"""Any polygons: their intersection, and making them valid by the nonzero winding rule.

The trapezoid formula in `boxes.py` serves any signed edges, as `../edges.py` describes them. Only
those whose x ranges overlap contribute. The terms are rounded to integers before they are added,
so the sum is exact whatever its order or length, and `polygons.c` gets the same bits.

That sum integrates the product of two shapes' winding numbers. It is their shared area if each is
valid: it winds once round its inside and not at all elsewhere. This holds exactly when a shape
shares its own signed area with itself. Rings, parts and shapes are put to that test in turn.

One that fails is rebuilt by slab decomposition (Dobkin and Lipton, 1976). Cut at every vertex and
crossing, the plane falls into vertical slabs in which no edges cross. Going down each slab, the
pieces at which "inside" changes are the boundary.

Each step here takes all shapes at once. To keep them apart, an x is the imaginary part of a number
whose real part is its owner: complex numbers sort by their real part first.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from geomkit._arrays import Array, Floats, Ints, batches, expand, ignoring_underflow, owners_of
from geomkit._core.edges import (
    MOST_PIECES,
    MOST_STACKED,
    NOISE,
    TooTangledError,
    as_shapes,
    count_stacked,
    envelope_areas,
    envelopes,
    following,
    signed_areas,
)
from geomkit._core.reference import boxes
from geomkit._core.shapes import LEFT, RIGHT, SIGN, SLOPE, Divisor, Rings, Shapes, Y

# Widths and heights are counted in this many steps of the whole, so a term fits 59 bits.
_STEPS = 2.0**29
# Keeps that scale finite for the thinnest sliver.
_THINNEST = 1e-290
# Parts are united this many at a time, so that a pile of them never crosses itself all at once.
_UNITED_AT_ONCE = 4
# An x nearer to 0 than this is 0, so that no run is too short to divide by.
_LEAST_X = 1e-140


def intersect_polygons(a: Shapes, i: Ints, b: Shapes, j: Ints) -> tuple[Floats, Floats]:
    """Return the area shared by `a[i]` and `b[j]`, and its noise."""
    p, q = a.extents[i].T, b.extents[j].T
    low, high = boxes.shared_envelope(p, q)
    height, drop = (p[3] - p[1]) + (q[3] - q[1]), p[1] - q[1]
    x_scale, y_scale = _STEPS / (high[0] - low[0] + _THINNEST), _STEPS / (height + _THINNEST)
    total, widths = np.zeros((2, len(i)), dtype=np.int64)
    for pair, e, f in _stacked_edges(a, i, b, j):
        width, doubled_gap = _between(e, f, drop[pair])
        width *= x_scale[pair]
        term = (doubled_gap * y_scale[pair] * width + 0.5).astype(np.int64)
        np.add.at(total, pair, np.where(e[SIGN] == f[SIGN], -term, term))
        np.add.at(widths, pair, width.astype(np.int64))
    # Parts that lie far apart have little width, but their terms are rounded like any others.
    noise = np.maximum(widths, _STEPS) / x_scale * height * NOISE
    return np.maximum(total, 0) * 0.25 / x_scale / y_scale, noise


def _stacked_edges(a: Shapes, i: Ints, b: Shapes, j: Ints) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Yield batches of a pair of shapes and an edge of each. One edge begins within the other."""
    (first_a, count_a), (first_b, count_b) = a.ranges(i), b.ranges(j)
    for part in batches(count_a + count_b + 1):
        p = a.values[expand(first_a[part], count_a[part])].T.copy()
        q = b.values[expand(first_b[part], count_b[part])].T.copy()
        pair_p, pair_q = (part.start + owners_of(count[part]) for count in (count_a, count_b))
        (left_p, right_p), (left_q, right_q) = pair_p + 1j * p[:2], pair_q + 1j * q[:2]
        for e, f in _in_ranges(left_q.searchsorted(left_p), left_q.searchsorted(right_p)):
            yield pair_p[e], p.take(e, axis=1), q.take(f, axis=1)
        for f, e in _in_ranges(left_p.searchsorted(left_q, "right"), left_p.searchsorted(right_q)):
            yield pair_p[e], p.take(e, axis=1), q.take(f, axis=1)


def _in_ranges(first: Array, past: Array) -> Iterator[tuple[Ints, Ints]]:
    """Yield batches of the number of a range, and each number within it."""
    counts = past - first
    for part in batches(counts):
        yield part.start + owners_of(counts[part]), expand(first[part], counts[part])


def _between(e: Floats, f: Floats, drop: Floats) -> tuple[Floats, Floats]:
    """Return the width that two edges share, and twice their mean distance along it."""
    start = np.maximum(e[LEFT], f[LEFT])
    width = np.minimum(e[RIGHT], f[RIGHT]) - start
    swing = (e[SLOPE] * width - f[SLOPE] * width) * 0.5
    rise = e[SLOPE] * (start - e[LEFT]) - f[SLOPE] * (start - f[LEFT])
    gap = np.abs(drop + (e[Y] - f[Y]) + rise + swing)
    reach = np.maximum(np.abs(swing), gap) + boxes.TINY
    return width, gap * (gap / reach) + reach


@ignoring_underflow
def make_valid(rings: Rings) -> Shapes:
    """Return the shapes as valid signed edges.

    Raises:
        TooTangledError: For a shape that is past a limit in `../edges.py`.
    """
    points, ring_starts, part_starts, shape_starts = rings
    xyxy = envelopes(points, ring_starts[part_starts[shape_starts]])
    shape_of_part, part_of_ring = owners_of(np.diff(shape_starts)), owners_of(np.diff(part_starts))
    shape_of_ring = shape_of_part[part_of_ring]
    edges, ring = _edges_of(
        points, ring_starts, xyxy[shape_of_ring, 1].repeat(np.diff(ring_starts))
    )

    edges, ring = _in_order(edges, ring)
    edges[:, SIGN] *= np.where(signed_areas(edges, ring, xyxy[shape_of_ring]) < 0, -1.0, 1.0)[ring]
    edges, ring = _made_valid(edges, ring, xyxy, shape_of_ring, np.arange(len(part_of_ring)), True)

    part = part_of_ring[ring]
    if len(holed := (np.diff(part_starts) > 1).nonzero()[0]):
        edges[ring != part_starts[part], SIGN] *= -1
        edges, part = _made_valid(*_in_order(edges, part), xyxy, shape_of_part, holed, False)

    # Each round hands the edges of a few parts to the first of them.
    place, step = np.arange(len(shape_of_part)) - shape_starts[shape_of_part], 1
    while step <= place.max(initial=0):
        first = np.arange(len(place)) - place % (step * _UNITED_AT_ONCE)
        grown = first[place % (step * _UNITED_AT_ONCE) == step]
        edges, part = _made_valid(*_in_order(edges, first[part]), xyxy, shape_of_part, grown, False)
        step *= _UNITED_AT_ONCE

    shape = shape_of_part[part]
    area = signed_areas(edges, shape, xyxy)
    area[area <= envelope_areas(xyxy) * NOISE] = 0  # flat, but for rounding
    return as_shapes(edges, shape, xyxy, area)


def _in_order(edges: Floats, owner: Ints) -> tuple[Floats, Ints]:
    order = np.lexsort([edges[:, LEFT], owner])
    return edges[order], owner[order]


def _edges_of(points: Floats, ring_starts: Ints, top: Floats) -> tuple[Floats, Ints]:
    """Return the edges that have an x range, and the ring of each."""
    x, y = points[:, 0], points[:, 1] - top
    x = np.where(np.abs(x) < _LEAST_X, 0.0, x)
    end = following(ring_starts)
    run = x[end] - x
    start = run.nonzero()[0]
    end, run = end[start], run[start]
    left, right = np.where(run > 0, start, end), np.where(run > 0, end, start)
    edges = np.empty((len(start), 5))
    edges[:, LEFT], edges[:, RIGHT], edges[:, Y] = x[left], x[right], y[left]
    edges[:, SLOPE], edges[:, SIGN] = (y[end] - y[start]) / run, np.sign(run)
    return edges, owners_of(np.diff(ring_starts))[start]


def _made_valid(
    edges: Floats, owner: Ints, xyxy: Floats, shape_of: Ints, doubtful: Ints, either_way: bool
) -> tuple[Floats, Ints]:
    """Test the `doubtful` owners, and make valid those that fail. The edges stay sorted."""
    _check_depth(edges, owner, shape_of)
    shapes = as_shapes(edges, owner, xyxy[shape_of], signed_areas(edges, owner, xyxy[shape_of]))
    is_faulty = np.zeros(len(shape_of), dtype=bool)
    is_faulty[doubtful] = True
    rows = doubtful[shapes.area[doubtful] > 0]
    # An overlap never comes out above 1, so claim twice the area and look for exactly a half.
    (shared, noise), doubled = intersect_polygons(shapes, rows, shapes, rows), 2 * shapes.area[rows]
    is_faulty[rows] = boxes.ratio(shared, doubled, doubled, Divisor.FIRST, noise) != 0.5
    if not (faulty := is_faulty[owner]).any():
        return edges, owner
    valid, valid_owner = _boundary(edges[faulty], owner[faulty], shape_of, either_way)
    return _in_order(np.vstack([edges[~faulty], valid]), np.hstack([owner[~faulty], valid_owner]))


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
    later, past = np.arange(1, len(edges) + 1), ends[0].searchsorted(ends[1])
    _check_work(past - later, owner, shape_of)
    for rows, others in _in_ranges(later, past):
        e, f = edges[rows], edges[others]
        start, stop = f[:, LEFT], np.minimum(e[:, RIGHT], f[:, RIGHT])
        before, after = _y_at(e, start) - f[:, Y], _y_at(e, stop) - _y_at(f, stop)
        cross = (np.sign(before) * np.sign(after) < 0).nonzero()[0]
        start, stop, share = start[cross], stop[cross], before[cross] / (before - after)[cross]
        yield owner[rows[cross]] + 1j * np.minimum(start + (stop - start) * share, stop)


def _changes(
    edges: Floats, edge: Ints, slab: Ints, x: Floats, either_way: bool
) -> tuple[Ints, Ints, Ints]:
    """Return the edge and slab of the pieces that bound the inside, and which way."""
    own, left = edges[edge], x[slab]
    middle = _y_at(own, left) + own[:, SLOPE] * (x[slab + 1] - left) * 0.5
    order = np.lexsort([middle, slab])
    winding = own[order, SIGN].cumsum()  # it is back at 0 below each slab
    inside = winding != 0 if either_way else winding > 0
    change = np.diff(inside.astype(np.int64), prepend=0)
    kept = order[change != 0]
    return edge[kept], slab[kept], change[change != 0]
