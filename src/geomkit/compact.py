"""Masks that are kept as runs of pixels, so that their size follows their outlines."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from geomkit import _checks, _core, _pixels, _runs
from geomkit._arrays import Array, Bools, Ints
from geomkit._checks import state
from geomkit._core.spans import concatenate
from geomkit._runs import Runs, is_compact
from geomkit.polygons import Polygons, PolygonsLike

__all__ = ["CompactMask"]

# Up to this many pixels, supervision's masks give a crop sooner than its counts on the canvas.
_SMALL_CROP = 2**15


class CompactMask:
    """N masks on one canvas, as run lengths. It stands in for `(N, H, W)` bools, and never changes.

    An int index gives one dense mask, and so does each step of a loop. A slice, or a list or array
    of ints or bools, gives a `CompactMask`. `==` is one bool, for equal pixels.

    Each mask has a *crop*: a rectangle that holds its foreground. It decides what `crop`,
    `offsets` and `bbox_xyxy` return, and nothing else. The `from_` methods are the usual way in.

    Args:
        rles: For each crop, the lengths of the runs down its columns, background first.
        crop_shapes: `(N, 2)` rows of `(height, width)`.
        offsets: `(N, 2)`, the `(x, y)` of each crop's top left pixel.
        image_shape: `(height, width)` of the canvas, each at most 1,000,000.

    Raises:
        ValueError: For other shapes, a crop that leaves the canvas, or runs that do not fill it.

    Examples:
        >>> masks = CompactMask([[1, 3]], [[2, 2]], [[1, 0]], (2, 4))
        >>> masks.shape, masks[0].astype(int).tolist()
        ((1, 2, 4), [[0, 0, 1, 0], [0, 1, 1, 0]])
    """

    __slots__ = ("_runs", "_tight", "_windows")
    _runs: Runs
    _windows: Ints | None  # the crops, as `_runs.py` says; None for tight ones
    _tight: Ints  # those, once they have been asked for

    def __init__(
        self,
        rles: Sequence[ArrayLike],
        crop_shapes: ArrayLike,
        offsets: ArrayLike,
        image_shape: tuple[int, int],
    ) -> None:
        canvas = _checks.image_shape(image_shape, "image_shape")
        items = _checks.sequence(rles, "rles", "lists of run lengths")
        sizes = _pairs(crop_shapes, "crop_shapes", len(items), "rles")
        corners = _pairs(offsets, "offsets", len(items), "rles")
        self._windows = _windows_at(corners, sizes, "crop_shapes", *canvas)
        own = _runs.read_counts(items, sizes[:, 0] * sizes[:, 1], "rles[{}]".format)
        self._runs = _runs.placed(*own, self._windows, *canvas)

    @classmethod
    def _of(cls, masks: Runs, windows: Ints | None = None) -> CompactMask:
        result = object.__new__(cls)
        result._runs, result._windows = masks, windows
        return result

    @classmethod
    def _from_spans(cls, spans: Ints, offsets: Ints, image_shape: tuple[int, int]) -> CompactMask:
        """Return the masks of tidy spans on a checked canvas, with no check and no copy."""
        return cls._of(Runs(spans, offsets, *image_shape))

    @classmethod
    def _read(cls, value: Any, name: str) -> CompactMask:
        """Return compact masks of either library, or unchecked dense ones, as ours."""
        if isinstance(value, CompactMask):
            return value
        if is_compact(value):
            canvas = _checks.image_shape(value.image_shape, "image_shape")
            windows = _windows_of_boxes(value.bbox_xyxy, len(value), name, *canvas)
            pixels = (windows[:, 2:] - windows[:, :2]).prod(axis=1).sum()
            is_inside = (windows - [0, 0, 1, 1] == value.bbox_xyxy).all()
            if is_inside and pixels <= _SMALL_CROP * len(value):
                masks = _runs.from_crops(map(value.crop, range(len(value))), windows, *canvas)
            else:
                masks = _runs.read_dicts(value.to_coco_rle(compressed=False), canvas, resize=False)
            return cls._of(masks, _runs.at_least_a_pixel(windows, *canvas))
        stack = _checks.masks(value, name)
        canvas = _checks.image_shape(stack.shape[1:], f"{name}.shape[1:]")
        return cls._of(_runs.from_crops(stack, np.zeros((len(stack), 4), np.int64), *canvas))

    @classmethod
    def from_dense(
        cls, masks: ArrayLike, xyxy: ArrayLike, image_shape: tuple[int, int]
    ) -> CompactMask:
        """Return what lies within a box of each dense mask. `to_compact_masks` keeps every pixel.

        Args:
            masks: `(N, H, W)`; any value but 0 is foreground.
            xyxy: `(N, 4)` crops, whose x2 and y2 are inside. They are truncated and clipped to the
                canvas. One that is inverted or off the canvas gives a blank mask.
            image_shape: `(H, W)`.

        Raises:
            ValueError: For shapes that disagree, fractions in a mask, or a box that is not finite.

        Examples:
            >>> CompactMask.from_dense([[[1, 1, 1]]], [[1, 0, 2, 0]], (1, 3)).area.tolist()
            [2]
        """
        canvas, stack = (
            _checks.image_shape(image_shape, "image_shape"),
            _checks.masks(masks, "masks"),
        )
        if stack.shape[1:] != canvas and any(stack.shape):  # `[]` fits any
            raise ValueError(
                f"`masks` and `image_shape` give different sizes, {stack.shape[1:]} and {canvas}. "
                "Pass the masks' (height, width)."
            )
        windows = _windows_of_boxes(xyxy, len(stack), "masks", *canvas)
        rows = zip(stack, windows.tolist(), strict=True)
        crops = [mask[y1:y2, x1:x2] for mask, (x1, y1, x2, y2) in rows]
        own = _runs.from_crops(crops, windows, *canvas)
        return cls._of(own, _runs.at_least_a_pixel(windows, *canvas))

    @classmethod
    def from_crops(
        cls,
        crops: Sequence[ArrayLike],
        offsets: ArrayLike,
        image_shape: tuple[int, int],
        *,
        cache_crops: bool = False,
    ) -> CompactMask:
        """Return masks from small 2-D masks and their places.

        Args:
            crops: N masks of any sizes; any value but 0 is foreground.
            offsets: `(N, 2)`, the `(x, y)` of each one's top left pixel.
            image_shape: `(height, width)` of the canvas.
            cache_crops: Has no effect: only runs are kept.

        Raises:
            ValueError: For other shapes, fractions, or a crop that is empty or leaves the canvas.

        Examples:
            >>> CompactMask.from_crops([[[1, 1]]], [[5, 2]], (9, 9)).bbox_xyxy.tolist()
            [[5, 2, 6, 2]]
        """
        _checks.flag(cache_crops, "cache_crops")
        canvas = _checks.image_shape(image_shape, "image_shape")
        items = enumerate(_checks.sequence(crops, "crops", "2-D masks"))
        masks = [_checks.mask(item, f"crops[{place}]") for place, item in items]
        sizes = np.array([mask.shape for mask in masks], dtype=np.int64).reshape(-1, 2)
        corners = _pairs(offsets, "offsets", len(masks), "crops")
        windows = _windows_at(corners, sizes, "crops", *canvas)
        return cls._of(_runs.from_crops(masks, windows, *canvas), windows)

    @classmethod
    def from_coco_rle(
        cls,
        rles: Sequence[Mapping[str, Any]],
        xyxy: ArrayLike | None = None,
        image_shape: tuple[int, int] | None = None,
        *,
        resize: bool = False,
    ) -> CompactMask:
        """Return masks from COCO's `{"size": [height, width], "counts": ...}` dicts.

        Args:
            rles: N dicts, whose counts are lists or compressed strings.
            xyxy: `(N, 4)` crops, as for `from_dense`. With None, each is the whole canvas.
            image_shape: `(height, width)` of the canvas. With None, it is the first `size`.
            resize: Whether a mask of another `size` is resized to the canvas, or refused.

        Raises:
            ValueError: For damaged counts, a `size` that disagrees or has 2**31 pixels or more,
                or another number of boxes.
            TypeError: For an item that is not a dict, or neither a mask nor `image_shape`.

        Examples:
            >>> CompactMask.from_coco_rle([{"size": [1, 3], "counts": "021"}]).area.tolist()
            [2]
        """
        masks = _runs.read_dicts(rles, image_shape, _checks.flag(resize, "resize"))
        count, canvas = len(masks.offsets) - 1, (masks.height, masks.width)
        if xyxy is None:
            windows = np.array([[0, 0, masks.width, masks.height]], np.int64).repeat(count, axis=0)
        else:
            windows = _windows_of_boxes(xyxy, count, "rles", *canvas)
            masks = _runs.joined(_runs.clipped(_runs.shifted(masks, 0, 0), windows), *canvas)
        return cls._of(masks, _runs.at_least_a_pixel(windows, *canvas))

    @classmethod
    def from_polygons(
        cls,
        polygons: PolygonsLike,
        image_shape: tuple[int, int],
        *,
        rule: Literal["coco", "center"] = "coco",
    ) -> CompactMask:
        """Return filled polygons, in a time that follows their outlines. The crops are tight.

        Args:
            polygons: N shapes in pixels, each as for `polygon_to_mask`, or a `Polygons`.
            image_shape: `(height, width)` of the canvas, which crops them.
            rule: `"coco"` sets the pixels that pycocotools does, and `"center"` those whose centre
                is inside.

        Raises:
            ValueError: For another layout or rule, a vertex that is not finite or beyond 2**40,
                or masks with over 2**27 runs.

        Examples:
            >>> CompactMask.from_polygons([[[2, 2], [8, 2], [8, 8], [2, 8]]], (10, 10)).area
            array([36])
        """
        _checks.choice(rule, "rule", ("coco", "center"))
        canvas = _checks.image_shape(image_shape, "image_shape")
        return cls._from_spans(
            *_pixels.fill(Polygons._of(polygons, "polygons")._nested, *canvas, rule), canvas
        )

    @staticmethod
    def merge(masks_list: Iterable[CompactMask]) -> CompactMask:
        """Return the masks of several objects in one, in order.

        Raises:
            ValueError: For no objects, or canvases that differ.
            TypeError: For an item that is not compact.

        Examples:
            >>> one = CompactMask.from_crops([[[1]]], [[0, 0]], (4, 4))
            >>> CompactMask.merge([one, one]).shape
            (2, 4, 4)
        """
        items = _checks.sequence(masks_list, "masks_list", "`CompactMask`")
        if not items:
            raise ValueError("`masks_list` is empty, so there is no canvas. Pass at least one.")
        for place, item in enumerate(items):
            if not is_compact(item):
                raise TypeError(
                    f"`masks_list` item {place} is of type {type(item).__name__}. Pass a "
                    "`CompactMask`, or join with `Detections.merge`, which takes dense masks too."
                )
            if item.image_shape != items[0].image_shape:
                raise ValueError(
                    f"`masks_list` items 0 and {place} differ in `image_shape`, "
                    f"{items[0].image_shape} and {item.image_shape}. Use `with_offset` first."
                )
        parts = [CompactMask._read(item, "masks_list") for item in items]
        joined = concatenate([part._runs[:2] for part in parts])
        are_tight = all(part._windows is None for part in parts)
        windows = None if are_tight else np.concatenate([part._crops() for part in parts])
        return CompactMask._of(Runs(*joined, *parts[0].image_shape), windows)

    @property
    def shape(self) -> tuple[int, int, int]:
        """`(N, H, W)`, as of the dense masks."""
        return len(self), self._runs.height, self._runs.width

    @property
    def image_shape(self) -> tuple[int, int]:
        """`(H, W)` of the canvas."""
        return self._runs.height, self._runs.width

    @property
    def dtype(self) -> np.dtype[np.bool_]:
        """`bool`, as of the dense masks."""
        return np.dtype(bool)

    @property
    def area(self) -> Ints:
        """`(N,)` int64 pixel counts."""
        return _runs.sums(self._runs.spans[:, 1] - self._runs.spans[:, 0], self._runs.offsets)

    @property
    def offsets(self) -> NDArray[np.int32]:
        """`(N, 2)` int32, the `(x, y)` of each crop's top left pixel."""
        return self._crops()[:, :2].astype(np.int32)

    @property
    def bbox_xyxy(self) -> NDArray[np.int32]:
        """`(N, 4)` int32 crops, whose x2 and y2 are inside. `mask_to_xyxy` gives tight bounds."""
        return np.asarray(self._crops() - np.array([0, 0, 1, 1]), np.int32)

    def _crops(self) -> Ints:
        if self._windows is not None:
            return self._windows
        if not hasattr(self, "_tight"):
            self._tight = _runs.at_least_a_pixel(_runs.extents(self._runs), *self.image_shape)
        return self._tight

    def __len__(self) -> int:
        return len(self._runs.offsets) - 1

    def __iter__(self) -> Iterator[Bools]:
        return (self[row] for row in range(len(self)))

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> Bools: ...
    @overload
    def __getitem__(self, index: slice | list[int] | list[bool] | Array) -> CompactMask: ...
    def __getitem__(self, index: Any) -> Bools | CompactMask:
        if _is_one_row(index):
            _checks.dense_masks(1, *self.image_shape)
            return _runs.to_mask(self._spans_of(index), *self.image_shape)
        return self._take(_checks.rows(index, len(self)))

    def _spans_of(self, index: Any) -> Ints:
        row = _checks.rows(int(index), len(self)).item() % len(self)
        return self._runs.spans[self._runs.offsets[row] : self._runs.offsets[row + 1]]

    def _take(self, rows: Ints) -> CompactMask:
        taken = Runs(*_runs.take(*self._runs[:2], rows), *self.image_shape)
        return self._of(taken, None if self._windows is None else self._windows[rows])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("`copy` is False, but a `CompactMask` holds no array to share.")
        return np.asarray(self.to_dense(), dtype)

    def __eq__(self, other: object) -> bool:
        if not is_compact(other) and not isinstance(other, np.ndarray):
            return NotImplemented
        if self.shape != getattr(other, "shape", None):
            return False
        if isinstance(other, np.ndarray):
            return all(map(np.array_equal, self, other))
        return all(map(np.array_equal, self._runs[:2], self._read(other, "other")._runs[:2]))

    def __repr__(self) -> str:
        return f"<CompactMask of shape {self.shape}>"

    def __deepcopy__(self, memo: object) -> CompactMask:
        return self._of(self._runs, self._windows)  # no array is ever changed

    def __getstate__(self) -> dict[str, Any]:
        """Return ints and little-endian bytes, which no release of NumPy can outdate."""
        arrays = {
            "spans": self._runs.spans,
            "offsets": self._runs.offsets,
            "windows": self._windows,
        }
        stored = {
            key: None if values is None else values.astype("<i8", copy=False).tobytes()
            for key, values in arrays.items()
        }
        return state.write(1, image_shape=self.image_shape, **stored)

    def __setstate__(self, stored: object) -> None:
        with state.reading(stored, self, latest=1) as (version, fields):

            def numbers(key: str, *row: int) -> Ints:
                return np.frombuffer(fields[key], "<i8").astype(np.int64).reshape(-1, *row)

            state.require(version, "version")
            canvas = _checks.image_shape(fields["image_shape"], "image_shape")
            masks = Runs(numbers("spans", 2), numbers("offsets"), *canvas)
            state.require(_runs.is_tidy(masks), "spans")
            windows = None if fields["windows"] is None else numbers("windows", 4)
            state.require(windows is None or _runs.are_crops(windows, masks), "windows")
        self._runs, self._windows = masks, windows

    def crop(self, index: int) -> Bools:
        """Return the pixels of one mask's crop, as a new 2-D array.

        Raises:
            IndexError: For a row out of range.
            ValueError: For a crop of 2**31 pixels or more.

        Examples:
            >>> CompactMask.from_crops([[[1, 0]]], [[5, 2]], (9, 9)).crop(0).tolist()
            [[True, False]]
        """
        if not _is_one_row(index):
            raise TypeError(f"`index` is of type {type(index).__name__}. Pass one int.")
        spans = self._spans_of(index)
        left, top, right, bottom = self._crops()[int(index)].tolist()
        _checks.dense_masks(1, bottom - top, right - left)
        pixels = np.zeros((bottom - top, right - left), dtype=bool)
        _core.paint(pixels, spans, left, top, self._runs.height)
        return pixels

    def to_dense(self) -> Bools:
        """Return the `(N, H, W)` bools, as `np.asarray` does.

        Raises:
            ValueError: For 2**31 pixels or more in a mask, or over 2**34 in all.

        Examples:
            >>> CompactMask.from_crops([[[1]]], [[1, 0]], (1, 2)).to_dense().tolist()
            [[[False, True]]]
        """
        _checks.dense_masks(*self.shape)
        dense = np.zeros(self.shape, dtype=bool)
        for mask, own in zip(dense, _runs.each(self._runs), strict=True):
            _core.paint(mask, own, 0, 0, len(mask))
        return dense

    def to_coco_rle(self, *, compressed: bool = True) -> list[dict[str, Any]]:
        """Return COCO's `{"size", "counts"}` for each mask, with a string or a list as counts.

        Raises:
            ValueError: For a canvas of 2**31 pixels or more.

        Examples:
            >>> CompactMask.from_crops([[[1, 1]]], [[0, 0]], (1, 3)).to_coco_rle()
            [{'size': [1, 3], 'counts': '021'}]
        """
        return _runs.write_dicts(self._runs, _checks.flag(compressed, "compressed"))

    def sum(
        self,
        axis: int | tuple[int, ...] | None = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Return `np.sum` of the masks. Only the total and `axis=(1, 2)` need no dense stack.

        Examples:
            >>> CompactMask.from_crops([[[1, 1]]], [[0, 0]], (4, 4)).sum(axis=(1, 2))
            array([2])
        """
        if dtype is None and out is None and not kwargs and axis in (None, (1, 2)):
            return self.area.sum() if axis is None else self.area
        return self.to_dense().sum(axis, dtype, out, **kwargs)

    def repack(self) -> CompactMask:
        """Return the same masks with tight crops. A blank one keeps its crop's top left pixel.

        Examples:
            >>> CompactMask.from_crops([[[0, 1, 0]]], [[0, 0]], (4, 4)).repack().bbox_xyxy.tolist()
            [[1, 0, 1, 0]]
        """
        tight, corners = _runs.extents(self._runs), self._crops()[:, :2]
        return self._of(
            self._runs, np.where(tight[:, 2:3], tight, np.hstack([corners, corners + 1]))
        )

    def with_offset(self, dx: int, dy: int, new_image_shape: tuple[int, int]) -> CompactMask:
        """Return the masks shifted onto a new `(height, width)` canvas, which crops them.

        Raises:
            ValueError: For fractions, or a negative or oversized canvas.

        Examples:
            >>> tile = CompactMask.from_crops([[[1, 1]]], [[0, 0]], (4, 4))
            >>> tile.with_offset(100, 50, (1000, 1000)).bbox_xyxy.tolist()
            [[100, 50, 101, 50]]
        """
        canvas = _checks.image_shape(new_image_shape, "new_image_shape")
        dx, dy = _checks.pixel_shift(dx, "dx"), _checks.pixel_shift(dy, "dy")
        return self._of(*_runs.move(self._runs, self._crops(), dx, dy, *canvas))

    def resize(self, new_image_shape: tuple[int, int]) -> CompactMask:
        """Return the masks scaled to `(height, width)`, as by OpenCV's `INTER_NEAREST`.

        Raises:
            ValueError: For fractions, an oversized canvas, or one without pixels.

        Examples:
            >>> CompactMask.from_crops([[[1]]], [[0, 0]], (2, 2)).resize((4, 6)).area
            array([6])
        """
        height, width = _checks.image_shape(new_image_shape, "new_image_shape")
        old = self._crops()
        if (height, width) == self.image_shape and height and width:
            return self._of(self._runs, old)
        across, down = _runs.samples(self._runs, height, width, "new_image_shape")
        windows = np.where(
            [True, False] * 2, across.take(old, mode="clip"), down.take(old, mode="clip")
        )
        windows = _runs.at_least_a_pixel(windows, height, width)
        return self._of(_runs.resized(self._runs, across, down), windows)


def _is_one_row(index: object) -> bool:
    if isinstance(index, np.ndarray):
        return not index.ndim and index.dtype.kind in "iu"
    return isinstance(index, int | np.integer)


def _pairs(value: object, name: str, count: int, counted: str) -> Ints:
    """Return `(count, 2)` whole numbers, one row for each item of the argument `counted`."""
    values = _checks.whole(_checks.polygon(value, name), name)
    _checks.same_length(count, counted, len(values), name)
    return values


def _windows_at(corners: Ints, sizes: Ints, name: str, height: int, width: int) -> Ints:
    """Return the windows with these `(x, y)` and `(height, width)`, which must be on the canvas."""
    _checks.require(sizes > 0, sizes, name, "has no pixels. Give each crop at least one.")
    fits = (corners >= 0) & (corners <= np.array([width, height]) - sizes[:, ::-1])
    problem = f"puts its crop off the canvas, {(height, width)}. Check that the rows are (x, y)."
    _checks.require(fits, corners, "offsets", problem)
    problem = f"is a crop of over {_checks.MAX_CELLS:,} pixels. Make it tighter."
    _checks.require(sizes[:, 0] * sizes[:, 1] <= _checks.MAX_CELLS, sizes, name, problem)
    return np.hstack([corners, corners + sizes[:, ::-1]])


def _windows_of_boxes(xyxy: object, count: int, counted: str, height: int, width: int) -> Ints:
    """Return what is on the canvas of unchecked boxes whose x2 and y2 are inside."""
    boxes = _checks.boxes(xyxy, "xyxy")
    _checks.same_length(count, counted, len(boxes), "xyxy")
    edges = boxes.astype(np.float64).clip(-1, _checks.MAX_SIDE).astype(np.int64)
    edges[:, 2:] += 1
    return _runs.on_canvas(edges, height, width)
