"""The shapes of some rows of a label set, as scoring, lookups and the writers all take them.

Each row has a box, and perhaps an outline: a mask, rings or corners. It is what its outline covers,
or else its box.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import chain, compress
from operator import iadd
from typing import Any, ClassVar, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks, _clipping, _core, _pixels, _rings, _runs
from geomkit._arrays import Array, Bools, Floats, Ints, corner_envelopes, lengths_of, offsets_of
from geomkit._core import Divisor, Kind, Shapes, spans
from geomkit._formats import reading
from geomkit._formats.reading import Coordinate, Fields, Side, Where
from geomkit._geometry import BOXES, BY_TARGET, MASKS, POLYGONS, QUADS, DetectionsLike, present
from geomkit._rings import Nested
from geomkit._wording import either
from geomkit.compact import CompactMask
from geomkit.options import MetricTarget
from geomkit.polygons import Polygons

# The shapes of only about this many rows exist at once. It affects speed and memory, no result.
ROWS_PER_BATCH = 4_096
# Platforms differ in the last bit of a sine, so fitted corners keep this many digits of their size.
_FITTED_DIGITS = 9
_POWERS_OF_TEN = np.array([10**power for power in range(19)], np.float64)


@dataclass(frozen=True, eq=False)
class Batch:
    """The geometry of N rows. A row has a mask or rings, but never both."""

    rows: Ints  # of the set
    where: Where  # what errors call each of the set's rows
    sizes: Ints  # (N, 2) width and height of each row's image; 0 where unknown
    normalised: bool
    xyxy: Floats  # (N, 4); NaN where no box was given
    corners: Floats  # (N, 4, 2); NaN where there are none
    rings: Nested  # N shapes, of which some may have no points
    is_encoded: Bools  # (N,): which rows have masks
    masks: tuple[Ints, Ints]  # the spans and offsets of those rows

    @classmethod
    def of_boxes(
        cls, rows: Ints, where: Where, sizes: Ints, normalised: bool, xyxy: Floats
    ) -> Batch:
        """Return rows without outlines."""
        corners, is_encoded = np.full((len(rows), 4, 2), np.nan), np.zeros(len(rows), bool)
        rings, masks = _rings.empty(len(rows)), spans.concatenate([])
        return cls(rows, where, sizes, normalised, xyxy, corners, rings, is_encoded, masks)

    def __len__(self) -> int:
        return len(self.rows)

    def require(self, good: ArrayLike, problem: str) -> None:
        """Raise a `ValueError` for the first row that is not `good`."""
        if not np.all(good):
            self.refuse(int(np.argmin(good)), problem)

    def refuse(self, place: int, problem: str) -> NoReturn:
        """Raise a `ValueError` for the row at a `place` in the batch."""
        raise ValueError(f"{self.where(self.rows[place])}: {problem}") from None

    @cached_property
    def has_corners(self) -> Bools:
        """Which rows have corners."""
        return ~np.isnan(self.corners[:, 0, 0])

    @cached_property
    def has_rings(self) -> Bools:
        """Which rows have rings."""
        return np.diff(self.rings.point_starts) > 0

    @property
    def has_outline(self) -> Bools:
        """Which rows are more than a box."""
        return self.is_encoded | self.has_rings | self.has_corners

    @property
    def has_geometry(self) -> Bools:
        """Which rows have an outline or a box."""
        return self.has_outline | ~np.isnan(self.xyxy[:, 0])

    @cached_property
    def drawn(self) -> Nested:
        """Each row as polygons, but for the masks, which are empty here."""
        if not (is_quad := ~(self.is_encoded | self.has_rings)).any():
            return self.rings
        corners = BOXES.as_corners(np.nan_to_num(self.xyxy))
        corners[self.has_corners] = QUADS.prepare(self.corners[self.has_corners]).values
        return _rings.overwrite(self.rings, is_quad, _rings.of_array(corners[is_quad]))

    @cached_property
    def outlines(self) -> Polygons:
        """Each row as polygons. Masks are outlined along the edges of their pixels."""
        traced = _pixels.rings_of_runs(*self.masks, self.sizes[self.is_encoded, 1])
        return Polygons._around(_rings.overwrite(self.drawn, self.is_encoded, traced))

    @cached_property
    def extents(self) -> Floats:
        """The `(N, 5)` envelope and area of each row."""
        extents = _clipping.prepare_polygons(self.drawn).extents.copy()
        heights = self.sizes[self.is_encoded, 1]
        extents[self.is_encoded] = _core.prepare(Kind.RUNS, *self.masks, heights).extents
        return extents

    @cached_property
    def boxes(self) -> Floats:
        """The `(N, 4)` box that each row came with, or else its envelope."""
        is_absent = np.isnan(self.xyxy)
        return np.where(is_absent, self.extents[:, :4], self.xyxy) if is_absent.any() else self.xyxy

    def quads(self) -> tuple[Bools, Floats]:
        """Return which rows are one ring of four points, open or closed, and those points."""
        points, starts = self.rings.points, self.rings.point_starts
        first, counts = starts[:-1], np.diff(starts)
        is_closed = counts == 5
        is_closed[is_closed] = (points[first[is_closed]] == points[first[is_closed] + 4]).all(1)
        is_one_ring = np.diff(self.rings.part_starts[self.rings.shape_starts]) == 1
        is_quad = is_one_ring & ((counts == 4) | is_closed)
        return is_quad, points[first[is_quad, None] + np.arange(4)]

    def rectangles(self) -> Floats:
        """Return each row's four corners: its own, or those of the smallest rectangle around it."""
        if self.has_corners.all():
            return self.corners
        corners, (is_quad, quads) = BOXES.as_corners(self.boxes), self.quads()
        corners[is_quad] = quads
        corners[self.has_corners] = self.corners[self.has_corners]
        if (is_fitted := self.has_outline & ~self.has_corners & ~is_quad).any():
            self.require(  # a right angle in normalised coordinates is none in pixels
                ~(is_fitted & self.normalised),
                "the coordinates are normalised, but a rectangle around an outline needs pixels. "
                + how_to_size(),
            )
            fitted = POLYGONS.rectangles(self.outlines[is_fitted])
            span = np.ptp(fitted, axis=1).max(axis=1)
            corners[is_fitted] = rounded(fitted, _FITTED_DIGITS - digits(span)[:, None, None])
        return corners

    def filled(self, chosen: Bools) -> Batch:
        """Return the rows, with masks by COCO's rule for `chosen` ones that had none."""
        if not chosen.any():
            return self
        self.require(
            have_canvases(self.sizes) | ~chosen,
            f"masks need the size of the image, with at most {_checks.MAX_SIDE:,} pixels a side "
            f"and {_checks.MAX_CELLS:,} in all. Supply it by "
            f"{either('`like` or `resolution_wh`', '--images or --resolution')} if the file has "
            "none, or measure polygons instead.",
        )
        widths, heights = self.sizes[chosen].T
        new = _pixels.fill(_rings.take(self.drawn, chosen.nonzero()[0]), heights, widths, "coco")
        order = np.append(self.is_encoded.nonzero()[0], chosen.nonzero()[0]).argsort()
        return replace(
            self,
            corners=np.where(chosen[:, None, None], np.nan, self.corners),
            rings=_without(self.rings, chosen),
            is_encoded=self.is_encoded | chosen,
            masks=_runs.take(*spans.concatenate([self.masks, new]), order),
        )

    def converted(self, target: MetricTarget) -> Batch:
        """Return the rows with this kind of outline."""
        if target is MetricTarget.MASKS:
            return self.filled(~self.is_encoded)
        bare = Batch.of_boxes(self.rows, self.where, self.sizes, self.normalised, self.boxes)
        if target is MetricTarget.POLYGONS:
            return replace(bare, rings=self.outlines._nested)
        if target is MetricTarget.BOXES:
            return bare
        corners = self.rectangles()
        return replace(bare, xyxy=corner_envelopes(corners), corners=corners)

    def prepared(self, target: MetricTarget) -> Shapes:
        """Return the rows as the core measures this kind. Masks lie on their own image's canvas."""
        if target is MetricTarget.MASKS:
            return _core.prepare(Kind.RUNS, *self.filled(~self.is_encoded).masks, self.sizes[:, 1])
        if target is MetricTarget.POLYGONS:
            return self.outlines._prepared
        if target is MetricTarget.BOXES:
            return BOXES.prepare(self.boxes)
        return QUADS.prepare(self.rectangles())

    def iou(self, written: Nested) -> Floats:
        """Return the IoU of each row with the shape that stands for it; 1 if neither has area."""
        before, after = self.outlines._prepared, _clipping.prepare_polygons(written)
        each = np.arange(len(self), dtype=np.int64)
        iou = _core.aligned(before, each, after, each, Divisor.UNION)
        return np.where((before.area > 0) | (after.area > 0), iou, 1.0)


