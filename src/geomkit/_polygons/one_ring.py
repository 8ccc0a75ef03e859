"""Fit packed shapes to formats that hold one ring within the image, such as YOLO's."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from geomkit import _core
from geomkit._arrays import Bools, Floats, Ints, expand, ignoring_underflow, offsets_of, owners_of
from geomkit._core import Shapes
from geomkit._core.edges import clipped, following
from geomkit._core.shapes import LEFT, RIGHT, SIGN, SLOPE, Y
from geomkit._polygons import bridges, pack
from geomkit._polygons.pack import Nested

# Lengths and areas that differ by less than this share differ only by rounding.
_ROUNDING = 1e-11


@ignoring_underflow
def clip(nested: Nested, windows: Floats) -> Nested:
    """Return the part of each shape in its xyxy window, with as many rings as before."""
    of_rings = windows.repeat(np.diff(nested.part_starts[nested.shape_starts]), axis=0)
    x, y = nested.points.T
    x, y, ring_starts = clipped(x, y, nested.ring_starts, of_rings)
    return nested._replace(points=np.column_stack([x, y]), ring_starts=ring_starts)


@ignoring_underflow
def join(nested: Nested) -> tuple[Floats, Ints]:
    """Return the points and `(N + 1,)` offsets of one ring for each shape; none without area.

    A ring winds once round what its shape covers and not at all elsewhere, so the even-odd rule
    and the winding rule fill it alike. Shapes that cross or overlap themselves are made valid
    first. The others keep their vertices, and the direction of their first ring.
    """
    nested = pack.keep_points(nested, pack.is_distinct(nested))
    shapes, count = _core.prepare_polygons(nested), len(nested.shape_starts) - 1
    sizes, ring_offsets = np.diff(nested.ring_starts), nested.part_starts[nested.shape_starts]
    owner, signs = owners_of(np.diff(ring_offsets)), pack.inside_signs(nested)
    has_area, is_valid = shapes.area > 0, _is_valid(nested, shapes, signs, owner)

    kept = ((is_valid & has_area).take(owner) & (sizes > 2)).nonzero()[0]
    is_reversed = (signs != signs.take(ring_offsets.take(owner))).repeat(sizes)
    mirrored = (nested.ring_starts[:-1] + nested.ring_starts[1:] - 1).repeat(sizes)
    rows = np.arange(len(nested.points))
    points = nested.points.take(np.where(is_reversed, mirrored - rows, rows), axis=0)
    traced, traced_owner = _boundary_rings(shapes, has_area & ~is_valid)
    rings = pack.concatenate([pack.of_rings(points, nested.ring_starts), traced])
    owner = np.concatenate([owner.take(kept), traced_owner])
    kept = np.concatenate([kept, len(sizes) + np.arange(len(traced_owner))])
    points, ring_starts = pack.take(rings, kept.take(owner.argsort(kind="stable")))[:2]

    # Each bridge adds two points.
    ring_counts = np.bincount(owner, minlength=count)
    first_rings = offsets_of(ring_counts)
    lengths = np.diff(ring_starts.take(first_rings))
    offsets = offsets_of(lengths + 2 * np.maximum(ring_counts - 1, 0))
    joined = np.empty((offsets[-1], 2))
    joined[expand(offsets[:-1], lengths)] = points
    for shape in (ring_counts > 1).nonzero()[0].tolist():
        own = ring_starts[first_rings[shape] : first_rings[shape + 1] + 1].tolist()
        parts = [points[start:stop] for start, stop in pairwise(own)]
        joined[offsets[shape] : offsets[shape + 1]] = bridges.walk(
            parts, bridges.spanning_tree(parts)
        )
    return joined, offsets


def _is_valid(nested: Nested, shapes: Shapes, signs: Floats, owner: Ints) -> Bools:
    """Return which shapes' rings, turned by `signs`, wind once round the inside and nowhere else.

    Making a shape valid drops edges round what it winds twice, which shortens its boundary, and
    turns those round what it winds backwards, which changes its area.
    """
    assert shapes.offsets is not None
    count, sizes, x = len(shapes), np.diff(nested.ring_starts), nested.points[:, 0]
    runs = np.abs(x.take(following(nested.ring_starts)) - x)
    drawn = np.bincount(owner.repeat(sizes), runs, count)
    valid_runs = shapes.values[:, RIGHT] - shapes.values[:, LEFT]
    valid = np.bincount(owners_of(np.diff(shapes.offsets)), valid_runs, count)
    area = np.bincount(owner, pack.signed_areas(nested.points, sizes) * signs, count)
    is_as_long: Bools = np.abs(drawn - valid) <= _ROUNDING * drawn
    return is_as_long & (np.abs(area - shapes.area) <= _ROUNDING * shapes.area)


def _boundary_rings(shapes: Shapes, chosen: Bools) -> tuple[Nested, Ints]:
    """Return the signed edges of the `chosen` shapes as clockwise rings, and the shape of each."""
    assert shapes.offsets is not None
    owner = owners_of(np.diff(shapes.offsets))
    own, owner = shapes.values[chosen.take(owner)], owner[chosen.take(owner)]
    top, bottom = shapes.xyxy[owner, 1], shapes.xyxy[owner, 3]
    rise = own[:, SLOPE] * (own[:, RIGHT] - own[:, LEFT])
    left = np.array([own[:, LEFT], (top + own[:, Y]).clip(top, bottom)])
    right = np.array([own[:, RIGHT], (top + (own[:, Y] + rise)).clip(top, bottom)])
    start, end = np.where(own[:, SIGN] > 0, [left, right], [right, left])
    # As many edges end on a vertical line as start there. Any pairing winds round the same, and in
    # sorted order the vertical edges between them are shortest.
    successor = np.empty(len(own), dtype=np.int64)
    successor[np.lexsort((*end[::-1], owner))] = np.lexsort((*start[::-1], owner))
    order, bounds = pack.cycles(successor)
    rings = pack.of_rings(np.vstack([start, end]).T.take(order, axis=0).reshape(-1, 2), 2 * bounds)
    is_apart = np.abs(start[1].take(successor) - end[1]) > _ROUNDING * (bottom - top)
    kept = np.column_stack([np.ones(len(order), dtype=bool), is_apart.take(order)]).ravel()
    return pack.keep_points(rings, kept), owner.take(order.take(bounds[:-1]))
