"""Files as Ultralytics, Roboflow, CVAT and labelImg export them, and sets that must meet."""

import io
import json
import os
import re
import struct
import sys
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
import tifffile
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from shapely import affinity

import geomkit as gk
from geomkit.labels import Labels, read_coco, read_dota, read_voc, read_yolo
from tests.support.label_files import instances, picture, refuses, same, tags, tree, voc, warns
from tests.support.public_data import ROOT, oriented_labels

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

needs_links = pytest.mark.skipif(os.name == "nt", reason="needs links")

BOX = "0 .5 .5 .5 .5"


def result(**fields):
    return {"image_id": 7, "category_id": 3, "bbox": [5, 5, 4, 4], "score": 0.5} | fields


def categories(*names):
    return [{"id": class_id, "name": name} for class_id, name in enumerate(names)]


def images_with_rows(labels):
    return [key for key, image in labels.items() for _ in range(len(image))]


def class_ids(labels):
    return [each for image in labels.values() for each in image.class_id.tolist()]


# Classes that must find each other


@pytest.mark.parametrize("used", [0, 1])
@pytest.mark.parametrize("first_column", ["0", "cone"])
def test_a_name_finds_the_category_that_has_rows(tmp_path, used, first_column):
    truth = read_coco(instances({"category_id": used}, categories=categories("cone", "cone")))
    tree(tmp_path, {"a.txt": f"{first_column} {7 / 12} .7 {4 / 12} .4 .9"})
    found = read_yolo(tmp_path, task="detect", classes=["cone"], like=truth)
    assert class_ids(found) == [used]
    assert gk.metrics.evaluate(found, truth, metric_target="boxes").mAP == pytest.approx(1)


def test_namesakes_that_both_have_rows_need_their_ids(tmp_path):
    dataset = instances({"category_id": 0}, {"category_id": 1}, categories=categories("a", "a"))
    truth = read_coco(dataset)
    assert same(read_coco(dataset, like=truth), truth) and class_ids(truth) == [0, 1]
    for line, classes in [(BOX, ["a"]), ("a .5 .5 .5 .5", None)]:
        with refuses("a.txt line 1: the classes 0 and 1 of `like` are both named 'a'"):
            read_yolo(tree(tmp_path, {"a.txt": line}), task="detect", classes=classes, like=truth)


@pytest.mark.parametrize(
    ("theirs", "ours", "expected"),
    [
        (["plane", "storage-tank"], ["storage tank"], 1),
        (["plane", "storage-tank"], ["Storage_Tank"], 1),
        (["Storage-Tank", "storage tank"], ["storage tank"], 1),
        (["Storage-Tank", "storage_tank"], ["storage tank"], 2),  # which one?
        (["car", "plane"], ["Car", "car"], 2),  # the model tells the two apart
    ],
)
def test_names_match_across_case_and_separators(tmp_path, theirs, ours, expected):
    lines = "".join(f"1 1 9 1 9 5 1 5 {name} 0\n" for name in theirs)
    tree(tmp_path, {"truth/a.txt": lines, "found/a.txt": BOX})
    truth = read_dota(tmp_path / "truth")
    found = read_yolo(tmp_path / "found", task="detect", classes=ours, like=truth)
    assert class_ids(found) == [expected]


@pytest.mark.parametrize("names", [["cat", "dog"], None])
def test_classes_name_ids_that_count_from_one(tmp_path, names):
    tree(tmp_path, {"7.txt": f"{BOX}\n1 .2 .2 .2 .2"})
    truth = read_yolo(tmp_path, task="detect", classes=names)
    results = [result(category_id=2), result(category_id=1)]
    found = read_coco(results, classes=dict(enumerate(truth.classes.values(), 1)), like=truth)
    assert class_ids(found) == [1, 0] and found.classes == truth.classes


def test_the_advice_for_shifted_ids_works():
    like = read_coco(instances(categories=categories("cat", "dog")))
    results = [result(category_id=2), result(category_id=1)]
    with refuses("results[0]: class 2", "count those classes from 1") as caught:
        read_coco(results, like=like)
    advice = str(caught.value).split("`classes=")[1].split("`")[0]
    assert class_ids(read_coco(results, classes=eval(advice), like=like)) == [1, 0]


def test_classes_take_the_place_of_categories():
    assert read_coco(instances({}), classes={3: "crane"}).classes == {3: "crane"}
    with refuses("annotations[0] (id 5): class 3 is not among", "from 0 or from 1"):
        read_coco(instances({}), classes=["a", "b", "c"])


# Images that must find each other

FILE_NAMES = {1: "2.jpg", 2: "val/dock.png", 3: "000042.jpg", 4: "a/x.jpg", 5: "b/x.jpg"}


def named_images():
    return read_coco({"images": [{"id": k, "file_name": n} for k, n in FILE_NAMES.items()]})


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([{"image_id": 2, "file_name": "2.jpg"}, {"image_id": 3}], [1, 3]),
        ([{"image_id": "dock"}, {"image_id": 3}], [2, 3]),
        ([{"image_id": 42}, {"image_id": 2}], [1, 3]),  # 42 shows that these are stems
        ([{"image_id": 2}], [2]),
        (
            [{"image_id": "x", "file_name": "b/x.jpg"}, {"image_id": 4, "file_name": "x.jpg"}],
            [4, 5],
        ),
        ([{"image_id": 2, "file_name": "resized_dock.png"}], [2]),
    ],
)
def test_results_find_their_images(rows, expected):
    found = read_coco([result(**row) for row in rows], like=named_images())
    assert images_with_rows(found) == expected


