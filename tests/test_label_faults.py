"""Damaged label files: `on_error="skip"`, mutations, and files against their parsed values."""

import json
import pickle
import re
import warnings
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import geomkit as gk
from geomkit.labels import read_coco, read_dota, read_voc, read_yolo
from tests.support.label_files import instances, picture, refuses, same, tags, tree, voc, warns
from tests.support.public_data import data_file

RLE = {"size": [10, 12], "counts": "0n0j2"}
CAT = "<name>cat</name>" + tags("bndbox", xmin=1, ymin=2, xmax=9, ymax=5)
SHIP = "<name>ship</name>" + tags("robndbox", cx=5, cy=5, w=8, h=1, angle=0.5)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return lambda files: tree(tmp_path_factory.mktemp("labels"), files)


def yolo(task, **options):
    return partial(read_yolo, task=task, **options)


def coco(folder, **options):
    return read_coco(folder / "a.json", **options)


# Skipping

SKIPPED_LINES = [
    (
        yolo("detect", classes=["cat", "dog"]),
        "a.txt",
        ["0 .5 .5 .2 .2", "1 .3 .3 .1 .1", "1 .1 .1 .4 .1 .2 .3", "0 .6 .6 .1 .1"],
        ["0 .5", "x y", "2 .5 .5 .2 .2", "0 nan 0 0 0", "0 .5 .5 -1 1", "0 .5 .5 .2 .2 .9", "1"],
    ),
    (
        yolo("segment", resolution_wh=(8, 8)),
        "a.txt",
        ["0 .1 .1 .4 .1 .2 .3 .9", "3 .5 .5 .2 .2 .8"],
        ["0 .41", "7 90 90 20 20 .5", "8 .5 .5 .2 .2", "-1 .5 .5 .2 .2 .8", "9 .5 .5 .2 .2 7"],
    ),
    (yolo("obb"), "a.txt", ["0 .4 0 .8 .3 .4 .6 0 .3"], ["1 .5 .5 .2 .2", "1e300 0 0 0 0 0 0 0 0"]),
    (
        read_dota,
        "a.txt",
        ["1 1 9 1 9 5 1 5 ship 0", "2 6 8 6 8 9 2 9 car 1"],
        ["1 1 9 1", "1 1 9 1 9 5 1 5 van 7", "1 1 9 1 9 5 1 inf bus", "1 1 9 1 9 5 1 5 0"],
    ),
    (
        read_dota,
        "Task2_ship.txt",
        ["A .9 1 1 9 5", "B .8 2 2 9 5"],
        ["A .9 9 1 1 5", "A 7 1 1 9 5"],
    ),
]


@pytest.mark.parametrize(("read", "name", "good", "bad"), SKIPPED_LINES)
def test_skipping_gives_the_set_without_the_bad_lines(written, read, name, good, bad):
    folder = written({name: "\n".join([*bad[:2], good[0], *bad[2:], *good[1:]])})
    with refuses(f"{name} line", 'on_error="skip"'):
        read(folder)
    with warns(f"{len(bad)} rows or files were left out, and {len(good)} rows") as caught:
        labels = read(folder, on_error="skip")
    assert len(caught) == 1 and same(labels, read(written({name: "\n".join(good)})))
    lines = [int(re.search(rf"{name} line (\d+): ", message)[1]) for message in labels.skipped]
    assert lines == [1, 2, *range(4, len(bad) + 2)]
    assert pickle.loads(pickle.dumps(labels)).skipped == labels.skipped


BAD_ANNOTATIONS = [
    ({"bbox": [np.inf, np.inf, -np.inf, -np.inf]}, '"bbox" is [inf, inf, -inf, -inf]'),
    ({"bbox": [1, 2, -3, 4], "area": -1}, "negative width"),
    ({"bbox": ..., "segmentation": []}, "a box or a segmentation"),
    ({"image_id": 8}, "image 8 is not among"),
    ({"image_id": None}, '"image_id" is missing'),
    ({"category_id": 9}, "class 9 is not among"),
    ({"score": 0.5}, "most others have none"),
    ({"segmentation": [[1, 1, 9]]}, "a list of rings"),
    ({"segmentation": RLE | {"counts": "0~"}}, "no RLE character"),
    ({"attributes": {"rotation": np.nan}}, '"rotation" is nan'),
]


