"""The kinds of geometry that detections carry: one row each, so that no other file asks which."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from geomkit import _checks, _core, _inputs, _stacks
from geomkit._arrays import (
    FLOAT64,
    Array,
    Bools,
    Floats,
    at_least_float32,
    columns,
    corner_envelopes,
    despite_underflow,
)
from geomkit._core import Candidates, Groups, Kind, Shapes
from geomkit._detections import anchors, covering, merging, outlines, regions, warping
from geomkit._detections.fields import DetectionsLike, Fields
from geomkit._fusion.blends import Blend, MeanBox, MeanRectangle, Vote
from geomkit._masks import unions
from geomkit.boxes import move_boxes, move_oriented_boxes
from geomkit.compact import CompactMask, as_compact
from geomkit.config import ORIENTED_BOX_COORDINATES, POLYGON_DATA_FIELD
from geomkit.masks import move_masks
from geomkit.options import MetricTarget, OverlapOn, Position, parse_option
from geomkit.polygons import Polygons


def _as_they_are(first: Any, second: Any, names: str) -> tuple[Any, Any]:
    return first, second


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """Where one kind of shape is kept, and how each job is done for it.

    All but `check`, `unpack` and `move` take what `read` returns.
    """

    key: str
    in_data: bool = False  # whether `key` is in `data`, not a field
    how_to_add: str = "Set it"
    check: Callable[[Any, str], Any]
    # Two sets that will be measured against each other pass through this before `prepare`.
    alike: Callable[[Any, Any, str], tuple[Any, Any]] = _as_they_are
    prepare: Callable[[Any], Shapes]
    area: Callable[[Any], Array]
    group: Callable[[Candidates, float], Groups] = _core.group
    merge: Callable[[Any, Groups], Any]  # duplicates, for NMM
    join: Callable[[Any, Groups], Any]  # the pieces that tiles cut an object into
    blend: Callable[[Any], Blend] | None = None  # for fusion
    unpack: Callable[[Shapes, Any], Any] = lambda fused, _: fused.values  # (fused, as these are)
    overwrite: Callable[[Any, Bools, Any], Any] = merging.overwrite  # (stored, rows, merged)
    envelope: Callable[[Any], Array]  # the xyxy around each; zeros for an empty shape
    sets_xyxy: bool = False  # whether a merged row's `xyxy` follows this geometry
    move: Callable[[Any, Array, Any], Any]  # (stored, offset, resolution_wh)
    warp: Callable[[Any, Floats, Any], Any] | None = None  # (shapes, matrix, resolution_wh)
    store: Callable[[Any], Any] = lambda shapes: shapes  # undoes `check`
    outline: Callable[[Any], Shapes]  # as polygons
    clip: Callable[[Any, Floats], Shapes]  # (shapes, a window for each)
    cover: Callable[[Any, int, int], Array]
    anchor: Callable[[Any, Position], Array] | None = None
    center_of_mass: Callable[[Any, Array], Array] | None = None  # (shapes, xyxy)

    def stored(self, detections: DetectionsLike) -> Any:
        """Return this geometry as it is stored, or None."""
        return detections.data.get(self.key) if self.in_data else getattr(detections, self.key)

    def home(self, fields: Fields) -> Fields:
        """Return the dict within `fields` that holds `key`."""
        home: Fields = fields["data"] if self.in_data else fields
        return home

    def read(
        self, detections: DetectionsLike, name: str, missing: type[Exception] = ValueError
    ) -> Any:
        """Return the checked geometry. An object with no rows has every kind."""
        label = f"{name}.data[{self.key!r}]" if self.in_data else f"{name}.{self.key}"
        value, count = self.stored(detections), len(detections.xyxy)
        if value is None and count:
            raise missing(f"`{label}` is missing. {self.how_to_add}, or measure boxes instead.")
        values = self.check([] if value is None else value, label)
        if len(values) != count:
            _checks.same_length(len(values), label, count, f"{name}.xyxy")
        return values


def _box_area(xyxy: Array) -> Array:
    x1, y1, x2, y2 = columns(xyxy.astype(FLOAT64, copy=False))
    area = despite_underflow(np.multiply, x2 - x1, y2 - y1)
    return _checks.narrowed(area, at_least_float32(xyxy.dtype), "xyxy")


def _move_masks(masks: Array, offset: Array, resolution_wh: tuple[int, int] | None) -> Array:
    if resolution_wh is None:
        raise ValueError(
            "`resolution_wh` is None, but masks need a canvas to move onto. "
            "Pass the (width, height) of the whole scene."
        )
    return move_masks(masks, offset, resolution_wh)


def _unpack_masks(fused: Shapes, like: _stacks.Stack) -> Any:
    assert fused.offsets is not None
    masks = CompactMask._from_spans(fused.values, fused.offsets, like.shape[1:])
    return _stacks.storage(like).from_compact(masks)


BOXES = Geometry(
    key="xyxy",
    check=_inputs.boxes,
    prepare=partial(_core.prepare, Kind.BOXES),
    area=_box_area,
    merge=merging.envelopes,
    join=merging.envelopes,
    blend=MeanBox,
    envelope=lambda xyxy: xyxy,
    move=lambda xyxy, offset, _: move_boxes(xyxy, offset),
    outline=regions.of_boxes,
    clip=regions.boxes_within,
    cover=covering.by_boxes,
    anchor=anchors.on_boxes,
)
CORNERS = Geometry(
    key=ORIENTED_BOX_COORDINATES,
    in_data=True,
    how_to_add="Build it with `Detections.from_oriented_boxes`",
    check=_inputs.corners,
    prepare=partial(_core.prepare, Kind.QUADS),
    area=lambda corners: _core.prepare(Kind.QUADS, corners).area.copy(),
    merge=merging.rectangles,
    join=merging.smallest_rectangles,
    blend=MeanRectangle,
    envelope=corner_envelopes,
    sets_xyxy=True,
    move=lambda corners, offset, _: move_oriented_boxes(corners, offset),
    warp=warping.corners,
    outline=regions.of_corners,
    clip=regions.corners_within,
    cover=covering.by_corners,
    anchor=anchors.on_corners,
)
MASKS = Geometry(
    key="mask",
    check=_stacks.read,
    alike=_stacks.alike,
    prepare=_stacks.prepare,
    area=lambda masks: _stacks.storage(masks).areas(masks),
    group=unions.group,
    merge=_stacks.unite,
    join=_stacks.unite,
    blend=lambda masks: Vote(as_compact(masks, "detections.mask")._runs),
    unpack=_unpack_masks,
    overwrite=_stacks.overwrite,
    envelope=lambda masks: _stacks.storage(masks).extents(masks),
    move=_move_masks,
    warp=warping.masks,
    outline=regions.of_masks,
    clip=regions.masks_within,
    cover=covering.by_masks,
    center_of_mass=anchors.mask_centroids,
)
POLYGONS = Geometry(
    key=POLYGON_DATA_FIELD,
    in_data=True,
    how_to_add="Build it with `Detections.from_polygons`",
    check=Polygons._of,
    prepare=lambda polygons: polygons._prepared,
    area=lambda polygons: polygons.area,
    merge=outlines.unite,
    join=outlines.unite,
    overwrite=outlines.overwrite,
    envelope=lambda polygons: polygons.xyxy,
    sets_xyxy=True,
    move=outlines.move,
    warp=warping.polygons,
    store=list,
    outline=lambda polygons: polygons._prepared,
    clip=regions.polygons_within,
    cover=covering.by_polygons,
    center_of_mass=anchors.polygon_centroids,
)

BY_TARGET: Mapping[MetricTarget, Geometry] = {
    MetricTarget.BOXES: BOXES,
    MetricTarget.ORIENTED_BOUNDING_BOXES: CORNERS,
    MetricTarget.MASKS: MASKS,
    MetricTarget.POLYGONS: POLYGONS,
}
_COARSEST_FIRST = tuple(BY_TARGET.values())


def present(detections: DetectionsLike) -> list[Geometry]:
    """Return the geometries that `detections` carries, from boxes to the most precise."""
    return [geometry for geometry in _COARSEST_FIRST if geometry.stored(detections) is not None]


def finest(detections: DetectionsLike, overlap_on: object = None) -> Geometry:
    """Return the most precise geometry present, or the one that `overlap_on` asks for."""
    if overlap_on is None:
        if POLYGON_DATA_FIELD in detections.data:
            return POLYGONS
        wants_masks = detections.mask is not None
    else:
        wants_masks = parse_option(OverlapOn, overlap_on, "overlap_on") is OverlapOn.MASK
    if wants_masks:
        return MASKS
    return BOXES if CORNERS.stored(detections) is None else CORNERS