def test_a_file_name_that_is_unknown_does_not_fall_back_on_another_images_id():
    rows = [result(image_id=2, file_name="2.jpg"), result(image_id=3, file_name="3.jpg")]
    with refuses("results[1]: image '3.jpg' is not among"):
        read_coco(rows, like=named_images())


def test_keys_that_are_file_names_are_found_by_stem(tmp_path):
    like = Labels(dict.fromkeys(["a.JPG", "b.5"], gk.Detections.empty()))
    found = read_yolo(tree(tmp_path, {"a.txt": BOX}), task="detect", like=like)
    listed = read_coco([result(file_name="a.JPG")], like=like)
    assert images_with_rows(found) == images_with_rows(listed) == ["a.JPG"]
    with refuses("image 'b' is not among"):
        read_yolo(tree(tmp_path, {"b.txt": BOX}), task="detect", like=like)


def test_listed_images_find_theirs_by_file_name(tmp_path):
    truth = read_yolo(tree(tmp_path, {"a.txt": "", "7.txt": ""}), task="detect")
    found = read_coco(instances({}), like=truth)
    assert images_with_rows(found) == ["a"] and found.resolution_wh == {"a": (12, 10)}


@pytest.mark.parametrize("ids", [("9", "10"), (9, 10)])
def test_tied_scores_rank_as_in_pycocotools(ids):
    images = [{"id": key, "width": 99, "height": 99} for key in ids]
    dataset = instances({"image_id": ids[0]}, images=images, info={})
    results = [result(image_id=key) for key in ids]
    oracle = COCO()
    oracle.dataset = json.loads(json.dumps(dataset))
    oracle.createIndex()
    peer = COCOeval(oracle, oracle.loadRes([dict(row) for row in results]), "bbox")
    peer.evaluate(), peer.accumulate(), peer.summarize()
    truth = read_coco(dataset)
    assert list(truth) == [9, 10] and peer.stats[0] == pytest.approx(0.5 if "9" in ids else 1)
    for targets in (truth, truth.map(lambda image: image)):
        report = gk.metrics.evaluate(read_coco(results, like=truth), targets, metric_target="boxes")
        assert report.stats == pytest.approx(peer.stats, abs=1e-9)


# COCO's rotated boxes


@pytest.mark.parametrize("degrees", [90, 30, 359.5, -45])
def test_cvat_turns_a_box_clockwise_about_its_centre(degrees):
    turned = {"bbox": [10, 45, 80, 10], "attributes": {"occluded": False, "rotation": degrees}}
    image = read_coco(instances(turned, {"attributes": {"rotation": 0.0}}, {"bbox": ...}))[7]
    # With y down, shapely's counter-clockwise is clockwise on screen.
    ring = affinity.rotate(shapely.Polygon([(10, 45), (90, 45), (90, 55), (10, 55)]), degrees)
    assert image["xyxyxyxy"][0] == pytest.approx(np.array(ring.exterior.coords[:4]))
    assert image.xyxy[0] == pytest.approx(ring.bounds)
    assert image["xyxyxyxy"][1:].tolist() == [[[5, 5], [9, 5], [9, 9], [5, 9]]] * 2


@pytest.mark.parametrize("attributes", [{"rotation": 0.0}, {"rotation": "left"}, [], None])
def test_other_attributes_change_nothing(attributes):
    assert same(read_coco(instances({"attributes": attributes})), read_coco(instances({})))


def test_rotated_boxes_and_polygons_in_one_file_each_keep_their_shape(tmp_path):
    slanted = shapely.Polygon([(0, 5), (5, 0), (40, 35), (35, 40)])
    turned, upright = affinity.rotate(shapely.box(10, 45, 90, 55), 30), shapely.box(60, 0, 70, 9)
    rows = [
        {"bbox": [0, 0, 40, 40], "segmentation": [np.ravel(slanted.exterior.coords).tolist()]},
        {"bbox": [10, 45, 80, 10], "segmentation": [], "attributes": {"rotation": 30}},
        {"bbox": [60, 0, 10, 9], "segmentation": []},
    ]
    truth = read_coco(instances(*rows, images=[{"id": 7, "width": 100, "height": 100}]))
    shapes, image = [slanted, turned, upright], truth[7]
    for kept in (image, image.to_geometry("obb"), image.to_geometry("polygons")):
        assert kept.area == pytest.approx(shapely.area(shapes))
    assert image.mask.area == pytest.approx(shapely.area(shapes), rel=0.1)
    corners = [shape.exterior.coords[:4] for shape in shapes]
    found = gk.Detections.from_oriented_boxes(corners, confidence=[1] * 3, class_id=[3] * 3)
    assert gk.metrics.evaluate({7: found}, truth, metric_target="obb").mAP == pytest.approx(1)


def test_ultralytics_rotated_results_are_scored(tmp_path):
    poly = [4, 0, 8, 3, 4, 6, 0, 3]
    truth = read_dota(tree(tmp_path, {"P1.txt": " ".join(map(str, poly)) + " small-vehicle 0"}))
    row = {"image_id": "P1", "category_id": 1, "score": 0.5, "rbox": [4, 3, 5, 5, 0.6]}
    found = read_coco([row | {"poly": poly}], classes={1: "small vehicle"}, like=truth)
    assert found["P1"].xyxy.tolist() == [[0, 0, 8, 6]] and found["P1"]["area"].tolist() == [24]
    assert gk.metrics.evaluate(found, truth, metric_target="obb").mAP == pytest.approx(1)
    with refuses('results[0]: "poly" is [4, 0, 8]'):
        read_coco([row | {"poly": poly[:3]}])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "it is empty"),
        ("```json\n[]\n```", "it starts with '```json'"),
        ("\ufeff// results\n[]", "it starts with '// results'"),
    ],
)
def test_what_is_not_json_says_how_it_starts(tmp_path, text, cause):
    with refuses("a.json is not JSON", cause):
        read_coco(tree(tmp_path, {"a.json": text}) / "a.json")


