"""YOLO's text files: a class and normalised numbers on each line."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, compress, takewhile
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from geomkit import _bridges, _checks, _rings, _simplify
from geomkit._arrays import Bools, Floats, Ints, corner_envelopes, offsets_of
from geomkit._formats import (
    files,
    geometries,
    linking,
    pictures,
    reading,
    saving,
    writing,
    yolo_sets,
)
from geomkit._formats.collection import Labels, as_labels, lent_by, table_of
from geomkit._formats.geometries import Batch
from geomkit._formats.linking import NOT_FOUND, Classes, Images
from geomkit._formats.reading import Faults, LineError, Lines, is_number, not_numbers, rows_with
from geomkit._formats.table import FARTHEST_NORMALISED, LabelSet
from geomkit._formats.writing import Converted, Tally, WriteReport
from geomkit._formats.yolo_sets import NAMES_FILE, DataSet, Split
from geomkit._geometry import BOXES, QUADS, DetectionsLike
from geomkit._rings import Nested
from geomkit._wording import either

# Corners may leave the image a little. Where more than this share of the shapes leaves it by more
# than this share of its size, the columns may be other ones.
_MANY = _FAR = 0.1
# Ultralytics drops an image if an envelope's centre or size is over 0.01 outside 0 to 1.
_TOLERATED = 0.00999
# A normalised number keeps this many decimals of a pixel, and at most as many as float64 holds.
_PIXEL_DECIMALS, _MOST_DECIMALS = 8, 15
# Simplifying stops this far above the bound, so that rounding cannot take an IoU below it.
_MARGIN = 1e-6
# Class ids below this can be YOLO's numbers as they are. ImageNet has 21,000 classes.
_MOST_CLASSES = 100_000
_TASKS = {
    "detect": "`cx cy w h`, or a ring",
    "obb": "the 8 of four corners",
    "segment": "three or more points, or `cx cy w h`",
}


def read_yolo(
    folder: str | PathLike[str],
    *,
    task: Literal["detect", "obb", "segment"] | None = None,
    split: str | None = None,
    images: str | PathLike[str] | None = None,
    resolution_wh: tuple[int, int] | Mapping[Any, tuple[int, int]] | None = None,
    classes: Mapping[int, str] | Sequence[str] | None = None,
    like: Labels | None = None,
    on_error: Literal["raise", "skip"] = "raise",
) -> Labels:
    """Read YOLO labels or predictions, one file an image. Keys are file stems.

    Where the images are found, each is a key, with or without a label file, and has the size in
    its header. That needs Pillow or tifffile, and a `data.yaml` needs PyYAML: the extra `labels`
    has them.

    Args:
        folder: A folder with `.txt` files at any depth, in UTF-8 and each of at most 1 GiB; a
            `data.yaml` or Darknet's `obj.data`; or an export's root.
        task: What follows the class on a line: `cx cy w h`, four corners, or a ring. One more
            number is the score. Rings become polygons, and masks too if sizes are known; under
            `"detect"`, their envelopes. None is the first of these that every line fits exactly.
        split: Which split to read. None is the only one, or else `"val"`.
        images: The folder of the images, in place of any that the set has.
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
            not fit `task`, or an image, class or split that is unknown.
        OSError: If the folder or a file cannot be read.
        ImportError: If one of those libraries is needed, and missing.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = pathlib.Path(folder, "a.txt").write_text("0 .5 .5 .25 .5 .9")
        ...     found = read_yolo(folder, task="detect", resolution_wh=(80, 40), classes=["cat"])
        >>> found["a"].xyxy.tolist(), found["a"].confidence.tolist()
        ([[30.0, 10.0, 50.0, 30.0]], [0.9])
    """
    if task is not None:
        _checks.choice(task, "task", tuple(_TASKS))
    faults, lent = Faults.of(on_error), lent_by(like)
    path = files.path_of(folder, "folder", "the path of a folder or of a `data.yaml`")
    found = yolo_sets.find(path, split, images, classes, faults)
    return as_labels(_read(found, task, resolution_wh, lent, faults), faults)


def _read(
    split: Split, task: str | None, resolution_wh: object, like: LabelSet | None, faults: Faults
) -> LabelSet:
    lent = like.lent_classes if like else None
    by_name = Classes(split.names, True) if split.names else lent or Classes({}, False)

    def take_class(fields: list[str], line: str) -> str:
        if fields[0].isdecimal() or is_number(fields[0]):
            return fields.pop(0)
        return _take_name(by_name, fields)

    take = partial(_take_pose, take_class, split.keypoints) if split.keypoints else take_class
    lines = Lines(list(split.labels.values()), faults, take)
    if task is None and like and "keypoints" in like.unkept:  # they would pass for a ring
        faults.require(np.diff(lines.offsets) <= 5, _not_a_ring())
    task, ids, confidence, points, counts = _columns(lines, task, faults)
    has_numbers = any(not word.startswith("+") for word in lines.words)
    del lines
    if split.images and not like:
        known, places = pictures.of_labels_among(split.labels, split.folder, split.images)
    else:
        sized = resolution_wh if isinstance(resolution_wh, Mapping) else ()
        known, places = pictures.of_labels(split.labels, like, map(str, sized))
    image = known.of_rows(list(split.labels), places, faults.places.source, faults)
    known, normalised = _sized(known, split, resolution_wh, like, faults)
    scale = np.ones_like(known.sizes) if normalised else known.sizes
    scale = np.vstack([scale, [1, 1]]).take(image, axis=0)  # the last is for NOT_FOUND
    has_tiles = like is not None and len(known.keys) > len(like.keys)
    flags = "--merge-tiles with " * has_tiles + "--images or --resolution"
    how = either("Add it to `resolution_wh`", f"Pass {flags}")
    faults.require(scale[:, 0] > 0, f"this image has no size. {how}.")
    class_id, classes = linking.find_classes(ids, split.names, lent, faults)

    if not (is_sound := faults.are_sound()).all():  # a refused row may have any number of points
        points, counts = points[is_sound.repeat(counts)], counts[is_sound]
        image, class_id = image[is_sound], class_id[is_sound]
        confidence, scale = confidence[is_sound], scale[is_sound]
        faults.drop_refused()
    xyxy, corners, rings = _shapes(points, counts, scale, task)
    _warn_of_other_columns(xyxy, scale, faults)
    assumed = {
        "class ids": not split.names,
        "open ids": has_numbers and not split.names and lent is not None and _may_differ(lent),
        "columns": not np.isnan(confidence).all(),
    }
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
        unkept={"keypoints": len(image)} if split.keypoints else {},
        assumed=frozenset(filter(assumed.get, assumed)),
    )


def _may_differ(lent: Classes) -> bool:
    """Return whether a model that counts from 0 may number these classes in another way."""
    return lent.made_up or (lent.declared and list(lent.names) != list(range(len(lent.names))))


def _take_name(classes: Classes, fields: list[str]) -> str:
    """Remove the name of a line's class, and return its id as text, after a `+`."""
    if not is_number(fields[-1]):
        raise LineError(not_numbers(fields))
    words = list(takewhile(lambda field: not is_number(field), fields))
    ids = classes.named(name := _checks.tidy_name(" ".join(words)))
    if len(ids) > 1:
        raise LineError(linking.ambiguous(name, ids))
    if not ids:
        raise LineError(
            f"{name!r:.60} is neither a number nor the name of a class. Pass the names as "
            f"{either('`classes`', '--classes')}; write decimals with a point."
        )
    del fields[: len(words)]
    return f"+{ids[0]}"


