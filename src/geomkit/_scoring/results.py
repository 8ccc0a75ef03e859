"""What the five metrics return, for C classes and T IoU thresholds, and how results compare."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from geomkit import _checks
from geomkit._arrays import Array, Floats, Ints
from geomkit._checks import state
from geomkit._detections.equality import equal
from geomkit._scoring.accumulate import RECALL_LEVELS
from geomkit._scoring.display import MOST_CLASSES_PRINTED, bar_chart, optional, text_table
from geomkit._scoring.protocols import COCO_THRESHOLDS, Caps
from geomkit.options import AveragingMethod, MetricTarget, parse_option

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

_SIZES = ("small", "medium", "large")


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
    def _by_size(self) -> dict[str, dict[str, float]]:
        """Return the headline figures of "all" objects, and then of each size."""

    def _row(self, *, sizes: bool) -> dict[str, float]:
        return {
            name if size == "all" else f"{size}_objects_{name}": value
            for size, values in self._by_size().items()
            for name, value in values.items()
            if sizes or size == "all"
        }


class Result(Comparable):
    """The ways to look at a metric's result. A score of -1, for no targets, shows as a dash."""

    metric_target: MetricTarget
    iou_thresholds: Array
    matched_classes: Array

    @abstractmethod
    def _headlines(self) -> dict[str, tuple[float, Array]]:
        """Return, for each headline figure, its overall value and its value for each class."""

    def _by_size(self) -> dict[str, dict[str, float]]:
        results = {"all": self} | {size: getattr(self, f"{size}_objects") for size in _SIZES}
        return {
            size: {name: overall for name, (overall, _) in result._headlines().items()}
            for size, result in results.items()
            if result is not None
        }

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and equal(vars(self), vars(other))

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
        rows = {size: list(values.values()) for size, values in self._by_size().items()}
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
        return optional("pandas").DataFrame([self._row(sizes=True)])

    def plot(self, *, show: bool = True) -> Figure:
        """Return a bar chart of the headline figures by size, and `show` it.

        Raises:
            ImportError: Without matplotlib.
        """
        by_size = self._by_size()
        series = [(name, [row[name] for row in by_size.values()]) for name in by_size["all"]]
        return bar_chart(self._title(), "object size", list(by_size), series, show)


def threshold_places(thresholds: Array, wanted: Array | list[float]) -> list[int] | None:
    """Return where each of `wanted` is among `thresholds`, or None if one is not."""
    close = np.abs(np.subtract.outer(wanted, thresholds)) < 1e-6
    return close.argmax(axis=1).tolist() if close.any(axis=1).all() else None


def mean_at(scores: Floats, thresholds: Array, wanted: Array | list[float]) -> float:
    """Return the mean score at the `wanted` thresholds, or raise `NotComputedError`."""
    places = threshold_places(thresholds, wanted)
    if places is None:
        missing, computed = ([round(float(t), 6) for t in ts] for ts in (wanted, thresholds))
        raise NotComputedError(
            f"This needs IoU {missing}, but only {computed} were computed. "
            "Add what is missing to `iou_thresholds`."
        )
    return float(scores[places].mean())


def _at_thresholds(
    prefix: str, scores: Floats, per_class: Floats, thresholds: Array
) -> dict[str, tuple[float, Array]]:
    """Return a headline for each threshold. A full set of COCO's is shown by 0.5 and 0.75."""
    shown = thresholds.tolist()
    if threshold_places(thresholds, COCO_THRESHOLDS) is not None:
        shown = [0.5, 0.75, *(t for t in shown if threshold_places(COCO_THRESHOLDS, [t]) is None)]
    percent = {k: 100 * float(thresholds[k]) for k in threshold_places(thresholds, shown) or []}
    digits = 4 if len({f"{value:.4g}" for value in percent.values()}) == len(percent) else 6
    return {f"{prefix}@{v:.{digits}g}": (scores[k], per_class[:, k]) for k, v in percent.items()}


def cap_in_words(caps: Caps | None) -> str:
    """Return the last cap, for a title."""
    return f"at most {caps[-1]} for each image and class" if caps and caps[-1] else "no cap"


def map_headlines(scores: Floats, ap: Floats, thresholds: Array) -> dict[str, tuple[float, Array]]:
    """Return the headlines of mAP, given it for each threshold and AP for each class too."""
    single = _at_thresholds("mAP", scores, ap, thresholds)
    places = threshold_places(thresholds, COCO_THRESHOLDS)
    if places is None:
        return single
    return {"mAP@50:95": (float(scores[places].mean()), ap[:, places].mean(axis=1))} | single


def _no_counts() -> Ints:
    return np.zeros((0, 0), np.int64)


def _no_curves() -> Floats:
    return np.zeros((0, 0, len(RECALL_LEVELS)))


@dataclass(eq=False, kw_only=True)
class _CountedResult(Result):
    """Adds the `(C, T)` int64 counts behind precision, recall and F1."""

    true_positives: Ints = field(default_factory=_no_counts)
    false_positives: Ints = field(default_factory=_no_counts)
    false_negatives: Ints = field(default_factory=_no_counts)


