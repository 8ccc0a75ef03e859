"""A label set as flat columns, so that scoring builds no object for an image.

To score it block by block, in bounded memory:

    for images in batches(np.diff(table.offsets)):
        rows = table.rows_of(np.arange(images.start, images.stop))
        shapes, area = table.measured(target, rows)
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from geomkit import _core
from geomkit._arrays import Bools, Floats, Ints, expand, offsets_of, owners_of
from geomkit._core import Kind, Shapes
from geomkit.detections import Detections
from geomkit.options import MetricTarget


class Measured(NamedTuple):
    """The geometry of some rows."""

    shapes: Shapes
    area: Floats  # what sorts a row by size: the area that came with it, or else its shape's


class Source(Protocol):
    """Keeps the geometry of a table's rows as it came, until it is asked for."""

    def measured(self, table: Table, target: MetricTarget, rows: Ints) -> Measured:
        """Return the shapes of rows, with the area of each in case none came with it."""

    def detections(self, table: Table, image: int) -> Detections:
        """Return all that is known of one image."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Table:
    """I images with N rows in all, image after image. Its arrays are checked, and never written to.

    Within an image, rows are in the order of `labels[key]`. A COCO file's images are by rising id,
    the order in which pycocotools breaks ties between scores.
    """

    keys: list[Hashable]  # (I,)
    sizes: Ints  # (I, 2) width and height; 0 where unknown. An image's masks are of this size.
    offsets: Ints  # (I + 1,): where each image's rows begin
    file_names: list[str] | None = None  # (I,), if the keys are not the files' names
    normalised: bool = False  # whether coordinates run from 0 to 1, so that areas are no pixels

    classes: dict[int, str]  # by rising id, with every id that occurs
    declared: bool  # whether `classes` was given in full, not gathered from the rows

    class_id: Ints  # (N,), as are the rest
    confidence: Floats  # NaN where a row has none
    area: Floats  # NaN where none came with a row
    iscrowd: Bools
    ignore: Bools

    source: Source

    @cached_property
    def places(self) -> Mapping[Hashable, int]:
        """The number of the image that has each key."""
        return {key: place for place, key in enumerate(self.keys)}

    @cached_property
    def image(self) -> Ints:
        """The `(N,)` number of each row's image."""
        return owners_of(np.diff(self.offsets))

    def rows_of(self, images: Ints) -> Ints:
        """Return the rows of these images, image after image."""
        first = self.offsets.take(images)
        return expand(first, self.offsets.take(images + 1) - first)

    def measured(self, target: MetricTarget, rows: Ints) -> Measured:
        """Return the geometry of any rows, in their order. It is built anew, for these rows only.

        Masks are runs on their own image's canvas, so only those of one image can be compared.

        Raises:
            ValueError: Naming the first row that lacks this geometry, or whose own is damaged.
        """
        shapes, area = self.source.measured(self, target, rows)
        given = self.area.take(rows)
        return Measured(shapes, np.where(np.isnan(given), area, given))


def mask_shapes(spans: Ints, offsets: Ints, heights: Ints) -> Shapes:
    """Return masks whose canvases differ in height, ready to be measured."""
    extents, counts = np.empty((len(heights), 5)), np.diff(offsets)
    for height in np.unique(heights).tolist():
        rows = (heights == height).nonzero()[0]
        own = spans.take(expand(offsets[rows], counts[rows]), axis=0)
        extents[rows] = _core.prepare(Kind.RUNS, own, offsets_of(counts[rows]), height).extents
    return _core.laid_out(Shapes(Kind.RUNS, spans, extents, offsets))
