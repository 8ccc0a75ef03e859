"""COCO's JSON: an instances file, or a list of results."""

from __future__ import annotations

import itertools
import json
import re
import reprlib
import struct
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress, pairwise, starmap
from os import PathLike
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import msgspec
import numpy as np

from geomkit import _bridges, _checks, _core, _rings, _runs
from geomkit._arrays import Array, Bools, Floats, Ints, corner_envelopes, lengths_of, offsets_of
from geomkit._formats import files, geometries, linking, reading, saving, writing
from geomkit._formats.collection import Labels, as_labels, lent_by, table_of
from geomkit._formats.geometries import Batch, Rle
from geomkit._formats.linking import NOT_FOUND, Classes, Images
from geomkit._formats.reading import Coordinate, Faults, Fields, Finite, Flag, Places, Side
from geomkit._formats.table import FLAGS, LabelSet
from geomkit._formats.writing import Converted, Tally, WriteReport
from geomkit._geometry import QUADS, DetectionsLike
from geomkit.config import AREA_DATA_FIELD, ISCROWD_DATA_FIELD
from geomkit.options import MetricTarget, parse_option

_AN_INT = re.compile("0|-?[1-9][0-9]{0,99}")  # but "007" is a name
_NO_IMAGE = "\0"  # stands in for the id of a refused row
_BOX, _NO_BOX = struct.Struct("4d"), (np.nan,) * 4
_BYTES_AT_ONCE = 2**18  # so many stay in cache. It affects no result.
_Pieces = list[msgspec.Raw] | dict[str, msgspec.Raw]
_Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_EXPECTED = {
    **dict.fromkeys(["id", "image_id"], "a whole number or text"),
    **dict.fromkeys(["score", "area"], "a finite number"),
    **dict.fromkeys(["width", "height"], "whole pixels"),
    "category_id": "a whole number",
    "iscrowd": "0 or 1",
    "bbox": "[x, y, width, height], all finite",
    "poly": "the 8 numbers of four corners",
}


class _Row(Fields):
    """An annotation or a result, from a parsed source."""

    EXPECTED: ClassVar[dict[str, str]] = _EXPECTED
    image_id: int | str
    category_id: _Int64
    bbox: tuple[Coordinate, ...] | None = None
    score: Finite | None = None
    area: Finite | None = None
    iscrowd: Flag | None = None
    segmentation: Any = None
    # Not COCO's own, so other tools may put anything there.
    file_name: Any = None
    difficult: Any = None
    attributes: Any = None
    poly: list[Any] | dict[str, Any] | str | float | bool | None = None


class _TextRow(_Row):
    """Likewise from a file, whose segmentation stays text."""

    segmentation: msgspec.Raw = None  # type: ignore[assignment]


class _Image(Fields):
    EXPECTED: ClassVar[dict[str, str]] = _EXPECTED
    id: int | str
    width: Side | None = None
    height: Side | None = None
    file_name: Any = None


class _Category(Fields):
    EXPECTED: ClassVar[dict[str, str]] = {"id": "a whole number"}
    id: _Int64
    name: Any = None
    supercategory: Any = None


