"""Find out whether low figures come from two sets that missed each other, and not a poor model.

That needs positive evidence: one simple change, to the classes or to the coordinates, under which
the sets would agree. It is an error where no model could have given that evidence, and else a hint.
"""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from geomkit import _core
from geomkit._arrays import Bools, Floats, Ints, count_within_runs
from geomkit._core import Divisor, Pairs, TooManyPairsError
from geomkit._geometry import BOXES, QUADS, Geometry
from geomkit._scoring import (
    LARGEST_NORMALISED,
    ROWS_PER_BATCH,
    Batch,
    InLabels,
    Overlaps,
    Side,
    Stream,
    read_batch,
    take_pairs,
)
from geomkit._scoring.scores import best_of_each
from geomkit._wording import either

_GOOD_OVERLAP = 0.5
# A change is worth a hint if it triples the objects that agree, and then adds a few.
_FEWEST_OBJECTS, _LEAST_GAIN = 5, 3
# For an error it must add most of a sample's objects: at least 10, and 30 are enough.
_BEYOND_CHANCE = 10, 30
_CHANCE = 1e-6  # the most that a model which guesses its classes has of getting an error
_MOST_PAIRS = 2**18  # are looked at, so that a pile costs no more than COCO's validation set


class _Slip(NamedTuple):
    """The predictions of a sample, as they would be without one mistake."""

    words: str  # the mistake and its fix
    xyxy: Floats
    image: Ints


