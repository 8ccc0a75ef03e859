"""`Labels` and its readers, on clean files and on those that people really have."""

import copy
import json
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.cocoeval import COCOeval
from pycocotools.mask import toBbox

import geomkit as gk
from geomkit.labels import Labels, read_coco, read_yolo
from tests.support.label_files import (
    TRIANGLE,
    boxes,
    instances,
    ious_with_lookups,
    refuses,
    same,
    scored,
    sparse_file,
)
from tests.support.public_data import data_file

# By hand


def test_labels_give_the_callers_fields_back():
    image = boxes(2, 0, tracker_id=[8, 9], mask=np.ones((2, 3, 5)), data={"note": ["a", "b"]})
    image.metadata["camera"] = 3
    labels = Labels({("day", 1): image, 0: gk.Detections.empty()}, {2: "ship", 0: "car"})
    assert list(labels) == [("day", 1), 0] and 0 in labels and "0" not in labels
    assert labels["day", 1] == image and labels["day", 1].mask is image.mask
    assert list(labels.classes.items()) == [(0, "car"), (2, "ship")]
    assert labels.resolution_wh == {("day", 1): (5, 3)} and labels.file_names == {}
    assert same(pickle.loads(pickle.dumps(labels)), labels)


def test_labels_are_read_only():
    image = boxes(0)
    labels = Labels({"a": image}, ["car"])
    labels["a"]["note"], labels.classes[1], image.class_id = ["x"], "van", None
    assert labels["a"] == boxes(0) and labels.classes == {0: "car"}
    with pytest.raises(TypeError):
        labels["b"] = image
    with pytest.raises(KeyError):
        labels["b"]


def test_classes_default_to_the_names_in_data():
    labels = Labels({"a": boxes(5, data={"class_name": ["ship"]}), "b": boxes(2, 5)})
    assert labels.classes == {2: "2", 5: "ship"}


@pytest.mark.parametrize(
    ("mapping", "classes", "kind", "message"),
    [
        ([boxes(0)], None, TypeError, "dict(enumerate"),
        ({"a": [[0, 0, 1, 1]]}, None, TypeError, "mapping['a']"),
        ({"a": boxes(0), "b": boxes(0, 3)}, ["car"], ValueError, "['b']` row 1 has class 3"),
        ({"a": gk.Detections(np.ones((1, 4)))}, None, ValueError, "['a'].class_id` is None"),
        ({"a": boxes(0, confidence=[np.nan])}, None, ValueError, "['a'].confidence` row 0"),
        ({"a": boxes(0, data={"area": [-1]})}, None, ValueError, "['area']` row 0"),
        ({"a": boxes(0)}, "car", TypeError, "`classes`"),
        ({"a": boxes(0)}, {"car": 0}, TypeError, "`classes` maps 'car' to 0"),
    ],
)
def test_labels_refuse(mapping, classes, kind, message):
    with refuses(message, kind=kind):
        Labels(mapping, classes)


def test_labels_take_sizes_and_file_names():
    mapping = {"a": boxes(0), "b": boxes(0, mask=np.ones((1, 3, 5)))}
    labels = Labels(
        mapping, resolution_wh={"a": (8, 6), "z": (1, 1)}, file_names={"b": Path("b.jpg")}
    )
    for each in (labels, pickle.loads(pickle.dumps(labels))):
        assert each.resolution_wh == {"a": (8, 6), "b": (5, 3)}
        assert each.file_names == {"b": "b.jpg"} and each.skipped == []
    assert Labels(mapping, resolution_wh=(5, 3)).resolution_wh == dict.fromkeys("ab", (5, 3))
    with refuses("`resolution_wh` is (3, 5) for 'b', but its masks are (5, 3)"):
        Labels(mapping, resolution_wh=(3, 5))
    with refuses("`file_names` has keys such as 0"):
        Labels(mapping, file_names={0: "a.jpg"})
    with refuses("`file_names` must be a dict", kind=TypeError):
        Labels(mapping, file_names=["a.jpg", "b.jpg"])


