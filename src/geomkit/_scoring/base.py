"""What all metrics share: collecting images, merging shards, and one result for each size."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks
from geomkit._arrays import Array
from geomkit._scoring.collect import Collection
from geomkit._scoring.reading import Images, Reading, as_lists, look_swapped
from geomkit._scoring.results import COCO_THRESHOLDS
from geomkit._scoring.table import Bucket, Ranges, Table
from geomkit.options import MetricTarget, parse_option

ResultT = TypeVar("ResultT")
MetricT = TypeVar("MetricT", bound="Metric[Any]")


class Metric(ABC, Generic[ResultT]):
    """Collects images with `update`, and scores them with `compute`. It pickles."""

    _AREA_RANGES: Ranges
    # Overlaps are rounded to this before they are compared, as supervision does.
    _PRECISION: type = np.float32

    def __init__(self, metric_target: MetricTarget | str, iou_thresholds: ArrayLike | None) -> None:
        self._target = parse_option(MetricTarget, metric_target, "metric_target")
        given = COCO_THRESHOLDS if iou_thresholds is None else _checks.thresholds(iou_thresholds)
        with np.errstate(under="ignore"):
            self._thresholds: Array = given.astype(self._PRECISION)
        self._collection = Collection()

    def update(self: MetricT, predictions: Images, targets: Images) -> MetricT:
        """Add one image, or a list of them, and return this metric.

        It copies what it needs, and keeps no masks. If it fails, nothing is added.

        Args:
            predictions: One `Detections` for each image.
            targets: As many again. `data["area"]`, `data["iscrowd"]` and `data["ignore"]` are
                read where present.

        Raises:
            ValueError: For lists of unequal length, or a value that is not finite.
        """
        found, wanted = as_lists(predictions, targets)
        reading = self._how_to_read()
        if reading.lenient and look_swapped(found, wanted):
            warnings.warn(
                "`predictions` has no `confidence` but `targets` has, so they may be swapped. "
                "The order is `update(predictions, targets)`.",
                stacklevel=2,
            )
        with np.errstate(under="ignore"):
            self._collection.add(found, wanted, reading)
        return self

    def merge(self: MetricT, other: MetricT) -> MetricT:
        """Add the images of `other` after this metric's own, and return this metric.

        It changes this metric, and leaves `other` as it is.

        Raises:
            ValueError: If `other` is another kind of metric or has other settings.
        """
        if not isinstance(other, Metric):
            raise TypeError(f"`other` is of type {type(other).__name__}. Pass a metric.")
        theirs = other._settings()
        for name, value in self._settings().items():
            if theirs[name] != value:
                raise ValueError(
                    f"`other` has {name} {theirs[name]}, but this metric has {value}. "
                    "Build every shard with the same settings."
                )
        self._absorb(other)
        return self

    def reset(self) -> None:
        """Forget all images."""
        self._collection = Collection()

    def compute(self) -> ResultT:
        """Return the scores of all images so far. It can be called again.

        Raises:
            ValueError: If an image lacked the chosen geometry, or a class or score that is needed.
        """
        with np.errstate(under="ignore"):
            table = self._collection.table(self._how_to_read())
            for message in self._left_out(table):
                warnings.warn(message, stacklevel=2)
            score = self._scorer(table)
            everything, small, medium, large = (score(table.bucket(*r)) for r in self._AREA_RANGES)
        sizes = {"small_objects": small, "medium_objects": medium, "large_objects": large}
        result: ResultT = replace(everything, **sizes)  # type: ignore[type-var]
        return result

    def _how_to_read(self) -> Reading:
        # The floor leaves room for overlaps that round up to the lowest threshold.
        return Reading(self._target, floor=min(self._thresholds.tolist()) * (1 - 1e-6))

    def _settings(self) -> dict[str, object]:
        return {
            "type": type(self).__name__,
            "metric_target": self._target,
            "iou_thresholds": self._thresholds.tolist(),
        }

    def _absorb(self, other: Any) -> None:
        with np.errstate(under="ignore"):
            self._collection.merge(other._collection, self._how_to_read())

    def _left_out(self, table: Table) -> list[str]:
        """Return a warning for each reason that rows do not count."""
        return []

    @abstractmethod
    def _scorer(self, table: Table) -> Callable[[Bucket], ResultT]:
        """Return the function that scores one size bucket of `table`."""
