"""What a report says beyond the figures, and the rules that DOTA's other scripts add."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot

import geomkit as gk
from geomkit import metrics
from geomkit.metrics import MeanAveragePrecision, NotComputedError, evaluate
from tests.cases import make_stored_0_2_0
from tests.support import random_input
from tests.support.label_sets import KINDS, label_sets, target_of
from tests.support.public_data import ROOT, data_file

ERRORS = ["wrong class", "loose", "duplicate", "background", "missed"]
few = settings(max_examples=settings().max_examples // 5)


def example(seed=5, **options):
    sets = label_sets(np.random.default_rng(seed), "boxes", images=8)
    return evaluate(*sets, **{"metric_target": "boxes"} | options)


def mended(predictions, targets, rows, kind):
    """Return one image with one kind of error edited out. `rows` are its verdicts."""
    missed = set(rows.target[rows.verdict == "missed"])
    if kind == "missed":
        gone = missed - set(rows.target[rows.verdict.isin(["wrong class", "loose"])])
        return predictions, targets[np.isin(np.arange(len(targets)), list(gone), invert=True)]
    kept = {i: predictions[i] for i in range(len(predictions))}
    own = rows[rows.verdict == kind].sort_values("score", ascending=False, kind="stable")
    for row in own.itertuples():
        if kind in ("wrong class", "loose") and row.target in missed:
            missed.remove(row.target)
            hit = targets[row.target]
            data = {key: hit.data[key] for key in predictions.data}
            kept[row.prediction] = replace(hit, confidence=np.array([row.score]), data=data)
        else:
            del kept[row.prediction]
    return gk.Detections.merge(list(kept.values())), targets


@pytest.mark.parametrize("kind", KINDS)
@few
@given(
    random_input.rngs, st.sampled_from(["coco", "voc07", "voc12"]), st.sampled_from([0.3, 0.5, 0.8])
)
def test_error_costs_equal_editing_the_sets_and_scoring_again(kind, rng, protocol, threshold):
    sets, options = label_sets(rng, kind), {"metric_target": target_of(kind), "protocol": protocol}
    if protocol != "coco":
        # VOC gives a prediction the first of two identical targets, so the other has no hit.
        for k, image in enumerate(sets[1]):
            sets[1][k] = image[np.sort(np.unique(image["outline"], axis=0, return_index=True)[1])]
    report = evaluate(*sets, **options)
    verdicts, costs = pd.DataFrame(report.verdicts(threshold)), report.error_costs(threshold)

    def score(predictions, targets):
        return max(evaluate(predictions, targets, iou_thresholds=threshold, **options).mAP, 0)

    assert list(costs) == ERRORS
    for error, cost in costs.items():
        images = enumerate(zip(*sets, strict=True))
        edited = [mended(*both, verdicts[verdicts.image == k], error) for k, both in images]
        assert cost == pytest.approx(score(*zip(*edited, strict=True)) - score(*sets), abs=1e-12)


def test_predictions_past_the_cap_stay_out_of_the_costs():
    xyxy = [[50, 0, 59, 9]] * 3 + [[0, 0, 9, 9]]
    predictions = gk.Detections.from_arrays(xyxy, confidence=[4, 3, 2, 1], class_id=[0] * 4)
    with pytest.warns(UserWarning, match="cap"):
        report = evaluate(
            [predictions],
            [predictions[3]],
            metric_target="boxes",
            max_detection_thresholds=(1, 2, 3),
        )
    assert report.error_costs() == dict.fromkeys(ERRORS, 0)


def test_a_report_of_0_2_0_gives_error_costs():

    stored = pickle.loads((ROOT / "tests/cases/stored_0_2_0.pickle").read_bytes())
    for name, new in make_stored_0_2_0.objects().items():
        if name.startswith("report"):
            old = pickle.loads(stored[name][0])
            assert (old.error_costs(0.9), old.to_dict()) == (new.error_costs(0.9), new.to_dict())


def test_the_names_of_the_other_results():
    sets = label_sets(np.random.default_rng(5), "boxes", images=8)
    result, report = MeanAveragePrecision().update(*sets).compute(), example()
    for name in ("map50", "map75", "map50_95"):
        assert getattr(report, name) == pytest.approx(getattr(result, name), abs=1e-12)
    voc = example(protocol="voc07")
    assert voc.map50 == voc.mAP
    for name in ("map75", "map50_95"):
        with pytest.raises(NotComputedError, match=r"0\.75.*iou_thresholds"):
            getattr(voc, name)


def test_to_dict_is_flat_and_plain():
    report = example()
    figures = report.to_dict(error_costs=True)
    assert json.loads(json.dumps(figures, allow_nan=False)) == figures
    assert {type(value) for value in figures.values()} == {float}
    names = "50_95 50 75 _small _medium _large", "1 10 100 small medium large"
    stats = [f"map{end}" for end in names[0].split()] + [f"mar_{end}" for end in names[1].split()]
    expected = dict(zip(stats, report.stats, strict=True)) | {"mAP": report.mAP}
    expected |= {f"ap/{name}": ap for name, ap in report.ap_per_class.items()}
    assert report.to_dict() == pytest.approx(expected)
    assert [figures[f"cost/{error}"] for error in ERRORS] == list(report.error_costs().values())
    assert list(example(protocol="voc12").to_dict())[:4] == ["mAP", "map50", "recall", "ap/0"]
    assert "mar_all" in example(max_detection_thresholds=(1, 10, None)).to_dict()


@pytest.mark.parametrize("kind", KINDS)
@few
@given(random_input.rngs)
def test_merged_shards_give_the_report_of_evaluate(kind, rng):
    predictions, targets = label_sets(rng, kind)
    for image in predictions[::2] + targets[1:]:
        image["area"] = rng.choice([50.0, 5000, 20_000], len(image))
        image["class_name"] = np.take(["car", "bus", "van", "tram"], image.class_id)
    merged = MeanAveragePrecision(target_of(kind))
    for part in (slice(1), slice(1, 4)):
        shard = MeanAveragePrecision(target_of(kind)).update(predictions[part], targets[part])
        merged.merge(pickle.loads(pickle.dumps(shard)))
    assert merged.report() == evaluate(predictions, targets, metric_target=target_of(kind))
    assert merged.report().map50_95 == pytest.approx(merged.compute().map50_95, abs=1e-12)


def test_the_metrics_report_follows_its_options():
    sets, ids = label_sets(np.random.default_rng(5), "boxes", images=8), list("hcbadgfe")
    for image in sets[1]:
        image["class_name"] = np.take(["car", "bus", "van"], image.class_id)
    report = MeanAveragePrecision(image_indices=ids).update(*sets).report()
    by_id = (dict(sorted(zip(ids, side, strict=True))) for side in sets)
    expected = evaluate(*by_id, metric_target="boxes")
    assert report.to_dict(error_costs=True) == expected.to_dict(error_costs=True)
    assert report.mAP != example().mAP
    assert set(report.verdicts()["image"]) == set(expected.verdicts()["image"])
    assert pickle.loads(pickle.dumps(report)).error_costs() == expected.error_costs()
    assert MeanAveragePrecision(class_agnostic=True).update(*sets).report().classes == {-1: "-1"}


def test_a_stated_area_sizes_a_prediction_in_the_report_alone():
    truth = gk.Detections(np.array([[0, 0, 9, 9]]))
    found = gk.Detections(np.array([[20, 0, 29, 9], [0, 0, 9, 9]]), data={"area": [5000, 81]})
    metric = MeanAveragePrecision().update(found, truth)
    assert (metric.compute().small_objects.map50_95, metric.report().stats[3]) == (0.5, 1)
    with pytest.raises(ValueError, match=r"area.*negative"):
        metric.update(replace(truth, data={"area": [-1]}), truth)


@pytest.mark.parametrize("sizes", [False, True])
def test_reports_compare_as_results_do(sizes):
    models = [label_sets(np.random.default_rng(seed), "boxes", images=8) for seed in (4, 5)]
    each = [MeanAveragePrecision().update(*sets) for sets in models]
    reports, results = [m.report() for m in each], [m.compute() for m in each]
    ours, theirs = (
        metrics.aggregate_metric_results(side, include_object_sizes=sizes)
        for side in (reports, results)
    )
    pd.testing.assert_frame_equal(ours, theirs)
    figure = metrics.plot_aggregate_metric_results(reports, include_object_sizes=sizes)
    heights = [bar.get_height() for bar in figure.axes[0].patches]
    assert heights == pytest.approx(theirs.clip(0).to_numpy().ravel())
    pyplot.close(figure)
    with pytest.raises(ValueError, match="voc12"):
        metrics.plot_aggregate_metric_results([example(protocol=p) for p in ("voc07", "voc12")])


def test_the_plot_shows_the_costs():
    report = example()
    figure = report.plot(iou_threshold=0.75, error_costs=True, show=False)
    names = [text.get_text() for text in figure.axes[1].get_yticklabels()]
    widths = [bar.get_width() for bar in figure.axes[1].patches]
    assert dict(zip(names, widths, strict=True)) == pytest.approx(report.error_costs(0.75))
    pyplot.close(figure)


@pytest.mark.parametrize("protocol", ["coco", "voc07"])
@few
@given(random_input.rngs)
def test_dotas_other_rules_equal_editing_the_sets(protocol, rng):
    sets, options = label_sets(rng, "boxes"), {"metric_target": "boxes", "protocol": protocol}
    unflagged = [replace(image, data={"iscrowd": image["iscrowd"]}) for image in sets[1]]
    assert evaluate(*sets, count_ignored=True, **options) == evaluate(sets[0], unflagged, **options)
    wider = ([replace(image, xyxy=image.xyxy + [0, 0, 1, 1]) for image in side] for side in sets)
    assert evaluate(*sets, inclusive=True, **options) == evaluate(*wider, **options)


def test_inclusive_is_only_for_boxes_in_pixels(tmp_path):
    with pytest.raises(ValueError, match=r"`inclusive`.*'obb'"):
        example(metric_target="obb", inclusive=True)
    (tmp_path / "a.txt").write_text("0 .5 .5 .25 .5 .9")
    labels = gk.labels.read_yolo(tmp_path, task="detect")
    with pytest.raises(ValueError, match=r"`inclusive`.*resolution_wh"):
        evaluate(labels, labels, metric_target="boxes", inclusive=True)


def test_error_costs_agree_with_hotcoco():
    hotcoco = pytest.importorskip("hotcoco")
    paths = [str(data_file(f"coco_val2014_100/{n}.json")) for n in ("instances", "bbox_results")]
    theirs = hotcoco.COCO(paths[0])
    theirs = hotcoco.COCOeval(theirs, theirs.loadRes(paths[1]), "bbox")
    theirs.evaluate()
    expected = theirs.tide_errors()["delta_ap"]
    targets = gk.labels.read_coco(paths[0])
    report = evaluate(gk.labels.read_coco(paths[1], like=targets), targets, metric_target="boxes")
    *costs, missed = report.error_costs().values()
    assert costs == pytest.approx([expected[name] for name in ("Cls", "Loc", "Dupe", "Bkg")])
    # It keeps a class that has no target left in the mean, with an AP of 0.
    rows = pd.DataFrame(report.verdicts())
    met = rows[rows.verdict.isin(["hit", "wrong class", "loose"])].itertuples()
    left = {targets[row.image].class_id[row.target] for row in met}
    share = len(left) / len(report.classes)
    assert (report.map50 + missed) * share == pytest.approx(report.map50 + expected["Miss"])
