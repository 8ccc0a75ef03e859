"""COCO's JSON: an instances file, or a list of results."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from geomkit import _checks
from geomkit._arrays import (
    BOX_CORNERS,
    Array,
    Floats,
    Ints,
    corner_envelopes,
    offsets_of,
    run_lengths,
    run_starts,
)
from geomkit._formats import files, json_lists, linking, segmentations
from geomkit._formats.faults import Faults, InList
from geomkit._formats.json_lists import NotInPiecesError, Records
from geomkit._formats.linking import NOT_FOUND, Images
from geomkit._formats.segmentations import CocoValues, Texts
from geomkit._formats.table import LabelSet, Rows, assemble
from geomkit._geometry import QUADS
from geomkit._polygons.min_rect import corners_of
from geomkit.config import AREA_DATA_FIELD, ISCROWD_DATA_FIELD

_AN_INT = re.compile("0|-?[1-9][0-9]{0,99}")  # but "007" is a name
_FLAGS = {None: 0, 0: 0, 1: 1, "": 0, "0": 0, "1": 1, "false": 0, "true": 1, "False": 0, "True": 1}
_AN_ID = "a whole number or text"
# What stands in for the ids of a refused row until it is dropped.
_NO_IMAGE = "\0"
_BLANK = {"image_id": _NO_IMAGE, "category_id": 0}
_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(["image", "category_id", "iscrowd"], np.int64),
    **dict.fromkeys(["score", "area"], np.float64),
    "xyxy": np.dtype((np.float64, 4)),
}


def read(source: object, classes: object, like: LabelSet | None, faults: Faults) -> LabelSet:
    """Return the set in a file or its parsed value. The arguments are those of `read_coco`."""
    names = None if classes is None else linking.checked_classes(classes)
    name, rest, rows = _open(source, faults)
    known, image = _images(rows, rest.get("images"), like, name)
    confidence = _scores(rows.column("score"), faults)
    xyxy, unread = rows.column("xyxy"), rows.segmentations()
    known = known._replace(sizes=segmentations.with_rle_sizes(known.sizes, image, unread))
    if faults.skips:
        segmentations.check(unread, image, known.sizes, np.isnan(xyxy[:, 0]), faults)

    # Digits in `classes` can only mean the ids of a set without names.
    numbered = not (like and names and all(map(str.isdigit, names.values())))
    if names is None:
        names = _categories(rest.get("categories"), name)
    lent = like.class_list if like else None
    ids = rows.column("category_id")
    class_id, found = linking.find_classes(ids, names, lent, faults, numbered=numbered)
    data = {AREA_DATA_FIELD: rows.column("area"), ISCROWD_DATA_FIELD: rows.column("iscrowd")}
    stored = Rows(image, class_id, confidence, xyxy, rows.corners(xyxy), unread, data)
    return assemble(known, found, stored, faults)


def _open(source: object, faults: Faults) -> tuple[str, Mapping[str, Any], _Annotations]:
    """Return what errors call the source, its other lists, and its annotations or results."""

    def rows_of(name: str, is_list: bool, parts: Iterable[Records]) -> _Annotations:
        faults.where = InList(f"{name} {'results' if is_list else 'annotations'}", [])
        return _Annotations(parts, faults, is_list)

    name, content = "`source`", source
    if not isinstance(source, Mapping | list | tuple):
        path = files.path_of(source, "source", "a path, or the dict or list in a COCO file")
        name = str(path)
        with suppress(NotInPiecesError):
            rest, pieces = json_lists.top_level(path)
            parts = json_lists.in_pieces(pieces, faults, _BLANK)
            return name, rest or {}, rows_of(name, rest is None, parts)
        faults.start_again()
        content = files.parsed(path)
    is_list = isinstance(content, list | tuple)
    if is_list:
        content = {"annotations": content}
    if not (isinstance(content, Mapping) and ("annotations" in content or "images" in content)):
        raise ValueError(
            f'{name} is not COCO. Pass an object with "images", "annotations" and "categories", '
            "or a list of results."
        )
    whole = (Records(items, faults, _BLANK) for items in [content.get("annotations", [])])
    return name, content, rows_of(name, is_list, whole)


class _Annotations:
    """The annotations or results of a file, gathered a piece at a time into checked columns.

    Attributes:
        images: The place of each distinct `"image_id"`, or pair of that and a `"file_name"`.
    """

    def __init__(self, parts: Iterable[Records], faults: Faults, are_results: bool) -> None:
        self.faults = faults
        self.images: dict[Any, int] = {}
        self._are_results = are_results
        self._columns = {key: bytearray() for key in _COLUMNS}
        # The segmentations of each piece that has some, by its rows: parsed, or within `_text`.
        self._parsed: list[tuple[slice, list[Any]]] = []
        self._unparsed: list[tuple[slice, Ints, Ints]] = []
        self._text = bytearray()
        self._turned: list[tuple[Ints, Floats]] = []  # the rows that have corners, and those
        self._count = 0
        for records in parts:
            self._add(records)

    def column(self, key: str) -> Array:
        """Return one of `_COLUMNS`."""
        return np.frombuffer(self._columns[key], _COLUMNS[key])

    def segmentations(self) -> CocoValues | None:
        """Return the segmentations, if any row may have one."""
        if not self._parsed and not self._unparsed:
            return None
        lengths = np.zeros(self._count, np.int64)
        forms = np.full((self._count, 2), json_lists.PARSED, np.int64)
        for rows, own_lengths, own_forms in self._unparsed:
            lengths[rows], forms[rows] = own_lengths, own_forms
        values: list[Any] = [None] * self._count if self._parsed else []
        for rows, own in self._parsed:
            values[rows] = own
        return CocoValues(forms, Texts(self._text, offsets_of(lengths)), values or None)

    def corners(self, xyxy: Floats) -> Floats | None:
        """Return the corners of all rows, if any is turned."""
        if not self._turned:
            return None
        corners = xyxy[:, BOX_CORNERS]
        for rows, own in self._turned:
            corners[rows] = own
        return corners

    def _add(self, records: Records) -> None:
        count = len(records)
        columns: dict[str, Array] = {"image": self._image_codes(records)}
        columns["iscrowd"] = np.zeros(count, np.int64)
        if (ids := records.plain("category_id", "q")) is None:
            ids = records.column("category_id", _whole, "a whole number")
        if (scores := records.plain("score", "d")) is None:
            scores = records.column("score", json_lists.numbers, "a finite number")
        columns |= {"category_id": ids, "score": scores}
        xyxy = records.boxes("[x, y, width, height], all finite")
        width, height = xyxy[:, 2], xyxy[:, 3]
        records.require(
            ~((width < 0) | (height < 0)), '"bbox" has a negative width or height. Fix it.'
        )
        area = width * height  # as in pycocotools, whatever else a result says
        is_result = ~np.isnan(scores) & self._are_results
        if not is_result.all():
            given = records.column("area", json_lists.numbers, "a finite number")
            records.require(~(given < 0), '"area" is negative. Fix or remove it.')
            area = np.where(is_result, area, given)
        if records.has("iscrowd"):
            columns["iscrowd"] = records.column("iscrowd", _flags, "0 or 1")
        if records.has("segmentation"):
            self._add_segmentations(records)

        turned = [_rotated_boxes(records, xyxy), _rotated_results(records, xyxy, area)]
        width += xyxy[:, 0]
        height += xyxy[:, 1]
        for rows, corners in filter(None, turned):
            xyxy[rows] = corner_envelopes(corners)
            self._turned.append((records.first + rows, corners))
        for key, values in {**columns, "xyxy": xyxy, "area": area}.items():
            self._columns[key] += values.tobytes()
        self._count += count

    def _add_segmentations(self, records: Records) -> None:
        rows = slice(records.first, records.first + len(records))
        if texts := records.segmentation_texts():
            self._text += texts[0]
            self._unparsed.append((rows, *texts[1:]))
        else:
            self._parsed.append((rows, records.field("segmentation")))

    def _image_codes(self, records: Records) -> Ints:
        """Return each row's place in `images`."""
        ids: list[Any]
        repeats: Ints | int = 1
        if records.has("file_name"):
            names = [name if isinstance(name, str) else "" for name in records.field("file_name")]
            ids = list(zip(records.column("image_id", _keys, _AN_ID), names, strict=True))
        elif (numbers := records.plain("image_id", "q")) is not None:
            starts = run_starts(numbers)  # the rows of an image mostly follow each other
            ids, repeats = numbers[starts].tolist(), run_lengths(starts, len(numbers))
        else:
            ids = records.column("image_id", _keys, _AN_ID)
        for each in dict.fromkeys(ids):
            self.images.setdefault(each, len(self.images))
        return np.fromiter(map(self.images.__getitem__, ids), np.int64, len(ids)).repeat(repeats)


