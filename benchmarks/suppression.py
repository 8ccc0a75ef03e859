"""Suppression, merging and matching: against peers, at scale, and on awkward layouts."""

import sys
from functools import partial

import cv2
import numpy as np
import powerboxes
import supervision as sv

import geomkit as gk
from benchmarks.harness import FASTEST_PEER, OURS, RELEASED, add, each, named
from benchmarks.overlap import budget
from tests import scenes
from tests.generate import predictions

# From here on, the peers that compare every pair take minutes, and cannot be the fastest.
TOO_MANY_FOR_ALL_PAIRS = 20_000


def rows_of(boxes, scores=None, classes=None):
    scores = scenes.scores(len(boxes)) if scores is None else scores
    return predictions(scores, classes, scenes.envelopes(boxes))


def oriented_nms(count):
    boxes, scores = scenes.clusters(count), scenes.scores(count)
    rows, quads, degrees = rows_of(boxes), scenes.corners(boxes), scenes.in_degrees(boxes)
    rectangles = [((x, y), (w, h), angle) for x, y, w, h, angle in degrees.tolist()]
    return (
        named("oriented_box_non_max_suppression", rows, quads)
        | {
            "supervision": partial(sv.oriented_box_non_max_suppression, rows, quads),
            "powerboxes": partial(powerboxes.rotated_nms, degrees, scores, 0.5, 0.0),
            "powerboxes' R-tree": partial(powerboxes.rtree_rotated_nms, degrees, scores, 0.5, 0.0),
        }
        | (
            {"cv2.dnn": partial(cv2.dnn.NMSBoxesRotated, rectangles, scores, 0.0, 0.5)}
            if count < 5000
            else {}
        )
    )


def box_nms(count):
    rows = rows_of(scenes.clusters(count))
    rows[:, :4] += 100  # lsnms refuses negative coordinates
    xyxy, scores = rows[:, :4].copy(), rows[:, 4].copy()
    calls = named("box_non_max_suppression", rows) | {
        "supervision": partial(sv.box_non_max_suppression, rows),
        "powerboxes' R-tree": partial(powerboxes.rtree_nms, xyxy, scores, 0.5, 0.0),
    }
    if count < TOO_MANY_FOR_ALL_PAIRS:
        calls["powerboxes"] = partial(powerboxes.nms, xyxy, scores, 0.5, 0.0)
        calls["cv2.dnn"] = partial(cv2.dnn.NMSBoxes, gk.xyxy_to_xywh(xyxy), scores, 0.0, 0.5)
    if sys.version_info >= (3, 11):
        import lsnms

        calls["lsnms"] = partial(lsnms.nms, xyxy, scores, 0.5)
    return calls


def greedy_loop(rows, threshold):
    x1, y1, x2, y2, scores = np.ascontiguousarray(rows.T)
    area, left, kept = (x2 - x1) * (y2 - y1), np.argsort(-scores), []
    while len(left):
        best, left = left[0], left[1:]
        kept.append(best)
        width = np.minimum(x2[best], x2[left]) - np.maximum(x1[best], x1[left])
        height = np.minimum(y2[best], y2[left]) - np.maximum(y1[best], y1[left])
        shared = np.maximum(width, 0) * np.maximum(height, 0)
        left = left[shared / (area[best] + area[left] - shared) <= threshold]
    return kept


def mixed_sizes(count):
    rng = np.random.default_rng(0)
    low = rng.uniform(0, 1000, (count, 2))
    xyxy = np.hstack([low, low + np.exp(rng.uniform(1, 6.5, (count, 2)))])
    rows = predictions(scenes.scores(count), xyxy=xyxy)
    return named("box_non_max_suppression", rows, 0.7) | {
        "a NumPy loop": partial(greedy_loop, rows, 0.7)
    }


def mask_nms(count):
    boxes = scenes.scatter(count, side=640) * [1, 1, 2, 2, 1]
    arguments = rows_of(boxes), scenes.masks(boxes, 640)
    return named("mask_non_max_suppression", *arguments) | {
        "supervision": partial(sv.mask_non_max_suppression, *arguments)
    }


def with_supervision(make):
    return each(make) | {"supervision": make(sv)}


def method(name, count):
    boxes = scenes.clusters(count)
    return with_supervision(lambda library: getattr(scenes.detections(library, boxes), name))


def small_nms(count):
    rows = rows_of(scenes.clusters(count))
    fields = rows[:, :4].copy(), None, rows[:, 4].copy(), np.arange(count) // 10
    return with_supervision(lambda library: library.Detections(*fields).with_nms)


def match(count):
    a, b = (scenes.detections(sv, boxes) for boxes in scenes.two_views(count))
    return with_supervision(lambda library: partial(library.match_detections, a, b))


