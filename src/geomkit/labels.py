"""Read label files and a detector's results: COCO, DOTA and YOLO."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from geomkit._detections.fields import DetectionsLike
from geomkit._labels import by_hand
from geomkit._labels.table import Table
from geomkit.detections import Detections

__all__ = ["Labels"]


class Labels(Mapping[Any, Detections]):
    """A read-only mapping from each image's key to its `Detections`, with the names of the classes.

    Args:
        mapping: Detections by key. Every row needs a whole number as its `class_id`. The arrays
            are not copied, so leave them unchanged.
        classes: Names by id, or a list of names for the ids from 0. None takes the names in
            `data["class_name"]`, or else each id's digits.

    Raises:
        ValueError: For a class that is missing or not in `classes`, or a score, area or flag that
            is not finite.
        TypeError: If `mapping` does not hold `Detections`, or `classes` does not hold names.

    Examples:
        >>> ship = Detections.from_arrays([[0, 0, 4, 2]], class_id=[1])
        >>> labels = Labels({"port": ship, "sea": Detections.empty()}, ["plane", "ship"])
        >>> labels
        <Labels: 2 images, 1 objects, 2 classes>
        >>> labels["port"] == ship, labels.classes
        (True, {0: 'plane', 1: 'ship'})
    """

    def __init__(
        self,
        mapping: Mapping[Any, DetectionsLike],
        classes: Mapping[int, str] | Sequence[str] | None = None,
    ) -> None:
        self._table = by_hand.table(mapping, classes)

    @classmethod
    def _of(cls, table: Table) -> Labels:
        labels = cls.__new__(cls)
        labels._table = table
        return labels

    @property
    def classes(self) -> dict[int, str]:
        """A new dict from each class id to its name, by rising id."""
        return dict(self._table.classes)

    def __getitem__(self, key: Hashable) -> Detections:
        return self._table.source.detections(self._table, self._table.places[key])

    def __contains__(self, key: object) -> bool:
        return key in self._table.places

    def __iter__(self) -> Iterator[Any]:
        return iter(self._table.keys)

    def __len__(self) -> int:
        return len(self._table.keys)

    def __repr__(self) -> str:
        objects, classes = len(self._table.class_id), len(self._table.classes)
        return f"<Labels: {len(self):,} images, {objects:,} objects, {classes:,} classes>"
