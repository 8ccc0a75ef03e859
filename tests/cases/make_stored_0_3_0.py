"""Write `stored_0_3_0.pickle` and the label files in `written_0_3_0/`, with the installed geomkit.

They are what `python -m tests.cases.make_stored_0_3_0` wrote with version 0.3.0, Python 3.10 and
NumPy 1.26.0. Do not write them again: a later release gets files of its own.
"""

import os
import pickle
import tempfile
import warnings
from pathlib import Path

import geomkit as gk
from tests.cases import make_stored_0_1_0, make_stored_0_2_0

HERE = Path(__file__).parent
SIZE = (12, 10)
VOC = """<annotation><filename>a.jpg</filename><size><width>12</width><height>10</height></size>
<object><name>cat</name><difficult>1</difficult>
<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>9.5</xmax><ymax>5</ymax></bndbox></object>
<object><name>dog</name></object></annotation>"""
# How to read back each set that `write` writes.
READERS = {
    "instances.json": ("read_coco", {}),
    "masks.json": ("read_coco", {}),
    "results.json": ("read_coco", {}),
    "dota": ("read_dota", {}),
    "task1": ("read_dota", {}),
    "task2": ("read_dota", {}),
    **{
        task: ("read_yolo", {"task": task, "resolution_wh": SIZE})
        for task in ("detect", "obb", "segment")
    },
}


def write(folder):
    """Write a set in each form, and return the last report."""
    rows, labels = make_stored_0_2_0.detections(), gk.labels

    def a_set(name, scored=False):
        image = rows[name][:]
        image.confidence, image.data = image.confidence if scored else None, dict(image.data)
        image.data.pop("class_name", None)
        images = {"quay": image, "sea": gk.Detections.empty()}
        names = {1: "buoy" if scored else "bouée", 3: "ship"}  # results make file names of these
        return labels.Labels(images, names, resolution_wh=SIZE)

    labels.write_coco(a_set("polygons"), folder / "instances.json")
    labels.write_coco(a_set("compact"), folder / "masks.json")
    labels.write_coco(a_set("corners", scored=True), folder / "results.json")
    labels.write_dota(a_set("corners"), folder / "dota")
    labels.write_dota(a_set("corners", scored=True), folder / "task1")
    labels.write_dota(a_set("corners", scored=True), folder / "task2", target="boxes")
    labels.write_yolo(a_set("polygons", scored=True), folder / "detect", task="detect")
    labels.write_yolo(a_set("corners"), folder / "obb", task="obb")
    return labels.write_yolo(a_set("polygons"), folder / "segment", task="segment", min_iou=0.9)


def read_back(folder, name):
    reader, options = READERS[name]
    return getattr(gk.labels, reader)(folder / name, **options)


def objects():
    """Return every public class, by name."""
    made = make_stored_0_2_0.objects() | make_stored_0_1_0.updated_metrics()
    made |= {"Rect": gk.Rect(1, 2, 3, 4.5), "Vector": gk.Vector(gk.Point(0, 1), gk.Point(2, 3))}
    made["Labels mapped"] = made["Labels coco"].map(lambda image: image.to_geometry("obb"))
    home = os.getcwd()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*left out")
        os.chdir(folder)  # so that no pickle holds a path of this machine
        try:
            made["WriteReport"] = write(Path())
            made["Labels from a file"] = gk.labels.read_coco("instances.json")
            Path("a.xml").write_text(VOC)
            made["Labels voc"] = gk.labels.read_voc(".", on_error="skip")
        finally:
            os.chdir(home)
    return made


def describe(value):
    """Return what version 0.2.0 showed of an object, and what has come since."""
    shown = make_stored_0_2_0.describe
    if isinstance(value, gk.metrics.Metric):
        return shown([value.compute(), getattr(value, "report", list)()])
    if isinstance(value, gk.labels.WriteReport):
        names = ("written", "rows", "iou", "left_out", "outside", "renamed", "files")
        return shown([str(value), *(getattr(value, name) for name in names)])
    if isinstance(value, gk.metrics.EvaluationReport):
        return shown([value, value.to_dict(error_costs=True)])
    return shown([value, getattr(value, "skipped", None)])


if __name__ == "__main__":
    stored = {name: (pickle.dumps(own, 4), describe(own)) for name, own in objects().items()}
    write(written := HERE / "written_0_3_0")
    files = {name: describe(read_back(written, name)) for name in READERS}
    (HERE / "stored_0_3_0.pickle").write_bytes(pickle.dumps({"objects": stored, "files": files}, 4))
