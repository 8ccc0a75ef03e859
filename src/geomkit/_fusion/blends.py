"""Which blend a kind of shape uses."""

import numpy as np

from geomkit import _core
from geomkit._arrays import Array, ignoring_underflow
from geomkit._core import Kind, clusters
from geomkit._core.clusters import Blend, MeanBox, mean_boxes
from geomkit._masks.runs import Runs
from geomkit._polygons import rectangles

__all__ = ["Blend", "MeanBox", "MeanRectangle", "Vote", "mean_boxes"]


@ignoring_underflow
def MeanRectangle(corners: Array) -> Blend:
    """Return the blend of quads."""
    points = _core.prepare(Kind.QUADS, corners).values.view(np.complex128)
    # Sorted, so that the order of the corners cannot choose between equal rectangles.
    boxes = rectangles.around_quads(np.sort(points, axis=1).view(np.float64))
    boxes = rectangles.facing(boxes, rectangles.first_edge_angles(corners))
    return clusters.MeanRectangle(corners, boxes)


def Vote(masks: Runs) -> Blend:
    """Return the blend of masks."""
    return clusters.Vote(masks.spans, masks.offsets, masks.height)
