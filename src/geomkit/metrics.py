"""Score detections: a whole label set with `evaluate`, or image by image with five metrics.

Examples:
    >>> from geomkit import Detections
    >>> boxes = np.array([[0, 0, 10, 10], [20, 20, 30, 30]])
    >>> targets = Detections(boxes, class_id=np.array([0, 0]))
    >>> predicted = Detections(boxes[:1], confidence=np.array([0.9]), class_id=np.array([0]))
    >>> print(Recall().update(predicted, targets).compute())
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
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks
from geomkit._arrays import Array, Floats, Ints
from geomkit._checks import state
from geomkit._detections import fields
from geomkit._detections.columns import Columns
from geomkit._detections.fields import DetectionsLike
from geomkit._geometry import BY_TARGET, Geometry
from geomkit._scoring import mismatch, results
from geomkit._scoring.accumulate import Ranking, count_hits, count_positives, count_targets, share
from geomkit._scoring.ingest import Images, ImageSet, Options, SetPair, as_lists
from geomkit._scoring.match import Bucket, Matcher, Overlaps
from geomkit._scoring.protocols import (
    COCO_RANGES,
    COCO_THRESHOLDS,
    DISJOINT_RANGES,
    MEDIUM,
    PROTOCOLS,
    SMALL,
    Caps,
    Ranges,
    left_out_by_coco,
)
from geomkit._scoring.report import EvaluationReport, build_report
from geomkit._scoring.results import (
    F1ScoreResult,
    MeanAveragePrecisionResult,
    MeanAverageRecallResult,
    NotComputedError,
    PrecisionResult,
    RecallResult,
)
from geomkit._scoring.stream import ImageIds, Stream
from geomkit._scoring.verdicts import LOOSE_FROM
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
    "Metric",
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
    predictions: ImageSet,
    targets: ImageSet,
    *,
    metric_target: MetricTarget | str,
    protocol: str = "coco",
    iou_thresholds: ArrayLike | None = None,
    max_detection_thresholds: Caps | None = None,
    count_ignored: bool = False,
    inclusive: bool = False,
) -> EvaluationReport:
    """Score a detector's results as a benchmark does.

    It warns if rows were left out, as by the cap. It also warns if the two sets would find each
    other only after a change, such as a shift of class ids or another unit of coordinates.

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
        count_ignored: Whether targets with `data["ignore"]`, such as difficult objects, count like
            any other, as in DOTA 1.5. Crowds still do not.
        inclusive: Whether to add 1 to the width and height of every box, as Pascal VOC and DOTA's
            Task 2 do. It is only for `"boxes"` in pixels.

    Raises:
        ValueError: For a prediction on an image that `targets` lacks, a missing geometry, class or
            score, sets whose class names, units or mask sizes disagree, a bad option, or more
            than 50,000,000 pairs that overlap.
        TypeError: For anything but two mappings or two lists of `Detections`.

    Examples:
        >>> from geomkit import Detections
        >>> boxes = np.array([[0, 0, 10, 10], [20, 20, 30, 30]])
        >>> truth = {"port": Detections.from_arrays(boxes, class_id=[0, 0])}
        >>> predicted = {"port": Detections.from_arrays(boxes[:1], confidence=[0.9], class_id=[0])}
        >>> report = evaluate(predicted, truth, metric_target="boxes", protocol="voc12")
        >>> report.mAP, report.verdicts()["verdict"].tolist()
        (0.5, ['hit', 'missed'])
    """
    target = parse_option(MetricTarget, metric_target, "metric_target")
    _checks.choice(protocol, "protocol", tuple(PROTOCOLS))
    rules = PROTOCOLS[protocol].adjusted(iou_thresholds, max_detection_thresholds)
    count_ignored = _checks.flag(count_ignored, "count_ignored")
    if (inclusive := _checks.flag(inclusive, "inclusive")) and target is not MetricTarget.BOXES:
        raise ValueError(
            f"`inclusive` widens boxes, but `metric_target` is {target.value!r}. Leave it out."
        )
    sets = SetPair.of(predictions, targets, target)
    keys, names = list(sets.targets.keys), sets.class_names()
    # Verdicts need the looser pairs too, and those across classes.
    floor = min(LOOSE_FROM, *rules.thresholds.tolist())
    options = Options(
        target,
        floor,
        rules.caps and rules.cap,
        across_classes=True,
        crowds=rules.has_crowds,
        prediction_areas=True,
        count_ignored=count_ignored,
        inclusive=inclusive,
    )
    with np.errstate(under="ignore"):
        overlaps = sets.overlaps(options)
        mismatches = mismatch.in_sets(sets, overlaps, names, options)
        report = build_report(
            overlaps, rules, target, keys=keys, names=names, normalised=sets.normalised
        )
    left_out = [] if rules.caps is None else left_out_by_coco(overlaps, rules.caps)
    for message in sets.left_out(target) + left_out + mismatches:
        warnings.warn(message, stacklevel=2)
    return report


_ResultT = TypeVar("_ResultT")
_MetricT = TypeVar("_MetricT", bound="_StreamMetric[Any]")


class Metric(ABC, Generic[_ResultT]):
    """What the five metrics have in common, and a base for your own.

    Examples:
        >>> isinstance(Recall(), Metric)
        True
    """

    @abstractmethod
    def update(self, *args: Any, **kwargs: Any) -> Metric[_ResultT]:
        """Add data, and return this metric."""
        raise NotImplementedError

    @abstractmethod
    def reset(self) -> None:
        """Forget all data."""
        raise NotImplementedError

    @abstractmethod
    def compute(self, *args: Any, **kwargs: Any) -> _ResultT:
        """Return the result for all data so far."""
        raise NotImplementedError


class _StreamMetric(Metric[_ResultT]):
    """Collects images with `update`, and scores them with `compute`. It pickles."""

    _AREA_RANGES: Ranges
    # Overlaps are rounded to this before they are compared, as supervision does.
    _PRECISION: type = np.float32

    def __init__(self, metric_target: MetricTarget | str, iou_thresholds: ArrayLike | None) -> None:
        self._target = parse_option(MetricTarget, metric_target, "metric_target")
        given = COCO_THRESHOLDS if iou_thresholds is None else _checks.thresholds(iou_thresholds)
        with np.errstate(under="ignore"):
            self._thresholds: Array = given.astype(self._PRECISION)
        self._stream = Stream()

    def update(self: _MetricT, predictions: Images, targets: Images) -> _MetricT:
        """Add one image, or a list of them, and return this metric.

        It copies what it needs, and keeps no masks. If it fails, nothing is added.

        Args:
            predictions: One `Detections` for each image.
            targets: As many again. `data["area"]`, `data["iscrowd"]` and `data["ignore"]` are
                read where present.

        Raises:
            ValueError: For lists of unequal length, or a value that is not finite.
        """
        lists, options = as_lists(predictions, targets), self._options()
        if options.absent is not None and any(map(_look_swapped, *lists)):
            warnings.warn(
                "`predictions` has no `confidence` but `targets` has, so they may be swapped. "
                "The order is `update(predictions, targets)`.",
                stacklevel=2,
            )
        with np.errstate(under="ignore"):
            self._stream.add(*lists, options)
        return self

    def merge(self: _MetricT, other: _MetricT) -> _MetricT:
        """Add the images of `other` after this metric's own, and return this metric.

        It changes this metric, and leaves `other` as it is.

        Raises:
            ValueError: If `other` is another kind of metric or has other settings.
        """
        if not isinstance(other, _StreamMetric):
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
        """Forget all images. With `image_indices`, the next one gets the first id again."""
        self._stream = Stream()

    def compute(self) -> _ResultT:
        """Return the scores of all images so far. It can be called again.

        Raises:
            ValueError: If an image lacked the chosen geometry, or a class or score that is needed.
        """
        with np.errstate(under="ignore"):
            overlaps = self._overlaps()
            for message in self._left_out(overlaps):
                warnings.warn(message, stacklevel=2)
            score = self._scorer(overlaps)
            buckets = (overlaps.bucket(*areas) for areas in self._AREA_RANGES)
            everything, small, medium, large = map(score, buckets)
        sizes = {"small_objects": small, "medium_objects": medium, "large_objects": large}
        result: _ResultT = replace(everything, **sizes)  # type: ignore[type-var]
        return result

    def _options(self) -> Options:
        # The floor leaves room for overlaps that round up to the lowest threshold.
        return Options(self._target, floor=min(self._thresholds.tolist()) * (1 - 1e-6))

    def _overlaps(self) -> Overlaps:
        return self._stream.overlaps(self._options())

    def _arguments(self) -> dict[str, Any]:
        """Return those of the constructor."""
        return {"metric_target": self._target, "iou_thresholds": self._thresholds.tolist()}

    def _settings(self) -> dict[str, Any]:
        """Return what shards must agree in."""
        return {"type": type(self).__name__} | self._arguments()

    def __getstate__(self) -> dict[str, Any]:
        with np.errstate(under="ignore"):
            stream, arguments = self._stream.to_state(self._options()), self._arguments()
        own = vars(self._as_built(arguments))
        others = {name: value for name, value in vars(self).items() if name not in own}
        return state.write(1, arguments=arguments, attributes=others, **stream)

    def __setstate__(self, stored: dict[str, Any]) -> None:
        with state.reading(stored, self, latest=1) as (_, values):
            vars(self).update(vars(self._as_built(values["arguments"])), **values["attributes"])
            self._stream = Stream.from_state(values)

    def _as_built(self, arguments: dict[str, Any]) -> _StreamMetric[Any]:
        """Return a new one of the five metrics, since a user's subclass may be built otherwise."""
        kind = next(kind for kind in type(self).__mro__ if kind.__module__ == __name__)
        metric: _StreamMetric[Any] = kind(**arguments)
        return metric

    def _absorb(self, other: Any) -> None:
        with np.errstate(under="ignore"):
            self._stream.merge(other._stream, self._options())

    def _left_out(self, overlaps: Overlaps) -> list[str]:
        """Return a warning for each reason that rows do not count."""
        return []

    @abstractmethod
    def _scorer(self, overlaps: Overlaps) -> Callable[[Bucket], _ResultT]:
        """Return the function that scores one size of object."""


