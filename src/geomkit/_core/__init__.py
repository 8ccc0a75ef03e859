"""The backend interface: whole operations that prepare, measure and decide. Arrays in, arrays out.

Two backends do them, with equal results: `native` in C and `reference` in NumPy. An operation's
twins have one file name in both. One backend is chosen here, once. Where C declines some input,
the native backend imports the NumPy twin and calls it.

Input has been checked before it arrives, except COCO's counts and where a name says `try`.
"""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from geomkit._arrays import Array, Bools, Floats, Ints, ignoring_underflow
from geomkit._core.edges import in_order as in_order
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
)
from geomkit._core.threads import TooManyPairsError

if TYPE_CHECKING:
    from geomkit._fusion import Blend, FusionRule

__all__ = [
    "Candidates",
    "Divisor",
    "Groups",
    "Kind",
    "Pairs",
    "Shapes",
    "Similarity",
    "TooManyPairsError",
]


def _choose_backend() -> str:
    wanted = os.environ.get("GEOMKIT_BACKEND", "")
    if wanted not in ("", "native", "numpy"):
        raise ValueError(f"GEOMKIT_BACKEND is {wanted!r}. Set it to native or numpy, or unset it.")
    if wanted == "numpy":
        return wanted
    try:
        import_module("geomkit._core.native")
    except ImportError as error:
        cause_and_fix = (
            f"the compiled core is not usable: {error}. Install Python's headers and, if you can, "
            "a C compiler. Then install geomkit again from its folder or git URL, as in "
            "`pip install -v --force-reinstall --no-deps --no-cache-dir path/to/geomkit`. "
            "Or set GEOMKIT_BACKEND=numpy to do without it."
        )
        if wanted == "native":
            raise ImportError(f"GEOMKIT_BACKEND is 'native', but {cause_and_fix}") from error
        warnings.warn(f"geomkit runs on NumPy, many times slower, as {cause_and_fix}", stacklevel=1)
        return "numpy"
    return "native"


BACKEND = _choose_backend()
if TYPE_CHECKING or BACKEND == "numpy":
    from geomkit._core import reference as _backend
else:
    from geomkit._core import native as _backend

# Parts with an envelope this many times their area are far enough apart to cost the area digits.
_SPARSE = 2.0**12
# A shape of up to this many points has too few pairs of edges to pass `edges.MOST_PIECES`.
_LARGE = 11_585
_Namer = Callable[[int], str]  # what an error calls the mask of this number

# Shortcuts through C for ordinary input. They never raise for bad input: they decline, with False
# or None, and the caller goes the full way in NumPy, which gives the same result or says why not.
# (value, row_shape): whether the checks would pass `value` as it is.
try_coordinates: Callable[[object, tuple[int, ...]], bool] = _backend.try_coordinates
# (kind, a, b, measure, dtype): a new `matrix` or `similarity_matrix`, from a caller's arguments.
try_matrix: Callable[[Kind, object, object, Measure, object], Array | None] = _backend.try_matrix
# (kind, predictions, values, threshold, divisor): likewise for `suppress`.
try_suppress: Callable[[Kind, object, object, object, Divisor], Bools | None] = (
    _backend.try_suppress
)


def prepare(
    kind: Kind, values: Array, offsets: Ints | None = None, height: int | Ints = 0
) -> Shapes:
    """Return `values`, shaped as `kind` says but of any real dtype, ready to be measured.

    Runs also need their `offsets` and the `height` of their canvas, or of each one's.
    """
    return _backend.prepare(kind, values, offsets, height)


def prepare_polygons(rings: Rings) -> Shapes:
    """Return nested rings, made valid and ready to be measured.

    Raises:
        ValueError: For a shape that is too tangled to make valid.
    """
    points, ring_starts, part_starts, shape_starts = rings
    if len(points) > _LARGE and len(
        rows := (np.diff(ring_starts[part_starts[shape_starts]]) > _LARGE).nonzero()[0]
    ):
        from geomkit._core.reference.large import prepare_large

        shapes = prepare_large(rings, rows, _backend.prepare_polygons)
    else:
        shapes = _backend.prepare_polygons(rings)
    shapes.rings = rings
    # One array serves as both only where each shape is one ring.
    return shapes if part_starts is shape_starts else _sparse_rebuilt(shapes, rings)


