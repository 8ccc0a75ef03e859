import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

import geomkit as gk
from tests.support import iou_baselines, oracles, random_input, scenes, suppression_scenes
from tests.support.hard_quads import FAMILIES
from tests.support.public_data import oriented_labels

CASES = json.loads((Path(__file__).parent / "cases/oriented_iou.json").read_text())["cases"]
ENGINES = ["auto", "numpy", "opencv"]


@pytest.mark.parametrize("family", FAMILIES)
def test_kernel_against_rational_arithmetic(family):
    a, b = FAMILIES[family](40)
    exact = [oracles.quad_overlap(p, q) for p, q in zip(a, b, strict=True)]
    assert np.mean(np.array(exact) > 0) > 0.5
    tolerance = 1e-10 if family.startswith("thin") else 1e-12
    assert np.abs(gk.oriented_box_iou_aligned(a, b) - exact).max() <= tolerance
    assert np.abs(gk.oriented_box_iou_batch(a, b).diagonal() - exact).max() <= tolerance


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_known_hard_cases(case):
    for a, b in [(case["a"], case["b"]), (case["b"], case["a"])]:
        assert oracles.quad_overlap(a, b) == case["iou"]
        iou = gk.oriented_box_iou_batch([a], [b])[0, 0]
        assert iou == pytest.approx(case["iou"], abs=0 if case["iou"] in (0, 1) else 1e-9)
        assert gk.oriented_box_iou_batch([a], [b], "ios") == pytest.approx(case["ios"], abs=1e-6)
        # OpenCV gets many of these wrong, but an area that it loses must not become 0 / 0.
        for metric in gk.OverlapMetric:
            assert not np.isnan(gk.oriented_box_iou_batch([a], [b], metric, engine="opencv"))


@given(random_input.rngs, random_input.metrics)
def test_any_four_lattice_points(rng, metric):
    """Concave, crossing, flat and touching quads. Simple fractions come out to the last bit."""
    a, b = rng.integers(0, 6, (2, 10, 4, 2))
    exact = np.array([oracles.quad_overlap(p, q, metric) for p, q in zip(a, b, strict=True)])
    found = gk.oriented_box_iou_aligned(a, b, metric)
    np.testing.assert_allclose(found, exact, atol=1e-13, rtol=0)
    simple = np.isin(exact, [*np.arange(21) / 20, 1 / 3, 2 / 3])
    assert (found[simple] == exact[simple]).all()


@pytest.mark.parametrize("engine", ENGINES)
def test_the_example_that_rasterizing_gets_wrong(engine):
    a, b = (
        np.array([[[1, 0], [0, 1], [3, 4], [4, 3]]]),
        np.array([[[1, 1], [2, 0], [4, 2], [3, 3]]]),
    )
    assert gk.oriented_box_iou_batch(a, b, engine=engine) == pytest.approx(0.25, abs=1e-7)
    assert iou_baselines.rasterized(a, b) == pytest.approx(0.357, abs=0.001)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("count", [3, 40, 400])
def test_self_comparison(engine, count):
    quads = scenes.corners(scenes.scatter(count, side=20 * count**0.5))
    result = gk.oriented_box_iou_batch(quads, quads, engine=engine)
    assert (result == result.T).all() and (result.diagonal() == 1).all()
    tolerance = 1e-4 if engine == "opencv" else 1e-12
    np.testing.assert_allclose(
        result, iou_baselines.shapely_tree(quads, quads), atol=tolerance, rtol=0
    )


def test_opencv_sees_only_strictly_convex_quads(monkeypatch):
    seen, real = [], cv2.intersectConvexConvex
    monkeypatch.setattr(cv2, "intersectConvexConvex", lambda p, q: seen.append(q) or real(p, q))
    square, dart, triangle = (
        [0, 0, 4, 0, 4, 4, 0, 4],
        [0, 0, 4, 0, 1, 1, 0, 4],
        [0, 0, 4, 0, 0, 4, 0, 4],
    )
    result = gk.oriented_box_iou_batch([square], [square, dart, triangle], engine="opencv")
    assert result.tolist() == [[1, 0.25, 0.5]]
    assert [quad.ravel().tolist() for quad in seen] == [square]