def match_oriented(count):
    boxes = scenes.clusters(count)
    a, b = (scenes.detections(gk, view) for view in (boxes, scenes.jitter(boxes, 1)))
    return named("match_detections", a, b, metric_target="obb")


for count, target in [(30, 1.2), (300, 7), (2000, 9), (10_000, 10)]:
    against = {FASTEST_PEER: target} | ({"supervision": 500} if count == 2000 else {})
    add(f"Oriented NMS, Clusters {count:,}", oriented_nms, (count,), against, **budget(count))
for count, target in [(30, 1), (300, 2), (2000, 4), (100_000, 6)]:
    against = {FASTEST_PEER: target} | ({"supervision": 8} if count == 2000 else {})
    add(f"Box NMS, Clusters {count:,}", box_nms, (count,), against, **budget(count))
add(
    "Box NMS at 0.7, 20,000 of mixed sizes",
    mixed_sizes,
    (20_000,),
    {"a NumPy loop": 25},
    **budget(20_000),
)
add("Mask NMS, 200 dense masks", mask_nms, (200,), {"supervision": 1.5, RELEASED: 1})
add("with_nms, 20 boxes", small_nms, (20,), {"supervision": 5})
add("Match, 20 boxes a side", match, (20,), {"supervision": 5})
add("Match, 5,000 boxes a side", match, (5000,), {"supervision": 10})
add("Oriented match, Clusters 10,000", match_oriented, (10_000,), {RELEASED: 3})
for name in ("with_nmm", "with_soft_nms"):
    add(f"Oriented {name}, Clusters 2,000", partial(method, name), (2000,), {"supervision": 60})
    add(f"Oriented {name}, Clusters 10,000", partial(method, name), (10_000,), {RELEASED: 3})


def job(name, boxes, scores=None, classes=None, *, threshold=0.5):
    """Return a function from a library to its call."""
    rows, quads = rows_of(boxes, scores, classes), scenes.corners(boxes)

    def make(library):
        found = scenes.detections(library, boxes, classes)
        found.confidence = rows[:, 4].copy()
        return {
            "Oriented NMS": partial(
                library.oriented_box_non_max_suppression, rows, quads, threshold
            ),
            "Oriented with_nmm": partial(found.with_nmm, threshold),
            "Sparse pairs": partial(library.oriented_box_iou_pairs, quads),
        }[name]

    return make


def on_scene(name, scene, threshold, count):
    calls = each(job(name, scene(count), threshold=threshold))
    return calls | {"a tenth": job(name, scene(count // 10), threshold=threshold)(gk)}


def laid_out(name, layout, count):
    # At 0.3 each link of the chain suppresses the next.
    return each(job(name, *scenes.LAYOUTS[layout](count), threshold=0.3))


def without_area(count):
    def call(count):
        rows = predictions(scenes.scores(count))
        return partial(
            gk.oriented_box_non_max_suppression,
            rows,
            scenes.corners(scenes.pile(count) * [1, 1, 1, 0, 1]),
        )

    return {OURS: call(count), "a tenth": call(count // 10)}


NMS, NMM, PAIRS = "Oriented NMS", "Oriented with_nmm", "Sparse pairs"
for name, where, scene, threshold, count, against in [
    (PAIRS, "Clusters", scenes.clusters, 0.5, 10_000, {RELEASED: 3}),
    (NMS, "Clusters", scenes.clusters, 0.5, 1_000_000, {RELEASED: 5, "a tenth": None}),
    (NMM, "Clusters", scenes.clusters, 0.5, 1_000_000, {RELEASED: None, "a tenth": None}),
    (PAIRS, "Clusters", scenes.clusters, 0.5, 1_000_000, {RELEASED: None, "a tenth": None}),
    (NMS, "Pile", scenes.pile, 0.5, 50_000, {RELEASED: 1.5}),
    (NMM, "Pile", scenes.pile, 0.5, 50_000, {RELEASED: 1.5}),
    (NMS, "at 0.95, Pile", scenes.pile, 0.95, 20_000, {RELEASED: 6}),
    (NMS, "thin diagonals", scenes.diagonals, 0.5, 5000, {RELEASED: 6}),
]:
    build = partial(on_scene, name, scene, threshold)
    add(f"{name}, {where} {count:,}", build, (count,), against, **budget(count * (name == NMS)))
for name in (NMS, NMM):
    for layout in scenes.LAYOUTS:
        build = partial(laid_out, name, layout)
        add(
            f"{name}, layout: {layout}",
            build,
            (100_000,),
            {RELEASED: 1.5},
            **budget(10**5 * (name == NMS)),
        )
add("Oriented NMS, 10,000 stacked without area", without_area, (10_000,), {"a tenth": 1 / 15})