def test_map_keeps_all_but_the_rows():
    labels = read_coco(instances({}, {"iscrowd": 1}))
    for kept in (labels.map(lambda image: image[:1]), labels.map(lambda _: gk.Detections.empty())):
        assert (kept.classes, kept.file_names) == ({3: "grúa"}, {7: "a.jpg"})
        assert kept.resolution_wh == {7: (12, 10)}
    assert labels.map(lambda image: image[image["iscrowd"] == 0]) == read_coco(instances({}))
    assert labels.map(lambda _: boxes(3, mask=np.ones((1, 3, 5)))).resolution_wh == {7: (5, 3)}
    assert Labels({"a": boxes(0)}).map(lambda _: boxes(4)).classes == {0: "0", 4: "4"}
    with refuses("`function` returns class 4"):
        labels.map(lambda _: boxes(4))
    with refuses("`labels.map(function)[7]` is of type NoneType", kind=TypeError):
        labels.map(lambda _: None)
    with refuses("`function`", kind=TypeError):
        labels.map(None)


def test_map_keeps_coordinates_normalised_until_they_are_scaled(folder):
    labels = read_yolo(folder(a="0 .5 .5 .2 .2 .9"), task="detect")
    in_pixels = labels.map(lambda image: replace(image, xyxy=image.xyxy * 100))
    with refuses("in pixels"):
        gk.metrics.evaluate(in_pixels, labels.map(lambda image: image), metric_target="boxes")
    assert gk.metrics.evaluate(in_pixels, in_pixels, metric_target="boxes").stats[3] > 0.99


# COCO


@pytest.mark.parametrize(
    "dataset",
    [
        instances({}, {"segmentation": TRIANGLE}),
        instances({}, {"image_id": "7", "category_id": "3", "id": "6"}),
        instances(
            {}, {"image_id": 7.0, "category_id": np.int64(3), "bbox": np.array([5, 5, 4, 4])}
        ),
        instances({}, {}, images=[{"id": "7", "width": "12", "height": 10.0}]),
        instances({}, {}, categories=[{"id": "3", "name": " gru\u0301a "}]),
        instances({"id": 5}, {"id": 5}),
        instances({"id": ...}, {"iscrowd": ...}),
        instances({"iscrowd": False}, {"iscrowd": "0"}),
        instances({"iscrowd": 0.0}, {"iscrowd": ""}),
        instances({"iscrowd": None}, {"iscrowd": "false"}),
        instances({"bbox": ["5", "5.0", 4, 4]}, {"area": "8"}),
        instances({"bbox": ...}, {"bbox": []}),
    ],
)
def test_coco_traits_read_as_the_clean_file(dataset):
    before = copy.deepcopy(dataset)
    labels = read_coco(dataset)
    assert same(labels, read_coco(instances({}, {}))) and repr(dataset) == repr(before)
    assert labels[7].xyxy.tolist() == [[5, 5, 9, 9]] * 2 and labels[7]["area"].tolist() == [8, 8]
    assert labels.resolution_wh == {7: (12, 10)}


def test_coco_keeps_crowds_and_boxes_without_area():
    rows = [{"iscrowd": flag, "bbox": [0, 0, 0, 0]} for flag in (1.0, True, "1", "true")]
    [image] = read_coco(instances(*rows)).values()
    assert image["iscrowd"].tolist() == [1] * 4 and not image.xyxy.any()


