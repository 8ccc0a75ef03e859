"""Cut a large scene into overlapping windows, and merge what a detector finds in them.

The rows are moved into the scene and compared in pairs. Two tiles can only agree on what both saw,
so a pair is compared within both their windows. Pairs are then united greedily, as in Kruskal's
algorithm, into groups that hold at most one row of each tile.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks, _core, _geometry
from geomkit._arrays import Array, Bools, Floats, Ints, ignoring_underflow, owners_of, run_starts
from geomkit._core import Divisor, Groups, Shapes
from geomkit._detections import fields, reshaping
from geomkit._geometry import BOXES, MASKS, DetectionsLike, most_precise, present
from geomkit._rings import shared_boxes
from geomkit.compact import CompactMask
from geomkit.detections import Detections

__all__ = ["merge_tiles", "tile_windows"]

# A row this many pixels from its tile's edge counts as cut.
MARGIN = 3
# 512 MiB of windows.
_MOST_WINDOWS = 2**24
# So many pairs are clipped at once. It affects speed and memory, never a result.
_CLIPPED_AT_ONCE = 4096
_FAR = np.array([-np.inf, -np.inf, np.inf, np.inf])  # a window that holds everything


def tile_windows(
    resolution_wh: tuple[int, int], tile_wh: tuple[int, int], overlap_wh: tuple[int, int]
) -> Ints:
    """Return windows that cover a scene, row by row.

    The last of each row and column is moved back to end with the scene, so all have one size. A
    tile that is larger than the scene shrinks to fit.

    Args:
        resolution_wh: `(width, height)` of the scene, in whole pixels.
        tile_wh: `(width, height)` of a tile.
        overlap_wh: How many columns and rows neighbours share, at least.

    Returns:
        `(T, 4)` int64 rows of `(x1, y1, x2, y2)`; a tile is `image[y1:y2, x1:x2]`.

    Raises:
        ValueError: For a negative or fractional size, an overlap that is not less than the tile,
            or more than 2**24 windows.

    Examples:
        >>> tile_windows((250, 80), (100, 100), (20, 20)).tolist()
        [[0, 0, 100, 80], [80, 0, 180, 80], [150, 0, 250, 80]]
    """
    scene = _size(resolution_wh, "resolution_wh")
    tile, overlap = _size(tile_wh, "tile_wh"), _size(overlap_wh, "overlap_wh")
    if (overlap >= tile).any():
        raise ValueError(
            f"`overlap_wh` is {overlap.tolist()} and `tile_wh` is {tile.tolist()}. "
            "Pass tiles that are larger than their overlap."
        )
    step, tile = tile - overlap, np.minimum(tile, scene)
    across, down = ((1 - (tile - scene) // step) * scene.all()).tolist()
    if across * down > _MOST_WINDOWS:
        raise ValueError(
            f"`tile_wh` and `overlap_wh` would make {across:,} x {down:,} windows; the limit is "
            f"{_MOST_WINDOWS:,}. Pass larger tiles, or less overlap."
        )
    low = np.minimum(
        np.indices((down, across), np.int64).reshape(2, -1).T[:, ::-1] * step, scene - tile
    )
    return np.ascontiguousarray(np.hstack([low, low + tile]))


def merge_tiles(
    detections: Iterable[DetectionsLike],
    windows: ArrayLike,
    *,
    threshold: float = 0.5,
    class_agnostic: bool = False,
    margin: float = MARGIN,
) -> Detections:
    """Return a scene's detections, one row for each object, from those of its tiles.

    Rows of two tiles are compared by the IoU of their most precise geometry, within the part of
    the scene that both tiles show. Pairs are accepted best first, and a group holds at most one
    row of each tile. So suppress duplicates within each tile first.

    A group gives its best row that no tile's edge has cut, unchanged. If all are cut, they are
    joined: boxes into their envelope, corners into the smallest rectangle around them, and masks
    and polygons into their union. The score and the other fields are then the best member's. Of a
    rotated piece that is turned against the others, only the sides must be reached.

    Args:
        detections: T `Detections`, each in its own tile's coordinates. Any may be empty.
        windows: `(T, 4)`, each tile's `(x1, y1, x2, y2)` in the scene, which is their envelope.
            With masks they are whole pixels from 0 on, and each has its masks' size.
        threshold: From 0 to 1. A pair is accepted at this IoU or more, and above 0. If either
            row is cut, this IoS is enough, provided that they share `threshold / 2` of that row.
        class_agnostic: Whether rows of different classes interact.
        margin: A row is cut if it comes this close to an edge of its window that is not an edge
            of the scene. It is also cut if another row of its group reaches past that edge.

    Returns:
        A new object in the scene's coordinates, with its rows in input order. Masks are compact,
        on a canvas from `(0, 0)` to the scene's far corner. Tiles of a subclass give that subclass.

    Raises:
        ValueError: For windows that do not suit the tiles, a row that lies wholly outside its
            tile, an argument out of range, a needed field that is missing or not finite, or tiles
            that `Detections.merge` would refuse.
        TypeError: For an item that is not a `Detections`.

    Examples:
        Each tile sees a part of one long object:

        >>> left = Detections.from_arrays([[30, 10, 100, 20]], confidence=[0.8], class_id=[0])
        >>> right = Detections.from_arrays([[0, 10, 70, 20]], confidence=[0.9], class_id=[0])
        >>> scene = merge_tiles([left, right], [[0, 0, 100, 50], [80, 0, 180, 50]])
        >>> scene.xyxy.tolist(), scene.confidence.tolist()
        ([[30, 10, 150, 20]], [0.9])
    """
    parts = _check_tiles(detections)
    given = _check_windows(windows, len(parts))
    threshold = _geometry.threshold(threshold, "threshold")
    class_agnostic = _checks.flag(class_agnostic, "class_agnostic")
    margin = _checks.number(margin, "margin", 0, _checks.MAX_COORDINATE)
    kind = fields.subclass_among(parts, Detections)
    if not parts:
        return kind.empty()
    for place, part in enumerate(parts):
        if len(part.xyxy):
            fields.confidence(part, f"detections[{place}]")
            if not class_agnostic:
                fields.classes(part, f"detections[{place}]")
    rows, tile = pooled(parts, given)
    return kind(**merged(Detections(**rows), tile, given, threshold, class_agnostic, margin))


@ignoring_underflow
def merged(
    scene: Detections,
    tile: Ints,
    windows: Array,
    threshold: float,
    class_agnostic: bool,
    margin: float,
) -> fields.Fields:
    """Return `merge_tiles` of `pooled` rows, for checked arguments."""
    if scene.is_empty():
        return fields.as_dict(scene)
    geometry, frames = most_precise(scene), windows.astype(np.float64)
    values = geometry.read(scene, "detections")
    shapes, scores = geometry.prepare(values), fields.confidence(scene, "detections")
    key = None if class_agnostic else _geometry.class_key(fields.classes(scene, "detections"))
    _refuse_strays(BOXES.prepare(scene.xyxy) if geometry is MASKS else shapes, frames, tile)

    # The scene's own edges cut nothing, so they are moved out of reach.
    inner = np.where(frames == [*frames.min(axis=0)[:2], *frames.max(axis=0)[2:]], _FAR, frames)
    clear = np.nextafter(inner - margin * np.sign(_FAR), -_FAR)
    is_cut = ~_holds(clear[tile], shapes.xyxy)
    rows = _Rows(shapes, lambda i, seen: geometry.clip(values[i], seen), tile, key, is_cut)
    group = _grouped(*_agreeing(rows, frames, threshold), tile)
    groups = _ranked(group, scores, is_cut)
    reach = groups.envelopes(shapes.xyxy).repeat(groups.sizes, axis=0)
    is_cut[groups.members] |= ~_holds(inner[tile[groups.members]], reach)

    groups = _ranked(group, scores, is_cut)
    groups = groups.take(groups.leaders.argsort())
    is_joined = (groups.sizes > 1) & is_cut[groups.leaders]
    return reshaping.one_row_a_group(scene, groups, is_joined, lambda of, *own: of.join(*own))


# Checking


def _size(value: object, name: str) -> Ints:
    """Return `(width, height)` in whole pixels."""
    sides = _checks.pair(value, name, "(width, height)")
    if not all(0 <= side <= 2**53 and not side % 1 for side in sides.tolist()):
        raise ValueError(f"`{name}` is {sides.tolist()}. Pass whole pixels, from 0 to 2**53.")
    return sides.astype(np.int64)


def _check_windows(value: object, count: int) -> Array:
    """Return `windows`, of which there must be one for each of `count` tiles."""
    windows = BOXES.check(value, "windows")
    _checks.same_length(count, "detections", len(windows), "windows")
    problem = "has no area. Pass (x1, y1, x2, y2), not (x, y, width, height)."
    _checks.require(windows[:, :2] < windows[:, 2:], windows, "windows", problem)
    return windows


def _check_tiles(value: object) -> list[DetectionsLike]:
    """Return the items of `detections`."""
    if hasattr(value, "xyxy"):
        raise TypeError("`detections` is one `Detections`. Pass a list, with one for each tile.")
    parts = _checks.sequence(value, "detections", "`Detections`, one for each tile")
    for place, tile in enumerate(parts):
        fields.check_detections(tile, f"detections[{place}]")
    return parts


def _refuse_strays(shapes: Shapes, windows: Floats, tile: Ints) -> None:
    seen = shared_boxes(shapes.xyxy, windows[tile])
    is_outside = (seen[:, 0] > seen[:, 2]) | (seen[:, 1] > seen[:, 3])
    if len(strays := (is_outside & (shapes.area > 0)).nonzero()[0]):
        place = tile[strays[0]]
        raise ValueError(
            f"`detections[{place}]` row {strays[0] - tile.searchsorted(place)} lies wholly outside "
            f"its tile ({len(strays):,} such rows in all). Pass each tile's own coordinates, since "
            "`merge_tiles` moves them into the scene, and drop rows that lie in a tile's padding."
        )


# Moving the rows into the scene


def pooled(tiles: Sequence[DetectionsLike], windows: Array) -> tuple[fields.Fields, Ints]:
    """Return the rows of one tile or more in the scene, with compact masks, and each row's tile."""
    tile = owners_of([len(each.xyxy) for each in tiles])
    parts = {place: each for place, each in enumerate(tiles) if len(each.xyxy)}
    if not parts:  # the tile that shows the most kinds of geometry stands for all
        parts = dict([max(enumerate(tiles), key=lambda item: len(present(item[1])))])
    if masked := [place for place, part in parts.items() if part.mask is not None]:
        canvas = _canvas(windows)
        for place in masked:
            masks = _placed_masks(parts[place], f"detections[{place}]", windows[place], canvas)
            parts[place] = fields.snapshot(parts[place], mask=masks)

    joined = fields.concatenate(parts, "detections")
    rest = SimpleNamespace(**dict.fromkeys(fields.ARRAY_FIELDS) | joined | {"mask": None})
    try:
        moved = reshaping.translated(rest, windows[tile, :2], None)
    except (TypeError, ValueError):
        for place, part in parts.items():  # the fault is named by its own tile and row
            try:
                reshaping.translated(fields.snapshot(part, mask=None), windows[place, :2], None)
            except (TypeError, ValueError) as error:
                raise type(error)(f"In `detections[{place}]`, {error}") from None
        raise
    return moved | {"mask": joined.get("mask")}, tile


