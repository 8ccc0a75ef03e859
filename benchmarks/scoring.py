"""The metrics."""

import contextlib
import io
from functools import partial
from importlib import import_module

import numpy as np
import supervision as sv

import geomkit as gk
from benchmarks import reading
from benchmarks.harness import OURS, add, each
from tests import baselines, scenes


def score(name, target, data, library=gk):
    metrics = import_module(f"{library.__name__}.metrics")
    return getattr(metrics, name)(metrics.MetricTarget(target)).update(*data).compute()


def oriented_metric(name, images, boxes, classes):
    data = scenes.validation_set(sv, images, boxes, boxes, classes)
    pairs = [(found["xyxyxyxy"], wanted["xyxyxyxy"]) for found, wanted in zip(*data, strict=True)]
    return each(lambda library: partial(score, name, "obb", data, library)) | {
        "supervision": partial(score, name, "obb", data, sv),
        "rasterized, IoU alone": lambda: [baselines.rasterized(*pair) for pair in pairs],
    }


def as_coco(images):
    rows = []
    for image, found in enumerate(images):
        columns = gk.xyxy_to_xywh(found.xyxy), found.class_id, found.confidence, found.box_area
        for box, label, confidence, area in zip(*(c.tolist() for c in columns), strict=True):
            row = {"id": len(rows) + 1, "image_id": image, "category_id": label, "bbox": box}
            rows.append(row | {"score": confidence, "area": area, "iscrowd": 0})
    return rows


def box_map(images):
    import faster_coco_eval
    import hotcoco
    from pycocotools import coco, cocoeval

    data = scenes.validation_set(gk, images, 100, 7, 80)
    tenth = scenes.validation_set(gk, images // 10, 100, 7, 80)
    truth = {
        "images": [{"id": image, "width": 1024, "height": 1024} for image in range(images)],
        "categories": [{"id": label, "name": str(label)} for label in range(80)],
        "annotations": as_coco(data[1]),
    }
    results = as_coco(data[0])

    def reference(dataset):
        loaded = coco.COCO()
        loaded.dataset = dataset
        loaded.createIndex()
        return loaded

    def peer(load, evaluator):
        with contextlib.redirect_stdout(io.StringIO()):
            loaded = load(truth)
            run = evaluator(loaded, loaded.loadRes(results), "bbox")
            run.evaluate()
            run.accumulate()

    return each(lambda library: partial(score, "MeanAveragePrecision", "boxes", data, library)) | {
        "a tenth": partial(score, "MeanAveragePrecision", "boxes", tenth),
        "pycocotools": partial(peer, reference, cocoeval.COCOeval),
        "hotcoco": partial(peer, hotcoco.COCO, hotcoco.COCOeval),
        "faster-coco-eval": partial(peer, faster_coco_eval.COCO, faster_coco_eval.COCOeval_faster),
    }


add(
    "Oriented mAR, 8 images of 50",
    partial(oriented_metric, "MeanAverageRecall", classes=3),
    (8, 50),
    {"supervision": 10, "rasterized, IoU alone": None},
)
add(
    "Oriented mAP, 200 images of 300",
    partial(oriented_metric, "MeanAveragePrecision", classes=15),
    (200, 300),
    {"supervision": 20},
)
add(
    "Box mAP, 5,000 images",
    box_map,
    (5000,),
    {"pycocotools": 10, "hotcoco": 2, "faster-coco-eval": None, "a tenth": 1 / 12},
)


def confusion(images, boxes):
    data = *scenes.validation_set(sv, images, boxes, boxes, 3), ["car", "van", "bus"]
    return {
        name: partial(library.ConfusionMatrix.from_detections, *data)
        for name, library in ((OURS, gk), ("supervision", sv))
    }


add("Confusion matrix, 1 image of 10", confusion, (1, 10), {"supervision": None})
add("Confusion matrix, 1,000 images of 10", confusion, (1000, 10), {"supervision": 1})


def evaluation(target, images, library=gk):
    labels, metrics = (import_module(f"{library.__name__}.{m}") for m in ("labels", "metrics"))
    instances, results = reading.written(target, images)
    truth = labels.read_coco(instances)
    found = labels.read_coco(results, like=truth)
    return partial(metrics.evaluate, found, truth, metric_target=target)


def evaluate_alone(target, images):
    import hotcoco

    instances, results = reading.written(target, images)
    truth = hotcoco.COCO(instances)
    run = hotcoco.COCOeval(truth, truth.loadRes(results), reading.IOU_TYPES[target])
    return each(partial(evaluation, target, images), released=False) | {
        "hotcoco": lambda: (run.evaluate(), run.accumulate())
    }


def evaluate_tenfold(target, images):
    return {OURS: evaluation(target, images), "a tenth": evaluation(target, images // 10)}


for target in reading.IOU_TYPES:
    title = f"Evaluate {target}"
    add(f"{title}, 5,000 images", partial(evaluate_alone, target), (5000,), {"hotcoco": 1})
    add(
        f"{title}, 50,000 images", partial(evaluate_tenfold, target), (50_000,), {"a tenth": 1 / 12}
    )


def whole_job(count):
    boxes, truth = scenes.clusters(count), scenes.detections(gk, scenes.clusters(count)[::10])
    tiles = np.array_split(np.column_stack([boxes, scenes.scores(count)]), 16)

    def run():
        parts = [
            gk.Detections.from_oriented_boxes(
                gk.cxcywhr_to_xyxyxyxy(tile[:, :5]),
                confidence=tile[:, 5],
                class_id=np.zeros(len(tile), int),
            ).translate((0, 0))
            for tile in tiles
        ]
        found = gk.Detections.merge(parts).with_nmm().with_nms()
        gk.match_detections(found, truth, metric_target="obb")
        metric = gk.metrics.MeanAveragePrecision("obb", max_detection_thresholds=(1, 10, None))
        return metric.update(found, truth).compute()

    return {OURS: run}


add("Convert, merge, suppress, match and score 100,000", whole_job, (100_000,), {})