def _rotated_boxes(records: Records, xywh: Floats) -> tuple[Ints, Floats] | None:
    """CVAT turns a `"bbox"` about its centre, by degrees clockwise on screen."""
    if not records.has("attributes"):
        return None
    given = [
        own.get("rotation") if isinstance(own, dict) else 0 for own in records.field("attributes")
    ]
    # An attribute of the user's may have this name too, and hold anything else.
    given = [own if isinstance(own, int | float) and own is not True else 0 for own in given]
    degrees = records.converted(given, json_lists.numbers, "rotation", "a finite number") % 360
    if not len(rows := ((degrees > 0) & ~np.isnan(xywh[:, 0])).nonzero()[0]):
        return None
    corner, size = np.hsplit(xywh[rows], 2)
    corners = corners_of(np.column_stack([corner + size / 2, size, np.radians(degrees[rows])]))
    return rows, corners


def _rotated_results(records: Records, xywh: Floats, area: Floats) -> tuple[Ints, Floats] | None:
    """Ultralytics gives the corners as `"poly"`, and no `"bbox"`. This fills in their `area`."""
    if not records.has("poly"):
        return None
    lacks_box = np.isnan(xywh[:, 0]).tolist()
    given = [
        own if lacks else None for own, lacks in zip(records.field("poly"), lacks_box, strict=True)
    ]
    flat = records.converted(
        given,
        lambda own: json_lists.rows_of_numbers(own, 8),
        "poly",
        "the 8 numbers of four corners",
    )
    if not len(rows := (~np.isnan(flat[:, 0])).nonzero()[0]):
        return None
    corners = flat[rows].reshape(-1, 4, 2)
    area[rows] = np.where(np.isnan(area[rows]), QUADS.area(corners), area[rows])
    return rows, corners


