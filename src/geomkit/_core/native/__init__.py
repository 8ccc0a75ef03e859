"""The compiled backend: it lays arrays out for C, and cuts long work into parts for threads.

Each function has the contract of its twin in `../reference/`. `core.h` is the table of contents of
the C. Importing this fails if no library was built.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import Any

import numpy as np

import geomkit._core.native.compiled as compiled
import geomkit._core.reference as reference
from geomkit._arrays import BATCH_SIZE, Array, Bools, Floats, Ints, expand, run_lengths, run_starts
from geomkit._core.edges import TooTangledError
from geomkit._core.reference.boxes import can_overlap
from geomkit._core.shapes import (
    Candidates,
    Divisor,
    Groups,
    Kind,
    Measure,
    Pairs,
    Rings,
    Shapes,
    Similarity,
    Terms,
    completed,
)
from geomkit._core.threads import collect, in_parts

try_coordinates = compiled.try_coordinates
try_matrix = compiled.try_matrix
try_suppress = compiled.try_suppress

# C finds all the pairs among so few cells in one batch, and they are below any limit.
_FEW_CELLS = 2**15
# A row that C hands back this many times has all its pairs measured. It affects only speed.
_OFTEN = 4
_DTYPES = {
    Kind.BOXES: np.float64,
    Kind.QUADS: np.float64,
    Kind.BITMASKS: np.uint64,
    Kind.RUNS: np.int64,
}


def _packed(values: Array, dtype: type) -> Any:
    """Return `values` contiguous, aligned and in this machine's byte order."""
    values = np.ascontiguousarray(values, dtype)
    return values if values.flags.aligned else values.copy()


def _cut(rows: Array, count: int) -> Array:
    """Return the first rows of an array that C has just made, and give the rest back."""
    rows.resize((count, rows.shape[1]), refcheck=False)
    return rows


def _keys(values: Array | None) -> Ints | None:
    """C copies keys, so they may have any layout."""
    return None if values is None else np.asarray(values, np.int64)


def prepare(
    kind: Kind, values: Array, offsets: Ints | None = None, height: int | Ints = 0
) -> Shapes:
    """Return the shapes, with their extents."""
    values, heights = _packed(values, _DTYPES[kind]), None
    if offsets is not None:
        offsets, heights = _packed(offsets, np.int64), np.full(len(offsets) - 1, height, np.int64)
    are_valid, extents = compiled.extents(kind, values, offsets, heights)
    # The twin untangles quads that cross themselves, which are rare.
    return Shapes(kind, values, extents, offsets) if are_valid else reference.prepare(kind, values)


def make_valid(rings: Rings) -> Shapes:
    """Return the shapes as valid signed edges."""
    points = _packed(rings[0], np.float64)
    ring_starts, parts, shapes = (_packed(level, np.int64) for level in rings[1:])
    capacity = 2 * len(points) + BATCH_SIZE  # pages that stay unused cost nothing
    try:
        while not (made := compiled.make_valid(points, ring_starts, parts, shapes, capacity)):
            capacity *= 4  # crossings multiplied the edges
    except OverflowError as error:
        raise TooTangledError(*error.args) from None
    return Shapes(Kind.POLYGONS, _cut(made[1], made[0]), made[2], made[3])


def matrix(a: Shapes, b: Shapes, measure: Measure, out: Array) -> bool:
    """Write the overlaps or similarities into `out`, and return whether any is left as NaN."""
    if isinstance(measure, Similarity) and a.kind is Kind.QUADS:
        matrix(a, b, Divisor.UNION, out)
    return (True,) in in_parts(partial(compiled.matrix, a, b, measure, out), len(a))


def aligned(a: Shapes, i: Ints, b: Shapes, j: Ints, measure: Measure) -> Floats:
    """Return the overlap or similarity of `a[i]` with `b[j]`."""
    i, j, out = _packed(i, np.int64), _packed(j, np.int64), np.empty(len(i))

    def fill(start: int, stop: int) -> None:
        compiled.aligned(a, i[start:stop], b, j[start:stop], measure, out[start:stop])

    in_parts(fill, len(i))
    return out


def _search(
    a: Shapes, b: Shapes | None, key_a: Ints | None, key_b: Ints | None
) -> tuple[Shapes, Shapes, compiled.Search]:
    """C takes one object twice to mean each pair once, so two sets must be two objects."""
    other = a if b is None else copy(b) if b is a else b
    return a, other, compiled.search(a, _keys(key_a), other, _keys(key_a if b is None else key_b))


def _batches(
    search: tuple[Shapes, Shapes, compiled.Search],
    divisor: Divisor | None,
    floor: float,
    start: int,
    stop: int,
) -> Iterator[Pairs]:
    """Yield the pairs that these turns of a search find. With no divisor, nothing is measured."""
    while start < stop:
        start, i, j, overlap = compiled.pairs(*search, divisor, floor, start, stop)
        yield i, j, overlap


