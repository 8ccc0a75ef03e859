"""YOLO's text files: a class and normalised numbers on each line."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from geomkit import _checks
from geomkit._arrays import Bools, Floats, Ints, corner_envelopes, expand, offsets_of
from geomkit._labels import files, linking
from geomkit._labels.files import InFiles, Lines, is_number, require
from geomkit._labels.linking import Images
from geomkit._labels.table import LabelSet, Rows, assemble
from geomkit._polygons.pack import Nested

# Corners may leave the image, but this many images away they are pixels.
_FARTHEST = 10


def read(
    folder: object, task: str, resolution_wh: object, classes: object, like: LabelSet | None
) -> LabelSet:
    """Return the label set of a folder. The arguments are those of `read_yolo`."""
    _checks.choice(task, "task", tuple(_TASKS))
    paths = files.text_files(folder)
    names = None if classes is None else linking.checked_classes(classes)
    for path in [path for path in paths if path.name.lower() == "classes.txt"]:
        paths.remove(path)
        if classes is None:
            listed = filter(None, map(linking.tidy, files.text(path).split("\n")))
            names = dict(enumerate(listed)) or None

    lines = _read_lines(paths, names or (like.classes if like else {}), _TASKS[task])
    numbers, offsets = lines.numbers()
    ids = numbers[offsets[:-1]]
    require(
        (ids >= 0) & (ids % 1 == 0), lines.where, "the class is not a whole number from 0. Fix it."
    )
    lent = like.class_list if like else None
    class_id, known = linking.find_classes(ids.astype(np.int64), names, lent, lines.where)
    confidence = _scores(lines, numbers, offsets)

    counts = (np.diff(offsets) - 1) // 2
    points = numbers.take(expand(offsets[:-1] + 1, 2 * counts)).reshape(-1, 2)
    starts = offsets_of(counts)
    require(
        np.logical_and.reduceat(np.abs(points).max(axis=1) <= _FARTHEST, starts[:-1]),
        lines.where,
        "the coordinates are far outside 0 to 1. Divide pixels by the image's width and height.",
    )
    is_box = counts == 2
    require(
        ~is_box | (points[starts[:-1] + 1] >= 0).all(axis=1),
        lines.where,
        "the box has a negative size. Write `class cx cy w h`.",
    )

    known_images, image = _images(paths, lines, resolution_wh, like)
    normalised = resolution_wh is None and not known_images.sizes.any()
    if not normalised:
        sizes = known_images.sizes[image]
        require(
            sizes.all(axis=1), lines.where, "this image has no size. Add it to `resolution_wh`."
        )
        points *= sizes.repeat(counts, axis=0)
    return assemble(
        known_images,
        image,
        _TASKS[task].store(_boxes_as_rings(points, counts, is_box), lines.where),
        normalised=normalised,
        classes=known,
        class_id=class_id,
        confidence=confidence,
    )


def _read_lines(paths: list[Path], names: dict[int, str], task: _Task) -> Lines:
    lines = Lines()
    id_of = {linking.tidy(name): str(class_id) for class_id, name in names.items()}
    for path in paths:
        for fields in lines.read(path):
            if not is_number(fields[0]) and is_number(fields[-1]):
                words = list(takewhile(lambda field: not is_number(field), fields))
                if (name := linking.tidy(" ".join(words))) not in id_of:
                    raise lines.error(
                        f"{name!r:.60} is neither a number nor the name of a class. Pass the "
                        "names as `classes`; write decimals with a point."
                    )
                fields[: len(words)] = [id_of[name]]
            lines.keep(fields)
            if not task.fewest <= (len(fields) - 1) // 2 <= task.most:
                raise lines.error(
                    f"{len(fields) - 1} numbers follow the class, but this task takes "
                    f"{task.layout}, and perhaps a score. Check `task`, and remove any track id."
                )
    return lines


def _scores(lines: Lines, numbers: Floats, offsets: Ints) -> Floats | None:
    is_scored, last = np.diff(offsets) % 2 == 0, numbers[offsets[1:] - 1]
    if not is_scored.any():
        return None
    require(
        ~is_scored | ((last >= 0) & (last <= 1)),
        lines.where,
        "the last column is no score, which lies in 0 to 1. If it is a track id, remove it.",
    )
    scored = lines.where(int(is_scored.argmax()))
    require(
        is_scored, lines.where, f"there is no score, but {scored} has one. Score all lines or none."
    )
    return last


def _images(
    paths: list[Path], lines: Lines, resolution_wh: object, like: LabelSet | None
) -> tuple[Images, Ints]:
    """Return the images, and that of each row."""
    stems = [path.stem for path in paths]
    by_key = resolution_wh if isinstance(resolution_wh, Mapping) else {}
    known = like.images if like else Images.unsized(sorted({*stems, *map(str, by_key)}))
    places = known.by_name()
    image = linking.find_images(lines.for_each_row(stems), places, known, lines.where)

    sizes = known.sizes.copy()
    if isinstance(resolution_wh, Mapping):
        places |= {key: place for place, key in enumerate(known.keys)}
        for key, size in resolution_wh.items():
            if key in places:
                sizes[places[key]] = _size(size, f"resolution_wh[{key!r}]")
    elif resolution_wh is not None:
        sizes[:] = _size(resolution_wh, "resolution_wh")
    return known._replace(sizes=sizes), image


def _size(value: object, name: str) -> Ints:
    size = _checks.pair(value, name, "(width, height)")
    if not ((size >= 1) & (size <= _checks.MAX_CELLS) & (size % 1 == 0)).all():
        raise ValueError(f"`{name}` is {value}. Pass (width, height) in whole pixels, above 0.")
    return size.astype(np.int64)


def _boxes_as_rings(points: Floats, counts: Ints, is_box: Bools) -> Nested:
    """Return one ring a row. The two points of a box are its centre and its size."""
    first = offsets_of(counts)[:-1][is_box]
    centre, half = points[first, None], points[first + 1, None] / 2
    of_box = is_box.repeat(counts)
    rings = points.repeat(1 + of_box, axis=0)
    corners = centre + half * [[-1, -1], [1, -1], [1, 1], [-1, 1]]
    rings[of_box.repeat(1 + of_box)] = corners.reshape(-1, 2)
    each = np.arange(len(counts) + 1)
    return Nested(rings, offsets_of(counts + 2 * is_box), each, each)


def _store_boxes(rings: Nested, where: InFiles) -> Rows:
    return Rows(corner_envelopes(rings.points.reshape(-1, 4, 2)), where)


def _store_corners(rings: Nested, where: InFiles) -> Rows:
    corners = rings.points.reshape(-1, 4, 2)
    return Rows(corner_envelopes(corners), where, corners=corners)


def _store_rings(rings: Nested, where: InFiles) -> Rows:
    return Rows(rings.xyxy, where, segmentations=rings)


class _Task(NamedTuple):
    layout: str
    fewest: int  # pairs of numbers
    most: float
    store: Callable[[Nested, InFiles], Rows]


_TASKS = {
    "detect": _Task("`cx cy w h`", 2, 2, _store_boxes),
    "obb": _Task("the 8 of four corners", 4, 4, _store_corners),
    "segment": _Task("three or more points, or `cx cy w h`", 2, np.inf, _store_rings),
}
