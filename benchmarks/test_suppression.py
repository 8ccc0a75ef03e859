"""Suppression, merging and matching."""

from functools import partial

import cv2
import cython_bbox
import lap
import numpy as np
import powerboxes
import pytest
import supervision as sv

import geomkit as gk
from benchmarks import samples
from benchmarks.groups import Call, against
from tests.support import scenes


def kept_rows(kept):
    """Some contenders give a bool for each row, and others the numbers of the rows."""
    return np.flatnonzero(kept) if kept.dtype == bool else np.sort(kept)


def sorted_boxes(detections):
    return detections.xyxy[np.argsort(detections.confidence)]


def rotated_nms(group, count):
    boxes = scenes.clusters(group.size(count))
    scores, degrees = scenes.scores(len(boxes)), scenes.in_degrees(boxes)
    arguments = np.column_stack([scenes.envelopes(boxes), scores]), scenes.corners(boxes)
    rectangles = [((x, y), (width, height), angle) for x, y, width, height, angle in degrees]
    calls = {
        "geomkit": partial(gk.oriented_box_non_max_suppression, *arguments),
        "powerboxes": partial(powerboxes.rotated_nms, degrees, scores, 0.5, 0.0),
        "powerboxes-rtree": partial(powerboxes.rtree_rotated_nms, degrees, scores, 0.5, 0.0),
        "cv2.dnn": partial(cv2.dnn.NMSBoxesRotated, rectangles, scores, 0.0, 0.5),
        "supervision": partial(sv.oriented_box_non_max_suppression, *arguments),
    }
    group.time(f"Rotated NMS, Clusters {count:,}", calls, answer=kept_rows)


@against("powerboxes", "powerboxes-rtree", "cv2.dnn", "supervision")
def test_rotated_nms_of_a_frame(group):
    rotated_nms(group, 300)


# The other peers compare every pair, and cannot be the fastest on a scene.
@against("powerboxes-rtree")
def test_rotated_nms_of_a_scene(group):
    rotated_nms(group, 10_000)


def box_nms(group, count):
    # lsnms refuses negative coordinates.
    xyxy = scenes.envelopes(scenes.clusters(group.size(count))) + 100
    scores = scenes.scores(len(xyxy))
    rows = np.column_stack([xyxy, scores])
    calls = {
        "geomkit": partial(gk.box_non_max_suppression, rows),
        "powerboxes": partial(powerboxes.nms, xyxy, scores, 0.5, 0.0),
        "powerboxes-rtree": partial(powerboxes.rtree_nms, xyxy, scores, 0.5, 0.0),
        "cv2.dnn": partial(cv2.dnn.NMSBoxes, gk.xyxy_to_xywh(xyxy), scores, 0.0, 0.5),
        "supervision": partial(sv.box_non_max_suppression, rows),
    }
    if group.contender == "lsnms":  # no extra can install it
        calls["lsnms"] = partial(pytest.importorskip("lsnms").nms, xyxy, scores, 0.5)
    group.time(f"Box NMS, Clusters {count:,}", calls, answer=kept_rows)


@against("powerboxes", "powerboxes-rtree", "lsnms", "cv2.dnn", "supervision")
def test_box_nms_of_a_frame(group):
    box_nms(group, 300)


@against("powerboxes-rtree", "lsnms")
def test_box_nms_of_a_scene(group):
    box_nms(group, 100_000)


@against("supervision")
def test_dense_mask_nms(group):
    boxes = scenes.scatter(group.size(200), side=640) * [1, 1, 2, 2, 1]
    rows = np.column_stack([scenes.envelopes(boxes), scenes.scores(len(boxes))])
    masks = scenes.masks(boxes, 640)
    calls = samples.in_both(lambda library: partial(library.mask_non_max_suppression, rows, masks))
    group.time("Mask NMS, 200 dense masks", calls)


@against("supervision")
def test_with_nms(group):
    calls = samples.in_both(lambda library: samples.upright(library, scenes.clusters(20)).with_nms)
    group.time("`with_nms`, 20 boxes", calls, answer=sorted_boxes)


@against("supervision")
def test_rotated_with_nmm(group):
    boxes = scenes.clusters(group.size(2000))
    calls = samples.in_both(lambda library: scenes.detections(library, boxes).with_nmm)
    title = "`with_nmm`, Clusters of 2,000 rotated boxes"
    group.time(title, calls, answer=lambda kept: np.sort(kept.confidence))


@against("supervision")
def test_fuse_rotated_boxes(group):
    boxes = scenes.clusters(group.size(2000))

    def fuse(library):
        sources = [scenes.detections(library, boxes[seed::2], seed=seed) for seed in (0, 1)]
        return partial(library.Detections.fuse, *sources)

    title = "Fusing two sources, Clusters of 2,000 rotated boxes"
    group.time(title, samples.in_both(fuse), answer=lambda fused: np.sort(fused.confidence))


def match_by_lapx(a, b):
    """As trackers do it. The assignment is optimal, and on this scene the same as the greedy."""
    partners = lap.lapjv(1 - cython_bbox.bbox_overlaps(a, b), extend_cost=True, cost_limit=0.5)[1]
    rows = np.flatnonzero(partners >= 0)
    return np.column_stack([rows, partners[rows]])


def matching(views):
    def match(library):
        return partial(library.match_detections, *(samples.upright(library, v) for v in views))

    return samples.in_both(match)


def sorted_pairs(result):
    return result[0][np.argsort(result[0][:, 0])]


@against("cython_bbox+lapx", "supervision")
def test_match_a_frame(group):
    views = scenes.two_views(20)
    peer = partial(match_by_lapx, *(samples.inclusive(scenes.envelopes(view)) for view in views))
    calls = matching(views) | {"cython_bbox+lapx": Call(peer, np.asarray)}
    group.time("`match_detections`, 20 boxes a side", calls, answer=sorted_pairs)
