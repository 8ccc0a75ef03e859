"""Simplifying to a stated loss, and fitting shapes to one ring, against shapely."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import geomkit as gk
from geomkit import simplify_polygon
from geomkit._polygons import one_ring, visvalingam
from tests.support.random_input import rngs

SQUARE = np.array([[0, 0], [4, 0], [4, 4], [0, 4]])


def windings(ring, points):
    """Count the turns of a ring round each point, by adding up angles."""
    rays = (ring @ [1, 1j])[:, None] - points @ [1, 1j]
    return np.rint(np.angle(np.roll(rays, -1, axis=0) / rays).sum(axis=0) / (2 * np.pi))


def covered(shape):
    """Return parts minus holes, where a ring covers the faces that it winds around."""

    def inside(ring):
        if len(ring) < 3:
            return shapely.Polygon()
        faces = shapely.polygonize([shapely.node(shapely.LineString([*ring, ring[0]]))]).geoms
        probes = shapely.get_coordinates([face.point_on_surface() for face in faces])
        return shapely.union_all(np.array(faces, object)[windings(ring, probes) != 0])

    parts = [inside(a) - shapely.union_all([*map(inside, holes)]) for a, *holes in shape]
    return shapely.union_all(parts)


def iou(a, b):
    return (a & b).area / (a | b).area


def maze(rng):
    """Return a simple ring with narrow, winding gaps, which a careless shortcut would cross."""
    points = shapely.multipoints(rng.uniform(0, 100, (rng.integers(5, 150), 2)))
    ring = shapely.get_coordinates(shapely.concave_hull(points, rng.choice([0, 0.2])))
    return ring[:: rng.choice([1, -1])]


def tangle(rng):
    """Return parts with holes that cross and overlap; on a grid, they also share edges."""
    draw = rng.uniform if rng.random() < 0.5 else rng.integers
    counts = rng.choice([1, 1, 2], rng.integers(4))
    return [[draw(0, 9, (rng.integers(3, 9), 2)) * 1.0 for _ in range(n)] for n in counts]


@given(rngs, st.sampled_from([None, 0, 0.5, 0.9, 0.99]), st.sampled_from([None, 0, 3, 30]))
def test_both_bounds_hold_and_the_ring_stays_simple(rng, min_iou, tolerance):
    ring = maze(rng)
    min_iou = 0.8 if min_iou is None and tolerance is None else min_iou
    with np.errstate(all="raise"):
        simpler = simplify_polygon(ring, min_iou=min_iou, tolerance=tolerance)
    rows = [ring.tolist().index(point) for point in simpler.tolist()]
    assert rows == sorted(set(rows)) and shapely.LinearRing(simpler).is_simple
    assert iou(shapely.Polygon(ring), shapely.Polygon(simpler)) >= (min_iou or 0)
    if tolerance is not None:
        along = shapely.points(shapely.LinearRing(ring).segmentize(1).coords)
        assert shapely.distance(along, shapely.LinearRing(simpler)).max() <= tolerance + 1e-9


@given(rngs, st.sampled_from([0.5, 0.8, 0.95]))
def test_the_iou_holds_for_a_ring_that_crosses_itself(rng, min_iou):
    ring = rng.normal(size=(40, 2)).cumsum(axis=0)
    simpler = simplify_polygon(ring, min_iou=min_iou)
    assert len(simpler) < 40 and iou(covered([[ring]]), covered([[simpler]])) >= min_iou


def test_real_objects_keep_about_half_their_vertices(coco_objects):
    rings = [ring for ring, *others in coco_objects if not others]
    rings = [ring for ring in rings if shapely.LinearRing(ring).is_simple]
    simpler = [simplify_polygon(ring, min_iou=0.95) for ring in rings]
    assert sum(map(len, simpler)) <= 0.52 * sum(map(len, rings))
    for before, after in zip(rings, map(shapely.Polygon, simpler), strict=True):
        assert after.is_valid and iou(shapely.Polygon(before), after) >= 0.95


@pytest.mark.parametrize("scale, offset", [(1 / 640, 0), (0.3, 4e6), (1e100, 0), (1e-100, 0)])
@pytest.mark.parametrize("min_iou, tolerance", [(0.95, None), (None, 1), (0.9, 2)])
def test_scale_and_offset_decide_no_tie(coco_masks, scale, offset, min_iou, tolerance):
    for mask in coco_masks[:400:40]:
        ring = max(gk.mask_to_polygon_groups(mask, outline="edges")[0], key=len)
        moved = simplify_polygon(
            ring * scale + offset, min_iou=min_iou, tolerance=tolerance and tolerance * scale
        )
        simpler = simplify_polygon(ring, min_iou=min_iou, tolerance=tolerance)
        assert simpler.dtype == ring.dtype and np.array_equal(moved, simpler * scale + offset)


@pytest.mark.parametrize("bound", [{"min_iou": 1}, {"tolerance": 0}])
def test_without_loss_only_needless_vertices_go(bound):
    ring = np.array([[0, 0], [0, 0], [1, 1], [3, 3], [6, 0], [6, -1], [6, -9], [0, -9], [0, 0]])
    for offset in (0, 2**60):
        simpler = simplify_polygon(ring[:, None] + offset, **bound) - offset
        assert simpler.tolist() == [[0, 0], [3, 3], [6, 0], [6, -9], [0, -9]]
    line = np.arange(20).reshape(10, 2)
    for flat in (line, line * 0, line[:2], line[:0]):
        assert len(simplify_polygon(flat, **bound)) == min(len(flat), 3)


def test_a_large_spiky_ring_is_not_measured_pair_by_pair():
    """`Polygons` refuses this one, for the number of its edges above each other."""
    count = 70_000
    teeth = np.column_stack([np.arange(count) % 2 * 9.0, np.arange(count)])
    comb = np.vstack([teeth, [[-1000, count], [-1000, 0]]])
    assert len(simplify_polygon(comb, min_iou=0.95)) == 4


@pytest.mark.parametrize(
    "bounds", [{}, {"min_iou": 95}, {"min_iou": np.nan}, {"tolerance": -1}, {"tolerance": np.nan}]
)
def test_a_bad_bound_is_refused(bounds):
    with pytest.raises(ValueError, match=f"`{next(iter(bounds), 'min_iou')}`"):
        simplify_polygon(SQUARE, **bounds)


@given(rngs, st.sampled_from([0.7, 0.95, 1]), st.booleans())
def test_whole_shapes_are_clipped_and_simplified_against_their_originals(rng, min_iou, is_cut):
    shapes = gk.Polygons([[], *(tangle(rng) for _ in range(4)), maze(rng) / 10])
    window = [0.5, 0.25, 8, 9] if is_cut else [0, 0, 10, 10]
    clipped = one_ring.clip(shapes._nested, np.tile(window, (len(shapes), 1)) * 1.0)
    simpler, ious = visvalingam.simplify_shapes(clipped, min_iou, shapes._prepared)
    assert (simpler.points >= window[:2]).all() and (simpler.points <= window[2:]).all()
    for shape, area, cut, result, measured in zip(
        shapes,
        shapes.area,
        gk.Polygons._around(clipped).area,
        gk.Polygons._around(simpler),
        ious,
        strict=True,
    ):
        assert cut == pytest.approx((covered(shape) & shapely.box(*window)).area, abs=1e-9)
        assert measured == gk.polygon_iou_aligned([result], [shape])[0]
        assert measured >= min(min_iou, cut / (area or 1) - 1e-9)


@given(rngs)
def test_a_joined_ring_winds_once_round_what_the_shape_covers(rng):
    shapes = [tangle(rng) for _ in range(5)]
    points, offsets = one_ring.join(gk.Polygons(shapes)._nested)
    probes = rng.uniform(0, 9, (300, 2))
    for shape, ring in zip(shapes, np.split(points, offsets[1:-1]), strict=True):
        region = covered(shape)
        assert np.array_equal(abs(windings(ring, probes)), shapely.contains_xy(region, *probes.T))
        assert gk.polygon_area(ring) == pytest.approx(region.area, abs=1e-9)


def test_joining_keeps_the_vertices_of_valid_shapes():
    ring, hole = SQUARE[::-1] * 0.7, SQUARE[::-1] * 0.1 + 1
    points, offsets = one_ring.join(gk.Polygons([ring, [], [ring, hole], ring[:2]])._nested)
    assert offsets.tolist() == [0, 4, 4, 14, 14] and np.array_equal(points[:4], ring)
    assert {*map(tuple, points[4:])} == {*map(tuple, ring), *map(tuple, hole)}


def test_real_objects_become_one_ring_within_the_bound(coco_objects):
    shapes = gk.Polygons([[[ring] for ring in rings] for rings in coco_objects])
    points, offsets = one_ring.join(visvalingam.simplify_shapes(shapes._nested, 0.95)[0])
    rings = np.split(points, offsets[1:-1])
    assert gk.polygon_iou_aligned(rings, shapes).min() >= 0.95
    assert list(map(gk.polygon_area, rings)) == pytest.approx(gk.Polygons(rings).area)
    assert len(points) < 0.52 * len(shapes._nested.points)
