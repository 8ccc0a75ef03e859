"""GIoU and DIoU as matrices. `test_matching.py` has them as sparse pairs."""

import numpy as np
import pytest
import shapely
from hypothesis import given

import geomkit as gk
from tests.support import oracles, random_input, scenes
from tests.support.hard_quads import FAMILIES

pytestmark = pytest.mark.filterwarnings("error")
each_similarity = pytest.mark.parametrize("name", ["giou", "diou"])


def upright(name):
    return getattr(gk, f"box_{name}_batch")


def rotated(name):
    return getattr(gk, f"oriented_box_{name}_batch")


@each_similarity
@pytest.mark.parametrize("family", FAMILIES)
def test_hard_quads_against_rational_arithmetic(name, family):
    a, b = FAMILIES[family](25)
    found = rotated(name)(a, b)
    for shift in (0, 1):  # each quad with its hard partner, and with one that is far away
        expected = [oracles.similarity(a[k], b[k - shift], name) for k in range(25)]
        error = np.abs(np.roll(found, shift, axis=1).diagonal() - expected).max()
        assert error < (5e-12 if "thin" in family else 4e-15)


@each_similarity
@given(random_input.rngs)
def test_repeated_collinear_concave_and_crossing_corners(name, rng):
    a, b = rng.integers(0, 4, (2, 3, 4, 2)) * rng.integers(0, 3, (2, 3, 1, 2))
    a, b = (side @ [[3, 1], [-1, 3]] for side in (a, b)) if rng.random() < 0.5 else (a, b)
    with np.errstate(all="raise"):
        found = rotated(name)(a, b)
    assert found == pytest.approx(oracles.matrix(oracles.similarity, a, b, name), abs=4e-15)


@each_similarity
@given(random_input.rngs)
def test_boxes_that_touch_are_flat_or_are_inverted(name, rng):
    a, b = random_input.lattice_boxes(rng, 3), rng.integers(0, 6, (3, 4))
    expected = oracles.matrix(oracles.similarity, a, b, name).astype(np.float32)
    for scale in (1, 2.0**-350, 2.0**350):
        with np.errstate(all="raise"):
            found = upright(name)(a * scale, b * scale)
        assert found.dtype == np.float32 and found.tolist() == expected.tolist()


def test_against_shapely():
    quads = [scenes.corners(scenes.scatter(count, count, side=200)) for count in (30, 70)]
    a, b = shapely.polygons(quads[0])[:, None], shapely.polygons(quads[1])
    both = shapely.union(a, b)
    union, hull = shapely.area(both), shapely.area(shapely.convex_hull(both))
    overlap = shapely.area(shapely.intersection(a, b)) / union
    left, top, right, bottom = np.moveaxis(shapely.bounds(both), 2, 0)
    distance = shapely.distance(shapely.centroid(a), shapely.centroid(b))
    diou = overlap - (distance / np.hypot(right - left, bottom - top)) ** 2
    assert rotated("giou")(*quads) == pytest.approx(overlap - (hull - union) / hull, abs=1e-12)
    assert rotated("diou")(*quads) == pytest.approx(diou, abs=1e-12)


@each_similarity
@pytest.mark.parametrize("family", FAMILIES)
def test_equal_quads_give_exactly_1_and_a_set_with_itself_is_symmetric(name, family):
    quads = FAMILIES[family](40)[0]
    found = rotated(name)(quads, quads)
    assert (found == found.T).all() and (np.abs(found) <= 1).all()
    assert (found.diagonal() == 1).all()
    assert (rotated(name)(quads, quads[:, [2, 1, 0, 3]]).diagonal() == 1).all()


def test_quads_that_share_a_whole_side_have_a_giou_of_exactly_0():
    tiles = np.array([[0, 0], [7, 0], [7, 5], [0, 5]]) + np.arange(30)[:, None, None] * [7, 0]
    tiles = tiles @ [[3, 1], [-1, 3]]
    assert rotated("giou")(tiles, tiles).diagonal(1).tolist() == [0] * 29


@each_similarity
@pytest.mark.parametrize("far", [1e20, -1e20, 1e110])
def test_a_point_too_far_for_the_other_shape_to_keep_its_digits(name, far):
    diamond = [[1, 0, 2, 1, 1, 2, 0, 1]]
    assert rotated(name)(diamond, np.full((1, 8), far)).tolist() == [[-1]]
    assert upright(name)([[0, 0, 1, 1]], np.full((1, 4), far)).tolist() == [[-1]]


@each_similarity
def test_a_large_matrix_equals_its_rows(name):
    sides = scenes.scatter(600, 1), scenes.scatter(500, 2)
    for measure, form in ((upright(name), scenes.envelopes), (rotated(name), scenes.corners)):
        a, b = map(form, sides)
        assert (measure(a, b)[::97] == measure(a[::97], b)).all()
        assert measure([], b).shape == (0, 500) and measure(a, []).shape == (600, 0)
        with pytest.raises(ValueError, match="Use `match_detections`"):
            measure(a.repeat(100, axis=0), b.repeat(100, axis=0))