@dataclass(eq=False)
class PrecisionResult(_CountedResult):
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

    @property
    def precision_at_50(self) -> float:
        """The score at IoU 0.5."""
        return mean_at(self.precision_scores, self.iou_thresholds, [0.5])

    @property
    def precision_at_75(self) -> float:
        """The score at IoU 0.75."""
        return mean_at(self.precision_scores, self.iou_thresholds, [0.75])

    def _title(self) -> str:
        return f"Precision ({self.metric_target.value}, {self.averaging_method.value})"

    def _headlines(self) -> dict[str, tuple[float, Array]]:
        return _at_thresholds(
            "P", self.precision_scores, self.precision_per_class, self.iou_thresholds
        )


@dataclass(eq=False)
class RecallResult(_CountedResult):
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

    @property
    def recall_at_50(self) -> float:
        """The score at IoU 0.5."""
        return mean_at(self.recall_scores, self.iou_thresholds, [0.5])

    @property
    def recall_at_75(self) -> float:
        """The score at IoU 0.75."""
        return mean_at(self.recall_scores, self.iou_thresholds, [0.75])

    def _title(self) -> str:
        return f"Recall ({self.metric_target.value}, {self.averaging_method.value})"

    def _headlines(self) -> dict[str, tuple[float, Array]]:
        return _at_thresholds("R", self.recall_scores, self.recall_per_class, self.iou_thresholds)


@dataclass(eq=False)
class F1ScoreResult(_CountedResult):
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

    @property
    def f1_50(self) -> float:
        """The score at IoU 0.5."""
        return mean_at(self.f1_scores, self.iou_thresholds, [0.5])

    @property
    def f1_75(self) -> float:
        """The score at IoU 0.75."""
        return mean_at(self.f1_scores, self.iou_thresholds, [0.75])

    def _title(self) -> str:
        return f"F1 ({self.metric_target.value}, {self.averaging_method.value})"

    def _headlines(self) -> dict[str, tuple[float, Array]]:
        return _at_thresholds("F1", self.f1_scores, self.f1_per_class, self.iou_thresholds)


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

    def _headlines(self) -> dict[str, tuple[float, Array]]:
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
        max_detection_thresholds: The three caps, of which the last was used.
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
    max_detection_thresholds: Caps = (1, 10, 100)
    precision_curves: Floats = field(kw_only=True, default_factory=_no_curves)
    recall_levels: Floats = field(kw_only=True, default_factory=RECALL_LEVELS.copy)

    @property
    def map50_95(self) -> float:
        """The mean score over IoU 0.5, 0.55, ... 0.95."""
        return mean_at(self.mAP_scores, self.iou_thresholds, COCO_THRESHOLDS)

    @property
    def map50(self) -> float:
        """The score at IoU 0.5."""
        return mean_at(self.mAP_scores, self.iou_thresholds, [0.5])

    @property
    def map75(self) -> float:
        """The score at IoU 0.75."""
        return mean_at(self.mAP_scores, self.iou_thresholds, [0.75])

    def _title(self) -> str:
        cap = cap_in_words(self.max_detection_thresholds)
        return f"Mean average precision ({self.metric_target.value}, {cap})"

    def _headlines(self) -> dict[str, tuple[float, Array]]:
        return map_headlines(self.mAP_scores, self.ap_per_class, self.iou_thresholds)


def compare_in_table(results: object, names: object, sizes: object) -> pandas.DataFrame:
    """Check the arguments of `aggregate_metric_results`, and return its table."""
    checked, index = _checked(results, names)
    return optional("pandas").DataFrame(_rows(checked, sizes), index=index)


def compare_in_chart(results: object, names: object, sizes: object, show: object) -> Figure:
    """Check the arguments of `plot_aggregate_metric_results`, and return its chart."""
    checked, labels = _checked(results, names)
    _all_equal([result._title() for result in checked])
    rows = _rows(checked, sizes)
    labels = labels or [f"Model {place + 1}" for place in range(len(rows))]
    series = [(str(label), [*row.values()]) for label, row in zip(labels, rows, strict=True)]
    ticks = [name.replace("_objects_", "\n") for name in rows[0]]
    return bar_chart(checked[0]._title(), "", ticks, series, show)


def _checked(results: object, names: object) -> tuple[list[Comparable], list[Any] | None]:
    checked = _checks.sequence(results, "metric_results", "results of `compute`")
    if not checked:
        raise ValueError("`metric_results` is empty. Pass at least one result of `compute`.")
    for place, result in enumerate(checked):
        if not isinstance(result, Comparable) or type(result) is not type(checked[0]):
            raise TypeError(
                f"`metric_results[{place}]` is of type {type(result).__name__}. "
                "Pass results that one kind of geomkit's metrics computed, or only reports."
            )
    if names is None:
        return checked, None
    labels = _checks.sequence(names, "model_names", "names")
    _checks.same_length(len(labels), "model_names", len(checked), "metric_results")
    return checked, labels


def _rows(checked: list[Comparable], sizes: object) -> list[dict[str, float]]:
    rows = [result._row(sizes=_checks.flag(sizes, "include_object_sizes")) for result in checked]
    _all_equal([list(row) for row in rows])
    return rows


def _all_equal(descriptions: Sequence[object]) -> None:
    for place, description in enumerate(descriptions):
        if description != descriptions[0]:
            raise ValueError(
                f"`metric_results[{place}]` has {description!r}, but the first has "
                f"{descriptions[0]!r}. Compute them all with the same settings."
            )
