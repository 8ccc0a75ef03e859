"""Warnings for two sets that fail to find each other, so that such a low figure is never silent.

A poor model has low figures too. So each warning needs positive evidence: one simple change, to the
classes or to the coordinates, under which the sets would agree.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from geomkit import _core
from geomkit._arrays import Bools, Floats, Ints, count_within_runs
from geomkit._core import Divisor, Kind, Pairs, TooManyPairsError
from geomkit._formats.linking import folded
from geomkit._formats.table import FromDetections
from geomkit._geometry import BY_TARGET
from geomkit._scoring.ingest import LARGEST_NORMALISED, Options, SetPair
from geomkit._scoring.match import Batch, Overlaps, best_of_each, take_pairs
from geomkit.options import MetricTarget

_GOOD_OVERLAP = 0.5
# A change is more than chance if it triples the objects that agree, and then adds a few.
_FEWEST_OBJECTS, _LEAST_GAIN = 5, 3
_MOST_PAIRS = 2**18  # are looked at, so that a pile costs no more than COCO's validation set
_SAMPLE = 64  # images or rows whose shapes are read again


def in_overlaps(overlaps: Overlaps, names: Mapping[int, str]) -> list[str]:
    """Return the warnings that need no shapes."""
    votes = _Votes.of(overlaps)
    return _shift(votes) or _renaming(votes, names) or _images(overlaps)


def in_sets(
    sets: SetPair, overlaps: Overlaps, names: Mapping[int, str], options: Options
) -> list[str]:
    """Return those, and the warnings that need the whole label sets."""
    messages = in_overlaps(overlaps, names)
    if not messages and _hardly_overlap(overlaps):
        sample, sizes = sets.sample(options)
        messages = _units(sample) or _stems(sets) or _coordinates(sample, sizes)
    messages += _blank_targets(sets, overlaps, options.target)
    return messages + (_spellings(sets) or _unlisted_classes(sets))


def _spellings(sets: SetPair) -> list[str]:
    """Find a class that only the predictions have, but that the targets spell almost alike."""
    predicted, true = sets.predictions.classes, sets.targets.classes
    id_of = {folded(name): label for label, name in true.items() if name != str(label)}
    for label, name in predicted.items():
        other = id_of.get(folded(name))
        is_astray = other != label and name not in (str(label), true.get(label))
        if other is not None and is_astray and (sets.predictions.class_id == label).any():
            return [
                f"`predictions` has {name!r} as class {label}, but `targets` has {true[other]!r} "
                f"as class {other}, so they do not match. Read the predictions with "
                "`like=targets`, or give both the same `classes`."
            ]
    return []


def _unlisted_classes(sets: SetPair) -> list[str]:
    predicted, listed = sets.predictions, sets.targets.classes
    if not sets.targets.declared or predicted.classes.keys() <= listed.keys():
        return []
    unlisted = predicted.class_id[np.isin(predicted.class_id, list(listed), invert=True)]
    if not len(unlisted):
        return []
    return [
        f"{len(unlisted):,} predictions have a class that `targets.classes` lacks, such as "
        f"{unlisted[0]}, so no AP counts them. Check that both sets number their classes alike."
    ]


def _blank_targets(sets: SetPair, overlaps: Overlaps, target: MetricTarget) -> list[str]:
    """Find rows that had no segmentation in their file, and came through `labels[key]` blank."""
    true = sets.targets
    if BY_TARGET[target].row_shape or not isinstance(true.source, FromDetections):
        return []
    rows = np.delete(sets.selections[1].rows, overlaps.pairs[1])
    rows = rows[:: len(rows) // _SAMPLE + 1]
    if len(rows):
        rows = rows[~true.measured(target, rows).shapes.xyxy.any(axis=1)]
    for row, image in zip(rows.tolist(), true.image[rows].tolist(), strict=True):
        own = row - true.offsets[image]
        box = true.source.images[image].xyxy[own]
        if (box[2:] > box[:2] + 2).all():  # a thinner outline may rightly fill no pixel
            return [
                f"Some targets have a box but blank {target.value}, such as row {own} of "
                f"`targets[{true.keys[image]!r:.60}]`, so they count as missed. Leave them out, as "
                'in `targets.map(lambda image: image[image.area > 0])`, or score "boxes".'
            ]
    return []


class _Votes(NamedTuple):
    """A sparse confusion matrix: each well overlapped target with its best-scored prediction."""

    true: Ints  # for each cell, a class id
    predicted: Ints
    tally: Ints
    is_renaming: Bools  # it is off the diagonal, and leads both its row and its column
    is_clear: Bools  # it also has most of both, and its two classes are next to never right
    is_swapped: Bools  # it has most of its row, as another does of the class that it predicts

    @classmethod
    def of(cls, overlaps: Overlaps) -> _Votes:
        good, classes = _good_pairs(overlaps), overlaps.classes
        i, j, _ = take_pairs(good, best_of_each(good[2], good[0]))  # one vote a prediction
        best, side = best_of_each(overlaps.predictions.score.take(i), j), len(classes.ids) + 1
        cells = classes.of_targets.take(j[best]) * side + classes.of_predictions.take(i[best])
        cells, count = np.unique(cells, return_counts=True)
        row, column = np.divmod(cells, side)
        right = np.bincount(row, count * (row == column), side)
        is_renaming, is_clear = row != column, right[row] + right[column] <= 0.05 * count
        for line in (row, column):
            is_renaming &= np.bincount(best_of_each(count, line), minlength=len(count)) > 0
            is_clear &= count >= 0.8 * np.bincount(line, count, side)[line]
        is_clear &= is_renaming
        # A poor model may take one class for another, but not also that one for a further one.
        is_strong = is_renaming & (2 * count > np.bincount(row, count, side)[row])
        is_strong &= count >= _LEAST_GAIN * right[row] + _FEWEST_OBJECTS
        is_swapped = is_strong & np.isin(column, row[is_strong])
        return cls(classes.ids[row], classes.ids[column], count, is_renaming, is_clear, is_swapped)

    @property
    def right(self) -> int:
        return int(self.tally[self.true == self.predicted].sum())

    @property
    def renamed(self) -> int:
        """The votes for a renaming. Any one target pairs two classes, so the first is none."""
        return int((self.tally[self.is_renaming] - 1).sum())

    def convince(self, agreeing: int, cells: Bools) -> bool:
        """Return whether a change is evident, if it makes so many agree and pairs these cells."""
        # A model that always says one class pairs it too, but is right now and then.
        is_general = np.count_nonzero(cells) > 1 or (self.is_clear[cells].any() and not self.right)
        enough = max(_LEAST_GAIN * self.right + _FEWEST_OBJECTS, int(self.tally.sum()) / 3)
        return bool(is_general and agreeing >= enough)

    def __str__(self) -> str:
        return (
            f"Of {self.tally.sum():,} targets that a prediction overlaps well, {self.right:,} have "
            "its class"
        )


def _good_pairs(overlaps: Overlaps) -> Pairs:
    good = overlaps.pairs[2][:_MOST_PAIRS] >= _GOOD_OVERLAP
    return take_pairs(overlaps.pairs, good.nonzero()[0])


def _shift(votes: _Votes) -> list[str]:
    if not votes.is_renaming.any():
        return []
    shifts = votes.predicted - votes.true
    shift = int(shifts[(votes.tally * votes.is_renaming).argmax()])
    shifted, cells = int(votes.tally[shifts == shift].sum()), votes.is_renaming & (shifts == shift)
    if shifted < 0.9 * votes.renamed or not votes.convince(shifted, cells):
        return []
    step = f"{'+' if shift > 0 else '-'} {abs(shift)}"
    return [
        f"{votes}, but {shifted:,} would after a shift: the predictions' class ids look shifted by "
        f"{shift:+}. Name their ids as you read them, as in `read_coco(..., like=targets, "
        f"classes={{k {step}: name for k, name in targets.classes.items()}})`, or correct their "
        "`class_id`."
    ]


def _renaming(votes: _Votes, names: Mapping[int, str]) -> list[str]:
    cells = votes.is_renaming
    if not votes.convince(votes.renamed, cells):
        # A few classes, among sound ones.
        cells = votes.is_swapped | (votes.is_clear & (votes.tally >= 2 * _FEWEST_OBJECTS))
    if not cells.any():
        return []

    def named(label: int) -> str:
        name = names.get(label, str(label))
        return name if name == str(label) else f"{label} ({name!r:.40})"

    largest = cells.nonzero()[0][(-votes.tally[cells]).argsort(kind="stable")[:3]]
    examples = zip(votes.true[largest].tolist(), votes.predicted[largest].tolist(), strict=True)
    listed = ", ".join(f"{named(true)} is predicted as {other}" for true, other in examples)
    return [
        f"{votes}, but {votes.tally[cells].sum():,} others would after a renaming: class {listed}. "
        "If the sets number their classes differently, name the predictions' ids as you read them, "
        "with `read_coco(..., like=targets, classes=...)`, or correct their `class_id`."
    ]


def _images(overlaps: Overlaps) -> list[str]:
    if len(overlaps.pairs[0]):
        return []
    predicted, true = map(np.unique, (overlaps.predictions.image, overlaps.targets.image))
    if min(len(predicted), len(true)) < _FEWEST_OBJECTS or len(np.intersect1d(predicted, true)):
        return []
    return [
        f"None of the {len(predicted):,} images with predictions is among the {len(true):,} with "
        "targets. Check that both sets are of the same images, under the same keys."
    ]


def _hardly_overlap(overlaps: Overlaps) -> bool:
    has_predictions = np.bincount(overlaps.predictions.image, minlength=overlaps.images) > 0
    in_reach = np.count_nonzero(has_predictions.take(overlaps.targets.image))
    reached = np.count_nonzero(np.bincount(_good_pairs(overlaps)[1]))
    return _LEAST_GAIN * int(reached) < min(int(in_reach), len(overlaps.rank))


def _units(sample: Batch) -> list[str]:
    sides = ("predictions", sample.prediction_shapes.xyxy), ("targets", sample.target_shapes.xyxy)
    for (name, small), (other, large) in (sides, sides[::-1]):
        is_normalised = np.abs(small).max() <= LARGEST_NORMALISED and (small % 1).any()
        if is_normalised and np.median(large.max(axis=1)) > _LEAST_GAIN * LARGEST_NORMALISED:
            return [
                f"`{name}` look normalised, with no coordinate above {small.max():.3g}, but "
                f"`{other}` are in pixels. Multiply them by each image's width and height, or read "
                "them with `resolution_wh`."
            ]
    return []


def _reached(a: Floats, image: Ints, b: Floats, target_image: Ints) -> int:
    """Count the boxes of `b` that one of `a` on the same image overlaps well."""
    boxes, targets = _core.prepare(Kind.BOXES, a), _core.prepare(Kind.BOXES, b)
    keys = image.astype(np.int64) + 1, target_image + 1  # no key may be negative
    _, j, _ = _core.pairs(boxes, targets, Divisor.UNION, _GOOD_OVERLAP, *keys, most=_MOST_PAIRS)
    return len(np.unique(j))


def _stems(sets: SetPair) -> list[str]:
    """Try the predictions' keys as the stems of file names, which is what Ultralytics writes."""
    predicted, true = sets.predictions, sets.targets
    by_stem, counts = true.images.by_stem(), np.diff(predicted.offsets)
    named = np.array([by_stem.get(key, -1) for key in predicted.keys], np.int64)
    keyed = np.array([true.places.get(key, -1) for key in predicted.keys], np.int64)
    images = ((counts > 0) & (named >= 0) & (named != keyed)).nonzero()[0][:_SAMPLE]
    if not len(images):
        return []
    i = predicted.rows_of(images)
    j = true.rows_of(np.union1d(named[images], keyed[images]))
    a, b = (
        side.measured(MetricTarget.BOXES, rows).shapes.xyxy
        for side, rows in ((predicted, i), (true, j))
    )
    try:
        now, then = (_reached(a, to[predicted.image[i]], b, true.image[j]) for to in (keyed, named))
    except TooManyPairsError:
        return []
    in_reach = min(len(a), len(true.rows_of(named[images])))
    if then < max(_LEAST_GAIN * now + _FEWEST_OBJECTS, in_reach / 3):
        return []
    key, other = predicted.keys[images[0]], true.keys[named[images[0]]]
    return [
        "The sets hardly overlap, but would if the predictions' image ids were the stems of file "
        f"names: their image {key!r:.60} looks like {other!r:.60} of the targets. Give each result "
        'its "file_name", or the id that its image has in the targets.'
    ]


