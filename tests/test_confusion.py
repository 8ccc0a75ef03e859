import pickle

import numpy as np
import pytest
import supervision as sv
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from supervision.metrics import MetricTarget

import geomkit as gk
from geomkit.confusion import ConfusionMatrix
from geomkit.labels import Labels
from tests.support import random_input
from tests.support.label_sets import KINDS, label_sets, overlaps, target_of

NAMES = ["car", "bus", "van", "tram"]
few = settings(max_examples=settings().max_examples // 3)
thresholds = st.sampled_from([0, 0.25, 0.5, 1])
ROW = [0, 0, 9, 9, 0, 0.5]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def example(names=NAMES):
    return ConfusionMatrix.from_detections(*label_sets(np.random.default_rng(5), "boxes", 8), names)


@pytest.mark.parametrize("kind", ["boxes", "obb", "masks"])
@few
@given(random_input.rngs, thresholds, thresholds)
def test_equals_supervision(kind, rng, score, iou):
    sets = [
        [sv.Detections(d.xyxy, d.mask, d.confidence, d.class_id, data=d.data) for d in side]
        for side in label_sets(rng, kind)
    ]
    arguments = (*sets, NAMES, score, iou, MetricTarget(kind))
    ours, theirs = (c.from_detections(*arguments) for c in (ConfusionMatrix, sv.ConfusionMatrix))
    np.testing.assert_array_equal(ours.matrix, theirs.matrix, strict=True)
    assert (ours.classes, ours.conf_threshold, ours.iou_threshold) == (NAMES, score, iou)


@pytest.mark.parametrize("kind", KINDS)
@few
@given(random_input.rngs)
def test_equals_a_naive_loop(kind, rng):
    sets, expected = label_sets(rng, kind), np.zeros((5, 5), int)
    for everything, targets in zip(*sets, strict=True):
        predicted = everything[everything.confidence >= 0.3]
        iou, is_flagged = overlaps(predicted, targets, True), targets["iscrowd"] | targets["ignore"]
        left, missed = {*range(len(predicted))}, {*np.flatnonzero(~is_flagged)}
        for *_, i, j in sorted(
            (predicted.class_id[i] != targets.class_id[j], -iou[i, j], i, j)
            for i, j in np.argwhere(iou >= 0.25)
        ):
            if i in left and j in missed:
                expected[targets.class_id[j], predicted.class_id[i]] += 1
                left, missed = left - {i}, missed - {j}
        for i in sorted(left, key=lambda i: (-predicted.confidence[i], i)):
            offered = iou[i] * is_flagged * (targets.class_id == predicted.class_id[i])
            if offered.max(initial=0) >= 0.25:
                left.remove(i)
                is_flagged[offered.argmax()] = targets["iscrowd"][offered.argmax()]
        np.add.at(expected[-1], predicted.class_id[list(left)], 1)
        np.add.at(expected[:, -1], targets.class_id[list(missed)], 1)
    ours = ConfusionMatrix.from_detections(*sets, NAMES, 0.3, 0.25, target_of(kind))
    assert ours.matrix.tolist() == expected.tolist()


@pytest.mark.parametrize(("kind", "width"), [("boxes", 4), ("obb", 8)])
@few
@given(random_input.rngs)
def test_tensors_equal_supervisions(kind, width, rng):
    def rows(d):
        shapes = d.data.get("xyxyxyxy", d.xyxy).reshape(-1, width)
        return np.column_stack(
            [shapes, d.class_id, *([] if d.confidence is None else [d.confidence])]
        )

    sets = [list(map(rows, side)) for side in label_sets(rng, kind)]
    arguments = (*sets, NAMES, 0.3, 0.25, MetricTarget(kind))
    ours, theirs = (c.from_tensors(*arguments) for c in (ConfusionMatrix, sv.ConfusionMatrix))
    assert ours.matrix.tolist() == theirs.matrix.tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("height", [3, 7, 8])
def test_values_on_the_thresholds_fall_as_in_supervision(height, dtype):
    predicted, targets = (
        np.array([[0, 0, 10, height, 0, 0.7]], dtype),
        np.array([[0, 0, 10, 10, 0]]),
    )
    for iou in (0.3, 0.7):
        arguments = [predicted], [targets], ["car"], 0.7, iou
        ours, theirs = (c.from_tensors(*arguments) for c in (ConfusionMatrix, sv.ConfusionMatrix))
        assert ours.matrix.tolist() == theirs.matrix.tolist()


def test_equal_boxes_match_at_a_threshold_of_1():
    result = ConfusionMatrix.from_tensors([[ROW]], [[ROW[:5]]], ["car"], iou_threshold=1)
    assert result.matrix.tolist() == [[1, 0], [0, 0]]


def test_rotated_boxes_are_measured_by_their_corners():
    one, other = [0, 1, 1, 0, 10, 9, 9, 10], [9, 0, 10, 1, 1, 10, 0, 9]
    sets = [
        [gk.Detections.from_oriented_boxes([c], confidence=[1], class_id=[0])] for c in (one, other)
    ]
    for result in (
        ConfusionMatrix.from_detections(*sets, ["bar"]),
        ConfusionMatrix.from_tensors([[[*one, 0, 1]], []], [[[*other, 0]], []], ["bar"]),
    ):
        assert (result.metric_target.value, result.matrix.tolist()) == ("obb", [[0, 1], [1, 0]])
    upright = ConfusionMatrix.from_detections(*sets, ["bar"], metric_target="boxes")
    assert upright.matrix.tolist() == [[1, 0], [0, 0]]


def test_one_name_with_two_ids_is_refused():
    found, truth = (
        gk.Detections.from_arrays(
            [ROW[:4]], confidence=[1], class_id=[k], data={"class_name": ["car"]}
        )
        for k in (0, 1)
    )
    with pytest.raises(ValueError, match="class 'car' the id 0"):
        ConfusionMatrix.from_detections([found], [truth], NAMES)


def test_labels_may_number_their_classes_with_gaps():
    sets = label_sets(np.random.default_rng(5), "boxes", 8)
    for image in sets[0] + sets[1]:
        image.class_id = 10 * image.class_id + 1
    names = {10 * place + 1: name for place, name in enumerate(NAMES)}
    predicted, targets = (Labels(dict(enumerate(side)), names) for side in sets)
    ours = ConfusionMatrix.from_detections(predicted, targets, targets.classes)
    assert ours == example() == pickle.loads(pickle.dumps(ours))
    assert ours != example(NAMES[::-1])


def test_nothing_to_count():
    for sets in (([], []), ([[]], [np.empty((0, 5))])):
        result = ConfusionMatrix.from_tensors(*sets, ["car"])
        assert result.matrix.tolist() == [[0, 0], [0, 0]]
        result.plot(normalize=True, fig_size=(3, 3)).canvas.draw()


@pytest.mark.parametrize(
    ("predicted", "targets", "options", "message"),
    [
        ([[ROW]], [], {}, "`predictions`.*`targets`"),
        ([[ROW[:5]]], [[]], {}, r"`predictions\[0\]` has shape \(1, 5\). Pass \(N, 6\)"),
        ([[]], [[ROW]], {}, r"`targets\[0\]` has shape \(1, 6\). Pass \(N, 5\)"),
        ([[ROW]], [[]], {"metric_target": "obb"}, r"Pass \(N, 10\)"),
        ([[ROW]], [[]], {"metric_target": "masks"}, "from_detections"),
        ([[], [ROW, [0, 0, 9, 9, 4, 1]]], [[], []], {}, r"`predictions\[1\]` row 1 has class 4"),
        ([[]], [[[0, 0, 9, 9, -1]]], {}, r"`targets\[0\]` row 0 has class -1"),
        ([[]], [[[0, 0, 9, 9, 0.5]]], {}, r"targets\[0\]"),
        ([[[0, 0, 9, np.nan, 0, 1]]], [[]], {}, r"predictions\[0\]"),
        ([[]], [[]], {"iou_threshold": 50}, "iou_threshold"),
        ([[]], [[]], {"conf_threshold": np.nan}, "conf_threshold"),
    ],
)
def test_bad_input(predicted, targets, options, message):
    with pytest.raises(ValueError, match=message):
        ConfusionMatrix.from_tensors(predicted, targets, NAMES, **options)


def test_predictions_need_scores():
    unscored = [gk.Detections.from_arrays([ROW[:4]], class_id=[0])]
    with pytest.raises(ValueError, match="confidence"):
        ConfusionMatrix.from_detections(unscored, unscored, NAMES)


def shown(figure):
    axes = figure.axes[0]
    return axes.images[0].get_array().filled(0), [t.get_text() for t in axes.get_yticklabels()]


def test_the_plot_shows_the_matrix(tmp_path):
    result = example()
    values, names = shown(result.plot(tmp_path / "matrix.png", fig_size=(4, 3)))
    assert (values.tolist(), names) == (result.matrix.tolist(), [*NAMES, "FP"])
    assert pyplot.imread(tmp_path / "matrix.png").size

    values, names = shown(result.plot(classes=["bus", "car"], normalize=True))
    assert names == ["bus", "car", "FP"]
    assert values[1] == pytest.approx(result.matrix[0, [1, 0, 4]] / result.matrix[0].sum())
    assert shown(result.plot(classes=list("abcd")))[1] == [*"abcd", "FP"]
    with pytest.raises(ValueError, match="'ship'"):
        result.plot(classes=["ship"])


def test_names_stay_plain_text():
    names = [r"$\bad{$", "_hidden", "a\n\x1b[2J" + "c" * 500, "_hidden"]
    figure = example(names).plot(title=r"$\bad{$")
    figure.canvas.draw()
    values, labels = shown(figure)
    assert values.tolist() == example().matrix.tolist()
    assert labels[:2] == names[:2]
    assert all(label.isprintable() for label in labels)


@pytest.mark.parametrize("classes", [np.arange(4), range(5, 9), [0.5, 1, "van", 3]])
def test_numbers_stand_for_names_as_in_supervision(classes):
    arguments = *label_sets(np.random.default_rng(5), "boxes", 8), classes
    ours, theirs = (c.from_detections(*arguments) for c in (ConfusionMatrix, sv.ConfusionMatrix))
    assert (ours.classes, ours.matrix.tolist()) == (list(theirs.classes), theirs.matrix.tolist())
    assert ours == pickle.loads(pickle.dumps(ours))
    assert shown(ours.plot(classes=classes[1:3]))[1] == [*map(str, classes[1:3]), "FP"]
