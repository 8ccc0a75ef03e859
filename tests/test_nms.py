import numpy as np
import pytest
import supervision as sv
from hypothesis import given
from hypothesis import strategies as st

import geomkit as gk
from tests.support import oracles, random_input, suppression_scenes


@pytest.mark.parametrize("kind", suppression_scenes.KINDS)
@given(random_input.rngs, random_input.metrics, random_input.thresholds)
def test_nms_equals_the_sequential_loop(kind, rng, metric, threshold):
    arguments, overlaps, scores, classes = suppression_scenes.lattice_scene(kind, rng, metric)
    keep = getattr(gk, f"{kind}_non_max_suppression")(*arguments, threshold, metric)
    assert keep.tolist() == oracles.nms(overlaps, scores, classes, threshold).tolist()


@pytest.mark.parametrize("kind", suppression_scenes.KINDS)
@given(random_input.rngs, random_input.metrics, st.sampled_from([0.05, 0.5, 3]), st.booleans())
def test_soft_nms_equals_the_sequential_loop(kind, rng, metric, sigma, negative):
    arguments, overlaps, _, classes = suppression_scenes.lattice_scene(kind, rng, metric)
    arguments[0][:, 4] = scores = rng.random(len(classes)) - 0.5 * negative
    found = getattr(gk, f"{kind}_soft_non_max_suppression")(*arguments, sigma, metric)
    np.testing.assert_allclose(
        found, oracles.soft_nms(overlaps, scores, classes, sigma), rtol=1e-11
    )


@pytest.mark.parametrize("score", [0.5, 0.0, -0.5])
def test_soft_nms_ties_go_to_the_lower_index(score):
    rows = random_input.predictions(np.full(30, score), xyxy=np.tile([0, 0, 2, 2], (30, 1)))
    expected = oracles.soft_nms(np.ones((30, 30)), rows[:, 4], [0] * 30, 0.5)
    np.testing.assert_allclose(gk.box_soft_non_max_suppression(rows), expected, rtol=1e-12)


@pytest.mark.parametrize("layout", suppression_scenes.LAYOUTS)
def test_awkward_layouts(layout):
    arguments, overlaps, scores, classes = suppression_scenes.awkward_scene(layout)
    for threshold in (0.3, 0.85):
        keep = gk.oriented_box_non_max_suppression(*arguments, threshold)
        assert (keep == oracles.nms(overlaps, scores, classes, threshold)).all()
    expected = oracles.soft_nms(overlaps, scores, classes, 0.5)
    np.testing.assert_allclose(gk.oriented_box_soft_non_max_suppression(*arguments), expected, 1e-6)


def test_a_long_chain_keeps_every_other_box():
    assert (
        gk.box_non_max_suppression(suppression_scenes.chain(), 0.3).tolist()
        == [True, False] * 10_000
    )


@pytest.mark.parametrize("metric", ["IOU", "IOS"])
def test_stacked_slanted_boxes_without_area_all_stay(metric):
    rows, quads = suppression_scenes.stacked_without_area(10_000)
    keep = gk.oriented_box_non_max_suppression(rows, quads, 0, metric)
    assert keep.tolist() == [True] * 9999 + [False]
    scores = gk.oriented_box_soft_non_max_suppression(rows, quads, 0.5, metric)
    np.testing.assert_allclose(scores, [*rows[:-1, 4], rows[-1, 4] * np.exp(-2)], rtol=1e-12)


@pytest.mark.parametrize("metric", ["IOU", "IOS"])
def test_a_jittered_parking_lot_equals_supervision(metric):
    arguments = *suppression_scenes.parking_lot(), 0.6, metric
    keep = gk.oriented_box_non_max_suppression(*arguments)
    assert len(keep) / 3 <= keep.sum() < len(keep)
    assert (keep == sv.oriented_box_non_max_suppression(*arguments)).all()
    soft = [lib.oriented_box_soft_non_max_suppression(*arguments) for lib in (gk, sv)]
    np.testing.assert_allclose(*soft, atol=1e-4)
