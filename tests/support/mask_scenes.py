"""Seeded scenes of masks: ellipses of radius 30 to 170, two for each object."""

import numpy as np

from geomkit.compact import CompactMask

FRAME, TILE, SCENE = (2160, 3840), (1000, 1000), (10_000, 10_000)


def fields(count, image_shape=FRAME, seed=0):
    """The arguments of `Detections`, with compact masks."""
    rng = np.random.default_rng(seed)
    objects = np.arange(count) // 2
    centres = rng.uniform(0, image_shape[::-1], (count, 2))[objects] + rng.normal(0, 4, (count, 2))
    radii = rng.uniform(30, 170, (count, 2))[objects] * rng.uniform(0.95, 1, (count, 2))
    angles = np.linspace(0, 2 * np.pi, 128, endpoint=False)
    rings = centres[:, None] + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    masks = CompactMask.from_polygons(rings, image_shape)
    return {
        "xyxy": masks.bbox_xyxy.astype(float),
        "mask": masks,
        "confidence": rng.random(count),
        "class_id": np.zeros(count, int),
    }


def tiles(count):
    """About `count` masks in the 121 tiles of a scene, each with its `(x, y)`."""
    corners = [(x, y) for x in range(0, 9001, 900) for y in range(0, 9001, 900)]
    sizes = np.diff(np.linspace(0, count // 2, len(corners) + 1).astype(int)) * 2
    return [(fields(sizes[k], TILE, k), corner) for k, corner in enumerate(corners) if sizes[k]]


def stitch(library, parts):
    """Move detections from their tiles, join them, and merge the duplicates."""
    moved = [part.translate(corner, resolution_wh=SCENE) for part, corner in parts]
    return library.Detections.merge(moved).with_nmm()
