"""The six views of `Scores`: what the five metrics return, and the report of `evaluate`.

Shapes are for S sizes, K caps, C classes and T IoU thresholds.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from math import nextafter
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from geomkit import _checks
from geomkit._arrays import Array, Floats, Ints, count_within_runs, ignoring_underflow
from geomkit._checks import state
from geomkit._detections.fields import equal
from geomkit._formats.linking import checked_classes
from geomkit._scoring import Overlaps
from geomkit._scoring.display import MOST_CLASSES_PRINTED, bar_chart, curve_chart, plain, text_table
from geomkit._scoring.scores import (
    COCO_CAPS,
    COCO_THRESHOLDS,
    LOOSE_FROM,
    PROTOCOLS,
    RECALL_LEVELS,
    Caps,
    Scores,
    Verdicts,
    share,
)
from geomkit._wording import either
from geomkit.options import AveragingMethod, MetricTarget, parse_option

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

_SIZES = ("all", "small", "medium", "large")
_ResultT = TypeVar("_ResultT", bound="Result")
_Headlines = dict[str, tuple[float, Array]]  # each figure overall, and for each class
_MOST_CURVES_NAMED = 20  # ten colours, solid and dashed


class NotComputedError(ValueError, AttributeError):
    """A result was asked for a threshold or a cap that its metric was not given."""

    def __init__(self, message: str) -> None:
        super().__init__(message)


def with_version(stored: Any) -> Any:
    """Return a pickled state as `{"version": ..., "attributes": ...}`.

    Releases up to 0.2.0 stored the bare attributes, of which a user's own may be a `version`.
    """
    is_bare = isinstance(stored, dict) and "metric_target" in stored
    return state.write(0, attributes=stored) if is_bare else stored


class Comparable(ABC):
    """What `aggregate_metric_results` takes: a metric's result, or a report."""

    @abstractmethod
    def _title(self) -> str:
        """Return what was measured, and how. Only equal ones share a chart."""

    @abstractmethod
    def _by_size(self) -> dict[str, _Headlines]:
        """Return the headline figures of "all" objects, and then of each size."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and equal(vars(self), vars(other))

    def _row(self, *, sizes: bool) -> dict[str, float]:
        return {
            name if size == "all" else f"{size}_objects_{name}": value
            for size, values in self._by_size().items()
            for name, (value, _) in values.items()
            if sizes or size == "all"
        }


class Result(Comparable):
    """The ways to look at a metric's result. A score of -1, for no targets, shows as a dash."""

    metric_target: MetricTarget
    iou_thresholds: Array
    matched_classes: Array

    _of: ClassVar[Any]  # (scores, size, *settings): the view of one size

    @classmethod
    def _with_sizes(cls: type[_ResultT], scores: Scores, *settings: Any) -> _ResultT:
        """Return the view of all objects, with those of the three sizes in it."""
        whole, small, medium, large = (cls._of(scores, size, *settings) for size in range(4))
        sizes = {"small_objects": small, "medium_objects": medium, "large_objects": large}
        result: _ResultT = replace(whole, **sizes)
        return result

    @abstractmethod
    def _headlines(self) -> _Headlines:
        """Return the figures that tables and charts show."""

    def _by_size(self) -> dict[str, _Headlines]:
        each = {"all": self} | {size: getattr(self, f"{size}_objects") for size in _SIZES[1:]}
        return {size: result._headlines() for size, result in each.items() if result is not None}

    def __getstate__(self) -> dict[str, Any]:
        return state.write(1, attributes=vars(self))

    def __setstate__(self, stored: dict[str, Any]) -> None:
        with state.reading(with_version(stored), self, latest=1) as (_, values):
            vars(self).update(values["attributes"])
            self._check()

    def _check(self) -> None:
        """Refuse a damaged state. Users build results too, so any array-like will do."""
        cells = np.shape(self.matched_classes) + np.shape(self.iou_thresholds)
        caps = np.shape(getattr(self, "max_detections", 0))  # only mAR has this axis
        state.require(len(cells) == 2, "matched_classes")
        for name in (each.name for each in fields(self)):  # type: ignore[arg-type]
            value = vars(self)[name]
            if name.endswith("_objects"):
                state.require(value is None or isinstance(value, Result), name)
            elif name.endswith("_per_class") and cells[0]:
                state.require(np.shape(value) == caps + cells, name)
            elif name.endswith("_scores"):
                state.require(np.asarray(value, np.float64).shape == (caps or cells[1:]), name)
            elif name.startswith(("true_", "false_", "precision_curves")):
                state.require(not np.size(value) or np.shape(value)[:2] == cells, name)
        parse_option(MetricTarget, self.metric_target, "metric_target")

    def __str__(self) -> str:
        headlines = self._headlines()
        rows = {size: [v for v, _ in own.values()] for size, own in self._by_size().items()}
        for place, label in enumerate(self.matched_classes[:MOST_CLASSES_PRINTED]):
            rows[f"class {label}"] = [per_class[place] for _, per_class in headlines.values()]
        lines = [self._title(), *text_table(list(headlines), rows.items())]
        if (hidden := len(self.matched_classes) - MOST_CLASSES_PRINTED) > 0:
            lines.append(f"and {hidden} more classes")
        return "\n".join(lines)

    def to_pandas(self) -> pandas.DataFrame:
        """Return the headline figures, overall and by size, as one row.

        Raises:
            ImportError: Without pandas.
        """
        return _checks.optional("pandas", "A table").DataFrame([self._row(sizes=True)])

    def plot(self, *, show: bool = True) -> Figure:
        """Return a bar chart of the headline figures by size, and `show` it.

        Raises:
            ImportError: Without matplotlib.
        """
        by_size = self._by_size()
        series = [(name, [row[name][0] for row in by_size.values()]) for name in by_size["all"]]
        return bar_chart(self._title(), "object size", list(by_size), series, show)


