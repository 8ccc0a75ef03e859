"""All that scoring knows of any number of images: flat columns, with shapes or with overlaps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, nextafter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from geomkit._arrays import Array, Bools, Floats, Ints, first_positions
from geomkit._core import Pairs

SMALL, MEDIUM, COCO_LARGEST = 32.0**2, 96.0**2, 1e10
# The areas of all, small, medium and large objects, with both ends included.
Ranges = tuple[tuple[float, float], ...]
COCO_RANGES = ((0, COCO_LARGEST), (0, SMALL), (SMALL, MEDIUM), (MEDIUM, COCO_LARGEST))
DISJOINT_RANGES = ((0, inf), (0, nextafter(SMALL, 0)), (SMALL, nextafter(MEDIUM, 0)), (MEDIUM, inf))


class Predictions(NamedTuple):
    """One entry for each prediction."""

    image: Ints  # from 0
    class_id: Ints
    area: Floats
    score: Floats


class Targets(NamedTuple):
    """One entry for each target."""

    image: Ints
    class_id: Ints
    area: Floats
    crowd: Bools
    ignore: Bools


class Unmeasured(NamedTuple):
    """The checked shapes of one side of a block."""

    values: Any  # as `Geometry.read` returns them
    has_area: Bools  # whether the row came with an area, which then overrules its shape's


class Block(NamedTuple):
    """Some images that have been read, but not yet measured."""

    images: int
    predictions: Predictions
    targets: Targets
    prediction_shapes: Unmeasured
    target_shapes: Unmeasured

    @property
    def rows(self) -> int:
        """The number of predictions and targets."""
        return len(self.predictions.image) + len(self.targets.image)


class Classes(NamedTuple):
    """The class ids that occur, and the place of each row's among them."""

    ids: Ints  # rising
    of_predictions: Ints
    of_targets: Ints

    def tally(self, places: Ints) -> Ints:
        """Return how often each class is among `places`."""
        return np.bincount(places, minlength=len(self.ids))

    def narrow_ids(self, wanted: Array) -> Array:
        """Return `ids[wanted]`, as int32 if they fit, which is what supervision gives."""
        ids: Array = self.ids[wanted]
        narrow = ids.astype(np.int32)
        return narrow if (narrow == ids).all() else ids


class Bucket(NamedTuple):
    """The rows that count within one range of areas."""

    predictions: Bools
    targets: Bools


@dataclass(eq=False)
class Table:
    """Predictions and targets, with the pairs that overlap. Its arrays are never written to."""

    images: int
    predictions: Predictions
    targets: Targets
    rank: Ints  # of each prediction, by falling score within its image and class, from 0
    pairs: Pairs  # sorted by prediction, then by target

    @classmethod
    def of(cls, images: int, columns: dict[str, Array]) -> Table:
        """Return the table that has these `columns`."""
        found = Predictions(*(columns[f"prediction {name}"] for name in Predictions._fields))
        wanted = Targets(*(columns[f"target {name}"] for name in Targets._fields))
        pairs = columns["i"], columns["j"], columns["overlap"]
        return cls(images, found, wanted, columns["rank"], pairs)

    def columns(self) -> dict[str, Array]:
        """Return every array by name. Stored reports hold these names, so they must stay."""
        return {
            **{f"prediction {name}": values for name, values in self.predictions._asdict().items()},
            **{f"target {name}": values for name, values in self.targets._asdict().items()},
            **dict(zip(("rank", "i", "j", "overlap"), (self.rank, *self.pairs), strict=True)),
        }

    @cached_property
    def classes(self) -> Classes:
        """The classes of both sides."""
        labels = np.concatenate([self.predictions.class_id, self.targets.class_id])
        if len(labels) and labels.min() >= 0 and labels.max() < len(labels):  # no sort is needed
            occurs = np.bincount(labels) > 0
            ids, places = occurs.nonzero()[0], (occurs.cumsum() - 1).take(labels)
        else:
            ids, places = np.unique(labels, return_inverse=True)
        return Classes(ids, *np.split(places, [len(self.rank)]))

    def bucket(self, low: float, high: float) -> Bucket:
        """Return the rows with an area from `low` to `high`, both included."""
        found, wanted = (
            (low <= side.area) & (side.area <= high) for side in (self.predictions, self.targets)
        )
        return Bucket(found, wanted & ~self.targets.crowd & ~self.targets.ignore)


_INTS, _FLOATS, _BOOLS = (np.empty(0, dtype) for dtype in (np.int64, np.float64, bool))
_EMPTY = Table(
    images=0,
    predictions=Predictions(_INTS, _INTS, _FLOATS, _FLOATS),
    targets=Targets(_INTS, _INTS, _FLOATS, _BOOLS, _BOOLS),
    rank=_INTS,
    pairs=(_INTS, _INTS, _FLOATS),
)


def take_pairs(pairs: tuple[Array, Array, Array], places: Ints) -> Pairs:
    """Return the pairs at these places."""
    i, j, overlap = pairs
    return i.take(places), j.take(places), overlap.take(places)


ColumnsT = TypeVar("ColumnsT", Predictions, Targets, Unmeasured)


def stack(parts: Sequence[ColumnsT]) -> ColumnsT:
    """Return new columns with the rows of all `parts`."""
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


def join_rows(parts: Sequence[Block] | Sequence[Table]) -> tuple[int, Predictions, Targets]:
    """Return the number of images in all `parts`, and their rows, with images numbered through."""
    images = np.array([part.images for part in parts], np.int64)
    found, wanted = stack([p.predictions for p in parts]), stack([p.targets for p in parts])
    found.image[:] += first_positions(images).repeat([len(p.predictions.image) for p in parts])
    wanted.image[:] += first_positions(images).repeat([len(p.targets.image) for p in parts])
    return int(images.sum()), found, wanted


def join(tables: Sequence[Table]) -> Table:
    """Return one table that has the images of all, in their order."""
    parts = [_EMPTY, *tables]
    i, j, overlap = map(np.concatenate, zip(*(part.pairs for part in parts), strict=True))
    pairs = [len(part.pairs[0]) for part in parts]
    i += first_positions(np.array([len(part.rank) for part in parts])).repeat(pairs)
    j += first_positions(np.array([len(part.targets.image) for part in parts])).repeat(pairs)
    return Table(*join_rows(parts), np.concatenate([part.rank for part in parts]), (i, j, overlap))
