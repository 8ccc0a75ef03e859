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


def diagonals(count):
    """Long thin boxes side by side at 45 degrees: all envelopes meet, and no boxes do."""
    across = np.arange(count)[:, None] * np.array([-2.0, 2.0]) / np.sqrt(2)
    return np.column_stack([across, np.tile([4.0 * count, 1.0, np.pi / 4], (count, 1))])


def blob(count, seed=0):
    """The `(count, 2)` outline of a smooth, lobed shape about 2,000 across."""
    rng = np.random.default_rng([seed, 4])
    angles, lobes = np.linspace(0, 2 * np.pi, count, endpoint=False), np.arange(2, 12)[:, None]
    waves = np.sin(lobes * angles + rng.uniform(0, 2 * np.pi, lobes.shape)) / lobes
    radii = 700 + 120 * waves.sum(axis=0)
    return 1000 + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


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


def _line(count, step_x, step_y, angle=0.3):
    steps = np.arange(count)[:, None] * [step_x, step_y]
    return np.column_stack([steps, np.tile([40.0, 30.0, angle], (count, 1))])


def _first_replaced(count, box):
    return np.vstack([box, clusters(count)[1:]])


def _covered(count):
    side = 100 * np.sqrt(count / 10)
    return _first_replaced(count, [side / 2, side / 2, 1.5 * side, 1.5 * side, 0.1])


def _cross(count):
    return np.vstack([_line(count // 2, 12, 0), _line(count - count // 2, 0, 9)])


def _strips(count):
    """Far longer than the whole stack is high, and none overlaps another."""
    x, y = np.random.default_rng(0).uniform(0, 1e7, count), np.arange(count) * 3.0
    return np.column_stack([x, y, np.tile([1e7, 2, 0], (count, 1))])


def _chain(count):
    """Each box has an IoU of 1/3 with the next, and only touches the one after that."""
    return _line(count, 20, 0, angle=0.0)


# Layouts that defeat a simple sweep. Each gives boxes, scores and classes (or None).
LAYOUTS = {
    "one huge box": lambda n: (_covered(n), scores(n), None),
    "row": lambda n: (_line(n, 12, 0), scores(n), None),
    "column": lambda n: (_line(n, 0, 9), scores(n), None),
    "row and column": lambda n: (_cross(n), scores(n), None),
    "chain": lambda n: (_chain(n), np.linspace(1, 0, n), None),
    "1,000 classes": lambda n: (clusters(n), scores(n), (scores(n, 1) * 1000).astype(int)),
    "1,000 classes in one square": lambda n: (
        scatter(n),
        scores(n),
        (scores(n, 1) * 1000).astype(int),
    ),
    "long strips": lambda n: (_strips(n), scores(n), None),
    "UTM": lambda n: (clusters(n) + np.array([5e5, 4e6, 0, 0, 0]), scores(n), None),
    "outlier": lambda n: (_first_replaced(n, [1e9, 1e9, 40, 30, 0.3]), scores(n), None),
}


def detections(library, boxes, classes=None, seed=0):
    """Oriented detections of geomkit or of supervision."""
    classes = np.zeros(len(boxes), dtype=int) if classes is None else classes
    data = {"xyxyxyxy": corners(boxes)}
    return library.Detections(envelopes(boxes), None, scores(len(boxes), seed), classes, data=data)


def two_views(count):
    """Two jittered views of the same objects, as many to the area as Clusters has boxes."""
    objects = scatter(count, side=100 * np.sqrt(count / 10))
    return jitter(objects, 1), jitter(objects, 2)


def validation_set(library, images, predictions, targets, classes):
    """Half of the predictions, or all if that is too few, are jittered targets; the rest miss."""
    found, wanted = [], []
    for image in range(images):
        rng = np.random.default_rng([image, 3])
        truth, labels = scatter(targets, 2 * image), rng.integers(0, classes, targets)
        source = np.arange(max(predictions // 2, min(targets, predictions))) % targets
        misses = predictions - len(source)
        guesses = np.vstack([jitter(truth[source], image), scatter(misses, 2 * image + 1)])
        guessed = np.concatenate([labels[source], rng.integers(0, classes, misses)])
        found.append(detections(library, guesses, guessed, image))
        wanted.append(detections(library, truth, labels))
    return found, wanted
