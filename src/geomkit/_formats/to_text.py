"""Write the formats that have a line of text for each row: DOTA and YOLO."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from pathlib import Path

import msgspec
import numpy as np

from geomkit import _core
from geomkit._arrays import Bools, Floats, Ints, expand, offsets_of
from geomkit._core import Kind
from geomkit._formats import geometries, linking, saving
from geomkit._formats.dota import RESULTS_STEM
from geomkit._formats.geometries import Batch, rounded
from geomkit._formats.report import (
    CROWD,
    NO_AREA,
    NO_GEOMETRY,
    OFF_THE_IMAGE,
    OUT_OF_RANGE,
    Tally,
    WriteReport,
)
from geomkit._formats.table import FARTHEST_NORMALISED, LabelSet
from geomkit._formats.text import is_number
from geomkit._formats.yolo_sets import NAMES_FILE
from geomkit._geometry import BOXES, QUADS
from geomkit._polygons import edges, one_ring, pack, visvalingam
from geomkit.options import MetricTarget

# A normalised number keeps this many decimals of a pixel, and at most as many as float64 holds.
_PIXEL_DECIMALS, _MOST_DECIMALS = 8, 15
# Simplifying stops this far above the bound, so that rounding cannot take an IoU below it.
_MARGIN = 1e-6
# Class ids below this can be YOLO's numbers as they are. ImageNet has 21,000 classes.
_MOST_CLASSES = 100_000

_UNFIT_IN_A_LINE = re.compile(f"[{saving.UNPRINTABLE}\ufeff]")
_UNFIT_IN_A_CLASS = re.compile(rf"[ ,/\\{saving.NOT_ON_WINDOWS}]")
_SEPARATOR = re.compile(r"[\s,\ufeff]")
_HOW_TO_RENAME_A_CLASS = "Name the classes by `Labels(labels, classes, ...)`."


def write_dota(
    table: LabelSet, folder: Path, target: MetricTarget | None, overwrite: bool
) -> WriteReport:
    """Write a set. The arguments are those of `labels.write_dota`."""
    geometries.require_pixels(table, "DOTA")
    is_scored, tally = _is_scored(table, "DOTA"), Tally(table)
    images, classes = saving.image_names(table), _dota_classes(table, is_scored)
    are_boxes = target is MetricTarget.BOXES if target else not geometries.has_outlines(table)
    found = _dota_numbers(table, are_boxes, is_scored, tally)
    if is_scored:
        _refuse_names(table, images, _SEPARATOR.search, "a space or a comma would break its lines")
        files = [f"Task{2 if are_boxes else 1}_{name}.txt" for name in classes.values()]
        contents = _dota_results(table, images, classes, found)
    else:
        _refuse_names(table, images, RESULTS_STEM.fullmatch, "its file would pass for results")
        files = [f"{name}.txt" for name in images]
        contents = _dota_labels(table, classes, found)
    saving.save_folder(folder, files, contents, overwrite)
    return tally.report(files, _renamed(table, classes))


def write_yolo(
    table: LabelSet, folder: Path, task: str, min_iou: float, overwrite: bool
) -> WriteReport:
    """Write a set. The arguments are those of `labels.write_yolo`."""
    if not table.normalised:
        geometries.require_sizes(table, "YOLO's coordinates")
    is_scored, tally = _is_scored(table, "YOLO"), Tally(table)
    images, classes = saving.image_names(table), _yolo_classes(table)
    files = [f"{name}.txt" for name in images]
    _refuse_names(
        table, files, lambda name: saving.on_any_disk(name) == NAMES_FILE, "that is taken"
    )
    listed = "".join(f"{name}\n" for name in classes.values()).encode()
    labels = _yolo_labels(table, np.array(list(classes)), task, min_iou, is_scored, tally)
    files.append(NAMES_FILE)
    saving.save_folder(folder, files, chain(labels, [listed]), overwrite)
    return tally.report(files, _renamed(table, classes))


# A batch, the rows of the set that are written from it, and the text of each one's numbers.
_Numbers = Iterator[tuple[Batch, Ints, list[bytes]]]


def _dota_numbers(table: LabelSet, are_boxes: bool, is_scored: bool, tally: Tally) -> _Numbers:
    for batch in geometries.in_batches(table):
        corners = BOXES.as_corners(batch.boxes) if are_boxes else batch.rectangles()
        shapes = QUADS.prepare(corners)
        unfit = {
            NO_GEOMETRY: ~batch.has_geometry,
            NO_AREA: shapes.area <= 0,
            OUT_OF_RANGE: geometries.is_out_of_range(shapes.xyxy),
        }
        is_written = tally.note(
            batch.rows, batch.iou(pack.of_array(shapes.values)), shapes.xyxy, unfit
        )
        numbers = corners.reshape(-1, 8)
        if is_scored:
            scores = table.confidence[batch.rows]
            numbers = np.column_stack([scores, batch.boxes if are_boxes else numbers])
        rows = batch.rows.start + is_written.nonzero()[0]
        ends = numbers.shape[1] * np.arange(1, len(rows) + 1)
        yield batch, rows, _as_lines(numbers[is_written].ravel().tolist(), ends)[0].splitlines()


def _dota_labels(table: LabelSet, classes: dict[int, str], found: _Numbers) -> Iterator[bytes]:
    names = {class_id: name.encode() for class_id, name in classes.items()}
    is_difficult = table.iscrowd | geometries.flagged_difficult(table)
    for batch, rows, numbers in found:
        own = map(names.__getitem__, table.class_id[rows].tolist())
        fields = zip(numbers, own, is_difficult[rows].tolist(), strict=True)
        lines = list(map(b"%s %s %d\n".__mod__, fields))
        for start, stop in pairwise(_first_lines(table, batch, rows).tolist()):
            yield b"".join(lines[start:stop])


def _dota_results(
    table: LabelSet, images: list[str], classes: dict[int, str], found: _Numbers
) -> Iterator[bytes]:
    names = [name.encode() for name in images]
    contents = {class_id: bytearray() for class_id in classes}
    for _, rows, numbers in found:
        columns = table.class_id[rows].tolist(), table.image[rows].tolist(), numbers
        for class_id, image, text in zip(*columns, strict=True):
            contents[class_id] += b"%s %s\n" % (names[image], text)
    yield from map(bytes, contents.values())


def _dota_classes(table: LabelSet, is_scored: bool) -> dict[int, str]:
    """Return the name of each class that needs one, as one field and as part of a file's name."""
    names = {}
    for class_id, given in table.classes.items():
        name = _UNFIT_IN_A_CLASS.sub("-", _one_line(given, class_id))
        names[class_id] = f"_{name}" if is_number(name) and not name.isdigit() else name
    used = np.unique(table.class_id).tolist()
    spelled = [saving.on_any_disk(names[each]) if is_scored else names[each] for each in used]
    given_names = [table.classes[each] for each in used]
    saving.require_distinct(spelled, given_names, "classes", _HOW_TO_RENAME_A_CLASS)
    if not is_scored:
        return {class_id: names[class_id] for class_id in used}
    # Scorers want a file for every class, even one without results.
    by_file = {saving.on_any_disk(names[each]): each for each in [*names, *used]}
    for class_id in by_file.values():
        if not saving.is_file_name(f"Task1_{names[class_id]}.txt"):
            raise ValueError(
                f"Class {names[class_id]!r:.100} is too long for the name of a file. "
                f"{_HOW_TO_RENAME_A_CLASS}"
            )
    return {class_id: names[class_id] for class_id in sorted(by_file.values())}


