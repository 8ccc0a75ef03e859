"""Dense masks, as checked `(H, W)` or `(N, H, W)` bools: bound, measure, move and unite them."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import BATCH_SIZE, Array, Bools, Ints
from geomkit._core import Groups

Convention = Literal["inclusive", "exclusive"]


def is_inclusive(convention: object) -> bool:
    """Return whether `coordinate_convention` counts x2 and y2 as inside."""
    _checks.choice(convention, "coordinate_convention", ("inclusive", "exclusive"))
    return convention == "inclusive"


def crop(mask: Bools) -> tuple[Array, int, int]:
    """Return the foreground's part of a checked mask as contiguous uint8, with its left and top."""
    left, top, right, bottom = _core.bounds(mask)
    return mask[top:bottom, left:right].astype(np.uint8, order="C"), left, top


def prepare(masks: Bools) -> _core.Shapes:
    """Return checked `(N, H, W)` masks as shapes. The pixels are read only here."""
    packed = np.packbits(masks, axis=2, bitorder="little")
    if padding := -packed.shape[2] % 8:
        packed = np.concatenate([packed, np.zeros((*packed.shape[:2], padding), np.uint8)], axis=2)
    return _core.prepare(_core.Kind.BITMASKS, np.ascontiguousarray(packed).view("<u8"))


def areas(masks: Bools) -> Ints:
    """Return each mask's pixel count. Only without an axis is `count_nonzero` quick."""
    return np.fromiter(map(np.count_nonzero, masks), np.int64, len(masks))


def extents(masks: Bools) -> Ints:
    """Return each mask's exclusive bounds; zeros for a blank one."""
    return np.array([_core.bounds(mask) for mask in masks], dtype=np.int64).reshape(-1, 4)


def centroids(masks: Bools) -> Ints:
    """Return the pixel that holds each mask's centre of mass; zeros for a blank one."""
    import cv2

    points = np.zeros((len(masks), 2), dtype=np.int64)
    for point, mask in zip(points, masks, strict=True):
        pixels, *corner = crop(mask)
        for axis in (0, 1) if pixels.size else ():
            counts = cv2.reduce(pixels, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel()
            doubled_centres = np.arange(1, 2 * len(counts), 2, dtype=np.int64)
            point[axis] = corner[axis] + counts @ doubled_centres // (2 * int(counts.sum()))
    return points


def move(masks: Bools, dx: int, dy: int, height: int, width: int) -> Bools:
    """Return the masks shifted onto a new canvas."""
    moved = np.zeros((len(masks), height, width), dtype=bool)
    left, right = max(dx, 0), min(dx + masks.shape[2], width)
    top, bottom = max(dy, 0), min(dy + masks.shape[1], height)
    if left < right and top < bottom:
        moved[:, top:bottom, left:right] = masks[:, top - dy : bottom - dy, left - dx : right - dx]
    return moved


def unite(masks: Bools, groups: Groups) -> Bools:
    """Return the union of each group."""
    united = np.zeros((len(groups.starts), *masks.shape[1:]), dtype=bool)
    for union, members in zip(united, groups.tolist(), strict=True):
        for member in members:
            union |= masks[member]
    return united


def overwrite(masks: Bools, rows: Bools, values: Bools) -> Bools:
    """Put `values` in these `rows` of `masks`, which is changed."""
    if rows.all():
        return values
    masks[rows] = values
    return masks


def within_distance(component: Bools, x: Ints, y: Ints, limit: float) -> Bools:
    """Return which pixels are at most `limit` from a connected component, cropped to its bounds.

    `x` and `y` count from the crop's corner, and may be outside it. This is a dilation by a disc,
    in whole numbers and so exact: in any column, each row of the component reaches as far up and
    down as its nearest pixel to that column allows.
    """
    height, width = component.shape
    left, right = min(int(x.min()), 0), max(int(x.max()) + 1, width)
    tallest = max(int(y.max()), height) - min(int(y.min()), 0)
    reach_at = _half_chords(min(limit, right - left + tallest), right - left)

    # Rows lie so far apart on one line that a row's own pixels are the nearest to all its columns.
    stride = 2 * (right - left)
    padded = np.zeros((height, width + 2), dtype=bool)
    padded[:, 1:-1] = component
    flat = padded.ravel()
    row, column = np.divmod((flat[1:] != flat[:-1]).nonzero()[0], width + 2)
    edges = row * stride + column
    firsts = np.append(edges[::2], (height + 1) * stride)
    lasts = np.append(-2 * stride, edges[1::2] - 1)

    is_asked = np.zeros(right - left, dtype=bool)
    is_asked[x - left] = True
    columns, place = is_asked.nonzero()[0] + left, (is_asked.cumsum() - 1)[x - left]
    rows = np.arange(height, dtype=np.int64)[:, None]
    lowest, highest = np.empty((2, height, len(columns)), dtype=np.int64)
    step = max(BATCH_SIZE // height, 1)
    for block in (slice(start, start + step) for start in range(0, len(columns), step)):
        at = rows * stride + columns[block]
        after = lasts.searchsorted(at) - 1
        reach = reach_at.take(np.minimum(firsts.take(after) - at, at - lasts[after]), mode="clip")
        lowest[:, block] = np.maximum.accumulate(rows + reach)
        highest[::-1, block] = np.minimum.accumulate((rows - reach)[::-1])
    level = y.clip(0, height - 1)
    from_above = (y >= 0) & (lowest[level, place] >= y)
    near: Bools = from_above | (y < height) & (highest[level, place] <= y)
    return near


def _half_chords(radius: float, most: int) -> Ints:
    """Return the largest dy within `radius` at dx = 0, 1, ... up to `most`, and then -1."""
    numerator, denominator = float(radius).as_integer_ratio()
    squared = numerator**2 // denominator**2
    if radius % 1 and math.sqrt(squared + 1) <= radius:  # a root that was rounded down
        squared += 1
    left_over = squared - np.arange(min(math.isqrt(squared), most) + 1, dtype=np.int64) ** 2
    roots = np.rint(np.sqrt(left_over)).astype(np.int64)
    return np.append(roots - (roots * roots > left_over), -1)
