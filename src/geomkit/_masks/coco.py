"""Lists of COCO's `{"size", "counts"}` dicts, to and from masks on one canvas."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np

from geomkit import _checks
from geomkit._masks import counts, runs, spans
from geomkit._masks.runs import Runs


def read(rles: object, image_shape: object, resize: bool) -> Runs:
    """Return the masks of unchecked dicts. With no `image_shape`, the first gives the canvas."""
    items = enumerate(_checks.sequence(rles, "rles", "COCO's dicts; for one, `[rle]`"))
    unpacked = [_unpack(item, f"rles[{place}]") for place, item in items]
    if image_shape is None and not unpacked:
        raise TypeError("`image_shape` is missing, and `rles` is empty. Pass (height, width).")
    canvas = _checks.image_shape(
        unpacked[0][1:] if image_shape is None else image_shape, "image_shape"
    )

    def read_alike(places: list[int], size: tuple[int, int]) -> Runs:
        name = f'rles[{places[0]}]["size"]'
        if size != canvas and not resize:
            raise ValueError(
                f"`{name}` is {list(size)}, but the canvas is {canvas}. Both are height first. "
                "To scale the mask, pass `resize=True`."
            )
        pixels = np.full(len(places), size[0] * size[1])
        own = counts.read([unpacked[k][0] for k in places], pixels, lambda k: f"rles[{places[k]}]")
        masks = Runs(*own, *_checks.image_shape(size, name))
        return masks if size == canvas else runs.resized(masks, *runs.samples(masks, *canvas, name))

    alike = groupby(range(len(unpacked)), lambda place: unpacked[place][1:])
    parts = [read_alike(list(places), size)[:2] for size, places in alike]
    return Runs(*spans.concatenate(parts), *canvas)


def _unpack(rle: object, name: str) -> tuple[Any, int, int]:
    if not isinstance(rle, Mapping):
        raise TypeError(
            f'`{name}` is of type {type(rle).__name__}. Pass a dict with "size" and "counts". '
            "For polygons, use `from_polygons`."
        )
    return counts.unpack(rle, name)


def write(masks: Runs, compressed: bool) -> list[dict[str, Any]]:
    """Return one dict for each mask."""
    height, width = masks.height, masks.width
    if height * width > _checks.MAX_CELLS:
        raise ValueError(
            f"`image_shape` is {(height, width)}, but COCO's counts hold at most "
            f"{_checks.MAX_CELLS:,} pixels. Cut out a part with `with_offset` first."
        )
    lengths = (counts.from_spans(own, height * width) for own in runs.each(masks))
    return [
        {"size": [height, width], "counts": counts.compress(own) if compressed else own.tolist()}
        for own in lengths
    ]
