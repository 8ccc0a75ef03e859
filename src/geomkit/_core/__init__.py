"""The seam: the whole operations that gate, measure and decide. Arrays in, arrays out.

Two backends do them, with equal results: `native` in C and `reference` in NumPy. One is chosen
here, once. Input has been checked before it arrives, except where a name says `try`.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from geomkit._arrays import Array, Bools, Floats, Ints
from geomkit._core.shapes import Candidates, Divisor, Groups, Kind, Pairs, Shapes

__all__ = ["Candidates", "Divisor", "Groups", "Kind", "Pairs", "Shapes"]


def _choose_backend() -> str:
    wanted = os.environ.get("GEOMKIT_BACKEND", "")
    if wanted not in ("", "native", "numpy"):
        raise ValueError(f"GEOMKIT_BACKEND is {wanted!r}. Set it to native or numpy, or unset it.")
    if wanted == "numpy":
        return wanted
    try:
        import_module("geomkit._core.native")
    except ImportError as error:
        if wanted == "native":
            raise ImportError(
                f"GEOMKIT_BACKEND is 'native', but the compiled core is not usable: {error}. "
                "Install a C compiler and Python's headers, then install geomkit again from its "
                "folder or git URL, as in `pip install --force-reinstall --no-deps "
                "--no-cache-dir path/to/geomkit`. Or unset GEOMKIT_BACKEND to run on NumPy."
            ) from error
        return "numpy"
    return "native"


BACKEND = _choose_backend()
if TYPE_CHECKING or BACKEND == "numpy":
    from geomkit._core import reference as _backend
else:
    from geomkit._core import native as _backend

_ENGINES = {"numpy": "geomkit._core.reference", "opencv": "geomkit._core.opencv"}

# Shortcuts through C for ordinary input. They never raise for bad input: they decline, with False
# or None, and the caller goes the full way in NumPy, which gives the same result or says why not.
# (value, row_shape): whether the checks would pass `value` as it is.
try_coordinates: Callable[[object, tuple[int, ...]], bool] = _backend.try_coordinates
# (kind, a, b, divisor, dtype): a new `matrix`, from a caller's own arguments.
try_matrix: Callable[[Kind, object, object, Divisor, object], Array | None] = _backend.try_matrix
# (kind, predictions, values, threshold, divisor): likewise for `suppress`.
try_suppress: Callable[[Kind, object, object, object, Divisor], Bools | None] = (
    _backend.try_suppress
)
# (xyxy): width times height, as float32 for float32 and else as float64.
try_box_areas: Callable[[object], Array | None] = _backend.try_box_areas
# (rows): boxes or corners rounded to float32, if every value fits.
try_float32: Callable[[Array], Array | None] = _backend.try_float32
# (candidates, threshold, weights, sources, can_seed): each box's cluster or -1, as
# `_fusion/clusters.py` settles them. The numbers differ from its own, but their order does not.
try_fuse_boxes: Callable[[Candidates, float, Floats, Ints | None, Bools | None], Ints | None] = (
    _backend.try_fuse_boxes
)
# (text, bounds, sizes): the spans and offsets of COCO's compressed strings, laid end to end.
try_decode: Callable[[bytes, Ints, Ints], tuple[Ints, Ints] | None] = _backend.try_decode
# (points, ring_starts, shape_starts, heights and widths, most spans): likewise for unions of rings.
try_fill_as_coco: Callable[[Floats, Ints, Ints, Ints, int], tuple[Ints, Ints] | None] = (
    _backend.try_fill_as_coco
)
# (points, ring_starts, part_starts, shape_starts): nested rings, mended and ready to be measured.
try_polygons: Callable[[Floats, Ints, Ints, Ints], Shapes | None] = _backend.try_polygons


def prepare(kind: Kind, values: Array, offsets: Ints | None = None, height: int = 0) -> Shapes:
    """Return `values`, shaped as `kind` says but of any real dtype, ready to be measured.

    Runs also need their `offsets` and the `height` of their canvas.
    """
    return _backend.prepare(kind, values, offsets, height)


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
    backend = _backend if engine == "auto" else import_module(_ENGINES[engine])
    first = backend.prepare(Kind.QUADS, a)
    backend.matrix(first, first if b is a else backend.prepare(Kind.QUADS, b), divisor, out)


def aligned(a: Shapes, i: Ints, b: Shapes, j: Ints, divisor: Divisor) -> Floats:
    """Return the overlap of `a[i[k]]` with `b[j[k]]` for each k."""
    return _backend.aligned(a, i, b, j, divisor)


def pairs(
    a: Shapes,
    b: Shapes | None,
    divisor: Divisor,
    floor: float,
    key_a: Ints | None = None,
    key_b: Ints | None = None,
) -> Pairs:
    """Return the pairs of equal key that overlap by at least `floor` and more than 0.

    They are sorted by `i`, then `j`. With no `b`, they are the pairs within `a`, with `i < j`.

    Raises:
        ValueError: For more than `collect.MAX_PAIRS`.
    """
    return _backend.pairs(a, b, divisor, floor, key_a, key_b)


def meeting(a: Floats, b: Floats | None = None) -> Iterator[tuple[Ints, Ints]]:
    """Yield the `(i, j)` of xyxy envelopes that more than touch, in bounded batches.

    They come in no fixed order. With no `b`, they are the pairs within `a`, with `i < j`.
    """

    def solid(xyxy: Floats) -> Shapes:
        # Any width and height will do, though their product may be too small for a float.
        has_area = (xyxy[:, 0] < xyxy[:, 2]) & (xyxy[:, 1] < xyxy[:, 3])
        boxes = prepare(Kind.BOXES, xyxy)
        boxes.area[:] = has_area
        return boxes

    return _backend.meeting(solid(a), None if b is None else solid(b))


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
