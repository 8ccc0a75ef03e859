"""The table of detections that the caller has built."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from geomkit._arrays import Array, Bools, Ints, locate, offsets_of, run_starts, take_rows
from geomkit._core import Shapes
from geomkit._detections import fields, inputs
from geomkit._detections.fields import DetectionsLike
from geomkit._detections.geometry import BY_TARGET, MASKS, POLYGONS, Geometry
from geomkit._labels import classes as _classes
from geomkit._labels.table import Measured, Table, mask_shapes
from geomkit._masks import spans
from geomkit._polygons import edges, nesting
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
    source = Given(list(map(fields.snapshot, mapping.values())), names)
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
        area=source.data(AREA_DATA_FIELD, inputs.areas, np.nan),
        iscrowd=source.flags(ISCROWD_DATA_FIELD),
        ignore=source.flags("ignore"),
        source=source,
    )


@dataclass(frozen=True)
class Given:
    """The caller's detections, and what errors call each."""

    images: list[DetectionsLike]
    names: list[str]

    def detections(self, table: Table, image: int) -> Detections:
        """Return a new object with the caller's arrays."""
        return Detections(**fields.as_dict(fields.snapshot(self.images[image])))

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

    def data(self, key: str, read: Callable[[DetectionsLike, str], Array], absent: float) -> Array:
        """Return a column of `data`, with `absent` for the images that lack it."""

        def or_absent(image: DetectionsLike, name: str) -> Array:
            return read(image, name) if key in image.data else np.full(len(image.xyxy), absent)

        if any(key in image.data for image in self.images):
            return self.column(or_absent, type(absent))
        return np.full(sum(len(image.xyxy) for image in self.images), absent)

    def flags(self, key: str) -> Bools:
        """Return which rows are set in a column of `data`."""
        return self.data(key, partial(inputs.flags, key=key), False)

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
    return inputs.class_ids(image, name)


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
