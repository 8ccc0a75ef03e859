"""COCO as other tools export it, and our copies as other tools load them."""

import json
import pickle

import numpy as np
import pytest
import shapely
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import geomkit as gk
from geomkit.labels import (
    Labels,
    read_coco,
    read_dota,
    read_voc,
    read_yolo,
    write_coco,
    write_dota,
    write_yolo,
)
from tests.support.label_files import TRIANGLE, instances, refuses, same, tags, tree, voc, warns

RLE = {"size": [10, 12], "counts": [0, 30, 90]}
DIAMOND = [4, 0, 8, 3, 4, 6, 0, 3]


def result(**fields):
    return {"image_id": 7, "category_id": 3, "bbox": [5, 5, 4, 4], "score": 0.5} | fields


def copied(labels, folder, **options):
    write_coco(labels, folder / "copy.json", overwrite=True, **options)
    return json.loads((folder / "copy.json").read_bytes().decode("ascii"))


def saved(content, folder):
    return tree(folder, {"a.json": json.dumps(content, ensure_ascii=False)}) / "a.json"


def class_ids(labels):
    return [each for image in labels.values() for each in image.class_id.tolist()]


def by_pycocotools(truth, results, kind="bbox"):
    truth = COCO(str(truth))
    run = COCOeval(truth, truth.loadRes(str(results)), kind)
    run.evaluate(), run.accumulate(), run.summarize()
    return run.stats[0]


# Reading


@pytest.mark.parametrize(("crowds", "flags"), [(None, [0, 1]), (True, [1, 1]), (False, [0, 0])])
def test_cvats_brush_masks_are_objects(tmp_path, crowds, flags):
    crowd = {"iscrowd": 1, "segmentation": RLE}
    dataset = instances(crowd | {"attributes": {"occluded": False}}, crowd)
    for source in (dataset, saved(dataset, tmp_path)):
        labels = read_coco(source, crowds=crowds)
        assert labels[7]["iscrowd"].tolist() == flags
    assert write_yolo(labels, tmp_path / "out", task="segment").written == flags.count(0)
    assert [row["iscrowd"] for row in copied(labels, tmp_path)["annotations"]] == flags


def test_a_box_among_outlines_is_written_as_a_segment(tmp_path):
    labels = read_coco(instances({}, {"bbox": [3, 0, 3, 5], "segmentation": []}))
    write_yolo(labels, tmp_path, task="segment")
    ring = (tmp_path / "a.txt").read_text().splitlines()[1]
    assert ring == "0 0.25 0.0 0.5 0.0 0.5 0.5 0.25 0.5"


def test_poly_beside_a_box_gives_the_corners():
    image = read_coco([result(poly=DIAMOND), result(poly="another tool's")])[7]
    assert image["xyxyxyxy"].reshape(-1, 8).tolist() == [DIAMOND, [5, 5, 9, 5, 9, 9, 5, 9]]
    assert image.xyxy[0].tolist() == [0, 0, 8, 6] and image["area"].tolist() == [24, 16]


def test_outlines_are_scored_as_corners():
    kite, house = [1, 0, 9, 2, 7, 5, 0, 3], [0, 4, 4, 0, 8, 4, 8, 9, 0, 9]
    truth = read_coco(instances(*({"segmentation": [r]} for r in (kite, kite + kite[:2], house))))
    around = shapely.Polygon(np.reshape(house, (-1, 2))).minimum_rotated_rectangle
    corners = np.reshape([kite, kite, np.ravel(around.exterior.coords[:4])], (-1, 4, 2))
    found = gk.Detections.from_oriented_boxes(corners, confidence=[1] * 3, class_id=[3] * 3)
    report = gk.metrics.evaluate({7: found}, truth, metric_target="obb", iou_thresholds=[0.999])
    assert report.mAP == pytest.approx(1)


def test_our_copy_of_dota_is_scored_as_the_original(tmp_path):
    bars = "0 1 1 0 10 9 9 10", "9 0 10 1 1 10 0 9"
    tree(tmp_path, {"truth/P1.txt": f"{bars[0]} ship", "found/Task1_ship.txt": f"P1 1 {bars[1]}"})
    copy = read_coco(copied(read_dota(tmp_path / "truth", classes=["ship"]), tmp_path))
    assert gk.metrics.evaluate(read_dota(tmp_path / "found", like=copy), copy).mAP == 0
    write_dota(copy, tmp_path / "back")
    assert same(read_dota(tmp_path / "back"), read_dota(tmp_path / "truth"))