def _yolo_classes(table: LabelSet) -> dict[int, str]:
    """Return the name of each class id, in the order of YOLO's numbers."""
    given = table.classes
    if not table.declared and given and min(given) >= 0 and max(given) < _MOST_CLASSES:
        # Only those that occur are known, so closing the gaps would number each split its own way.
        given = {class_id: given.get(class_id, "") for class_id in range(max(given) + 1)}
    names = {class_id: _one_line(name, class_id) for class_id, name in given.items()}
    # Classes that shared a name before may still do so, since the lines have numbers.
    distinct = {name: names[class_id] for class_id, name in table.classes.items()}
    saving.require_distinct([*distinct.values()], [*distinct], "classes", _HOW_TO_RENAME_A_CLASS)
    return names


def _yolo_labels(
    table: LabelSet, class_ids: Ints, task: str, min_iou: float, is_scored: bool, tally: Tally
) -> Iterator[bytes]:
    needs_outline = task == "segment" and geometries.has_outlines(table)
    for batch in geometries.in_batches(table):
        if task == "obb" and table.normalised and (batch.has_outline & ~batch.has_corners).any():
            # A right angle in normalised coordinates is none in pixels.
            geometries.require_pixels(table, "a rectangle around an outline")
        sizes = np.ones_like(batch.sizes) if table.normalised else batch.sizes
        decimals = np.minimum(_PIXEL_DECIMALS + geometries.digits(sizes), _MOST_DECIMALS)
        decimals[:] = _MOST_DECIMALS if table.normalised else decimals
        windows = np.hstack([np.zeros(sizes.shape), sizes])
        points, offsets, had_area = _YOLO_POINTS[task](batch, windows, min_iou)

        # What is measured is what a reader will make of the rounded numbers.
        counts = np.diff(offsets)
        scale = sizes.repeat(counts, axis=0)
        points = rounded(points / scale, decimals.repeat(counts, axis=0))
        written = _as_read(points * scale, offsets, task)
        xyxy, iou = written.xyxy, batch.iou(written)
        unfit = {
            CROWD: table.iscrowd[batch.rows],
            NO_GEOMETRY: ~(batch.has_outline if needs_outline else batch.has_geometry),
            NO_AREA: ~had_area,
            OFF_THE_IMAGE: _core.prepare(Kind.BOXES, edges.shared_boxes(xyxy, windows)).area <= 0,
            OUT_OF_RANGE: (np.abs(xyxy) > FARTHEST_NORMALISED * np.tile(sizes, 2)).any(axis=1),
        }
        is_written = tally.note(batch.rows, iou, xyxy, unfit)

        rows = batch.rows.start + is_written.nonzero()[0]
        # A line is the class, the pairs of numbers, and any score.
        lengths = 2 * counts[is_written]
        starts = offsets_of(1 + lengths + is_scored)
        numbers = np.empty(starts[-1], object)
        numbers[starts[:-1]] = class_ids.searchsorted(table.class_id[rows])
        numbers[expand(starts[:-1] + 1, lengths)] = points[is_written.repeat(counts)].ravel()
        if is_scored:
            numbers[starts[1:] - 1] = table.confidence[rows]
        text, line_starts = _as_lines(numbers.tolist(), starts[1:])
        for start, stop in pairwise(line_starts[_first_lines(table, batch, rows)].tolist()):
            yield text[start:stop]


