"""YOLO's text files: a class and normalised numbers on each line."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, takewhile
from os import PathLike
from typing import Any, Literal, NamedTuple

import numpy as np

from geomkit import _bridges, _checks, _rings, _simplify
from geomkit._arrays import Bools, Floats, Ints, corner_envelopes, offsets_of
from geomkit._formats import files, geometries, linking, saving, writing, yolo_sets
from geomkit._formats.collection import Labels, as_labels, lent_by, table_of
from geomkit._formats.geometries import Batch
from geomkit._formats.linking import NOT_FOUND, Classes, Images
from geomkit._formats.reading import Faults, LineError, Lines, is_number, not_numbers, rows_with
from geomkit._formats.table import FARTHEST_NORMALISED, LabelSet
from geomkit._formats.writing import Converted, Tally, WriteReport
from geomkit._formats.yolo_sets import NAMES_FILE, Split
from geomkit._geometry import BOXES, QUADS, DetectionsLike
from geomkit._rings import Nested

# Corners may leave the image a little. Where more than this share of the shapes leaves it by more
# than this share of its size, the columns are probably other ones.
_MANY = _FAR = 0.1
# A ring among boxes stays nearer than this, which tells it from a box with a score and a track id.
_FARTHEST_AMONG_BOXES = 0.5
# A normalised number keeps this many decimals of a pixel, and at most as many as float64 holds.
_PIXEL_DECIMALS, _MOST_DECIMALS = 8, 15
# Simplifying stops this far above the bound, so that rounding cannot take an IoU below it.
_MARGIN = 1e-6
# Class ids below this can be YOLO's numbers as they are. ImageNet has 21,000 classes.
_MOST_CLASSES = 100_000


class _Task(NamedTuple):
    layout: str
    fewest: int  # pairs of numbers
    most: float


_TASKS = {
    "detect": _Task("`cx cy w h`", 2, 2),
    "obb": _Task("the 8 of four corners", 4, 4),
    "segment": _Task("three or more points, or `cx cy w h`", 2, np.inf),
}


def read_yolo(
    folder: str | PathLike[str],
    *,
    task: Literal["detect", "obb", "segment"],
    split: str = "val",
    images: str | PathLike[str] | None = None,
    resolution_wh: tuple[int, int] | Mapping[Any, tuple[int, int]] | None = None,
    classes: Mapping[int, str] | Sequence[str] | None = None,
    like: Labels | None = None,
    on_error: Literal["raise", "skip"] = "raise",
) -> Labels:
    """Read YOLO labels or predictions, one file an image. Keys are file stems.

    Where the images are found, each is a key, with or without a label file, and has the size in
    its header. That needs Pillow, and a `data.yaml` needs PyYAML: the extra `labels` has both.

    Args:
        folder: A folder of `.txt` files in UTF-8, each of at most 1 GiB; a `data.yaml`; or an
            export's root, which holds that file or `labels/`.
        task: What follows the class on a line: `cx cy w h`, four corners, or a ring. One more
            number is the score. Rings become polygons, and masks too if sizes are known.
        split: Which split to read, where a `data.yaml` or a root has splits.
        images: The folder of the images, if there is no `data.yaml`.
        resolution_wh: `(width, height)` of all images, or of each by key; a key that has no file
            is an image without objects. With no size from here, `like` or the images, in that
            order, coordinates stay normalised.
        classes: A list of names, or names by id. None takes those in `data.yaml` or `classes.txt`.
        like: Another set, which lends its images, their sizes and its class ids. Files find their
            image by its key or its `file_name`, and named classes their id by name.
        on_error: `"skip"` leaves out what cannot be read, with one warning. `Labels.skipped` then
            says where and why.

    Raises:
        ValueError: Naming the file, the line and the cause, for a line that is damaged or does
            not fit `task`, or an image or class that is unknown.
        OSError: If the folder or a file cannot be read.
        ImportError: If PyYAML or Pillow is needed, and missing.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = pathlib.Path(folder, "a.txt").write_text("0 .5 .5 .25 .5 .9")
        ...     found = read_yolo(folder, task="detect", resolution_wh=(80, 40), classes=["cat"])
        >>> found["a"].xyxy.tolist(), found["a"].confidence.tolist()
        ([[30.0, 10.0, 50.0, 30.0]], [0.9])
    """
    _checks.choice(task, "task", tuple(_TASKS))
    faults, lent = Faults.of(on_error), lent_by(like)
    found = yolo_sets.find(folder, split, images, classes, faults)
    return as_labels(_read(found, task, resolution_wh, lent, faults), faults)


def _read(
    split: Split, task: str, resolution_wh: object, like: LabelSet | None, faults: Faults
) -> LabelSet:
    lent = like.lent_classes if like else None
    by_name = Classes(split.names, True) if split.names else lent or Classes({}, False)
    lines = Lines(split.labels, faults, partial(_take_class, by_name))
    ids, confidence, points, counts = _columns(lines, task, faults)
    del lines
    known, image = _images(split, faults.places.source, resolution_wh, like, faults)
    normalised = resolution_wh is None and not split.images and not known.sizes.any()
    scale = np.ones_like(known.sizes) if normalised else known.sizes
    scale = np.vstack([scale, [1, 1]])[image]  # the last is for NOT_FOUND, which is refused
    faults.require(scale.all(axis=1), "this image has no size. Add it to `resolution_wh`.")
    class_id, classes = linking.find_classes(ids, split.names, lent, faults)

    if not (is_sound := faults.are_sound()).all():  # a refused row may have any number of points
        points, counts = points[is_sound.repeat(counts)], counts[is_sound]
        image, class_id = image[is_sound], class_id[is_sound]
        confidence, scale = confidence[is_sound], scale[is_sound]
        faults.drop_refused()
    xyxy, corners, rings = _shapes(points, counts, scale, task)
    _warn_of_other_columns(xyxy, scale, task, faults)
    assumed = {"class ids": not split.names, "columns": not np.isnan(confidence).all()}
    return LabelSet(
        images=known,
        class_list=classes,
        image=image,
        class_id=class_id,
        confidence=confidence,
        xyxy=xyxy,
        corners=corners,
        rings=rings,
        normalised=normalised,
        assumed=frozenset(filter(assumed.get, assumed)),
    )


def _take_class(classes: Classes, fields: list[str], line: str) -> str:
    """Return the id of a line's class as text."""
    if fields[0].isdecimal() or is_number(fields[0]):
        return fields.pop(0)
    if not is_number(fields[-1]):
        raise LineError(not_numbers(fields))
    words = list(takewhile(lambda field: not is_number(field), fields))
    ids = classes.named(name := _checks.tidy_name(" ".join(words)))
    if len(ids) > 1:
        raise LineError(linking.ambiguous(name, ids))
    if not ids:
        raise LineError(
            f"{name!r:.60} is neither a number nor the name of a class. Pass the "
            "names as `classes`; write decimals with a point."
        )
    del fields[: len(words)]
    return str(ids[0])


