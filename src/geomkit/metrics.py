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

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from math import inf
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks, _geometry
from geomkit._arrays import Array, Floats, Ints, ignoring_underflow
from geomkit._checks import state
from geomkit._detections import fields
from geomkit._detections.columns import Columns
from geomkit._geometry import BY_TARGET, DetectionsLike, Geometry
from geomkit._scoring import (
    Images,
    ImageSet,
    InLabels,
    InMemory,
    Overlaps,
    Settings,
    Stream,
    mismatch,
    parse_target,
    results,
    sides_of_lists,
    sides_of_sets,
)
from geomkit._scoring.display import bar_chart
from geomkit._scoring.results import (
    EvaluationReport,
    F1ScoreResult,
    MeanAveragePrecisionResult,
    MeanAverageRecallResult,
    NotComputedError,
    PrecisionResult,
    RecallResult,
)
from geomkit._scoring.scores import (
    COCO_CAPS,
    COCO_THRESHOLDS,
    DISJOINT_SIZES,
    LOOSE_FROM,
    MEDIUM,
    PROTOCOLS,
    SMALL,
    Caps,
    Rules,
    Scores,
    by_overlap,
)
from geomkit._wording import either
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


@ignoring_underflow
def evaluate(
    predictions: ImageSet,
    targets: ImageSet,
    *,
    metric_target: MetricTarget | str | None = None,
    protocol: str | None = None,
    iou_thresholds: ArrayLike | None = None,
    max_detection_thresholds: Caps | None = None,
    count_ignored: bool = False,
    inclusive: bool = False,
) -> EvaluationReport:
    """Score a detector's results as a benchmark does.

    It warns if the cap dropped any prediction, or if the classes look renumbered.

    Args:
        predictions: `Labels`, a mapping from each image's key to its `Detections`, or a list of
            those. Every row needs a class and a score. Images without predictions may be left out.
        targets: The same; a list if `predictions` is one, and as long. `data["area"]`,
            `data["iscrowd"]` and `data["ignore"]` are read where present. Equal scores rank in the
            order of these images.
        metric_target: What is measured: `"boxes"`, `"obb"`, `"masks"` or `"polygons"`. The default
            is corners where both sides have them, else polygons where both have those and no
            masks, else boxes.
        protocol: `"coco"`, `"voc07"` or `"voc12"`. The default is COCO's, but with no cap if some
            image has over 100 targets of one class.
        iou_thresholds: Each from 0 to 1. The default is the protocol's: 0.5, 0.55, ... 0.95 for
            COCO, and 0.5 for VOC.
        max_detection_thresholds: For COCO, three rising caps on the predictions for each image and
            class. COCO's are `(1, 10, 100)`, and `(1, 10, None)` lifts the cap. VOC has none.
        count_ignored: Whether targets with `data["ignore"]`, such as difficult objects, count like
            any other, as in DOTA 1.5. Crowds still do not.
        inclusive: Whether to add 1 to the width and height of every box, as Pascal VOC and DOTA's
            Task 2 do. It measures `"boxes"`, which must be in pixels.

    Raises:
        ValueError: For a prediction on an image that `targets` lacks, a missing geometry, class or
            score, sets whose class names, units or mask sizes disagree, sets that clearly agree
            only after a change of ids or coordinates, a bad option, or more than 50,000,000 pairs
            that overlap.
        TypeError: For anything but two mappings or two lists of `Detections`.

    Examples:
        >>> from geomkit import Detections
        >>> boxes = np.array([[0, 0, 10, 10], [20, 20, 30, 30]])
        >>> truth = {"port": Detections.from_arrays(boxes, class_id=[0, 0])}
        >>> predicted = {"port": Detections.from_arrays(boxes[:1], confidence=[0.9], class_id=[0])}
        >>> report = evaluate(predicted, truth, protocol="voc12")
        >>> report.mAP, report.verdicts()["verdict"].tolist()
        (0.5, ['hit', 'missed'])
    """
    _checks.choice("coco" if protocol is None else protocol, "protocol", tuple(PROTOCOLS))
    rules = PROTOCOLS[name := protocol or "coco"]
    if iou_thresholds is not None:
        rules = rules._replace(thresholds=_checks.thresholds(iou_thresholds))
    if max_detection_thresholds is not None:
        if name != "coco":
            caps = either("`max_detection_thresholds`", "--max-detections")
            raise ValueError(f"The protocol {name!r} has no cap. Leave out {caps}.")
        rules = rules._replace(caps=_checks.caps(max_detection_thresholds))
    may_lift = protocol is None and max_detection_thresholds is None

    predicted, true, keys = sides_of_sets(predictions, targets)
    normalised = predicted.normalised or true.normalised
    settings = _for_a_report(metric_target, rules, may_lift)._replace(
        crowds=name == "coco", count_ignored=_checks.flag(count_ignored, "count_ignored")
    )
    if _checks.flag(inclusive, "inclusive"):
        settings = _inclusive(settings, normalised)
    stream = Stream.of(predicted, true, settings)
    overlaps, names = stream.overlaps(), stream.class_names()
    if isinstance(true, InLabels):
        overlaps = replace(overlaps, image_ranks=true.table.ranks)
    mismatch.check_sets(predicted, true, stream, overlaps)
    scores = Scores(*_within_cap(overlaps, rules, may_lift), stream.geometry.target, normalised)
    return EvaluationReport._of(scores, name, keys, names)