def test_a_box_of_five_numbers_is_refused_with_the_way():
    with refuses("results[0]", "[5, 5, 4, 4, 0.5]", "angle", "cxcywhr_to_xyxyxyxy"):
        read_coco([result(bbox=[5, 5, 4, 4, 0.5])])


def test_a_size_that_differs_from_the_files_is_refused():
    labels = read_coco(instances({}))
    assert same(Labels(labels, labels.classes, resolution_wh=(12, 10)), labels)
    with refuses("(24, 20) for 7", "(12, 10)"):
        Labels(labels, labels.classes, resolution_wh=(24, 20))


@pytest.mark.parametrize("dump", [json.dumps, lambda own: "\ufeff" + json.dumps(own, indent=1)])
def test_pythons_nan_in_another_field_is_no_fault(tmp_path, dump):
    tree(tmp_path, {"a.json": dump(instances({"depth": np.nan})).replace("\n", "\r\n\r\n")})
    assert same(read_coco(tmp_path / "a.json"), read_coco(instances({})))


def test_results_may_hold_numpy_values_and_bytes(tmp_path):
    row = result(score=np.float32(0.5), bbox=np.array([5, 5, 4, 4]), track=np.int64(2))
    labels = read_coco([row | {"segmentation": {"size": (10, 12), "counts": b"0n0j2"}}])
    plain = result(track=2, segmentation={"size": [10, 12], "counts": "0n0j2"})
    assert copied(labels, tmp_path) == [plain]


# Class ids


@pytest.fixture
def pets(tmp_path):
    folder = tree(tmp_path / "pets", {"7.txt": "0 .5 .5 .2 .2"})
    return read_yolo(folder, task="detect", classes=["cat", "dog", "fox"], resolution_wh=(12, 10))


@pytest.mark.parametrize(("given", "meant"), [([3, 1], [2, 0]), ([0, 2], [0, 2])])
def test_ultralytics_ids_count_from_where_they_show(tmp_path, pets, given, meant):
    found = read_coco([result(category_id=k) for k in given], like=pets)
    assert class_ids(found) == meant
    assert [row["category_id"] for row in copied(found, tmp_path)] == meant


def test_ids_that_leave_it_open_are_not_written(tmp_path, pets):
    rows = [result(category_id=1), result(category_id=2)]
    for found in (
        read_coco(rows, like=pets),
        pickle.loads(pickle.dumps(read_coco(rows, like=pets))),
    ):
        with refuses("from 0 or from 1", "`classes`"):
            write_yolo(found.map(lambda image: image), tmp_path / "out", task="detect")
    found = read_coco(rows, like=pets, classes=dict(enumerate(pets.classes.values(), 1)))
    assert [row["category_id"] for row in copied(found, tmp_path)] == [0, 1]
    with refuses("class 3 is not among"):
        read_coco([result(category_id=0), result(category_id=3)], like=pets)


def test_roboflows_parent_is_no_class_but_stays_in_a_copy(tmp_path):
    categories = [
        {"id": 0, "name": "pets", "supercategory": "none"},
        *({"id": k, "name": n, "supercategory": "pets"} for k, n in [(1, "cat"), (2, "pets")]),
    ]
    labels = read_coco(instances({"category_id": 1}, categories=categories))
    assert labels.classes == {1: "cat", 2: "pets"}
    write_yolo(labels, tmp_path / "out", task="detect")
    assert (tmp_path / "out/a.txt").read_text().startswith("0 ")
    assert copied(labels, tmp_path)["categories"] == categories
    assert 0 in read_coco(instances({"category_id": 0}, categories=categories)).classes


def test_a_parent_shows_by_repeating_a_name():
    categories = [{"id": 0, "name": "ship"}, {"id": 1, "name": "ship"}]
    assert read_coco(instances({"category_id": 1}, categories=categories)).classes == {1: "ship"}