def _columns(lines: Lines, task: str, faults: Faults) -> tuple[Ints, Floats, Floats, Ints]:
    """Return each row's class and any score, the pairs of numbers between, and their counts."""
    numbers, ends, following = lines.numbers, lines.offsets[1:], np.diff(lines.offsets)
    counts, is_scored = following >> 1, (following & 1).astype(bool)
    is_coordinate, scores = np.ones(len(numbers), bool), np.full(len(counts), np.nan)
    is_coordinate[ends[is_scored] - 1] = False
    scores[is_scored] = numbers[~is_coordinate]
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
    given = np.array(list(map(float, lines.words)))
    is_id = (given >= 0) & (given <= _checks.FARTHEST_PIXEL) & (given == np.floor(given))
    faults.require(is_id[lines.word_of_rows], "the class is not a whole number from 0. Fix it.")
    whole = np.where(is_id, given, 0).astype(np.int64)[lines.word_of_rows]
    _check_scores(scores, is_scored, faults)
    faults.require(
        ~reach(-FARTHEST_NORMALISED, FARTHEST_NORMALISED),
        "the coordinates are far outside 0 to 1. Divide pixels by the image's width and height, "
        "and remove any track id.",
    )
    is_negative = (counts == 2) & reach(0, np.inf)
    is_negative[is_negative] = (points[starts[:-1][is_negative] + 1] < 0).any(axis=1)
    faults.require(~is_negative, "the box has a negative size. Write `class cx cy w h`.")
    return whole, scores, points, counts


def _check_scores(last: Floats, is_scored: Bools, faults: Faults) -> None:
    if not is_scored.any():
        return
    faults.require(
        ~is_scored | ((last >= 0) & (last <= 1)),
        "the last column is no score, which lies in 0 to 1. If it is a track id, remove it.",
    )
    faults.all_or_none(
        is_scored,
        f"there is no score, but {faults.where(int(is_scored.argmax()))} has one. Score all lines "
        "or none.",
        "there is a score, or one number too many, but most lines have none. Score all or none.",
    )


