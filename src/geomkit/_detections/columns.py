"""Detections as flat columns: checked arrays for `Labels` and scoring, plain values for GeoJSON."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import compress
from types import NoneType
from typing import Any

import numpy as np

from geomkit import _checks, _geometry
from geomkit._arrays import Array, Bools, Floats, Ints
from geomkit._core import Shapes
from geomkit._detections import fields
from geomkit._geometry import DetectionsLike, Geometry
from geomkit.config import AREA_DATA_FIELD, CLASS_NAME_DATA_FIELD


class Columns:
    """Some images, and what errors call each. Every column is a new array.

    Plain arrays are checked once they are joined, which saves a fifth of the time of mAP. Anything
    else, and any fault, is read image by image, so that an error names its image.

    Attributes:
        counts: The number of rows of each image.
    """

    def __init__(self, images: Sequence[DetectionsLike], names: Sequence[str]) -> None:
        self.images, self.names = images, names
        self.counts = [len(image.xyxy) for image in images]

    def class_ids(self, absent: int | None = None) -> Ints:
        """Return the classes. An image without them gets `absent`; None makes that an error."""
        return self._column([one.class_id for one in self.images], np.int64, _class_ids, absent)

    def scores(self, absent: float | None = None) -> Floats:
        """Return the scores, likewise."""
        stored = [image.confidence for image in self.images]
        return self._column(stored, np.float64, fields.confidence, absent)

    def areas(self) -> Floats:
        """Return `data["area"]`, and NaN for the images without it."""
        if (areas := self._data(AREA_DATA_FIELD, np.nan)) is None:
            return np.full(sum(self.counts), np.nan)
        if (areas < 0).any():
            for own, name in zip(np.split(areas, np.cumsum(self.counts)), self.names, strict=False):
                problem = "is negative. Fix or remove it."
                _checks.require(~(own < 0), own, f"{name}.data['area']", problem)
        return areas

    def flags(self, key: str) -> Bools:
        """Return which rows are set in `data[key]`, for the images that have it."""
        values = self._data(key, 0)
        return np.zeros(sum(self.counts), bool) if values is None else values.astype(bool)

    def class_names(self) -> dict[int, str]:
        """Return the name in `data["class_name"]` of each id that has one. The last counts."""
        named: dict[int, Any] = {}
        for image, count in zip(self.images, self.counts, strict=True):
            if count and CLASS_NAME_DATA_FIELD in image.data and image.class_id is not None:
                names = fields.per_row(image.data[CLASS_NAME_DATA_FIELD], count)
                names = names.tolist() if isinstance(names, np.ndarray) else names
                named.update(zip(image.class_id.tolist(), names, strict=True))
        return {class_id: str(name) for class_id, name in named.items()}

    def prepared(self, kind: Geometry) -> Shapes:
        """Return the shapes of all rows, checked and ready to be measured."""
        if kind.row_shape:
            with suppress(ValueError):
                stored = list(map(kind.stored, self.images))
                shapes = kind.check(self._joined(stored, np.float64, kind.row_shape), "")
                if kind.in_data:
                    xyxy = self._joined([image.xyxy for image in self.images], np.float64, (4,))
                    kind.refuse_strays(shapes, xyxy, "")
                return kind.prepare(shapes)
        parts = map(kind.read, self.images, self.names)
        return kind.prepare_many([(part, np.arange(len(part))) for part in parts])

    def _data(self, key: str, absent: float) -> Floats | None:
        """Return `data[key]`, or None if no image has it."""

        def read(image: DetectionsLike, name: str) -> Array:
            column = fields.per_row(image.data[key], len(image.xyxy))
            return _geometry.vector(column, f"{name}.data[{key!r}]", len(image.xyxy))

        stored = [image.data.get(key) for image in self.images]
        is_absent = set(map(type, stored)) <= {NoneType}
        return None if is_absent else self._column(stored, np.float64, read, absent)

    def _column(
        self, stored: list[Any], dtype: type, read: Callable[[Any, str], Array], absent: Any
    ) -> Array:
        """Return what each image has `stored`."""
        with suppress(ValueError):
            joined = self._joined(stored, dtype, ())
            return joined if dtype is np.int64 else _checks.finite(joined, "")
        parts: list[Array] = [np.empty(0, dtype)]
        for part, image, name in zip(stored, self.images, self.names, strict=True):
            if count := len(image.xyxy):
                is_absent = part is None and absent is not None
                parts.append(np.full(count, absent, dtype) if is_absent else read(image, name))
        return np.concatenate(parts, dtype=dtype)

    def _joined(self, stored: list[Any], dtype: type, row_shape: tuple[int, ...]) -> Array:
        """Raise a `ValueError` unless each image with rows has a plain array that `dtype` holds."""
        parts = list(compress(stored, self.counts))
        for part, count in zip(parts, filter(None, self.counts), strict=True):
            is_plain = type(part) is np.ndarray and part.shape == (count, *row_shape)
            if not is_plain or part.dtype.kind not in ("iuf" if row_shape else "biuf"):
                raise ValueError
        try:
            return np.concatenate(parts, dtype=dtype, casting="safe")
        except TypeError:
            raise ValueError from None


def _class_ids(image: DetectionsLike, name: str) -> Ints:
    return _checks.whole_ids(fields.classes(image, name), f"{name}.class_id")


def properties(detections: DetectionsLike, skip: str) -> list[dict[str, Any]]:
    """Return each row's GeoJSON properties: the columns with one value a row, but for `skip`."""
    count = len(detections.xyxy)
    columns = {name: getattr(detections, name) for name in fields.VECTORS}
    columns = {name: column for name, column in columns.items() if column is not None}
    for key, column in detections.data.items():
        if key != skip and isinstance(column, list | np.ndarray):
            is_taken = key in columns or key == "geometry"  # geopandas would overwrite the shapes
            columns[f"data.{key}" if is_taken else str(key)] = fields.per_row(column, count)
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    for name, column in columns.items():
        if (values := _plain_column(column)) is not None:
            for row, value in zip(rows, values, strict=True):
                row[name] = value
    return rows


def _plain_column(column: fields.Column) -> list[Any] | None:
    """Return a column as JSON's own types, or None unless it has one value a row."""
    if isinstance(column, np.ndarray):
        if math.prod(column.shape[1:]) != 1 or column.dtype.kind == "V":
            return None
        column = column.reshape(len(column))
        if column.dtype.kind in "biuU":
            return list(column.tolist())
        column = list(column) if column.dtype.kind in "mM" else column.tolist()
    if all(type(value) is float for value in column):
        return [value if math.isfinite(value) else None for value in column]
    return None if any(map(_has_parts, column)) else list(map(_plain, column))


def _has_parts(value: object) -> bool:
    is_text = isinstance(value, str | bytes)
    return isinstance(value, Collection) and not is_text and getattr(value, "ndim", 1) > 0


def _plain(value: Any) -> bool | int | float | str | None:
    """JSON has no NaN, so what is missing is None. What is no number, such as a date, is text."""
    if value is None or value is np.ma.masked:
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        return None if np.isnat(value) else str(value)
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, float | np.floating):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, int | str):
        return value
    pandas = sys.modules.get("pandas")
    return None if pandas and pandas.isna(value) else str(value)
