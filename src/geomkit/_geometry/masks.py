"""Masks on one canvas: dense, as `(N, H, W)` bools, or compact, as runs of pixels."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import Array, Bools, Floats, Ints
from geomkit._core import Candidates, Groups, Kind, Shapes, spans
from geomkit._core.clusters import Blend, Fused, Vote
from geomkit._geometry.boxes import BOXES
from geomkit._geometry.kind import Geometry, PointMap, concatenate_rows
from geomkit._geometry.quads import QUADS
from geomkit._masks import dense, runs, unions
from geomkit._masks.runs import is_compact
from geomkit._polygons import edges, fill, min_rect, trace
from geomkit.compact import CompactMask
from geomkit.options import MetricTarget, Position
from geomkit.polygons import Polygons

Stack: TypeAlias = Bools | CompactMask


class MaskGeometry(Geometry):
    """A result is stored as its input was. Where dense and compact masks meet, it is compact."""

    target = MetricTarget.MASKS
    key = "mask"
    has_canvas = True

    def check(self, value: Any, name: str) -> Any:
        return CompactMask._read(value, name) if is_compact(value) else _checks.masks(value, name)

    def is_stack(self, value: object) -> bool:
        """Return whether `value` can be kept in `Detections.mask` as it is."""
        return value.ndim == 3 if isinstance(value, np.ndarray) else is_compact(value)

    def overwrite(self, stored: Any, rows: Bools, masks: Stack) -> Stack:
        old = self.check(stored, "detections.mask")
        if not isinstance(masks, CompactMask):
            return dense.overwrite(old, rows, masks)
        if rows.all():
            return masks
        places = np.where(rows, len(old) - 1 + rows.cumsum(), np.arange(len(old)))
        return CompactMask.merge([old, masks])[places]

    def concatenate(self, parts: Sequence[Any], name: str) -> Stack:
        """Return unchecked stacks that share a canvas, as one."""
        if any(map(is_compact, parts)):
            return CompactMask.merge([CompactMask._read(part, name) for part in parts])
        return concatenate_rows(parts)

    def alike(self, first: Stack, second: Stack, names: str) -> tuple[Any, Any]:
        _checks.same_canvas(first.shape, second.shape, names)
        if isinstance(first, CompactMask) or isinstance(second, CompactMask):
            return CompactMask._read(first, "masks"), CompactMask._read(second, "masks")
        return first, second

    def prepare(self, masks: Stack) -> Shapes:
        return runs.prepare(masks._runs) if isinstance(masks, CompactMask) else dense.prepare(masks)

    def prepare_many(self, parts: Sequence[tuple[Stack, Ints]]) -> Shapes:
        taken = [CompactMask._read(masks, "mask")._take(rows)._runs for masks, rows in parts]
        heights = np.array([own.height for own in taken], np.int64)
        joined = spans.concatenate([(own.spans, own.offsets) for own in taken])
        return _core.prepare(Kind.RUNS, *joined, heights.repeat([len(rows) for _, rows in parts]))

    def area(self, masks: Stack) -> Ints:
        return masks.area if isinstance(masks, CompactMask) else dense.areas(masks)

    def envelope(self, masks: Stack) -> Ints:
        """Go along the pixels' edges, so that x2 and y2 are outside."""
        return runs.extents(masks._runs) if isinstance(masks, CompactMask) else dense.extents(masks)

    def centroids(self, masks: Stack) -> Ints:
        """Return the `(N, 2)` pixels that hold the centroids; zeros for a blank mask."""
        if isinstance(masks, CompactMask):
            return runs.centroids(masks._runs)
        return dense.centroids(masks)

    def anchors(self, masks: Stack, anchor: Position, xyxy: Array) -> Array:
        points = self.centroids(masks)
        filled = np.asarray(points.any(axis=1))
        if not filled.all():  # the top left pixel may be a centroid too
            filled[~filled] = self.envelope(masks[~filled]).any(axis=1)
        return points if filled.all() else np.where(filled[:, None], points, BOXES.centers(xyxy))

    def clip(self, masks: Stack, windows: Floats) -> Shapes:
        whole = CompactMask._read(masks, "masks")._runs
        pieces = runs.clipped(runs.shifted(whole, 0, 0), windows.astype(np.int64))
        return runs.prepare(runs.joined(pieces, whole.height, whole.width))

    def cover(self, masks: Stack, height: int, width: int) -> Array:
        """Return the union of the masks, cropped or padded."""
        union = self.merge(
            masks, Groups(np.arange(len(masks), dtype=np.int64), np.zeros(1, np.int64))
        )
        return np.asarray(self.shift(union, (0, 0), (width, height))).reshape(height, width)

    def convert(self, source: Geometry, shapes: Any, resolution_wh: object) -> Any:
        """Return compact masks. Other kinds are filled by COCO's rule."""
        if source is self:
            masks = CompactMask._read(shapes, "detections.mask")
            return masks if resolution_wh is None else self.shift(masks, (0, 0), resolution_wh)
        if len(shapes):
            _require_canvas(resolution_wh, "the image", "be drawn on")
        canvas = (0, 0) if resolution_wh is None else _image_shape(resolution_wh)
        filled = fill.runs(source.as_polygons(shapes)._nested, *canvas, "coco", "detections")
        return CompactMask._from_spans(*filled, canvas)

    def as_polygons(self, masks: Stack) -> Polygons:
        own = CompactMask._read(masks, "masks")._runs
        return Polygons._around(trace.rings_of_runs(own.spans, own.offsets, own.height))

    def outline(self, masks: Stack) -> Shapes:
        """Measuring needs only the edges, so no rings are traced."""
        return edges.of_masks(CompactMask._read(masks, "masks")._runs)

    def outer_points(self, masks: Stack) -> tuple[Array, Ints]:
        return min_rect.extremes(CompactMask._read(masks, "shapes")._runs)

    def move(self, stored: Any, offset: Array, resolution_wh: object) -> Stack:
        _require_canvas(resolution_wh, "the whole scene")
        moved: Stack = self.shift(self.check(stored, "masks"), offset, resolution_wh)
        return moved

    def shift(self, masks: Stack, offset: object, resolution_wh: object) -> Any:
        """Return the masks moved by whole pixels onto a new canvas, which crops them."""
        dx, dy = _checks.pair(offset, "offset", "(dx, dy)").tolist()
        if dx % 1 or dy % 1:
            raise ValueError(f"`offset` is {(dx, dy)}, but masks move by whole pixels. Round it.")
        if isinstance(masks, CompactMask):
            return masks.with_offset(int(dx), int(dy), _image_shape(resolution_wh))
        return dense.move(masks, int(dx), int(dy), *_checks.canvas(resolution_wh, len(masks)))

    def warp(self, masks: Stack, mapped: PointMap, resolution_wh: object) -> Stack:
        _require_canvas(resolution_wh, "the new image")
        height, width = _image_shape(resolution_wh)
        old = CompactMask._read(masks, "detections.mask")._runs
        new = fill.warped(old, partial(mapped, farthest=_checks.FARTHEST_PIXEL), height, width)
        return _stored_like(masks, CompactMask._of(new))

    def group(self, candidates: Candidates, threshold: float) -> Groups:
        return unions.group(candidates, threshold)

    def merge(self, masks: Stack, groups: Groups) -> Stack:
        """Return the union of each group."""
        if not isinstance(masks, CompactMask):
            return dense.unite(masks, groups)
        united = runs.unite(masks._runs.spans, masks._runs.offsets, groups)
        return CompactMask._from_spans(*united, masks.image_shape)

    def check_fusable(self, present: Sequence[Geometry]) -> None:
        if QUADS in present:
            raise ValueError(
                "`detections` has both masks and rotated boxes, which would disagree once fused. "
                "Remove `mask` or `data['xyxyxyxy']` first."
            )

    def blend(self, masks: Stack) -> Blend:
        own = CompactMask._read(masks, "detections.mask")._runs
        return Vote(own.spans, own.offsets, own.height)

    def fused(self, masks: Stack, fused: Fused, clusters: Ints, is_measured: bool) -> Stack:
        """Return each cluster's vote, or its union if boxes formed it."""
        if not is_measured:
            return self.merge(masks, fused.groups.take(clusters))
        assert isinstance(fused.blend, Vote)
        votes = fused.blend.of(fused.groups.take(clusters), fused.weights)
        assert votes.offsets is not None
        compact = CompactMask._from_spans(votes.values, votes.offsets, masks.shape[1:])
        return _stored_like(masks, compact)


def _stored_like(given: Stack, masks: CompactMask) -> Stack:
    return masks if isinstance(given, CompactMask) else masks.to_dense()


def _require_canvas(resolution_wh: object, of: str, purpose: str = "move onto") -> None:
    if resolution_wh is None:
        raise ValueError(
            f"`resolution_wh` is None, but masks need a canvas to {purpose}. "
            f"Pass the (width, height) of {of}."
        )


def _image_shape(resolution_wh: object) -> tuple[int, int]:
    width, height = _checks.image_shape(_checks.resolution(resolution_wh), "resolution_wh")
    return height, width


MASKS = MaskGeometry()
