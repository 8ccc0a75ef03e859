"""`write_yolo` adds a split to a data set, and touches nothing else."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import supervision as sv
import yaml

import geomkit as gk
from geomkit.labels import Labels, read_voc, read_yolo, write_yolo
from tests.support.label_files import is_link_to, picture, refuses, tags, tree, voc, warns

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def labelled(key, *classes, **settings):
    """Return a set of one image, which has a row of each class."""
    boxes = [[0, 0, 4, 2 + k] for k in range(len(classes))]
    image = gk.Detections.from_arrays(boxes, class_id=range(len(classes)), **settings)
    return Labels({key: image}, classes)


def on_disk(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def add(tmp_path):
    photos = tree(tmp_path / "photos", {"a.jpg": picture(8, 8), "b.png": picture(16, 8, "PNG")})

    def write(split, labels, **settings):
        settings = {"task": "detect", "images": photos} | settings
        return write_yolo(labels, tmp_path / "set", split=split, **settings)

    return write


def test_a_later_split_takes_its_ids_from_the_first_and_appends_new_names(tmp_path, add):
    root = tmp_path / "set"
    report = add("train", labelled("a", "no", "storage tank"))
    assert report.files == ["labels/train/a.txt", "images/train/a.jpg", "data.yaml"]
    before = on_disk(root / "labels") | on_disk(root / "images") | on_disk(tmp_path / "photos")
    add("val", labelled("b", "grúa", "storage-tank"))
    assert before.items() < on_disk(tmp_path).items()
    assert yaml.safe_load((root / "data.yaml").read_bytes()) == {
        "train": "images/train",
        "val": "images/val",
        "names": {0: "no", 1: "storage tank", 2: "grúa"},
    }
    folders = (str(root / name) for name in ("images/val", "labels/val", "data.yaml"))
    [(_, pixels, loaded)] = sv.DetectionDataset.from_yolo(*folders)
    assert pixels.shape == (8, 16, 3) and loaded.class_id.tolist() == [2, 1]
    assert loaded.xyxy.tolist() == [[0, 0, 4, 2], [0, 0, 4, 3]]
    assert (root / "images/val/b.png").is_symlink() or os.name == "nt"


def test_images_are_copied_where_links_fail(tmp_path, add, monkeypatch):
    def refuse(*arguments):
        raise OSError

    monkeypatch.setattr(type(tmp_path), "symlink_to", refuse)
    add("train", labelled("a", "cat"))
    copy = tmp_path / "set/images/train/a.jpg"
    assert not copy.is_symlink() and copy.read_bytes() == picture(8, 8)


def test_the_other_lines_of_a_data_yaml_stay(tmp_path, add):
    text = "# Pets\npath: /srv\ntrain: [x, y]  # both\nnc: 1\nnames:\n- cat\n# Source\nlicense: no"
    tree(tmp_path, {"set/data.yaml": text})
    add("val", labelled("b", "dog"))
    changed = (tmp_path / "set/data.yaml").read_text()
    assert changed.startswith("# Pets\npath: /srv\ntrain: [x, y]  # both\nnc: 2\nnames:\n")
    assert "  0: cat\n  1: dog\n# Source\nlicense: no\n" in changed
    assert read_yolo(tmp_path / "set")["b"].class_id.tolist() == [1]
    with refuses("has a split 'train' elsewhere", "overwrite", kind=FileExistsError):
        add("train", labelled("a", "cat"))


def test_a_split_is_replaced_only_on_request(tmp_path, add):
    add("train", labelled("a", "cat"))
    before = on_disk(tmp_path)
    with refuses("overwrite=True", kind=FileExistsError):
        add("train", labelled("a", "dog"))
    assert on_disk(tmp_path) == before
    add("train", labelled("a", "dog"), overwrite=True)
    assert read_yolo(tmp_path / "set")["a"]["class_name"].tolist() == ["dog"]


@pytest.mark.parametrize("overwrite", [False, True])
def test_images_that_are_in_their_place_stay_as_they_are(tmp_path, add, overwrite):
    own = tree(tmp_path, {"set/images/train/day/a.jpg": picture(8, 8)}) / "set/images/train"
    before = on_disk(own)
    add("train", labelled("a", "cat"), images=own if overwrite else None, overwrite=overwrite)
    assert on_disk(own) == before and not (own / "day/a.jpg").is_symlink()
    assert (tmp_path / "set/labels/train/day/a.txt").read_text() == "0 0.25 0.125 0.5 0.25\n"


@pytest.mark.parametrize("folder", ["Annotations", "JPEGImages"])
def test_images_beside_the_labels_need_not_be_named(tmp_path, add, folder):
    box = tags("bndbox", xmin=0, ymin=0, xmax=32, ymax=24)
    tree(tmp_path, {"Annotations/a.xml": voc(f"<name>cat</name>{box}")})
    tree(tmp_path, {f"{folder}/a.jpg": picture(64, 48)})
    add("train", read_voc(tmp_path / "Annotations"), images=None)
    write_yolo(read_yolo(tmp_path / "set"), tmp_path / "copy", task="detect", split="val")
    assert is_link_to(tmp_path / "copy/images/val/a.jpg", tmp_path / folder / "a.jpg")


def test_without_images_the_labels_are_written_with_a_hint(tmp_path, add):
    with warns("no images", "`images`"):
        add("train", Labels(labelled("a", "cat"), ["cat"], resolution_wh=(8, 8)), images=None)
    assert len(read_yolo(tmp_path / "set")["a"]) == 1


def test_scores_are_dropped_since_trainers_refuse_them(tmp_path, add):
    assert add("train", labelled("a", "cat", confidence=[0.5])).dropped == {"confidence": 1}
    assert (tmp_path / "set/labels/train/a.txt").read_text() == "0 0.25 0.125 0.5 0.25\n"


@pytest.mark.parametrize(
    ("split", "labels", "causes"),
    [
        ("../x", labelled("a", "cat"), ["`split` is '../x'"]),
        ("names", labelled("a", "cat"), ["`split` is 'names'"]),
        ("val", labelled("c", "cat"), ["photos", "'c'"]),
        ("val", Labels(labelled("b", "cat"), resolution_wh=(8, 16)), ["16 by 8", "8 by 16"]),
        ("val", labelled("b", "0"), ["data.yaml", "only numbers", "`classes`"]),
    ],
)
def test_what_cannot_be_added_leaves_the_set_as_it_was(tmp_path, add, split, labels, causes):
    add("train", labelled("a", "cat"))
    before = on_disk(tmp_path)
    with refuses(*causes):
        add(split, labels)
    assert on_disk(tmp_path) == before


def test_two_splits_at_once_never_give_one_id_two_names(tmp_path, add):
    barrier = threading.Barrier(2)

    def attempt(split, key):
        barrier.wait()
        try:
            return add(split, labelled(key, split)) and split
        except FileExistsError:
            return None

    with ThreadPoolExecutor(2) as pool:
        added = list(filter(None, pool.map(attempt, ["train", "val"], "ab")))
    assert added
    for split in added:
        [image] = read_yolo(tmp_path / "set", split=split).values()
        assert image["class_name"].tolist() == [split]
