"""Pascal VOC's XML, one file an image, with the rotated boxes of roLabelImg and CVAT."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Literal, NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from geomkit import _checks, _rings
from geomkit._arrays import BOX_CORNERS, Floats, corner_envelopes, lengths_of, offsets_of, owners_of
from geomkit._formats import files, linking, pictures
from geomkit._formats.collection import Labels, as_labels, lent_by
from geomkit._formats.linking import NOT_FOUND, Images
from geomkit._formats.reading import Faults, LineError, Places, is_number
from geomkit._formats.table import LabelSet

# Room for 100,000 objects in one image.
MAX_XML_BYTES = 2**26
_UTF8 = re.compile(rb"[^>]{0,99}encoding=.utf_?8", re.IGNORECASE)
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


class _Object(NamedTuple):
    line: int
    name: str
    difficult: bool
    box: list[float]  # `xmin ymin xmax ymax`, or `cx cy w h angle`
    ring: list[tuple[float, float]]  # empty if it has none


class _Image(NamedTuple):
    file_name: str
    size: tuple[float, ...]
    objects: list[_Object]


def read_voc(
    folder: str | PathLike[str],
    *,
    classes: Mapping[int, str] | Sequence[str] | None = None,
    like: Labels | None = None,
    on_error: Literal["raise", "skip"] = "raise",
) -> Labels:
    """Read a folder of Pascal VOC's XML files, one an image. Keys are file stems.

    Boxes are in pixels, as written. If any object has roLabelImg's `robndbox`, all get oriented
    boxes, and if any has a `polygon`, all get polygons. Difficult objects are flagged in
    `data["difficult"]` and `data["ignore"]`.

    Args:
        folder: Holds `.xml` files at any depth, each of at most 64 MiB and without entities.
        classes: All names, as a list or by id, so that every split is numbered alike. Without it
            or `like`, the classes that occur are numbered in the order of their names.
        like: Another set, which lends its images, their sizes and, in place of `classes`, its ids.
        on_error: `"skip"` leaves out what cannot be read, with one warning. `Labels.skipped` then
            says where and why.

    Raises:
        ValueError: Naming the file, the line and the cause, for a file or an object that is
            damaged, or an image or class that is unknown.
        OSError: If the folder or a file cannot be read.

    Examples:
        >>> import pathlib, tempfile
        >>> box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>9.5</xmax><ymax>5</ymax></bndbox>"
        >>> xml = f"<annotation><object><name>cat</name>{box}</object></annotation>"
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = pathlib.Path(folder, "a.xml").write_text(xml)
        ...     labels = read_voc(folder)
        >>> labels.classes, labels["a"].xyxy.tolist()
        ({0: 'cat'}, [[1.0, 2.0, 9.5, 5.0]])
    """
    faults, lent = Faults.of(on_error), lent_by(like)
    numbering = linking.numbering(classes, lent.lent_classes if lent else None)
    labels = files.label_files(files.path_of(folder, "folder", "the path of a folder"), ".xml")
    paths = list(labels.values())
    images = [_read_image(file, path, faults) for file, path in enumerate(paths)]
    objects = [own for image in images for own in image.objects]
    counts = np.array([len(image.objects) for image in images], np.int64)
    lines = np.array([own.line for own in objects], np.int64)
    faults.places = Places(paths, owners_of(counts), lines)

    known, places = _images(labels, images, lent)
    image = known.of_rows(list(labels), places, faults.places.source, faults)
    names = [own.name for own in objects]
    class_id, found = linking.find_named_classes(names, np.arange(len(names)), numbering, faults)
    difficult = np.array([own.difficult for own in objects], bool)
    xyxy, corners = _shapes([own.box for own in objects])
    points = np.array([point for own in objects for point in own.ring], np.float64)
    starts = offsets_of(lengths_of([own.ring for own in objects]))
    table = LabelSet(
        images=known,
        class_list=found,
        image=image,
        class_id=class_id,
        confidence=np.full(len(image), np.nan),
        data={"difficult": difficult, "ignore": difficult},
        xyxy=xyxy,
        corners=corners,
        rings=_rings.of_rings(points, starts) if len(points) else None,
    )
    return as_labels(table, faults)


def _images(
    labels: dict[str, str], images: list[_Image], like: LabelSet | None
) -> tuple[Images, list[int]]:
    """Return the images, and that of each file."""
    paths, sizes = list(labels.values()), np.array([own.size for own in images], np.int64)
    known, places = pictures.of_labels(labels, like)
    if like:
        pairs = zip(places, images, strict=True)
        places = [
            known.find(own.file_name) if place == NOT_FOUND else place for place, own in pairs
        ]
        pictures.one_each(labels, places, known)
    elif paths:
        names = map(_file_name, files.without_common_folder(labels), images)
        known = pictures.beside(paths, known, places, names)
        if os.path.isdir(usual := os.path.join(os.path.dirname(known.folder), "JPEGImages")):
            known = replace(known, folder=usual)
    return known.with_sizes(places, sizes, paths.__getitem__), places


def _file_name(name: str, image: _Image) -> str:
    """A file that was renamed often keeps its old `filename`, so only the extension is taken."""
    given = image.file_name
    if linking.stem(given) == name:
        return given
    suffix = files.suffix(given)
    return name + suffix if suffix or "/" in name else ""


def _shapes(boxes: list[list[float]]) -> tuple[Floats, Floats | None]:
    """Return the boxes, and the corners of all if any is rotated."""
    xyxy = np.array([box[:4] for box in boxes], np.float64).reshape(-1, 4)
    if not (rotated := [row for row, box in enumerate(boxes) if len(box) == 5]):
        return xyxy, None
    corners = np.ascontiguousarray(xyxy[:, BOX_CORNERS])
    corners[rotated] = _rings.corners_of(np.array([boxes[row] for row in rotated]))
    return corner_envelopes(corners), corners


def _read_image(file: int, path: str, faults: Faults) -> _Image:
    data = files.contents(path, MAX_XML_BYTES)
    try:
        root, line_of = _parsed(data, path)
    except ValueError as error:
        faults.note((file, 0), str(error))
        return _Image("", (0, 0), [])
    size, objects = (0.0, 0.0), []
    for element in [*root.iterfind("size"), *root.iter("object")]:  # some wrap their objects
        try:
            if element.tag == "size":
                size = _size(element)
            else:  # its `part`s are no objects
                objects.append(_object(element, line_of[element]))
        except LineError as error:
            faults.note((file, line_of[element]), f"{path} line {line_of[element]}: {error}")
    return _Image(_text(root, "filename"), size, objects)


def _parsed(data: bytes, path: str) -> tuple[Element, dict[Element, int]]:
    """Return the root of a file, and the line on which each element begins."""
    # Expat knows UTF-8 by that one spelling.
    parser, builder = expat.ParserCreate("UTF-8" if _UTF8.match(data) else None), TreeBuilder()
    line_of: dict[Element, int] = {}
    depth = 0

    def start(tag: str, _: object) -> None:
        nonlocal depth
        if not depth and tag.lower() != "annotation":
            raise LineError(f"the root is <{tag:.60}>, but Pascal VOC's is <annotation>.")
        if (depth := depth + 1) > files.MAX_DEPTH:
            raise LineError(f"it nests deeper than {files.MAX_DEPTH} levels; VOC needs 5.")
        line_of[builder.start(tag.lower(), {})] = parser.CurrentLineNumber

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag.lower())

    def refuse_subset(name: str, system: Any, public: Any, has_subset: bool) -> None:
        if has_subset:
            refuse_entities()

    def refuse_entities(*_: object) -> NoReturn:
        raise LineError("entities and other declarations are not read. Write their text out.")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.buffer_text = builder.data, True
    parser.StartDoctypeDeclHandler, parser.SkippedEntityHandler = refuse_subset, refuse_entities
    try:
        parser.Parse(data, True)
    except LineError as error:
        raise ValueError(f"{path} line {parser.CurrentLineNumber}: {error}") from None
    except (expat.ExpatError, LookupError, ValueError) as error:
        cause = expat.ErrorString(error.code) if isinstance(error, expat.ExpatError) else error
        raise ValueError(
            f"{path} line {parser.CurrentLineNumber}: this is not XML in UTF-8 ({cause}). Fix it, "
            "or export it again."
        ) from None
    return builder.close(), line_of


def _size(element: Element) -> tuple[float, float]:
    width, height = (
        _number(element, tag) if _text(element, tag) else 0 for tag in ("width", "height")
    )
    if not all(0 <= side <= _checks.MAX_CELLS and side % 1 == 0 for side in (width, height)):
        raise LineError(f"the size is {width:g} by {height:g}. It must be whole pixels.")
    return (width, height) if width and height else (0, 0)


def _object(element: Element, line: int) -> _Object:
    if not (name := _checks.tidy_name(_text(element, "name"))):
        raise LineError("the object has no <name>. Give it its class.")
    if (flag := _text(element, "difficult").lower()) not in _FLAGS:
        raise LineError(f"<difficult> is {flag!r:.60}. It must be 0 or 1.")
    ring = _ring(element)
    if (given := element.find("robndbox")) is not None:
        box = [_number(given, tag) for tag in ("cx", "cy", "w", "h", "angle")]
        width, height = box[2:4]
    elif (given := element.find("bndbox")) is not None:
        box = [_number(given, tag) for tag in ("xmin", "ymin", "xmax", "ymax")]
        width, height = box[2] - box[0], box[3] - box[1]
        if angle := _rotation(element):
            box = [box[0] + width / 2, box[1] + height / 2, width, height, angle]
    elif ring:
        return _Object(line, name, _FLAGS[flag], [*np.min(ring, 0), *np.max(ring, 0)], ring)
    else:
        raise LineError("the object has no <bndbox>, <robndbox> or <polygon>. Give it one.")
    if width < 0 or height < 0:
        raise LineError(f"the <{given.tag}> has a negative size, {width:g} by {height:g}. Fix it.")
    return _Object(line, name, _FLAGS[flag], box, ring)


def _ring(element: Element) -> list[tuple[float, float]]:
    """Return the points of any `polygon`, which has `x1`, `y1`, `x2` and on, or else `pt`s."""
    if (polygon := element.find("polygon")) is None:
        return []
    if points := polygon.findall("pt"):
        return [(_number(point, "x"), _number(point, "y")) for point in points]
    texts = {own.tag: own.text or "" for own in polygon}  # to look each up would be quadratic
    count = sum(tag[1:].isdecimal() for tag in texts)
    tags = [f"{axis}{k}" for k in range(1, (count + 1) // 2 + 1) for axis in "xy"]
    numbers = [_as_number(texts.get(tag, "").strip(), tag) for tag in tags]
    if len(polygon) and len(numbers) < 6:
        raise LineError("the <polygon> has under three points. Write <x1>, <y1>, <x2> and on.")
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def _rotation(element: Element) -> float:
    """Return in radians how far CVAT turns a `bndbox` about its centre, clockwise on screen."""
    for attribute in element.findall("attributes/attribute"):
        # An attribute of the user's may have this name too, and hold anything else.
        if _text(attribute, "name") == "rotation" and is_number(_text(attribute, "value")):
            return math.radians(_number(attribute, "value") % 360)
    return 0


def _text(parent: Element, tag: str) -> str:
    return (parent.findtext(tag) or "").strip()


def _number(parent: Element, tag: str) -> float:
    return _as_number(_text(parent, tag), tag)


def _as_number(text: str, tag: str) -> float:
    try:
        if abs(value := float(text)) <= _checks.FARTHEST_PIXEL:
            return value
    except ValueError:
        pass
    raise LineError(
        f"<{tag}> is {f'{text!r:.60}' if text else 'missing'}. It must be a finite number, at "
        "most 2**40, with a point for decimals."
    )
