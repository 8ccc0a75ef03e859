import pickle
from fractions import Fraction
from itertools import combinations, cycle, permutations

import numpy as np
import pytest
import shapely
import supervision as sv
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

import geomkit as gk
from tests.support import quadratic_scenes, random_input
from tests.support.covered import covered, inside

SQUARE = np.array([[0, 0], [2, 0], [2, 2], [0, 2]])
CUP = np.array([[0, 0], [2, 0], [2, 4], [4, 4], [4, 0], [6, 0], [6, 6], [0, 6]])


def own_vertices(result, polygon):
    return set(map(tuple, result.tolist())) <= set(map(tuple, polygon.tolist()))


def plainly(*arguments):
    return gk.approximate_polygon(*arguments, preserve_topology=False)


def perimeter(ring):
    return np.hypot(*(ring - np.roll(ring, 1, axis=0)).T).sum()


@given(random_input.rngs, st.sampled_from([0, 4e6, 1e10]))
def test_area_is_accurate_anywhere(rng, offset):
    polygon = random_input.outline(rng, 20, 3) + offset
    x, y = ([Fraction(value) for value in axis] for axis in polygon.T)
    exact = abs(sum(x[k - 1] * y[k] - x[k] * y[k - 1] for k in range(20))) / 2
    assert gk.polygon_area(polygon) == pytest.approx(float(exact), rel=1e-14)


def test_filter_takes_mixed_layouts_and_includes_its_bounds():
    polygons = [SQUARE, [], SQUARE[:2], SQUARE[:, None] * 2, (SQUARE * 100).astype(np.uint8)]
    for low, high, rows in [(4, 16, [0, 3]), (None, 0, [1, 2]), (40_000, None, [4]), (5, 1, [])]:
        kept = gk.filter_polygons_by_area(polygons, low, high)
        assert list(map(id, kept)) == [id(polygons[row]) for row in rows]
    with pytest.raises(ValueError, match=r"`polygons\[1\]` row 2"):
        gk.filter_polygons_by_area([SQUARE, [[0, 0], [1, 0], [np.nan, 1]]], 0)


def test_real_outlines_simplify_as_in_supervision(coco_objects, coco_masks):
    drawn = [part for parts in coco_objects[::3] for part in parts]
    traced = [ring for mask in coco_masks[1::3] for ring in gk.mask_to_polygons(mask)]
    for outlines in (drawn, traced):
        shared_out = zip(outlines, cycle([0.2, 0.5, 0.75, 0.9]))
        results = [(plainly(*each), sv.approximate_polygon(*each)) for each in shared_out]
        # supervision rounds the vertices that it keeps to float32.
        same = [a.shape == b.shape and np.allclose(a, b, atol=1e-4, rtol=0) for a, b in results]
        assert np.mean(same) >= 0.99


