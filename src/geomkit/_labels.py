"""The private names that `Labels` pickled by version 0.2.0 hold. Only `pickle` imports this."""

from __future__ import annotations

import sys
from collections import namedtuple
from typing import Any

import numpy as np

from geomkit import _outlines
from geomkit.polygons import Polygons

FromFiles = namedtuple("FromFiles", "stored order is_scored")
Stored = namedtuple("Stored", "xyxy where corners segmentations data")
from_rings = read = tuple  # a `partial` needs something callable, but only its argument counts


class Lines:
    """Where the rows came from: files and lines, a list in a file, or the caller."""

    @property
    def where(self) -> Lines:
        """What a pickle asks for, in place of a bound method."""
        return self


Given = Names = Lines


class Table:
    """The rows of a set."""

    def migrated(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Return version 1 of the state of `Labels`, which also had these `attributes`."""
        table: Any = self
        saved: dict[str, Any] = vars(table) | {"attributes": attributes}
        saved |= {"ranks": None, "skips": False, "skipped": ()}
        if hasattr(table.source, "images"):
            return saved | {"detections": list(map(vars, table.source.images))}
        stored, order, is_scored = table.source
        old, unread = stored.where, stored.segmentations and stored.segmentations.args[0]
        if isinstance(unread, _outlines.Nested):
            rings, unread = unread, Polygons.__new__(Polygons)
            unread.__setstate__(rings._asdict())  # which is how `Polygons` of 0.2.0 were pickled
        if hasattr(old, "ids"):
            where = {"name": old.prefix, "ids": old.ids, "places": None}
        else:
            where = {"paths": list(map(str, old.paths)), "lines": np.array(old._lines, np.int64)}
            where["first_rows"] = np.array(old._first_rows, np.int64)
        back = order.argsort()  # into the order of the files
        if (order[back] != np.arange(len(table.class_id))).any() or table.offsets[0]:
            raise ValueError("its rows are out of order")
        return {
            **saved,
            **stored._asdict(),
            "image": np.arange(len(table.keys)).repeat(np.diff(table.offsets))[back],
            "class_id": table.class_id[back],
            "confidence": table.confidence[back] if is_scored else None,
            "segmentations": unread,
            "where": where,
        }


# This was a package.
for _module in (
    "by_hand",
    "coco_segmentations",
    "lines",
    "records",
    "segmentations",
    "stored",
    "table",
):
    sys.modules[f"{__name__}.{_module}"] = sys.modules[__name__]