@ignoring_underflow
def _sparse_rebuilt(shapes: Shapes, rings: Rings) -> Shapes:
    """Return the shapes, with those whose rings lie far apart worked out in windows."""
    first_rings = rings[2].take(rings[3])
    if len(rows := (first_rings[1:] - first_rings[:-1] > 1).nonzero()[0]):
        left, top, right, bottom, area = shapes.extents[rows].T
        if len(rows := rows[(right - left) * (bottom - top) > _SPARSE * area]):
            from geomkit._core.reference.clip import rebuilt_in_windows

            return rebuilt_in_windows(shapes, rows)
    return shapes


def laid_out(shapes: Shapes) -> Shapes:
    """Return shapes whose extents are known, as polygons' are, ready to be measured."""
    return _backend.laid_out(shapes)


def matrix(a: Shapes, b: Shapes, divisor: Divisor, out: Array) -> None:
    """Write each overlap into `out`, `(N, M)` floats. Cells of shapes that are apart are skipped.

    If `a is b`, each pair is measured once.
    """
    _backend.matrix(a, b, divisor, out)


def quad_matrix(engine: str, a: Array, b: Array, divisor: Divisor, out: Floats) -> None:
    """As `matrix`, for corners. An `engine` other than `"auto"` overrules the backend."""
    if engine == "auto":
        ready, write = _backend.prepare, _backend.matrix
    else:
        from geomkit._core import reference

        ready = reference.prepare
        write = reference.opencv_matrix if engine == "opencv" else reference.matrix
    first = ready(Kind.QUADS, a)
    write(first, first if b is a else ready(Kind.QUADS, b), divisor, out)


def aligned(a: Shapes, i: Ints, b: Shapes, j: Ints, divisor: Divisor) -> Floats:
    """Return the overlap of `a[i[k]]` with `b[j[k]]` for each k."""
    return _backend.aligned(a, i, b, j, divisor)


def pairs(
    a: Shapes,
    b: Shapes | None,
    measure: Measure,
    floor: float,
    key_a: Ints | None = None,
    key_b: Ints | None = None,
    *,
    most: int | None = None,
    setting: str = "",
) -> Pairs:
    """Return the pairs of equal key that overlap by at least `floor` and more than 0.

    They are sorted by `i`, then `j`. With no `b`, they are the pairs within `a`, with `i < j`.
    A similarity takes two sets, and need not be more than 0.

    Raises:
        TooManyPairsError: For more than `most`, or by default `threads.MAX_PAIRS`. It advises
            raising `setting`, if the caller has such an argument for `floor`.
    """
    try:
        if isinstance(measure, Divisor):
            return _backend.pairs(a, b, measure, floor, key_a, key_b, most)
        from geomkit._reach import similar_pairs  # SWEEP

        assert b is not None
        return similar_pairs(a, b, measure, floor, key_a, key_b, most)
    except TooManyPairsError as error:
        if setting:
            error.args = (f"{error} Or raise `{setting}`.",)
        raise


def meeting(
    a: Floats, b: Floats | None = None, key_a: Ints | None = None, key_b: Ints | None = None
) -> Iterator[tuple[Ints, Ints]]:
    """Yield the `(i, j)` of xyxy envelopes of equal key that more than touch, in bounded batches.

    They come in no fixed order. With no `b`, they are the pairs within `a`, with `i < j`.
    """

    def solid(xyxy: Floats) -> Shapes:
        # Any width and height will do, though their product may be too small for a float.
        has_area = (xyxy[:, 0] < xyxy[:, 2]) & (xyxy[:, 1] < xyxy[:, 3])
        boxes = prepare(Kind.BOXES, xyxy)
        boxes.area[:] = has_area
        return boxes

    return _backend.meeting(solid(a), None if b is None else solid(b), key_a, key_b)


def similarity_matrix(a: Shapes, b: Shapes, similarity: Similarity, out: Array) -> None:
    """Write each similarity of boxes or quads into `out`: `(N, M)` zeros, float64 for quads."""
    _backend.similarity_matrix(a, b, similarity, out)


def similarity_aligned(a: Shapes, i: Ints, b: Shapes, j: Ints, similarity: Similarity) -> Floats:
    """Return the similarity of `a[i[k]]` with `b[j[k]]` for each k."""
    return _backend.similarity_aligned(a, i, b, j, similarity)


def suppress(candidates: Candidates, threshold: float) -> Bools:
    """Return which rows NMS keeps: by falling score, each removes those above `threshold`."""
    if threshold == 1:  # no overlap is above 1, and finding that out is quadratic on a pile
        return np.ones(len(candidates.scores), dtype=bool)
    return _backend.suppress(candidates, math.nextafter(threshold, 1) if threshold else 0.0)


def group(candidates: Candidates, threshold: float) -> Groups:
    """Return the groups of NMM: by falling score, each free row takes those at `threshold`.

    They come by rising key, and then by falling score of their leader.
    """
    return _backend.group(candidates, threshold)