def test_coco_keys_rise_and_text_stays_text():
    listed = [{"id": key} for key in ("b", 10, "007", "9", 2**70)]
    assert list(read_coco({"images": listed})) == [9, 10, 2**70, "007", "b"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_coco_files_are_read_in_any_locale(tmp_path, encoding):
    text = json.dumps(instances({}), ensure_ascii=False, indent=1)
    (tmp_path / "a.json").write_text(text, encoding, newline="\r\n")
    code = "import geomkit.labels as g; print(ascii(g.read_coco('a.json').classes))"
    plain = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=plain)
    assert printed.decode().strip() == ascii({3: "grúa"})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image_id": 8}, "image 8 is not among"),
        ({"image_id": ...}, '"image_id" is missing'),
        ({"image_id": [7]}, '"image_id" is [7]'),
        ({"category_id": 4}, "class 4 is not among"),
        ({"category_id": 3.5}, '"category_id" is 3.5'),
        ({"category_id": 2**64}, '"category_id"'),
        ({"bbox": [1, 2, 3]}, '"bbox" is [1, 2, 3]'),
        ({"bbox": [1, 2, 3, 4, 0.5]}, '"bbox"'),
        ({"bbox": "1234"}, '"bbox"'),
        ({"bbox": [1, 2, None, 4]}, '"bbox"'),
        ({"bbox": [1, 2, 10**400, 4]}, '"bbox"'),
        ({"bbox": [1, 2, -3, 4]}, "negative"),
        ({"bbox": ..., "segmentation": []}, "a box or a segmentation"),
        ({"area": float("nan")}, '"area" is nan'),
        ({"area": -1}, "negative"),
        ({"iscrowd": "perhaps"}, '"iscrowd"'),
        ({"iscrowd": 0.5}, '"iscrowd"'),
    ],
)
def test_coco_errors_name_the_file_annotation_and_cause(tmp_path, change, cause):
    (tmp_path / "a.json").write_text(json.dumps(instances({}, {}, change, {}, change)))
    with refuses("a.json annotations[2] (id 7): ", cause):
        read_coco(tmp_path / "a.json")[7]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is not JSON"),
        ('{"images": [', "line 1"),
        ("[" * 200_000, "nests too deeply"),
        ("7", "is not COCO"),
        ('{"shapes": []}', "is not COCO"),
        ('{"annotations": {}}', "must be a list"),
        ("[[7, 1, 1, 4, 4, 0.9, 3]]", "results[0]: it is [7, 1,"),
        ('{"images": [{"id": 1}, {"id": "1"}]}', "images[1] (id '1'): an earlier one"),
        ('{"images": [{"id": 1, "width": 2.5}]}', '"width" is 2.5'),
        ('{"images": [], "categories": [{"id": 1}, {"id": 1}]}', "categories[1]"),
    ],
    ids=range(10),
)
def test_coco_refuses_other_files(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    with refuses("a.json", cause):
        read_coco(str(tmp_path / "a.json"))


def test_coco_refuses_what_is_no_file_or_too_large(tmp_path):
    with refuses("not a regular file"):
        read_coco(tmp_path)
    with refuses("`source`", kind=TypeError):
        read_coco(7)
    sparse_file(tmp_path / "a.json", 2**32 + 1)
    with refuses("a.json has 4,294,967,297 bytes"):
        read_coco(tmp_path / "a.json")


def test_coco_results_must_fit_like():
    truth, result = read_coco(instances()), instances({"score": 0.5})["annotations"][0]
    assert same(read_coco([], like=truth), truth)
    with refuses("results[1]", "image 'x9' is not among"):
        read_coco([result, result | {"image_id": "x9"}], like=truth)
    with refuses("results[0]", "class 0 is not among those of `like`"):
        read_coco([result | {"category_id": 0}], like=truth)
    with refuses("results[1]", '"score" is missing'):
        read_coco([result, result | {"score": None}], like=truth)
    with refuses("images[0]", "[10, 12], but [12, 10]"):
        read_coco(instances(images=[{"id": 7, "width": 10, "height": 12}]), like=truth)
    renumbered = instances({"category_id": 0}, categories=[{"id": 0, "name": "grúa"}])
    assert same(read_coco(renumbered, like=truth), read_coco(instances({})))


@pytest.mark.parametrize("name", ["instances", "bbox_results", "segm_results"])
def test_coco_sample_equals_pycocotools(coco, name):
    truth = read_coco(data_file("coco_val2014_100/instances.json"))
    path = data_file(f"coco_val2014_100/{name}.json")
    labels = pickle.loads(pickle.dumps(read_coco(path, like=truth)))
    expected = coco if name == "instances" else coco.loadRes(str(path))
    assert list(labels) == sorted(coco.imgs)
    assert labels.classes == {key: category["name"] for key, category in coco.cats.items()}
    assert labels.file_names == {key: image["file_name"] for key, image in coco.imgs.items()}
    for key in list(labels)[::4]:
        image, rows = labels[key], expected.imgToAnns[key]
        xywh = np.reshape([row["bbox"] for row in rows], (-1, 4))
        assert gk.xyxy_to_xywh(image.xyxy) == pytest.approx(xywh)
        assert image.class_id.tolist() == [row["category_id"] for row in rows]
        for field in ("area", "iscrowd"):
            assert image[field].tolist() == [row[field] for row in rows]
        if name != "instances":
            assert image.confidence.tolist() == [row["score"] for row in rows]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 130) | st.floats() | st.text("07a", max_size=4),
    lambda inner: (
        st.lists(inner, max_size=6)
        | st.fixed_dictionaries({"size": inner | st.just([10, 12]), "counts": inner})
    ),
)


