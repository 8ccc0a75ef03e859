"""Segmentations, each either polygons or run lengths, as masks, as polygons or as boxes.

Those of a COCO file stay as they were parsed, and are checked only when they are asked for.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, compress, repeat
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import Bools, Floats, Ints, expand, lengths_of, offsets_of
from geomkit._geometry import MASKS
from geomkit._labels import files
from geomkit._labels.files import JSON_LISTS, Where, require
from geomkit._masks import counts, runs
from geomkit._polygons import fill, pack, trace
from geomkit._polygons.pack import Nested

# Those of all the rows of a file: rings, COCO's values, or none.
Unread: TypeAlias = Nested | list[Any] | None

_EXPECTED = 'a list of rings [x1, y1, x2, y2, ...] of finite numbers, or {"size", "counts"}'


@contextmanager
def _as_bad_values() -> Iterator[None]:
    """Raise a `ValueError` for what a check calls a wrong type: in a file, it is damage."""
    try:
        yield
    except TypeError as error:
        raise ValueError(*error.args) from None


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
        filled = fill.runs(self.rings, heights, widths, "coco")
        return _woven(filled, self._decoded(), self.is_encoded) if self.counts else filled

    def polygons(self) -> Nested:
        """Return the shapes, with run lengths outlined along the edges of their pixels."""
        if not self.counts:
            return self.rings
        spans, offsets = self._decoded()
        heights = self.sizes[self.is_encoded, 1].tolist()
        outlines = list(map(_outline, np.split(spans, offsets[1:-1]), heights))
        rows = np.arange(len(self.sizes))
        rows[self.is_encoded] = len(rows) + np.arange(len(outlines))
        joined = pack.concatenate([self.rings, pack.read_shapes(outlines, "outlines")])
        return pack.take(joined, rows)

    def extents(self) -> Floats:
        """Return the `(N, 5)` envelope and area of each, in the form that it came in."""
        extents = np.zeros((len(self.sizes), 5))
        if not self.is_encoded.all():
            extents[:] = _core.prepare_polygons(self.rings).extents
        if self.counts:
            heights = self.sizes[self.is_encoded, 1]
            extents[self.is_encoded] = MASKS.prepare_spans(*self._decoded(), heights).extents
        return extents

    @_as_bad_values()
    def _decoded(self) -> tuple[Ints, Ints]:
        rows = self.is_encoded.nonzero()[0]
        pixels = self.sizes.take(rows, axis=0).prod(axis=1)
        return counts.read(self.counts, pixels, lambda k: f"{self.where(rows[k])}: counts")


def read(values: Unread, rows: Ints, sizes: Ints, where: Where) -> Segmentations:
    """Return the segmentations of some rows, whose images have these sizes."""
    if values is None:
        none = np.zeros(1, np.int64)
        no_shapes = Nested(np.empty((0, 2)), none, none, none.repeat(len(rows) + 1))
        return Segmentations(no_shapes, np.zeros(len(rows), bool), [], sizes, where)
    if isinstance(values, Nested):
        return Segmentations(pack.take(values, rows), np.zeros(len(rows), bool), [], sizes, where)
    own = list(map(values.__getitem__, rows.tolist()))
    is_encoded = _are_encoded(own)
    encoded, rles = is_encoded.nonzero()[0], list(compress(own, is_encoded.tolist()))
    for place in encoded.tolist():
        own[place] = ()
    rings = files.converted(own, _rings, where, "segmentation", _EXPECTED)
    own_counts = _counts(rles, sizes.take(encoded, axis=0), lambda k: where(encoded[k]))
    return Segmentations(rings, is_encoded, own_counts, sizes, where)


def with_rle_sizes(sizes: Ints, image: Ints, values: list[Any]) -> Ints:
    """Return `sizes`, with each that is unknown taken from the first RLE on its image."""
    if sizes.all():
        return sizes
    rows = (_are_encoded(values) & (sizes[image, 0] == 0)).nonzero()[0]
    places, first = np.unique(image[rows], return_index=True)
    sizes = sizes.copy()
    for place, row in zip(places.tolist(), rows[first].tolist(), strict=True):
        with suppress(ValueError, TypeError):  # raised again if this row's mask is ever needed
            sizes[place] = counts.unpack(values[row], "")[:0:-1]
    return sizes


def _are_encoded(values: list[Any]) -> Bools:
    return np.frombuffer(bytes(map(isinstance, values, repeat(dict))), dtype=bool)


def _rings(values: list[Any]) -> Nested:
    """Return lists of flat rings as shapes, each ring a part."""
    if not set(map(type, values)) <= {list, tuple} or not _are_lists(chain.from_iterable(values)):
        values = list(map(_as_list_of_rings, values))
    rings = list(chain.from_iterable(values))
    lengths = lengths_of(rings)
    shape_starts = offsets_of(lengths_of(values))
    parts, points = np.diff(shape_starts), np.diff(offsets_of(lengths == 2)[shape_starts])
    if (lengths & 1).any() or ((points == parts) & (parts > 2)).any():  # one ring, as [x, y] pairs
        raise ValueError
    xy = files.coordinates(rings, int(lengths.sum())).reshape(-1, 2)
    return Nested(xy, offsets_of(lengths >> 1), np.arange(len(rings) + 1), shape_starts)


def _are_lists(values: Any) -> bool:
    return set(map(type, values)) <= JSON_LISTS


def _as_list_of_rings(value: Any) -> Any:
    if value is None:
        return ()
    if type(value) not in JSON_LISTS:
        raise TypeError
    return value if _are_lists(value) else [value]


@_as_bad_values()
def _counts(rles: list[Any], sizes: Ints, where: Where) -> list[Any]:
    """Return the counts of RLEs, which must be of their image's size."""
    expected = sizes[:, ::-1].tolist()
    with suppress(KeyError, ValueError):  # then each needs a look of its own
        if list(map(itemgetter("size"), rles)) == expected and _fit(sizes):
            return list(map(itemgetter("counts"), rles))
    found = []
    for place, rle in enumerate(rles):
        lengths, *size = counts.unpack(rle, f"{where(place)}: segmentation")
        if size != expected[place]:
            raise ValueError(
                f"{where(place)}: the RLE's \"size\" is {size}, but its image's [height, width] is "
                f"{expected[place]}. Encode the mask at the size of the image, height first."
            )
        found.append(lengths)
    return found


def _fit(sizes: Ints) -> bool:
    return bool(sizes.prod(axis=1).max(initial=0) <= _checks.MAX_CELLS)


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


def _outline(spans: Ints, height: int) -> list[list[Any]]:
    if not len(spans):
        return []
    left, right = int(spans[0, 0]) // height, (int(spans[-1, 1]) - 1) // height + 1
    columns = runs.to_mask(spans - left * height, height, right - left)
    parts = trace.parts(columns, along_edges=True)
    return [[ring + np.array([left, 0]) for ring in part] for part in parts]
