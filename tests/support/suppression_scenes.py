"""Scenes for suppression and merging, with their overlaps from an oracle."""

from functools import cache

import numpy as np

import geomkit as gk
from tests.support import iou_baselines, random_input, scenes
from tests.support.public_data import oriented_labels

KINDS = ["box", "oriented_box", "mask"]
LAYOUTS = [*scenes.LAYOUTS, "pile"]


def whole_number_overlaps(a, b, metric="IOU"):
    """The overlaps of integer boxes: exact areas, and one rounding in the division."""

    def area(low, high):
        return np.maximum(high - low, 0).prod(axis=-1)

    a = a[:, None]
    shared = area(np.maximum(a, b)[..., :2], np.minimum(a, b)[..., 2:])
    own, other = area(a[..., :2], a[..., 2:]), area(b[:, :2], b[:, 2:])
    whole = own + other - shared if metric == "IOU" else np.minimum(own, other)
    return shared / np.maximum(whole, 1)


def lattice_scene(kind, rng, metric):
    """Return the arguments for one kind of shape, the exact overlaps, scores and classes."""
    count = int(rng.integers(0, 40))
    scores, classes = rng.integers(1, 6, count) / 5, rng.integers(-1, rng.choice([0, 1, 9]), count)
    seed = int(rng.integers(2**32))
    xyxy = random_input.lattice_boxes(np.random.default_rng(seed), count)
    # The three lattices are congruent, so exact box overlaps serve for all.
    overlaps = whole_number_overlaps(xyxy, xyxy, metric)
    if kind == "box":
        return [random_input.predictions(scores, classes, xyxy)], overlaps, scores, classes
    make = random_input.lattice_masks if kind == "mask" else random_input.lattice_quads
    shapes = make(np.random.default_rng(seed), count)
    return [random_input.predictions(scores, classes), shapes], overlaps, scores, classes


@cache
def awkward_scene(layout):
    """The same for rotated boxes in one of `LAYOUTS`, with shapely's overlaps."""
    if layout == "pile":
        boxes, scores, classes = scenes.pile(150), scenes.scores(150), None
    else:
        boxes, scores, classes = scenes.LAYOUTS[layout](200)
    quads, rows = scenes.corners(boxes), random_input.predictions(scores, classes)
    classes = [0] * len(boxes) if classes is None else classes.tolist()
    return [rows, quads], iou_baselines.shapely_tree(quads, quads), scores, classes


def chain():
    """Predictions of 20,000 boxes by falling score, each at an IoU of 1/3 with the next."""
    boxes, scores, _ = scenes.LAYOUTS["chain"](20_000)
    return random_input.predictions(scores, xyxy=scenes.envelopes(boxes))


def parking_lot():
    """Predictions and corners: three guesses at each space of a real car park."""
    quads, classes = oriented_labels("pklot_obb")[0]
    boxes = scenes.jitter(gk.xyxyxyxy_to_cxcywhr(quads).repeat(3, axis=0))
    return random_input.predictions(scenes.scores(len(boxes)), classes.repeat(3)), scenes.corners(
        boxes
    )


def stacked_without_area(count):
    """Predictions and corners of a pile of slanted lines, and of two equal boxes on top of it."""
    boxes = scenes.pile(count)
    boxes[:-2, 3], boxes[-1] = 0, boxes[-2]
    return random_input.predictions(np.linspace(1, 0.1, count)), scenes.corners(boxes)
