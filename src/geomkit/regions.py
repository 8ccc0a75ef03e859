"""Measure shapes of any kind as regions: the rectangle around them, and their share in a zone."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks, _core, _geometry
from geomkit._arrays import Floats, Ints
from geomkit._core import Divisor, Shapes
from geomkit._detections.fields import check_detections
from geomkit._geometry import MASKS, POLYGONS, DetectionsLike, most_precise
from geomkit._runs import is_compact
from geomkit.compact import CompactMask
from geomkit.polygons import Polygons, PolygonsLike

__all__ = ["fraction_inside", "fraction_inside_pairs", "min_area_rect"]

# A share is a ratio of two sums, so that of an object wholly in a zone may fall just short of 1.
_ROUNDING = 1e-9


def min_area_rect(shapes: PolygonsLike | CompactMask | ArrayLike | DetectionsLike) -> Floats:
    """Return the corners of the rectangle of least area around each shape.

    It is float64 throughout, and as accurate at map coordinates as at the origin.

    Args:
        shapes: N polygons in any unit: a `Polygons`, or anything that it takes. Or N masks, whose
            pixels count as unit squares: a `CompactMask`, an `(N, H, W)` array, or a list of
            bool arrays. An `(N, K, 2)` array is rings, unless it holds bools. Or a
            `Detections`, whose most precise geometry counts.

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
    if _is_detections(shapes):
        geometry = most_precise(shapes)
        return geometry.rectangles(geometry.read(shapes, "shapes"))
    given = _checks.unwrapped(shapes, "shapes", 1)
    geometry = MASKS if _are_masks(given) else POLYGONS
    return geometry.rectangles(geometry.check(given, "shapes"))


def _is_detections(value: object) -> TypeGuard[DetectionsLike]:
    return hasattr(value, "tracker_id") and hasattr(value, "xyxy")


def _are_masks(shapes: object) -> bool:
    if isinstance(shapes, np.ndarray):
        return shapes.dtype == bool or (shapes.ndim == 3 and shapes.shape[2] != 2)
    if isinstance(shapes, list | tuple) and shapes:
        return isinstance(shapes[0], np.ndarray) and shapes[0].dtype == bool
    return is_compact(shapes)


def fraction_inside(detections: DetectionsLike, zones: PolygonsLike | DetectionsLike) -> Floats:
    """Return the share of each object's area that lies inside each zone.

    Unlike IoS, it is small for an object that covers a small zone.

    Args:
        detections: N objects. Their most precise geometry is measured exactly: polygons, else
            masks, whose pixels count as unit squares, else corners, else `xyxy`.
        zones: M zones in the same unit: a `Polygons` or anything that it takes, a `Detections`,
            supervision's `PolygonZone`s, or a GeoDataFrame.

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
    objects, areas = _outlines(detections, "detections"), _zones(zones)
    _checks.dense_size(
        len(objects), len(areas), "`detections` and `zones`", "`fraction_inside_pairs`"
    )
    shares = np.zeros((len(objects), len(areas)))
    _core.matrix(objects, areas, Divisor.FIRST, shares)
    return shares


def fraction_inside_pairs(
    detections: DetectionsLike, zones: PolygonsLike | DetectionsLike, *, min_fraction: float = 0.0
) -> tuple[Ints, Ints, Floats]:
    """Return the cells of `fraction_inside` that are not 0, in time and memory that follow them.

    Args:
        detections: N objects, as for `fraction_inside`.
        zones: M zones, likewise.
        min_fraction: From 0 to 1. A pair needs at least this share, and more than 0. Rounding
            does not count against it, so 1 gives the objects that lie wholly in a zone.

    Returns:
        `(i, j, share)`, each `(K,)`: the int64 rows of the object and of the zone, sorted by `i`
        and then `j`, and the float64 share of the object's area that lies in the zone.

    Raises:
        ValueError: For another layout, a value that is not finite, `min_fraction` out of range,
            or more pairs than `polygon_iou_pairs` allows.
        TypeError: If `detections` is not a `Detections`, or a zone is not a shape.

    Examples:
        >>> from geomkit import Detections
        >>> cars = Detections(np.array([[1, 1, 3, 2], [9, 1, 13, 2]]))
        >>> lots = Detections(np.array([[0, 0, 10, 5], [10, 0, 20, 5]]))
        >>> [part.tolist() for part in fraction_inside_pairs(cars, lots)]
        [[0, 1, 1], [0, 0, 1], [1.0, 0.25, 0.75]]
    """
    floor = _geometry.threshold(min_fraction, "min_fraction") * (1 - _ROUNDING)
    objects, areas = _outlines(detections, "detections"), _zones(zones)
    return _core.pairs(objects, areas, Divisor.FIRST, floor, setting="min_fraction")


def _outlines(detections: DetectionsLike, name: str) -> Shapes:
    check_detections(detections, name)
    geometry = most_precise(detections)
    return geometry.outline(geometry.read(detections, name))


def _zones(zones: Any) -> Shapes:
    if _is_detections(zones):
        prepared = _outlines(zones, "zones")
    else:
        zones = [zones] if _is_polygon_zone(zones) else getattr(zones, "geometry", zones)
        if isinstance(zones, Iterable) and not isinstance(
            zones, Polygons | np.ndarray | Mapping | str
        ):
            zones = [zone.polygon if _is_polygon_zone(zone) else zone for zone in zones]
        prepared = Polygons._of(zones, "zones")._prepared
    # A copy, since the core takes one object twice to mean that the result is symmetric.
    return replace(prepared)


def _is_polygon_zone(value: object) -> bool:
    return hasattr(value, "trigger") and hasattr(value, "polygon")
