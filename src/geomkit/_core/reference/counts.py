"""COCO's run-length encoding (RLE). Its counts are the lengths of the runs down a mask's columns.

The first run is background. The compressed form writes each count, from the fourth on as its
difference from the count two before, in groups of 5 bits, lowest first and in two's complement. A
character is 48 plus the group, plus 32 if more groups follow.

Counts come from files, so all that reads them checks them. `name_of(k)` is what an error calls
mask k, and `sizes` holds each mask's number of pixels, at most `_checks.MAX_CELLS`.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from geomkit._arrays import Ints, batches, expand, locate, offsets_of, owners_of
from geomkit._core.spans import concatenate, counts_of, union

_FIRST_CHARACTER, _MORE, _SIGN, _BITS = 48, 32, 16, 5
# A count within the canvas limit needs at most this many groups.
_MOST_GROUPS = 7
_GROUP_LIMITS = _SIGN << _BITS * np.arange(_MOST_GROUPS, dtype=np.int64)
_UNCHANGED = "Pass the `counts` of a COCO segmentation, unchanged."


def decode(
    text: bytes, bounds: Ints, sizes: Ints, name_of: Callable[[int], str]
) -> tuple[Ints, Ints]:
    """Return the spans and offsets of compressed strings that lie end to end in `text`."""

    def decode_batch(first: int, last: int) -> tuple[Ints, Ints]:
        def name(mask: int) -> str:
            return name_of(first + mask)

        own = bounds[first : last + 1]
        counts, offsets = decompress(text[own[0] : own[-1]], own - own[0], name)
        return to_spans(counts, offsets, sizes[first:last], name)

    return concatenate([decode_batch(part.start, part.stop) for part in batches(np.diff(bounds))])


def decompress(text: bytes, bounds: Ints, name_of: Callable[[int], str]) -> tuple[Ints, Ints]:
    """Return the counts in compressed strings, and their offsets. `to_spans` checks the values."""
    codes = np.frombuffer(text, np.uint8) - np.uint8(_FIRST_CHARACTER)
    if codes.max(initial=0) >= 2 * _MORE:
        mask, row = locate(int((codes >= 2 * _MORE).argmax()), bounds)
        raise ValueError(f"`{name_of(mask)}` has no RLE character at position {row}. {_UNCHANGED}")
    is_cut = np.ones(len(codes) + 1, dtype=bool)  # between one count and the next
    np.less(codes, _MORE, out=is_cut[1:])
    cuts = is_cut.nonzero()[0]
    groups = cuts[1:] - cuts[:-1]
    most_groups = int(groups.max(initial=0))
    if not is_cut[bounds].all() or most_groups > _MOST_GROUPS:
        endless = np.concatenate([bounds[~is_cut[bounds]] - 1, cuts[:-1][groups > _MOST_GROUPS]])
        raise ValueError(
            f"`{name_of(locate(int(endless.min()), bounds)[0])}` is cut off or damaged: one of "
            f"its counts does not end. {_UNCHANGED}"
        )

    # From each count's highest group, which has the sign, down to its lowest. Most have only one.
    counts = (codes.take(cuts[1:] - 1) ^ _SIGN).astype(np.int64) - _SIGN
    longer = (groups > 1).nonzero()[0]
    value, place, left = counts[longer], cuts[longer + 1] - 1, groups[longer]
    for done in range(1, most_groups):
        lower = codes.take(place - done, mode="clip") & _MORE - 1
        value = np.where(left > done, value << _BITS | lower, value)
    counts[longer] = value

    offsets = cuts.searchsorted(bounds)
    if len(bounds) == 2:  # the same sums, in a third of the calls
        counts[1::2], counts[2::2] = counts[1::2].cumsum(), counts[2::2].cumsum()
        return counts, offsets
    first = offsets[:-1][offsets[:-1] < offsets[1:]]
    leading, counts[first] = counts[first], 0  # no later count builds on a mask's first
    for parity in (0, 1):
        sums, within = offsets_of(counts[parity::2]), (offsets + (1 - parity)) >> 1
        counts[parity::2] = sums[1:] - sums[within[:-1]].repeat(within[1:] - within[:-1])
    counts[first] = leading
    return counts, offsets


def to_spans(
    counts: Ints, offsets: Ints, sizes: Ints, name_of: Callable[[int], str]
) -> tuple[Ints, Ints]:
    """Return the spans and offsets of masks, from all their counts and the offsets into those."""
    lengths = offsets[1:] - offsets[:-1]
    # Unsigned, a negative count is huge, so one comparison finds both faults. No sum can overflow.
    is_bad = counts.view(np.uint64) > sizes.astype(np.uint64).repeat(lengths)
    if is_bad.any():
        mask, row = locate(int(is_bad.argmax()), offsets)
        raise ValueError(
            f"`{name_of(mask)}` row {row} ({counts[is_bad][0]}) is not a run length from 0 to "
            f"{sizes[mask]:,}. Check it against the size of the image."
        )
    edges = offsets_of(counts)
    origins = edges.take(offsets)
    totals = origins[1:] - origins[:-1]
    if (totals != sizes).any():
        mask = int((totals != sizes).argmax())
        raise ValueError(
            f"`{name_of(mask)}` covers {totals[mask]:,} pixels, but the image has "
            f"{sizes[mask]:,}. Pass the size of the image that it was made from."
        )
    pairs = lengths >> 1
    span_offsets = offsets_of(pairs)
    # Each mask's spans run from its edge 1 to 2, 3 to 4, and so on.
    rows = (offsets[:-1] + 1 - 2 * span_offsets[:-1]).repeat(2 * pairs)
    rows += np.arange(len(rows))
    spans = (edges.take(rows) - origins[:-1].repeat(2 * pairs)).reshape(-1, 2)
    leading = counts.take(offsets[:-1][lengths > 0])
    if len(counts) - np.count_nonzero(counts) > len(leading) - np.count_nonzero(leading):
        # A later run of length 0 leaves a span empty, or two touching.
        return union(spans, owners_of(pairs), len(sizes))
    return spans, span_offsets


def encode(spans: Ints, offsets: Ints, sizes: Ints) -> list[str]:
    """Return the compressed string of each mask."""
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
