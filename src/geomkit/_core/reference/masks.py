"""Masks in each of their forms: measure them, and turn one form into another.

- A *dense* mask is a 2-D array of bools.
- A *bitmask* has 64 pixels to a word, the leftmost in the lowest bit.
- *Runs* are the spans of `../spans.py`.
- COCO's *counts* are the lengths of the runs down the columns, and the first is background. The
  compressed form writes each count, from the fourth on as its difference from the count two before,
  in groups of 5 bits, lowest first and in two's complement. A character is 48 plus the group, plus
  32 if more groups follow.

Counts come from files, so all that reads them checks them. `name_of(k)` is what an error calls
mask k, and `sizes` holds each mask's number of pixels.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from geomkit._arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    expand,
    ignoring_underflow,
    lengths_of,
    offsets_of,
    owners_of,
)
from geomkit._core.edges import FINE, crossings, following, next_columns, on_fine_grid
from geomkit._core.reference import boxes
from geomkit._core.shapes import Shapes
from geomkit._core.spans import concatenate, counts_of, lengths_between, merge, moved, to_spans

_WORD = 64
_FIRST_CHARACTER, _MORE, _SIGN, _BITS = 48, 32, 16, 5
# A count within the canvas limit needs at most this many groups.
_MOST_GROUPS = 7
_GROUP_LIMITS = _SIGN << _BITS * np.arange(_MOST_GROUPS, dtype=np.int64)
_UNCHANGED = "Pass the `counts` of a COCO segmentation, unchanged."


def bitmask_extents(masks: Array) -> Floats:
    """Return the `(N, 5)` extents of bitmasks, in which the area is the pixel count."""
    extents = np.zeros((len(masks), 5))
    for extent, words in zip(extents, masks, strict=True):
        if len(rows := words.any(axis=1).nonzero()[0]):
            used = np.bitwise_or.reduce(words).astype("<u8").view(np.uint8)
            columns = np.unpackbits(used, bitorder="little").nonzero()[0]
            extent[:] = columns[0], rows[0], columns[-1] + 1, rows[-1] + 1, _count_bits(words[rows])
    return extents


def _count_bits(words: Array) -> int:
    return int.from_bytes(words.tobytes(), "little").bit_count()


def intersect_bitmasks(a: Shapes, i: Ints, b: Shapes, j: Ints) -> tuple[Floats, float]:
    """Return the pixels shared by `a[i]` and `b[j]`. There is no noise."""
    windows = np.vstack(boxes.shared_envelope(a.extents[i].T, b.extents[j].T)).astype(np.int64)
    area = np.empty(len(i))
    for pair, (left, top, right, bottom) in enumerate(windows.T.tolist()):
        window = slice(top, bottom), slice(left // _WORD, -(-right // _WORD))
        area[pair] = _count_bits(a.values[i[pair]][window] & b.values[j[pair]][window])
    return area, 0.0


def run_extents(spans: Ints, offsets: Ints, height: int | Ints) -> Floats:
    """Return the `(N, 5)` extents of runs, in which the area is the pixel count."""
    counts, extents = np.diff(offsets), np.zeros((len(offsets) - 1, 5))
    filled = counts > 0
    heights, first = np.broadcast_to(height, len(counts))[filled], offsets[:-1][filled]
    top, length = spans[:, 0] % heights.repeat(counts[filled]), spans[:, 1] - spans[:, 0]
    # A span that goes on into the next column touches both the top and the bottom.
    bottom = np.maximum.reduceat(top + length, first)
    extents.T[:, filled] = (
        spans[first, 0] // heights,
        np.where(bottom > heights, 0, np.minimum.reduceat(top, first)),
        (spans[offsets[1:][filled] - 1, 1] - 1) // heights + 1,
        np.minimum(bottom, heights),
        np.add.reduceat(length, first),
    )
    return extents


def intersect_runs(a: Shapes, i: Ints, b: Shapes, j: Ints) -> tuple[Floats, float]:
    """Return the pixels shared by `a[i]` and `b[j]`. There is no noise."""
    assert a.offsets is not None and b.offsets is not None
    area = np.empty(len(i))
    for pair, (row, other) in enumerate(zip(i.tolist(), j.tolist(), strict=True)):
        p = a.values[a.offsets[row] : a.offsets[row + 1]]
        q = b.values[b.offsets[other] : b.offsets[other + 1]]
        # Sorted apart, a start comes before the previous stop exactly where both masks are set.
        starts, stops = np.sort(np.concatenate([p, q]), axis=0, kind="stable").T
        area[pair] = np.maximum(stops[:-1] - starts[1:], 0).sum()
    return area, 0.0


def bounds(mask: Bools) -> tuple[int, int, int, int]:
    """Return the exclusive `(left, top, right, bottom)` of a dense mask's foreground, or zeros."""
    if not len(rows := np.flatnonzero(mask.any(axis=1))):
        return 0, 0, 0, 0
    columns = np.flatnonzero(mask[rows].any(axis=0))
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1


def scan(mask: Bools, left: int, top: int, height: int) -> Ints:
    """Return the tidy spans of a dense mask that lies at `(left, top)` on a canvas this high."""
    x1, y1, x2, y2 = bounds(mask)
    x, y = np.diff(mask[y1:y2, x1:x2].T, prepend=False, append=False).nonzero()
    edges = (x + (x1 + left)) * height + (y + (y1 + top))
    # A span may go on from the foot of one column to the next.
    return np.column_stack(merge(edges[::2], edges[1::2]))


