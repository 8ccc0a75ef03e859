"""Run a detector on the tiles of a large image, and return the detections of the whole."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from inspect import signature
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from geomkit import _checks, _core, tiles
from geomkit._arrays import Ints
from geomkit._checks import state
from geomkit._detections import fields
from geomkit._geometry import class_key, most_precise
from geomkit.compact import CompactMask
from geomkit.detections import Detections
from geomkit.options import OverlapFilter, OverlapMetric, parse_option

__all__ = ["InferenceSlicer"]

# Keys of `metadata` under which models describe their input, which was a tile.
_SOURCE_IMAGE, _IMAGE_DIMENSIONS = "source_image", "image_dimensions"

_Reader = Callable[[int, int, int, int], Any]  # from `x1, y1, x2, y2` to that tile


class InferenceSlicer:
    """Finds small objects in a large image, by running a model on overlapping tiles.

    Call it with an image. The tiles are those of `tile_windows`, except that along an axis with no
    overlap the last one is cut short.

    Args:
        callback: Takes a tile and returns its `Detections`, in the tile's own coordinates. With a
            `batch_size` above 1, it takes a list of tiles and returns a list.
        slice_wh: `(width, height)` of a tile in pixels, or one number for both.
        overlap_wh: How many columns and rows neighbours share, at least; or one number for both.
        overlap_filter: None runs NMS within each tile, and then `merge_tiles`, which knows where
            a tile's edge has cut an object. A filter is run on the rows of all tiles together.
        iou_threshold: From 0 to 1, the threshold of each of those steps.
        overlap_metric: IoU or IoS, for NMS and NMM.
        thread_workers: How many threads call `callback` at once. The first call runs alone, since
            many models set themselves up in it. The result does not depend on the threads.
        compact_masks: Whether dense masks come back as a `CompactMask`. Compact ones always do.
        batch_size: The most tiles in one call.
        progress: Whether to show a progress bar, which needs tqdm.

    Raises:
        ValueError: For an argument out of range, or an overlap that is not less than the tile.
        TypeError: If `callback` cannot be called.

    Examples:
        Each of two tiles sees a part of one bright bar:

        >>> from geomkit import mask_to_roi
        >>> image = np.zeros((50, 180), np.uint8)
        >>> image[10:20, 30:150] = 255
        >>> def detect(tile):
        ...     return Detections.from_arrays([mask_to_roi(tile)], confidence=[0.9], class_id=[0])
        >>> InferenceSlicer(detect, slice_wh=100, overlap_wh=20)(image).xyxy.tolist()
        [[30, 10, 150, 20]]
    """

    _detections: ClassVar[type[Detections]] = Detections  # the class of the result

    def __init__(
        self,
        callback: Callable[[Any], Any],
        slice_wh: int | tuple[int, int] = 640,
        overlap_wh: int | tuple[int, int] = 100,
        overlap_filter: OverlapFilter | str | None = None,
        iou_threshold: float = 0.5,
        overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
        thread_workers: int = 1,
        compact_masks: bool = False,
        batch_size: int = 1,
        *,
        progress: bool = False,
    ) -> None:
        if not callable(callback):
            raise TypeError(f"`callback` is of type {type(callback).__name__}. Pass a function.")
        self.callback = callback
        self.slice_wh = _sides(slice_wh, "slice_wh", least=1)
        self.overlap_wh = _sides(overlap_wh, "overlap_wh", least=0)
        if np.greater_equal(self.overlap_wh, self.slice_wh).any():
            raise ValueError(
                f"`overlap_wh` is {self.overlap_wh} and `slice_wh` is {self.slice_wh}. "
                "Pass tiles that are larger than their overlap."
            )
        if overlap_filter is not None:
            overlap_filter = parse_option(OverlapFilter, overlap_filter, "overlap_filter")
        self.overlap_filter = overlap_filter
        self.iou_threshold = _checks.number(iou_threshold, "iou_threshold", 0, 1)
        self.overlap_metric = parse_option(OverlapMetric, overlap_metric, "overlap_metric")
        self.thread_workers = _count(thread_workers, "thread_workers", least=1)
        self.compact_masks = _checks.flag(compact_masks, "compact_masks")
        self.batch_size = _count(batch_size, "batch_size", least=1)
        self.progress = _checks.flag(progress, "progress")

    def __call__(self, image: Any) -> Detections:
        """Return the detections of `image`, in its pixels.

        Rows without `class_id` count as one class. `metadata` keeps what holds for every tile
        with rows; other keys give a warning. An error in the callback keeps its type, and gets a
        note that names the tile.

        Args:
            image: An `(H, W)` or `(H, W, channels)` array, whose tiles are views; a Pillow image,
                whose tiles are Pillow images; or an open rasterio data set, which is read window
                by window, as `(H, W, bands)` arrays.

        Raises:
            ValueError: For results that lack scores, differ in their fields, have masks of
                another size than their tile, or are not one for each tile of a batch.
            TypeError: For another kind of image, or a result that is not a `Detections`.
        """
        size, read = _reader(image)
        windows = self._windows(size)
        if not len(windows):
            return self._detections.empty()
        found, came_compact = zip(*self._results(read, windows.tolist()), strict=True)
        metadata = _scene_metadata(found, image, size)
        for tile in found:
            tile.metadata = {}
        try:
            scene = self._merged(found, windows)
        except (TypeError, ValueError) as error:
            _add_note(error, "`detections` is what `callback` returned, tile by tile.")
            raise
        scene.metadata = metadata
        if scene.mask is not None and not (self.compact_masks or any(came_compact)):
            scene.mask = scene.mask.to_dense()
        return self._detections(**vars(scene))

    def __getstate__(self) -> dict[str, Any]:
        return state.write(1, attributes=vars(self))

    def __setstate__(self, stored: object) -> None:
        with state.reading(stored, self, latest=1) as (_, parts):
            vars(self).update(attributes := parts["attributes"])
            names = signature(InferenceSlicer).parameters
            InferenceSlicer.__init__(self, **{name: attributes[name] for name in names})

    def _windows(self, size: tuple[int, int]) -> Ints:
        windows = tiles.tile_windows(size, self.slice_wh, self.overlap_wh)
        for axis in (0, 1):
            if not self.overlap_wh[axis]:  # the last tile starts where its neighbour ends
                windows[:, axis] += -windows[:, axis] % self.slice_wh[axis]
        return windows

    def _results(self, read: _Reader, windows: list[list[int]]) -> list[tuple[Any, bool]]:
        """Return `_taken` of what the callback gives for each window, in order."""

        def run(start: int) -> list[tuple[Any, bool]]:
            own = windows[start : start + self.batch_size]
            try:
                return list(map(_taken, self._detect([read(*window) for window in own])))
            except Exception as error:
                last = start + len(own) - 1
                which = f"tile {start}" if last == start else f"tiles {start} to {last}"
                _add_note(error, f"In {which}, at (x1, y1, x2, y2) = {str(own)[1:-1]}.")
                raise

        results: list[tuple[Any, bool]] = []
        with ExitStack() as stack:
            if self.progress:
                tqdm = _checks.optional("tqdm.auto", "`progress`").tqdm
                bar = stack.enter_context(tqdm(total=len(windows), unit="tile"))
            first = run(0)
            each: Callable[..., Iterator[Any]] = map
            if self.thread_workers > 1:
                from concurrent.futures import ThreadPoolExecutor  # slow to import

                pool = ThreadPoolExecutor(self.thread_workers)
                stack.callback(pool.shutdown, cancel_futures=True)
                each = pool.map
            for batch in chain([first], each(run, range(0, len(windows), self.batch_size)[1:])):
                results += batch
                if self.progress:
                    bar.update(len(batch))
        return results

    def _detect(self, batch: list[Any]) -> list[Any]:
        if self.batch_size == 1:
            return [self.callback(batch[0])]
        found = self.callback(batch)
        if hasattr(found, "xyxy") or not isinstance(found, Iterable):
            raise TypeError(
                f"`callback` returned a {type(found).__name__}. With a `batch_size` above 1, "
                "return a list with one `Detections` for each tile."
            )
        if len(found := list(found)) != len(batch):
            raise ValueError(
                f"`callback` returned {len(found)} results for {len(batch)} tiles. Return one each."
            )
        return found

    def _merged(self, found: Sequence[Any], windows: Ints) -> Detections:
        rows, tile = tiles.pooled(found, windows)
        scene = Detections(**rows)
        threshold, agnostic = self.iou_threshold, scene.class_id is None
        if scene.is_empty():
            return scene if self.overlap_filter is None else Detections.empty()
        if self.overlap_filter == OverlapFilter.KEEP_ALL:
            return scene
        if self.overlap_filter == OverlapFilter.NON_MAX_SUPPRESSION:
            return scene.with_nms(threshold, agnostic, self.overlap_metric)
        if self.overlap_filter == OverlapFilter.NON_MAX_MERGE:
            return scene.with_nmm(threshold, agnostic, self.overlap_metric)

        # One NMS serves all tiles, with each tile's classes kept apart from the others'.
        candidates = fields.candidates(scene, most_precise(scene), agnostic, self.overlap_metric)
        key = tile if candidates.key is None else candidates.key * len(windows) + tile
        kept = _core.suppress(candidates._replace(key=class_key(key)), threshold)
        rows = tiles.merged(scene[kept], tile[kept], windows, threshold, agnostic, tiles.MARGIN)
        return Detections(**rows)


def _taken(result: Any) -> tuple[Any, bool]:
    """Return a tile's fields with compact masks, and whether the masks came so."""
    fields.check_detections(result, "callback(tile)")
    masks = None if result.mask is None else CompactMask._read(result.mask, "mask")
    tile = fields.snapshot(result, mask=masks)
    if _SOURCE_IMAGE in tile.metadata:  # the tiles of a data set must not pile up in memory
        tile.metadata[_SOURCE_IMAGE] = None
    return tile, hasattr(result.mask, "to_dense")


