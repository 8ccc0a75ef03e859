import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import geomkit as gk
from tests.support import oracles, random_input, scenes
from tests.support.public_data import ROOT, oriented_labels


@pytest.mark.parametrize("target", gk.MetricTarget)
@given(random_input.rngs, random_input.thresholds, st.booleans())
def test_equals_the_naive_loop_on_ties(target, rng, threshold, agnostic):
    def side():
        count, seed = int(rng.integers(0, 25)), int(rng.integers(2**32))
        xyxy, quads, masks = (
            make(np.random.default_rng(seed), count)
            for make in (
                random_input.lattice_boxes,
                random_input.lattice_quads,
                random_input.lattice_masks,
            )
        )
        data = {"xyxyxyxy": quads, gk.config.POLYGON_DATA_FIELD: gk.xyxy_to_polygons(xyxy)}
        around = gk.xyxyxyxy_to_xyxy(quads) if target.value == "obb" else xyxy
        return gk.Detections(around, masks, None, rng.integers(0, 2, count), data=data), xyxy

    (a, boxes_a), (b, boxes_b) = side(), side()
    overlaps = oracles.matrix(oracles.box_overlap, boxes_a, boxes_b)
    expected = oracles.match(
        overlaps, a.class_id * (not agnostic), b.class_id * (not agnostic), threshold
    )
    pairs, only_a, only_b = gk.match_detections(a, b, threshold, agnostic, metric_target=target)
    assert pairs.tolist() == expected
    assert only_a.tolist() == sorted(set(range(len(a))) - set(pairs[:, 0]))
    assert only_b.tolist() == sorted(set(range(len(b))) - set(pairs[:, 1]))


RISING, FALLING = [0, 1, 1, 0, 10, 9, 9, 10], [9, 0, 10, 1, 1, 10, 0, 9]


def bar(corners, *geometries):
    rotated = gk.Detections.from_oriented_boxes([corners], class_id=[0])
    result = rotated.to_geometry("boxes")
    for target in geometries:
        own = rotated.to_geometry(target, resolution_wh=(10, 10))
        result.data |= own.data
        result.mask = own.mask if target == "masks" else result.mask
    return result


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("obb", "obb", 1 / 17),
        ("obb masks", "obb polygons", 1 / 17),
        ("polygons", "polygons obb", 1 / 17),
        ("obb", "", 1),
        ("obb", "polygons", 1),
        ("masks", "masks", 1),
        ("polygons masks", "polygons", 1),
    ],
)
def test_the_default_is_the_geometry_that_both_sides_have(first, second, expected):
    a, b = bar(RISING, *first.split()), bar(FALLING, *second.split())
    for sides in [(a, b), (b, a)]:
        assert gk.match_detections(*sides, 0, return_similarity=True)[3] == pytest.approx(
            [expected]
        )
    assert gk.match_detections(a, b, metric_target="boxes")[0].tolist() == [[0, 0]]
    assert gk.match_detections(a, gk.Detections.empty())[1].tolist() == [0]


def test_a_chain_of_ever_worse_pairs():
    left = np.cumsum(np.linspace(1, 4, 4000))
    boxes = np.column_stack([left, np.zeros(4000), left + 5, np.ones(4000)])
    pairs = gk.match_detections(gk.Detections(boxes[::2]), gk.Detections(boxes[1::2]), 0.1, True)[0]
    assert pairs.tolist() == [[row, row] for row in range(2000)]


def test_recovers_the_order_of_shuffled_parking_spaces():
    rng = np.random.default_rng(0)
    for quads, classes in oriented_labels("pklot_obb"):
        order = rng.permutation(len(quads))
        moved = scenes.corners(scenes.jitter(gk.xyxyxyxy_to_cxcywhr(quads)))[order]
        a = gk.Detections.from_oriented_boxes(quads, class_id=classes)
        b = gk.Detections.from_oriented_boxes(moved, class_id=classes[order])
        pairs, only_a, only_b = gk.match_detections(a, b, 0.3, metric_target="obb")
        assert len(only_a) == len(only_b) == 0
        assert (order[pairs[:, 1]] == pairs[:, 0]).all()


@pytest.mark.parametrize(("target", "field"), [("obb", "xyxyxyxy"), ("masks", "mask")])
def test_missing_geometry_is_refused(target, field):
    plain = gk.Detections(np.ones((1, 4)))
    with pytest.raises(ValueError, match=f"detections_b.*{field}.*missing"):
        gk.match_detections(gk.Detections.empty(), plain, 0.5, True, metric_target=target)


