"""Where in its file a row came from, and what becomes of a row that cannot be read."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from geomkit._arrays import Bools, Ints, owners_of

Where: TypeAlias = Callable[[int], str]  # what an error calls a row

HOW_TO_SKIP = 'To leave out such rows, read with `on_error="skip"`.'
# What converting values of the wrong kind may raise.
UNCONVERTIBLE = (TypeError, ValueError, KeyError, OverflowError)


@dataclass(frozen=True)
class InList:
    """The `Where` of the objects in one JSON list."""

    name: str
    ids: list[Any]  # of all its objects
    places: Ints | None = None  # of the rows among those, if some were left out

    def __call__(self, row: int) -> str:
        place = self.position(row)[0]
        own = "" if self.ids[place] is None else f" (id {reprlib.repr(self.ids[place])})"
        return f"{self.name}[{place}]{own}"

    def position(self, row: int) -> tuple[int, int]:
        """Return what sorts messages into the order of the file."""
        return int(row if self.places is None else self.places[row]), 0

    def only(self, rows: Ints) -> InList:
        """Return the `Where` of some rows, in rising order."""
        return replace(self, places=rows if self.places is None else self.places[rows])


@dataclass(frozen=True)
class InFiles:
    """The `Where` of the lines of text files."""

    paths: list[str]
    first_rows: Ints  # of each file
    lines: Ints  # the number of each row's line

    def __call__(self, row: int) -> str:
        file, line = self.position(row)
        return f"{self.paths[file]} line {line}"

    def position(self, row: int) -> tuple[int, int]:
        """Return the file and the line of a row."""
        return int(np.searchsorted(self.first_rows, row, side="right")) - 1, int(self.lines[row])

    def only(self, rows: Ints) -> InFiles:
        """Return the `Where` of some rows, in rising order."""
        return InFiles(self.paths, rows.searchsorted(self.first_rows), self.lines[rows])

    def file_of_rows(self) -> Ints:
        """Return the place in `paths` of each row's file."""
        return owners_of(np.diff(self.first_rows, append=len(self.lines)))


class Faults:
    """Raises for the first row that cannot be read or, if it `skips`, notes each one's first fault.

    So a reader checks whole columns and goes on, whatever a refused row holds, until it drops them.

    Attributes:
        where: What errors call the rows. A reader sets it once it knows them.
        warnings: What the reader has to say of rows that it has read.
    """

    def __init__(self, on_error: str | None = None, where: InList | InFiles | None = None) -> None:
        """Without `on_error`, faults cannot be skipped, and errors do not offer it."""
        self.skips = on_error == "skip"
        self.where = where or InList("", [])
        self.warnings: list[str] = []
        self._advice = f" {HOW_TO_SKIP}" if on_error else ""
        self._refused: set[int] = set()
        self._messages: list[tuple[tuple[int, int], str]] = []

    @property
    def messages(self) -> list[str]:
        """One for each thing that was left out, in the order of the files."""
        return [message for _, message in sorted(self._messages)]

    def note(self, position: tuple[int, int], message: str) -> None:
        """Refuse something that is no row, such as a whole file."""
        if not self.skips:
            raise ValueError(message + self._advice) from None
        self._messages.append((position, message))

    def refuse(self, row: int, message: str) -> None:
        """Refuse a row, with a message that says where it is."""
        if row not in self._refused:
            self.note(self.where.position(row), message)
            self._refused.add(row)

    def require(self, good: ArrayLike, problem: str | Where, first: int = 0) -> None:
        """Refuse the rows that are not `good`, which begins at the row `first`."""
        for place in map(int, np.logical_not(good).nonzero()[0]):
            cause = problem if isinstance(problem, str) else problem(place)
            self.refuse(first + place, f"{self.where(first + place)}: {cause}")

    def all_or_none(self, has_one: Bools, if_lacking: str, if_stray: str) -> bool:
        """Return whether the rows have a score. Of the two kinds, skipping keeps the commoner."""
        sound = has_one[self.are_sound(len(has_one))]
        if self.skips and 2 * np.count_nonzero(sound) < len(sound):
            self.require(~has_one, if_stray)
            return False
        if sound.any():
            self.require(has_one, if_lacking)
        return bool(sound.any())

    def are_sound(self, count: int) -> Bools:
        """Return which of all `count` rows have not been refused."""
        is_sound = np.ones(count, bool)
        is_sound[list(self._refused)] = False
        return is_sound

    def drop(self, count: int) -> Ints | slice:
        """Return the index of the rows that stay. From now on, they are numbered without gaps."""
        if not self._refused:
            return slice(None)
        kept = self.are_sound(count).nonzero()[0]
        self.where, self._refused = self.where.only(kept), set()
        return kept

    def start_again(self) -> None:
        """Forget all faults, to read the same file in another way."""
        self._refused, self._messages = set(), []


def failures(values: Any, attempt: Callable[[Any], object]) -> Iterator[tuple[int, Any]]:
    """Yield the place and error of each value that makes `attempt(values)` fail, by bisection."""
    pending = [(0, len(values))]
    while pending:
        start, stop = pending.pop()
        try:
            attempt(values[start:stop])
        except UNCONVERTIBLE as error:
            if stop - start > 1:
                pending += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
            else:
                yield start, error


def unfit(key: str, value: object, expected: str) -> str:
    """Return the cause for a JSON field that holds the wrong thing."""
    return (
        f'"{key}" is {"missing" if value is None else reprlib.repr(value)}. It must be {expected}.'
    )


def require(good: ArrayLike, where: Where, problem: str) -> None:
    """Raise a `ValueError` for the first row that is not `good`."""
    if not np.all(good):
        raise ValueError(f"{where(int(np.argmin(good)))}: {problem}")
