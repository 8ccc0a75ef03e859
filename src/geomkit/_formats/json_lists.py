"""Read a field of many JSON objects at once, from a parsed list or straight from a file.

A file's list is cut into pieces, which msgspec decodes into structs with just the fields in use. So
a large file is never in memory as objects. A piece that msgspec declines, for a new field, a number
in quotes or `Infinity`, is parsed by `json` and goes the way of a parsed list, which words errors.
"""

from __future__ import annotations

import json
import re
import reprlib
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial, reduce
from itertools import chain, repeat
from operator import attrgetter, iadd
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from geomkit import _checks
from geomkit._arrays import Array, Floats, Ints, lengths_of
from geomkit._formats import files
from geomkit._formats.faults import UNCONVERTIBLE, Faults, InList, failures, unfit

T = TypeVar("T")
LISTS = {list, tuple, np.ndarray}
# The objects of a piece this large stay in cache. It affects speed and memory, never a result.
_BYTES_PER_PIECE = 2**17
_TEXTS_AT_ONCE = 64  # likewise, for the floats of segmentations
_PACKED_FLOAT = np.dtype([("type", "u1"), ("value", ">f8")])  # in MessagePack
_BETWEEN_OBJECTS = re.compile(rb"\}\s*,\s*\{")
# The fields of an annotation or a result, as most files write them.
_TYPES: dict[str, Any] = {
    "image_id": int | str,
    "category_id": int,
    "score": float,
    "area": float,
    **dict.fromkeys(["id", "iscrowd", "file_name", "attributes", "poly"], Any),
    **dict.fromkeys(["bbox", "segmentation"]),  # `_decoder` makes their types
}
# Python specialises these loops, which makes them three times as quick as `attrgetter`.
_GETTERS: dict[str, Callable[[Any], list[Any]]] = {
    "image_id": lambda rows: [row.image_id for row in rows],
    "category_id": lambda rows: [row.category_id for row in rows],
    "bbox": lambda rows: [row.bbox for row in rows],
    "score": lambda rows: [row.score for row in rows],
}
# The forms of a segmentation that is not the counts of an RLE.
PARSED, JSON_TEXT = -1, -2


class NotInPiecesError(Exception):
    """The file has to be parsed whole, if only to say what is wrong with it."""


class Records:
    """Some objects of the JSON list that `faults` is about. They follow those that it has seen."""

    def __init__(self, items: object, faults: Faults, blank: dict[str, Any] | None = None) -> None:
        """`blank` stands in for an item that is no object, and its values for bad ones."""
        assert isinstance(faults.where, InList)
        name, ids = faults.where.name, faults.where.ids
        if not isinstance(items, list | tuple):
            raise ValueError(f"{name} is {reprlib.repr(items)}. It must be a list of objects.")
        self.items, self.faults, self.first, self._blank = items, faults, len(ids), blank or {}
        try:
            ids += self.field("id")
        except TypeError:
            self.items = [item if isinstance(item, dict) else self._blank for item in items]
            ids += self.field("id")
            for row, item in enumerate(items, self.first):
                if not isinstance(item, dict):
                    faults.refuse(row, f"{name}[{row}] is {reprlib.repr(item)}, not an object.")

    def __len__(self) -> int:
        return len(self.items)

    def has(self, key: str) -> bool:
        """Return whether any object may have a field."""
        return any(map(dict.__contains__, self.items, repeat(key)))

    def field(self, key: str) -> list[Any]:
        """Return each object's value, or None."""
        return list(map(dict.get, self.items, repeat(key)))

    def column(self, key: str, convert: Callable[[list[Any]], T], expected: str) -> T:
        """Return what `convert` makes of a field. It may raise anything for a bad value."""
        with suppress(*UNCONVERTIBLE):
            return convert(self.field(key))
        return self.converted(self._as_written(key), convert, key, expected)

    def plain(self, key: str, code: str) -> Array | None:
        """Return a field as int64 (`"q"`) or finite float64 (`"d"`), if it needs no check."""
        return None

    def converted(
        self, values: list[Any], convert: Callable[[list[Any]], T], key: str, expected: str
    ) -> T:
        """Likewise for a new list of one value for each object."""
        for place, _ in failures(values, convert):
            row = self.first + place
            cause = unfit(key, values[place], expected)
            self.faults.refuse(row, f"{self.faults.where(row)}: {cause}")
            values[place] = self._blank.get(key)
        return convert(values)

    def require(self, good: Any, problem: str) -> None:
        """Refuse the objects that are not `good`."""
        self.faults.require(good, problem, self.first)

    def boxes(self, expected: str) -> Floats:
        """Return the `(N, 4)` numbers of `"bbox"`, with NaN where there are none."""
        return self.column("bbox", partial(rows_of_numbers, length=4), expected)

    def segmentation_texts(self) -> tuple[bytes, Ints, Ints] | None:
        """Return the segmentations end to end, and their lengths and forms, unless parsed."""
        return None

    def _as_written(self, key: str) -> list[Any]:
        return self.field(key)


