"""Overlap: matrices, pairs and threads."""

from functools import partial

import numpy as np
import powerboxes
import supervision as sv

import geomkit as gk
from benchmarks.harness import FASTEST_PEER, OURS, RELEASED, add, named
from geomkit import _core
from tests import baselines, scenes

LOOP = "gated OpenCV loop"


def oriented_iou(boxes, others=None):
    a, degrees_a = scenes.corners(boxes), scenes.in_degrees(boxes)
    b, degrees_b = (
        (a, degrees_a) if others is None else (scenes.corners(others), scenes.in_degrees(others))
    )
    return named("oriented_box_iou_batch", a, b) | {
        "supervision": partial(sv.oriented_box_iou_batch, a, b),
        LOOP: partial(baselines.opencv_loop, a, b),
        "rasterized": partial(baselines.rasterized, a, b),
        "shapely": partial(baselines.shapely_tree, a, b),
        "powerboxes": partial(powerboxes.rotated_iou_distance, degrees_a, degrees_b),
    }


def self_iou(scene, count):
    return oriented_iou(scene(count))


def two_sets(count):
    return oriented_iou(scenes.scatter(count), scenes.scatter(count, 1))


def box_iou(scene, count):
    a, b = (scenes.envelopes(scene(count, seed)) for seed in (0, 1))
    return named("box_iou_batch", a, b) | {
        "supervision": partial(sv.box_iou_batch, a, b),
        "powerboxes": partial(powerboxes.iou_distance, a, b),
    }


def aligned(count):
    boxes = scenes.scatter(count)
    a, b = scenes.corners(boxes), scenes.corners(scenes.jitter(boxes))
    return named("oriented_box_iou_aligned", a, b)


def kernel(count):
    """Overlapping pairs from a set that stays in cache, with the gathering of their corners."""
    quads = _core.prepare(_core.Kind.QUADS, scenes.corners(scenes.pile(300)))
    i, j = np.random.default_rng(0).integers(0, len(quads), (2, count))
    return {OURS: partial(_core.aligned, quads, i, quads, j, _core.Divisor.UNION)}


def on_threads(function, scene, count):
    quads = scenes.corners(scene(count))
    arguments = [quads] if function.endswith("pairs") else [quads, quads]

    def run(threads):
        gk.set_num_threads(threads)
        getattr(gk, function)(*arguments)
        gk.set_num_threads(1)

    return {OURS: partial(run, 2), "one thread": partial(run, 1)}


def mask_iou(count):
    boxes = scenes.scatter(count, side=640) * [1, 1, 2, 2, 1]
    a, b = scenes.masks(scenes.jitter(boxes), 640), scenes.masks(boxes, 640)
    return named("mask_iou_batch", a, b) | {"supervision": partial(sv.mask_iou_batch, a, b)}


def mask_area(count):
    boxes = scenes.scatter(count, side=640)
    ours, theirs = (
        library.Detections(scenes.envelopes(boxes), scenes.masks(boxes, 640))
        for library in (gk, sv)
    )
    return {OURS: lambda: ours.area, "supervision": lambda: theirs.area}


def budget(count):
    """How much longer than version 0.1.0 the NumPy backend may take for IoU and NMS."""
    return {"on_numpy": 1 / 2 if count >= 1000 else 1 / 5}


for count, target, others in [
    (10, 3, {}),
    (50, 10, {}),
    (200, 10, {"rasterized": None}),
    (1000, 5, {LOOP: 8, "shapely": None, "supervision": 150}),
]:
    scatter = partial(self_iou, scenes.scatter)
    add(
        f"Self IoU, Scatter {count:,}",
        scatter,
        (count,),
        {FASTEST_PEER: target} | others,
        **budget(count),
    )
add("Self IoU, Crowd", partial(self_iou, scenes.crowd), (300,), {FASTEST_PEER: 9})
add(
    "Self IoU, Crowd of 1,000",
    partial(self_iou, scenes.crowd),
    (1000,),
    {FASTEST_PEER: None},
    **budget(1000),
)
for count, target in [(10, 2), (1000, 3)]:
    add(
        f"Two Scatter sets of {count:,}",
        two_sets,
        (count,),
        {FASTEST_PEER: target},
        **budget(count),
    )
for count, target in [(10, 1), (100, 2), (1000, 4)]:
    against = {FASTEST_PEER: target, "supervision": 1}
    add(
        f"Box IoU, {count:,} a side",
        partial(box_iou, scenes.scatter),
        (count,),
        against,
        **budget(count),
    )
add(
    "Box IoU, Crowd of 1,000 a side",
    partial(box_iou, scenes.crowd),
    (1000,),
    {FASTEST_PEER: None},
    **budget(1000),
)
add(
    "Aligned IoU, 1,000,000 overlapping pairs",
    aligned,
    (1_000_000,),
    {RELEASED: 4},
    **budget(10**6),
)
add("Kernel, 1,000,000 pairs", kernel, (1_000_000,), {})
add(
    "Two threads: self IoU, Crowd of 1,000",
    partial(on_threads, "oriented_box_iou_batch", scenes.crowd),
    (1000,),
    {"one thread": 1.5},
)
add(
    "Two threads: sparse pairs, Clusters 100,000",
    partial(on_threads, "oriented_box_iou_pairs", scenes.clusters),
    (100_000,),
    {"one thread": None},
)
add("Area of 200 dense masks", mask_area, (200,), {"supervision": 1})
add("Mask IoU, 200 dense masks", mask_iou, (200,), {"supervision": 1.5, RELEASED: 1})
