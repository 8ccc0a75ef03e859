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
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks
from geomkit._arrays import Array, Floats, Ints
from geomkit._detections import fields
from geomkit._detections.fields import DetectionsLike
from geomkit._detections.geometry import BY_TARGET
from geomkit._scoring import report
from geomkit._scoring.base import Metric, ResultT
from geomkit._scoring.curves import Ranking, count_positives, count_targets, share
from geomkit._scoring.image_ids import ImageIds
from geomkit._scoring.match import Matcher
from geomkit._scoring.reading import Reading, given_areas
from geomkit._scoring.results import (
    Caps,
    F1ScoreResult,
    MeanAveragePrecisionResult,
    MeanAverageRecallResult,
    NotComputedError,
    PrecisionResult,
    RecallResult,
)
from geomkit._scoring.table import Bucket, Table
from geomkit.config import AREA_DATA_FIELD
from geomkit.options import AveragingMethod, MetricTarget, _Option, parse_option

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

__all__ = [
    "AveragingMethod",
    "F1Score",
    "F1ScoreResult",
    "MeanAveragePrecision",
    "MeanAveragePrecisionResult",
    "MeanAverageRecall",
    "MeanAverageRecallResult",
    "MetricTarget",
    "NotComputedError",
    "ObjectSizeCategory",
    "Precision",
    "PrecisionResult",
    "Recall",
    "RecallResult",
    "aggregate_metric_results",
    "get_detection_size_category",
    "get_object_size_category",
    "plot_aggregate_metric_results",
]

# A pickle names a class by its module, and only this path is sure to last.
for _public in (
    F1ScoreResult,
    MeanAveragePrecisionResult,
    MeanAverageRecallResult,
    NotComputedError,
    PrecisionResult,
    RecallResult,
):
    _public.__module__ = __name__

_SMALL, _MEDIUM = 32.0**2, 96.0**2
_COCO_LARGEST = 1e10
_COCO_SIZES = ((0, _SMALL), (_SMALL, _MEDIUM), (_MEDIUM, _COCO_LARGEST))


def _class_ids(classes: Array) -> Array:
    narrow = classes.astype(np.int32)
    return narrow if (narrow == classes).all() else classes


def _exact_mapping(class_mapping: Mapping[int, int]) -> dict[int, int]:
    mapping = _checks.class_mapping(class_mapping)
    for old, new in class_mapping.items():
        if mapping[old] != int(new):
            raise ValueError(
                f"`class_mapping` would round the id {new}. Pass the new ids as one kind of int."
            )
    return mapping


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
        matcher = Matcher.by_overlap(table, self._thresholds)

        def score(bucket: Bucket) -> ResultT:
            true, false = count_positives(table, bucket, matcher.matches(bucket))
            targets = count_targets(table, bucket)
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
                _class_ids(table.classes.ids[present]),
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

    @property
    def _cap(self) -> float:
        return self._caps[2] or inf

    def _how_to_read(self) -> Reading:
        return super()._how_to_read()._replace(cap=self._cap)

    def _settings(self) -> dict[str, object]:
        return super()._settings() | {"max_detection_thresholds": self._caps}

    def _left_out(self, table: Table) -> list[str]:
        messages = []
        if dropped := np.count_nonzero(table.rank >= self._cap):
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
        matcher = Matcher.by_score(table, self._thresholds, flagged=False)
        tally = table.classes.tally

        def score(bucket: Bucket) -> MeanAverageRecallResult:
            targets = count_targets(table, bucket)
            present = targets > 0
            true = np.zeros((3, len(targets), len(self._thresholds)))
            for step, (hits, _) in enumerate(matcher.matches(bucket)):
                rank, labels = table.rank[hits], table.classes.of_predictions[hits]
                true[:, :, step] = [tally(labels[rank < (cap or inf)]) for cap in self._caps]
            per_class = true[:, present] / targets[present, None]
            return MeanAverageRecallResult(
                self._target,
                per_class.mean(axis=(1, 2)) if present.any() else np.full(3, -1.0),
                per_class,
                self.max_detections,
                self._thresholds.copy(),
                _class_ids(table.classes.ids[present]),
                *[None] * 3,
            )

        return score


