"""Windows, the `(x1, y1, x2, y2)` of tiles in their scene, and how envelopes lie in them."""

from __future__ import annotations

import numpy as np

from geomkit import _checks, _inputs
from geomkit._arrays import Array, Bools, Floats, Ints, columns, ignoring_underflow


def size(value: object, name: str) -> Ints:
    """Return `(width, height)` in whole pixels."""
    sides = _checks.pair(value, name, "(width, height)")
    if not all(0 <= side <= 2**53 and not side % 1 for side in sides.tolist()):
        raise ValueError(f"`{name}` is {sides.tolist()}. Pass whole pixels, from 0 to 2**53.")
    return sides.astype(np.int64)


def check(value: object, count: int) -> Array:
    """Return `windows`, of which there must be one for each of `count` tiles."""
    windows = _inputs.boxes(value, "windows")
    _checks.same_length(count, "detections", len(windows), "windows")
    problem = "has no area. Pass (x1, y1, x2, y2), not (x, y, width, height)."
    _checks.require(windows[:, :2] < windows[:, 2:], windows, "windows", problem)
    return windows


def holds(windows: Floats, xyxy: Floats) -> Bools:
    """Return which boxes lie wholly in their window."""
    (left, top, right, bottom), (x1, y1, x2, y2) = columns(windows), columns(xyxy)
    return np.asarray((left <= x1) & (top <= y1) & (x2 <= right) & (y2 <= bottom))


@ignoring_underflow
def uncut(windows: Floats, margin: float) -> Floats:
    """Return the part of each window in which a row is whole: over `margin` from inner edges."""
    low, high = windows[:, :2], windows[:, 2:]
    low = np.where(low == low.min(axis=0), -np.inf, np.nextafter(low + margin, np.inf))
    high = np.where(high == high.max(axis=0), np.inf, np.nextafter(high - margin, -np.inf))
    return np.hstack([low, high])