def _without(rings: Nested, rows: Bools) -> Nested:
    return _rings.overwrite(rings, rows, _rings.empty(int(rows.sum())))


def have_canvases(sizes: Ints) -> Bools:
    """Return at which `(width, height)` there can be masks."""
    widths, heights = sizes.T
    pixels = widths * heights
    fits = (pixels <= _checks.MAX_CELLS) & (np.maximum(widths, heights) <= _checks.MAX_SIDE)
    return np.asarray((pixels > 0) & fits)


def how_to_size() -> str:
    """Return the fix for a set whose coordinates are normalised."""
    how = either("`resolution_wh`, `images` or `like`", "--images, --resolution or --like")
    return f"Read it with the sizes of its images, by {how}."


def digits(values: Array) -> Ints:
    """Return how many digits stand before the point in each number from 0."""
    return _POWERS_OF_TEN.searchsorted(values, side="right").astype(np.int64)


def rounded(values: Floats, decimals: Ints | int) -> Floats:
    """Return numbers that print with at most this many `decimals`, and never as `-0.0`."""
    scale = _POWERS_OF_TEN.take(decimals, mode="clip")
    return np.asarray(np.rint(values * scale) / scale + 0.0)


# From the caller's detections


def with_detections(
    bare: Batch,
    parts: Sequence[tuple[DetectionsLike, str, Ints]],
    target: MetricTarget | None,
    is_crowd: Bools,
) -> Batch:
    """Fill in `bare` from some images, what errors call each, and the rows to take of each.

    A `target` reads just that geometry. Otherwise polygons come before masks, but COCO's crowds
    are masks.
    """
    rings, masks, has_rings = [], [], np.zeros(len(bare), bool)
    own = slice(0, 0)
    for image, name, rows in parts:
        own = slice(own.stop, own.stop + len(rows))
        kinds = present(image) if target is None else [BY_TARGET[target]]
        if BOXES in kinds:
            bare.xyxy[own] = BOXES.read(image, name)[rows]
        if QUADS in kinds:
            bare.corners[own] = QUADS.read(image, name)[rows]
        if POLYGONS in kinds:
            rings.append(_rings.take(POLYGONS.read(image, name)._nested, rows))
            has_rings[own] = True
        if MASKS in kinds:
            bare.is_encoded[own] = is_encoded = is_crowd[own] | ~has_rings[own]
            chosen = CompactMask._read(MASKS.read(image, name), name)[rows[is_encoded]]._runs
            masks.append((chosen.spans, chosen.offsets))
    drawn = _rings.overwrite(bare.rings, has_rings, _rings.concatenate(rings))
    return replace(bare, rings=_without(drawn, bare.is_encoded), masks=spans.concatenate(masks))