def paint(mask: Bools, spans: Ints, left: int, top: int, height: int) -> None:
    """Undo `scan`, on a blank mask in C order that holds all the spans. They may touch."""
    if len(spans) and mask.size:
        if left or height != len(mask):
            spans = moved(spans, -left, -top, height, len(mask))
        lengths = lengths_between(spans, 0, mask.size)
        mask[:] = (np.arange(len(lengths)) % 2 == 1).repeat(lengths).reshape(mask.shape[::-1]).T


def decode(
    text: bytes, bounds: Ints, sizes: Ints, name_of: Callable[[int], str]
) -> tuple[Ints, Ints]:
    """Return the spans and offsets of COCO's compressed strings, which `bounds` mark in `text`.

    Raises:
        ValueError: For a string that is damaged, or does not cover its `sizes` pixels.
    """
    return to_spans(*_decompress(text, bounds, name_of), sizes, name_of)


def _decompress(text: bytes, bounds: Ints, name_of: Callable[[int], str]) -> tuple[Ints, Ints]:
    """Return the counts in compressed strings, and their offsets. `to_spans` checks the values."""
    masks = []
    for mask, (start, stop) in enumerate(pairwise(bounds.tolist())):
        codes = np.frombuffer(text[start:stop], np.uint8).astype(np.int64) - _FIRST_CHARACTER
        if (is_foreign := (codes < 0) | (codes >= 2 * _MORE)).any():
            place = is_foreign.argmax()
            raise ValueError(
                f"`{name_of(mask)}` has no RLE character at position {place}. {_UNCHANGED}"
            )
        cuts = np.append(0, (codes < _MORE).nonzero()[0] + 1)  # between one count and the next
        groups = np.diff(cuts)
        if cuts[-1] < len(codes) or groups.max(initial=0) > _MOST_GROUPS:
            raise ValueError(
                f"`{name_of(mask)}` is cut off or damaged: one of its counts does not end. "
                + _UNCHANGED
            )
        digits = np.where(codes < _MORE, (codes ^ _SIGN) - _SIGN, codes - _MORE)
        counts = np.add.reduceat(digits << _BITS * expand(0 * groups, groups), cuts[:-1])
        counts[1::2], counts[2::2] = counts[1::2].cumsum(), counts[2::2].cumsum()
        masks.append(counts)
    return np.concatenate([bounds[:0], *masks]), offsets_of(lengths_of(masks))


def encode(spans: Ints, offsets: Ints, sizes: Ints) -> list[str]:
    """Return COCO's compressed string for the tidy spans of each mask."""
    masks = zip(pairwise(offsets.tolist()), sizes.tolist(), strict=True)
    return [compress(counts_of(spans[start:stop], size)) for (start, stop), size in masks]


def compress(counts: Ints) -> str:
    """Return one mask's counts as a compressed string."""
    values = counts.copy()
    values[3:] -= counts[1:-2]
    groups = _GROUP_LIMITS.searchsorted(np.maximum(values, ~values), side="right") + 1
    codes = values.repeat(groups) >> _BITS * expand(np.zeros_like(groups), groups) & _MORE - 1
    codes += _FIRST_CHARACTER + _MORE
    codes[groups.cumsum() - 1] -= _MORE
    return codes.astype(np.uint8).tobytes().decode()


@ignoring_underflow
def fill_as_coco(
    points: Floats, ring_starts: Ints, shape_starts: Ints, canvases: Ints
) -> tuple[Ints, Ints]:
    """Return the tidy spans and offsets of unions of rings, filled as COCO fills them.

    That is the even-odd rule, with the rounding of its steps along a fine grid. `shape_starts` are
    offsets into the rings, and `canvases` holds the `(height, width)` of each shape.
    """
    masks = []
    for (first, last), (height, width) in zip(
        pairwise(shape_starts.tolist()), canvases.tolist(), strict=True
    ):
        starts = ring_starts[first : last + 1]
        own, after = points[starts[0] : starts[-1]], following(starts - starts[0])
        fine, columns = on_fine_grid(own), next_columns(own[:, 0], width, "coco")
        ring, bands = owners_of(np.diff(starts)), []
        for edge, column in crossings(columns, columns[after]):
            rows = _coco_rows(fine[edge].T, fine[after[edge]].T, column * float(FINE) + 2)
            toggles = column * height + rows.clip(0, height)
            toggles = toggles[np.lexsort([toggles, ring[edge]])]
            bands.append(merge(toggles[::2], toggles[1::2]))
        spans = np.column_stack(merge(*np.concatenate(bands, axis=1)))
        masks.append((spans, np.array([0, len(spans)], np.int64)))
    return concatenate(masks)


def _coco_rows(one: Floats, other: Floats, line: Floats) -> Ints:
    """Return the first pixel row below where each edge steps from x = `line` to the next."""
    run, rise = other - one
    is_steep = np.abs(rise) > np.abs(run)
    # COCO steps along the longer axis, from the end that is lower on it.
    x, y = np.where(np.where(is_steep, rise, run) > 0, one, other)
    slope = np.where(is_steep, run, rise) / np.where(is_steep, rise, run)
    along_x = y + slope * (line - (x - (slope < 0))) + 0.5
    # The point nearest to the crossing starts or ends that step. COCO's own sum says which.
    steps = np.rint((line + 0.5 - x) / np.where(is_steep, slope, 1))
    along_y = y + steps - ((x + slope * steps + 0.5 >= line + 1) == (slope > 0))
    return np.asarray((np.where(is_steep, along_y, along_x).astype(np.int64) + 2) // FINE)
