"""What a metric keeps of each image: copies of a few columns, and never a mask."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import Array, Bools, Floats, Ints, label_keys
from geomkit._core import Divisor, Shapes
from geomkit._detections import fields, inputs
from geomkit._detections.fields import DetectionsLike
from geomkit._detections.geometry import BY_TARGET
from geomkit.options import MetricTarget

Pairs = tuple[Ints, Ints, Floats]  # prediction, target, overlap


class _MissingField(Exception):
    """An image lacks what the metric needs."""


class Reading(NamedTuple):
    """How a metric reads detections."""

    target: MetricTarget
    lowest_threshold: float
    cap: float = np.inf  # predictions for each image and class
    prediction_areas: bool = False  # whether `data["area"]` counts for predictions too
    lenient: bool = False  # whether a missing class or score stands for 0
    class_agnostic: bool = False
    class_mapping: Mapping[int, int] | None = None


class Rows(NamedTuple):
    """The predictions or the targets of one image. A column that it lacks is None."""

    class_id: Ints
    geometry: Floats | None  # boxes or corners
    area: Floats | None
    score: Floats | None = None
    crowd: Bools | None = None
    ignore: Bools | None = None


class Image(NamedTuple):
    """One image. Masks are measured at once, so they leave only their `pairs`."""

    predictions: Rows
    targets: Rows
    pairs: Pairs | None


def read_images(
    predictions: DetectionsLike | Sequence[DetectionsLike],
    targets: DetectionsLike | Sequence[DetectionsLike],
    reading: Reading,
) -> list[Image | Exception]:
    """Check and copy a batch. As in supervision, a missing field is for `compute` to raise."""
    found, wanted = _as_list(predictions, "predictions"), _as_list(targets, "targets")
    _checks.same_length(len(found), "predictions", len(wanted), "targets")
    images: list[Image | Exception] = []
    for place, (one, other) in enumerate(zip(found, wanted, strict=True)):
        try:
            images.append(_read_image(one, other, place, reading))
        # Fresh exceptions, because a traceback would keep the masks alive.
        except _MissingField as problem:
            images.append(ValueError(*problem.args))
        except KeyError as problem:
            images.append(KeyError(*problem.args))
    return images


def _as_list(value: object, name: str) -> list[DetectionsLike]:
    items: list[Any]
    items = [value] if hasattr(value, "xyxy") else _checks.sequence(value, name, "`Detections`")
    for place, item in enumerate(items):
        fields.check_detections(item, f"{name}[{place}]")
    return items


def _read_image(
    found: DetectionsLike, wanted: DetectionsLike, place: int, reading: Reading
) -> Image:
    name, other_name = f"predictions[{place}]", f"targets[{place}]"
    values = BY_TARGET[reading.target].read(found, name, _MissingField)
    other_values = BY_TARGET[reading.target].read(wanted, other_name, _MissingField)
    is_mask = reading.target is MetricTarget.MASKS
    has_score = found.confidence is not None or (len(values) and not reading.lenient)
    predictions = Rows(
        _class_ids(found, name, reading),
        None if is_mask else values.astype(np.float64),
        _areas(found, name) if reading.prediction_areas else None,
        score=inputs.confidence(found, name, _MissingField).astype(np.float64)
        if has_score
        else None,
    )
    targets = Rows(
        _class_ids(wanted, other_name, reading),
        None if is_mask else other_values.astype(np.float64),
        _areas(wanted, other_name),
        crowd=_flags(wanted, "iscrowd", other_name),
        ignore=_flags(wanted, "ignore", other_name),
    )
    if not is_mask:
        return Image(predictions, targets, None)

    _checks.same_canvas(values.shape, other_values.shape, f"`{name}` and `{other_name}`")
    a, b = (BY_TARGET[reading.target].prepare(masks) for masks in (values, other_values))
    crowd = np.zeros(len(b), dtype=bool) if targets.crowd is None else targets.crowd
    groups = predictions.class_id, targets.class_id
    return Image(
        predictions._replace(area=a.area) if predictions.area is None else predictions,
        targets._replace(area=b.area) if targets.area is None else targets,
        measure_pairs(a, b, groups, crowd, reading.lowest_threshold, np.ones(len(a), bool)),
    )


def _class_ids(detections: DetectionsLike, name: str, reading: Reading) -> Ints:
    count = len(detections.xyxy)
    if reading.class_agnostic:
        ids = np.full(count, -1)
    elif detections.class_id is None and (reading.lenient or not count):
        ids = np.zeros(count, dtype=np.int64)
    else:
        label = f"{name}.class_id"
        ids = _checks.whole(
            _checks.numbers(inputs.classes(detections, name, _MissingField), label, "biuf"),
            label,
        )
    if reading.class_mapping is None:
        return ids
    try:
        return np.array([reading.class_mapping[old] for old in ids.tolist()], dtype=np.int64)
    except KeyError as error:
        raise KeyError(f"`class_mapping` lacks class {error} of `{name}`. Add it.") from None


def _column(detections: DetectionsLike, key: str, name: str) -> Array:
    return _checks.vector(detections.data[key], f"{name}.data[{key!r}]", len(detections.xyxy))


def _flags(detections: DetectionsLike, key: str, name: str) -> Bools | None:
    return _column(detections, key, name) != 0 if key in detections.data else None


def _areas(detections: DetectionsLike, name: str) -> Floats | None:
    if "area" not in detections.data:
        return None
    areas = _column(detections, "area", name).astype(np.float64)
    _checks.require(areas >= 0, areas, f"{name}.data['area']", "is negative. Fix or remove it.")
    return areas


def measure_pairs(
    predictions: Shapes,
    targets: Shapes,
    labels: tuple[Ints, Ints],
    crowd: Bools,
    lowest: float,
    kept: Bools,
) -> Pairs:
    """Return the `kept` predictions' pairs with targets of their label that may reach `lowest`."""
    floor = lowest * (1 - 1e-6)  # leaves room for a comparison in float32
    group, target_group = label_keys(*labels)
    found = predictions.only(kept)
    single = _core.pairs(found, targets.only(~crowd), Divisor.UNION, floor, group, target_group)
    if not crowd.any():
        return single
    crowded = _core.pairs(found, targets.only(crowd), Divisor.FIRST, floor, group, target_group)
    i, j, overlap = (np.concatenate(column) for column in zip(single, crowded, strict=True))
    return i, j, overlap