@given(random_input.rngs, random_input.metrics, st.integers(-100, 100))
def test_invariances(rng, metric, exponent):
    a, b = (np.round(random_input.quads(rng, 12, 100) * 64) / 64 for _ in "ab")
    base = gk.oriented_box_iou_batch(a, b, metric)
    assert base.any()
    same = [
        gk.oriented_box_iou_batch(b, a, metric).T,
        gk.oriented_box_iou_batch(a[:, rng.permutation(4)], b[:, rng.permutation(4)], metric),
        gk.oriented_box_iou_batch(a + [2**40, -(2**30)], b + [2**40, -(2**30)], metric),
        gk.oriented_box_iou_batch(a * 10.0**exponent, b * 10.0**exponent, metric),
        gk.oriented_box_iou_batch(a[..., ::-1], b[..., ::-1], metric),
    ]
    np.testing.assert_allclose(same, [base] * len(same), atol=1e-13, rtol=0)


@given(st.lists(st.floats(-1e100, 1e100), min_size=16, max_size=16), random_input.metrics)
def test_extreme_floats_give_no_nan_and_spoil_no_other_pair(values, metric):
    squares = gk.xyxy_to_polygons(np.array([[0, 0, 2, 2], [1, 0, 3, 2]]))
    quads = np.vstack([np.reshape(values, (2, 4, 2)), squares])
    for engine in ENGINES:
        result = gk.oriented_box_iou_batch(quads, quads.copy(), metric, engine=engine)
        assert not np.isnan(result).any()
        assert result[2, 3] == pytest.approx(oracles.quad_overlap(*squares, metric), abs=1e-7)


@given(random_input.rngs, random_input.metrics)
def test_huge_and_tiny_quads_share_a_batch(rng, metric):
    a, b = random_input.quads(rng, 4, 15).reshape(2, 2, 4, 2) * 10.0 ** rng.integers(
        -98, 98, (2, 1, 1)
    )
    exact = [oracles.quad_overlap(p, q, metric) for p, q in zip(a, b, strict=True)]
    np.testing.assert_allclose(gk.oriented_box_iou_batch(a, b, metric).diagonal(), exact, 1e-12)


def answers(xyxy, threshold, metric, as_quads):
    """What NMS, NMM, the sparse pairs and matching say of boxes, given in one of two forms."""
    quads, rows = (
        gk.xyxy_to_polygons(xyxy),
        random_input.predictions(-np.arange(len(xyxy)), xyxy=xyxy),
    )
    kind, target, shapes = ("oriented_box", "obb", quads) if as_quads else ("box", "boxes", xyxy)
    arguments = [rows, quads, threshold] if as_quads else [rows, threshold]
    kept = getattr(gk, f"{kind}_non_max_suppression")(*arguments, overlap_metric=metric)
    groups = getattr(gk, f"{kind}_non_max_merge")(*arguments, overlap_metric=metric)
    pairs = getattr(gk, f"{kind}_iou_pairs")(shapes, None, metric, min_overlap=threshold)
    both = gk.Detections.from_oriented_boxes(quads)
    matches = gk.match_detections(both[::2], both[1::2], threshold, True, metric_target=target)[0]
    return kept.tolist(), groups, np.transpose(pairs).tolist(), matches.tolist()


@pytest.mark.parametrize("as_quads", [False, True])
def test_a_pair_exactly_on_the_threshold(as_quads):
    """Plain float64 arithmetic makes this IoU 0.30000000000000004."""
    xyxy = np.array([[0, 0, 10, 0.1], [0, 0, 3, 0.1]])
    exact = oracles.quad_overlap(*gk.xyxy_to_polygons(xyxy))
    assert exact == 0.3 == gk.box_iou(*xyxy)
    assert answers(xyxy, 0.3, "IOU", as_quads) == (
        [True, True],
        [[0, 1]],
        [[0, 1, exact]],
        [[0, 0]],
    )


@given(
    random_input.rngs,
    random_input.metrics,
    random_input.thresholds,
    st.sampled_from([0, 7, 640, 4e6]),
)
def test_decimal_boxes_get_the_same_answers_as_quads(rng, metric, threshold, offset):
    """Many pairs lie on the threshold, or, far from the origin, within rounding of it."""
    xyxy = random_input.lattice_boxes(rng, 30, 4) / 10 + offset
    assert answers(xyxy, threshold, metric, False) == answers(xyxy, threshold, metric, True)