def _coordinates(sample: Batch, sizes: Ints) -> list[str]:
    """Try the usual slips on the envelopes of some images."""
    a, b = sample.prediction_shapes.xyxy, sample.target_shapes.xyxy

    def reached(xyxy: Floats, image: Ints) -> int:
        return _reached(xyxy, image, b, sample.targets.image)

    slips = chain(_slips(sample), _rescalings(sample, sizes))
    try:
        now = reached(a, sample.predictions.image)
        then, slip = max((reached(xyxy, image), slip) for slip, xyxy, image in slips)
    except TooManyPairsError:
        return []
    if then < max(_LEAST_GAIN * now + _FEWEST_OBJECTS, min(len(a), len(b)) / 3):
        return []
    return [
        f"The sets hardly overlap. In a sample of {len(b):,} targets, {now:,} are overlapped well, "
        f"but {then:,} would be if the predictions {slip}"
    ]


def _slips(sample: Batch) -> Iterator[tuple[str, Floats, Ints]]:
    """Yield each change to the predictions: its words and fix, the new boxes and their images."""
    a = sample.prediction_shapes.xyxy
    image, first, second = sample.predictions.image, a[:, :2], a[:, 2:]
    corners, centred = (
        np.hstack([first, first + second]),
        np.hstack([first - second / 2, first + second / 2]),
    )
    yield "were (x, y, w, h). Convert them with `xywh_to_xyxy`.", corners, image
    yield "were (cx, cy, w, h). Convert them with `xcycwh_to_xyxy`.", centred, image
    # The same slips within a file, whose reader has converted the numbers as its format says.
    size = second - first
    half = np.tile(size / 2, 2)
    in_coco = 'Write COCO\'s "bbox" as [left, top, width, height].'
    yield f"had (x1, y1, x2, y2) in their file. {in_coco}", np.hstack([first, size]), image
    yield f"had centres in their file. {in_coco}", a - half, image
    yield "had top left corners in their file. Write YOLO's `cx cy w h`.", a + half, image
    yield "had x and y swapped. Pass x first.", a[:, [1, 0, 3, 2]], image
    for step, which in ((1, "next"), (-1, "previous")):
        yield f"were of the {which} image. Check both sets' keys or order.", a, image + step


