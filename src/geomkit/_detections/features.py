"""Turn detections into GeoJSON features: the most precise geometry, and plain properties."""

from __future__ import annotations

import math
import sys
from collections.abc import Collection
from typing import Any

import numpy as np

from geomkit._detections import fields
from geomkit._geometry import DetectionsLike, most_precise
from geomkit._polygons import geojson


def feature_collection(detections: DetectionsLike) -> geojson.Json:
    """Return one feature for each row."""
    geometry, count = most_precise(detections), len(detections.xyxy)
    polygons = geometry.as_polygons(geometry.read(detections, "detections"))
    columns = {name: getattr(detections, name) for name in fields.ARRAY_FIELDS[2:]}
    columns = {name: column for name, column in columns.items() if column is not None}
    for key, column in detections.data.items():
        if key != geometry.key and isinstance(column, list | np.ndarray):
            is_taken = key in columns or key == "geometry"  # geopandas would overwrite the shapes
            columns[f"data.{key}" if is_taken else str(key)] = fields.per_row(column, count)
    properties: list[geojson.Json] = [{} for _ in range(count)]
    for name, column in columns.items():
        if (values := _plain_column(column)) is not None:
            for own, value in zip(properties, values, strict=True):
                own[name] = value
    shapes = geojson.geometries(polygons._nested, polygons.area, "detections")
    return geojson.feature_collection(shapes, properties)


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
