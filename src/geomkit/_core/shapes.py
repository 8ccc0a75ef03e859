"""The plain data that crosses the backend interface."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np

from geomkit._arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    batches,
    expand,
    first_positions,
    run_lengths,
    take_rows,
)

Pairs: TypeAlias = tuple[Ints, Ints, Floats]  # a row of each set, and their overlap
# Points, and the offsets of rings into them, of parts into rings, and of shapes into parts.
Rings: TypeAlias = tuple[Floats, Ints, Ints, Ints]
# The columns of a polygon's edge, as `edges.py` explains them.
LEFT, RIGHT, Y, SLOPE, SIGN = range(5)
# Rectangles' areas and angles this close count as equal, so that rounding does not choose.
TIE = 1e-12


class Kind(IntEnum):
    """How shapes are stored. `native/core.h` numbers them alike."""

    BOXES = 0  # (N, 4) float64 rows of left, top, right, bottom
    QUADS = 1  # (N, 4, 2) float64 corners
    BITMASKS = 2  # (N, H, words) uint64, 64 pixels to a word
    RUNS = 3  # (S, 2) int64 spans of pixels, as `spans.py` says
    POLYGONS = 4  # (E, 5) float64 edges, as `edges.py` says


class Divisor(IntEnum):
    """What an intersection is divided by. `native/core.h` numbers them alike."""

    UNION = 0  # IoU
    SMALLER = 1  # IoS
    FIRST = 2  # the first shape's area, as COCO measures against a crowd


class Similarity(IntEnum):
    """The IoU less a penalty, so that shapes which are apart have an order too. From -1 to 1."""

    GIOU = 3  # numbered on from `Divisor`, as in `native/core.h`
    DIOU = 4


Measure: TypeAlias = Divisor | Similarity


@dataclass(slots=True)
class Shapes:
    """N shapes of one kind, ready to be measured. One without area overlaps nothing."""

    kind: Kind
    values: Array
    extents: Floats  # (N, 5): the envelope's left, top, right and bottom, and the shape's area
    offsets: Ints | None = None  # (N + 1,): where each shape's spans or edges begin
    rings: Rings | None = None  # what polygons were made from, if `reference/clip.py` may use it

    def __len__(self) -> int:
        return len(self.extents)

    @property
    def xyxy(self) -> Floats:
        """The `(N, 4)` envelopes."""
        return self.extents[:, :4]

    @property
    def area(self) -> Floats:
        """The `(N,)` areas."""
        return self.extents[:, 4]

    def ranges(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return where the spans or edges of these rows begin, and how many each has."""
        assert self.offsets is not None
        first = self.offsets.take(rows)
        return first, self.offsets.take(rows + 1) - first

    def only(self, wanted: Bools) -> Shapes:
        """Return the same rows, of which only the `wanted` can overlap anything."""
        extents = self.extents.copy(order="K")
        extents[:, 4] *= wanted
        return Shapes(self.kind, self.values, extents, self.offsets, self.rings)


def gathered(
    a: Shapes, i: Ints, b: Shapes, j: Ints
) -> Iterator[tuple[slice, Array, Ints, Array, Ints]]:
    """Yield batches of pairs: each side's spans or edges as columns, and the pair of each."""
    (first_a, count_a), (first_b, count_b) = a.ranges(i), b.ranges(j)
    for part in batches(count_a + count_b + 1):
        pairs = np.arange(part.stop - part.start, dtype=np.int64)
        p = a.values.take(expand(first_a[part], count_a[part]), axis=0).T.copy()
        q = b.values.take(expand(first_b[part], count_b[part]), axis=0).T.copy()
        yield part, p, pairs.repeat(count_a[part]), q, pairs.repeat(count_b[part])


class Candidates(NamedTuple):
    """Scored shapes that compete with each other."""

    shapes: Shapes
    scores: Array  # (N,)
    key: Ints | None  # (N,) from 0 to below 2**31: only rows of one key interact
    divisor: Divisor


class Groups(NamedTuple):
    """Rows in groups, of which none is empty."""

    members: Ints  # the rows, group after group, each with its leader first
    starts: Ints  # where each group begins in `members`

    @classmethod
    def of_sizes(cls, members: Ints, sizes: Ints) -> Groups:
        """Return the groups that take this many of the `members` in turn."""
        return cls(members, first_positions(sizes))

    @property
    def sizes(self) -> Ints:
        """How many members each group has."""
        return run_lengths(self.starts, len(self.members))

    @property
    def offsets(self) -> Ints:
        """The `starts`, and then the end of the last group."""
        return np.append(self.starts, len(self.members))

    @property
    def leaders(self) -> Ints:
        """The first member of each group."""
        return self.members.take(self.starts)

    def take(self, places: Ints) -> Groups:
        """Return these groups, in this order."""
        sizes = self.sizes.take(places)
        return self.of_sizes(self.members.take(expand(self.starts.take(places), sizes)), sizes)

    def envelopes(self, xyxy: Array) -> Array:
        """Return the box around each group, given that of each row."""
        boxes = take_rows(xyxy, self.members)
        low = np.minimum.reduceat(boxes[:, :2], self.starts)
        return np.hstack([low, np.maximum.reduceat(boxes[:, 2:], self.starts)])

    def tolist(self) -> list[list[int]]:
        """Return one list of rows for each group."""
        members, starts = self.members.tolist(), self.starts.tolist()
        return list(map(members.__getitem__, map(slice, starts, [*starts[1:], None])))
