"""The JSON of LabelMe and X-AnyLabeling."""

import base64
import io
import json
import pickle

import numpy as np
import pytest
import shapely
from PIL import Image

import geomkit as gk
from geomkit.labels import Labels, read_coco, read_labelme, write_coco, write_yolo
from tests.support.label_files import refuses, same, tree, warns

ROOF = [[2, 10], [10, 2], [18, 10]]
DIAMOND = [[10, 0], [20, 10], [10, 20], [0, 10]]


def shape(kind, points, label="roof", **fields):
    return {"label": label, "points": points, "shape_type": kind, "group_id": None} | fields


def text(*shapes, **fields):
    head = {"imagePath": "..\\photos\\a.png", "imageWidth": 40, "imageHeight": 30, "flags": {}}
    return json.dumps(head | {"shapes": shapes, "imageData": None} | fields, ensure_ascii=False)


def read(folder, *shapes, **options):
    return read_labelme(tree(folder, {"a.json": text(*shapes)}), **options)


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def test_each_kind_of_shape_covers_what_was_drawn(tmp_path):
    shapes = [
        shape("polygon", ROOF),
        shape("rectangle", [[9, 2], [1, 8]]),
        shape("rectangle", [[1, 2], [9, 2], [9, 8], [1, 8]]),
        shape("oriented_rectangle", DIAMOND),
        shape("rotation", DIAMOND, direction=0.785),
        shape("circle", [[20, 15], [23, 19]], label="pond"),
        {"label": "roof", "points": ROOF},
    ]
    labels = read(tmp_path, *shapes)
    box, diamond, roof = shapely.box(1, 2, 9, 8), shapely.Polygon(DIAMOND), shapely.Polygon(ROOF)
    expected = [roof, box, box, diamond, diamond, shapely.Point(20, 15).buffer(5, 512), roof]
    assert labels["a"].area == pytest.approx(shapely.area(expected), rel=5e-4)
    assert labels["a"].xyxy == pytest.approx(shapely.bounds(expected))
    assert labels.classes == {0: "pond", 1: "roof"} and labels["a"].mask.shape == (7, 30, 40)
    assert labels.file_names == {"a": "a.png"} and labels.resolution_wh == {"a": (40, 30)}
    assert same(pickle.loads(pickle.dumps(labels)), labels)


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_a_mask_keeps_its_pixels(tmp_path, dtype):
    crop = np.random.default_rng(0).random((9, 12)) < 0.6
    image = read(tmp_path, shape("mask", [[5.0, 7.0], [16.0, 15.0]], mask=png(crop.astype(dtype))))
    assert (image["a"].mask[0] == np.pad(crop, [(7, 14), (5, 23)])).all()


def test_rectangles_give_boxes_or_corners(tmp_path):
    upright = shape("rectangle", [[9, 2], [1, 8]])
    image = read(tmp_path, upright)["a"]
    assert image.xyxy.tolist() == [[1, 2, 9, 8]] and image.mask is None
    assert set(image.data) == {"class_name", "difficult", "ignore"}
    image = read(tmp_path, upright, shape("rotation", DIAMOND))["a"]
    assert image["xyxyxyxy"].tolist() == [[[1, 2], [9, 2], [9, 8], [1, 8]], DIAMOND]


def test_shapes_of_one_label_and_group_are_one_object(tmp_path):
    left, right = ([[x, 0], [x + 2, 5]] for x in (0, 10))
    rows = [
        (left, "a", 0),
        (left, "b", 0),
        (right, "a", 0),
        (left, "a", 1),
        *[(left, "a", None)] * 2,
    ]
    shapes = [shape("rectangle", box, label, group_id=group) for box, label, group in rows]
    image = read(tmp_path, *shapes)["a"]
    assert image.area.tolist() == [20, 10, 10, 10, 10] and image.xyxy[0].tolist() == [0, 0, 12, 5]


