"""Simplifying to a stated loss, against shapely."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import geomkit as gk
from geomkit import _core, simplify_polygon
from geomkit.config import POLYGON_DATA_FIELD
from geomkit.labels import Labels, write_yolo
from tests.support.backends import on_both
from tests.support.covered import covered, windings, without_strays
from tests.support.random_input import rngs
from tests.support.shapely_shapes import of_mask

SQUARE = np.array([[0, 0], [4, 0], [4, 4], [0, 4]])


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
    parts = [[draw(0, 9, (rng.integers(3, 9), 2)) * 1.0 for _ in range(n)] for n in counts]
    return without_strays(parts)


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


def regions(detections):
    shapes = detections.data[POLYGON_DATA_FIELD]
    return [shapely.MultiPolygon([(outer, holes) for outer, *holes in shape]) for shape in shapes]


def check_rows(detections, originals, min_iou, tolerance):
    """Return how many vertices are left."""
    with np.errstate(all="raise"):
        simpler = detections.simplify(min_iou=min_iou, tolerance=tolerance)
    assert simpler.mask is None
    for before, after, xyxy in zip(originals, regions(simpler), simpler.xyxy, strict=True):
        assert after.is_valid and after.bounds == tuple(xyxy)
        holes = (shapely.get_num_interior_rings(shapely.get_parts(s)) for s in (before, after))
        assert np.array_equal(*map(np.sort, holes))
        assert iou(before, after) >= (min_iou or 0)
        if tolerance is not None:
            along = shapely.points(shapely.get_coordinates(before))
            assert shapely.distance(along, after.boundary).max() <= tolerance + 1e-9
    return shapely.get_num_coordinates(regions(simpler)).sum()


@given(rngs, st.sampled_from([(0.9, None), (0, None), (None, 1), (None, 9), (0.8, 2)]))
def test_the_parts_and_holes_of_masks_stay_valid(rng, bounds):
    noise = ndimage.gaussian_filter(rng.normal(size=(2, 24, 24)), [0, *[rng.choice([0, 1])] * 2])
    masks = noise > rng.choice([-0.2, 0])
    check_rows(gk.Detections(np.zeros((2, 4)), masks), list(map(of_mask, masks)), *bounds)


@pytest.mark.parametrize("bounds", [(0.95, None), (None, 1)])
def test_real_masks_lose_most_of_their_vertices(coco_masks, bounds):
    before = after = 0
    for mask in coco_masks[::25] + coco_masks[-2:]:
        row = gk.Detections(np.zeros((1, 4)), mask[None])
        outlines = regions(row.to_geometry("polygons"))
        before += shapely.get_num_coordinates(outlines[0])
        after += check_rows(row, outlines, *bounds)
    assert after < 0.3 * before


@given(rngs, st.sampled_from([0.7, 0.95, 1]))
def test_the_iou_holds_for_rows_whose_parts_cross_and_overlap(rng, min_iou):
    shapes = [shape for _ in range(5) if covered(shape := tangle(rng)).area > 0]
    simpler = gk.Detections.from_polygons(shapes).simplify(min_iou=min_iou)
    for before, after in zip(shapes, simpler.data[POLYGON_DATA_FIELD], strict=True):
        assert iou(covered(before), covered(after)) >= min_iou - 1e-12


def test_rows_keep_their_other_fields_and_blank_ones_their_box():
    masks = np.array([np.tri(9), np.zeros((9, 9))], bool)
    rows = gk.Detections.from_arrays([[0, 0, 9, 9], [1, 2, 3, 4]], mask=masks, class_id=[4, 5])
    simpler = rows.simplify(tolerance=1)
    assert simpler.area.tolist() == [40.5, 0] and rows.area.tolist() == [45, 0]
    assert simpler.xyxy.tolist() == rows.xyxy.tolist() and simpler.class_id.tolist() == [4, 5]
    assert len(gk.Detections.empty().simplify(min_iou=0.9)) == 0
    with pytest.raises(ValueError, match="both None"):
        rows.simplify()


def arrays_of(shapes):
    """Return shapes in the form that the core takes."""
    stored = gk.Polygons(shapes).__getstate__()
    return tuple(stored[key] for key in ("points", "ring_starts", "part_starts", "shape_starts"))


@given(rngs, st.sampled_from([0, 2, 300, np.inf]), st.sampled_from([0, 1, np.inf]))
def test_both_backends_keep_the_same_points(rng, budget, tolerance):
    speckled = gk.mask_to_polygon_groups(rng.random((12, 12)) < 0.7, outline="edges")
    shapes = [[], tangle(rng), maze(rng), speckled, SQUARE[:1], SQUARE[:2].repeat(2, axis=0)]
    points, *levels = arrays_of(shapes)
    rings = points * rng.choice([1, 0.1]) + rng.choice([0, 4e6]), *levels
    budgets, fewest = np.full(len(shapes), float(budget)), int(rng.choice([0, 9]))
    assert np.array_equal(*on_both(lambda: _core.simplify(rings, budgets, tolerance, fewest)))
    assert np.array_equal(*on_both(lambda: _core.are_simple(rings)))


@pytest.mark.parametrize("side", [4, 9, 1000])
def test_both_backends_find_the_shapes_whose_edges_meet(side):
    rng = np.random.default_rng(side)
    shapes = [
        [[rng.integers(0, side, (rng.integers(3, 7), 2)) + k * side // 2] for k in range(count)]
        for count in rng.integers(1, 3, 2000)
    ]
    shapes = [s for s in shapes if all(len(np.unique(ring, axis=0)) > 2 for [ring] in s)]
    expected = [
        shapely.MultiLineString([[*ring, ring[0]] for [ring] in shape]).is_simple
        for shape in shapes
    ]
    assert 100 < sum(expected) < 1800
    for found in on_both(lambda: _core.are_simple(arrays_of(shapes))):
        assert found.tolist() == expected


@pytest.mark.parametrize("count", [15, 16, 64, 255, 700])
def test_one_crossing_is_found_among_many_spikes(count):
    """The sweep line crosses many edges at once, and they come and go all along it."""
    rng, rings = np.random.default_rng(count), []
    for has_swap in [False, True] * 10:
        turns = np.linspace(0, 2 * np.pi, count, endpoint=False)
        ring = np.column_stack([np.cos(turns), np.sin(turns)]) * rng.uniform(1, 99, (count, 1))
        row = rng.integers(count)
        if has_swap:
            ring[[row - 2, row]] = ring[[row, row - 2]]
        rings.append(ring)
    expected = [shapely.LinearRing(ring).is_simple for ring in rings]
    assert 10 <= sum(expected) < 20
    for found in on_both(lambda: _core.are_simple(arrays_of([[ring] for ring in rings]))):
        assert found.tolist() == expected


def as_segments(shapes, folder, size, min_iou):
    """Return the one ring that a YOLO label has for each shape."""
    rows = gk.Detections.from_polygons(shapes, class_id=np.zeros(len(shapes), int))
    labels = Labels({"a": rows}, classes=["thing"], resolution_wh=(size, size))
    write_yolo(labels, folder, task="segment", min_iou=min_iou)
    lines = (folder / "a.txt").read_text().splitlines()
    return [np.array(line.split()[1:], float).reshape(-1, 2) * size for line in lines]


def test_a_joined_ring_winds_once_round_what_the_shape_covers(tmp_path):
    rng = np.random.default_rng(0)
    shapes = [shape for _ in range(200) if covered(shape := tangle(rng)).area > 0]
    probes = rng.uniform(0, 9, (300, 2))
    for shape, ring in zip(shapes, as_segments(shapes, tmp_path, 16, 1), strict=True):
        region = covered(shape)
        assert np.array_equal(abs(windings(ring, probes)), shapely.contains_xy(region, *probes.T))
        assert gk.polygon_area(ring) == pytest.approx(region.area, abs=1e-7)  # the text rounds


def test_joining_keeps_the_vertices_of_valid_shapes(tmp_path):
    ring, hole = SQUARE[::-1] * 0.75, SQUARE[::-1] / 8 + 1
    plain, holed = as_segments([ring, [ring, hole]], tmp_path, 4, 1)
    assert np.array_equal(plain, ring) and len(holed) == 10
    assert {*map(tuple, holed)} == {*map(tuple, ring), *map(tuple, hole)}


def test_real_objects_become_one_ring_within_the_bound(coco_objects, tmp_path):
    shapes = gk.Polygons([[[ring] for ring in rings] for rings in coco_objects])
    rings = as_segments(shapes, tmp_path, 1024, 0.95)
    assert gk.polygon_iou_aligned(rings, shapes).min() >= 0.95
    assert list(map(gk.polygon_area, rings)) == pytest.approx(gk.Polygons(rings).area)
    assert sum(map(len, rings)) < 0.52 * sum(len(ring) for rings in coco_objects for ring in rings)
