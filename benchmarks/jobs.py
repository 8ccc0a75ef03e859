"""Whole jobs, from files on disk to figures.

Each imports its own library, so that its peak memory counts no other.
"""

import contextlib
import io
from importlib import import_module


def score_coco(instances, results, target):
    import geomkit as gk

    truth = gk.labels.read_coco(instances)
    found = gk.labels.read_coco(results, like=truth)
    return gk.metrics.evaluate(found, truth, metric_target=target).stats


def score_coco_by_peer(peer, instances, results, target):
    """The peers all have the interface of pycocotools."""
    if peer == "pycocotools":
        from pycocotools.coco import COCO as load
        from pycocotools.cocoeval import COCOeval as evaluator
    else:
        library = import_module(peer.replace("-", "_"))
        load = library.COCO
        evaluator = library.COCOeval_faster if peer == "faster-coco-eval" else library.COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        truth = load(str(instances))
        iou_type = {"boxes": "bbox", "masks": "segm"}[target]
        run = evaluator(truth, truth.loadRes(str(results)), iou_type)
        run.evaluate()
        run.accumulate()
        run.summarize()
    return list(run.stats[:12])


def score_yolo(labels, predictions, resolution_wh):
    import geomkit as gk

    truth = gk.labels.read_yolo(labels, task="detect", resolution_wh=resolution_wh)
    found = gk.labels.read_yolo(predictions, task="detect", like=truth)
    return gk.metrics.evaluate(found, truth, metric_target="boxes").mAP


def score_dota(labels, results):
    import geomkit as gk

    truth = gk.labels.read_dota(labels)
    found = gk.labels.read_dota(results, like=truth)
    return gk.metrics.evaluate(found, truth, metric_target="obb", protocol="voc07").mAP
