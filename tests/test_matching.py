import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import geomkit as gk
from tests.support import oracles, random_input, scenes
from tests.support.public_data import oriented_labels

pytestmark = pytest.mark.usefixtures("every_path")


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
        return gk.Detections(xyxy, masks, None, rng.integers(0, 2, count), data=data)

    a, b = side(), side()
    overlaps = oracles.matrix(oracles.box_overlap, a.xyxy, b.xyxy)
    expected = oracles.match(
        overlaps, a.class_id * (not agnostic), b.class_id * (not agnostic), threshold
    )
    pairs, only_a, only_b = gk.match_detections(a, b, threshold, agnostic, metric_target=target)
    assert pairs.tolist() == expected
    assert only_a.tolist() == sorted(set(range(len(a))) - set(pairs[:, 0]))
    assert only_b.tolist() == sorted(set(range(len(b))) - set(pairs[:, 1]))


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
