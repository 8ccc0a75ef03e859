"""The compiled backend: it lays arrays out for C, and cuts long work into parts for threads.

`core.h` is the table of contents of the C. Importing this fails if no current library was built.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np

import geomkit._core.native.compiled as compiled
from geomkit._arrays import BATCH_SIZE, Array, Bools, Floats, Ints, ignoring_underflow
from geomkit._core import threads
from geomkit._core.edges import TooTangledError, crossed_columns
from geomkit._core.native.digest import source_digest
from geomkit._core.shapes import Candidates, Divisor, Groups, Kind, Pairs, Rings, Shapes, Similarity

if TYPE_CHECKING:
    from geomkit._fusion import Blend, FusionRule

if source_digest() not in (None, compiled.SOURCE_DIGEST):
    raise ImportError("it was built from other source")

try_coordinates = compiled.try_coordinates
try_matrix = compiled.try_matrix
try_suppress = compiled.try_suppress

# The least that is worth handing to a thread as one part.
_CELLS_A_PART = 2**15
_ROWS_A_PART = 2**8
_PAIRS_A_PART = 2**12
# `MOST_CROSSINGS` in `core.h`.
_MOST_CROSSINGS = 2**21
_DTYPES = {
    Kind.BOXES: np.float64,
    Kind.QUADS: np.float64,
    Kind.BITMASKS: np.uint64,
    Kind.RUNS: np.int64,
}
_P = ParamSpec("_P")
_T = TypeVar("_T")


def _or_twin(operation: Callable[_P, _T]) -> Callable[_P, _T]:
    """Call the NumPy twin instead if C declines, at a pair of polygons that needs windows."""

    @wraps(operation)
    def run(*arguments: _P.args, **options: _P.kwargs) -> _T:
        try:
            return operation(*arguments, **options)
        except NotImplementedError:
            from geomkit._core import reference

        twin: Callable[_P, _T] = getattr(reference, operation.__name__)
        return twin(*arguments, **options)

    return run


def _packed(values: Array, dtype: type) -> Any:
    """Return `values` contiguous, aligned and in this machine's byte order."""
    values = np.ascontiguousarray(values, dtype)
    return values if values.flags.aligned else values.copy()


def _cut(rows: Array, count: int) -> Array:
    """Return the first rows of an array that C has just made, and give the rest back."""
    rows.resize((count, rows.shape[1]), refcheck=False)
    return rows


def _ints(values: Array | None) -> Ints | None:
    return None if values is None else _packed(values, np.int64)


def _unpacked(candidates: Candidates) -> tuple[Shapes, Floats, Ints | None, Divisor]:
    return (
        candidates.shapes,
        _packed(candidates.scores, np.float64),
        _ints(candidates.key),
        candidates.divisor,
    )


def prepare(
    kind: Kind, values: Array, offsets: Ints | None = None, height: int | Ints = 0
) -> Shapes:
    """Return the shapes, with their extents."""
    values, offsets = _packed(values, _DTYPES[kind]), _ints(offsets)
    heights = None if offsets is None else np.full(len(offsets) - 1, height, dtype=np.int64)
    are_valid, extents = compiled.extents(kind, values, offsets, heights)
    if are_valid:
        return Shapes(kind, values, extents, offsets)
    from geomkit._core import reference  # quads that cross themselves are rare

    return laid_out(reference.prepare(kind, values, offsets, height))


def prepare_polygons(rings: Rings) -> Shapes:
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


def laid_out(shapes: Shapes) -> Shapes:
    """Return the shapes with extents that lie row by row in memory."""
    return replace(shapes, extents=np.ascontiguousarray(shapes.extents))