def _class_ids(scores: Scores, wanted: Array) -> Array:
    """Return some class ids, as int32 if they fit, which is what supervision gives."""
    ids: Array = scores.overlaps.classes.ids[wanted]
    narrow = ids.astype(np.int32)
    return narrow if (narrow == ids).all() else ids


def _threshold_places(thresholds: Array, wanted: Array | list[float]) -> list[int] | None:
    """Return where each of `wanted` is among `thresholds`, or None if one is not."""
    close = np.abs(np.subtract.outer(wanted, thresholds)) < 1e-6
    return close.argmax(axis=1).tolist() if close.any(axis=1).all() else None


def _scored_places(thresholds: Array, wanted: Array | list[float]) -> list[int]:
    """Likewise, but raise `NotComputedError`."""
    places = _threshold_places(thresholds, wanted)
    if places is None:
        missing, computed = ([round(float(t), 6) for t in ts] for ts in (wanted, thresholds))
        raise NotComputedError(
            f"This needs IoU {missing}, but only {computed} were computed. "
            "Add what is missing to `iou_thresholds`."
        )
    return places


def _mean_at(scores: Floats, thresholds: Array, wanted: Array | list[float]) -> float:
    return float(scores[_scored_places(thresholds, wanted)].mean())


def _at_thresholds(prefix: str, scores: Floats, per_class: Floats, thresholds: Array) -> _Headlines:
    """Return a headline for each threshold. A full set of COCO's is shown by 0.5 and 0.75."""
    shown = thresholds.tolist()
    if _threshold_places(thresholds, COCO_THRESHOLDS) is not None:
        shown = [0.5, 0.75, *(t for t in shown if _threshold_places(COCO_THRESHOLDS, [t]) is None)]
    percent = {k: 100 * float(thresholds[k]) for k in _threshold_places(thresholds, shown) or []}
    digits = 4 if len({f"{value:.4g}" for value in percent.values()}) == len(percent) else 6
    return {f"{prefix}@{v:.{digits}g}": (scores[k], per_class[:, k]) for k, v in percent.items()}


def _cap_in_words(caps: Caps | None) -> str:
    """Return the last cap, for a title."""
    return f"at most {caps[-1]} for each image and class" if caps and caps[-1] else "no cap"


def _three_caps(scores: Scores) -> Any:
    """Return the first two caps and the last. Where COCO's was lifted, it lies between them."""
    return *scores.rules.caps[:2], scores.rules.caps[-1]


def _over_classes(ap: Floats) -> Floats:
    """Return the `(T,)` means of `(C, T)` scores, without the classes at -1."""
    scored = ap[ap[:, 0] >= 0]
    return scored.mean(axis=0) if len(scored) else np.full(ap.shape[1], -1.0)


def _map_headlines(scores: Floats, ap: Floats, thresholds: Array) -> _Headlines:
    """Return the headlines of mAP, given it for each threshold and AP for each class too."""
    single = _at_thresholds("mAP", scores, ap, thresholds)
    places = _threshold_places(thresholds, COCO_THRESHOLDS)
    if places is None:
        return single
    return {"mAP@50:95": (float(scores[places].mean()), ap[:, places].mean(axis=1))} | single