@pytest.mark.parametrize("field", instances({"score": 1})["annotations"][0])
@given(JSON)
def test_any_json_value_is_read_or_refused_by_annotation(field, value):
    try:
        assert len(read_coco(instances({"score": 1}, {"score": 1, field: value}))[7]) == 2
    except ValueError as error:
        assert "annotations[1]" in str(error)


# Segmentations

LEFT_COLUMNS = {"size": [10, 12], "counts": [0, 30, 90]}


@pytest.mark.parametrize("name", ["instances", "segm_results"])
def test_coco_masks_equal_pycocotools(coco, name):
    path = data_file(f"coco_val2014_100/{name}.json")
    labels, expected = read_coco(path), coco if name == "instances" else coco.loadRes(str(path))
    for key, image in labels.items():
        rles = [expected.annToRLE(row) for row in expected.imgToAnns[key]]
        found = image.mask.to_coco_rle() if rles else []
        assert [rle["counts"] for rle in found] == [as_text(rle["counts"]) for rle in rles]


def as_text(counts):
    return counts if isinstance(counts, str) else counts.decode()


@pytest.mark.parametrize("target", ["boxes", "masks", "polygons"])
def test_a_set_is_scored_by_the_shapes_of_its_images(target):
    labels = read_coco(data_file("coco_val2014_100/instances.json"))
    images = dict(labels)
    expected = scored(images, target, images)
    for whole in (labels, Labels(images, labels.classes)):
        report = scored(whole, target, images)
        np.testing.assert_equal(report.stats, expected.stats)
        np.testing.assert_equal(report.verdicts(), expected.verdicts())
    assert expected.mAP == 1


def test_dense_masks_of_any_height_are_scored_whole():
    rng = np.random.default_rng(0)
    dense = {height: boxes(0, 0, mask=rng.random((2, height, 6)) < 0.2) for height in (7, 3, 5)}
    assert ious_with_lookups(Labels(dense), "masks") == [1] * 6


@pytest.mark.parametrize("empty", [[], [[]], None, ...])
def test_a_box_among_outlines_is_its_own_outline(empty):
    labels = read_coco(instances({}, {"segmentation": empty, "area": ...}))
    assert labels[7]["area"].tolist() == [8, 16]
    assert labels[7].area.tolist() == [8, 16] and labels[7].mask[1][5:9, 5:9].all()
    assert read_coco(instances({"segmentation": empty}))[7].mask is None
    for target in ("masks", "polygons"):
        assert ious_with_lookups(labels, target) == [1, 1]
        with refuses("annotations[0] (id 5): the segmentation is empty", "measure boxes"):
            scored(read_coco(instances({"segmentation": empty})), target)
    twice = read_coco(instances({"score": 1}, *[{"score": 1, "segmentation": empty}] * 2))
    assert len(twice[7][1:].with_nms(0.5)) == 1


def test_a_part_of_two_points_has_no_area():
    labels = read_coco(instances({}, {"segmentation": [[1, 1, 4, 4], [], TRIANGLE]}))
    assert (labels[7].mask[0] == labels[7].mask[1]).all() and labels[7].area.tolist() == [8, 8]


def test_an_absent_area_or_box_is_the_segmentations():
    absent = {"area": ..., "bbox": ...}
    labels = read_coco(instances(absent, absent | {"segmentation": LEFT_COLUMNS}, {"area": ...}))
    assert labels[7].xyxy.tolist() == [[5, 5, 9, 9], [0, 0, 3, 10], [5, 5, 9, 9]]
    assert labels[7]["area"].tolist() == [8, 30, 8]
    assert ious_with_lookups(labels, "masks") == [1, 1, 1]