def _canvas(windows: Array) -> tuple[int, int]:
    fits = (windows >= 0) & (windows <= _checks.MAX_SIDE) & (windows % 1 == 0)
    problem = f"does not suit masks. Pass whole pixels, from 0 to {_checks.MAX_SIDE:,}."
    _checks.require(fits, windows, "windows", problem)
    return int(windows[:, 2].max()), int(windows[:, 3].max())


def _placed_masks(
    tile: DetectionsLike, name: str, window: Array, canvas: tuple[int, int]
) -> CompactMask:
    masks, (x1, y1, x2, y2) = CompactMask._read(tile.mask, f"{name}.mask"), map(int, window)
    if len(masks) and masks.image_shape != (y2 - y1, x2 - x1):
        raise ValueError(
            f"`{name}.mask` has the height and width {masks.image_shape}, but its window has "
            f"{(y2 - y1, x2 - x1)}. Undo any resizing or padding first, with `transform`."
        )
    return masks.with_offset(x1, y1, canvas[::-1])


# Finding the rows of one object


def _holds(windows: Floats, xyxy: Floats) -> Bools:
    """Return which boxes lie wholly in their window."""
    (left, top, right, bottom), (x1, y1, x2, y2) = windows.T, xyxy.T
    return np.asarray((left <= x1) & (top <= y1) & (x2 <= right) & (y2 <= bottom))


