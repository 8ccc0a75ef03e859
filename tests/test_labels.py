"""`Labels` and its readers, on clean files and on those that people really have."""

import copy
import json
import os
import pickle
import re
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
from geomkit._formats import files
from geomkit._geometry import BY_TARGET
from geomkit.labels import Labels, read_coco, read_dota, read_yolo
from tests.support.label_files import TRIANGLE, instances, refuses, same
from tests.support.public_data import data_file, oriented_labels


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Return a function that writes texts by stem into a new folder."""

    def write(**texts):
        path = tmp_path_factory.mktemp("labels")
        for stem, text in texts.items():
            (path / f"{stem}.txt").write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write


def boxes(*class_id, **fields):
    return gk.Detections.from_arrays([[0, 0, 4, 2]] * len(class_id), class_id=class_id, **fields)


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


# YOLO

CLEAN_YOLO = "0 .5 .5 .2 .2\n1 .3 .3 .1 .1\n"
PETS = ["cat", "guide dog"]


@pytest.mark.parametrize(
    "text",
    [
        "0.0 .5 .5 .2 .2\n1.0e+00 .3 .3 .1 .1",
        "\ufeff0 .5 .5 .2 .2 \r\n\r\n  \n1\t.3\t.3  .1\u00a0.1\r\n\r\n",
        "0 .5 .5 .2 .2\r1 .3 .3 .1 .1",
        "0,.5,.5,.2,.2\n1, .3, .3, .1, .1,,\n,,,,,,",
        "cat .5 .5 .2 .2\nguide dog .3 .3 .1 .1",
        "cat,+0.5,5E-1,.2,.2\nguide dog,.3,.3,.1,.1",
    ],
)
def test_yolo_traits_read_as_the_clean_file(folder, text):
    clean, other = (read_yolo(folder(a=t), task="detect", classes=PETS) for t in (CLEAN_YOLO, text))
    assert same(other, clean) and clean["a"].confidence is None
    assert clean["a"].xyxy == pytest.approx(np.array([[8, 8, 12, 12], [5, 5, 7, 7]]) / 20)
    assert clean["a"].class_id.tolist() == [0, 1] and clean["a"]["class_name"].tolist() == PETS


@pytest.mark.parametrize(
    ("task", "line", "cause"),
    [
        ("detect", "bird .5 .5 .2 .2", "'bird' is neither a number nor the name of a class"),
        ("detect", "0 .5 .5 .2 .2 7", "track id"),
        ("segment", "0 .1 .1 .4 .1 .2 .3 7", "track id"),
        ("detect", "0 .5 .5 .2 .2 .9 7", "6 numbers"),
        ("detect", "0 .1 .1 .4 .1 .2 3", "Check `task`"),
        ("obb", "0 .5 .5 .2 .2", "four corners"),
        ("segment", "0 .5 .5 .2", "3 numbers"),
        ("segment", "0", "0 numbers follow the class, so the segment has no points"),
        ("segment", "0 .41", "has no points"),
        ("segment", "0 0,5 0,5 0,2 0,2", "decimals with a point"),
        ("obb", "0 0,5 0,5 0,2 0,2", "decimals with a point"),
        ("detect", "0;.5;.5;.2;.2", "separate all fields"),
        ("detect", "0,.5,,.5,.2,.2", "'' is not a number"),
        ("detect", "0 .5 nan .2 .2", "not finite"),
        ("detect", "0.5 .5 .5 .2 .2", "whole number"),
        ("detect", "-1 .5 .5 .2 .2", "whole number"),
        ("detect", "2 .5 .5 .2 .2", "class 2 is not among"),
        ("detect", "0 .5 .5 -.2 .2", "negative size"),
        ("detect", "0 320 240 64 48", "Divide pixels"),
    ],
)
def test_yolo_errors_name_the_file_line_and_cause(folder, task, line, cause):
    good = "0 .1 .1 .4 .1 .4 .3 .1 .3" if task == "obb" else "0 .5 .5 .2 .2"
    with refuses("c.txt line 3:", cause):
        read_yolo(folder(a=good, b="", c=f"{good}\r\n\r\n{line}", d=good), task=task, classes=PETS)


def test_yolo_scores_are_on_all_lines_or_none(folder):
    scored = "0 .5 .5 .2 .2 .91\n"
    assert read_yolo(folder(a=scored), task="detect")["a"].confidence.tolist() == [0.91]
    with refuses("a.txt line 2: there is no score", "a.txt line 1"):
        read_yolo(folder(a=scored + "0 .3 .3 .1 .1"), task="detect")
    with refuses("a.txt line 1: there is no score", "b.txt line 1"):
        read_yolo(folder(a=CLEAN_YOLO, b=scored), task="detect")


@pytest.mark.parametrize("task", ["detect", "obb", "segment"])
def test_yolo_empty_and_absent_files_have_no_objects(folder, task):
    labels = read_yolo(folder(a=""), task=task, resolution_wh={"a": (4, 4), "b": (8, 2)})
    assert {key: len(image) for key, image in labels.items()} == {"a": 0, "b": 0}
    assert list(read_yolo(folder(), task=task, like=labels)) == ["a", "b"]
    assert len(read_yolo(folder(), task=task)) == 0


def test_yolo_keeps_corners_outside_the_image(folder):
    with pytest.warns(UserWarning, match="far outside"):
        labels = read_yolo(folder(a="0 .9 .1 1.08 .2 1 .4 .8 -.3"), task="obb")
    assert labels["a"]["xyxyxyxy"].tolist() == [[[0.9, 0.1], [1.08, 0.2], [1, 0.4], [0.8, -0.3]]]
    assert labels["a"].xyxy.tolist() == [[0.8, -0.3, 1.08, 0.4]] and labels.resolution_wh == {}


def test_yolo_takes_classes_txt_as_the_names(folder):
    path = folder(a=CLEAN_YOLO, classes="\ufeffcat \r\ngrúa\r\n\r\n", **{"._a": b"\0\5\x16\xff"})
    labels = read_yolo(path, task="detect")
    assert list(labels) == ["a"] and labels.classes == {0: "cat", 1: "grúa"}
    assert read_yolo(path, task="detect", classes=PETS).classes == dict(enumerate(PETS))
    assert read_yolo(folder(a=CLEAN_YOLO), task="detect").classes == {0: "0", 1: "1"}


def test_yolo_reads_a_public_set(folder):
    images = oriented_labels("pens_obb")
    texts = {
        f"{k:03}": "".join(
            f"{label} {' '.join(map(repr, (quad / [640, 480]).ravel().tolist()))}\n"
            for quad, label in zip(*image, strict=True)
        )
        for k, image in enumerate(images)
    }
    labels = read_yolo(folder(**texts), task="obb", resolution_wh=(640, 480))
    for found, (corners, class_id) in zip(labels.values(), images, strict=True):
        assert found["xyxyxyxy"] == pytest.approx(corners) and (found.class_id == class_id).all()


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"task": "pose"}, ValueError, "`task`"),
        ({"resolution_wh": (0, 4)}, ValueError, "`resolution_wh`"),
        ({"resolution_wh": {"a": (4.5, 4)}}, ValueError, "`resolution_wh['a']`"),
        ({"resolution_wh": {"b": (4, 4)}}, ValueError, "a.txt line 1: this image has no size"),
        ({"resolution_wh": {}}, ValueError, "a.txt line 1: this image has no size"),
        ({"like": {"a": boxes(0)}}, TypeError, "`like`"),
        ({"like": Labels({"b": boxes(0)})}, ValueError, "a.txt line 1: image 'a' is not among"),
        ({"like": Labels({"a": boxes(0)}, ["cat"])}, ValueError, "line 2: class 1 is not among"),
    ],
)
def test_yolo_refuses_arguments(folder, options, kind, message):
    with refuses(message, kind=kind):
        read_yolo(folder(a=CLEAN_YOLO), **{"task": "detect"} | options)


def test_like_lends_keys_sizes_and_class_ids_across_formats(folder):
    sized = {"width": 100, "height": 20}
    truth = read_coco(
        {
            "images": [
                {"id": 1, "file_name": "val\\2.jpg"} | sized,
                {"id": 2, "file_name": "val/x.y.png"} | sized,
                {"id": 3} | sized,
            ],
            "categories": [{"id": 4, "name": "guide dog"}, {"id": 9, "name": "cat"}],
        }
    )
    path = folder(**{"2": CLEAN_YOLO, "x.y": "0 .5 .5 1 1"})
    found = read_yolo(path, task="detect", classes=PETS, like=truth)
    assert list(found) == [1, 2, 3] and found.classes == truth.classes
    assert found[1].class_id.tolist() == [9, 4] and found[2].xyxy.tolist() == [[0, 0, 100, 20]]
    named = read_yolo(folder(**{"3": "cat .5 .5 1 1"}), task="detect", like=truth)
    assert named[3] == found[2]
    assert read_dota(folder(Task2_cat="x.y .5 1 1 9 5"), like=truth)[2].class_id.tolist() == [9]

    unnamed = read_yolo(folder(**{"0042": "3 .5 .5 1 1"}), task="detect", resolution_wh=(8, 8))
    results = read_coco([{"image_id": 42, "category_id": 5, "bbox": [0, 0, 1, 1]}], like=unnamed)
    assert len(results["0042"]) == 1 and results.classes == {3: "3", 5: "5"}


def test_digits_are_names_only_if_they_were_given_as_names(folder):
    path = folder(a=CLEAN_YOLO)
    named, unnamed = (read_yolo(path, task="detect", classes=c) for c in (["0", "1"], None))
    swapped = read_yolo(path, task="detect", classes=["1", "0"], like=named)
    pets = read_yolo(path, task="detect", classes=PETS, like=unnamed)
    assert swapped["a"].class_id.tolist() == [1, 0]
    assert pets["a"].class_id.tolist() == [0, 1] and pets.classes == dict(enumerate(PETS))


def test_sizes_by_key_take_a_stem_for_its_own_file(folder):
    like = read_coco({"images": [{"id": 1, "file_name": "2.jpg"}, {"id": 2, "file_name": "1.jpg"}]})
    found = read_yolo(folder(), task="obb", resolution_wh={"2": (3, 4), 2: (5, 6)}, like=like)
    assert found.resolution_wh == {1: (3, 4), 2: (5, 6)}


# DOTA

CLEAN_DOTA = "1 1 9 1 9 5 1 5 ship 0\n2 6 8 6 8 9 2 9 small-vehicle 1\n"


@pytest.mark.parametrize(
    "text",
    [
        "imagesource:drone\ngsd:0.3\n" + CLEAN_DOTA,
        "\ufeffacquisition dates:2016-05-04\r\nimagesource: GF, JL\r\ngsd:null\r\n" + CLEAN_DOTA,
        "1.0 1 9 1 9 5 1 5.00 ship 0\n2 6 8 6 8 9 2 9e0 small-vehicle 1.0",
        "1 1 9 1 9 5 1 5 ship\n2 6 8 6 8 9 2 9 small-vehicle 2",
        "1,1,9,1,9,5,1,5,ship,\n\n2\t6 8 6 8 9 2 9 small-vehicle 1 \r\n",
    ],
)
def test_dota_traits_read_as_the_clean_file(folder, text):
    clean, other = (read_dota(folder(A=t, B="gsd:1")) for t in (CLEAN_DOTA, text))
    assert same(other, clean) and clean.classes == {0: "ship", 1: "small-vehicle"}
    assert clean["A"]["xyxyxyxy"][0].tolist() == [[1, 1], [9, 1], [9, 5], [1, 5]]
    assert clean["A"]["difficult"].tolist() == clean["A"]["ignore"].tolist() == [False, True]
    assert clean["B"]["xyxyxyxy"].shape == (0, 4, 2)


def test_dota_results_take_the_ids_of_like(folder):
    truth = read_dota(folder(A=CLEAN_DOTA, B="", **{"C 1": ""}))
    results = {
        "Task1_small-vehicle": "C 1 .3 2 2 8 2 8 6 2 6\nA .4 2 2 8 2 8 6 2 6",
        "Task1_air_port": "A .9 0 0 1 0 1 1 0 1",
        "Task1_ship": "",
    }
    found = read_dota(folder(**results), like=truth)
    assert found.classes == truth.classes | {2: "air_port"} and list(found) == list(truth)
    assert found["A"].class_id.tolist() == [2, 1] and found["A"].confidence.tolist() == [0.9, 0.4]
    assert found["C 1"].xyxy.tolist() == [[2, 2, 8, 6]] and len(found["B"]) == 0


def test_dota_task2_gives_axis_aligned_boxes(folder):
    [found] = read_dota(folder(Task2_ship="A .9 1 1 9 5")).values()
    assert found.xyxy.tolist() == [[1, 1, 9, 5]] and "xyxyxyxy" not in found.data


def test_dota_results_on_tiles_need_the_tiles_labels(folder):
    results = folder(Task1_ship="A__1__824___0 .4 2 2 8 2 8 6 2 6")
    for like in (None, read_dota(folder(A=CLEAN_DOTA))):
        with refuses("Task1_ship.txt line 1:", "merge_tiles"):
            read_dota(results, like=like)
    tiles = read_dota(folder(A__1__824___0=CLEAN_DOTA))
    assert len(read_dota(results, like=tiles)["A__1__824___0"]) == 1


@pytest.mark.parametrize(
    ("stem", "line", "cause"),
    [
        ("A", "1 1 9 1 9 5 1 5", "class"),
        ("A", "1 1 9 1 9 5 1 ship 0", "'ship' is not a number"),
        ("A", "0 .1 .1 .9 .1 .9 .5 .1 .5", "class"),
        ("A", "1 1 9 1 9 5 1 5 7 7 ship 0", "class"),
        ("A", "1 1 9 1 9 5 1 5 ship 0.93", "difficulty"),
        ("A", "1 1 9 1 9 5 1 5 ship 0.93 0", "class"),
        ("A", "1 1 9 1 9 5 1 5 ship 0 1 1 9 1 9 5 1 5 ship 0", "class"),
        ("A", "1 1 9 1 9 5 1 inf ship", "not finite"),
        ("ship", "A .9 1 1 9 1 9 5 1 5", "Task1_<class>.txt"),
        ("Z", "1 1 9 1 9 5 1 5 ship", "image 'Z' is not among"),
        ("Task1_ship", "Z .9 1 1 9 1 9 5 1 5", "image 'Z' is not among"),
        ("Task1_ship", "A 2 2 8 2 8 6 2 6 .4", "score"),
        ("Task1_ship", "A .9 1 1 9 5", "6 fields"),
        ("Task2_ship", "A .9 1 1 9 1 9 5 1 5", "10 fields"),
        ("Task2_ship", "A .9 9 1 1 5", "negative size"),
    ],
)
def test_dota_errors_name_the_file_line_and_cause(folder, stem, line, cause):
    with refuses(f"{stem}.txt line 2:", cause):
        read_dota(folder(**{stem: "\n" + line}), like=read_dota(folder(A=CLEAN_DOTA)))


def test_dota_results_on_tiles_are_read_with_the_tiles_as_keys(folder):
    results, tile = folder(Task1_ship="A__1__824___0 .9 1 1 9 1 9 5 1 5"), "A__1__824___0"
    like = Labels(dict.fromkeys([tile], gk.Detections.empty()), ["ship"])
    scene = gk.merge_tiles([read_dota(results, like=like)[tile]], [[824, 0, 1848, 1024]])
    assert scene.xyxy.tolist() == [[825, 1, 833, 5]]


def test_dota_refuses_files_of_two_kinds(folder):
    for other in ("A", "Task2_ship"):
        with refuses("different kinds"):
            read_dota(folder(Task1_ship="", **{other: ""}))


def test_accents_match_however_they_are_spelled(folder):
    truth = read_dota(folder(**{"é": "1 1 9 1 9 5 1 5 grúa"}))
    found = read_dota(folder(**{"Task2_gru\u0301a": "e\u0301 .9 1 1 9 5"}), like=truth)
    assert found.classes == truth.classes and found["é"].class_id.tolist() == [0]


# Any text file

READERS = [read_dota, lambda path: read_yolo(path, task="segment", resolution_wh=(9, 7))]


@pytest.mark.parametrize("read", READERS)
def test_files_that_cannot_be_read_are_named(folder, read, monkeypatch):
    for encoding, line in [("utf-16", 1), ("cp1252", 2)]:
        with refuses(f"a.txt line {line}", "UTF-8"):
            read(folder(a="\ngrúa".encode(encoding)))
    with refuses("no .txt files"):
        read(folder(a="").parent)
    with refuses("absent", kind=FileNotFoundError):
        read(folder() / "absent")
    with refuses("`folder`", kind=TypeError):
        read(None)
    monkeypatch.setattr(files, "MAX_TEXT_BYTES", 9)
    with refuses("a.txt has 10 bytes"):
        read(folder(a="\n" * 10))


@st.composite
def spelled(draw, rows):
    """Draw the text of rows of fields, in any of the ways that mean the same."""
    lines = []
    for fields in rows:
        forms = st.sampled_from(["{}", "{:.17e}", "{:+.20f}"])
        words = [f if isinstance(f, str) else draw(forms).format(f) for f in fields]
        gap, edge = (draw(st.sampled_from(s)) for s in ([" ", "\t", "  ", ",", ", "], ["", " "]))
        lines += [edge + gap.join(words) + edge] + [edge] * draw(st.integers(0, 1))
    ending = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    return draw(st.sampled_from(["", "\ufeff"])) + ending.join(lines)


SHARES = st.integers(0, 64).map(lambda k: k / 64)
QUADS = st.lists(st.tuples(st.integers(0, 2), st.lists(SHARES, min_size=8, max_size=8)), max_size=4)


@given(QUADS, SHARES, st.data())
def test_any_spelling_gives_the_same_numbers(folder, rows, score, data):
    yolo = data.draw(spelled([[label, *xy, score] for label, xy in rows]))
    dota = data.draw(spelled([[*xy, "abc"[label], label] for label, xy in rows]))
    found = read_yolo(folder(a=yolo), task="obb", classes=list("abc"))["a"]
    truth = read_dota(folder(a=dota))["a"]
    for image in (found, truth):
        assert image["xyxyxyxy"].reshape(-1, 8).tolist() == [xy for _, xy in rows]
        assert image["class_name"].tolist() == ["abc"[label] for label, _ in rows]
    assert not rows or found.confidence.tolist() == [score] * len(rows)
    assert truth["difficult"].tolist() == [label > 0 for label, _ in rows]


JUNK = st.sampled_from(["", *" ,;-e.\0\n\x0c#", "nan", "1e999", "9" * 30, "٣", " 7", " .5", "ship"])


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 3), JUNK), min_size=1, max_size=3))
def test_damaged_text_is_refused_by_line_or_keeps_every_row(folder, edits):
    samples = [
        (READERS[0], "a", CLEAN_DOTA),
        (READERS[0], "Task1_ship", "A .4 2 2 8 2 8 6 2 6\nB .5 2 2 8 2 8 6 2 6\n"),
        (READERS[1], "a", "0 .5 .5 .2 .2\n1 .1 .1 .4 .1 .2 .3\n"),
    ]
    for read, stem, text in samples:
        for place, removed, junk in edits:
            text = text[:place] + junk + text[place + removed :]
        try:
            labels = read(folder(**{stem: text}))
        except ValueError as error:
            assert re.search(rf"{stem}\.txt line \d+: ", str(error))
        else:
            filled = [line for line in text.split("\n") if line.replace(",", "").strip()]
            assert sum(map(len, labels.values())) == len(filled)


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
    rows = [{"iscrowd": flag, "bbox": [0, 0, 0, 0]} for flag in (1, True, "1", "true")]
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
        ("[[7, 1, 1, 4, 4, 0.9, 3]]", "results[0] is [7, 1,"),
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


def test_coco_refuses_what_is_no_file_or_too_large(tmp_path, monkeypatch):
    with refuses("not a regular file"):
        read_coco(tmp_path)
    with refuses("`source`", kind=TypeError):
        read_coco(7)
    monkeypatch.setattr(files, "MAX_JSON_BYTES", 2)
    (tmp_path / "a.json").write_text("[ ]")
    with refuses("a.json has 3 bytes"):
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


def shapes_of(labels, target):
    """Return what scoring gets for all rows."""
    table = labels._table
    return table.measured(gk.MetricTarget(target), np.arange(len(table.class_id)))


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
def test_a_table_holds_the_shapes_of_its_images(target):
    labels = read_coco(data_file("coco_val2014_100/instances.json"))
    images = dict(labels)
    geometry = BY_TARGET[gk.MetricTarget(target)]
    each = [geometry.prepare(geometry.read(image, "")) for image in images.values()]
    for whole in (labels, Labels(images, labels.classes)):
        shapes, area = shapes_of(whole, target)
        assert (shapes.extents == np.concatenate([one.extents for one in each])).all()
        assert (shapes.values == np.concatenate([one.values for one in each if len(one)])).all()
        assert (area == np.concatenate([image["area"] for image in images.values()])).all()


def test_dense_masks_of_any_height_give_the_same_table():
    rng = np.random.default_rng(0)
    dense = {height: boxes(0, 0, mask=rng.random((2, height, 6)) < 0.2) for height in (7, 3, 5)}
    shapes, area = shapes_of(Labels(dense), "masks")
    masks = [mask for image in dense.values() for mask in image.mask]
    assert area.tolist() == [mask.sum() for mask in masks]
    bounds = [gk.mask_to_xyxy(mask[None], coordinate_convention="exclusive")[0] for mask in masks]
    assert (shapes.xyxy == bounds).all()


@pytest.mark.parametrize("empty", [[], [[]], None, ...])
def test_an_empty_segmentation_is_fine_only_for_boxes(empty):
    labels = read_coco(instances({}, {"segmentation": empty, "area": ...}))
    assert shapes_of(labels, "boxes").area.tolist() == labels[7]["area"].tolist() == [8, 16]
    assert labels[7].mask[0].any() and not labels[7].mask[1].any()
    assert read_coco(instances({"segmentation": empty}))[7].mask is None
    for target in ("masks", "polygons"):
        with refuses("annotations[1] (id 6): the segmentation is empty"):
            shapes_of(labels, target)


def test_a_part_of_two_points_has_no_area():
    labels = read_coco(instances({}, {"segmentation": [[1, 1, 4, 4], [], TRIANGLE]}))
    assert (labels[7].mask[0] == labels[7].mask[1]).all() and labels[7].area.tolist() == [8, 8]


def test_an_absent_area_or_box_is_the_segmentations():
    absent = {"area": ..., "bbox": ...}
    labels = read_coco(instances(absent, absent | {"segmentation": LEFT_COLUMNS}, {"area": ...}))
    assert labels[7].xyxy.tolist() == [[5, 5, 9, 9], [0, 0, 3, 10], [5, 5, 9, 9]]
    assert labels[7]["area"].tolist() == shapes_of(labels, "polygons").area.tolist() == [8, 30, 8]


def test_run_lengths_are_outlined_along_their_pixels():
    masks = np.random.default_rng(1).random((5, 10, 12)) < [[[p]] for p in (0, 0.1, 0.5, 0.9, 1)]
    masks[1, :, :4] = False
    rles = [{"size": [10, 12], "counts": gk.mask_to_rle(mask)} for mask in masks]
    labels = read_coco(instances(*({"segmentation": rle} for rle in rles), {}))
    assert (labels[7].mask[:5].to_dense() == masks).all()
    for outline, mask in zip(labels[7][gk.config.POLYGON_DATA_FIELD], masks, strict=False):
        assert (gk.polygon_to_mask(outline, (12, 10), rule="center") == mask).all()
    assert shapes_of(labels, "polygons").shapes.area.tolist() == [*masks.sum(axis=(1, 2)), 8]


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [
        (LEFT_COLUMNS | {"size": [12, 10]}, "height first"),
        (LEFT_COLUMNS | {"counts": [0, 30]}, "covers 30 pixels"),
        (LEFT_COLUMNS | {"counts": "0 ~"}, "no RLE character"),
        (LEFT_COLUMNS | {"counts": None}, "counts"),
        ({"counts": [120]}, 'lacks "size"'),
        ([[1, 1, 9, 1, 9]], '"segmentation" is [[1, 1, 9, 1, 9]]'),
        ([[1, 1], [9, 1], [9, 9]], "a list of rings"),
        ([[[1, 1], [9, 1], [9, 9], [1, 9]]], "a list of rings"),
        ([[1, 1, 9, 1, 9, float("inf")]], "finite"),
        ("119199", "a list of rings"),
    ],
)
def test_a_damaged_segmentation_is_refused_only_when_it_is_needed(segmentation, cause):
    rows = [{"segmentation": each} for each in ([TRIANGLE], LEFT_COLUMNS, segmentation)]
    labels = read_coco(instances(*rows))
    assert len(shapes_of(labels, "boxes").shapes) == 3
    for use in (lambda: labels[7], *(partial(shapes_of, labels, t) for t in ("masks", "polygons"))):
        with refuses("annotations[2] (id 7): ", cause):
            use()


def test_outlines_and_fills_cost_what_their_runs_do():
    side = 20_000
    corners = {"size": [side, side], "counts": [0, 1, side * side - 2, 1]}
    square = [{"id": 7, "width": side, "height": side}]
    labels = read_coco(instances({"segmentation": corners}, images=square))
    assert shapes_of(labels, "polygons").shapes.area.tolist() == [2]
    strip = {"segmentation": [[0, 1, 10**6, 1, 10**6, 3, 0, 3]]}
    with refuses("runs", "the limit is"):
        read_coco(instances(*[strip] * 300, images=[{"id": 7, "width": 10**6, "height": 9}]))[7]


def test_results_alone_take_their_sizes_from_their_first_rle():
    rles = [LEFT_COLUMNS, LEFT_COLUMNS | {"size": [12, 10]}]
    results = instances(*({"segmentation": rle} for rle in rles))["annotations"]
    assert read_coco(results[:1]).resolution_wh == {7: (12, 10)}
    with refuses("results[1]", '"size" is [12, 10]'):
        read_coco(results)[7]


def test_yolo_segments_are_polygons_and_with_a_size_masks(folder):
    path = folder(a="0 .5 .5 .25 .5 .9\n0 .125 .25 .5 .25 .25 .75 .8")
    rings = [[[6, 2], [10, 2], [10, 6], [6, 6]], [[2, 2], [8, 2], [4, 6]]]
    image = read_yolo(path, task="segment", resolution_wh=(16, 8))["a"]
    assert gk.Polygons(image[gk.config.POLYGON_DATA_FIELD]) == gk.Polygons(rings)
    assert image.confidence.tolist() == [0.9, 0.8] and image.xyxy[1].tolist() == [2, 2, 8, 6]
    for mask, ring in zip(image.mask, rings, strict=True):
        assert (mask == gk.polygon_to_mask(ring, (16, 8), rule="coco")).all()
    normalised = read_yolo(path, task="segment")
    assert normalised["a"].mask is None and (normalised["a"].area * 128).tolist() == [16, 12]
    with refuses("a.txt line 1: masks need the size of the image"):
        shapes_of(normalised, "masks")


@pytest.mark.parametrize("target", ["obb", "masks", "polygons"])
def test_geometry_that_a_file_lacks_is_refused(folder, target):
    with refuses("b.txt line 1: ", "measure boxes instead"):
        shapes_of(read_yolo(folder(a="", b=CLEAN_YOLO), task="detect"), target)
    for empty in (read_yolo(folder(a=""), task="detect"), read_coco([]), Labels({})):
        assert len(shapes_of(empty, target).shapes) == 0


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