# From COCO's segmentations, which stay unread until they are needed


class _Size(Fields, array_like=True, forbid_unknown_fields=True):
    """Unlike a list for each of half a million masks, this never wakes the garbage collector."""

    height: Side
    width: Side


class Rle(Fields):
    """Run lengths. `_runs` checks the counts."""

    size: _Size
    counts: Any


class _Segmented(Fields):
    EXPECTED: ClassVar[dict[str, str]] = {
        "segmentation": "a list of rings [x1, y1, x2, y2, ...] of finite numbers, or "
        '{"size": [height, width], "counts": ...}'
    }
    segmentation: list[list[Coordinate] | Coordinate] | Rle | None = None


def is_outline(segmentation: Any) -> bool:
    """Return whether the record of a segmentation is more than null or empty lists."""
    if isinstance(segmentation, reading.TEXTS):
        return bytes(segmentation).translate(None, b"[], \t\r\n") not in (b"", b"null")
    if isinstance(segmentation, list | tuple):
        return any(map(is_outline, segmentation))
    return segmentation is not None


def segmentations(records: Array, refuse: Callable[[int, str], object]) -> list[Any]:
    """Return what each of COCO's rows has: a list, an `Rle` or None."""
    return [row.segmentation for row in reading.decoded(records, _Segmented(), refuse)]


