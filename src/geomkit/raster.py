"""Convert between masks and the shapes that have coordinates: polygons and boxes."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geomkit import _checks, _pixels, _runs
from geomkit._arrays import Bools
from geomkit._geojson import read_shape
from geomkit._pixels import Convention, fill_polygon, is_inclusive

__all__ = ["mask_to_polygon_groups", "mask_to_polygons", "polygon_to_mask", "xyxy_to_mask"]


def polygon_to_mask(
    polygon: Any,
    resolution_wh: tuple[int, int],
    *,
    rule: Literal["opencv", "center", "coco"] = "opencv",
) -> NDArray[np.uint8]:
    """Fill a polygon.

    Args:
        polygon: `(K, 2)` or `(K, 1, 2)` vertices in pixels. `"center"` and `"coco"` also take
            `[outer, *holes]`, a list of those, GeoJSON, or an object with `__geo_interface__`.
        resolution_wh: `(width, height)` of the canvas.
        rule: Which pixels are set. `"opencv"`: those that `cv2.fillPoly` sets once the vertices
            are truncated, the border included. `"center"`: those whose centre is inside, or on a
            left or top edge. `"coco"`: those that pycocotools sets.

    Returns:
        `(height, width)` uint8 of 0 and 1; blank for under 3 vertices.

    Raises:
        ValueError: For another shape, an unknown rule, a vertex that is not finite or is beyond
            2**24 (2**40 under `"center"` and `"coco"`), or a negative, fractional or oversized
            resolution. Under `"opencv"`, for edges that cross over 2**29 rows above the canvas.

    Examples:
        >>> polygon_to_mask([[0, 0], [2, 0], [0, 2]], (3, 3)).tolist()
        [[1, 1, 1], [1, 1, 0], [1, 0, 0]]
        >>> polygon_to_mask([[0, 0], [2, 0], [2, 1], [0, 1]], (3, 2), rule="center").tolist()
        [[1, 1, 0], [0, 0, 0]]
    """
    _checks.choice(rule, "rule", ("opencv", "center", "coco"))
    if rule == "opencv":
        try:
            points = _checks.polygon(polygon, "polygon")
        except (TypeError, ValueError) as error:
            hint = 'Holes, parts and GeoJSON need `rule="center"` or `"coco"`.'
            raise type(error)(f"{error} {hint}") from None
        canvas = np.zeros(_checks.canvas(resolution_wh), dtype=np.uint8)
        fill_polygon(canvas, points, "polygon")
        return canvas
    shape = read_shape(polygon, "polygon")
    height, width = _checks.canvas(resolution_wh)
    filled = _pixels.fill(shape, height, width, rule, "polygon")[0]
    return _runs.to_mask(filled, height, width).view(np.uint8)


def xyxy_to_mask(
    boxes: ArrayLike,
    resolution_wh: tuple[int, int],
    coordinate_convention: Convention = "inclusive",
) -> Bools:
    """Return one filled mask for each box.

    Args:
        boxes: `(N, 4)` xyxy rows in pixels, which are truncated and clipped to the canvas.
        resolution_wh: `(width, height)` of the canvas.
        coordinate_convention: Whether x2 and y2 are `"inclusive"` or `"exclusive"`.

    Returns:
        `(N, height, width)` bools. Boxes that are inverted or off the canvas are blank.

    Raises:
        ValueError: For another shape, a value that is not finite, an unknown convention, or a
            negative, fractional or oversized resolution.

    Examples:
        >>> xyxy_to_mask([[1, 0, 2, 0]], (4, 1)).astype(int).tolist()
        [[[0, 1, 1, 0]]]
    """
    past = int(is_inclusive(coordinate_convention))
    rows = _checks.boxes(boxes, "boxes").tolist()
    masks = np.zeros((len(rows), *_checks.canvas(resolution_wh, len(rows))), dtype=bool)
    for row, (x1, y1, x2, y2) in enumerate(rows):
        if x2 >= 0 and y2 >= 0:
            masks[row, max(int(y1), 0) : int(y2) + past, max(int(x1), 0) : int(x2) + past] = True
    return masks


def mask_to_polygons(mask: ArrayLike) -> list[NDArray[np.int32]]:
    """Return the outlines of an `(H, W)` mask, as `(K, 2)` int32 pixel positions.

    Holes come as plain polygons, and outlines of under 3 points are left out.
    `mask_to_polygon_groups` does neither.

    Raises:
        ValueError: For another shape, or fractions.

    Examples:
        >>> mask_to_polygons([[0, 1, 1], [0, 1, 1]])[0].tolist()
        [[1, 0], [1, 1], [2, 1], [2, 0]]
    """
    contours, _ = _pixels.trace(_checks.mask(mask, "mask"), nested=True)
    return [ring for ring in contours if len(ring) >= 3]


def mask_to_polygon_groups(
    mask: ArrayLike, *, outline: Literal["centers", "edges"] = "centers"
) -> list[list[NDArray[np.int32]]]:
    """Return `[outer, *holes]`, each `(K, 2)` int32, for each component of a mask.

    Diagonal pixels connect, and an island within a hole is a component of its own.

    Args:
        mask: `(H, W)`.
        outline: With `"centers"`, rings run through foreground pixels, holes included. A speck
            too small to form a ring (one pixel, or a straight line one pixel wide) repeats a
            vertex to make 3: it has no area, but `polygon_to_mask` draws it. With `"edges"`, rings
            run along the borders of the pixels. Their area is the pixel count, and the rules
            `"center"` and `"coco"` fill them back to the mask.

    Raises:
        ValueError: For another shape, fractions, or an unknown outline. With `"edges"`, for
            foreground whose bounds hold 2**29 pixels or more.

    Examples:
        >>> groups = mask_to_polygon_groups([[1, 1, 1], [1, 0, 1], [1, 1, 1]])
        >>> [[len(ring) for ring in group] for group in groups]
        [[4, 4]]
        >>> mask_to_polygon_groups([[0, 1]], outline="edges")[0][0].tolist()
        [[1, 0], [1, 1], [2, 1], [2, 0]]
    """
    _checks.choice(outline, "outline", ("centers", "edges"))
    return _pixels.trace_parts(_checks.mask(mask, "mask"), along_edges=outline == "edges")
