"""The backend interface: whole operations that prepare, measure and decide. Arrays in, arrays out.

Two backends do them, with the same bits. `reference` states each in plain NumPy, and its docstrings
are the contract. `native` does them in C. One is chosen here, once.

Input has been checked before it arrives, except COCO's counts and where a name says `try`.
"""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from geomkit._arrays import Array, Bools, Floats, Ints
from geomkit._core import reference
from geomkit._core.shapes import (
    LEFT,
    Candidates,
    Divisor,
    Groups,
    Kind,
    Measure,
    Pairs,
    Shapes,
    Similarity,
    completed,
)
from geomkit._core.spans import to_spans
from geomkit._core.threads import TooManyPairsError

__all__ = [
    "Candidates",
    "Divisor",
    "Groups",
    "Kind",
    "Pairs",
    "Shapes",
    "Similarity",
    "TooManyPairsError",
    "to_spans",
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


def matrix(a: Shapes, b: Shapes, measure: Measure, out: Array) -> None:
    """Write each overlap or similarity into `out`, which is `(N, M)` zeros.

    If `a is b`, each overlap is measured once. A similarity of quads needs float64.
    """
    if _backend.matrix(a, b, measure, out):
        i, j = np.isnan(out).nonzero()
        if a is b:
            i, j = i[i < j], j[i < j]
        out[i, j] = completed(out[i, j], a, i, b, j, Divisor(measure))
        if a is b:
            out[j, i] = out[i, j]


def aligned(a: Shapes, i: Ints, b: Shapes, j: Ints, measure: Measure) -> Floats:
    """Return the overlap or similarity of `a[i[k]]` with `b[j[k]]` for each k."""
    values = _backend.aligned(a, i, b, j, measure)
    return completed(values, a, i, b, j, measure) if isinstance(measure, Divisor) else values


def pairs(
    a: Shapes,
    b: Shapes | None,
    divisor: Divisor,
    floor: float,
    key_a: Ints | None = None,
    key_b: Ints | None = None,
    *,
    most: int | None = None,
    setting: str = "",
) -> Pairs:
    """Return the pairs of equal key that overlap by at least `floor` and more than 0.

    They are sorted by `i`, then `j`. With no `b`, they are the pairs within `a`, with `i < j`.

    Raises:
        TooManyPairsError: For more than `most`, or by default `threads.MAX_PAIRS`. It advises
            raising `setting`, if the caller has such an argument for `floor`.
    """
    i, j, values = _backend.pairs(a, b, divisor, floor, key_a, key_b, most, setting)
    if a.kind is not Kind.POLYGONS:
        return i, j, values
    values = completed(values, a, i, a if b is None else b, j, divisor)
    counts = (values >= floor) & (values > 0)
    return i[counts], j[counts], values[counts]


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


def suppress(candidates: Candidates, threshold: float) -> Bools:
    """Return which rows NMS keeps: by falling score, each removes those above `threshold`."""
    if threshold == 1:  # no overlap is above 1, and finding that out is quadratic on a pile
        return np.ones(len(candidates.scores), dtype=bool)
    return _backend.suppress(candidates, math.nextafter(threshold, 1) if threshold else 0.0)


def in_order(edges: Floats, owner: Ints) -> tuple[Floats, Ints]:
    """Return signed edges and their owners by owner, and then by left x."""
    order = best_first(-edges[:, LEFT], owner)
    return edges[order], owner[order]


# Shortcuts through C, for a caller's own arguments. They decline all but ordinary input, with False
# or None. The caller then checks it and goes on as usual, which gives the same result or an error.
try_coordinates = _backend.try_coordinates
try_matrix = _backend.try_matrix
try_suppress = _backend.try_suppress

# These are NumPy's on either backend.
numpy_matrix = reference.matrix
ratio = reference.ratio

prepare = _backend.prepare
make_valid = _backend.make_valid
best_first = _backend.best_first
group = _backend.group
decay = _backend.decay
cluster = _backend.cluster
assign = _backend.assign
match = _backend.match
enclose_quads = _backend.enclose_quads
enclose_points = _backend.enclose_points
corners = _backend.corners
bounds = _backend.bounds
scan = _backend.scan
paint = _backend.paint
decode = _backend.decode
encode = _backend.encode
fill_as_coco = _backend.fill_as_coco
pick_anchors = _backend.pick_anchors
draw_masks = _backend.draw_masks
are_simple = _backend.are_simple
simplify = _backend.simplify
