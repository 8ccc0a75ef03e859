"""Find the rows of different tiles that show one object.

Two tiles can only agree on what both saw, so rows are compared within both their windows.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from geomkit import _core
from geomkit._arrays import Bools, Floats, Ints, expand, ignoring_underflow
from geomkit._core import Divisor, Kind, Shapes
from geomkit._polygons.clipping import shared_boxes
from geomkit._tiles.windows import holds

# So many pairs are clipped at once. It affects speed and memory, never a result.
_CLIPPED_AT_ONCE = 4096
# Chains and piles of equal rows settle one pair a round. Rounds end once one leaves this share.
_STALLED = 0.9


class Rows(NamedTuple):
    """The rows of all tiles, in the scene."""

    shapes: Shapes
    clip: Callable[[Ints, Floats], Shapes]  # (rows, a window for each) to what lies within
    tile: Ints
    key: Ints | None
    is_cut: Bools


@ignoring_underflow
def agreeing(rows: Rows, windows: Floats, threshold: float) -> tuple[Ints, Ints]:
    """Return the pairs that agree within both their windows, by falling IoU there."""
    shapes, clip, tile, key, is_cut = rows
    i, j, seen = _candidates(shapes, tile, windows, key)
    pairs, overlaps = np.array([i, j]), np.empty(len(i))
    is_plain = holds(seen, shapes.xyxy[i]) & holds(seen, shapes.xyxy[j])
    plain = pairs[:, is_plain]
    overlaps[is_plain] = _agreement(shapes, plain, is_cut.take(plain), threshold)
    rest = (~is_plain).nonzero()[0]
    for start in range(0, len(rest), _CLIPPED_AT_ONCE):
        batch = rest[start : start + _CLIPPED_AT_ONCE]
        some = pairs[:, batch]
        clipped = clip(some.ravel(), np.tile(seen[batch], (2, 1)))
        places = np.arange(some.size).reshape(some.shape)
        overlaps[batch] = _agreement(clipped, places, is_cut.take(some), threshold)

    passed = overlaps.nonzero()[0]
    by_row = passed.take((i.take(passed) * len(tile) + j.take(passed)).argsort())
    order = by_row.take(_core.best_first(overlaps.take(by_row)))
    return i.take(order), j.take(order)


def _agreement(shapes: Shapes, pairs: Ints, is_cut: Bools, threshold: float) -> Floats:
    """Return the IoU of the `(2, P)` pairs that agree, and 0 for the others."""
    overlaps = _core.aligned(shapes, pairs[0], shapes, pairs[1], Divisor.UNION)
    agrees = overlaps >= threshold
    # The box around a piece is not a piece of the box around the whole: it can be far smaller,
    # or twice as large, as around a cut-off corner. So for a cut row IoS will do, within that.
    doubtful = (~agrees & (is_cut[0] | is_cut[1])).nonzero()[0]
    pairs, is_cut = pairs[:, doubtful], is_cut[:, doubtful]
    inside = _core.aligned(shapes, pairs[0], shapes, pairs[1], Divisor.SMALLER)
    areas = shapes.area[pairs]
    explained = is_cut & (inside * areas.min(axis=0) >= threshold * areas / 2)
    agrees[doubtful] = (inside >= threshold) & explained.any(axis=0)
    return overlaps * agrees


def _candidates(
    shapes: Shapes, tile: Ints, windows: Floats, key: Ints | None
) -> tuple[Ints, Ints, Floats]:
    """Return the pairs `i < j` whose envelopes meet within both windows, and where those do."""
    # A view is a row's envelope, as far as its own tile and one other both saw it.
    visible = shared_boxes(shapes.xyxy, windows.take(tile, axis=0))
    found = [(tile[:0], tile[:0])]
    for rows, others in _core.meeting(visible, windows):
        foreign = tile.take(rows) != others
        found.append((rows[foreign], others[foreign]))
    rows, others = map(np.concatenate, zip(*found, strict=True))
    views = shared_boxes(visible.take(rows, axis=0), windows.take(others, axis=0))

    own = tile.take(rows)
    seam = _numbered(np.minimum(own, others) * len(windows) + np.maximum(own, others))
    if key is not None:
        seam = _numbered(seam << 31 | key.take(rows))
    first, second = (own < others).nonzero()[0], (own > others).nonzero()[0]
    a, b = (_core.prepare(Kind.BOXES, views.take(side, axis=0)) for side in (first, second))
    i, j, _ = _core.pairs(a, b, Divisor.UNION, 0.0, seam.take(first), seam.take(second))
    i, j = rows.take(first.take(i)), rows.take(second.take(j))
    return i, j, shared_boxes(*(windows.take(tile.take(end), axis=0) for end in (i, j)))


def _numbered(values: Ints) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def grouped(i: Ints, j: Ints, tile: Ints) -> Ints:
    """Return a row of each row's group.

    In the given order, each pair unites its two groups, unless both hold a row of one tile.
    """
    group, rows = np.arange(len(tile)), np.arange(len(tile))
    first, is_open = np.empty_like(group), np.zeros(len(tile), dtype=bool)
    while len(i):
        # A pair that comes first for both its groups unites them whatever the others do.
        place = np.arange(len(i))
        first[i] = first[j] = len(i)
        np.minimum.at(first, i, place)
        np.minimum.at(first, j, place)
        unites = (first.take(i) == place) & (first.take(j) == place)
        group[j[unites]] = i[unites]
        group[rows] = group.take(group.take(rows))
        i, j = group.take(i), group.take(j)
        i, j = i[i != j], j[i != j]

        is_open[i] = is_open[j] = True
        rows = rows[is_open.take(group.take(rows))]
        is_open[i] = is_open[j] = False
        apart = ~_share_a_tile(i, j, group.take(rows), tile.take(rows))
        i, j = i[apart], j[apart]
        if len(i) > _STALLED * len(place):
            group[rows] = _one_by_one(i, j, group.take(rows), tile.take(rows))
            break
    return group


def _one_by_one(i: Ints, j: Ints, groups: Ints, tiles: Ints) -> list[int]:
    """Finish `grouped` in a plain loop, given the group and tile of all rows that are left."""
    held: dict[int, dict[int, int]] = {}  # the group that each tile's row had before this loop
    for group, tile in zip(groups.tolist(), tiles.tolist(), strict=True):
        held.setdefault(group, {})[tile] = group
    for a, b in zip(i.tolist(), j.tolist(), strict=True):
        if held[a] is not held[b] and held[a].keys().isdisjoint(held[b].keys()):
            smaller, larger = sorted((held[a], held[b]), key=len)
            larger.update(smaller)
            held.update(dict.fromkeys(smaller.values(), larger))
    return [next(iter(held[group].values())) for group in groups.tolist()]


def _share_a_tile(a: Ints, b: Ints, groups: Ints, tiles: Ints) -> Bools:
    """Return which groups `a` and `b` do, given the group and tile of all their rows."""
    stride = int(tiles.max(initial=0)) + 1
    held = np.sort(groups * stride + tiles)
    ends = np.array([a, b])
    starts = held.searchsorted(ends * stride)
    sizes = held.searchsorted((ends + 1) * stride) - starts
    # Look for the smaller group's tiles in the larger.
    smaller, pair = sizes.argmin(axis=0), np.arange(len(a))
    starts, sizes = starts[smaller, pair], sizes[smaller, pair]
    shift = (ends[1 - smaller, pair] - ends[smaller, pair]) * stride
    wanted = held.take(expand(starts, sizes)) + shift.repeat(sizes)
    shared = np.zeros(len(a), dtype=bool)
    shared[pair.repeat(sizes)[held.take(held.searchsorted(wanted), mode="clip") == wanted]] = True
    return shared