class _Structs(Records):
    """A piece of a file that msgspec has decoded."""

    def __init__(self, piece: bytes, fields: tuple[str, ...], are_rles: bool, *rest: Any) -> None:
        """A `ValueError` declines the piece, and leaves `faults` as it was."""
        items = _decoded(piece, _decoder(fields, are_rles))
        self._piece, self._fields = piece, fields
        self._sizes = _rle_sizes([row.segmentation.size for row in items]) if are_rles else None
        super().__init__(items, *rest)

    def has(self, key: str) -> bool:
        return key in self._fields

    def field(self, key: str) -> list[Any]:
        if not self.has(key):
            return [None] * len(self)
        return (
            _GETTERS[key](self.items) if key in _GETTERS else list(map(attrgetter(key), self.items))
        )

    def plain(self, key: str, code: str) -> Array | None:
        with suppress(struct.error):
            return np.frombuffer(struct.pack(f"{len(self)}{code}", *self.field(key)), code)
        return None

    def boxes(self, expected: str) -> Floats:
        with suppress(ValueError):
            return _in_range(_as_rows(self.field("bbox"), 4))
        return super().boxes(expected)

    def segmentation_texts(self) -> tuple[bytes, Ints, Ints]:
        if self._sizes is None:
            values = [row.segmentation for row in self.items]
            forms = np.full((len(self), 2), JSON_TEXT, np.int64)
            return b"".join(values), lengths_of(values), forms
        counts = [row.segmentation.counts for row in self.items]
        if not (text := "".join(counts)).isascii():  # damage, which is refused when it is needed
            counts = [own.encode() for own in counts]
        return text.encode(), lengths_of(counts), self._sizes

    @cached_property
    def _parsed(self) -> list[dict[str, Any]]:
        return list(_parsed_piece(self._piece))

    def _as_written(self, key: str) -> list[Any]:
        return [item.get(key) for item in self._parsed]


def _decoded(text: bytes, decoder: Any) -> Any:
    """Return the value of JSON, or raise a `ValueError` if it is not of the decoder's type."""
    import msgspec

    try:
        return decoder.decode(text)
    except (msgspec.DecodeError, RecursionError):
        raise ValueError from None


def _packed(values: list[Any], layout: np.dtype[Any]) -> Array:
    """Return floats, or vectors of them, as records. None is an error.

    MessagePack writes them at a fixed width, five times as quickly as `np.fromiter`.
    """
    import msgspec

    packed = msgspec.msgpack.encode(values)
    if (header := len(packed) - layout.itemsize * len(values)) <= 0:
        raise ValueError
    return np.frombuffer(packed, layout, offset=header)


def _as_rows(vectors: list[Any], length: int) -> Floats:
    layout = np.dtype([("length", "u1"), ("items", _PACKED_FLOAT, length)])
    return _packed(vectors, layout)["items"]["value"].astype(np.float64)


def _rle_sizes(pairs: list[Any]) -> Ints:
    sides = _as_rows(pairs, 2)
    if not ((sides >= 0) & (sides <= _checks.MAX_CELLS) & (sides == np.floor(sides))).all():
        raise ValueError
    return sides.astype(np.int64)


@cache
def _decoder(fields: tuple[str, ...], are_rles: bool) -> Any:
    """Return the decoder of objects that have some of these fields, and none of the others."""
    import msgspec

    define: Any = partial(msgspec.defstruct, gc=False)

    def vector(*names: str) -> Any:  # unlike tuples, these never wake the garbage collector
        items = [(name, float) for name in names]
        return define("Vector", items, array_like=True, forbid_unknown_fields=True)

    specs: dict[str, tuple[Any, ...]] = {key: (key, _TYPES[key], None) for key in fields}
    if "bbox" in fields:
        specs["bbox"] = ("bbox", vector("x", "y", "width", "height") | None, None)
    if are_rles:
        rle = define("Rle", [("size", vector("height", "width")), ("counts", str)])
        specs["segmentation"] = ("segmentation", rle)
    elif "segmentation" in fields:
        specs["segmentation"] = ("segmentation", msgspec.Raw, msgspec.Raw(b"null"))
    absent = [(key, None, None) for key in _TYPES if key not in fields]
    row = define("Row", [*specs.values(), *absent], kw_only=True)
    return msgspec.json.Decoder(list[row])  # type: ignore[valid-type]


def top_level(path: Path) -> tuple[dict[str, Any] | None, Iterator[bytes]]:
    """Return the rest of a file's object, or None for a list, and the pieces of its annotations."""
    import msgspec

    files.check_size(path, files.MAX_JSON_BYTES)
    with path.open("rb") as file:
        if file.read(_BYTES_PER_PIECE).lstrip().startswith(b"["):
            return None, _pieces(_blocks(path))
    try:
        texts = msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])
        rest: dict[str, Any] = {
            key: json.loads(bytes(texts[key])) for key in ("images", "categories") if key in texts
        }
        listed = memoryview(texts["annotations"])
    except (msgspec.DecodeError, KeyError, ValueError, RecursionError):
        raise NotInPiecesError from None
    starts = range(0, len(listed), _BYTES_PER_PIECE)
    return rest, _pieces(listed[start : start + _BYTES_PER_PIECE] for start in starts)


