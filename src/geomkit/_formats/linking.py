"""How the images and classes of a file find those of the set that it is read `like`."""

from __future__ import annotations

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, islice
from numbers import Integral
from typing import Any
from unicodedata import normalize

import numpy as np

from geomkit import _checks
from geomkit._arrays import Ints
from geomkit._checks import folded_name, tidy_name
from geomkit._formats.files import without_suffix
from geomkit._formats.reading import Faults
from geomkit._wording import either

_DIGITS = re.compile("[0-9]{1,100}")
_TILE = re.compile(
    r"(?P<scene>.+)__(?P<scale>[0-9]{1,9}(\.[0-9]+)?)__(?P<left>[0-9]{1,9})___(?P<top>[0-9]{1,9})"
)
# Readers of JSON that hold numbers as float64 keep this many bits.
_ID_BITS = 53
NOT_FOUND = -1


@dataclass(frozen=True, eq=False)
class Images:
    """I images, as a label set keeps them."""

    keys: list[Hashable]
    sizes: Ints  # (I, 2) width and height; 0 where unknown. An image's masks are of this size.
    file_names: list[str] | None = None  # with any folders; empty where unknown
    ids: list[int | str] | None = None  # as a COCO file spelled them, if the keys came from one
    folder: str = ""  # where `file_names` start, if the images may lie there

    @classmethod
    def unsized(cls, keys: Iterable[Hashable]) -> Images:
        """Return images of which only the keys are known."""
        listed = list(keys)
        return cls(listed, np.zeros((len(listed), 2), np.int64))

    @cached_property
    def places(self) -> dict[Hashable, int]:
        """The number of the image that has each key."""
        return {key: place for place, key in enumerate(self.keys)}

    @cached_property
    def ranks(self) -> Ints | None:
        """The place of each when scores tie. pycocotools puts the id "10" before "9"."""
        if not self.ids or not all(isinstance(own, str) for own in self.ids):
            return None
        return np.argsort(sorted(range(len(self.ids)), key=self.ids.__getitem__)).astype(np.int64)

    @cached_property
    def by_id(self) -> dict[Hashable, int]:
        """The image that each id means: a key, its digits, or the number that it spells."""
        return _unambiguous(map(respelled, self.keys)) | self.places

    def by_stem(self) -> dict[Hashable, int]:
        """Return the image that has each stem in its file name, as text or as a number."""
        return _unambiguous(map(respelled, self.stems)) | _unambiguous(self.stems)

    def coco_ids(self) -> list[int | str]:
        """Return the id of each in a COCO file: its own, or else `number_of` its key."""
        return list(map(number_of, self.keys)) if self.ids is None else self.ids

    @cached_property
    def _paths(self) -> list[str]:
        """Each one's file name, or else its key, as `_as_path` spells it."""
        names = self.file_names or [""] * len(self.keys)
        keys = [str(key) if self.ids is None or isinstance(key, str) else "" for key in self.keys]
        return [_as_path(name or key) for name, key in zip(names, keys, strict=True)]

    @cached_property
    def stems(self) -> list[str]:
        """Each one's name without folders or extension."""
        return [path.rpartition("/")[2] for path in self._paths]

    @cached_property
    def _by_path(self) -> dict[str, list[int]]:
        return _grouped(enumerate(self._paths))

    @cached_property
    def _by_tail(self) -> dict[str, list[int]]:
        """The images that `a` and `day/a` may mean, for `val/day/a.jpg`."""
        return _grouped((k, tail) for k, path in enumerate(self._paths) for tail in _tails(path))

    @cached_property
    def _by_flat_tail(self) -> dict[str, list[int]]:
        """Likewise for `day_a`, as Ultralytics names the predictions on that image."""
        tails = ((k, tail) for k, path in enumerate(self._paths) for tail in _tails(path)[:-1])
        return _grouped((place, tail.replace("/", "_")) for place, tail in tails)

    @cached_property
    def _by_key(self) -> dict[Hashable, int]:
        """The image that a name means, if it is none's file name with an image's extension."""
        found = _unambiguous(os.path.splitext(stem(name))[0] for name in self.file_names or ())
        return found | _unambiguous(_as_path(str(key)) for key in self.keys) | self.by_id

    def by_file(self, name: str, *, whole: bool = True) -> list[int]:
        """Return the images that a file name may mean. If not `whole`, it lost its folders."""
        for tail in _tails(path := _as_path(name)):
            found = self._by_tail.get(tail, [])
            if flattened := self._by_flat_tail.get(tail):
                return sorted(flattened + found)
            if found:
                return self._by_path.get(path, found) if whole or "/" in path else found
        return []

    def find(self, name: str) -> int:
        """Return the image of a label file or a line: by its file name, or else by its key."""
        if found := self.by_file(name):
            return found[0] if len(found) == 1 else NOT_FOUND
        return self._by_key.get(_as_path(name), NOT_FOUND)

    def unknown(self, image: object) -> str:
        """Return the cause for a row whose image is not among these, or could be several."""
        if len(found := self.by_file(str(image), whole=False)) > 1:
            one, other = (self._paths[place] for place in found[:2])
            return (
                f"image {image!r:.100} could be {one!r:.100} or {other!r:.100}. Name it with its "
                "folders, or give the images different names."
            )
        such_as = f", such as {self.keys[0]!r:.60}" if self.keys else ""
        return (
            f"image {image!r:.100} is not among the {len(self.keys):,} known "
            f"images{such_as}. Add it to the labels, or remove its rows."
        )

    def of_rows(
        self, names: Sequence[Any], places: Sequence[int], own: Ints, faults: Faults
    ) -> Ints:
        """Return the image of each row, which has its `own` one of some `names` and `places`."""
        image: Ints = np.array(places, np.int64)[own]
        faults.require(image != NOT_FOUND, lambda row: self.unknown(names[own[row]]))
        return image

    def with_tiles(self, names: Iterable[object]) -> Images:
        """Return these images, and after them each of `names` that is a new tile of one."""
        tiles = [
            tile[0]
            for tile in map(tile_of, names)
            if tile and self.find(tile[0]) == NOT_FOUND != self.find(tile["scene"])
        ]
        return self.with_keys(list(dict.fromkeys(tiles)))

    def with_keys(self, added: Sequence[Any]) -> Images:
        """Return these images, and after them some of which only the keys are known."""
        if not added:
            return self
        return replace(
            self,
            keys=[*self.keys, *added],
            sizes=np.pad(self.sizes, [(0, len(added)), (0, 0)]),
            file_names=self.file_names and self.file_names + [""] * len(added),
            ids=self.ids and [*self.ids, *added],
        )

    def only(self, places: Sequence[int]) -> Images:
        """Return some of the images."""
        keys = [self.keys[place] for place in places]
        names = [self.file_names[place] for place in places] if self.file_names else []
        ids = [self.ids[place] for place in places] if self.ids else []
        return Images(keys, self.sizes[list(places)], names or None, ids or None, self.folder)

    def with_sizes(self, places: Sequence[int], sizes: Ints, where: Callable[[int], str]) -> Images:
        """Return these lent images, with the sizes that a file gives some. The two must agree."""
        all_sizes = self.sizes.copy()
        for row, (place, size) in enumerate(zip(places, sizes.tolist(), strict=True)):
            if place != NOT_FOUND and all(size):
                if (other := all_sizes[place].tolist()) not in ([0, 0], size):
                    raise ValueError(
                        f"{where(row)}: its width and height are {size}, but {other} in "
                        f"{_lender()}. Check that both sets are of the same images, at one size."
                    )
                all_sizes[place] = size
        return replace(self, sizes=all_sizes)


