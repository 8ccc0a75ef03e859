"""Against the rasterized method."""

from functools import partial

import numpy as np
import powerboxes
import pytest
import supervision as sv
import supervision.metrics

import geomkit as gk
from benchmarks.groups import Call, against
from tests.support import iou_baselines, scenes


def off_the_diagonal(distances):
    """Leave out each box against itself, where powerboxes is wrong about one time in five."""
    return np.where(np.eye(len(distances)), 1, 1 - distances)


@against("rasterized", "opencv-engine", "numpy-engine", "supervision", "powerboxes")
@pytest.mark.parametrize("count", [200, 1000])
def test_self_iou(group, count):
    boxes = scenes.scatter(group.size(count))
    quads, degrees = scenes.corners(boxes), scenes.in_degrees(boxes)
    ours = partial(gk.oriented_box_iou_batch, quads, quads)
    calls = {
        "geomkit": ours,
        "rasterized": Call(partial(iou_baselines.rasterized, quads, quads), tolerance=0.15),
        "opencv-engine": Call(partial(ours, engine="opencv"), tolerance=1e-4),
        "numpy-engine": partial(ours, engine="numpy"),
        "supervision": Call(partial(sv.oriented_box_iou_batch, quads, quads), tolerance=1e-4),
        "powerboxes": Call(
            partial(powerboxes.rotated_iou_distance, degrees, degrees), off_the_diagonal
        ),
    }
    group.time(f"Self IoU, Scatter {count:,}", calls)


def mean_average_recall(library, target, found, truth):
    metric = library.metrics.MeanAverageRecall(library.metrics.MetricTarget(target))
    return metric.update(found, truth).compute().mAR_at_100


def rasterized_recall(found, truth):
    """Fill one mask a box, an image at a time, and let supervision score the masks."""

    def filled(image):
        # The canvas has a margin for the boxes that reach over the scene's edge.
        rings = np.rint(image["xyxyxyxy"] + 48).astype(np.int32)
        masks = np.array([sv.polygon_to_mask(ring, (1120, 1120)) for ring in rings], bool)
        return sv.Detections(image.xyxy + 48, masks, image.confidence, image.class_id)

    metric = sv.metrics.MeanAverageRecall(sv.metrics.MetricTarget.MASKS)
    for predictions, targets in zip(found, truth, strict=True):
        metric.update(filled(predictions), filled(targets))
    return metric.compute().mAR_at_100


@against("rasterized", "supervision")
def test_mean_average_recall(group):
    sizes = {"images": 2 if group.is_small else 8, "predictions": 50, "targets": 50, "classes": 3}
    ours, theirs = (scenes.validation_set(library, **sizes) for library in (gk, sv))
    calls = {
        "geomkit": partial(mean_average_recall, gk, "obb", *ours),
        "rasterized": Call(partial(rasterized_recall, *theirs), tolerance=0.05),
        "supervision": partial(mean_average_recall, sv, "obb", *theirs),
    }
    group.time("mAR, 8 images of 50 rotated boxes", calls)