def _for_a_report(metric_target: object, rules: Rules, may_lift: bool) -> Settings:
    """Return what is measured for verdicts, which need loose pairs and those across classes."""
    floor, cap = min(LOOSE_FROM, *rules.thresholds.tolist()), inf if may_lift else rules.cap
    return Settings(parse_target(metric_target), floor, cap, across_classes=True)


def _inclusive(settings: Settings, normalised: bool) -> Settings:
    flag, target = either("`inclusive`", "--inclusive"), settings.target
    if target not in (None, MetricTarget.BOXES):
        raise ValueError(f"{flag} widens boxes, but {target.value!r} is measured. Leave it out.")
    if normalised:
        raise ValueError(
            f"{flag} adds a pixel, but the coordinates are normalised. Read the sets with "
            f"{either('`resolution_wh`', '--images or --resolution')}."
        )
    return settings._replace(target=MetricTarget.BOXES, inclusive=True)


def _within_cap(overlaps: Overlaps, rules: Rules, may_lift: bool) -> tuple[Overlaps, Rules]:
    """Lift COCO's cap where no model could find all targets under it; else apply it, and say so."""
    if may_lift and overlaps.most_targets() > rules.cap:
        return overlaps, rules._replace(caps=(*rules.caps, None))
    if dropped := np.count_nonzero(overlaps.rank >= rules.cap):
        lifted = f"`max_detection_thresholds={(*rules.caps[:2], None)}`"
        mismatch.hint(
            f"The cap of {rules.cap} for each image and class dropped {dropped:,} predictions. "
            f"Pass {either(lifted, '--max-detections none')} to score them all."
        )
        overlaps = overlaps.capped(rules.cap)
    return overlaps, rules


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

    _brought_ids: dict[int, Hashable]  # of the images that came from a shard with their own
    _fault: str | None  # what a metric that 0.3.0 pickled had left for `compute` to raise

    def __init__(self, rules: Rules, settings: Settings) -> None:
        self._rules, self._settings = rules, settings
        _StreamMetric.reset(self)

    @ignoring_underflow
    def update(self: _MetricT, predictions: Images, targets: Images) -> _MetricT:
        """Add one image, or a list of them, and return this metric.

        It copies what it needs, and keeps no masks. If it fails, nothing is added.

        Args:
            predictions: One `Detections` for each image.
            targets: As many again. `data["area"]`, `data["iscrowd"]` and `data["ignore"]` are
                read where present.

        Raises:
            ValueError: For lists of unequal length, a missing geometry, class or score, a value
                that is not finite, a class name with two ids, or images that would be measured by
                different geometries.
        """
        predicted, true = sides_of_lists(predictions, targets)
        if self._settings.absent is not None:
            _require_alike(predicted, true, self._settings.class_agnostic)
        self._stream.merge(Stream.of(predicted, true, self._settings))
        return self

    @ignoring_underflow
    def merge(self: _MetricT, other: _MetricT) -> _MetricT:
        """Add the images of `other` after this metric's own, and return this metric.

        It changes this metric, and leaves `other` as it is.

        Raises:
            ValueError: If `other` is another kind of metric or has other settings, or if its
                class names or geometry disagree with this one's.
        """
        if not isinstance(other, _StreamMetric):
            raise TypeError(f"`other` is of type {type(other).__name__}. Pass a metric.")
        theirs = other._shared_arguments()
        for name, value in self._shared_arguments().items():
            if theirs[name] != value:
                raise ValueError(
                    f"`other` has {name} {theirs[name]}, but this metric has {value}. "
                    "Build every shard with the same settings."
                )
        ids = {self._stream.images + k: item for k, item in self._ids_from(other).items()}
        self._stream.merge(other._stream)
        self._brought_ids |= ids
        self._fault = self._fault or other._fault
        return self

    def reset(self) -> None:
        """Forget all images. With `image_indices`, the next one gets the first id again."""
        self._stream, self._brought_ids, self._fault = Stream(self._settings), {}, None

    def _overlaps(self) -> Overlaps:
        if self._fault is not None:
            raise ValueError(self._fault)
        return self._stream.overlaps()

    def _scores(self, overlaps: Overlaps, may_lift: bool = False) -> Scores:
        return Scores(*_within_cap(overlaps, self._rules, may_lift), self._stream.geometry.target)

    def _ids_from(self, shard: Any) -> dict[int, Hashable]:
        """Return the ids that the images of a shard bring along, by their number in it."""
        return {}

    def _arguments(self) -> dict[str, Any]:
        """Return those of the constructor."""
        thresholds = self._rules.thresholds.tolist()
        return {"metric_target": self._settings.target, "iou_thresholds": thresholds}

    def _shared_arguments(self) -> dict[str, Any]:
        """Return what shards must agree in."""
        arguments = self._arguments()
        ids = None if arguments.get("image_indices") is None else "given"
        return {"type": type(self).__name__} | arguments | {"image_indices": ids}

    @ignoring_underflow
    def __getstate__(self) -> dict[str, Any]:
        own = vars(self._as_built(arguments := self._arguments()))
        return state.write(
            2,
            arguments=arguments,
            attributes={name: value for name, value in vars(self).items() if name not in own},
            brought_ids=self._brought_ids,
            fault=self._fault,
            **self._stream.to_state(),
        )

    def __setstate__(self, stored: dict[str, Any]) -> None:
        with state.reading(stored, self, latest=2) as (version, values):
            values = values if version == 2 else _migrated(values)
            vars(self).update(vars(self._as_built(values["arguments"])), **values["attributes"])
            self._stream.load(values)
            self._brought_ids, self._fault = dict(values["brought_ids"]), values["fault"]
            state.require(all(0 <= k < values["images"] for k in self._brought_ids), "brought_ids")

    def _as_built(self, arguments: dict[str, Any]) -> _StreamMetric[Any]:
        """Return a new one of the five metrics, since a user's subclass may be built otherwise."""
        kind: Any = next(kind for kind in type(self).__mro__ if kind.__module__ == __name__)
        metric: _StreamMetric[Any] = kind(**arguments)
        return metric


