"""The geometry of a set's rows as the writers take it: some images at a time, in flat arrays.

Each row has a box, and perhaps an outline: a mask, rings or corners. It is what its outline covers,
or else its box.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    batches,
    corner_envelopes,
    locate,
    take_rows,
)
from geomkit._core import Divisor, Kind, spans
from geomkit._detections.columns import Columns
from geomkit._formats import segmentations
from geomkit._formats.table import FromDetections, FromFiles, LabelSet
from geomkit._geometry import BOXES, MASKS, POLYGONS, QUADS, present
from geomkit._masks import runs
from geomkit._polygons import fill, pack, trace
from geomkit._polygons.pack import Nested
from geomkit.compact import CompactMask
from geomkit.options import MetricTarget
from geomkit.polygons import Polygons

# Only about this many shapes exist at once. It affects speed and memory, never a result.
_ROWS_PER_BATCH = 4_096
# Platforms differ in the last bit of a sine, so fitted corners keep this many digits of their size.
_FITTED_DIGITS = 9
_POWERS_OF_TEN = np.array([10**power for power in range(19)], np.float64)


@dataclass(frozen=True, eq=False)
class Batch:
    """N rows, which are all those of some images. A row has at most one kind of outline."""

    images: slice  # of the set
    rows: slice
    sizes: Ints  # (N, 2) width and height of each row's image; 0 where unknown
    xyxy: Floats  # (N, 4); NaN where no box was given
    corners: Floats  # (N, 4, 2); NaN where there are none
    rings: Nested  # N shapes, of which some may have no points
    is_encoded: Bools  # (N,): which rows have masks
    masks: tuple[Ints, Ints]  # the spans and offsets of those rows

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def has_corners(self) -> Bools:
        """Which rows have corners."""
        return ~np.isnan(self.corners[:, 0, 0])

    @property
    def has_outline(self) -> Bools:
        """Which rows are more than a box."""
        return self.is_encoded | self.has_corners | (np.diff(self.rings.point_starts) > 0)

    @property
    def has_geometry(self) -> Bools:
        """Which rows have an outline or a box."""
        return self.has_outline | ~np.isnan(self.xyxy[:, 0])

    @property
    def have_canvases(self) -> Bools:
        """Which rows' images have a size at which there can be masks."""
        return segmentations.have_canvases(self.sizes)

    @cached_property
    def drawn(self) -> Nested:
        """Each row as polygons, but for the masks, which are empty here."""
        is_quad = self.has_corners | ~self.has_outline
        corners = BOXES.as_corners(np.nan_to_num(self.xyxy))
        corners[self.has_corners] = QUADS.prepare(self.corners[self.has_corners]).values
        return pack.overwrite(self.rings, is_quad, pack.of_array(corners[is_quad]))

    @cached_property
    def outlines(self) -> Polygons:
        """Each row as polygons. Masks are outlined along the edges of their pixels."""
        traced = trace.rings_of_runs(*self.masks, self.sizes[self.is_encoded, 1])
        return Polygons._around(pack.overwrite(self.drawn, self.is_encoded, traced))

    @cached_property
    def extents(self) -> Floats:
        """The `(N, 5)` envelope and area of each row."""
        extents = _core.prepare_polygons(self.drawn).extents.copy()
        heights = self.sizes[self.is_encoded, 1]
        extents[self.is_encoded] = _core.prepare(Kind.RUNS, *self.masks, heights).extents
        return extents

    @cached_property
    def boxes(self) -> Floats:
        """The `(N, 4)` box that each row came with, or else its envelope."""
        is_absent = np.isnan(self.xyxy)
        return np.where(is_absent, self.extents[:, :4], self.xyxy) if is_absent.any() else self.xyxy

    def rectangles(self) -> Floats:
        """Return each row's own corners, its box's, or those of the smallest rectangle round it."""
        corners = np.where(np.isnan(self.corners), BOXES.as_corners(self.boxes), self.corners)
        if (is_fitted := self.has_outline & ~self.has_corners).any():
            fitted = POLYGONS.rectangles(self.outlines[is_fitted])
            span = np.ptp(fitted, axis=1).max(axis=1)
            corners[is_fitted] = rounded(fitted, _FITTED_DIGITS - digits(span)[:, None, None])
        return corners

    def iou(self, written: Nested) -> Floats:
        """Return the IoU of each row with the shape that stands for it; 1 if neither has area."""
        before, after = self.outlines._prepared, _core.prepare_polygons(written)
        each = np.arange(len(self), dtype=np.int64)
        iou = _core.aligned(before, each, after, each, Divisor.UNION)
        return np.where((before.area > 0) | (after.area > 0), iou, 1.0)

    def converted(self, target: MetricTarget) -> Batch:
        """Return the rows with this kind of outline. Masks need canvases."""
        if target is MetricTarget.MASKS:
            return self.filled(~self.is_encoded)
        bare = _bare(self.images, self.rows, self.sizes, self.boxes)
        if target is MetricTarget.POLYGONS:
            return replace(bare, rings=self.outlines._nested)
        if target is MetricTarget.BOXES:
            return bare
        corners = self.rectangles()
        return replace(bare, xyxy=corner_envelopes(corners), corners=corners)

    def filled(self, chosen: Bools) -> Batch:
        """Return the rows, with masks by COCO's rule for `chosen` ones that had none."""
        widths, heights = self.sizes[chosen].T
        new = fill.runs(pack.take(self.drawn, chosen.nonzero()[0]), heights, widths, "coco")
        order = np.append(self.is_encoded.nonzero()[0], chosen.nonzero()[0]).argsort()
        return replace(
            self,
            corners=np.where(chosen[:, None, None], np.nan, self.corners),
            rings=_without(self.rings, chosen),
            is_encoded=self.is_encoded | chosen,
            masks=runs.take(*spans.concatenate([self.masks, new]), order),
        )


