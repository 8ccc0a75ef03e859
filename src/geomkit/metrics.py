"""Precision, recall, F1, mAR and mAP, on boxes, oriented boxes or masks.

Examples:
    >>> from geomkit import Detections
    >>> boxes = np.array([[0, 0, 10, 10], [20, 20, 30, 30]])
    >>> targets = Detections(boxes, class_id=np.array([0, 0]))
    >>> found = Detections(boxes[:1], confidence=np.array([0.9]), class_id=np.array([0]))
    >>> print(Recall().update(found, targets).compute())
    Recall (boxes, weighted)
               R@50    R@75
    all      0.5000  0.5000
    small    0.5000  0.5000
    medium   0.0000  0.0000
    large    0.0000  0.0000
    class 0  0.5000  0.5000
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from math import inf, nextafter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks
from geomkit._arrays import Array, Floats
from geomkit._scoring import curves as _tally
from geomkit._scoring.collect import Image, Reading
from geomkit._scoring.curves import share
from geomkit._scoring.match import Bucket, Table
from geomkit._scoring.metric import Metric, ResultT
from geomkit._scoring.results import (
    Caps,
    F1ScoreResult,
    MeanAveragePrecisionResult,
    MeanAverageRecallResult,
    PrecisionResult,
    RecallResult,
)
from geomkit.options import AveragingMethod, MetricTarget, parse_option

__all__ = [
    "AveragingMethod",
    "F1Score",
    "F1ScoreResult",
    "MeanAveragePrecision",
    "MeanAveragePrecisionResult",
    "MeanAverageRecall",
    "MeanAverageRecallResult",
    "MetricTarget",
    "Precision",
    "PrecisionResult",
    "Recall",
    "RecallResult",
]

_SMALL, _MEDIUM = 32.0**2, 96.0**2
_COCO_LARGEST = 1e10
_COCO_SIZES = ((0, _SMALL), (_SMALL, _MEDIUM), (_MEDIUM, _COCO_LARGEST))


def _class_ids(classes: Array) -> Array:
    narrow = classes.astype(np.int32)
    return narrow if (narrow == classes).all() else classes


class _CountingMetric(Metric[ResultT]):
    """A score that is a ratio of true positives, false positives and false negatives."""

    _AREA_RANGES = (
        (0, inf),
        (0, nextafter(_SMALL, 0)),
        (_SMALL, nextafter(_MEDIUM, 0)),
        (_MEDIUM, inf),
    )
    _result: Callable[..., ResultT]

    def __init__(
        self,
        metric_target: MetricTarget | str = MetricTarget.BOXES,
        averaging_method: AveragingMethod | str = AveragingMethod.WEIGHTED,
        *,
        iou_thresholds: ArrayLike | None = None,
    ) -> None:
        super().__init__(metric_target, iou_thresholds)
        self.averaging_method = parse_option(AveragingMethod, averaging_method, "averaging_method")

    @staticmethod
    @abstractmethod
    def _ratio(true: Array, false: Array, missed: Array) -> Floats: ...

    def _how_to_read(self) -> Reading:
        return super()._how_to_read()._replace(prediction_areas=True)

    def _settings(self) -> dict[str, object]:
        return super()._settings() | {"averaging_method": self.averaging_method}

    def _scorer(self, table: Table) -> Callable[[Bucket], ResultT]:
        match = table.by_overlap(self._thresholds)

        def score(bucket: Bucket) -> ResultT:
            true, false = _tally.counts(table, bucket, match(bucket))
            targets = table.per_class(table.target_class[bucket.targets])
            present = (targets > 0) | false.any(axis=1)
            true, false, targets = true[present], false[present], targets[present]
            missed = targets[:, None] - true
            per_class = self._ratio(true, false, missed)
            if self.averaging_method is AveragingMethod.MICRO:
                overall = self._ratio(true.sum(axis=0), false.sum(axis=0), missed.sum(axis=0))
            else:
                is_macro = self.averaging_method is AveragingMethod.MACRO
                weights = np.ones(len(targets)) if is_macro else targets
                overall = share((weights[:, None] * per_class).sum(axis=0), weights.sum())
            return self._result(
                self._target,
                self.averaging_method,
                overall,
                per_class,
                self._thresholds.copy(),
                _class_ids(table.classes[present]),
                *[None] * 3,
                true_positives=true,
                false_positives=false,
                false_negatives=missed,
            )

        return score


class Precision(_CountingMetric[PrecisionResult]):
    """The share of predictions that hit a target. Pairs match by falling IoU, with no cap.

    Args:
        metric_target: `"boxes"`, `"obb"` or `"masks"`.
        averaging_method: How classes combine.
        iou_thresholds: Each from 0 to 1. The default is 0.5, 0.55, ... 0.95.

    Raises:
        ValueError: For an unknown option, or a threshold out of range.

    Examples:
        >>> from geomkit import Detections
        >>> boxes, ones = np.array([[0, 0, 9, 9], [20, 0, 29, 9]]), np.array([1, 1])
        >>> found = Detections(boxes, confidence=ones, class_id=ones)
        >>> Precision().update(found, found[0]).compute().precision_at_50
        0.5
    """

    _result = PrecisionResult

    @staticmethod
    def _ratio(true: Array, false: Array, missed: Array) -> Floats:
        return share(true, true + false)


class Recall(_CountingMetric[RecallResult]):
    """The share of targets that a prediction hits. Arguments and errors are as for `Precision`.

    Examples:
        >>> Recall(iou_thresholds=[0.25, 0.5]).compute().recall_scores.tolist()
        [0.0, 0.0]
    """

    _result = RecallResult

    @staticmethod
    def _ratio(true: Array, false: Array, missed: Array) -> Floats:
        return share(true, true + missed)


class F1Score(_CountingMetric[F1ScoreResult]):
    """The harmonic mean of precision and recall. Arguments and errors are as for `Precision`.

    Examples:
        >>> F1Score("obb", "macro").compute().averaging_method
        <AveragingMethod.MACRO: 'macro'>
    """

    _result = F1ScoreResult

    @staticmethod
    def _ratio(true: Array, false: Array, missed: Array) -> Floats:
        return share(2 * true, 2 * true + false + missed)


class _CappedMetric(Metric[ResultT]):
    """A COCO metric: only each image's best predictions of a class count."""

    _caps: Caps

    def _how_to_read(self) -> Reading:
        return super()._how_to_read()._replace(cap=self._caps[2] or inf)

    def _settings(self) -> dict[str, object]:
        return super()._settings() | {"max_detection_thresholds": self._caps}

    def _left_out(self, table: Table) -> list[str]:
        messages = []
        if dropped := np.count_nonzero(~table.within_cap):
            messages.append(
                f"The cap of {self._caps[2]} for each image and class dropped {dropped:,} "
                f"predictions. Pass `max_detection_thresholds={(*self._caps[:2], None)}` to "
                "score them all."
            )
        if huge := np.count_nonzero(table.targets.area > _COCO_LARGEST):
            messages.append(
                f"{huge:,} targets have an area above {_COCO_LARGEST:g}, which COCO's size ranges "
                "leave out. Rescale the coordinates to pixels."
            )
        return messages


