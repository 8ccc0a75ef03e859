"""The gate: the pairs whose envelopes overlap, in batches of bounded size.

A few boxes are all compared with each other. Some hundreds are sorted from left to right, and each
is compared with the next ones, in a table. Larger inputs are cut into horizontal bands, and each
band is swept from left to right. A box is entered in every band that it reaches, and a pair counts
in the band where its overlap begins. Bands are laid out by rank instead of by coordinate, so units,
offsets and outliers make no difference.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from geomkit._ranges import BATCH_SIZE, batches, expand, run_starts, shifts, short_buffers
from geomkit._types import Array, Bools, Floats, Ints

# Comparing everything with everything beats sorting up to this many boxes in one set,
_DENSE_ALONE = 150
# up to this many cells between two sets,
_DENSE_CELLS = 250**2
# and when one of the two has no more rows than this.
_DENSE_SIDE = 8
# A table of neighbours beats the bands up to this many boxes, and this many cells.
_TABLE_BOXES = 2048
_TABLE_CELLS = 2**19
# A band holds this many times as many new boxes as reach into it from above. Thinner bands
# enter each box more often; thicker ones test more pairs that are apart in y.
_BAND_THICKNESS = 1.5
# 3 GiB of (i, j, overlap), and about three times that while they are sorted.
MAX_PAIRS = 2**27


class Envelopes(NamedTuple):
    """Axis-aligned bounds, `(2, N)` each. Only rows of one `group` can pair up."""

    low: Floats
    high: Floats
    group: Ints | None = None  # from 0 to 2**31

    def take(self, rows: Ints) -> Envelopes:
        """Return these rows."""
        group = None if self.group is None else self.group.take(rows)
        return Envelopes(self.low.take(rows, axis=1), self.high.take(rows, axis=1), group)

    def meeting(self, rows: list[int]) -> Bools:
        """Return which rows pair up with any of these few."""
        return np.asarray(_overlap_table(self.take(np.array(rows)), self).any(axis=0))


class Gate:
    """Iterates over `(i, j)` batches: rows of `a` and `b`, or of `a` alone with `i < j`.

    Each overlapping pair comes once, in no particular order. `work` bounds their number.
    An envelope without area may or may not pair up.
    """

    def __init__(self, a: Envelopes, b: Envelopes | None = None) -> None:
        self._batches: Callable[[], Iterator[tuple[Ints, Ints]]]
        count_a = a.low.shape[1]
        if _are_few(count_a, None if b is None else b.low.shape[1]):
            i, j = _compare_all(a, b)
            self.work = len(i)
            self._batches = lambda: iter([(i, j)] if len(i) else [])
            return
        boxes, split = (a, None) if b is None else (_join(a, b), count_a)
        if tabled := _neighbour_table(boxes, split):
            order, table = tabled
            self.work = int(np.count_nonzero(table))
            self._batches = lambda: _table_pairs(order, table, split)
        elif split is None:
            entries = _enter(boxes)
            sweep = _Sweep(entries, entries, np.arange(1, len(entries.row) + 1), entries.end)
            self.work = sweep.work
            self._batches = lambda: ((np.minimum(i, j), np.maximum(i, j)) for i, j in sweep)
        else:
            forth, back = _sweeps_between(_enter(boxes), split)
            self.work = forth.work + back.work
            self._batches = lambda: _both_ways(forth, back)

    def __iter__(self) -> Iterator[tuple[Ints, Ints]]:
        return self._batches()


def group_ids(*labels: Array) -> list[Ints]:
    """Number the labels of several arrays alike, from 0 and in rising order, for the gate."""
    joined = np.concatenate([part for part in labels if len(part)] or labels)
    if joined.dtype.kind in "iu" and len(joined) and joined.min() >= 0 and joined.max() < 2**31:
        return [part.astype(np.int64, copy=False) for part in labels]
    ids = np.unique(joined, return_inverse=True)[1]
    return np.split(ids, np.cumsum([len(part) for part in labels[:-1]], dtype=np.int64))


def collect(parts: Iterable[tuple[Array, ...]], dtypes: Sequence[type]) -> Sequence[Array]:
    """Join batches of pairs, column by column, unless there are too many to hold."""
    held, total = [], 0
    for part in parts:
        held.append(part)
        total += len(part[0])
        if total > MAX_PAIRS:
            raise ValueError(
                f"More than {MAX_PAIRS:,} pairs overlap, which is the limit. Raise the "
                "threshold or `min_overlap`, or suppress duplicates first."
            )
    if len(held) == 1:
        return held[0]
    if not held:
        return [np.empty(0, dtype) for dtype in dtypes]
    return [np.concatenate(column) for column in zip(*held, strict=True)]


def _are_few(count_a: int, count_b: int | None) -> bool:
    if count_b is None:
        return count_a <= _DENSE_ALONE
    return count_a * count_b <= _DENSE_CELLS or min(count_a, count_b) <= _DENSE_SIDE


def _overlap_table(a: Envelopes, b: Envelopes) -> Bools:
    begins_before_end = a.low[:, :, None] < b.high[:, None]
    overlap: Bools = begins_before_end[0] & begins_before_end[1]
    if b is a:
        overlap = overlap & overlap.T
    else:
        ends_after_begin = a.high[:, :, None] > b.low[:, None]
        overlap &= ends_after_begin[0]
        overlap &= ends_after_begin[1]
    if a.group is not None:
        overlap &= a.group[:, None] == b.group
    return overlap


def _compare_all(a: Envelopes, b: Envelopes | None) -> tuple[Ints, Ints]:
    overlap = _overlap_table(a, a if b is None else b)
    count, width = overlap.shape
    if b is None:
        overlap &= _upper_triangle(count)
    return np.divmod(overlap.ravel().nonzero()[0], width or 1)


@cache
def _upper_triangle(count: int) -> Bools:
    return ~np.tri(count, dtype=bool)


def _join(a: Envelopes, b: Envelopes) -> Envelopes:
    group = None if a.group is None or b.group is None else np.concatenate([a.group, b.group])
    return Envelopes(np.hstack([a.low, b.low]), np.hstack([a.high, b.high]), group)


def _rank(low: Floats, high: Floats) -> tuple[Ints, Ints]:
    """Return the order by `low`, and for each of those, the first rank that lies past it."""
    order = low.argsort()
    return order, low.take(order).searchsorted(high.take(order))


def _neighbour_table(boxes: Envelopes, split: int | None) -> tuple[Ints, Bools] | None:
    """Return the order from left to right and a table, or None if that would be too large.

    Cell `[k, n]` says whether the nth box meets the one `k + 1` places on. With a `split`, only
    a row before it can meet one from it on.
    """
    count = boxes.low.shape[1]
    if count > _TABLE_BOXES:
        return None
    order, past = _rank(boxes.low[0], boxes.high[0])
    ahead = (past - np.arange(1, count + 1)).astype(np.int16)
    depth = int(ahead.max(initial=0))
    if depth * count > _TABLE_CELLS:
        return None
    top, bottom = boxes.low[1].take(order), boxes.high[1].take(order)
    with short_buffers():
        table = np.arange(depth, dtype=np.int16)[:, None] < ahead
        table &= shifts(top, depth) < bottom
        table &= shifts(bottom, depth) > top
        if split is not None:
            side = order < split
            table &= shifts(side, depth) != side
        if boxes.group is not None:
            group = boxes.group.take(order)
            table &= shifts(group, depth) == group
    return order, table


def _table_pairs(order: Ints, table: Bools, split: int | None) -> Iterator[tuple[Ints, Ints]]:
    cells = table.ravel().nonzero()[0]
    for start in range(0, len(cells), BATCH_SIZE):
        step, place = np.divmod(cells[start : start + BATCH_SIZE], len(order))
        i, j = order.take(place), order[1:].take(place + step)
        yield np.minimum(i, j), np.maximum(i, j) - (split or 0)


class _Entries(NamedTuple):
    """One entry for each box in each band that it reaches, by band and then left to right."""

    end: Ints  # the first entry that lies wholly to the right, or in a later band
    top: Array  # y rank, or -1 if the box began in an earlier band
    bottom: Array
    row: Ints

    def take(self, entries: Ints) -> _Entries:
        return _Entries(*(column.take(entries) for column in self))


_HALF = 32
_LOW_HALF = (1 << _HALF) - 1


def _enter(boxes: Envelopes) -> _Entries:
    has_area = (boxes.low[0] < boxes.high[0]) & (boxes.low[1] < boxes.high[1])
    if not has_area.all():
        rows = has_area.nonzero()[0]
        entries = _enter(boxes.take(rows))
        return entries._replace(row=rows.take(entries.row))

    # Number the boxes by group, then from the top down. `bottom` is in the same numbers.
    ranks = np.arange(len(has_area))
    row, bottom = _rank(boxes.low[1], boxes.high[1])
    group_starts = ranks[:0]
    if boxes.group is not None:
        keys = np.sort(boxes.group.take(row) << _HALF | ranks)
        old_rank = keys & _LOW_HALF
        row, bottom = row.take(old_rank), keys.searchsorted(keys - old_rank + bottom.take(old_rank))
        group_starts = run_starts(keys >> _HALF)

    # Bands are thin where few boxes share a y, so no layout multiplies the entries.
    depth = ranks + 1 - np.bincount(bottom, minlength=len(ranks))[: len(ranks)].cumsum()
    progress = (1 / _BAND_THICKNESS) / depth
    progress[group_starts] = 1.5
    band = progress.cumsum().astype(np.int64)
    reach = band.take(bottom - 1) - band + 1

    top, right = _rank(boxes.low[0].take(row), boxes.high[0].take(row))
    x_rank = np.empty_like(ranks)
    x_rank[top] = ranks
    left = np.sort(expand(band, reach) << _HALF | x_rank.repeat(reach))
    x_rank = left & _LOW_HALF
    top = top.take(x_rank)
    return _Entries(
        end=left.searchsorted(left - x_rank + right.take(x_rank)),
        top=np.where(band.take(top) == left >> _HALF, top, -1).astype(np.int32),
        bottom=bottom.take(top).astype(np.int32),
        row=row.take(top),
    )


class _Sweep:
    """Pairs each entry of `a` with the entries of `b` from its `first` up to its `end`."""

    def __init__(self, a: _Entries, b: _Entries, first: Ints, end: Ints) -> None:
        self._a, self._b, self._first, self._count = a, b, first, end - first
        self.work = int(self._count.sum())

    def __iter__(self) -> Iterator[tuple[Ints, Ints]]:
        a, b = self._a, self._b
        for part in batches(self._count):
            count = self._count[part]
            j = expand(self._first[part], count)
            top = np.maximum(a.top[part].repeat(count), b.top.take(j))
            bottom = np.minimum(a.bottom[part].repeat(count), b.bottom.take(j))
            # Unsigned, -1 is huge: two boxes from earlier bands have met there already.
            hits = (top.view(np.uint32) < bottom.view(np.uint32)).nonzero()[0]
            if len(hits):
                yield a.row[part].repeat(count).take(hits), b.row.take(j.take(hits))


def _sweeps_between(entries: _Entries, count_a: int) -> tuple[_Sweep, _Sweep]:
    """Split joined entries, so that pairs within one set are never listed."""
    in_a = entries.row < count_a
    at_a, at_b = in_a.nonzero()[0], (~in_a).nonzero()[0]
    a, b = entries.take(at_a), entries.take(at_b)
    b.row[:] -= count_a
    a_before = np.concatenate([[0], in_a.cumsum()])
    return (
        _Sweep(a, b, at_a - a_before.take(at_a), a.end - a_before.take(a.end)),
        _Sweep(b, a, a_before.take(at_b), a_before.take(b.end)),
    )


def _both_ways(forth: _Sweep, back: _Sweep) -> Iterator[tuple[Ints, Ints]]:
    yield from forth
    for j, i in back:
        yield i, j
