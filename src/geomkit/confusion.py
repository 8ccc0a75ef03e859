"""The confusion matrix of a detector, for every kind of shape."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geomkit import _checks, _core, _geometry
from geomkit._arrays import Array, Ints, ignoring_underflow, locate, offsets_of
from geomkit._checks import state
from geomkit._scoring import ImageSet, Overlaps, Settings, Side, Stream, parse_target, sides_of_sets
from geomkit._scoring.display import heat_map
from geomkit._scoring.results import with_version
from geomkit._scoring.scores import greedy, share
from geomkit.detections import Detections
from geomkit.options import MetricTarget, parse_option

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["ConfusionMatrix"]


@dataclass(eq=False)
class ConfusionMatrix:
    """How often a target of each class was found as each class.

    Attributes:
        matrix: `(C + 1, C + 1)` int32 counts, with a row for each true class and a column for each
            predicted one. The last column has the missed targets, and the last row the predictions
            that matched nothing.
        classes: The C names.
        conf_threshold: The lowest score that was kept.
        iou_threshold: The least IoU of a pair.
        metric_target: What was measured. `==` does not compare it.

    Examples:
        >>> predicted, true = [[0, 0, 9, 9, 1, 0.8]], [[0, 0, 9, 9, 0], [20, 0, 29, 9, 1]]
        >>> ConfusionMatrix.from_tensors([predicted], [true], ["cat", "dog"]).matrix.tolist()
        [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    """

    matrix: NDArray[np.int32]
    classes: list[Any]
    conf_threshold: float
    iou_threshold: float
    metric_target: MetricTarget = MetricTarget.BOXES

    @classmethod
    @ignoring_underflow
    def from_detections(
        cls,
        predictions: ImageSet,
        targets: ImageSet,
        classes: Sequence[str | float] | Mapping[int, str | float],
        conf_threshold: float = 0.3,
        iou_threshold: float = 0.5,
        metric_target: MetricTarget | str | None = None,
    ) -> ConfusionMatrix:
        """Match each image's predictions and targets one to one, and count them by class.

        Pairs of one class match first, then the others, each by falling IoU. Crowds and ignored
        targets do not count, and absorb the predictions of their class that are left.

        Args:
            predictions: A `Detections` for each image, in a list, a mapping by key or `Labels`.
            targets: The same; a list if `predictions` is one, and as long.
            classes: The names of the ids from 0, or a mapping from id to name, such as
                `Labels.classes`. A number may stand for a name. The matrix has them by rising id.
            conf_threshold: The lowest score that is kept.
            iou_threshold: From 0 to 1. A pair must reach it, in float32, and be above 0.
            metric_target: `"boxes"`, `"obb"`, `"masks"` or `"polygons"`. The default is corners
                where both sides have them, else polygons where both have those and no masks, else
                boxes.

        Raises:
            ValueError: For a class that `classes` lacks, a prediction on an image that `targets`
                lacks, a missing geometry, class or score, a class name with two ids, or a
                threshold out of range.
            TypeError: For anything but two lists or two mappings of `Detections`.
        """
        target = parse_target(metric_target)
        least_score = _checks.number(conf_threshold, "conf_threshold")
        threshold = _checks.number(iou_threshold, "iou_threshold", 0, 1)
        names = _names(classes)
        _checks.dense_size(len(names) + 1, len(names) + 1, "`classes`", "fewer classes")
        predicted, true, _ = sides_of_sets(predictions, targets)
        floor = _geometry.float32_floor(threshold)
        settings = Settings(target, floor, ranked=False, across_classes=True)
        stream = Stream.of(predicted, true, settings)
        matrix = _count(stream.overlaps(), predicted, true, list(names), least_score)
        return cls(matrix, list(names.values()), least_score, threshold, stream.geometry.target)

    @classmethod
    def from_tensors(
        cls,
        predictions: Sequence[ArrayLike],
        targets: Sequence[ArrayLike],
        classes: Sequence[str | float] | Mapping[int, str | float],
        conf_threshold: float = 0.3,
        iou_threshold: float = 0.5,
        metric_target: MetricTarget | str | None = None,
    ) -> ConfusionMatrix:
        """As `from_detections`, from two lists with an array for each image.

        A row of `targets` is the 4 numbers of an xyxy box, or the 8 of a rotated box's corners,
        and then the class. A row of `predictions` has the score after that. With no
        `metric_target`, the number of columns tells which they are.

        Raises:
            ValueError: As there, for another number of columns, and for masks or polygons.
        """
        target = parse_target(metric_target)
        predicted = _from_rows(predictions, "predictions", target, ("class_id", "confidence"))
        true = _from_rows(targets, "targets", target, ("class_id",))
        return cls.from_detections(predicted, true, classes, conf_threshold, iou_threshold, target)

    def plot(
        self,
        save_path: str | PathLike[str] | None = None,
        title: str | None = None,
        classes: Sequence[str | float] | None = None,
        normalize: bool = False,
        fig_size: tuple[float, float] = (12, 10),
    ) -> Figure:
        """Return the matrix as a heat map. `pyplot.show()` shows it.

        Args:
            save_path: Where to save the picture too.
            title: Plain text, as the names are.
            classes: Some of `self.classes`, to show only those; or a new name for each.
            normalize: Whether to divide each row by its sum over all classes.
            fig_size: Width and height in inches.

        Raises:
            ValueError: If `classes` is neither.
            ImportError: Without matplotlib.
        """
        values: Array = np.asarray(self.matrix)
        if _checks.flag(normalize, "normalize"):
            values = share(values, values.sum(axis=1, keepdims=True))
        names, places = self._shown(classes)
        width, height = _checks.pair(fig_size, "fig_size", "(width, height)").tolist()
        figure = heat_map(values[np.ix_(places, places)], names, title, (width, height))
        if save_path is not None:
            figure.savefig(save_path, dpi=200)
        return figure

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ConfusionMatrix):
            return NotImplemented
        ours, theirs = ((*m.classes, m.conf_threshold, m.iou_threshold) for m in (self, other))
        return ours == theirs and np.array_equal(self.matrix, other.matrix)

    def __getstate__(self) -> dict[str, Any]:
        return state.write(1, attributes=vars(self))

    def __setstate__(self, stored: dict[str, Any]) -> None:
        with state.reading(with_version(stored), self, latest=1) as (_, values):
            vars(self).update(values["attributes"])
            counts, side = np.asarray(self.matrix, np.float64), len(self.classes) + 1
            state.require(counts.shape == (side, side) and not (counts < 0).any(), "matrix")
            for name in ("conf_threshold", "iou_threshold"):
                _checks.number(vars(self)[name], name)
            parse_option(MetricTarget, vars(self)["metric_target"], "metric_target")

    def _shown(self, classes: Sequence[str | float] | None) -> tuple[list[Any], Ints]:
        """Return the names to show, and their rows with the last one."""
        everything = np.arange(len(self.classes) + 1)
        names = _checks.sequence(self.classes if classes is None else classes, "classes", "names")
        places = {name: place for place, name in enumerate(self.classes)}
        unknown = [name for name in names if name not in places]
        if names == list(self.classes) or (unknown and len(names) == len(self.classes)):
            return names, everything
        if unknown:
            raise ValueError(
                f"`classes` has {unknown[0]!r}, which the matrix lacks. Pass some of its classes, "
                f"or a new name for each of the {len(self.classes)}."
            )
        return names, everything[[*map(places.__getitem__, names), -1]]


def _names(classes: object) -> dict[int, Any]:
    """Check `classes`, and return them by rising id. As in supervision, numbers stay numbers."""
    if not isinstance(classes, Mapping):
        classes = dict(enumerate(_checks.sequence(classes, "classes", "names")))
    for class_id, name in classes.items():
        if not isinstance(class_id, int | np.integer) or not isinstance(name, str | Real):
            raise TypeError(
                f"`classes` maps {class_id!r} to {name!r}. Pass a list of names, or a dict from "
                "int ids to names."
            )
    return {
        int(k): n.item() if isinstance(n, np.generic) else n for k, n in sorted(classes.items())
    }


def _count(
    overlaps: Overlaps, predicted: Side, true: Side, ids: list[int], least_score: float
) -> NDArray[np.int32]:
    """Return the matrix of the classes with these rising `ids`."""
    predictions, targets, (i, j, overlap) = overlaps.predictions, overlaps.targets, overlaps.pairs
    # A float32 score of 0.7 is a little below the float64 0.7, but is meant to reach it.
    kept = predictions.score >= least_score
    if abs(least_score) < 1e38 and (in_float32 := float(np.float32(least_score))) < least_score:
        kept |= predictions.score == in_float32
    places, side = dict(zip(ids, range(len(ids)), strict=True)), len(ids) + 1
    column = _places(predicted, predictions.class_id, places, kept)
    row = _places(true, targets.class_id, places, True)

    is_other, is_flagged = column[i] != row[j], targets.crowd | targets.ignore
    rounded, is_open = overlap.astype(np.float32), kept[i]
    order = _core.best_first(rounded, is_other.astype(np.int64))
    order = order[is_open[order]]
    if np.count_nonzero(is_flagged):  # what is left chooses among those in turn, the best first
        others = _core.best_first(rounded, i)
        others = others[(is_open & is_flagged[j] & ~is_other)[others]]
        others = others[_core.best_first(predictions.score[i[others]])]
        order = np.concatenate([order[~is_flagged[j[order]]], others])
        row[is_flagged] = side  # a row past the matrix, which is cut off
    taken = greedy(overlaps, order, targets.crowd)

    # Each target is missed unless it was taken, and each prediction that is left is false.
    cells, matched = row * side + len(ids), i[taken]
    cells[j[taken]] += column[matched] - len(ids)
    kept[matched] = False
    cells = np.concatenate([cells, column[kept] + len(ids) * side])
    return np.bincount(cells, minlength=side**2)[: side**2].astype(np.int32).reshape(side, side)


def _places(side: Side, class_id: Ints, places: dict[int, int], kept: Array | bool) -> Ints:
    """Return the place of each row's class. Rows that are `kept` need one."""
    found = [places.get(label, -1) for label in class_id.tolist()]
    if -1 in found and len(unknown := (kept & np.less(found, 0)).nonzero()[0]):
        image, row = locate(unknown[0], offsets_of(np.array(side.counts)))
        raise ValueError(
            f"`{side.names[image]}` row {row} has class {class_id[unknown[0]]}, which `classes` "
            "lacks. Pass a name for every id from 0, or a dict from id to name."
        )
    return np.array(found, np.int64)


def _from_rows(
    images: object, name: str, target: MetricTarget | None, fields: tuple[str, ...]
) -> list[Detections]:
    """Return the detections in arrays whose rows are a shape and then the `fields`."""
    result = []
    for place, image in enumerate(_checks.sequence(images, name, "arrays")):
        rows = _checks.numbers(image, label := f"{name}[{place}]")
        by_width = _geometry.QUADS if rows.shape[1:] == (8 + len(fields),) else _geometry.BOXES
        geometry = by_width if target is None else _geometry.BY_TARGET[target]
        if geometry.row_shape is None:
            raise ValueError(
                f"`metric_target` is {geometry.target.value!r}, which do not fit in rows. Use "
                "`from_detections`."
            )
        width = math.prod(geometry.row_shape)
        columns = width + len(fields)
        if rows.shape != (0,) and rows.shape[1:] != (columns,):
            raise ValueError(
                f"`{label}` has shape {rows.shape}. Pass (N, {columns}): {width} coordinates, then "
                f"{' and '.join(fields)}."
            )
        rows = _checks.coordinates(rows.reshape(-1, columns), label)
        ids = _checks.whole(rows[:, width], f"{label}[:, {width}]")
        shapes = rows[:, :width].reshape(-1, *geometry.row_shape)
        arguments: dict[str, Any] = dict(zip(fields, rows[:, width:].T, strict=True))
        arguments |= {"class_id": ids, "xyxy": geometry.envelope(shapes), "data": {}}
        geometry.home(arguments)[geometry.key] = shapes
        result.append(Detections(**arguments))
    return result
