import numpy as np
import pytest
import shapely
import supervision as sv
from hypothesis import given
from hypothesis import strategies as st

import geomkit as gk
from geomkit.config import POLYGON_DATA_FIELD
from geomkit.regions import fraction_inside, fraction_inside_pairs, min_area_rect
from tests.support import random_input
from tests.support.shapely_shapes import KINDS, detections_of, of_mask, regions_of

UTM = np.array([5e5, 4e6])


def least_area(points):
    """Try the direction between every two points of shapely's hull."""
    hull = shapely.get_coordinates(shapely.convex_hull(shapely.multipoints(points))) @ [1, 1j]
    sides = (hull[:, None] - hull).ravel()
    sides = np.append(sides[sides != 0], 1)
    turned = hull * (np.abs(sides) / sides)[:, None]
    return (np.ptp(turned.real, axis=1) * np.ptp(turned.imag, axis=1)).min()


def assert_smallest(corners, points, tolerance=1e-9):
    sides = (np.roll(corners, -1, axis=0) - corners) @ [1, 1j]
    assert abs(sides[0] * sides[1]) == pytest.approx(least_area(points), abs=100 * tolerance)
    assert abs(sides[0] + sides[2]) + abs((sides[0] * sides[1].conj()).real) < 1000 * tolerance
    around = shapely.convex_hull(shapely.multipoints(corners))
    assert shapely.distance(around, shapely.points(points)).max() < tolerance
    assert abs(sides[0].imag) <= sides[0].real + tolerance


@given(random_input.rngs, st.sampled_from([0, 1]))
def test_rectangles_are_smallest_also_on_a_map(rng, far):
    """Lattice points give repeats, lines and ties."""
    shapes = [rng.normal(0, 9, (rng.integers(1, 40), 2)) for _ in range(6)]
    shapes += [rng.integers(0, 4, (rng.integers(1, 9), 2)) for _ in range(12)]
    shapes += [random_input.circle(50, 9.0), np.outer(rng.random(7), rng.normal(0, 9, 2))]
    rectangles = min_area_rect([shape + far * UTM for shape in shapes]) - far * UTM
    for corners, points in zip(rectangles, shapes, strict=True):
        assert_smallest(corners, points, 1e-8 if far else 1e-11)


def test_a_ring_that_closes_a_rounding_error_away_has_the_same_rectangle():
    ring = [[29.7, 27.3], [19.8, 19.1], [98.8, 56.6], [65.5, 28.2], [29.700000000000003, 27.3]]
    assert_smallest(min_area_rect([ring])[0], np.array(ring[:4]))


@given(random_input.rngs)
def test_rectangles_of_near_copies_are_smallest(rng):
    shapes = [random_input.near_copies(rng, size) for size in [3, 4, 5, 6] * 5]
    for corners, points in zip(min_area_rect(shapes), shapes, strict=True):
        assert_smallest(corners, points, 1e-10)


@given(random_input.rngs)
def test_rectangles_of_masks_hold_whole_pixels(rng):
    masks = random_input.masks(rng, 4, side=40)
    masks[1] = False
    rectangles = min_area_rect(masks)
    compact = gk.Detections(np.zeros((4, 4)), masks).to_compact_masks().mask
    for same in (compact, list(masks), masks.astype(np.uint8)):
        np.testing.assert_array_equal(min_area_rect(same), rectangles)
    for corners, mask in zip(rectangles, masks, strict=True):
        if mask.any():
            assert_smallest(corners, shapely.get_coordinates(of_mask(mask)))
        else:
            assert not corners.any()


def test_rectangles_of_real_objects_take_in_all_parts(coco_objects):
    shapes = [[[ring] for ring in parts] for parts in coco_objects]
    for corners, parts in zip(min_area_rect(gk.Polygons(shapes)), coco_objects, strict=True):
        assert_smallest(corners, np.vstack(parts))


def test_nothing_has_a_rectangle_of_zeros():
    assert min_area_rect([]).shape == min_area_rect(np.zeros((0, 5, 5), bool)).shape == (0, 4, 2)
    assert not min_area_rect([[], np.empty((0, 2))]).any()
    with pytest.raises(ValueError, match=r"`shapes\[1\]` row 2"):
        min_area_rect([random_input.circle(3), [[0, 0], [1, 0], [np.nan, 1]]])