@dataclass(eq=False, kw_only=True)
class CountedResult(Result):
    """A ratio of the `(C, T)` int64 counts of true and false positives and false negatives."""

    true_positives: Ints = field(default_factory=lambda: np.zeros((0, 0), np.int64))
    false_positives: Ints = field(default_factory=lambda: np.zeros((0, 0), np.int64))
    false_negatives: Ints = field(default_factory=lambda: np.zeros((0, 0), np.int64))
    # The ratio is true / (true + a * false + b * missed), for these weights.
    _WEIGHTS: ClassVar[tuple[float, float]]
    _NAME: ClassVar[str]
    _SYMBOL: ClassVar[str]

    @classmethod
    def _of(cls, scores: Scores, size: int, method: AveragingMethod) -> Any:
        false = scores.false_positives(size)
        present = (scores.targets[size] > 0) | false.any(axis=1)
        targets, true = scores.targets[size, present], scores.hits(size)[-1, present]
        false, missed = false[present], targets[:, None] - true
        whole = true + cls._WEIGHTS[0] * false + cls._WEIGHTS[1] * missed
        per_class = share(true, whole)
        if method is AveragingMethod.MICRO:
            overall = share(true.sum(axis=0), whole.sum(axis=0))
        else:
            weights = np.ones(len(targets)) if method is AveragingMethod.MACRO else targets
            overall = share((weights[:, None] * per_class).sum(axis=0), weights.sum())
        axes = scores.rules.thresholds.copy(), _class_ids(scores, present)
        counts = {"true_positives": true, "false_positives": false, "false_negatives": missed}
        return cls(scores.target, method, overall, per_class, *axes, None, None, None, **counts)  # type: ignore[arg-type, call-arg]

    def _title(self) -> str:
        return f"{self._NAME} ({self.metric_target.value}, {vars(self)['averaging_method'].value})"

    def _headlines(self) -> _Headlines:
        overall, per_class = (
            vars(self)[f"{self._NAME.lower()}_{s}"] for s in ("scores", "per_class")
        )
        return _at_thresholds(self._SYMBOL, overall, per_class, self.iou_thresholds)


@dataclass(eq=False)
class PrecisionResult(CountedResult):
    """Precision at T thresholds, for C classes.

    Attributes:
        precision_scores: `(T,)`, averaged over the classes by `averaging_method`.
        precision_per_class: `(C, T)`.
        true_positives: `(C, T)` counts; likewise `false_positives` and `false_negatives`.
        metric_target: What was measured.
        iou_thresholds: `(T,)`.
        matched_classes: The `(C,)` class ids.
        small_objects: The same result for small objects; likewise `medium_objects` and
            `large_objects`.
    """

    metric_target: MetricTarget
    averaging_method: AveragingMethod
    precision_scores: Floats
    precision_per_class: Floats
    iou_thresholds: Array
    matched_classes: Array
    small_objects: PrecisionResult | None
    medium_objects: PrecisionResult | None
    large_objects: PrecisionResult | None

    _NAME, _SYMBOL, _WEIGHTS = "Precision", "P", (1, 0)

    @property
    def precision_at_50(self) -> float:
        """The score at IoU 0.5."""
        return _mean_at(self.precision_scores, self.iou_thresholds, [0.5])

    @property
    def precision_at_75(self) -> float:
        """The score at IoU 0.75."""
        return _mean_at(self.precision_scores, self.iou_thresholds, [0.75])


@dataclass(eq=False)
class RecallResult(CountedResult):
    """Recall at T thresholds, for C classes.

    Attributes:
        recall_scores: `(T,)`, averaged over the classes by `averaging_method`.
        recall_per_class: `(C, T)`.
        true_positives: `(C, T)` counts; likewise `false_positives` and `false_negatives`.
        metric_target: What was measured.
        iou_thresholds: `(T,)`.
        matched_classes: The `(C,)` class ids.
        small_objects: The same result for small objects; likewise `medium_objects` and
            `large_objects`.
    """

    metric_target: MetricTarget
    averaging_method: AveragingMethod
    recall_scores: Floats
    recall_per_class: Floats
    iou_thresholds: Array
    matched_classes: Array
    small_objects: RecallResult | None
    medium_objects: RecallResult | None
    large_objects: RecallResult | None

    _NAME, _SYMBOL, _WEIGHTS = "Recall", "R", (0, 1)

    @property
    def recall_at_50(self) -> float:
        """The score at IoU 0.5."""
        return _mean_at(self.recall_scores, self.iou_thresholds, [0.5])

    @property
    def recall_at_75(self) -> float:
        """The score at IoU 0.75."""
        return _mean_at(self.recall_scores, self.iou_thresholds, [0.75])


@dataclass(eq=False)
class F1ScoreResult(CountedResult):
    """F1 at T thresholds, for C classes.

    Attributes:
        f1_scores: `(T,)`, averaged over the classes by `averaging_method`.
        f1_per_class: `(C, T)`.
        true_positives: `(C, T)` counts; likewise `false_positives` and `false_negatives`.
        metric_target: What was measured.
        iou_thresholds: `(T,)`.
        matched_classes: The `(C,)` class ids.
        small_objects: The same result for small objects; likewise `medium_objects` and
            `large_objects`.
    """

    metric_target: MetricTarget
    averaging_method: AveragingMethod
    f1_scores: Floats
    f1_per_class: Floats
    iou_thresholds: Array
    matched_classes: Array
    small_objects: F1ScoreResult | None
    medium_objects: F1ScoreResult | None
    large_objects: F1ScoreResult | None

    _NAME, _SYMBOL, _WEIGHTS = "F1", "F1", (0.5, 0.5)

    @property
    def f1_50(self) -> float:
        """The score at IoU 0.5."""
        return _mean_at(self.f1_scores, self.iou_thresholds, [0.5])

    @property
    def f1_75(self) -> float:
        """The score at IoU 0.75."""
        return _mean_at(self.f1_scores, self.iou_thresholds, [0.75])


