"""Move the keypoints that supervision keeps in `data`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from geomkit import _checks
from geomkit._arrays import Array, Ints, lengths_of, owners_of
from geomkit._detections.fields import Fields
from geomkit.boxes import move_boxes
from geomkit.config import KEYPOINTS_XY_DATA_FIELD

_NAME = f"detections.data[{KEYPOINTS_XY_DATA_FIELD!r}]"


def move(data: Fields, count: int, mapped: Callable[[Array, Ints], Array]) -> None:
    """Replace the keypoints in `data`, if it has any. `mapped` takes points and their rows."""
    stored = data.get(KEYPOINTS_XY_DATA_FIELD)
    if stored is None or not count:
        return
    if isinstance(stored, np.ndarray) and (stored.dtype != object or not stored.ndim):
        points = _points(stored, _NAME, 3)
        rows = np.arange(len(points)).repeat(points.shape[1])
        moved = _moved(points.reshape(-1, points.shape[2]), rows, mapped).reshape(points.shape)
        data[KEYPOINTS_XY_DATA_FIELD] = moved
        return
    # Rows may differ in their number of points.
    each = [_points(own, f"{_NAME}[{row}]", 2) for row, own in enumerate(stored)]
    counts = lengths_of(each)
    joined = np.concatenate([own for own in each if len(own)] or each)
    moved = _moved(joined, owners_of(counts), mapped)
    data[KEYPOINTS_XY_DATA_FIELD] = np.split(moved, counts.cumsum()[:-1])


def _points(value: object, name: str, axes: int) -> Array:
    points = _checks.numbers(value, name)
    if not points.size and points.ndim == axes - 1:
        return points.reshape(*points.shape, 2)
    if points.ndim != axes or points.shape[-1] < 2:
        raise ValueError(f"`{name}` has shape {points.shape}. Pass (K, 2) points for each row.")
    return points


def _moved(points: Array, rows: Ints, mapped: Callable[[Array, Ints], Array]) -> Array:
    """Map the points, but not those that stand for a missing one, nor any further columns."""
    xy = points[:, :2]
    exists = np.isfinite(xy).all(axis=1) & xy.any(axis=1)
    values = mapped(xy[exists], rows[exists])
    moved = points.astype(np.result_type(points, values))
    moved[exists, :2] = values
    return moved


def shifted(xy: Array, offset: Array) -> Array:
    """Return `(K, 2)` points moved, in the dtype that a box would get."""
    return move_boxes(np.tile(xy, 2), offset)[:, :2]
