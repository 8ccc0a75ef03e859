"""Turn files into JSON or into rows of numbers, and say where in a file a row came from."""

from __future__ import annotations

import json
import os
import reprlib
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from geomkit._arrays import Floats, Ints, offsets_of
from geomkit._checks import FARTHEST_PIXEL

T = TypeVar("T")
Where: TypeAlias = Callable[[int], str]  # what an error calls a row

# COCO's train set is 0.44 GiB of JSON.
MAX_JSON_BYTES = 2**32
MAX_TEXT_BYTES = 2**30
JSON_LISTS = {list, tuple, np.ndarray}
_FAULTS = (TypeError, ValueError, KeyError, OverflowError)


@dataclass(frozen=True)
class InList:
    """The `Where` of the objects in one JSON list."""

    name: str
    ids: list[Any]

    def __call__(self, row: int) -> str:
        own = "" if self.ids[row] is None else f" (id {reprlib.repr(self.ids[row])})"
        return f"{self.name}[{row}]{own}"


@dataclass(frozen=True)
class InFiles:
    """The `Where` of the lines of text files."""

    paths: list[str]
    first_rows: list[int]  # of each file
    lines: Any  # the number of each row's

    def __call__(self, row: int) -> str:
        return f"{self.paths[bisect_right(self.first_rows, row) - 1]} line {self.lines[row]}"


def require(good: ArrayLike, where: Where, problem: str) -> None:
    """Raise a `ValueError` for the first row that is not `good`."""
    if not np.all(good):
        raise ValueError(f"{where(int(np.argmin(good)))}: {problem}")


def path_of(value: object, name: str, what: str) -> Path:
    """Return an argument as a path."""
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"`{name}` is of type {type(value).__name__}. Pass {what}.")
    return Path(value)


def parsed(path: Path) -> Any:
    """Return the value in a JSON file."""
    _check_size(path, MAX_JSON_BYTES)
    try:
        return json.loads(path.read_bytes())
    except RecursionError:
        raise ValueError(f"{path} nests too deeply for COCO, which needs 5 levels.") from None
    except ValueError as error:
        raise ValueError(f"{path} is not JSON in UTF-8: {error}. Export it again.") from None


def text(path: Path) -> str:
    r"""Return the text of a file, with `\n` for every kind of line end."""
    _check_size(path, MAX_TEXT_BYTES)
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path} line {line}: this is not UTF-8. Save it as UTF-8.") from None


def text_files(folder: object) -> list[Path]:
    """Return the `.txt` files in a folder, by name."""
    path = path_of(folder, "folder", "the path of a folder")
    # macOS leaves `.DS_Store`, and a binary `._name.txt` beside each file that it archives.
    names = sorted(name for name in os.listdir(path) if not name.startswith(("._", ".DS_Store")))
    files = [path / name for name in names if name.lower().endswith(".txt")]
    if names and not files:
        raise ValueError(
            f"{path} has no .txt files, only others such as {names[0]!r}. Pass the folder that "
            "holds the label files themselves."
        )
    return files


def _check_size(path: Path, limit: int) -> None:
    size = path.stat().st_size
    if not path.is_file():  # a device or a pipe may never end
        raise ValueError(f"{path} is not a regular file. Pass the label file itself.")
    if size > limit:
        raise ValueError(f"{path} has {size:,} bytes; the limit is {limit:,}. Split it.")


def converted(
    values: list[Any],
    convert: Callable[[list[Any]], T],
    where: Where,
    key: str,
    expected: str,
) -> T:
    """Return `convert(values)`, which may raise anything for a list that holds a bad value."""
    try:
        return convert(values)
    except _FAULTS:
        row, end = 0, len(values)
    while end - row > 1:
        middle = (row + end) // 2
        try:
            convert(values[row:middle])
            row = middle
        except _FAULTS:
            end = middle
    found = "missing" if values[row] is None else reprlib.repr(values[row])
    raise ValueError(f'{where(row)}: "{key}" is {found}. It must be {expected}.')


def coordinates(lists: list[Any], count: int) -> Floats:
    """Return all `count` numbers of some lists."""
    result = np.fromiter(chain.from_iterable(lists), np.float64, count)
    if not -FARTHEST_PIXEL <= result.min(initial=0) <= result.max(initial=0) <= FARTHEST_PIXEL:
        raise ValueError
    return result


class Lines:
    """Gathers one row for each line that a reader keeps."""

    def __init__(self) -> None:
        self.where = InFiles([], [], array("q"))
        self._line = 0  # the one being read
        self._counts, self._numbers = array("q"), array("d")

    def read(self, path: Path) -> Iterator[list[str]]:
        """Yield the fields of each line that has any."""
        self.where.paths.append(str(path))
        self.where.first_rows.append(len(self.where.lines))
        for self._line, line in enumerate(text(path).split("\n"), start=1):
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
        self.where.lines.append(self._line)
        self._counts.append(len(fields))

    def error(self, problem: str) -> ValueError:
        """Return an error about the line being read."""
        return ValueError(f"{self.where.paths[-1]} line {self._line}: {problem}")

    def for_each_row(self, of_files: list[str]) -> list[str]:
        """Return, of one value a file, that of each row's file."""
        counts = np.diff([*self.where.first_rows, len(self.where.lines)]).tolist()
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