def hint(message: str) -> None:
    """Warn at the line that called into geomkit."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("geomkit."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def check_sets(predicted: Side, true: Side, stream: Stream, overlaps: Overlaps) -> None:
    """Raise a `ValueError`, or give a hint, if two whole sets missed each other."""
    listed = [*true.table.classes] if isinstance(true, InLabels) and true.table.declared else None
    check_classes(overlaps, stream.class_names(), predicted.assumed, listed)
    if _hardly_overlap(overlaps):
        _check_coordinates(predicted, true, stream)
    if not len(overlaps.pairs[0]):
        ours, theirs = (np.flatnonzero(side.counts) for side in (predicted, true))
        if min(len(ours), len(theirs)) >= _FEWEST_OBJECTS and not np.isin(ours, theirs).any():
            hint(
                f"None of the {len(ours):,} images with predictions is among the {len(theirs):,} "
                "with targets. Check that both sets are of the same images, under the same keys."
            )


# Classes


def check_classes(
    overlaps: Overlaps,
    names: Mapping[int, str],
    assumed: frozenset[str] = frozenset(),
    listed: list[int] | None = None,
) -> None:
    """Raise a `ValueError`, or give a hint, if the sides number their classes differently.

    A model can learn one class as another. So it is an error only if a reader took the predictions'
    ids on trust (see `assumed`), and naming them settles it. `listed` has every true class.
    """
    votes = _Votes.of(overlaps)
    # The files leave open whether these ids count from 1, and not one object says that they do not.
    count_from_1 = "open ids" in assumed and set((votes.predicted - votes.true).tolist()) == {1}
    if found := _shift(votes, count_from_1) or _renaming(votes, names):
        cells, message = found
        message += either("", _flag_for(votes, cells, listed))
        are_foreign = listed is not None and not np.isin(votes.predicted[cells], listed).any()
        swapped = votes.is_swapped, np.isin(votes.true, votes.true[votes.is_swapped])
        is_proven = votes.prove(cells) or votes.prove(*swapped) or (are_foreign and not votes.right)
        if count_from_1 or ("class ids" in assumed and is_proven):
            raise ValueError(message)
        hint(message)
    if listed is not None and len(unlisted := np.setdiff1d(overlaps.classes.ids, listed)):
        hint(
            f"{np.isin(overlaps.predictions.class_id, unlisted).sum():,} predictions have a class "
            f"that the targets do not list, such as {unlisted[0]}, so no AP counts them. Check "
            "that both sets number their classes alike."
        )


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
        best, side = best_of_each(overlaps.predictions.score[i], j), len(classes.ids) + 1
        cells = classes.of_targets[j[best]] * side + classes.of_predictions[i[best]]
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

    def prove(self, cells: Bools, among: Bools | bool = True) -> bool:
        """Return whether these cells have most of the votes `among` some, and too many for chance.

        The classes of a model that guesses are independent of the true ones. Chernoff's bound gives
        its chance of so many votes, which is multiplied by the number of ways to pair the classes.
        """
        tally = self.tally * among
        total = max(tally.sum(), 1)
        lines = (np.unique(ids, return_inverse=True)[1] for ids in (self.true, self.predicted))
        rows, columns = (np.bincount(line, tally)[line] for line in lines)
        seen, expected = tally[cells].sum() / total, (rows * columns)[cells].sum() / total**2
        if seen <= max(expected, 0.5):
            return False
        divergence = seen * math.log(seen / expected)
        if seen < 1:
            divergence += (1 - seen) * math.log((1 - seen) / (1 - expected))
        is_shift = len(np.unique((self.predicted - self.true)[cells])) == 1
        ways = (1 if is_shift else cells.sum()) * math.log(2 * len(np.unique(self.predicted)))
        return bool(ways - total * divergence < math.log(_CHANCE))

    def __str__(self) -> str:
        return (
            f"Of {self.tally.sum():,} targets that a prediction overlaps well, {self.right:,} have "
            "its class"
        )


def _good_pairs(overlaps: Overlaps) -> Pairs:
    good = overlaps.pairs[2][:_MOST_PAIRS] >= _GOOD_OVERLAP
    return take_pairs(overlaps.pairs, good.nonzero()[0])


def _shift(votes: _Votes, is_evident: bool) -> tuple[Bools, str] | None:
    """Return the cells that one shift of the ids would make right, and the words for that."""
    if not votes.is_renaming.any():
        return None
    shifts = votes.predicted - votes.true
    shift = int(shifts[(votes.tally * votes.is_renaming).argmax()])
    shifted, cells = int(votes.tally[shifts == shift].sum()), votes.is_renaming & (shifts == shift)
    if shifted < 0.9 * votes.renamed or not (is_evident or votes.convince(shifted, cells)):
        return None
    step = f"{'+' if shift > 0 else '-'} {abs(shift)}"
    fix = (
        " Name their ids as you read them, as in `read_coco(..., like=targets, "
        f"classes={{k {step}: name for k, name in targets.classes.items()}})`, or correct their "
        "`class_id`."
    )
    return shifts == shift, (
        f"{votes}, but {shifted:,} would after a shift: the predictions' class ids look shifted by "
        f"{shift:+}.{either(fix, '')}"
    )


def _renaming(votes: _Votes, names: Mapping[int, str]) -> tuple[Bools, str] | None:
    """Likewise for any other change of ids."""
    cells = votes.is_renaming
    if not votes.convince(votes.renamed, cells):
        # A few classes, among sound ones.
        cells = votes.is_swapped | (votes.is_clear & (votes.tally >= 2 * _FEWEST_OBJECTS))
    if not cells.any():
        return None

    def named(label: int) -> str:
        return f"{label} ({names[label]!r:.40})" if label in names else str(label)

    largest = cells.nonzero()[0][(-votes.tally[cells]).argsort(kind="stable")[:3]]
    examples = zip(votes.true[largest].tolist(), votes.predicted[largest].tolist(), strict=True)
    listed = ", ".join(f"{named(true)} is predicted as {other}" for true, other in examples)
    fix = (
        " If the sets number their classes differently, name the predictions' ids as you read "
        "them, with `read_coco(..., like=targets, classes=...)`, or correct their `class_id`."
    )
    return cells, (
        f"{votes}, but {votes.tally[cells].sum():,} others would after a renaming: class {listed}."
        + either(fix, "")
    )


def _flag_for(votes: _Votes, cells: Bools, listed: list[int] | None) -> str:
    """Return the command line's fix. The model may count the listed classes in their order."""
    places = votes.true if listed is None else np.searchsorted(listed, votes.true)
    firsts, tally = (votes.predicted - places)[cells], votes.tally[cells]
    if tally[firsts == (first := firsts[tally.argmax()])].sum() >= 0.9 * tally.sum():
        return f" Pass --classes-from {first}."
    return (
        " Pass the model's names in its own order with --classes, and --classes-from its first id."
    )