@ignoring_underflow
def _in_float32(rules: Rules, metric_target: object, thresholds: object) -> tuple[Rules, Settings]:
    """Return what a metric needs whose overlaps are rounded to float32, as supervision's are."""
    checked = rules.thresholds if thresholds is None else _checks.thresholds(thresholds)
    rules = rules._replace(thresholds=checked.astype(np.float32))
    floor = _geometry.float32_floor(float(checked.min()))
    return rules, Settings(parse_target(metric_target), floor, rules.cap)


def _require_alike(predicted: InMemory, true: InMemory, class_agnostic: bool) -> None:
    """Refuse an image on which a missing class or score cannot be meant to count as 0."""
    for k, (ours, theirs) in enumerate(zip(predicted.images, true.images, strict=True)):
        if not predicted.counts[k] or not true.counts[k]:
            continue
        names = f"`{predicted.names[k]}` and `{true.names[k]}`"
        if ours.confidence is None and theirs.confidence is not None:
            raise ValueError(
                f"Of {names}, only the targets have a `confidence`, so they look swapped. The "
                "order is `update(predictions, targets)`. If that is so, score the predictions."
            )
        if (ours.class_id is None) != (theirs.class_id is None) and not class_agnostic:
            raise ValueError(
                f"Only one of {names} has a `class_id`. Give both their classes, or pass "
                "`class_agnostic=True`."
            )


