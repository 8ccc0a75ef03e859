"""Random input. Hypothesis draws the seed, and NumPy the arrays, which is far quicker."""

import numpy as np
from hypothesis import strategies as st

from tests.support import scenes
from tests.support.covered import without_strays

rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)
metrics = st.sampled_from(["IOU", "IOS"])
thresholds = st.sampled_from([0, 0.2, 0.25, 0.3, 1 / 3, 0.5, 0.7, 1])


def angled(rng, count, side=150):
    return scenes.scatter(count, int(rng.integers(2**32)), side)


def quads(rng, count, side=150):
    return scenes.corners(angled(rng, count, side))


def boxes(rng, count, side=150):
    return scenes.envelopes(angled(rng, count, side))


def masks(rng, count, side=70):
    """Ellipses with pixels knocked out, on a canvas that is not square."""
    filled = scenes.masks(angled(rng, count, side), side)[:, : side - 9]
    return filled & (rng.random(filled.shape) > 0.05)


def lattice_boxes(rng, count, side=6):
    """Many exact ties, duplicates, contacts and boxes without area."""
    low = rng.integers(0, side, (count, 2))
    return np.hstack([low, low + rng.integers(0, 5, (count, 2))])


def lattice_quads(rng, count, side=6):
    """The same, turned by an angle whose slope float64 cannot hold."""
    upright = lattice_boxes(rng, count, side)[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
    return upright @ np.array([[3, 1], [-1, 3]])


def lattice_masks(rng, count, side=6):
    """The same, across a boundary between 64-pixel words."""
    result = np.zeros((count, side + 5, 75), dtype=bool)
    for mask, (x1, y1, x2, y2) in zip(result, lattice_boxes(rng, count, side), strict=True):
        mask[y1:y2, 60 + x1 : 60 + x2] = True
    return result


def outline(rng, count, radius=100.0):
    """A star-shaped, so simple, polygon."""
    angles = (np.arange(count) + rng.uniform(0, 0.4, count)) * 2 * np.pi / count
    radii = radius * rng.uniform(0.6, 1, (count, 1))
    return np.column_stack([np.cos(angles), np.sin(angles)]) * radii + radius


def circle(count, radius=1.0):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * radius


def near_copies(rng, count):
    """Points that each come three times, a rounding error or two apart."""
    points = rng.uniform(0, 100, (count, 2)).repeat(3, axis=0)
    return points + rng.integers(-2, 3, points.shape) * np.spacing(points)


def predictions(scores, classes=None, xyxy=None):
    xyxy = np.zeros((len(scores), 4)) if xyxy is None else xyxy
    return np.column_stack([xyxy, scores] + ([] if classes is None else [classes]))


def fields(rng, count, geometry="boxes"):
    """The arguments of `Detections`, with distinct scores."""
    corners = quads(rng, count, 70)
    result = {
        "xyxy": np.hstack([corners.min(axis=1), corners.max(axis=1)]),
        "confidence": rng.random(count),
        "class_id": rng.integers(0, 2, count),
        "tracker_id": np.arange(count),
        "data": {"name": [f"n{row}" for row in range(count)], "depth": rng.random(count)},
        "metadata": {"camera": 3},
    }
    if geometry in ("obb", "both"):
        result["data"]["xyxyxyxy"] = corners
    if geometry in ("masks", "both"):
        result["mask"] = masks(rng, count)
    return result


def tangle(rng, side=6):
    """Parts with holes, all of random lattice points."""

    def rings():
        return [
            rng.integers(0, side, (rng.integers(2, 7), 2)) for _ in range(rng.choice([1, 1, 3]))
        ]

    return without_strays([rings() for _ in range(rng.choice([0, 1, 1, 1, 2, 6]))])
