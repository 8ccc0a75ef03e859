"""DOTA's text files: labels, one file an image, or results, one file a class."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from os import PathLike
from typing import Any, Literal

import numpy as np

from geomkit import _checks, _rings
from geomkit._arrays import Floats, corner_envelopes
from geomkit._formats import files, linking, pictures, saving, writing
from geomkit._formats.collection import Labels, as_labels, lent_by, table_of
from geomkit._formats.geometries import Batch
from geomkit._formats.linking import NOT_FOUND, Classes, Images
from geomkit._formats.reading import Faults, LineError, Lines, is_number, not_numbers
from geomkit._formats.table import LabelSet
from geomkit._formats.writing import Converted, Tally, WriteReport
from geomkit._geometry import BOXES, QUADS, DetectionsLike
from geomkit._wording import either
from geomkit.options import MetricTarget, parse_option

RESULTS_STEM = re.compile(r"task([12])_(.+)", re.IGNORECASE)
_HEADER = re.compile(r"[A-Za-z][\w ]*:")  # as in `imagesource:GoogleEarth` and `gsd:0.14`
_DIFFICULTIES = ("0", "1", "2")
_NO_CLASS = "the class column is empty. Write `x1 y1 x2 y2 x3 y3 x4 y4 class`, then a difficulty."
_UNFIT_IN_A_CLASS = re.compile(rf"[ ,/\\{saving.NOT_ON_WINDOWS}]")
_SEPARATOR = re.compile(r"[\s,\ufeff]")


def read_dota(
    folder: str | PathLike[str],
    *,
    classes: Mapping[int, str] | Sequence[str] | None = None,
    like: Labels | None = None,
    on_error: Literal["raise", "skip"] = "raise",
) -> Labels:
    """Read a folder of DOTA label files, or of results. Keys are image names.

    Labels and `Task1_<class>.txt` results give oriented boxes in pixels; `Task2_<class>.txt` gives
    axis-aligned ones. Labels flag difficult objects in `data["difficult"]` and `data["ignore"]`.

    Args:
        folder: Holds `.txt` files at any depth, in UTF-8 and each of at most 1 GiB.
        classes: All names, as a list or by id, so that every split is numbered alike. Without it
            or `like`, the classes that occur are numbered in the order of their names.
        like: Another set, which lends its images, their sizes and, in place of `classes`, its ids.
        on_error: `"skip"` leaves out what cannot be read, with one warning. `Labels.skipped` then
            says where and why.

    Raises:
        ValueError: Naming the file, the line and the cause, for a line that is damaged, or an
            image or class that is unknown.
        OSError: If the folder or a file cannot be read.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = pathlib.Path(folder, "P1.txt").write_text("1 1 9 1 9 5 1 5 ship 1")
        ...     labels = read_dota(folder)
        >>> labels.classes, labels["P1"].xyxy.tolist(), labels["P1"]["difficult"].tolist()
        ({0: 'ship'}, [[1.0, 1.0, 9.0, 5.0]], [True])
    """
    faults, lent = Faults.of(on_error), lent_by(like)
    numbering = linking.numbering(classes, lent.lent_classes if lent else None)
    labels = files.label_files(files.path_of(folder, "folder", "the path of a folder"), ".txt")
    paths, stems = list(labels.values()), [name.rpartition("/")[2] for name in labels]
    tasks = [(match := RESULTS_STEM.fullmatch(stem)) and match[1] for stem in stems]
    if len(by_task := dict(zip(tasks, paths, strict=True))) > 1:
        one, other, *_ = by_task.values()
        raise ValueError(
            f"{one} and {other} are of different kinds. Keep labels, Task1 results "
            "and Task2 results in a folder each."
        )
    if task := next(iter(by_task), None):
        if len(folders := sorted(set(map(os.path.dirname, paths)))) > 1:
            raise ValueError(f"{folders[0]} and {folders[1]} both hold results. Pass one of them.")
        table = _read_results(paths, stems, 8 if task == "1" else 4, numbering, lent, faults)
    else:
        table = _read_labels(labels, numbering, lent, faults)
    return as_labels(table, faults)


def _read_labels(
    labels: dict[str, str], lent: Classes | None, like: LabelSet | None, faults: Faults
) -> LabelSet:
    lines = Lines(list(labels.values()), faults, _take_class)
    coordinates, difficulty, has_difficulty = np.hsplit(lines.numbers.reshape(-1, 10), [8, 9])
    faults.require(np.isin(difficulty[:, 0], (0, 1, 2)), "the difficulty is not 0, 1 or 2. Fix it.")
    difficult = difficulty[:, 0] > 0

    # Where a line lacks its class, the difficulty takes its place.
    is_digit = np.isin(lines.words, _DIFFICULTIES)[lines.word_of_rows]
    is_doubtful = is_digit & (has_difficulty[:, 0] == 0)
    has_names = not all(map(str.isdigit, lines.words))
    faults.require(~(is_doubtful & has_names), _NO_CLASS)
    if is_doubtful.all() and not (lent and {*lines.words} <= {*lent.names.values()}):
        how = either(", or name it in `classes`", "")
        problem = f"{_NO_CLASS} If the last digit is the class, add a difficulty{how}."
        faults.require(~is_doubtful, problem)

    known, places = pictures.of_labels(labels, like)
    image = known.of_rows(list(labels), places, faults.places.source, faults)
    class_id, classes = linking.find_named_classes(lines.words, lines.word_of_rows, lent, faults)
    xyxy, corners = _shapes(coordinates, faults)
    return LabelSet(
        images=known,
        class_list=classes,
        image=image,
        class_id=class_id,
        confidence=np.full(len(image), np.nan),
        data={"difficult": difficult, "ignore": difficult},
        xyxy=xyxy,
        corners=corners,
    )


def _take_class(fields: list[str], line: str) -> str | None:
    """Leave the corners, the difficulty, and whether the line has one."""
    if fields[0][:1].isalpha() and _HEADER.match(" ".join(fields[:3])):
        return None
    if len(fields) in (6, 10) and not is_number(fields[0]) and is_number(fields[-2]):
        raise LineError(
            "this is a result, not a label. Name its file `Task1_<class>.txt`, or "
            "`Task2_<class>.txt` for axis-aligned boxes."
        )
    if len(fields) > 8 and not is_number(fields[7]):
        raise LineError(not_numbers(fields))
    if len(fields) == 9 and fields[8] in _DIFFICULTIES:
        columns = re.split("[ \t]", line.strip())
        if columns == [*fields[:8], "", fields[8]]:
            raise LineError(_NO_CLASS)
    name, difficulty = _class_and_difficulty(*fields[8:])
    fields[8:] = difficulty or "0", "0" if difficulty is None else "1"
    return name


@lru_cache
def _class_and_difficulty(*fields: str) -> tuple[str, str | None]:
    words = list(fields)
    difficulty = words.pop() if len(words) > 1 and is_number(words[-1]) else None
    # A class is digits alone, or a name. Other numbers mean other columns.
    is_name = words and all(words) and not any(map(is_number, words))
    if not is_name and not (len(words) == 1 and words[0].isdigit()):
        raise LineError("expected `x1 y1 x2 y2 x3 y3 x4 y4 class`, then a difficulty.")
    return _checks.tidy_name(" ".join(words)), difficulty


def _read_results(
    paths: list[str],
    stems: list[str],
    coordinates: int,
    lent: Classes | None,
    like: LabelSet | None,
    faults: Faults,
) -> LabelSet:
    def take_image(fields: list[str], line: str) -> str:
        if len(fields) == 2 + coordinates:
            return fields.pop(0)
        name = " ".join(fields[: -1 - coordinates])  # only a known image may have spaces
        if not (name and like and like.images.find(name) != NOT_FOUND):
            raise LineError(
                f"there are {len(fields)} fields. Write the image, the score and "
                f"{coordinates} coordinates: Task1 files have 8, and Task2 files 4."
            )
        del fields[: -1 - coordinates]
        return name

    lines = Lines(paths, faults, take_image)
    numbers = lines.numbers.reshape(-1, 1 + coordinates)
    confidence = numbers[:, 0].copy()
    faults.require(
        (confidence >= 0) & (confidence <= 1),
        "the second column is no score, which lies in 0 to 1. Put the score before the corners.",
    )
    xyxy, corners = _shapes(numbers[:, 1:], faults)

    names = lines.words
    known = (like.images if like else Images.unsized(sorted(names))).with_tiles(names)
    image = known.of_rows(names, list(map(known.find, names)), lines.word_of_rows, faults)
    class_id, classes = linking.find_named_classes(
        [_checks.tidy_name(stem.partition("_")[2]) for stem in stems],
        faults.places.source,
        lent,
        faults,
    )
    return LabelSet(
        images=known,
        class_list=classes,
        image=image,
        class_id=class_id,
        confidence=confidence,
        xyxy=xyxy,
        corners=corners,
    )


def _shapes(coordinates: Floats, faults: Faults) -> tuple[Floats, Floats | None]:
    """Return the boxes, and any corners."""
    coordinates = np.ascontiguousarray(coordinates)  # so that the other numbers can be freed
    if coordinates.shape[1] == 4:
        is_ordered = (coordinates[:, :2] <= coordinates[:, 2:]).all(axis=1)
        faults.require(is_ordered, "the box has a negative size. Write `xmin ymin xmax ymax`.")
        return coordinates, None
    corners = coordinates.reshape(-1, 4, 2)
    return corner_envelopes(corners), corners


# Writing


def write_dota(
    labels: Mapping[Any, DetectionsLike],
    folder: str | PathLike[str],
    *,
    target: MetricTarget | str | None = None,
    overwrite: bool = False,
) -> WriteReport:
    """Write DOTA's label files, one an image, or, if the rows have scores, results, one a class.

    Crowds and the rows set in `data["difficult"]` or `data["ignore"]` get the difficulty 1. In a
    class's name, spaces and what else a field or a file's name cannot hold become `-`.

    Args:
        labels: `Labels`, or `Detections` by key, in pixels. An image is named by the stem of its
            file name, or else by its key.
        folder: Where the files go. It is made if need be.
        target: `"obb"` writes corners, those of the smallest rectangle for a polygon or a mask,
            and results as `Task1_<class>.txt`. `"boxes"` writes upright boxes, and results as
            `Task2_<class>.txt`. None is `"obb"`, unless the set has only boxes.
        overwrite: Write to a folder that has files, and replace those of the same names.

    Raises:
        ValueError: For normalised coordinates, scores outside 0 to 1 or on only some rows, a
            damaged shape, or names that are unfit or would collide.
        FileExistsError: If the folder has files and `overwrite` is false, or it has other `.txt`
            files, which would be read as part of the set.
        OSError: If a file cannot be written. Any old set is then unchanged.

    Examples:
        >>> import pathlib, tempfile, geomkit as gk
        >>> tank = gk.Detections.from_oriented_boxes([[4, 0, 8, 4, 4, 8, 0, 4]], class_id=[0])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     report = write_dota(Labels({"P1": tank}, ["storage tank"]), folder)
        ...     pathlib.Path(folder, "P1.txt").read_text().splitlines()
        ['4.0 0.0 8.0 4.0 4.0 8.0 0.0 4.0 storage-tank 0']
    """
    place = files.path_of(folder, "folder", "the path of a folder")
    kind = None if target is None else parse_option(MetricTarget, target, "target")
    if kind in (MetricTarget.POLYGONS, MetricTarget.MASKS):
        flag = either("`target`", "--target")
        raise ValueError(f'{flag} is {target!r}, which DOTA cannot hold. Pass "obb" or "boxes".')
    table, overwrite = table_of(labels), _checks.flag(overwrite, "overwrite")
    writing.require_pixels(table, "DOTA")
    writing.require_settled_ids(table)
    is_scored, images = writing.is_scored(table), saving.image_names(table)
    classes = _class_names(table, is_scored)
    are_boxes = kind is MetricTarget.BOXES if kind else table.are_only_boxes()
    tally = Tally(table, partial(_converted, table, are_boxes, is_scored))
    if is_scored:
        cause = "a space or a comma would break its lines"
        saving.refuse_names(table, images, _SEPARATOR.search, cause)
        names = [f"Task{2 if are_boxes else 1}_{name}.txt" for name in classes.values()]
        contents = _results(table, images, classes, tally.by_row())
    else:
        saving.refuse_names(
            table, images, RESULTS_STEM.fullmatch, "its file would pass for results"
        )
        names = [f"{name}.txt" for name in images]
        contents = _labels(table, classes, tally.by_row())
    saving.save_folder(place, names, contents, overwrite)
    holds = () if is_scored else ("difficult", "ignore")
    return tally.report(names, writing.renamed(table, classes), holds)


def _converted(table: LabelSet, are_boxes: bool, is_scored: bool, batch: Batch) -> Converted:
    """Return the numbers of each row."""
    corners = BOXES.as_corners(batch.boxes) if are_boxes else batch.rectangles()
    shapes, numbers = QUADS.prepare(corners), corners.reshape(-1, 8)
    if is_scored:
        scores = writing.scores_of(table, batch, "DOTA")
        numbers = np.column_stack([scores, batch.boxes if are_boxes else numbers])
    unfit = {
        writing.NO_GEOMETRY: ~batch.has_geometry,
        writing.NO_AREA: shapes.area <= 0,
        writing.OUT_OF_RANGE: writing.is_out_of_range(shapes.xyxy),
    }
    texts = writing.spelled(numbers, numbers.shape[1] * np.arange(len(batch) + 1))
    return Converted(texts, batch.iou(_rings.of_array(shapes.values)), shapes.xyxy, unfit)


def _labels(table: LabelSet, classes: dict[int, str], numbers: Iterator[bytes]) -> Iterator[bytes]:
    names = {class_id: name.encode() for class_id, name in classes.items()}
    is_difficult = table.iscrowd | table.ignore | table.flag("difficult")
    rows = zip(numbers, table.class_id.tolist(), is_difficult.tolist(), strict=True)
    lines = (text and b"%s %s %d\n" % (text, names[own], flag) for text, own, flag in rows)
    return writing.by_image(table, lines)


def _results(
    table: LabelSet, images: list[str], classes: dict[int, str], numbers: Iterator[bytes]
) -> Iterator[bytes]:
    names = [name.encode() for name in images]
    contents = {class_id: bytearray() for class_id in classes}
    rows = zip(numbers, table.class_id.tolist(), table.image.tolist(), strict=True)
    for text, class_id, image in rows:
        contents[class_id] += text and b"%s %s\n" % (names[image], text)
    yield from map(bytes, contents.values())


def _class_names(table: LabelSet, is_scored: bool) -> dict[int, str]:
    """Return the name of each class that needs one, as one field and as part of a file's name."""
    names = {}
    for class_id, given in table.classes.items():
        name = _UNFIT_IN_A_CLASS.sub("-", writing.one_line(given, class_id))
        names[class_id] = f"_{name}" if is_number(name) and not name.isdigit() else name
    used = np.unique(table.class_id).tolist()
    spelled = [saving.on_any_disk(names[each]) if is_scored else names[each] for each in used]
    given_names = [table.classes[each] for each in used]
    saving.require_distinct(spelled, given_names, "classes", writing.how_to_rename())
    if not is_scored:
        return {class_id: names[class_id] for class_id in used}
    # Scorers want a file for every class, even one without results.
    by_file = {saving.on_any_disk(names[each]): each for each in [*names, *used]}
    for class_id in by_file.values():
        if not saving.is_file_name(f"Task1_{names[class_id]}.txt"):
            raise ValueError(
                f"Class {names[class_id]!r:.100} is too long for the name of a file. "
                f"{writing.how_to_rename()}"
            )
    return {class_id: names[class_id] for class_id in sorted(by_file.values())}
