"""Write `stored_0_4_0.pickle` and the label files in `written_0_4_0/`, with the installed geomkit.

They are what `python -m tests.cases.make_stored_0_4_0` wrote with version 0.4.0, Python 3.10 and
NumPy 1.26.0. Do not write them again: a later release gets files of its own.
"""

import json
import os
import pickle
import tempfile
import warnings
from pathlib import Path

import numpy as np

import geomkit as gk
from tests.cases import make_stored_0_2_0, make_stored_0_3_0

HERE = Path(__file__).parent
READERS = [*make_stored_0_3_0.READERS, "copy.json", "set"]
LABELME = {
    "imagePath": "a.jpg",
    "imageWidth": 12,
    "imageHeight": 10,
    "shapes": [{"label": "cat", "shape_type": "polygon", "points": [[1, 1], [9, 1], [9, 7.5]]}],
}


def coco_with_other_fields():
    instances = make_stored_0_2_0.INSTANCES
    first, *others = instances["annotations"]
    first = first | {"id": 70, "keypoints": [2, 2, 1], "attributes": {"moored": True}}
    return gk.labels.read_coco(
        instances | {"licenses": [{"id": 1}], "annotations": [first, *others]}
    )


def write(folder):
    """Write a set in each form."""
    make_stored_0_3_0.write(folder)
    gk.labels.write_coco(coco_with_other_fields(), folder / "copy.json")
    sized = gk.labels.read_coco(folder / "instances.json")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "There are no images")
        gk.labels.write_yolo(sized, folder / "set", task="segment", split="val")


def read_back(folder, name):
    if name == "set":
        return gk.labels.read_yolo(folder / name, resolution_wh=make_stored_0_3_0.SIZE)
    if name == "copy.json":
        return gk.labels.read_coco(folder / name)
    return make_stored_0_3_0.read_back(folder, name)


def objects():
    """Return every public class, by name."""
    made = make_stored_0_3_0.objects()
    made["Letterbox"] = gk.Letterbox((1920, 1080), (640, 384), stretch=True)
    # Any function that pickles by a public name stands in for a model.
    made["InferenceSlicer"] = gk.InferenceSlicer(gk.mask_to_roi, (64, 32), 8, "non_max_merge")
    made["Labels with other fields"] = coco_with_other_fields()
    cars = np.arange(101)[:, None] * 10 + [0, 0, 8, 8]
    dense = gk.Detections(cars, None, np.linspace(0.5, 1, 101), np.zeros(101, np.int64))
    made["report of a dense scene"] = gk.metrics.evaluate({"a": dense[1:]}, {"a": dense})
    rotated = made["Detections corners"]
    made["mAP that chose corners"] = gk.metrics.MeanAveragePrecision().update(rotated[1:], rotated)
    home = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # so that no pickle holds a path of this machine
        try:
            Path("a.json").write_text(json.dumps(LABELME))
            made["Labels labelme"] = gk.labels.read_labelme(".")
            made["WriteReport with dropped fields"] = gk.labels.write_dota(
                coco_with_other_fields(), "dota"
            )
        finally:
            os.chdir(home)
    return made


def describe(value):
    """Return what version 0.3.0 showed of an object, and what has come since."""
    shown = make_stored_0_2_0.describe
    if isinstance(value, gk.Letterbox):
        return shown([repr(value), value.undo(gk.Detections(np.array([[8.0, 8, 64, 32]])))])
    if isinstance(value, gk.InferenceSlicer):
        return shown(vars(value) | {"callback": value.callback.__name__})
    return [make_stored_0_3_0.describe(value), getattr(value, "dropped", None)]


if __name__ == "__main__":
    stored = {name: (pickle.dumps(own, 4), describe(own)) for name, own in objects().items()}
    write(written := HERE / "written_0_4_0")
    files = {name: describe(read_back(written, name)) for name in READERS}
    (HERE / "stored_0_4_0.pickle").write_bytes(pickle.dumps({"objects": stored, "files": files}, 4))