def _rescalings(sample: Batch, sizes: Ints) -> Iterator[tuple[str, Floats, Ints]]:
    """Likewise, for predictions that are still in the frame of the model's input.

    Each image's best predictions, as many as it has targets, should be spread as those are.
    """
    image, target_image = sample.predictions.image, sample.targets.image
    a, b = (
        side.xyxy.reshape(-1, 2, 2) for side in (sample.prediction_shapes, sample.target_shapes)
    )
    is_best = count_within_runs(image) < np.bincount(target_image, minlength=len(sizes))[image]
    best = a[_core.best_first(sample.predictions.score, image)[is_best]].reshape(-1, 2)
    if not (best.std(axis=0) > 1e-6 * np.abs(a).max()).all():
        return
    # For each image, the origin and the unit in which the input has the same coordinates.
    size = sizes[:, None].astype(np.float64)
    zero, longest = 0 * size, size.max(axis=2, keepdims=True)
    frames = [(zero, zero + 1)]
    if sizes.all():
        frames += [(zero, size), (zero, longest), (size / 2, longest)]  # stretched, padded, centred
    for origin, unit in frames:
        framed = (b - origin[target_image]) / unit[target_image]
        true = framed[np.isin(target_image, image)].reshape(-1, 2)
        scale = true.std(axis=0) / best.std(axis=0)
        if np.abs(scale * unit - 1).max() > 0.1:  # a mere offset is what a poor model has too
            fitted = (a - best.mean(axis=0)) * scale + true.mean(axis=0)
            slip = "were rescaled. Map them from the model's input back to each image's own size."
            yield slip, (fitted * unit[image] + origin[image]).reshape(-1, 4), image