def _look_swapped(predictions: DetectionsLike, targets: DetectionsLike) -> bool:
    only_targets_scored = predictions.confidence is None and targets.confidence is not None
    return only_targets_scored and len(predictions.xyxy) > 0 and len(targets.xyxy) > 0


class _CountingMetric(_StreamMetric[_ResultT]):
    """A score that is a ratio of true positives, false positives and false negatives."""

    _AREA_RANGES = DISJOINT_RANGES
    _result: Callable[..., _ResultT]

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

    def _options(self) -> Options:
        return super()._options()._replace(prediction_areas=True)

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"averaging_method": self.averaging_method}

    def _scorer(self, overlaps: Overlaps) -> Callable[[Bucket], _ResultT]:
        matcher = Matcher.by_overlap(overlaps, self._thresholds)

        def score(bucket: Bucket) -> _ResultT:
            true, false = count_positives(overlaps, bucket, matcher.matches(bucket))
            targets = count_targets(overlaps, bucket)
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
                overlaps.classes.narrow_ids(present),
                *[None] * 3,
                true_positives=true,
                false_positives=false,
                false_negatives=missed,
            )

        return score


class Precision(_CountingMetric[PrecisionResult]):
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
        >>> predicted = Detections(boxes, confidence=ones, class_id=ones)
        >>> Precision().update(predicted, predicted[0]).compute().precision_at_50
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