def test_ids_that_a_reader_made_up_are_not_written(tmp_path):
    box = tags("bndbox", xmin=1, ymin=2, xmax=9, ymax=5)
    folder = tree(
        tmp_path / "in", {"a.xml": voc(f"<name>dog</name>{box}", f"<name>cat</name>{box}")}
    )
    labels = read_voc(folder)
    for own in (labels, Labels(labels, labels.classes), labels.map(lambda image: image[:1])):
        with refuses("same `classes`", "'cat', 'dog'"):
            write_coco(own, tmp_path / "a.json")
    assert write_dota(labels, tmp_path / "dota").written == 2
    rows = copied(read_voc(folder, classes=["dog", "fox", "cat"]), tmp_path)["annotations"]
    assert [row["category_id"] for row in rows] == [0, 2]


# Images in folders


def nested(*names):
    keys = [name.removesuffix(".jpg") for name in names]
    images = dict.fromkeys(keys, gk.Detections.empty())
    return Labels(images, ["cat"], file_names=dict(zip(keys, names, strict=True)))


def with_rows(labels):
    return [key for key, image in labels.items() if len(image)]


@pytest.mark.parametrize("name", ["day_a", "day/a", "val_day_a", "a"])
def test_predictions_find_a_nested_image(tmp_path, name):
    like = nested("val/day/a.jpg", "val/night/b.jpg")
    listed = read_coco([result(image_id=name, category_id=0)], like=like)
    found = read_yolo(tree(tmp_path, {f"{name}.txt": "0 .5 .5 1 1"}), task="detect", like=like)
    assert with_rows(listed) == with_rows(found) == ["val/day/a"]


@pytest.mark.parametrize("other", ["night/a.jpg", "a.jpg"])
@pytest.mark.parametrize("fields", [{}, {"file_name": "a.jpg"}])
def test_a_stem_that_two_images_have_is_refused(tmp_path, other, fields):
    like = nested("day/a.jpg", other)
    with refuses("results[0]", "could be 'day/a' or"):
        read_coco([result(image_id="a", category_id=0, **fields)], like=like)
    box = gk.Detections.from_arrays([[0, 0, 5, 5]], class_id=[0], confidence=[1])
    for key in like:  # our own results say which
        assert with_rows(read_coco(copied({key: box}, tmp_path), like=like)) == [key]


def test_a_flattened_name_that_two_images_have_is_refused(tmp_path):
    tree(tmp_path, {"day_a.txt": "0 .5 .5 1 1"})
    with refuses("day_a.txt line 1", "could be 'day/a' or 'day_a'"):
        read_yolo(tmp_path, task="detect", like=nested("day/a.jpg", "day_a.jpg"))


# Writing


@pytest.mark.parametrize("lends", [True, False])
def test_pycocotools_loads_labels_and_results_that_had_no_ids(tmp_path, lends):
    names = ["000042", "dock", "2024.01.02_cam"]
    files = {f"truth/{name}.txt": f"0 .5 .5 .{k + 2} .4" for k, name in enumerate(names)}
    tree(tmp_path, files | {"found/dock.txt": "0 .5 .5 .3 .4 .9"})
    options = {"task": "detect", "resolution_wh": (100, 50), "classes": ["ship"]}
    truth = read_yolo(tmp_path / "truth", **options)
    write_coco(truth, tmp_path / "truth.json")
    write_coco(
        read_yolo(tmp_path / "found", like=truth if lends else None, **options),
        tmp_path / "found.json",
    )
    loaded = COCO(str(tmp_path / "truth.json"))
    assert [len(loaded.getAnnIds(imgIds=key)) for key in loaded.imgs] == [1, 1, 1]
    assert {own["file_name"] for own in loaded.imgs.values()} == {f"{n}.jpg" for n in names}
    assert 42 in loaded.imgs and all(0 <= key < 2**53 for key in loaded.imgs)
    assert by_pycocotools(tmp_path / "truth.json", tmp_path / "found.json") == pytest.approx(
        34 / 101
    )
    assert with_rows(read_coco(tmp_path / "found.json", like=truth)) == ["dock"]


def rich():
    extra = {"keypoints": [6, 6, 2], "num_keypoints": 1, "track_id": 0, "note": "é", "ignore": 0}
    turned = {"segmentation": [], "attributes": {"occluded": True, "rotation": 30.0}}
    return instances(
        extra | {"id": 90, "image_id": "7"},
        turned | {"id": 0, "image_id": "7"},
        images=[{"id": "7", "width": 12, "height": 10, "license": 2}, {"id": "b"}],
        categories=[{"id": 3, "name": "grúa", "supercategory": "x", "keypoints": ["hook"]}],
        licenses=[{"id": 2, "name": "CC BY"}],
        info={"year": 2020},
        videos=[],
    )


