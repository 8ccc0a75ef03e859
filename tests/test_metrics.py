import gc
import inspect
import pickle
import sys
import tracemalloc
import warnings
import weakref
from dataclasses import fields
from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import supervision as sv
import supervision.metrics as sv_metrics
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from pycocotools.cocoeval import COCOeval

import geomkit as gk
from geomkit import metrics
from geomkit.confusion import ConfusionMatrix
from tests.support import random_input, scenes
from tests.support.dtypes import widened
from tests.support.label_sets import label_sets
from tests.support.public_data import data_file, oriented_labels

NAMES = ["Precision", "Recall", "F1Score", "MeanAverageRecall", "MeanAveragePrecision"]
SIZES = ["small_objects", "medium_objects", "large_objects"]
TARGETS = ["boxes", "obb", "masks"]


def assert_same_result(ours, theirs, tolerance=1e-6):
    for field in fields(theirs):
        mine, other = getattr(ours, field.name), getattr(theirs, field.name)
        if field.name in SIZES and other is not None:
            assert_same_result(mine, other, tolerance)
        elif isinstance(other, np.ndarray):
            assert mine.shape == other.shape, field.name
            np.testing.assert_allclose(mine, other, atol=tolerance, rtol=0, err_msg=field.name)
        else:
            assert getattr(mine, "value", mine) == getattr(other, "value", other)


def compare(name, target, predictions, targets, **options):
    if "averaging_method" in options:
        options["averaging_method"] = sv_metrics.AveragingMethod(options["averaging_method"])
    theirs = getattr(sv_metrics, name)(sv_metrics.MetricTarget(target), **options)
    ours = getattr(metrics, name)(target, **options)
    assert_same_result(*(m.update(predictions, targets).compute() for m in (ours, theirs)))


def images(rng, target, count=4, lattice=False, flags=False):
    """Empty images, classes on one side only, tied scores and areas on the bucket edges."""

    def side(is_prediction):
        rows = int(rng.choice([0, 3, 12]))
        if lattice:
            xyxy = (random_input.lattice_boxes(rng, rows, 2) + [0, 0, 1, 1]) * rng.choice([16, 32])
            corners = gk.xyxy_to_polygons(xyxy).astype(float)
        else:
            boxes = scenes.jitter(objects[rng.integers(0, 6, rows)], int(rng.integers(2**32)))
            xyxy, corners = scenes.envelopes(boxes), scenes.corners(boxes)
        data = {"xyxyxyxy": corners} if target == "obb" else {}
        if flags and not is_prediction:
            data |= {"iscrowd": rng.random(rows) < 0.2, "ignore": rng.random(rows) < 0.2}
        if flags and rng.random() < 0.5:
            data["area"] = rng.choice([50.0, 32**2, 5000, 96**2, 20_000], rows)
        return sv.Detections(
            xyxy.astype(float),
            gk.xyxy_to_mask(xyxy, (170, 150), "exclusive") if target == "masks" else None,
            rng.integers(1, 6, rows) / 5 if is_prediction else None,
            rng.choice([0, 0, 0, 1, 2 + is_prediction], rows),
            data=data,
        )

    objects = random_input.angled(rng, 6, 100)
    objects[:, 2:4] *= rng.choice([1, 3], (6, 1))
    return [side(True) for _ in range(count)], [side(False) for _ in range(count)]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=settings().max_examples // 2)
@given(random_input.rngs, st.booleans(), st.booleans(), st.sampled_from(gk.AveragingMethod.list()))
def test_agrees_with_supervision(name, target, rng, lattice, flags, averaging):
    options = {} if name.startswith("Mean") else {"averaging_method": averaging}
    compare(name, target, *images(rng, target, lattice=lattice, flags=flags), **options)


@pytest.mark.filterwarnings("ignore:The cap")
@pytest.mark.parametrize(
    "options",
    [
        {"class_agnostic": True},
        {"class_mapping": {0: 5, 1: 5, 2: 1, 3: 1}},
        {"image_indices": [9, 2, 7, 4]},
        {"max_detection_thresholds": (1, 2, 3)},
    ],
)
@settings(max_examples=10)
@given(random_input.rngs)
def test_map_options_agree_with_supervision(options, rng):
    compare("MeanAveragePrecision", "boxes", *images(rng, "boxes", flags=True), **options)


@pytest.mark.parametrize("target", TARGETS)
def test_jittered_parking_lots_agree_with_supervision(target):
    def detections(quads, **columns):
        masks = None
        if target == "masks":
            masks = np.array([gk.polygon_to_mask(quad / 2, (640, 360)) for quad in quads], bool)
        return sv.Detections(gk.xyxyxyxy_to_xyxy(quads), masks, data={"xyxyxyxy": quads}, **columns)

    predictions, targets = [], []
    for quads, classes in oriented_labels("pklot_obb"):
        moved = scenes.corners(scenes.jitter(gk.xyxyxyxy_to_cxcywhr(quads)))
        predictions.append(
            detections(moved, class_id=classes, confidence=scenes.scores(len(quads)))
        )
        targets.append(detections(quads, class_id=classes))
    for name in NAMES:
        compare(name, target, predictions, targets)