class _CappedMetric(_StreamMetric[_ResultT]):
    """A metric with caps on the predictions for each image and class."""

    _caps: Caps

    @property
    def _cap(self) -> float:
        return self._caps[2] or inf

    def _options(self) -> Options:
        return super()._options()._replace(cap=self._cap)

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"max_detection_thresholds": self._caps}

    def _left_out(self, overlaps: Overlaps) -> list[str]:
        return left_out_by_coco(overlaps, self._caps)


class MeanAverageRecall(_CappedMetric[MeanAverageRecallResult]):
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
        >>> predicted = Detections(boxes, confidence=ones, class_id=ones)
        >>> MeanAverageRecall().update(predicted, predicted).compute().recall_scores.tolist()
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

    def _scorer(self, overlaps: Overlaps) -> Callable[[Bucket], MeanAverageRecallResult]:
        matcher = Matcher.by_score(overlaps, self._thresholds, flagged=False)

        def score(bucket: Bucket) -> MeanAverageRecallResult:
            targets = count_targets(overlaps, bucket)
            present = targets > 0
            true = count_hits(overlaps, matcher.matches(bucket), self._caps)
            per_class = true[:, present] / targets[present, None]
            return MeanAverageRecallResult(
                self._target,
                per_class.mean(axis=(1, 2)) if present.any() else np.full(3, -1.0),
                per_class,
                np.array(self._caps),
                self._thresholds.copy(),
                overlaps.classes.narrow_ids(present),
                *[None] * 3,
            )

        return score


