"""Input that several files of benchmarks share."""

import json
from functools import cache

import numpy as np
import supervision as sv

import geomkit as gk
from tests.support import scenes
from tests.support.public_data import data_file

SCENES = {"Scatter": scenes.scatter, "Crowd": scenes.crowd}


def in_both(make):
    """Return the calls that `make(library)` gives for geomkit and for supervision."""
    return {"geomkit": make(gk), "supervision": make(sv)}


def upright(library, boxes, seed=0):
    """Detections of one class, with only the envelopes of a scene's boxes."""
    count = len(boxes)
    scores, class_id = scenes.scores(count, seed), np.zeros(count, int)
    return library.Detections(scenes.envelopes(boxes), None, scores, class_id)


def inclusive(xyxy):
    """The same boxes for cython_bbox, which adds 1 to widths and heights."""
    return xyxy - [0, 0, 1, 1]


@cache
def coco_objects(count):
    """The rings of the first objects of the COCO sample. It skips the test without the sample."""
    dataset = json.loads(data_file("coco_val2014_100/instances.json").read_bytes())
    drawn = [row["segmentation"] for row in dataset["annotations"] if not row["iscrowd"]]
    return [[np.reshape(ring, (-1, 2)) for ring in rings] for rings in drawn[:count]]


@cache
def coco_masks(count):
    """The same objects as `(count, 640, 640)` bools; no image of the sample is larger."""
    outlines = (gk.merge_multi_segment(rings) for rings in coco_objects(count))
    return np.array([gk.polygon_to_mask(outline, (640, 640)) for outline in outlines], bool)