@pytest.mark.parametrize(("kind", "target"), [("bbox", "boxes"), ("segm", "masks")])
def test_equals_pycocotools(coco, kind, target):
    truth = pickle.loads(pickle.dumps(coco))
    predicted = truth.loadRes(str(data_file(f"coco_val2014_100/{kind}_results.json")))

    def detections(source, image):
        rows = source.imgToAnns[image]
        column = {
            k: np.array([row.get(k, 0) for row in rows])
            for k in ("score", "category_id", "area", "iscrowd")
        }
        masks = (
            np.array([source.annToMask(row) for row in rows], bool)
            if rows and kind == "segm"
            else None
        )
        xyxy = gk.xywh_to_xyxy([row["bbox"] for row in rows])
        return gk.Detections(
            xyxy, masks, column.pop("score"), column.pop("category_id"), data=column
        )

    both = metrics.MeanAveragePrecision(target), metrics.MeanAverageRecall(target)
    for image in sorted(truth.imgs):
        pair = detections(predicted, image), detections(truth, image)
        for metric in both:
            metric.update(*pair)
    result, recall = (metric.compute() for metric in both)
    reference = COCOeval(truth, predicted, kind)
    for step in (reference.evaluate, reference.accumulate, reference.summarize):
        step()
    ours = [result.map50_95, result.map50, result.map75]
    ours += [getattr(result, size).map50_95 for size in SIZES]
    ours += [*recall.recall_scores, *(getattr(recall, size).mAR_at_100 for size in SIZES)]
    assert ours == pytest.approx(reference.stats, abs=1e-9)
    assert ours[0] == pytest.approx({"bbox": 0.5045806987, "segm": 0.3195452759}[kind], abs=1e-9)
    present = np.isin(reference.params.catIds, result.matched_classes)
    curves = reference.eval["precision"][:, :, present, 0, 2].transpose(2, 0, 1)
    np.testing.assert_allclose(result.precision_curves, curves, atol=1e-12)


def test_counts():
    boxes = np.array([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]])
    targets = gk.Detections(boxes, class_id=np.array([0, 0, 1]))
    predicted = gk.Detections(boxes - [0, 0, 0, 4], None, np.ones(3), np.array([0, 2, 1]))
    result = metrics.F1Score(iou_thresholds=[0.6, 0.61]).update(predicted, targets).compute()
    assert result.true_positives.tolist() == [[1, 0], [1, 0], [0, 0]]
    assert result.false_positives.tolist() == [[0, 1], [0, 1], [1, 1]]
    assert result.false_negatives.tolist() == [[1, 2], [0, 1], [0, 0]]


@pytest.mark.parametrize(
    ("name", "attribute"),
    [
        ("Precision", "precision_at_75"),
        ("Recall", "recall_at_75"),
        ("F1Score", "f1_75"),
        ("MeanAveragePrecision", "map75"),
        ("MeanAveragePrecision", "map50_95"),
    ],
)
def test_a_threshold_that_was_not_computed(name, attribute):
    result = getattr(metrics, name)(iou_thresholds=[0.25, 0.5]).compute()
    with pytest.raises(ValueError, match=r"0\.75.*iou_thresholds"):
        getattr(result, attribute)
    assert "@25" in str(result) and "@75" not in str(result)


def test_a_cap_that_was_not_computed():
    with pytest.raises(ValueError, match="recall_scores"):
        _ = metrics.MeanAverageRecall(max_detection_thresholds=(1, 10, None)).compute().mAR_at_100


@pytest.mark.parametrize(
    "caps", [(1, 10), (0, 1, 2), (1, 1, 2), (1, None, None), (1, 2.0, 3), 9, None]
)
def test_bad_caps(caps):
    with pytest.raises(ValueError, match="max_detection_thresholds"):
        metrics.MeanAverageRecall(max_detection_thresholds=caps)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", NAMES)
def test_pickled_shards_merge_to_the_same_bits(name, target):
    predictions, targets = images(np.random.default_rng(1), target, count=9, flags=True)
    kind = getattr(metrics, name)
    merged = kind(target)
    for part in (slice(0, 2), slice(2, 2), slice(2, 9)):
        shard = pickle.dumps(kind(target).update(predictions[part], targets[part]))
        assert merged.merge(pickle.loads(shard)) is merged
    whole = kind(target).update(predictions, targets).compute()
    assert_same_result(pickle.loads(pickle.dumps(merged.compute())), whole, tolerance=0)
    assert merged.compute() == whole != kind(target).compute()
    assert merged.reset() is None
    assert_same_result(merged.compute(), kind(target).compute())


def test_shards_bring_their_image_ids():
    predictions, targets = images(np.random.default_rng(1), "boxes")
    first, second, whole = (
        metrics.MeanAveragePrecision(image_indices=[9, 2, 7, 4][part]).update(
            predictions[part], targets[part]
        )
        for part in (slice(2), slice(2, 4), slice(4))
    )
    assert_same_result(first.merge(second).compute(), whole.compute(), tolerance=0)


