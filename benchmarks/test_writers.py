"""Converting label sets, from a file to files."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from benchmarks import conversions, files
from benchmarks.groups import Call, against

# supervision paints a mask for every object, which for the whole set would take 11 GB.
SHARE_FOR_SUPERVISION = 10


@pytest.fixture
def out(tmp_path):
    """Each call of a conversion writes to a new folder in this one."""
    yield tmp_path
    shutil.rmtree(tmp_path)


def rows_in(folder):
    """Return the numbers on each line of the label files."""
    paths = sorted(Path(folder).rglob("0*.txt"))
    return [
        np.array(line.split(), float) for path in paths for line in path.read_text().splitlines()
    ]


def share_of_each_class(folder):
    """The rings differ, since supervision traces its masks again. It loses a few that way."""
    classes = [int(row[0]) for row in rows_in(folder)]
    return np.bincount(classes, minlength=files.CLASSES) / len(classes)


@against("supervision")
def test_coco_to_yolo_segments(group, written, out):
    images = group.size(files.COCO_IMAGES // SHARE_FOR_SUPERVISION)
    instances = written(files.write_coco, images) / "instances.json"
    photographs = conversions.blank_images(instances, out / "images")
    peer = partial(conversions.to_yolo_by_supervision, instances, photographs, out)
    calls = {
        "geomkit": partial(conversions.to_yolo, instances, out),
        "supervision": Call(peer, tolerance=0.01),
    }
    title = "COCO to YOLO segments, 500 images"
    group.time(title, calls, answer=share_of_each_class, peak_memory=True)