def read_coco(
    source: str | PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]],
    *,
    classes: Mapping[int, str] | Sequence[str] | None = None,
    like: Labels | None = None,
    crowds: bool | None = None,
    on_error: Literal["raise", "skip"] = "raise",
) -> Labels:
    """Read a COCO instances file or a list of results. Keys are image ids, in rising order.

    Each image has boxes, `data["area"]`, `data["iscrowd"]`, `data["class_name"]`, any scores, and
    its segmentations as compact masks and as polygons. Those are read and checked only when an
    image is looked up or they are scored, so leave a parsed `source` unchanged. CVAT's `"rotation"`
    and Ultralytics' `"poly"` give oriented boxes. All other fields are kept for `write_coco`.

    Args:
        source: The path of a JSON file of at most 4 GiB, or its parsed dict or list.
        classes: The names of the file's category ids, in place of any `"categories"`: a list for
            the ids from 0, or a dict. For ids from 1, pass `dict(enumerate(names, 1))`.
        like: Another set, which lends its images, their sizes and its class ids. Rows find their
            image by their `"file_name"` or else their id, and named classes their id by name.
        crowds: Whether `"iscrowd": 1` means a crowd. With None it does, except on CVAT's brush
            masks, which all have it.
        on_error: `"skip"` leaves out what cannot be read, with one warning. `Labels.skipped` then
            says where and why. Segmentations are then checked at once.

    Raises:
        ValueError: Naming the file, the annotation and the cause, for a value that is damaged or
            an image or class that is unknown.
        OSError: If the file cannot be read.

    Examples:
        >>> truth = read_coco({
        ...     "images": [{"id": 7, "width": 64, "height": 48}, {"id": 9}],
        ...     "categories": [{"id": 1, "name": "ship"}],
        ... })
        >>> result = {"image_id": 7, "category_id": 1, "bbox": [1, 2, 30, 10], "score": 0.9}
        >>> found = read_coco([result], like=truth)
        >>> found[7].xyxy.tolist(), found[7]["class_name"].tolist(), len(found[9])
        ([[1.0, 2.0, 31.0, 12.0]], ['ship'], 0)
    """
    faults, lent = Faults.of(on_error), lent_by(like)
    names = None if classes is None else linking.checked_classes(classes)
    crowds = None if crowds is None else _checks.flag(crowds, "crowds")
    file = _opened(source)
    title = f"{file.name} {'results' if file.header is None else 'annotations'}"
    faults.places, faults.records = Places.of([title], [len(file.records)]), file.records
    rows = _Columns(file, crowds, faults)

    images, image, listed = _images(rows, file, lent)
    if rows.is_segmented:
        images = replace(images, sizes=_with_rle_sizes(images.sizes, image, file.records))
    is_scored = faults.all_or_none(~np.isnan(rows.score))
    class_id, class_list, assumed = _classes(rows.category_id, names, file, lent, faults)
    if listed is None and not any(name for _, name in rows.names):
        assumed |= {"keys"}
    data = {AREA_DATA_FIELD: rows.area, ISCROWD_DATA_FIELD: rows.iscrowd}
    if rows.difficult.any():
        data |= {"difficult": rows.difficult, "ignore": rows.difficult}
    table = LabelSet(
        images=images,
        class_list=class_list,
        image=image,
        class_id=class_id,
        confidence=rows.score if is_scored else np.full(len(image), np.nan),
        data=data,
        xyxy=rows.xyxy,
        corners=rows.corners,
        records=None if _are_bare(rows, file) else file.records,
        is_segmented=rows.is_segmented,
        assumed=frozenset(assumed),
        header=_header(file, listed, class_list if lent else None),
    )
    return as_labels(table, faults)


class _File(NamedTuple):
    name: str  # for errors
    header: dict[str, Any] | None  # all but the annotations; None for a list of results
    records: Array
    folder: str = ""
    colons: int = 0  # in the text of a list


def _opened(source: Any) -> _File:
    if isinstance(source, Mapping | list | tuple):
        return _split("`source`", source)
    path = files.path_of(source, "source", "a path, or the dict or list in a COCO file")
    files.check_size(path, files.MAX_JSON_BYTES)
    data = np.fromfile(path, np.uint8)  # NumPy asks for large pages, which fill sooner
    try:
        content: Any = msgspec.json.decode(data.data, type=_Pieces)
        if isinstance(content, list):
            blocks = np.array_split(data, len(data) // _BYTES_AT_ONCE + 1)
            colons = sum(int(np.count_nonzero(block == ord(":"))) for block in blocks)
            return _split(str(path), content)._replace(colons=colons)
        for key, text in content.items():
            kind = list[msgspec.Raw] if key == "annotations" else Any
            content[key] = msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError):  # such as for Python's `NaN`
        content = reading.loaded(data.tobytes(), path)
    return _split(str(path), content)._replace(folder=str(path.absolute().parent))


def _split(name: str, content: object) -> _File:
    if isinstance(content, list | tuple):
        return _File(name, None, reading.as_array(content))
    if not (isinstance(content, Mapping) and ("annotations" in content or "images" in content)):
        raise ValueError(
            f'{name} is not COCO. Pass an object with "images", "annotations" and "categories", '
            "or a list of results."
        )
    header = dict(content)
    records = _a_list(header.pop("annotations", []), f"{name} annotations")
    return _File(name, header, reading.as_array(records))


def _a_list(value: object, name: str) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise ValueError(f"{name} is {reprlib.repr(value)}. It must be a list of objects.")
    return value


