"""The lines of text files as rows of numbers, each of which can still name its file and line.

Files that hold nothing unusual are joined and their numbers read by one call. The others are read a
line at a time, which gives the same rows and words the errors.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from geomkit._arrays import Array, Bools, Floats, Ints, expand, lengths_of, offsets_of
from geomkit._checks import FARTHEST_PIXEL
from geomkit._formats import files, json_lists
from geomkit._formats.faults import Faults, InFiles

# Files are joined up to this size, at which NumPy's temporaries stay in cache.
_BYTES_PER_BATCH = 2**18
_NUMBERS_AT_ONCE = 2**12  # likewise, for their Python objects
_IN_NUMBERS = b"0123456789+-.eE \t\n"
_IN_WORDS = bytes(range(ord(" "), ord("~") + 1)).replace(b",", b"") + b"\t\n"


class LineError(Exception):
    """Raised with the cause by what reads one line."""


class Line(NamedTuple):
    """A line that has fields."""

    fields: list[str]
    text: str


# Gives the word of a line, such as its image or class, and its numbers; or None to pass it over.
LineReader = Callable[[Line], tuple[str, list[float]] | None]


class Lines:
    """The N rows in some files. Creating it reads them, and tells `faults` where the rows are.

    Attributes:
        numbers: Those of all rows, one row after another. A row with one out of range is refused.
        offsets: `(N + 1,)`: where each row's numbers begin.
        where: The file and line of each row.
        words: The distinct words of the rows.
        word_of_rows: `(N,)` places in `words`.
    """

    def __init__(self, paths: list[str], faults: Faults, read: LineReader, plain: str | int | None):
        """`plain` is what most lines are: `"numbers"`, or a word and so many numbers."""
        self._paths, self._faults = paths, faults
        self._numbers, self._counts = array("d"), array("q")
        self._first_rows, self._lines, self._word_of_rows = array("q"), array("q"), array("q")
        self._places: dict[str, int] = {}
        for first, batch in self._batches():
            if plain is None or not self._read_together(batch, plain):
                for file, data in enumerate(batch, first):
                    self._read_by_line(file, data, read)

        self.numbers: Floats = np.asarray(self._numbers)
        self.offsets = offsets_of(np.asarray(self._counts))
        self.words, self.word_of_rows = list(self._places), np.asarray(self._word_of_rows)
        self.where = faults.where = InFiles(
            paths, np.asarray(self._first_rows), np.asarray(self._lines)
        )
        if not _are_within(self.numbers, FARTHEST_PIXEL):
            is_wild = ~(np.abs(self.numbers) <= FARTHEST_PIXEL)
            problem = "a number is not finite, or is beyond 2**40. Fix or remove that line."
            faults.require(~rows_with(is_wild, self.offsets), problem)
            self.numbers[is_wild] = 0

    def _batches(self) -> Iterator[tuple[int, list[bytes]]]:
        batch: list[bytes] = []
        size = 0
        for file, path in enumerate(self._paths, start=1):
            batch.append(files.contents(path, files.MAX_TEXT_BYTES))
            size += len(batch[-1])
            if size >= _BYTES_PER_BATCH or file == len(self._paths):
                yield file - len(batch), batch
                batch, size = [], 0

    def _read_together(self, batch: list[bytes], plain: str | int) -> bool:
        """Add the rows of files, unless any line is not plain."""
        text = b"\n".join([*batch, b""])
        if b"\r" in text:
            batch = [data.replace(b"\r\n", b"\n") for data in batch]
            text = b"\n".join([*batch, b""])
        if text.translate(None, _IN_NUMBERS if plain == "numbers" else _IN_WORDS):
            return False
        codes = np.frombuffer(text, np.uint8)
        is_gap, line_ends = codes <= ord(" "), (codes == ord("\n")).nonzero()[0]
        field_ends = (is_gap[1:] > is_gap[:-1]).nonzero()[0]
        counts = np.diff(field_ends.searchsorted(line_ends), prepend=0)
        filled = counts.nonzero()[0]
        if not len(filled):
            return False
        counts, codes, words = counts[filled], codes.copy(), ""
        if isinstance(plain, int):
            if (counts != 1 + plain).any():
                return False
            by_line, starts = (
                field_ends.reshape(len(filled), -1),
                np.append(-1, line_ends)[filled] + 1,
            )
            in_words = expand(starts, by_line[:, 0] + 2 - starts)  # each with the gap after it
            words = codes.take(in_words).tobytes().decode()
            codes[in_words] = ord(" ")
            counts, field_ends = counts - 1, by_line[:, 1:].ravel()
        try:
            numbers = _all_numbers(codes, field_ends)
        except ValueError:
            return False

        self._add_words(words.split())
        first_lines = line_ends.searchsorted(offsets_of(lengths_of(batch) + 1))
        first_rows = filled.searchsorted(first_lines)
        lines = filled + 1 - first_lines[:-1].repeat(np.diff(first_rows))
        self._numbers.frombytes(numbers.tobytes())
        self._first_rows.frombytes(_as_int64(len(self._lines) + first_rows[:-1]))
        self._counts.frombytes(_as_int64(counts))
        self._lines.frombytes(_as_int64(lines))
        return True

    def _read_by_line(self, file: int, data: bytes, read: LineReader) -> None:
        self._first_rows.append(len(self._lines))
        path, words = self._paths[file], []
        try:
            text = files.as_text(data, path)
        except ValueError as error:
            return self._faults.note((file, 0), str(error))
        for number, line in enumerate(text.split("\n"), start=1):
            try:
                if (fields := _fields(line)) and (row := read(Line(fields, line))):
                    words.append(row[0])
                    self._numbers.extend(row[1])
                    self._counts.append(len(row[1]))
                    self._lines.append(number)
            except LineError as error:
                self._faults.note((file, number), f"{path} line {number}: {error}")
        self._add_words(words)

    def _add_words(self, words: list[str]) -> None:
        for word in dict.fromkeys(words):
            self._places.setdefault(word, len(self._places))
        self._word_of_rows.fromlist(list(map(self._places.__getitem__, words)))


def _all_numbers(codes: Array, field_ends: Ints) -> Floats:
    """Return the numbers in some characters, which it writes over."""
    codes[field_ends[:-1] + 1] = ord(",")
    text = codes.tobytes()
    try:
        cuts = [-1, *field_ends[_NUMBERS_AT_ONCE:-1:_NUMBERS_AT_ONCE] + 1, len(text)]
        parts = (text[comma + 1 : stop] for comma, stop in pairwise(cuts))
        return np.concatenate([json_lists.floats(b"[%b]" % part) for part in parts])
    except ValueError:  # NumPy takes three times as long, but knows `.5` and `+1`
        return np.loadtxt([text.replace(b"\n", b" ").decode()], delimiter=",", comments=None)


def _fields(line: str) -> list[str]:
    # Splitting at spaces too would read the decimal comma in `0 0,5` as a separator.
    if "," not in line:
        return line.split()
    fields = [field.strip() for field in line.split(",")]
    while fields and not fields[-1]:  # spreadsheets pad short rows
        fields.pop()
    return fields


def _as_int64(values: Ints) -> bytes:
    return values.astype(np.int64, copy=False).tobytes()


def _are_within(values: Floats, limit: float) -> bool:
    return bool(-limit <= values.min(initial=0) and values.max(initial=0) <= limit)


def rows_with(is_marked: Bools, offsets: Ints) -> Bools:
    """Return which of the ranges between `offsets` hold a marked element."""
    rows = np.zeros(len(offsets) - 1, bool)
    rows[offsets.searchsorted(is_marked.nonzero()[0], side="right") - 1] = True
    return rows


def as_numbers(fields: list[str]) -> list[float]:
    """Return fields as numbers, or refuse their line."""
    try:
        return list(map(float, fields))
    except ValueError:
        bad = next(field for field in fields if not is_number(field))
        raise LineError(
            f"{bad!r:.60} is not a number. Write decimals with a point, and separate all "
            "fields by spaces or all by commas."
        ) from None


def is_number(field: str) -> bool:
    """Return whether a field reads as a number."""
    try:
        float(field)
    except ValueError:
        return False
    return True
