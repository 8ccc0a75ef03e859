"""COCO's counts: the lengths of the runs down a mask's columns, background first.

The compressed form writes each count, from the fourth on as its difference from the count two
before, in groups of 5 bits, lowest first and in two's complement. A character is 48 plus the
group, plus 32 if more groups follow.

Counts come from files, so all that reads them checks them. `name_of(k)` is what an error calls
mask k, and `sizes` holds each mask's number of pixels, at most `_checks.MAX_CELLS`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import Ints, batches, expand, lengths_of, locate, offsets_of, owners_of
from geomkit._masks import spans as _spans

_FIRST_CHARACTER, _MORE, _SIGN, _BITS = 48, 32, 16, 5
# A count within the canvas limit needs at most this many groups.
_MOST_GROUPS = 7
_GROUP_LIMITS = _SIGN << _BITS * np.arange(_MOST_GROUPS)
# No mask needs more runs than it has pixels, but some encoders add runs of length 0.
_RUNS_A_PIXEL, _SPARE_RUNS = 2, 1024
_UNCHANGED = "Pass the `counts` of a COCO segmentation, unchanged."


def unpack(rle: Mapping[Any, Any], name: str) -> tuple[Any, int, int]:
    """Return the unchecked counts, the height and the width in COCO's `{"size", "counts"}`."""
    if "size" not in rle or "counts" not in rle:
        raise ValueError(f'`{name}` lacks "size" or "counts". Pass a COCO segmentation with both.')
    size = rle["size"]
    if not (type(size) is list and len(size) == 2 and type(size[0]) is type(size[1]) is int):
        size = _checks.pair(size, f'{name}["size"]', "[height, width]").tolist()
    height, width = size
    is_whole = height >= 0 and width >= 0 and not height % 1 and not width % 1
    if not is_whole or max(height, 1) * max(width, 1) > _checks.MAX_CELLS:
        raise ValueError(
            f'`{name}["size"]` is {size}. Pass [height, width] in whole pixels, with at most '
            f"{_checks.MAX_CELLS:,} in all."
        )
    return rle["counts"], int(height), int(width)


def read(rles: Sequence[Any], sizes: Ints, name_of: Callable[[int], str]) -> tuple[Ints, Ints]:
    """Return the spans and offsets of masks that are each a list of counts or a compressed string.

    Examples:
        >>> spans, offsets = read(["021", [1, 2, 1, 1]], np.array([3, 5]), "rles[{}]".format)
        >>> spans.tolist(), offsets.tolist()
        ([[0, 2], [1, 3], [4, 5]], [0, 1, 3])
    """
    sizes = np.asarray(sizes, dtype=np.int64)
    if (types := set(map(type, rles))) in ({str}, {bytes}):  # pycocotools encodes to bytes
        lengths = lengths_of(rles)
        if (lengths <= _RUNS_A_PIXEL * sizes + _SPARE_RUNS).all():
            text = "".join(rles).encode(errors="surrogatepass") if str in types else b"".join(rles)
            if decoded := _core.try_decode(text, offsets_of(lengths), sizes):
                return decoded
    sized = enumerate(zip(rles, sizes.tolist(), strict=True))
    items = [_bounded(rle, size, name_of(mask)) for mask, (rle, size) in sized]

    def read_batch(batch: slice) -> tuple[Ints, Ints]:
        def name_in_batch(mask: int) -> str:
            return name_of(batch.start + mask)

        return to_spans(*_counts_of(items[batch], name_in_batch), sizes[batch], name_in_batch)

    lengths = lengths_of(items)
    return _spans.concatenate([read_batch(batch) for batch in batches(lengths)])


def read_one(rle: Any, size: int, name: str) -> Ints:
    """Return the checked counts of one list of counts or compressed string."""
    counts = _bounded(rle, size, name)
    if isinstance(counts, bytes):
        counts = decompress([counts], lambda _: name)[0]
    if counts.view(np.uint64).max(initial=0) > size or counts.sum() != size:
        to_spans(counts, np.array([0, len(counts)]), np.array([size]), lambda _: name)  # says why
    return counts