def _images(
    rows: _Annotations, listed: object, like: LabelSet | None, name: str
) -> tuple[Images, Ints]:
    """Return the images, and that of each row."""
    named = [each if isinstance(each, tuple) else (each, "") for each in rows.images]
    ids = [key for key, _ in named]
    if listed is not None:
        known, by_id = _listed_images(_strict(listed, f"{name} images"), like)
        places = [by_id.get(key, NOT_FOUND) for key in ids]
    elif like:
        known = like.images
        places, ids = _places_in(known, ids, [file_name for _, file_name in named])
    else:
        known = Images.unsized(sorted(set(ids) - {_NO_IMAGE}, key=_rising))
        places = list(map(known.by_id().get, ids, [NOT_FOUND] * len(ids)))
    return known, known.of_rows(ids, places, rows.column("image"), rows.faults)


def _places_in(lent: Images, ids: list[Any], file_names: list[str]) -> tuple[list[int], list[Any]]:
    """Return the lent image that each id and file name mean, and which of the two decided.

    Ultralytics writes a file's stem as its id, so a number may equal the id of another image.
    """
    by_id = lent.by_id()
    places = [by_id.get(key, NOT_FOUND) for key in ids]
    if NOT_FOUND in places:
        by_stem = lent.by_stem()
        if all(key in by_stem for key in ids if key != _NO_IMAGE) and set(ids) - {
            *by_id,
            _NO_IMAGE,
        }:
            places = [by_stem.get(key, NOT_FOUND) for key in ids]
        else:
            texts = {key: place for key, place in by_stem.items() if isinstance(key, str)}
            places = [by_id.get(key, texts.get(key, NOT_FOUND)) for key in ids]
    if not any(file_names):
        return places, ids
    find = lent.by_file()
    by_file = [find(name) if name else None for name in file_names]
    if all(place in (None, NOT_FOUND) for place in by_file):  # the two sets name files otherwise
        return places, ids
    decided = [
        (place, key) if other is None else (other, name)
        for place, key, other, name in zip(places, ids, by_file, file_names, strict=True)
    ]
    return [place for place, _ in decided], [name for _, name in decided]


