"""YOLO's text files: a class and normalised numbers on each line."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from geomkit import _checks
from geomkit._arrays import Bools, Floats, Ints, corner_envelopes, offsets_of
from geomkit._formats import linking, yolo_sets
from geomkit._formats.faults import Faults
from geomkit._formats.linking import NOT_FOUND, Classes, Images
from geomkit._formats.table import FARTHEST_NORMALISED, LabelSet, Rows, assemble
from geomkit._formats.text import Line, LineError, Lines, as_numbers, is_number, rows_with
from geomkit._formats.yolo_sets import Split
from geomkit._polygons.pack import Nested

# Corners may leave the image a little. Where more than this share of the shapes leaves it by more
# than this share of its size, the columns are probably other ones.
_MANY = _FAR = 0.1
# A ring among boxes stays nearer than this, which tells it from a box with a score and a track id.
_FARTHEST_AMONG_BOXES = 0.5


class _Task(NamedTuple):
    layout: str
    fewest: int  # pairs of numbers
    most: float


_TASKS = {
    "detect": _Task("`cx cy w h`", 2, 2),
    "obb": _Task("the 8 of four corners", 4, 4),
    "segment": _Task("three or more points, or `cx cy w h`", 2, np.inf),
}


def read(
    split: Split,
    task: str,
    resolution_wh: object,
    like: LabelSet | None,
    faults: Faults,
) -> LabelSet:
    """Return the label set in some files. The other arguments are those of `read_yolo`."""
    lent = like.class_list if like else None
    by_name = Classes(split.names, True) if split.names else lent or Classes({}, False)
    lines = Lines(split.labels, faults, partial(_read_line, by_name), plain="numbers")
    ids, confidence, points, counts = _columns(lines, task, faults)
    known, image = _images(split, lines.where.file_of_rows(), resolution_wh, like, faults)
    del lines
    normalised = resolution_wh is None and not split.images and not known.sizes.any()
    if not normalised:
        has_size = np.append(known.sizes.all(axis=1), True).take(image)  # NOT_FOUND is refused
        faults.require(has_size, "this image has no size. Add it to `resolution_wh`.")
    class_id, classes = linking.find_classes(ids, split.names, lent, faults)

    points = (
        points
        if (is_sound := faults.are_sound(len(ids))).all()
        else points[is_sound.repeat(counts)]
    )
    kept = faults.drop(len(ids))
    image, class_id, counts = image[kept], class_id[kept], counts[kept]
    scale = np.ones_like(known.sizes) if normalised else known.sizes
    xyxy, corners, rings = _shapes(points, counts, scale.take(image, axis=0), task)
    _warn_of_other_columns(xyxy, scale.take(image, axis=0), task, faults)
    scores = None if confidence is None else confidence[kept]
    rows = Rows(image, class_id, scores, xyxy, corners, rings)
    return assemble(known, classes, rows, faults, normalised=normalised)


def check_task(task: object) -> None:
    """Check the argument `task`."""
    _checks.choice(task, "task", tuple(_TASKS))


def _read_line(classes: Classes, line: Line) -> tuple[str, list[float]]:
    fields = line.fields
    if is_number(fields[0]) or not is_number(fields[-1]):
        return "", as_numbers(fields)
    words = list(takewhile(lambda field: not is_number(field), fields))
    ids = classes.named(name := linking.tidy(" ".join(words)))
    if len(ids) > 1:
        raise LineError(linking.ambiguous(name, ids))
    if not ids:
        raise LineError(
            f"{name!r:.60} is neither a number nor the name of a class. Pass the "
            "names as `classes`; write decimals with a point."
        )
    return "", [ids[0], *as_numbers(fields[len(words) :])]


def _columns(lines: Lines, task: str, faults: Faults) -> tuple[Ints, Floats | None, Floats, Ints]:
    """Return each row's class and any score, the pairs of numbers between, and their counts."""
    numbers, first, last = lines.numbers, lines.offsets[:-1], lines.offsets[1:] - 1
    following = last - first
    counts, is_scored = following >> 1, (following & 1).astype(bool)
    is_coordinate = np.ones(len(numbers), bool)
    is_coordinate[first] = is_coordinate[last[is_scored]] = False
    points, starts = numbers[is_coordinate].reshape(-1, 2), offsets_of(counts)

    def reach(low: float, high: float) -> Bools:
        return rows_with(((points < low) | (points > high)).ravel(), 2 * starts)

    layout, fewest, most = _TASKS[task]
    fits = (counts >= fewest) & (counts <= most)
    if task == "detect" and fits.any() and not fits.all():
        fits |= (counts > 2) & ~reach(-_FARTHEST_AMONG_BOXES, 1 + _FARTHEST_AMONG_BOXES)
    if task == "segment":
        faults.require(
            counts > 0,
            lambda row: (
                f"{following[row]} numbers follow the class, so the segment has no points, as "
                "when a predicted mask was empty. Remove that line."
            ),
        )
    faults.require(
        fits,
        lambda row: (
            f"{following[row]} numbers follow the class, but this task takes {layout}, and "
            "perhaps a score. Check `task`, and remove any track id."
        ),
    )
    ids = numbers.take(first)
    whole = ids.astype(np.int64)
    faults.require((ids >= 0) & (ids == whole), "the class is not a whole number from 0. Fix it.")
    scores = _scores(numbers.take(last), is_scored, faults)
    faults.require(
        ~reach(-FARTHEST_NORMALISED, FARTHEST_NORMALISED),
        "the coordinates are far outside 0 to 1. Divide pixels by the image's width and height, "
        "and remove any track id.",
    )
    is_negative = (counts == 2) & reach(0, np.inf)
    is_negative[is_negative] = (points[starts[:-1][is_negative] + 1] < 0).any(axis=1)
    faults.require(~is_negative, "the box has a negative size. Write `class cx cy w h`.")
    return whole, scores, points, counts