def test_real_objects_merge_filter_and_simplify(coco_objects):
    several = [parts for parts in coco_objects if len(parts) > 1]
    assert len(several) == 75
    for parts in several:
        theirs = sv.merge_multi_segment(parts)
        assert np.array_equal(gk.merge_multi_segment(parts, orient=False), theirs)
        if len({shapely.LinearRing(part).is_ccw for part in parts}) == 1:
            assert np.array_equal(gk.merge_multi_segment(parts), theirs)
    for scale in (1, 1 / 640):
        rings = [gk.merge_multi_segment(parts) * scale for parts in coco_objects]
        kept = gk.filter_polygons_by_area(rings, 100 * scale**2)
        expected = [ring for ring in rings if shapely.Polygon(ring).area >= 100 * scale**2]
        assert list(map(id, kept)) == list(map(id, expected))
        for ring in rings[::4]:
            budget = max(len(ring) // 2, 3)
            stepped, exact = (gk.approximate_polygon(ring, 0.5, step) for step in (0.05, None))
            assert own_vertices(stepped, ring) and own_vertices(exact, ring)
            assert len(exact) == budget
            assert 3 <= len(stepped) <= (len(ring) if scale == 1 else budget)


@pytest.mark.parametrize("radius", [1e-100, 1e-9, 0.03, 0.4, 0.51, 1, 100, 1e7, 1e100])
@pytest.mark.parametrize("step", [5e-324, 1e-9, 0.05, 1e300])
def test_any_scale_and_step_meets_the_budget(radius, step):
    circle = random_input.circle(100, radius)
    result = gk.approximate_polygon(circle, 0.5, step)
    assert 25 <= len(result) <= 50 and own_vertices(result, circle)


def test_map_coordinates_simplify_like_pixels():
    polygon = np.round(random_input.outline(np.random.default_rng(0), 80, 10) * 64) / 64
    moved = gk.approximate_polygon(polygon + 4e6, 0.5) - 4e6
    assert moved.tolist() == gk.approximate_polygon(polygon, 0.5).tolist()


@given(random_input.rngs, st.integers(4, 200), st.floats(0, 0.99), st.integers(-90, 90))
def test_scale_free_keeps_exactly_the_budget(rng, count, percentage, exponent):
    polygon, scale = random_input.outline(rng, count), 10.0**exponent
    result = gk.approximate_polygon(polygon, percentage, None)
    assert len(result) == max(int(count * (1 - percentage)), 3)
    assert (polygon[np.isin(polygon[:, 0], result[:, 0])] == result).all()
    assert (gk.approximate_polygon(polygon * scale, percentage, None) == result * scale).all()


@pytest.mark.parametrize("start", [0, 7, 33])
def test_scale_free_keeps_the_corners(start):
    corners = np.array([[0, 0], [90, 0], [90, 40], [50, 30], [0, 70]])
    edges = zip(corners, np.roll(corners, -1, axis=0), strict=True)
    polygon = np.vstack([np.linspace(a, b, 20, endpoint=False) for a, b in edges])
    result = gk.approximate_polygon(np.roll(polygon, start, axis=0), 0.945, None)
    assert sorted(result.tolist()) == sorted(corners.tolist())


@pytest.mark.parametrize("step", [0.05, None])
def test_degenerate_outlines_meet_the_budget(step):
    for polygon in (np.zeros((40, 2)), np.arange(80).reshape(40, 2), np.tile(SQUARE[:2], (20, 1))):
        result = gk.approximate_polygon(polygon, 0.5, step)
        assert 3 <= len(result) <= 20 and own_vertices(result, polygon)


@pytest.mark.parametrize("layout", ["apart", "concentric", "lattice"])
def test_large_parts_are_bridged_at_their_closest_vertices(layout):
    rng = np.random.default_rng(0)
    a = random_input.circle(20_000, 1000) + rng.normal(0, 0.01, (20_000, 2))
    b = a[::-1] * 0.5 + (3000 if layout == "apart" else 0)
    if layout == "lattice":
        a, b = rng.integers(0, 60, (2, 3000, 2)) * 2 + [[[0, 0]], [[1, 1]]]
    ring = gk.merge_multi_segment([a, b])
    distances = cKDTree(b).query(a)[0]
    assert len(ring) == len(a) + len(b) + 2
    assert (ring[0] == a[distances.argmin()]).all()
    assert (ring[len(a) + 1] == b[cdist(ring[:1], b).argmin()]).all()


@pytest.mark.parametrize(
    ("segments", "message"),
    [
        (np.zeros((2, 4, 2)), "one array"),
        ([SQUARE, []], r"segments\[1\]"),
        ([SQUARE, SQUARE[:, None]], r"segments\[1\]"),
        ([SQUARE, SQUARE + [2**25 - 1, 0]], r"2\*\*25"),
        ([SQUARE * 1.0, SQUARE + (2**53 - 1)], r"2\*\*53"),
        ([SQUARE, SQUARE + np.inf], "finite"),
    ],
)
def test_merge_refuses_what_supervision_does(segments, message):
    with pytest.raises(ValueError, match=message):
        gk.merge_multi_segment(segments)
    with pytest.raises(ValueError):
        sv.merge_multi_segment(segments)


@pytest.mark.parametrize(
    "segments",
    [
        [SQUARE, SQUARE + [2**25 - 2, 0]],
        [SQUARE + (2.0**53 - 9), SQUARE + (2**53 - 2)],
        [SQUARE + 2**62, SQUARE + 2**62 + 5],
        [SQUARE.astype(np.uint64) + np.uint64(2**63 + k) for k in (5, -3)],
        [SQUARE.astype(np.uint8) + 250, SQUARE.astype(np.uint8)],
    ],
)
def test_merge_is_exact_up_to_its_limits(segments):
    assert np.array_equal(gk.merge_multi_segment(segments), sv.merge_multi_segment(segments))


@given(random_input.rngs, st.booleans(), st.sampled_from([0, 4e6]))
def test_orient_gives_parts_minus_holes(rng, shortest, offset):
    rings, area = [], 0
    for part in range(3):
        for depth in range(rng.integers(1, 5)):
            radius = 100 * 0.4**depth
            ring = random_input.outline(rng, 12, radius) - radius + [300 * part + offset, 0]
            area += (-1) ** depth * shapely.Polygon(ring).area
            rings.append(ring[:: rng.choice([1, -1])])
    rings = [rings[k] for k in rng.permutation(len(rings))]
    merged = gk.merge_multi_segment(rings, orient=True, shortest_seams=shortest)
    assert gk.polygon_area(merged) == pytest.approx(area, rel=1e-9)


def test_orient_tells_a_notch_from_a_hole():
    plug, touching_hole = SQUARE + [2, 2], SQUARE + [0, 4]
    assert gk.polygon_area(gk.merge_multi_segment([CUP, plug], orient=True)) == 28 + 4
    assert gk.polygon_area(gk.merge_multi_segment([CUP, touching_hole], orient=True)) == 28 - 4


def test_real_objects_merge_to_their_area(coco_objects):
    repaired = 0
    for parts in (parts for parts in coco_objects if len(parts) > 1):
        shapes = [shapely.Polygon(part) for part in parts]
        valid = shapely.make_valid(shapes)
        depths = shapely.covers(valid[:, None].copy(), valid).sum(axis=0) - 1
        area = (shapely.area(shapes) * (-1) ** depths).sum()
        default, oriented, plain = (
            gk.polygon_area(gk.merge_multi_segment(parts, orient=orient))
            for orient in (None, True, False)
        )
        assert default == pytest.approx(area) and oriented == pytest.approx(area)
        repaired += plain != pytest.approx(area)
    assert 25 <= repaired <= 35


@pytest.mark.parametrize("order", [*permutations(range(4))])
def test_a_part_turns_with_what_it_holds(order):
    rings = [SQUARE * 5, SQUARE[::-1] + 1, SQUARE[::-1] * 5 + [20, 0], SQUARE + [21, 1]]
    merged = gk.merge_multi_segment([rings[k] for k in order])
    first = next(rings[k] for k in order if k in (0, 2))
    assert gk.polygon_area(merged) == 2 * (100 - 4)
    x, y = merged.T
    assert (x @ np.roll(y, -1) > y @ np.roll(x, -1)) == shapely.LinearRing(first).is_ccw


def test_a_nested_part_that_winds_alike_is_a_hole_only_on_request():
    parts = [SQUARE * 5, SQUARE + 1]
    assert np.array_equal(gk.merge_multi_segment(parts), sv.merge_multi_segment(parts))
    assert gk.polygon_area(gk.merge_multi_segment(parts, orient=True)) == 96


def test_a_list_of_real_parts_covers_them_all(coco_objects):
    several = [parts for parts in coco_objects if len(parts) > 1]
    expected, nested = [], 0
    for first, *others in several:
        holes = [ring for ring in others if inside(first).covers(inside(ring))]
        apart = [[ring] for ring in others if not any(ring is hole for hole in holes)]
        expected.append(covered([[first, *holes], *apart]).area)
        nested += len(holes)
    assert nested == 1
    np.testing.assert_allclose(gk.Polygons(several).area, expected, rtol=1e-9)
    np.testing.assert_allclose(gk.Detections.from_polygons(several).area, expected, rtol=1e-9)
    for parts in (parts for parts in several[::5] if len(gk.Polygons([parts])[0]) == len(parts)):
        bare, wrapped = (
            gk.polygon_to_mask(shape, (640, 640), rule="coco")
            for shape in (parts, [[ring] for ring in parts])
        )
        assert np.array_equal(bare, wrapped)


@pytest.mark.parametrize(
    ("rings", "parts"),
    [
        ([CUP, SQUARE + 9], [[0], [1]]),
        ([CUP, SQUARE + [2, 2]], [[0], [1]]),  # in the notch, touching three sides
        ([CUP, SQUARE + [5.9, 0]], [[0], [1]]),  # over the border by a sliver
        ([CUP, SQUARE + [5, 0]], [[0, 1]]),
        ([CUP, SQUARE[:0], SQUARE[:2] + 9], [[0, 1, 2]]),
        ([SQUARE[:0], SQUARE], [[0], [1]]),
        ([CUP, SQUARE + 21, SQUARE / 2 + 0.5, SQUARE * 5 + 20, SQUARE + 9], [[0, 2], [3, 1], [4]]),
    ],
)
def test_a_ring_outside_the_first_is_a_part(rings, parts):
    expected = [[rings[k].tolist() for k in part] for part in parts]
    geojson = {"type": "Polygon", "coordinates": [ring.tolist() for ring in rings]}
    shapes = gk.Polygons([[], rings, SQUARE, [rings], [], geojson])
    for row in (1, 3, 5):
        assert [[ring.tolist() for ring in part] for part in shapes[row]] == expected
    assert shapes == gk.Polygons(list(shapes)) and shapes.area[::2].tolist() == [0, 4, 0]


def test_parts_that_an_old_pickle_holds_as_holes_are_parts():
    stored = gk.Polygons([[SQUARE * 3, SQUARE + 1]]).__getstate__()
    loaded = gk.Polygons([])
    loaded.__setstate__({**stored, "points": np.vstack([SQUARE * 3, SQUARE + 9.0])})
    assert loaded == gk.Polygons([[[SQUARE * 3], [SQUARE + 9]]]) and loaded.area == 40


def test_small_rings_keep_their_exact_centre(coco_objects):
    berlin = np.array([[13.09, 52.39], [13.76, 52.34], [13.48, 52.68]])
    in_a_corner = SQUARE / 5
    normalised = [parts[0] / 640 for parts in coco_objects[::9]]
    for ring in (berlin, in_a_corner, *normalised):
        centre = gk.get_polygon_center(ring).as_xy_float_tuple()
        assert centre == pytest.approx(shapely.Polygon(ring).centroid.coords[0], abs=1e-9)
    for ring, *_ in coco_objects[::9]:
        assert gk.get_polygon_center(ring) == sv.get_polygon_center(ring) != gk.Point(-1, 0)


@given(random_input.rngs, st.sampled_from([2, 3, 9, 30, 70]), st.sampled_from([0, 1e5]))
def test_shortest_seams_form_a_minimum_spanning_tree(rng, count, far):
    parts = [
        random_input.outline(rng, 6, rng.uniform(1, 40)) + rng.uniform(0, 300, 2)
        for _ in range(count)
    ]
    for part in parts:
        part += far * rng.integers(3)
    gaps = np.zeros((count, count))
    for i, j in combinations(range(count), 2):
        gaps[i, j] = cdist(parts[i], parts[j]).min()
    ring = gk.merge_multi_segment(parts, shortest_seams=True)
    assert len(ring) == 6 * count + 2 * (count - 1)
    bridges = (perimeter(ring) - sum(map(perimeter, parts))) / 2
    assert bridges == pytest.approx(minimum_spanning_tree(gaps).sum())
    assert gk.polygon_area(ring) == pytest.approx(sum(shapely.Polygon(p).area for p in parts))


@pytest.mark.parametrize("offset", [0.0, 1e15])
def test_shortest_seams_join_parts_that_coincide(offset):
    ring = gk.merge_multi_segment([np.full((1, 2), offset)] * 300, shortest_seams=True)
    assert len(ring) == 300 + 2 * 299


def test_an_area_that_is_only_rounding_has_the_mean_for_its_centre():
    square = SQUARE * 1.1
    ring = gk.merge_multi_segment([square + 0.3, square[::-1] + [5.7, 0.3]], orient=False)
    assert gk.get_polygon_center(ring) == gk.Point(*ring.mean(axis=0).round())


@pytest.mark.parametrize("layout", ["clumps", "lattice", "holes"])
def test_shortest_seams_of_many_parts(layout):
    rng = np.random.default_rng(0)
    parts = rng.uniform(0, 9, (300, 3, 2)) + rng.uniform(0, 400, (300, 1, 2))
    if layout == "lattice":
        parts = (parts / 9).round()
    parts[::2] += 1e6 * (layout == "clumps")
    parts = [*parts, random_input.circle(500, 900 if layout == "holes" else 1)]
    starts, points = np.arange(0, 901, 3), np.concatenate(parts)
    gaps = np.minimum.reduceat(np.minimum.reduceat(cdist(points, points), starts), starts, axis=1)
    ring = gk.merge_multi_segment(parts, shortest_seams=True)
    bridges = (perimeter(ring) - sum(map(perimeter, parts))) / 2
    # SciPy takes a gap of 0 for no bridge.
    assert bridges == pytest.approx(minimum_spanning_tree(gaps + 1).sum() - 300, rel=1e-9)


def test_orient_finds_many_holes_in_a_jagged_outline():
    rng = np.random.default_rng(0)
    outer = random_input.outline(rng, 3000, 1000)
    specks = SQUARE * 0.01 + rng.uniform(outer.min(axis=0), outer.max(axis=0), (600, 1, 2))
    probes = np.hstack([specks, (specks + np.roll(specks, 1, axis=1)) / 2])
    inside = shapely.contains_xy(shapely.Polygon(outer), *probes.T).all(axis=0)
    merged = gk.merge_multi_segment([outer, *specks], orient=True)
    extra = (gk.polygon_area(merged) - shapely.Polygon(outer).area) / 0.02**2
    assert extra == pytest.approx(600 - 2 * inside.sum(), abs=0.1)


@pytest.mark.parametrize("outline", [quadratic_scenes.zigzag, quadratic_scenes.spiral])
@pytest.mark.parametrize("step", [0.05, None])
def test_long_zigzags_and_spirals_stay_as_close_as_short_ones(outline, step):
    """Past some size, they are split in another way. Both shapes look alike at any size."""

    def error(size):
        polygon = outline(size)
        result = gk.approximate_polygon(polygon, 0.5, step)
        assert len(result) <= size // 2 and own_vertices(result, polygon)
        probes = shapely.points(polygon[:: size // 300 | 1])
        return shapely.distance(probes, shapely.LinearRing(result)).max() / np.ptp(polygon)

    assert error(8000) <= 1.5 * error(2000)


def test_a_long_real_outline_simplifies_as_in_supervision():
    polygon = quadratic_scenes.coast(20_000).round().astype(np.int32)
    results = [library.approximate_polygon(polygon, 0.8) for library in (gk, sv)]
    assert np.array_equal(*results)


def check_topology(polygon, percentage, step):
    """Return whether the plain method made a simple ring meet itself."""
    plain = plainly(polygon, percentage, step)
    kept = gk.approximate_polygon(polygon, percentage, step)
    if not shapely.Polygon(polygon).is_valid:
        assert np.array_equal(kept, plain)
        return False
    assert shapely.Polygon(kept).is_valid and own_vertices(kept, polygon)
    if np.array_equal(kept, plain):
        return False
    assert not shapely.Polygon(plain).is_valid or shapely.Polygon(plain).minimum_clearance < 1e-12
    assert len(kept) <= max(int(len(polygon) * (1 - percentage)), 3)
    return True


@pytest.mark.parametrize("tip", [-1, 0, -1e-300])
@pytest.mark.parametrize("closed", [False, True])
def test_a_spike_does_not_come_to_cross_an_edge(tip, closed):
    ring = np.array([[0, 0], [20, -2], [40, 0], [40, 20], [24, 20], [20, tip], [16, 20], [0, 20]])
    assert check_topology(np.vstack([ring, ring[:closed]]), 0.1 + 0.1 * closed, 0.05)


@given(
    random_input.rngs,
    st.floats(0.1, 0.99),
    st.sampled_from([0.05, None]),
    st.sampled_from([1, 0.1]),
)
def test_simple_rings_stay_simple(rng, percentage, step, scale):
    """On a grid, edges touch and run along each other; scaled by 0.1, within rounding."""
    corners = rng.integers(0, 12, (70, 2))
    cells = shapely.union_all(shapely.box(*corners.T, *(corners + 1).T))
    for part in sorted(shapely.get_parts(cells), key=shapely.length)[-3:]:
        check_topology(shapely.get_coordinates(part.exterior) * scale, percentage, step)
    check_topology(
        random_input.outline(rng, 40).repeat(rng.integers(1, 3, 40), 0), percentage, step
    )
    check_topology(rng.integers(0, 5, (12, 2)), percentage, step)


def test_real_outlines_stay_simple(coco_objects):
    shared_out = zip((ring for parts in coco_objects for ring in parts), cycle([0.5, 0.7, 0.9]))
    assert sum(check_topology(ring, percentage, 0.05) for ring, percentage in shared_out) >= 3


@pytest.mark.parametrize("percentage", [0.9, 0.999])
def test_a_tight_coil_stays_simple(percentage):
    angles = np.linspace(0, 80 * np.pi, 4000)
    arms = [(500 + angles + width) * np.exp(1j * angles) for width in (0, 3)]
    coil = np.concatenate([arms[0], arms[1][::-1]]).view(float).reshape(-1, 2)
    assert shapely.LinearRing(coil).is_simple and check_topology(coil, percentage, None)


@pytest.mark.parametrize("tiny", [0, 1e-200, 5e-324])
def test_underflow_is_no_error(tiny):
    ring = np.array([[0, 0], [tiny, tiny], [3 * tiny, -tiny], [9, 0], [9, 9], [4, 5], [tiny, 9]])
    for call in [
        lambda: gk.merge_multi_segment([ring, SQUARE, -ring], orient=True, shortest_seams=True),
        lambda: gk.merge_multi_segment([ring, -ring]),
        lambda: gk.approximate_polygon(ring, 0.3),
        lambda: gk.approximate_polygon(ring, 0.3, None),
        lambda: gk.polygon_area(ring),
        lambda: gk.get_polygon_center(ring).as_xy_float_tuple(),
        lambda: gk.filter_polygons_by_area([ring], 1),
        lambda: [gk.polygon_to_mask(ring, (9, 9), rule=r) for r in ("opencv", "center", "coco")],
    ]:
        expected = call()
        with np.errstate(all="raise"):
            assert np.array_equal(call(), expected)


def test_text_is_no_flag():
    for name, call in [
        ("orient", lambda: gk.merge_multi_segment([], orient="no")),
        ("shortest_seams", lambda: gk.merge_multi_segment([], shortest_seams="no")),
        ("preserve_topology", lambda: gk.approximate_polygon(SQUARE, 0, preserve_topology="no")),
        ("compressed", lambda: gk.mask_to_rle([[1]], "no")),
    ]:
        with pytest.raises(TypeError, match=f"`{name}`"):
            call()


@pytest.mark.parametrize("form", [np.asarray, list, np.ndarray.tolist])
@pytest.mark.parametrize(
    "call",
    [
        gk.Polygons,
        gk.min_area_rect,
        gk.Detections.from_polygons,
        lambda shapes: gk.polygon_iou_batch(shapes, shapes),
        lambda shapes: gk.fraction_inside(gk.Detections(np.array([[0, 0, 1, 1]])), shapes),
        lambda shapes: gk.CompactMask.from_polygons(shapes, (4, 4)),
        lambda shapes: gk.filter_polygons_by_area(shapes, 1),
    ],
)
def test_one_contour_is_no_list_of_shapes(call, form):
    messages = []
    for ring in (SQUARE, SQUARE[:, None]):
        with pytest.raises(ValueError) as refusal:
            call(form(ring))
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]
    call([form(SQUARE[:, None])])


def test_geojson_as_other_tools_write_it():
    mixed = {"type": "Polygon", "coordinates": [[[0, 0], [2, 0, 7], [2, 2], (0, 2, 7, 1), [0, 0]]]}
    spiked = shapely.make_valid(shapely.Polygon([[0, 0], [2, 0], [9, 0], [2, 0], [2, 2], [0, 2]]))
    assert "LineString" in [member.geom_type for member in spiked.geoms]
    shapes = gk.Polygons([mixed, spiked, shapely.geometry.mapping(spiked)])
    assert shapes.area.tolist() == [4] * 3 and shapes.xyxy.tolist() == [[0, 0, 2, 2]] * 3
    line = shapely.LineString(SQUARE)
    for lines in (line, shapely.GeometryCollection([line])):
        with pytest.raises(ValueError, match="LineString"):
            gk.Polygons([lines])


@pytest.mark.parametrize("start", [[], [[0, 0]], [[[0, 0]]], [SQUARE], [[SQUARE]], [[]]])
@pytest.mark.parametrize("copies", [1, 50])
def test_a_list_that_contains_itself_is_refused(start, copies):
    endless = list(start)
    endless += [endless] * copies
    for shapes in (endless, [endless], [{"type": "Polygon", "coordinates": [endless]}]):
        with pytest.raises((ValueError, TypeError), match="`shapes"):
            gk.Polygons(shapes)


@pytest.mark.parametrize(
    "key, damage",
    [
        ("points", lambda points: np.where(points == 2, np.nan, points)),
        ("points", lambda points: points * 1e300),
        ("points", lambda points: points[1:]),
        ("points", np.ravel),
        ("points", str),
        ("ring_starts", lambda starts: starts + [0, 9, 0, 0]),
        ("ring_starts", lambda starts: starts + [1, 0, 0, 0]),
        ("ring_starts", lambda starts: starts / 1),
        ("part_starts", lambda starts: starts * [1, 0, 1]),
        ("shape_starts", lambda starts: starts[:0]),
        ("shape_starts", lambda starts: starts * 2),
        ("version", lambda version: version + 1),
    ],
)
def test_a_damaged_pickle_of_polygons_is_refused(key, damage):
    stored = gk.Polygons([[SQUARE * 3, SQUARE + 1], SQUARE]).__getstate__()
    with pytest.raises(ValueError, match="pickled `Polygons` is damaged"):
        gk.Polygons([]).__setstate__({**stored, key: damage(stored[key])})


def test_a_point_pickles_whole_or_is_refused():
    point = gk.Point(np.float32(1.5), 2)
    point.version = "mine"
    assert vars(pickle.loads(pickle.dumps(point))) == vars(point)
    for stored in (None, {"x": 1}, {"y": 1}, {"version": 1, "attributes": 3}):
        with pytest.raises(ValueError, match="pickled `Point` is damaged"):
            point.__setstate__(stored)


@pytest.mark.parametrize("way", [1, -1])
def test_holes_and_parts_of_a_long_jagged_outline(way):
    rng = np.random.default_rng(0)
    turns = np.exp(2j * np.pi * np.arange(9000) / 9000) * rng.uniform(80, 100, 9000)
    outline = np.column_stack([turns.real, turns.imag])[::way]
    corners = [(x, y) for x in range(-99, 99, 9) for y in range(-99, 99, 9)]
    small = [np.add([[0, 0], [2, 0], [0, 1]], at)[:: rng.choice([1, -1])] for at in corners]
    whole = shapely.Polygon(outline)
    shapely.prepare(whole)
    is_hole = shapely.covers(whole, shapely.polygons(small))
    ring = gk.merge_multi_segment([outline, *small], orient=True)
    assert 0 < is_hole.sum() < len(small)
    assert shapely.Polygon(ring).area == pytest.approx(whole.area + np.where(is_hole, -1, 1).sum())