def test_run_lengths_are_outlined_along_their_pixels():
    masks = np.random.default_rng(1).random((5, 10, 12)) < [[[p]] for p in (0, 0.1, 0.5, 0.9, 1)]
    masks[1, :, :4] = False
    rles = [{"size": [10, 12], "counts": gk.mask_to_rle(mask)} for mask in masks]
    labels = read_coco(instances(*({"segmentation": rle} for rle in rles), {}))
    assert (labels[7].mask[:5].to_dense() == masks).all()
    for outline, mask in zip(labels[7][gk.config.POLYGON_DATA_FIELD], masks, strict=False):
        assert (gk.polygon_to_mask(outline, (12, 10), rule="center") == mask).all()
    outlines = labels[7].to_geometry("polygons")
    verdicts = scored(labels, "polygons", {7: outlines[1:]}).verdicts()
    assert verdicts["iou"][verdicts["prediction"] >= 0].tolist() == [1] * 5
    assert outlines.area.tolist() == [*masks.sum(axis=(1, 2)), 8]


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [
        (LEFT_COLUMNS | {"size": [12, 10]}, "height first"),
        (LEFT_COLUMNS | {"counts": [0, 30]}, "covers 30 pixels"),
        (LEFT_COLUMNS | {"counts": "0 ~"}, "no RLE character"),
        (LEFT_COLUMNS | {"counts": None}, "counts"),
        ({"counts": [120]}, '{"size": [height, width]'),
        ([[1, 1, 9, 1, 9]], '"segmentation" is [[1.0, 1.0, 9.0, 1.0, 9.0]]'),
        ([[1, 1], [9, 1], [9, 9]], "a list of rings"),
        ([[[1, 1], [9, 1], [9, 9], [1, 9]]], "a list of rings"),
        ([[1, 1, 9, 1, 9, float("inf")]], "finite"),
        ("119199", "a list of rings"),
    ],
)
def test_a_damaged_segmentation_is_refused_only_when_it_is_needed(segmentation, cause):
    rows = [{"segmentation": each} for each in ([TRIANGLE], LEFT_COLUMNS, segmentation)]
    labels = read_coco(instances(*rows))
    assert scored(labels, "boxes").verdicts()["verdict"].tolist() == ["missed"] * 3
    for use in (lambda: labels[7], *(partial(scored, labels, t) for t in ("masks", "polygons"))):
        with refuses("annotations[2] (id 7): ", cause):
            use()


def test_outlines_and_fills_cost_what_their_runs_do():
    side = 20_000
    corners = {"size": [side, side], "counts": [0, 1, side * side - 2, 1]}
    square = [{"id": 7, "width": side, "height": side}]
    labels = read_coco(instances({"segmentation": corners}, images=square))
    speck = gk.Detections.from_polygons(
        [[[0, 0], [1, 0], [1, 1], [0, 1]]], class_id=list(labels.classes)[:1]
    )
    assert scored(labels, "polygons", {7: speck}).verdicts()["iou"][0] == 0.5
    strip = {"segmentation": [[0, 1, 10**6, 1, 10**6, 3, 0, 3]]}
    with refuses("runs", "the limit is"):
        read_coco(instances(*[strip] * 300, images=[{"id": 7, "width": 10**6, "height": 9}]))[7]


def test_results_alone_take_their_sizes_from_their_first_rle():
    rles = [LEFT_COLUMNS, LEFT_COLUMNS | {"size": [12, 10]}]
    results = instances(*({"segmentation": rle} for rle in rles))["annotations"]
    assert read_coco(results[:1]).resolution_wh == {7: (12, 10)}
    with refuses("results[1]", '"size" is [12, 10]'):
        read_coco(results)[7]


@pytest.mark.parametrize(
    ("target", "iou_type", "with_boxes"), [("masks", "segm", True), ("boxes", "bbox", False)]
)
def test_results_are_sized_as_pycocotools_sizes_them(coco, target, iou_type, with_boxes):
    results = json.loads(data_file("coco_val2014_100/segm_results.json").read_bytes())
    for row in results if with_boxes else ():
        row["bbox"], row["area"] = toBbox(row["segmentation"]).tolist(), 1
    truth = read_coco(data_file("coco_val2014_100/instances.json"))
    report = gk.metrics.evaluate(read_coco(results, like=truth), truth, metric_target=target)
    peer = COCOeval(copy.deepcopy(coco), coco.loadRes(results), iou_type)
    peer.evaluate(), peer.accumulate(), peer.summarize()
    assert report.stats == pytest.approx(peer.stats, abs=1e-9)