def stem(file_name: str) -> str:
    """Return a file's name without an image's extension or folders, whichever slash parts those."""
    return without_suffix(file_name.rpartition("/")[2].rpartition("\\")[2])


def tile_of(name: object) -> re.Match[str] | None:
    """Return the parts of a tile's name, as DOTA's toolkit and Ultralytics write it."""
    return _TILE.fullmatch(stem(name)) if isinstance(name, str) else None


def _as_path(name: str) -> str:
    """Return a name with `/`, no image's extension, and composed accents, which macOS's lack."""
    return without_suffix(normalize("NFC", name).replace("\\", "/"))


def _tails(path: str) -> list[str]:
    """Return a path, and then the same with fewer and fewer folders."""
    parts = path.split("/")
    return ["/".join(parts[first:]) for first in range(len(parts))]


def respelled(key: Hashable) -> Hashable:
    """Return digits as their number, and a number as its digits."""
    if isinstance(key, str):
        return int(key) if _DIGITS.fullmatch(key) else key
    return str(key) if isinstance(key, int | Integral) else key


def number_of(key: Hashable) -> int:
    """Return the number that a key is or spells, or else a hash of it.

    It rests on the key alone, so labels and results agree whichever images each of them has.
    """
    if isinstance(key, int | Integral):
        return int(key)
    name = _as_path(str(key))
    if _DIGITS.fullmatch(name) and int(name) < 2**_ID_BITS:
        return int(name)
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8], "big") >> (64 - _ID_BITS)


def _unambiguous(names: Iterable[Hashable]) -> dict[Hashable, int]:
    listed = list(names)
    uses = Counter(listed)
    return {name: place for place, name in enumerate(listed) if uses[name] == 1 and name != ""}


