"""Pack dense masks for the core."""

from __future__ import annotations

import numpy as np

from geomkit import _core
from geomkit._arrays import Bools


def prepare(masks: Bools) -> _core.Shapes:
    """Return checked `(N, H, W)` masks as shapes. The pixels are read only here."""
    packed = np.packbits(masks, axis=2, bitorder="little")
    if padding := -packed.shape[2] % 8:
        packed = np.concatenate([packed, np.zeros((*packed.shape[:2], padding), np.uint8)], axis=2)
    return _core.prepare(_core.Kind.BITMASKS, np.ascontiguousarray(packed).view("<u8"))
