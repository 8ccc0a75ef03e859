"""Show a metric's result as text, as a DataFrame or as a chart."""

from __future__ import annotations

from abc import ABC, abstractmethod
from importlib import import_module
from typing import TYPE_CHECKING, Any

from geomkit._arrays import Array
from geomkit._detections.fields import equal
from geomkit.options import MetricTarget

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

_SIZES = ("small", "medium", "large")
_MOST_CLASSES_PRINTED = 100


def _optional(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"This needs {package}. Run `pip install {package}`, or "
            f'`pip install ".[{extra}]"` in your clone of geomkit.'
        ) from error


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

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and equal(vars(self), vars(other))

    def __str__(self) -> str:
        headlines = self._headlines()
        rows = {size: list(values.values()) for size, values in self._by_size().items()}
        for place, label in enumerate(self.matched_classes[:_MOST_CLASSES_PRINTED]):
            rows[f"class {label}"] = [per_class[place] for _, per_class in headlines.values()]
        first, width = max(map(len, rows)), max(map(len, [*headlines, "0.0000"])) + 2
        lines = [self._title(), " " * first + "".join(name.rjust(width) for name in headlines)]
        for label, values in rows.items():
            cells = ("-" if value < 0 else f"{value:.4f}" for value in values)
            lines.append(label.ljust(first) + "".join(cell.rjust(width) for cell in cells))
        if (hidden := len(self.matched_classes) - _MOST_CLASSES_PRINTED) > 0:
            lines.append(f"and {hidden} more classes")
        return "\n".join(lines)

    def to_pandas(self) -> pandas.DataFrame:
        """Return the headline figures, overall and by size, as one row.

        Raises:
            ImportError: Without pandas.
        """
        row = {
            name if size == "all" else f"{size}_objects_{name}": value
            for size, values in self._by_size().items()
            for name, value in values.items()
        }
        return _optional("pandas", "pandas").DataFrame([row])

    def plot(self, *, show: bool = True) -> Figure:
        """Return a bar chart of the headline figures by size, and `show` it.

        Raises:
            ImportError: Without matplotlib.
        """
        pyplot = _optional("matplotlib.pyplot", "plot")
        by_size = self._by_size()
        figure: Figure = pyplot.figure(figsize=(8, 4.5), layout="constrained")
        axes = figure.subplots()
        names = list(by_size["all"])
        width = 0.8 / len(names)
        for place, name in enumerate(names):
            values = [figures[name] for figures in by_size.values()]
            centres = [x - 0.4 + width * (place + 0.5) for x in range(len(values))]
            bars = axes.bar(centres, [max(value, 0) for value in values], width, label=name)
            labels = ["-" if value < 0 else f"{value:.2f}" for value in values]
            axes.bar_label(bars, labels, padding=2, rotation=90 if len(names) > 3 else 0)
        axes.set_xticks(range(len(by_size)), list(by_size))
        axes.set(title=self._title(), xlabel="object size", ylabel="score", ylim=(0, 1.12))
        figure.legend(loc="outside right upper")
        if show:
            pyplot.show()
        return figure
