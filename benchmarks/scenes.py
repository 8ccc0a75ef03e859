"""Seeded scenes. Each returns `(N, 5)` rows of (cx, cy, w, h, radians)."""

import numpy as np


def scatter(count, seed=0, side=1024.0):
    rng = np.random.default_rng(seed)
    centres, sizes = rng.uniform(0, side, (count, 2)), rng.uniform(15, 60, (count, 2))
    return np.column_stack([centres, sizes, rng.uniform(0, np.pi, count)])


def crowd(count=300, seed=0):
    return scatter(count, seed, side=100.0)


def jitter(boxes, seed=0):
    noise = np.random.default_rng([seed, 1]).normal(0, [2, 2, 1.5, 1.5, 0.05], boxes.shape)
    return boxes + noise


def clusters(count, seed=0):
    """Raw detector output: ten boxes on each object."""
    objects = scatter(count // 10, seed, side=100 * np.sqrt(count / 10))
    return jitter(objects.repeat(10, axis=0), seed)


def pile(count, seed=0):
    return jitter(scatter(1, seed).repeat(count, axis=0), seed)


def scores(count, seed=0):
    return np.random.default_rng([seed, 2]).uniform(size=count)


def corners(boxes):
    """Written apart from geomkit's converter, so that it can serve as its oracle."""
    centre = boxes[:, 0] + 1j * boxes[:, 1]
    local = boxes[:, 2:3] * [-0.5, 0.5, 0.5, -0.5] + 1j * boxes[:, 3:4] * [-0.5, -0.5, 0.5, 0.5]
    points = centre[:, None] + local * np.exp(1j * boxes[:, 4:5])
    return np.stack([points.real, points.imag], axis=2)


def envelopes(boxes):
    points = corners(boxes)
    return np.hstack([points.min(axis=1), points.max(axis=1)])


def in_degrees(boxes):
    return np.column_stack([boxes[:, :4], np.degrees(boxes[:, 4])])


def masks(boxes, side):
    """An ellipse in each box, on a square canvas."""
    import cv2

    canvas = np.zeros((len(boxes), side, side), np.uint8)
    for mask, (cx, cy, width, height, angle) in zip(canvas, in_degrees(boxes), strict=True):
        cv2.ellipse(mask, ((cx, cy), (abs(width), abs(height)), angle), 1, -1)
    return canvas.astype(bool)
