"""The bounds, area and intersection of masks, in both of their forms.

Bitmasks are dense, 64 pixels to a word, and are compared by popcount within their shared bounds.
Run-length masks are rising `[start, stop)` spans, where a pixel is at `x * height + y`.
"""

from __future__ import annotations

import numpy as np

from geomkit._arrays import (
    BATCH_SIZE,
    Array,
    Floats,
    Ints,
    batches,
    expand,
    first_positions,
    owners_of,
    run_starts,
)
from geomkit._core.reference import boxes
from geomkit._core.shapes import Shapes, gathered

_WORD = 64


def count_bits(words: Array) -> Array:
    """Return the number of set bits in each uint64."""
    if hasattr(np, "bitwise_count"):
        return np.asarray(np.bitwise_count(words))
    # NumPy 1: add up neighbouring bits in ever wider fields.
    ones, twos, fours, bytes_ = (np.uint64(2**64 // n) for n in (3, 5, 17, 255))
    words = words - (words >> np.uint64(1) & ones)
    words = (words & twos) + (words >> np.uint64(2) & twos)
    words = words + (words >> np.uint64(4)) & fours
    return np.asarray(words * bytes_ >> np.uint64(56), dtype=np.uint8)


def bitmask_extents(words: Array) -> tuple[Array, Floats]:
    """Return the words and their extents, in which the area is the pixel count."""
    count, height, stride = words.shape
    extents = np.zeros((5, count))
    # Most words are blank, so a batch may scan many more of them.
    for part in batches(np.full(count, height * stride, dtype=np.int64), 8 * BATCH_SIZE):
        _write_extents(words[part], extents[:, part])
    return words, extents


def _write_extents(words: Array, extents: Floats) -> None:
    used = np.flatnonzero(words != 0)
    if not len(used):
        return
    bits = words.take(used)
    line, strip = np.divmod(used, words.shape[2])
    owner, y = np.divmod(line, words.shape[1])
    # The exponent of a float is its top bit. Thinning the bits keeps it from rounding up.
    lowest, thinned = bits & -bits, bits & ~(bits >> np.uint64(1))
    left, right = (np.frexp(b.astype(np.float64))[1] + strip * _WORD for b in (lowest, thinned))
    first = run_starts(owner)
    extents[:, owner[first]] = (
        np.minimum.reduceat(left, first) - 1,
        y[first],
        np.maximum.reduceat(right, first),
        np.maximum.reduceat(y, first) + 1,
        np.add.reduceat(count_bits(bits), first, dtype=np.float64),
    )


def intersect_bitmasks(a: Shapes, i: Ints, b: Shapes, j: Ints) -> tuple[Floats, float]:
    """Return the pixels shared by `a[i]` and `b[j]`, whose envelopes meet. There is no noise."""
    shared = boxes.shared_envelope(boxes.extents_of(a, i), boxes.extents_of(b, j))
    (left, top), (right, bottom) = np.array(shared, dtype=np.int64)
    _, height, stride = a.values.shape
    area = np.zeros(len(i))

    # Cut each shared envelope into strips one word wide, and visit only their words.
    first_strip = left // _WORD
    strips = -(-right // _WORD) - first_strip
    pair = owners_of(strips)
    start = (i[pair] * height + top[pair]) * stride + expand(first_strip, strips)
    to_b = (j - i)[pair] * (height * stride)
    rows = (bottom - top)[pair]
    for part in batches(rows):
        count = rows[part]
        at = expand(np.zeros_like(count), count) * stride + start[part].repeat(count)
        both = a.values.take(at) & b.values.take(at + to_b[part].repeat(count))
        bits = np.add.reduceat(count_bits(both), first_positions(count), dtype=np.float64)
        np.add.at(area, pair[part], bits)
    return area, 0.0


def run_extents(spans: Array, offsets: Ints, height: int | Ints) -> tuple[Array, Floats]:
    """Return the spans and their extents, in which the area is the pixel count."""
    extents = np.zeros((5, len(offsets) - 1))
    filled = (offsets[1:] > offsets[:-1]).nonzero()[0]
    if len(filled):
        first = offsets.take(filled)
        length = spans[:, 1] - spans[:, 0]
        if isinstance(height, np.ndarray):
            top, height = spans[:, 0] % height.repeat(np.diff(offsets)), height.take(filled)
        else:
            top = spans[:, 0] % height
        # A span that goes on into the next column touches both the top and the bottom.
        bottom = np.maximum.reduceat(top + length, first)
        extents[:, filled] = (
            spans[first, 0] // height,
            np.where(bottom > height, 0, np.minimum.reduceat(top, first)),
            (spans[offsets.take(filled + 1) - 1, 1] - 1) // height + 1,
            np.minimum(bottom, height),
            np.add.reduceat(length, first),
        )
    return spans, extents


def intersect_runs(a: Shapes, i: Ints, b: Shapes, j: Ints) -> tuple[Floats, float]:
    """Return the pixels shared by `a[i]` and `b[j]`, whose envelopes meet. There is no noise."""
    area = np.zeros(len(i))
    for part, p, pair_p, q, pair_q in gathered(a, i, b, j):
        # Lay the pairs end to end on one line.
        stride = max(p.max(), q.max()) + 1
        p, (starts, stops) = p + pair_p * stride, q + pair_q * stride
        # The pixels of q before a position: those of the spans begun, less what lies past it.
        begun = starts.searchsorted(p)
        covered = np.concatenate([[0], (stops - starts).cumsum()]).take(begun)
        covered -= np.maximum(np.concatenate([[0], stops]).take(begun) - p, 0)
        area[part] = np.bincount(pair_p, covered[1] - covered[0])
    return area, 0.0
