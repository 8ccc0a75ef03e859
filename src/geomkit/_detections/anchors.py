"""Anchor points on boxes, rotated boxes, masks and polygons."""

from __future__ import annotations

import numpy as np

from geomkit import _core, _stacks
from geomkit._arrays import Array
from geomkit._polygons.centroids import centroids
from geomkit.options import Position
from geomkit.polygons import Polygons

# Steps from the centre, in half widths and half heights.
_STEPS = {
    Position.TOP_LEFT: (-1, -1),
    Position.TOP_CENTER: (0, -1),
    Position.TOP_RIGHT: (1, -1),
    Position.CENTER_LEFT: (-1, 0),
    Position.CENTER: (0, 0),
    Position.CENTER_RIGHT: (1, 0),
    Position.BOTTOM_LEFT: (-1, 1),
    Position.BOTTOM_CENTER: (0, 1),
    Position.BOTTOM_RIGHT: (1, 1),
}


def polygon_centroids(polygons: Polygons, xyxy: Array) -> Array:
    """Return the centroid of each shape's area, or the centre of its box if it has none."""
    has_area = polygons.area[:, None] > 0
    return np.where(has_area, centroids(polygons._prepared), on_boxes(xyxy, Position.CENTER))


def mask_centroids(masks: _stacks.Stack, xyxy: Array) -> Array:
    """Return each mask's centroid, or the centre of its box if it is blank."""
    storage = _stacks.storage(masks)
    points = storage.centroids(masks)
    filled = np.asarray(points.any(axis=1))
    if not filled.all():  # the top left pixel may be a centroid too
        filled[~filled] = storage.extents(masks[~filled]).any(axis=1)
    if filled.all():
        return points
    return np.where(filled[:, None], points, on_boxes(xyxy, Position.CENTER))


def on_boxes(xyxy: Array, anchor: Position) -> Array:
    """Return the anchor on each box."""

    def pick(axis: int, step: int) -> Array:
        if step:
            return xyxy[:, axis if step < 0 else axis + 2]
        with np.errstate(under="ignore"):
            return xyxy[:, axis] / 2 + xyxy[:, axis + 2] / 2

    step_x, step_y = _STEPS[anchor]
    return np.array([pick(0, step_x), pick(1, step_y)]).T.copy()


def on_corners(corners: Array, anchor: Position) -> Array:
    """Return the anchor on each rotated box, whose side that spans more x runs left to right."""
    corners = _core.prepare(_core.Kind.QUADS, corners).values
    first, second = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 1]
    first_is_wider = np.abs(first[:, :1]) >= np.abs(second[:, :1])
    with np.errstate(under="ignore"):
        points: Array = corners.sum(axis=1) / 4
        for axis, step in enumerate(_STEPS[anchor]):
            if step:
                side = np.where(first_is_wider ^ bool(axis), first, second)
                points += side * np.where(side[:, axis, None] < 0, -step / 2, step / 2)
    return points
