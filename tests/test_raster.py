import math
from fractions import Fraction

import cv2
import numpy as np
import pytest
import shapely
import supervision as sv
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask
from scipy import ndimage

import geomkit as gk
from geomkit.config import POLYGON_DATA_FIELD
from tests.support import random_input
from tests.support.covered import without_strays
from tests.support.shapely_shapes import of_mask


def check_round_trip(mask, **options):
    """Every pixel comes back, and any new one lies on a bridge."""
    groups = gk.mask_to_polygon_groups(mask)
    assert len(groups) == ndimage.label(mask, np.ones((3, 3)))[1]
    rings = [ring for group in groups for ring in group]
    assert len(rings) - len(groups) == ndimage.label(np.pad(~mask, 1, constant_values=1))[1] - 1
    merged = gk.merge_multi_segment(rings, **options)
    again = gk.polygon_to_mask(merged, mask.shape[::-1]).astype(bool)
    assert again[mask].all()

    def edges(ring):
        return set(map(tuple, np.hstack([ring, np.roll(ring, -1, axis=0)]).tolist()))

    own = set().union(*map(edges, rings), *(edges(ring[::-1]) for ring in rings))
    bridges = shapely.multilinestrings(np.reshape(list(edges(merged) - own), (-1, 2, 2)))
    added = shapely.points(np.argwhere(again & ~mask)[:, ::-1])
    assert (shapely.distance(added, bridges) < 1).all()


def test_real_masks_survive(coco_masks):
    """All that have bridges, and a sample of the plain ones."""
    for row, mask in enumerate(coco_masks):
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        crop = mask[max(y - 1, 0) : y + height + 1, max(x - 2, 0) : x + width + 1]
        if row % 20 == 0 or sum(map(len, gk.mask_to_polygon_groups(crop))) > 1:
            check_round_trip(crop, orient=True, shortest_seams=True)


@given(random_input.rngs, st.sampled_from([0, 1, 2]), st.booleans(), st.booleans())
def test_noise_survives(rng, blur, orient, shortest):
    mask = ndimage.gaussian_filter(rng.normal(size=(23, 31)), blur) > 0
    check_round_trip(mask, orient=orient, shortest_seams=shortest)


def test_an_island_in_a_hole_is_its_own_component():
    mask = np.hypot(*(np.indices((61, 61)) - 30)) % 12 < 6
    mask &= np.hypot(*(np.indices((61, 61)) - 30)) < 30
    groups = gk.mask_to_polygon_groups(mask)
    assert sorted(map(len, groups)) == [1, 2, 2]
    area = sum(cv2.contourArea(g[0]) - sum(map(cv2.contourArea, g[1:])) for g in groups)
    rings = [ring[::-1] if k % 2 else ring for k, group in enumerate(groups) for ring in group]
    assert gk.polygon_area(gk.merge_multi_segment(rings, orient=True)) == area
    check_round_trip(mask)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 3)])
def test_a_blank_mask_has_no_outline(shape):
    blank = np.zeros(shape, bool)
    assert gk.mask_to_polygon_groups(blank) == gk.mask_to_polygons(blank) == []


def test_a_far_vertex_is_refused_not_wrapped():
    with pytest.raises(ValueError, match=r"`polygon` row 1 .* 2\*\*24"):
        gk.polygon_to_mask([[0, 0], [2**32, 0], [0, 5]], (8, 8))


def by_pycocotools(ring, width, height):
    if len(ring) < 3:
        return np.zeros((height, width), bool)
    rles = coco_mask.frPyObjects([np.ravel(ring).astype(float).tolist()], height, width)
    return coco_mask.decode(rles)[..., 0] > 0


def by_centres(ring, width, height):
    """Count the edges strictly to the right of each centre, in rational arithmetic."""
    points = [tuple(map(Fraction, point)) for point in np.asarray(ring, float).tolist()]
    winding = np.zeros((height, width), int)
    for (x0, y0), (x1, y1) in zip(points, points[1:] + points[:1], strict=True):
        for row in range(height):
            if min(y0, y1) <= (y := Fraction(2 * row + 1, 2)) < max(y0, y1):
                x = x0 + (y - y0) * (x1 - x0) / (y1 - y0)
                winding[row] += (np.arange(width) < math.ceil(x - Fraction(1, 2))) * (
                    1 if y1 > y0 else -1
                )
    return winding != 0