@dataclass(eq=False)
class MeanAverageRecallResult(Result):
    """Recall at three caps and T thresholds, for C classes.

    Attributes:
        recall_scores: `(3,)`, averaged over classes and thresholds; -1 without targets.
        recall_per_class: `(3, C, T)`.
        max_detections: The three caps.
        metric_target: What was measured.
        iou_thresholds: `(T,)`.
        matched_classes: The `(C,)` class ids.
        small_objects: The same result for small objects; likewise `medium_objects` and
            `large_objects`.
    """

    metric_target: MetricTarget
    recall_scores: Floats
    recall_per_class: Floats
    max_detections: Array
    iou_thresholds: Array
    matched_classes: Array
    small_objects: MeanAverageRecallResult | None
    medium_objects: MeanAverageRecallResult | None
    large_objects: MeanAverageRecallResult | None

    @classmethod
    def _of(cls, scores: Scores, size: int) -> MeanAverageRecallResult:
        present = scores.targets[size] > 0
        per_class = scores.hits(size)[:, present] / scores.targets[size, present, None]
        overall = per_class.mean(axis=(1, 2)) if present.any() else np.full(3, -1.0)
        caps, thresholds = np.array(scores.rules.caps), scores.rules.thresholds.copy()
        ids = _class_ids(scores, present)
        return cls(scores.target, overall, per_class, caps, thresholds, ids, None, None, None)

    @property
    def mAR_at_1(self) -> float:
        """The score with 1 prediction for each image and class."""
        return self._at_cap(1)

    @property
    def mAR_at_10(self) -> float:
        """The score with 10."""
        return self._at_cap(10)

    @property
    def mAR_at_100(self) -> float:
        """The score with 100."""
        return self._at_cap(100)

    def _at_cap(self, cap: int) -> float:
        caps = self.max_detections.tolist()
        if cap not in caps:
            raise NotComputedError(
                f"This needs a cap of {cap}, but `max_detection_thresholds` is {caps}. "
                "Read `recall_scores`, which has one score for each."
            )
        return float(self.recall_scores[caps.index(cap)])

    def _title(self) -> str:
        return f"Mean average recall ({self.metric_target.value})"

    def _headlines(self) -> _Headlines:
        return {
            f"mAR @ {cap or 'all'}": (self.recall_scores[k], self.recall_per_class[k].mean(axis=1))
            for k, cap in enumerate(self.max_detections)
        }


@dataclass(eq=False)
class MeanAveragePrecisionResult(Result):
    """Average precision at T thresholds, for C classes; -1 where there is no target.

    Attributes:
        mAP_scores: `(T,)`, averaged over the classes.
        ap_per_class: `(C, T)`.
        precision_curves: `(C, T, 101)`: the best precision at each of `recall_levels` or more.
        is_class_agnostic: Whether all rows counted as one class.
        max_detection_thresholds: The three caps, of which the last was used. None is no cap.
        metric_target: What was measured.
        iou_thresholds: `(T,)`.
        matched_classes: The `(C,)` class ids.
        small_objects: The same result for small objects; likewise `medium_objects` and
            `large_objects`.
    """

    metric_target: MetricTarget
    is_class_agnostic: bool
    mAP_scores: Floats
    ap_per_class: Floats
    iou_thresholds: Array
    matched_classes: Array
    small_objects: MeanAveragePrecisionResult | None = None
    medium_objects: MeanAveragePrecisionResult | None = None
    large_objects: MeanAveragePrecisionResult | None = None
    max_detection_thresholds: Caps = COCO_CAPS
    precision_curves: Floats = field(kw_only=True, default_factory=lambda: np.zeros((0, 0, 101)))
    recall_levels: Floats = field(kw_only=True, default_factory=RECALL_LEVELS.copy)

    @classmethod
    def _of(cls, scores: Scores, size: int, is_agnostic: bool) -> MeanAveragePrecisionResult:
        (ap, curves), thresholds = scores.precision(size), scores.rules.thresholds.copy()
        return cls(
            scores.target,
            is_agnostic,
            _over_classes(ap),
            ap,
            thresholds,
            _class_ids(scores, scores.has_curves),
            max_detection_thresholds=_three_caps(scores),
            precision_curves=curves,
        )

    @property
    def map50_95(self) -> float:
        """The mean score over IoU 0.5, 0.55, ... 0.95."""
        return _mean_at(self.mAP_scores, self.iou_thresholds, COCO_THRESHOLDS)

    @property
    def map50(self) -> float:
        """The score at IoU 0.5."""
        return _mean_at(self.mAP_scores, self.iou_thresholds, [0.5])

    @property
    def map75(self) -> float:
        """The score at IoU 0.75."""
        return _mean_at(self.mAP_scores, self.iou_thresholds, [0.75])

    def _title(self) -> str:
        cap = _cap_in_words(self.max_detection_thresholds)
        return f"Mean average precision ({self.metric_target.value}, {cap})"

    def _headlines(self) -> _Headlines:
        return _map_headlines(self.mAP_scores, self.ap_per_class, self.iou_thresholds)


