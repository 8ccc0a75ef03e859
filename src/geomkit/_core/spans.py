"""Set operations on spans: `(S, 2)` rows of `[start, stop)`, with a pixel at `x * height + y`.

The spans of one mask are *tidy*: rising, not empty, and neither overlapping nor touching. Those of
N masks come in one array, with `(N + 1,)` offsets that say which are each mask's.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from geomkit._arrays import Floats, Ints, locate, offsets_of, owners_of

_NO_SPANS, _NO_OFFSETS = np.empty((0, 2), np.int64), np.zeros(1, np.int64)
# Votes are added in digits of this size, which int64 holds exactly.
_DIGIT = 2**30


def union(spans: Ints, owners: Ints, count: int) -> tuple[Ints, Ints]:
    """Return the tidy spans and offsets of `count` masks, from any spans and the mask of each.

    Examples:
        >>> spans, offsets = union(np.array([[4, 6], [1, 2], [0, 4]]), np.array([2, 0, 2]), 3)
        >>> spans.tolist(), offsets.tolist()
        ([[1, 2], [0, 6]], [0, 1, 1, 2])
    """
    stride = int(spans.max(initial=0)) + 1
    shift = owners.astype(np.int64, copy=False) * stride
    return split(*merge(spans[:, 0] + shift, spans[:, 1] + shift), stride, count)


def merge(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Return the tidy starts and stops of what any of these spans covers."""
    if not (filled := starts < stops).all():
        starts, stops = starts[filled], stops[filled]
    # Sorted apart, they cover the same. The stable sort is quick on runs that are sorted already.
    starts, stops = np.sort(starts, kind="stable"), np.sort(stops, kind="stable")
    is_gap = np.ones(len(starts) + 1, dtype=bool)
    np.greater(starts[1:], stops[:-1], out=is_gap[1:-1])
    gaps = is_gap.nonzero()[0]
    return starts.take(gaps[:-1]), stops.take(gaps[1:] - 1)


def subtract(kept: tuple[Ints, Ints], removed: tuple[Ints, Ints]) -> tuple[Ints, Ints]:
    """Return the starts and stops of what `kept` covers and `removed` does not. All are tidy."""
    # The gaps of `removed` are spans too, and the result is where two spans overlap.
    starts = np.sort(np.concatenate([kept[0], removed[1]]), kind="stable")
    stops = np.sort(np.concatenate([kept[1], removed[0]]), kind="stable")
    filled = starts < stops
    return starts[filled], stops[filled]


def majority(spans: Ints, counts: Ints, owners: Ints, weights: Floats) -> tuple[Ints, Ints]:
    """Return the spans and offsets of the pixels that have half of each owner's weight or more.

    Each voter is a mask with `counts` of the `spans`, an owner and a weight. The sums are exact.
    """
    stride, count = int(spans.max(initial=0)) + 1, int(owners.max()) + 1
    edges = (spans + (owners * stride).repeat(counts)[:, None]).ravel()
    order = edges.argsort(kind="stable")
    edges, step = edges[order], 1 - 2 * (order[:-1] & 1)
    voter = owners_of(2 * counts)[order[:-1]]
    owner = owners[voter]

    # The votes for, less those against, from each edge to the next. Highest digit first.
    lead = np.zeros(len(voter), dtype=np.int64)
    while weights.any():
        weights, whole = np.modf(weights * _DIGIT)
        digits, totals = whole.astype(np.int64), np.zeros(count, dtype=np.int64)
        np.add.at(totals, owners, digits)
        lead = lead.clip(-_DIGIT, _DIGIT) * _DIGIT  # no later digits make up for this much
        lead += 2 * (digits[voter] * step).cumsum() - totals[owner]
    won = lead >= 0
    return split(*merge(edges[:-1][won], edges[1:][won]), stride, count)


def split(starts: Ints, stops: Ints, stride: int, count: int) -> tuple[Ints, Ints]:
    """Return the spans and offsets of `count` masks that lie on one line, `stride` apart."""
    origins = np.arange(count + 1, dtype=np.int64) * stride
    offsets = starts.searchsorted(origins)
    shift = origins[:-1].repeat(offsets[1:] - offsets[:-1])
    spans = np.empty((len(starts), 2), dtype=np.int64)
    np.subtract(starts, shift, out=spans[:, 0])
    np.subtract(stops, shift, out=spans[:, 1])
    return spans, offsets


def moved(spans: Ints, dx: int, dy: int, height: int, new_height: int) -> Ints:
    """Return spans shifted onto another canvas. None may reach a new column, or leave its own."""
    result = spans.copy()
    result[:, 1] = spans[:, 0]  # a stop may lie just past its column
    result //= height
    result *= new_height - height
    result += dx * new_height + dy
    result += spans
    return result


def lengths_between(spans: Ints, first: int, last: int) -> Ints:
    """Return the lengths of gap, span, ..., span, gap that lead from `first` to `last`."""
    edges = np.empty(spans.size + 2, dtype=np.int64)
    edges[0], edges[1:-1], edges[-1] = first, spans.ravel(), last
    return edges[1:] - edges[:-1]


def counts_of(spans: Ints, size: int) -> Ints:
    """Return COCO's counts for the tidy spans of one mask of `size` pixels."""
    counts = lengths_between(spans, 0, size)
    return counts if counts[-1] or not len(spans) else counts[:-1]


def to_spans(
    counts: Ints, offsets: Ints, sizes: Ints, name_of: Callable[[int], str]
) -> tuple[Ints, Ints]:
    """Return the spans and offsets of masks, from all their COCO counts and the offsets into those.

    Raises:
        ValueError: For counts that do not cover the `sizes` pixels of mask k, called `name_of(k)`.
    """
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
    origins = edges[offsets]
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
    spans = (edges[rows] - origins[:-1].repeat(2 * pairs)).reshape(-1, 2)
    leading = counts[offsets[:-1][lengths > 0]]
    if len(counts) - np.count_nonzero(counts) > len(leading) - np.count_nonzero(leading):
        # A later run of length 0 leaves a span empty, or two touching.
        return union(spans, owners_of(pairs), len(sizes))
    return spans, span_offsets


def concatenate(batches: list[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    """Return the spans and offsets of the masks of several `(spans, offsets)`, in order."""
    if len(batches) == 1:
        return batches[0]
    spans, offsets, count = [_NO_SPANS], [_NO_OFFSETS], 0
    for own, bounds in batches:
        spans.append(own)
        offsets.append(bounds[1:] + count if count else bounds[1:])
        count += len(own)
    return np.concatenate(spans), np.concatenate(offsets)
