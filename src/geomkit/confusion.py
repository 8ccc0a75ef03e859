"""The confusion matrix of a detector, for every kind of shape."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geomkit import _checks, _core, _geometry
from geomkit._arrays import Array, Bools, Ints, locate
from geomkit._checks import state
from geomkit._formats.linking import checked_classes
from geomkit._scoring.accumulate import share
from geomkit._scoring.display import heat_map
from geomkit._scoring.ingest import ImageSet, Options, SetPair
from geomkit._scoring.match import Bucket, Matcher, take_pairs
from geomkit._scoring.results import with_version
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
        iou_threshold: What a pair had to exceed.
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
    def from_detections(
        cls,
        predictions: ImageSet,
        targets: ImageSet,
        classes: Sequence[str | float] | Mapping[int, str | float],
        conf_threshold: float = 0.3,
        iou_threshold: float = 0.5,
        metric_target: MetricTarget | str = MetricTarget.BOXES,
    ) -> ConfusionMatrix:
        """Match each image's predictions and targets one to one, and count them by class.

        Pairs of one class match first, then the others, each by falling IoU. Crowds and ignored
        targets count like any other.

        Args:
            predictions: A `Detections` for each image, in a list, a mapping by key or `Labels`.
            targets: The same; a list if `predictions` is one, and as long.
            classes: The names of the ids from 0, or a mapping from id to name, such as
                `Labels.classes`. A number may stand for a name. The matrix has them by rising id.
            conf_threshold: The lowest score that is kept.
            iou_threshold: From 0 to 1. A pair must be above it, in float32.
            metric_target: `"boxes"`, `"obb"`, `"masks"` or `"polygons"`.

        Raises:
            ValueError: For a class that `classes` lacks, a prediction on an image that `targets`
                lacks, a missing geometry, class or score, or a threshold out of range.
            TypeError: For anything but two lists or two mappings of `Detections`.
        """
        target = parse_option(MetricTarget, metric_target, "metric_target")
        least_score = _checks.number(conf_threshold, "conf_threshold")
        threshold = _checks.number(iou_threshold, "iou_threshold", 0, 1)
        names = _names(classes)
        _checks.dense_size(len(names) + 1, len(names) + 1, "`classes`", "fewer classes")
        sets = SetPair.of(predictions, targets, target)
        with np.errstate(under="ignore"):
            matrix = _count(sets, target, list(names), least_score, threshold)
        for message in sets.left_out(target):
            warnings.warn(message, stacklevel=2)
        return cls(matrix, list(names.values()), least_score, threshold, target)

    @classmethod
    def from_tensors(
        cls,
        predictions: Sequence[ArrayLike],
        targets: Sequence[ArrayLike],
        classes: Sequence[str | float] | Mapping[int, str | float],
        conf_threshold: float = 0.3,
        iou_threshold: float = 0.5,
        metric_target: MetricTarget | str = MetricTarget.BOXES,
    ) -> ConfusionMatrix:
        """As `from_detections`, from two lists with an array for each image.

        A row of `targets` is the 4 numbers of an xyxy box, or for `"obb"` the 8 of its corners,
        and then the class. A row of `predictions` has the score after that.

        Raises:
            ValueError: As there, for another number of columns, and for masks or polygons.
        """
        target = parse_option(MetricTarget, metric_target, "metric_target")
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
    numbers = {
        class_id: name.item() if isinstance(name, np.generic) else name
        for class_id, name in classes.items()
        if isinstance(name, Real)
    }
    return checked_classes({**classes, **dict.fromkeys(numbers, "")}) | numbers


def _count(
    sets: SetPair, target: MetricTarget, ids: list[int], least_score: float, threshold: float
) -> NDArray[np.int32]:
    """Return the matrix of the classes with these rising `ids`."""
    sets.class_names()  # they must agree
    floor = _geometry.float32_floor(threshold)
    overlaps = sets.overlaps(Options(target, floor, across_classes=True, crowds=False))
    predictions, targets = overlaps.predictions, overlaps.targets
    # A float32 score of 0.7 is a little below the float64 0.7, but is meant to reach it.
    with np.errstate(over="ignore"):
        kept = (predictions.score >= least_score) | (predictions.score == np.float32(least_score))
    predicted = _places(sets, 0, predictions.class_id, kept, ids)
    all_targets = np.ones(len(targets.image), dtype=bool)
    true = _places(sets, 1, targets.class_id, all_targets, ids)

    order = _core.best_first(overlaps.pairs[2].astype(np.float32))
    order = order.compress(kept.take(overlaps.pairs[0]).take(order))
    is_same = overlaps.same_class().take(order)
    order = np.concatenate([order.compress(is_same), order.compress(~is_same)])
    above = np.nextafter(np.array([threshold], np.float32), np.float32(2))
    matcher = Matcher(overlaps, above, order, order[:0], targets.crowd)
    (matches,) = matcher.matches(Bucket(kept, all_targets))
    i, j, _ = take_pairs(overlaps.pairs, matches.pairs)

    nothing = len(ids)
    predicted_as = np.full(len(true), nothing)
    predicted_as[j] = predicted.take(i)
    kept[i] = False
    matrix = np.zeros((nothing + 1, nothing + 1), np.int32)
    np.add.at(matrix, (true, predicted_as), 1)
    matrix[nothing] = np.bincount(predicted.compress(kept), minlength=nothing + 1)
    return matrix


def _places(sets: SetPair, side: int, class_id: Ints, kept: Bools, ids: list[int]) -> Ints:
    """Return the place among `ids` of each class of the predictions (side 0) or the targets."""
    known = np.array(ids, np.int64)
    places = known.searchsorted(class_id)
    if len(unknown := (kept & (known.searchsorted(class_id, "right") == places)).nonzero()[0]):
        labels, rows, *_ = sets.selections[side]
        image, row = locate(rows[unknown[0]], labels.offsets)
        raise ValueError(
            f"`{('predictions', 'targets')[side]}[{labels.keys[image]!r}]` row {row} has class "
            f"{class_id[unknown[0]]}, which `classes` lacks. Pass a name for every id from 0, or a "
            "dict from id to name."
        )
    return places


def _from_rows(
    images: object, name: str, target: MetricTarget, fields: tuple[str, ...]
) -> list[Detections]:
    """Return the detections in arrays whose rows are a shape and then the `fields`."""
    geometry = _geometry.BY_TARGET[target]
    if geometry.row_shape is None:
        raise ValueError(
            f"`metric_target` is {target.value!r}, which do not fit in rows. Use `from_detections`."
        )
    width, result = math.prod(geometry.row_shape), []
    for place, image in enumerate(_checks.sequence(images, name, "arrays")):
        label, columns = f"{name}[{place}]", width + len(fields)
        rows = _checks.numbers(image, label)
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
