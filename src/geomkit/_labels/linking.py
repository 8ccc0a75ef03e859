"""How the images and classes of a file find those of the set that it is read `like`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from itertools import islice
from numbers import Integral
from typing import Any, Literal, NamedTuple
from unicodedata import normalize

import numpy as np

from geomkit import _checks
from geomkit._arrays import Ints
from geomkit._labels.files import Where

_DIGITS = re.compile("[0-9]{1,100}")
_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")


class Images(NamedTuple):
    """I images, as a label set keeps them."""

    keys: list[Hashable]
    sizes: Ints
    file_names: list[str] | None = None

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


def find_images(names: list[Any], places: dict[Any, int], images: Images, where: Where) -> Ints:
    """Return the image of each row, from its id or stem and the `places` that those mean."""
    try:
        return np.fromiter(map(places.__getitem__, names), np.int64, len(names))
    except KeyError as error:
        [name] = error.args
        raise unknown_image(where(names.index(name)), name, images) from None


def unknown_image(where: str, image: object, images: Images) -> ValueError:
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


class Classes(NamedTuple):
    """The classes of a label set."""

    names: dict[int, str]  # by rising id, with every id that occurs
    declared: bool  # whether they were given in full, not gathered from the rows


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


def tidy(name: str) -> str:
    """Return a name with single spaces and composed accents, which macOS's file names lack."""
    return normalize("NFC", " ".join(name.split()))


def find_classes(
    ids: Ints,
    own: dict[int, str] | None,
    like: Classes | None,
    where: Where,
    *,
    numbered: bool = True,
) -> tuple[Ints, Classes]:
    """Return the class of each row and all the names, from a file's ids and its `own` names.

    Named classes take the id that their name has in `like`. Ids stay if either set has no names,
    provided that the file itself `numbered` its classes.
    """
    used, first_rows, places = np.unique(ids, return_index=True, return_inverse=True)
    known = dict(like.names if like else own or {})
    id_of = {tidy(name): class_id for class_id, name in known.items()}
    has_names = any(name != str(class_id) for class_id, name in known.items())
    by_name = not numbered or has_names or (like is not None and like.declared)
    next_free = max(known, default=-1) + 1
    new_ids = []
    for class_id, row in zip(used.tolist(), first_rows.tolist(), strict=True):
        if own is not None and class_id not in own:
            raise ValueError(
                f"{where(row)}: class {class_id} is not among the classes ({_some(own)}). Add it, "
                "or check whether the ids count from 0 or from 1."
            )
        name = str(class_id) if own is None else own[class_id]
        if own is not None and by_name and known.get(class_id) != name:
            class_id = id_of.get(tidy(name), next_free)
        if like and like.declared and class_id not in like.names:
            raise ValueError(
                f"{where(row)}: class {name:.60} is not among those of `like` "
                f"({_some(like.names)}). Number and name the classes as it does."
            )
        if class_id not in known or not by_name:
            known[class_id] = name
        next_free = max(next_free, class_id + 1)
        new_ids.append(class_id)
    declared = like.declared if like else numbered and own is not None
    return np.array(new_ids, np.int64).take(places), Classes(dict(sorted(known.items())), declared)


def _some(classes: dict[int, str]) -> str:
    shown = [f"{class_id}: {name!r:.30}" for class_id, name in islice(classes.items(), 3)]
    return ", ".join(shown + ["..."] * (len(classes) > 3)) or "there are none"
