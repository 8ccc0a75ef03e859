"""Text tables and charts, in which users' names stay plain text."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from geomkit import _checks
from geomkit._arrays import Array, Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # for matplotlib's texts
MOST_CLASSES_PRINTED = 100
_UNPRINTABLE = {"Cc", "Cf", "Cs", "Zl", "Zp"}  # controls, format marks, surrogates, line breaks
_LONGEST_IN_A_CHART = 40  # characters; a longer label would leave the axes no room
_MOST_CLASSES_WITH_NUMBERS = 30  # more leave a cell no room for its number
_MOST_CLASSES_NAMED = 100  # of more, only every second, third... is named


def plain(name: object) -> str:
    r"""Return a name with what a terminal would obey spelled out.

    Examples:
        >>> print(plain("café\n\x1b[2J"))
        café\n\x1b[2J
    """
    return "".join(
        ascii(letter)[1:-1] if unicodedata.category(letter) in _UNPRINTABLE else letter
        for letter in str(name)
    )


def shortened(name: object) -> str:
    """Return a name that fits beside a chart."""
    text = plain(name)
    return text if len(text) <= _LONGEST_IN_A_CHART else text[: _LONGEST_IN_A_CHART - 1] + "…"


def _as_plain_text(texts: Iterable[Any], names: Iterable[object]) -> None:
    """Write names into a chart's finished texts.

    Given earlier, matplotlib would hide a name that starts with _, and typeset one with $.
    """
    for text, name in zip(texts, names, strict=True):
        text.set(text=plain(name), **_PLAIN)


def text_table(heads: list[str], rows: Iterable[tuple[str, Sequence[float]]]) -> list[str]:
    """Return the lines of a table of named rows. Ints are counts, and a score of -1 is a dash."""
    lines = [("", heads), *((plain(name), list(map(_cell, values))) for name, values in rows)]
    first = max(_width(name) for name, _ in lines)
    width = max(len(cell) for _, cells in lines for cell in [*cells, "0.0000"]) + 2
    return [
        name + " " * (first - _width(name)) + "".join(cell.rjust(width) for cell in cells)
        for name, cells in lines
    ]


def _cell(value: float) -> str:
    if value < 0:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:.4f}"


def _width(text: str) -> int:
    """Return the columns that a terminal takes: two for a Chinese character, for one."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def bar_chart(
    title: str, xlabel: str, ticks: list[str], series: list[tuple[str, list[float]]], show: object
) -> Figure:
    """Draw one bar of each named series at each tick."""
    show = _checks.flag(show, "show")
    pyplot = _checks.optional("matplotlib.pyplot", "A chart")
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
    _as_plain_text(legend.get_texts(), [name for name, _ in series])
    if show:
        pyplot.show()
    return figure


def curve_chart(
    title: str,
    curves: Floats,
    ap: Floats,
    names: list[str],
    named: list[int],
    costs: dict[str, float] | None,
    show: bool,
) -> Figure:
    """Draw `(C, levels)` precision-recall curves and their mean. Only the `named` are coloured.

    Any `costs` stand beside them, as bars.
    """
    pyplot, recall = (
        _checks.optional("matplotlib.pyplot", "A chart"),
        np.linspace(0, 1, curves.shape[1]),
    )
    widths = [9] if costs is None else [9, 4]
    figure: Figure = pyplot.figure(figsize=(sum(widths), 5.5), layout="constrained")
    axes, *beside = figure.subplots(1, len(widths), squeeze=False, width_ratios=widths)[0]
    if costs is not None:
        bars = beside[0].barh(list(costs), list(costs.values()), color="0.35")
        beside[0].bar_label(bars, fmt="%.3f", padding=3)
        widest = 1.25 * max(*costs.values(), 0.01)
        beside[0].set(title="What each error costs", xlabel="mAP gained by mending it")
        beside[0].set(xlim=(0, widest), ylim=(len(costs) - 0.5, -0.5))
    axes.plot(recall, np.delete(curves, named, axis=0).T, color="0.88", linewidth=0.6)
    for turn, place in enumerate(named):
        style = f"C{turn % 10}{'--' if turn // 10 % 2 else '-'}"
        axes.plot(recall, curves[place], style, linewidth=1.2, label=str(turn))
    if len(curves):
        axes.plot(recall, curves.mean(axis=0), color="black", linewidth=3, label="mean")
        legend = axes.legend(loc="upper left", bbox_to_anchor=(1, 1), title="AP", fontsize=9)
        labels = [f"{ap[place]:.3f}  {shortened(names[place])}" for place in named]
        _as_plain_text(legend.get_texts(), [*labels, f"{ap.mean():.3f}  all classes"])
    axes.set(title=title, xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    if show:
        pyplot.show()
    return figure


def heat_map(
    values: Array, names: list[str], title: str | None, size: tuple[float, float]
) -> Figure:
    """Return a heat map of `(C + 1, C + 1)` counts or shares. Cells of 0 stay white."""
    figure: Figure = _checks.optional("matplotlib.pyplot", "A chart").figure(
        figsize=size, layout="constrained"
    )
    axes = figure.subplots()
    are_counts = values.dtype.kind in "iu"
    # One common class would leave the counts of all others too pale to see.
    scale = _checks.optional("matplotlib.colors", "A chart").PowerNorm(
        0.4 if are_counts else 1, 0, max(values.max(), 1)
    )
    image = axes.imshow(np.ma.masked_equal(values, 0), cmap="Blues", norm=scale)
    figure.colorbar(image, ax=axes, shrink=0.8, label="count" if are_counts else "share of the row")

    named = range(0, len(names), -(-len(names) // _MOST_CLASSES_NAMED) or 1)
    ticks, labels = [*named, len(names)], [shortened(names[place]) for place in named]
    points = min(10, 45 * min(size) / len(ticks))
    axes.set_xticks(ticks, [*labels, "FN"], rotation=90, fontsize=points, **_PLAIN)
    axes.set_yticks(ticks, [*labels, "FP"], fontsize=points, **_PLAIN)
    axes.set(xlabel="Predicted", ylabel="True")
    if title is not None:
        axes.set_title("\n".join(map(plain, str(title).split("\n"))), **_PLAIN)

    if len(names) <= _MOST_CLASSES_WITH_NUMBERS:
        for row, column in np.argwhere(values):
            value = values[row, column]
            text = f"{value}" if are_counts else f"{value:.2f}"
            color = "white" if scale(value) > 0.6 else "black"
            axes.text(
                column, row, text, ha="center", va="center", color=color, fontsize=0.8 * points
            )
    return figure
