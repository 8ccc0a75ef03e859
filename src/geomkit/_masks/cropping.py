"""Find the part of a mask that holds its foreground."""

from __future__ import annotations

import numpy as np

from geomkit._arrays import Array, Bools


def crop(mask: Bools) -> tuple[Array, int, int]:
    """Return the foreground's part of a checked mask as contiguous uint8, with its left and top."""
    left, top, right, bottom = extent(mask)
    return mask[top:bottom, left:right].astype(np.uint8, order="C"), left, top


def extent(mask: Bools) -> tuple[int, int, int, int]:
    """Return exclusive bounds, or zeros. As bytes, the first and last true are one search away."""
    rows = np.logical_or.reduce(mask, axis=1).tobytes()
    top, bottom = rows.find(1), rows.rfind(1) + 1
    if not bottom:
        return 0, 0, 0, 0
    columns = np.logical_or.reduce(mask[top:bottom], axis=0).tobytes()
    return columns.find(1), top, columns.rfind(1) + 1, bottom