# YOLO sets


def yolo_set(images, labels):
    """Return the files of a set: `a` has an object, and `b` has no label file."""
    files = {f"{images}/a.jpg": picture(40, 20), f"{images}/b.PNG": picture(8, 6, "PNG")}
    return files | {f"{labels}/a.txt": "1 .5 .5 .5 .5"}


PETS, VAL = "\nnames: [cat, dog]", yolo_set("images/val", "labels/val")
NAMES = {"classes.txt": "cat\ndog\n"}
ROBOFLOW = yolo_set("valid/images", "valid/labels") | {"README.roboflow.txt": "Exported."}
DARKNET = yolo_set("obj_train_data", "obj_train_data") | {
    "obj.data": "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\nbackup = backup/",
    "obj.names": "cat\ndog",
    "train.txt": "data/obj_train_data/a.jpg\ndata/obj_train_data/b.PNG",
}
ROBOFLOW_DARKNET = yolo_set("valid", "valid") | {"valid/_darknet.labels": "cat\ndog"}
LAYOUTS = {
    "a folder": ("data.yaml", VAL | {"data.yaml": "val: images/val" + PETS}),
    "names by id": ("d.yml", VAL | {"d.yml": "val: images\\val\\\nnames:\n  1: dog\n  0: cat"}),
    "a list": (
        "data.yaml",
        {"images/x/a.jpg": VAL["images/val/a.jpg"], "labels/x/a.txt": VAL["labels/val/a.txt"]}
        | {"y/images/b.PNG": VAL["images/val/b.PNG"]}
        | {"data.yaml": "path:\nval: [y/images, images/x, images/x/]" + PETS},
    ),
    "a text file": (
        ".",
        VAL
        | {"val.txt": "./images/val/a.jpg\r\n\r\ndata/images/val/b.PNG", "images/val/c.jpg": ""}
        | {"data.yaml": "path: .\nval: val.txt" + PETS},
    ),
    "path": (
        "configs/pets.yaml",
        yolo_set("images/pets/images/val", "images/pets/labels/val")
        | {"configs/pets.yaml": "path: ../images/pets\nval: images/val" + PETS},
    ),
    "a path from elsewhere": (
        "data.yaml",
        VAL | {"data.yaml": "path: ../datasets/pets\nval: images/val" + PETS},
    ),
    "Roboflow": (".", ROBOFLOW | {"data.yaml": "val: ../valid/images\nnc: 2" + PETS}),
    "a root": (".", yolo_set("images", "labels") | NAMES | {"notes.json": "{}"}),
    "a root with splits": (".", VAL | NAMES | {"labels/train/c.txt": BOX}),
    "a root of splits": (".", ROBOFLOW | NAMES),
    "Darknet": (".", DARKNET),
    "Darknet's settings": ("obj.data", DARKNET),
    "Darknet's inner folder": ("obj_train_data", DARKNET),
    "Roboflow's Darknet": (".", ROBOFLOW_DARKNET | {"train/c.txt": BOX, "README.dataset.txt": "?"}),
    "its inner folder": ("valid", ROBOFLOW_DARKNET),
    "supervision": ("data.yaml", yolo_set("images", "labels") | {"data.yaml": "nc: 2" + PETS}),
    "only train": (".", yolo_set("images/train", "labels/train") | NAMES),
    "only validation": (".", VAL | {"data.yaml": "train:\nvalidation: images/val" + PETS}),
    "another machine's split": (".", ROBOFLOW | {"data.yaml": "val: /srv/x/valid/images" + PETS}),
    "another machine's list": (
        ".",
        VAL
        | {"val.txt": "D:\\pets\\images\\val\\a.jpg\n/home/x/images/val/b.PNG"}
        | {"data.yaml": "path: /home/x\nval: val.txt" + PETS},
    ),
    "the working folder": ("x/d.yaml", VAL | {"x/d.yaml": "val: images/val" + PETS}),
    "a path from there": (
        "x/d.yaml",
        yolo_set("pets/images/val", "pets/labels/val")
        | {"x/d.yaml": "path: pets\nval: images/val" + PETS},
    ),
    "key points": (
        ".",
        VAL
        | {"labels/val/a.txt": "1 .5 .5 .5 .5 .4 .4 .6 .6"}
        | {"data.yaml": "val: images/val\nkpt_shape: [2, 2]" + PETS},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_set(tmp_path, monkeypatch, layout):
    entry, files = LAYOUTS[layout]
    root = tree(tmp_path / "set", files)
    monkeypatch.chdir(root)
    for path in (root / entry, entry):
        labels = read_yolo(path, task="detect")
        assert labels.classes == {0: "cat", 1: "dog"} and images_with_rows(labels) == ["a"]
        assert labels.resolution_wh == {"a": (40, 20), "b": (8, 6)}
        names = ["images/x/a.jpg", "y/images/b.PNG"] if layout == "a list" else ["a.jpg", "b.PNG"]
        assert list(labels.file_names.values()) == names
        assert labels["a"].xyxy.tolist() == [[10, 5, 30, 15]]


def test_an_ultralytics_run_is_scored(tmp_path):
    truth = read_yolo(tree(tmp_path, LAYOUTS["Roboflow"][1]), task="detect")
    hit = result(image_id="a", file_name="a.jpg", category_id=2, bbox=[10, 5, 20, 10])
    rows = [hit, hit | {"image_id": "b", "file_name": "b.PNG", "score": 0.9}]
    found = read_coco(rows, classes=dict(enumerate(["cat", "dog"], 1)), like=truth)
    assert gk.metrics.evaluate(found, truth, metric_target="boxes").mAP == pytest.approx(0.5)


def test_the_manuals_recipes_score_perfect_predictions(tmp_path, monkeypatch):
    export, corners = LAYOUTS["Roboflow"][1], "1 1 9 1 9 5 1 5"
    box = {"category_id": 2, "bbox": [10, 5, 20, 10]}
    images = [{"id": 7, "file_name": "a.jpg", "width": 40, "height": 20}]
    as_coco = instances(box, images=images, categories=categories("dog", "cat", "dog"))
    files = {
        "export/valid/_annotations.coco.json": json.dumps(as_coco),
        "runs/detect/val/predictions.json": json.dumps([result(image_id="a", **box)]),
        "runs/predict/labels/a.txt": "1 .5 .5 .5 .5 .9",
        "val/labelTxt/P1.txt": f"{corners} ship 0",
        "results/Task1_ship.txt": f"P1 .9 {corners}",
    }
    tree(tmp_path / "export", export)
    monkeypatch.chdir(tree(tmp_path, export | files))
    recipes = re.findall(r"```py\n(.*?)```", (ROOT / "docs/labels.md").read_text("utf-8"), re.S)
    assert len(recipes) == 3
    for recipe in recipes:
        exec(recipe, made := {"gk": gk, "model": SimpleNamespace(names={0: "cat", 1: "dog"})})
        report = gk.metrics.evaluate(made["found"], made["truth"], metric_target="boxes")
        assert report.mAP == pytest.approx(1)


def test_images_may_be_named_for_a_plain_folder(tmp_path):
    labels = tree(tmp_path, yolo_set("photos", "boxes")) / "boxes"
    found = read_yolo(labels, task="detect", images=tmp_path / "photos")
    assert found.resolution_wh == {"a": (40, 20), "b": (8, 6)}
    given = read_yolo(
        labels, task="detect", images=tmp_path / "photos", resolution_wh={"b": (1, 2)}
    )
    assert given.resolution_wh == {"a": (40, 20), "b": (1, 2)}
    with refuses("has no images"):
        read_yolo(labels, task="detect", images=labels)
    with refuses("c.txt line 1: image 'c' is not among"):
        read_yolo(tree(labels, {"c.txt": BOX}), task="detect", images=tmp_path / "photos")


def test_a_folder_with_label_files_is_no_root(tmp_path):
    tree(tmp_path, {"data.yaml": "val: images/val" + PETS, "c.txt": BOX})
    assert list(read_yolo(tmp_path)) == ["c"] and read_yolo(tmp_path).classes[1] == "dog"


@pytest.mark.parametrize("settings", [{}, {"data.yaml": "val: images/val"}])
def test_nested_labels_find_their_images_and_so_do_predictions(tmp_path, settings):
    names = ["day/a", "day/1", "night/1"]
    files = {f"images/val/{name}.jpg": picture(4, 4) for name in names}
    files |= {f"labels/val/{name}.txt": BOX for name in names[:2]}
    truth = read_yolo(tree(tmp_path / "set", files | settings))
    assert images_with_rows(truth) == ["a", "day/1"] and truth.file_names["a"] == "day/a.jpg"
    found = read_yolo(tree(tmp_path / "run", {"day_a.txt": BOX, "night_1.txt": BOX}), like=truth)
    assert images_with_rows(found) == ["a", "night/1"]
    assert images_with_rows(read_coco([result(image_id="a", category_id=0)], like=truth)) == ["a"]
    with refuses("1.txt line 1", "day/1", "night/1"):
        read_yolo(tree(tmp_path / "run", {"1.txt": BOX}), like=truth)


@needs_links
def test_a_split_that_is_a_link_has_its_labels_where_it_leads(tmp_path):
    tree(tmp_path, yolo_set("far/images/x", "far/labels/x") | {"set/data.yaml": "val: val"})
    (tmp_path / "set/val").symlink_to("../far/images/x")
    assert images_with_rows(read_yolo(tmp_path / "set")) == ["a"]


def test_a_listed_image_that_is_absent_needs_its_label(tmp_path):
    files = {"data.yaml": "train: train.txt" + PETS, "train.txt": "data/images/train/a.jpg"}
    labels = read_yolo(tree(tmp_path, files | {"labels/train/a.txt": BOX}))
    assert labels["a"].xyxy.tolist() == [[0.25, 0.25, 0.75, 0.75]]
    assert labels.file_names == {"a": "a.jpg"}
    tree(tmp_path, {"photos/a.jpg": picture(8, 4), "photos/other.jpg": picture(4, 4)})
    assert read_yolo(tmp_path, images=tmp_path / "photos").resolution_wh == {"a": (8, 4)}

    tree(tmp_path, {"train.txt": "data/images/train/a.jpg\ndata/images/train/b.jpg"})
    with refuses("train.txt line 2", "b.jpg", "nor a label file"):
        read_yolo(tmp_path)
    tree(tmp_path, {"images/train/b.jpg": picture(4, 4)})
    with warns("a.jpg is absent", "normalised"):
        assert same(
            read_yolo(tmp_path), Labels({"a": labels["a"], "b": labels["a"][:0]}, labels.classes)
        )


def test_a_split_must_exist_and_is_not_guessed(tmp_path):
    with refuses("has no split 'val'", "Leave out `split`"):
        read_yolo(tree(tmp_path / "a", yolo_set("images", "labels")), split="val")
    tree(tmp_path, {"b/labels/train/a.txt": BOX, "b/labels/car/b.txt": BOX})
    with refuses("has no split 'val'", "one of car, train"):
        read_yolo(tmp_path / "b")
    assert list(read_yolo(tmp_path / "b", split="car")) == ["b"]
    (tmp_path / "b/labels/val").mkdir()
    assert not read_yolo(tmp_path / "b")


def test_a_short_tail_of_a_path_does_not_lead_to_another_split(tmp_path):
    tree(tmp_path, yolo_set("images", "labels") | {"data.yaml": "val: /srv/valid/images"})
    with refuses("data.yaml names '/srv/valid/images'"):
        read_yolo(tmp_path)


def test_subfolders_must_number_their_classes_alike(tmp_path):
    files = {"x/a.txt": BOX, "x/classes.txt": "cat", "y/b.txt": BOX, "y/classes.txt": "cat"}
    assert read_yolo(tree(tmp_path, files)).classes == {0: "cat"}
    with refuses("classes.txt and", "number the classes differently"):
        read_yolo(tree(tmp_path, {"y/classes.txt": "dog"}))


def test_images_that_share_a_stem_keep_their_folders(tmp_path):
    files = yolo_set("images/x", "labels/x") | {"images/y/a.jpg": picture(4, 4)}
    labels = read_yolo(tree(tmp_path, files | {"data.yaml": "val: images"}), task="detect")
    assert labels.resolution_wh == {"b": (8, 6), "x/a": (40, 20), "y/a": (4, 4)}
    assert images_with_rows(labels) == ["x/a"]
    with refuses("a.jpg and", "a.png differ only in their extension"):
        read_yolo(tree(tmp_path, {"images/y/a.png": ""}), task="detect")


def test_a_label_file_without_an_image_is_refused(tmp_path):
    tree(tmp_path, LAYOUTS["a folder"][1] | {"labels/val/c.txt": BOX})
    with refuses("c.txt line 1: image 'c' is not among"):
        read_yolo(tmp_path, task="detect")
    (tmp_path / "labels").rename(tmp_path / "annotations")
    with warns("none of the 2 images has a label file"):  # as in a split for testing
        read_yolo(tmp_path, task="detect")


def test_yaml_is_only_text(tmp_path):
    script = f"open({str(tmp_path / 'ran')!r}, 'w')"
    text = (
        f"val: &v images/val\ntest: *v\nnames: [no, 7, 1.10, null, 010]\ndownload: |\n  {script}\n"
        f'more: !!python/object/apply:exec ["{script}"]'
    )
    labels = read_yolo(tree(tmp_path, VAL | {"data.yaml": text}), task="detect", split="test")
    assert list(labels.classes.values()) == ["no", "7", "1.10", "null", "010"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "causes"),
    [
        ("train: a\ntest: b", ["has no split 'val'", "train, test"]),
        ("path: far\nval: gone", ["names 'gone'", "far", "set `path`"]),
        ("val: images/val\nkpt_shape: 17", ["`kpt_shape` is '17'"]),
        ("val: {a: b}", ["`val` is {'a': 'b'}"]),
        ("val: images/val\nnames: {cat: 0}", ["`names` is {'cat': '0'}"]),
        ("val: images/val\nnames: [[cat]]", ["`names` is"]),
        ("val: images/val\n\tnames: []", ["line 2: this is not YAML"]),
        ("val: a\nb: \0", ["line 2: this is not YAML"]),
        ("", ["is no `data.yaml`"]),
        ("a: " + "[" * 100_000, ["line 1: the limits are 32 levels"]),
        ("a: &a [x]\nb: [" + "*a," * 101 + "]", ["line 2", "100 aliases"]),
        (" " * (2**20 + 1), ["the limit is"]),
    ],
    ids=range(12),
)
def test_yaml_errors_name_the_file_and_cause(tmp_path, text, causes):
    with refuses("data.yaml", *causes):
        read_yolo(tree(tmp_path, VAL | {"data.yaml": text}) / "data.yaml", task="detect")


@pytest.mark.parametrize("key", ["val", "path", "names"])
def test_an_error_shows_only_the_start_of_nested_aliases(tmp_path, key):
    lines = ["a0: &a0 [x]", *(f"a{k + 1}: &a{k + 1} [{f'*a{k},' * 7}]" for k in range(6))]
    text = "\n".join([*lines, *(f"{k}: {v}" for k, v in {"val": "images/val", key: "*a6"}.items())])
    with pytest.raises(ValueError, match=f"`{key}` is") as caught:
        read_yolo(tree(tmp_path, VAL | {"data.yaml": text}) / "data.yaml", task="detect")
    assert len(str(caught.value)) < 500


def size_of(tmp_path, content):
    tree(tmp_path, {"images/a.jpg": content, "labels/a.txt": BOX})
    return read_yolo(tmp_path, task="detect").resolution_wh["a"]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", [None, 3, 5, 6, 8])
def test_a_size_is_as_shown(tmp_path, kind, orientation):
    expected = (40, 20) if orientation in (None, 3) else (20, 40)
    assert size_of(tmp_path, picture(40, 20, kind, orientation)) == expected


@pytest.mark.parametrize(("bands", "dtype"), [(4, "u2"), (8, "u1"), (3, "f4")])
@pytest.mark.parametrize("style", [{}, {"bigtiff": True, "byteorder": ">"}])
def test_an_aerial_tiff_has_its_size(tmp_path, bands, dtype, style):
    pixels, file = np.zeros((20, 40, bands), dtype), io.BytesIO()
    tifffile.imwrite(file, pixels, photometric="minisblack", planarconfig="contig", **style)
    assert size_of(tmp_path, file.getvalue()) == (40, 20)


def test_an_image_must_have_the_size_that_the_labels_give_it(tmp_path):
    like = Labels({"a": gk.Detections.empty()}, resolution_wh=(80, 40))
    with refuses("a.jpg", "40 by 20", "80 by 40"):
        read_yolo(tree(tmp_path, VAL) / "labels/val", images=tmp_path / "images", like=like)


def test_only_the_header_of_a_huge_image_is_read(tmp_path):
    small, header = picture(1, 1, "PNG"), b"IHDR" + struct.pack(">IIB4x", 90_000, 70_000, 8)
    huge = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    assert size_of(tmp_path, huge) == (90_000, 70_000)


@pytest.mark.parametrize("content", [b"", b"<html>", picture(4, 4)[:30]], ids=range(3))
def test_a_damaged_image_is_named(tmp_path, content):
    with refuses("a.jpg: the size of this image cannot be read"):
        size_of(tmp_path, content)


@pytest.mark.parametrize(("module", "package"), [("yaml", "PyYAML"), ("PIL.Image", "Pillow")])
def test_a_missing_library_is_named(tmp_path, monkeypatch, module, package):
    monkeypatch.setitem(sys.modules, module, None)
    with refuses(f"pip install {package}", kind=ImportError):
        read_yolo(tree(tmp_path, LAYOUTS["a folder"][1]), task="detect")


# YOLO's and DOTA's columns


def test_rings_among_boxes_give_their_envelopes(tmp_path):
    ring = "0 .125 .125 .5 .125 .25 .375"
    image = read_yolo(tree(tmp_path, {"a.txt": f"{BOX}\n{ring}"}), task="detect")["a"]
    assert image.xyxy.tolist() == [[0.25, 0.25, 0.75, 0.75], [0.125, 0.125, 0.5, 0.375]]
    assert list(image.data) == ["class_name"]
    alone = read_yolo(tree(tmp_path, {"a.txt": ring}), task="detect")["a"]
    assert alone.xyxy.tolist() == image.xyxy[1:].tolist()


@pytest.mark.parametrize(
    ("task", "text"),
    [
        ("detect", BOX),
        ("obb", "0 .4 0 .8 .3 .4 .6 0 .3 .9"),
        ("segment", f"{BOX}\n0 .4 0 .8 .3 .4 .6 0 .3"),
        ("segment", "0 .4 0 .8 .3 .4 .6"),
    ],
)
def test_without_a_task_the_lines_show_it(tmp_path, task, text):
    assert same(read_yolo(tree(tmp_path, {"a.txt": text})), read_yolo(tmp_path, task=task))


@pytest.mark.parametrize("task", [None, "detect", "segment"])
@pytest.mark.parametrize("line", ["0 .1 .1 .3 .1 .3 .3 .91 2", "0 .5 .5 .2 .2 .4 .4 2 .5 .5 2"])
def test_a_track_id_or_key_points_are_not_taken_for_a_ring(tmp_path, task, line):
    with refuses("a.txt line 1", "track id", "`kpt_shape`"):
        read_yolo(tree(tmp_path, {"a.txt": line}), task=task)


def test_shapes_far_outside_their_image_get_a_hint(tmp_path):
    with warns("1 of 1 shapes", "a.txt line 1", "score") as caught:
        read_yolo(tree(tmp_path, {"a.txt": "0 .91 .5 .5 .2 .2"}), resolution_wh=(90, 30))
    assert [warning.filename for warning in caught] == [__file__]


def test_real_corners_that_leave_the_image_are_not_warned_of(tmp_path):
    quads = np.concatenate([corners for corners, _ in oriented_labels("pens_obb")]) / [640, 480]
    np.savetxt(tmp_path / "a.txt", np.insert(quads.reshape(-1, 8), 0, 0, axis=1))
    assert quads.max() > 1 and len(read_yolo(tmp_path, task="obb")["a"]) == len(quads)


@pytest.mark.parametrize("text", ["{0} 0\n", "{0}  1\n{0}  0", "{0}\t\t1"])
def test_an_empty_class_column_is_refused(tmp_path, text):
    corners = "1 1 9 1 9 5 1 5"
    text = text.format(corners.replace(" ", "\t") if "\t" in text else corners)
    other = f"{corners} ship 0" if text.endswith("\n") else ""
    with refuses("a.txt line 1: the class column is empty"):
        read_dota(tree(tmp_path, {"a.txt": text, "b.txt": other}))


def test_digits_are_classes_unless_they_could_be_difficulties(tmp_path):
    def classes(*ends, **settings):
        text = "".join(f"1 1 9 1 9 5 1 5 {end}\n" for end in ends)
        return list(read_dota(tree(tmp_path, {"a.txt": text}), **settings).classes.values())

    assert classes("0 0", "1 1") == ["0", "1"] and classes("0", "7") == ["0", "7"]
    with refuses("a.txt line 1", "the class column is empty", "`classes`"):
        classes("0", "1")
    assert classes("0", "1", classes=["0", "1"]) == ["0", "1"]


# Pascal VOC

BNDBOX = tags("bndbox", xmin=1, ymin=2.5, xmax=" 9 ", ymax="5e0")
CAT = "<name>cat</name>" + BNDBOX


def test_voc_is_read_as_written(tmp_path):
    head = "<part><name>head</name>" + tags("bndbox", xmin=0, ymin=0, xmax=1, ymax=1) + "</part>"
    person = f"{head}<name> R&amp;D\ngrúa </name><difficult>1</difficult>{BNDBOX}"
    unsized = {"b.xml": voc(head=""), "c.XML": voc(head=tags("size", width=0, height=0))}
    labels = read_voc(tree(tmp_path, {"a.xml": voc(CAT, person)} | unsized))
    assert list(labels) == ["a", "b", "c"] and labels.classes == {0: "R&D grúa", 1: "cat"}
    assert labels.resolution_wh == {"a": (64, 48)} and labels.file_names == {"a": "a.jpg"}
    image = labels["a"]
    assert image.xyxy.tolist() == [[1, 2.5, 9, 5]] * 2 and image.class_id.tolist() == [1, 0]
    assert image["difficult"].tolist() == image["ignore"].tolist() == [False, True]
    assert "xyxyxyxy" not in image.data


def test_voc_turns_clockwise_by_radians(tmp_path):
    turned = "<name>ship</name>" + tags("robndbox", cx=50, cy=50, w=80, h=10, angle=0.5)
    image = read_voc(tree(tmp_path, {"a.xml": voc(turned, CAT)}))["a"]
    upright = shapely.Polygon([(10, 45), (90, 45), (90, 55), (10, 55)])
    ring = affinity.rotate(upright, 0.5, use_radians=True)
    assert image["xyxyxyxy"][0] == pytest.approx(np.array(ring.exterior.coords[:4]))
    assert image.xyxy == pytest.approx(np.array([ring.bounds, [1, 2.5, 9, 5]]))


@pytest.mark.parametrize(("value", "degrees"), [("30.0", 30), ("0.0", 0), ("left", 0)])
def test_voc_from_cvat_turns_clockwise_by_degrees(tmp_path, value, degrees):
    turned = "<name>ship</name>" + tags("bndbox", xmin=10, ymin=45, xmax=90, ymax=55)
    turned += f"<attributes>{tags('attribute', name='rotation', value=value)}</attributes>"
    image = read_voc(tree(tmp_path, {"a.xml": voc(turned)}))["a"]
    ring = affinity.rotate(shapely.box(10, 45, 90, 55), degrees)
    assert image.xyxy[0] == pytest.approx(ring.bounds)
    assert ("xyxyxyxy" in image.data) == bool(degrees)
    if degrees:
        assert shapely.Polygon(image["xyxyxyxy"][0]).hausdorff_distance(ring) < 1e-9


def test_voc_finds_the_images_and_classes_of_like(tmp_path):
    like = Labels({3: gk.Detections.empty()}, ["dog", "Cat"], file_names={3: "a.jpg"})
    labels = read_voc(tree(tmp_path, {"export-1.xml": voc(CAT)}), like=like)
    assert class_ids(labels) == [1] and labels.resolution_wh == {3: (64, 48)}


def test_an_outdated_filename_gives_way_to_the_files_own(tmp_path):
    tree(tmp_path, {"a.xml": voc(head="<filename>c.png</filename>"), "b.xml": voc(), "a.txt": BOX})
    truth = read_voc(tmp_path)
    assert truth.file_names == {"a": "a.png", "b": "b.jpg"}
    found = read_yolo(tmp_path, task="detect", resolution_wh=(8, 8), like=truth)
    assert images_with_rows(found) == ["a"]


@pytest.mark.parametrize("file_name", ["clip.3", "clip.3.jpg"])
def test_a_filename_keeps_its_dots_with_or_without_an_extension(tmp_path, file_name):
    tree(tmp_path, {"clip.3.xml": voc(CAT, head=f"<filename>{file_name}</filename>")})
    assert gk.labels.write_dota(read_voc(tmp_path), tmp_path / "out").files == ["clip.3.txt"]


def test_voc_objects_may_be_wrapped(tmp_path):
    wrapped = f"<annotation><objects><object>{CAT}</object></objects></annotation>"
    assert read_voc(tree(tmp_path, {"a.xml": wrapped}))["a"].xyxy.tolist() == [[1, 2.5, 9, 5]]


@pytest.mark.parametrize(
    ("read", "name", "text"),
    [
        (read_voc, "a.xml", voc(CAT)),
        (read_dota, "a.txt", "1 1 9 1 9 5 1 5 cat 0"),
        (read_dota, "Task1_cat.txt", "a 0.5 1 1 9 1 9 5 1 5"),
    ],
)
def test_classes_number_every_split_alike(tmp_path, read, name, text):
    labels = read(tree(tmp_path, {name: text}), classes=["dog", "bird", "Cat"])
    assert class_ids(labels) == [2] and labels.classes == {0: "dog", 1: "bird", 2: "Cat"}
    with refuses(name, "class cat is not among those of `classes`"):
        read(tmp_path, classes=["dog"])
    with refuses("`classes` and `like`"):
        read(tmp_path, classes=["cat"], like=labels)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (voc(CAT, BNDBOX), "line 4: the object has no <name>"),
        (voc("<name>cat</name>"), "line 3: the object has no <bndbox>"),
        (voc(CAT.replace("2.5", "2,5")), "line 3: <ymin> is '2,5'"),
        (voc(CAT.replace("2.5", "nan")), "line 3: <ymin> is 'nan'"),
        (voc(CAT.replace("2.5", "")), "line 3: <ymin> is missing"),
        (voc(CAT.replace("2.5", "7")), "line 3: the <bndbox> has a negative size"),
        (voc(CAT + "<difficult>hard</difficult>"), "line 3: <difficult> is 'hard'"),
        (voc(head=tags("size", width=-1, height=2)), "line 2: the size is -1 by 2"),
        (voc(CAT)[:-3], "line 4: this is not XML"),
        ("", "line 1: this is not XML"),
        ('<?xml version="1.0" encoding="x"?><annotation/>', "line 1: this is not XML"),
        ("<annotations/>", "line 1: the root is <annotations>"),
        ("<annotation>" * 100_000, "line 1: it nests deeper than 32"),
        ('<!DOCTYPE a [<!ENTITY b "c">]>' + voc("&b;"), "line 1: entities"),
        ('<!DOCTYPE a SYSTEM "a.dtd">' + voc("&b;"), "line 3: entities"),
    ],
    ids=range(15),
)
def test_voc_errors_name_the_file_line_and_cause(tmp_path, text, cause):
    with refuses(f"b.xml {cause}"):
        read_voc(tree(tmp_path, {"a.xml": voc(CAT), "b.xml": text}))


