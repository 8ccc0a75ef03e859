"""Where detections lie: their anchor points, the pixels they leave, and moving them."""

from __future__ import annotations

import numpy as np

from geomkit import _checks, _fields
from geomkit._reading import DetectionsLike, best_geometry, geometry
from geomkit._shapes import Quads
from geomkit._types import Array, Bools
from geomkit.boxes import move_boxes, move_oriented_boxes
from geomkit.config import ORIENTED_BOX_COORDINATES
from geomkit.masks import calculate_masks_centroids, move_masks
from geomkit.options import MetricTarget, Position
from geomkit.raster import fill_polygon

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


def anchors(detections: DetectionsLike, anchor: Position) -> Array:
    """Return one `(x, y)` for each row."""
    if anchor is Position.CENTER_OF_MASS:
        masks = geometry(detections, MetricTarget.MASKS, "detections")
        centroids, filled = calculate_masks_centroids(masks), np.asarray(masks.any(axis=(1, 2)))
        if filled.all():
            return centroids
        return np.where(filled[:, None], centroids, _on_boxes(detections.xyxy, 0, 0))
    target = best_geometry(detections, masks=False)
    place = _on_boxes if target is MetricTarget.BOXES else _on_corners
    return place(geometry(detections, target, "detections"), *_STEPS[anchor])


def _on_boxes(xyxy: Array, step_x: int, step_y: int) -> Array:
    def pick(low: Array, high: Array, step: int) -> Array:
        return low / 2 + high / 2 if step == 0 else (low if step < 0 else high)

    x1, y1, x2, y2 = xyxy.T
    return np.column_stack([pick(x1, x2, step_x), pick(y1, y2, step_y)])


def _on_corners(corners: Array, step_x: int, step_y: int) -> Array:
    corners = Quads(corners).corners
    first, second = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 1]
    first_is_wider = np.abs(first[:, :1]) >= np.abs(second[:, :1])
    across, down = np.where(first_is_wider, first, second), np.where(first_is_wider, second, first)
    across *= np.where(across[:, :1] < 0, -0.5, 0.5)
    down *= np.where(down[:, 1:] < 0, -0.5, 0.5)
    return np.asarray(corners.mean(axis=1) + step_x * across + step_y * down)


def uncovered(detections: DetectionsLike, resolution_wh: object) -> Bools:
    """Return the `(H, W)` pixels that no row covers."""
    height, width = _checks.canvas(resolution_wh)
    target = best_geometry(detections)
    shapes = geometry(detections, target, "detections")
    if target is MetricTarget.MASKS:
        union = shapes.any(axis=0, keepdims=True)
        return ~move_masks(union, (0, 0), (width, height)).reshape(height, width)
    covered = np.zeros((height, width), dtype=np.uint8)
    if target is MetricTarget.BOXES:
        edges = shapes.astype(np.float64).clip(0, [width, height] * 2).astype(np.int64)
        for left, top, right, bottom in edges.tolist():
            covered[top:bottom, left:right] = 1
    else:
        for corners in Quads(shapes).corners:
            fill_polygon(covered, corners, "detections.data['xyxyxyxy']")
    return np.logical_not(covered)


def translated_fields(
    detections: DetectionsLike, offset: object, resolution_wh: tuple[int, int] | None
) -> _fields.Fields:
    """Return a copy of the fields with every geometry moved."""
    shift = _checks.pair(offset, "offset", "(dx, dy)")
    fields = _fields.select(detections, np.arange(len(detections.xyxy)), skip=("xyxy", "mask"))
    fields["xyxy"] = move_boxes(detections.xyxy, shift)
    if (corners := detections.data.get(ORIENTED_BOX_COORDINATES)) is not None:
        moved = move_oriented_boxes(corners, shift)
        fields["data"][ORIENTED_BOX_COORDINATES] = list(moved) if type(corners) is list else moved
    if detections.mask is not None:
        if resolution_wh is None:
            raise ValueError(
                "`resolution_wh` is None, but masks need a canvas to move onto. "
                "Pass the (width, height) of the whole scene."
            )
        fields["mask"] = move_masks(detections.mask, shift, resolution_wh)
    return fields