class _Columns:
    """The checked columns of a file's annotations or results.

    Attributes:
        names: Each distinct `"image_id"`, with any `"file_name"` beside it.
        name_of_rows: Places in `names`.
    """

    def __init__(self, file: _File, crowds: bool | None, faults: Faults) -> None:
        count, self.faults, self._crowds = len(file.records), faults, crowds
        self.name_of_rows, self.category_id, self.iscrowd = np.zeros((3, count), np.int64)
        self.score, self.area, self._degrees = np.full((3, count), np.nan)
        self.xyxy, self.difficult = np.empty((count, 4)), np.zeros(count, bool)
        self.corners: Floats | None = None
        self.is_segmented = False
        self._places: dict[Any, int] = defaultdict(itertools.count().__next__)  # as they come
        is_text = count and isinstance(file.records[0], reading.TEXTS)
        blank = (_TextRow if is_text else _Row)(_NO_IMAGE, 0)
        for first in range(0, count, reading.ROWS_AT_ONCE):
            own = slice(first, first + reading.ROWS_AT_ONCE)
            self._add(reading.decoded(file.records[own], blank, partial(self._refuse, own)), own)
        self.names = [each if isinstance(each, tuple) else (each, "") for each in self._places]

        xywh, is_scored = self.xyxy, ~np.isnan(self.score)
        is_negative = (xywh[:, 2] < 0) | (xywh[:, 3] < 0)
        faults.require(~is_negative, '"bbox" has a negative width or height. Fix it.')
        if file.header is None:  # as in pycocotools, whatever else a result says
            self.area = np.where(is_scored, xywh[:, 2] * xywh[:, 3], self.area)
        faults.require(~(self.area < 0), '"area" is negative. Fix or remove it.')
        self._turn(is_scored & (file.header is None))

    def _refuse(self, own: slice, place: int, cause: str) -> None:
        self.faults.refuse(own.start + place, cause)

    def _add(self, rows: list[_Row], own: slice) -> None:
        ids: list[Any] = [row.image_id for row in rows]
        if any(names := [row.file_name for row in rows]):
            ids = list(zip(ids, (n if isinstance(n, str) else "" for n in names), strict=True))
        self.name_of_rows[own] = np.fromiter(map(self._places.__getitem__, ids), np.int64)
        self.category_id[own] = np.fromiter([row.category_id for row in rows], np.int64)
        self.score[own] = np.fromiter([row.score for row in rows], np.float64)
        boxes = [row.bbox or _NO_BOX for row in rows]
        try:
            self.xyxy[own] = np.frombuffer(b"".join(starmap(_BOX.pack, boxes))).reshape(-1, 4)
        except struct.error:
            self.xyxy[own] = [box if len(box) == 4 else _NO_BOX for box in boxes]
            for place in (lengths_of(boxes) != 4).nonzero()[0].tolist():
                self._refuse(own, place, _not_a_box(list(boxes[place])))
        if (areas := [row.area for row in rows]).count(None) < len(rows):
            self.area[own] = areas
        if not self.is_segmented:
            given = [row.segmentation for row in rows if row.segmentation is not None]
            self.is_segmented = any(map(geometries.is_outline, given))
        for place, row in enumerate(rows):
            if row.iscrowd or row.difficult or row.attributes or row.poly:
                self._add_rare_fields(row, own.start + place)

    def _add_rare_fields(self, row: _Row, place: int) -> None:
        attributes = row.attributes if isinstance(row.attributes, dict) else {}
        if row.iscrowd and self._crowds is None:
            self.iscrowd[place] = not ("occluded" in attributes and _is_rle(row.segmentation))
        else:
            self.iscrowd[place] = bool(row.iscrowd and self._crowds)
        self.difficult[place] = row.difficult in (1, "1")
        if degrees := _rotation(attributes):
            if abs(degrees) <= _checks.FARTHEST_PIXEL:
                self._degrees[place] = degrees % 360
            else:
                self.faults.refuse(place, reading.unfit("rotation", degrees, "a finite number"))
        if row.poly and (corners := _as_corners(row.poly)) is not None:
            self._all_corners()[place] = corners
        elif row.poly and not row.bbox:  # beside a box, it may be another tool's field
            self.faults.refuse(place, reading.unfit("poly", row.poly, _EXPECTED["poly"]))

    def _all_corners(self) -> Floats:
        if self.corners is None:
            self.corners = np.full((len(self.xyxy), 4, 2), np.nan)
        return self.corners

    def _turn(self, is_result: Bools) -> None:
        """Make xyxy of the boxes. CVAT turns one about its centre, clockwise on screen."""
        if self.corners is not None:  # those of Ultralytics
            is_sized = ~np.isnan(self.corners[:, 0, 0]) & (is_result | np.isnan(self.area))
            self.area[is_sized] = QUADS.area(self.corners[is_sized])
        if (is_turned := (self._degrees > 0) & ~np.isnan(self.xyxy[:, 0])).any():
            corner, size = np.hsplit(self.xyxy[is_turned], 2)
            boxes = np.column_stack([corner + size / 2, size, np.radians(self._degrees[is_turned])])
            self._all_corners()[is_turned] = _rings.corners_of(boxes)
        self.xyxy[:, 2:] += self.xyxy[:, :2]
        if self.corners is not None:
            has_corners = ~np.isnan(self.corners[:, 0, 0])
            self.xyxy[has_corners] = corner_envelopes(self.corners[has_corners])