@pytest.mark.parametrize("kind", KINDS)
@given(random_input.rngs)
def test_fractions_agree_with_shapely(kind, rng):
    detections = detections_of(kind, random_input.angled(rng, 5, 70), rng)
    rings = [random_input.outline(rng, 9, radius) + 35 - radius for radius in (4, 30, 200)]
    zones = [[rings[0]], [rings[1], rings[0]], [rings[2]]]
    regions = regions_of(detections, kind)[:, None]
    shared = shapely.intersection(regions, [shapely.Polygon(z[0], z[1:]) for z in zones])
    expected = shapely.area(shared) / shapely.area(regions)
    np.testing.assert_allclose(fraction_inside(detections, zones), expected, atol=1e-11)


def test_objects_can_be_their_own_zones():
    small, large = random_input.circle(4, 1.0), random_input.circle(4, 2.0)
    detections, zones = gk.Detections.from_polygons([small, large]), gk.Polygons([small, large])
    detections.data[POLYGON_DATA_FIELD] = zones
    np.testing.assert_allclose(fraction_inside(detections, zones), [[1, 1], [1 / 4, 1]])


def test_objects_without_area_are_in_no_zone():
    zones = [random_input.circle(8, 50.0)]
    detections = gk.Detections(np.array([[1, 1, 1, 5], [5, 1, 1, 5], [5, 5, 1, 1]]))
    assert not fraction_inside(detections, zones).any()
    detections.mask = np.zeros((3, 4, 4), dtype=bool)
    assert not fraction_inside(detections, zones).any()
    assert fraction_inside(detections[:0], zones).shape == (0, 1)
    assert fraction_inside(detections, []).shape == (3, 0)
    with pytest.raises(TypeError, match="`detections` is of type ndarray"):
        fraction_inside(detections.xyxy, zones)


@pytest.mark.parametrize("kind", KINDS)
def test_rectangles_of_detections_go_around_their_most_precise_geometry(kind):
    rng = np.random.default_rng(0)
    detections = detections_of(kind, random_input.angled(rng, 5, 70), rng)
    for corners, region in zip(
        min_area_rect(detections), regions_of(detections, kind), strict=True
    ):
        assert_smallest(corners, shapely.get_coordinates(region))


@pytest.mark.parametrize("zone_kind", KINDS)
@pytest.mark.parametrize("kind", KINDS)
def test_pairs_and_zones_of_any_geometry_agree_with_shapely(kind, zone_kind):
    rng = np.random.default_rng(1)
    objects = detections_of(kind, random_input.angled(rng, 20, 70), rng)
    zones = detections_of(zone_kind, random_input.angled(rng, 9, 70) * [1, 1, 2, 2, 1], rng)
    regions = regions_of(objects, kind)[:, None]
    shared = shapely.intersection(regions, regions_of(zones, zone_kind))
    expected = shapely.area(shared) / shapely.area(regions)
    np.testing.assert_allclose(fraction_inside(objects, zones), expected, atol=1e-11)
    for least in (0, 0.31):
        i, j, share = fraction_inside_pairs(objects, zones, min_fraction=least)
        assert len(i) and np.array_equal([i, j], (expected > least).nonzero())
        np.testing.assert_allclose(share, expected[i, j], atol=1e-11)


@pytest.mark.parametrize("far", [0, UTM])
def test_a_min_fraction_of_1_finds_what_lies_wholly_in_a_zone(far):
    rng = np.random.default_rng(0)
    objects = detections_of("corners", random_input.angled(rng, 300, 70), rng).translate(
        far + UTM * 0
    )
    zone = random_input.circle(50, 40.0) + 35 + far
    i, _, _ = fraction_inside_pairs(objects, [zone], min_fraction=1)
    inside = shapely.Polygon(zone).covers(regions_of(objects, "corners"))
    assert 20 < len(i) < 300 and np.array_equal(i, inside.nonzero()[0])


def test_supervisions_zones_are_zones():
    boxes, ring = gk.Detections(np.array([[0, 0, 4, 4]])), np.array([[0, 0], [2, 0], [0, 2]])
    zone = sv.PolygonZone(ring)
    assert fraction_inside(boxes, zone).tolist() == [[0.125]]
    assert fraction_inside(boxes, {1: zone, 2: 2 * ring}.values()).tolist() == [[0.125, 0.5]]
    assert fraction_inside(boxes, sv.Detections(np.array([[0, 0, 1, 4]]))).tolist() == [[0.25]]


def test_too_many_cells_point_to_the_pairs():
    many = gk.Detections(np.arange(50_000)[:, None] + np.array([0, 0, 1, 1]))
    with pytest.raises(ValueError, match="`fraction_inside_pairs`"):
        fraction_inside(many, many)
    assert len(fraction_inside_pairs(many, many)[0]) == len(many)
