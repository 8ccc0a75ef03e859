"""Score detections: a whole label set with `evaluate`, or image by image with five metrics.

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

import warnings
from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks
from geomkit._arrays import Array, Floats, Ints
from geomkit._detections import fields, inputs
from geomkit._detections.fields import DetectionsLike
from geomkit._detections.geometry import BY_TARGET
from geomkit._scoring import evaluation, labelled, report
from geomkit._scoring.capped import CappedMetric
from geomkit._scoring.counting import CountingMetric
from geomkit._scoring.curves import share
from geomkit._scoring.evaluation_report import EvaluationReport
from geomkit._scoring.image_ids import ImageIds
from geomkit._scoring.protocols import PROTOCOLS
from geomkit._scoring.reading import Reading
from geomkit._scoring.results import (
    Caps,
    F1ScoreResult,
    MeanAveragePrecisionResult,
    MeanAverageRecallResult,
    NotComputedError,
    PrecisionResult,
    RecallResult,
)
from geomkit._scoring.table import COCO_RANGES, MEDIUM, SMALL, Bucket, Table
from geomkit.config import AREA_DATA_FIELD
from geomkit.options import AveragingMethod, MetricTarget, _Option, parse_option

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

__all__ = [
    "AveragingMethod",
    "EvaluationReport",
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
    "evaluate",
    "get_detection_size_category",
    "get_object_size_category",
    "plot_aggregate_metric_results",
]

# A pickle names a class by its module, and only this path is sure to last.
for _public in (
    EvaluationReport,
    F1ScoreResult,
    MeanAveragePrecisionResult,
    MeanAverageRecallResult,
    NotComputedError,
    PrecisionResult,
    RecallResult,
):
    _public.__module__ = __name__


def evaluate(
    predictions: labelled.LabelSet,
    targets: labelled.LabelSet,
    *,
    metric_target: MetricTarget | str,
    protocol: str = "coco",
    iou_thresholds: ArrayLike | None = None,
    max_detection_thresholds: Caps | None = None,
) -> EvaluationReport:
    """Score a detector's results as a benchmark does.

    It warns if the cap dropped predictions, or if some have a class that `targets` does not list.

    Args:
        predictions: `Labels`, a mapping from each image's key to its `Detections`, or a list of
            those. Every row needs a class and a score. Images without predictions may be left out.
        targets: The same; a list if `predictions` is one, and as long. `data["area"]`,
            `data["iscrowd"]` and `data["ignore"]` are read where present. Equal scores rank in the
            order of these images.
        metric_target: What is measured: `"boxes"`, `"obb"`, `"masks"` or `"polygons"`.
        protocol: `"coco"`, `"voc07"` or `"voc12"`.
        iou_thresholds: Each from 0 to 1. The default is the protocol's: 0.5, 0.55, ... 0.95 for
            COCO, and 0.5 for VOC.
        max_detection_thresholds: For COCO, three rising caps on the predictions for each image and
            class. The default is `(1, 10, 100)`, and `(1, 10, None)` lifts the cap. VOC has none.

    Raises:
        ValueError: For a prediction on an image that `targets` lacks, a missing geometry, class or
            score, sets whose class names, units or mask sizes disagree, or a bad option.
        TypeError: For anything but two mappings or two lists of `Detections`.

    Examples:
        >>> from geomkit import Detections
        >>> boxes = np.array([[0, 0, 10, 10], [20, 20, 30, 30]])
        >>> truth = {"port": Detections.from_arrays(boxes, class_id=[0, 0])}
        >>> found = {"port": Detections.from_arrays(boxes[:1], confidence=[0.9], class_id=[0])}
        >>> report = evaluate(found, truth, metric_target="boxes", protocol="voc12")
        >>> report.mAP, report.verdicts()["verdict"].tolist()
        (0.5, ['hit', 'missed'])
    """
    target = parse_option(MetricTarget, metric_target, "metric_target")
    _checks.choice(protocol, "protocol", tuple(PROTOCOLS))
    rules = PROTOCOLS[protocol].adjusted(iou_thresholds, max_detection_thresholds)
    sets = labelled.paired(predictions, targets)
    with np.errstate(under="ignore"):
        result, messages = evaluation.run(sets, target, rules)
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return result


class Precision(CountingMetric[PrecisionResult]):
    """The share of predictions that hit a target. Pairs match by falling IoU, with no cap.

    Args:
        metric_target: `"boxes"`, `"obb"`, `"masks"` or `"polygons"`.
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


class Recall(CountingMetric[RecallResult]):
    """The share of targets that a prediction hits. Arguments and errors are as for `Precision`.

    Examples:
        >>> Recall(iou_thresholds=[0.25, 0.5]).compute().recall_scores.tolist()
        [0.0, 0.0]
    """

    _result = RecallResult

    @staticmethod
    def _ratio(true: Array, false: Array, missed: Array) -> Floats:
        return share(true, true + missed)


class F1Score(CountingMetric[F1ScoreResult]):
    """The harmonic mean of precision and recall. Arguments and errors are as for `Precision`.

    Examples:
        >>> F1Score("obb", "macro").compute().averaging_method
        <AveragingMethod.MACRO: 'macro'>
    """

    _result = F1ScoreResult

    @staticmethod
    def _ratio(true: Array, false: Array, missed: Array) -> Floats:
        return share(2 * true, 2 * true + false + missed)


class MeanAverageRecall(CappedMetric[MeanAverageRecallResult]):
    """Recall averaged over classes and IoU thresholds, for three caps.

    Predictions choose targets by falling score. Crowds and ignored targets are left out.
    `compute` warns if the last cap dropped any prediction.

    Args:
        metric_target: `"boxes"`, `"obb"`, `"masks"` or `"polygons"`.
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

    _AREA_RANGES = ((0, inf), *COCO_RANGES[1:])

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
        return self._recall_scorer(table)


class MeanAveragePrecision(CappedMetric[MeanAveragePrecisionResult]):
    """COCO's mAP: precision averaged over 101 recall levels, then over classes.

    A missing class or score counts as 0. `update` warns if only the targets have scores, and
    `compute` if the cap dropped any prediction.

    Args:
        metric_target: `"boxes"`, `"obb"`, `"masks"` or `"polygons"`.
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

    _AREA_RANGES = COCO_RANGES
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
        self._class_mapping = (
            None if class_mapping is None else _checks.class_mapping(class_mapping)
        )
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
        image_ranks = None if self._image_ids is None else self._image_ids.ranks(table.images)
        return self._precision_scorer(table, image_ranks, self._class_agnostic)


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
    return np.digitize(areas, [SMALL, MEDIUM]) + ObjectSizeCategory.SMALL.value


def get_object_size_category(data: ArrayLike, metric_target: MetricTarget | str) -> Ints:
    """Return the value of each shape's `ObjectSizeCategory`, as `(N,)` ints.

    Args:
        data: `(N, 4)` xyxy boxes, `(N, 4, 2)` corners, `(N, H, W)` masks or N polygons, in pixels.
            An inverted box has no area.
        metric_target: Which of those it is: `"boxes"`, `"obb"`, `"masks"` or `"polygons"`.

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
        return _size_categories(inputs.areas(detections, "detections"))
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
