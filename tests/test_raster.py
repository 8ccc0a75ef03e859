import math
from fractions import Fraction

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask
from scipy import ndimage

import geomkit as gk
from geomkit import _pixels as trace
from geomkit._masks import runs
from geomkit._polygons import fill, pack
from tests.support import random_input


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
    heights, widths = rng.integers(1, 14, (2, len(shapes)))
    with np.errstate(all="raise"):
        spans, offsets = fill.runs(pack.read_shapes(shapes, ""), heights, widths, rule)
    for row, (shape, *size) in enumerate(zip(shapes, widths, heights, strict=True)):
        expected = np.zeros(size[::-1], bool)
        for part in shape:
            outer, *holes = (ORACLES[rule](ring, *size) for ring in part)
            expected |= outer & ~np.any(holes, axis=0)
        assert np.array_equal(gk.polygon_to_mask(shape, size, rule=rule), expected)
        assert np.array_equal(spans[offsets[row] : offsets[row + 1]], runs.from_mask(expected))


def test_real_objects_fill_as_in_pycocotools(coco_objects):
    shapes = pack.read_shapes([[[ring] for ring in rings] for rings in coco_objects], "")
    spans, offsets = fill.runs(shapes, 480, 600, "coco")
    for rings, own in zip(coco_objects, np.split(spans, offsets[1:-1]), strict=True):
        expected = np.any([by_pycocotools(ring, 600, 480) for ring in rings], axis=0)
        assert np.array_equal(runs.to_mask(own, 480, 600), expected)


@rules
def test_bands_of_columns_change_nothing(rule, monkeypatch):
    ring = np.random.default_rng(0).uniform(-9, 30, (40, 2))
    monkeypatch.setattr("geomkit._core.reference.fill._MOST_CROSSINGS", 16)
    spans = fill.runs(pack.read_shape(ring, ""), 7, 20, rule)[0]
    assert np.array_equal(spans, runs.from_mask(ORACLES[rule](ring, 20, 7)))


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
    whole = pack.read_shapes(shapes, "")
    for result, expected in [
        (pack.take(whole, rows), [shapes[row] for row in rows]),
        (pack.concatenate([pack.read_shape(shape, "") for shape in shapes]), shapes),
        (pack.concatenate([]), []),
        (pack.read_shapes(np.array([OUTER, HOLE]), ""), [OUTER.tolist(), HOLE.tolist()]),
    ]:
        assert all(map(np.array_equal, result, pack.read_shapes(expected, "")))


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
        pack.read_shapes([OUTER, shape], "shapes")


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
@pytest.mark.parametrize("mode", [cv2.RETR_TREE, cv2.RETR_CCOMP])
def test_labels_nest_contours_as_opencv_does(density, mode, monkeypatch):
    monkeypatch.setattr(trace, "_FEW_ENCLOSED", 0)
    mask = np.pad(np.random.default_rng(0).random((200, 200)) < density, ((3, 0), (5, 0)))
    mask[50:120, 50:120] = np.hypot(*(np.indices((70, 70)) - 35)) % 6 < 3
    contours, links = cv2.findContours(mask.view(np.uint8), mode, cv2.CHAIN_APPROX_SIMPLE)
    found, parents = trace.trace(mask, nested=mode == cv2.RETR_TREE)
    assert parents == links[0, :, 3].tolist()
    assert [ring.tolist() for ring in found] == [ring[:, 0].tolist() for ring in contours]


def test_unknown_options_are_refused():
    with pytest.raises(ValueError, match="`rule`"):
        gk.polygon_to_mask(OUTER, (9, 9), rule="centre")
    with pytest.raises(ValueError, match="`outline`"):
        gk.mask_to_polygon_groups([[1]], outline="edge")


def from_lowest(ring):
    points = ring.tolist()
    first = points.index(min(points))
    return points[first:] + points[:first]


@given(random_input.rngs, st.sampled_from([0.3, 0.6, 0.8, 0.97]))
def test_runs_trace_as_their_pixels_do(rng, density):
    masks = [rng.random(rng.integers(0, 18, 2)) < density for _ in range(rng.integers(5))]
    heights = np.array([len(mask) for mask in masks], np.int64)
    traced = gk.Polygons._around(trace.rings_of_runs(*runs.from_masks(masks), heights))
    for shape, mask in zip(traced, masks, strict=True):
        ours, opencv = (
            sorted((from_lowest(outer), sorted(map(from_lowest, holes))) for outer, *holes in parts)
            for parts in (shape, gk.mask_to_polygon_groups(mask, outline="edges"))
        )
        assert ours == opencv


def test_tracing_runs_takes_no_step_for_a_pixel_or_a_column():
    side = 10**6
    spans = np.array([[0, 1], [side**2 - 1, side**2]] + [[1, side**2]] * 40_000, np.int64)
    traced = trace.rings_of_runs(spans, np.append(0, np.arange(2, 40_003, dtype=np.int64)), side)
    corners, *_, notched = gk.Polygons._around(traced)
    pixel = np.array([[0, 0], [0, 1], [1, 1], [1, 0]])
    assert np.array_equal(corners, [[pixel], [pixel + side - 1]])
    assert np.array_equal(notched, [[[[0, 1], [0, side], [side, side], [side, 0], [1, 0], [1, 1]]]])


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


@rules
def test_crossings_that_make_few_runs_are_not_refused(rule, monkeypatch):
    monkeypatch.setattr(fill, "MAX_PIECES", 20_000)
    monkeypatch.setattr(fill, "_SAMPLED_CROSSINGS", 2000)
    strip = np.array([[0, 1], [10**4, 1], [10**4, 5], [0, 5]])
    piled, off_canvas, full = [[strip]] * 9, strip + [0, 50], (strip - [0, 1]) * [1, 9]
    masks = gk.CompactMask.from_polygons([piled, *[off_canvas, full] * 9], (10, 10**4), rule=rule)
    assert masks.area.tolist() == [40_000, *[0, 100_000] * 9]
    with pytest.raises(ValueError, match="limit is 20,000"):
        gk.CompactMask.from_polygons([strip] * 3, (10, 10**4), rule=rule)