def test_voc_refuses_a_large_file(tmp_path):
    os.truncate(tree(tmp_path, {"a.xml": voc()}) / "a.xml", 2**26 + 1)
    with refuses("a.xml has", "the limit is 67,108,864"):
        read_voc(tmp_path)


POLYGON = tags("polygon", x1=1, y1=2.5, x2=9, y2=2.5, x3=1, y3=5)


@pytest.mark.parametrize("box", ["", BNDBOX])
def test_a_voc_polygon_is_the_shape_and_a_box_beside_it_its_own_outline(tmp_path, box):
    labels = read_voc(tree(tmp_path, {"a.xml": voc(f"<name>roof</name>{box}{POLYGON}", CAT)}))
    assert labels["a"].xyxy.tolist() == [[1, 2.5, 9, 5]] * 2
    assert labels["a"].to_geometry("polygons").area.tolist() == [10, 20]
    report = gk.labels.write_dota(labels, tmp_path / "out", target="boxes")
    assert report.iou.tolist() == [0.5, 1]


def test_voc_tags_may_have_capitals_and_its_encoding_another_name(tmp_path):
    plain = voc(CAT.replace("cat", "grúa"))
    other = '<?xml version="1.0" encoding="utf8"?>' + plain.replace("object>", "Object>")
    tree(tmp_path, {"plain/a.xml": plain, "other/a.xml": other})
    assert same(read_voc(tmp_path / "other"), read_voc(tmp_path / "plain"))
    assert read_voc(tmp_path / "other").classes == {0: "grúa"}