# Pickles have these without the underscore.
_PRIVATE_FIELDS = ("_ap", "_hits", "_targets", "_normalised", "_keys", "_columns", "_is_strict")


@dataclass(eq=False, repr=False, kw_only=True)
class EvaluationReport(Comparable):
    """The scores of a label set. It keeps no shapes, and it pickles.

    A figure is -1, and prints as a dash, where no target counts.

    Attributes:
        protocol: `"coco"`, `"voc07"` or `"voc12"`.
        metric_target: What was measured.
        iou_thresholds: The `(T,)` that were scored.
        max_detection_thresholds: COCO's three caps, of which the last is None where it was lifted;
            or None for another protocol.
        classes: The name of each class that has targets that count, by rising id. A name that
            several share gains the id, as in `"crane (7)"`.
        precision_curves: `(C, T, 101)`: the best precision at a recall of 0, 0.01, ... 1 or more.

    Examples:
        >>> from geomkit import Detections
        >>> from geomkit.metrics import evaluate
        >>> boxes = [[0, 0, 9, 9], [20, 0, 29, 9]]
        >>> predicted = Detections.from_arrays(boxes, confidence=[0.9, 0.4], class_id=[3, 3])
        >>> report = evaluate([predicted], [predicted[0]])
        >>> report.ap_per_class, report.best_threshold()
        ({'3': 1.0}, (0.9, 1.0))
    """

    protocol: str
    metric_target: MetricTarget
    iou_thresholds: Floats
    max_detection_thresholds: Caps | None
    classes: dict[int, str]
    precision_curves: Floats
    _ap: Floats  # (S, C, T)
    _hits: Ints  # (S, K, C, T)
    _targets: Ints  # (S, C)
    _normalised: bool
    _keys: list[Any]
    _columns: dict[str, Array]  # of the `Overlaps`, with the pairs across classes
    _is_strict = False  # up to 0.3.0, VOC's protocols took a pair only above the threshold

    @classmethod
    def _of(
        cls, scores: Scores, protocol: str, keys: list[Any], names: dict[int, str]
    ) -> EvaluationReport:
        counts = scores.targets[0] > 0
        sizes = range(1 if scores.normalised else len(scores.targets))
        ap, curves = zip(*map(scores.precision, sizes), strict=True)
        columns = scores.overlaps.columns()
        del columns["prediction shape_area"]
        return cls(
            protocol=protocol,
            metric_target=scores.target,
            iou_thresholds=scores.rules.thresholds.copy(),
            max_detection_thresholds=_three_caps(scores) if protocol == "coco" else None,
            classes=_distinct(_class_ids(scores, counts), names),
            precision_curves=curves[0][counts[scores.has_curves]],
            _ap=np.array(ap)[:, counts[scores.has_curves]],
            _hits=np.array([scores.hits(size)[:, counts] for size in sizes]),
            _targets=scores.targets[: len(sizes), counts],
            _normalised=scores.normalised,
            _keys=keys,
            _columns=columns,
        )

    @property
    def mAP(self) -> float:
        """The protocol's headline figure: AP, averaged over classes and IoU thresholds."""
        return self._mean(self._ap[0], 0)

    @property
    def map50(self) -> float:
        """AP at IoU 0.5, averaged over classes. It raises `NotComputedError` if not scored."""
        return _mean_at(_over_classes(self._ap[0]), self.iou_thresholds, [0.5])

    @property
    def map75(self) -> float:
        """Likewise at IoU 0.75."""
        return _mean_at(_over_classes(self._ap[0]), self.iou_thresholds, [0.75])

    @property
    def map50_95(self) -> float:
        """Likewise, and averaged over IoU 0.5, 0.55, ... 0.95."""
        return _mean_at(_over_classes(self._ap[0]), self.iou_thresholds, COCO_THRESHOLDS)

    @property
    def ap_per_class(self) -> dict[str, float]:
        """The headline figure for each name in `classes`."""
        return dict(zip(self.classes.values(), self._ap[0].mean(axis=1).tolist(), strict=True))

    @property
    def stats(self) -> Floats:
        """COCO's twelve figures, in the order of pycocotools.

        They are AP, AP50, AP75, AP by size, AR at the three caps, and AR by size.

        Raises:
            NotComputedError: For another protocol.
        """
        if self.max_detection_thresholds is None:
            raise NotComputedError(
                f"`stats` are COCO's figures, but the protocol is {self.protocol!r}. "
                "Read `mAP` and `ap_per_class`."
            )
        stats = np.full(12, -1.0)
        for size, ap in enumerate(self._ap):
            recall = share(self._hits[size], self._targets[size, :, None])
            by_cap = [self._mean(values, size) for values in recall]
            if size:
                stats[[2 + size, 8 + size]] = self._mean(ap, size), by_cap[-1]
            else:
                at_50, at_75 = (getattr(self, name, -1.0) for name in ("map50", "map75"))
                stats[:3], stats[6:9] = (self.mAP, at_50, at_75), (*by_cap[:2], by_cap[-1])
        return stats

    def verdicts(self, iou_threshold: float = 0.5) -> dict[str, Array]:
        """Return a row for each prediction and each missed target, as columns for a DataFrame.

        Args:
            iou_threshold: From 0.1, or the lowest of `iou_thresholds`, to 1.

        Returns:
            `image` is the key. `prediction` and `target` are rows within that image, or -1. `iou`
            is their overlap, or 0. `class_id` and `score` are the prediction's; a missed target
            has its own class, and NaN. `verdict` is the first of these that applies:

            - `"hit"`: it matched a target that counts.
            - `"ignored"`: it matched a crowd or an ignored target, or lies past the cap.
            - `"duplicate"`: it reaches the threshold with a target of its class that was taken.
            - `"wrong class"`: it reaches the threshold with a target of another class.
            - `"loose"`: it has an IoU from 0.1 with a target; one of its class, if there is one.
            - `"background"`: any other prediction.
            - `"missed"`: a target that counts, and has no hit.

        Raises:
            ValueError: For a threshold out of range.
        """
        # A report of 0.3.0 stores the numbers of its rows if it left some out.
        rows = (
            self._columns.get(f"{side}_rows", count_within_runs(self._columns[f"{side} image"]))
            for side in ("prediction", "target")
        )
        return self._judged(iou_threshold).columns(self._keys, *rows)

    def best_threshold(self, iou_threshold: float = 0.5) -> tuple[float, float]:
        """Return the lowest score to keep for the best F1 over all classes together, and that F1.

        Keep the predictions with `confidence >= score`. If none counts, both numbers are 0.

        Raises:
            ValueError: As `verdicts` does.
        """
        return self._judged(iou_threshold).best_threshold()

    def error_costs(self, iou_threshold: float = 0.5) -> dict[str, float]:
        """Return the mAP at one IoU that mending each kind of error alone would gain.

        The keys are these `verdicts`. Nothing is measured again, and the costs need not add up.

        - `"wrong class"`, `"loose"`: of those that point at a missed target, the best becomes its
          hit, in its class. The others go.
        - `"duplicate"`, `"background"`: they go.
        - `"missed"`: the missed targets that no wrong-class or loose prediction points at no
          longer count. If that leaves no target at all, the cost is 0.

        Raises:
            ValueError: As `verdicts` does.

        Examples:
            >>> from geomkit import Detections
            >>> from geomkit.metrics import evaluate
            >>> boxes = [[20, 0, 29, 9], [0, 0, 9, 9]]
            >>> predicted = Detections.from_arrays(boxes, confidence=[0.9, 0.4], class_id=[0, 0])
            >>> evaluate([predicted], [predicted[1]]).error_costs()
            {'wrong class': 0.0, 'loose': 0.0, 'duplicate': 0.0, 'background': 0.5, 'missed': 0.0}
        """
        return self._judged(iou_threshold).error_costs()

    def to_dict(self, *, error_costs: bool = False) -> dict[str, float]:
        """Return the figures as plain floats under flat names, for JSON and for loggers.

        They are `"mAP"`; `"map50"`, `"map75"` and `"map50_95"` where those were scored; COCO's
        `"mar_1"`, `"mar_10"` and `"mar_100"` (by its caps, and `"mar_all"` for none), or else
        `"recall"`; `"map_small"`, `"mar_small"` and so on where there are sizes; and `"ap/ship"`
        for each class.

        Args:
            error_costs: Whether to add `"cost/loose"` and so on, at IoU 0.5.
        """
        figures = {"mAP": self.mAP}
        figures |= {n: getattr(self, n) for n in ("map50", "map75", "map50_95") if hasattr(self, n)}
        names = [f"mar_{cap or 'all'}" for cap in self._caps()] or ["recall"]
        figures |= dict(zip(names, self._totals(0)[-len(names) :], strict=True))
        for size, name in enumerate(_SIZES[1 : len(self._ap)], 1):
            _, ap, *_, recall = self._totals(size)
            figures |= {f"map_{name}": ap, f"mar_{name}": recall}
        figures |= {f"ap/{name}": ap for name, ap in self.ap_per_class.items()}
        if _checks.flag(error_costs, "error_costs"):
            figures |= {f"cost/{kind}": cost for kind, cost in self.error_costs().items()}
        return figures

    def to_pandas(self) -> pandas.DataFrame:
        """Return the counts and figures of each class, indexed by its name.

        Raises:
            ImportError: Without pandas.
        """
        pandas = _checks.optional("pandas", "A table")
        index = pandas.Index([plain(name) for name in self.classes.values()], name="class")
        ids = np.array(list(self.classes), np.int64)
        return pandas.DataFrame({"class_id": ids} | self._by_class(0), index=index)

    def plot(
        self,
        *,
        iou_threshold: float | None = None,
        classes: Sequence[str] | None = None,
        error_costs: bool = False,
        show: bool = True,
    ) -> Figure:
        """Return a chart of the precision-recall curves and their mean, and `show` it.

        Args:
            iou_threshold: One of `iou_thresholds`. The default is the first.
            classes: The names of the curves to colour; the rest are grey. The default is the 20
                with the most targets.
            error_costs: Whether to draw those beside the curves, as bars, at the same IoU.
            show: Whether to call `pyplot.show`.

        Raises:
            ValueError: For a threshold or a class that was not scored.
            ImportError: Without matplotlib.
        """
        show = _checks.flag(show, "show")
        iou = self.iou_thresholds[0] if iou_threshold is None else iou_threshold
        (step,) = _scored_places(self.iou_thresholds, [_checks.number(iou, "iou_threshold")])
        named = self._named(classes)
        curves, ap = self.precision_curves[:, step], self._ap[0, :, step]
        measured = f"{self.protocol}, {self.metric_target.value}"
        title = f"Precision and recall at IoU {self.iou_thresholds[step]:g} ({measured})"
        has_costs = _checks.flag(error_costs, "error_costs")
        costs = self.error_costs(self.iou_thresholds[step]) if has_costs else None
        return curve_chart(title, curves, ap, list(self.classes.values()), named, costs, show)

    def __getstate__(self) -> dict[str, Any]:
        public = {name: name[1:] for name in _PRIVATE_FIELDS}
        return state.write(2, attributes={public.get(k, k): v for k, v in vars(self).items()})

    def __setstate__(self, stored: dict[str, Any]) -> None:
        with state.reading(with_version(stored), self, latest=2) as (version, values):
            private = {name[1:]: name for name in _PRIVATE_FIELDS if version}
            vars(self).update({private.get(k, k): v for k, v in values["attributes"].items()})
            self._check()
            if version < 2 and self.protocol != "coco":
                self._is_strict = True

    def _check(self) -> None:
        """Refuse a damaged state."""
        rules, caps = PROTOCOLS[self.protocol], self.max_detection_thresholds
        state.require(caps == (_checks.caps(caps) if rules.sizes else None), "caps")
        state.require(isinstance(self.metric_target, MetricTarget), "metric_target")
        state.require(checked_classes(self.classes) == self.classes, "classes")
        sizes = 1 if self._normalised else 1 + len(rules.sizes)
        cells = len(self.classes), len(_checks.thresholds(self.iou_thresholds))
        for name, values, shape in (
            ("iou_thresholds", self.iou_thresholds, cells[1:]),
            ("precision_curves", self.precision_curves, (*cells, len(RECALL_LEVELS))),
            ("ap", self._ap, (sizes, *cells)),
            ("hits", self._hits, (sizes, len(self._caps()) or 1, *cells)),
            ("targets", self._targets, (sizes, cells[0])),
        ):
            state.require(values.shape == shape and np.isfinite(values).all(), name)
        Overlaps.from_columns(len(self._keys), self._columns).checked()

    def __repr__(self) -> str:
        return f"<EvaluationReport: {self._summary()}, mAP {self.mAP:.4f}>"

    def __str__(self) -> str:
        by_class = self._by_class(0)
        rows = [(name, self._totals(size)) for size, name in enumerate(_SIZES[: len(self._ap)])]
        cells = zip(*(column.tolist() for column in by_class.values()), strict=True)
        classes = list(zip(self.classes.values(), cells, strict=True))
        lines = text_table(list(by_class), [*rows, *classes[:MOST_CLASSES_PRINTED]])
        if classes:
            lines.insert(1 + len(rows), "")
        if (hidden := len(classes) - MOST_CLASSES_PRINTED) > 0:
            lines.append(
                f"and {hidden:,} more classes, which {either('`to_pandas()`', '--json')} lists"
            )
        if len(self._caps()) > len(COCO_CAPS):
            name_it = either('`protocol="coco"`', "--protocol coco")
            lines.append(
                f"No cap: an image has over 100 targets of one class. {name_it} keeps 100."
            )
        if self._normalised:
            lines.append("Figures by object size are unavailable: the coordinates are normalised.")
        return "\n".join([f"Average precision ({self._summary()})", *lines])

    def _title(self) -> str:
        cap = _cap_in_words(self.max_detection_thresholds)
        return f"Mean average precision ({self.protocol}, {self.metric_target.value}, {cap})"

    def _by_size(self) -> dict[str, _Headlines]:
        each = [_map_headlines(_over_classes(ap), ap, self.iou_thresholds) for ap in self._ap]
        return dict(zip(_SIZES, each, strict=False))

    def _caps(self) -> tuple[int | None, ...]:
        """Return the caps of `_hits`. Where COCO's last was lifted unasked, it is counted too."""
        is_lifted = self._hits.shape[1] > len(COCO_CAPS)
        return (*COCO_CAPS, None) if is_lifted else self.max_detection_thresholds or ()

    def _summary(self) -> str:
        low, high = self.iou_thresholds.min(), self.iou_thresholds.max()
        iou = f"IoU {low:g}" if low == high else f"IoU {low:g} to {high:g}"
        images = f"{len(self._keys):,} image{'s' * (len(self._keys) != 1)}"
        return f"{self.protocol}, {self.metric_target.value}, {iou}, {images}"

    def _by_class(self, size: int) -> dict[str, Array]:
        """Return the columns of the tables, for one size of object."""
        ap, targets = self._ap[size], self._targets[size]
        columns: dict[str, Array] = {"targets": targets, "AP": ap.mean(axis=1)}
        for iou in (0.5, 0.75):
            if len(self.iou_thresholds) > 1 and (
                steps := _threshold_places(self.iou_thresholds, [iou])
            ):
                columns[f"AP{100 * iou:g}"] = ap[:, steps[0]]
        heads = [f"AR@{cap or 'all'}" for cap in self._caps()] or ["recall"]
        recall = share(self._hits[size], targets[:, None]).mean(axis=2)
        return columns | dict(zip(heads, recall, strict=True))

    def _totals(self, size: int) -> list[float]:
        targets, *scores = self._by_class(size).values()
        return [int(targets.sum()), *(self._mean(column, size) for column in scores)]

    def _mean(self, by_class: Floats, size: int) -> float:
        values = by_class[self._targets[size] > 0]
        return float(values.mean()) if values.size else -1.0

    def _named(self, classes: Sequence[str] | None) -> list[int]:
        if classes is None:
            return sorted((-self._targets[0]).argsort(kind="stable")[:_MOST_CURVES_NAMED].tolist())
        places = {name: place for place, name in enumerate(self.classes.values())}
        names = _checks.sequence(classes, "classes", "names")
        if unknown := [name for name in names if name not in places]:
            raise ValueError(f"`classes` has {unknown[0]!r}. Pass names from `ap_per_class`.")
        return [places[name] for name in names]

    @ignoring_underflow
    def _judged(self, iou_threshold: float) -> Verdicts:
        floor = min(LOOSE_FROM, *self.iou_thresholds.tolist())
        threshold = _checks.number(iou_threshold, "iou_threshold", floor, 1)
        overlaps = Overlaps.from_columns(len(self._keys), self._columns)
        rules = PROTOCOLS[self.protocol]._replace(caps=self._caps() or (None,))
        return Verdicts(overlaps, rules, nextafter(threshold, 2) if self._is_strict else threshold)