def _take_pose(take_class: Any, keypoints: int, fields: list[str], line: str) -> str:
    """Take the class, and remove the numbers of the key points, which follow the box."""
    word: str = take_class(fields, line)
    if len(fields) > 5:
        if len(fields) - keypoints not in (4, 5):
            raise LineError(
                f"{len(fields)} numbers follow the class, but a box and the key points of "
                f"`kpt_shape` take {4 + keypoints}. Correct one of the two."
            )
        del fields[4 : 4 + keypoints]
    return word


def _columns(
    lines: Lines, named: str | None, faults: Faults
) -> tuple[str, Ints, Floats, Floats, Ints]:
    """Return the task, each row's class and score, the pairs between those, and their counts."""
    numbers, ends, following = lines.numbers, lines.offsets[1:], np.diff(lines.offsets)
    counts, is_scored = following >> 1, (following & 1).astype(bool)
    is_coordinate, scores = np.ones(len(numbers), bool), np.full(len(counts), np.nan)
    is_coordinate[ends[is_scored] - 1] = False
    scores[is_scored] = numbers[~is_coordinate]
    points, starts = numbers[is_coordinate].reshape(-1, 2), offsets_of(counts)

    found = set(np.bincount(counts).nonzero()[0].tolist()) - {0, 1}  # fewer pairs fit no task
    task = named or ("detect" if found <= {2} else "obb" if found == {4} else "segment")
    if task == "segment":
        faults.require(
            counts > 0,
            lambda row: (
                f"{following[row]} numbers follow the class, so the segment has no points, as "
                "when a predicted mask was empty. Remove that line."
            ),
        )
    faults.require(
        counts == 4 if task == "obb" else counts >= 2,
        lambda row: (
            f"{following[row]} numbers follow the class, but this task takes {_TASKS[task]}, and "
            f"perhaps a score. Check {either('`task`', '--task')}, and remove any track id."
        ),
    )
    given = np.array(list(map(float, lines.words)))
    is_id = (given >= 0) & (given <= _checks.FARTHEST_PIXEL) & (given == np.floor(given))
    faults.require(is_id[lines.word_of_rows], "the class is not a whole number from 0. Fix it.")
    whole = np.where(is_id, given, 0).astype(np.int64)[lines.word_of_rows]
    _check_scores(scores, is_scored, faults)
    faults.require(
        ~rows_with((np.abs(points) > FARTHEST_NORMALISED).ravel(), 2 * starts),
        "the coordinates are far outside 0 to 1. Divide pixels by the image's width and height, "
        "and remove any track id.",
    )
    if named != "obb" and found - {2}:
        is_whole = (points >= 2) & (points % 1 == 0)  # such as a key point's visibility
        faults.require((counts <= 2) | ~rows_with(is_whole.ravel(), 2 * starts), _not_a_ring())
    is_negative = (counts == 2) & rows_with((points < 0).ravel(), 2 * starts)
    is_negative[is_negative] = (points[starts[:-1][is_negative] + 1] < 0).any(axis=1)
    faults.require(~is_negative, "the box has a negative size. Write `class cx cy w h`.")
    return task, whole, scores, points, counts


