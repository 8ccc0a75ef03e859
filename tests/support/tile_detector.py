"""A simulated detector on the tiles of a scene. It sees only what lies in its window."""

import numpy as np
import shapely

import geomkit as gk
from tests.support import scenes


def objects(count, side, shortest, longest, seed=0):
    """Rotated boxes that lie in the scene and do not touch, as shapely polygons."""
    rng, placed = np.random.default_rng(seed), []
    lengths = np.exp(rng.uniform(np.log(shortest), np.log(longest), count))
    for length in np.sort(lengths)[::-1]:
        while True:
            width = max(length / rng.uniform(3, 8), 12)
            box = np.array([[*rng.uniform(0, side, 2), length, width, rng.uniform(0, np.pi)]])
            [shape] = shapely.polygons(scenes.corners(box))
            is_free = not shapely.intersects(shape, placed).any()
            if is_free and shapely.box(0, 0, side, side).contains(shape):
                placed.append(shape)
                break
    return np.array(placed)


def corners_of(shapes):
    return shapely.get_coordinates(shapely.oriented_envelope(shapes)).reshape(-1, 5, 2)[:, :4]


def detect(truth, window, seed, least_area=150):
    """Noisy rotated boxes, in the tile's coordinates. Scores do not tell whole from cut."""
    rng = np.random.default_rng([seed, *window])
    seen = shapely.intersection(truth, shapely.box(*window))
    boxes = gk.xyxyxyxy_to_cxcywhr(corners_of(seen[shapely.area(seen) > least_area]))
    boxes += rng.normal(0, [0.5, 0.5, 0.7, 0.7, 0.004], boxes.shape)
    return gk.Detections.from_oriented_boxes(
        scenes.corners(boxes) - window[:2],
        confidence=rng.uniform(0.5, 1, len(boxes)),
        class_id=np.zeros(len(boxes), int),
    )


def pooled(tiles, windows):
    moved = [tile.translate(window[:2]) for tile, window in zip(tiles, windows, strict=True)]
    return gk.Detections.merge(moved)


def average_precision(found, truth):
    """AP50:95, with no cap on the number of rows."""
    targets = gk.Detections.from_oriented_boxes(corners_of(truth), class_id=[0] * len(truth))
    metric = gk.metrics.MeanAveragePrecision(
        gk.MetricTarget.ORIENTED_BOUNDING_BOXES, max_detection_thresholds=(1, 10, None)
    )
    return metric.update(found, targets).compute().map50_95
