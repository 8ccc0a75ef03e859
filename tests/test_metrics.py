import gc
import pickle
import sys
import warnings
import weakref
from dataclasses import fields

import numpy as np
import pytest
import supervision as sv
import supervision.metrics as sv_metrics
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.cocoeval import COCOeval

import geomkit as gk
from geomkit import metrics
from tests import generate, scenes
from tests.data import data_file, oriented_labels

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
            xyxy = (generate.lattice_boxes(rng, rows, 2) + [0, 0, 1, 1]) * rng.choice([16, 32])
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

    objects = generate.angled(rng, 6, 100)
    objects[:, 2:4] *= rng.choice([1, 3], (6, 1))
    return [side(True) for _ in range(count)], [side(False) for _ in range(count)]


@pytest.mark.usefixtures("every_path")
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=settings().max_examples // 2)
@given(generate.rngs, st.booleans(), st.booleans(), st.sampled_from(gk.AveragingMethod.list()))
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
@given(generate.rngs)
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


@pytest.mark.parametrize("crowds", [True, False])
@pytest.mark.parametrize(("kind", "target"), [("bbox", "boxes"), ("segm", "masks")])
def test_equals_pycocotools(coco, kind, target, crowds):
    truth = pickle.loads(pickle.dumps(coco))
    truth.dataset["annotations"] = [a for a in truth.anns.values() if crowds or not a["iscrowd"]]
    truth.createIndex()
    found = truth.loadRes(str(data_file(f"coco_val2014_100/{kind}_results.json")))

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

    metric = (metrics.MeanAveragePrecision if crowds else metrics.MeanAverageRecall)(target)
    for image in sorted(truth.imgs):
        metric.update(detections(found, image), detections(truth, image))
    result = metric.compute()
    sized = [getattr(result, size) for size in SIZES]
    reference = COCOeval(truth, found, kind)
    for step in (reference.evaluate, reference.accumulate, reference.summarize):
        step()
    if crowds:
        ours = [result.map50_95, result.map50, result.map75, *(r.map50_95 for r in sized)]
        assert ours == pytest.approx(reference.stats[:6], abs=1e-9)
        assert ours[0] == pytest.approx(
            {"bbox": 0.5045806987, "segm": 0.3195452759}[kind], abs=1e-9
        )
        present = np.isin(reference.params.catIds, result.matched_classes)
        curves = reference.eval["precision"][:, :, present, 0, 2].transpose(2, 0, 1)
        np.testing.assert_allclose(result.precision_curves, curves, atol=1e-12)
    else:
        ours = [*result.recall_scores, *(r.mAR_at_100 for r in sized)]
        assert ours == pytest.approx(reference.stats[6:], abs=1e-9)


def test_counts():
    boxes = np.array([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]])
    targets = gk.Detections(boxes, class_id=np.array([0, 0, 1]))
    found = gk.Detections(boxes - [0, 0, 0, 4], None, np.ones(3), np.array([0, 2, 1]))
    result = metrics.F1Score(iou_thresholds=[0.6, 0.61]).update(found, targets).compute()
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


@pytest.mark.usefixtures("every_path")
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
    found = gk.Detections(**generate.fields(np.random.default_rng(0), 9, "both"))
    metric = metrics.MeanAveragePrecision(target).update(found, found[:5])
    before = pickle.dumps(metric)
    assert len(before) < found.mask.size / 8
    for array in (found.xyxy, found.confidence, found.class_id, found["xyxyxyxy"], found.mask):
        array[:] = 0
    mask = weakref.ref(found.mask)
    del found, array
    gc.collect()
    assert mask() is None and pickle.dumps(metric) == before


def test_a_failed_update_adds_nothing():
    good = gk.Detections(**generate.fields(np.random.default_rng(0), 3))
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
        (metrics.MeanAveragePrecision(image_indices=[]), ValueError, "image_indices"),
    ],
)
def test_compute_names_what_is_missing(metric, error, message):
    plain = gk.Detections(np.array([[0, 0, 1, 1]]), class_id=np.array([0]))
    metric.update(plain, plain)
    with pytest.raises(error, match=message):
        metric.compute()


def test_a_huge_target_is_not_dropped_in_silence():
    huge = gk.Detections(np.array([[0, 0, 2e5, 2e5]]))
    with pytest.warns(UserWarning, match="area above"):
        assert metrics.MeanAveragePrecision().update(huge, huge).compute().map50 == -1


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
        with pytest.raises(ImportError, match=f"pip install {module.partition('.')[0]}"):
            method()
