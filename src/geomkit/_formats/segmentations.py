"""Segmentations, each either polygons or run lengths, as masks, as polygons or as boxes.

Those of a COCO file stay as they were parsed, and are checked only when they are asked for.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, compress, repeat
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import Bools, Floats, Ints, expand, lengths_of, offsets_of
from geomkit._formats import json_lists
from geomkit._formats.faults import (
    HOW_TO_SKIP,
    UNCONVERTIBLE,
    Faults,
    Where,
    failures,
    require,
    unfit,
)
from geomkit._formats.json_lists import JSON_TEXT, LISTS, PARSED
from geomkit._masks import counts
from geomkit._polygons import fill, pack, trace
from geomkit._polygons.pack import Nested

# Those of all the rows of a file: rings, COCO's values, or none.
Unread: TypeAlias = "Nested | CocoValues | None"

_EXPECTED = 'a list of rings [x1, y1, x2, y2, ...] of finite numbers, or {"size", "counts"}'


# The shapes of only this many rows exist at once, when all are checked.
_ROWS_PER_BATCH = 4_096


@contextmanager
def _skippable() -> Iterator[None]:
    """Raise a `ValueError` also for what a check calls a wrong type: in a file, it is damage."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ValueError(f"{error} {HOW_TO_SKIP}") from None


@dataclass(frozen=True)
class Texts:
    """N strings that lie end to end, since half a million objects would be slow to go through."""

    text: bytes | bytearray
    bounds: Ints  # (N + 1,)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def take(self, rows: Ints) -> Texts:
        """Return some of them. Those that follow each other are copied as one."""
        starts, stops = self.bounds.take(rows), self.bounds.take(rows + 1)
        is_cut = np.ones(len(rows) + 1, bool)
        is_cut[1:-1] = starts[1:] != stops[:-1]
        runs = map(slice, starts[is_cut[:-1]].tolist(), stops[is_cut[1:]].tolist())
        text = b"".join(map(memoryview(self.text).__getitem__, runs))
        return Texts(text, offsets_of(stops - starts))

    def tolist(self, rows: Ints) -> list[Any]:
        """Return some of them as bytes."""
        each = map(slice, self.bounds.take(rows).tolist(), self.bounds.take(rows + 1).tolist())
        return list(map(self.text.__getitem__, each))


class CocoValues(NamedTuple):
    """The `"segmentation"` of N rows, each in the form that took the least work to keep."""

    # (N, 2): `PARSED`, `JSON_TEXT`, or the height and width where a text is the counts of an RLE.
    forms: Ints
    texts: Texts  # empty for the rows that are parsed
    values: list[Any] | None  # None if no row is

    @classmethod
    def of(cls, values: list[Any]) -> CocoValues:
        """Return those that are all parsed."""
        no_texts = Texts(b"", np.zeros(len(values) + 1, np.int64))
        return cls(np.full((len(values), 2), PARSED, np.int64), no_texts, values)

    def take(self, rows: Ints) -> CocoValues:
        """Return those of some rows."""
        values = self.values and list(map(self.values.__getitem__, rows.tolist()))
        return CocoValues(self.forms.take(rows, axis=0), self.texts.take(rows), values)

    def without_rings(self) -> tuple[CocoValues, Nested | None]:
        """Take the lists of rings out of the texts, unless a row is parsed or a list is unusual."""
        is_list = self.forms[:, 0] == JSON_TEXT
        first = np.frombuffer(self.texts.text, np.uint8).take(self.texts.bounds[:-1][is_list])
        is_list[is_list] = first == ord("[")
        if (self.forms != PARSED).all():
            with suppress(ValueError):
                texts, parts = (
                    self.texts.tolist(is_list.nonzero()[0]),
                    np.zeros_like(is_list, np.int64),
                )
                numbers, lengths, parts[is_list] = json_lists.lists_of_rings(texts)
                rest = self._replace(forms=np.where(is_list[:, None], PARSED, self.forms))
                return rest, _nested(numbers, lengths, parts)
        return self, None

    def parsed(self) -> list[Any]:
        """Return a new list of the values as `json` gives them."""
        values: list[Any] = list(self.values or [None] * len(self.forms))
        if len(rows := (self.forms[:, 0] == JSON_TEXT).nonzero()[0]):
            own = json_lists.parsed_texts(self.texts.tolist(rows))
            for row, value in zip(rows.tolist(), own, strict=True):
                values[row] = value
        rows = (self.forms[:, 0] >= 0).nonzero()[0]
        for row, text in zip(rows.tolist(), self.texts.tolist(rows), strict=True):
            values[row] = {"size": self.forms[row].tolist(), "counts": text.decode()}
        return values


