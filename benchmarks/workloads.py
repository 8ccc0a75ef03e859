"""What is timed, against what, and the target for each ratio.

A workload builds its input once, outside the timing, and returns one call for each contender.
"""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import powerboxes
import supervision as sv
import supervision.metrics
from supervision.detection.shapes.boxes import move_oriented_boxes

import geomkit as gk
from benchmarks import baselines, scenes, threads
from geomkit._ranges import short_buffers
from geomkit._shapes import Quads
from tests.data import data_file
from tests.generate import predictions

LOOP = "gated OpenCV loop"


@dataclass
class Workload:
    title: str
    build: Callable  # takes the sizes
    sizes: tuple
    against: dict  # contender: the least ratio of its time to geomkit's, or None for no target


WORKLOADS = []


def add(title, build, sizes, against):
    WORKLOADS.append(Workload(title, build, sizes, against))


def both(call):
    return {"geomkit": partial(call, gk), "supervision": partial(call, sv)}


def rows_of(boxes, scores=None, classes=None):
    scores = scenes.scores(len(boxes)) if scores is None else scores
    return predictions(scores, classes, scenes.envelopes(boxes))


# Overlap


def oriented_iou(boxes, others=None):
    a, degrees_a = scenes.corners(boxes), scenes.in_degrees(boxes)
    b, degrees_b = (
        (a, degrees_a) if others is None else (scenes.corners(others), scenes.in_degrees(others))
    )
    return both(lambda library: library.oriented_box_iou_batch(a, b)) | {
        "engine opencv": partial(gk.oriented_box_iou_batch, a, b, engine="opencv"),
        LOOP: partial(baselines.opencv_loop, a, b),
        "OpenCV loop, no gate": partial(baselines.opencv_loop, a, b, gated=False),
        "rasterized": partial(baselines.rasterized, a, b),
        "shapely": partial(baselines.shapely_tree, a, b),
        "powerboxes": partial(powerboxes.rotated_iou_distance, degrees_a, degrees_b),
    }


def self_iou(count):
    return oriented_iou(scenes.scatter(count))


def video(count):
    """So few boxes may or may not overlap, so one seed says little."""
    frames = [oriented_iou(scenes.scatter(count, seed)) for seed in range(20)]
    return {name: lambda name=name: [frame[name]() for frame in frames] for name in frames[0]}


def box_iou(count):
    a, b = (scenes.envelopes(scenes.scatter(count, seed)) for seed in (0, 1))
    return both(lambda library: library.box_iou_batch(a, b))


ALL = dict.fromkeys(
    [LOOP, "powerboxes", "supervision", "engine opencv", "shapely", "OpenCV loop, no gate"]
)
add("Self IoU, Scatter 10", self_iou, (10,), {LOOP: 1 / 2, "powerboxes": None})
add("Self IoU, Scatter 10, 20 frames", video, (10,), {LOOP: 1 / 2})
add("Self IoU, Scatter 50", self_iou, (50,), {LOOP: 1, "powerboxes": None})
add("Self IoU, Scatter 200", self_iou, (200,), ALL | {LOOP: 3, "rasterized": None})
add("Self IoU, Scatter 500", self_iou, (500,), ALL | {"rasterized": None})
add(
    "Self IoU, Scatter 1,000",
    self_iou,
    (1000,),
    ALL | {LOOP: 8, "powerboxes": 1.3, "supervision": 150},
)
add("Self IoU, Crowd", lambda n: oriented_iou(scenes.crowd(n)), (300,), {LOOP: 5, "powerboxes": 1})
add(
    "Two Scatter sets, 1,000 x 1,000",
    lambda n: oriented_iou(scenes.scatter(n), scenes.scatter(n, 1)),
    (1000,),
    {LOOP: 6, "powerboxes": 1},
)
add("Box IoU, 100 x 100", box_iou, (100,), {"supervision": 1})
add("Box IoU, 2,000 x 2,000", box_iou, (2000,), {"supervision": 1})