def test_text_classes_do_not_mix_with_numbers():
    a, b = (gk.Detections(np.array([[0, 0, 1, 1]]), class_id=np.array([k])) for k in (1, "1"))
    assert len(gk.match_detections(b, b)[0]) == 1
    with pytest.raises(TypeError, match="class_id"):
        gk.match_detections(a, b)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.array([2**60 + 1, 2**60], "u8"), np.array([2**60, 2**60 + 1], "i8")),
        (np.array([2**64 - 1, 5], "u8"), np.array([5, -1], "i1")),
        (np.array([2**60 + 1, 2**60], "i8"), np.array([2**60, 0.5], "f8")),
        (np.array([2**70 + 1, 2**70], "O"), np.array([2**70, 2**70 + 1], "O")),
        (np.array([2**60 + 1, 2**60], "O"), np.array([2**60, 7], "u8")),
    ],
)
def test_classes_of_different_dtypes_are_compared_exactly(first, second):
    a, b = (gk.Detections(np.tile([0, 0, 1, 1], (2, 1)), class_id=ids) for ids in (first, second))
    same = [[i, j] for i in (0, 1) for j in (0, 1) if first.tolist()[i] == second.tolist()[j]]
    assert gk.match_detections(a, b)[0].tolist() == same


def test_an_iou_too_small_for_float32_with_numpy_set_to_raise():
    a, b = (gk.Detections(np.array([[0, 0, width, 1]])) for width in (1, 1e40))
    with np.errstate(all="raise"):
        assert gk.match_detections(a, b, 0, True)[0].tolist() == [[0, 0]]


@pytest.mark.skipif(np.__version__ < "2", reason="StringDType came with NumPy 2")
@pytest.mark.parametrize("dtype", ["T", "U", "O"])
def test_string_dtype_classes_are_text(dtype):
    def found(ids):
        return gk.Detections(np.tile([0, 0, 1, 1], (2, 1)), None, np.ones(2), ids)

    a, b = found(np.array(["car", "van"], "T")), found(np.array(["van", "car"], dtype))
    assert gk.match_detections(a, b)[0].tolist() == [[0, 1], [1, 0]]
    assert gk.Detections.merge([a, b]).with_nms().class_id.tolist() == ["car", "van"]
    with pytest.raises(TypeError, match="mix numbers and text"):
        gk.match_detections(a, found(np.arange(2)))


def similarity_table(a, b, target, name):
    if name in ("iou", "ios"):
        return gk.oriented_box_iou_batch(a["xyxyxyxy"], b["xyxyxyxy"], name)
    if target == "obb":
        return getattr(gk, f"oriented_box_{name}_batch")(a["xyxyxyxy"], b["xyxyxyxy"])
    return getattr(gk, f"box_{name}_batch")(a.xyxy, b.xyxy)


def passing(table, a, b, threshold, name):
    passes = (table.astype(np.float32) >= np.float32(threshold)) & (
        a.class_id[:, None] == b.class_id
    )
    return passes & (table > 0) if name in ("iou", "ios") else passes


def mixed_shapes(rng, count):
    """Long, thin, flat, concave or tied, and near enough for every threshold to matter."""
    makers = [
        lambda: random_input.quads(rng, count, 300),
        lambda: scenes.corners(random_input.angled(rng, count, 400) * [1, 1, 5, 0.1, 0.02]),
        lambda: random_input.lattice_quads(rng, count, 9),
        lambda: gk.xyxy_to_polygons(random_input.lattice_boxes(rng, count, 9)),
        lambda: rng.integers(0, 5, (count, 4, 2)) + rng.integers(0, 12, (count, 1, 2)),
    ]
    make, offset = makers[rng.integers(len(makers))], rng.choice([0, 4e6])
    return [
        gk.Detections.from_oriented_boxes(make() + offset, class_id=rng.integers(0, 2, count))
        for _ in range(2)
    ]


SIGNED_THRESHOLDS = st.sampled_from([-1, -0.99, -0.8, -0.5, -1 / 3, -0.1, -0.01, 0, 0.2, 1])


@pytest.mark.parametrize("target", ["boxes", "obb"])
@pytest.mark.parametrize("name", ["giou", "diou"])
@given(random_input.rngs, SIGNED_THRESHOLDS)
def test_greedy_by_a_similarity_equals_the_naive_loop(target, name, rng, threshold):
    a, b = mixed_shapes(rng, int(rng.integers(0, 40)))
    table, expected = similarity_table(a, b, target, name), []
    cells = np.argwhere(passing(table, a, b, threshold, name)).tolist()
    for i, j in sorted(cells, key=lambda cell: -np.float32(table[tuple(cell)])):
        if all(i != p and j != q for p, q in expected):
            expected.append([i, j])
    with np.errstate(all="raise"):
        pairs, _, _, values = gk.match_detections(
            a, b, threshold, metric_target=target, similarity=name, return_similarity=True
        )
    assert pairs.tolist() == expected and values.dtype == np.float64
    assert (values.astype(table.dtype) == table[tuple(pairs.T)]).all()


@pytest.mark.parametrize("target", ["boxes", "obb"])
@pytest.mark.parametrize("name", ["giou", "diou"])
@given(random_input.rngs, SIGNED_THRESHOLDS)
def test_no_pair_within_reach_is_missed(target, name, rng, threshold):
    """Each pair has a class of its own, and there are too many rows to measure all pairs."""
    a, b = mixed_shapes(rng, 300)
    a.class_id = b.class_id = np.arange(300)
    table = similarity_table(a, b, target, name)
    pairs = gk.match_detections(a, b, threshold, metric_target=target, similarity=name)[0]
    assert sorted(pairs.tolist()) == np.argwhere(passing(table, a, b, threshold, name)).tolist()