@pytest.mark.parametrize(
    "other",
    [
        metrics.Recall(),
        metrics.MeanAveragePrecision("obb"),
        metrics.MeanAveragePrecision(class_agnostic=True),
        metrics.MeanAveragePrecision(class_mapping={}),
        metrics.MeanAveragePrecision(image_indices=[1]),
        metrics.MeanAveragePrecision(iou_thresholds=[0.5]),
        metrics.MeanAveragePrecision(max_detection_thresholds=(1, 10, None)),
    ],
)
def test_other_settings_do_not_merge(other):
    with pytest.raises(ValueError, match="same settings"):
        metrics.MeanAveragePrecision().merge(other)


@pytest.mark.parametrize("target", TARGETS)
def test_update_keeps_nothing_of_the_callers(target):
    predicted = gk.Detections(**random_input.fields(np.random.default_rng(0), 9, "both"))
    metric = metrics.MeanAveragePrecision(target).update(predicted, predicted[:5])
    before = pickle.dumps(metric)
    assert len(before) < predicted.mask.size / 8
    for array in (
        predicted.xyxy,
        predicted.confidence,
        predicted.class_id,
        predicted["xyxyxyxy"],
        predicted.mask,
    ):
        array[:] = 0
    mask = weakref.ref(predicted.mask)
    del predicted, array
    gc.collect()
    assert mask() is None and pickle.dumps(metric) == before


def test_a_failed_update_adds_nothing():
    good = gk.Detections(**random_input.fields(np.random.default_rng(0), 3))
    bad = good[:]
    bad.confidence[1] = np.nan
    metric = metrics.Precision().update(good, good)
    before = pickle.dumps(metric)
    with pytest.raises(ValueError, match=r"predictions\[1\].confidence` row 1"):
        metric.update([good, bad], [good, good])
    with pytest.raises(ValueError, match="`targets` has 1"):
        metric.update([good, good], [good])
    assert pickle.dumps(metric) == before


@pytest.mark.parametrize(
    ("metric", "error", "message"),
    [
        (metrics.Precision("masks"), ValueError, "mask"),
        (metrics.MeanAveragePrecision("obb"), ValueError, "xyxyxyxy"),
        (metrics.Recall(), ValueError, "confidence"),
        (metrics.MeanAveragePrecision(class_mapping={1: 2}), KeyError, "class 0"),
    ],
)
def test_update_names_what_is_missing(metric, error, message):
    plain = gk.Detections(np.array([[0, 0, 1, 1]]), class_id=np.array([0]))
    with pytest.raises(error, match=message):
        metric.update(plain, plain)
    assert not len(metric.compute().matched_classes)


def test_every_image_needs_an_id():
    with pytest.raises(ValueError, match="`image_indices` has 0 ids for 1 images"):
        metrics.MeanAveragePrecision(image_indices=[]).update(one_box(), one_box()).compute()


def one_box(width=10, **columns):
    columns = {"confidence": np.ones(1), "class_id": np.zeros(1, int)} | columns
    return gk.Detections(np.array([[0, 0, width, 10]]), **columns)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", NAMES)
def test_single_updates_equal_one_update(name, target):
    data = images(np.random.default_rng(2), target, count=9, flags=True)
    metric = getattr(metrics, name)(target)
    for image in zip(*data, strict=True):
        metric.update(*image)
    assert metric.compute() == getattr(metrics, name)(target).update(*data).compute()


def test_a_metric_can_be_merged_into_itself():
    predicted, targets = images(np.random.default_rng(2), "boxes", count=9)
    metric = metrics.MeanAveragePrecision()
    for image in zip(predicted, targets, strict=True):
        metric.update(*image)
    twice = metrics.MeanAveragePrecision().update(predicted * 2, targets * 2)
    assert metric.merge(metric).compute() == twice.compute()


def test_each_image_has_its_own_canvas():
    predicted = [one_box(mask=np.ones((1, side, side), bool)) for side in (5, 70)]
    result = metrics.Recall("masks").update(predicted, predicted).compute()
    assert result.true_positives[0, 0] == 2 and result.medium_objects.true_positives[0, 0] == 1
    with pytest.raises(ValueError, match=r"predictions\[1\].*different sizes"):
        metrics.Recall("masks").update(predicted, predicted[:1] * 2)


@pytest.mark.parametrize("batch", [1, 50])
@pytest.mark.parametrize(
    ("metric", "fault", "error"),
    [
        (metrics.Recall, {"confidence": None}, ValueError),
        (metrics.Recall, {"class_id": None}, ValueError),
        (metrics.Recall, {"confidence": np.array([np.nan])}, ValueError),
        (metrics.Recall, {"class_id": np.array(["cat"])}, TypeError),
        (metrics.Recall, {"data": {"area": [-1]}}, ValueError),
        (
            lambda: metrics.MeanAveragePrecision(class_mapping={0: 0}),
            {"class_id": np.array([4])},
            KeyError,
        ),
    ],
)
def test_errors_name_the_image(metric, fault, error, batch):
    if batch == 1:
        sets, name = (one_box(**fault), one_box()), "`predictions[.`]"
    else:
        predicted = [one_box(**fault) if image == 37 else one_box() for image in range(batch)]
        sets, name = (predicted, [one_box()] * batch), r"`predictions\[37\][.`]"
    with pytest.raises(error, match=name):
        metric().update(*sets)


