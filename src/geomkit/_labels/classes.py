"""Class ids and their names."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from geomkit import _checks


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
