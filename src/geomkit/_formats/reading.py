"""What all readers share: rows from lines of text or from JSON objects, and their faults.

Each row knows its place in its file, so an error can name it and skipping can leave it out.
"""

from __future__ import annotations

import json
import reprlib
import struct
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count, starmap
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeAlias, TypeVar

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks
from geomkit._arrays import Array, Bools, Floats, Ints, locate, offsets_of, owners_of
from geomkit._formats import files
from geomkit._wording import either

Where: TypeAlias = Callable[[int], str]  # what an error calls a row
_TakeWord: TypeAlias = Callable[[list[str], str], str | None]
_T = TypeVar("_T")
# So few objects stay in cache, and never wake the garbage collector. It affects no result.
ROWS_AT_ONCE, _FIELDS_AT_ONCE = 512, 2048
# Causes are of one kind if they end alike, since a message ends in its fix.
_ENDING, _KINDS_SHOWN = 24, 5


# Places and faults


@dataclass(frozen=True, eq=False)
class Places:
    """The `Where` of N rows: each has a number within one of some sources, such as files."""

    sources: list[str]
    source: Ints  # (N,)
    number: Ints  # (N,)
    layout: str = "{} line {}"

    @classmethod
    def of(cls, sources: list[str], counts: Any, layout: str = "{}[{}]") -> Places:
        """Return those of lists that have so many items each."""
        source = owners_of(counts := np.asarray(counts, np.int64))
        return cls(sources, source, np.arange(len(source)) - offsets_of(counts)[source], layout)

    def __call__(self, row: int) -> str:
        return self.layout.format(self.sources[self.source[row]], self.number[row])

    def only(self, rows: Ints) -> Places:
        """Return those of some rows."""
        return replace(self, source=self.source[rows], number=self.number[rows])


def with_id(place: str, record: object) -> str:
    """Add to the place of a JSON object any `"id"` that it has."""
    with suppress(ValueError, KeyError, TypeError):
        if (own := parsed(fields_of(record)["id"])) is not None:
            return f"{place} (id {reprlib.repr(own)})"
    return place


class Faults:
    """Raises for the first row that cannot be read or, if it `skips`, notes each one's first fault.

    So a reader checks whole columns and goes on, whatever a refused row holds.

    Attributes:
        places: Those of the rows. A reader sets them once it knows them.
        records: The JSON object of each row, if they may have ids.
        warnings: What the reader has to say of rows that it has read.
    """

    def __init__(self, on_error: str | None = None) -> None:
        """Without `on_error`, faults cannot be skipped, and errors do not offer it."""
        self.skips = on_error == "skip"
        self.places = Places.of([], [])
        self.records: Any = None
        self.warnings: list[str] = []
        self._advice = how_to_skip() if on_error else ""
        self._refused: set[int] = set()
        self._messages: list[tuple[tuple[int, int], str]] = []

    @classmethod
    def of(cls, on_error: str) -> Faults:
        """Return those for a reader's argument."""
        _checks.choice(on_error, "on_error", ("raise", "skip"))
        return cls(on_error)

    @property
    def messages(self) -> list[str]:
        """One for each thing that was left out, in the order of the files."""
        return [message for _, message in sorted(self._messages)]

    def where(self, row: int) -> str:
        """Return what errors call a row."""
        place = self.places(row)
        return place if self.records is None else with_id(place, self.records[row])

    def note(self, position: tuple[int, int], message: str) -> None:
        """Refuse something that is no row, such as a whole file. Messages sort by `position`."""
        if not self.skips:
            raise ValueError(message + self._advice) from None
        self._messages.append((position, message))

    def refuse(self, row: int, cause: str) -> None:
        """Refuse a row."""
        if row not in self._refused:
            position = int(self.places.source[row]), int(self.places.number[row])
            self.note(position, located(self.where(row), cause))
            self._refused.add(row)

    def require(self, good: ArrayLike, problem: str | Where) -> None:
        """Refuse the rows that are not `good`."""
        for row in np.logical_not(good).nonzero()[0].tolist():
            if row not in self._refused:
                self.refuse(row, problem if isinstance(problem, str) else problem(row))

    def all_or_none(
        self,
        has_one: Bools,
        if_lacking: str = '"score" is missing, but others have one. Score all or none.',
        if_stray: str = 'it has a "score", but most others have none. Score all or none.',
    ) -> bool:
        """Return whether the rows have a score. Of the two kinds, skipping keeps the commoner."""
        sound = has_one[self.are_sound()]
        if self.skips and 2 * np.count_nonzero(sound) < len(sound):
            self.require(~has_one, if_stray)
            return False
        if sound.any():
            self.require(has_one, if_lacking)
        return bool(sound.any())

    def drop_refused(self) -> None:
        """Number the other rows without gaps, for a reader that has dropped the refused ones."""
        self.places, self._refused = self.places.only(self.are_sound().nonzero()[0]), set()

    def are_sound(self) -> Bools:
        """Return which rows have not been refused."""
        is_sound = np.ones(len(self.places.source), bool)
        is_sound[list(self._refused)] = False
        return is_sound