def test_swapped_arguments_are_refused():
    scored, plain = one_box(), one_box(confidence=None)
    with pytest.raises(ValueError, match=r"predictions\[1\].*swapped"):
        metrics.MeanAveragePrecision().update([scored, plain], [scored, scored])
    sets = [scored, plain, plain, plain[:0]], [plain, plain, gk.Detections.empty(), scored]
    assert metrics.MeanAveragePrecision().update(*sets).compute().map50 > 0.5


def test_map_refuses_classes_on_only_one_side():
    labelled, plain = one_box(class_id=np.array([3])), one_box(class_id=None)
    for sets in ((labelled, plain), (plain, labelled)):
        with pytest.raises(ValueError, match=r"Only one of .* `class_id`.*class_agnostic"):
            metrics.MeanAveragePrecision().update(*sets)
        assert metrics.MeanAveragePrecision(class_agnostic=True).update(*sets).compute().map50 == 1


def named(class_id, name):
    return one_box(class_id=np.array([class_id]), data={"class_name": np.array([name])})


@pytest.mark.parametrize("name", NAMES)
def test_one_name_with_two_ids_is_refused(name):
    kind, nothing = getattr(metrics, name), gk.Detections.empty()
    with pytest.raises(ValueError, match="class 'car' the id 1, but `targets` gives it 0"):
        kind().update(named(1, "car"), named(0, "Car"))
    first, second = kind().update(named(1, "car"), nothing), kind().update(nothing, named(0, "car"))
    before = first.compute()
    with pytest.raises(ValueError, match="class 'car'"):
        first.merge(pickle.loads(pickle.dumps(second)))
    assert first.compute() == before
    spelled = kind().update(named(0, "small-vehicle"), named(0, "small vehicle"))
    assert spelled.compute() == kind().update(one_box(), one_box()).compute()


def test_names_do_not_matter_where_ids_are_replaced():
    for options in ({"class_agnostic": True}, {"class_mapping": {0: 0, 1: 0}}):
        metric = metrics.MeanAveragePrecision(**options).update(named(1, "car"), named(0, "car"))
        assert metric.compute().map50 == 1


def bars(kind):
    """Two bars that cross, with one envelope and an IoU of 0.059."""
    rings = np.reshape([0, 1, 1, 0, 10, 9, 9, 10, 9, 0, 10, 1, 1, 10, 0, 9], (2, 4, 2))
    build = gk.Detections.from_oriented_boxes if kind == "obb" else gk.Detections.from_polygons
    both = build(rings, confidence=[1, 1], class_id=[0, 0])
    return both[0], both[1]


@pytest.mark.parametrize("kind", ["obb", "polygons"])
@pytest.mark.parametrize("name", NAMES)
def test_the_default_geometry_is_the_one_that_both_sides_have(name, kind):
    (one, other), metric = bars(kind), getattr(metrics, name)
    result = metric().update(one, other).compute()
    assert result == metric(kind).update(one, other).compute()
    assert (result.metric_target.value, result.to_pandas().iloc[0, 0]) == (kind, 0)
    upright = gk.Detections(one.xyxy, None, one.confidence, one.class_id)
    result = metric().update(upright, other).compute()
    assert (result.metric_target.value, result.to_pandas().iloc[0, 0]) == ("boxes", 1)
    assert metric().compute().metric_target.value == "boxes"


def test_masks_are_measured_only_on_request():
    masked = bars("polygons")[0]
    masked.mask = np.ones((1, 12, 12), bool)
    assert metrics.Recall().update(masked, masked).compute().metric_target.value == "boxes"


@pytest.mark.parametrize("decider", ["obb", "boxes"])
def test_images_with_an_empty_side_do_not_decide_in_any_order(decider):
    large = gk.Detections.from_oriented_boxes(
        bars("obb")[0]["xyxyxyxy"] * 5, confidence=[1], class_id=[0]
    )  # small by its corners, and medium by its envelope
    nothing, found = gk.Detections.empty(), large if decider == "obb" else one_box()
    for each in permutations([(nothing, large), (nothing, nothing), (found, large)]):
        merged = metrics.Recall()
        for image in each:
            merged.merge(pickle.loads(pickle.dumps(metrics.Recall().update(*image))))
        sets = list(zip(*each, strict=True))
        assert merged.compute() == metrics.Recall(decider).update(*sets).compute()
        assert metrics.evaluate(*sets).metric_target.value == decider


def test_images_of_different_geometries_are_refused_in_any_order():
    for first, second in permutations([bars("obb"), (one_box(), one_box())]):
        metric = metrics.Recall().update(*first)
        for attempt in (
            partial(metric.update, *second),
            partial(metric.merge, metrics.Recall().update(*second)),
            partial(metrics.evaluate, *zip(first, second, strict=True)),
        ):
            with pytest.raises(ValueError, match=r"measured as .* and others as .*metric_target"):
                attempt()
        assert metric.compute() == metrics.Recall().update(*first).compute()


def row_of_boxes(count):
    xyxy = np.arange(count)[:, None] * [20, 0, 20, 0] + [0, 0, 9, 9]
    return gk.Detections(xyxy, None, np.ones(count), np.zeros(count, int))


