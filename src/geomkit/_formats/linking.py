"""How the images and classes of a file find those of the set that it is read `like`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import compress, islice
from numbers import Integral
from typing import Any, Literal, NamedTuple
from unicodedata import normalize

import numpy as np

from geomkit import _checks
from geomkit._arrays import Ints, distinct_ids
from geomkit._formats.faults import Faults
from geomkit._formats.files import IMAGE_SUFFIXES

_DIGITS = re.compile("[0-9]{1,100}")
_SEPARATORS = re.compile(r"[\s_-]+")
_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")
NOT_FOUND = -1


class Images(NamedTuple):
    """I images, as a label set keeps them."""

    keys: list[Hashable]
    sizes: Ints
    file_names: list[str] | None = None
    ranks: Ints | None = None

    @classmethod
    def unsized(cls, keys: Iterable[Hashable]) -> Images:
        """Return images of which only the keys are known."""
        listed = list(keys)
        return cls(listed, np.zeros((len(listed), 2), np.int64))

    def by_id(self) -> dict[Hashable, int]:
        """Return the image that each id means: a key, its digits, or the number that it spells."""
        places = {key: place for place, key in enumerate(self.keys)}
        return _unambiguous(map(respelled, self.keys)) | places

    def by_name(self) -> dict[Any, int]:
        """Return the image that each file stem means. The images' own file names come first."""
        own = _unambiguous(map(stem, self.file_names or ()))
        return _in_any_form(_unambiguous(map(_without_suffix, self.keys)) | self.by_id() | own)

    def by_stem(self) -> dict[Hashable, int]:
        """Return the image that has each stem in its file name, as text or as a number."""
        stems = list(map(stem, self.file_names or ()))
        return _in_any_form(_unambiguous(map(respelled, stems)) | _unambiguous(stems))

    def by_file(self) -> Callable[[str], int | None]:
        """Return what finds the image of a file name: NOT_FOUND, or None if several share it."""
        names = self.file_names or [""] * len(self.keys)
        stems = [
            stem(name) or _without_suffix(key) for name, key in zip(names, self.keys, strict=True)
        ]
        whole = _unambiguous(names)
        by_stem = _in_any_form(dict.fromkeys(stems) | _unambiguous(stems))
        return lambda name: whole[name] if name in whole else by_stem.get(stem(name), NOT_FOUND)

    def with_sizes(self, places: Sequence[int], sizes: Ints, where: Callable[[int], str]) -> Images:
        """Return these lent images, with the sizes that a file gives some. The two must agree."""
        all_sizes = self.sizes.copy()
        for row, (place, size) in enumerate(zip(places, sizes.tolist(), strict=True)):
            if place != NOT_FOUND and all(size):
                if (other := all_sizes[place].tolist()) not in ([0, 0], size):
                    raise ValueError(
                        f"{where(row)}: its width and height are {size}, but {other} in `like`. "
                        "Check that both sets number their images alike."
                    )
                all_sizes[place] = size
        return self._replace(sizes=all_sizes)

    def unknown(self, image: object) -> str:
        """Return the cause for a row on an image that is not among these."""
        such_as = f", such as {self.keys[0]!r:.60}" if self.keys else ""
        return (
            f"image {image!r:.100} is not among the {len(self.keys):,} known "
            f"images{such_as}. Add it to the labels, or remove its rows."
        )

    def of_rows(
        self, names: Sequence[Any], places: Sequence[int], own: Ints, faults: Faults
    ) -> Ints:
        """Return the image of each row, which has its `own` one of some `names` and `places`."""
        image: Ints = np.array(places, np.int64).take(own)
        faults.require(image != NOT_FOUND, lambda row: self.unknown(names[own[row]]))
        return image

    def of_stems(self, stems: list[str], own: Ints, faults: Faults) -> Ints:
        """Likewise for the stems of files."""
        places = self.by_name()
        return self.of_rows(stems, [places.get(name, NOT_FOUND) for name in stems], own, faults)


def stem(file_name: str) -> str:
    """Return a file's name without its extension or folders, whichever slash parts those."""
    name = file_name.rpartition("/")[2].rpartition("\\")[2]
    return name.rpartition(".")[0] or name


def _without_suffix(key: Hashable) -> Hashable:
    """Sets that are built by hand often have file names as their keys."""
    return stem(key) if isinstance(key, str) and key.lower().endswith(IMAGE_SUFFIXES) else key