def in_batches(table: LabelSet) -> Iterator[Batch]:
    """Yield the rows of all images, in order."""
    for images in batches(np.diff(table.offsets) + 1, _ROWS_PER_BATCH):
        rows = slice(*table.offsets[[images.start, images.stop]].tolist())
        sizes = table.sizes.take(table.image[rows], axis=0)
        bare = _bare(images, rows, sizes, np.empty((len(sizes), 4)))
        if isinstance(table.source, FromFiles):
            yield _from_files(table, table.source, bare)
        else:
            yield _from_detections(table, table.source, bare)


def has_outlines(table: LabelSet) -> bool:
    """Return whether any row is more than a box."""
    return any(batch.has_outline.any() for batch in in_batches(table))


def is_scored(table: LabelSet) -> bool:
    """Return whether the rows have scores, which makes them results."""
    lacks_score = np.isnan(table.confidence)
    if lacks_score.any() and not lacks_score.all():
        raise ValueError(
            f"{place(table, lacks_score.argmax())} has no score, but "
            f"{place(table, lacks_score.argmin())} has one. Score all rows or none."
        )
    return not lacks_score.all()


def flagged_difficult(table: LabelSet) -> Bools:
    """Return which rows are to be ignored, or are set in the caller's `data["difficult"]`."""
    if isinstance(table.source, FromFiles):
        return table.ignore
    return table.ignore | Columns(*table.source).flags("difficult")


def require_pixels(table: LabelSet, form: str) -> None:
    """Refuse a set whose coordinates run from 0 to 1."""
    if table.normalised:
        raise ValueError(
            f"`labels` has normalised coordinates, but {form} needs pixels. Read it with the "
            "sizes of its images, by `resolution_wh`, `images` or `like`."
        )