# Each task's pairs of numbers in pixels, where each row's begin, and which rows had any area.
_Points = tuple[Floats, Ints, Bools]


def _centres_and_sizes(batch: Batch, windows: Floats, min_iou: float) -> _Points:
    near, far = np.hsplit(edges.shared_boxes(batch.boxes, windows), 2)
    points = np.hstack([(near + far) / 2, np.maximum(far - near, 0)]).reshape(-1, 2)
    return points, offsets_of(np.full(len(batch), 2)), BOXES.prepare(batch.boxes).area > 0


def _corners(batch: Batch, windows: Floats, min_iou: float) -> _Points:
    corners = batch.rectangles()
    return *pack.of_array(corners)[:2], QUADS.area(corners) > 0


def _one_ring(batch: Batch, windows: Floats, min_iou: float) -> _Points:
    originals = batch.outlines._prepared
    clipped = one_ring.clip(batch.outlines._nested, windows)
    simpler, _ = visvalingam.simplify_shapes(clipped, min(min_iou + _MARGIN, 1), originals)
    return *one_ring.join(simpler), originals.area > 0


_YOLO_POINTS = {"detect": _centres_and_sizes, "obb": _corners, "segment": _one_ring}


def _as_read(points: Floats, offsets: Ints, task: str) -> pack.Nested:
    if task == "segment":
        return pack.of_rings(points, offsets)
    if task == "obb":
        return pack.of_array(QUADS.prepare(points.reshape(-1, 4, 2)).values)
    centre, half = points[0::2], points[1::2] / 2
    return pack.of_array(BOXES.as_corners(np.hstack([centre - half, centre + half])))


def _as_lines(numbers: list[float], ends: Ints) -> tuple[bytes, Ints]:
    """Return lines that stop before each of `ends`, and their offsets in the text.

    Numbers get the fewest digits that read back the same. So do JSON's, and msgspec prints those
    far faster than `repr`.
    """
    codes = np.frombuffer(msgspec.json.encode([*numbers, 0]), np.uint8)[1:-2].copy()
    gaps = (codes == ord(",")).nonzero()[0]  # one after each number, thanks to the 0
    breaks = gaps.take(ends - 1)
    codes[gaps], codes[breaks] = ord(" "), ord("\n")
    return codes.tobytes(), np.append(0, breaks + 1)


def _first_lines(table: LabelSet, batch: Batch, rows: Ints) -> Ints:
    """Return the offsets of a batch's images into those of its `rows` that are written."""
    return rows.searchsorted(table.offsets[batch.images.start : batch.images.stop + 1])


def _is_scored(table: LabelSet, form: str) -> bool:
    for row in ((table.confidence < 0) | (table.confidence > 1)).nonzero()[0][:1]:
        raise ValueError(
            f"{geometries.place(table, row)} has the score {table.confidence[row]:g}, but those of "
            f"{form} lie in 0 to 1. Scale them, or use `write_coco`."
        )
    return geometries.is_scored(table)


def _refuse_names(
    table: LabelSet, names: list[str], is_unfit: Callable[[str], object], cause: str
) -> None:
    for key, name in zip(table.keys, names, strict=True):
        if is_unfit(name):
            raise ValueError(
                f"Image {key!r:.100} would be named {name!r:.100}, but {cause}. "
                f"{saving.HOW_TO_RENAME}"
            )


def _one_line(name: str, class_id: int) -> str:
    return linking.tidy(_UNFIT_IN_A_LINE.sub(" ", name)) or str(class_id)


def _renamed(table: LabelSet, written: dict[int, str]) -> dict[str, str]:
    pairs = ((table.classes.get(class_id, name), name) for class_id, name in written.items())
    return {given: name for given, name in pairs if given != name}