def how_to_skip() -> str:
    """Return the sentence that ends an error about one row."""
    how = either('read with `on_error="skip"`', "pass --skip-errors")
    return f" To leave out such rows, {how}."


def located(place: str, cause: str) -> str:
    """Return a cause with the place of its row, unless it has that."""
    return (cause if place in cause else f"{place}: {cause}").removesuffix(how_to_skip())


def summary(messages: Sequence[str]) -> str:
    """Return a line for each of the commonest causes: how many there are, and the first."""
    kinds: dict[str, list[str]] = {}
    for message in messages:
        kinds.setdefault(message[-_ENDING:], []).append(message)
    commonest = sorted(kinds.values(), key=len, reverse=True)
    lines = [f"{len(own):,} such as {own[0]}" for own in commonest[:_KINDS_SHOWN]]
    if others := sum(map(len, commonest[_KINDS_SHOWN:])):
        lines.append(f"{others:,} for other causes.")
    return "".join(f"\n  {line}" for line in lines)


def bisected(
    rows: Ints, attempt: Callable[[Ints], _T], refuse: Callable[[int, str], None]
) -> Iterator[tuple[Ints, _T]]:
    """Yield rows with what `attempt` makes of them. Where it fails, halve them to find the row."""
    try:
        result = attempt(rows)
    except ValueError as error:
        cause = str(error)
    else:
        yield rows, result
        return
    if len(rows) == 1:
        refuse(int(rows[0]), cause)
    else:
        for half in np.array_split(rows, 2):
            yield from bisected(half, attempt, refuse)


# Lines of text


class LineError(Exception):
    """Raised with the cause by what reads one line."""