# Nothing in a folder is passed over

FOLDERS = pytest.mark.parametrize(
    ("read", "suffix", "text"),
    [
        (read_yolo, ".txt", BOX),
        (read_dota, ".txt", "1 1 9 1 9 5 1 5 grúa 0"),
        (read_voc, ".xml", voc(CAT.replace("cat", "grúa"))),
    ],
    ids=["yolo", "dota", "voc"],
)


@FOLDERS
def test_labels_in_subfolders_are_read(tmp_path, read, suffix, text):
    names = ["a", "day/1", "night/1", "night/late/b"]
    files = {name + suffix: text for name in names}
    labels = read(tree(tmp_path, files | {f"{junk}a{suffix}": b"\xff" for junk in (".git/", "._")}))
    assert sorted(images_with_rows(labels)) == ["a", "b", "day/1", "night/1"]


@needs_links
@FOLDERS
def test_links_to_folders_are_followed_once(tmp_path, read, suffix, text):
    tree(tmp_path, {name + suffix: text for name in ("set/day/a", "far/b", "beside/c")})
    for name, target in {"far": "../far", "again": "day", "day/loop": "..", "up": ".."}.items():
        (tmp_path / "set" / name).symlink_to(target)
    assert images_with_rows(read(tmp_path / "set")) == ["a", "b"]