def _migrated(old: dict[str, Any]) -> dict[str, Any]:
    """Return version 2 of a metric's state. Version 1 kept names and stated areas in notes."""
    columns, notes, deferred = old["columns"], old["notes"], old["deferred"]
    area = columns["prediction area"].copy()
    if notes["areas"] and not deferred:
        is_stated = np.isin(columns["prediction image"], list(notes["areas"]))
        area[is_stated] = np.concatenate([own for _, own in sorted(notes["areas"].items())])
    areas = {"prediction area": area, "prediction shape_area": columns["prediction area"]}
    return old | {
        "measured": {old["arguments"]["metric_target"].value: columns | areas},
        "names": [side.items() for side in notes["names"]],
        "fault": deferred and f"Image {deferred[0]} of this metric: {deferred[2]}",
    }


class _CountingMetric(_StreamMetric[_ResultT]):
    """A score that is a ratio of true positives, false positives and false negatives."""

    _RESULT: type[results.CountedResult]

    def __init__(
        self,
        metric_target: MetricTarget | str | None = None,
        averaging_method: AveragingMethod | str = AveragingMethod.WEIGHTED,
        *,
        iou_thresholds: ArrayLike | None = None,
    ) -> None:
        rules = Rules(COCO_THRESHOLDS, by_overlap, DISJOINT_SIZES)
        super().__init__(*_in_float32(rules, metric_target, iou_thresholds))
        self.averaging_method = parse_option(AveragingMethod, averaging_method, "averaging_method")

    @ignoring_underflow
    def compute(self) -> _ResultT:
        """Return the scores of all images so far. It can be called again."""
        scores = self._scores(self._overlaps())
        return cast(_ResultT, self._RESULT._with_sizes(scores, self.averaging_method))

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"averaging_method": self.averaging_method}


