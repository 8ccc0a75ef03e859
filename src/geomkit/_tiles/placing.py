"""Check the detections of each tile, and move them all into the scene."""

from __future__ import annotations

from types import SimpleNamespace

from geomkit import _checks
from geomkit._arrays import Array
from geomkit._detections import derived, fields, inputs
from geomkit._detections.fields import DetectionsLike, Fields
from geomkit._detections.geometry import present
from geomkit.compact import as_compact


def check_tiles(value: object) -> list[DetectionsLike]:
    """Return the items of `detections`."""
    if hasattr(value, "xyxy"):
        raise TypeError("`detections` is one `Detections`. Pass a list, with one for each tile.")
    tiles = _checks.sequence(value, "detections", "`Detections`, one for each tile")
    for place, tile in enumerate(tiles):
        fields.check_detections(tile, f"detections[{place}]")
    return tiles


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
            inputs.confidence(tile, name)
            if not class_agnostic:
                inputs.classes(tile, name)
        if tile.mask is not None:
            tile = _with_compact_masks(tile, name, windows[place])
        try:
            own = derived.translated_fields(tile, windows[place, :2], canvas)
        except (TypeError, ValueError) as error:
            raise type(error)(f"In `{name}`, {error}") from None
        moved[place] = SimpleNamespace(**{"mask": None} | own)
    return fields.concatenate(moved, "detections")


def _canvas(windows: Array) -> tuple[int, int]:
    fits = (windows >= 0) & (windows <= _checks.MAX_SIDE) & (windows % 1 == 0)
    problem = f"does not suit masks. Pass whole pixels, from 0 to {_checks.MAX_SIDE:,}."
    _checks.require(fits, windows, "windows", problem)
    return int(windows[:, 2].max()), int(windows[:, 3].max())


def _with_compact_masks(tile: DetectionsLike, name: str, window: Array) -> DetectionsLike:
    masks, (x1, y1, x2, y2) = as_compact(tile.mask, f"{name}.mask"), map(int, window)
    if len(masks) and masks.image_shape != (y2 - y1, x2 - x1):
        raise ValueError(
            f"`{name}.mask` has the height and width {masks.image_shape}, but its window has "
            f"{(y2 - y1, x2 - x1)}. Undo any resizing or padding first, with `transform`."
        )
    return fields.snapshot(tile, mask=masks)
