"""The gate: find the envelopes that overlap, by sweep and prune (Cohen et al., 1995).

The plane is cut into horizontal bands, and each band is swept from left to right. A box is entered
in every band that it reaches, and a pair counts in the band where its overlap begins. Bands are
laid out by rank instead of by coordinate, so units, offsets and outliers make no difference. A few
boxes are simply all compared. `native/gate.c` finds the same pairs with an R-tree.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geomkit._arrays import BATCH_SIZE, Array, Bools, Floats, Ints, batches, expand, run_starts
from geomkit._core.shapes import Shapes

# Sorting a box into bands costs about as much as comparing it with this many others.
_COMPARISONS_A_BOX = 100
# A band holds this many times as many new boxes as reach into it from above. Thinner bands
# enter each box more often; thicker ones test more pairs that are apart in y.
_BAND_THICKNESS = 1.5


@dataclass
class Envelopes:
    """Axis-aligned bounds, `(2, N)` each. Only rows of one `key` can pair up."""

    low: Floats
    high: Floats
    key: Ints | None

    @classmethod
    def of(cls, shapes: Shapes, key: Ints | None = None) -> Envelopes:
        """Return the envelopes of `shapes`. That of a shape without area meets nothing."""
        columns = np.ascontiguousarray(shapes.extents.T)
        return cls(columns[:2], np.where(shapes.area > 0, columns[2:4], -np.inf), key)

    def __len__(self) -> int:
        return len(self.low[0])

    def take(self, rows: Ints) -> Envelopes:
        """Return these rows."""
        key = None if self.key is None else self.key.take(rows)
        return Envelopes(self.low.take(rows, axis=1), self.high.take(rows, axis=1), key)

    def table(self, other: Envelopes) -> Bools:
        """Return which of these rows pair up with which of `other`, as `(N, M)`."""
        table: Bools = self.low[0, :, None] < other.high[0]
        table &= self.low[1, :, None] < other.high[1]
        table &= self.high[0, :, None] > other.low[0]
        table &= self.high[1, :, None] > other.low[1]
        if self.key is not None:
            table &= self.key[:, None] == other.key
        return table


class Gate:
    """Iterates over `(i, j)` batches: rows of `a` and `b`, or of `a` alone with `i < j`.

    Each overlapping pair comes once, in no particular order. `work` bounds their number.
    """

    def __init__(self, a: Envelopes, b: Envelopes | None = None) -> None:
        self._batches: Callable[[], Iterator[tuple[Ints, Ints]]]
        other = a if b is None else b
        if len(a) * len(other) <= _COMPARISONS_A_BOX * (len(a) + len(other)):
            table = np.triu(a.table(a), 1) if b is None else a.table(b)
            self.work = int(np.count_nonzero(table))
            self._batches = lambda: _true_cells(table)
        elif b is None:
            entries = _enter(a)
            sweep = _Sweep(entries, entries, np.arange(1, len(entries.row) + 1), entries.end)
            self.work = sweep.work
            self._batches = lambda: ((np.minimum(i, j), np.maximum(i, j)) for i, j in sweep)
        elif (within := _WithinKeys.if_few(a, b)) is not None:
            self.work, self._batches = within.work, within.__iter__
        else:
            forth, back = _sweeps_between(_enter(_join(a, b)), len(a))
            self.work = forth.work + back.work
            self._batches = lambda: _both_ways(forth, back)

    def __iter__(self) -> Iterator[tuple[Ints, Ints]]:
        return self._batches()


def _true_cells(table: Bools) -> Iterator[tuple[Ints, Ints]]:
    cells = table.ravel()
    for start in range(0, len(cells), 2 * BATCH_SIZE):
        if len(found := cells[start : start + 2 * BATCH_SIZE].nonzero()[0]):
            yield np.divmod(found + start, table.shape[1])


class _WithinKeys:
    """Compares each row of `a` with all rows of `b` that have its key, such as one image's."""

    def __init__(self, a: Envelopes, b: Envelopes, rows: Ints, first: Ints, count: Ints) -> None:
        self._a, self._b, self._rows, self._first, self._count = a, b.take(rows), rows, first, count
        self.work = int(count.sum())

    @classmethod
    def if_few(cls, a: Envelopes, b: Envelopes) -> _WithinKeys | None:
        """Return None unless that is less work than bands."""
        if a.key is None or b.key is None:
            return None
        rows = (b.low[0] < b.high[0]).nonzero()[0]
        rows = rows.take(b.key.take(rows).argsort())
        keys = b.key.take(rows)
        first = keys.searchsorted(a.key)
        count = (keys.searchsorted(a.key, "right") - first) * (a.low[0] < a.high[0])
        is_few = count.sum() <= _COMPARISONS_A_BOX / 4 * (len(a) + len(b))  # these need gathering
        return cls(a, b, rows, first, count) if is_few else None

    def __iter__(self) -> Iterator[tuple[Ints, Ints]]:
        a, b = self._a, self._b
        for part in batches(self._count):
            count = self._count[part]
            i, j = (
                np.arange(part.start, part.stop, dtype=np.int64).repeat(count),
                expand(self._first[part], count),
            )
            for axis in range(2):
                meets = a.low[axis].take(i) < b.high[axis].take(j)
                meets &= a.high[axis].take(i) > b.low[axis].take(j)
                i, j = i.compress(meets), j.compress(meets)
            if len(i):
                yield i, self._rows.take(j)


def _join(a: Envelopes, b: Envelopes) -> Envelopes:
    key = None if a.key is None or b.key is None else np.concatenate([a.key, b.key])
    return Envelopes(np.hstack([a.low, b.low]), np.hstack([a.high, b.high]), key)


def _rank(low: Floats, high: Floats) -> tuple[Ints, Ints]:
    """Return the order by `low`, and for each of those, the first rank that lies past it."""
    order = low.argsort()
    return order, low.take(order).searchsorted(high.take(order))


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

    # Number the boxes by key, then from the top down. `bottom` is in the same numbers.
    ranks = np.arange(len(has_area), dtype=np.int64)
    row, bottom = _rank(boxes.low[1], boxes.high[1])
    key_starts = ranks[:0]
    if boxes.key is not None:
        keys = np.sort(boxes.key.take(row).astype(np.int64, copy=False) << _HALF | ranks)
        old_rank = keys & _LOW_HALF
        row, bottom = row.take(old_rank), keys.searchsorted(keys - old_rank + bottom.take(old_rank))
        key_starts = run_starts(keys >> _HALF)

    # Bands are thin where few boxes share a y, so no layout multiplies the entries.
    depth = ranks + 1 - np.bincount(bottom, minlength=len(ranks))[: len(ranks)].cumsum()
    progress = (1 / _BAND_THICKNESS) / depth
    progress[key_starts] = 1.5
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
