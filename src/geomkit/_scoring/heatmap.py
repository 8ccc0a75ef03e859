"""Draw a confusion matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from geomkit._arrays import Array
from geomkit._scoring.display import PLAIN, optional, plain, shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CLASSES_WITH_NUMBERS = 30  # more leave a cell no room for its number
_MOST_CLASSES_NAMED = 100  # of more, only every second, third... is named


def draw(values: Array, names: list[str], title: str | None, size: tuple[float, float]) -> Figure:
    """Return a heat map of `(C + 1, C + 1)` counts or shares. Cells of 0 stay white."""
    figure: Figure = optional("matplotlib.pyplot").figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    are_counts = values.dtype.kind in "iu"
    # One common class would leave the counts of all others too pale to see.
    scale = optional("matplotlib.colors").PowerNorm(
        0.4 if are_counts else 1, 0, max(values.max(), 1)
    )
    image = axes.imshow(np.ma.masked_equal(values, 0), cmap="Blues", norm=scale)
    figure.colorbar(image, ax=axes, shrink=0.8, label="count" if are_counts else "share of the row")

    named = range(0, len(names), -(-len(names) // _MOST_CLASSES_NAMED) or 1)
    ticks, labels = [*named, len(names)], [shortened(names[place]) for place in named]
    points = min(10, 45 * min(size) / len(ticks))
    axes.set_xticks(ticks, [*labels, "FN"], rotation=90, fontsize=points, **PLAIN)
    axes.set_yticks(ticks, [*labels, "FP"], fontsize=points, **PLAIN)
    axes.set(xlabel="Predicted", ylabel="True")
    if title is not None:
        axes.set_title("\n".join(map(plain, str(title).split("\n"))), **PLAIN)

    if len(names) <= _MOST_CLASSES_WITH_NUMBERS:
        for row, column in np.argwhere(values):
            value = values[row, column]
            text = f"{value}" if are_counts else f"{value:.2f}"
            color = "white" if scale(value) > 0.6 else "black"
            axes.text(
                column, row, text, ha="center", va="center", color=color, fontsize=0.8 * points
            )
    return figure
