"""Each kind of shape as a region of the plane: as a polygon, or clipped to a window."""

from __future__ import annotations

import numpy as np

from geomkit import _core
from geomkit._arrays import BOX_CORNERS, Array, Floats
from geomkit._core import Kind, Shapes
from geomkit._masks import runs
from geomkit._polygons import clipping, edges, nesting, pixels
from geomkit._stacks import Stack
from geomkit.compact import as_compact
from geomkit.polygons import Polygons


def of_boxes(xyxy: Array) -> Shapes:
    """Return boxes as polygons. One that is inside out has no area."""
    return of_corners(xyxy[:, BOX_CORNERS]).only(_core.prepare(Kind.BOXES, xyxy).area > 0)


def of_corners(corners: Array) -> Shapes:
    """Return quads as polygons, with their corners in an order whose edges do not cross."""
    return edges.prepare(nesting.read_shapes(_core.prepare(Kind.QUADS, corners).values, "corners"))


def of_masks(masks: Stack) -> Shapes:
    """Return masks as the polygons that their pixels cover."""
    return pixels.outlines(as_compact(masks, "masks")._runs)


def boxes_within(xyxy: Array, windows: Floats) -> Shapes:
    """Return the part of each box that lies in its window."""
    return _core.prepare(Kind.BOXES, clipping.shared_boxes(xyxy.astype(np.float64), windows))


def corners_within(corners: Array, windows: Floats) -> Shapes:
    """Return the part of each quad that lies in its window."""
    return clipping.within(of_corners(corners), windows)


def polygons_within(polygons: Polygons, windows: Floats) -> Shapes:
    """Return the part of each polygon that lies in its window."""
    return clipping.within(polygons._prepared, windows)


def masks_within(masks: Stack, windows: Floats) -> Shapes:
    """Return the part of each mask that lies in its window of whole pixels."""
    whole = as_compact(masks, "masks")._runs
    pieces = runs.clipped(runs.shifted(whole, 0, 0), windows.astype(np.int64))
    return runs.prepare(runs.joined(pieces, whole.height, whole.width))
