"""Build the objects in `stored_0_2_0.pickle`, with whichever geomkit is installed.

That file is what running this one wrote with version 0.2.0, Python 3.10 and NumPy 1.26.0. Do not
write it again: a later release gets a file of its own. For each name it holds the object's own
pickle, and what `describe` said of the object then.
"""

import os
import pickle
import sys
import tempfile
from dataclasses import fields, is_dataclass
from enum import Enum
from pathlib import Path

import numpy as np

import geomkit as gk

METRICS = ["Precision", "Recall", "F1Score", "MeanAverageRecall", "MeanAveragePrecision"]
TARGETS = ["boxes", "obb", "masks", "polygons"]
SQUARE, HOLE = [[1, 1], [9, 1], [9, 7], [1, 7]], [[3, 3], [5, 3], [5, 5]]
DIAMONDS = [[[4, 0], [8, 3], [4, 6], [0, 3]], [[6, 2], [10, 5], [6, 8], [2, 5]]]
INSTANCES = {
    "images": [
        {"id": 9, "width": 12, "height": 10, "file_name": "quay.jpg"},
        {"id": 2, "width": 4, "height": 3, "file_name": "sea.jpg"},
        {"id": 5},
    ],
    "categories": [{"id": 3, "name": "ship"}, {"id": 1, "name": "bouée"}, {"id": 8, "name": "car"}],
    "annotations": [
        {"id": 1, "image_id": 9, "category_id": 3, "segmentation": [[1, 1, 9, 1, 9, 7.5]]},
        {
            "id": 2,
            "image_id": 2,
            "category_id": 1,
            "bbox": [0, 0, 2, 3],
            "iscrowd": 1,
            "segmentation": {"size": [3, 4], "counts": [1, 4, 7]},
        },
        {
            "id": 3,
            "image_id": 9,
            "category_id": 1,
            "bbox": [0, 0, 11, 9],
            "area": 7.5,
            "segmentation": [[0, 0, 3, 0, 0, 3], [8, 6, 11, 6, 11, 9]],
        },
    ],
}
RESULTS = [
    {"image_id": 9, "category_id": 3, "score": 0.5, "bbox": [1, 1, 8, 6]},
    {"image_id": 2, "category_id": 1, "score": 0.75, "bbox": [0, 0, 1, 3]},
    {"image_id": 9, "category_id": 8, "score": 0.25, "bbox": [0, 0, 11, 8]},
]
MASK_RESULT = {
    "image_id": 2,
    "category_id": 1,
    "score": 0.5,
    "segmentation": {"size": [3, 4], "counts": "147"},
}
FILES = {
    "dota/P1.txt": "gsd:0.3\n4 0 8 3 4 6 0 3 ship 0\n6 2 10 5 6 8 2 5 plane 1\n",
    "dota/P2.txt": "",
    "task1/Task1_ship.txt": "P1 0.9 4 0 8 3 4 6 0 3.5\nP2 0.3 4 0 8 3 4 6 0 3\n",
    "task2/Task2_ship.txt": "P1 0.8 0 0 8 6\n",
    "detect/classes.txt": "cat\ndog\n",
    "detect/a.txt": "1 .5 .5 .25 .5\n0 .2 .2 .1 .1\n",
    "detect/b.txt": "",
    "obb/a.txt": "0 .4 0 .8 .3 .4 .6 0 .3 .9\n",
    "segment/a.txt": "1 .1 .1 .9 .1 .9 .7\n0 .5 .5 .2 .2\n",
}


def read_labels():
    """Return a set from each reader. The paths are relative, since pickles may hold them."""
    read_coco, read_dota, read_yolo = gk.labels.read_coco, gk.labels.read_dota, gk.labels.read_yolo
    home = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            for name, text in FILES.items():
                Path(name).parent.mkdir(exist_ok=True)
                Path(name).write_text(text)
            coco, dota = read_coco(INSTANCES), read_dota("dota")
            broken = {**INSTANCES["annotations"][2], "segmentation": [[0, 0, 3]]}
            return {
                "coco": coco,
                "coco results": read_coco(RESULTS, like=coco),
                "coco results alone": read_coco(RESULTS),
                "coco masks": read_coco([MASK_RESULT], like=coco),
                "coco with a bad outline": read_coco({**INSTANCES, "annotations": [broken]}),
                "dota": dota,
                "dota task 1": read_dota("task1", like=dota),
                "dota task 2": read_dota("task2"),
                "yolo detect": read_yolo("detect", task="detect", resolution_wh=(80, 40)),
                "yolo obb": read_yolo("obb", task="obb"),
                "yolo segment": read_yolo("segment", task="segment", resolution_wh=(20, 10)),
                "yolo normalised": read_yolo("segment", task="segment", classes=["x", "y"]),
            }
        finally:
            os.chdir(home)


