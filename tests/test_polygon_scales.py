"""Polygons of very different scales: half planes, parts far apart, and zones of many vertices."""

import sys
from fractions import Fraction

import numpy as np
import pytest
import shapely
from hypothesis import example, given
from hypothesis import strategies as st

import geomkit as gk
from tests.support import oracles, random_input, scenes
from tests.support.backends import on_both

SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def same_on_both(call):
    ours, twin = on_both(call)
    assert np.asarray(ours).tobytes() == np.asarray(twin).tobytes()
    return ours


def inside(boxes, zones):
    return same_on_both(lambda: gk.fraction_inside(gk.Detections(np.array(boxes, float)), zones))


@pytest.mark.parametrize("far", [1e9, 1e16, sys.maxsize, 1e100])
def test_upright_half_planes(far):
    right_of = [[100, -far], [far, -far], [far, far], [100, far]]
    boxes = [[100, 100, 110, 110], [97, 97, 107, 107], [90, 90, 100, 100], [500, 500, 501, 501]]
    found = inside(boxes, [right_of, [point[::-1] for point in right_of]])
    assert found.T.tolist() == [[1, 0.7, 0, 1]] * 2


@given(random_input.rngs, st.sampled_from([1e7, 1e12, 1e16, 2.0**63, 1e40]), st.booleans())
@example(np.random.default_rng(4734204), 1e7, False)  # 8e-10 from a simple fraction
def test_half_planes_at_any_angle(rng, far, is_on_a_map):
    along = np.exp(1j * rng.uniform(0, 7)) * far
    # Where the corners have the digits, the edge goes through the shape's middle.
    middle = (4e6 + 5e5j) * (is_on_a_map and far < 1e17)
    corners = middle + along * np.array([-1, 1, 1 + 1j, -1 + 1j])
    zone = corners[:, None].view(float)
    ring = random_input.outline(rng, 7)
    ring += [middle.real, middle.imag] - ring.mean(axis=0)
    exact = oracles.polygon_overlap([[ring]], [[zone]], "IOS")
    assert 0 < exact < 1
    found = same_on_both(lambda: gk.polygon_iou_batch([ring, zone], [zone, ring], "IOS"))
    is_snapped = far < 1e9 and found[0, 0] == round(exact * 630_000) / 630_000
    error = 5e-9 if is_snapped else 1e-14 if far > 1e9 else 1e-10
    assert found.diagonal() == pytest.approx(exact, abs=error)
    iou = same_on_both(lambda: gk.polygon_iou_pairs([ring, zone]))[2]
    assert iou == pytest.approx([oracles.polygon_overlap([[ring]], [[zone]])], rel=1e-9, abs=0)


def test_a_half_plane_takes_masks_and_suppresses():
    zone = [[-1e16, -1e16], [1e16, 1e16], [1e16, -1e16]]  # above the diagonal
    mask = np.zeros((1, 9, 9), bool)
    mask[0, 2:6, 2:7] = True
    found = gk.Detections(gk.mask_to_xyxy(mask), mask=mask)
    assert same_on_both(lambda: gk.fraction_inside(found, [zone])) == 12 / 20

    shapes = [zone, *(SQUARE * 10 + [100 * k + shift, 100 * k] for k, shift in enumerate([0, 1]))]
    rows = random_input.predictions([3, 2, 1])
    keep = same_on_both(lambda: gk.polygon_non_max_suppression(rows, shapes, 0.5, "IOS"))
    assert keep.tolist() == [True, True, False]
    assert gk.polygon_non_max_merge(rows, shapes, 0.55, "IOS") == [[0, 2], [1]]
    scores = same_on_both(lambda: gk.polygon_soft_non_max_suppression(rows, shapes, 1, "IOS"))
    assert scores == pytest.approx([3, 2 * np.exp(-(0.5**2)), np.exp(-(0.595**2))])


def test_a_half_plane_among_many_shapes_that_compete():
    """Only its own pairs are handed back, in the middle of the pass."""
    rng, zone = np.random.default_rng(0), np.array([[-1e16, -1e16], [1e16, 1e16], [1e16, -1e16]])
    shapes = [*(random_input.outline(rng, 9, 20) + rng.uniform(0, 150, 2) for _ in range(99)), zone]
    scores, overlaps = rng.random(100), gk.polygon_iou_batch(shapes, shapes, "IOS")
    scores[-1], classes = 0.7, [0] * 100
    rows = random_input.predictions(scores)
    keep = same_on_both(lambda: gk.polygon_non_max_suppression(rows, shapes, 0.8, "IOS"))
    assert keep.tolist() == oracles.nms(overlaps, scores, classes, 0.8).tolist()
    decayed = same_on_both(lambda: gk.polygon_soft_non_max_suppression(rows, shapes, 1, "IOS"))
    assert decayed == pytest.approx(oracles.soft_nms(overlaps, scores, classes, 1), rel=1e-9)