def _not_a_ring() -> str:
    return (
        "the line has a track id or key points. Remove a track id. For key points, put a data.yaml "
        f"with their `kpt_shape` into the folder. For corners, set {either('`task`', '--task')}."
    )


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


def _sized(
    known: Images, split: Split, resolution_wh: object, like: LabelSet | None, faults: Faults
) -> tuple[Images, bool]:
    """Return the images with their sizes, and whether coordinates stay normalised instead."""
    if like and len(known.keys) > len(like.keys) and not isinstance(resolution_wh, Mapping | None):
        resolution_wh = dict.fromkeys(known.keys[len(like.keys) :], resolution_wh)  # the tiles
    places: dict[Any, int] = {}
    if isinstance(resolution_wh, Mapping):
        found = {name: known.find(name) for name in resolution_wh if isinstance(name, str)}
        places = known.by_id | {name: own for name, own in found.items() if own != NOT_FOUND}
    given = linking.with_resolution(
        np.zeros_like(known.sizes), resolution_wh, places | known.places
    )
    there = [name for name in split.images if os.path.exists(split.folder / name)]
    if resolution_wh is None and not known.sizes.any() and len(there) < max(len(split.images), 1):
        if there:
            faults.warnings.append(
                f"{split.folder / min({*split.images} - {*there})} is absent, so its size is "
                "unknown, and the coordinates of the whole set stay normalised."
            )
        return known, True
    sizes, unsized = np.where(given > 0, given, known.sizes), (given[:, 0] == 0).nonzero()[0]
    if there:
        sizes[unsized] = pictures.with_files(known.only(unsized), split.folder, there, faults)[
            0
        ].sizes
    return replace(known, sizes=sizes), False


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