def kernel(count):
    """Both rows of each pair are from Crowd; the screen before the kernel is bypassed."""
    quads = Quads(scenes.corners(scenes.crowd()))
    pairs = np.random.default_rng(0).integers(0, len(quads), (2, count))
    chunks = np.array_split(pairs, count // quads.pairs_per_chunk + 1, axis=1)

    def run():
        with short_buffers():
            for i, j in chunks:
                quads.intersection(i, quads, j)

    return {"geomkit": run}


def threaded_matrix(count):
    a = scenes.corners(scenes.crowd(count))
    return {
        "geomkit": partial(gk.oriented_box_iou_batch, a, a),
        "two threads": partial(threads.matrix, a),
    }


def threaded_pairs(count):
    a = scenes.corners(scenes.clusters(count))
    return {
        "geomkit": partial(gk.oriented_box_iou_pairs, a),
        "two threads": partial(threads.pairs, a),
    }


add("Kernel, 1,000,000 pairs", kernel, (1_000_000,), {})
add("Self IoU, Crowd of 1,000", threaded_matrix, (1000,), {"two threads": None})
add("Sparse pairs, Clusters 100,000", threaded_pairs, (100_000,), {"two threads": None})


# Suppression, merging and matching


def oriented_nms(count):
    boxes = scenes.clusters(count)
    rows, quads, degrees = rows_of(boxes), scenes.corners(boxes), scenes.in_degrees(boxes)
    return both(lambda library: library.oriented_box_non_max_suppression(rows, quads)) | {
        "powerboxes": partial(powerboxes.rtree_rotated_nms, degrees, scenes.scores(count), 0.5, 0.0)
    }


def method(name, count):
    ours, theirs = (scenes.detections(library, scenes.clusters(count)) for library in (gk, sv))
    return {"geomkit": getattr(ours, name), "supervision": getattr(theirs, name)}


def box_nms(count):
    rows = rows_of(scenes.clusters(count))
    return both(lambda library: library.box_non_max_suppression(rows))


def on_masks(name, count):
    boxes = scenes.scatter(count, side=640) * [1, 1, 2, 2, 1]
    masks = scenes.masks(boxes, 640)
    first = scenes.masks(scenes.jitter(boxes), 640) if name == "mask_iou_batch" else rows_of(boxes)
    return both(lambda library: getattr(library, name)(first, masks))


def match(count):
    a, b = (scenes.detections(sv, boxes) for boxes in scenes.two_views(count))
    return both(lambda library: library.match_detections(a, b))


add("Oriented NMS, Clusters 300", oriented_nms, (300,), {"powerboxes": 1 / 2})
add("Oriented NMS, Clusters 2,000", oriented_nms, (2000,), {"supervision": 500, "powerboxes": None})
add("Oriented NMS, Clusters 10,000", oriented_nms, (10_000,), {"powerboxes": 1})
add("Oriented NMS, Clusters 100,000", oriented_nms, (100_000,), {"powerboxes": None})
add("with_nmm, Clusters 2,000", partial(method, "with_nmm"), (2000,), {"supervision": 60})
add(
    "with_soft_nms, Clusters 2,000",
    partial(method, "with_soft_nms"),
    (2000,),
    {"supervision": None},
)
add("Box NMS, Clusters 100", box_nms, (100,), {"supervision": 1 / 1.5})
add("Box NMS, Clusters 10,000", box_nms, (10_000,), {"supervision": 8})
add("Mask IoU, 200 masks", partial(on_masks, "mask_iou_batch"), (200,), {"supervision": 1.5})
add(
    "Mask NMS, 200 masks",
    partial(on_masks, "mask_non_max_suppression"),
    (200,),
    {"supervision": 1.5},
)
add("Match, 20 x 20", match, (20,), {"supervision": 1})
add("Match, 5,000 x 5,000", match, (5000,), {"supervision": 10})


# Scaling and layouts: geomkit against itself


def job(name, boxes, scores=None, classes=None, threshold=0.5):
    found = scenes.detections(gk, boxes, classes)
    found.confidence = found.confidence if scores is None else scores
    rows, quads = rows_of(boxes, scores, classes), found["xyxyxyxy"]
    return {
        "Oriented NMS": partial(gk.oriented_box_non_max_suppression, rows, quads, threshold),
        "with_nmm": partial(found.with_nmm, threshold),
        "Sparse pairs": partial(gk.oriented_box_iou_pairs, quads),
    }[name]


def tenfold(name, count):
    return {
        "geomkit": job(name, scenes.clusters(count)),
        "a tenth": job(name, scenes.clusters(count // 10)),
    }


def piled(name, count):
    return {"geomkit": job(name, scenes.pile(count)), "Clusters": job(name, scenes.clusters(count))}


def laid_out(name, layout, count):
    # At 0.3 each link of the chain suppresses the next.
    return {
        "geomkit": job(name, *scenes.LAYOUTS[layout](count), threshold=0.3),
        "Clusters": job(name, scenes.clusters(count), threshold=0.3),
    }


for name in ("Oriented NMS", "with_nmm", "Sparse pairs"):
    add(f"{name}, Clusters 1,000,000", partial(tenfold, name), (1_000_000,), {"a tenth": 1 / 15})
for name in ("Oriented NMS", "with_nmm"):
    add(f"{name}, Pile 50,000", partial(piled, name), (50_000,), {"Clusters": 1 / 5})
    for layout in scenes.LAYOUTS:
        add(
            f"{name}, 100,000: {layout}",
            partial(laid_out, name, layout),
            (100_000,),
            {"Clusters": 1 / 10},
        )


# Metrics


def score(name, target, data, library=gk):
    metrics = library.metrics
    return getattr(metrics, name)(metrics.MetricTarget(target)).update(*data).compute()


def oriented_metric(name, images, boxes, classes):
    data = scenes.validation_set(sv, images, boxes, boxes, classes)
    pairs = [(found["xyxyxyxy"], wanted["xyxyxyxy"]) for found, wanted in zip(*data, strict=True)]
    return both(partial(score, name, "obb", data)) | {
        "rasterized, IoU alone": lambda: [baselines.rasterized(*pair) for pair in pairs]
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

    return {
        "geomkit": partial(score, "MeanAveragePrecision", "boxes", data),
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
    {"pycocotools": 10, "hotcoco": None, "faster-coco-eval": None, "a tenth": 1 / 12},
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

    return {"geomkit": run}


add("Convert, merge, suppress, match and score 100,000", whole_job, (100_000,), {})


# Shapes, on the COCO sample


@cache
def coco_sample(count):
    """Return the inputs of each kind, as lists of argument tuples."""
    dataset = json.loads(data_file("coco_val2014_100/instances.json").read_text())
    sizes = {image["id"]: (image["width"], image["height"]) for image in dataset["images"]}
    rows = [row for row in dataset["annotations"] if not row["iscrowd"]][:count]
    objects = [[np.reshape(part, (-1, 2)) for part in row["segmentation"]] for row in rows]
    drawn = [
        (gk.merge_multi_segment(parts), sizes[row["image_id"]])
        for parts, row in zip(objects, rows, strict=True)
    ]
    masks = [gk.polygon_to_mask(*arguments).astype(bool) for arguments in drawn]
    xyxy, image_of = (
        gk.xywh_to_xyxy([row["bbox"] for row in rows]),
        np.array([row["image_id"] for row in rows]),
    )
    images = [(np.flatnonzero(image_of == image), sizes[image]) for image in np.unique(image_of)]
    stacks = [(np.array([masks[row] for row in members]), size) for members, size in images]
    return {
        "all outlines": [([part for parts in objects for part in parts],)],
        "outline": [(part,) for parts in objects for part in parts],
        "parts": [(parts,) for parts in objects if len(parts) > 1],
        "outline, size": drawn,
        "mask": [(mask,) for mask in masks],
        "masks": [(stack,) for stack, _ in stacks],
        "masks, offset, size": [(stack, np.array([9, 9]), size) for stack, size in stacks],
        "rle, size": [(gk.mask_to_rle(mask, True), mask.shape[::-1]) for mask in masks],
        "boxes": [(xyxy,)],
        "corners": [(gk.xyxy_to_polygons(xyxy),)],
        "boxes, size": [(xyxy[members], size) for members, size in images],
    }


def on_coco(name, kind, extra, count):
    calls = [(*arguments, *extra) for arguments in coco_sample(count)[kind]]

    def run(library):
        function = getattr(library, name, move_oriented_boxes)
        for arguments in calls:
            function(*arguments)

    return both(run)


def on_coco_detections(name, count):
    sample = coco_sample(count)
    images = list(zip(sample["boxes, size"], sample["masks"], strict=True))
    found = {
        lib: [(lib.Detections(xyxy, *masks), size) for (xyxy, size), masks in images]
        for lib in (gk, sv)
    }
    if name == "complement":
        return both(lambda lib: [one.complement(size) for one, size in found[lib]])
    return both(
        lambda lib: [one.get_anchors_coordinates(lib.Position[name]) for one, _ in found[lib]]
    )


for name, kind, extra, target in [
    ("filter_polygons_by_area", "all outlines", [100], 3),
    ("approximate_polygon", "outline", [0.5], 8),
    ("merge_multi_segment", "parts", [], 1),
    ("polygon_to_xyxy", "outline", [], 1),
    ("get_polygon_center", "outline", [], 1),
    ("polygon_to_mask", "outline, size", [], 1),
    ("mask_to_polygons", "mask", [], 1),
    ("mask_to_rle", "mask", [True], 1),
    ("rle_to_mask", "rle, size", [], 1),
    ("mask_to_roi", "mask", [], 1),
    ("contains_holes", "mask", [], 1),
    ("contains_multiple_segments", "mask", [], 1),
    ("filter_segments_by_distance", "mask", [], 1),
    ("mask_to_xyxy", "masks", [], 1),
    ("calculate_masks_centroids", "masks", [], 1),
    ("move_masks", "masks, offset, size", [], 1),
    ("xyxy_to_mask", "boxes, size", [], 1),
    ("xywh_to_xyxy", "boxes", [], 1),
    ("xyxy_to_xywh", "boxes", [], 1),
    ("xcycwh_to_xyxy", "boxes", [], 1),
    ("xyxy_to_xcycarh", "boxes", [], 1),
    ("xyxy_to_polygons", "boxes", [], 1),
    ("xyxyxyxy_to_xyxy", "corners", [], 1),
    ("clip_boxes", "boxes", [(500, 400)], 1),
    ("pad_boxes", "boxes", [3], 1),
    ("scale_boxes", "boxes", [1.5], 1),
    ("denormalize_boxes", "boxes", [(500, 400)], 1),
    ("move_boxes", "boxes", [np.array([9, 9])], 1),
    ("move_oriented_boxes", "corners", [np.array([9, 9])], 1),
]:
    add(f"COCO: {name}", partial(on_coco, name, kind, extra), (1000,), {"supervision": target})
for name in ("BOTTOM_CENTER", "CENTER_OF_MASS", "complement"):
    add(f"COCO: {name}", partial(on_coco_detections, name), (1000,), {"supervision": 1})


def seams(count, clumps=1):
    def merge(count):
        side = 100 * count**0.5
        shift = np.arange(count)[:, None, None] % clumps * 10 * side
        parts = list(scenes.corners(scenes.scatter(count, side=side)) + shift)
        return partial(gk.merge_multi_segment, parts, shortest_seams=True)

    return {"geomkit": merge(count), "a tenth": merge(count // 10)}


def importing():
    """With cached bytecode for both, as after an installation."""
    cache = tempfile.TemporaryDirectory()

    def run(module):
        caching = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache.name}
        subprocess.run(
            [sys.executable, "-c", f"import {module}"], check=True, env=os.environ | caching
        )

    return {"geomkit": partial(run, "geomkit"), "numpy": partial(run, "numpy")}


add("Shortest seams, 1,000 parts", seams, (1000,), {"a tenth": 1 / 30})
add(
    "Shortest seams, 1,000 parts in 2 clumps",
    partial(seams, clumps=2),
    (1000,),
    {"a tenth": 1 / 30},
)
add("Start Python and import", importing, (), {"numpy": 1 / 1.3})