class Precision(_CountingMetric[PrecisionResult]):
    """The share of predictions that hit a target. Pairs match by falling IoU, with no cap.

    Args:
        metric_target: `"boxes"`, `"obb"`, `"masks"` or `"polygons"`. By default, as for `evaluate`.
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

    _RESULT = PrecisionResult


class Recall(_CountingMetric[RecallResult]):
    """The share of targets that a prediction hits. Arguments and errors are as for `Precision`.

    Examples:
        >>> Recall(iou_thresholds=[0.25, 0.5]).compute().recall_scores.tolist()
        [0.0, 0.0]
    """

    _RESULT = RecallResult


class F1Score(_CountingMetric[F1ScoreResult]):
    """The harmonic mean of precision and recall. Arguments and errors are as for `Precision`.

    Examples:
        >>> F1Score("obb", "macro").compute().averaging_method
        <AveragingMethod.MACRO: 'macro'>
    """

    _RESULT = F1ScoreResult


class MeanAverageRecall(_StreamMetric[MeanAverageRecallResult]):
    """Recall averaged over classes and IoU thresholds, for three caps.

    Predictions choose targets by falling score. Crowds and ignored targets are left out.
    `compute` warns if the last cap dropped any prediction.

    Args:
        metric_target: `"boxes"`, `"obb"`, `"masks"` or `"polygons"`. By default, as for `evaluate`.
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

    def __init__(
        self,
        metric_target: MetricTarget | str | None = None,
        *,
        max_detection_thresholds: Caps = COCO_CAPS,
        iou_thresholds: ArrayLike | None = None,
    ) -> None:
        rules = PROTOCOLS["coco"]._replace(caps=_checks.caps(max_detection_thresholds))
        super().__init__(*_in_float32(rules, metric_target, iou_thresholds))

    @ignoring_underflow
    def compute(self) -> MeanAverageRecallResult:
        """Return the scores of all images so far. It can be called again."""
        return MeanAverageRecallResult._with_sizes(self._scores(self._overlaps()))

    @property
    def max_detections(self) -> Array:
        """The three caps."""
        return np.array(self._rules.caps)

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"max_detection_thresholds": self._rules.caps}