class MeanAveragePrecision(_CappedMetric[MeanAveragePrecisionResult]):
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
        >>> predicted, targets = (Detections(np.array([[0, 0, 10, height]])) for height in (6, 10))
        >>> result = MeanAveragePrecision().update(predicted, targets).compute()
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

    def report(self) -> EvaluationReport:
        """Return what `evaluate` would for all images so far, with its verdicts and error costs.

        The keys are `image_indices`, or else count from 0. Unlike `compute`, it sizes a prediction
        by its `data["area"]`. It warns if the cap dropped any, or if classes look renumbered.

        Raises:
            ValueError: As `compute` does, and for such an area that is negative or not finite.

        Examples:
            >>> from geomkit import Detections
            >>> predicted, targets = (Detections(np.array([[0, 0, 10, h]])) for h in (4, 10))
            >>> MeanAveragePrecision().update(predicted, targets).report().error_costs()["loose"]
            1.0
        """
        rules = PROTOCOLS["coco"].adjusted(self._thresholds, self._caps)
        ids, stream = self._image_ids, self._stream
        with np.errstate(under="ignore"):
            overlaps, names = stream.notes.applied(self._overlaps())
            keys = list(range(stream.images)) if ids is None else ids.of(stream)
            report = build_report(
                overlaps, rules, self._target, keys=keys, names=names, normalised=False
            )
        for message in self._left_out(overlaps) + mismatch.in_overlaps(overlaps, names):
            warnings.warn(message, stacklevel=2)
        return report

    def _options(self) -> Options:
        return Options(
            self._target,
            min(LOOSE_FROM, *self._thresholds.tolist()),
            self._cap,
            across_classes=True,
            absent=0,
            for_report=True,
            class_agnostic=self._class_agnostic,
            class_mapping=self._class_mapping,
        )

    def _overlaps(self) -> Overlaps:
        overlaps = super()._overlaps()
        if self._image_ids is None:
            return overlaps
        ranks = self._image_ids.ranks(self._stream)
        return overlaps if (np.diff(ranks) > 0).all() else replace(overlaps, image_ranks=ranks)

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {
            "class_agnostic": self._class_agnostic,
            "class_mapping": self._class_mapping,
            "image_indices": self._image_ids and self._image_ids.given,
        }

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"image_indices": self._image_ids and "given"}

    def _absorb(self, other: MeanAveragePrecision) -> None:
        if self._image_ids is not None and other._image_ids is not None:
            self._image_ids.bring(self._stream, other._image_ids, other._stream)
        super()._absorb(other)

    def _scorer(self, overlaps: Overlaps) -> Callable[[Bucket], MeanAveragePrecisionResult]:
        matcher = Matcher.by_score(overlaps, self._thresholds, flagged=True)
        ranking = Ranking(overlaps, self._cap)

        def score(bucket: Bucket) -> MeanAveragePrecisionResult:
            curves = ranking.peaks(bucket, matcher.matches(bucket)).sampled()
            per_class = curves.mean(axis=2)
            scored = per_class[per_class[:, 0] >= 0]
            return MeanAveragePrecisionResult(
                self._target,
                self._class_agnostic,
                scored.mean(axis=0) if len(scored) else np.full(len(self._thresholds), -1.0),
                per_class,
                self._thresholds.copy(),
                overlaps.classes.narrow_ids(ranking.classes),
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
        key = value.upper() if isinstance(value, str) else value
        return next((size for size in cls if key in (size, size.name, size.value)), None)


def _areas(geometry: Geometry, shapes: object) -> Array:
    """Return the areas as scoring has them. Pixels can be counted without packing them first."""
    return geometry.area(shapes) if geometry.has_canvas else geometry.prepare(shapes).area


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
    return _size_categories(_areas(geometry, geometry.check(data, "data")))


def get_detection_size_category(
    detections: DetectionsLike, metric_target: MetricTarget | str = MetricTarget.BOXES
) -> Ints:
    """Return the value of each row's `ObjectSizeCategory`, as `(N,)` ints.

    The area is `data["area"]` if there is one, else that of the `metric_target` geometry.

    Raises:
        ValueError: If that geometry is missing, or an area is negative or not finite.

    Examples:
        >>> from geomkit import Detections
        >>> predicted = Detections(np.array([[0, 0, 50, 40]]))
        >>> get_detection_size_category(predicted)
        array([2])
        >>> predicted["area"] = [700]
        >>> get_detection_size_category(predicted)
        array([1])
    """
    fields.check_detections(detections, "detections")
    geometry = BY_TARGET[parse_option(MetricTarget, metric_target, "metric_target")]
    if AREA_DATA_FIELD in detections.data:
        return _size_categories(Columns([detections], ["detections"]).areas())
    return _size_categories(_areas(geometry, geometry.read(detections, "detections")))


def aggregate_metric_results(
    metric_results: Sequence[results.Comparable],
    *,
    model_names: Sequence[str] | None = None,
    include_object_sizes: bool = False,
) -> pandas.DataFrame:
    """Return the headline figures of several results, one row for each.

    Args:
        metric_results: What `compute` returned, all for one kind of metric; or `EvaluationReport`s.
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
    return results.compare_in_table(metric_results, model_names, include_object_sizes)


def plot_aggregate_metric_results(
    metric_results: Sequence[results.Comparable],
    *,
    model_names: Sequence[str] | None = None,
    include_object_sizes: bool = False,
    show: bool = False,
) -> Figure:
    """Return a bar chart of what `aggregate_metric_results` lists, and perhaps `show` it.

    Each result has one colour. Its name is `"Model 1"` and so on, unless `model_names` gives one.

    Raises:
        ValueError: As there, and for results whose geometry, protocol, averaging or cap differs.
        TypeError: For results of different metrics.
        ImportError: Without matplotlib.

    Examples:
        >>> figure = plot_aggregate_metric_results([Recall().compute()] * 3)
        >>> len(figure.axes[0].patches)
        6
    """
    return results.compare_in_chart(metric_results, model_names, include_object_sizes, show)
