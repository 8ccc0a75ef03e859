"""DOTA's text files: labels, one file an image, or results, one file a class."""

from __future__ import annotations

import re
from collections.abc import Container
from pathlib import Path

import numpy as np

from geomkit._arrays import Floats, Ints, corner_envelopes
from geomkit._labels import files, linking
from geomkit._labels.files import Lines, is_number, require
from geomkit._labels.linking import Classes, Images
from geomkit._labels.table import LabelSet, Rows, assemble

_RESULTS = re.compile(r"task([12])_(.+)", re.IGNORECASE)
_HEADER = re.compile(r"[A-Za-z][\w ]*:")  # as in `imagesource:GoogleEarth` and `gsd:0.14`
_TILE = re.compile(r"__[0-9.]+__[0-9]+___[0-9]+$")  # the scale, then the left and the top


def read(folder: object, like: LabelSet | None) -> LabelSet:
    """Return the label set of a folder. The arguments are those of `read_dota`."""
    paths = files.text_files(folder)
    by_task = {(match := _RESULTS.fullmatch(path.stem)) and match[1]: path for path in paths}
    if len(by_task) > 1:
        one, other, *_ = by_task.values()
        raise ValueError(
            f"{one} and {other.name} are of different kinds. Keep labels, Task1 results and "
            "Task2 results in a folder each."
        )
    if task := next(iter(by_task), None):
        return _read_results(paths, 8 if task == "1" else 4, like)
    return _read_labels(paths, like)


def _read_labels(paths: list[Path], like: LabelSet | None) -> LabelSet:
    lines, names = Lines(), []
    for path in paths:
        for fields in lines.read(path):
            if _HEADER.match(" ".join(fields[:3])):
                continue
            if len(fields) in (6, 10) and not is_number(fields[0]) and is_number(fields[-2]):
                raise lines.error(
                    "this is a result, not a label. Name its file `Task1_<class>.txt`, or "
                    "`Task2_<class>.txt` for axis-aligned boxes."
                )
            words = fields[8:]
            difficulty = words.pop() if len(words) > 1 and is_number(words[-1]) else "0"
            lines.keep([*fields[:8], difficulty])
            if not _is_class(words):
                raise lines.error("expected `x1 y1 x2 y2 x3 y3 x4 y4 class`, then a difficulty.")
            names.append(linking.tidy(" ".join(words)))
    numbers = lines.numbers()[0].reshape(-1, 9)
    require(
        np.isin(numbers[:, 8], (0, 1, 2)), lines.where, "the difficulty is not 0, 1 or 2. Fix it."
    )
    difficult = numbers[:, 8] > 0

    stems = [path.stem for path in paths]
    known = like.images if like else Images.unsized(sorted(set(stems)))
    class_id, class_names = _classes(names, set(names), like, lines)
    stored = _stored(numbers[:, :8], lines)
    return assemble(
        known,
        linking.find_images(lines.for_each_row(stems), known.by_name(), known, lines.where),
        stored._replace(data={"difficult": difficult, "ignore": difficult}),
        classes=class_names,
        class_id=class_id,
    )


def _is_class(words: list[str]) -> bool:
    """Return whether these are digits alone, or a name. Other numbers mean other columns."""
    if len(words) == 1 and words[0].isdigit():
        return True
    return bool(words) and all(words) and not any(map(is_number, words))


def _read_results(paths: list[Path], coordinates: int, like: LabelSet | None) -> LabelSet:
    lent: Container[object] = like.images.by_name() if like else ()
    lines, stems = Lines(), []
    seen: dict[str, str] = {}  # so that the rows of an image share one string
    for path in paths:
        for fields in lines.read(path):
            words = fields[: -1 - coordinates]
            stem = " ".join(words)
            if not words or (len(words) > 1 and stem not in lent):
                raise lines.error(
                    f"there are {len(fields)} fields. Write the image, the score and "
                    f"{coordinates} coordinates: Task1 files have 8, and Task2 files 4."
                )
            if stem not in seen and stem not in lent and _TILE.search(stem):
                raise lines.error(
                    f"{stem!r:.100} is a tile, not an image. Pass as `like` a `Labels` with the "
                    "tiles as keys, even if they are empty, and then join them with `merge_tiles`."
                )
            lines.keep(fields[len(words) :])
            stems.append(seen.setdefault(stem, stem))
    numbers = lines.numbers()[0].reshape(-1, 1 + coordinates)
    confidence = numbers[:, 0]
    require(
        (confidence >= 0) & (confidence <= 1),
        lines.where,
        "the second column is no score, which lies in 0 to 1. Put the score before the corners.",
    )

    known = like.images if like else Images.unsized(sorted(seen))
    names = [linking.tidy(path.stem.partition("_")[2]) for path in paths]
    class_id, class_names = _classes(lines.for_each_row(names), set(names), like, lines)
    return assemble(
        known,
        linking.find_images(stems, known.by_name(), known, lines.where),
        _stored(numbers[:, 1:], lines),
        classes=class_names,
        class_id=class_id,
        confidence=confidence,
    )


def _stored(coordinates: Floats, lines: Lines) -> Rows:
    if coordinates.shape[1] == 4:
        is_ordered = (coordinates[:, :2] <= coordinates[:, 2:]).all(axis=1)
        require(
            is_ordered, lines.where, "the box has a negative size. Write `xmin ymin xmax ymax`."
        )
        return Rows(coordinates, lines.where)
    corners = coordinates.reshape(-1, 4, 2)
    return Rows(corner_envelopes(corners), lines.where, corners=corners)


def _classes(
    of_rows: list[str], names: set[str], like: LabelSet | None, lines: Lines
) -> tuple[Ints, Classes]:
    id_of = {name: class_id for class_id, name in enumerate(sorted(names))}
    ids = np.fromiter(map(id_of.__getitem__, of_rows), np.int64, len(of_rows))
    lent = like.class_list if like else None
    return linking.find_classes(ids, dict(enumerate(id_of)), lent, lines.where, numbered=False)
