"""The `(height, width)` pixels that boxes, rotated boxes, masks or polygons cover."""

from __future__ import annotations

import numpy as np

from geomkit import _core, _stacks
from geomkit._arrays import Array
from geomkit._detections import outlines
from geomkit._masks import spans
from geomkit._polygons.filling import fill_polygon, runs
from geomkit.masks import move_masks
from geomkit.polygons import Polygons


def by_boxes(xyxy: Array, height: int, width: int) -> Array:
    """Return the pixels within the truncated boxes."""
    covered = np.zeros((height, width), dtype=bool)
    edges = xyxy.astype(np.float64).clip(0, [width, height] * 2).astype(np.int64)
    for left, top, right, bottom in edges.tolist():
        covered[top:bottom, left:right] = True
    return covered


def by_corners(corners: Array, height: int, width: int) -> Array:
    """Return the pixels that OpenCV fills."""
    covered = np.zeros((height, width), dtype=np.uint8)
    for ring in _core.prepare(_core.Kind.QUADS, corners).values:
        fill_polygon(covered, ring, "detections.data['xyxyxyxy']")
    return covered


def by_polygons(polygons: Polygons, height: int, width: int) -> Array:
    """Return the pixels whose centres are inside."""
    filled = runs(polygons._nested, height, width, "center", outlines.NAME)[0]
    return spans.to_mask(np.column_stack(spans.merge(*filled.T)), height, width)


def by_masks(masks: _stacks.Stack, height: int, width: int) -> Array:
    """Return the union of the masks, cropped or padded."""
    union = _stacks.unite(masks, _core.Groups(np.arange(len(masks)), np.zeros(1, np.int64)))
    return np.asarray(move_masks(union, (0, 0), (width, height))).reshape(height, width)
