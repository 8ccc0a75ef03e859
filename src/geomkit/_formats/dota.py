"""DOTA's text files: labels, one file an image, or results, one file a class."""

from __future__ import annotations

import re
from collections.abc import Container
from functools import lru_cache

import numpy as np

from geomkit._arrays import Floats, corner_envelopes
from geomkit._formats import files, linking
from geomkit._formats.faults import Faults
from geomkit._formats.linking import Classes, Images
from geomkit._formats.table import LabelSet, Rows, assemble
from geomkit._formats.text import Line, LineError, Lines, as_numbers, is_number

RESULTS_STEM = re.compile(r"task([12])_(.+)", re.IGNORECASE)
_HEADER = re.compile(r"[A-Za-z][\w ]*:")  # as in `imagesource:GoogleEarth` and `gsd:0.14`
# The scale or the window's size, then the left and the top.
_TILE = re.compile(r"__[0-9.]+__[0-9]+___[0-9]+$")
_DIFFICULTIES = ("0", "1", "2")
_NO_CLASS = "the class column is empty. Write `x1 y1 x2 y2 x3 y3 x4 y4 class`, then a difficulty."


def read(folder: object, classes: object, like: LabelSet | None, faults: Faults) -> LabelSet:
    """Return the label set of a folder. The arguments are those of `read_dota`."""
    lent = linking.numbering(classes, like.class_list if like else None)
    paths = files.in_folder(files.path_of(folder, "folder", "the path of a folder"), ".txt")
    stems = list(map(files.stem_of, paths))
    tasks = [(match := RESULTS_STEM.fullmatch(stem)) and match[1] for stem in stems]
    if len(by_task := dict(zip(tasks, paths, strict=True))) > 1:
        one, other, *_ = by_task.values()
        raise ValueError(
            f"{one} and {files.name_of(other)} are of different kinds. Keep labels, Task1 results "
            "and Task2 results in a folder each."
        )
    if task := next(iter(by_task), None):
        return _read_results(paths, stems, 8 if task == "1" else 4, lent, like, faults)
    return _read_labels(paths, stems, lent, like, faults)


def _read_labels(
    paths: list[str], stems: list[str], lent: Classes | None, like: LabelSet | None, faults: Faults
) -> LabelSet:
    lines = Lines(paths, faults, _read_label, plain=None)
    coordinates, difficulty, has_difficulty = np.hsplit(lines.numbers.reshape(-1, 10), [8, 9])
    faults.require(np.isin(difficulty[:, 0], (0, 1, 2)), "the difficulty is not 0, 1 or 2. Fix it.")
    difficult = difficulty[:, 0] > 0

    # Where a line lacks its class, the difficulty takes its place.
    is_digit = np.isin(lines.words, _DIFFICULTIES).take(lines.word_of_rows)
    is_doubtful = is_digit & (has_difficulty[:, 0] == 0)
    has_names = not all(map(str.isdigit, lines.words))
    faults.require(~(is_doubtful & has_names), _NO_CLASS)
    if len(is_doubtful) and is_doubtful.all():
        faults.warnings.append(
            f"{faults.where(0)}: like every line, it ends in one digit from 0 to 2, which is read "
            "as the class. If that is the difficulty, the class column is empty: export it again."
        )

    known = like.images if like else Images.unsized(sorted(set(stems)))
    image = known.of_stems(stems, lines.where.file_of_rows(), faults)
    class_id, classes = linking.find_named_classes(lines.words, lines.word_of_rows, lent, faults)
    data = {"difficult": difficult, "ignore": difficult}
    rows = Rows(image, class_id, None, *_shapes(coordinates, faults), data=data)
    return assemble(known, classes, rows, faults)


