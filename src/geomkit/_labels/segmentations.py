"""Segmentations, each either polygons or run lengths, as masks, as polygons or as boxes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from geomkit import _checks
from geomkit._arrays import Bools, Floats, Ints, expand, offsets_of
from geomkit._labels.faults import Where, as_bad_values, require
from geomkit._labels.table import mask_shapes
from geomkit._masks import counts, spans
from geomkit._polygons import edges, filling, nesting
from geomkit._polygons.nesting import Nested
from geomkit.raster import mask_to_polygon_groups


class Segmentations(NamedTuple):
    """Those of N rows. A row with neither points nor run lengths is empty."""

    rings: Nested  # N shapes; one that is encoded has no parts
    is_encoded: Bools  # (N,): whether a row has run lengths
    counts: list[Any]  # of those rows, unchecked
    sizes: Ints  # (N, 2) width and height of each row's image; 0 where unknown
    where: Where  # what errors call a row

    @property
    def is_drawn(self) -> Bools:
        """Whether each row has points."""
        return np.diff(self.rings.point_starts) > 0

    @property
    def have_canvases(self) -> Bools:
        """Whether each row's image has a size at which there can be masks."""
        widths, heights = self.sizes.T
        pixels = widths * heights
        fits = (pixels <= _checks.MAX_CELLS) & (np.maximum(widths, heights) <= _checks.MAX_SIDE)
        return np.asarray((pixels > 0) & fits)

    def masks(self) -> tuple[Ints, Ints]:
        """Return the spans and offsets, with polygons filled by COCO's rule."""
        require(
            self.have_canvases,
            self.where,
            f"masks need the size of the image, with at most {_checks.MAX_SIDE:,} pixels a side "
            f"and {_checks.MAX_CELLS:,} in all. Supply it by `like` or `resolution_wh` if the "
            "file has none, or measure polygons instead.",
        )
        widths, heights = self.sizes.T
        if self.is_encoded.all():
            return self._decoded()
        filled = filling.runs(self.rings, heights, widths, "coco")
        return _woven(filled, self._decoded(), self.is_encoded) if self.counts else filled

    def polygons(self) -> Nested:
        """Return the shapes, with run lengths outlined along the edges of their pixels."""
        if not self.counts:
            return self.rings
        runs, offsets = self._decoded()
        heights = self.sizes[self.is_encoded, 1].tolist()
        outlines = list(map(_outline, np.split(runs, offsets[1:-1]), heights))
        rows = np.arange(len(self.sizes))
        rows[self.is_encoded] = len(rows) + np.arange(len(outlines))
        joined = nesting.concatenate([self.rings, nesting.read_shapes(outlines, "outlines")])
        return nesting.take(joined, rows)

    def extents(self) -> Floats:
        """Return the `(N, 5)` envelope and area of each, in the form that it came in."""
        extents = np.zeros((len(self.sizes), 5))
        if not self.is_encoded.all():
            extents[:] = edges.prepare(self.rings).extents
        if self.counts:
            heights = self.sizes[self.is_encoded, 1]
            extents[self.is_encoded] = mask_shapes(*self._decoded(), heights).extents
        return extents

    @as_bad_values()
    def _decoded(self) -> tuple[Ints, Ints]:
        rows = self.is_encoded.nonzero()[0]
        pixels = self.sizes.take(rows, axis=0).prod(axis=1)
        return counts.read(self.counts, pixels, lambda k: f"{self.where(rows[k])}: counts")


def from_rings(rings: Nested, rows: Ints, sizes: Ints, where: Where) -> Segmentations:
    """Return the segmentations of some rows of `rings`."""
    return Segmentations(nesting.take(rings, rows), np.zeros(len(rows), bool), [], sizes, where)


def _woven(filled: tuple[Ints, Ints], decoded: tuple[Ints, Ints], rows: Bools) -> tuple[Ints, Ints]:
    """Put the `decoded` masks in these `rows` of the `filled`, which are blank."""
    lengths = np.diff(filled[1])
    lengths[rows] = np.diff(decoded[1])
    offsets = offsets_of(lengths)
    is_decoded = np.zeros(offsets[-1], dtype=bool)
    is_decoded[expand(offsets[:-1][rows], lengths[rows])] = True
    # As one item, a span is copied several times as fast.
    woven = np.empty(offsets[-1], "V16")
    woven[is_decoded], woven[~is_decoded] = (s.ravel().view("V16") for s, _ in (decoded, filled))
    return woven.view(np.int64).reshape(-1, 2), offsets


def _outline(runs: Ints, height: int) -> list[list[Any]]:
    if not len(runs):
        return []
    left, right = int(runs[0, 0]) // height, (int(runs[-1, 1]) - 1) // height + 1
    columns = spans.to_mask(runs - left * height, height, right - left)
    parts = mask_to_polygon_groups(columns, outline="edges")
    return [[ring + np.array([left, 0]) for ring in part] for part in parts]
