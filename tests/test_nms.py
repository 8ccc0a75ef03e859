"""Suppression and merging: `nms.py` and `nmm.py` share their core and their scenes."""

import numpy as np
import pytest
import supervision as sv
from hypothesis import given
from hypothesis import strategies as st

import geomkit as gk
from tests import baselines, generate, oracles, scenes
from tests.data import oriented_labels

pytestmark = pytest.mark.usefixtures("every_path")
KINDS = ["box", "oriented_box", "mask"]


def lattice_scene(kind, rng, metric):
    """Return the arguments for one kind of shape, the exact overlaps, scores and classes."""
    count = int(rng.integers(0, 40))
    scores, classes = rng.integers(1, 6, count) / 5, rng.integers(-1, rng.choice([0, 1, 9]), count)
    seed = int(rng.integers(2**32))
    xyxy = generate.lattice_boxes(np.random.default_rng(seed), count)
    # The three lattices are congruent, so exact box overlaps serve for all.
    overlaps = oracles.matrix(oracles.box_overlap, xyxy, xyxy, metric)
    if kind == "box":
        return [generate.predictions(scores, classes, xyxy)], overlaps, scores, classes
    make = generate.lattice_masks if kind == "mask" else generate.lattice_quads
    shapes = make(np.random.default_rng(seed), count)
    return [generate.predictions(scores, classes), shapes], overlaps, scores, classes


@pytest.mark.parametrize("kind", KINDS)
@given(generate.rngs, generate.metrics, generate.thresholds)
def test_nms_equals_the_sequential_loop(kind, rng, metric, threshold):
    arguments, overlaps, scores, classes = lattice_scene(kind, rng, metric)
    keep = getattr(gk, f"{kind}_non_max_suppression")(*arguments, threshold, metric)
    assert keep.tolist() == oracles.nms(overlaps, scores, classes, threshold).tolist()


@pytest.mark.parametrize("kind", KINDS)
@given(generate.rngs, generate.metrics, generate.thresholds)
def test_nmm_equals_the_sequential_loop(kind, rng, metric, threshold):
    arguments, overlaps, scores, classes = lattice_scene(kind, rng, metric)

    def overlap_with(group, row):
        if kind == "mask":
            return oracles.mask_overlap(arguments[1][group].any(axis=0), arguments[1][row], metric)
        return overlaps[group[0], row]

    groups = getattr(gk, f"{kind}_non_max_merge")(*arguments, threshold, overlap_metric=metric)
    assert groups == oracles.nmm(overlap_with, scores, classes, threshold, grow=kind == "mask")


@pytest.mark.parametrize("kind", KINDS)
@given(generate.rngs, generate.metrics, st.sampled_from([0.05, 0.5, 3]), st.booleans())
def test_soft_nms_equals_the_sequential_loop(kind, rng, metric, sigma, negative):
    arguments, overlaps, _, classes = lattice_scene(kind, rng, metric)
    arguments[0][:, 4] = scores = rng.random(len(classes)) - 0.5 * negative
    found = getattr(gk, f"{kind}_soft_non_max_suppression")(*arguments, sigma, metric)
    np.testing.assert_allclose(
        found, oracles.soft_nms(overlaps, scores, classes, sigma), rtol=1e-11
    )


@pytest.mark.parametrize("score", [0.5, 0.0, -0.5])
def test_soft_nms_ties_go_to_the_lower_index(score):
    rows = generate.predictions(np.full(30, score), xyxy=np.tile([0, 0, 2, 2], (30, 1)))
    expected = oracles.soft_nms(np.ones((30, 30)), rows[:, 4], [0] * 30, 0.5)
    np.testing.assert_allclose(gk.box_soft_non_max_suppression(rows), expected, rtol=1e-12)


@pytest.mark.parametrize("layout", [*scenes.LAYOUTS, "pile"])
def test_awkward_layouts(layout):
    make = scenes.LAYOUTS.get(layout, lambda n: (scenes.pile(n), scenes.scores(n), None))
    boxes, scores, classes = make(300)
    quads, rows = scenes.corners(boxes), generate.predictions(scores, classes)
    classes = [0] * 300 if classes is None else classes
    overlaps = baselines.shapely_tree(quads, quads)
    for threshold in (0.3, 0.85):
        keep = gk.oriented_box_non_max_suppression(rows, quads, threshold)
        assert (keep == oracles.nms(overlaps, scores, classes, threshold)).all()
        groups = oracles.nmm(lambda g, r: overlaps[g[0], r], scores, classes, threshold, False)
        assert gk.oriented_box_non_max_merge(rows, quads, threshold) == groups
    expected = oracles.soft_nms(overlaps, scores, classes, 0.5)
    np.testing.assert_allclose(
        gk.oriented_box_soft_non_max_suppression(rows, quads), expected, 1e-6
    )


def test_a_long_chain_keeps_every_other_box():
    boxes, scores, _ = scenes.LAYOUTS["chain"](20_000)
    rows = generate.predictions(scores, xyxy=scenes.envelopes(boxes))
    assert gk.box_non_max_suppression(rows, 0.3).tolist() == [True, False] * 10_000
    assert gk.box_non_max_merge(rows, 0.3) == np.arange(20_000).reshape(-1, 2).tolist()


@pytest.mark.parametrize("metric", ["IOU", "IOS"])
def test_jittered_parking_lots_equal_supervision(metric):
    rng = np.random.default_rng(0)
    for quads, classes in oriented_labels("pklot_obb"):
        boxes = scenes.jitter(gk.xyxyxyxy_to_cxcywhr(quads).repeat(4, axis=0))
        rows = generate.predictions(rng.random(len(boxes)), classes.repeat(4))
        arguments = rows, scenes.corners(boxes), 0.6, metric
        keep = gk.oriented_box_non_max_suppression(*arguments)
        assert len(quads) <= keep.sum() < len(keep)
        assert (keep == sv.oriented_box_non_max_suppression(*arguments)).all()
        assert gk.oriented_box_non_max_merge(*arguments) == sv.oriented_box_non_max_merge(
            *arguments
        )
        soft = [lib.oriented_box_soft_non_max_suppression(*arguments) for lib in (gk, sv)]
        np.testing.assert_allclose(*soft, atol=1e-4)