# Coordinates and images


def _hardly_overlap(overlaps: Overlaps) -> bool:
    has_predictions = np.bincount(overlaps.predictions.image, minlength=overlaps.images) > 0
    in_reach = np.count_nonzero(has_predictions[overlaps.targets.image])
    reached = np.count_nonzero(np.bincount(_good_pairs(overlaps)[1]))
    return _LEAST_GAIN * int(reached) < min(int(in_reach), len(overlaps.rank))


def _check_coordinates(predicted: Side, true: Side, stream: Stream) -> None:
    """Try the usual slips on the envelopes of some images, from the first with both sides' rows."""
    counts = np.array([predicted.counts, true.counts])
    start = int(counts.all(axis=0).argmax())
    count = max(int(counts[:, start:].sum(axis=0).cumsum().searchsorted(ROWS_PER_BATCH)), 1)
    run = slice(start, start + count)
    ours, theirs = predicted.part(run), true.part(run)
    sample = read_batch(ours, theirs, stream.geometry, stream.settings)
    _require_one_unit(sample)
    slips = chain(
        _other_forms(sample),
        _rescalings(sample, theirs.sizes()),
        _score_first(sample, ours, stream.geometry),
        _by_stem(predicted, true, run, stream.geometry),
    )
    a, b = sample.prediction_shapes.xyxy, sample.target_shapes.xyxy
    try:
        now = _reached(a, sample.predictions.image, sample)
        tried = ((_reached(slip.xyxy, slip.image, sample), slip) for slip in slips)
        then, (words, xyxy, image) = max(tried, key=lambda pair: pair[0])
        # A model that ignores its input can gain by a change too, but then on any image alike.
        by_chance = max(now, _reached(xyxy, image + 2, sample))
    except TooManyPairsError:
        return
    in_reach = min(len(a), len(b))
    if then < max(_LEAST_GAIN * now + _FEWEST_OBJECTS, in_reach / 3):
        return
    message = (
        f"The sets hardly overlap. In a sample of {len(b):,} targets, {now:,} are overlapped well, "
        f"but {then:,} would be if the predictions {words}"
    )
    if then >= _LEAST_GAIN * by_chance + np.clip(0.8 * in_reach, *_BEYOND_CHANCE):
        raise ValueError(message)
    hint(message)


def _reached(xyxy: Floats, image: Ints, sample: Batch) -> int:
    """Count the targets whose envelope one of `xyxy` on the same image overlaps well."""
    a, b = BOXES.prepare(xyxy), BOXES.prepare(sample.target_shapes.xyxy)
    keys = image + 1, sample.targets.image + 1  # no key may be negative
    _, j, _ = _core.pairs(a, b, Divisor.UNION, _GOOD_OVERLAP, *keys, most=_MOST_PAIRS)
    return len(np.unique(j))


def _require_one_unit(sample: Batch) -> None:
    sides = ("predictions", sample.prediction_shapes.xyxy), ("targets", sample.target_shapes.xyxy)
    for (name, small), (other, large) in (sides, sides[::-1]):
        is_normalised = np.abs(small).max() <= LARGEST_NORMALISED and (small % 1).any()
        if is_normalised and np.median(large.max(axis=1)) > _LEAST_GAIN * LARGEST_NORMALISED:
            raise ValueError(
                f"The {name} look normalised, with no coordinate above {small.max():.3g}, but the "
                f"{other} are in pixels. Multiply them by each image's width and height"
                + either(", or read them with `resolution_wh`.", ".")
            )