class Lines:
    """The N rows in some text files, each a word and some numbers. Creating it reads them.

    Attributes:
        words: The distinct words of the rows, such as their classes or images.
        word_of_rows: `(N,)` places in `words`.
        numbers: Those of all rows, one row after another. A row with one out of range is refused.
        offsets: `(N + 1,)`: where each row's numbers begin.
    """

    def __init__(self, paths: list[str], faults: Faults, take_word: _TakeWord) -> None:
        """`take_word(fields, line)` leaves just the numbers in `fields`. None skips the line."""
        words: dict[str, int] = defaultdict(count().__next__)  # numbered as they come
        self._numbers, self._rows = array("d"), array("q")
        self._unfit: dict[int, str] = {}  # each field that is no number, by its place
        texts: list[str] = []
        rows: list[int] = []  # each one's line, word and count of numbers
        ends = [0]
        for file, path in enumerate(paths):
            for number, line in enumerate(_lines_of(file, path, faults), 1):
                fields = _between_commas(line) if "," in line else line.split()
                try:
                    if fields and (word := take_word(fields, line)) is not None:
                        texts += fields
                        rows += number, words[word], len(fields)
                except LineError as error:
                    faults.note((file, number), f"{path} line {number}: {error}")
                if len(texts) > _FIELDS_AT_ONCE:
                    self._move(texts, rows)
            ends.append((len(self._rows) + len(rows)) // 3)
        self._move(texts, rows)

        line_of_rows, self.word_of_rows, lengths = map(np.copy, np.reshape(self._rows, (-1, 3)).T)
        self.words, self.offsets = list(words), offsets_of(lengths)
        self.numbers: Floats = np.asarray(self._numbers)
        faults.places = Places(paths, owners_of(np.diff(np.array(ends, np.int64))), line_of_rows)
        for place, field in self._unfit.items():
            faults.refuse(locate(place, self.offsets)[0], not_numbers([field]))
        is_wild = ~(np.abs(self.numbers) <= _checks.FARTHEST_PIXEL)
        problem = "a number is not finite, or is beyond 2**40. Fix or remove that line."
        faults.require(~rows_with(is_wild, self.offsets), problem)
        self.numbers[is_wild] = 0

    def _move(self, texts: list[str], rows: list[int]) -> None:
        """Empty both lists into the arrays, where a number takes a tenth of the memory."""
        try:  # this takes a tenth of the time of `float`, but does not know `.5` and `+1`
            numbers = msgspec.convert(texts, list[float], strict=False)
        except msgspec.ValidationError:
            numbers = list(starmap(self._as_number, enumerate(texts, len(self._numbers))))
        self._numbers.frombytes(packed(numbers, "d"))
        self._rows.frombytes(packed(rows, "q"))
        del texts[:], rows[:]

    def _as_number(self, place: int, field: str) -> float:
        try:
            return float(field)
        except ValueError:
            self._unfit[place] = field
            return 0


def packed(numbers: list[Any], code: str) -> bytes:
    """Return numbers as C's type of this `code`, in a third of the time that NumPy takes."""
    return struct.Struct(f"{len(numbers)}{code}").pack(*numbers)


def _lines_of(file: int, path: str, faults: Faults) -> list[str]:
    data = files.contents(path, files.MAX_TEXT_BYTES)
    try:
        return files.as_text(data, path).split("\n")
    except ValueError as error:
        faults.note((file, 0), str(error))
        return []


def _between_commas(line: str) -> list[str]:
    # Splitting at spaces too would read the decimal comma in `0 0,5` as a separator.
    fields = [field.strip() for field in line.split(",")]
    while fields and not fields[-1]:  # spreadsheets pad short rows
        fields.pop()
    return fields


def is_number(field: str) -> bool:
    """Return whether a field reads as a number."""
    try:
        float(field)
    except ValueError:
        return False
    return True


def not_numbers(fields: list[str]) -> str:
    """Return the cause for fields that should all be numbers."""
    bad = next(field for field in fields if not is_number(field))
    return (
        f"{bad!r:.60} is not a number. Write decimals with a point, and separate all fields by "
        "spaces or all by commas."
    )


def rows_with(is_marked: Bools, offsets: Ints) -> Bools:
    """Return which of the ranges between `offsets` hold a marked element."""
    rows = np.zeros(len(offsets) - 1, bool)
    rows[offsets.searchsorted(is_marked.nonzero()[0], side="right") - 1] = True
    return rows


# JSON. A record is a value as it came: still its text, or parsed by `json` or by the caller.

Coordinate = Annotated[float, msgspec.Meta(ge=-_checks.FARTHEST_PIXEL, le=_checks.FARTHEST_PIXEL)]
Finite = Annotated[float, msgspec.Meta(ge=-1e308, le=1e308)]
Side = Annotated[int, msgspec.Meta(ge=0, le=_checks.MAX_CELLS)]
Flag = bool | Annotated[float, msgspec.Meta(ge=0, le=1, multiple_of=1)]
TEXTS = (msgspec.Raw, bytes)
# msgspec 0.18 raises the last for an integer that no float can hold.
_UNFIT = (msgspec.DecodeError, UnicodeError, TypeError, RecursionError, SystemError)


class Fields(msgspec.Struct, gc=False):
    """The fields that a format reads of an object. Numbers may be written as text."""

    EXPECTED: ClassVar[dict[str, str]] = {}  # what each field must be, for errors


_F = TypeVar("_F", bound=Fields)


def decoded(records: Any, blank: _F, refuse: Callable[[int, str], object]) -> list[_F]:
    """Return records as objects of the type of `blank`, which stands in for each refused one."""
    kind = type(blank)
    is_text = len(records) and isinstance(records[0], TEXTS)
    decode = _decoder(kind) if is_text else partial(msgspec.convert, type=kind, strict=False)
    with suppress(*_UNFIT):
        return list(map(decode, records))
    if not is_text:
        with suppress(*_UNFIT):
            return list(map(decode, map(_plain, records)))
    rows = []
    for place, record in enumerate(records):
        try:
            rows.append(_converted(parsed(record), kind))
        except ValueError as error:
            refuse(place, str(error))
            rows.append(blank)
    return rows


@cache
def _decoder(kind: Any) -> Callable[[Any], Any]:
    return msgspec.json.Decoder(kind, strict=False).decode


def _converted(value: object, kind: type[_F]) -> _F:
    """Convert one object, or raise a `ValueError` that names its first unfit field."""
    if not isinstance(value, Mapping):
        raise ValueError(f"it is {reprlib.repr(value)}, not an object. Fix or remove it.")
    found = {}
    for name, key, field_type, is_required in _declared(kind):
        own = value.get(key)
        if is_required or not (own is None or (isinstance(own, str) and not own)):
            try:
                found[name] = msgspec.convert(own := _plain(own), field_type, strict=False)
            except _UNFIT:
                raise ValueError(unfit(key, own, kind.EXPECTED.get(key, "JSON"))) from None
    return kind(**found)


@cache
def _declared(kind: type[Fields]) -> list[tuple[str, str, Any, bool]]:
    """Return the name, key and type of each field of a parsed object, and if it is required."""
    return [
        (own.name, own.encode_name, Any if own.type is msgspec.Raw else own.type, own.required)
        for own in msgspec.structs.fields(kind)
    ]


def _plain(value: object) -> Any:
    """Turn NumPy's values into Python's. pycocotools gives the counts of an RLE as bytes."""
    return msgspec.to_builtins(value, builtin_types=[bytes], enc_hook=to_builtin)


def to_builtin(value: Any) -> Any:
    """Return an array, a tensor or one of their numbers as JSON can hold it."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"JSON cannot hold a value of type {type(value).__name__}.")
    return value.tolist()


def unfit(key: str, value: object, expected: str) -> str:
    """Return the cause for a JSON field that holds the wrong thing."""
    shown = "missing" if value is None else reprlib.repr(value)
    return f'"{key}" is {shown}. It must be {expected}.'


def parsed(record: Any) -> Any:
    """Return the value of a record."""
    try:
        return json.loads(bytes(record)) if isinstance(record, TEXTS) else record
    except (ValueError, RecursionError) as error:
        raise ValueError(f"this is not JSON in UTF-8 ({error}). Export it again.") from None


def fields_of(record: Any) -> Mapping[str, Any]:
    """Return an object's fields, each a record."""
    try:
        is_text = isinstance(record, TEXTS)
        own: Mapping[str, Any] = _decoder(dict[str, msgspec.Raw])(record) if is_text else record
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
    return own


def as_array(records: Sequence[Any]) -> Array:
    """Return records as `(N,)` objects, to be indexed as the other columns are."""
    return np.fromiter(records, object, len(records))


def loaded(data: bytes, path: str | Path) -> Any:
    """Return the value in a file by `json`, which also knows a BOM, `NaN` and `Infinity`."""
    try:
        return json.loads(data)
    except RecursionError:
        raise ValueError(f"{path} nests too deeply for labels, which need 5 levels.") from None
    except ValueError as error:
        start = getattr(error, "doc", "[").lstrip()[:30]
        if not start.startswith(("[", "{")):
            found = f"it starts with {start.splitlines()[0]!r}" if start else "it is empty"
            raise ValueError(
                f"{path} is not JSON: {found}. It must start with `{{` or `[`; remove what stands "
                "around the JSON, or export it again."
            ) from None
        raise ValueError(f"{path} is not JSON in UTF-8: {error}. Export it again.") from None