def test_a_dense_image_lifts_the_cap_of_map_for_all_shards():
    dense, late = row_of_boxes(500), row_of_boxes(150)
    metric = metrics.MeanAveragePrecision().update(late, late[-1])
    with pytest.warns(UserWarning, match="cap of 100 .* dropped 50"):
        assert metric.compute().map50 == 0
    result = metric.merge(metrics.MeanAveragePrecision().update(dense, dense)).compute()
    uncapped = metrics.MeanAveragePrecision(max_detection_thresholds=(1, 10, None))
    assert result == uncapped.update([late, dense], [late[-1], dense]).compute()
    assert "no cap" in str(result)
    assert metrics.MeanAveragePrecision().update(dense, dense).compute().map50_95 == 1


@pytest.mark.filterwarnings("ignore:The cap")
def test_a_named_cap_holds_on_a_dense_image():
    dense = row_of_boxes(500)
    capped = metrics.MeanAveragePrecision(max_detection_thresholds=(1, 10, 100))
    assert capped.update(dense, dense).compute().map50 == pytest.approx(21 / 101)
    assert metrics.MeanAverageRecall().update(dense, dense).compute().mAR_at_100 == pytest.approx(
        0.2
    )


@pytest.mark.parametrize("target", ["boxes", "obb"])
def test_many_updates_and_many_batches_change_nothing(target):
    sets = scenes.validation_set(gk, images=300, predictions=90, targets=30, classes=5)
    whole = metrics.MeanAveragePrecision(target).update(*sets).compute()
    metric = metrics.MeanAveragePrecision(target)
    for image in zip(*sets, strict=True):
        metric.update(*image)
    assert metric.compute() == whole


def tied(*hits):
    """Images with one prediction each, of equal scores, so that AP tells their order."""
    return [one_box(10 if hit else 1) for hit in hits], [one_box()] * len(hits)


def in_this_order(*hits):
    return sv_metrics.MeanAveragePrecision().update(*tied(*hits)).compute().map50


def test_image_ids_outlast_merge_and_reset():
    metric = metrics.MeanAveragePrecision(image_indices=[5, 1]).update(*tied(False))
    metric.merge(metrics.MeanAveragePrecision(image_indices=[3]).update(*tied(False)))
    assert metric.update(*tied(True)).compute().map50 == pytest.approx(in_this_order(1, 0, 0))
    metric.reset()
    assert metric.update(*tied(False, True)).compute().map50 == pytest.approx(in_this_order(1, 0))


def test_shards_may_share_one_list_of_image_ids():
    first, *others = (
        metrics.MeanAveragePrecision(image_indices=["c", "a", "b"]).update(*tied(hit))
        for hit in (False, False, True)
    )
    for shard in others:
        first.merge(shard)
    assert first.compute().map50 == pytest.approx(in_this_order(0, 1, 0))


@pytest.mark.parametrize("ids", [[1, "2"], [1, None], np.ones((2, 2))])
def test_image_ids_must_be_of_one_kind(ids):
    with pytest.raises(TypeError, match="image_indices"):
        metrics.MeanAveragePrecision(image_indices=ids)


@pytest.mark.parametrize(("other", "error"), [("a", TypeError), (np.nan, ValueError)])
def test_merged_image_ids_must_have_an_order(other, error):
    first, second = (
        metrics.MeanAveragePrecision(image_indices=ids).update(*tied(*[True] * len(ids)))
        for ids in ([1], [other])
    )
    with pytest.raises(error, match="image_indices"):
        first.merge(second).compute()


@pytest.mark.parametrize("name", ["Recall", "MeanAveragePrecision"])
def test_an_extra_threshold_is_shown(name):
    metric = getattr(metrics, name)(iou_thresholds=[0.25, *np.linspace(0.5, 0.95, 10)])
    result = metric.update(one_box(3), one_box()).compute()
    header, overall = (line.split() for line in str(result).splitlines()[1:3])
    assert header[-1].endswith("@25") and overall[-3:] == ["0.0000", "0.0000", "1.0000"]
    assert result.to_pandas()[header[-1]].item() == 1


def test_close_thresholds_are_both_shown():
    assert "R@33.331  R@33.332" in str(metrics.Recall(iou_thresholds=[0.33331, 0.33332]).compute())


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, object])
def test_large_class_ids_stay_exact(dtype):
    predicted = [one_box(class_id=np.array([2**60 + 1], dtype)), one_box(class_id=np.array([1.0]))]
    targets = [one_box(class_id=np.array([2**60])), one_box(class_id=np.array([1]))]
    result = metrics.Recall().update(predicted, targets).compute()
    assert result.matched_classes.tolist() == [1, 2**60, 2**60 + 1]
    assert result.true_positives[:, 0].tolist() == [1, 0, 0]


def test_class_ids_that_would_change_are_refused():
    with pytest.raises(ValueError, match="class_id"):
        metrics.Recall().update(one_box(class_id=np.array([2**63], np.uint64)), one_box())


def test_large_class_ids_stay_exact_among_floats():
    mixed = gk.Detections(np.ones((2, 4)), class_id=np.array([1.0, 2**60 + 1], object))
    for mapping in (None, {1: 2**60 + 1, 2**60 + 1: 1.0}):
        result = metrics.MeanAveragePrecision(class_mapping=mapping).update(mixed, mixed).compute()
        assert result.matched_classes.tolist() == [1, 2**60 + 1]