def in_pieces(pieces: Iterable[bytes], *rest: Any) -> Iterator[Records]:
    """Yield the objects of each piece. The other arguments are those of `Records`."""
    fields: tuple[str, ...] = ()
    are_rles = False
    for piece in pieces:
        try:
            records: Records = _Structs(piece, fields, are_rles, *rest)
        except ValueError:
            items = _parsed_piece(piece)
            objects = [item for item in items if isinstance(item, dict)]
            seen = dict.fromkeys(chain(fields, *objects))
            fields = tuple(key for key in seen if key in _TYPES)
            are_rles = all(_is_compressed(item.get("segmentation")) for item in objects)
            try:
                records = _Structs(piece, fields, are_rles, *rest)
            except ValueError:
                records = Records(items, *rest)
        yield records
        records.items = []  # so that the next piece takes their place in the cache


def _is_compressed(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("counts"), str)


def _blocks(path: Path) -> Iterator[memoryview]:
    with path.open("rb") as file:
        while block := file.read(_BYTES_PER_PIECE):
            yield memoryview(block)


def _pieces(blocks: Iterable[memoryview]) -> Iterator[bytes]:
    """Cut the text of a list into shorter lists, wherever one object seems to follow another.

    A cut within a string or a nested list leaves a piece that is no JSON, so it is found out. The
    first piece is one object, which is all that `json` has to parse of most files.
    """
    pending: list[bytes | memoryview] = []
    for block in blocks:
        if gap := _BETWEEN_OBJECTS.search(block):
            yield b"".join([*pending, block[: gap.start()], b"}]"])
            pending = [b"[{", block[gap.end() :]]
        else:
            pending.append(block)
    yield b"".join(pending)


def _parsed_piece(piece: bytes) -> list[Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(items := json.loads(piece), list):
            return items
    raise NotInPiecesError


def parsed_texts(texts: list[Any]) -> list[Any]:
    """Return the values that decoding a piece has left as JSON text."""
    import msgspec

    text = b"[%b]" % b",".join(texts)
    try:
        values: list[Any] = msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError):  # such as 1e999, which is refused later
        values = json.loads(text.decode(errors="replace"))
    return values


def floats(text: bytes) -> Floats:
    """Return a JSON list of numbers, or raise a `ValueError` if it is anything else."""
    import msgspec

    values = _decoded(text, msgspec.json.Decoder(list[float]))
    return _packed(values, _PACKED_FLOAT)["value"].astype(np.float64)


def lists_of_rings(texts: list[Any]) -> tuple[Floats, Ints, Ints]:
    """Return the numbers in JSON texts, how many each ring has, and how many rings each text.

    Raises:
        ValueError: Unless each is a list of lists of coordinates.
    """
    import msgspec

    decoder = msgspec.json.Decoder(list[list[list[float]]])
    parts, lengths, counts = [np.empty(0)], list[int](), list[int]()
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        shapes = _decoded(b"[%b]" % b",".join(texts[start : start + _TEXTS_AT_ONCE]), decoder)
        counts += map(len, shapes)
        lengths += map(len, chain.from_iterable(shapes))
        flat: list[float] = reduce(iadd, chain.from_iterable(shapes), [])
        parts.append(_packed(flat, _PACKED_FLOAT)["value"])
    values = _in_range(np.concatenate(parts, dtype=np.float64))
    return values, np.array(lengths, np.int64), np.array(counts, np.int64)


def numbers(values: list[Any]) -> Floats:
    """Return finite numbers, which may be written as text, with NaN for None."""
    if values and values[0] is None and values.count(None) == len(values):
        return np.full(len(values), np.nan)
    result = np.fromiter(values, np.float64, len(values))
    if any(values[row] is not None for row in (~np.isfinite(result)).nonzero()[0].tolist()):
        raise ValueError
    return result


def coordinates(lists: list[Any], count: int) -> Floats:
    """Return all `count` numbers of some lists."""
    return _in_range(np.fromiter(chain.from_iterable(lists), np.float64, count))


def rows_of_numbers(values: list[Any], length: int) -> Floats:
    """Return `(N, length)` coordinates, with NaN for None and `[]`."""
    if set(map(type, values)) <= LISTS and set(map(len, values)) <= {length}:
        return coordinates(values, length * len(values)).reshape(-1, length)
    rows = [row for row, own in enumerate(values) if own is not None and len(own)]
    if len(rows) == len(values):
        raise ValueError
    result = np.full((len(values), length), np.nan)
    result[rows] = rows_of_numbers([values[row] for row in rows], length)
    return result


def _in_range(values: Floats) -> Floats:
    farthest = _checks.FARTHEST_PIXEL
    if not -farthest <= values.min(initial=0) <= values.max(initial=0) <= farthest:
        raise ValueError
    return values
