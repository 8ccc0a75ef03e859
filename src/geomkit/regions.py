"""Measure shapes of any kind as regions: the rectangle around them, and their share in a zone."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks, _core
from geomkit._arrays import Array, Floats, Ints, expand, offsets_of
from geomkit._detections.fields import check_detections
from geomkit._geometry import DetectionsLike, most_precise
from geomkit._masks.runs import is_compact
from geomkit._polygons import min_rect
from geomkit._polygons.pack import Nested
from geomkit.compact import CompactMask
from geomkit.polygons import Polygons, PolygonsLike

__all__ = ["fraction_inside", "min_area_rect"]


def min_area_rect(shapes: PolygonsLike | CompactMask | ArrayLike) -> Floats:
    """Return the corners of the rectangle of least area around each polygon or mask.

    It is float64 throughout, and as accurate at map coordinates as at the origin.

    Args:
        shapes: N polygons in any unit: a `Polygons`, or anything that it takes. Or N masks, whose
            pixels count as unit squares: a `CompactMask`, an `(N, H, W)` array, or a list of
            bool arrays. An `(N, K, 2)` array is rings, unless it holds bools.

    Returns:
        `(N, 4, 2)`, clockwise on screen from the top left corner, with the first side the one
        nearer to horizontal. An empty shape gives zeros.

    Raises:
        ValueError: For another layout, or a value that is not finite.
        TypeError: For something that is not a shape.

    Examples:
        >>> kite = [[0, 0], [8, 6], [5, 10], [-3, 4], [2, 4]]
        >>> (min_area_rect([kite]).round(9) + 0).tolist()
        [[[0.0, 0.0], [8.0, 6.0], [5.0, 10.0], [-3.0, 4.0]]]
        >>> min_area_rect(np.array([[[False, True, True]]])).tolist()
        [[[1.0, 0.0], [3.0, 0.0], [3.0, 1.0], [1.0, 1.0]]]
    """
    given = _checks.unwrapped(shapes, "shapes", 1)
    if _are_masks(given):
        points, offsets = min_rect.extremes(CompactMask._read(given, "shapes")._runs)
    else:
        points, offsets = _outer_points(Polygons._of(given, "shapes")._nested)
    filled = offsets[:-1] < offsets[1:]
    boxes = np.zeros((len(filled), 5))
    boxes[filled] = min_rect.around_points(points, np.append(offsets[:-1][filled], len(points)))
    return min_rect.corners_of(min_rect.facing(boxes, 0.0))


def _are_masks(shapes: object) -> bool:
    if isinstance(shapes, np.ndarray):
        return shapes.dtype == bool or (shapes.ndim == 3 and shapes.shape[2] != 2)
    if isinstance(shapes, list | tuple) and shapes:
        return isinstance(shapes[0], np.ndarray) and shapes[0].dtype == bool
    return is_compact(shapes)


def _outer_points(nested: Nested) -> tuple[Array, Ints]:
    """Return the points of each shape's outer rings, and where each shape's begin."""
    outer = nested.part_starts[:-1]
    first, counts = nested.ring_starts.take(outer), np.diff(nested.ring_starts).take(outer)
    points = nested.points.take(expand(first, counts), axis=0)
    return points, offsets_of(counts).take(nested.shape_starts)


def fraction_inside(detections: DetectionsLike, zones: PolygonsLike) -> Floats:
    """Return the share of each object's area that lies inside each zone.

    Unlike IoS, it is small for an object that covers a small zone.

    Args:
        detections: N objects. Their most precise geometry is measured exactly: polygons, else
            masks, whose pixels count as unit squares, else corners, else `xyxy`.
        zones: M polygons in the same unit: a `Polygons`, or anything that it takes.

    Returns:
        `(N, M)` float64 from 0 to 1. An object without area has 0 everywhere.

    Raises:
        ValueError: For another layout, a value that is not finite, or 2**31 cells or more.
        TypeError: If `detections` is not a `Detections`, or a zone is not a shape.

    Examples:
        >>> from geomkit import Detections
        >>> boxes = Detections(np.array([[0, 0, 4, 4]]))
        >>> fraction_inside(boxes, [[[0, 0], [2, 0], [0, 2]], [[0, 0], [9, 0], [0, 9]]]).tolist()
        [[0.125, 1.0]]
    """
    check_detections(detections, "detections")
    geometry, areas = most_precise(detections), Polygons._of(zones, "zones")._prepared
    values = geometry.read(detections, "detections")
    _checks.dense_size(len(values), len(areas), "`detections` and `zones`", "fewer zones a call")
    shares = np.zeros((len(values), len(areas)))
    # A copy, since the core takes one object twice to mean that the matrix is symmetric.
    _core.matrix(geometry.outline(values), replace(areas), _core.Divisor.FIRST, shares)
    return shares