@pytest.mark.parametrize(("key", "value"), [("area", 1e4), ("iscrowd", 1), ("ignore", True)])
def test_one_value_for_all_rows_counts_as_a_column_of_it(key, value):
    once, each = (one_box(data={key: np.array(given)}) for given in (value, [value]))
    results = [metrics.MeanAveragePrecision().update(one_box(), t).compute() for t in (once, each)]
    assert results[0] == results[1]
    assert results[0] != metrics.MeanAveragePrecision().update(one_box(), one_box()).compute()


def test_classes_without_targets_cost_no_curves():
    count = 80_000  # so many that `update` measures them, and `compute` only accumulates
    predicted = gk.Detections(np.tile([0, 0, 10, 10], (count, 1)), class_id=np.arange(count))
    metric = metrics.MeanAveragePrecision().update(predicted, predicted[7])
    tracemalloc.start()
    result = metric.compute()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.map50, result.matched_classes.tolist()) == (1, [7])
    assert peak < count * 101 * 8 / 4


@pytest.mark.parametrize("target", ["boxes", "obb"])
@pytest.mark.parametrize("name", NAMES)
def test_numpy_may_be_set_to_raise(name, target):
    boxes = np.array([[0, 0, 1e-30, 1e-30], [0, 0, 1e-20, 1e-20], [0, 0, 1, 1], [0, 0, 0, 0]])
    predicted = gk.Detections.from_oriented_boxes(
        gk.xyxy_to_polygons(boxes), confidence=[1e-320, 1, 0.5, 0], class_id=[0] * 4
    )

    def printed():
        metric = getattr(metrics, name)(target, iou_thresholds=[0, 1e-42, 1e-60, 0.5])
        return str(metric.update(predicted, predicted[2]).compute())

    expected = printed()
    with np.errstate(all="raise"):
        assert printed() == expected


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("class_agnostic", metrics.MeanAveragePrecision),
        ("show", metrics.Recall().compute().plot),
        ("show", metrics.plot_aggregate_metric_results),
        ("include_object_sizes", metrics.plot_aggregate_metric_results),
        ("include_object_sizes", metrics.aggregate_metric_results),
    ],
)
def test_text_is_no_flag(name, call):
    results = [[metrics.Recall().compute()]] if "aggregate" in call.__name__ else []
    with pytest.raises(TypeError, match=name):
        call(*results, **{name: "no"})


def test_a_huge_target_counts():
    huge = gk.Detections(np.array([[0, 0, 2e5, 2e5]]))
    result = metrics.MeanAveragePrecision().update(huge, huge).compute()
    assert result.map50 == result.large_objects.map50 == 1


def test_normalised_detections_are_of_no_size():
    rows = gk.Detections(np.array([[0, 0, 1, 1], [0.1, 0.1, 0.2, 0.3]]))
    metric = metrics.MeanAveragePrecision().update(rows, rows)
    assert (metric.compute().map50, metric.compute().small_objects.map50) == (1, -1)
    assert "size are unavailable" in str(metric.report())


@pytest.mark.parametrize("name", NAMES)
def test_reports(name, monkeypatch):
    data = images(np.random.default_rng(1), "boxes")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        result = getattr(metrics, name)().update(*data).compute()
    expected = getattr(sv_metrics, name)().update(*data).compute().to_pandas()
    assert list(result.to_pandas()) == list(expected)
    np.testing.assert_allclose(result.to_pandas(), expected, atol=1e-6)
    assert f"{expected.iloc[0, 0]:.4f}" in str(result).splitlines()[2]
    heights = [bar.get_height() for bar in result.plot(show=False).axes[0].patches]
    assert sorted(heights) == pytest.approx(sorted(expected.iloc[0].clip(0)), abs=1e-6)

    for module, method in [("pandas", result.to_pandas), ("matplotlib.pyplot", result.plot)]:
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(ImportError, match=f"`pip install {module.partition('.')[0]}`.$"):
            method()


@pytest.mark.parametrize(
    "name",
    [
        "get_object_size_category",
        "get_detection_size_category",
        "aggregate_metric_results",
        "plot_aggregate_metric_results",
    ],
)
def test_functions_have_supervisions_arguments(name):
    ours, theirs = (
        [
            (p.name, p.kind, p.default is p.empty if p.name == "metric_target" else p.default)
            for p in inspect.signature(f).parameters.values()
        ]
        for f in (getattr(metrics, name), getattr(sv_metrics, name))
    )
    assert ours == theirs


def test_size_categories_equal_supervisions():
    for ours, theirs in zip(metrics.ObjectSizeCategory, sv_metrics.ObjectSizeCategory, strict=True):
        assert (ours, ours.value, hash(ours)) == (theirs, theirs.value, hash(theirs))
        for given_as in (theirs, theirs.value, theirs.name.lower()):
            assert metrics.ObjectSizeCategory.from_value(given_as) is ours
    with pytest.raises(ValueError, match="huge"):
        metrics.ObjectSizeCategory("huge")


