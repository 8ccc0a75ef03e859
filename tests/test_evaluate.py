import copy
import gc
import pickle
import pickletools
import sys
import tracemalloc
import warnings
import weakref
from functools import partial

import numpy as np
import pandas as pd
import pytest
import supervision as sv
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import geomkit as gk
from geomkit.labels import Labels, read_coco, read_yolo
from geomkit.metrics import MeanAveragePrecision, NotComputedError, evaluate
from tests.support import random_input
from tests.support.label_sets import KINDS, label_sets, overlaps, target_of
from tests.support.public_data import data_file

PROTOCOLS = ["coco", "voc07", "voc12"]
few = settings(max_examples=settings().max_examples // 4)


def boxes(xyxy, class_id, confidence=None, **data):
    return gk.Detections.from_arrays(xyxy, class_id=class_id, confidence=confidence, data=data)


def example(protocol="coco", names=("car", "bus", "van", "tram"), **options):
    predicted, targets = label_sets(np.random.default_rng(5), "boxes", images=8)
    sets = (Labels(dict(enumerate(side)), names) for side in (predicted, targets))
    return evaluate(*sets, metric_target="boxes", protocol=protocol, **options)


def coco_stats(truth, predicted, kind, caps=(1, 10, 100)):
    reference = COCOeval(truth, predicted, kind)
    reference.params.maxDets = list(caps)
    for step in (reference.evaluate, reference.accumulate, reference.summarize):
        step()
    precision = reference.eval["precision"][:, :, :, 0, 2]
    # Its first figure asks for a cap of 100, whatever the caps are.
    reference.stats[0] = precision[precision >= 0].mean() if (precision >= 0).any() else -1
    return reference.stats, precision


def as_coco(images):
    rows = []
    for image, predicted in enumerate(images):
        for k, box in enumerate(gk.xyxy_to_xywh(predicted.xyxy).tolist()):
            row = {"id": len(rows) + 1, "image_id": image, "bbox": box, "area": box[2] * box[3]}
            row["category_id"] = int(predicted.class_id[k])
            row["score"] = 0 if predicted.confidence is None else predicted.confidence[k]
            rows.append(
                row | {"iscrowd": "iscrowd" in predicted.data and int(predicted["iscrowd"][k])}
            )
    result = COCO()
    result.dataset = {
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": label} for label in range(4)],
        "annotations": rows,
    }
    result.createIndex()
    return result


@pytest.mark.filterwarnings("ignore:The cap")
@given(random_input.rngs, st.sampled_from([(1, 10, 100), (1, 2, 3), (2, 5, 1000)]))
def test_coco_equals_pycocotools_with_crowds_and_ties(rng, caps):
    predicted, targets = label_sets(rng, "boxes", flags=["iscrowd"])
    for one, other in zip(predicted, targets, strict=True):
        scale = rng.choice([1, 2, 6])  # puts areas on the edges between sizes
        one.xyxy, other.xyxy = one.xyxy * scale, other.xyxy * scale
    report = evaluate(predicted, targets, metric_target="boxes", max_detection_thresholds=caps)
    stats, precision = coco_stats(as_coco(targets), as_coco(predicted), "bbox", caps)
    assert report.stats == pytest.approx(stats, abs=1e-9)
    assert report.mAP == report.stats[0]
    by_class = {str(k): ap for k, ap in enumerate(precision.mean(axis=(0, 1))) if ap >= 0}
    assert report.ap_per_class == pytest.approx(by_class, abs=1e-9)
    curves = precision[:, :, list(report.classes)].transpose(2, 0, 1)
    np.testing.assert_allclose(report.precision_curves, curves, atol=1e-9)


@pytest.mark.parametrize(("kind", "target"), [("bbox", "boxes"), ("segm", "masks")])
def test_the_coco_sample_equals_pycocotools(coco, kind, target):
    results = str(data_file(f"coco_val2014_100/{kind}_results.json"))
    truth = read_coco(data_file("coco_val2014_100/instances.json"))
    predicted = read_coco(results, like=truth)
    report = evaluate(predicted, truth, metric_target=target)
    reference = copy.deepcopy(coco)
    stats, precision = coco_stats(reference, reference.loadRes(results), kind)
    assert report.stats == pytest.approx(stats, abs=1e-9)
    assert report.ap_per_class["person"] == pytest.approx(precision[:, :, 0].mean(), abs=1e-9)
    verdicts = pd.DataFrame(report.verdicts())
    for row in verdicts[verdicts.verdict == "hit"][::40].itertuples():
        assert predicted[row.image].confidence[row.prediction] == row.score
        assert truth[row.image].class_id[row.target] == row.class_id


def test_normalised_coordinates_have_no_sizes(tmp_path):
    for name, line in (("truth", "0 .5 .5 .25 .5"), ("found", "0 .5 .5 .25 .375 .9")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text(line)
    (truth, predicted), in_pixels = (
        [
            read_yolo(tmp_path / name, task="detect", resolution_wh=size)
            for name in ("truth", "found")
        ]
        for size in (None, (256, 128))
    )
    report = evaluate(predicted, truth, metric_target="boxes")
    expected = evaluate(in_pixels[1], in_pixels[0], metric_target="boxes")
    by_size = np.isin(np.arange(12), [3, 4, 5, 9, 10, 11])
    assert report.stats.tolist() == np.where(by_size, -1, expected.stats).tolist()
    assert "size are unavailable" in str(report)
    assert "small" not in str(report)
    assert "unavailable" not in str(expected)
    assert evaluate(dict(predicted), truth, metric_target="boxes") == report
    for sets in ((in_pixels[1], truth), (dict(in_pixels[1]), truth), (predicted, in_pixels[0])):
        with pytest.raises(ValueError, match="resolution_wh"):
            evaluate(*sets, metric_target="boxes")


@pytest.mark.parametrize("kind", KINDS)
@few
@given(random_input.rngs)
def test_coco_equals_the_metric(kind, rng):
    sets = label_sets(rng, kind)
    result = MeanAveragePrecision(target_of(kind)).update(*sets).compute()
    expected = [result.map50_95, result.map50, result.map75, result.small_objects.map50_95]
    assert evaluate(*sets, metric_target=target_of(kind)).stats[:4] == pytest.approx(expected)


def naive_matches(predicted, targets, protocol, threshold):
    """Return `{prediction: (verdict, target)}` for those of one image that match."""
    iou, taken, result = overlaps(predicted, targets, protocol == "coco"), set(), {}
    flagged = targets["ignore"] | targets["iscrowd"]
    for i in np.argsort(-predicted.confidence, kind="stable"):
        own = np.flatnonzero(targets.class_id == predicted.class_id[i])
        if protocol == "coco":
            free = [j for j in own if iou[i, j] >= threshold]
            free = [j for j in free if j not in taken or targets["iscrowd"][j]]
            j = max(free, key=lambda j: (not flagged[j], iou[i, j], j), default=None)
        else:
            j = own[iou[i, own].argmax()] if len(own) else None
            if j is not None and (iou[i, j] < threshold or (j in taken and not flagged[j])):
                j = None
        if j is not None:
            taken.add(j)
            result[i] = ("ignored" if flagged[j] else "hit", j)
    return result


def naive_voc(predicted, targets, protocol, threshold):
    rows = []
    for one, other in zip(predicted, targets, strict=True):
        matches = naive_matches(one, other, protocol, threshold)
        verdicts = [matches.get(i, ["false"])[0] for i in range(len(one))]
        rows += zip(one.class_id, one.confidence, verdicts, strict=True)
    rows.sort(key=lambda row: -row[1])
    counted = np.concatenate([t.class_id[~t["ignore"] & ~t["iscrowd"]] for t in targets])
    result = {}
    for label in np.unique(counted):
        true = np.cumsum([v == "hit" for k, _, v in rows if k == label and v != "ignored"])
        recall, precision = true / (counted == label).sum(), true / np.arange(1, len(true) + 1)
        if protocol == "voc07":
            best = [precision[recall >= level].max(initial=0) for level in np.arange(0, 1.1, 0.1)]
            result[str(label)] = np.mean(best)
        else:
            steps = enumerate(np.diff(recall, prepend=0))
            result[str(label)] = sum(step * precision[k:].max() for k, step in steps)
    return result


@pytest.mark.filterwarnings("ignore:The sets hardly overlap")
@pytest.mark.parametrize("kind", KINDS)
@few
@given(random_input.rngs, st.sampled_from(["voc07", "voc12"]), st.sampled_from([None, 0.25, 0.05]))
def test_voc_equals_a_naive_loop(kind, rng, protocol, threshold):
    sets = label_sets(rng, kind)
    report = evaluate(
        *sets, metric_target=target_of(kind), protocol=protocol, iou_thresholds=threshold
    )
    expected = naive_voc(*sets, protocol, threshold or 0.5)
    assert report.ap_per_class == pytest.approx(expected, abs=1e-12)
    assert report.mAP == pytest.approx(np.mean([*expected.values()]) if expected else -1)


@pytest.mark.parametrize("hits", range(1, 11))
def test_voc07_has_the_toolkits_recall_levels(hits):
    truth = boxes([[20 * k, 0, 20 * k + 9, 9] for k in range(10)], [0] * 10, [1] * 10)
    report = evaluate([truth[:hits]], [truth], metric_target="boxes", protocol="voc07")
    assert report.mAP == pytest.approx(np.mean(hits / 10 >= np.arange(0, 1.1, 0.1)))


@pytest.mark.parametrize("protocol", ["voc07", "voc12"])
def test_voc_takes_an_iou_of_exactly_one_half(protocol):
    sets = [boxes([[0, 0, 10, 5]], [0], [1])], [boxes([[0, 0, 10, 10]], [0])]
    report = evaluate(*sets, protocol=protocol)
    assert (report.mAP, report.verdicts()["verdict"].tolist()) == (1, ["hit"])
    # A report that 0.3.0 stored had a miss here, and its verdicts still agree with its figures.
    old = type(report).__new__(type(report))
    old.__setstate__(report.__getstate__() | {"version": 1})
    assert pickle.loads(pickle.dumps(old)).verdicts()["verdict"].tolist() == ["loose", "missed"]


def naive_verdicts(predicted, targets, protocol, threshold):
    iou, matches = (
        overlaps(predicted, targets, protocol == "coco"),
        naive_matches(predicted, targets, protocol, threshold),
    )
    single = ~targets["iscrowd"] | (protocol != "coco")
    for i, label in enumerate(predicted.class_id):
        same = targets.class_id == label
        enough = iou[i] >= threshold
        reasons = [
            ("duplicate", enough & same),
            ("wrong class", enough & ~same),
            ("loose", (iou[i] >= 0.1) & same),
            ("loose", (iou[i] >= 0.1) & ~same),
        ]
        applying = [(v, (iou[i] * (w & single)).argmax()) for v, w in reasons if any(w & single)]
        verdict, j = matches.get(i, [*applying, ("background", -1)][0])
        yield i, j, label, predicted.confidence[i], iou[i, j] if j >= 0 else 0, verdict
    hit = {j for verdict, j in matches.values() if verdict == "hit"}
    for j in np.flatnonzero(~targets["ignore"] & ~targets["iscrowd"]):
        if j not in hit:
            yield -1, j, targets.class_id[j], np.nan, 0, "missed"


@pytest.mark.parametrize("kind", KINDS)
@few
@given(
    random_input.rngs, st.sampled_from(["coco", "voc12"]), st.sampled_from([0.1, 0.25, 0.5, 0.8])
)
def test_verdicts_equal_a_naive_loop(kind, rng, protocol, threshold):
    predicted, targets = (dict(zip("dcba", side, strict=True)) for side in label_sets(rng, kind))
    shuffled = {key: predicted[key] for key in "abcd" if len(predicted[key])}
    report = evaluate(shuffled, targets, metric_target=target_of(kind), protocol=protocol)
    ours = pd.DataFrame(report.verdicts(threshold))
    rows = [
        (key, *row)
        for key in targets
        for row in naive_verdicts(predicted[key], targets[key], protocol, threshold)
    ]
    columns = ["image", "prediction", "target", "class_id", "score", "iou", "verdict"]
    pd.testing.assert_frame_equal(ours, pd.DataFrame(rows, columns=columns), check_dtype=False)


@pytest.mark.filterwarnings("ignore:The cap")
@pytest.mark.parametrize(
    ("protocol", "caps", "column"), [("coco", (1, 2, 3), "AR@3"), ("voc07", None, "recall")]
)
def test_verdicts_agree_with_the_figures(protocol, caps, column):
    report = example(protocol, iou_thresholds=[0.3], max_detection_thresholds=caps)
    verdicts, table = pd.DataFrame(report.verdicts(0.3)), report.to_pandas().set_index("class_id")
    counts = pd.crosstab(verdicts.class_id, verdicts.verdict).loc[table.index]
    assert (counts.hit + counts.missed == table.targets).all()
    assert (counts.hit / table.targets).tolist() == pytest.approx(table[column].tolist())


@pytest.mark.parametrize("protocol", ["coco", "voc07"])
@few
@given(random_input.rngs)
def test_the_best_threshold_is_that_of_scoring_again_at_each(protocol, rng):
    predicted, targets = label_sets(rng, "boxes")

    def scored(least):
        kept = [one[one.confidence >= least] for one in predicted]
        return evaluate(kept, targets, metric_target="boxes", protocol=protocol)

    def f1(least):
        verdict = scored(least).verdicts(0.3)["verdict"]
        doubled = 2 * (verdict == "hit").sum()
        return doubled / max(doubled + np.isin(verdict, ["hit", "ignored"], invert=True).sum(), 1)

    score, best = scored(0).best_threshold(0.3)
    assert best == pytest.approx(max(map(f1, np.arange(1, 8) / 8)))
    assert f1(score) == pytest.approx(best)


def in_a_row(count):
    return [boxes([[20 * k, 0, 20 * k + 9, 9] for k in range(count)], [0] * count, [0.5] * count)]


@pytest.mark.parametrize(
    "options", [{"protocol": "coco"}, {"max_detection_thresholds": (1, 10, 100)}]
)
def test_a_named_cap_holds_and_warns(options):
    many = in_a_row(150)
    with pytest.warns(UserWarning, match="dropped 50 predictions") as caught:
        capped = evaluate(many, many, **options)
    assert caught[0].filename == __file__
    assert capped.stats == pytest.approx(coco_stats(as_coco(many), as_coco(many), "bbox")[0])
    assert (
        capped.verdicts()["verdict"].tolist() == ["hit"] * 100 + ["ignored"] * 50 + ["missed"] * 50
    )
    for lifted in ({"max_detection_thresholds": (1, 10, None)}, {"protocol": "voc12"}):
        assert evaluate(many, many, **lifted).mAP == 1


@pytest.mark.filterwarnings("error")
def test_a_dense_scene_has_no_cap_and_says_so():
    report = pickle.loads(pickle.dumps(evaluate(in_a_row(500), in_a_row(500))))
    assert (report.mAP, report.max_detection_thresholds) == (1, (1, 10, None))
    assert report.stats[6:9] == pytest.approx([1 / 500, 10 / 500, 1])
    assert [report.to_dict()[key] for key in ("mar_100", "mar_all")] == pytest.approx([0.2, 1])
    assert "No cap: an image has over 100 targets of one class" in str(report)
    assert set(report.verdicts()["verdict"]) == {"hit"}
    assert evaluate(in_a_row(101), in_a_row(101)).mAP == 1


@pytest.mark.filterwarnings("ignore:The cap")
def test_many_predictions_alone_lift_no_cap():
    sets = in_a_row(150), [in_a_row(150)[0][50:]]
    assert evaluate(*sets) == evaluate(*sets, protocol="coco")
    assert "No cap" not in str(evaluate(*sets))


def test_every_form_of_input_gives_one_report():
    predicted, targets = label_sets(np.random.default_rng(1), "obb")

    def theirs(side):
        return [sv.Detections(d.xyxy, None, d.confidence, d.class_id, data=d.data) for d in side]

    forms = [tuple, theirs, lambda side: dict(enumerate(side))]
    forms.append(lambda side: Labels(dict(enumerate(side))))
    before = copy.deepcopy((predicted, targets))
    report = evaluate(predicted, targets, metric_target="obb")
    assert all(
        evaluate(form(predicted), form(targets), metric_target="obb") == report for form in forms
    )
    assert evaluate(predicted, targets, metric_target="boxes") != report
    assert (predicted, targets) == before


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("kind", KINDS)
def test_empty_sets(kind, protocol):
    predicted, targets = label_sets(np.random.default_rng(2), kind)
    nothing = [gk.Detections.empty()] * len(predicted)
    for *sets, expected in (([], [], -1), (predicted, nothing, -1), (nothing, targets, 0)):
        report = evaluate(*sets, metric_target=target_of(kind), protocol=protocol)
        assert (report.mAP, report.best_threshold()[1]) == (expected, 0)
        assert set(report.verdicts()["verdict"]) <= {"background", "missed"}
        assert len(report.to_pandas()) == len(report.ap_per_class)
        assert "all" in str(report)
    pyplot.close(evaluate([], [], metric_target="boxes", protocol=protocol).plot(show=False))


ONE = boxes([[0, 0, 9, 9]], [0], [0.5])
SMALL, WIDE = (
    gk.Detections(ONE.xyxy, np.ones((1, 9, w), bool), ONE.confidence, ONE.class_id) for w in (9, 12)
)


@pytest.mark.parametrize(
    ("predicted", "targets", "options", "error", "message"),
    [
        ({"7": ONE}, {7: ONE}, {}, ValueError, "image '7', which the targets lack.*like 7"),
        ({"a__1024__0___824": ONE}, {"a": ONE}, {}, ValueError, "merge_tiles"),
        ([ONE], [ONE, ONE], {}, ValueError, "`predictions`.*`targets`"),
        ([ONE], {0: ONE}, {}, TypeError, "two mappings"),
        ("found.json", "truth.json", {}, TypeError, "`predictions` is of type str.*read_coco"),
        ({"a": ONE.xyxy}, {"a": ONE}, {}, TypeError, r"predictions\['a'\]"),
        ({"a": boxes(ONE.xyxy, [0])}, {"a": ONE}, {}, ValueError, r"\['a'\].confidence"),
        (Labels({"a": boxes(ONE.xyxy, [0])}), {"a": ONE}, {}, ValueError, r"\['a'\]` has no `conf"),
        ([gk.Detections(ONE.xyxy)], [ONE], {}, ValueError, r"predictions\[0\].class_id"),
        ([ONE], [ONE], {"metric_target": "obb"}, ValueError, "xyxyxyxy"),
        ([SMALL], [WIDE], {"metric_target": "masks"}, ValueError, "different sizes"),
        ([ONE], [ONE], {"metric_target": "box"}, ValueError, "metric_target"),
        ([ONE], [ONE], {"protocol": "voc"}, ValueError, "voc07"),
        ([ONE], [ONE], {"iou_thresholds": [50]}, ValueError, "iou_thresholds"),
        ([ONE], [ONE], {"max_detection_thresholds": 300}, ValueError, "three rising"),
        (
            [ONE],
            [ONE],
            {"protocol": "voc07", "max_detection_thresholds": (1, 2, 3)},
            ValueError,
            "has no cap",
        ),
        (Labels({0: ONE}, ["bus"]), Labels({0: ONE}, ["car"]), {}, ValueError, "like=targets"),
        (
            Labels({0: ONE}, ["bus"]),
            Labels({0: ONE[:0]}, {1: "bus"}),
            {},
            ValueError,
            "'bus' the id 0, but `targets` gives it 1.*like=targets",
        ),
    ],
)
def test_bad_input(predicted, targets, options, error, message):
    with pytest.raises(error, match=message):
        evaluate(predicted, targets, **{"metric_target": "boxes"} | options)


@pytest.mark.parametrize("kind", KINDS)
def test_the_default_geometry_is_the_sets_own_but_for_masks(kind):
    sets = label_sets(np.random.default_rng(1), kind)
    expected = evaluate(*sets, metric_target="boxes" if "masks" in kind else kind)
    assert evaluate(*sets) == evaluate(*(Labels(dict(enumerate(s))) for s in sets)) == expected


def test_files_of_rotated_boxes_are_measured_by_their_corners(tmp_path):
    for name, line in (("truth", "0 1 1 0 10 9 9 10 bar 0"), ("found", "a 1 9 0 10 1 1 10 0 9")):
        (tmp_path / name).mkdir()
        (tmp_path / name / ("a.txt" if name == "truth" else "Task1_bar.txt")).write_text(line)
    truth = gk.labels.read_dota(tmp_path / "truth")
    found = gk.labels.read_dota(tmp_path / "found", like=truth)
    report = evaluate(found, truth)
    assert (report.metric_target.value, report.mAP) == ("obb", 0)
    assert evaluate(found, truth, metric_target="boxes").mAP == 1
    assert evaluate(found, truth, inclusive=True).metric_target.value == "boxes"


def test_one_id_may_be_spelled_in_two_ways():
    sets = (Labels({0: ONE}, [name]) for name in ("Storage tank", "storage-tank"))
    assert evaluate(*sets).ap_per_class == {"storage-tank": 1}


def test_a_class_that_the_targets_do_not_list_warns():
    predicted = {0: boxes(ONE.xyxy, [4], [0.5])}
    with pytest.warns(UserWarning, match="the targets do not list, such as 4"):
        evaluate(predicted, Labels({0: ONE}, ["car"]), metric_target="boxes")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        evaluate(predicted, {0: ONE}, metric_target="boxes")


def test_what_was_not_computed():
    with pytest.raises(NotComputedError, match="voc07"):
        _ = example("voc07").stats
    with pytest.raises(NotComputedError, match=r"\[0.5\]"):
        example("voc07").plot(iou_threshold=0.75)
    with pytest.raises(ValueError, match="'ship'"):
        example().plot(classes=["ship"])
    for threshold in (0.05, 1.5, np.nan):
        with pytest.raises(ValueError, match="iou_threshold"):
            example().verdicts(threshold)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_report_pickles_under_a_public_path(protocol):
    report = example(protocol)
    stored = pickle.dumps(report)
    texts = {text for _, text, _ in pickletools.genops(stored) if isinstance(text, str)}
    assert {text for text in texts if "geomkit" in text} == {"geomkit.metrics", "geomkit.options"}
    loaded = pickle.loads(stored)
    assert loaded == report
    assert (str(loaded), loaded.best_threshold()) == (str(report), report.best_threshold())


def test_a_report_keeps_nothing_of_the_callers():
    predicted, targets = label_sets(np.random.default_rng(1), "masks")
    report = evaluate(predicted, targets, metric_target="masks")
    before, masks = copy.deepcopy(report), [weakref.ref(one.mask) for one in predicted + targets]
    for values in [*(one.confidence for one in predicted), *report.verdicts().values()]:
        values[:] = 0
    del predicted, targets
    gc.collect()
    assert report == before
    assert all(mask() is None for mask in masks)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_numpy_may_be_set_to_raise(protocol):
    tiny = [boxes([[0, 0, 1e-170, 1e-170], [0, 0, 9, 9]], [0, 0], [1e-320, 1])]
    with np.errstate(all="raise"):
        report = evaluate(tiny, tiny, metric_target="boxes", protocol=protocol, iou_thresholds=0)
        assert report.best_threshold(0)[0] == 1


def test_the_tables_show_the_figures():
    report = example()
    table, lines = report.to_pandas(), str(report).splitlines()
    assert table.AP.to_dict() == report.ap_per_class
    means = table[["AP", "AP50", "AP75", "AR@1", "AR@10", "AR@100"]].mean()
    assert means.tolist() == pytest.approx(report.stats[[0, 1, 2, 6, 7, 8]])
    cells = {line.split()[0]: line.split()[2:] for line in lines[2:] if line}
    assert cells["all"] == [f"{value:.4f}" for value in means]
    assert cells["small"][0] == f"{report.stats[3]:.4f}"
    assert cells["large"] == ["-"] * 6
    assert cells["bus"][0] == f"{report.ap_per_class['bus']:.4f}"


def test_the_plot_shows_the_curves():
    report = example()
    figure = report.plot(iou_threshold=0.75, classes=["bus"], show=False)
    *grey, bus, mean = figure.axes[0].lines
    assert len(grey) == len(report.classes) - 1
    assert bus.get_ydata().mean() == pytest.approx(report.to_pandas().AP75["bus"])
    assert mean.get_ydata().mean() == pytest.approx(report.stats[2])
    pyplot.close(figure)


def test_class_names_stay_plain_text():
    names = [r"$\bad{$", "_hidden", "a\n\x1b[2J\u202eb" + "c" * 500, "tram"]
    report = example(names=names)
    assert list(report.ap_per_class) == names[:3]
    figure = report.plot(show=False)
    figure.canvas.draw()
    legend = [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    assert [text.split(maxsplit=1)[1] for text in legend[:2]] == names[:2]
    shown = [*legend, *report.to_pandas().index, *str(report).split("\n")]
    assert all(text.isprintable() for text in shown)
    assert len(str(report).splitlines()) == len(str(example()).splitlines())
    pyplot.close(figure)


def test_classes_that_share_a_name_stay_apart():
    report = example(names=["crane", "crane", "van", "tram"])
    assert list(report.ap_per_class) == ["crane (0)", "crane (1)", "van"]
    assert list(report.ap_per_class.values()) == list(example().ap_per_class.values())
    assert len(example(names=["crane", "crane", "crane (0)", "tram"]).ap_per_class) == 3


def test_pandas_and_matplotlib_are_optional(monkeypatch):
    report = example()
    for module, call in (("pandas", report.to_pandas), ("matplotlib.pyplot", report.plot)):
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(ImportError, match="pip install"):
            call()


def pile(count, **data):
    rng = np.random.default_rng(0)
    return [boxes([0, 0, 99, 99] + rng.random((count, 4)), [0] * count, rng.random(count), **data)]


UNCAPPED = {"metric_target": "boxes", "max_detection_thresholds": (1, 10, None)}


def test_a_pile_takes_little_more_memory_than_its_pairs():
    count = 1200
    evaluate(pile(9), pile(9), **UNCAPPED)  # imports what is loaded on first use
    targets = pile(count, iscrowd=np.arange(count) == 7)
    tracemalloc.start()
    try:
        report = evaluate(pile(count), targets, iou_thresholds=0.5, **UNCAPPED)
        verdicts = report.verdicts()["verdict"].tolist()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (report.mAP, verdicts.count("hit"), verdicts.count("ignored")) == (1, count - 1, 1)
    assert peak < 64 * count**2


def test_too_many_pairs_are_refused():
    with pytest.raises(ValueError, match=r"50,000,000 pairs.*with_nms.*drop low scores.$"):
        evaluate(pile(7100), pile(7100))


@pytest.mark.parametrize("protocol", ["coco", "voc12"])
def test_a_pile_is_matched_as_by_a_naive_loop(protocol):
    """It has so many pairs that they are sorted and offered a part at a time."""
    flags = {"iscrowd": np.zeros(400, bool), "ignore": np.arange(400) % 9 == 0}
    (found,), (truth,) = pile(450), pile(400, **flags)
    truth.xyxy = truth.xyxy[:, [1, 0, 3, 2]]
    iou = gk.box_iou_pairs(found.xyxy, truth.xyxy)[-1].reshape(450, 400)
    free, expected = np.ones(400, bool), np.full(450, -1)
    for i in np.argsort(-found.confidence):
        j = np.argmax(iou[i] if protocol == "voc12" else free * (iou[i] + ~truth["ignore"]))
        if free[j] or (protocol == "voc12" and truth["ignore"][j]):
            free[j], expected[i] = False, j
    options = UNCAPPED if protocol == "coco" else {"protocol": protocol}
    rows = pd.DataFrame(evaluate([found], [truth], **options).verdicts())[:450]
    assert rows.target.where(rows.verdict != "duplicate", -1).tolist() == expected.tolist()


def test_images_stay_apart_where_image_times_class_passes_32_bits():
    one = boxes([[0, 0, 9, 9]], [2**30 - 1], [0.5])
    sets = [one, *[one[:0]] * 4], [*[one[:0]] * 4, one]
    assert MeanAveragePrecision().update(*sets).compute().map50 == 0
    assert evaluate([one] * 5, [one] * 5, metric_target="boxes").stats[6] == 1


def test_class_ids_may_be_objects_that_are_whole_numbers():
    plain = boxes([[0, 0, 9, 9], [20, 0, 29, 9]], [1, 2], [0.5, 0.6])
    mixed = gk.Detections(plain.xyxy, None, plain.confidence, np.array([1, 2.0], object))
    for score in (
        partial(evaluate, metric_target="boxes"),
        partial(gk.ConfusionMatrix.from_detections, classes=range(3)),
        lambda *sets: MeanAveragePrecision().update(*sets).compute(),
    ):
        assert score([mixed], [mixed]) == score([plain], [plain])


def coco_rows(*rows, ids=(1,)):
    """Each row is an image and the left edge of a square."""
    annotations = [
        {"id": k + 1, "image_id": image, "category_id": 1, "bbox": [x, 0, 8, 8], "score": 0.5}
        | {"area": 64, "iscrowd": 0, "segmentation": [[x, 0, x + 8, 0, x + 8, 8, x, 8]]}
        for k, (image, x) in enumerate(rows)
    ]
    images = [{"id": key, "width": 40, "height": 10} for key in ids]
    return {"images": images, "categories": [{"id": 1, "name": "car"}], "annotations": annotations}


def test_tied_scores_on_text_ids_rank_as_in_pycocotools():
    files = [coco_rows(("9", 0), *rows, ids=["9", "10"]) for rows in ([("10", 0)], [])]
    theirs = [COCO(), COCO()]
    for loaded, file in zip(theirs, files, strict=True):
        loaded.dataset = copy.deepcopy(file)
        loaded.createIndex()
    report = evaluate(*map(read_coco, files), metric_target="boxes")
    assert report.stats == pytest.approx(coco_stats(*theirs[::-1], "bbox")[0], abs=1e-9)
    assert (report.mAP, report.error_costs()["background"]) == (0.5, 0.5)