def from_spans(spans: Ints, size: int) -> Ints:
    """Return the counts of one mask's tidy spans."""
    counts = _spans.lengths_between(spans, 0, size)
    return counts if counts[-1] or not len(spans) else counts[:-1]


def compress(counts: Ints) -> str:
    """Return one mask's counts as a compressed string."""
    values = counts.copy()
    values[3:] -= counts[1:-2]
    groups = _GROUP_LIMITS.searchsorted(np.maximum(values, ~values), side="right") + 1
    codes = values.repeat(groups) >> _BITS * expand(np.zeros_like(groups), groups) & _MORE - 1
    codes += _FIRST_CHARACTER + _MORE
    codes[groups.cumsum() - 1] -= _MORE
    return codes.astype(np.uint8).tobytes().decode()


def to_spans(
    counts: Ints, offsets: Ints, sizes: Ints, name_of: Callable[[int], str]
) -> tuple[Ints, Ints]:
    """Return the spans and offsets of masks, from all their counts and the offsets into those."""
    lengths = offsets[1:] - offsets[:-1]
    # Unsigned, a negative count is huge, so one comparison finds both faults. No sum can overflow.
    is_bad = counts.view(np.uint64) > sizes.view(np.uint64).repeat(lengths)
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
        return _spans.union(spans, owners_of(pairs), len(sizes))
    return spans, span_offsets


def decompress(texts: Sequence[bytes], name_of: Callable[[int], str]) -> tuple[Ints, Ints]:
    """Return the counts in compressed strings, and their offsets. `to_spans` checks the values."""
    bounds = np.array([0, *accumulate(map(len, texts))])
    codes = np.frombuffer(b"".join(texts), np.uint8) - np.uint8(_FIRST_CHARACTER)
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
    if len(texts) == 1:  # the same sums, in a third of the calls
        counts[1::2], counts[2::2] = counts[1::2].cumsum(), counts[2::2].cumsum()
        return counts, offsets
    first = offsets[:-1][offsets[:-1] < offsets[1:]]
    leading, counts[first] = counts[first], 0  # no later count builds on a mask's first
    for parity in (0, 1):
        sums, within = offsets_of(counts[parity::2]), (offsets + (1 - parity)) >> 1
        counts[parity::2] = sums[1:] - sums[within[:-1]].repeat(within[1:] - within[:-1])
    counts[first] = leading
    return counts, offsets


def _bounded(rle: Any, size: int, name: str) -> bytes | Ints:
    """Return bytes or whole numbers, after refusing more of them than `size` pixels can need."""
    most = _RUNS_A_PIXEL * size + _SPARE_RUNS
    if isinstance(rle, str | bytes | list | tuple) and len(rle) > most:
        raise ValueError(
            f"`{name}` has a length of {len(rle):,}, too long for an image of {size:,} pixels. "
            "Pass the size of the image that it was made from."
        )
    if isinstance(rle, str | bytes):
        return rle.encode(errors="surrogatepass") if isinstance(rle, str) else rle
    counts = _checks.numbers(rle, name)
    if counts.ndim != 1:
        raise ValueError(f"`{name}` has shape {counts.shape}. Pass a flat list of run lengths.")
    return _checks.whole(_checks.finite(counts, name), name)


def _counts_of(items: list[Any], name_of: Callable[[int], str]) -> tuple[Ints, Ints]:
    """Return the counts and offsets of any mix of bytes and arrays."""
    is_text = [isinstance(item, bytes) for item in items]
    if any(is_text):
        texts = [item if isinstance(item, bytes) else b"" for item in items]
        counts, offsets = decompress(texts, name_of)
        if all(is_text):
            return counts, offsets
        items = [
            counts[offsets[k] : offsets[k + 1]] if is_text[k] else item
            for k, item in enumerate(items)
        ]
    return np.concatenate(items), offsets_of(lengths_of(items))