@FOLDERS
def test_two_files_for_one_image_are_refused(tmp_path, read, suffix, text):
    tree(tmp_path, {f"z{suffix}": text, f"z{suffix.upper()}": text})
    if len(os.listdir(tmp_path)) == 1:
        pytest.skip("this disk ignores case")
    with refuses(f"z{suffix.upper()}", f"z{suffix}", "differ only in their extension"):
        read(tmp_path)
    (tmp_path / f"z{suffix.upper()}").unlink()
    with refuses("z" + suffix, "are both of the image 'z'"):
        like = Labels({"z": gk.Detections.empty()})
        read(tree(tmp_path, {f"old/z{suffix}": text}), like=like)


@FOLDERS
def test_line_ends_a_bom_and_blank_lines_change_nothing(tmp_path, read, suffix, text):
    clean = read(tree(tmp_path, {f"é{suffix}": text}))
    for end in ("\r\n", "\r", "\n \n"):
        saved = "\ufeff" + f"\n{text}\n\n".replace("\n", end)
        assert same(read(tree(tmp_path, {f"é{suffix}": saved})), clean)


def test_splits_are_never_read_as_one(tmp_path):
    with refuses("holds the splits train, valid", str(tmp_path / "valid")):
        read_voc(tree(tmp_path, {"train/a.xml": voc(CAT), "valid/b.xml": voc(CAT)}))
