"""The other ways to get oriented IoU, each written as well as its method allows."""

import cv2
import numpy as np
import shapely


def rasterized(a, b):
    """Fill each box on a shared canvas of at most 1024 x 1024 and count pixels."""
    points = np.concatenate([a, b]).reshape(-1, 2)
    origin, extent = points.min(axis=0), np.ptp(points, axis=0)
    scale = min(1.0, 1023 / extent.max())
    width, height = np.ceil(extent * scale).astype(int) + 1

    def fill(boxes):
        canvas = np.zeros((len(boxes), height, width), np.uint8)
        for mask, box in zip(canvas, boxes, strict=True):
            cv2.fillConvexPoly(mask, np.rint((box - origin) * scale).astype(np.int32), 1)
        return canvas.reshape(len(boxes), -1).astype(np.float32)

    first = fill(a)
    second = first if b is a else fill(b)
    shared = first @ second.T
    return shared / (first.sum(axis=1)[:, None] + second.sum(axis=1) - shared)


def opencv_loop(a, b, gated=True):
    """A dense envelope test, then one OpenCV call a pair; the upper triangle if `b is a`."""

    def prepare(boxes):
        boxes = boxes.astype(np.float32)
        return list(boxes), [cv2.contourArea(box) for box in boxes], boxes.min(1), boxes.max(1)

    same = b is a
    first, area_a, low_a, high_a = prepared = prepare(a)
    second, area_b, low_b, high_b = prepared if same else prepare(b)
    if gated:
        wanted = (
            (low_a[:, None, 0] < high_b[:, 0])
            & (low_b[:, 0] < high_a[:, None, 0])
            & (low_a[:, None, 1] < high_b[:, 1])
            & (low_b[:, 1] < high_a[:, None, 1])
        )
    else:
        wanted = np.ones((len(a), len(b)), dtype=bool)
    rows, cols = np.nonzero(np.triu(wanted, 1) if same else wanted)
    result = np.eye(len(a)) if same else np.zeros((len(a), len(b)))
    for i, j in zip(rows.tolist(), cols.tolist(), strict=True):
        shared = cv2.intersectConvexConvex(first[i], second[j])[0]
        if shared > 0:
            result[i, j] = value = shared / (area_a[i] + area_b[j] - shared)
            if same:
                result[j, i] = value
    return result


def shapely_tree(a, b):
    first, second = shapely.polygons(a), shapely.polygons(b)
    i, j = shapely.STRtree(second).query(first)
    shared = shapely.area(shapely.intersection(first[i], second[j]))
    result = np.zeros((len(a), len(b)))
    result[i, j] = shared / (shapely.area(first)[i] + shapely.area(second)[j] - shared)
    return result
