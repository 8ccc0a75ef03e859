"""COCO's `"segmentation"` values, which stay as they were parsed until they are measured."""

from __future__ import annotations

from contextlib import suppress
from itertools import chain, compress, repeat
from operator import itemgetter
from typing import Any

import numpy as np

from geomkit import _checks
from geomkit._arrays import Bools, Ints, lengths_of, offsets_of
from geomkit._labels import records
from geomkit._labels.faults import Where, as_bad_values
from geomkit._labels.records import LISTS
from geomkit._labels.segmentations import Segmentations
from geomkit._masks import counts
from geomkit._polygons.nesting import Nested

_EXPECTED = 'a list of rings [x1, y1, x2, y2, ...] of finite numbers, or {"size", "counts"}'


def read(values: list[Any], rows: Ints, sizes: Ints, where: Where) -> Segmentations:
    """Return the segmentations of some rows, whose images have these sizes."""
    own = list(map(values.__getitem__, rows.tolist()))
    is_encoded = _are_encoded(own)
    encoded, rles = is_encoded.nonzero()[0], list(compress(own, is_encoded.tolist()))
    for place in encoded.tolist():
        own[place] = ()
    rings = records.converted(own, _rings, where, "segmentation", _EXPECTED)
    runs = _counts(rles, sizes.take(encoded, axis=0), lambda k: where(encoded[k]))
    return Segmentations(rings, is_encoded, runs, sizes, where)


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
    xy = records.coordinates(rings, int(lengths.sum())).reshape(-1, 2)
    return Nested(xy, offsets_of(lengths >> 1), np.arange(len(rings) + 1), shape_starts)


def _are_lists(values: Any) -> bool:
    return set(map(type, values)) <= LISTS


def _as_list_of_rings(value: Any) -> Any:
    if value is None:
        return ()
    if type(value) not in LISTS:
        raise TypeError
    return value if _are_lists(value) else [value]


@as_bad_values()
def _counts(rles: list[Any], sizes: Ints, where: Where) -> list[Any]:
    """Return the counts of RLEs, which must be of their image's size."""
    expected = sizes[:, ::-1].tolist()
    with suppress(KeyError, ValueError):  # then each needs a look of its own
        if list(map(itemgetter("size"), rles)) == expected and _fit(sizes):
            return list(map(itemgetter("counts"), rles))
    found = []
    for place, rle in enumerate(rles):
        runs, *size = counts.unpack(rle, f"{where(place)}: segmentation")
        if size != expected[place]:
            raise ValueError(
                f"{where(place)}: the RLE's \"size\" is {size}, but its image's [height, width] is "
                f"{expected[place]}. Encode the mask at the size of the image, height first."
            )
        found.append(runs)
    return found


def _fit(sizes: Ints) -> bool:
    return bool(sizes.prod(axis=1).max(initial=0) <= _checks.MAX_CELLS)
