"""Polygons in a column of `data`.

The column is a plain list with each row's parts, because supervision takes only lists and arrays
there. So it is packed again for each call, and any shape that `Polygons` takes may stand in it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from geomkit import _checks
from geomkit._arrays import Array, Bools
from geomkit._core import Groups
from geomkit._polygons import nesting
from geomkit.config import POLYGON_DATA_FIELD
from geomkit.polygons import Polygons

NAME = f"detections.data[{POLYGON_DATA_FIELD!r}]"


def unite(polygons: Polygons, groups: Groups) -> Polygons:
    """Return each group as one shape with all its members' parts, which means their union."""
    nested = nesting.take(polygons._nested, groups.members)
    starts = nested.shape_starts.take(groups.offsets)
    return Polygons._around(nested._replace(shape_starts=starts))


def overwrite(stored: Any, merged: Bools, united: Polygons) -> list[Any]:
    """Return the column with the `united` shapes in the merged rows."""
    column = list(stored)
    for row, shape in zip(merged.nonzero()[0].tolist(), united, strict=True):
        column[row] = shape
    return column


def move(stored: Any, offset: Array, resolution_wh: object) -> list[Any]:
    """Return the column with every shape shifted. None is clipped."""
    nested = Polygons._of(stored, NAME)._nested
    points = _checks.coordinates(nested.points + offset.astype(np.float64), "offset")
    return list(Polygons._around(nested._replace(points=points)))
