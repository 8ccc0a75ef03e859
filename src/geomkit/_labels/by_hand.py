"""The table of detections that the caller has built."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from geomkit import _checks, _inputs
from geomkit._arrays import (
    Array,
    Ints,
    locate,
    offsets_of,
    run_starts,
    take_rows,
)
from geomkit._core import Shapes
from geomkit._detections import fields, inputs
from geomkit._detections.fields import DetectionsLike
from geomkit._detections.geometry import BY_TARGET, MASKS, POLYGONS, Geometry
from geomkit._labels import classes as _classes
from geomkit._labels.table import Measured, Table, mask_shapes
from geomkit._masks import spans
from geomkit._outlines import edges, nesting
from geomkit.compact import as_compact
from geomkit.config import AREA_DATA_FIELD, CLASS_NAME_DATA_FIELD, ISCROWD_DATA_FIELD
from geomkit.detections import Detections
from geomkit.options import MetricTarget


def table(mapping: object, classes: object, name: str = "mapping") -> Table:
    """Return the table of a mapping from key to detections. Errors call that `name`."""
    if not isinstance(mapping, Mapping):
        raise TypeError(
            f"`{name}` is of type {type(mapping).__name__}. Pass a dict from each image's key to "
            "its `Detections`; for a list, `dict(enumerate(images))`."
        )
    names = [f"{name}[{key!r}]" for key in mapping]
    for image, label in zip(mapping.values(), names, strict=True):
        fields.check_detections(image, label)
    source = Given([_Fields.of(image) for image in mapping.values()], names)
    class_id = source.column(_class_ids, np.int64)
    offsets = offsets_of(np.array([len(image.xyxy) for image in source.images], np.int64))
    known = source.class_names(class_id) if classes is None else _classes.checked(classes)
    if len(unknown := np.isin(class_id, list(known), invert=True).nonzero()[0]):
        image, row = locate(unknown[0], offsets)
        raise ValueError(
            f"`{names[image]}` row {row} has class {class_id[unknown[0]]}, "
            "which `classes` lacks. Add it there."
        )
    sizes = [(0, 0) if image.mask is None else image.mask.shape[:0:-1] for image in source.images]
    return Table(
        keys=list(mapping),
        sizes=np.array(sizes, np.int64).reshape(-1, 2),
        offsets=offsets,
        classes=known,
        declared=classes is not None,
        class_id=class_id,
        confidence=source.column(_scores, np.float64),
        area=source.data(AREA_DATA_FIELD, np.nan, least=0),
        iscrowd=source.data(ISCROWD_DATA_FIELD, 0) != 0,
        ignore=source.data("ignore", 0) != 0,
        source=source,
    )


@dataclass(slots=True)
class _Fields:
    """The arrays that an object held when it was passed, whatever is assigned to it later."""

    xyxy: Any
    mask: Any
    confidence: Any
    class_id: Any
    tracker_id: Any
    data: Any
    metadata: Any

    @classmethod
    def of(cls, image: DetectionsLike) -> _Fields:
        arrays = image.xyxy, image.mask, image.confidence, image.class_id, image.tracker_id
        return cls(*arrays, dict(image.data), dict(image.metadata or {}))


@dataclass(frozen=True)
class Given:
    """The caller's detections, and what errors call each."""

    images: list[_Fields]
    names: list[str]

    def detections(self, table: Table, image: int) -> Detections:
        """Return a new object with the caller's arrays."""
        own = _Fields.of(self.images[image])
        return Detections(**{field: getattr(own, field) for field in own.__slots__})

    def measured(self, table: Table, target: MetricTarget, rows: Ints) -> Measured:
        """Return the shapes of rows, checked only now."""
        geometry, images = BY_TARGET[target], table.image.take(rows)
        starts = run_starts(images)
        within = np.split(rows - table.offsets.take(images), starts[1:])
        parts = [
            (geometry.read(self.images[image], self.names[image]), own)
            for image, own in zip(images[starts].tolist(), within, strict=False)
        ]
        shapes = _JOINS.get(geometry, _join_arrays)(geometry, parts)
        return Measured(shapes, shapes.area)

    def column(self, read: Callable[[DetectionsLike, str], Array], dtype: type) -> Array:
        """Return what `read` gives for each image that has rows, as one array."""
        named = zip(self.images, self.names, strict=True)
        parts = [read(image, name) for image, name in named if len(image.xyxy)]
        return np.concatenate([np.empty(0, dtype), *parts], dtype=dtype)

    def data(self, key: str, absent: float, least: float = -np.inf) -> Array:
        """Return a column of numbers in `data`, with `absent` for the images that lack it."""

        def read(image: DetectionsLike, name: str) -> Array:
            count, label = len(image.xyxy), f"{name}.data[{key!r}]"
            if key not in image.data:
                return np.full(count, absent)
            values = _inputs.vector(fields.per_row(image.data[key], count), label, count)
            _checks.require(values >= least, values, label, f"is below {least}. Fix or remove it.")
            return values

        if any(key in image.data for image in self.images):
            return self.column(read, np.float64)
        return np.full(sum(len(image.xyxy) for image in self.images), absent)

    def class_names(self, class_id: Ints) -> dict[int, str]:
        """Return the name in `data["class_name"]` of each id that occurs, or else its digits."""
        named: dict[int, str] = {}
        for image in self.images:
            if len(image.xyxy) and CLASS_NAME_DATA_FIELD in image.data:
                names = fields.per_row(image.data[CLASS_NAME_DATA_FIELD], len(image.xyxy))
                named.update(zip(image.class_id.tolist(), names, strict=True))
        return {each: str(named.get(each, each)) for each in np.unique(class_id).tolist()}


def _class_ids(image: DetectionsLike, name: str) -> Array:
    if image.class_id is None:
        raise ValueError(f"`{name}.class_id` is None. Give each row a class, if only 0.")
    ids, label = inputs.classes(image, name), f"{name}.class_id"
    return (
        ids if ids.dtype.kind == "i" else _checks.whole(_checks.numbers(ids, label, "biuf"), label)
    )


def _scores(image: DetectionsLike, name: str) -> Array:
    if image.confidence is None:
        return np.full(len(image.xyxy), np.nan)
    return inputs.confidence(image, name)


_Parts = Sequence[tuple[Any, Ints]]  # the checked geometry of an image, and the rows to take


def _join_arrays(geometry: Geometry, parts: _Parts) -> Shapes:
    taken = [take_rows(values, rows) for values, rows in parts]
    return geometry.prepare(np.concatenate(taken) if taken else geometry.check([], ""))


def _join_masks(_: Geometry, parts: _Parts) -> Shapes:
    taken = [as_compact(masks, "mask")._take(rows)._runs for masks, rows in parts]
    heights = np.array([own.height for own in taken], np.int64)
    joined = spans.concatenate([(own.spans, own.offsets) for own in taken])
    return mask_shapes(*joined, heights.repeat([len(rows) for _, rows in parts]))


def _join_polygons(_: Geometry, parts: _Parts) -> Shapes:
    taken = [nesting.take(polygons._nested, rows) for polygons, rows in parts]
    return edges.prepare(nesting.concatenate(taken))


_JOINS = {MASKS: _join_masks, POLYGONS: _join_polygons}
