"""LabelMe's JSON, one file an image, which X-AnyLabeling writes too."""

from __future__ import annotations

import base64
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any, ClassVar, Literal, NamedTuple, NoReturn

import numpy as np

from geomkit import _checks, _pixels
from geomkit._arrays import BOX_CORNERS, Floats, lengths_of, offsets_of, owners_of
from geomkit._formats import files, linking, pictures, reading
from geomkit._formats.collection import Labels, as_labels, lent_by
from geomkit._formats.reading import Coordinate, Faults, Fields, Finite, Flag, Places, Side
from geomkit._formats.table import LabelSet
from geomkit._rings import Nested

# A polygon of this many sides, within its circle, has 99.96% of that area.
_CIRCLE_SIDES = 128
# A few kilobytes of PNG can stand for this many.
_MOST_MASK_PIXELS = 2**28
_ROTATED = ("oriented_rectangle", "rotation")
_UPRIGHT = "rectangle"
# How many points each kind of shape has. The others, such as lines, have no area.
_POINTS = {_UPRIGHT: (2, 4), **dict.fromkeys(_ROTATED, (4,)), "circle": (2,), "mask": (2,)}
_NOT_KEPT = ("description", "attributes", "flags")


class _File(Fields, rename="camel"):
    EXPECTED: ClassVar[dict[str, str]] = {
        "shapes": "a list, as in LabelMe's files",
        **dict.fromkeys(["imageWidth", "imageHeight"], "whole pixels"),
        "imagePath": "text",
    }
    shapes: list[Any]
    image_path: str | None = None
    image_width: Side | None = None
    image_height: Side | None = None


class _Shape(Fields):
    EXPECTED: ClassVar[dict[str, str]] = {
        **dict.fromkeys(["label", "shape_type", "mask"], "text"),
        "points": "a list of [x, y], all finite",
        "group_id": "a whole number or null",
        "score": "a finite number",
        "difficult": "true or false",
    }
    label: str | int
    points: list[tuple[Coordinate, Coordinate]]
    shape_type: str | None = None  # early releases had only polygons
    group_id: int | str | None = None
    score: Finite | None = None
    difficult: Flag | None = None
    mask: str | None = None
    description: Any = None
    attributes: Any = None
    flags: Any = None


_Parts = list[list[Floats]]  # each an outer ring and its holes


class _Object(NamedTuple):
    number: int  # of its first shape in the file
    shapes: list[_Shape]
    parts: _Parts


def read_labelme(
    folder: str | PathLike[str],
    *,
    classes: Mapping[int, str] | Sequence[str] | None = None,
    like: Labels | None = None,
    on_error: Literal["raise", "skip"] = "raise",
) -> Labels:
    """Read a folder of LabelMe's or X-AnyLabeling's JSON files, one an image. Keys are file stems.

    Shapes of one label and one `group_id` are the parts of one object. A set of rectangles gives
    boxes, or oriented boxes if any is rotated. Any other set gives polygons, and masks if sizes are
    known. Difficult objects are flagged in `data["difficult"]` and `data["ignore"]`.

    Args:
        folder: Holds `.json` files of at most 1 GiB each, also in folders within it.
        classes: All names, as a list or by id, so that every split is numbered alike. Without it
            or `like`, the classes that occur are numbered in the order of their names.
        like: Another set, which lends its images, their sizes and, in place of `classes`, its ids.
        on_error: `"skip"` leaves out what cannot be read, with one warning. `Labels.skipped` then
            says where and why.

    Raises:
        ValueError: Naming the file, the shape and the cause, for a file or a shape that is damaged,
            a point or a line, or an image or class that is unknown.
        OSError: If the folder or a file cannot be read.

    Examples:
        >>> import json, pathlib, tempfile
        >>> roof = {"label": "roof", "shape_type": "polygon", "points": [[0, 4], [4, 0], [8, 4]]}
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = pathlib.Path(folder, "a.json").write_text(json.dumps({"shapes": [roof]}))
        ...     labels = read_labelme(folder)
        >>> labels.classes, labels["a"].xyxy.tolist(), labels["a"].area.tolist()
        ({0: 'roof'}, [[0.0, 0.0, 8.0, 4.0]], [16.0])
    """
    faults, lent = Faults.of(on_error), lent_by(like)
    numbering = linking.numbering(classes, lent.lent_classes if lent else None)
    named = files.label_files(files.path_of(folder, "folder", "the path of a folder"), ".json")
    paths = list(named.values())
    heads, objects, counts = [], [], []
    for file, path in enumerate(paths):
        heads.append(head := _read_file(file, path, faults))
        objects += (own := _objects(head.shapes, partial(_refuse_shape, faults, file, path)))
        counts.append(len(own))
        head.shapes = []  # so that they can be freed
    source = owners_of(np.array(counts, np.int64))
    numbers = np.array([own.number for own in objects], np.int64)
    faults.places = Places(paths, source, numbers, "{} shapes[{}]")

    images, places = pictures.of_labels(named, lent)
    if not lent:  # of `imagePath`, only the extension counts
        pairs = zip(files.without_common_folder(named), heads, strict=True)
        file_names = [name + files.suffix(head.image_path or "") for name, head in pairs]
        images = pictures.beside(paths, images, places, file_names)
    sizes = np.array([(own.image_width or 0, own.image_height or 0) for own in heads], np.int64)
    images = images.with_sizes(places, sizes, paths.__getitem__)
    image = images.of_rows(list(named), places, source, faults)
    members = [own.shapes for own in objects]
    names = [_checks.tidy_name(str(shapes[0].label)) for shapes in members]
    class_id, found = linking.find_named_classes(names, np.arange(len(names)), numbering, faults)
    scores = [[own.score for own in shapes if own.score is not None] for shapes in members]
    confidence = np.array([max(own, default=np.nan) for own in scores], np.float64)
    faults.all_or_none(~np.isnan(confidence))
    difficult = np.array([any(own.difficult for own in shapes) for shapes in members], bool)
    rings = _packed([own.parts for own in objects])
    kinds = {shapes[0].shape_type if len(shapes) == 1 else "group" for shapes in members}
    are_rectangles = kinds <= {_UPRIGHT, *_ROTATED}
    table = LabelSet(
        images=images,
        class_list=found,
        image=image,
        class_id=class_id,
        confidence=confidence,
        data={"difficult": difficult, "ignore": difficult},
        xyxy=rings.xyxy,
        corners=rings.points.reshape(-1, 4, 2) if are_rectangles and kinds - {_UPRIGHT} else None,
        rings=None if are_rectangles else rings,
        unkept=dict(Counter(key for shapes in members for key in _other_fields(shapes))),
    )
    return as_labels(table, faults)


