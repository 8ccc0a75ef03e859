"""The lines of text files as flat numbers, each of which can still name its file and line."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain, repeat
from pathlib import Path

import numpy as np

from geomkit._arrays import Floats, Ints, offsets_of
from geomkit._checks import FARTHEST_PIXEL
from geomkit._labels import files
from geomkit._labels.faults import require


class Lines:
    """Gathers one row for each line that a reader keeps."""

    def __init__(self) -> None:
        self.paths: list[Path] = []
        self._first_rows: list[int] = []  # of each file
        self._line = 0  # the one being read
        self._lines, self._counts, self._numbers = array("q"), array("q"), array("d")

    def read(self, path: Path) -> Iterator[list[str]]:
        """Yield the fields of each line that has any."""
        self.paths.append(path)
        self._first_rows.append(len(self._lines))
        for self._line, line in enumerate(files.text(path).split("\n"), start=1):
            # Splitting at spaces too would read the decimal comma in `0 0,5` as a separator.
            if "," not in line:
                fields = line.split()
            else:
                fields = [field.strip() for field in line.split(",")]
                while fields and not fields[-1]:  # spreadsheets pad short rows
                    fields.pop()
            if fields:
                yield fields

    def keep(self, fields: list[str]) -> None:
        """Make a row of the line being read, with these fields as its numbers."""
        try:
            self._numbers.extend(map(float, fields))
        except ValueError:
            bad = next(field for field in fields if not is_number(field))
            raise self.error(
                f"{bad!r:.60} is not a number. Write decimals with a point, and separate all "
                "fields by spaces or all by commas."
            ) from None
        self._lines.append(self._line)
        self._counts.append(len(fields))

    def error(self, problem: str) -> ValueError:
        """Return an error about the line being read."""
        return ValueError(f"{self.paths[-1]} line {self._line}: {problem}")

    def where(self, row: int) -> str:
        """Return the file and line of a row."""
        return f"{self.paths[bisect_right(self._first_rows, row) - 1]} line {self._lines[row]}"

    def for_each_row(self, of_files: list[str]) -> list[str]:
        """Return, of one value for each of `paths`, that of each row's file."""
        counts = np.diff([*self._first_rows, len(self._lines)]).tolist()
        return list(chain.from_iterable(map(repeat, of_files, counts)))

    def numbers(self) -> tuple[Floats, Ints]:
        """Return the checked numbers of all rows, and where each row's begin."""
        numbers, offsets = np.array(self._numbers), offsets_of(np.array(self._counts, np.int64))
        require(
            np.logical_and.reduceat(np.abs(numbers) <= FARTHEST_PIXEL, offsets[:-1]),
            self.where,
            "a number is not finite, or is beyond 2**40. Fix or remove that line.",
        )
        return numbers, offsets


def is_number(field: str) -> bool:
    """Return whether a field reads as a number."""
    try:
        float(field)
    except ValueError:
        return False
    return True
