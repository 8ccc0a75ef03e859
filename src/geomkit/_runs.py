"""Run-length encoded masks: paint them, or select, move, resize and unite them without a pixel.

A *window* is an int64 row of `(left, top, right, bottom)`, whose right and bottom are exclusive.

COCO's *counts* are the lengths of the runs down a mask's columns, background first. They come from
files, so all that reads them checks them. `name_of(k)` is what an error calls mask k, and
`sizes` holds each mask's number of pixels, at most `_checks.MAX_CELLS`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import Array, Bools, Ints, batches, expand, lengths_of, offsets_of, owners_of
from geomkit._core import Groups
from geomkit._core.spans import concatenate, counts_of, moved, union

# One short count can stand for a million columns. At this many pieces, their arrays take 6 GiB.
MAX_PIECES = 2**27


class Runs(NamedTuple):
    """N masks on a canvas, as tidy spans (see `_core/spans.py`). No array is ever changed."""

    spans: Ints
    offsets: Ints
    height: int
    width: int


class Pieces(NamedTuple):
    """Spans that are cut at the foot of each column."""

    x: Ints
    top: Ints
    bottom: Ints
    offsets: Ints

    def each(self, values: Ints) -> Ints:
        """Return one value for each mask as one for each piece."""
        return values.repeat(self.offsets[1:] - self.offsets[:-1])


def is_compact(value: object) -> bool:
    """Return whether `value` is a `CompactMask`: ours, or supervision's."""
    return hasattr(value, "to_coco_rle")


def from_mask(mask: Bools) -> Ints:
    """Return the tidy spans of a checked `(H, W)` mask."""
    return _core.scan(mask, 0, 0, len(mask))


def to_mask(spans: Ints, height: int, width: int) -> Bools:
    """Return the `(height, width)` mask of one mask's rising spans."""
    mask = np.zeros((height, width), dtype=bool)
    _core.paint(mask, spans, 0, 0, height)
    return mask


def prepare(runs: Runs) -> _core.Shapes:
    """Return the masks ready to be measured."""
    return _core.prepare(_core.Kind.RUNS, runs.spans, runs.offsets, runs.height)


def extents(runs: Runs) -> Ints:
    """Return the window around each mask's foreground; zeros for a blank one."""
    return prepare(runs).xyxy.astype(np.int64, order="C")


def each(runs: Runs) -> Iterator[Ints]:
    """Yield the spans of each mask."""
    return (runs.spans[start:stop] for start, stop in pairwise(runs.offsets.tolist()))


def sums(values: Ints, offsets: Ints) -> Ints:
    """Return the sum of each mask's values."""
    totals = offsets_of(values)[offsets]
    return totals[1:] - totals[:-1]


def from_crops(crops: Iterable[Bools], windows: Ints, height: int, width: int) -> Runs:
    """Return the masks of checked crops, which fill these windows of the canvas."""
    rows = zip(crops, windows[:, :2].tolist(), strict=True)
    own = [_core.scan(crop, left, top, height) for crop, (left, top) in rows]
    spans = np.concatenate([np.empty((0, 2), np.int64), *own])
    return Runs(spans, offsets_of(lengths_of(own)), height, width)


