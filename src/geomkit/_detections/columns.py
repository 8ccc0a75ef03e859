"""Detections as flat columns: checked arrays for `Labels` and scoring, plain values for GeoJSON."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from geomkit import _checks, _geometry
from geomkit._arrays import Array, Bools, Floats, Ints
from geomkit._detections import fields
from geomkit._geometry import DetectionsLike, Geometry
from geomkit.config import AREA_DATA_FIELD, CLASS_NAME_DATA_FIELD


class Columns:
    """Some images, and what errors call each. Every column is a new array.

    Attributes:
        counts: The number of rows of each image.
        missing: What is raised for a field that an image lacks.
    """

    missing: type[Exception] = ValueError

    def __init__(self, images: Sequence[DetectionsLike], names: Sequence[str]) -> None:
        self.images, self.names = images, names
        self.counts = [len(image.xyxy) for image in images]

    def class_ids(self, absent: int | None = None) -> Ints:
        """Return the classes. An image without them gets `absent`; None makes that an error."""
        read = partial(fields.class_ids, missing=self.missing)
        return self._column(read, lambda image: image.class_id, absent, np.int64)

    def scores(self, absent: float | None = None) -> Floats:
        """Return the scores, likewise."""
        read = partial(fields.confidence, missing=self.missing)
        return self._column(read, lambda image: image.confidence, absent, np.float64)

    def areas(self) -> Floats:
        """Return `data["area"]`, and NaN for the images without it."""
        return self._data(AREA_DATA_FIELD, np.nan)

    def flags(self, key: str) -> Bools:
        """Return which rows are set in `data[key]`, for the images that have it."""
        return self._data(key, 0).astype(bool)

    def class_names(self) -> dict[int, str]:
        """Return the name in `data["class_name"]` of each id that has one. The last counts."""
        named: dict[int, Any] = {}
        for image, count in zip(self.images, self.counts, strict=True):
            if count and CLASS_NAME_DATA_FIELD in image.data and image.class_id is not None:
                names = fields.per_row(image.data[CLASS_NAME_DATA_FIELD], count)
                names = names.tolist() if isinstance(names, np.ndarray) else names
                named.update(zip(image.class_id.tolist(), names, strict=True))
        return {class_id: str(name) for class_id, name in named.items()}

    def geometry(self, kind: Geometry) -> list[Any]:
        """Return the checked shapes of each image. They may be the caller's own arrays."""
        return self._each(lambda image, name: kind.read(image, name, self.missing))

    def failed(self, place: int, error: Exception) -> Exception:
        """Return what to raise, when the image at `place` has failed a check with `error`."""
        return error

    def _data(self, key: str, absent: float) -> Floats:
        def read(image: DetectionsLike, name: str) -> Array:
            label, count = f"{name}.data[{key!r}]", len(image.xyxy)
            values = _geometry.vector(fields.per_row(image.data[key], count), label, count)
            if key == AREA_DATA_FIELD:
                _checks.require(values >= 0, values, label, "is negative. Fix or remove it.")
            return values

        if not any(key in image.data for image in self.images):
            return np.full(sum(self.counts), absent, np.float64)
        return self._column(read, lambda image: image.data.get(key), absent, np.float64)

    def _column(
        self, read: Callable[..., Array], stored: Callable[..., Any], absent: Any, dtype: type
    ) -> Array:
        def part(image: DetectionsLike, name: str) -> Array:
            if not len(image.xyxy) or (absent is not None and stored(image) is None):
                return np.full(len(image.xyxy), absent or 0, dtype)
            return read(image, name)

        return np.concatenate([np.empty(0, dtype), *self._each(part)], dtype=dtype)

    def _each(self, check: Callable[[Any, str], Any]) -> list[Any]:
        parts: list[Any] = []
        try:
            for image, name in zip(self.images, self.names, strict=True):
                parts.append(check(image, name))
        except (TypeError, ValueError) as error:
            raise self.failed(len(parts), error) from None
        return parts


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