class MeanAverageRecall(_CappedMetric[MeanAverageRecallResult]):
    """Recall averaged over classes and IoU thresholds, for three caps.

    Predictions choose targets by falling score. Crowds and ignored targets are left out.
    `compute` warns if the last cap dropped any prediction.

    Args:
        metric_target: `"boxes"`, `"obb"` or `"masks"`.
        max_detection_thresholds: Three rising caps on the predictions for each image and class.
            The last may be None, for no cap.
        iou_thresholds: Each from 0 to 1. The default is 0.5, 0.55, ... 0.95.

    Raises:
        ValueError: For an unknown option, or caps or thresholds out of range.

    Examples:
        >>> from geomkit import Detections
        >>> boxes, ones = np.array([[0, 0, 9, 9], [20, 0, 29, 9]]), np.array([1, 1])
        >>> found = Detections(boxes, confidence=ones, class_id=ones)
        >>> MeanAverageRecall().update(found, found).compute().recall_scores.tolist()
        [0.5, 1.0, 1.0]
    """

    _AREA_RANGES = ((0, inf), *_COCO_SIZES)

    def __init__(
        self,
        metric_target: MetricTarget | str = MetricTarget.BOXES,
        *,
        max_detection_thresholds: Caps = (1, 10, 100),
        iou_thresholds: ArrayLike | None = None,
    ) -> None:
        super().__init__(metric_target, iou_thresholds)
        self._caps = _checks.caps(max_detection_thresholds)

    @property
    def max_detections(self) -> Array:
        """The three caps."""
        return np.array(self._caps)

    def _scorer(self, table: Table) -> Callable[[Bucket], MeanAverageRecallResult]:
        match = table.by_score(self._thresholds, flagged=False)

        def score(bucket: Bucket) -> MeanAverageRecallResult:
            targets = table.per_class(table.target_class[bucket.targets])
            present = targets > 0
            true = np.zeros((3, len(targets), len(self._thresholds)))
            for step, (hits, _) in enumerate(match(bucket)):
                rank, labels = table.predictions.rank[hits], table.prediction_class[hits]
                true[:, :, step] = [table.per_class(labels[rank < (c or inf)]) for c in self._caps]
            per_class = true[:, present] / targets[present, None]
            return MeanAverageRecallResult(
                self._target,
                per_class.mean(axis=(1, 2)) if present.any() else np.full(3, -1.0),
                per_class,
                self.max_detections,
                self._thresholds.copy(),
                _class_ids(table.classes[present]),
                *[None] * 3,
            )

        return score


