"""Converters, masks and outlines on the COCO sample, and the time to import."""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache, partial

import numpy as np
import supervision as sv
from supervision.detection.shapes.boxes import move_oriented_boxes

import geomkit as gk
from benchmarks.harness import OURS, add, each
from tests import scenes
from tests.data import data_file


def both(call):
    return each(lambda library: partial(call, library)) | {"supervision": partial(call, sv)}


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

    @cache
    def found(lib):
        return [(lib.Detections(xyxy, *masks), size) for (xyxy, size), masks in images]

    if name == "complement":
        return both(lambda lib: [one.complement(size) for one, size in found(lib)])
    return both(
        lambda lib: [one.get_anchors_coordinates(lib.Position[name]) for one, _ in found(lib)]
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

    return {OURS: merge(count), "a tenth": merge(count // 10)}


def importing():
    """With cached bytecode for both, as after an installation."""
    cache = tempfile.TemporaryDirectory()

    def run(module):
        caching = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache.name}
        subprocess.run(
            [sys.executable, "-c", f"import {module}"], check=True, env=os.environ | caching
        )

    return {OURS: partial(run, "geomkit"), "numpy": partial(run, "numpy")}


add("Shortest seams, 1,000 parts", seams, (1000,), {"a tenth": 1 / 30})
add(
    "Shortest seams, 1,000 parts in 2 clumps",
    partial(seams, clumps=2),
    (1000,),
    {"a tenth": 1 / 30},
)
add("Start Python and import", importing, (), {"numpy": 1 / 1.3}, seconds=10)