def _warn_of_other_columns(xyxy: Floats, sizes: Ints, faults: Faults) -> None:
    is_far = np.zeros(len(xyxy), bool)
    for axis, size in enumerate(sizes.T):
        is_far |= (xyxy[:, axis] < -_FAR * size) | (xyxy[:, axis + 2] > (1 + _FAR) * size)
    if (count := np.count_nonzero(is_far)) > _MANY * len(xyxy):
        faults.warnings.append(
            f"{count:,} of {len(xyxy):,} shapes lie far outside their image, the first at "
            f"{faults.where(int(is_far.argmax()))}. Check that the shape comes right after the "
            "class, and any score last."
        )


# Writing


def write_yolo(
    labels: Mapping[Any, DetectionsLike],
    folder: str | PathLike[str],
    *,
    task: Literal["detect", "obb", "segment"],
    split: str | None = None,
    images: str | PathLike[str] | None = None,
    min_iou: float = 1.0,
    overwrite: bool = False,
) -> WriteReport:
    """Write a YOLO file for each image, and `classes.txt`. A score is the last number of its line.

    Classes are numbered from 0, in the order of their ids. Crowds are left out, and reported.

    Args:
        labels: `Labels` that know their images' sizes or are normalised, or `Detections` with masks
            by key. A file is named by the stem of its image's file name, or else by its key.
        folder: Where the files go. It is made if need be.
        task: `"detect"` writes boxes, clipped to the image. `"obb"` writes corners: those of the
            smallest rectangle for a polygon or a mask, clipped only in a label that Ultralytics
            would refuse. `"segment"` writes one clipped ring for each row, with bridged parts.
        split: A name such as `"train"`. `folder` is then a data set for Ultralytics, which gets
            `labels/train` without scores, `images/train`, and a `data.yaml`. If it has that file,
            classes take their ids from there by name, and new ones are appended.
        images: With `split`, the folder of the images. They give the sizes that `labels` lacks, and
            are linked to, or copied where links fail. None looks for them where the labels were
            read, and then in the data set.
        min_iou: From 0 to 1, for `"segment"`: vertices are dropped while the ring's exact IoU with
            the original is at least this. Only clipping can take a row below it.
        overwrite: Write to a folder that has files, and replace those of the same names.

    Raises:
        ValueError: For an image without a size, scores outside 0 to 1 or on only some rows, a
            damaged shape, names that are unfit or would collide, or `"obb"` of normalised rings.
            With `split`, for an image that is absent or of another size; without, for class ids
            that a reader made up.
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
        raise ValueError(
            either(
                f'`min_iou` is {min_iou}, but only "segment"', "--min-iou: only --target polygons"
            )
            + " simplifies. Leave it out."
        )
    table, overwrite = table_of(labels), _checks.flag(overwrite, "overwrite")
    writing.require_settled_ids(table)
    if (split := yolo_sets.checked_split(split)) is not None:
        return _add_split(table, DataSet(place, split), images, task, min_iou, overwrite)
    if images is not None:
        raise ValueError("`images` are linked into a data set. Pass `split` too, or leave it out.")
    if not table.normalised:
        writing.require_sizes(table, "YOLO's coordinates")
    writing.require_own_ids(table)
    classes, names = _class_names(table), [*(f"{name}.txt" for name in _names(table)), NAMES_FILE]
    numbers = np.searchsorted(list(classes), table.class_id)
    tally = Tally(
        table, partial(_converted, table, numbers, task, min_iou, writing.is_scored(table))
    )
    listed = "".join(f"{name}\n" for name in classes.values()).encode()
    contents = chain(writing.by_image(table, tally.by_row()), [listed])
    saving.save_folder(place, names, contents, overwrite)
    return tally.report(names, writing.renamed(table, classes), holds=["iscrowd"])


def _add_split(
    table: LabelSet, data_set: DataSet, images: object, task: str, min_iou: float, overwrite: bool
) -> WriteReport:
    faults = Faults("skip" if table.skips else "raise" if table.origins else None)
    folder, paths = _image_files(table, data_set) if images is None else pictures.in_folder(images)
    known, found = pictures.with_files(table.images, folder, paths, faults, is_needed=bool(paths))
    is_kept = np.array([bool(own) or not paths for own in found], bool)
    if faults.messages:
        summary = (
            f"{len(faults.messages):,} images were left out.{reading.summary(faults.messages)}"
        )
        if not is_kept.any():
            raise ValueError(summary)
        warnings.warn(summary, stacklevel=3)
    elif not paths:
        how = either("`images` and `overwrite=True`", "--images and --overwrite")
        hint = f"There are no images in {folder}. Put them there, or write again with {how}."
        warnings.warn(hint, stacklevel=3)
    if not table.normalised:  # an image that is left out needs no size
        table = replace(
            table, images=replace(table.images, sizes=np.where(is_kept[:, None], known.sizes, 1))
        )
        writing.require_sizes(table, "YOLO's coordinates")

    found = list(compress(found, is_kept)) if paths else []
    if found and os.path.realpath(folder) == os.path.realpath(data_set.images):
        names = list(map(files.without_suffix, found))
    else:
        kept = table.images.only(is_kept.nonzero()[0].tolist())
        named = replace(table, images=replace(kept, file_names=found or kept.file_names))
        names = _names(named, with_folders=True)
    own = _class_names(table)
    classes, ids = data_set.numbered(own)
    numbers = np.where(is_kept[table.image], ids[np.searchsorted(list(own), table.class_id)], -1)
    tally = Tally(table, partial(_converted, table, numbers, task, min_iou, False))
    contents = compress(writing.by_image(table, tally.by_row()), is_kept)
    written = data_set.add(names, contents, [folder / own for own in found], classes, overwrite)
    report = tally.report(written, writing.renamed(table, own), holds=["iscrowd"])
    if scored := np.count_nonzero(~np.isnan(table.confidence)):
        report._dropped["confidence"] = int(scored)
    return report


def _image_files(table: LabelSet, data_set: DataSet) -> tuple[Path, list[str]]:
    """Return where the labels were read, if any of their images lie there, or else the split's."""
    folder, names = Path(table.images.folder), table.file_names or []
    if table.images.folder and (paths := [name for name in names if (folder / name).is_file()]):
        return folder, paths
    return data_set.images, files.image_files(data_set.images) if data_set.images.is_dir() else []