def with_segmentations(bare: Batch, records: Array, wanted: Bools) -> Batch:
    """Return `bare` with the segmentations in the `wanted` ones of its `records`."""
    places = wanted.nonzero()[0]
    try:
        values = segmentations(records[places], lambda k, cause: bare.refuse(places[k], cause))
        are_rles = [type(value) is Rle for value in values]
        rles, is_rle = list(compress(values, are_rles)), np.frombuffer(bytes(are_rles), bool)
        lists = [values[k] or [] for k in (~is_rle).nonzero()[0].tolist()]
        rings, masks = (
            _as_rings(bare, places[~is_rle], lists),
            _as_masks(bare, places[is_rle], rles),
        )
    except (TypeError, ValueError) as error:  # in a file, a wrong type is damage too
        raise ValueError(f"{error}{reading.how_to_skip()}") from None
    is_encoded = np.zeros(len(bare), bool)
    is_encoded[places] = is_rle
    return replace(bare, rings=rings, is_encoded=is_encoded, masks=masks)


def _as_rings(bare: Batch, places: Ints, values: list[list[Any]]) -> Nested:
    """Return all rows of `bare`, with a part for each flat ring of those at some `places`."""
    shapes = [[own] if own and type(own[0]) is float else own for own in values]
    for place, own, shape in zip(places.tolist(), values, shapes, strict=True):
        lengths = [len(ring) if type(ring) is list else 1 for ring in shape]
        is_mixed = shape is not own and list in map(type, own)
        are_pairs = len(lengths) > 2 and set(lengths) == {2}  # one ring, as [x, y] points
        if is_mixed or are_pairs or any(length % 2 for length in lengths):
            expected = _Segmented.EXPECTED["segmentation"]
            bare.refuse(place, reading.unfit("segmentation", own, expected))
    rings, parts = list(chain.from_iterable(shapes)), np.zeros(len(bare), np.int64)
    parts[places] = lengths_of(shapes)
    flat: list[float] = reduce(iadd, rings, [])
    points = np.frombuffer(bytearray(reading.packed(flat, "d"))).reshape(-1, 2)
    each = np.arange(len(rings) + 1, dtype=np.int64)
    return Nested(points, offsets_of(lengths_of(rings) // 2), each, offsets_of(parts))


def _as_masks(bare: Batch, places: Ints, rles: list[Rle]) -> tuple[Ints, Ints]:
    """Return the spans and offsets of run lengths, which must be of their image's size."""
    if not rles:
        return bare.masks
    heights = np.fromiter([rle.size.height for rle in rles], np.int64)
    widths = np.fromiter([rle.size.width for rle in rles], np.int64)
    rows, (image_widths, image_heights) = bare.rows[places], bare.sizes.take(places, axis=0).T
    for k in (heights * widths > _checks.MAX_CELLS).nonzero()[0][:1]:
        bare.refuse(places[k], f"the RLE has over {_checks.MAX_CELLS:,} pixels. Write polygons.")
    for k in ((heights != image_heights) | (widths != image_widths)).nonzero()[0][:1]:
        bare.refuse(
            places[k],
            f"the RLE's \"size\" is [{heights[k]}, {widths[k]}], but its image's [height, width] "
            f"is [{image_heights[k]}, {image_widths[k]}]. Encode the mask at the size of the "
            "image, height first.",
        )
    counts = [rle.counts for rle in rles]
    return _runs.read_counts(counts, heights * widths, lambda k: f"{bare.where(rows[k])}: counts")
