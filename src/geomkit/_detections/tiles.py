"""Merge the detections of overlapping tiles into those of their scene.

The rows are moved into the scene and compared in pairs. Two tiles can only agree on what both saw,
so a pair is compared within both their windows. Pairs are then united greedily, as in Kruskal's
algorithm, into groups that hold at most one row of each tile.
"""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import Array, Bools, Floats, Ints, columns, expand, ignoring_underflow
from geomkit._core import Divisor, Shapes
from geomkit._detections import fields, merge, transform
from geomkit._detections.fields import Fields
from geomkit._geometry import BOXES, DetectionsLike, present
from geomkit._polygons.edges import shared_boxes
from geomkit.compact import CompactMask

# So many pairs are clipped at once. It affects speed and memory, never a result.
_CLIPPED_AT_ONCE = 4096
# Chains and piles of equal rows settle one pair a round. Rounds end once one leaves this share.
_STALLED = 0.9


def in_scene(tiles: list[DetectionsLike], windows: Array, class_agnostic: bool) -> Fields:
    """Return the rows of one tile or more, in the scene's coordinates, with compact masks."""
    filled = [place for place, tile in enumerate(tiles) if len(tile.xyxy)]
    # With no objects, the tile that shows the most kinds of geometry stands for all.
    places = filled or [max(range(len(tiles)), key=lambda place: len(present(tiles[place])))]
    has_masks = any(tiles[place].mask is not None for place in places)
    canvas = _canvas(windows) if has_masks else None
    moved = {}
    for place in places:
        tile, name = tiles[place], f"detections[{place}]"
        if filled:
            fields.confidence(tile, name)
            if not class_agnostic:
                fields.classes(tile, name)
        if tile.mask is not None:
            tile = _with_compact_masks(tile, name, windows[place])
        try:
            own = transform.translated_fields(tile, windows[place, :2], canvas)
        except (TypeError, ValueError) as error:
            raise type(error)(f"In `{name}`, {error}") from None
        moved[place] = SimpleNamespace(**{"mask": None} | own)
    return merge.concatenate(moved, "detections")


def _canvas(windows: Array) -> tuple[int, int]:
    fits = (windows >= 0) & (windows <= _checks.MAX_SIDE) & (windows % 1 == 0)
    problem = f"does not suit masks. Pass whole pixels, from 0 to {_checks.MAX_SIDE:,}."
    _checks.require(fits, windows, "windows", problem)
    return int(windows[:, 2].max()), int(windows[:, 3].max())


def _with_compact_masks(tile: DetectionsLike, name: str, window: Array) -> DetectionsLike:
    masks, (x1, y1, x2, y2) = CompactMask._read(tile.mask, f"{name}.mask"), map(int, window)
    if len(masks) and masks.image_shape != (y2 - y1, x2 - x1):
        raise ValueError(
            f"`{name}.mask` has the height and width {masks.image_shape}, but its window has "
            f"{(y2 - y1, x2 - x1)}. Undo any resizing or padding first, with `transform`."
        )
    return fields.snapshot(tile, mask=masks)


@ignoring_underflow
def are_cut(xyxy: Floats, tile: Ints, windows: Floats, margin: float) -> Bools:
    """Return which rows come within `margin` of a border of their tile that is inside the scene."""
    low, high = windows[:, :2], windows[:, 2:]
    low = np.where(low == low.min(axis=0), -np.inf, np.nextafter(low + margin, np.inf))
    high = np.where(high == high.max(axis=0), np.inf, np.nextafter(high - margin, -np.inf))
    return ~_holds(np.hstack([low, high]).take(tile, axis=0), xyxy)


def _holds(windows: Floats, xyxy: Floats) -> Bools:
    """Return which boxes lie wholly in their window."""
    (left, top, right, bottom), (x1, y1, x2, y2) = columns(windows), columns(xyxy)
    return np.asarray((left <= x1) & (top <= y1) & (x2 <= right) & (y2 <= bottom))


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
    is_plain = _holds(seen, shapes.xyxy[i]) & _holds(seen, shapes.xyxy[j])
    plain = pairs[:, is_plain]
    overlaps[is_plain] = _agreement(shapes, plain, is_cut.take(plain), threshold)
    rest = (~is_plain).nonzero()[0]
    for start in range(0, len(rest), _CLIPPED_AT_ONCE):
        batch = rest[start : start + _CLIPPED_AT_ONCE]
        some = pairs[:, batch]
        clipped = clip(some.ravel(), np.tile(seen[batch], (2, 1)))
        places = np.arange(some.size, dtype=np.int64).reshape(some.shape)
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
    parts = [(tile[:0], tile[:0])]
    for rows, others in _core.meeting(visible, windows):
        foreign = tile.take(rows) != others
        parts.append((rows[foreign], others[foreign]))
    rows, others = map(np.concatenate, zip(*parts, strict=True))
    views = shared_boxes(visible.take(rows, axis=0), windows.take(others, axis=0))

    own = tile.take(rows)
    border = _numbered(np.minimum(own, others) * len(windows) + np.maximum(own, others))
    if key is not None:
        border = _numbered(border << 31 | key.take(rows))
    first, second = (own < others).nonzero()[0], (own > others).nonzero()[0]
    a, b = (BOXES.prepare(views.take(side, axis=0)) for side in (first, second))
    i, j, _ = _core.pairs(a, b, Divisor.UNION, 0.0, border.take(first), border.take(second))
    i, j = rows.take(first.take(i)), rows.take(second.take(j))
    return i, j, shared_boxes(*(windows.take(tile.take(end), axis=0) for end in (i, j)))


def _numbered(values: Ints) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def grouped(i: Ints, j: Ints, tile: Ints) -> Ints:
    """Return a row of each row's group.

    In the given order, each pair unites its two groups, unless both hold a row of one tile.
    """
    group, rows = np.arange(len(tile), dtype=np.int64), np.arange(len(tile))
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
    sought = held.take(expand(starts, sizes)) + shift.repeat(sizes)
    shared = np.zeros(len(a), dtype=bool)
    shared[pair.repeat(sizes)[held.take(held.searchsorted(sought), mode="clip") == sought]] = True
    return shared
