"""Class ids and their names."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping
from itertools import islice

import numpy as np

from geomkit import _checks
from geomkit._arrays import Ints
from geomkit._labels.faults import Where
from geomkit._labels.table import Table


def checked(classes: object) -> dict[int, str]:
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
    return unicodedata.normalize("NFC", " ".join(name.split()))


def settled(
    ids: Ints,
    own: dict[int, str] | None,
    like: Table | None,
    where: Where,
    *,
    numbered: bool = True,
) -> tuple[Ints, dict[int, str]]:
    """Return the class of each row and all the names, from a file's ids and its `own` names.

    Named classes take the id that their name has in `like`. Ids stay if either set has no names,
    provided that the file itself `numbered` its classes.
    """
    used, first_rows, places = np.unique(ids, return_index=True, return_inverse=True)
    known = dict(like.classes if like else own or {})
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
        if like and like.declared and class_id not in like.classes:
            raise ValueError(
                f"{where(row)}: class {name:.60} is not among those of `like` "
                f"({_some(like.classes)}). Number and name the classes as it does."
            )
        if class_id not in known or not by_name:
            known[class_id] = name
        next_free = max(next_free, class_id + 1)
        new_ids.append(class_id)
    return np.array(new_ids, np.int64).take(places), dict(sorted(known.items()))


def _some(classes: dict[int, str]) -> str:
    shown = [f"{class_id}: {name!r:.30}" for class_id, name in islice(classes.items(), 3)]
    return ", ".join(shown + ["..."] * (len(classes) > 3)) or "there are none"