def pairs(
    a: Shapes,
    b: Shapes | None,
    divisor: Divisor,
    floor: float,
    key_a: Ints | None,
    key_b: Ints | None,
    most: int | None,
    setting: str,
) -> Pairs:
    """Return the pairs that reach `floor`, sorted."""
    search, rows = _search(a, b, key_a, key_b), len(a)
    if rows * len(search[1]) < _FEW_CELLS:
        return compiled.pairs(*search, divisor, floor, 0, rows)[1:]
    i, j, overlap = collect(partial(_batches, search, divisor, floor), rows, most, setting)
    if (i[1:] >= i[:-1]).all():
        return i, j, overlap
    starts = run_starts(i)  # the rows of a large scene took their turns by position
    runs = best_first(-i[starts])
    order = expand(starts[runs], run_lengths(starts, len(i))[runs])
    return i[order], j[order], overlap[order]


def meeting(
    a: Shapes, b: Shapes | None, key_a: Ints | None, key_b: Ints | None
) -> Iterator[tuple[Ints, Ints]]:
    """Yield batches of the pairs whose envelopes overlap."""
    batches = _batches(_search(a, b, key_a, key_b), None, 0.0, 0, len(a))
    return ((i, j) for i, j, _ in batches if len(i))


class _OpenPairs:
    """Measures the pairs that a greedy pass hands back, because they need windows.

    Clipping has a high fixed cost, and one zone can come back in every turn. So once a row has come
    back often, all its pairs are measured together, and kept for the later turns.
    """

    def __init__(self, candidates: Candidates) -> None:
        self._candidates = candidates
        # Both go by the side of the pair, 0 or 1, and the row on that side.
        self._returns: dict[tuple[int, int], int] = {}
        self._known: dict[tuple[int, int], tuple[Ints, Floats]] = {}

    def __call__(self, rows_a: bytes, rows_b: bytes, overlaps: bytes) -> bytes:
        """Return the overlaps of a batch, with each NaN filled in."""
        i, j = (np.frombuffer(rows, np.uint32).astype(np.int64) for rows in (rows_a, rows_b))
        values = np.frombuffer(overlaps).copy()
        unknown: set[tuple[int, int]] = set()
        for pair in np.isnan(values).nonzero()[0]:
            rows = int(i[pair]), int(j[pair])
            for side, row in enumerate(rows):
                if (side, row) in self._known:
                    partners, known = self._known[side, row]
                    values[pair] = known[partners.searchsorted(rows[1 - side])]
                    break
            else:
                unknown.update(enumerate(rows))
        if unknown:
            self._returns.update({end: self._returns.get(end, 0) + 1 for end in unknown})
            commonest = max(unknown, key=self._returns.__getitem__)
            if self._returns[commonest] >= _OFTEN:
                self._known[commonest] = self._measure_all(*commonest)
        shapes, _, _, divisor = self._candidates
        return completed(values, shapes, i, shapes, j, divisor).tobytes()

    def _measure_all(self, side: int, row: int) -> tuple[Ints, Floats]:
        """Return the rising rows that compete with this one, and their overlaps with it."""
        shapes, _, key, divisor = self._candidates
        competes = can_overlap(shapes.extents[row, :, None], shapes.extents.T)
        if key is not None:
            competes &= key == key[row]
        competes[row] = False
        partners = competes.nonzero()[0]
        own = np.full_like(partners, row)
        i, j = (partners, own) if side else (own, partners)
        pairs = shapes, i, shapes, j, divisor
        return partners, completed(aligned(*pairs), *pairs)


def _contest(candidates: Candidates, number: float) -> compiled.Contest:
    shapes, scores, key, divisor = candidates
    return shapes, _packed(scores, np.float64), _keys(key), divisor, number, _OpenPairs(candidates)


def suppress(candidates: Candidates, floor: float) -> Bools:
    """Return which rows no kept row overlaps by `floor` or more."""
    return compiled.suppress(*_contest(candidates, floor))


def group(candidates: Candidates, floor: float) -> Groups:
    """Return each leader with the rows that it claims."""
    count, members, starts = compiled.group(*_contest(candidates, floor))
    return Groups(members, starts[:count])


def decay(candidates: Candidates, sigma: float) -> Floats:
    """Return every score after soft-NMS, in input order."""
    return compiled.decay(*_contest(candidates, sigma))


def cluster(candidates: Candidates, threshold: float, terms: Terms) -> Ints:
    """Return each row's cluster, or -1."""
    weights, sources, can_seed, frames, height = terms
    frames = None if frames is None else _packed(frames, np.float64)
    laid_out = _packed(weights, np.float64), _keys(sources), _keys(can_seed), frames, height
    labels = compiled.fuse(_contest(candidates, threshold), *laid_out)
    # The twin counts votes of any weight, and any number of them.
    return reference.cluster(candidates, threshold, terms) if labels is None else labels