def _images(
    split: Split, file: Ints, resolution_wh: object, like: LabelSet | None, faults: Faults
) -> tuple[Images, Ints]:
    """Return the images, and that of each row from its `file`."""
    if like:
        known = like.images
    elif split.images:
        keys = sorted(split.images)
        known = replace(Images.unsized(keys), file_names=[split.file_name(key) for key in keys])
    else:
        by_key = resolution_wh if isinstance(resolution_wh, Mapping) else {}
        known = Images.unsized(sorted({*split.keys, *map(str, by_key)}))
    known = known.with_tiles(split.keys)
    names = [
        *split.keys,
        *split.images,
        *(resolution_wh if isinstance(resolution_wh, Mapping) else ()),
    ]
    found = {name: known.find(name) for name in names if isinstance(name, str)}
    places: dict[Any, int] = {name: place for name, place in found.items() if place != NOT_FOUND}
    places |= {} if like else known.places
    image = known.of_rows(
        split.keys, [places.get(key, NOT_FOUND) for key in split.keys], file, faults
    )

    sizes = linking.with_resolution(known.sizes, resolution_wh, known.by_id | places | known.places)
    for key, path in split.images.items():
        if key in places and not sizes[places[key], 0]:
            try:
                sizes[places[key]] = files.shown_size(path)
            except ValueError as error:
                faults.note((-1, 0), str(error))
    return replace(known, sizes=sizes), image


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


# Writing


def write_yolo(
    labels: Mapping[Any, DetectionsLike],
    folder: str | PathLike[str],
    *,
    task: Literal["detect", "obb", "segment"],
    min_iou: float = 1.0,
    overwrite: bool = False,
) -> WriteReport:
    """Write a YOLO file for each image, and `classes.txt`. A score is the last number of its line.

    Classes are numbered from 0, in the order of their ids. Crowds are left out, and reported.

    Args:
        labels: `Labels` that know their images' sizes or are normalised, or `Detections` with masks
            by key. A file is named by the stem of its image's file name, or else by its key.
        folder: Where the files go. It is made if need be.
        task: `"detect"` writes boxes, clipped to the image. `"obb"` writes corners, unclipped:
            those of the smallest rectangle for a polygon or a mask. `"segment"` writes one clipped
            ring for each row, which the even-odd rule and the winding rule fill alike.
        min_iou: From 0 to 1, for `"segment"`: vertices are dropped while the ring's exact IoU with
            the original is at least this. Only clipping can take a row below it.
        overwrite: Write to a folder that has files, and replace those of the same names.

    Raises:
        ValueError: For an image without a size, scores outside 0 to 1 or on only some rows, a
            damaged shape, names that are unfit or would collide, or `"obb"` of normalised rings.
        FileExistsError: If the folder has files and `overwrite` is false, or it has other `.txt`
            files, which would be read as part of the set.
        OSError: If a file cannot be written. Any old set is then unchanged.

    Examples:
        >>> import pathlib, tempfile, geomkit as gk
        >>> roof = [[0, 0], [40, 1], [80, 0], [80, 20], [0, 20]]
        >>> image = gk.Detections.from_polygons([roof], class_id=[3])
        >>> labels = Labels({"a": image}, {3: "roof"}, resolution_wh=(80, 40))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     report = write_yolo(labels, folder, task="segment", min_iou=0.95)
        ...     pathlib.Path(folder, "a.txt").read_text().splitlines(), report.iou.tolist()
        (['0 0.0 0.0 1.0 0.0 1.0 0.5 0.0 0.5'], [0.975])
    """
    place = files.path_of(folder, "folder", "the path of a folder")
    _checks.choice(task, "task", tuple(_TASKS))
    if (min_iou := _checks.number(min_iou, "min_iou", 0, 1)) < 1 and task != "segment":
        raise ValueError(f'`min_iou` is {min_iou}, but only "segment" simplifies. Leave it out.')
    table, overwrite = table_of(labels), _checks.flag(overwrite, "overwrite")
    if not table.normalised:
        writing.require_sizes(table, "YOLO's coordinates")
    writing.require_own_ids(table)
    writing.require_settled_ids(table)
    classes, names = _class_names(table), [f"{name}.txt" for name in saving.image_names(table)]
    saving.refuse_names(
        table, names, lambda name: saving.on_any_disk(name) == NAMES_FILE, "that is taken"
    )
    numbers = np.searchsorted(list(classes), table.class_id)
    tally = Tally(
        table, partial(_converted, table, numbers, task, min_iou, writing.is_scored(table))
    )
    listed = "".join(f"{name}\n" for name in classes.values()).encode()
    names.append(NAMES_FILE)
    contents = chain(writing.by_image(table, tally.by_row()), [listed])
    saving.save_folder(place, names, contents, overwrite)
    return tally.report(names, writing.renamed(table, classes), holds=["iscrowd"])


