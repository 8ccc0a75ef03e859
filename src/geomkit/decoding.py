"""To a network and back: letterbox an image, and turn a YOLO's raw output into detections."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geomkit import _checks, _core
from geomkit._arrays import Array, Floats, Ints, corner_envelopes, ignoring_underflow
from geomkit._checks import state
from geomkit._detections.fields import check_detections, subclass_among
from geomkit._geometry import DetectionsLike
from geomkit.angles import cxcywhr_to_xyxyxyxy
from geomkit.compact import CompactMask
from geomkit.config import CLASS_NAME_DATA_FIELD, ORIENTED_BOX_COORDINATES, POLYGON_DATA_FIELD
from geomkit.detections import Detections
from geomkit.nms import box_non_max_suppression, oriented_box_non_max_suppression

__all__ = ["Letterbox", "decode_yolo"]

_GREY = 114  # the padding that YOLO networks are trained with
# How many values follow the scores: none, an angle, or a mask's coefficients.
_EXTRAS = {"detect": 0, "obb": 1, "segment": 32}
# A cell of the prototypes is this many of the input's pixels wide and high.
_CELL = 4
# A runtime's sigmoid, or its quantisation, can pass 1 by a little.
_HIGHEST_SCORE = 1 + 2.0**-6
# Coordinates with a mean size up to this are shares of the input. Boxes may reach past its edge.
_NORMALISED = 1.25
# Most anchors see only background, so most scores of any class are below this.
_BACKGROUND_SCORE = 0.01
_OTHER_NETWORK = "Check `task`. Pose networks, YOLOv5 and RT-DETR are not decoded."
_NAN_ADVICE = "Check the network's input, and if it runs in float16, try float32."


@dataclass(frozen=True)
class Letterbox:
    """How an image fits into a network's input: scaled to fit, and centred on grey.

    Each side is rounded to whole pixels. An odd pixel of padding goes to the right or the bottom.
    One `Letterbox` serves every image of its size.

    Attributes:
        resolution_wh: `(width, height)` of the image.
        input_wh: `(width, height)` of the network's input.
        stretch: Whether the image is resized to fill the input, with no padding.

    Raises:
        ValueError: For a side that is not a whole number from 1 to 1,000,000.

    Examples:
        >>> Letterbox((1920, 1080), (640, 640))
        Letterbox(resolution_wh=(1920, 1080), input_wh=(640, 640), stretch=False)
    """

    resolution_wh: tuple[int, int]
    input_wh: tuple[int, int]
    stretch: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        vars(self).update(
            resolution_wh=_size(self.resolution_wh, "resolution_wh"),
            input_wh=_size(self.input_wh, "input_wh"),
            stretch=_checks.flag(self.stretch, "stretch"),
        )

    def __getstate__(self) -> dict[str, Any]:
        return state.write(1, **vars(self))

    def __setstate__(self, stored: object) -> None:
        with state.reading(stored, self, latest=1) as (version, fields):
            state.require(version, "version")
            sizes = fields["resolution_wh"], fields["input_wh"]
            vars(self).update(vars(Letterbox(*sizes, stretch=fields["stretch"])))

    def apply(self, image: ArrayLike) -> NDArray[np.uint8]:
        """Return the network's input: a new array with the image resized bilinearly, on 114.

        Args:
            image: `(H, W)` or `(H, W, channels)` uint8, of the size `resolution_wh`.

        Raises:
            ValueError: For another shape.
            TypeError: For another dtype.

        Examples:
            >>> Letterbox((4, 2), (2, 4)).apply(np.zeros((2, 4), np.uint8)).tolist()
            [[114, 114], [0, 0], [114, 114], [114, 114]]
        """
        import cv2  # slow to import

        pixels = _checks.numbers(image, "image")
        if pixels.ndim > 3 or pixels.shape[1::-1] != self.resolution_wh or not pixels.size:
            raise ValueError(
                f"`image` has shape {pixels.shape}, but `resolution_wh` is {self.resolution_wh}. "
                "Pass (height, width, channels), and make a `Letterbox` for each size of image."
            )
        if pixels.dtype != np.uint8:
            raise TypeError(
                f"`image` has dtype {pixels.dtype}. Pass uint8, and scale the values afterwards."
            )
        left, top, width, height = self._place()
        result = np.full((*self.input_wh[::-1], *pixels.shape[2:]), _GREY, np.uint8)
        inside = result[top : top + height, left : left + width]
        inside[:] = cv2.resize(pixels, (width, height)).reshape(inside.shape)
        return result

    def undo(self, detections: DetectionsLike) -> Detections:
        """Return a copy of detections in the input's pixels, moved to the image's.

        Every geometry moves, as in `Detections.transform`. Upright boxes and masks are clipped to
        the image. Corners and polygons are not, nor is the `xyxy` around them.

        Raises:
            ValueError: For masks that are not of the size `input_wh`.
            TypeError: For something that lacks the fields of `Detections`.

        Examples:
            >>> found = Detections.from_arrays([[100, 130, 200, 240]])
            >>> Letterbox((1920, 1080), (640, 640)).undo(found).xyxy.tolist()
            [[300.0, 0.0, 600.0, 300.0]]
        """
        check_detections(detections, "detections")
        kind = subclass_among([detections], Detections)
        given = kind(**{key: getattr(detections, key) for key in Detections.__match_args__})
        if given.mask is not None and len(given) and given.mask.shape[:0:-1] != self.input_wh:
            raise ValueError(
                f"`detections.mask` has shape {given.mask.shape}, but `input_wh` is "
                f"{self.input_wh}. Pass masks of the input's size."
            )
        (x_scale, y_scale), (left, top) = self._scale(), self._place()[:2]
        matrix = [[x_scale, 0, -left * x_scale], [0, y_scale, -top * y_scale]]
        moved = given.transform(matrix, resolution_wh=self.resolution_wh)
        if moved.data.keys().isdisjoint([ORIENTED_BOX_COORDINATES, POLYGON_DATA_FIELD]):
            moved.xyxy = moved.xyxy.clip(0, self.resolution_wh * 2)
        return moved

    def _place(self) -> tuple[int, int, int, int]:
        """Return the left, top, width and height of the image within the input."""
        if self.stretch:
            return 0, 0, *self.input_wh
        (width, height), (input_width, input_height) = self.resolution_wh, self.input_wh
        scale = min(input_width / width, input_height / height)
        width, height = max(round(width * scale), 1), max(round(height * scale), 1)
        return (input_width - width) // 2, (input_height - height) // 2, width, height

    def _scale(self) -> tuple[float, float]:
        """Return the image's pixels for each of the input's. Rounding makes the axes differ."""
        _, _, width, height = self._place()
        return self.resolution_wh[0] / width, self.resolution_wh[1] / height


def _size(value: object, name: str) -> tuple[int, int]:
    width, height = _checks.pair(value, name, "(width, height)").tolist()
    if not all(1 <= side <= _checks.MAX_SIDE and not side % 1 for side in (width, height)):
        raise ValueError(f"`{name}` is {value}. Pass whole numbers from 1 to {_checks.MAX_SIDE:,}.")
    return int(width), int(height)


@ignoring_underflow
def decode_yolo(
    outputs: ArrayLike | Sequence[ArrayLike] | Mapping[Any, ArrayLike],
    letterbox: Letterbox,
    *,
    task: Literal["detect", "obb", "segment"],
    confidence: float = 0.25,
    iou_threshold: float | None = None,
    class_agnostic: bool = False,
    max_detections: int | None = None,
    classes: Sequence[str] | Mapping[int, str] | None = None,
) -> Detections:
    """Return one image's detections from a YOLO network's raw output, best first.

    It reads anchors, `(4 + C + E, A)`, and the rows of an end-to-end network, `(K, 6 + E)`. C is
    the number of classes, and E is 0, 1 or 32, by task. An end-to-end network needs no NMS, and
    gets it only if you pass `iou_threshold` or `class_agnostic`.

    Args:
        outputs: An array or tensor, or a runtime's list or dict of them, with or without a batch
            axis of 1. Masks also need the `(32, h / 4, w / 4)` prototypes. All are read as float32.
        letterbox: What made the network's input.
        task: `"detect"`, `"obb"` or `"segment"`.
        confidence: From 0 to 1. A row is kept if its best class scores above it.
        iou_threshold: For NMS. None is 0.7 for upright boxes, and 0.5 for rotated ones, whose
            exact overlap is measured.
        class_agnostic: Whether rows of different classes suppress each other.
        max_detections: The most rows to return, or None for all.
        classes: Each class's name, as a list or a dict by id, for `data["class_name"]`.

    Returns:
        Rows in the image's pixels, with float64 coordinates, float32 scores and int64 classes.
        Upright boxes are clipped to the image. Rotated ones are not, and are in
        `data["xyxyxyxy"]`. Masks are a `CompactMask`, and rows with a blank one are left out.

    Raises:
        ValueError: For a batch of several images; NaN in a score, or in a row that scores above
            `confidence`; prototypes that are missing or do not fit the input; channels that do
            not fit `task` or `classes`; or the output of a pose network, YOLOv5, RT-DETR or TFLite.
        TypeError: For outputs that are not numbers, or another argument of the wrong type.

    Examples:
        Three anchors, as columns of centre, size and the scores of two classes:

        >>> anchors = [[150, 190, 100, 60, 0.1, 0.9], [152, 190, 100, 60, 0, 0.8], [9] * 4 + [0, 0]]
        >>> box = Letterbox((1920, 1080), (640, 640))
        >>> found = decode_yolo(np.transpose(anchors), box, task="detect", classes=["car", "bus"])
        >>> found.xyxy.tolist(), found["class_name"].tolist()
        ([[300.0, 60.0, 600.0, 240.0]], ['bus'])
    """
    if not isinstance(letterbox, Letterbox):
        raise TypeError(f"`letterbox` is of type {type(letterbox).__name__}. Pass a `Letterbox`.")
    _checks.choice(task, "task", tuple(_EXTRAS))
    confidence = _checks.number(confidence, "confidence", 0, 1)
    class_agnostic = _checks.flag(class_agnostic, "class_agnostic")
    cap, names = _cap(max_detections), _names(classes)
    output, prototypes = _arrays_of(outputs, task, letterbox)

    # Either layout becomes rows of a box, a score, a class and the extras, in the input's pixels.
    is_end_to_end = output.shape[1] == 6 + _EXTRAS[task]
    rows = (_end_to_end_rows if is_end_to_end else _anchor_rows)(output, task, confidence, names)
    corners = _corners(rows, letterbox) if task == "obb" else None
    if is_end_to_end and iou_threshold is None and not class_agnostic:
        kept = np.arange(len(rows))
    else:
        kept = _survivors(rows[:, : 5 if class_agnostic else 6], corners, iou_threshold)
    kept = kept[_core.best_first(rows[kept, 4])]
    rows = rows[kept]

    data: dict[str, Any] = {}
    if corners is None:
        xyxy = _boxes(rows, letterbox)
    else:
        data[ORIENTED_BOX_COORDINATES] = corners[kept]
        xyxy = corner_envelopes(data[ORIENTED_BOX_COORDINATES])
    scores, class_id = rows[:, 4].astype(np.float32), rows[:, 5].astype(np.int64)
    if names is not None:
        data[CLASS_NAME_DATA_FIELD] = names[class_id]
    masks = None if prototypes is None else _masks(prototypes, rows[:, 6:], xyxy, letterbox)
    found = Detections(xyxy, masks, scores, class_id, data=data)
    if masks is not None:
        found = found.select(masks.area > 0)
    return found if cap is None else found.select(slice(cap))


# Arguments


def _cap(value: object) -> int | None:
    if value is None:
        return None
    cap = _checks.number(value, "max_detections", 0, 2**53)
    if cap % 1:
        raise ValueError(f"`max_detections` is {cap}. Pass a whole number, or None for no cap.")
    return int(cap)


def _names(classes: object) -> Array | None:
    if classes is None:
        return None
    if isinstance(classes, Mapping):
        if classes.keys() != set(range(len(classes))):
            raise ValueError("`classes` is a dict. Its keys must be the ids 0, 1, 2 and so on.")
        classes = [classes[class_id] for class_id in range(len(classes))]
    names = _checks.sequence(classes, "classes", "class names")
    if not all(isinstance(name, str) for name in names):
        raise TypeError("`classes` must name each class, as text. To keep some, filter the result.")
    return np.array(names, dtype=str)


def _arrays_of(outputs: Any, task: str, letterbox: Letterbox) -> tuple[Array, Array | None]:
    """Return the 2-D output and any prototypes, as float32 and with no batch axis."""
    if isinstance(outputs, Mapping):
        outputs = list(outputs.values())
    is_list = isinstance(outputs, list | tuple) and outputs and getattr(outputs[0], "ndim", 0) > 1
    arrays = [_checks.numbers(item, "outputs") for item in (outputs if is_list else [outputs])]
    output, *others = sorted(arrays, key=np.ndim)  # runtimes differ in their order
    if output.ndim == 3 and len(output) == 1:
        output = output[0]
    if output.ndim != 2 or len(others) != (task == "segment"):
        shapes = [item.shape for item in arrays]
        if output.ndim == 3 or (others and len(set(shapes)) == 1):
            problem = "That looks like a batch. Decode one image at a time."
        elif output.ndim == 2 and not others:
            problem = "Masks need the second output too, the prototypes. Pass all the outputs."
        elif output.ndim == 2 and len(others) == 1:
            problem = 'If the second is prototypes, pass task="segment".'
        else:
            problem = "Pass the outputs of a network that was exported with its detection head."
        raise ValueError(f"`outputs` has the shapes {shapes}, for task={task!r}. {problem}")
    if not others:
        return _float32(output), None
    width, height = letterbox.input_wh
    wanted = (_EXTRAS[task], height / _CELL, width / _CELL)
    prototypes = others[0][0] if others[0].shape[:1] == (1,) else others[0]
    if prototypes.shape != wanted:
        raise ValueError(
            f"`outputs` has prototypes of shape {others[0].shape}, but an input of {width} x "
            f"{height} has (1, {wanted[0]}, {wanted[1]:g}, {wanted[2]:g}). Check that the "
            "letterbox's `input_wh` is the network's (width, height)."
        )
    return _float32(output), _float32(prototypes)


def _float32(values: Array) -> Array:
    with np.errstate(over="ignore"):  # what becomes infinite is refused where it is read
        return values.astype(np.float32, copy=False)


# The two layouts, and the outputs that only look like them


def _anchor_rows(output: Array, task: str, confidence: float, names: Array | None) -> Floats:
    """Return the anchors that score above `confidence`, laid out as end-to-end rows are."""
    channels, anchors = output.shape
    class_count = channels - 4 - _EXTRAS[task]
    # In a network's anchors, the fifth column holds a box in pixels.
    has_score_column = channels > anchors > 4 and 0 < output[:, 4].max() <= 1
    if class_count < 1 or has_score_column:
        raise _misfit(
            output,
            f"does not fit task={task!r}: that has ({4 + _EXTRAS[task]} + classes, anchors) or "
            f"(rows, {6 + _EXTRAS[task]}). {_OTHER_NETWORK}",
        )
    if names is not None and len(names) != class_count:
        raise _misfit(
            output,
            f"holds {class_count} classes for task={task!r}, but `classes` names {len(names)}. "
            "Check both.",
        )
    rows = _core.pick_anchors(output, class_count, confidence).T
    _check_rows(rows, output, confidence, class_count)
    if task != "obb":
        centres, halves = rows[:, :2], rows[:, 2:4] / 2
        rows[:, :2], rows[:, 2:4] = centres - halves, centres + halves
    elif names is None and _are_scores(output[-1]):
        raise _misfit(
            output,
            'ends in what looks like scores, not angles. Pass task="detect"; or, if the network '
            "does find rotated boxes, its `classes`.",
        )
    return rows


def _end_to_end_rows(output: Array, task: str, confidence: float, names: Array | None) -> Floats:
    """Return the rows that score above `confidence`."""
    scores, ids = output[:, 4], output[:, 5]
    is_picked = (scores > np.float32(confidence)) | ~np.isfinite(scores)
    rows: Floats = output[is_picked].astype(np.float64)
    _check_rows(rows, output, confidence, None)
    # In float16, YOLOv5's last score may round to 1. Its centres and sizes still tell.
    are_sizes = task != "obb" and 2 * np.count_nonzero(output[:, 2] < output[:, 0]) > len(output)
    if are_sizes or (np.floor(ids) < ids).any():
        raise _misfit(
            output,
            "lacks boxes and whole class ids in its first six columns. It may be from YOLOv5, "
            "which has an objectness and is not decoded.",
        )
    most = 2**24 if names is None else len(names)  # float32 cannot tell more ids apart
    if len(unknown := rows[(rows[:, 5] < 0) | (rows[:, 5] >= most), 5]):
        known = "which is out of range" if names is None else f"but `classes` names {most}"
        raise _misfit(output, f"holds the class id {unknown[0]:g}, {known}. Check the network.")
    return rows


def _check_rows(rows: Floats, output: Array, confidence: float, class_count: int | None) -> None:
    """Refuse picked rows that are not finite, scored or in pixels. Only anchors have a count."""
    if not np.isfinite(rows).all() or rows[:, 4].max(initial=0) > _HIGHEST_SCORE:
        table, unit = (output.T, "column") if class_count else (output, "row")
        scores = table[:, 4 : 4 + (class_count or 1)]
        is_read = (scores > np.float32(confidence)) | ~np.isfinite(scores)
        if (is_bad := is_read.any(axis=1) & ~np.isfinite(table).all(axis=1)).any():
            raise _misfit(output, f"has NaN or infinity in {unit} {is_bad.argmax()}. {_NAN_ADVICE}")
        found = f"{scores.min():.4g} to {scores.max():.4g}"
        raise _misfit(output, f"has {found} where scores from 0 to 1 belong. {_OTHER_NETWORK}")
    if 0 < np.abs(rows[:, :4]).sum() <= _NORMALISED * 4 * len(rows):
        raise _misfit(
            output,
            "has coordinates from 0 to 1, as TFLite exports and RT-DETR do. Pass a YOLO's output, "
            "with x and y multiplied up to the input's pixels.",
        )


def _are_scores(values: Array) -> bool:
    """Return whether a channel of all anchors looks like one class's scores."""
    is_in_range = len(values) and values.min() >= 1 - _HIGHEST_SCORE and values.max() <= 1
    return bool(is_in_range and 0 < np.median(values) < _BACKGROUND_SCORE)


