"""Pairs of shapes whose values are rows of unequal number, such as edges or spans."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from geomkit._arrays import Array, Ints, batches, expand
from geomkit._core.shapes import Shapes


def gathered(
    a: Shapes, i: Ints, b: Shapes, j: Ints
) -> Iterator[tuple[slice, Array, Ints, Array, Ints]]:
    """Yield some pairs at a time: each side's values as columns, and the pair that each is of."""
    (first_a, count_a), (first_b, count_b) = _ranges(a, i), _ranges(b, j)
    for part in batches(count_a + count_b + 1):
        pairs = np.arange(part.stop - part.start)
        p = a.values.take(expand(first_a[part], count_a[part]), axis=0).T.copy()
        q = b.values.take(expand(first_b[part], count_b[part]), axis=0).T.copy()
        yield part, p, pairs.repeat(count_a[part]), q, pairs.repeat(count_b[part])


def _ranges(shapes: Shapes, rows: Ints) -> tuple[Ints, Ints]:
    assert shapes.offsets is not None
    first = shapes.offsets.take(rows)
    return first, shapes.offsets.take(rows + 1) - first