@_or_twin
def matrix(a: Shapes, b: Shapes, divisor: Divisor, out: Array) -> None:
    """Write the overlaps into `out`."""
    fill = partial(compiled.matrix, a, b, compiled.gate(b, None, len(a)), divisor, out)
    threads.call_each(fill, threads.blocks(len(a), out.size // _CELLS_A_PART))


@_or_twin
def aligned(a: Shapes, i: Ints, b: Shapes, j: Ints, divisor: Divisor) -> Floats:
    """Return the overlap of `a[i]` with `b[j]`."""
    i, j, out = _packed(i, np.int64), _packed(j, np.int64), np.empty(len(i))

    def fill(start: int, stop: int) -> None:
        compiled.aligned(a, i[start:stop], b, j[start:stop], divisor, out[start:stop])

    threads.call_each(fill, threads.blocks(len(i), len(i) // _PAIRS_A_PART))
    return out


def similarity_matrix(a: Shapes, b: Shapes, similarity: Similarity, out: Array) -> None:
    """Write the similarities into `out`, which holds zeros."""
    if a.kind is Kind.QUADS:
        matrix(a, b, Divisor.UNION, out)
    fill = partial(compiled.matrix, a, b, None, similarity, out)
    # Each part prepares all of `b`, which takes about as long as eight rows.
    parts = min(out.size // _CELLS_A_PART, len(a) // 64)
    threads.call_each(fill, threads.blocks(len(a), parts))


def similarity_aligned(a: Shapes, i: Ints, b: Shapes, j: Ints, similarity: Similarity) -> Floats:
    """Return the similarity of `a[i]` with `b[j]`."""
    values = aligned(a, i, b, j, Divisor.UNION) if a.kind is Kind.QUADS else np.zeros(len(i))
    compiled.aligned(a, _packed(i, np.int64), b, _packed(j, np.int64), similarity, values)
    return values


class _Search:
    """Finds the partners of `a` in `b`, or within `a`. With no divisor, nothing is measured."""

    def __init__(
        self,
        a: Shapes,
        b: Shapes | None,
        divisor: Divisor | None,
        floor: float,
        key_a: Ints | None,
        key_b: Ints | None,
    ) -> None:
        self._a, self._key, self._cutoff = a, _ints(key_a), (divisor, floor)
        # C takes one object twice to mean each pair once, so two sets must be two objects.
        self._b = a if b is None else Shapes(b.kind, b.values, b.extents, b.offsets, b.rings)
        self._gate = compiled.gate(self._b, self._key if b is None else _ints(key_b), len(a))

    def batch(self, start: int, stop: int) -> tuple[int, Ints, Ints, Floats]:
        """Return the first row of `a` that is left for the next batch, and the pairs before it."""
        key = None if self._key is None else self._key[start:stop]
        return compiled.pairs(self._a, key, self._b, self._gate, *self._cutoff, start, stop)

    def batches(self, start: int, stop: int) -> Iterator[Pairs]:
        """Yield the pairs of these rows of `a`."""
        while start < stop:
            # C copies the keys of all the rows that it is offered.
            start, i, j, overlap = self.batch(start, min(stop, start + BATCH_SIZE))
            yield i, j, overlap


@_or_twin
def pairs(
    a: Shapes,
    b: Shapes | None,
    divisor: Divisor,
    floor: float,
    key_a: Ints | None,
    key_b: Ints | None,
    most: int | None,
) -> Pairs:
    """Return the pairs that reach `floor`, sorted."""
    search = _Search(a, b, divisor, floor, key_a, key_b)
    if len(a) * len(a if b is None else b) < _CELLS_A_PART:  # one batch, with no limit to watch
        return search.batch(0, len(a))[1:]
    parts = threads.blocks(len(a), len(a) // _ROWS_A_PART)
    return threads.collect(lambda: [search.batches(*part) for part in parts], most)


def meeting(
    a: Shapes, b: Shapes | None, key_a: Ints | None, key_b: Ints | None
) -> Iterator[tuple[Ints, Ints]]:
    """Yield batches of the pairs whose envelopes overlap."""
    batches = _Search(a, b, None, 0.0, key_a, key_b).batches(0, len(a))
    return ((i, j) for i, j, _ in batches if len(i))


@_or_twin
def suppress(candidates: Candidates, floor: float) -> Bools:
    """Return which rows no kept row overlaps by `floor` or more."""
    return compiled.suppress(*_unpacked(candidates), floor)


@_or_twin
def group(candidates: Candidates, floor: float) -> Groups:
    """Return each leader with the rows that it claims."""
    count, members, starts = compiled.group(*_unpacked(candidates), floor)
    return Groups(members, starts[:count])


@_or_twin
def decay(candidates: Candidates, sigma: float) -> Floats:
    """Return every score after soft-NMS, in input order."""
    return compiled.decay(*_unpacked(candidates), sigma)


def assign(i: Ints, j: Ints) -> Bools:
    """Return which pairs are accepted when each, in the given order, is if both ends are free."""
    return compiled.assign(_packed(i, np.int64), _packed(j, np.int64), len(i))


def best_first(scores: Array, key: Ints | None) -> Ints:
    """Return the rows by rising key, then by falling score, then by rising row."""
    return compiled.best_first(_packed(scores, np.float64), _ints(key))


def enclose_quads(corners: Array) -> Floats:
    """Return the smallest rectangle around each quad."""
    return compiled.enclose_quads(_packed(corners, np.float64))


def enclose_points(points: Array, offsets: Ints) -> Floats:
    """Return the smallest rectangle around each range of points."""
    return compiled.enclose_points(_packed(points, np.float64), _packed(offsets, np.int64))


def corners(boxes: Floats, cos: Floats, sin: Floats) -> Floats:
    """Return the corners of each rectangle."""
    return compiled.corners(_packed(boxes, np.float64), cos, sin)


def cluster(candidates: Candidates, blend: Blend, rule: FusionRule, weights: Floats) -> Ints:
    """Return each row's cluster, or -1."""
    if candidates.shapes.kind in (Kind.BOXES, Kind.RUNS):
        contest = *_unpacked(candidates), rule.threshold
        sources, can_seed = _ints(rule.sources.numbered()), _ints(rule.can_seed)
        labels = compiled.fuse(
            contest, _packed(weights, np.float64), sources, can_seed, blend.height
        )
        if labels is not None:
            return labels
    from geomkit._core import reference  # another kind, or past a limit in `fuse.c`

    return reference.cluster(candidates, blend, rule, weights)


@ignoring_underflow
def fill_rings(rings: Rings, heights: Ints, widths: Ints, rule: str) -> tuple[Ints, Ints]:
    """Return the tidy spans and offsets of the shapes, each on its own canvas."""
    points, ring_starts, part_starts, shape_starts = rings
    if rule == "coco" and len(part_starts) == len(ring_starts):
        work = int(crossed_columns(rings, widths, rule)[1][-1])
        capacity = min(work // 2, _MOST_CROSSINGS + len(widths) * int(widths.max(initial=0)))
        arrays = ring_starts, part_starts[shape_starts], np.column_stack([heights, widths])
        starts, shapes, canvases = (_packed(values, np.int64) for values in arrays)
        if made := compiled.fill(_packed(points, np.float64), starts, shapes, canvases, capacity):
            return _cut(made[1], made[0]), made[2]
    from geomkit._core import reference  # the other rule, holes, or too many spans

    return reference.fill_rings(rings, heights, widths, rule)


def decode(
    text: bytes, bounds: Ints, sizes: Ints, name_of: Callable[[int], str]
) -> tuple[Ints, Ints]:
    """Return the spans and offsets of compressed strings that lie end to end in `text`."""
    if made := compiled.decode(text, _packed(bounds, np.int64), _packed(sizes, np.int64)):
        return _cut(made[1], made[0]), made[2]
    from geomkit._core import reference  # it says what is damaged

    return reference.decode(text, bounds, sizes, name_of)


def encode(spans: Ints, offsets: Ints, sizes: Ints) -> list[str]:
    """Return the compressed string of each mask."""
    return compiled.encode(
        _packed(spans, np.int64), _packed(offsets, np.int64), _packed(sizes, np.int64)
    )


def bounds(mask: Bools) -> tuple[int, int, int, int]:
    """Return the exclusive bounds of the foreground, or zeros."""
    if (sides := compiled.bounds(mask)) is not None:
        return tuple(sides.tolist())
    from geomkit._core import reference  # no pixels, or none that are neighbours in memory

    return reference.bounds(mask)


def scan(mask: Bools, left: int, top: int, height: int) -> Ints:
    """Return the tidy spans of a mask that lies at `(left, top)` on a canvas of this height."""
    if made := compiled.scan(mask, left, top, height):
        return made[1][: made[0]]
    from geomkit._core import reference  # as for `bounds`

    return reference.scan(mask, left, top, height)


def paint(mask: Bools, spans: Ints, left: int, top: int, height: int) -> None:
    """Set the spans in a blank mask that lies at `(left, top)` on a canvas of this height."""
    compiled.paint(mask, _packed(spans, np.int64), left, top, height)