def _read_file(file: int, path: str, faults: Faults) -> _File:
    def refuse(_: int, cause: str) -> NoReturn:
        raise ValueError(f"{path}: {cause}")

    data = files.contents(path, files.MAX_TEXT_BYTES)
    try:
        return reading.decoded([reading.loaded(data, path)], _File([]), refuse)[0]
    except ValueError as error:
        faults.note((file, -1), str(error))
        return _File([])


def _refuse_shape(faults: Faults, file: int, path: str, number: int, cause: str) -> None:
    faults.note((file, number), f"{path} shapes[{number}]: {cause}")


def _objects(records: list[Any], refuse: Callable[[int, str], None]) -> list[_Object]:
    """Return the objects that the shapes of a file make."""
    groups: dict[object, _Object] = {}
    blank = _Shape("", [])
    for number, shape in enumerate(reading.decoded(records, blank, refuse)):
        if shape is blank:
            continue
        try:
            parts = _parts(shape)
        except ValueError as error:
            refuse(number, str(error))
            continue
        key = number if shape.group_id is None else (shape.label, shape.group_id)
        own = groups.setdefault(key, _Object(number, [], []))
        own.shapes.append(shape)
        own.parts.extend(parts)
    return list(groups.values())


def _parts(shape: _Shape) -> _Parts:
    """Return what a shape covers, or raise a `ValueError` with the cause."""
    kind, points = shape.shape_type or "polygon", np.array(shape.points, np.float64)
    if not str(shape.label).strip():
        raise ValueError('"label" is empty. Give the shape its class.')
    if kind != "polygon" and kind not in _POINTS:
        raise ValueError(
            f"a shape of type {kind!r:.40} has no area, so it is no object. Remove it."
        )
    if len(points) < 3 if kind == "polygon" else len(points) not in _POINTS[kind]:
        needed = " or ".join(map(str, _POINTS.get(kind, ["3 or more"])))
        raise ValueError(
            f"it has {len(points)} points, but a {kind} takes {needed}. Draw it again."
        )
    if kind == _UPRIGHT:
        return [[np.append(points.min(axis=0), points.max(axis=0))[BOX_CORNERS]]]
    if kind == "circle":
        return [[points[0] + math.dist(*shape.points) * _unit_circle()]]
    if kind == "mask":
        return _traced(shape.mask, np.floor(points.min(axis=0)))
    return [[points]]


def _unit_circle() -> Floats:
    """Return its corners with so few digits that every platform's sine gives the same."""
    angles = np.arange(_CIRCLE_SIDES) * (2 * np.pi / _CIRCLE_SIDES)
    return np.column_stack([np.cos(angles), np.sin(angles)]).round(8)


def _traced(text: str | None, corner: Floats) -> _Parts:
    """Return the outline of the pixels of a PNG in base64, whose first lies at `corner`."""
    import cv2

    try:
        data = base64.b64decode(text or "")
    except ValueError:
        data = b""
    width, height = (int.from_bytes(data[at : at + 4], "big") for at in (16, 20))
    is_fit = data.startswith(b"\x89PNG") and 0 < width * height <= _MOST_MASK_PIXELS
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE) if is_fit else None
    if pixels is None:
        raise ValueError(
            f'"mask" is no PNG in base64 of at most {_MOST_MASK_PIXELS:,} pixels. Draw it again.'
        )
    if not pixels.any():
        raise ValueError('"mask" has no area, so it is no object. Remove it.')
    parts = _pixels.trace_parts(pixels > 0, along_edges=True)
    return [[ring + corner for ring in part] for part in parts]


def _packed(shapes: list[_Parts]) -> Nested:
    parts = [part for shape in shapes for part in shape]
    rings = [ring for part in parts for ring in part]
    points = np.concatenate([np.empty((0, 2)), *rings])
    return Nested(points, *(offsets_of(lengths_of(own)) for own in (rings, parts, shapes)))


def _other_fields(shapes: list[_Shape]) -> set[str]:
    """Return the fields of an object that say something, but that `Labels` does not keep."""
    given = ((key, getattr(shape, key)) for shape in shapes for key in _NOT_KEPT)
    return {key for key, own in given if own and (key != "flags" or _any_set(own))}


def _any_set(flags: object) -> bool:
    return not isinstance(flags, dict) or any(flags.values())