def _read_label(line: Line) -> tuple[str, list[float]] | None:
    """Return the class, then the corners, the difficulty and whether the line has one."""
    fields = line.fields
    if fields[0][:1].isalpha() and _HEADER.match(" ".join(fields[:3])):
        return None
    if len(fields) in (6, 10) and not is_number(fields[0]) and is_number(fields[-2]):
        raise LineError(
            "this is a result, not a label. Name its file `Task1_<class>.txt`, or "
            "`Task2_<class>.txt` for axis-aligned boxes."
        )
    corners = as_numbers(fields[:8])
    if len(fields) == 9 and fields[8] in _DIFFICULTIES:
        columns = re.split("[ \t]", line.text.strip())
        if columns == [*fields[:8], "", fields[8]]:
            raise LineError(_NO_CLASS)
    name, difficulty = _class_and_difficulty(*fields[8:])
    return name, [*corners, difficulty or 0, difficulty is not None]


@lru_cache
def _class_and_difficulty(*fields: str) -> tuple[str, float | None]:
    words = list(fields)
    difficulty = float(words.pop()) if len(words) > 1 and is_number(words[-1]) else None
    # A class is digits alone, or a name. Other numbers mean other columns.
    is_name = words and all(words) and not any(map(is_number, words))
    if not is_name and not (len(words) == 1 and words[0].isdigit()):
        raise LineError("expected `x1 y1 x2 y2 x3 y3 x4 y4 class`, then a difficulty.")
    return linking.tidy(" ".join(words)), difficulty


def _read_results(
    paths: list[str],
    stems: list[str],
    coordinates: int,
    lent: Classes | None,
    like: LabelSet | None,
    faults: Faults,
) -> LabelSet:
    lent_images: Container[object] = like.images.by_name() if like else ()

    def read_result(line: Line) -> tuple[str, list[float]]:
        words = line.fields[: -1 - coordinates]
        name = " ".join(words)
        if not words or (len(words) > 1 and name not in lent_images):
            raise LineError(
                f"there are {len(line.fields)} fields. Write the image, the score and "
                f"{coordinates} coordinates: Task1 files have 8, and Task2 files 4."
            )
        return name, as_numbers(line.fields[len(words) :])

    lines = Lines(paths, faults, read_result, plain=1 + coordinates)
    names, own = lines.words, lines.word_of_rows
    is_tile = np.array(
        [name not in lent_images and bool(_TILE.search(name)) for name in names], bool
    )
    faults.require(
        ~is_tile.take(own),
        lambda row: (
            f"{names[own[row]]!r:.100} is a tile, not an image. Pass as `like` a `Labels` with the "
            "tiles as keys, even if they are empty, and then join them with `merge_tiles`."
        ),
    )
    numbers = lines.numbers.reshape(-1, 1 + coordinates)
    confidence = numbers[:, 0]
    faults.require(
        (confidence >= 0) & (confidence <= 1),
        "the second column is no score, which lies in 0 to 1. Put the score before the corners.",
    )
    shapes = _shapes(numbers[:, 1:], faults)

    known = like.images if like else Images.unsized(sorted(np.array(names, object)[~is_tile]))
    image = known.of_stems(names, own, faults)
    class_id, classes = linking.find_named_classes(
        [linking.tidy(stem.partition("_")[2]) for stem in stems],
        lines.where.file_of_rows(),
        lent,
        faults,
    )
    return assemble(known, classes, Rows(image, class_id, confidence, *shapes), faults)


def _shapes(coordinates: Floats, faults: Faults) -> tuple[Floats, Floats | None]:
    """Return the boxes, and any corners."""
    coordinates = np.ascontiguousarray(coordinates)  # or else each `take` would copy them all
    if coordinates.shape[1] == 4:
        is_ordered = (coordinates[:, :2] <= coordinates[:, 2:]).all(axis=1)
        faults.require(is_ordered, "the box has a negative size. Write `xmin ymin xmax ymax`.")
        return coordinates, None
    corners = coordinates.reshape(-1, 4, 2)
    return corner_envelopes(corners), corners