ORACLES = {"center": by_centres, "coco": by_pycocotools}
rules = pytest.mark.parametrize("rule", ORACLES)


def random_ring(rng):
    """Vertices on coarse grids put many edges through centres, or within rounding of them."""
    grid, reach = rng.choice([1, 2, 10, 3, 1e9]), rng.choice([3, 3, 300])
    count = rng.choice([0, *range(2, 9)])  # a list of lone points would be one OpenCV contour
    return np.round(rng.uniform(-reach, 12 + reach, (count, 2)) * grid) / grid


@rules
@given(rng=random_input.rngs)
def test_a_rule_fills_parts_minus_holes(rule, rng):
    shapes = [
        [[random_ring(rng) for _ in range(rng.choice([1, 1, 3]))] for _ in range(rng.integers(3))]
        for _ in range(6)
    ]
    shapes, size = list(map(without_strays, shapes)), rng.integers(1, 14, 2).tolist()
    with np.errstate(all="raise"):
        masks = gk.CompactMask.from_polygons(shapes, size[::-1], rule=rule)
    for row, shape in enumerate(shapes):
        expected = np.zeros(size[::-1], bool)
        for part in shape:
            outer, *holes = (ORACLES[rule](ring, *size) for ring in part)
            expected |= outer & ~np.any(holes, axis=0)
        assert np.array_equal(gk.polygon_to_mask(shape, size, rule=rule), expected)
        assert masks[row : row + 1].to_coco_rle()[0]["counts"] == gk.mask_to_rle(expected, True)


def test_real_objects_fill_as_in_pycocotools(coco_objects):
    shapes = [[[ring] for ring in rings] for rings in coco_objects]
    rles = gk.CompactMask.from_polygons(shapes, (480, 600)).to_coco_rle()
    for rings, rle in zip(coco_objects, rles, strict=True):
        each = coco_mask.frPyObjects([ring.ravel().tolist() for ring in rings], 480, 600)
        assert rle["counts"].encode() == coco_mask.merge(each)["counts"]


@pytest.mark.parametrize("axis", [0, 1])
def test_a_polygon_just_off_the_canvas_sets_no_pixel(axis):
    for edge, pixels in [(-0.5, 0), (-0.01, 0), (0, 6)]:
        ring = np.roll([[-5, 1], [edge, 1], [edge, 6], [-5, 6]], axis, axis=1)
        assert gk.polygon_to_mask(ring, (8, 8)).sum() == pixels
        assert np.array_equal(gk.polygon_to_mask(ring, (8, 8)), sv.polygon_to_mask(ring, (8, 8)))


@rules
def test_bands_of_columns_change_nothing(rule):
    """The copies cross the columns over 2**21 times in all."""
    ring = np.random.default_rng(0).uniform(-9, 30, (40, 2))
    hole = np.random.default_rng(1).uniform(0, 9, (5, 2))
    outer, inner = (ORACLES[rule](each, 20, 7) for each in (ring, hole))
    assert np.array_equal(gk.polygon_to_mask([[ring]] * 8000, (20, 7), rule=rule), outer)
    found = gk.polygon_to_mask([[ring, hole]] * 8000, (20, 7), rule=rule)
    assert np.array_equal(found, outer & ~inner)


@rules
def test_a_canvas_only_crops(rule):
    triangle = [[9, 10], [29, 0], [29, 19]]
    whole = gk.polygon_to_mask(triangle, (40, 40), rule=rule)
    for width, height in [(10, 20), (20, 10), (0, 3), (3, 0)]:
        cut = gk.polygon_to_mask(triangle, (width, height), rule=rule)
        assert cut.dtype == np.uint8 and np.array_equal(cut, whole[:height, :width])


@rules
def test_a_rule_takes_far_vertices_up_to_its_limit(rule):
    wedge = np.array([[-1e12, 2], [1e12, 2], [0, 1e12]])
    assert np.array_equal(gk.polygon_to_mask(wedge, (5, 6), rule=rule), by_centres(wedge, 5, 6))
    with pytest.raises(ValueError, match=r"`polygon` .* 2\*\*40"):
        gk.polygon_to_mask(wedge * 2, (5, 6), rule=rule)


