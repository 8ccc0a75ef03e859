"""Masks as shapes: packed 64 pixels to a word, and compared only within their bounds."""

from __future__ import annotations

import numpy as np

from geomkit._ranges import batches, expand, first_positions
from geomkit._shapes import Shapes
from geomkit._types import Array, Bools, Floats, Ints

_WORD = 64


def pack(masks: Bools) -> Array:
    """Return `(N, H, W)` masks as `(N, H, words)` of uint64. The pixels are read only here."""
    packed = np.packbits(masks, axis=2)
    if padding := -packed.shape[2] % 8:
        packed = np.concatenate([packed, np.zeros((*packed.shape[:2], padding), np.uint8)], axis=2)
    return np.ascontiguousarray(packed).view(np.uint64)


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


def bounds(words: Array) -> Ints:
    """Return exclusive `(N, 4)` xyxy bounds of packed masks; zeros for a blank one."""
    xyxy = np.zeros((len(words), 4), dtype=np.int64)
    if words.size:
        strips = np.ascontiguousarray(words.transpose(0, 2, 1))
        columns = np.unpackbits(np.bitwise_or.reduce(strips, axis=2).view(np.uint8), axis=1)
        for axis, used in enumerate([columns != 0, np.bitwise_or.reduce(strips, axis=1) != 0]):
            xyxy[:, axis] = used.argmax(axis=1)
            xyxy[:, axis + 2] = (used.shape[1] - used[:, ::-1].argmax(axis=1)) * used.any(axis=1)
    return xyxy


class Masks(Shapes):
    """Masks, from the result of `pack`. Pixel counts are exact."""

    pairs_per_chunk = 8192

    def __init__(self, words: Array) -> None:
        self.words = words
        columns = np.ascontiguousarray(bounds(words).T, dtype=np.float64)
        self.low, self.high = columns[:2], columns[2:]
        rows = np.arange(len(words))
        self.area = self.intersection(rows, self, rows)[0]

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