def require_sizes(table: LabelSet, what: str, *, for_masks: bool = False) -> None:
    """Refuse a set with rows on an image of unknown size, or of one too large `for_masks`."""
    is_fit = segmentations.have_canvases(table.sizes) if for_masks else table.sizes.all(axis=1)
    for image in (~is_fit & (np.diff(table.offsets) > 0)).nonzero()[0][:1]:
        key, size = table.keys[image], tuple(table.sizes[image].tolist())
        raise ValueError(
            f"Image {key!r:.100} has the size {size}, which is too large for masks. Write polygons."
            if all(size)
            else f"Image {key!r:.100} has no size, which {what} need. Pass `Labels(labels, "
            "classes, resolution_wh=...)` with the (width, height) of all images, or of each."
        )


def place(table: LabelSet, row: Any) -> str:
    """Return what errors call a row."""
    image, within = locate(row, table.offsets)
    return f"`labels[{table.keys[image]!r:.100}]` row {within}"


def is_out_of_range(*xyxy: Floats) -> Bools:
    """Return which rows have a box with a coordinate that the readers refuse."""
    return np.asarray((np.abs(np.hstack(xyxy)) > _checks.FARTHEST_PIXEL).any(axis=1))


def digits(values: Array) -> Ints:
    """Return how many digits stand before the point in each number from 0."""
    return _POWERS_OF_TEN.searchsorted(values, side="right").astype(np.int64)


def rounded(values: Floats, decimals: Ints | int) -> Floats:
    """Return numbers that print with at most this many `decimals`, and never as `-0.0`."""
    scale = _POWERS_OF_TEN.take(decimals, mode="clip")
    return np.asarray(np.rint(values * scale) / scale + 0.0)


def _bare(images: slice, rows: slice, sizes: Ints, xyxy: Floats) -> Batch:
    """Return rows without outlines."""
    count = len(sizes)
    corners, is_encoded = np.full((count, 4, 2), np.nan), np.zeros(count, bool)
    rings, masks = pack.empty(count), spans.concatenate([])
    return Batch(images, rows, sizes, xyxy, corners, rings, is_encoded, masks)


def _without(rings: Nested, rows: Bools) -> Nested:
    return pack.overwrite(rings, rows, pack.empty(int(rows.sum())))


def _from_files(table: LabelSet, source: FromFiles, bare: Batch) -> Batch:
    some = source.select(table, np.arange(bare.rows.start, bare.rows.stop, dtype=np.int64))
    found = some.segmentations()
    if source.stored.corners is not None:
        bare.corners[~found.is_present] = take_rows(
            source.stored.corners, some.rows[~found.is_present]
        )
    xyxy = take_rows(source.stored.xyxy, some.rows)
    masks = found.decoded() if found.counts else bare.masks
    return replace(bare, xyxy=xyxy, rings=found.rings, is_encoded=found.is_encoded, masks=masks)


def _from_detections(table: LabelSet, source: FromDetections, bare: Batch) -> Batch:
    """Fill in `bare`. Polygons come before masks, as everywhere, but COCO's crowds are masks."""
    rings, masks, is_crowd = [], [], table.iscrowd[bare.rows]
    has_rings = np.zeros(len(bare), bool)
    bounds = (table.offsets[bare.images.start : bare.images.stop + 1] - bare.rows.start).tolist()
    for image, name, rows in zip(
        source.images[bare.images],
        source.names[bare.images],
        map(slice, bounds, bounds[1:]),
        strict=True,
    ):
        kinds = present(image)
        bare.xyxy[rows] = BOXES.read(image, name)
        if QUADS in kinds:
            bare.corners[rows] = QUADS.read(image, name)
        if POLYGONS in kinds:
            rings.append(POLYGONS.read(image, name)._nested)
            has_rings[rows] = True
        if MASKS in kinds:
            bare.is_encoded[rows] = is_encoded = is_crowd[rows] | ~has_rings[rows]
            chosen = CompactMask._read(MASKS.read(image, name), name)[is_encoded]._runs
            masks.append((chosen.spans, chosen.offsets))
    drawn = _without(
        pack.overwrite(bare.rings, has_rings, pack.concatenate(rings)), bare.is_encoded
    )
    bare.corners[bare.is_encoded | (np.diff(drawn.point_starts) > 0)] = np.nan
    return replace(bare, rings=drawn, masks=spans.concatenate(masks))
