"""The images of a label set, and how another set's ids and file names find them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any, Literal, NamedTuple
from unicodedata import normalize

import numpy as np

from geomkit._arrays import Ints
from geomkit._labels.faults import Where
from geomkit._labels.table import Table

_DIGITS = re.compile("[0-9]{1,100}")
_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")


class Images(NamedTuple):
    """I images, as a table keeps them."""

    keys: list[Hashable]
    sizes: Ints
    file_names: list[str] | None = None

    @classmethod
    def of(cls, table: Table) -> Images:
        """Return those of a table."""
        return cls(table.keys, table.sizes, table.file_names)

    @classmethod
    def unsized(cls, keys: Iterable[Hashable]) -> Images:
        """Return images of which only the keys are known."""
        listed = list(keys)
        return cls(listed, np.zeros((len(listed), 2), np.int64))

    def by_id(self) -> dict[Hashable, int]:
        """Return the image that each id means: a key, its digits, or the number that it spells."""
        places = {key: place for place, key in enumerate(self.keys)}
        return _unambiguous(map(_respelled, self.keys)) | places

    def by_name(self) -> dict[Any, int]:
        """Return the image that each file stem means. The images' own file names come first."""
        places: dict[Any, int] = self.by_id() | _unambiguous(map(stem, self.file_names or ()))
        accented = [name for name in places if isinstance(name, str) and not name.isascii()]
        # macOS spells the accents in a file's name as characters of their own.
        respelled = {normalize(form, name): places[name] for form in _FORMS for name in accented}
        return {**respelled, **places}


def stem(file_name: str) -> str:
    """Return a file's name without its extension or folders, whichever slash parts those."""
    name = file_name.rpartition("/")[2].rpartition("\\")[2]
    return name.rpartition(".")[0] or name


def find(names: list[Any], places: dict[Any, int], images: Images, where: Where) -> Ints:
    """Return the image of each row, from its id or stem and the `places` that those mean."""
    try:
        return np.fromiter(map(places.__getitem__, names), np.int64, len(names))
    except KeyError as error:
        [name] = error.args
        raise unknown(where(names.index(name)), name, images) from None


def unknown(where: str, image: object, images: Images) -> ValueError:
    """Return the error for a row on an image that is not among `images`."""
    such_as = f", such as {images.keys[0]!r:.60}" if images.keys else ""
    return ValueError(
        f"{where}: image {image!r:.100} is not among the {len(images.keys):,} known "
        f"images{such_as}. Add it to the labels, or remove its rows."
    )


def _respelled(key: Hashable) -> Hashable:
    if isinstance(key, str):
        return int(key) if _DIGITS.fullmatch(key) else key
    return str(key) if isinstance(key, int | Integral) else key


def _unambiguous(names: Iterable[Hashable]) -> dict[Hashable, int]:
    listed = list(names)
    uses = Counter(listed)
    return {name: place for place, name in enumerate(listed) if uses[name] == 1}
