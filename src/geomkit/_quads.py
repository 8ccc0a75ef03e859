"""Facts about single quads: envelope, area, and a corner order that does not cross."""

from __future__ import annotations

import numpy as np

from geomkit._clip import HALF, NOISE, ZERO
from geomkit._types import Array, Bools, Floats

_TWO_PAST_CLOSED = np.array([0, 1, 2, 3, 0, 1])
# Keeps the temporaries of `survey` in cache.
_QUADS_PER_CHUNK = 4096


def survey(corners: Array) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the kernel's `(N, 6, 2)` input, `low` and `high` as `(2, N)`, and the areas."""
    count = len(corners)
    if count > _QUADS_PER_CHUNK:
        table, (low, high), area = np.empty((count, 6, 2)), np.empty((2, 2, count)), np.empty(count)
        for start in range(0, count, _QUADS_PER_CHUNK):
            part = slice(start, start + _QUADS_PER_CHUNK)
            table[part], low[:, part], high[:, part], area[part] = survey(corners[part])
        return table, low, high, area

    ring = _ring(corners)
    turns = _turns(ring)
    turns_left = np.signbit(turns).tobytes()
    if turns_left[: 2 * count] != turns_left[2 * count :]:  # some quad may not be convex
        ring = _ring(_untangle(corners, np.sign(turns)))
        turns = _turns(ring)
    # Pairwise, because a reduction costs several times as much to set up.
    lows, highs = np.minimum(ring[:2], ring[2:4]), np.maximum(ring[:2], ring[2:4])
    low, high = np.minimum(lows[0], lows[1]), np.maximum(highs[0], highs[1])
    size = high - low
    area = np.abs(turns[0] + turns[2]) * HALF
    np.putmask(area, area <= size[0] * size[1] * NOISE, ZERO)  # flat, but for rounding
    ring[4], ring[5] = low, size
    return ring.transpose(2, 0, 1).copy(), low, high, area


def is_strictly_convex(corners: Array) -> Bools:
    """Return whether every corner of each quad turns the same way."""
    signs = np.sign(_turns(_ring(corners)))
    convex: Bools = np.abs(signs.sum(axis=0)) == 4
    return convex


def _ring(corners: Array) -> Floats:
    """Return `(corner, x or y, quad)`, with the first two corners repeated at the end."""
    return corners.astype(np.float64, copy=False).transpose(1, 2, 0).take(_TWO_PAST_CLOSED, 0)


def _turns(ring: Floats) -> Floats:
    """Return the cross product of the two edges at corners 1, 2, 3 and 0, as `(4, N)`."""
    edges = ring[1:] - ring[:-1]
    products = edges[:-1] * edges[1:, ::-1]
    turns: Floats = products[:, 0] - products[:, 1]
    return turns


def _untangle(corners: Array, signs: Floats) -> Array:
    """Reorder the quads whose edges cross: those that turn twice each way."""
    crossed = (signs[0] * signs[2] < 0) & (signs[1] * signs[3] < 0)
    first_edge_is_diagonal = (signs[0] == signs[1])[crossed, None, None]
    tangled = corners[crossed]
    corners = corners.copy()
    corners[crossed] = np.where(
        first_edge_is_diagonal, tangled[:, [0, 2, 1, 3]], tangled[:, [0, 1, 3, 2]]
    )
    return corners
