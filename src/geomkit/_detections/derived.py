"""What is worked out from every geometry of a detections object: merged and moved rows, anchors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from geomkit import _checks, _inputs
from geomkit._arrays import Array, Bools, ignoring_underflow
from geomkit._core import Groups
from geomkit._detections import fields, keypoints, merging, warping
from geomkit._detections.fields import DetectionsLike, Fields
from geomkit._detections.geometry import BOXES, MASKS, Geometry, present
from geomkit.options import Position


def merged_fields(detections: DetectionsLike, groups: Groups) -> Fields:
    """Return the fields of one row for each group. A group of one keeps its row unchanged."""
    result = fields.select(detections, groups.leaders)
    merged = (groups.sizes > 1) & ~_are_native(detections, groups)
    if merged.any():
        with np.errstate(under="ignore"):
            _merge_into(result, merged, detections, groups.take(merged.nonzero()[0]))
    return result


def _merge_into(result: Fields, merged: Bools, detections: DetectionsLike, groups: Groups) -> None:
    """Replace the `merged` rows of `result`, one for each of `groups`."""
    scores = merging.mean_score(detections.confidence, BOXES.read(detections, "detections"), groups)
    result["confidence"] = merging.overwrite(result["confidence"], merged, scores)
    replace_shapes(result, merged, detections, lambda kind, shapes: kind.merge(shapes, groups))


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
            result["xyxy"] = merging.overwrite(result["xyxy"], merged, geometry.envelope(shapes))


def _are_native(detections: DetectionsLike, groups: Groups) -> Bools:
    """Return which groups hold boxes with a heading, whose order of corners merging would lose."""
    if not {"native_obb", "heading"} <= detections.data.keys():
        return np.zeros(len(groups.starts), dtype=bool)
    name, count = "detections.data['native_obb']", len(detections.xyxy)
    flags = _checks.array(fields.per_row(detections.data["native_obb"], count), name)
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


def translated_fields(detections: DetectionsLike, offset: object, resolution_wh: object) -> Fields:
    """Return a copy of the fields with every geometry moved."""
    shift = _inputs.offset(offset)
    result = fields.select(detections, np.arange(len(detections.xyxy)), skip=("xyxy", "mask"))
    for geometry in present(detections):
        stored = geometry.stored(detections)
        moved = geometry.move(stored, shift, resolution_wh)
        geometry.home(result)[geometry.key] = list(moved) if type(stored) is list else moved
    keypoints.move(result["data"], len(detections.xyxy), lambda xy, _: keypoints.shifted(xy, shift))
    return result


def transformed_fields(detections: DetectionsLike, matrix: object, resolution_wh: object) -> Fields:
    """Return a copy of the fields with every geometry mapped, and `xyxy` around the finest."""
    mapping, rows = warping.check_matrix(matrix), np.arange(len(detections.xyxy))
    result = fields.select(detections, rows, skip=("xyxy", "mask"))
    xyxy, blank = np.zeros((len(rows), 4)), rows
    for geometry, warp in [(g, g.warp) for g in reversed(present(detections)) if g.warp]:
        moved = warp(geometry.read(detections, "detections"), mapping, resolution_wh)
        geometry.home(result)[geometry.key] = geometry.store(moved)
        xyxy[blank] = geometry.envelope(moved)[blank]
        blank = blank[~xyxy[blank].any(axis=1)]
    # A box is mapped only for want of anything finer: its corners may lie past the horizon.
    xyxy[blank] = warping.boxes(BOXES.read(detections, "detections"), blank, mapping)
    keypoints.move(
        result["data"], len(rows), lambda xy, owners: warping.points(xy, owners, mapping)
    )
    return result | {"xyxy": xyxy}


def anchor_points(detections: DetectionsLike, anchor: Position) -> Array:
    """Return one `(x, y)` for each row, on the most precise geometry that has such a point."""
    if anchor is Position.CENTER_OF_MASS:
        # With neither masks nor polygons, reading the masks says what is missing.
        geometry = [g for g in (MASKS, *present(detections)) if g.center_of_mass][-1]
        assert geometry.center_of_mass
        return geometry.center_of_mass(geometry.read(detections, "detections"), detections.xyxy)
    place, geometry = [(g.anchor, g) for g in present(detections) if g.anchor][-1]
    return place(geometry.read(detections, "detections"), anchor)
