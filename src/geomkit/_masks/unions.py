"""The groups of NMM for masks, which are compared with a group's union instead of its leader."""

from __future__ import annotations

import numpy as np

from geomkit import _core
from geomkit._core import Groups, Rivals


def group(rivals: Rivals, threshold: float) -> Groups:
    """Grow one group at a time, round after round until no mask joins."""
    masks = rivals.shapes
    order = _core.best_first(rivals.scores, rivals.key)
    key = np.zeros_like(order) if rivals.key is None else rivals.key.take(order)
    left, top, right, bottom = masks.xyxy[order].T[:, :, None]
    free = np.ones(len(order), dtype=bool)
    members: list[int] = []
    starts = []
    for leader in range(len(order)):
        if not free[leader]:
            continue
        starts.append(len(members))
        joining, near, union = [leader], np.zeros_like(free), np.zeros_like(masks.values[:1])
        while joining:
            free[joining] = False
            members += joining
            across = (left < right[joining].T) & (right > left[joining].T)
            near |= (across & (top < bottom[joining].T) & (bottom > top[joining].T)).any(axis=1)
            others = (near & free & (key == key[leader])).nonzero()[0]
            if not len(others):
                break
            union |= np.bitwise_or.reduce(masks.values[order[joining]])
            united, rows = _core.prepare(masks.kind, union), order[others]
            overlap = _core.aligned(united, np.zeros_like(rows), masks, rows, rivals.divisor)
            joining = others[(overlap >= threshold) & (overlap > 0)].tolist()
    return Groups(order[members], np.array(starts, dtype=np.int64))