def test_skipping_gives_the_set_without_the_bad_annotations(written):
    good = [{"segmentation": RLE}, {"bbox": [0, 1, 2, 3]}]
    dataset = instances(good[0], *(change for change, _ in BAD_ANNOTATIONS), good[1])
    dataset["annotations"].append(7)
    with warns("11 rows or files were left out") as caught:
        labels = coco(written({"a.json": json.dumps(dataset)}), on_error="skip")
    assert len(caught) == 1 and same(labels, read_coco(instances(*good)))
    for row, (_, cause) in enumerate(BAD_ANNOTATIONS, start=1):
        message = labels.skipped[row - 1]
        assert f"a.json annotations[{row}] (id {row + 5}): " in message and cause in message
        assert "on_error" not in message
    assert labels.skipped[-1].endswith("annotations[12]: it is 7, not an object. Fix or remove it.")


def test_rows_keep_their_places_in_errors_after_skipping(written):
    with warns("1 rows"):
        boxes = read_yolo(
            written({"a.txt": "1", "b.txt": "0 1 1 0 0"}), task="detect", on_error="skip"
        )
    with warns("1 rows"):
        listed = read_coco(
            instances({"image_id": 8, "segmentation": []}, {"segmentation": []}), on_error="skip"
        )
    for labels, place in [(boxes, "b.txt line 1"), (listed, "annotations[1] (id 6)")]:
        with refuses(place, "there are no corners"):
            gk.metrics.evaluate({}, pickle.loads(pickle.dumps(labels)), metric_target="obb")


def test_whole_files_can_be_skipped(written):
    xml = {"a.xml": "<", "b.xml": voc(CAT, "<name>cat</name>", SHIP, head="")}
    with warns("2 rows or files"):
        labels = read_voc(written(xml), on_error="skip")
    assert [len(image) for image in labels.values()] == [0, 2]
    assert "a.xml line 1" in labels.skipped[0] and "b.xml line 4" in labels.skipped[1]

    files = {f"labels/{key}.txt": "0 .5 .5 .5 .5" for key in "ab"} | {"labels/c.txt": b"\xff"}
    files |= {"images/a.jpg": picture(4, 4), "images/b.jpg": b"", "images/c.jpg": picture(4, 4)}
    with warns("3 rows or files"):
        labels = read_yolo(written(files), task="detect", on_error="skip")
    assert [len(image) for image in labels.values()] == [1, 0, 0]


def test_thousands_of_skipped_rows_are_summed_up_by_cause():
    rows = [{"image_id": 100 + k} for k in range(3000)] + [{"area": -k} for k in range(1, 41)]
    with warns("3,040 rows", "3,000 such as", "image 100", "40 such as", '"area"') as caught:
        assert len(read_coco(instances({}, *rows), on_error="skip").skipped) == 3040
    assert len(caught) == 1 and len(str(caught[0].message).splitlines()) == 3


def test_skipping_every_row_is_an_error(written):
    with refuses("No row could be read", "2 such as", "image 8"):
        read_coco(instances({"image_id": 8}, {"image_id": 9}), on_error="skip")
    with refuses("No row could be read", "a.xml line 1"):
        read_voc(written({"a.xml": "<"}), on_error="skip")


@pytest.mark.parametrize("read", [read_dota, read_voc, yolo("obb"), read_coco])
def test_on_error_is_checked(written, read):
    with refuses("`on_error` is 'ignore'"):
        read(written({}), on_error="ignore")


# Mutations

SAMPLES = {
    "coco": (
        coco,
        "a.json",
        json.dumps(instances({}, {"segmentation": RLE}, {"attributes": {"rotation": 9}})),
    ),
    "results": (
        coco,
        "a.json",
        json.dumps(
            [{"image_id": k, "category_id": 1, "score": 0.5, "poly": [*range(8)]} for k in (1, "b")]
        ),
    ),
    "dota": (read_dota, "a.txt", "gsd:0.3\n1 1 9 1 9 5 1 5 ship 0\n2 6 8 6 8 9 2 9 car 1\n"),
    "task 1": (read_dota, "Task1_a.txt", "A .4 2 2 8 2 8 6 2 6\nB .5 2 2 8 2 8 6 2 6\n"),
    "detect": (yolo("detect"), "a.txt", "0 .5 .5 .2 .2 .9\n1 .3 .3 .1 .1 .8\n"),
    "segment": (
        yolo("segment", resolution_wh=(9, 7)),
        "a.txt",
        "0 .5 .5 .2 .2\n1 .1 .1 .4 .1 .2 .3",
    ),
    "voc": (read_voc, "a.xml", voc(CAT + "<difficult>1</difficult>", SHIP)),
    "yaml": (yolo("detect"), "data.yaml", "path: .\nval: [images]\nnames:\n  0: cat\n  1: 'dog'\n"),
}
IMAGES = {"images/a.png": picture(4, 4, "PNG"), "labels/a.txt": "1 .5 .5 .2 .2"}
JUNK = [*' ,:-e.09\0\n\r\t"[]{}<>&*é', "", "null", "NaN", "1e999", "9" * 30, "}, {", "true"]
EDITS = st.lists(
    st.tuples(st.integers(0, 2**16), st.integers(0, 3), st.sampled_from(JUNK)),
    min_size=1,
    max_size=3,
)


