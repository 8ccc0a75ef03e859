"""Read a field of many JSON objects at once, with no loop in Python, and name the one at fault."""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, TypeVar

import numpy as np

from geomkit._arrays import Floats
from geomkit._checks import FARTHEST_PIXEL
from geomkit._labels.faults import Where

T = TypeVar("T")
LISTS = {list, tuple, np.ndarray}
_FAULTS = (TypeError, ValueError, KeyError, OverflowError)


@dataclass(frozen=True)
class Names:
    """What errors call the objects in one list of a file."""

    prefix: str
    ids: list[Any]

    def __call__(self, row: int) -> str:
        own = "" if self.ids[row] is None else f" (id {reprlib.repr(self.ids[row])})"
        return f"{self.prefix}[{row}]{own}"


class Records:
    """A list of JSON objects."""

    def __init__(self, items: object, name: str) -> None:
        if not isinstance(items, list | tuple):
            raise ValueError(f"{name} is {reprlib.repr(items)}. It must be a list of objects.")
        self._items = items
        try:
            self.where = Names(name, self.field("id"))
        except TypeError:
            row = next(row for row, item in enumerate(items) if not isinstance(item, dict))
            raise ValueError(
                f"{name}[{row}] is {reprlib.repr(items[row])}, not an object."
            ) from None

    def field(self, key: str) -> list[Any]:
        """Return each object's value, or None."""
        return list(map(dict.get, self._items, repeat(key)))

    def column(self, key: str, convert: Callable[[list[Any]], T], expected: str) -> T:
        """Return what `convert` makes of a field."""
        return converted(self.field(key), convert, self.where, key, expected)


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
    result = np.fromiter(chain.from_iterable(lists), np.float64, count)
    if not -FARTHEST_PIXEL <= result.min(initial=0) <= result.max(initial=0) <= FARTHEST_PIXEL:
        raise ValueError
    return result