def _are_bare(rows: _Columns, file: _File) -> bool:
    """Return whether the rows are just boxes with scores, so that their text can be let go."""
    has_all_four = not (np.isnan(rows.score).any() or np.isnan(rows.xyxy).any())
    if rows.is_segmented or rows.corners is not None or not has_all_four:
        return False
    return file.colons == 4 * len(file.records)  # any other field has a colon too


def _rotation(attributes: object) -> Any:
    """Return CVAT's degrees, or 0. An attribute of the user's may have that name, and be text."""
    degrees = attributes.get("rotation") if isinstance(attributes, dict) else 0
    return degrees if isinstance(degrees, int | float | np.number) and degrees is not True else 0


def _as_corners(poly: Any) -> Floats | None:
    with suppress(TypeError, ValueError, OverflowError):
        corners = np.array(poly, np.float64).reshape(4, 2)
        if np.abs(corners).max() <= _checks.FARTHEST_PIXEL:
            return corners
    return None


def _is_rle(segmentation: Any) -> bool:
    if isinstance(segmentation, reading.TEXTS):
        return bytes(segmentation).startswith(b"{")
    return isinstance(segmentation, Mapping)


def _not_a_box(numbers: list[float]) -> str:
    cause = reading.unfit("bbox", [int(n) if n % 1 == 0 else n for n in numbers], _EXPECTED["bbox"])
    if len(numbers) != 5:
        return cause
    return (
        f"{cause} Tools disagree on the unit and direction of an angle there, so make the corners "
        'with geomkit\'s `cxcywhr_to_xyxyxyxy`, and write their 8 numbers as "poly".'
    )


def _strictly(file: _File, key: str, blank: Any) -> tuple[list[Any], Faults]:
    """Return the images or categories, whose faults cannot be skipped: many rows rest on each."""
    faults, title = Faults(), f"{file.name} {key}"
    faults.records = _a_list((file.header or {})[key], title)
    faults.places = Places.of([title], [len(faults.records)])
    listed = reading.decoded(faults.records, blank, faults.refuse)
    first: dict[Hashable, int] = {}
    is_first = [first.setdefault(_key(own.id), row) == row for row, own in enumerate(listed)]
    faults.require(is_first, "an earlier one has this id too. Give each its own.")
    return listed, faults


def _key(image_id: int | str) -> Hashable:
    return int(image_id) if isinstance(image_id, str) and _AN_INT.fullmatch(image_id) else image_id


def _images(
    rows: _Columns, file: _File, like: LabelSet | None
) -> tuple[Images, Ints, list[Any] | None]:
    """Return the images, that of each row, and the record of each if the file lists them."""
    ids, records = [_key(own) for own, _ in rows.names], None
    if (file.header or {}).get("images") is not None:
        known, by_id, records = _listed_images(file, like)
        places = [by_id.get(key, NOT_FOUND) for key in ids]
    elif like:
        known, places, ids = _places_in(like.images, ids, [name for _, name in rows.names])
    else:
        distinct = {_key(own): (own, name) for own, name in rows.names if own != _NO_IMAGE}
        known = _rising([_Image(own, file_name=name) for own, name in distinct.values()])
        places = [known.places.get(key, NOT_FOUND) for key in ids]
    return known, known.of_rows(ids, places, rows.name_of_rows, rows.faults), records


def _as_images(listed: list[_Image]) -> Images:
    sizes = np.array([(own.width or 0, own.height or 0) for own in listed], np.int64).reshape(-1, 2)
    sizes[~sizes.all(axis=1)] = 0
    names = [own.file_name if isinstance(own.file_name, str) else "" for own in listed]
    return Images([_key(own.id) for own in listed], sizes, names, [own.id for own in listed])