@pytest.mark.parametrize("name", ["iou", "ios", "giou", "diou"])
@given(random_input.rngs, SIGNED_THRESHOLDS)
def test_optimal_has_the_greatest_total(name, rng, threshold):
    a, b = mixed_shapes(rng, 8)
    a, lowest = a[: rng.integers(9)], 0 if name in ("iou", "ios") else -1
    threshold, table = max(threshold, lowest), similarity_table(a, b, "obb", name)
    passes = passing(table, a, b, threshold, name)
    options = {"similarity": name, "assignment": "optimal", "return_similarity": True}
    pairs, only_a, only_b, values = gk.match_detections(
        a, b, threshold, metric_target="obb", **options
    )
    assert (values - lowest).sum() == pytest.approx(oracles.best_total((table - lowest) * passes))
    assert passes[tuple(pairs.T)].all() and (np.diff(values.astype(np.float32)) <= 0).all()
    assert sorted([*pairs[:, 0], *only_a]) == list(range(len(a)))
    assert sorted([*pairs[:, 1], *only_b]) == list(range(len(b)))


@pytest.mark.parametrize("threshold", [0.1, -0.2, -0.4, -1])
@pytest.mark.parametrize("is_tied", [False, True])
def test_optimal_in_groups_equals_one_dense_solution(threshold, is_tied):
    from scipy.optimize import linear_sum_assignment

    views = [scenes.scatter(count, count, side=1500) for count in (700, 600)]
    if is_tied:
        views = [view.round(-1) * [1, 1, 0, 0, 0] + [0, 0, 40, 40, 0] for view in views]
    a, b = (scenes.detections(gk, view) for view in views)
    table = similarity_table(a, b, "obb", "diou")
    weights = (table + 1) * passing(table, a, b, threshold, "diou")
    options = {"similarity": "diou", "assignment": "optimal", "return_similarity": True}
    values = gk.match_detections(a, b, threshold, metric_target="obb", **options)[3]
    best = weights[linear_sum_assignment(weights, maximize=True)].sum()
    assert (values + 1).sum() == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize("target", gk.MetricTarget)
@pytest.mark.parametrize("similarity", ["ios", "IOS", gk.OverlapMetric.IOS])
def test_ios_matches_a_piece_with_its_whole(target, similarity):
    a, b = (
        gk.Detections(np.array([box])).to_geometry(target, resolution_wh=(12, 12))
        for box in ([0, 0, 10, 10], [7, 0, 11, 2])
    )
    found = gk.match_detections(
        a, b, 0.5, True, metric_target=target, similarity=similarity, return_similarity=True
    )
    assert found[0].tolist() == [[0, 0]] and found[3] == pytest.approx([0.75], abs=0.06)
    assert not len(gk.match_detections(a, b, 0.5, True, metric_target=target)[0])


@pytest.mark.parametrize("name", ["giou", "diou"])
def test_memory_follows_the_pairs_that_pass(name):
    objects = scenes.scatter(4000, side=40_000)
    a, b = (scenes.detections(gk, objects + np.array([x, 0, 0, 0, 0])) for x in (0, 20))
    tracemalloc.start()
    pairs = gk.match_detections(a, b, -0.6, metric_target="obb", similarity=name)[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (pairs[:, 0] == pairs[:, 1]).mean() > 0.99 and len(pairs) > 3900
    assert peak < 4000 * 4000  # a matrix would take eight times that


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"similarity": "ciou"}, "`similarity` is 'ciou'"),
        ({"similarity": ["iou"]}, "`similarity` is"),
        ({"assignment": "hungarian"}, "`assignment` is 'hungarian'"),
        ({"iou_threshold": -0.1}, "from 0 to 1"),
        ({"iou_threshold": -1.1, "similarity": "diou"}, "from -1 to 1"),
        ({"similarity": "giou", "metric_target": "masks"}, "which masks do not have"),
        ({"similarity": "diou", "metric_target": "polygons"}, "which polygons do not have"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        gk.match_detections(gk.Detections.empty(), gk.Detections.empty(), **options)


def test_scipy_is_named_if_absent(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.sparse", None)
    with pytest.raises(ImportError, match="pip install scipy"):
        gk.match_detections(gk.Detections.empty(), gk.Detections.empty(), assignment="optimal")


def test_the_tracker_recipe_keeps_identities_by_diou(tmp_path):
    script = ROOT / "docs/examples/track_rotated_boxes.py"
    printed = subprocess.check_output([sys.executable, script, tmp_path], text=True)
    by_iou, by_diou = map(int, re.findall(r"(\d+) identity switches", printed))
    assert by_iou > 15 and by_diou < by_iou / 10
    assert (tmp_path / "track_rotated_boxes.png").stat().st_size