class _Rows(NamedTuple):
    """The rows of all tiles, in the scene."""

    shapes: Shapes
    clip: Callable[[Ints, Floats], Shapes]  # (rows, a window for each) to what lies within
    tile: Ints
    key: Ints | None
    is_cut: Bools


def _agreeing(rows: _Rows, windows: Floats, threshold: float) -> tuple[Ints, Ints]:
    """Return the pairs that agree within both their windows, by falling IoU there."""
    shapes, clip, tile, key, is_cut = rows
    i, j = pairs = _candidates(shapes, tile, windows, key)
    seen, overlaps = shared_boxes(windows[tile[i]], windows[tile[j]]), np.empty(len(i))
    is_plain = _holds(seen, shapes.xyxy[i]) & _holds(seen, shapes.xyxy[j])
    plain = pairs[:, is_plain]
    overlaps[is_plain] = _agreement(shapes, plain, is_cut[plain], threshold)
    rest = (~is_plain).nonzero()[0]
    for start in range(0, len(rest), _CLIPPED_AT_ONCE):
        batch = rest[start : start + _CLIPPED_AT_ONCE]
        some = pairs[:, batch]
        clipped = clip(some.ravel(), np.tile(seen[batch], (2, 1)))
        places = np.arange(some.size, dtype=np.int64).reshape(some.shape)
        overlaps[batch] = _agreement(clipped, places, is_cut[some], threshold)
    order = _core.best_first(overlaps)[: np.count_nonzero(overlaps)]
    return i[order], j[order]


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


