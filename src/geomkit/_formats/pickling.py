"""What a pickle of `Labels` holds: version 1 of its state, which every later release must read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from geomkit import _checks
from geomkit._arrays import BOX_CORNERS, Array, Floats
from geomkit._checks.state import require
from geomkit._detections import fields
from geomkit._formats.faults import Faults, InFiles, InList
from geomkit._formats.linking import Classes, Images, checked_classes
from geomkit._formats.segmentations import CocoValues, Unread
from geomkit._formats.table import (
    FromDetections,
    LabelSet,
    Rows,
    assemble,
    from_detections,
    have_masks,
)
from geomkit._polygons.pack import Nested
from geomkit.polygons import Polygons

_FLAGS = ("declared", "normalised", "skips")


def to_state(table: LabelSet) -> dict[str, Any]:
    """Return the images and classes, and the caller's detections or else the rows of the files."""
    saved = table.images._asdict() | {key: getattr(table, key) for key in _FLAGS}
    saved |= {"classes": table.classes, "skipped": table.skipped}
    if isinstance(table.source, FromDetections):
        return saved | {"detections": list(map(fields.as_dict, table.source.images))}
    stored, where, _ = table.source
    saved |= stored._asdict() | {"data": dict(stored.data), "where": dict(vars(where))}
    if isinstance(unread := stored.segmentations, Nested):
        saved["segmentations"] = Polygons._around(unread)
    elif unread is not None:
        saved["segmentations"] = unread.parsed()  # unchecked, as in the file
    return saved


def from_state(saved: dict[str, Any]) -> LabelSet:
    """Return the set that `to_state` was given, after checking all that other code relies on."""
    images = _images(saved)
    for key in _FLAGS:
        require(isinstance(saved[key], bool), key)
    require(_are_texts(saved["skipped"]), "skipped")
    rest: dict[str, Any] = {key: saved[key] for key in _FLAGS}
    rest["skipped"] = tuple(saved["skipped"])
    classes = Classes(checked_classes(saved["classes"]), saved["declared"])
    if "detections" in saved:
        each = zip(images.keys, saved["detections"], strict=True)
        table = from_detections({key: SimpleNamespace(**own) for key, own in each}, classes.names)
        require((table.sizes == images.sizes)[have_masks(table)].all(), "sizes")
        return replace(table, **images._asdict(), **rest)
    rows = _rows(saved, len(images.keys), classes)
    faults = Faults(where=_where(saved["where"], len(rows.image)))
    return replace(assemble(images, classes, rows, faults), **rest)


def _images(saved: dict[str, Any]) -> Images:
    keys, names, ranks = saved["keys"], saved["file_names"], saved["ranks"]
    require(isinstance(keys, list) and len(set(keys)) == len(keys), "keys")
    sizes = _array(saved, "sizes", np.int64, len(keys), 2)
    require(((sizes >= 0) & (sizes <= _checks.MAX_CELLS)).all(), "sizes")
    require(names is None or (_are_texts(names) and len(names) == len(keys)), "file_names")
    if ranks is not None:
        ranks = _array(saved, "ranks", np.int64, len(keys))
        require((np.sort(ranks) == np.arange(len(keys))).all(), "ranks")
    return Images(keys, sizes, names, ranks)


def _rows(saved: dict[str, Any], images: int, classes: Classes) -> Rows:
    count = len(saved["image"])
    image, class_id = (_array(saved, key, np.int64, count) for key in ("image", "class_id"))
    require(((image >= 0) & (image < images)).all(), "image")
    require(np.isin(class_id, list(classes.names)).all(), "class_id")
    xyxy = _array(saved, "xyxy", np.float64, count, 4)
    is_derived = np.isnan(xyxy).all(axis=1)
    is_box = _are_near(xyxy[:, BOX_CORNERS]) & (xyxy[:, :2] <= xyxy[:, 2:]).all(axis=1)
    require((is_box | is_derived).all(), "xyxy")
    confidence = corners = None
    if saved["confidence"] is not None:
        confidence = _checks.finite(_array(saved, "confidence", np.float64, count), "confidence")
    if saved["corners"] is not None:
        corners = _array(saved, "corners", np.float64, count, 4, 2)
        require((_are_near(corners) | np.isnan(corners).all(axis=(1, 2))).all(), "corners")
    data = {**saved["data"]}
    for key in data:
        values = _array(data, key, np.float64, count)
        require(not ((values < 0) | np.isinf(values)).any(), key)
    return Rows(image, class_id, confidence, xyxy, corners, _unread(saved, count), data)


def _unread(saved: dict[str, Any], count: int) -> Unread:
    if (values := saved["segmentations"]) is None:
        return None
    require(isinstance(values, list | Polygons) and len(values) == count, "segmentations")
    if isinstance(values, Polygons):
        return values._nested
    return CocoValues.of(values)


def _where(saved: dict[str, Any], count: int) -> InList | InFiles:
    if "ids" in saved:
        listed = InList(saved["name"], list(saved["ids"]))
        if saved["places"] is None:
            require(len(listed.ids) == count, "ids")
            return listed
        places = _array(saved, "places", np.int64, count)
        require(((places >= 0) & (places < len(listed.ids))).all(), "places")
        return listed.only(places)
    require(_are_texts(paths := saved["paths"]) and (paths or not count), "paths")
    first_rows = _array(saved, "first_rows", np.int64, len(paths))
    return InFiles(paths, first_rows, _array(saved, "lines", np.int64, count))


def _array(saved: Mapping[str, Any], key: str, dtype: type, *shape: int) -> Array:
    values = saved[key]
    require(type(values) is np.ndarray and values.shape == shape, key)
    require(np.can_cast(values.dtype, dtype), key)
    return np.ascontiguousarray(values, dtype)


def _are_texts(values: object) -> bool:
    return isinstance(values, list | tuple) and all(isinstance(each, str) for each in values)


def _are_near(corners: Floats) -> Array:
    return np.asarray((np.abs(corners) <= _checks.MAX_COORDINATE).all(axis=(1, 2)))