@pytest.mark.parametrize("score", [{}, {"score": 0.5}])
def test_coco_to_coco_keeps_everything(tmp_path, score):
    dataset = rich()
    dataset["annotations"] = [row | score for row in dataset["annotations"]]
    for labels in (read_coco(dataset), read_coco(saved(dataset, tmp_path))):
        for own in (labels, pickle.loads(pickle.dumps(labels)), Labels(labels, labels.classes)):
            assert copied(own, tmp_path) == dataset
    assert write_coco(labels, tmp_path / "b.json").dropped == {}


@pytest.mark.parametrize(
    "extra", [{}, {"keypoints": [1, 2, 2]}, {"file_name": "a.jpg", "iscrowd": 1}]
)
def test_results_keep_their_fields(tmp_path, extra):
    rows = [result(), result(**extra)]
    labels = read_coco(saved(rows, tmp_path))
    assert copied(labels, tmp_path) == rows and not write_coco(labels, tmp_path / "b.json").dropped


def test_labels_that_are_mapped_to_predictions_are_written_as_results(tmp_path):
    found = gk.Detections.from_arrays([[5, 5, 9, 9]], class_id=[3], confidence=[0.5])
    assert copied(read_coco(instances({})).map(lambda _: found), tmp_path) == [result()]


def test_a_new_geometry_is_not_turned_again(tmp_path):
    labels = read_coco(rich())
    back = read_coco(copied(labels, tmp_path, target="obb"))
    assert back[7].xyxy[1] == pytest.approx(labels[7].xyxy[1])
    assert "poly" not in copied(read_coco([result(poly=DIAMOND)]), tmp_path, target="boxes")[0]


def test_annotation_ids_that_repeat_are_renumbered(tmp_path):
    rows = copied(read_coco(instances({"id": 4}, {"id": 4})), tmp_path)["annotations"]
    assert [row["id"] for row in rows] == [1, 2]


def test_difficult_objects_come_back(tmp_path):
    lines = "0 0 4 0 4 4 0 4 ship 0\n5 5 9 5 9 9 5 9 ship 1"
    truth = read_dota(tree(tmp_path / "in", {"7.txt": lines}), classes=["ship"])
    copy = read_coco(copied(truth, tmp_path))
    assert copy[7]["difficult"].tolist() == copy[7]["ignore"].tolist() == [False, True]
    found = {7: gk.Detections.from_arrays([[0, 0, 4, 4]], class_id=[0], confidence=[1])}
    assert gk.metrics.evaluate(found, copy).mAP == pytest.approx(1)


def test_the_report_counts_the_fields_that_a_format_cannot_hold(tmp_path):
    data = {"difficult": np.array([1, 0]), "ignore": np.array([1, 1]), "speed": [3, 4]}
    image = gk.Detections.from_arrays(
        [[0, 0, 4, 4]] * 2, class_id=[0, 0], tracker_id=[0, 1], data=data
    )
    labels, lost = Labels({"a": image}, resolution_wh=(8, 8)), {"speed": 2, "tracker_id": 2}
    assert write_coco(labels, tmp_path / "a.json").dropped == lost
    assert write_dota(labels, tmp_path / "dota").dropped == lost
    report = pickle.loads(pickle.dumps(write_yolo(labels, tmp_path / "yolo", task="detect")))
    assert report.dropped == lost | {"difficult": 1, "ignore": 1}
    assert "Field dropped, 'tracker_id': 2 rows had it." in str(report)

    labels = read_coco(rich())
    lost = dict.fromkeys(["attributes", "keypoints", "note", "num_keypoints", "track_id"], 1)
    assert write_dota(labels, tmp_path / "rich").dropped == lost
    assert write_coco(labels.map(lambda image: image), tmp_path / "b.json").dropped == lost
    assert json.loads((tmp_path / "b.json").read_bytes())["licenses"] == rich()["licenses"]