def _rising(listed: list[_Image]) -> Images:
    return _as_images(sorted(listed, key=lambda own: (isinstance(key := _key(own.id), str), key)))


def _listed_images(
    file: _File, like: LabelSet | None
) -> tuple[Images, dict[Hashable, int], list[Any]]:
    """Return the images, the one that each id means, and the record of each."""
    listed, faults = _strictly(file, "images", _Image(0))
    own = _as_images(listed)
    if like is None:
        known = replace(_rising(listed), folder=file.folder)
        places = [known.places[key] for key in own.keys]
    else:
        known, places, names = _places_in(like.images, own.keys, own.file_names or [])
        faults.require(np.not_equal(places, NOT_FOUND), lambda row: known.unknown(names[row]))
        known = known.with_sizes(places, own.sizes, faults.where)
    by_id = known.by_id | {key: places[row] for key, row in own.by_id.items()}
    records = dict(zip(places, faults.records, strict=True))
    return known, by_id, [records.get(place, {}) for place in range(len(known.keys))]


def _places_in(
    lent: Images, ids: list[Any], file_names: list[str]
) -> tuple[Images, list[int], list[Any]]:
    """Return the images, the one that each id and file name mean, and which of the two decided."""
    lent = lent.with_tiles([*ids, *file_names])
    places = _by_ids(lent, ids)
    by_file = [lent.by_file(name, whole=False) if name else [] for name in file_names]
    if not any(by_file):  # there are no file names, or the two sets name files otherwise
        return lent, places, ids
    names = list(ids)
    for row, (name, found) in enumerate(zip(file_names, by_file, strict=True)):
        # Of several images with this name, the id may still tell one.
        is_told = len(found) > 1 and places[row] != NOT_FOUND
        if name and not (is_told and lent.stems[places[row]] == lent.stems[found[0]]):
            places[row], names[row] = found[0] if len(found) == 1 else NOT_FOUND, name
    return lent, places, names


def _by_ids(lent: Images, ids: list[Any]) -> list[int]:
    """Ultralytics writes a file's stem as its id, so a number may equal the id of another image."""
    given = set(ids) - {_NO_IMAGE}
    if not given <= lent.by_id.keys() and given <= (stems := lent.by_stem()).keys():
        return [stems.get(key, NOT_FOUND) for key in ids]

    def place_of(key: Any) -> int:
        if key in lent.by_id and (
            lent.ids is not None or (type(key) is int and key in lent.places)
        ):
            return lent.by_id[key]
        # Otherwise a key is a stem, which an image in another folder may have too.
        if len(found := lent.by_file(str(key), whole=False)) > 1:
            return NOT_FOUND
        if key in lent.by_id or not isinstance(key, str):
            return lent.by_id.get(key, hashed.get(key, NOT_FOUND))
        return found[0] if found else NOT_FOUND

    hashed = {own: place for place, own in enumerate(lent.coco_ids())}
    return list(map(place_of, ids))


def _with_rle_sizes(sizes: Ints, image: Ints, records: Array) -> Ints:
    """Return `sizes`, with each that is unknown taken from the first RLE on its image."""
    sizes = sizes.copy()
    is_unsized = np.append(sizes[:, 0] == 0, False)[image]  # the last is for NOT_FOUND
    for row in is_unsized.nonzero()[0].tolist():
        if not sizes[image[row], 0]:
            # Damage is refused if this row's mask is ever needed.
            [own] = geometries.segmentations(records[row : row + 1], lambda *_: None)
            if isinstance(own, Rle):
                sizes[image[row]] = own.size.width, own.size.height
    return sizes


def _classes(
    ids: Ints, names: dict[int, str] | None, file: _File, like: LabelSet | None, faults: Faults
) -> tuple[Ints, Classes, set[str]]:
    """Return the class of each row, all the classes, and what was assumed of the ids."""
    # Digits in `classes` can only mean the ids of a set without names.
    numbered = not (like and names and all(map(str.isdigit, names.values())))
    if names is None and (file.header or {}).get("categories") not in (None, []):
        names = _categories(_strictly(file, "categories", _Category(0))[0], ids)
    assumed = set() if names else {"class ids"}
    sound = ids[faults.are_sound()]
    if like and like.images.ids is None and not names and len(sound):
        # Against a list of C names, Ultralytics counts from 1 since 8.3.49, and from 0 before.
        count, lowest = len(like.classes), sound.min()
        is_list = like.declared and list(like.classes) == list(range(count))
        if is_list and lowest > 0 and (sound == count).any():
            ids = ids - 1
        elif like.class_list.made_up or (lowest > 0 and (is_list or not like.declared)):
            assumed.add("open ids")
    lent = like.lent_classes if like else None
    return *linking.find_classes(ids, names, lent, faults, numbered=numbered), assumed


