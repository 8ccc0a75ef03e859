"""Masks as shapes: packed 64 pixels to a word, and compared only within their bounds."""

from __future__ import annotations

import numpy as np

from geomkit._ranges import batches, expand, first_positions, run_starts
from geomkit._shapes import Shapes
from geomkit._types import Array, Bools, Floats, Ints

_WORD = 64
_WORDS_PER_CHUNK = 2**18


def pack(masks: Bools) -> Array:
    """Return `(N, H, W)` masks as `(N, H, words)` of uint64. The pixels are read only here."""
    packed = np.packbits(masks, axis=2, bitorder="little")
    if padding := -packed.shape[2] % 8:
        packed = np.concatenate([packed, np.zeros((*packed.shape[:2], padding), np.uint8)], axis=2)
    return np.ascontiguousarray(packed).view("<u8")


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


class Masks(Shapes):
    """Masks, from the result of `pack`. Pixel counts are exact."""

    pairs_per_chunk = 8192

    def __init__(self, words: Array) -> None:
        self.words = words
        count, height, stride = words.shape
        (self.low, self.high), self.area = np.zeros((2, 2, count)), np.zeros(count)
        step = max(_WORDS_PER_CHUNK // max(height * stride, 1), 1)
        for start in range(0, count, step):
            self._survey(start, words[start : start + step])

    def _survey(self, start: int, words: Array) -> None:
        """Set the bounds and areas of the masks from `start` on, reading only non-zero words."""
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
        rows = start + owner[first]
        self.low[:, rows] = np.minimum.reduceat(left, first) - 1, y[first]
        self.high[:, rows] = np.maximum.reduceat(right, first), np.maximum.reduceat(y, first) + 1
        self.area[rows] = np.add.reduceat(count_bits(bits), first, dtype=np.float64)

    def intersection(self, i: Ints, other: Masks, j: Ints) -> tuple[Floats, None]:
        (left, top), (right, bottom) = np.array(self.shared_envelope(i, other, j), dtype=np.int64)
        area = np.zeros(len(i))
        meet = ((left < right) & (top < bottom)).nonzero()[0]
        _, height, stride = self.words.shape

        # Cut each shared envelope into strips one word wide, and visit only their words.
        first_strip = left[meet] // _WORD
        strips = -(-right[meet] // _WORD) - first_strip
        pair = meet.repeat(strips)
        start = (i[pair] * height + top[pair]) * stride + expand(first_strip, strips)
        to_other = (j - i)[pair] * (height * stride)
        rows = (bottom - top)[pair]
        for part in batches(rows):
            count = rows[part]
            at = expand(np.zeros_like(count), count) * stride + start[part].repeat(count)
            both = self.words.take(at) & other.words.take(at + to_other[part].repeat(count))
            bits = np.add.reduceat(count_bits(both), first_positions(count), dtype=np.float64)
            np.add.at(area, pair[part], bits)
        return area, None
