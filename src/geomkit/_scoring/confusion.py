"""Count a confusion matrix."""

from __future__ import annotations

from collections.abc import Callable
from math import inf

import numpy as np
from numpy.typing import NDArray

from geomkit import _checks, _core, _inputs
from geomkit._arrays import Bools, Ints
from geomkit._scoring import labelled
from geomkit._scoring.table import Predictions, Targets
from geomkit.detections import Detections
from geomkit.options import MetricTarget

# The shapes that fit a row of an array: how many numbers they take, and what reads those.
_IN_ROWS: dict[MetricTarget, tuple[int, Callable[..., Detections]]] = {
    MetricTarget.BOXES: (4, Detections.from_arrays),
    MetricTarget.ORIENTED_BOUNDING_BOXES: (8, Detections.from_oriented_boxes),
}


def count(
    sets: labelled.Sets, target: MetricTarget, ids: list[int], least_score: float, threshold: float
) -> NDArray[np.int32]:
    """Return the matrix of the classes with these rising `ids`."""
    labelled.require_scores(sets.found)
    labelled.class_names(sets)  # they must agree
    table = labelled.measure(sets, target, _inputs.float32_floor(threshold), inf, crowds=False)
    found, wanted = table.predictions, table.targets
    # A float32 score of 0.7 is a little below the float64 0.7, but is meant to reach it.
    with np.errstate(over="ignore"):
        kept = (found.score >= least_score) | (found.score == np.float32(least_score))
    predicted = _places(found, kept, ids, sets, "predictions")
    true = _places(wanted, np.ones(len(wanted.image), dtype=bool), ids, sets, "targets")

    i, j, overlap = table.pairs
    overlap = overlap.astype(np.float32)
    offered = (kept.take(i) & (overlap > np.float32(threshold))).nonzero()[0]
    i, j, overlap = i.take(offered), j.take(offered), overlap.take(offered)
    order = _core.best_first(overlap, (predicted.take(i) != true.take(j)).astype(np.int64))
    taken = order.compress(_core.assign(i.take(order), j.take(order)))

    nothing = len(ids)
    found_as = np.full(len(true), nothing)
    found_as[j.take(taken)] = predicted.take(i.take(taken))
    kept[i.take(taken)] = False
    matrix = np.zeros((nothing + 1, nothing + 1), np.int32)
    np.add.at(matrix, (true, found_as), 1)
    matrix[nothing] = np.bincount(predicted.compress(kept), minlength=nothing + 1)
    return matrix


def _places(
    rows: Predictions | Targets, kept: Bools, ids: list[int], sets: labelled.Sets, name: str
) -> Ints:
    """Return the place among `ids` of each row's class."""
    if len(unknown := (kept & np.isin(rows.class_id, ids, invert=True)).nonzero()[0]):
        image = rows.image[unknown[0]]
        raise ValueError(
            f"`{name}[{sets.wanted.keys[image]!r}]` row "
            f"{unknown[0] - rows.image.searchsorted(image)} has class {rows.class_id[unknown[0]]}, "
            "which `classes` lacks. Pass a name for every id from 0, or a dict from id to name."
        )
    return np.searchsorted(ids, rows.class_id)


def from_rows(
    images: object, name: str, target: MetricTarget, fields: tuple[str, ...]
) -> list[Detections]:
    """Return the detections in arrays whose rows are a shape and then the `fields`."""
    if target not in _IN_ROWS:
        raise ValueError(
            f"`metric_target` is {target.value!r}, which do not fit in rows. Use `from_detections`."
        )
    (width, build), result = _IN_ROWS[target], []
    for place, image in enumerate(_checks.sequence(images, name, "arrays")):
        label, columns = f"{name}[{place}]", width + len(fields)
        rows = _checks.numbers(image, label)
        if rows.shape != (0,) and rows.shape[1:] != (columns,):
            raise ValueError(
                f"`{label}` has shape {rows.shape}. Pass (N, {columns}): {width} coordinates, then "
                f"{' and '.join(fields)}."
            )
        rows = _checks.coordinates(rows.reshape(-1, columns), label)
        _checks.whole(rows[:, width], f"{label}[:, {width}]")
        result.append(build(rows[:, :width], **dict(zip(fields, rows[:, width:].T, strict=True))))
    return result