def _class_names(table: LabelSet) -> dict[int, str]:
    """Return the name of each class id, in the order of YOLO's numbers."""
    given = table.classes
    if not table.declared and given and min(given) >= 0 and max(given) < _MOST_CLASSES:
        # Only those that occur are known, so closing the gaps would number each split its own way.
        given = {class_id: given.get(class_id, "") for class_id in range(max(given) + 1)}
    names = {class_id: writing.one_line(name, class_id) for class_id, name in given.items()}
    # Classes that shared a name before may still do so, since the lines have numbers.
    distinct = {name: names[class_id] for class_id, name in table.classes.items()}
    saving.require_distinct([*distinct.values()], [*distinct], "classes", writing.how_to_rename())
    return names


def _converted(
    table: LabelSet, numbers: Ints, task: str, min_iou: float, is_scored: bool, batch: Batch
) -> Converted:
    """Return the lines of some rows. `numbers` has YOLO's class for each of the set's rows."""
    sizes = np.ones_like(batch.sizes) if table.normalised else batch.sizes
    decimals = np.minimum(_PIXEL_DECIMALS + geometries.digits(sizes), _MOST_DECIMALS)
    decimals[:] = _MOST_DECIMALS if table.normalised else decimals
    windows = np.hstack([np.zeros(sizes.shape), sizes])
    points, offsets, had_area = _POINTS[task](batch, windows, min_iou)

    # What is measured is what a reader will make of the rounded numbers.
    counts = np.diff(offsets)
    scale = sizes.repeat(counts, axis=0)
    points = geometries.rounded(points / scale, decimals.repeat(counts, axis=0))
    written = _as_read(points * scale, offsets, task)
    xyxy = written.xyxy
    unfit = {
        writing.CROWD: table.iscrowd[batch.rows],
        writing.NO_GEOMETRY: ~batch.has_geometry,
        writing.NO_AREA: ~had_area,
        writing.OFF_THE_IMAGE: BOXES.prepare(_rings.shared_boxes(xyxy, windows)).area <= 0,
        writing.OUT_OF_RANGE: (np.abs(xyxy) > FARTHEST_NORMALISED * np.tile(sizes, 2)).any(axis=1),
    }
    flat, offsets = points.ravel(), 2 * offsets
    if is_scored:
        flat = np.insert(flat, offsets[1:], writing.scores_of(table, batch, "YOLO"))
        offsets = offsets + np.arange(len(offsets))
    fields = zip(numbers[batch.rows].tolist(), writing.spelled(flat, offsets), strict=True)
    return Converted([b"%d %s\n" % own for own in fields], batch.iou(written), xyxy, unfit)


# Each task's pairs of numbers in pixels, where each row's begin, and which rows had any area.
_Points = tuple[Floats, Ints, Bools]


def _centres_and_sizes(batch: Batch, windows: Floats, min_iou: float) -> _Points:
    near, far = np.hsplit(_rings.shared_boxes(batch.boxes, windows), 2)
    points = np.hstack([(near + far) / 2, np.maximum(far - near, 0)]).reshape(-1, 2)
    return points, offsets_of(np.full(len(batch), 2)), BOXES.prepare(batch.boxes).area > 0


def _corners(batch: Batch, windows: Floats, min_iou: float) -> _Points:
    corners = batch.rectangles()
    return *_rings.of_array(corners)[:2], QUADS.area(corners) > 0


def _one_ring(batch: Batch, windows: Floats, min_iou: float) -> _Points:
    originals = batch.outlines._prepared
    clipped = _rings.clip(batch.outlines._nested, windows)
    simpler, _ = _simplify.simplify_shapes(clipped, min(min_iou + _MARGIN, 1), originals)
    return *_bridges.join(simpler), originals.area > 0


_POINTS = {"detect": _centres_and_sizes, "obb": _corners, "segment": _one_ring}


def _as_read(points: Floats, offsets: Ints, task: str) -> Nested:
    if task == "segment":
        return _rings.of_rings(points, offsets)
    if task == "obb":
        return _rings.of_array(QUADS.prepare(points.reshape(-1, 4, 2)).values)
    centre, half = points[0::2], points[1::2] / 2
    return _rings.of_array(BOXES.as_corners(np.hstack([centre - half, centre + half])))