@pytest.mark.parametrize("target", TARGETS)
@settings(max_examples=10)
@given(random_input.rngs, st.booleans(), st.booleans())
def test_sizes_agree_with_supervision(target, rng, lattice, flags):
    kind = sv_metrics.MetricTarget(target)
    for predicted in images(rng, target, lattice=lattice, flags=flags)[0]:
        shapes = {"boxes": predicted.xyxy, "obb": predicted["xyxyxyxy"], "masks": predicted.mask}[
            target
        ]
        for name, value in [("object", shapes), ("detection", predicted)]:
            ours, theirs = (
                getattr(module, f"get_{name}_size_category")(value, kind)
                for module in (metrics, sv_metrics)
            )
            assert (ours.dtype, ours.tolist()) == (widened(theirs.dtype), theirs.tolist())


def test_sizes_are_those_of_the_corners_by_default():
    thin = gk.Detections.from_oriented_boxes(bars("obb")[0]["xyxyxyxy"] * 5)
    assert metrics.get_detection_size_category(thin).tolist() == [1]
    assert metrics.get_detection_size_category(thin, "boxes").tolist() == [2]


def test_sizes_of_bad_input():
    with pytest.raises(ValueError, match="`data` row 0"):
        metrics.get_object_size_category([[0, 0, np.nan, 1]], "boxes")
    with pytest.raises(ValueError, match="mask` is missing"):
        metrics.get_detection_size_category(one_box(), "masks")


@pytest.mark.parametrize("sizes", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_aggregates_agree_with_supervision(name, sizes):
    models = [images(np.random.default_rng(seed), "boxes") for seed in (1, 2)]
    options = {"model_names": ["a", "b"] if sizes else None, "include_object_sizes": sizes}

    def compared(module):
        results = [getattr(module, name)().update(*data).compute() for data in models]
        module.plot_aggregate_metric_results(results, **options)
        axes = pyplot.gca()
        pyplot.close()
        return (
            module.aggregate_metric_results(results, **options),
            [max(bar.get_height(), 0) for bar in axes.patches],
            [text.get_text() for text in axes.get_legend().get_texts()],
        )

    ours, theirs = compared(metrics), compared(sv_metrics)
    pd.testing.assert_frame_equal(ours[0], theirs[0], check_dtype=False, atol=1e-6)
    assert ours[1] == pytest.approx(theirs[1], abs=1e-6) and ours[2] == theirs[2]


@pytest.mark.parametrize("function", ["aggregate_metric_results", "plot_aggregate_metric_results"])
@pytest.mark.parametrize(
    ("kinds", "names", "error"),
    [
        ([], None, ValueError),
        (["Recall"], ["a", "b"], ValueError),
        (["Recall", "F1Score"], None, TypeError),
    ],
)
def test_aggregates_refuse_what_supervision_does(function, kinds, names, error):
    for module in (metrics, sv_metrics):
        results = [getattr(module, kind)().compute() for kind in kinds]
        with pytest.raises(error):
            getattr(module, function)(results, model_names=names)


def test_unlike_results_are_not_compared():
    plain = metrics.Recall().compute()
    with pytest.raises(ValueError, match=r"metric_results\[1\].*R@25"):
        metrics.aggregate_metric_results([plain, metrics.Recall(iou_thresholds=0.25).compute()])
    with pytest.raises(ValueError, match=r"metric_results\[1\].*obb"):
        metrics.plot_aggregate_metric_results([plain, metrics.Recall("obb").compute()])


def test_model_names_stay_plain_text():
    names = ["_draft", r"$\no_such_command$"]
    results = [metrics.Recall().compute()] * 2
    figure = metrics.plot_aggregate_metric_results(results, model_names=names)
    figure.canvas.draw()  # would fail on the second name, if that were typeset
    assert [text.get_text() for text in figure.axes[0].get_legend().get_texts()] == names
    pyplot.close(figure)


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=10)
@given(random_input.rngs)
def test_compact_masks_and_polygons_score_as_dense_masks(name, rng):
    def as_polygons(d):
        columns = {"confidence": d.confidence, "class_id": d.class_id, "data": d.data}
        return gk.Detections.from_polygons(list(d["outline"]), **columns)

    dense = label_sets(rng, "masks")
    compact = [[d.to_compact_masks() for d in side] for side in dense]
    expected = getattr(metrics, name)("masks").update(*dense).compute()
    for sets in (compact, (compact[0], dense[1]), (dense[0], compact[1])):
        assert getattr(metrics, name)("masks").update(*sets).compute() == expected
    drawn = [list(map(as_polygons, side)) for side in dense]
    result = getattr(metrics, name)("polygons").update(*drawn).compute()
    assert str(result) == str(expected).replace("masks", "polygons")


def test_compact_masks_are_never_made_dense():
    side = 30_000  # 900 MB a mask
    small = gk.Detections.from_arrays(
        [[0, 0, 9, 9]], mask=np.ones((1, 9, 9), bool), confidence=[1], class_id=[0]
    )
    predicted = [small.to_compact_masks().translate((side - 20, 5), resolution_wh=(side, side))]
    nothing = [gk.Detections.empty()]
    sets = predicted * 2 + nothing, predicted + nothing + predicted
    tracemalloc.start()
    try:
        for name in NAMES:
            getattr(metrics, name)("masks").update(*sets).compute()
        report = metrics.evaluate(*sets, metric_target="masks")
        confusion = ConfusionMatrix.from_detections(*sets, ["car"], metric_target="masks")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert report.verdicts()["verdict"].tolist() == ["hit", "background", "missed"]
    assert confusion.matrix.tolist() == [[1, 1], [1, 0]]
    assert peak < side**2 / 100


