"""The centre of mass of the area that a polygon covers."""

from __future__ import annotations

import numpy as np

from geomkit._arrays import Floats, ignoring_underflow, owners_of
from geomkit._core import Shapes
from geomkit._core.shapes import LEFT, RIGHT, SIGN, SLOPE, Y


@ignoring_underflow
def centroids(shapes: Shapes) -> Floats:
    """Return the `(N, 2)` centroids of prepared polygons; a corner for one without area."""
    assert shapes.offsets is not None
    edges, low = shapes.values, shapes.xyxy[:, :2]
    owner = owners_of(np.diff(shapes.offsets))
    has_area = shapes.area[:, None] > 0
    # In shares of the envelope, so that a product of three lengths stays in range.
    size = np.where(has_area, shapes.xyxy[:, 2:] - low, np.inf)
    (width, height), left = size[owner].T, low[owner, 0]
    x0, x1 = (edges[:, LEFT] - left) / width, (edges[:, RIGHT] - left) / width
    rise = edges[:, SLOPE] * (edges[:, RIGHT] - edges[:, LEFT])
    y0, y1 = edges[:, Y] / height, (edges[:, Y] + rise) / height

    # Six times the area and the moments of the trapezoid between each edge and the top.
    terms = 3 * (y0 + y1), x0 * (2 * y0 + y1) + x1 * (y0 + 2 * y1), y0 * y0 + y0 * y1 + y1 * y1
    weight = edges[:, SIGN] * (x1 - x0)
    area, *moments = (np.bincount(owner, weight * term, len(shapes)) for term in terms)
    shares = np.column_stack(moments) / np.where(area, area, 1)[:, None]
    points: Floats = low + shares * np.where(has_area, size, 0)
    return points