OUTER = np.array([[0, 0], [6, 0], [6, 6], [0, 6]])
HOLE, ISLAND = OUTER // 3 + 1, OUTER // 6 + 7
HOLED = shapely.Polygon(OUTER, [HOLE])
BOTH = shapely.MultiPolygon([HOLED, shapely.Polygon(ISLAND)])
LAYOUTS = [
    *((ring, shapely.Polygon(OUTER)) for ring in (OUTER, OUTER.tolist(), OUTER[:, None], [OUTER])),
    *((ring, shapely.Polygon(OUTER)) for ring in (OUTER[:, None].tolist(), list(OUTER[:, None]))),
    (HOLED.exterior, shapely.Polygon(OUTER)),
    *((part, HOLED) for part in ([OUTER, HOLE], np.array([OUTER, HOLE]), (OUTER[:, None], HOLE))),
    *((part, HOLED) for part in (HOLED, shapely.force_3d(HOLED), [OUTER.tolist(), [], HOLE])),
    *((parts, BOTH) for parts in ([[OUTER, HOLE], [ISLAND]], [[], [OUTER, HOLE], ISLAND], BOTH)),
    *((parts, BOTH) for parts in (list(BOTH.geoms), shapely.GeometryCollection([BOTH]))),
    ({"type": "Feature", "geometry": BOTH.__geo_interface__}, BOTH),
    *((none, shapely.Polygon()) for none in ([], [[]], OUTER[:0], OUTER[:2], shapely.Polygon())),
    ({"type": "Feature", "geometry": None}, shapely.Polygon()),
]


@pytest.mark.parametrize(("shape", "geometry"), LAYOUTS)
def test_every_layout_of_a_shape(shape, geometry):
    y, x = np.indices((9, 9)) + 0.5
    filled = gk.polygon_to_mask(shape, (9, 9), rule="center")
    assert np.array_equal(filled, shapely.contains_xy(geometry, x, y))


def test_shapes_are_taken_and_joined_as_lists_are():
    shapes, rows = [shape for shape, _ in LAYOUTS], np.array([14, 0, 19, 7, 7, 21])
    whole = gk.Polygons(shapes)
    assert whole[rows] == gk.Polygons([shapes[row] for row in rows])
    assert whole == gk.Polygons([gk.Polygons([shape])[0] for shape in shapes])
    assert gk.Polygons(np.array([OUTER, HOLE])) == gk.Polygons([OUTER.tolist(), HOLE.tolist()])


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ([[OUTER], [OUTER, HOLE * np.nan]], r"\[1\]\[1\]\[1\]` row 0 .* finite"),
        ([OUTER, np.ones((4, 3))], r"\[1\]\[1\]` has shape"),
        (OUTER.ravel(), r"\[1\]` is a flat list"),
        ([[0, 0], [1]], r"\[1\]` is ragged"),
        ([[[[OUTER]]]], r"\[1\]` is nested too deeply"),
        (shapely.Point(0, 0), r"\[1\]` has the GeoJSON type 'Point'"),
        ({"type": "Polygon"}, r"\[1\]` is of type NoneType"),
        (None, r"\[1\]` is of type NoneType"),
    ],
)
def test_a_bad_shape_is_named(shape, message):
    with pytest.raises((TypeError, ValueError), match="`shapes" + message):
        gk.Polygons([OUTER, shape])


@given(random_input.rngs, st.sampled_from([0, 0, 1]), st.sampled_from([-0.5, 0, 0.2]))
def test_edges_hold_exactly_the_pixels(rng, blur, level):
    mask = ndimage.gaussian_filter(rng.normal(size=rng.integers(1, 25, 2)), blur) > level
    groups = gk.mask_to_polygon_groups(mask, outline="edges")
    assert list(map(len, groups)) == list(map(len, gk.mask_to_polygon_groups(mask)))
    assert sum(shapely.Polygon(outer, holes).area for outer, *holes in groups) == mask.sum()
    for rule in ORACLES:
        assert np.array_equal(gk.polygon_to_mask(groups, mask.shape[::-1], rule=rule), mask)
    for ring in (ring for group in groups for ring in group):
        moves = ring != np.roll(ring, 1, axis=0)  # along x and y in turn
        assert ring.dtype == np.int32 and (moves == ~np.roll(moves, 1, axis=0)).all()


