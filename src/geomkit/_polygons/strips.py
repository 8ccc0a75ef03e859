"""The pairs of an outline's edges that may meet, by a tree of slanted rectangles.

Upright envelopes would not do: those of long spikes side by side nearly all overlap. Each node
here holds its edges in a strip, a rectangle along their main axis.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from geomkit._arrays import BATCH_SIZE, Array, Bools, Ints

# The search starts from all pairs of this many nodes, as a level above them costs more in calls.
_TOP_NODES = 32
# More than rounding can move a side of a rectangle within the unit circle.
_MARGIN = 2.0**-44


def near_pairs(ends: Array, asked: Bools) -> Iterator[tuple[Ints, Ints]]:
    """Yield bounded batches of `i < j`, among them each pair that meets and has an `asked` edge.

    `ends` is `(N, 2)`: each edge's two points as complex numbers within the unit circle.
    """
    size = 1 << (len(ends) - 1).bit_length()
    rows: Ints = np.arange(size) * len(ends) // size  # some twice, to fill the last level
    ends = np.asfortranarray(ends)
    strips: list[Array] = []  # for each level, from the edges up
    for depth in range(size.bit_length()):
        rows = rows.reshape(1 << depth, -1)
        if len(rows) == size or size > _TOP_NODES:
            level_strips, rows = _wrap_and_halve(ends, rows)
            strips.insert(0, level_strips)
    rows = rows.ravel()
    flags = [asked[rows]]
    while len(flags[-1]) > _TOP_NODES:
        flags.append(flags[-1][::2] | flags[-1][1::2])

    pending = [(len(flags) - 1, np.array(np.triu_indices(len(flags[-1]))))]
    while pending:
        level, pairs = pending.pop()
        pairs = pairs.compress(flags[level].take(pairs).any(axis=0), axis=1)
        pairs = pairs.compress(_overlap(*strips[level].take(pairs, axis=1)), axis=1)
        if level:
            pending += [(level - 1, batch) for batch in child_pairs(pairs)]
        else:
            i, j = rows.take(pairs)
            yield np.minimum(i, j)[i != j], np.maximum(i, j)[i != j]


def child_pairs(pairs: Ints) -> list[Ints]:
    """Return batches of the pairs below `(2, N)` pairs of nodes, the first not after the second.

    Node k has the nodes 2 k and 2 k + 1 of the level below.
    """
    pairs = np.hstack([2 * pairs + [[first], [second]] for first in (0, 1) for second in (0, 1)])
    pairs = pairs.compress(pairs[0] <= pairs[1], axis=1)
    return [pairs[:, start : start + BATCH_SIZE] for start in range(0, pairs.shape[1], BATCH_SIZE)]


def _wrap_and_halve(ends: Array, rows: Ints) -> tuple[Array, Ints]:
    """Return the centre, unit axis and half size of each node's strip, and its `rows` in halves."""
    count = rows.shape[1]
    # NumPy reduces quickly only along a long axis in memory.
    points = (
        ends.T.take(rows.T, axis=1)
        if len(rows) > count
        else ends.T.take(rows, axis=1).swapaxes(1, 2)
    )
    mean = points.mean(axis=(0, 1))
    local = points - mean  # (2, count, nodes)
    doubled = (local * local).sum(axis=(0, 1))
    axis = np.exp(0.5j * np.angle(doubled))
    local *= axis.conj()

    lows, highs, shares = [], [], []
    for values in (local.real, local.imag):
        lows.append(values.min(axis=(0, 1)) - _MARGIN)
        highs.append(values.max(axis=(0, 1)) + _MARGIN)
        shares.append(
            (np.abs(values[0] - values[1]).mean(axis=0) + 2 * _MARGIN) / (highs[-1] - lows[-1])
        )
    if count > 2:  # The halves overlap least along the side of which an edge spans the least.
        middles = local[0] + local[1]
        places = np.where(shares[0] <= shares[1], middles.real, middles.imag).T
        rows = np.take_along_axis(rows, places.argpartition(count // 2, axis=1), axis=1)
    low, high = lows[0] + 1j * lows[1], highs[0] + 1j * highs[1]
    return np.array([mean + (low + high) / 2 * axis, axis, (high - low) / 2]), rows


def _overlap(centre: Array, axis: Array, half: Array) -> Bools:
    """Return which `(2, N)` pairs of rectangles no side of either separates."""
    turn = axis[0] * axis[1].conj()
    cos, sin = np.abs(turn.real), np.abs(turn.imag)
    offset, other = (centre[1] - centre[0]) * axis.conj(), half[::-1]
    near = np.abs(offset.real) <= half.real + other.real * cos + other.imag * sin
    near &= np.abs(offset.imag) <= half.imag + other.real * sin + other.imag * cos
    both: Bools = near[0] & near[1]
    return both