class Tagged(metrics.Recall):
    def __init__(self, tag):
        super().__init__("boxes", "macro")
        self._tag = tag


def test_a_subclass_pickles_with_its_own_attributes():
    metric = Tagged("night").update(one_box(), one_box())
    loaded = pickle.loads(pickle.dumps(metric))
    assert (type(loaded), loaded._tag, loaded.compute()) == (Tagged, "night", metric.compute())


def test_image_ids_outlast_a_pickle():
    metric = metrics.MeanAveragePrecision(image_indices=[5, 1]).update(*tied(False))
    metric.merge(metrics.MeanAveragePrecision(image_indices=[3]).update(*tied(False)))
    loaded = pickle.loads(pickle.dumps(metric)).update(*tied(True))
    assert loaded.compute().map50 == pytest.approx(in_this_order(1, 0, 0))


def storable(name):
    sets = label_sets(np.random.default_rng(5), "boxes", images=8)
    if name == "report":
        return metrics.evaluate(*sets, metric_target="boxes")
    if name == "matrix":
        return ConfusionMatrix.from_detections(*sets, list("abcd"))
    metric = getattr(metrics, name.removesuffix("Result"))().update(*sets)
    return metric.compute() if name.endswith("Result") else metric


def damaged(stored):
    """Yield the state without each field, and with each array cut short or replaced."""
    for key, value in stored.items():
        if key == "attributes" and value:
            yield from (stored | {key: other} for other in damaged(value))
        if key != "version":
            yield {name: item for name, item in stored.items() if name != key}
        if isinstance(value, np.ndarray) and key != "recall_levels":
            yield from (stored | {key: other} for other in (value[:-1], "text"))
    for kind, columns in stored.get("measured", {}).items():
        others = list(damaged({"columns": columns}))[1:]
        yield from (stored | {"measured": {kind: other["columns"]}} for other in others)
    columns = stored.get("columns", {})
    for key, value in columns.items():
        others = [value[:-1], value.astype(str)]
        if value.dtype.kind == "f":
            others.append(np.append(value[:-1], np.nan))
        elif key.split()[-1] in ("image", "rank", "i", "j"):
            others += [np.append(value[:-1], last) for last in (-1, 10**6)]
        yield from (stored | {"columns": columns | {key: other}} for other in others)


@pytest.mark.parametrize("name", [*NAMES, *(f"{n}Result" for n in NAMES), "report", "matrix"])
def test_a_damaged_pickle_is_refused(name):
    value = storable(name)
    kind = type(value)
    for stored in [*damaged(value.__getstate__()), {"version": 3}, None]:
        with pytest.raises(ValueError, match=f"pickled `{kind.__name__}` is damaged"):
            kind.__new__(kind).__setstate__(stored)


def as_in_0_3_0(metric, **changes):
    """Load a metric from the state that version 0.3.0 wrote."""
    stored = metric.__getstate__()
    columns = stored["measured"]["boxes"]
    columns["prediction area"] = columns.pop("prediction shape_area")
    old = {key: stored[key] for key in ("arguments", "attributes", "images", "brought_ids")}
    notes = {"areas": {}, "names": [{}, {}], "fault": None}
    loaded = type(metric).__new__(type(metric))
    loaded.__setstate__(
        old | {"version": 1, "columns": columns, "deferred": None, "notes": notes} | changes
    )
    return loaded


def test_a_metric_of_0_3_0_keeps_its_notes_and_its_fault():
    found = named(0, "car")
    found["area"] = [5000]
    metric = metrics.MeanAveragePrecision("boxes").update([one_box(), found], [one_box()] * 2)
    notes = {"areas": {1: np.array([5000.0])}, "names": [{0: "car"}, {}], "fault": None}
    loaded = as_in_0_3_0(metric, notes=notes)
    assert (loaded.compute(), loaded.report()) == (metric.compute(), metric.report())
    faulty = pickle.loads(pickle.dumps(as_in_0_3_0(metric, deferred=(1, False, "no mask"))))
    with pytest.raises(ValueError, match="Image 1 of this metric: no mask"):
        metric.merge(faulty).compute()


@pytest.mark.parametrize("name", ["RecallResult", "report", "matrix"])
def test_a_users_attribute_may_be_called_version(name):
    value = storable(name)
    value.version = "model 7"
    as_released = type(value).__new__(type(value))
    as_released.__setstate__(dict(vars(value)))
    for loaded in (as_released, pickle.loads(pickle.dumps(value))):
        assert (loaded, loaded.version) == (value, "model 7")


@pytest.mark.parametrize("module", [metrics, sv_metrics])
def test_metric_is_a_base_for_ones_own(module):
    class Count(module.Metric[int]):
        def update(self, rows):
            self.rows = len(rows)
            return self

        def reset(self):
            super().reset()

        def compute(self):
            return self.rows

    assert Count().update("abc").compute() == 3
    assert all(issubclass(getattr(module, name), module.Metric) for name in NAMES)
    assert module.Metric.__abstractmethods__ == {"update", "reset", "compute"}
    with pytest.raises(NotImplementedError):
        Count().reset()