def _listed_images(listed: Records, like: LabelSet | None) -> tuple[Images, dict[Hashable, int]]:
    """Return the images, and the one that each id means."""
    keys = listed.column("id", _keys, _AN_ID)
    _require_distinct(listed, keys)
    sides = [listed.column(side, _sides, "whole pixels") for side in ("width", "height")]
    sizes = np.column_stack(sides)
    sizes[~sizes.all(axis=1)] = 0
    file_names = [name if isinstance(name, str) else "" for name in listed.field("file_name")]
    if like is None:
        order = sorted(range(len(keys)), key=list(map(_rising, keys)).__getitem__)
        known = Images([keys[k] for k in order], sizes[order], [file_names[k] for k in order])
        if all(isinstance(key, str) for key in listed.field("id")):
            # pycocotools then ranks tied scores by the ids as text, where "10" comes before "9".
            as_text = sorted(range(len(keys)), key=list(map(str, known.keys)).__getitem__)
            known = known._replace(ranks=np.argsort(as_text).astype(np.int64))
        return known, known.by_id()

    lent = like.images
    places, names = _places_in(lent, keys, file_names)
    listed.faults.require(np.not_equal(places, NOT_FOUND), lambda row: lent.unknown(names[row]))
    by_id = lent.by_id() | {key: places[row] for key, row in Images.unsized(keys).by_id().items()}
    return lent.with_sizes(places, sizes, listed.faults.where), by_id


def _categories(listed: object, name: str) -> dict[int, str] | None:
    if listed is None or listed == []:
        return None
    categories = _strict(listed, f"{name} categories")
    ids = categories.column("id", _whole, "a whole number").tolist()
    _require_distinct(categories, ids)
    names = [linking.tidy("" if own is None else str(own)) for own in categories.field("name")]
    return {class_id: own or str(class_id) for class_id, own in zip(ids, names, strict=True)}


def _strict(listed: object, name: str) -> Records:
    """Return the images or categories, whose faults cannot be skipped: many rows rest on each."""
    return Records(listed, Faults(where=InList(name, [])))


def _require_distinct(listed: Records, ids: list[Any]) -> None:
    if len(set(ids)) < len(ids):
        first: dict[Any, int] = {}
        is_first = [first.setdefault(each, row) == row for row, each in enumerate(ids)]
        listed.require(is_first, "an earlier one has this id too. Give each its own.")


def _scores(scores: Floats, faults: Faults) -> Floats | None:
    has_one = faults.all_or_none(
        ~np.isnan(scores),
        '"score" is missing, but others have one. Score all or none.',
        'it has a "score", but most others have none. Score all or none.',
    )
    return scores if has_one else None


def _keys(values: list[Any]) -> list[Hashable]:
    """Return ids as ints where they spell one, and else as text."""
    if (types := set(map(type, values))) <= {int}:
        return values
    if types <= {int, str}:  # most ids repeat
        return list(map({each: key_of_id(each) for each in set(values)}.__getitem__, values))
    return list(map(key_of_id, values))


def key_of_id(value: Any) -> Hashable:
    """Return the key that an id in a file stands for."""
    if isinstance(value, str):
        return int(value) if _AN_INT.fullmatch(value) else str(value)
    if isinstance(value, bool) or value != int(value):
        raise ValueError
    return int(value)


def _rising(key: Any) -> tuple[bool, Any]:
    return isinstance(key, str), key


def _whole(values: list[Any]) -> Ints:
    return np.fromiter(_keys(values), np.int64, len(values))


def _sides(values: list[Any]) -> Ints:
    sides = np.nan_to_num(json_lists.numbers(values))
    if not ((sides >= 0) & (sides <= _checks.MAX_CELLS) & (sides % 1 == 0)).all():
        raise ValueError
    return sides.astype(np.int64)


def _flags(values: list[Any]) -> Array:
    return np.frombuffer(bytes(map(_FLAGS.__getitem__, values)), np.uint8).astype(np.int64)