def decay(candidates: Candidates, sigma: float) -> Floats:
    """Return every score after Gaussian soft-NMS, in input order."""
    return _backend.decay(candidates, sigma)


def cluster(candidates: Candidates, blend: Blend, rule: FusionRule, weights: Floats) -> Ints:
    """Return each row's cluster in fusion, or -1. Only the order of the numbers has a meaning.

    They rise with the key, and then in the order in which the clusters began.
    """
    return _backend.cluster(candidates, blend, rule, weights)


def assign(i: Ints, j: Ints) -> Bools:
    """Return which pairs are accepted when each, in the given order, is if both ends are free.

    Examples:
        >>> assign(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])).tolist()
        [True, False, False, True]
    """
    return _backend.assign(i, j)


def best_first(scores: Array, key: Ints | None = None) -> Ints:
    """Return the rows by rising `key`, then by falling score, then by rising row.

    Examples:
        >>> best_first(np.array([0.5, 0.9, 0.5, 1.0]), np.array([0, 0, 0, 1])).tolist()
        [1, 0, 2, 3]
    """
    return _backend.best_first(scores, key)


def enclose_quads(corners: Array) -> Floats:
    """Return the smallest rectangle around each of `(N, 4, 2)` quads.

    Its row holds the centre, the width, the height, and the cosine and sine of the width's
    direction. Angles are left to NumPy, whose trigonometry differs from C's in the last bit.
    """
    return _backend.enclose_quads(corners)


def enclose_points(points: Array, offsets: Ints) -> Floats:
    """As `enclose_quads`, for N ranges of `(K, 2)` points. An empty one is a point at 0."""
    return _backend.enclose_points(points, offsets)


def corners(boxes: Floats, cos: Floats, sin: Floats) -> Floats:
    """Return the `(N, 4, 2)` corners of rows of `(cx, cy, w, h, angle)`, given its cos and sin.

    They run clockwise on screen from the one that is top left at angle 0.
    """
    return _backend.corners(boxes, cos, sin)


def fill_rings(rings: Rings, heights: Ints, widths: Ints, rule: str) -> tuple[Ints, Ints]:
    """Return the spans and offsets of shapes filled by `"center"` or `"coco"`, a canvas each."""
    return _backend.fill_rings(rings, heights, widths, rule)


def decode(text: bytes, bounds: Ints, sizes: Ints, name_of: _Namer) -> tuple[Ints, Ints]:
    """Return the spans and offsets of COCO's compressed strings, which `bounds` mark in `text`.

    Raises:
        ValueError: For a string that is damaged, or does not cover its `sizes` pixels.
    """
    return _backend.decode(text, bounds, sizes, name_of)


def encode(spans: Ints, offsets: Ints, sizes: Ints) -> list[str]:
    """Return COCO's compressed string for the tidy spans of each mask, which has `sizes` pixels."""
    return _backend.encode(spans, offsets, sizes)


def bounds(mask: Bools) -> tuple[int, int, int, int]:
    """Return the exclusive `(left, top, right, bottom)` of a 2-D mask's foreground, or zeros."""
    return _backend.bounds(mask)


def scan(mask: Bools, left: int, top: int, height: int) -> Ints:
    """Return the tidy spans of a 2-D mask that lies at `(left, top)` on a canvas of this height."""
    return _backend.scan(mask, left, top, height)


def paint(mask: Bools, spans: Ints, left: int, top: int, height: int) -> None:
    """Undo `scan`, on a blank mask in C order that holds all the spans. They may touch."""
    _backend.paint(mask, spans, left, top, height)


# The rest are single steps of the operations above, and run in NumPy on either backend.


def fill_edges(ends: Floats, owner: Ints, count: int, height: int, width: int) -> tuple[Ints, Ints]:
    """As `fill_rings` by `"center"`, for `(E, 4)` edges, from and to, and the shape of each."""
    from geomkit._core import reference

    return reference.fill_edges(ends, owner, count, height, width)


def decompress(text: bytes, bounds: Ints, name_of: _Namer) -> tuple[Ints, Ints]:
    """Return the unchecked counts in compressed strings, and their offsets."""
    from geomkit._core import reference

    return reference.decompress(text, bounds, name_of)


def to_spans(counts: Ints, offsets: Ints, sizes: Ints, name_of: _Namer) -> tuple[Ints, Ints]:
    """As `decode`, for counts and their offsets."""
    from geomkit._core import reference

    return reference.to_spans(counts, offsets, sizes, name_of)
