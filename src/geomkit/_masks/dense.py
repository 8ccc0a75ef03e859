"""Stacks of dense masks, as checked `(N, H, W)` bools."""

from __future__ import annotations

import numpy as np

from geomkit import _core
from geomkit._arrays import Bools, Ints
from geomkit._core import Groups
from geomkit._masks.cropping import crop, extent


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
    return np.array([extent(mask) for mask in masks], dtype=np.int64).reshape(-1, 4)


def centroids(masks: Bools) -> Ints:
    """Return the pixel that holds each mask's centre of mass; zeros for a blank one."""
    import cv2

    points = np.zeros((len(masks), 2), dtype=np.int64)
    for point, mask in zip(points, masks, strict=True):
        pixels, *corner = crop(mask)
        for axis in (0, 1) if pixels.size else ():
            counts = cv2.reduce(pixels, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel()
            doubled_centres = np.arange(1, 2 * len(counts), 2)
            point[axis] = corner[axis] + counts @ doubled_centres // (2 * counts.sum())
    return points


def move(masks: Bools, dx: int, dy: int, height: int, width: int) -> Bools:
    """Return the masks shifted onto a new canvas."""
    shape = len(masks), height, width
    left, right = max(dx, 0), min(dx + masks.shape[2], width)
    top, bottom = max(dy, 0), min(dy + masks.shape[1], height)
    if left >= right or top >= bottom:
        return np.zeros(shape, dtype=bool)
    if 2 * (right - left) * (bottom - top) < height * width:
        moved = np.zeros(shape, dtype=bool)
    else:  # most of it is about to be overwritten, so clear only the margins
        moved = np.empty(shape, dtype=bool)
        moved[:, :top] = moved[:, bottom:] = moved[:, :, :left] = moved[:, :, right:] = False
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
