"""Ultralytics loads the data sets that `write_yolo` makes, and keeps every image and row."""

import socket

import numpy as np
import pytest

import geomkit as gk
from tests.support.label_files import picture, tree
from tests.support.public_data import data_file


@pytest.fixture
def load(monkeypatch):
    """Return what loads a split as training does, with no network."""

    def refuse(*arguments, **settings):
        raise OSError("The tests run offline.")

    monkeypatch.setenv("YOLO_OFFLINE", "1")
    monkeypatch.setattr(socket, "getaddrinfo", refuse)  # it looks for a font even so
    monkeypatch.setattr(socket.socket, "connect", refuse)
    pytest.importorskip("ultralytics")
    from ultralytics.data import YOLODataset
    from ultralytics.data.utils import check_det_dataset

    def loaded(root, split, task):
        data = check_det_dataset(str(root / "data.yaml"), autodownload=False)
        return data["names"], YOLODataset(data[split], data=data, task=task, augment=False)

    return loaded


def with_images(labels, folder):
    sizes, names = labels.resolution_wh, labels.file_names
    return tree(folder, {names[key]: picture(*sizes[key]) for key in labels})


@pytest.mark.parametrize("task", ["detect", "obb", "segment"])
def test_the_coco_sample_keeps_every_image(tmp_path, load, task):
    labels = gk.labels.read_coco(data_file("coco_val2014_100/instances.json"))
    images, root = with_images(labels, tmp_path / "photos"), tmp_path / "set"
    report = gk.labels.write_yolo(labels, root, task=task, split="train", images=images)

    names, loaded = load(root, "train", task)
    assert len(loaded) == len(labels) == 100
    found = [names[int(each)] for image in loaded.labels for each in image["cls"].ravel()]
    class_ids = {key: image.class_id for key, image in labels.items()}
    expected = [labels.classes[class_ids[key][row]] for key, row in report.rows]
    assert sorted(found) == sorted(expected) and len(found) > 800
    assert loaded[0]["img"].shape[0] == 3


@pytest.mark.parametrize("task", ["detect", "obb", "segment"])
def test_splits_share_their_classes_and_namesakes_their_labels(tmp_path, load, task):
    def add(split, classes):
        boxes = {f"{folder}/1.jpg": [[10, 10, 30, 20 + k]] for k, folder in enumerate("ab")}
        rows = {
            name: gk.Detections.from_arrays(box, class_id=[k], confidence=[0.5])
            for k, (name, box) in enumerate(boxes.items())
        }
        names = dict(zip(rows, rows, strict=True))
        labels = gk.labels.Labels(rows, classes, resolution_wh=(40, 40), file_names=names)
        images = with_images(labels, tmp_path / split)
        gk.labels.write_yolo(labels, tmp_path / "set", task=task, split=split, images=images)

    add("train", ["no", "dog"])
    add("val", ["dog", "grúa: 7"])
    names, loaded = load(tmp_path / "set", "val", task)
    assert names == {0: "no", 1: "dog", 2: "grúa: 7"}
    assert [image["cls"].tolist() for image in loaded.labels] == [[[1]], [[2]]]
    boxes = np.concatenate([image["bboxes"] for image in loaded.labels]) * 40
    assert boxes == pytest.approx(np.array([[20, 15, 20, 10], [20, 15.5, 20, 11]]))
