"""Pascal VOC's XML, one file an image, with the rotated boxes of roLabelImg and CVAT."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from geomkit import _checks
from geomkit._arrays import BOX_CORNERS, Floats, corner_envelopes, owners_of
from geomkit._formats import files, linking
from geomkit._formats.collection import Labels, as_labels, lent_by
from geomkit._formats.linking import NOT_FOUND, Images
from geomkit._formats.reading import Faults, LineError, Places, is_number
from geomkit._formats.table import LabelSet
from geomkit._rings import corners_of

# Room for 100,000 objects in one image.
MAX_XML_BYTES = 2**26
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


class _Object(NamedTuple):
    line: int
    name: str
    difficult: bool
    box: list[float]  # `xmin ymin xmax ymax`, or `cx cy w h angle`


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
    boxes. Difficult objects are flagged in `data["difficult"]` and `data["ignore"]`.

    Args:
        folder: Holds `.xml` files, each of at most 64 MiB and without entities of its own.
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
    paths = files.in_folder(files.path_of(folder, "folder", "the path of a folder"), ".xml")
    paths.sort(key=files.stem_of)
    images = [_read_image(file, path, faults) for file, path in enumerate(paths)]
    objects = [own for image in images for own in image.objects]
    counts = np.array([len(image.objects) for image in images], np.int64)
    lines = np.array([own.line for own in objects], np.int64)
    faults.places = Places(paths, owners_of(counts), lines)

    stems = list(map(files.stem_of, paths))
    known, places = _images(paths, stems, images, lent, faults)
    image = known.of_rows(stems, places, faults.places.source, faults)
    names = [own.name for own in objects]
    class_id, found = linking.find_named_classes(names, np.arange(len(names)), numbering, faults)
    difficult = np.array([own.difficult for own in objects], bool)
    xyxy, corners = _shapes([own.box for own in objects])
    table = LabelSet(
        images=known,
        class_list=found,
        image=image,
        class_id=class_id,
        confidence=np.full(len(image), np.nan),
        data={"difficult": difficult, "ignore": difficult},
        xyxy=xyxy,
        corners=corners,
    )
    return as_labels(table, faults)


def _images(
    paths: list[str], stems: list[str], images: list[_Image], like: LabelSet | None, faults: Faults
) -> tuple[Images, list[int]]:
    """Return the images, and that of each file."""
    sizes = np.array([image.size for image in images], np.int64).reshape(-1, 2)
    shown = [linking.stem(image.file_name) for image in images]
    if like:
        pairs = zip(map(like.images.find, stems), shown, strict=True)
        places = [like.images.find(other) if own == NOT_FOUND else own for own, other in pairs]
        return like.images.with_sizes(places, sizes, paths.__getitem__), places

    file_names, keys = [image.file_name for image in images], set(stems)
    if len(keys) < len(stems):
        twice = next(path for path, own in zip(paths, stems, strict=True) if stems.count(own) > 1)
        raise ValueError(f"{twice} differs from another file only in its extension. Remove one.")
    # Files that were renamed often keep their old `filename`, which would lead others astray.
    stale, doubtful = [], []
    for file, (own, name, its_stem) in enumerate(zip(stems, file_names, shown, strict=True)):
        if its_stem == own:
            continue
        if name == own:
            if not name.lower().endswith(files.IMAGE_SUFFIXES):
                file_names[file] = ""  # it has no extension, so its last part must not be cut off
        elif its_stem and its_stem in keys:
            stale.append(file)
            file_names[file] = ""
        elif its_stem:
            doubtful.append(file)
    if stale:
        faults.warnings.append(
            f"In {len(stale):,} files, such as {paths[stale[0]]}, `filename` is that of another "
            "file's image. It is ignored there, and the file's own name counts."
        )
    if doubtful:
        faults.warnings.append(
            f"In {len(doubtful):,} files, such as {paths[doubtful[0]]}, `filename` is not the "
            "file's own name. Labels are written under `filename`, so remove it if it is outdated."
        )
    return Images(list(stems), sizes, file_names), list(range(len(stems)))


def _shapes(boxes: list[list[float]]) -> tuple[Floats, Floats | None]:
    """Return the boxes, and the corners of all if any is rotated."""
    xyxy = np.array([box[:4] for box in boxes], np.float64).reshape(-1, 4)
    if not (rotated := [row for row, box in enumerate(boxes) if len(box) == 5]):
        return xyxy, None
    corners = np.ascontiguousarray(xyxy[:, BOX_CORNERS])
    corners[rotated] = corners_of(np.array([boxes[row] for row in rotated]))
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
    parser, builder = expat.ParserCreate(), TreeBuilder()
    line_of: dict[Element, int] = {}
    depth = 0

    def start(tag: str, _: object) -> None:
        nonlocal depth
        if not depth and tag != "annotation":
            raise LineError(f"the root is <{tag:.60}>, but Pascal VOC's is <annotation>.")
        if (depth := depth + 1) > files.MAX_DEPTH:
            raise LineError(f"it nests deeper than {files.MAX_DEPTH} levels; VOC needs 5.")
        line_of[builder.start(tag, {})] = parser.CurrentLineNumber

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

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
    if (given := element.find("robndbox")) is not None:
        box = [_number(given, tag) for tag in ("cx", "cy", "w", "h", "angle")]
        width, height = box[2:4]
    elif (given := element.find("bndbox")) is not None:
        box = [_number(given, tag) for tag in ("xmin", "ymin", "xmax", "ymax")]
        width, height = box[2] - box[0], box[3] - box[1]
        if angle := _rotation(element):
            box = [box[0] + width / 2, box[1] + height / 2, width, height, angle]
    else:
        raise LineError("the object has no <bndbox> or <robndbox>. Give it one.")
    if width < 0 or height < 0:
        raise LineError(f"the <{given.tag}> has a negative size, {width:g} by {height:g}. Fix it.")
    return _Object(line, name, _FLAGS[flag], box)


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
    text = _text(parent, tag)
    try:
        if abs(value := float(text)) <= _checks.FARTHEST_PIXEL:
            return value
    except ValueError:
        pass
    raise LineError(
        f"<{tag}> is {f'{text!r:.60}' if text else 'missing'}. It must be a finite number, at "
        "most 2**40, with a point for decimals."
    )