def _categories(listed: list[_Category], used: Ints) -> dict[int, str]:
    """Return the names by id, but for the parent without rows that Roboflow puts first."""
    parent, *others = listed
    is_above = all(own.supercategory == parent.name for own in others)
    is_parent = (is_above and parent.supercategory == "none") or (
        parent.id == 0 and any(own.name == parent.name for own in others)
    )
    if others and is_parent and parent.id not in used:
        listed = others
    return {own.id: _name_of(own.name) or str(own.id) for own in listed}


def _name_of(name: object) -> str:
    return _checks.tidy_name("" if name is None else str(name))


def _header(file: _File, images: list[Any] | None, lent: Classes | None) -> dict[str, Any] | None:
    """Return the rest of an instances file, with its categories under any `lent` ids."""
    if file.header is None:
        return None
    given = file.header.get("categories")
    categories = [own for own in given if isinstance(own, dict)] if isinstance(given, list) else []
    if lent:
        found = ((own, lent.named(_name_of(own.get("name")))) for own in categories)
        categories = [own | {"id": ids[0]} for own, ids in found if ids]
    return file.header | {"images": images, "categories": categories}


# Writing


def write_coco(
    labels: Mapping[Any, DetectionsLike],
    path: str | PathLike[str],
    *,
    target: MetricTarget | str | None = None,
    overwrite: bool = False,
) -> WriteReport:
    """Write a COCO instances file or, if the rows have scores, a list of results.

    Class ids, crowds and areas stay. Polygons and corners are written as rings. Masks, and shapes
    with holes, are written as run lengths. An image's id is the number that its key is or spells,
    or else a hash of the key. A set that `read_coco` returned keeps its form, ids and other fields.

    Args:
        labels: `Labels`, or `Detections` by key, in pixels.
        path: The file to write. Missing folders are made.
        target: The geometry to give every row: `"boxes"`, `"obb"`, `"polygons"` or `"masks"`.
            None writes each row as it is.
        overwrite: Replace a file that exists, in one step.

    Raises:
        ValueError: For normalised coordinates, class ids that a reader made up, scores on only
            some rows, two keys that would be one id, a damaged shape, or `"masks"` without sizes.
        FileExistsError: If `path` exists, and `overwrite` is false or it is no regular file.
        OSError: If the file cannot be written. Any old one is then unchanged.

    Examples:
        >>> import pathlib, tempfile, geomkit as gk
        >>> ship = gk.Detections.from_arrays([[1, 2, 31, 12]], class_id=[1], confidence=[0.5])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     report = write_coco({7: ship}, f"{folder}/results.json")
        ...     print(pathlib.Path(folder, "results.json").read_text())
        [{"image_id":7,"category_id":1,"score":0.5,"bbox":[1.0,2.0,30.0,10.0]}]
    """
    place = files.path_of(path, "path", "the path of a file")
    kind = None if target is None else parse_option(MetricTarget, target, "target")
    table, overwrite = table_of(labels), _checks.flag(overwrite, "overwrite")
    writing.require_pixels(table, "COCO")
    writing.require_own_ids(table)
    writing.require_settled_ids(table)
    if kind is MetricTarget.MASKS:
        writing.require_sizes(table, "masks")
    saving.check_file(place, overwrite)
    writer = _Writer(table, kind)
    tally = Tally(table, writer.converted)
    rows = msgspec.Raw(b"[%b]" % b",".join(filter(None, tally.by_row())))
    content = rows if writer.are_results else writer.instances(rows)
    saving.save_file(place, msgspec.json.encode(content), overwrite)
    has_flags = not writer.are_results or table.records is not None
    return tally.report([place.name], {}, FLAGS if has_flags else (), copies=True)