def _other_forms(sample: Batch) -> Iterator[_Slip]:
    """Yield the boxes that the same numbers are in another form, or on a neighbouring image."""
    a, image = sample.prediction_shapes.xyxy, sample.predictions.image
    first, second = a[:, :2], a[:, 2:]
    fix = either("Convert them with `{}_to_xyxy`.", "Write each box by two of its corners.")
    corners = np.hstack([first, first + second])
    yield _Slip(f"were (x, y, w, h). {fix.format('xywh')}", corners, image)
    centred = corners - np.tile(second / 2, 2)
    yield _Slip(f"were (cx, cy, w, h). {fix.format('xcycwh')}", centred, image)
    # The same slips within a file, whose reader has converted the numbers as its format says.
    size, fix = second - first, 'Write COCO\'s "bbox" as [left, top, width, height].'
    half = np.tile(size / 2, 2)
    yield _Slip(f"had (x1, y1, x2, y2) in their file. {fix}", np.hstack([first, size]), image)
    yield _Slip(f"had centres in their file. {fix}", a - half, image)
    yield _Slip("had top left corners in their file. Write YOLO's `cx cy w h`.", a + half, image)
    yield _Slip("had x and y swapped. Put x first.", a[:, [1, 0, 3, 2]], image)
    for step, which in ((1, "next"), (-1, "previous")):
        yield _Slip(f"were of the {which} image. Check both sets' keys or order.", a, image + step)


def _score_first(sample: Batch, predicted: Side, geometry: Geometry) -> Iterator[_Slip]:
    """Yield the boxes of YOLO lines whose score comes right after the class, and not last."""
    if "columns" not in predicted.assumed or geometry not in (BOXES, QUADS):
        return
    image, last = sample.predictions.image, sample.predictions.score
    size = np.ones((len(image), 2)) if predicted.normalised else predicted.sizes()[image]
    points = sample.prediction_shapes.values.reshape(len(image), -1, 2) / size[:, None]
    if geometry is BOXES:
        points = np.stack([points.mean(axis=1), points[:, 1] - points[:, 0]], axis=1)
    points = np.column_stack([points.reshape(len(image), -1)[:, 1:], last]).reshape(points.shape)
    if geometry is BOXES:
        points = points[:, :1] + points[:, 1:] * [[-0.5], [0.5]]
    points = points * size[:, None]
    words = "had their score right after the class. Move it to the end of each line."
    yield _Slip(words, np.hstack([points.min(axis=1), points.max(axis=1)]), image)


def _by_stem(predicted: Side, true: Side, run: slice, geometry: Geometry) -> Iterator[_Slip]:
    """Yield the boxes on a `run` of images, if keys were file stems, as Ultralytics writes them."""
    if not isinstance(true, InLabels):
        return
    keys, by_stem = true.table.keys, true.table.images.by_stem()
    named = {by_stem.get(key, -1): image for image, key in enumerate(keys)}
    moves = [(named[k], k) for k in range(len(keys))[run] if named.get(k, k) != k]
    if moves:
        parts = [predicted.part(slice(old, old + 1)).shapes(geometry)[0].xyxy for old, _ in moves]
        image = np.repeat([new - run.start for _, new in moves], [len(part) for part in parts])
        words = (
            f"named their images by file stem: their image {keys[moves[0][0]]!r:.60} looks like "
            f'{keys[moves[0][1]]!r:.60} of the targets. Give each result its "file_name", or the '
            "id that its image has in the targets."
        )
        yield _Slip(words, np.concatenate(parts), image.astype(np.int64))


def _rescalings(sample: Batch, sizes: Ints) -> Iterator[_Slip]:
    """Yield the boxes of predictions that are still in the frame of the model's input.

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
            yield _Slip(slip, (fitted * unit[image] + origin[image]).reshape(-1, 4), image)
