"""What `evaluate` returns, and how a protocol fills it: S sizes, K caps, C classes, T IoUs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from geomkit import _checks
from geomkit._arrays import Array, Floats, Ints
from geomkit._checks import state
from geomkit._detections.equality import equal
from geomkit._formats.linking import checked_classes
from geomkit._scoring.accumulate import RECALL_LEVELS, Ranking, count_hits, count_targets, share
from geomkit._scoring.display import MOST_CLASSES_PRINTED, curve_chart, optional, plain, text_table
from geomkit._scoring.match import Overlaps
from geomkit._scoring.protocols import COCO_THRESHOLDS, PROTOCOLS, Caps, Protocol
from geomkit._scoring.results import (
    Comparable,
    NotComputedError,
    cap_in_words,
    map_headlines,
    mean_at,
    threshold_places,
    with_version,
)
from geomkit._scoring.verdicts import LOOSE_FROM, Verdicts
from geomkit.options import MetricTarget

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

_SIZES = ("all", "small", "medium", "large")
_MOST_CURVES_NAMED = 20  # ten colours, solid and dashed
# Pickles have these without the underscore.
_PRIVATE_FIELDS = ("_ap", "_hits", "_targets", "_normalised", "_keys", "_columns")


@dataclass(eq=False, repr=False, kw_only=True)
class EvaluationReport(Comparable):
    """The scores of a label set. It keeps no shapes, and it pickles.

    A figure is -1, and prints as a dash, where no target counts.

    Attributes:
        protocol: As given to `evaluate`; likewise `metric_target`.
        iou_thresholds: The `(T,)` that were scored.
        max_detection_thresholds: COCO's three caps, or None for another protocol.
        classes: The name of each class that has targets that count, by rising id. A name that
            several share gains the id, as in `"crane (7)"`.
        precision_curves: `(C, T, 101)`: the best precision at a recall of 0, 0.01, ... 1 or more.

    Examples:
        >>> from geomkit import Detections
        >>> from geomkit.metrics import evaluate
        >>> boxes = [[0, 0, 9, 9], [20, 0, 29, 9]]
        >>> predicted = Detections.from_arrays(boxes, confidence=[0.9, 0.4], class_id=[3, 3])
        >>> report = evaluate([predicted], [predicted[0]], metric_target="boxes")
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

    @property
    def mAP(self) -> float:
        """The protocol's headline figure: AP, averaged over classes and IoU thresholds."""
        return self._mean(self._ap[0], 0)

    @property
    def map50(self) -> float:
        """AP at IoU 0.5, averaged over classes. It raises `NotComputedError` if not scored."""
        return mean_at(self._by_threshold(0), self.iou_thresholds, [0.5])

    @property
    def map75(self) -> float:
        """Likewise at IoU 0.75."""
        return mean_at(self._by_threshold(0), self.iou_thresholds, [0.75])

    @property
    def map50_95(self) -> float:
        """Likewise, and averaged over IoU 0.5, 0.55, ... 0.95."""
        return mean_at(self._by_threshold(0), self.iou_thresholds, COCO_THRESHOLDS)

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
                at_50, at_75 = (self._mean(ap[:, self._at(iou)], 0) for iou in (0.5, 0.75))
                stats[:3], stats[6:9] = (self.mAP, at_50, at_75), by_cap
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
        return self._judged(iou_threshold).columns(self._keys)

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
            >>> evaluate([predicted], [predicted[1]], metric_target="boxes").error_costs()
            {'wrong class': 0.0, 'loose': 0.0, 'duplicate': 0.0, 'background': 0.5, 'missed': 0.0}
        """
        return self._judged(iou_threshold).error_costs(self._rules())

    def to_dict(self, *, error_costs: bool = False) -> dict[str, float]:
        """Return the figures as plain floats under flat names, for JSON and for loggers.

        They are `"mAP"`; `"map50"`, `"map75"` and `"map50_95"` where those were scored; COCO's
        `"mar_1"`, `"mar_10"` and `"mar_100"` (by its caps; `"mar_all"` for none), or else
        `"recall"`; `"map_small"`, `"mar_small"` and so on where there are sizes; and `"ap/ship"`
        for each class.

        Args:
            error_costs: Whether to add `"cost/loose"` and so on, at IoU 0.5.
        """
        figures = {"mAP": self.mAP}
        figures |= {n: getattr(self, n) for n in ("map50", "map75", "map50_95") if hasattr(self, n)}
        caps = self.max_detection_thresholds
        names = ["recall"] if caps is None else [f"mar_{cap or 'all'}" for cap in caps]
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
        pandas = optional("pandas")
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
        step, named = self._step(iou_threshold), self._named(classes)
        curves, ap = self.precision_curves[:, step], self._ap[0, :, step]
        measured = f"{self.protocol}, {self.metric_target.value}"
        title = f"Precision and recall at IoU {self.iou_thresholds[step]:g} ({measured})"
        has_costs = _checks.flag(error_costs, "error_costs")
        costs = self.error_costs(self.iou_thresholds[step]) if has_costs else None
        return curve_chart(title, curves, ap, list(self.classes.values()), named, costs, show)

    def __getstate__(self) -> dict[str, Any]:
        public = {name: name[1:] for name in _PRIVATE_FIELDS}
        return state.write(1, attributes={public.get(k, k): v for k, v in vars(self).items()})

    def __setstate__(self, stored: dict[str, Any]) -> None:
        with state.reading(with_version(stored), self, latest=1) as (version, values):
            private = {name[1:]: name for name in _PRIVATE_FIELDS if version}
            vars(self).update({private.get(k, k): v for k, v in values["attributes"].items()})
            self._check()

    def _check(self) -> None:
        """Refuse a damaged state."""
        rules = PROTOCOLS[self.protocol].adjusted(
            self.iou_thresholds, self.max_detection_thresholds
        )
        state.require(rules.caps == self.max_detection_thresholds, "max_detection_thresholds")
        state.require(isinstance(self.metric_target, MetricTarget), "metric_target")
        state.require(checked_classes(self.classes) == self.classes, "classes")
        sizes, caps = 1 if self._normalised else len(rules.ranges), len(rules.caps or [None])
        cells = len(self.classes), len(rules.thresholds)
        for name, values, shape in (
            ("iou_thresholds", self.iou_thresholds, cells[1:]),
            ("precision_curves", self.precision_curves, (*cells, len(RECALL_LEVELS))),
            ("ap", self._ap, (sizes, *cells)),
            ("hits", self._hits, (sizes, caps, *cells)),
            ("targets", self._targets, (sizes, cells[0])),
        ):
            state.require(values.shape == shape and np.isfinite(values).all(), name)
        Overlaps.from_columns(len(self._keys), self._columns).check()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and equal(vars(self), vars(other))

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
            lines.append(f"and {hidden:,} more classes, which `to_pandas()` lists")
        if self._normalised:
            lines.append("Figures by object size are unavailable: the coordinates are normalised.")
        return "\n".join([f"Average precision ({self._summary()})", *lines])

    def _title(self) -> str:
        cap = cap_in_words(self.max_detection_thresholds)
        return f"Mean average precision ({self.protocol}, {self.metric_target.value}, {cap})"

    def _by_size(self) -> dict[str, dict[str, float]]:
        headlines = (
            map_headlines(self._by_threshold(size), ap, self.iou_thresholds)
            for size, ap in enumerate(self._ap)
        )
        return {
            size: {name: overall for name, (overall, _) in each.items()}
            for size, each in zip(_SIZES, headlines, strict=False)
        }

    def _by_threshold(self, size: int) -> Floats:
        return np.array([self._mean(ap, size) for ap in self._ap[size].T])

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
            if len(self.iou_thresholds) > 1 and (steps := self._at(iou)):
                columns[f"AP{100 * iou:g}"] = ap[:, steps[0]]
        caps = self.max_detection_thresholds
        heads = ["recall"] if caps is None else [f"AR@{cap or 'all'}" for cap in caps]
        recall = share(self._hits[size], targets[:, None]).mean(axis=2)
        return columns | dict(zip(heads, recall, strict=True))

    def _totals(self, size: int) -> list[float]:
        targets, *scores = self._by_class(size).values()
        return [int(targets.sum()), *(self._mean(column, size) for column in scores)]

    def _mean(self, by_class: Floats, size: int) -> float:
        values = by_class[self._targets[size] > 0]
        return float(values.mean()) if values.size else -1.0

    def _at(self, iou: float) -> list[int]:
        return threshold_places(self.iou_thresholds, [iou]) or []

    def _step(self, iou_threshold: float | None) -> int:
        if iou_threshold is None:
            return 0
        if not (steps := self._at(_checks.number(iou_threshold, "iou_threshold"))):
            raise NotComputedError(
                f"`iou_threshold` is {iou_threshold}. Pass one of those that were scored: "
                f"{self.iou_thresholds.round(6).tolist()}."
            )
        return steps[0]

    def _named(self, classes: Sequence[str] | None) -> list[int]:
        if classes is None:
            return sorted((-self._targets[0]).argsort(kind="stable")[:_MOST_CURVES_NAMED].tolist())
        places = {name: place for place, name in enumerate(self.classes.values())}
        names = _checks.sequence(classes, "classes", "names")
        if unknown := [name for name in names if name not in places]:
            raise ValueError(f"`classes` has {unknown[0]!r}. Pass names from `ap_per_class`.")
        return [places[name] for name in names]

    def _judged(self, iou_threshold: float) -> Verdicts:
        floor = min(LOOSE_FROM, *self.iou_thresholds.tolist())
        threshold = _checks.number(iou_threshold, "iou_threshold", floor, 1)
        with np.errstate(under="ignore"):
            overlaps = Overlaps.from_columns(len(self._keys), self._columns)
            return Verdicts.of(overlaps, self._rules(), threshold)

    def _rules(self) -> Protocol:
        return PROTOCOLS[self.protocol]._replace(caps=self.max_detection_thresholds)


def build_report(
    overlaps: Overlaps,
    protocol: Protocol,
    target: MetricTarget,
    *,
    keys: list[Any],
    names: dict[int, str],
    normalised: bool,
) -> EvaluationReport:
    """Match and accumulate, for each size of object. Verdicts need pairs across classes too."""
    matcher = protocol.matcher(overlaps, protocol.thresholds)
    ranking = Ranking(overlaps, protocol.cap)
    buckets = [overlaps.bucket(*areas) for areas in protocol.ranges[: 1 if normalised else None]]
    targets = np.array(
        [count_targets(overlaps, bucket).take(ranking.classes) for bucket in buckets]
    )
    ap, hits = [], []
    for bucket in buckets:
        matches = matcher.matches(bucket)
        hits.append(count_hits(overlaps, matches, protocol.caps or [None])[:, ranking.classes])
        peaks = ranking.peaks(bucket, matches)
        ap.append(protocol.average(peaks))
        if bucket is buckets[0]:
            curves = peaks.sampled()

    scored = targets[0] > 0
    places = ranking.classes[scored]
    ids = overlaps.classes.ids.take(places)
    return EvaluationReport(
        protocol=protocol.name,
        metric_target=target,
        iou_thresholds=protocol.thresholds,
        max_detection_thresholds=protocol.caps,
        classes=_distinct(ids, names),
        precision_curves=curves[scored],
        _ap=np.array(ap)[:, scored],
        _hits=np.array(hits)[:, :, scored],
        _targets=targets[:, scored],
        _normalised=normalised,
        _keys=keys,
        _columns=overlaps.columns(),
    )


def _distinct(ids: Ints, names: dict[int, str]) -> dict[int, str]:
    """Return the names of these classes. One that several share gains the id."""
    shown = {label: names.get(label, str(label)) for label in ids.tolist()}
    while len(uses := Counter(shown.values())) < len(shown):
        shown |= {label: f"{name} ({label})" for label, name in shown.items() if uses[name] > 1}
    return shown