@pytest.mark.parametrize("density", [0.3, 0.5, 0.6, 0.9])
def test_thousands_of_contours_nest_as_in_opencv(density):
    mask = np.pad(np.random.default_rng(0).random((300, 300)) < density, ((3, 0), (5, 0)))
    mask[50:120, 50:120] = np.hypot(*(np.indices((70, 70)) - 35)) % 6 < 3

    def contours(mode):
        traced, links = cv2.findContours(mask.view(np.uint8), mode, cv2.CHAIN_APPROX_SIMPLE)
        return [ring[:, 0].tolist() for ring in traced], links[0, :, 3].tolist()

    expected = [ring for ring in contours(cv2.RETR_TREE)[0] if len(ring) >= 3]
    assert [ring.tolist() for ring in gk.mask_to_polygons(mask)] == expected
    rings, parents = contours(cv2.RETR_CCOMP)
    found = [ring for group in gk.mask_to_polygon_groups(mask) for ring in group]
    assert [ring[: len(own)].tolist() for ring, own in zip(found, rings, strict=True)] == rings
    sizes = np.array([len(group) for group in gk.mask_to_polygon_groups(mask)])
    outers = [row if parent < 0 else parent for row, parent in enumerate(parents)]
    assert (sizes.cumsum() - sizes).repeat(sizes).tolist() == outers


def test_unknown_options_are_refused():
    with pytest.raises(ValueError, match="`rule`"):
        gk.polygon_to_mask(OUTER, (9, 9), rule="centre")
    with pytest.raises(ValueError, match="`outline`"):
        gk.mask_to_polygon_groups([[1]], outline="edge")


@given(random_input.rngs, st.sampled_from([0.3, 0.6, 0.8, 0.97]))
def test_masks_become_valid_polygons_of_the_same_pixels(rng, density):
    masks = rng.random((3, *rng.integers(1, 18, 2))) < density
    shapes = gk.Detections(np.zeros((3, 4)), masks).to_geometry("polygons").data[POLYGON_DATA_FIELD]
    for shape, mask in zip(shapes, masks, strict=True):
        region = shapely.MultiPolygon([(outer, holes) for outer, *holes in shape])
        assert region.is_valid and region.equals(of_mask(mask))
        assert len(shape) == ndimage.label(mask)[1]


def test_tracing_runs_takes_no_step_for_a_pixel_or_a_column():
    wide = 10**6
    notched = gk.CompactMask([[1, 2000 * wide - 1]], [[2000, wide]], [[0, 0]], (2000, wide))
    detections = gk.Detections(np.zeros((20_000, 4)), notched[np.zeros(20_000, int)])
    [[ring]] = detections.to_geometry("polygons").data[POLYGON_DATA_FIELD][-1]
    assert ring.tolist() == [[0, 1], [0, 2000], [wide, 2000], [wide, 0], [1, 0], [1, 1]]


def test_opencv_is_not_sent_on_a_long_walk_above_the_canvas():
    zigzag = np.column_stack([np.arange(4000) % 64, np.resize([-(2**24), 2**24], 4000)])
    for far in (zigzag, zigzag // [1, 64]):
        with pytest.raises(ValueError, match=r'`polygon` has edges .* `rule="center"`'):
            gk.polygon_to_mask(far, (64, 64))
    assert not gk.polygon_to_mask(zigzag // [1, 4] - [0, 2**23], (64, 64)).any()
    below = zigzag.clip(0)
    expected = cv2.fillPoly(np.zeros((64, 64), np.uint8), [below.astype(np.int32)], 1)
    assert np.array_equal(gk.polygon_to_mask(below, (64, 64)), expected)


@rules
def test_too_many_runs_are_refused_before_they_are_made(rule):
    strip = np.array([[0, 1], [10**6, 1], [10**6, 5], [0, 5]])
    with pytest.raises(ValueError, match=r"about 300,000,000 runs"):
        gk.CompactMask.from_polygons([strip] * 300, (10, 10**6), rule=rule)


def test_crossings_that_make_few_runs_are_not_refused():
    """The edges cross the columns 2**28 times and more, off the canvas."""
    strip = np.array([[0, 1], [10**6, 1], [10**6, 5], [0, 5]])
    masks = gk.CompactMask.from_polygons([strip, *[strip + [0, 50]] * 140], (10, 10**6))
    assert masks.area.tolist() == [4 * 10**6, *[0] * 140]