def detections():
    scored = {"confidence": [0.75, 0.5], "class_id": [3, 1]}
    polygons = gk.Detections.from_polygons([[SQUARE, HOLE], [[HOLE], [DIAMONDS[1]]]], **scored)
    dense = np.arange(240).reshape(2, 10, 12) % 7 < 3
    masks = gk.Detections.from_arrays(polygons.xyxy, mask=dense, tracker_id=[8, 9], **scored)
    extra = {"data": {"class_name": ["a", "bé"], "ignore": [0, 1]}, "metadata": {"fps": 30}}
    return {
        "polygons": polygons,
        "dense": masks,
        "compact": masks.to_compact_masks(),
        "corners": gk.Detections.from_oriented_boxes(DIAMONDS, **scored, **extra),
    }


def objects():
    """Return every public class but the five metrics, by name."""
    rows, read = detections(), read_labels()
    made = {f"Detections {name}": value for name, value in rows.items()}
    made |= {f"Labels {name}": value for name, value in read.items()}
    for name, value in rows.items():
        made[f"Labels of {name}"] = gk.labels.Labels({("a", 1): value, 7: gk.Detections.empty()})
    made["Labels with names"] = gk.labels.Labels({"a": rows["dense"]}, {1: "one", 3: "three"})
    made["Labels of nothing"] = gk.labels.Labels({})
    made["Point"] = gk.Point(1.5, 2)
    made["Polygons"] = gk.Polygons([[SQUARE, HOLE], [], [[HOLE], [DIAMONDS[1]]]])
    made["CompactMask tight"] = rows["compact"].mask
    made["CompactMask cropped"] = gk.CompactMask.from_crops([[[0, 1], [1, 1]]], [[5, 2]], (9, 8))
    found, truth = read["coco results"], read["coco"]
    made["ConfusionMatrix"] = gk.ConfusionMatrix.from_detections(found, truth, truth.classes, 0.1)
    evaluate = gk.metrics.evaluate
    made["report coco"] = evaluate(found, truth, metric_target="boxes")
    made["report masks"] = evaluate(read["coco masks"], truth, metric_target="masks")
    made["report voc"] = evaluate(
        read["dota task 1"], read["dota"], metric_target="obb", protocol="voc07"
    )
    made["report normalised"] = evaluate(
        read["yolo obb"], read["yolo obb"], metric_target="obb", iou_thresholds=[0.25, 0.5]
    )
    for name in METRICS:
        metric = getattr(gk.metrics, name)("polygons")
        made[f"{name}Result"] = metric.update(rows["polygons"][:1], rows["polygons"]).compute()
    try:
        _ = made["report voc"].stats
    except gk.metrics.NotComputedError as error:
        made["NotComputedError"] = error
    for kind in (getattr(module, name) for module in (gk, gk.metrics) for name in module.__all__):
        if isinstance(kind, type) and issubclass(kind, Enum):
            made[kind.__name__] = list(kind)
    return made


def attempt(function, *arguments, **options):
    try:
        return describe(function(*arguments, **options))
    except ValueError:
        return "refused"


def scored_against_itself(labels, target):
    found = {
        key: gk.Detections(**vars(labels[key]) | {"confidence": np.ones(len(labels[key]))})
        for key in labels
    }
    return gk.metrics.evaluate(found, labels, metric_target=target).stats


def describe(value):
    """Return all that the public API shows of an object, as built-in types."""
    if isinstance(value, np.ndarray | np.generic):
        return [value.dtype.kind, value.shape, repr(value.tolist())]  # as text, NaN equals NaN
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, dict):
        return {key: describe(item) for key, item in value.items()}
    if isinstance(value, Enum | Exception):
        return repr(value)
    if isinstance(value, gk.Polygons):
        return describe([list(value), value.area, value.xyxy])
    if isinstance(value, gk.CompactMask):
        return describe([value.to_dense(), value.bbox_xyxy])
    if isinstance(value, gk.labels.Labels):
        return [
            [list(value), value.classes, value.resolution_wh, value.file_names],
            [attempt(value.__getitem__, key) for key in value],
            [attempt(scored_against_itself, value, target) for target in TARGETS],
        ]
    if not is_dataclass(value):
        return value
    public = [field.name for field in fields(value) if not field.name.startswith("_")]
    shown = {name: getattr(value, name) for name in public}
    if isinstance(value, gk.metrics.EvaluationReport):
        shown["figures"] = [value.mAP, value.ap_per_class, attempt(lambda: value.stats), str(value)]
        shown["verdicts"] = [value.verdicts(), value.verdicts(0.9), value.best_threshold()]
    return describe(shown)


if __name__ == "__main__":
    stored = {}
    for name, value in objects().items():
        fresh, description = pickle.dumps(value, protocol=4), describe(value)
        stored[name] = fresh, description
        if (used := pickle.dumps(value, protocol=4)) != fresh:  # it has filled a cache
            stored[f"{name}, used"] = used, description
    sys.stdout.buffer.write(pickle.dumps(stored, protocol=4))
