"""Turn nested rings into the signed edges that the core measures, mending them where needed.

The core integrates the product of two shapes' winding numbers. That is their shared area if each
winds once round its inside and not at all elsewhere, which holds exactly when a shape shares its
own signed area with itself. Rings, parts and shapes are put to that test in turn.
"""

from __future__ import annotations

import numpy as np

from geomkit import _core
from geomkit._arrays import Floats, Ints, ignoring_underflow, offsets_of, owners_of
from geomkit._core import Divisor, Kind, Shapes
from geomkit._core.shapes import LEFT, RIGHT, SIGN, SLOPE, Y
from geomkit._polygons.mending import boundary, check_depth
from geomkit._polygons.nesting import Nested
from geomkit._polygons.rings import following

# Parts are united this many at a time, so that a pile of them never crosses itself all at once.
_UNITED_AT_ONCE = 4
# An envelope is this many bits of steps in area, unless it is too small for a float to scale.
_AREA_BITS, _LEAST_EXPONENT = 58, -900
# An x nearer to 0 than this is 0, so that no run is too short to divide by.
_LEAST_X = 1e-140
# A shape with less than this share of its envelope's area is flat, but for rounding.
_FLAT = 8 * np.finfo(np.float64).eps


def prepare(nested: Nested) -> Shapes:
    """Return the shapes, ready to be measured.

    Raises:
        ValueError: For a shape that is too tangled to mend.
    """
    shapes = _core.try_polygons(*nested)
    return _prepare(nested) if shapes is None else shapes


@ignoring_underflow
def _prepare(nested: Nested) -> Shapes:
    _, ring_starts, part_starts, shape_starts = nested
    xyxy = nested.xyxy
    shape_of_part, part_of_ring = owners_of(np.diff(shape_starts)), owners_of(np.diff(part_starts))
    shape_of_ring = shape_of_part[part_of_ring]
    edges, ring = _edges_of(nested, xyxy[shape_of_ring, 1].repeat(np.diff(ring_starts)))

    edges, ring = in_order(edges, ring)
    edges[:, SIGN] *= np.where(signed_areas(edges, ring, xyxy[shape_of_ring]) < 0, -1.0, 1.0)[ring]
    edges, ring = _sound(edges, ring, xyxy, shape_of_ring, np.arange(len(part_of_ring)), True)

    part = part_of_ring[ring]
    if len(holed := (np.diff(part_starts) > 1).nonzero()[0]):
        edges[ring != part_starts[part], SIGN] *= -1
        edges, part = _sound(*in_order(edges, part), xyxy, shape_of_part, holed, False)

    # Each round hands the edges of a few parts to the first of them.
    place, step = np.arange(len(shape_of_part)) - shape_starts[shape_of_part], 1
    while step <= place.max(initial=0):
        first = np.arange(len(place)) - place % (step * _UNITED_AT_ONCE)
        grown = first[place % (step * _UNITED_AT_ONCE) == step]
        edges, part = _sound(*in_order(edges, first[part]), xyxy, shape_of_part, grown, False)
        step *= _UNITED_AT_ONCE

    shape = shape_of_part[part]
    area = signed_areas(edges, shape, xyxy)
    area[area <= envelope_areas(xyxy) * _FLAT] = 0
    return as_shapes(edges, shape, xyxy, area)


def _edges_of(nested: Nested, top: Floats) -> tuple[Floats, Ints]:
    """Return the edges that have an x range, and the ring of each."""
    x, y = nested.points[:, 0], nested.points[:, 1] - top
    x = np.where(np.abs(x) < _LEAST_X, 0.0, x)
    end = following(nested.ring_starts)
    run = x.take(end) - x
    start = run.nonzero()[0]
    end, run = end.take(start), run.take(start)
    left, right = np.where(run > 0, start, end), np.where(run > 0, end, start)
    edges = np.empty((len(start), 5))
    edges[:, LEFT], edges[:, RIGHT], edges[:, Y] = x.take(left), x.take(right), y.take(left)
    edges[:, SLOPE], edges[:, SIGN] = (y.take(end) - y.take(start)) / run, np.sign(run)
    return edges, owners_of(np.diff(nested.ring_starts)).take(start)


def in_order(edges: Floats, owner: Ints) -> tuple[Floats, Ints]:
    """Return the edges and their owners by owner, and then by left x."""
    order = _core.best_first(-edges[:, LEFT], owner)
    return edges.take(order, axis=0), owner.take(order)


def envelope_areas(xyxy: Floats) -> Floats:
    """Return width times height."""
    return (xyxy[:, 2] - xyxy[:, 0]) * (xyxy[:, 3] - xyxy[:, 1])


def signed_areas(edges: Floats, owner: Ints, xyxy: Floats) -> Floats:
    """Return each owner's signed area. It is added up in integers, so length costs no digits."""
    scale = np.ldexp(
        1.0, _AREA_BITS - np.maximum(np.frexp(envelope_areas(xyxy))[1], _LEAST_EXPONENT)
    )
    width = edges[:, RIGHT] - edges[:, LEFT]
    above = (edges[:, Y] + edges[:, SLOPE] * width * 0.5) * width
    steps = np.maximum(above * scale.take(owner) + 0.5, 0).astype(np.int64)
    total = np.zeros(len(xyxy), dtype=np.int64)
    np.add.at(total, owner, np.where(edges[:, SIGN] > 0, -steps, steps))
    return np.asarray(total / scale)


def as_shapes(edges: Floats, owner: Ints, xyxy: Floats, area: Floats) -> Shapes:
    """Return edges that are `in_order` as one shape for each owner."""
    offsets = offsets_of(np.bincount(owner, minlength=len(area)))
    return _core.laid_out(Shapes(Kind.POLYGONS, edges, np.column_stack([xyxy, area]), offsets))


def _sound(
    edges: Floats, owner: Ints, xyxy: Floats, shape_of: Ints, doubtful: Ints, either_way: bool
) -> tuple[Floats, Ints]:
    """Test the `doubtful` owners, and mend those that fail. The edges are sorted, and stay so."""
    check_depth(edges, owner, shape_of)
    # An overlap never comes out above 1, so claim twice the area and look for exactly a half.
    doubled = as_shapes(
        edges, owner, xyxy[shape_of], 2 * signed_areas(edges, owner, xyxy[shape_of])
    )
    is_faulty = np.zeros(len(shape_of), dtype=bool)
    is_faulty[doubtful] = _core.aligned(doubled, doubtful, doubled, doubtful, Divisor.FIRST) != 0.5
    if not (faulty := is_faulty[owner]).any():
        return edges, owner
    mended, mended_owner = in_order(*boundary(edges[faulty], owner[faulty], shape_of, either_way))
    owner = np.concatenate([owner[~faulty], mended_owner])
    order = owner.argsort(kind="stable")
    rows = np.concatenate([(~faulty).nonzero()[0], len(edges) + np.arange(len(mended))])
    return np.concatenate([edges, mended]).take(rows.take(order), axis=0), owner.take(order)