@given(random_input.rngs)
def test_the_gate_misses_no_pair(rng):
    quads, (i, j) = random_input.quads(rng, 40, 300), np.indices((40, 40)).reshape(2, -1)
    ungated = gk.oriented_box_iou_aligned(quads[i], quads[j]).reshape(40, 40)
    np.testing.assert_allclose(gk.oriented_box_iou_batch(quads, quads), ungated, atol=1e-13, rtol=0)


def test_a_pair_does_not_depend_on_its_batch():
    a, b = scenes.corners(scenes.crowd(5000)), scenes.corners(scenes.crowd(5000, seed=1))
    alone = [gk.oriented_box_iou_aligned(a[k : k + 1], b[k : k + 1])[0] for k in range(200)]
    assert gk.oriented_box_iou_aligned(a, b)[:200].tolist() == alone


@pytest.mark.parametrize(
    ("name", "pairs", "total", "largest"),
    [
        ("wedtect_obb", 166, 8.798653841, 0.342183702),
        ("pklot_obb", 92, 2.014392270, 0.104526616),
        ("pens_obb", 0, 0, 0),
    ],
)
def test_real_labels_give_shapelys_figures(name, pairs, total, largest):
    images = [quads for quads, _ in oriented_labels(name)]
    dense = [gk.oriented_box_iou_batch(q, q)[np.triu_indices(len(q), 1)] for q in images]
    for values in map(np.concatenate, [dense, [gk.oriented_box_iou_pairs(q)[2] for q in images]]):
        assert (values > 1e-9).sum() == pairs
        assert [values.sum(), values.max(initial=0)] == pytest.approx([total, largest], abs=1e-9)


class TestAgainstNaiveLoops:
    @given(random_input.rngs, random_input.metrics, st.sampled_from([4, 40]))
    def test_boxes(self, rng, metric, side):
        a, b = random_input.lattice_boxes(rng, 14, side), random_input.lattice_boxes(rng, 9, side)
        a[0] = a[0, [2, 3, 0, 1]]
        exact = suppression_scenes.whole_number_overlaps(a, b, metric)
        assert (gk.box_iou_batch(a, b, metric) == exact.astype(np.float32)).all()
        assert [gk.box_iou(box, b[0], metric) for box in a] == exact[:, 0].tolist()
        exact = suppression_scenes.whole_number_overlaps(a, a, metric)
        assert (gk.box_iou_batch(a, a, metric) == exact.astype(np.float32)).all()

    @given(random_input.rngs, random_input.metrics, st.integers(1, 200), st.floats(0, 1))
    def test_masks(self, rng, metric, width, density):
        a, b = rng.random((2, 5, 7, width)) < density
        a[:, :, : width // 2], b[0], b[1, :3] = False, False, False
        exact = oracles.matrix(oracles.mask_overlap, a, b, metric)
        assert (gk.mask_iou_batch(a, np.asfortranarray(b), metric) == exact).all()

    @pytest.mark.parametrize("kind", ["boxes", "quads"])
    @given(random_input.rngs, random_input.metrics, random_input.thresholds, st.booleans())
    def test_sparse_pairs(self, kind, rng, metric, floor, alone):
        make, pairs = {
            "boxes": (random_input.lattice_boxes, gk.box_iou_pairs),
            "quads": (random_input.lattice_quads, gk.oriented_box_iou_pairs),
        }[kind]
        # The two lattices are congruent, so exact box overlaps serve for both.
        seed = int(rng.integers(2**32))
        boxes = random_input.lattice_boxes(np.random.default_rng(seed), 20)
        a, b = np.split(make(np.random.default_rng(seed), 20), [12])
        exact = suppression_scenes.whole_number_overlaps(
            boxes[:12], boxes[:12] if alone else boxes[12:], metric
        )
        exact = (np.triu(exact, 1) if alone else exact) * (exact >= floor)
        rows, cols, values = pairs(a, None if alone else b, metric, min_overlap=floor)
        assert np.array_equal([rows, cols], exact.nonzero())
        sparse = scipy.sparse.coo_array((values, (rows, cols)), shape=exact.shape)
        np.testing.assert_allclose(sparse.toarray(), exact, atol=1e-14)


@given(random_input.rngs)
def test_jaccard_equals_pycocotools(rng):
    true, detected, crowd = rng.uniform(1, 30, (6, 4)), rng.uniform(1, 30, (4, 4)), [0, 1] * 3
    found = gk.box_iou_batch_with_jaccard(true, detected, crowd)
    np.testing.assert_allclose(found, coco_mask.iou(detected, true, crowd), atol=1e-14)
