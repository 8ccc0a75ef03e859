"""Cut a large scene into overlapping windows, and merge what a detector finds in them."""

from __future__ import annotations

import warnings
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks, _core, _geometry
from geomkit._arrays import Array, Floats, Ints, owners_of, run_starts
from geomkit._core import Groups, Shapes
from geomkit._detections import fields, merge, tiles
from geomkit._geometry import BOXES, DetectionsLike, most_precise
from geomkit._polygons.edges import shared_boxes
from geomkit.detections import Detections

__all__ = ["merge_tiles", "tile_windows"]

# 512 MiB of windows.
_MOST_WINDOWS = 2**24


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
    margin: float = 3,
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
        detections: T `Detections`, each in its own tile's coordinates. Any may be empty. A row
            that lies wholly outside its tile gives a warning.
        windows: `(T, 4)`, each tile's `(x1, y1, x2, y2)` in the scene, which is their envelope.
            With masks they are whole pixels from 0 on, and each has its masks' size.
        threshold: From 0 to 1. A pair is accepted at this IoU or more, and above 0. If either
            row is cut, this IoS is enough, provided that they share `threshold / 2` of that row.
        class_agnostic: Whether rows of different classes interact.
        margin: A row is cut if it comes this close to an edge of its window, or passes it,
            unless that is an edge of the scene.

    Returns:
        A new object in the scene's coordinates, with its rows in input order. Masks are compact,
        on a canvas from `(0, 0)` to the scene's far corner.

    Raises:
        ValueError: For windows that do not suit the tiles, an argument out of range, a needed
            field that is missing or not finite, or tiles that `Detections.merge` would refuse.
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
    if not parts:
        return Detections.empty()
    scene = Detections(**tiles.in_scene(parts, given, class_agnostic))
    if scene.is_empty():
        return scene

    geometry, frames = most_precise(scene), given.astype(np.float64)
    values = geometry.read(scene, "detections")
    shapes, scores = geometry.prepare(values), fields.confidence(scene, "detections")
    key = None if class_agnostic else _geometry.class_key(fields.classes(scene, "detections"))
    tile = owners_of([len(each.xyxy) for each in parts])
    _warn_of_strays(shapes, frames, tile)
    is_cut = tiles.are_cut(shapes.xyxy, tile, frames, margin)
    rows = tiles.Rows(shapes, lambda i, seen: geometry.clip(values[i], seen), tile, key, is_cut)
    group = tiles.grouped(*tiles.agreeing(rows, frames, threshold), tile)
    ranked = _core.best_first(scores, 2 * group + is_cut)  # whole rows lead their group
    groups = Groups(ranked, run_starts(group.take(ranked)))
    groups = groups.take(groups.leaders.argsort())
    result = fields.select(scene, groups.leaders)
    if (joined := (groups.sizes > 1) & is_cut.take(groups.leaders)).any():
        pieces = groups.take(joined.nonzero()[0])
        merge.replace_shapes(result, joined, scene, lambda kind, own: kind.join(own, pieces))
    return Detections(**result)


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


def _warn_of_strays(shapes: Shapes, windows: Floats, tile: Ints) -> None:
    seen = shared_boxes(shapes.xyxy, windows.take(tile, axis=0))
    is_outside = (seen[:, 0] > seen[:, 2]) | (seen[:, 1] > seen[:, 3])
    if len(strays := (is_outside & (shapes.area > 0)).nonzero()[0]):
        place = tile[strays[0]]
        warnings.warn(
            f"`detections[{place}]` row {strays[0] - tile.searchsorted(place)} lies wholly outside "
            f"its tile ({len(strays):,} such rows in all). Pass each tile's own coordinates, since "
            "`merge_tiles` moves them into the scene.",
            stacklevel=3,
        )