def respelled(key: Hashable) -> Hashable:
    """Return digits as their number, and a number as its digits."""
    if isinstance(key, str):
        return int(key) if _DIGITS.fullmatch(key) else key
    return str(key) if isinstance(key, int | Integral) else key


def _unambiguous(names: Iterable[Hashable]) -> dict[Hashable, int]:
    listed = list(names)
    uses = Counter(listed)
    return {name: place for place, name in enumerate(listed) if uses[name] == 1}


def _in_any_form(places: dict[Any, Any]) -> dict[Any, Any]:
    """Add the spelling of macOS, where the accents in a file's name are characters of their own."""
    accented = [name for name in places if isinstance(name, str) and not name.isascii()]
    return {normalize(form, name): places[name] for form in _FORMS for name in accented} | places


def checked_size(value: object, name: str) -> Ints:
    """Return the `(width, height)` of an argument."""
    size = _checks.pair(value, name, "(width, height)")
    if not ((size >= 1) & (size <= _checks.MAX_CELLS) & (size % 1 == 0)).all():
        raise ValueError(f"`{name}` is {value}. Pass (width, height) in whole pixels, above 0.")
    return size.astype(np.int64)


def with_resolution(sizes: Ints, resolution_wh: object, places: Mapping[Any, int]) -> Ints:
    """Return `sizes` with the argument `resolution_wh`: one size, or some by a key of `places`."""
    sizes = sizes.copy()
    if isinstance(resolution_wh, Mapping):
        for key, size in resolution_wh.items():
            if key in places:
                sizes[places[key]] = checked_size(size, f"resolution_wh[{key!r}]")
    elif resolution_wh is not None:
        sizes[:] = checked_size(resolution_wh, "resolution_wh")
    return sizes


class Classes:
    """The classes of a label set.

    Attributes:
        names: By rising id, with every id that occurs.
        declared: Whether they were given in full, not gathered from the rows.
        argument: What errors say that they came from.
    """

    def __init__(
        self,
        names: dict[int, str],
        declared: bool,
        class_id: Ints | None = None,
        argument: str = "like",
    ) -> None:
        self.names, self.declared, self._class_id = names, declared, class_id
        self.argument = argument

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        return _grouped(self.names, tidy)

    @cached_property
    def _by_folded_name(self) -> dict[str, list[int]]:
        return _grouped(self.names, folded)

    @cached_property
    def _used(self) -> set[int]:
        return set() if self._class_id is None else set(np.unique(self._class_id).tolist())

    def named(self, name: str, others: Container[str] = (), own_id: int | None = None) -> list[int]:
        """Return the classes that a name may mean. Its file may have `others`, and its id."""
        ids = self._by_name.get(tidy(name))
        if ids is None:
            ids = self._by_folded_name.get(folded(name), [])
            spellings = {tidy(self.names[each]) for each in ids}
            if len(spellings) != 1 or spellings.pop() in others:
                return []
        if len(ids) == 1:
            return ids
        # Roboflow adds a parent category without rows, often named like a real one.
        return [each for each in ids if each in self._used] or [
            own_id if own_id in ids else ids[-1]
        ]


def checked_classes(classes: object) -> dict[int, str]:
    """Return the argument `classes`, a list of names or a mapping from ids, by rising id."""
    if not isinstance(classes, Mapping):
        classes = dict(enumerate(_checks.sequence(classes, "classes", "names")))
    for class_id, name in classes.items():
        if not isinstance(class_id, int | np.integer) or not isinstance(name, str):
            raise TypeError(
                f"`classes` maps {class_id!r} to {name!r}. Pass a list of names, or a dict from "
                "int ids to names."
            )
    return {int(class_id): str(classes[class_id]) for class_id in sorted(classes)}


def numbering(classes: object, like: Classes | None) -> Classes | None:
    """Return what numbers the classes of files that have only names: `classes`, or else `like`."""
    if classes is None:
        return like
    if like is not None:
        raise ValueError("`classes` and `like` would both number the classes. Pass only one.")
    return Classes(checked_classes(classes), declared=True, argument="classes")


def tidy(name: str) -> str:
    """Return a name with single spaces and composed accents, which macOS's file names lack."""
    return normalize("NFC", " ".join(name.split()))


def folded(name: str) -> str:
    """Return a name without its case, spaces, hyphens and underscores."""
    return _SEPARATORS.sub("", normalize("NFC", name.casefold()))