def _misfit(output: Array, problem: str) -> ValueError:
    return ValueError(f"`outputs`, of shape {output.shape}, {problem}")


# Geometry


def _boxes(rows: Floats, letterbox: Letterbox) -> Floats:
    """Return the upright boxes on the image."""
    xyxy: Floats = (rows[:, :4] - letterbox._place()[:2] * 2) * (letterbox._scale() * 2)
    return np.minimum(np.maximum(xyxy, 0), letterbox.resolution_wh * 2)


def _corners(rows: Floats, letterbox: Letterbox) -> Floats:
    """Return the corners of the rotated boxes on the image."""
    boxes, scale = rows[:, [0, 1, 2, 3, 6]], letterbox._scale()
    boxes[:, :2] -= letterbox._place()[:2]
    boxes[:, 2:4] = np.abs(boxes[:, 2:4])  # a size that is regressed freely can fall below 0
    if letterbox.stretch:
        return cxcywhr_to_xyxyxyxy(boxes, degrees=False) * scale
    # The two scales differ only by rounding, which is no reason to shear a rectangle.
    return cxcywhr_to_xyxyxyxy(boxes * (*scale, *scale, 1), degrees=False)


def _survivors(rows: Floats, corners: Floats | None, threshold: float | None) -> Ints:
    """Return the rows that NMS keeps."""
    if corners is None:
        keep = box_non_max_suppression(rows, 0.7 if threshold is None else threshold)
    else:
        keep = oriented_box_non_max_suppression(
            rows, corners, 0.5 if threshold is None else threshold
        )
    return keep.nonzero()[0]