def _candidates(shapes: Shapes, tile: Ints, windows: Floats, key: Ints | None) -> Ints:
    """Return the sorted `(2, P)` pairs of different tiles whose envelopes meet in both windows.

    The rows of one tile are never compared, so a crowded tile costs no more than its rows.
    """
    # A view is a row's envelope, as far as its own tile and one other both saw it.
    visible = shared_boxes(shapes.xyxy, windows[tile])
    parts = [(tile[:0], tile[:0])]
    for rows, others in _core.meeting(visible, windows):
        foreign = tile[rows] != others
        parts.append((rows[foreign], others[foreign]))
    rows, others = map(np.concatenate, zip(*parts, strict=True))
    views = shared_boxes(visible[rows], windows[others])

    own = tile[rows]
    border = _numbered(np.minimum(own, others) * len(windows) + np.maximum(own, others))
    if key is not None:
        border = _numbered(border << 31 | key[rows])
    first, second = (own < others).nonzero()[0], (own > others).nonzero()[0]
    a, b = (BOXES.prepare(views[side]) for side in (first, second))
    i, j, _ = _core.pairs(a, b, Divisor.UNION, 0.0, border[first], border[second])
    i, j = rows[first[i]], rows[second[j]]
    return np.array([i, j])[:, (i * len(tile) + j).argsort()]


def _numbered(values: Ints) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def _grouped(i: Ints, j: Ints, tile: Ints) -> Ints:
    """Return a row of each row's group.

    In the given order, each pair unites its two groups, unless both hold a row of one tile.
    """
    group, tiles = list(range(len(tile))), tile.tolist()
    members: dict[int, dict[int, int]] = {}  # of each group of several rows, by their tiles
    for a, b in zip(i.tolist(), j.tolist(), strict=True):
        a, b = group[a], group[b]
        if a != b:
            larger, smaller = members.get(a) or {tiles[a]: a}, members.get(b) or {tiles[b]: b}
            if len(larger) < len(smaller):
                a, larger, smaller = b, smaller, larger
            if larger.keys().isdisjoint(smaller):
                larger.update(smaller)
                members[a] = larger
                for row in smaller.values():
                    group[row] = a
    return np.array(group, np.int64)


def _ranked(group: Ints, scores: Array, is_cut: Bools) -> Groups:
    """Return the groups, each with its whole rows first and then by falling score."""
    members = _core.best_first(scores, 2 * group + is_cut)
    return Groups(members, run_starts(group[members]))