def _scores(last: Floats, is_scored: Bools, faults: Faults) -> Floats | None:
    if not is_scored.any():
        return None
    faults.require(
        ~is_scored | ((last >= 0) & (last <= 1)),
        "the last column is no score, which lies in 0 to 1. If it is a track id, remove it.",
    )
    has_one = faults.all_or_none(
        is_scored,
        f"there is no score, but {faults.where(int(is_scored.argmax()))} has one. Score all lines "
        "or none.",
        "there is a score, or one number too many, but most lines have none. Score all or none.",
    )
    return last if has_one else None


def _images(
    split: Split, file: Ints, resolution_wh: object, like: LabelSet | None, faults: Faults
) -> tuple[Images, Ints]:
    """Return the images, and that of each row from its `file`."""
    if like:
        known = like.images
    elif split.images:
        keys = sorted(split.images)
        known = Images.unsized(keys)._replace(file_names=[split.file_name(key) for key in keys])
    else:
        by_key = resolution_wh if isinstance(resolution_wh, Mapping) else {}
        known = Images.unsized(sorted({*split.keys, *map(str, by_key)}))
    own = {key: place for place, key in enumerate(known.keys)}
    places = known.by_name() | (own if split.images and not like else {})
    image = known.of_rows(
        split.keys, [places.get(key, NOT_FOUND) for key in split.keys], file, faults
    )

    sizes = linking.with_resolution(known.sizes, resolution_wh, places | own)
    for key, path in split.images.items():
        if key in places and not sizes[places[key], 0]:
            try:
                sizes[places[key]] = yolo_sets.shown_size(path)
            except ValueError as error:
                faults.note((-1, 0), str(error))
    return known._replace(sizes=sizes), image


def _shapes(
    points: Floats, counts: Ints, sizes: Ints, task: str
) -> tuple[Floats, Floats | None, Nested | None]:
    """Return the boxes, and any corners or rings. The two points of a box are centre and size."""
    is_box = counts == 2
    if task == "detect" and is_box.all():
        x, y, width, height = points.reshape(-1, 4).T
        xyxy = np.empty((len(x), 4))
        for axis, (middle, length) in enumerate([(x, width), (y, height)]):
            centre, half = middle * sizes[:, axis], length * sizes[:, axis] / 2
            xyxy[:, axis], xyxy[:, axis + 2] = centre - half, centre + half
        return xyxy, None, None
    points *= sizes.repeat(counts, axis=0)
    if task == "obb":
        corners = points.reshape(-1, 4, 2)
        return corner_envelopes(corners), corners, None
    first = offsets_of(counts)[:-1][is_box]
    centre, half = points[first, None], points[first + 1, None] / 2
    of_box = is_box.repeat(counts)
    points = points.repeat(1 + of_box, axis=0)
    corners = centre + half * [[-1, -1], [1, -1], [1, 1], [-1, 1]]
    points[of_box.repeat(1 + of_box)] = corners.reshape(-1, 2)
    each = np.arange(len(counts) + 1, dtype=np.int64)
    rings = Nested(points, offsets_of(counts + 2 * is_box), each, each)
    return rings.xyxy, None, rings if task == "segment" else None


def _warn_of_other_columns(xyxy: Floats, sizes: Ints, task: str, faults: Faults) -> None:
    is_far = np.zeros(len(xyxy), bool)
    for axis, size in enumerate(sizes.T):
        is_far |= (xyxy[:, axis] < -_FAR * size) | (xyxy[:, axis + 2] > (1 + _FAR) * size)
    if (count := np.count_nonzero(is_far)) > _MANY * len(xyxy):
        faults.warnings.append(
            f"{count:,} of {len(xyxy):,} shapes lie far outside their image, the first at "
            f"{faults.where(int(is_far.argmax()))}. The columns may not be those of "
            f'`task="{task}"`: look for a track id after the shape, for pose rows with '
            "keypoints, or for a score that comes second and not last."
        )