class Segmentations(NamedTuple):
    """Those of N rows. A row with neither points nor run lengths is empty."""

    rings: Nested  # N shapes; one that is encoded has no parts
    is_encoded: Bools  # (N,): whether a row has run lengths
    counts: list[Any] | Texts  # of those rows, unchecked
    sizes: Ints  # (N, 2) width and height of each row's image; 0 where unknown
    where: Where  # what errors call a row

    @property
    def is_drawn(self) -> Bools:
        """Whether each row has points."""
        return np.diff(self.rings.point_starts) > 0

    @property
    def is_present(self) -> Bools:
        """Whether each row has points or run lengths."""
        return self.is_encoded | self.is_drawn

    @property
    def have_canvases(self) -> Bools:
        """Whether each row's image has a size at which there can be masks."""
        return have_canvases(self.sizes)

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
            return self.decoded()
        filled = fill.runs(self.rings, heights, widths, "coco")
        return _woven(filled, self.decoded(), self.is_encoded) if self.counts else filled

    def polygons(self) -> Nested:
        """Return the shapes, with run lengths outlined along the edges of their pixels."""
        if not self.counts:
            return self.rings
        outlines = trace.rings_of_runs(*self.decoded(), self.sizes[self.is_encoded, 1])
        rows = np.arange(len(self.sizes), dtype=np.int64)
        rows[self.is_encoded] = len(rows) + np.arange(len(self.counts))
        joined = pack.concatenate([self.rings, outlines])
        return pack.take(joined, rows)

    def extents(self) -> Floats:
        """Return the `(N, 5)` envelope and area of each, in the form that it came in."""
        extents = np.zeros((len(self.sizes), 5))
        if not self.is_encoded.all():
            extents[:] = _core.prepare_polygons(self.rings).extents
        if self.counts:
            heights = self.sizes[self.is_encoded, 1]
            extents[self.is_encoded] = _core.prepare(
                _core.Kind.RUNS, *self.decoded(), heights
            ).extents
        return extents

    @_skippable()
    def decoded(self) -> tuple[Ints, Ints]:
        rows = self.is_encoded.nonzero()[0]
        pixels = np.multiply(*self.sizes.T).take(rows)

        def name_of(place: int) -> str:
            return f"{self.where(rows[place])}: counts"

        if isinstance(self.counts, Texts):
            return _core.decode(bytes(self.counts.text), self.counts.bounds, pixels, name_of)
        return counts.read(self.counts, pixels, name_of)


def have_canvases(sizes: Ints) -> Bools:
    """Return at which `(width, height)` there can be masks."""
    widths, heights = sizes.T
    pixels = widths * heights
    fits = (pixels <= _checks.MAX_CELLS) & (np.maximum(widths, heights) <= _checks.MAX_SIDE)
    return np.asarray((pixels > 0) & fits)


def take(unread: Unread, rows: Ints) -> Unread:
    """Return the segmentations of some rows, still unread."""
    return pack.take(unread, rows) if isinstance(unread, Nested) else unread and unread.take(rows)


def read(unread: Unread, rows: Ints, sizes: Ints, where: Where) -> Segmentations:
    """Return the segmentations of some rows, whose images have these sizes."""
    own = take(unread, rows)
    if not isinstance(own, CocoValues):
        rings = own or pack.empty(len(rows))
        return Segmentations(rings, np.zeros(len(rows), bool), [], sizes, where)
    if (own.forms == sizes[:, ::-1]).all() and _fit(sizes):
        is_encoded = np.ones(len(rows), bool)
        return Segmentations(pack.empty(len(rows)), is_encoded, own.texts, sizes, where)
    own, listed = own.without_rings()
    values = own.parsed()
    is_encoded = _are_encoded(values)
    encoded, rles = is_encoded.nonzero()[0], list(compress(values, is_encoded.tolist()))
    for place in encoded.tolist():
        values[place] = ()
    with _skippable():
        try:
            rings = _rings(values)
        except UNCONVERTIBLE:
            place, _ = next(failures(values, _rings))
            cause = unfit("segmentation", values[place], _EXPECTED)
            raise ValueError(f"{where(place)}: {cause}") from None
        own_counts = _counts(rles, sizes.take(encoded, axis=0), lambda k: where(encoded[k]))
    return Segmentations(listed or rings, is_encoded, own_counts, sizes, where)


