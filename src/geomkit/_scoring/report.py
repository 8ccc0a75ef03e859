"""Show metrics' results as text, as a DataFrame or as a chart."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from geomkit import _checks
from geomkit._arrays import Array
from geomkit._detections.equality import equal
from geomkit._scoring.display import MOST_CLASSES_PRINTED, as_plain_text, optional, text_table
from geomkit.options import MetricTarget

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

_SIZES = ("small", "medium", "large")


class Report(ABC):
    """The ways to look at a result. A score of -1, for no targets, shows as a dash."""

    metric_target: MetricTarget
    matched_classes: Array

    @abstractmethod
    def _title(self) -> str: ...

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

    def _row(self, *, sizes: bool) -> dict[str, float]:
        return {
            name if size == "all" else f"{size}_objects_{name}": value
            for size, values in self._by_size().items()
            for name, value in values.items()
            if sizes or size == "all"
        }

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and equal(vars(self), vars(other))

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
        return _bar_chart(self._title(), "object size", list(by_size), series, show)


def compare_in_table(results: object, names: object, sizes: object) -> pandas.DataFrame:
    """Check the arguments of `aggregate_metric_results`, and return its table."""
    reports, index = _checked(results, names)
    return optional("pandas").DataFrame(_rows(reports, sizes), index=index)


def compare_in_chart(results: object, names: object, sizes: object, show: object) -> Figure:
    """Check the arguments of `plot_aggregate_metric_results`, and return its chart."""
    reports, labels = _checked(results, names)
    _all_equal([report._title() for report in reports])
    rows = _rows(reports, sizes)
    labels = labels or [f"Model {place + 1}" for place in range(len(rows))]
    series = [(str(label), [*row.values()]) for label, row in zip(labels, rows, strict=True)]
    ticks = [name.replace("_objects_", "\n") for name in rows[0]]
    return _bar_chart(reports[0]._title(), "", ticks, series, show)


def _checked(results: object, names: object) -> tuple[list[Report], list[Any] | None]:
    reports = _checks.sequence(results, "metric_results", "results of `compute`")
    if not reports:
        raise ValueError("`metric_results` is empty. Pass at least one result of `compute`.")
    for place, report in enumerate(reports):
        if not isinstance(report, Report) or type(report) is not type(reports[0]):
            raise TypeError(
                f"`metric_results[{place}]` is of type {type(report).__name__}. "
                "Pass results that one kind of geomkit's metrics computed."
            )
    if names is None:
        return reports, None
    labels = _checks.sequence(names, "model_names", "names")
    _checks.same_length(len(labels), "model_names", len(reports), "metric_results")
    return reports, labels


def _rows(reports: list[Report], sizes: object) -> list[dict[str, float]]:
    rows = [report._row(sizes=_checks.flag(sizes, "include_object_sizes")) for report in reports]
    _all_equal([list(row) for row in rows])
    return rows


def _all_equal(descriptions: Sequence[object]) -> None:
    for place, description in enumerate(descriptions):
        if description != descriptions[0]:
            raise ValueError(
                f"`metric_results[{place}]` has {description!r}, but the first has "
                f"{descriptions[0]!r}. Compute them all with the same settings."
            )


def _bar_chart(
    title: str, xlabel: str, ticks: list[str], series: list[tuple[str, list[float]]], show: object
) -> Figure:
    """Draw one bar of each named series at each tick."""
    show = _checks.flag(show, "show")
    pyplot = optional("matplotlib.pyplot")
    figure: Figure = pyplot.figure(figsize=(max(8, 1.1 * len(ticks)), 4.5), layout="constrained")
    axes = figure.subplots()
    width = 0.8 / len(series)
    is_crowded = len(series) * len(ticks) > 12
    for place, (_, values) in enumerate(series):
        centres = [x - 0.4 + width * (place + 0.5) for x in range(len(values))]
        bars = axes.bar(centres, [max(value, 0) for value in values], width, label=str(place))
        labels = ["-" if value < 0 else f"{value:.2f}" for value in values]
        axes.bar_label(bars, labels, padding=2, rotation=90 if is_crowded else 0)
    axes.set_xticks(range(len(ticks)), ticks)
    axes.set(title=title, xlabel=xlabel, ylabel="score", ylim=(0, 1.12))
    legend = axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    as_plain_text(legend.get_texts(), [name for name, _ in series])
    if show:
        pyplot.show()
    return figure
