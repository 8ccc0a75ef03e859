"""Put detections together: the rows of several objects in one, or a group of rows in one row."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from geomkit import _checks
from geomkit._arrays import Array, Bools, ignoring_underflow
from geomkit._core import Groups
from geomkit._detections import fields
from geomkit._detections.equality import equal
from geomkit._detections.fields import ARRAY_FIELDS, Column, Fields, per_row
from geomkit._geometry import BOXES, MASKS, DetectionsLike, Geometry, present
from geomkit._geometry.kind import concatenate_rows, overwrite_rows
from geomkit.config import HEADING_DATA_FIELD, NATIVE_OBB_DATA_FIELD


def concatenate(parts: Mapping[int, DetectionsLike], argument: str) -> Fields:
    """Return the rows of all `parts`, which are keyed by their place in `argument`."""
    (first_place, first), *others = parts.items()
    for place, part in others:
        if difference := _difference(first, part):
            raise ValueError(
                f"`{argument}` items {first_place} and {place} differ in {difference}. "
                "Make them agree before merging."
            )
    items = parts.values()
    result: Fields = {"data": {}, "metadata": dict(first.metadata or {})}
    for name in ARRAY_FIELDS:
        if getattr(first, name) is not None:
            join = MASKS.concatenate if name == "mask" else partial(_join_field, argument)
            result[name] = join([getattr(part, name) for part in items], name)
    for key in first.data:
        columns = [per_row(part.data[key], len(part.xyxy)) for part in items]
        result["data"][key] = _join(columns)
    return result


def _difference(a: DetectionsLike, b: DetectionsLike) -> str | None:
    for name in ARRAY_FIELDS:
        if (getattr(a, name) is None) != (getattr(b, name) is None):
            return f"whether `{name}` is None"
    if a.mask is not None and a.mask.shape[1:] != b.mask.shape[1:]:
        return f"mask size, {a.mask.shape[1:]} and {b.mask.shape[1:]}"
    if a.data.keys() != b.data.keys():
        return f"`data` keys, {list(a.data)} and {list(b.data)}"
    for key, column in a.data.items():
        both_arrays = isinstance(column, np.ndarray) and isinstance(b.data[key], np.ndarray)
        if both_arrays and column.shape[1:] != b.data[key].shape[1:]:
            return f"the shape of `data[{key!r}]`"
    return None if equal(a.metadata or {}, b.metadata or {}, equal_nan=True) else "`metadata`"


def _join(columns: Sequence[Any]) -> Column:
    if any(isinstance(column, list) for column in columns):
        return list(chain.from_iterable(columns))
    return concatenate_rows(columns)


def _join_field(argument: str, columns: Sequence[Any], name: str) -> Column:
    joined = _join(columns)
    if isinstance(joined, np.ndarray) and joined.dtype == object:
        if {column.dtype.kind for column in columns} == {"S", "U"}:
            with suppress(UnicodeDecodeError):  # ASCII bytes are the same ids as their text
                return _join([column.astype(str) for column in columns])
        dtypes = sorted({str(column.dtype) for column in columns})
        if "object" not in dtypes:
            raise ValueError(
                f"`{argument}` holds `{name}` as {' and '.join(dtypes)}, and no dtype keeps "
                "all those values exact. Convert them to one dtype before merging."
            )
    return joined


def merged_fields(detections: DetectionsLike, groups: Groups) -> Fields:
    """Return the fields of one row for each group. A group of one keeps its row unchanged."""
    result = fields.select(detections, groups.leaders)
    if (merged := (groups.sizes > 1) & ~_are_native(detections, groups)).any():
        some = groups.take(merged.nonzero()[0])
        scores = _mean_scores(detections.confidence, BOXES.read(detections, "detections"), some)
        result["confidence"] = overwrite_rows(result["confidence"], merged, scores)
        replace_shapes(result, merged, detections, lambda kind, shapes: kind.merge(shapes, some))
    return result


@ignoring_underflow
def replace_shapes(
    result: Fields, merged: Bools, detections: DetectionsLike, make: Callable[[Geometry, Any], Any]
) -> None:
    """Put what `make` derives from each geometry of `detections` in the `merged` rows."""
    geometries = present(detections)
    if any(geometry.sets_xyxy for geometry in geometries):
        geometries.remove(BOXES)
    for geometry in geometries:
        shapes = make(geometry, geometry.read(detections, "detections"))
        home = geometry.home(result)
        home[geometry.key] = geometry.overwrite(home[geometry.key], merged, shapes)
        if geometry.sets_xyxy:
            result["xyxy"] = overwrite_rows(result["xyxy"], merged, geometry.envelope(shapes))


def _are_native(detections: DetectionsLike, groups: Groups) -> Bools:
    """Return which groups hold boxes with a heading, whose order of corners merging would lose."""
    if not {NATIVE_OBB_DATA_FIELD, HEADING_DATA_FIELD} <= detections.data.keys():
        return np.zeros(len(groups.starts), dtype=bool)
    name, count = f"detections.data[{NATIVE_OBB_DATA_FIELD!r}]", len(detections.xyxy)
    flags = _checks.array(per_row(detections.data[NATIVE_OBB_DATA_FIELD], count), name)
    if flags.size != count:
        raise ValueError(f"`{name}` has shape {flags.shape}. Pass one bool a row: ({count},).")
    native = flags.reshape(count).astype(bool)[groups.members]
    leaders: Bools = native[groups.starts]
    if len(odd := groups.members[native != leaders.repeat(groups.sizes)]):
        raise ValueError(
            f"`{name}` differs between row {odd[0]} and the row that it would merge into. "
            "Merge native and ordinary rows separately."
        )
    return leaders


@ignoring_underflow
def _mean_scores(scores: Array, xyxy: Array, groups: Groups) -> Array:
    """Return each group's score, weighted by box area; the leader's if there is no area."""
    members, starts = groups
    weights = BOXES.prepare(xyxy).area[members]
    weights[starts[np.add.reduceat(weights, starts) == 0]] = 1
    weights /= np.add.reduceat(weights, starts).repeat(groups.sizes)
    mean = np.add.reduceat(weights * scores[members], starts)
    return _checks.narrowed(mean, np.dtype(np.float32), "confidence")