def _names(table: LabelSet, *, with_folders: bool = False) -> list[str]:
    def is_taken(name: str) -> bool:
        return saving.on_any_disk(f"/{name}.txt").endswith(f"/{NAMES_FILE}")

    names = saving.image_names(table, with_folders=with_folders)
    saving.refuse_names(table, names, is_taken, "that is taken")
    return names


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
    """Return the lines of some rows. `numbers` has each row's class, or -1 if it has no image."""
    sizes = np.ones_like(batch.sizes) if table.normalised else batch.sizes
    decimals = np.minimum(_PIXEL_DECIMALS + geometries.digits(sizes), _MOST_DECIMALS)
    decimals[:] = _MOST_DECIMALS if table.normalised else decimals
    windows = np.hstack([np.zeros(sizes.shape), sizes])
    points, offsets, had_area = _POINTS[task](batch, windows, min_iou)

    # What is measured is what a reader will make of the rounded numbers.
    counts = np.diff(offsets)
    scale = sizes.repeat(counts, axis=0)
    points = geometries.rounded(points / scale, decimals.repeat(counts, axis=0))
    if task == "obb" and not is_scored:
        points = _trainable(points.reshape(-1, 4, 2)).reshape(-1, 2)
    written = _as_read(points * scale, offsets, task)
    xyxy, iou = written.xyxy, batch.iou(written)
    is_off = BOXES.prepare(_rings.shared_boxes(xyxy, windows)).area <= 0
    unfit = {
        writing.ERROR: numbers[batch.rows] < 0,
        writing.CROWD: table.iscrowd[batch.rows],
        writing.NO_GEOMETRY: ~batch.has_geometry,
        writing.NO_AREA: ~had_area,
        writing.OFF_THE_IMAGE: is_off | ((iou == 0) & (task == "obb")),  # corners may move onto it
        writing.OUT_OF_RANGE: (np.abs(xyxy) > FARTHEST_NORMALISED * np.tile(sizes, 2)).any(axis=1),
    }
    flat, offsets = points.ravel(), 2 * offsets
    if is_scored:
        flat = np.insert(flat, offsets[1:], writing.scores_of(table, batch, "YOLO"))
        offsets = offsets + np.arange(len(offsets))
    fields = zip(numbers[batch.rows].tolist(), writing.spelled(flat, offsets), strict=True)
    return Converted([b"%d %s\n" % own for own in fields], iou, xyxy, unfit)


