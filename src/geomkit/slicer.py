"""Run a detector on the tiles of a large image, and return the detections of the whole."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from geomkit import _checks
from geomkit._arrays import Ints
from geomkit._detections import fields
from geomkit.detections import Detections
from geomkit.options import OverlapFilter, OverlapMetric, parse_option
from geomkit.tiles import merge_tiles, tile_windows

__all__ = ["InferenceSlicer"]

# Keys of `metadata` under which models describe their input, which was a tile.
_SOURCE_IMAGE, _IMAGE_DIMENSIONS = "source_image", "image_dimensions"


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
        tiles, is_compact = [], self.compact_masks
        with ExitStack() as stack:
            found = self._results(read, windows, stack)
            for place, result in enumerate(found):
                with _naming(windows, place, place + 1):
                    tiles.append(self._prepared(result, windows[place]))
                is_compact |= not isinstance(result.mask, np.ndarray | None)

        metadata = _scene_metadata(tiles, image, size)
        for tile in tiles:
            tile.metadata = {}
        scene = self._merged(tiles, windows, size)
        scene.metadata = metadata
        if scene.mask is not None and not is_compact:
            scene.mask = scene.mask.to_dense()
        return self._detections(**vars(scene))

    def _windows(self, size: tuple[int, int]) -> Ints:
        windows = tile_windows(size, self.slice_wh, self.overlap_wh)
        for axis in (0, 1):
            if not self.overlap_wh[axis]:  # the last tile starts where its neighbour ends
                windows[:, axis] += -windows[:, axis] % self.slice_wh[axis]
        return windows

    def _results(self, read: Callable[..., Any], windows: Ints, stack: ExitStack) -> Iterator[Any]:
        """Return what the callback gives for each window, in order, as it comes."""

        def run(start: int) -> list[Any]:
            with _naming(windows, start, start + self.batch_size):
                batch = [read(*own) for own in windows[start : start + self.batch_size].tolist()]
                if self.batch_size == 1:
                    return [self.callback(batch[0])]
                found = _checks.sequence(self.callback(batch), "callback(tiles)", "`Detections`")
                _checks.same_length(len(batch), "tiles", len(found), "callback(tiles)")
                return found

        starts = range(0, len(windows), self.batch_size)
        bar = None
        if self.progress:
            tqdm = _checks.optional("tqdm.auto", "`progress`").tqdm
            bar = stack.enter_context(tqdm(total=len(windows), unit="tile"))
        first, each = list(map(run, starts[:1])), map
        if self.thread_workers > 1:
            from concurrent.futures import ThreadPoolExecutor  # slow to import

            pool = ThreadPoolExecutor(self.thread_workers)
            stack.callback(pool.shutdown, cancel_futures=True)
            each = pool.map  # type: ignore[assignment]
        for batch in chain(first, each(run, starts[1:])):
            yield from batch
            if bar is not None:
                bar.update(len(batch))

    def _prepared(self, result: Any, window: Ints) -> Detections:
        """Return a tile's result as an object of our own, with compact masks."""
        fields.check_detections(result, "callback(tile)")
        tile = Detections(**fields.as_dict(result)).to_compact_masks()
        if tile.mask is not None and len(tile):
            shape = int(window[3] - window[1]), int(window[2] - window[0])
            if tile.mask.image_shape != shape:
                raise ValueError(
                    f"`callback` gave masks of the height and width {tile.mask.image_shape}, but "
                    f"the tile has {shape}. Undo any resizing or padding first."
                )
        if self.overlap_filter is None:
            return tile.with_nms(self.iou_threshold, tile.class_id is None, self.overlap_metric)
        return tile

    def _merged(self, tiles: list[Detections], windows: Ints, size: tuple[int, int]) -> Detections:
        agnostic = all(tile.class_id is None for tile in tiles if len(tile))
        if self.overlap_filter is None:
            with _noting("`detections` is what `callback` returned for each tile, after NMS."):
                return merge_tiles(
                    tiles, windows, threshold=self.iou_threshold, class_agnostic=agnostic
                )
        scene = Detections.merge(
            tile.translate(window[:2], resolution_wh=size)
            for tile, window in zip(tiles, windows, strict=True)
        )
        if self.overlap_filter == OverlapFilter.NON_MAX_SUPPRESSION:
            return scene.with_nms(self.iou_threshold, agnostic, self.overlap_metric)
        if self.overlap_filter == OverlapFilter.NON_MAX_MERGE:
            return scene.with_nmm(self.iou_threshold, agnostic, self.overlap_metric)
        return scene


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


def _reader(image: Any) -> tuple[tuple[int, int], Callable[[int, int, int, int], Any]]:
    """Return an image's `(width, height)`, and a function from `x1, y1, x2, y2` to that tile."""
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


def _scene_metadata(tiles: list[Detections], image: Any, size: tuple[int, int]) -> dict[str, Any]:
    """Return the `metadata` that the tiles with rows share, with the scene in a tile's place."""
    each = [tile.metadata for tile in tiles if len(tile)]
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


@contextmanager
def _noting(note: str) -> Iterator[None]:
    """Add a note to any error, which keeps its type."""
    try:
        yield
    except Exception as error:
        if hasattr(error, "add_note"):
            error.add_note(note)
        else:  # Python 3.10
            error.args += (note,)
        raise


def _naming(windows: Ints, start: int, stop: int) -> AbstractContextManager[None]:
    """Add a note to any error that names these tiles."""
    own = windows[start:stop].tolist()
    which = f"tile {start}" if len(own) == 1 else f"tiles {start} to {start + len(own) - 1}"
    return _noting(f"In {which}, at (x1, y1, x2, y2) = {', '.join(map(str, own))}.")