def mutated(sample, edits):
    for place, removed, junk in edits:
        place %= len(sample) + 1
        sample = sample[:place] + junk + sample[place + removed :]
    return sample


def outcome(read, *arguments, **options):
    """Return every image and the classes, or else the error's words."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            labels = read(*arguments, **options)
        return list(labels.items()), labels.classes, labels.resolution_wh, labels.skipped
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize("kind", SAMPLES)
@given(EDITS)
def test_a_mutated_file_is_read_or_refused_by_name_and_skipping_agrees(written, kind, edits):
    read, name, sample = SAMPLES[kind]
    folder = written({name: mutated(sample, edits)} | (IMAGES if kind == "yaml" else {}))
    strict, lenient = outcome(read, folder), outcome(read, folder, on_error="skip")
    if not isinstance(strict, str):
        assert lenient == strict
        return
    assert str(folder) in strict
    if "on_error" in strict and kind not in ("coco", "results"):
        assert not isinstance(lenient, str) or "No row could be read" in lenient
    assert isinstance(lenient, str) or lenient[-1]


@pytest.mark.parametrize(
    "odd",
    [
        *({"bbox": box} for box in ([1, 1, 2], [1, 1, 2, 2, 0.5], None, [1, 1, 2, True])),
        *(
            {"segmentation": {"size": size, "counts": "0`0"}}
            for size in ([4], [4, 4, 1], [4.5, 4], [4.0, 4], [-4, 4], [2**40, 4])
        ),
        *(
            {"segmentation": rings}
            for rings in ([], [[]], [0, 0, 3, 0, 3, 3], [[0, 0], [3, 0], [3, 3]], [[0, 0, 3]], 7)
        ),
        *({"segmentation": [[0, 0, 3, 0, 3, last]]} for last in ("3", None, 1e30, 10**30)),
    ],
    ids=repr,
)
@pytest.mark.parametrize("usual", [[[0, 0, 2, 0, 2, 2.5]], {"size": [4, 4], "counts": "0`0"}])
def test_an_odd_row_in_a_file_equals_its_parsed_value(written, usual, odd):
    row = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 2, 2], "segmentation": usual}
    content = {
        "images": [{"id": 1, "width": 4, "height": 4}],
        "annotations": [row, row, row, row | odd, row],
    }
    path = written({"a.json": json.dumps(content)}) / "a.json"
    from_file, whole = (outcome(read_coco, each, on_error="skip") for each in (path, content))
    assert from_file[:3] == whole[:3] and len(from_file[0][0][1]) >= 4
    assert [own.replace(str(path), "`source`") for own in from_file[3]] == list(whole[3])


@pytest.mark.parametrize("kind", ["coco", "results"])
@given(EDITS)
def test_a_file_equals_its_parsed_value(written, kind, edits):
    for sample in (SAMPLES[kind][2], mutated(SAMPLES[kind][2], edits)):
        path = written({"a.json": sample}) / "a.json"
        from_file = outcome(read_coco, path, on_error="skip")
        try:
            whole = outcome(read_coco, json.loads(sample), on_error="skip")
        except (json.JSONDecodeError, TypeError):
            assert isinstance(from_file, str)
        else:
            escaped = repr(str(path))[1:-1]  # Windows' backslashes are doubled
            assert repr(from_file).replace(escaped, "`source`") == repr(whole)


@pytest.mark.parametrize("name", ["instances", "bbox_results", "segm_results"])
def test_the_coco_sample_equals_its_parsed_value(name):
    path = data_file(f"coco_val2014_100/{name}.json")
    assert same(read_coco(path), read_coco(json.loads(path.read_bytes())))
