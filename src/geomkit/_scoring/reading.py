"""Read detections into blocks of flat columns, checking them once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from geomkit import _checks
from geomkit._arrays import Array, Bools, Floats, Ints, owners_of
from geomkit._detections import fields, inputs
from geomkit._detections.fields import DetectionsLike
from geomkit._detections.geometry import BY_TARGET
from geomkit._scoring.table import Block, Predictions, Targets, Unmeasured
from geomkit.config import AREA_DATA_FIELD, ISCROWD_DATA_FIELD
from geomkit.options import MetricTarget

Images = DetectionsLike | Sequence[DetectionsLike]

# The shapes of several images fit in one array. Masks and polygons are measured image by image.
STACKING = {MetricTarget.BOXES, MetricTarget.ORIENTED_BOUNDING_BOXES}


class Reading(NamedTuple):
    """How a metric reads detections."""

    target: MetricTarget
    floor: float  # the least overlap that can matter
    cap: float = np.inf  # predictions for each image and class
    prediction_areas: bool = False  # whether `data["area"]` counts for predictions too
    lenient: bool = False  # whether a missing class or score stands for 0
    class_agnostic: bool = False
    class_mapping: Mapping[int, int] | None = None


class Gap(NamedTuple):
    """What an image lacks. As in supervision, that is for `compute` to raise, not `update`."""

    image: int
    kind: type[Exception]
    message: str

    def error(self) -> Exception:
        """Return the exception to raise."""
        return self.kind(_in_image(self.image, self.message))


class _MissingFieldError(Exception):
    """Raised with a message by the checks of one image, which do not know its number."""


class GapError(Exception):
    """Carries a `Gap` out of a block."""


def _in_image(image: int, message: object) -> str:
    return f"Image {image} of this metric: {message}"


def as_lists(predictions: object, targets: object) -> tuple[list[Any], list[Any]]:
    """Return `predictions` and `targets` as two equally long lists of detections."""
    found, wanted = _as_list(predictions, "predictions"), _as_list(targets, "targets")
    _checks.same_length(len(found), "predictions", len(wanted), "targets")
    return found, wanted


def _as_list(value: object, name: str) -> list[Any]:
    items = [value] if hasattr(value, "xyxy") else _checks.sequence(value, name, "`Detections`")
    for place, item in enumerate(items):
        fields.check_detections(item, f"{name}[{place}]")
    return items


def look_swapped(found: list[DetectionsLike], wanted: list[DetectionsLike]) -> bool:
    """Return whether an image has predictions without scores, and targets with them."""
    return any(
        one.confidence is None and other.confidence is not None and len(one.xyxy) * len(other.xyxy)
        for one, other in zip(found, wanted, strict=True)
    )


def read_block(found: Side, wanted: Side, reading: Reading) -> Block:
    """Return copies of what scoring needs. Only shapes that do not stack stay the caller's.

    Raises:
        GapError: If an image lacks something.
    """
    values, target_values = found.shapes(reading.target), wanted.shapes(reading.target)
    try:
        names = f"`{found.names[0]}` and `{wanted.names[0]}`"
        values, target_values = BY_TARGET[reading.target].alike(values, target_values, names)
    except ValueError as error:
        raise ValueError(_in_image(found.first, error)) from None
    area, has_area = found.areas(read=reading.prediction_areas)
    target_area, target_has_area = wanted.areas(read=True)
    predictions = Predictions(
        image=found.image_of_rows(),
        class_id=found.class_ids(reading),
        area=area,
        score=found.scores(reading),
    )
    targets = Targets(
        image=wanted.image_of_rows(),
        class_id=wanted.class_ids(reading),
        area=target_area,
        crowd=wanted.flags(ISCROWD_DATA_FIELD),
        ignore=wanted.flags("ignore"),
    )
    shapes = Unmeasured(values, has_area), Unmeasured(target_values, target_has_area)
    return Block(len(found.rows), predictions, targets, *shapes)


class Side(NamedTuple):
    """The predictions or the targets of some images, read a column at a time."""

    images: list[DetectionsLike]
    names: list[str]
    rows: list[int]
    first: int  # the number of the first image, within its metric

    @classmethod
    def of(cls, images: list[DetectionsLike], name: str, first: int) -> Side:
        names = [name] if len(images) == 1 else [f"{name}[{k}]" for k in range(len(images))]
        return cls(images, names, [len(image.xyxy) for image in images], first)

    def part(self, run: slice) -> Side:
        first = self.first + run.start
        return Side(self.images[run], self.names[run], self.rows[run], first)

    def image_of_rows(self) -> Ints:
        return owners_of(self.rows)

    def shapes(self, target: MetricTarget) -> Any:
        read = BY_TARGET[target].read
        parts = self._each(lambda image, name: read(image, name, _MissingFieldError))
        return np.concatenate(parts) if target in STACKING else parts[0]

    def scores(self, reading: Reading) -> Floats:
        def check(image: DetectionsLike, name: str) -> Array:
            if image.confidence is None and (reading.lenient or not len(image.xyxy)):
                return np.zeros(len(image.xyxy))
            return inputs.confidence(image, name, _MissingFieldError)

        return self._column([image.confidence for image in self.images], np.float64, check)

    def class_ids(self, reading: Reading) -> Ints:
        def check(image: DetectionsLike, name: str) -> Ints:
            if image.class_id is None and (reading.lenient or not len(image.xyxy)):
                return np.zeros(len(image.xyxy), np.int64)
            return inputs.class_ids(image, name, _MissingFieldError)

        if reading.class_agnostic:
            ids = np.full(sum(self.rows), -1)
        else:
            ids = self._column([image.class_id for image in self.images], np.int64, check)
        return ids if reading.class_mapping is None else self._mapped(ids, reading.class_mapping)

    def areas(self, *, read: bool) -> tuple[Floats, Bools]:
        """Return `data["area"]`, if that is to be `read`, and which rows had it."""

        def check(image: DetectionsLike, name: str) -> Floats:
            return inputs.areas(image, name) if AREA_DATA_FIELD in image.data else np.empty(0)

        given = [read and AREA_DATA_FIELD in image.data for image in self.images]
        has_area = np.array(given).repeat(self.rows)
        areas = np.zeros(len(has_area))
        if any(given):
            areas[has_area] = np.concatenate(self._each(check))
        return areas, has_area

    def flags(self, key: str) -> Bools:
        if not any(key in image.data for image in self.images):
            return np.zeros(sum(self.rows), dtype=bool)
        stored = [image.data.get(key) for image in self.images]
        return self._column(stored, np.float64, partial(inputs.flags, key=key)).astype(bool)

    def _mapped(self, ids: Ints, mapping: Mapping[int, int]) -> Ints:
        try:
            return np.fromiter(map(mapping.__getitem__, ids.tolist()), np.int64)
        except KeyError as error:
            place = int(self.image_of_rows()[ids == error.args[0]][0])
            message = f"`class_mapping` lacks class {error} of `{self.names[place]}`. Add it."
            raise GapError(Gap(self.first + place, KeyError, message)) from None

    def _column(self, stored: list[Any], dtype: type, check: Callable[[Any, str], Array]) -> Array:
        """Return a new array of what each image has `stored`. Plain arrays are checked as one."""
        if (
            all(type(part) is np.ndarray for part in stored)
            and [part.shape for part in stored] == [(count,) for count in self.rows]
            and all(np.can_cast(given, dtype) for given in {part.dtype for part in stored})
        ):
            values: Array = np.concatenate(stored, dtype=dtype)
            if np.isfinite(values).all():
                return values
        return np.concatenate(self._each(check), dtype=dtype)

    def _each(self, check: Callable[[Any, str], Any]) -> list[Any]:
        """Return what `check` gives for each image. Its errors gain the image's number."""
        parts: list[Any] = []
        try:
            for image, name in zip(self.images, self.names, strict=True):
                parts.append(check(image, name))
        except _MissingFieldError as error:
            raise GapError(Gap(self.first + len(parts), ValueError, str(error))) from None
        except (TypeError, ValueError) as error:
            error.args = (_in_image(self.first + len(parts), error),)
            raise
        return parts