class _Writer:
    """Makes the text of a set's rows, and the rest of its file."""

    def __init__(self, table: LabelSet, target: MetricTarget | None) -> None:
        self.table, self.target = table, target
        self.is_scored = writing.is_scored(table)
        self.are_results = self.is_scored and table.header is None
        self.ids = table.images.coco_ids()
        fix = "Give each a whole number or a name of its own as its key."
        saving.require_distinct(list(map(_key, self.ids)), table.keys, "images", fix)
        self.file_names = table.file_names or [""] * len(self.ids)
        if table.images.ids is None:
            self.file_names = list(map(_file_name, self.file_names, table.keys))
        self._images = [{"image_id": _in_ascii(own)} for own in self.ids]
        for place, key in enumerate(table.keys if self.are_results else ()):
            if _key(str(key)) != _key(self.ids[place]):  # the id does not lead back to the key
                self._images[place]["file_name"] = _in_ascii(self.file_names[place])
        self._numbers = _annotation_ids(table)
        self._is_difficult = table.ignore | table.flag("difficult")
        self._has_boxes = not (self.are_results and table.holds_for_all(self._are_just_masks))

    def _are_just_masks(self, batch: Batch) -> Bools:
        """Return where a `"bbox"` would add nothing. pycocotools would take the area from it."""
        batch = self._fitted(batch)
        is_plain: Bools = (batch.boxes == batch.extents[:, :4]).all(axis=1)
        is_plain &= self._areas(batch) == batch.extents[:, 4]
        return (batch.is_encoded & is_plain) | ~batch.has_geometry

    def _areas(self, batch: Batch) -> Floats:
        given = self.table.area[batch.rows]
        return np.where(np.isnan(given), batch.extents[:, 4], given)

    def _fitted(self, batch: Batch) -> Batch:
        """COCO's rings have no holes. Such shapes become masks or, without a canvas, one ring."""
        batch = batch if self.target is None else batch.converted(self.target)
        rings = batch.rings
        has_holes = np.diff(rings.part_starts[rings.shape_starts]) > np.diff(rings.shape_starts)
        if (is_bridged := has_holes & ~geometries.have_canvases(batch.sizes)).any():
            joined = _rings.of_rings(*_bridges.join(_rings.take(rings, is_bridged.nonzero()[0])))
            batch = replace(batch, rings=_rings.overwrite(rings, is_bridged, joined))
        return batch.filled(has_holes & ~is_bridged)

    def converted(self, before: Batch) -> Converted:
        """Return some rows as JSON."""
        table, rows, after = self.table, before.rows, self._fitted(before)
        # pycocotools needs an outline on every row, if any has one.
        is_ring = after.has_outline | (table.rings is not None and self.target is None)
        columns = zip(
            rows.tolist(),
            table.image[rows].tolist(),
            table.class_id[rows].tolist(),
            _xywh(after.boxes).tolist(),
            self._areas(after).tolist(),
            _segmentations(after, is_ring & ~after.is_encoded, table.iscrowd[rows]),
            strict=True,
        )
        unfit = {
            writing.NO_GEOMETRY: ~before.has_geometry,
            writing.NO_AREA: (after.boxes[:, 2:] < after.boxes[:, :2]).any(axis=1),
            writing.OUT_OF_RANGE: writing.is_out_of_range(after.boxes, after.extents[:, :4]),
        }
        iou = np.ones(len(rows)) if after is before else before.iou(after.outlines._nested)
        return Converted([self._text(*own) for own in columns], iou, after.extents[:, :4], unfit)

    def _text(
        self, row: int, image: int, class_id: int, box: list[float], area: float, outline: Any
    ) -> bytes:
        table = self.table
        own: dict[str, Any] = {} if self.are_results else {"id": self._numbers[row]}
        own |= self._images[image]
        own["category_id"] = class_id
        if self.is_scored:
            own["score"] = float(table.confidence[row])
        if self._has_boxes:
            own["bbox"] = box
        if not self.are_results:
            own |= {"area": area, "iscrowd": int(table.iscrowd[row]), "segmentation": outline or []}
            if self._is_difficult[row]:  # other tools know "ignore", but pycocotools sets it anew
                own |= {"ignore": 1, "difficult": 1}
        elif outline:
            own["segmentation"] = outline
        if table.records is not None:
            own |= self._others(own, reading.fields_of(table.records[row]))
        text = msgspec.json.encode(own)
        return text if text.isascii() else bytes(_in_ascii(json.loads(text)))

    def _others(self, own: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the other fields that a row came with, unless they would undo a new geometry."""
        if given.keys() <= own.keys():
            return {}
        stale = {"bbox", "segmentation"}
        if self.target not in (None, MetricTarget.ORIENTED_BOUNDING_BOXES):
            stale |= {"poly", "rbox"}
        others = {k: reading.parsed(given[k]) for k in given if k not in own and k not in stale}
        if _rotation(others.get("attributes")):
            if self.target is None:  # that turns the box as it was written
                others |= {k: reading.parsed(given.get(k, [])) for k in ("bbox", "segmentation")}
            else:
                others["attributes"] = others["attributes"] | {"rotation": 0.0}
        return {key: _in_ascii(value) for key, value in others.items()}

    def instances(self, rows: msgspec.Raw) -> dict[str, Any]:
        """Return the whole of an instances file."""
        table, header = self.table, dict(self.table.header or {})
        images, records = [], header.pop("images", None) or [{}] * len(self.ids)
        each = zip(records, self.ids, self.file_names, table.sizes.tolist(), strict=True)
        for record, image_id, name, (width, height) in each:
            known = {"file_name": name, "width": width, "height": height}
            images.append({**record, "id": image_id} | {k: own for k, own in known.items() if own})
        listed = {_key(own.get("id")): own for own in header.pop("categories", ())}
        # Of those that are no class, only a parent stays.
        names = {*table.classes.values(), *(str(c.get("supercategory")) for c in listed.values())}
        categories = {
            k: own
            for k, own in listed.items()
            if k in table.classes or str(own.get("name", "")) in names
        }
        for class_id, name in table.classes.items():
            categories[class_id] = listed.get(class_id, {}) | {"id": class_id, "name": name}
        # Some releases of pycocotools need "info" to load results.
        rest: dict[str, Any] = {"info": {}, **header}
        return {key: _in_ascii(value) for key, value in rest.items()} | {
            "images": _in_ascii(images),
            "annotations": rows,
            "categories": _in_ascii(list(categories.values())),
        }


def _file_name(given: str, key: Hashable) -> str:
    """Return the name of an image's file. Loaders need one, so a bare stem is taken for a JPEG."""
    name = given or str(key)
    return name if files.without_suffix(name) != name else f"{name}.jpg"


class _Numbered(Fields):
    EXPECTED: ClassVar[dict[str, str]] = _EXPECTED
    id: int | str | None = None


def _annotation_ids(table: LabelSet) -> Sequence[Any]:
    """Return the ids that the rows came with, if each has its own. Otherwise they count from 1."""
    if table.records is not None and table.header is not None:
        ids = [row.id for row in reading.decoded(table.records, _Numbered(), lambda *_: None)]
        if len(set(ids) - {None}) == len(ids):
            return ids
    return range(1, len(table.image) + 1)


def _in_ascii(value: object) -> msgspec.Raw:
    """Escape other characters, since pycocotools reads a file in its system's encoding."""
    text = json.dumps(value, separators=(",", ":"), default=reading.to_builtin)
    return msgspec.Raw(text.encode())


def _xywh(xyxy: Floats) -> Floats:
    """Return boxes with short sides, where those lead to exactly the same far corner."""
    near, far = xyxy[:, :2], xyxy[:, 2:]
    sides = far - near
    for decimals in (12, 9, 6, 3):
        short = geometries.rounded(far - near, decimals)
        sides = np.where(near + short == far, short, sides)
    return np.hstack([near, sides])


def _segmentations(batch: Batch, is_drawn: Bools, is_crowd: Bools) -> list[Any]:
    """Return the masks of the rows that have them, and the rings of those that are drawn."""
    values: list[Any] = [None] * len(batch)
    rows = is_drawn.nonzero()[0]
    points, ring_starts, _, shape_starts = _rings.take(batch.drawn, rows)
    # Under three points cover nothing, and pycocotools would take two for a box.
    is_ring, flat = np.diff(ring_starts) > 2, points.ravel().tolist()
    bounds = compress(pairwise((2 * ring_starts).tolist()), is_ring.tolist())
    rings = [flat[start:stop] for start, stop in bounds]
    firsts = offsets_of(is_ring)[shape_starts].tolist()
    for row, (start, stop) in zip(rows.tolist(), pairwise(firsts), strict=True):
        values[row] = rings[start:stop]
    spans, offsets = batch.masks
    rows = batch.is_encoded.nonzero()[0]
    sizes = batch.sizes[rows]
    written: list[Any] = _core.encode(spans, offsets, sizes[:, 0] * sizes[:, 1])
    for place, (row, (width, height)) in enumerate(zip(rows.tolist(), sizes.tolist(), strict=True)):
        if is_crowd[row]:  # a list, as in COCO's own
            own = spans[offsets[place] : offsets[place + 1]]
            written[place] = _runs.write_counts(own, width * height, compressed=False)
        values[row] = {"size": [height, width], "counts": written[place]}
    return values
