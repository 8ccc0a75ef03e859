"""Find the true boundary of signed edges that cross or overlap.

Cut at every vertex and crossing, the plane falls into vertical slabs in which no edges cross.
Going down each slab, the pieces at which "inside" changes are the boundary.
"""

from __future__ import annotations

import numpy as np

from geomkit import _core
from geomkit._arrays import Array, Floats, Ints, batches, expand
from geomkit._core.shapes import LEFT, RIGHT, SIGN, SLOPE, Y

# The work to mend one shape: about its vertices and crossings, times the edges above each other.
MOST_PIECES = 2**26
# The work to measure one shape: the pairs of its edges whose x ranges overlap.
MOST_STACKED = 2**30
_FIX = "Check that its points are in order round the outline, or simplify it."


def boundary(edges: Floats, owner: Ints, shape_of: Ints, either_way: bool) -> tuple[Floats, Ints]:
    """Return edges that wind once round what these wind round, and their owners.

    The edges come sorted by owner and left x. Winding the wrong way counts only if `either_way`.
    """
    # Complex numbers sort by their real part first, so one order serves all owners.
    ends = owner + 1j * edges[:, [LEFT, RIGHT]].T
    cuts = np.unique(np.concatenate([ends.ravel(), *_crossings(edges, owner, ends, shape_of)]))
    first, past = cuts.searchsorted(ends)
    _check_work(past - first, owner, shape_of)
    depth = (np.bincount(first, minlength=len(cuts)) - np.bincount(past)).cumsum()

    pieces, active, begun = [], first[:0], 0
    for slabs in batches(depth):
        starting = np.arange(begun, first.searchsorted(slabs.stop))
        active = np.concatenate([active[past[active] > slabs.start], starting])
        begun += len(starting)
        start, stop = np.maximum(first[active], slabs.start), np.minimum(past[active], slabs.stop)
        edge, slab = active.repeat(stop - start), expand(start, stop - start)
        pieces.append(_changes(edges, edge, slab, cuts.imag, either_way))
    edge, slab, sign = map(np.concatenate, zip(*pieces, strict=True))

    # Join the pieces of one edge that follow each other.
    order = np.lexsort((slab, edge))
    edge, slab, sign = edge[order], slab[order], sign[order]
    is_break = np.ones(len(edge) + 1, dtype=bool)
    is_break[1:-1] = (np.diff(edge) != 0) | (np.diff(slab) != 1) | (np.diff(sign) != 0)
    opens, closes = is_break[:-1], is_break[1:]
    joined, left = edges[edge[opens]], cuts.imag[slab[opens]]
    joined[:, Y] = _y_at(joined, left)
    joined[:, LEFT], joined[:, RIGHT] = left, cuts.imag[slab[closes] + 1]
    joined[:, SIGN] = sign[opens]
    return joined, owner[edge[opens]]


def check_depth(edges: Floats, owner: Ints, shape_of: Ints) -> None:
    """Raise a `ValueError` for an owner whose sorted edges would take minutes to measure."""
    counts = np.bincount(owner)
    for large in (counts > (2 * MOST_STACKED) ** 0.5).nonzero()[0]:
        own = edges[slice(*owner.searchsorted([large, large + 1]))]
        if (own[:, LEFT].searchsorted(own[:, RIGHT]) - np.arange(len(own))).sum() > MOST_STACKED:
            raise ValueError(
                f"Polygon {shape_of[large]} has over {MOST_STACKED:,} pairs of edges above each "
                f"other, which is the limit. {_FIX}"
            )


def _y_at(edges: Floats, x: Floats) -> Floats:
    return edges[:, Y] + edges[:, SLOPE] * (x - edges[:, LEFT])


def _check_work(pieces: Array, owner: Ints, shape_of: Ints) -> None:
    work = np.bincount(owner, pieces)
    if work.max() > MOST_PIECES:
        raise ValueError(
            f"Polygon {shape_of[work.argmax()]} crosses or overlaps itself, and mending it takes "
            f"over {MOST_PIECES:,} steps, which is the limit. {_FIX}"
        )


def _crossings(edges: Floats, owner: Ints, ends: Array, shape_of: Ints) -> list[Array]:
    """Return batches of `owner + 1j * x` for the points where edges cross."""
    later = np.arange(1, len(edges) + 1)
    count = ends[0].searchsorted(ends[1]) - later
    _check_work(count, owner, shape_of)
    found = []
    for part in batches(count):
        rows = np.arange(part.start, part.stop).repeat(count[part])
        e, f = edges.take(rows, axis=0), edges.take(expand(later[part], count[part]), axis=0)
        start, stop = f[:, LEFT], np.minimum(e[:, RIGHT], f[:, RIGHT])
        before, after = _y_at(e, start) - f[:, Y], _y_at(e, stop) - _y_at(f, stop)
        cross = (np.sign(before) * np.sign(after) < 0).nonzero()[0]
        start, stop, share = start[cross], stop[cross], before[cross] / (before - after)[cross]
        found.append(owner[rows[cross]] + 1j * np.minimum(start + (stop - start) * share, stop))
    return found


def _changes(
    edges: Floats, edge: Ints, slab: Ints, x: Floats, either_way: bool
) -> tuple[Ints, Ints, Ints]:
    """Return the edge and slab of the pieces that bound the inside, and which way."""
    own, left = edges.take(edge, axis=0), x[slab]
    middle = _y_at(own, left) + own[:, SLOPE] * (x[slab + 1] - left) * 0.5
    order = _core.best_first(-middle, slab - slab.min(initial=len(x)))
    winding = own[order, SIGN].cumsum()  # it is back at 0 below each slab
    inside = winding != 0 if either_way else winding > 0
    change = np.diff(inside.astype(np.int64), prepend=0)
    kept = order[change != 0]
    return edge[kept], slab[kept], change[change != 0]
