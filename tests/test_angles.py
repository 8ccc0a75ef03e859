import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import geomkit as gk
from tests.support import random_input
from tests.support.public_data import oriented_labels


@pytest.mark.parametrize(
    ("clockwise", "iou", "corner"),
    [(True, 0.280124, (35.179492, 35.669873)), (False, 0.011228, (30.179492, 55.669873))],
)
def test_sign_fixture(clockwise, iou, corner):
    boxes = [[50, 50, 40, 10, 30], [60, 58, 20, 10, 0]]
    quads = gk.cxcywhr_to_xyxyxyxy(boxes, degrees=True, clockwise=clockwise)
    assert gk.oriented_box_iou_batch(quads, quads)[0, 1] == pytest.approx(iou, abs=1e-6)
    assert quads[0, 0] == pytest.approx(corner, abs=1e-6)


@given(random_input.rngs)
def test_agrees_with_opencv(rng):
    cx, cy, width, height, angle = box = [*rng.uniform(1, 90, 4), rng.uniform(-400, 400)]
    expected = np.roll(cv2.boxPoints(((cx, cy), (width, height), angle)), -1, axis=0)
    np.testing.assert_allclose(gk.cxcywhr_to_xyxyxyxy([box], degrees=True)[0], expected, atol=1e-3)


@given(random_input.rngs, st.booleans(), st.booleans(), st.sampled_from([1e-90, 1, 1e90]))
def test_round_trip_keeps_the_region(rng, degrees, clockwise, scale):
    options, eighth = {"degrees": degrees, "clockwise": clockwise}, 45 if degrees else np.pi / 4
    boxes = random_input.angled(rng, 40)
    boxes[:5, 2], boxes[3:8, 3], boxes[8:20, 2] = 0, 0, boxes[8:20, 3]
    boxes[:, 4] = np.where(rng.random(40) < 0.5, rng.integers(-9, 9, 40), rng.uniform(-9, 9, 40))
    quads = gk.cxcywhr_to_xyxyxyxy(boxes * [*[scale] * 4, eighth], **options)
    result = gk.xyxyxyxy_to_cxcywhr(quads[:, rng.permutation(4)], **options)
    assert ((-eighth <= result[:, 4]) & (result[:, 4] < eighth)).all()
    distance = np.abs(gk.cxcywhr_to_xyxyxyxy(result, **options)[:, None] - quads[:, :, None]).sum(3)
    assert max(distance.min(axis=1).max(), distance.min(axis=2).max()) < 1e-10 * scale


@given(random_input.rngs)
def test_any_quad_gets_its_smallest_rectangle(rng):
    quads = rng.uniform(0, 50, (20, 4, 2))
    boxes = gk.xyxyxyxy_to_cxcywhr(quads)
    points = shapely.multipoints(quads)
    smallest = shapely.area(shapely.oriented_envelope(points))
    np.testing.assert_allclose(boxes[:, 2] * boxes[:, 3], smallest, rtol=1e-9)
    around = shapely.buffer(shapely.polygons(gk.cxcywhr_to_xyxyxyxy(boxes)), 1e-9)
    assert shapely.covers(around, points).all()


def test_real_labels_round_trip():
    quads = np.vstack([quads for quads, _ in oriented_labels("pens_obb")])
    again = gk.cxcywhr_to_xyxyxyxy(gk.xyxyxyxy_to_cxcywhr(quads))
    assert gk.oriented_box_iou_aligned(quads, again).min() > 1 - 1e-6


def test_negative_size_is_refused():
    with pytest.raises(ValueError, match=r"`boxes` row 1 .* negative size"):
        gk.cxcywhr_to_xyxyxyxy([[0, 0, 1, 1, -1], [0, 0, 1, -1, 0]])


def test_the_end_of_the_range_does_not_flip():
    boxes = random_input.angled(np.random.default_rng(0), 500)
    boxes[:, 4] = -np.pi / 4
    np.testing.assert_allclose(gk.xyxyxyxy_to_cxcywhr(gk.cxcywhr_to_xyxyxyxy(boxes)), boxes)


RANGES = {
    "le90": lambda eighths: (eighths >= -2) & (eighths < 2),
    "le135": lambda eighths: (eighths >= -1) & (eighths < 3),
    "oc": lambda eighths: (eighths > 0) & (eighths <= 2),
}


@pytest.mark.parametrize("convention", RANGES)
@pytest.mark.parametrize("clockwise", [True, False])
@pytest.mark.parametrize("degrees", [True, False])
def test_a_convention_returns_the_boxes_that_follow_it(convention, clockwise, degrees):
    """The ends of each range are among the angles, and must not flip to the other end."""
    rng, options = np.random.default_rng(0), {"degrees": degrees, "clockwise": clockwise}
    eighths = np.concatenate([rng.integers(-2, 4, 600), rng.uniform(-2, 3, 600)])
    eighths = eighths[RANGES[convention](eighths)]
    sizes = rng.uniform(5, 90, (len(eighths), 2))
    sizes = sizes if convention == "oc" else np.sort(sizes)[:, ::-1]
    eighth = 45 if degrees else np.pi / 4
    boxes = np.column_stack([rng.uniform(0, 99, sizes.shape), sizes, eighths * eighth])
    quads = gk.cxcywhr_to_xyxyxyxy(boxes, **options)[:, rng.permutation(4)]
    result = gk.xyxyxyxy_to_cxcywhr(quads, convention=convention, **options)
    np.testing.assert_allclose(result, boxes, atol=1e-9)
    assert RANGES[convention](result[:, 4] / eighth).all()


@pytest.mark.parametrize("convention", ["le90", "le135"])
def test_rounding_does_not_turn_a_square(convention):
    boxes = random_input.angled(np.random.default_rng(0), 300)
    boxes[:, 3], boxes[:, 4] = boxes[:, 2], np.linspace(-0.7, 0.7, 300)
    result = gk.xyxyxyxy_to_cxcywhr(gk.cxcywhr_to_xyxyxyxy(boxes), convention=convention)
    np.testing.assert_allclose(result, boxes, atol=1e-9)
    assert (result[:, 2] >= result[:, 3]).all()


def test_an_unknown_convention_is_refused():
    with pytest.raises(ValueError, match=r"`convention` is 'le180'.*le90"):
        gk.xyxyxyxy_to_cxcywhr([], convention="le180")


@pytest.mark.parametrize("angle", [30, -6.3])
def test_an_angle_beyond_a_full_turn_needs_its_unit(angle):
    boxes = [[0, 0, 4, 2, np.float32(2 * np.pi)], [0, 0, 4, 2, angle]]
    with pytest.raises(ValueError, match=r"`boxes` row 1 .*`degrees=True`"):
        gk.cxcywhr_to_xyxyxyxy(boxes)
    expected = np.roll(cv2.boxPoints(((0, 0), (4, 2), np.degrees(angle))), -1, axis=0)
    np.testing.assert_allclose(gk.cxcywhr_to_xyxyxyxy(boxes, degrees=False)[1], expected, atol=1e-4)