def test_a_writers_error_names_the_file_and_row_and_can_be_skipped(tmp_path):
    path = saved(instances(*[{"score": 0.5}] * 5000, {"score": 80}, {"score": 1}), tmp_path)
    with refuses("a.json annotations[5000] (id 5005): the score is 80", 'on_error="skip"'):
        write_yolo(read_coco(path), tmp_path / "out", task="detect")
    assert not (tmp_path / "out").exists()
    with warns("1 rows could not be written", "annotations[5000]"):
        report = write_yolo(read_coco(path, on_error="skip"), tmp_path / "out", task="detect")
    assert report.left_out == [(7, 5000, "error")]
    assert len((tmp_path / "out/a.txt").read_text().splitlines()) == report.written == 5001
    with refuses("No row could be written", "the score is 80"):
        write_dota(read_coco(instances({"score": 80}), on_error="skip"), tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_an_image_too_large_for_masks_is_named_by_its_row(tmp_path):
    images = [{"id": 7, "width": 12, "height": 10}, {"id": 8, "width": 10**5, "height": 10**5}]
    dataset = instances({"image_id": 8, "segmentation": [TRIANGLE]}, {}, images=images)
    with refuses("annotations[0] (id 5): masks need"):
        write_coco(read_coco(dataset), tmp_path / "a.json", target="masks")


# Tiles


def on_tiles(rows, **options):
    each = {
        name: gk.Detections.from_arrays([box], class_id=[0], confidence=[0.9 - k / 10])
        for k, (name, box) in enumerate(rows.items())
    }
    return Labels(each, ["ship"], **options)


def test_tiles_are_joined_into_their_scenes():
    rows = {
        "P_1__100__0___0": [30, 10, 100, 20],
        "P2__100__0___80": [1, 2, 3, 4],
        "P_1__100__80___0": [0, 10, 70, 20],
        "small": [5, 5, 6, 6],
    }
    scenes = on_tiles(rows).merge_tiles()
    boxes = {key: image.xyxy.tolist() for key, image in scenes.items()}
    assert boxes == {"small": [[5, 5, 6, 6]], "P_1": [[30, 10, 150, 20]], "P2": [[1, 82, 3, 84]]}
    assert scenes.classes == {0: "ship"}


def test_a_scale_in_the_name_is_undone():
    rows = {"P__0.5__40___0": [10, 10, 20, 15], "P__1__80___0": [20, 20, 40, 30]}
    scenes = on_tiles(rows, resolution_wh=(100, 100)).merge_tiles()
    assert scenes["P"].xyxy.tolist() == [[100, 20, 120, 30]]
    with refuses("'P__0.5__40___0'", "resolution_wh"):
        on_tiles(rows).merge_tiles()


def test_results_on_tiles_are_read_like_their_scenes(tmp_path):
    truth = read_coco(instances({"bbox": [5, 5, 4, 4]}))
    mask = {
        "size": [20, 20],
        "counts": gk.mask_to_rle(gk.xyxy_to_mask(np.array([[1, 3, 4, 6]]), (20, 20))[0]),
    }
    row = {"image_id": "a__20__4___2", "category_id": 3, "score": 1, "segmentation": mask}
    listed = read_coco([row], like=truth)
    lines = read_dota(tree(tmp_path, {"Task2_grúa.txt": "a__20__4___2 1 1 3 5 7"}), like=truth)
    for tiles in (listed, lines):
        scenes = tiles.merge_tiles()
        assert scenes.resolution_wh == truth.resolution_wh and list(scenes) == [7]
        assert scenes[7].xyxy.tolist() == [[5, 5, 9, 9]] and scenes[7].area.tolist() == [16]
        assert gk.metrics.evaluate(scenes, truth, metric_target="boxes").mAP == pytest.approx(1)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (on_tiles({"P1": [0, 0, 5, 5]}), "No image is named as a tile"),
        (on_tiles(dict.fromkeys(["P", "P__64__0___0"], (0, 0, 5, 5))), "and so have its tiles"),
        (on_tiles({"P__64__0___0": [0, 0, 5, 5], "P__64__9___0": [90, 0, 95, 5]}), "P__64__9___0"),
        (read_coco(instances({})), "has no score"),
    ],
)
def test_what_cannot_be_merged_is_refused(labels, cause):
    with refuses(cause):
        labels.merge_tiles()