def match(
    i: Ints, j: Ints, values: Floats, count_a: int, count_b: int
) -> tuple[Ints, Ints, Ints, Floats]:
    """Return the accepted pairs, the other rows of each set, and the pairs' values."""
    return compiled.match(i, j, _packed(values, np.float64), count_a, count_b)[1:]


def assign(i: Ints, j: Ints) -> Bools:
    """Return which pairs are accepted when each, in the given order, is if both ends are free."""
    return compiled.assign(_packed(i, np.int64), _packed(j, np.int64), len(i))


def best_first(scores: Array, key: Ints | None = None) -> Ints:
    """Return the rows by rising key, then by falling score, then by rising row."""
    return compiled.best_first(_packed(scores, np.float64), _keys(key))


def enclose_quads(corners: Array) -> Floats:
    """Return the smallest rectangle around each quad."""
    return compiled.enclose_quads(_packed(corners, np.float64))


def enclose_points(points: Array, offsets: Ints) -> Floats:
    """Return the smallest rectangle around each range of points."""
    return compiled.enclose_points(_packed(points, np.float64), _packed(offsets, np.int64))


def corners(boxes: Floats, cos: Floats, sin: Floats) -> Floats:
    """Return the corners of each rectangle."""
    return compiled.corners(_packed(boxes, np.float64), cos, sin)


def fill_as_coco(
    points: Floats, ring_starts: Ints, shape_starts: Ints, canvases: Ints
) -> tuple[Ints, Ints]:
    """Return the tidy spans and offsets of unions of rings, each on its own canvas."""
    points = _packed(points, np.float64)
    rings, shapes, sizes = (
        _packed(each, np.int64) for each in (ring_starts, shape_starts, canvases)
    )
    capacity = 16 * len(points) + BATCH_SIZE  # pages that stay unused cost nothing
    while not (made := compiled.fill(points, rings, shapes, sizes, capacity)):
        capacity *= 4
    return _cut(made[1], made[0]), made[2]


def decode(
    text: bytes, bounds: Ints, sizes: Ints, name_of: Callable[[int], str]
) -> tuple[Ints, Ints]:
    """Return the spans and offsets of compressed strings that lie end to end in `text`."""
    if made := compiled.decode(text, _packed(bounds, np.int64), _packed(sizes, np.int64)):
        return _cut(made[1], made[0]), made[2]
    return reference.decode(text, bounds, sizes, name_of)  # it says what is damaged


def encode(spans: Ints, offsets: Ints, sizes: Ints) -> list[str]:
    """Return the compressed string of each mask."""
    return compiled.encode(
        _packed(spans, np.int64), _packed(offsets, np.int64), _packed(sizes, np.int64)
    )


def bounds(mask: Bools) -> tuple[int, int, int, int]:
    """Return the exclusive bounds of the foreground, or zeros."""
    if (sides := compiled.bounds(mask)) is not None:
        return tuple(sides.tolist())
    return reference.bounds(mask)  # no pixels, or none that are neighbours in memory


def scan(mask: Bools, left: int, top: int, height: int) -> Ints:
    """Return the tidy spans of a mask that lies at `(left, top)` on a canvas of this height."""
    if made := compiled.scan(mask, left, top, height):
        return made[1][: made[0]]
    return reference.scan(mask, left, top, height)  # as for `bounds`


def paint(mask: Bools, spans: Ints, left: int, top: int, height: int) -> None:
    """Set the spans in a blank mask that lies at `(left, top)` on a canvas of this height."""
    compiled.paint(mask, _packed(spans, np.int64), left, top, height)


def pick_anchors(output: Array, class_count: int, threshold: float) -> Floats:
    """Return the box, score, class and extras of each anchor that scores above `threshold`."""
    return compiled.pick_anchors(_packed(output, np.float32), class_count, threshold)


def draw_masks(
    prototypes: Array, coefficients: Floats, windows: Ints, across: Floats, down: Floats
) -> tuple[Ints, Ints]:
    """Return the spans and offsets of the pixels in each window whose logit is above 0."""
    planes, windows = _packed(prototypes, np.float32), _packed(windows, np.int64)
    weights, across, down = (_packed(values, np.float64) for values in (coefficients, across, down))
    capacity = 2 * int((windows[:, 2] - windows[:, 0]).clip(0).sum())  # two spans a column
    while not (made := compiled.draw_masks(planes, weights, windows, across, down, capacity)):
        capacity *= 4
    return _cut(made[1], made[0]), made[2]


# The arrays of `Rings` are laid out for C already.
are_simple = compiled.are_simple
simplify = compiled.simplify