class MeanAveragePrecision(_CappedMetric[MeanAveragePrecisionResult]):
    """COCO's mAP: precision averaged over 101 recall levels, then over classes.

    A missing class or score counts as 0. `update` warns if only the targets have scores, and
    `compute` if the cap dropped any prediction.

    Args:
        metric_target: `"boxes"`, `"obb"` or `"masks"`.
        class_agnostic: Whether to treat all rows as one class, -1.
        class_mapping: A new id for every class id, on both sides. `compute` raises a `KeyError`
            for one that is missing. It applies after `class_agnostic`.
        image_indices: A distinct id for each image, all ints or all strings. Equal scores rank
            by it, not by arrival.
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
        self._class_agnostic = _checks.flag(class_agnostic, "class_agnostic")
        self._class_mapping = None if class_mapping is None else _exact_mapping(class_mapping)
        self._image_ids = None if image_indices is None else ImageIds(image_indices)

    def reset(self) -> None:
        """Forget all images. The next one gets the first of `image_indices` again."""
        super().reset()
        if self._image_ids is not None:
            self._image_ids.reset()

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
        if self._image_ids is not None and other._image_ids is not None:
            self._image_ids.merge(
                self._collection.images, other._image_ids, other._collection.images
            )
        super()._absorb(other)

    def _scorer(self, table: Table) -> Callable[[Bucket], MeanAveragePrecisionResult]:
        matcher = Matcher.by_score(table, self._thresholds, flagged=True)
        image_ranks = None if self._image_ids is None else self._image_ids.ranks(table.images)
        ranking = Ranking(table, self._cap, image_ranks)

        def score(bucket: Bucket) -> MeanAveragePrecisionResult:
            curves = ranking.curves(bucket, matcher.matches(bucket))
            per_class = curves.mean(axis=2)
            scored = per_class[per_class[:, 0] >= 0]
            return MeanAveragePrecisionResult(
                self._target,
                self._class_agnostic,
                scored.mean(axis=0) if len(scored) else np.full(len(self._thresholds), -1.0),
                per_class,
                self._thresholds.copy(),
                _class_ids(table.classes.ids[ranking.classes]),
                max_detection_thresholds=self._caps,
                precision_curves=curves,
            )

        return score


class ObjectSizeCategory(_Option):
    """An object's size by area: SMALL below 32², MEDIUM from there to below 96², then LARGE."""

    ANY = -1
    SMALL = 1
    MEDIUM = 2
    LARGE = 3

    @classmethod
    def _missing_(cls, value: object) -> ObjectSizeCategory | None:
        """Find a member by its number, where other options have text, or by its name."""
        wanted = value.upper() if isinstance(value, str) else value
        return next((size for size in cls if wanted in (size, size.name, size.value)), None)


def _size_categories(areas: Floats) -> Ints:
    return np.digitize(areas, [_SMALL, _MEDIUM]) + ObjectSizeCategory.SMALL.value


def get_object_size_category(data: ArrayLike, metric_target: MetricTarget | str) -> Ints:
    """Return the value of each shape's `ObjectSizeCategory`, as `(N,)` ints.

    Args:
        data: `(N, 4)` xyxy boxes, `(N, 4, 2)` corners or `(N, H, W)` masks, in pixels. An inverted
            box has no area.
        metric_target: Which of those it is: `"boxes"`, `"obb"` or `"masks"`.

    Raises:
        ValueError: For another shape, or a coordinate that is not finite.

    Examples:
        >>> get_object_size_category([[0, 0, 31, 33], [0, 0, 32, 32], [4, 0, 100, 96]], "boxes")
        array([1, 2, 3])
    """
    geometry = BY_TARGET[parse_option(MetricTarget, metric_target, "metric_target")]
    return _size_categories(geometry.prepare(geometry.check(data, "data")).area)


def get_detection_size_category(
    detections: DetectionsLike, metric_target: MetricTarget | str = MetricTarget.BOXES
) -> Ints:
    """Return the value of each row's `ObjectSizeCategory`, as `(N,)` ints.

    The area is `data["area"]` if there is one, else that of the `metric_target` geometry.

    Raises:
        ValueError: If that geometry is missing, or an area is negative or not finite.

    Examples:
        >>> from geomkit import Detections
        >>> found = Detections(np.array([[0, 0, 50, 40]]))
        >>> get_detection_size_category(found)
        array([2])
        >>> found["area"] = [700]
        >>> get_detection_size_category(found)
        array([1])
    """
    fields.check_detections(detections, "detections")
    geometry = BY_TARGET[parse_option(MetricTarget, metric_target, "metric_target")]
    if AREA_DATA_FIELD in detections.data:
        return _size_categories(given_areas(detections, "detections"))
    return _size_categories(geometry.prepare(geometry.read(detections, "detections")).area)


def aggregate_metric_results(
    metric_results: Sequence[report.Report],
    *,
    model_names: Sequence[str] | None = None,
    include_object_sizes: bool = False,
) -> pandas.DataFrame:
    """Return the headline figures of several results, one row for each.

    Args:
        metric_results: What `compute` returned, all for one kind of metric.
        model_names: The index of the table. The default counts from 0.
        include_object_sizes: Whether to add the columns for small, medium and large objects.

    Raises:
        ValueError: For no results, results with different figures, or another number of names.
        TypeError: For results of different metrics.
        ImportError: Without pandas.

    Examples:
        >>> aggregate_metric_results([Recall().compute()] * 2, model_names=["old", "new"])
             R@50  R@75
        old   0.0   0.0
        new   0.0   0.0
    """
    return report.compare_in_table(metric_results, model_names, include_object_sizes)


def plot_aggregate_metric_results(
    metric_results: Sequence[report.Report],
    *,
    model_names: Sequence[str] | None = None,
    include_object_sizes: bool = False,
    show: bool = False,
) -> Figure:
    """Return a bar chart of what `aggregate_metric_results` lists, and perhaps `show` it.

    Each result has one colour. Its name is `"Model 1"` and so on, unless `model_names` gives one.

    Raises:
        ValueError: As there, and for results whose geometry, averaging or cap differs.
        TypeError: For results of different metrics.
        ImportError: Without matplotlib.

    Examples:
        >>> figure = plot_aggregate_metric_results([Recall().compute()] * 3)
        >>> len(figure.axes[0].patches)
        6
    """
    return report.compare_in_chart(metric_results, model_names, include_object_sizes, show)
