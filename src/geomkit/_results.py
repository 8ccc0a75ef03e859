"""Stand-ins for the private names that pickles of versions 0.1.0 and 0.2.0 hold.

Results of 0.1.0 name this very module. `Labels` of 0.2.0 name the classes below, which only keep
what was stored until `migrate_labels` has turned it into today's state.
"""

from __future__ import annotations

import sys
from collections import namedtuple
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from geomkit.polygons import Polygons

_GONE = ("by_hand", "coco_segmentations", "lines", "records", "stored")

FromFiles = namedtuple("FromFiles", "stored order is_scored")
Nested = namedtuple("Nested", "points ring_starts part_starts shape_starts")
Stored = namedtuple("Stored", "xyxy where corners segmentations data")


class Table:
    """Any object that pickled its attributes."""

    @property
    def where(self) -> Table:
        """What a pickle asks of `Lines`, for its bound method."""
        return self


Given = Lines = Names = Table
from_rings = read = tuple  # a `partial` needs something callable, but only its argument counts


def __getattr__(name: str) -> Any:
    if name.endswith(("Result", "Error")):
        return getattr(import_module("geomkit.metrics"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def register_old_names(table: ModuleType, segmentations: ModuleType) -> None:
    """Let `pickle` find the stand-ins. It imports `geomkit.labels`, which calls this, first."""
    for name in ("geomkit._outlines.nesting", *(f"geomkit._labels.{old}" for old in _GONE)):
        sys.modules[name] = sys.modules[__name__]
    vars(table)["Table"], vars(segmentations)["from_rings"] = Table, from_rings


def migrate_labels(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return version 1 of the state of `Labels`, from the attributes that 0.2.0 pickled."""
    table = attributes.pop("_table")
    saved: dict[str, Any] = vars(table) | {"attributes": attributes}
    saved |= {"ranks": None, "skips": False, "skipped": ()}
    if hasattr(table.source, "images"):
        return saved | {"detections": list(map(vars, table.source.images))}
    stored, order, is_scored = table.source
    old, unread = stored.where, stored.segmentations and stored.segmentations.args[0]
    if isinstance(unread, Nested):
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
