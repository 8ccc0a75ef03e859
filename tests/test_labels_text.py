"""The readers of YOLO's and DOTA's lines, on clean files and on those that people really have."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import geomkit as gk
from geomkit.labels import Labels, read_coco, read_dota, read_yolo
from tests.support.label_files import boxes, refuses, same, scored, sparse_file, tree
from tests.support.public_data import oriented_labels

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
        ("detect", "0 .5 .5 .2 .2 .9 7", "track id"),
        ("detect", "0 .1 .1 .4 .1 .2 3", "set `task`"),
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
        scored(normalised, "masks")


@pytest.mark.parametrize("target", ["obb", "masks", "polygons"])
def test_geometry_that_a_file_lacks_is_refused(folder, target):
    with refuses("b.txt line 1: ", "measure boxes instead"):
        scored(read_yolo(folder(a="", b=CLEAN_YOLO), task="detect"), target)
    for empty in (read_yolo(folder(a=""), task="detect"), read_coco([]), Labels({})):
        assert scored(empty, target).mAP == -1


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
def test_files_that_cannot_be_read_are_named(folder, read):
    for encoding, line in [("utf-16", 1), ("cp1252", 2)]:
        with refuses(f"a.txt line {line}", "UTF-8"):
            read(folder(a="\ngrúa".encode(encoding)))
    with refuses("no .txt files"):
        read(tree(folder(), {"a.json": ""}))
    with refuses("absent", kind=FileNotFoundError):
        read(folder() / "absent")
    with refuses("`folder`", kind=TypeError):
        read(None)
    sparse_file((large := folder()) / "a.txt", 2**30 + 1)
    with refuses("a.txt has 1,073,741,825 bytes"):
        read(large)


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


def test_long_files_keep_the_line_and_the_numbers_of_every_row(tmp_path):
    lines = [f"{row % 3} 0.5 0.5 0.5 0.5 {row / 4096}" for row in range(3000)]
    lines[1500], lines[2500] = "0 .5 .5 .5 .5 .25", "0 0.5 half 0.5 0.5 0.5"
    tree(tmp_path, {"a.txt": "\n".join(lines[:700]), "b.txt": "\n".join(lines[700:])})
    with pytest.warns(UserWarning, match="b.txt line 1801: 'half' is not a number"):
        found = read_yolo(tmp_path, on_error="skip")
    scores = [float(line.split()[-1]) for line in lines if "half" not in line]
    assert [found[key].confidence.tolist() for key in "ab"] == [scores[:700], scores[700:]]
