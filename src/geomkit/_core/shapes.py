"""The plain data that crosses the backend interface."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from geomkit._arrays import Array, Bools, Floats, Ints, expand, first_positions, run_lengths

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
    # For polygons that can be clipped to windows: what they were made from, and what measures so.
    rings: Rings | None = None
    in_windows: Callable[[Shapes, Ints, Shapes, Ints, Divisor], Floats] | None = None

    def __post_init__(self) -> None:
        self.extents = np.ascontiguousarray(self.extents)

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
        return self.offsets[rows], self.offsets[rows + 1] - self.offsets[rows]

    def only(self, wanted: Bools) -> Shapes:
        """Return the same rows, of which only the `wanted` can overlap anything."""
        extents = self.extents.copy()
        extents[:, 4] *= wanted
        return Shapes(self.kind, self.values, extents, self.offsets, self.rings, self.in_windows)


def completed(overlaps: Floats, a: Shapes, i: Ints, b: Shapes, j: Ints, divisor: Divisor) -> Floats:
    """Fill in the overlaps of `a[i]` with `b[j]` that a backend has handed back, as NaN.

    Those are the pairs of polygons that `edges.need_windows`.
    """
    in_windows = a.in_windows or b.in_windows
    if in_windows and (is_open := np.isnan(overlaps)).any():
        overlaps[is_open] = in_windows(a, i[is_open], b, j[is_open], divisor)
    return overlaps


class Candidates(NamedTuple):
    """Scored shapes that compete with each other."""

    shapes: Shapes
    scores: Array  # (N,)
    key: Ints | None  # (N,) from 0 to below 2**31: only rows of one key interact
    divisor: Divisor


class Terms(NamedTuple):
    """The terms on which each of N rows takes part in fusion."""

    weights: Floats  # (N,) from 0 to 1
    sources: Ints | None  # (N,) like a key: a cluster holds at most one row of each
    can_seed: Bools | None
    frames: Floats | None  # (N, 4) for quads: the centre, cosine and sine of each one's rectangle
    height: int  # of the canvas, for masks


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
        return self.members[self.starts]

    def take(self, places: Ints) -> Groups:
        """Return these groups, in this order."""
        sizes = self.sizes[places]
        return self.of_sizes(self.members[expand(self.starts[places], sizes)], sizes)

    def envelopes(self, xyxy: Array) -> Array:
        """Return the box around each group, given that of each row."""
        boxes = xyxy.take(self.members, axis=0)
        low = np.minimum.reduceat(boxes[:, :2], self.starts)
        return np.hstack([low, np.maximum.reduceat(boxes[:, 2:], self.starts)])

    def tolist(self) -> list[list[int]]:
        """Return one list of rows for each group."""
        members, starts = self.members.tolist(), self.starts.tolist()
        return [members[start:stop] for start, stop in pairwise([*starts, len(members)])]