def ambiguous(name: str, ids: list[int]) -> str:
    """Return the cause for a name that several classes share."""
    return (
        f"the classes {ids[0]} and {ids[1]} of `like` are both named {name!r:.60}, and both have "
        "rows. Give each a name of its own, or leave the names out and use those ids."
    )


def find_classes(
    ids: Ints,
    own: dict[int, str] | None,
    like: Classes | None,
    faults: Faults,
    *,
    numbered: bool = True,
) -> tuple[Ints, Classes]:
    """Return the class of each row and all the classes, from a file's ids and its `own` names.

    Named classes take the id that their name has in `like`. Ids stay if either set has no names,
    provided that the file itself `numbered` its classes.
    """
    distinct, places = distinct_ids(ids)
    used = distinct[np.bincount(places[faults.are_sound(len(ids))], minlength=len(distinct)) > 0]
    lent = like or Classes(own or {}, declared=numbered and own is not None)
    known, namesakes = dict(lent.names), _grouped(own or {}, tidy)
    has_names = any(name != str(class_id) for class_id, name in known.items())
    by_name = not numbered or has_names or (like is not None and like.declared)
    next_free = max(known, default=-1) + 1
    added: dict[str, int] = {}
    found: dict[int, int] = {}
    problems: dict[int, str] = {}
    for given in used.tolist():
        if own is not None and given not in own:
            problems[given] = (
                f"class {given} is not among the classes ({_some(own)}). Add it, "
                "or check whether the ids count from 0 or from 1."
            )
            continue
        class_id, name = given, str(given) if own is None else own[given]
        if own is not None and by_name and not _are_listed_alike(name, namesakes, lent):
            meant = lent.named(name, namesakes, given)
            if len(meant) > 1:
                problems[given] = ambiguous(name, meant)
                continue
            class_id = meant[0] if meant else added.setdefault(name, next_free)
        if like and like.declared and class_id not in like.names:
            problems[given] = (
                f"class {name:.60} is not among those of `{like.argument}` ({_some(like.names)}). "
                "Number and name the classes as it does."
                + ("" if own else _shift_advice(used, like.names))
            )
            continue
        if class_id not in known or not by_name:
            known[class_id] = name
        next_free = max(next_free, class_id + 1)
        found[given] = class_id
    if problems:
        is_good = np.isin(ids, list(found)) | ~faults.are_sound(len(ids))
        faults.require(is_good, lambda row: problems[int(ids[row])])
    new_ids = np.array([found.get(given, 0) for given in distinct.tolist()], np.int64)
    return new_ids.take(places), Classes(dict(sorted(known.items())), lent.declared)


def find_named_classes(
    names: list[str], own: Ints, like: Classes | None, faults: Faults
) -> tuple[Ints, Classes]:
    """Likewise where each row has its `own` one of some `names`, which are numbered in order."""
    rows = np.bincount(own, minlength=len(names))
    refused = np.bincount(own[~faults.are_sound(len(own))], minlength=len(names))
    listed = sorted(set(compress(names, (rows == 0) | (refused < rows))))
    id_of = {name: class_id for class_id, name in enumerate(listed)}
    ids = np.array([id_of.get(name, 0) for name in names], np.int64).take(own)
    return find_classes(ids, dict(enumerate(id_of)), like, faults, numbered=False)


def _grouped(names: dict[int, str], spelling: Callable[[str], str]) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {}
    for class_id, name in sorted(names.items()):
        groups.setdefault(spelling(name), []).append(class_id)
    return groups


def _are_listed_alike(name: str, namesakes: dict[str, list[int]], lent: Classes) -> bool:
    """Return whether each id that has this name in a file has it in `lent` too, with no other."""
    return namesakes[tidy(name)] == lent._by_name.get(tidy(name))


def _shift_advice(used: Ints, known: dict[int, str]) -> str:
    for shift in (1, -1):
        if all(class_id - shift in known for class_id in used.tolist()):
            names = f"{{i {'+' if shift > 0 else '-'} 1: name for i, name in like.classes.items()}}"
            return f" The ids look shifted by {shift}; if so, pass `classes={names}`."
    return ""


def _some(classes: dict[int, str]) -> str:
    shown = [f"{class_id}: {name!r:.30}" for class_id, name in islice(classes.items(), 3)]
    return ", ".join(shown + ["..."] * (len(classes) > 3)) or "there are none"