def _masks(
    prototypes: Array, coefficients: Floats, xyxy: Floats, letterbox: Letterbox
) -> CompactMask:
    """Return the pixels of each box whose logit, resized to the image, is above 0."""
    if len(xyxy) and not np.isfinite(prototypes).all():
        raise ValueError(f"`outputs` has NaN or infinity in its prototypes. {_NAN_ADVICE}")
    left, top, width, height = letterbox._place()
    across = _cell_positions(letterbox.resolution_wh[0], left, width)
    down = _cell_positions(letterbox.resolution_wh[1], top, height)
    windows = np.ceil(xyxy).astype(np.int64)  # the pixels with x1 <= x < x2, and likewise y
    spans, offsets = _core.draw_masks(prototypes, coefficients, windows, across, down)
    return CompactMask._from_spans(spans, offsets, (len(down), len(across)))


def _cell_positions(pixels: int, start: int, length: int) -> Floats:
    """Return where the centres of the image's pixels lie on the prototypes, along one axis.

    The image takes up `length` of the input, from `start`. Cells of only padding are left out.
    """
    centres = start + (np.arange(pixels) + 0.5) * (length / pixels)
    positions: Floats = centres / _CELL - 0.5
    return positions.clip(start // _CELL, (start + length - 1) // _CELL)