# Each task's pairs of numbers in pixels, where each row's begin, and which rows had any area.
_Points = tuple[Floats, Ints, Bools]


def _centres_and_sizes(batch: Batch, windows: Floats, min_iou: float) -> _Points:
    near, far = np.hsplit(_rings.shared_boxes(batch.boxes, windows), 2)
    points = np.hstack([(near + far) / 2, np.maximum(far - near, 0)]).reshape(-1, 2)
    return points, offsets_of(np.full(len(batch), 2)), BOXES.prepare(batch.boxes).area > 0


def _corners(batch: Batch, windows: Floats, min_iou: float) -> _Points:
    corners = batch.rectangles()
    return *_rings.of_array(corners)[:2], QUADS.area(corners) > 0


def _trainable(corners: Floats) -> Floats:
    """Return normalised corners, clipped where Ultralytics would drop their image."""
    near, far = np.hsplit(corner_envelopes(corners), 2)
    as_box = np.hstack([(near + far) / 2, far - near])
    is_refused = ((as_box < -_TOLERATED) | (as_box > 1 + _TOLERATED)).any(axis=1)
    return np.where(np.reshape(is_refused, (-1, 1, 1)), corners.clip(0, 1), corners)


def _one_ring(batch: Batch, windows: Floats, min_iou: float) -> _Points:
    originals = batch.outlines._prepared
    clipped = _rings.clip(batch.outlines._nested, windows)
    simpler = _simplify.simplified(clipped, min(min_iou + _MARGIN, 1), whole_areas=originals.area)
    return *_bridges.join(simpler), originals.area > 0


_POINTS = {"detect": _centres_and_sizes, "obb": _corners, "segment": _one_ring}


def _as_read(points: Floats, offsets: Ints, task: str) -> Nested:
    if task == "segment":
        return _rings.of_rings(points, offsets)
    if task == "obb":
        return _rings.of_array(QUADS.prepare(points.reshape(-1, 4, 2)).values)
    centre, half = points[0::2], points[1::2] / 2
    return _rings.of_array(BOXES.as_corners(np.hstack([centre - half, centre + half])))
