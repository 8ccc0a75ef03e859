"""COCO's run-length encoding (RLE): read and write its counts, and its `{"size", "counts"}` dicts.

The counts are the lengths of the runs down a mask's columns, background first.
They come from files, so all that reads them checks them. `name_of(k)` is what an error calls
mask k, and `sizes` holds each mask's number of pixels, at most `_checks.MAX_CELLS`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import Ints, batches, lengths_of, offsets_of
from geomkit._core.spans import concatenate, counts_of
from geomkit._masks import runs
from geomkit._masks.runs import Runs


def unpack(rle: Mapping[Any, Any], name: str) -> tuple[Any, int, int]:
    """Return the unchecked counts, the height and the width in COCO's `{"size", "counts"}`."""
    if "size" not in rle or "counts" not in rle:
        raise ValueError(f'`{name}` lacks "size" or "counts". Pass a COCO segmentation with both.')
    size = rle["size"]
    if not (type(size) is list and len(size) == 2 and type(size[0]) is type(size[1]) is int):
        size = _checks.pair(size, f'{name}["size"]', "[height, width]").tolist()
    height, width = size
    is_whole = height >= 0 and width >= 0 and not height % 1 and not width % 1
    if not is_whole or max(height, 1) * max(width, 1) > _checks.MAX_CELLS:
        raise ValueError(
            f'`{name}["size"]` is {size}. Pass [height, width] in whole pixels, with at most '
            f"{_checks.MAX_CELLS:,} in all."
        )
    return rle["counts"], int(height), int(width)


def read(rles: Sequence[Any], sizes: Ints, name_of: Callable[[int], str]) -> tuple[Ints, Ints]:
    """Return the spans and offsets of masks that are each a list of counts or a compressed string.

    Examples:
        >>> spans, offsets = read(["021", [1, 2, 1, 1]], np.array([3, 5]), "rles[{}]".format)
        >>> spans.tolist(), offsets.tolist()
        ([[0, 2], [1, 3], [4, 5]], [0, 1, 3])
    """
    sizes = np.asarray(sizes, dtype=np.int64)
    if (types := set(map(type, rles))) in ({str}, {bytes}):  # pycocotools encodes to bytes
        text = "".join(rles).encode(errors="surrogatepass") if str in types else b"".join(rles)
        return _core.decode(text, offsets_of(lengths_of(rles)), sizes, name_of)
    items = [_bytes_or_ints(rle, name_of(mask)) for mask, rle in enumerate(rles)]

    def read_batch(batch: slice) -> tuple[Ints, Ints]:
        def name_in_batch(mask: int) -> str:
            return name_of(batch.start + mask)

        return _core.to_spans(
            *_all_counts(items[batch], name_in_batch), sizes[batch], name_in_batch
        )

    lengths = lengths_of(items)
    return concatenate([read_batch(batch) for batch in batches(lengths)])


def read_one(rle: Any, size: int, name: str) -> Ints:
    """Return the spans of one list of counts or compressed string. They may touch, or be empty."""
    counts, sizes = _bytes_or_ints(rle, name), np.array([size], np.int64)
    offsets = np.array([0, len(counts)], np.int64)
    if isinstance(counts, bytes):
        return _core.decode(counts, offsets, sizes, lambda _: name)[0]
    if counts.view(np.uint64).max(initial=0) > size or counts.sum() != size:
        _core.to_spans(counts, offsets, sizes, lambda _: name)  # this raises, and says why
    return counts[: len(counts) // 2 * 2].cumsum().reshape(-1, 2)


def write_one(spans: Ints, size: int, compressed: bool) -> str | list[int]:
    """Return the string or the list of counts of one mask's tidy spans."""
    if not compressed:
        counts: list[int] = counts_of(spans, size).tolist()
        return counts
    return _core.encode(spans, np.array([0, len(spans)], np.int64), np.array([size], np.int64))[0]


def _bytes_or_ints(rle: Any, name: str) -> bytes | Ints:
    if isinstance(rle, str | bytes):
        return rle.encode(errors="surrogatepass") if isinstance(rle, str) else rle
    counts = _checks.numbers(rle, name)
    if counts.ndim != 1:
        raise ValueError(f"`{name}` has shape {counts.shape}. Pass a flat list of run lengths.")
    return _checks.whole(_checks.finite(counts, name), name)


def _all_counts(items: list[Any], name_of: Callable[[int], str]) -> tuple[Ints, Ints]:
    """Return the counts and offsets of any mix of bytes and arrays."""
    is_text = [isinstance(item, bytes) for item in items]
    if any(is_text):
        texts = [item if isinstance(item, bytes) else b"" for item in items]
        counts, offsets = _core.decompress(b"".join(texts), offsets_of(lengths_of(texts)), name_of)
        if all(is_text):
            return counts, offsets
        items = [
            counts[offsets[k] : offsets[k + 1]] if is_text[k] else item
            for k, item in enumerate(items)
        ]
    return np.concatenate(items), offsets_of(lengths_of(items))


def read_dicts(rles: object, image_shape: object, resize: bool) -> Runs:
    """Return the masks of unchecked dicts. With no `image_shape`, the first gives the canvas."""
    items = enumerate(_checks.sequence(rles, "rles", "COCO's dicts; for one, `[rle]`"))
    unpacked = [_unpack_dict(item, f"rles[{place}]") for place, item in items]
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
        own = read([unpacked[k][0] for k in places], pixels, lambda k: f"rles[{places[k]}]")
        masks = Runs(*own, *_checks.image_shape(size, name))
        return masks if size == canvas else runs.resized(masks, *runs.samples(masks, *canvas, name))

    alike = groupby(range(len(unpacked)), lambda place: unpacked[place][1:])
    parts = [read_alike(list(places), size)[:2] for size, places in alike]
    return Runs(*concatenate(parts), *canvas)


def _unpack_dict(rle: object, name: str) -> tuple[Any, int, int]:
    if not isinstance(rle, Mapping):
        raise TypeError(
            f'`{name}` is of type {type(rle).__name__}. Pass a dict with "size" and "counts". '
            "For polygons, use `from_polygons`."
        )
    return unpack(rle, name)


def write_dicts(masks: Runs, compressed: bool) -> list[dict[str, Any]]:
    """Return one dict for each mask."""
    height, width = masks.height, masks.width
    if height * width > _checks.MAX_CELLS:
        raise ValueError(
            f"`image_shape` is {(height, width)}, but COCO's counts hold at most "
            f"{_checks.MAX_CELLS:,} pixels. Cut out a part with `with_offset` first."
        )
    written: Sequence[str | list[int]]
    if compressed:
        sizes = np.full(len(masks.offsets) - 1, height * width)
        written = _core.encode(masks.spans, masks.offsets, sizes)
    else:
        written = [write_one(own, height * width, False) for own in runs.each(masks)]
    return [{"size": [height, width], "counts": own} for own in written]