def take(spans: Ints, offsets: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """Return the spans and offsets of the masks at `rows`, which may count from the end."""
    starts, stops = offsets[:-1][rows], offsets[1:][rows]
    own = map(spans.__getitem__, map(slice, starts.tolist(), stops.tolist()))
    return np.concatenate([spans[:0], *own]), offsets_of(stops - starts)


def unite(spans: Ints, offsets: Ints, groups: Groups) -> tuple[Ints, Ints]:
    """Return the spans and offsets of the union of each group."""
    bounds = groups.offsets
    counts = sums((offsets[1:] - offsets[:-1])[groups.members], bounds)
    united = []
    for batch in batches(counts + 1):
        members = groups.members[bounds[batch.start] : bounds[batch.stop]]
        owners = owners_of(counts[batch])
        own = take(spans, offsets, members)[0]
        united.append(union(own, owners, batch.stop - batch.start))
    return concatenate(united)


def cut(spans: Ints, offsets: Ints, height: int | Ints) -> Pieces:
    """Return the pieces of spans, for one `height` or one for each span."""
    x = spans[:, 0] // height
    origin = x * height
    top, bottom = spans[:, 0] - origin, spans[:, 1] - origin
    if not (bottom > height).any():
        return Pieces(x, top, bottom, offsets)
    counts = _within_limit((bottom - 1) // height + 1)
    step = expand(np.zeros_like(counts), counts)
    heights = np.broadcast_to(height, len(counts)).repeat(counts)
    passed = step * heights
    top = np.maximum(top.repeat(counts) - passed, 0)
    bottom = np.minimum(bottom.repeat(counts) - passed, heights)
    return Pieces(x.repeat(counts) + step, top, bottom, offsets_of(counts)[offsets])


def _within_limit(counts: Ints) -> Ints:
    check_count(int(counts.sum()), MAX_PIECES)
    return counts


def check_count(total: int, limit: int, about: str = "") -> None:
    """Raise a `ValueError` for more pieces than memory is likely to hold."""
    if total > limit:
        raise ValueError(
            f"The masks have {about}{total:,} runs, counted column by column; the limit is "
            f"{limit:,}. Pass fewer masks a call, or use a smaller image."
        )


def joined(pieces: Pieces, height: int, width: int) -> Runs:
    """Return the masks of rising pieces that lie on the canvas and are not empty."""
    x, top, bottom, offsets = pieces
    spans = np.empty((len(x), 2), dtype=np.int64)
    origin = x * height
    np.add(origin, top, out=spans[:, 0])
    np.add(origin, bottom, out=spans[:, 1])
    is_cut = np.ones(len(spans) + 1, dtype=bool)
    np.not_equal(spans[1:, 0], spans[:-1, 1], out=is_cut[1:-1])
    is_cut[offsets] = True
    if not is_cut.all():
        spans = np.stack([spans[is_cut[:-1], 0], spans[is_cut[1:], 1]], axis=1)
        offsets = offsets_of(is_cut)[offsets]
    return Runs(spans, offsets, height, width)


def placed(spans: Ints, offsets: Ints, windows: Ints, height: int, width: int) -> Runs:
    """Return masks whose spans count within their own windows, which lie on the canvas."""
    left, top, _, bottom = windows.T
    pieces = cut(spans, offsets, (bottom - top).repeat(offsets[1:] - offsets[:-1]))
    dx, dy = pieces.each(left), pieces.each(top)
    pieces = Pieces(pieces.x + dx, pieces.top + dy, pieces.bottom + dy, pieces.offsets)
    return joined(pieces, height, width)


def crop_counts(runs: Runs, windows: Ints) -> list[Array]:
    """Return each mask's int32 counts within its window, which must hold it. `placed` undoes it."""
    left, top, right, bottom = windows.T
    pieces = cut(runs.spans, runs.offsets, runs.height)
    origin = (pieces.x - pieces.each(left)) * pieces.each(bottom - top) - pieces.each(top)
    own = each(joined(pieces._replace(x=origin), 1, 0))
    sizes = ((right - left) * (bottom - top)).tolist()
    return [counts_of(spans, size).astype(np.int32) for spans, size in zip(own, sizes, strict=True)]


def move(runs: Runs, crops: Ints, dx: int, dy: int, height: int, width: int) -> tuple[Runs, Ints]:
    """Return the masks and the windows around them, shifted onto a new canvas that crops both."""
    wanted = crops + np.array([dx, dy] * 2)
    windows = on_canvas(wanted, height, width)
    if windows.tobytes() != wanted.tobytes():
        inside = joined(clipped(shifted(runs, dx, dy), windows), height, width)
        return inside, at_least_a_pixel(windows, height, width)
    if max((crops[:, 3] - crops[:, 1]).tolist(), default=0) >= min(runs.height, height):
        return joined(shifted(runs, dx, dy), height, width), windows  # spans may part, or join
    spans = moved(runs.spans, dx, dy, runs.height, height)
    return Runs(spans, runs.offsets, height, width), windows


def shifted(runs: Runs, dx: int, dy: int) -> Pieces:
    """Return the masks' pieces, moved."""
    x, top, bottom, offsets = cut(runs.spans, runs.offsets, runs.height)
    return Pieces(x + dx, top + dy, bottom + dy, offsets)


def clipped(pieces: Pieces, windows: Ints) -> Pieces:
    """Return what lies within each mask's window."""
    left, top, right, bottom = map(pieces.each, windows.T)
    top, bottom = np.maximum(pieces.top, top), np.minimum(pieces.bottom, bottom)
    kept = ((top < bottom) & (pieces.x >= left) & (pieces.x < right)).nonzero()[0]
    return Pieces(pieces.x[kept], top[kept], bottom[kept], kept.searchsorted(pieces.offsets))


def samples(runs: Runs, height: int, width: int, name: str) -> tuple[Ints, Ints]:
    """Return where the old columns and rows begin on a canvas of this size."""
    if not (runs.height and runs.width and height and width):
        raise ValueError(
            f"`{name}` asks to resize {(runs.height, runs.width)} to {(height, width)}. "
            "Both need at least one pixel."
        )
    return _first_samples(runs.width, width), _first_samples(runs.height, height)


def _first_samples(old: int, new: int) -> Ints:
    """Return, for 0 to `old`, the first new pixel that samples that one or a later one.

    The arithmetic is that of OpenCV's `INTER_NEAREST`, whose rounding decides some pixels.
    """
    sources = (np.arange(new) * (1 / (new / old))).astype(np.int64)
    return offsets_of(np.bincount(np.minimum(sources, old - 1), minlength=old))


def resized(runs: Runs, across: Ints, down: Ints) -> Runs:
    """Return the masks on a new canvas, given its `samples`."""
    height, width = int(down[-1]), int(across[-1])
    x, top, bottom, offsets = cut(runs.spans, runs.offsets, runs.height)
    top, bottom, first = down[top], down[bottom], across[x]
    copies = _within_limit((across[x + 1] - first) * (top < bottom))
    origin = expand(first, copies) * height
    spans = np.stack([origin + top.repeat(copies), origin + bottom.repeat(copies)], axis=1)
    rows = np.arange(len(offsets) - 1)
    return Runs(*unite(spans, offsets_of(copies)[offsets], Groups(rows, rows)), height, width)


def centroids(runs: Runs) -> Ints:
    """Return the pixel that holds each mask's centre of mass; zeros for a blank one."""
    x, top, bottom, offsets = cut(runs.spans, runs.offsets, runs.height)
    length = bottom - top
    doubled = [sums(length * centre, offsets) for centre in (2 * x + 1, top + bottom)]
    return np.stack(doubled, axis=1) // np.maximum(2 * sums(length, offsets), 1)[:, None]


def on_canvas(windows: Ints, height: int, width: int) -> Ints:
    """Return the windows clipped, which may leave them empty."""
    clipped: Ints = np.minimum(np.maximum(windows, 0), np.array([width, height] * 2))
    return clipped


def at_least_a_pixel(windows: Ints, height: int, width: int) -> Ints:
    """Return the windows, with each empty one replaced by the pixel nearest to its corner."""
    has_length = windows[:, :2] < windows[:, 2:]
    if has_length.all():
        return windows
    corners = np.minimum(windows[:, :2], [max(width - 1, 0), max(height - 1, 0)])
    return np.where(
        has_length[:, :1] & has_length[:, 1:], windows, np.hstack([corners, corners + 1])
    )


def is_tidy(masks: Runs) -> bool:
    """Return whether masks from a pickle keep all the rules of `Runs`."""
    spans, offsets, height, width = masks
    if offsets[0] != 0 or offsets[-1] != len(spans) or (offsets[1:] < offsets[:-1]).any():
        return False
    edges = spans.ravel()
    rises = np.ones(len(edges) + 1, dtype=bool)
    rises[1:-1] = edges[1:] > edges[:-1]
    rises[2 * offsets] = True
    return bool(rises.all() and ((edges >= 0) & (edges <= height * width)).all())


def are_crops(windows: Ints, masks: Runs) -> bool:
    """Return whether each window is on the canvas and around its mask."""
    tight = extents(masks)
    if len(windows) != len(tight):
        return False
    low, high = windows[:, :2], windows[:, 2:]
    on_canvas = (low >= 0) & (low < high) & (high <= np.maximum([masks.width, masks.height], 1))
    around = (low <= tight[:, :2]) & (high >= tight[:, 2:]) | (tight[:, 2:] == 0)
    return bool((on_canvas & around).all())


# COCO's counts


def unpack_dict(rle: Mapping[Any, Any], name: str) -> tuple[Any, int, int]:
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


def read_counts(
    rles: Sequence[Any], sizes: Ints, name_of: Callable[[int], str]
) -> tuple[Ints, Ints]:
    """Return the spans and offsets of masks that are each a list of counts or a compressed string.

    Examples:
        >>> spans, offsets = read_counts(["021", [1, 2, 1, 1]], np.array([3, 5]), "rles[{}]".format)
        >>> spans.tolist(), offsets.tolist()
        ([[0, 2], [1, 3], [4, 5]], [0, 1, 3])
    """
    sizes = np.asarray(sizes, dtype=np.int64)
    if set(map(type, rles)) == {str}:  # as in a file of results, where this saves a tenth
        text = _as_bytes("".join(rles))
        return _core.decode(text, offsets_of(lengths_of(rles)), sizes, name_of)
    is_text = np.array([isinstance(rle, str | bytes) for rle in rles], dtype=bool)
    texts, lists = is_text.nonzero()[0], (~is_text).nonzero()[0]

    def named(rows: Ints) -> Callable[[int], str]:
        return lambda place: name_of(int(rows[place]))

    strings = [_as_bytes(rles[row]) for row in texts.tolist()]
    bounds = offsets_of(lengths_of(strings))
    parts = [_core.decode(b"".join(strings), bounds, sizes[texts], named(texts))]
    if not len(lists):
        return parts[0]
    counts = [_as_counts(rles[row], name_of(row)) for row in lists.tolist()]
    lengths = lengths_of(counts)
    for batch in batches(lengths):
        own, rows = (np.concatenate(counts[batch]), offsets_of(lengths[batch])), lists[batch]
        parts.append(_core.to_spans(*own, sizes[rows], named(rows)))
    joined = concatenate(parts)
    return take(*joined, np.concatenate([texts, lists]).argsort()) if len(texts) else joined


def read_one(rle: Any, size: int, name: str) -> Ints:
    """Return one mask's spans, which may touch or be empty. For a list, this saves a third."""
    if not isinstance(rle, str | bytes):
        counts = _as_counts(rle, name)
        if counts.view(np.uint64).max(initial=0) <= size == counts.sum():
            return counts[: len(counts) // 2 * 2].cumsum().reshape(-1, 2)
    return read_counts([rle], np.array([size]), lambda _: name)[0]


def write_counts(spans: Ints, size: int, compressed: bool) -> str | list[int]:
    """Return the string or the list of counts of one mask's tidy spans."""
    if not compressed:
        counts: list[int] = counts_of(spans, size).tolist()
        return counts
    return _core.encode(spans, np.array([0, len(spans)], np.int64), np.array([size], np.int64))[0]


def _as_bytes(text: str | bytes) -> bytes:
    return text.encode(errors="surrogatepass") if isinstance(text, str) else text


def _as_counts(rle: Any, name: str) -> Ints:
    counts = _checks.numbers(rle, name)
    if counts.ndim != 1:
        raise ValueError(f"`{name}` has shape {counts.shape}. Pass a flat list of run lengths.")
    return _checks.whole(_checks.finite(counts, name), name)


def read_dicts(rles: object, image_shape: object, resize: bool) -> Runs:
    """Return the masks of unchecked dicts. With no `image_shape`, the first gives the canvas."""
    items = enumerate(_checks.sequence(rles, "rles", "COCO's dicts; for one, `[rle]`"))
    unpacked = [_unpack_item(item, f"rles[{place}]") for place, item in items]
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
        own = read_counts([unpacked[k][0] for k in places], pixels, lambda k: f"rles[{places[k]}]")
        masks = Runs(*own, *_checks.image_shape(size, name))
        return masks if size == canvas else resized(masks, *samples(masks, *canvas, name))

    alike = groupby(range(len(unpacked)), lambda place: unpacked[place][1:])
    parts = [read_alike(list(places), size)[:2] for size, places in alike]
    return Runs(*concatenate(parts), *canvas)


def _unpack_item(rle: object, name: str) -> tuple[Any, int, int]:
    if not isinstance(rle, Mapping):
        raise TypeError(
            f'`{name}` is of type {type(rle).__name__}. Pass a dict with "size" and "counts". '
            "For polygons, use `from_polygons`."
        )
    return unpack_dict(rle, name)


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
        written = [write_counts(own, height * width, False) for own in each(masks)]
    return [{"size": [height, width], "counts": own} for own in written]
