"""All that scoring knows of any number of images: flat columns and overlaps, but no shapes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from geomkit._arrays import Bools, Floats, Ints, first_positions
from geomkit._core import Pairs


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


class Classes(NamedTuple):
    """The class ids that occur, and the place of each row's among them."""

    ids: Ints  # rising
    of_predictions: Ints
    of_targets: Ints

    def tally(self, places: Ints) -> Ints:
        """Return how often each class is among `places`."""
        return np.bincount(places, minlength=len(self.ids))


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


def join(tables: Sequence[Table]) -> Table:
    """Return one table that has the images of all, in their order."""
    parts = [_EMPTY, *tables]
    found = Predictions(*map(np.concatenate, zip(*(t.predictions for t in parts), strict=True)))
    wanted = Targets(*map(np.concatenate, zip(*(t.targets for t in parts), strict=True)))
    i, j, overlap = map(np.concatenate, zip(*(t.pairs for t in parts), strict=True))

    # Each part numbered its images and rows from 0.
    images, predictions, targets, pairs = np.array(
        [(t.images, len(t.rank), len(t.targets.image), len(t.pairs[0])) for t in parts], np.int64
    ).T
    found.image[:] += first_positions(images).repeat(predictions)
    wanted.image[:] += first_positions(images).repeat(targets)
    i += first_positions(predictions).repeat(pairs)
    j += first_positions(targets).repeat(pairs)
    rank = np.concatenate([t.rank for t in parts])
    return Table(int(images.sum()), found, wanted, rank, (i, j, overlap))