class MeanAveragePrecision(_StreamMetric[MeanAveragePrecisionResult]):
    """COCO's mAP: precision averaged over 101 recall levels, then over classes.

    Where neither side has classes, all are 0, and so are missing scores. `compute` warns if the
    cap dropped any prediction.

    Args:
        metric_target: `"boxes"`, `"obb"`, `"masks"` or `"polygons"`. By default, as for `evaluate`.
        class_agnostic: Whether to treat all rows as one class, -1.
        class_mapping: A new id for every class id, on both sides. `update` raises a `KeyError`
            for one that is missing. It applies after `class_agnostic`.
        image_indices: A distinct id for each image, all ints or all strings. Equal scores rank
            by it, not by arrival.
        max_detection_thresholds: Three rising caps on the predictions for each image and class.
            Only the last is used. It may be None, for no cap. The default is `(1, 10, 100)`, but
            no cap if some image has over 100 targets of one class.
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

    def __init__(
        self,
        metric_target: MetricTarget | str | None = None,
        class_agnostic: bool = False,
        class_mapping: Mapping[int, int] | None = None,
        image_indices: Sequence[int] | None = None,
        *,
        max_detection_thresholds: Caps | None = None,
        iou_thresholds: ArrayLike | None = None,
    ) -> None:
        caps = max_detection_thresholds
        self._caps = None if caps is None else _checks.caps(caps)
        self._image_ids = None if image_indices is None else _checked_ids(image_indices)
        rules = PROTOCOLS["coco"]._replace(caps=self._caps or COCO_CAPS)
        if iou_thresholds is not None:
            rules = rules._replace(thresholds=_checks.thresholds(iou_thresholds))
        settings = _for_a_report(metric_target, rules, may_lift=caps is None)._replace(
            absent=0,
            class_agnostic=_checks.flag(class_agnostic, "class_agnostic"),
            class_mapping=None if class_mapping is None else _checks.class_mapping(class_mapping),
        )
        super().__init__(rules, settings)

    @ignoring_underflow
    def compute(self) -> MeanAveragePrecisionResult:
        """Return the scores of all images so far. It can be called again.

        Raises:
            ValueError: If `image_indices` has too few ids, or one twice.
        """
        overlaps = self._overlaps()
        # As in supervision, a prediction's size is that of its shape.
        predictions = overlaps.predictions._replace(area=overlaps.predictions.shape_area)
        scores = self._scores(replace(overlaps, predictions=predictions), self._caps is None)
        return MeanAveragePrecisionResult._with_sizes(scores, self._settings.class_agnostic)

    @ignoring_underflow
    def report(self) -> EvaluationReport:
        """Return what `evaluate` would for all images so far, with its verdicts and error costs.

        The keys are `image_indices`, or else count from 0. Unlike `compute`, it sizes a prediction
        by its `data["area"]`. It warns if the cap dropped any, or if classes look renumbered.

        Examples:
            >>> from geomkit import Detections
            >>> predicted, targets = (Detections(np.array([[0, 0, 10, h]])) for h in (4, 10))
            >>> MeanAveragePrecision().update(predicted, targets).report().error_costs()["loose"]
            1.0
        """
        scores, names = (
            self._scores(self._overlaps(), self._caps is None),
            self._stream.class_names(),
        )
        mismatch.check_classes(scores.overlaps, names)
        return EvaluationReport._of(scores, "coco", self._keys(), names)

    def _overlaps(self) -> Overlaps:
        order = _rising(keys := self._keys())
        for one, other in pairwise(order):
            if not keys[one] < keys[other]:
                raise ValueError(
                    f"`image_indices` gives images {one} and {other} the ids {keys[one]!r} and "
                    f"{keys[other]!r}. Give each image an id of its own, or pass None."
                )
        ranks = None if order == sorted(order) else np.argsort(order)
        return replace(super()._overlaps(), image_ranks=ranks)

    def _keys(self) -> list[Any]:
        """Return the id of each image. Those that brought none take `image_indices` in turn."""
        images, brought = range(self._stream.images), self._brought_ids
        if self._image_ids is None:
            return list(images)
        if (needed := len(images) - len(brought)) > len(self._image_ids):
            raise ValueError(
                f"`image_indices` has {len(self._image_ids)} ids for {needed} images. "
                "Give each image an id of its own, or pass None."
            )
        given = iter(self._image_ids)
        return [brought[k] if k in brought else next(given) for k in images]

    def _ids_from(self, shard: MeanAveragePrecision) -> dict[int, Hashable]:
        # Shards hold either the ids of their own images, or all the same full list.
        is_shared = shard._image_ids == self._image_ids
        return shard._brought_ids if is_shared else dict(enumerate(shard._keys()))

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {
            "max_detection_thresholds": self._caps,
            "class_agnostic": self._settings.class_agnostic,
            "class_mapping": self._settings.class_mapping,
            "image_indices": self._image_ids,
        }


def _checked_ids(image_indices: object) -> list[Any]:
    given = _checks.sequence(image_indices, "image_indices", "image ids")
    _rising(ids := [item.item() if isinstance(item, np.generic) else item for item in given])
    return ids


def _rising(ids: list[Any]) -> list[int]:
    try:
        return sorted(range(len(ids)), key=ids.__getitem__)
    except (TypeError, ValueError):
        kinds = " and ".join(sorted({type(item).__name__ for item in ids}))
        raise TypeError(
            f"`image_indices` holds {kinds}, which cannot be put in order. "
            "Pass a flat list of ints, or one of strings."
        ) from None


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
    detections: DetectionsLike, metric_target: MetricTarget | str | None = None
) -> Ints:
    """Return the value of each row's `ObjectSizeCategory`, as `(N,)` ints.

    The area is `data["area"]` if there is one, else that of the `metric_target` geometry, in
    pixels. The default is corners if there are any, else polygons without masks, else boxes.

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
    target = parse_target(metric_target)
    geometry = (
        BY_TARGET[target] if target else _geometry.default_geometry([_geometry.held(detections)])
    )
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
    rows, names, _ = results.compared(metric_results, model_names, include_object_sizes)
    return _checks.optional("pandas", "A table").DataFrame(rows, index=names)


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
    sizes = include_object_sizes
    rows, names, title = results.compared(metric_results, model_names, sizes, same_title=True)
    names = names or [f"Model {place + 1}" for place in range(len(rows))]
    series = [(str(name), [*row.values()]) for name, row in zip(names, rows, strict=True)]
    return bar_chart(title, "", [name.replace("_objects_", "\n") for name in rows[0]], series, show)
