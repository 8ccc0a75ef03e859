"""Locate, inspect, clean and move masks. In every input, any value but 0 is foreground.

The functions that take `(N, H, W)` masks also take a `CompactMask`, and never make it dense.
"""

from __future__ import annotations

import math
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks, _core
from geomkit._arrays import Bools, Ints
from geomkit._geometry import MASKS
from geomkit._pixels import Convention, crop, has_holes, is_inclusive, within_distance
from geomkit.compact import CompactMask

__all__ = [
    "calculate_masks_centroids",
    "contains_holes",
    "contains_multiple_segments",
    "filter_segments_by_distance",
    "mask_to_roi",
    "mask_to_xyxy",
    "move_masks",
]


def mask_to_xyxy(masks: ArrayLike, coordinate_convention: Convention = "inclusive") -> Ints:
    """Return the `(N, 4)` int64 pixel bounds of `(N, H, W)` masks; zeros for a blank one.

    With `"inclusive"`, x2 and y2 are the last foreground pixel; `"exclusive"` adds 1 to them.

    Raises:
        ValueError: For another shape, fractions, or an unknown convention.

    Examples:
        >>> mask_to_xyxy([[[0, 0, 0], [0, 1, 1]]], "exclusive").tolist()
        [[1, 1, 3, 2]]
    """
    inclusive = is_inclusive(coordinate_convention)
    stack = MASKS.check(masks, "masks")
    xyxy = MASKS.envelope(stack)
    if inclusive:
        xyxy[:, 2:] -= xyxy[:, 2:] > 0
    return xyxy


def mask_to_roi(mask: ArrayLike) -> tuple[int, int, int, int] | None:
    """Return the exclusive pixel bounds `(x1, y1, x2, y2)` of an `(H, W)` mask; None if blank.

    Raises:
        ValueError: For another shape, or fractions.

    Examples:
        >>> mask_to_roi([[0, 0, 0], [0, 1, 1]])
        (1, 1, 3, 2)
    """
    bounds = _core.bounds(_checks.mask(mask, "mask"))
    return bounds if bounds[2] else None


def calculate_masks_centroids(masks: ArrayLike) -> Ints:
    """Return the `(N, 2)` int64 pixel that holds each `(N, H, W)` mask's centre of mass.

    A blank mask gives `(0, 0)`.

    Raises:
        ValueError: For another shape, or fractions.

    Examples:
        >>> calculate_masks_centroids([[[0, 0, 0, 0], [0, 1, 1, 1]]]).tolist()
        [[2, 1]]
    """
    stack = MASKS.check(masks, "masks")
    return MASKS.centroids(stack)


@overload
def move_masks(
    masks: CompactMask, offset: ArrayLike, resolution_wh: tuple[int, int]
) -> CompactMask: ...
@overload
def move_masks(masks: ArrayLike, offset: ArrayLike, resolution_wh: tuple[int, int]) -> Bools: ...
def move_masks(masks: ArrayLike, offset: ArrayLike, resolution_wh: tuple[int, int]) -> Any:
    """Shift `(N, H, W)` masks onto a new canvas, and crop what falls off it.

    Args:
        masks: The masks.
        offset: `(dx, dy)` in whole pixels.
        resolution_wh: `(width, height)` of the new canvas.

    Returns:
        `(N, height, width)` bools; compact masks stay compact.

    Raises:
        ValueError: For other shapes, fractions, or a negative or oversized resolution.

    Examples:
        >>> move_masks([[[1, 1]]], (2, 0), (3, 1)).tolist()
        [[[False, False, True]]]
    """
    return MASKS.shift(MASKS.check(masks, "masks"), offset, resolution_wh)


def contains_holes(mask: ArrayLike) -> bool:
    """Return whether an `(H, W)` mask encloses any background. Diagonal contact encloses.

    Raises:
        ValueError: For another shape, or fractions.

    Examples:
        >>> contains_holes([[1, 1, 1], [1, 0, 1], [1, 1, 1]])
        True
    """
    return has_holes(_checks.mask(mask, "mask"))


def contains_multiple_segments(mask: ArrayLike, connectivity: int = 4) -> bool:
    """Return whether an `(H, W)` mask has several components. At 8, diagonal pixels connect.

    Raises:
        ValueError: For another shape, fractions, or a connectivity other than 4 or 8.

    Examples:
        >>> [contains_multiple_segments([[1, 0], [0, 1]], steps) for steps in (4, 8)]
        [True, False]
    """
    import cv2

    _checks.choice(connectivity, "connectivity", (4, 8))
    pixels = crop(_checks.mask(mask, "mask"))[0]
    return (
        pixels.size > 0 and cv2.connectedComponents(pixels, connectivity=int(connectivity))[0] > 2
    )


def filter_segments_by_distance(
    mask: ArrayLike,
    absolute_distance: float | None = 100.0,
    relative_distance: float | None = None,
    connectivity: int = 8,
    mode: Literal["edge", "centroid"] = "edge",
) -> Bools:
    """Keep a mask's largest component, and those within a distance of it.

    Among equally large components the leftmost counts as the largest, and then the topmost.

    Args:
        mask: `(H, W)`.
        absolute_distance: In pixels, included.
        relative_distance: As a share of the image's diagonal. If given, it is the one used.
        connectivity: 4, or 8 to connect diagonal pixels.
        mode: Measure between the nearest pixels (`"edge"`) or between centroids.

    Returns:
        A new `(H, W)` bool mask.

    Raises:
        ValueError: For another shape, fractions, an unknown option, or no distance of 0 or more.

    Examples:
        >>> filter_segments_by_distance([[1, 1, 0, 1, 0, 0, 1]], 2).astype(int).tolist()
        [[1, 1, 0, 1, 0, 0, 0]]
    """
    import cv2

    whole = _checks.mask(mask, "mask")
    _checks.choice(connectivity, "connectivity", (4, 8))
    _checks.choice(mode, "mode", ("edge", "centroid"))
    if relative_distance is not None:
        limit = _checks.number(relative_distance, "relative_distance", 0) * math.hypot(*whole.shape)
    elif absolute_distance is not None:
        limit = _checks.number(absolute_distance, "absolute_distance", 0)
    else:
        raise ValueError("`absolute_distance` and `relative_distance` are both None. Pass one.")

    pixels, left, top = crop(whole)
    if not pixels.size:
        return whole.copy()
    count, labels, stats, centroids = cv2.connectedComponentsWithStats(
        pixels, connectivity=int(connectivity)
    )
    if count <= 2:
        return whole.copy()
    lefts, tops, _, _, areas = stats[1:].T
    largest = 1 + np.lexsort((tops, lefts, -areas))[0]
    if mode == "centroid":
        keep = np.hypot(*(centroids - centroids[largest]).T) <= limit
    else:
        x, y, width, height = stats[largest, :4].tolist()
        is_largest = labels == largest
        others = (pixels.view(bool) ^ is_largest).ravel().nonzero()[0]
        rows, columns = np.divmod(others, pixels.shape[1])
        component = is_largest[y : y + height, x : x + width]
        near = within_distance(component, columns - x, rows - y, limit)
        keep = np.bincount(labels.take(others[near]), minlength=count) > 0
    keep[0], keep[largest] = False, True
    result = np.zeros(whole.shape, dtype=bool)
    result[top : top + len(pixels), left : left + pixels.shape[1]] = keep.take(labels)
    return result