@pytest.mark.parametrize("zone_score", [0.01, 0.505])
def test_half_planes_that_come_back_in_every_turn(zone_score):
    """Each shape has a duplicate next in rank, so no two leaders can share a batch."""
    rng, zone = np.random.default_rng(0), np.array([[-1e16, -1e16], [1e16, 1e16], [1e16, -1e16]])
    firsts = [random_input.outline(rng, 9, 20) + [70 * k, 70 * k + 10] for k in range(20)]
    shapes = [shape + shift for shape in firsts for shift in (0, 1)]
    scores, classes = np.linspace(1, 0.1, 42), np.arange(42) // 2 % 2
    for row in (21, 30):  # one of each class, with partners before and after it
        shapes.insert(row, zone)
        scores[row] = zone_score
    overlaps = gk.polygon_iou_batch(shapes, shapes, "IOS")
    rows = np.column_stack([np.zeros((42, 4)), scores, classes])
    keep = gk.polygon_non_max_suppression(rows, shapes, 0.7, "IOS")
    assert keep.tolist() == oracles.nms(overlaps, scores, classes, 0.7).tolist()
    decayed = same_on_both(lambda: gk.polygon_soft_non_max_suppression(rows, shapes, 1, "IOS"))
    assert decayed == pytest.approx(oracles.soft_nms(overlaps, scores, classes, 1), rel=1e-9)


def test_windows_that_hold_a_million_points_in_all():
    ring, cuts = scenes.blob(9000), np.linspace(300, 1700, 130)
    planes = [[[x, -1e12], [1e12, -1e12], [1e12, 1e12], [x, 1e12]] for x in cuts]
    inside = shapely.intersection(shapely.Polygon(ring), shapely.box(cuts, 0, 2000, 2000))
    found = gk.polygon_iou_batch([ring], planes, "IOS")[0]
    assert found == pytest.approx(shapely.area(inside) / shapely.Polygon(ring).area, abs=1e-12)


def exact_area(ring):
    x, y = ([Fraction(value) for value in column] for column in ring.T.tolist())
    return abs(sum(x[k - 1] * y[k] - x[k] * y[k - 1] for k in range(len(x)))) / 2


@pytest.mark.parametrize("distance", [1e2, 1e3, 1e4, 1e6, 1e8, 1e12])
@pytest.mark.parametrize("direction", [(1, 0), (0, 1), (1, 1), (-0.6, 0.8), (1, -1e-3)])
def test_parts_far_apart(distance, direction):
    rng, step = np.random.default_rng(0), np.multiply(direction, distance)
    for near, far in ((SQUARE, SQUARE), (random_input.outline(rng, n) / 150 for n in (5, 9))):
        shape, other = [[near], [far + step]], [[near + 0.25], [far + step + [0.125, 0]]]
        area = same_on_both(lambda: gk.Polygons([SQUARE, shape, SQUARE]).area)  # noqa: B023
        assert area == pytest.approx([1, exact_area(near) + exact_area(far + step), 1], rel=1e-12)
        shapes = [shape, other, shape[:1], shape[1:]]
        found = same_on_both(lambda: gk.polygon_iou_batch([shape], shapes))[0]  # noqa: B023
        assert found[0] == 1
        assert found == pytest.approx([oracles.polygon_overlap(shape, s) for s in shapes], abs=1e-9)


def test_parts_far_apart_may_overlap_others_and_have_holes():
    shape = [[SQUARE * 4, SQUARE + 1], [SQUARE * 4 + 3], [SQUARE + 1e8], [SQUARE[:0]]]
    assert gk.Polygons([shape]).area == 16 - 1 + 16 - 1 + 1
    assert gk.polygon_iou_aligned([shape], [shape[:2]])[0] == pytest.approx(30 / 31, abs=1e-15)


@given(random_input.rngs, random_input.metrics)
def test_any_lattice_points_in_windows(rng, metric):
    """Rings that cross, touch, repeat points and stray from their parts. One lies far off."""
    a, b = ([[*random_input.tangle(rng, 9), [SQUARE + 2**20]] for _ in range(2)] for _ in "ab")
    exact = np.array([oracles.polygon_overlap(p, q, metric) for p, q in zip(a, b, strict=True)])
    found = same_on_both(lambda: gk.polygon_iou_aligned(a, b, metric))
    np.testing.assert_allclose(found, exact, atol=1e-13, rtol=0)
    simple = np.isin(exact, np.arange(21) / 20)
    assert (found[simple] == exact[simple]).all()


@pytest.mark.parametrize("offset", [0, 4e6])
def test_small_boxes_in_a_zone_of_many_vertices(offset):
    rng, ring = np.random.default_rng(0), scenes.blob(9000)
    middle = ring.mean(axis=0)
    islands = [[(ring[::30] - middle) / 50 + middle + [dx, 0]] for dx in (-30, 0, 30)]
    parts = [[ring, (ring[::9] - middle) / 3 + middle], *islands]
    corners = np.vstack([ring[::60], parts[0][1][::20], rng.normal(middle, 30, (80, 2))])
    corners = np.vstack([corners, rng.uniform(ring.min(axis=0), ring.max(axis=0), (80, 2))])
    boxes = np.hstack([corners - rng.uniform(0, 20, corners.shape), corners + 5]) + offset
    parts = [[each + offset for each in part] for part in parts]

    # Subtracting the offset is exact, and spares shapely's digits.
    zone = shapely.union_all(
        [shapely.Polygon(p[0] - offset, [hole - offset for hole in p[1:]]) for p in parts]
    )
    squares = shapely.box(*(boxes - offset).T)
    expected = shapely.area(shapely.intersection(squares, zone)) / shapely.area(squares)
    found = inside(boxes, [parts])[:, 0]
    np.testing.assert_allclose(found, expected, atol=1e-12, rtol=0)
    assert ((found == 1) == shapely.contains(zone, squares)).all()
    _, rows, shares = gk.polygon_iou_pairs([parts], gk.xyxy_to_polygons(boxes), "IOS")
    assert rows.tolist() == expected.nonzero()[0].tolist()
    assert shares.tolist() == found[rows].tolist()