def _count(value: object, name: str, least: int) -> int:
    number = _checks.number(value, name, least, 2**53)
    if number % 1:
        raise ValueError(f"`{name}` is {number}. Pass a whole number.")
    return int(number)


def _sides(value: object, name: str, least: int) -> tuple[int, int]:
    """Return `(width, height)` in whole pixels, from those or from one number."""
    sides = _checks.numbers(value, name)
    width, height = _checks.pair(sides if sides.ndim else [sides] * 2, name, "(width, height)")
    return _count(width, name, least), _count(height, name, least)


def _reader(image: Any) -> tuple[tuple[int, int], _Reader]:
    """Return an image's `(width, height)`, and what reads its tiles."""
    if isinstance(image, np.ndarray):
        if image.ndim not in (2, 3):
            raise ValueError(f"`image` has shape {image.shape}. Pass (H, W) or (H, W, channels).")
        return (image.shape[1], image.shape[0]), lambda x1, y1, x2, y2: image[y1:y2, x1:x2]
    if not hasattr(image, "width") or not (hasattr(image, "crop") or hasattr(image, "read")):
        raise TypeError(
            f"`image` is of type {type(image).__name__}. Pass a NumPy array, a Pillow image or an "
            "open rasterio data set."
        )
    lock = threading.Lock()  # an open file serves one thread at a time

    def read(x1: int, y1: int, x2: int, y2: int) -> Any:
        with lock:
            if hasattr(image, "crop"):
                return image.crop((x1, y1, x2, y2))
            bands = image.read(window=((y1, y2), (x1, x2)))
        return np.ascontiguousarray(bands.transpose(1, 2, 0))

    return (image.width, image.height), read


def _scene_metadata(found: Sequence[Any], image: Any, size: tuple[int, int]) -> dict[str, Any]:
    """Return the `metadata` that the tiles with rows share, with the scene in a tile's place."""
    each = [tile.metadata for tile in found if len(tile.xyxy)]
    kept, dropped = {}, []
    for key in dict.fromkeys(chain.from_iterable(each)):
        if key == _IMAGE_DIMENSIONS:
            kept[key] = [size[1], size[0]]
        elif key == _SOURCE_IMAGE:
            if not hasattr(image, "read"):  # a data set is never in memory whole
                kept[key] = image
        elif all(key in own and fields.equal(own[key], each[0][key], True) for own in each):
            kept[key] = each[0][key]
        else:
            dropped.append(key)
    if dropped:
        message = f"The tiles differ in the `metadata` {dropped}, so the scene has none of those."
        warnings.warn(f"{message} Put values that belong to rows in `data`.", stacklevel=3)
    return kept


def _add_note(error: Exception, note: str) -> None:
    if hasattr(error, "add_note"):
        error.add_note(note)
    else:  # Python 3.10
        error.args += (note,)