def _lender() -> str:
    return either("`like`", "the labels")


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


@dataclass(frozen=True, eq=False)
class Classes:
    """The classes of a label set."""

    names: dict[int, str]  # by rising id, with every id that occurs
    declared: bool  # whether they were given in full, not gathered from the rows
    made_up: bool = False  # whether a reader numbered names, so that another split may differ
    class_id: Ints | None = None  # of the rows of a set that lends them
    argument: str = ""  # what errors say that they came from, if not from `like`

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        return _by_spelling(self.names, tidy_name)

    @cached_property
    def _by_folded_name(self) -> dict[str, list[int]]:
        return _by_spelling(self.names, folded_name)

    @cached_property
    def _used(self) -> set[int]:
        return set() if self.class_id is None else set(np.unique(self.class_id).tolist())

    def named(self, name: str, others: Container[str] = (), own_id: int | None = None) -> list[int]:
        """Return the classes that a name may mean. Its file may have `others`, and its id."""
        ids = self._by_name.get(tidy_name(name))
        if ids is None:
            ids = self._by_folded_name.get(folded_name(name), [])
            spellings = {tidy_name(self.names[each]) for each in ids}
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
    return Classes(
        checked_classes(classes), declared=True, argument=either("`classes`", "--classes")
    )


def ambiguous(name: str, ids: list[int]) -> str:
    """Return the cause for a name that several classes share."""
    return (
        f"the classes {ids[0]} and {ids[1]} of {_lender()} are both named {name!r:.60}, and both "
        "have rows. Give each a name of its own, or leave the names out and use those ids."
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
    used = np.unique(ids[faults.are_sound()])
    lent = like or Classes(own or {}, declared=numbered and own is not None)
    known, namesakes = dict(lent.names), _by_spelling(own or {}, tidy_name)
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
                f"class {name:.60} is not among those of {like.argument or _lender()} "
                f"({_some(like.names)}). Number and name the classes as it does."
                + ("" if own else _counting_advice(used, like.names))
            )
            continue
        if class_id not in known or not by_name:
            known[class_id] = name
        next_free = max(next_free, class_id + 1)
        found[given] = class_id
    if problems:
        faults.require(np.isin(ids, list(found)), lambda row: problems[int(ids[row])])
    if any(given != class_id for given, class_id in found.items()):
        new_ids = np.array([found.get(given, 0) for given in used.tolist()], np.int64)
        ids = new_ids.take(used.searchsorted(ids), mode="clip")
    made_up = bool(added) or (like.made_up if like else bool(own) and not numbered)
    return ids, Classes(dict(sorted(known.items())), lent.declared, made_up)


def find_named_classes(
    names: list[str], own: Ints, like: Classes | None, faults: Faults
) -> tuple[Ints, Classes]:
    """Likewise where each row has its `own` one of some `names`, which are numbered in order."""
    rows = np.bincount(own, minlength=len(names))
    refused = np.bincount(own[~faults.are_sound()], minlength=len(names))
    listed = sorted(set(compress(names, (rows == 0) | (refused < rows))))
    id_of = {name: class_id for class_id, name in enumerate(listed)}
    ids = np.array([id_of.get(name, 0) for name in names], np.int64)[own]
    return find_classes(ids, dict(enumerate(id_of)), like, faults, numbered=False)


def _grouped(names: Iterable[tuple[int, str]]) -> dict[str, list[int]]:
    """Return the numbers that have each name. An empty name is none."""
    groups: dict[str, list[int]] = {}
    for number, name in names:
        if name:
            groups.setdefault(name, []).append(number)
    return groups


def _by_spelling(names: dict[int, str], spelling: Callable[[str], str]) -> dict[str, list[int]]:
    return _grouped((class_id, spelling(names[class_id])) for class_id in sorted(names))


def _are_listed_alike(name: str, namesakes: dict[str, list[int]], lent: Classes) -> bool:
    """Return whether each id that has this name in a file has it in `lent` too, with no other."""
    return namesakes.get(tidy_name(name)) == lent._by_name.get(tidy_name(name))


def _counting_advice(used: Ints, known: dict[int, str]) -> str:
    for first in (0, 1):
        if first <= used[0] and used[-1] < first + len(known):
            names = f"`classes=dict(enumerate(like.classes.values(), {first}))`"
            how = either(names, f"--classes-from {first}")
            return f" If the ids count those classes from {first}, pass {how}."
    return ""


def _some(classes: dict[int, str]) -> str:
    shown = [f"{class_id}: {name!r:.30}" for class_id, name in islice(classes.items(), 3)]
    return ", ".join(shown + ["..."] * (len(classes) > 3)) or "there are none"
