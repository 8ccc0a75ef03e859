"""Detections of each kind of geometry, and the same shapes in shapely."""

import numpy as np
import shapely

import geomkit as gk
from geomkit.config import POLYGON_DATA_FIELD
from tests.support import scenes

KINDS = ["boxes", "corners", "masks", "polygons"]


def detections_of(kind, boxes, rng, side=70):
    """Return a shape in each `(cx, cy, w, h, radians)`. Polygons are notched, and have a hole."""
    fields = {"confidence": rng.random(len(boxes)), "class_id": rng.integers(0, 2, len(boxes))}
    corners = scenes.corners(boxes)
    if kind == "corners":
        return gk.Detections.from_oriented_boxes(corners, **fields)
    if kind == "polygons":
        shapes = [
            [np.vstack([quad, (quad[0] + quad[3] + centre) / 3]), centre + (quad - centre) / 5]
            for quad, centre in zip(corners, boxes[:, :2], strict=True)
        ]
        return gk.Detections.from_polygons(shapes, **fields)
    mask = scenes.masks(boxes, side) if kind == "masks" else None
    return gk.Detections(scenes.envelopes(boxes), mask, **fields)


def of_mask(mask):
    steps = np.diff(np.pad(mask, [(0, 0), (1, 1)]).astype(int))
    (y, left), (_, right) = (steps > 0).nonzero(), (steps < 0).nonzero()
    return shapely.union_all(shapely.box(left, y, right, y + 1))


def of_parts(parts):
    return shapely.union_all([shapely.Polygon(outer, holes) for outer, *holes in parts])


def regions_of(detections, kind):
    if kind == "boxes":
        return shapely.box(*detections.xyxy.T)
    if kind == "corners":
        return shapely.polygons(detections["xyxyxyxy"])
    if kind == "masks":
        return np.array([of_mask(mask) for mask in detections.mask], dtype=object)
    return np.array([of_parts(parts) for parts in detections[POLYGON_DATA_FIELD]], dtype=object)