class MeanAveragePrecision(_CappedMetric[MeanAveragePrecisionResult]):
    """COCO's mAP: precision averaged over 101 recall levels, then over classes.

    A missing class or score counts as 0. `compute` warns if the cap dropped any prediction.

    Args:
        metric_target: `"boxes"`, `"obb"` or `"masks"`.
        class_agnostic: Whether to treat all rows as one class, -1.
        class_mapping: A new id for every class id, on both sides. `compute` raises a `KeyError`
            for one that is missing. It applies after `class_agnostic`.
        image_indices: A distinct id for each image. Equal scores rank by it, not by arrival.
        max_detection_thresholds: Three rising caps on the predictions for each image and class.
            Only the last is used. It may be None, for no cap.
        iou_thresholds: Each from 0 to 1. The default is 0.5, 0.55, ... 0.95.

    Raises:
        ValueError: For an unknown option, or caps or thresholds out of range.

    Examples:
        >>> from geomkit import Detections
        >>> found, wanted = (Detections(np.array([[0, 0, 10, height]])) for height in (6, 10))
        >>> result = MeanAveragePrecision().update(found, wanted).compute()
        >>> result.map50, result.map75, result.map50_95
        (1.0, 0.0, 0.3)
    """

    _AREA_RANGES = ((0, _COCO_LARGEST), *_COCO_SIZES)
    _PRECISION = np.float64

    def __init__(
        self,
        metric_target: MetricTarget | str = MetricTarget.BOXES,
        class_agnostic: bool = False,
        class_mapping: Mapping[int, int] | None = None,
        image_indices: Sequence[int] | None = None,
        *,
        max_detection_thresholds: Caps = (1, 10, 100),
        iou_thresholds: ArrayLike | None = None,
    ) -> None:
        super().__init__(metric_target, iou_thresholds)
        self._caps = _checks.caps(max_detection_thresholds)
        self._class_agnostic = bool(class_agnostic)
        self._class_mapping = (
            None if class_mapping is None else _checks.class_mapping(class_mapping)
        )
        self._image_ids: list[Any] | None = None
        if image_indices is not None:
            self._image_ids = _checks.sequence(image_indices, "image_indices", "image ids")

    def _how_to_read(self) -> Reading:
        reading = super()._how_to_read()
        return reading._replace(
            lenient=True, class_agnostic=self._class_agnostic, class_mapping=self._class_mapping
        )

    def _settings(self) -> dict[str, object]:
        return super()._settings() | {
            "class_agnostic": self._class_agnostic,
            "class_mapping": self._class_mapping,
            "image_indices": "None" if self._image_ids is None else "given",
        }

    def _absorb(self, other: MeanAveragePrecision) -> None:
        # Shards hold either the ids of their own images, or all the same full list.
        if self._image_ids is not None and self._image_ids != other._image_ids:
            self._image_ids = self._ids() + other._ids()
        super()._absorb(other)

    def _ids(self) -> list[Any]:
        ids = (self._image_ids or [])[: len(self._images)]
        if len(set(ids)) != len(self._images):
            raise ValueError(
                f"`image_indices` has {len(set(ids))} distinct ids for {len(self._images)} images. "
                "Give each image an id of its own, or pass None."
            )
        return ids

    def _ordered(self, images: list[Image]) -> list[Image]:
        if self._image_ids is None:
            return images
        return [images[place] for place in sorted(range(len(images)), key=self._ids().__getitem__)]

    def _scorer(self, table: Table) -> Callable[[Bucket], MeanAveragePrecisionResult]:
        match = table.by_score(self._thresholds, flagged=True)
        ranking = _tally.Ranking(table)
        present = table.per_class(table.target_class) > 0

        def score(bucket: Bucket) -> MeanAveragePrecisionResult:
            curves = ranking.curves(bucket, match(bucket))[present]
            per_class = curves.mean(axis=2)
            scored = per_class[per_class[:, 0] >= 0]
            return MeanAveragePrecisionResult(
                self._target,
                self._class_agnostic,
                scored.mean(axis=0) if len(scored) else np.full(len(self._thresholds), -1.0),
                per_class,
                self._thresholds.copy(),
                _class_ids(table.classes[present]),
                max_detection_thresholds=self._caps,
                precision_curves=curves,
            )

        return score