def _distinct(ids: Ints, names: dict[int, str]) -> dict[int, str]:
    """Return the names of these classes. One that several share gains the id."""
    shown = {label: names.get(label, str(label)) for label in ids.tolist()}
    while len(uses := Counter(shown.values())) < len(shown):
        shown |= {label: f"{name} ({label})" for label, name in shown.items() if uses[name] > 1}
    return shown


def compared(
    results: object, names: object, sizes: object, *, same_title: bool = False
) -> tuple[list[dict[str, float]], list[Any] | None, str]:
    """Check what is to be aggregated. Return each result's figures, the names and the title."""
    checked = _checks.sequence(results, "metric_results", "results of `compute`")
    if not checked:
        raise ValueError("`metric_results` is empty. Pass at least one result of `compute`.")
    rows, labels = [], None if names is None else _checks.sequence(names, "model_names", "names")
    for place, result in enumerate(checked):
        if not isinstance(result, Comparable) or type(result) is not type(checked[0]):
            raise TypeError(
                f"`metric_results[{place}]` is of type {type(result).__name__}. "
                "Pass results that one kind of geomkit's metrics computed, or only reports."
            )
        rows.append(result._row(sizes=_checks.flag(sizes, "include_object_sizes")))
        ours, first = result._title(), checked[0]._title()
        if not same_title or ours == first:
            ours, first = str(list(rows[-1])), str(list(rows[0]))
        if ours != first:
            raise ValueError(
                f"`metric_results[{place}]` has {ours}, but the first has {first}. Compute them "
                "all with the same settings."
            )
    if labels is not None:
        _checks.same_length(len(labels), "model_names", len(checked), "metric_results")
    return rows, labels, checked[0]._title()