def check(unread: Unread, image: Ints, sizes: Ints, lacks_box: Bools, faults: Faults) -> None:
    """Refuse now the rows that would fail when looked up. `sizes` are those of the images."""

    def attempt(rows: Any) -> None:
        found = read(unread, rows, sizes.take(image[rows], axis=0), lambda k: faults.where(rows[k]))
        if found.counts:
            found.decoded()
        require(found.is_present | ~lacks_box[rows], found.where, absent("a box or a segmentation"))

    sound = faults.are_sound(len(image)).nonzero()[0]
    for start in range(0, len(sound), _ROWS_PER_BATCH):
        rows = sound[start : start + _ROWS_PER_BATCH]
        for place, error in failures(rows, attempt):
            faults.refuse(int(rows[place]), str(error).removesuffix(f" {HOW_TO_SKIP}"))


def absent(needed: str) -> str:
    """Return the cause for a row without a segmentation."""
    return f"the segmentation is empty or absent. Give it {needed}."


def with_rle_sizes(sizes: Ints, image: Ints, unread: CocoValues | None) -> Ints:
    """Return `sizes`, with each that is unknown taken from the first RLE on its image."""
    if sizes.all() or unread is None:
        return sizes
    sizes = sizes.copy()
    for start in range(0, len(image), _ROWS_PER_BATCH):
        rows = start + (image[start : start + _ROWS_PER_BATCH] >= 0).nonzero()[0]
        rows = rows[sizes[image[rows], 0] == 0]
        is_encoded = unread.forms[rows, 0] >= 0
        is_encoded[~is_encoded] = _are_encoded(unread.take(rows[~is_encoded]).parsed())
        places, first = np.unique(image[rows[is_encoded]], return_index=True)
        for place, rle in zip(places, unread.take(rows[is_encoded][first]).parsed(), strict=True):
            with suppress(ValueError, TypeError):  # raised again if this row's mask is ever needed
                sizes[place] = counts.unpack(rle, "")[:0:-1]
    return sizes


def _are_encoded(values: list[Any]) -> Bools:
    return np.frombuffer(bytes(map(isinstance, values, repeat(dict))), dtype=bool)


def _rings(values: list[Any]) -> Nested:
    """Return lists of flat rings as shapes, each ring a part."""
    if not set(map(type, values)) <= {list, tuple} or not _are_lists(chain.from_iterable(values)):
        values = list(map(_as_list_of_rings, values))
    rings = list(chain.from_iterable(values))
    lengths = lengths_of(rings)
    return _nested(json_lists.coordinates(rings, int(lengths.sum())), lengths, lengths_of(values))


def _nested(numbers: Floats, lengths: Ints, parts: Ints) -> Nested:
    """Return shapes of so many `parts`, which are rings of these `lengths` in `numbers`."""
    shape_starts = offsets_of(parts)
    points = np.diff(offsets_of(lengths == 2)[shape_starts])
    if (lengths & 1).any() or ((points == parts) & (parts > 2)).any():  # one ring, as [x, y] pairs
        raise ValueError
    each = np.arange(len(lengths) + 1, dtype=np.int64)
    return Nested(numbers.reshape(-1, 2), offsets_of(lengths >> 1), each, shape_starts)


def _are_lists(values: Any) -> bool:
    return set(map(type, values)) <= LISTS


def _as_list_of_rings(value: Any) -> Any:
    if value is None:
        return ()
    if type(value) not in LISTS:
        raise TypeError
    return value if _are_lists(value) else [value]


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
    return bool(np.multiply(*sizes.T).max(initial=0) <= _checks.MAX_CELLS)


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