def test_scores_and_difficult_objects(tmp_path):
    shapes = shape("polygon", ROOF, score=0.75), shape("polygon", ROOF, score=1, difficult=True)
    image = read(tmp_path, *shapes)["a"]
    assert image.confidence.tolist() == [0.75, 1] and image["ignore"].tolist() == [False, True]
    assert read(tmp_path, shape("polygon", ROOF, score=None))["a"].confidence is None
    with refuses('a.json shapes[1]: "score" is missing'):
        read(tmp_path, shapes[0], shape("polygon", ROOF))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        *((shape(kind, ROOF[:2]), "has no area") for kind in ("point", "line", "linestrip")),
        (shape("polygon", ROOF[:2]), "2 points, but a polygon takes 3 or more"),
        (shape("rectangle", ROOF), "takes 2 or 4"),
        (shape("polygon", [[1, 2, 3]] * 3), '"points" is'),
        (shape("polygon", [[1, np.nan]] * 3), '"points" is'),
        (shape("polygon", ROOF, label=" "), '"label" is empty'),
        (shape("polygon", ROOF, label=None), '"label" is missing'),
        (shape("mask", ROOF[:2], mask="é"), "no PNG"),
        (shape("mask", ROOF[:2], mask=png(np.zeros((2, 2), bool))), "has no area"),
        (7, "not an object"),
    ],
)
def test_a_shape_that_cannot_be_read_is_named_or_skipped(tmp_path, bad, cause):
    good = shape("polygon", ROOF)
    with refuses("a.json shapes[1]: ", cause, 'on_error="skip"'):
        read(tmp_path, good, bad)
    with warns("1 rows or files were left out", "a.json shapes[0]: ", cause):
        labels = read(tmp_path, bad, good, on_error="skip")
    assert same(labels, read(tmp_path, good))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "is not JSON"),
        ('{"images": []}', '"shapes" is missing'),
        (text(imageWidth=-1), "Width"),
    ],
    ids=range(3),
)
def test_a_file_that_cannot_be_read_is_named_or_skipped(tmp_path, content, cause):
    with refuses("b.json", cause):
        read(tree(tmp_path, {"b.json": content}), shape("polygon", ROOF))
    with warns("b.json", cause):
        assert [len(image) for image in read_labelme(tmp_path, on_error="skip").values()] == [1, 0]


def test_line_ends_a_bom_and_accents_change_nothing(tmp_path):
    clean = text(shape("polygon", ROOF, "grúa"))
    indented = json.dumps(json.loads(clean.replace("ú", "u\u0301")), indent=2, ensure_ascii=False)
    tree(tmp_path, {"x/a.json": clean, "y/a.json": "\ufeff" + indented.replace("\n", "\r\n\r\n")})
    assert same(read_labelme(tmp_path / "x"), read_labelme(tmp_path / "y"))


def test_folders_and_renamed_files_keep_their_own_names(tmp_path):
    labels = read_labelme(tree(tmp_path, dict.fromkeys(["x/1.json", "y/1.json", "b.json"], text())))
    assert labels.file_names == {"b": "b.png", "x/1": "x/1.png", "y/1": "y/1.png"}


def test_like_lends_images_and_classes_and_sizes_must_agree(tmp_path):
    empty = {7: gk.Detections.empty()}
    like = Labels(empty, ["pond", "Roof"], file_names={7: "val/a.png"})
    assert read(tmp_path, shape("polygon", ROOF), like=like)[7].class_id.tolist() == [1]
    with refuses("a.json", "[40, 30], but [80, 60]"):
        read_labelme(tmp_path, like=Labels(like, like.classes, resolution_wh=(80, 60)))


def test_a_conversion_needs_the_classes_and_lists_what_it_drops(tmp_path):
    noted = shape("polygon", ROOF, description="old", flags={"wet": False}, difficult=True)
    with refuses("`classes`", "1: 'roof'"):
        write_coco(read(tmp_path / "in", noted), tmp_path / "a.json")
    labels = read_labelme(tmp_path / "in", classes=["pond", "roof"])
    report = write_yolo(labels, tmp_path / "yolo", task="segment")
    assert report.dropped == {"description": 1, "difficult": 1}
    assert write_coco(labels, tmp_path / "a.json").dropped == {"description": 1}
    [image] = read_coco(tmp_path / "a.json").values()
    assert image.area.tolist() == [64] and image.class_id.tolist() == [1]
