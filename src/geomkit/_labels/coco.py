"""COCO's JSON: an instances file, or a list of results."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Callable, Hashable, Mapping
from itertools import repeat
from typing import Any

import numpy as np

from geomkit import _checks
from geomkit._arrays import Array, Floats, Ints
from geomkit._labels import files, linking, segmentations
from geomkit._labels.files import JSON_LISTS, InList, T, require
from geomkit._labels.linking import Images
from geomkit._labels.table import LabelSet, Rows, assemble
from geomkit.config import AREA_DATA_FIELD, ISCROWD_DATA_FIELD

_AN_INT = re.compile("0|-?[1-9][0-9]{0,99}")  # but "007" is a name
_FLAGS = {None: 0, 0: 0, 1: 1, "": 0, "0": 0, "1": 1, "false": 0, "true": 1, "False": 0, "True": 1}
_AN_ID = "a whole number or text"


class Records:
    """A list of JSON objects, read a field at a time with no loop in Python."""

    def __init__(self, items: object, name: str) -> None:
        if not isinstance(items, list | tuple):
            raise ValueError(f"{name} is {reprlib.repr(items)}. It must be a list of objects.")
        self._items = items
        try:
            self.where = InList(name, self.field("id"))
        except TypeError:
            row = next(row for row, item in enumerate(items) if not isinstance(item, dict))
            raise ValueError(
                f"{name}[{row}] is {reprlib.repr(items[row])}, not an object."
            ) from None

    def field(self, key: str) -> list[Any]:
        """Return each object's value, or None."""
        return list(map(dict.get, self._items, repeat(key)))

    def column(self, key: str, convert: Callable[[list[Any]], T], expected: str) -> T:
        """Return what `convert` makes of a field."""
        return files.converted(self.field(key), convert, self.where, key, expected)


def read(source: object, like: LabelSet | None) -> LabelSet:
    """Return the set in a file or its parsed value. The arguments are those of `read_coco`."""
    name, content = "`source`", source
    if not isinstance(source, Mapping | list | tuple):
        path = files.path_of(source, "source", "a path, or the dict or list in a COCO file")
        name, content = str(path), files.parsed(path)
    if isinstance(content, list | tuple):
        rows, content = Records(content, f"{name} results"), {}
    elif isinstance(content, Mapping) and ("annotations" in content or "images" in content):
        rows = Records(content.get("annotations", []), f"{name} annotations")
    else:
        raise ValueError(
            f'{name} is not COCO. Pass an object with "images", "annotations" and "categories", '
            "or a list of results."
        )

    known, image = _images(rows, content.get("images"), like, name)
    names = _categories(content.get("categories"), name)
    ids = rows.column("category_id", _whole, "a whole number")
    class_id, class_names = linking.find_classes(
        ids, names, like.class_list if like else None, rows.where
    )
    confidence = _scores(rows)

    unread = rows.field("segmentation")
    x, y, width, height = rows.column("bbox", _boxes, "[x, y, width, height], all finite").T
    require(
        ~((width < 0) | (height < 0)), rows.where, '"bbox" has a negative width or height. Fix it.'
    )
    if not content and confidence is not None:
        area = width * height  # as in pycocotools, whatever else a result says
    else:
        area = rows.column("area", _numbers, "a finite number")
        require(~(area < 0), rows.where, '"area" is negative. Fix or remove it.')
    stored = Rows(
        np.column_stack([x, y, x + width, y + height]),
        rows.where,
        segmentations=unread,
        data={AREA_DATA_FIELD: area, ISCROWD_DATA_FIELD: rows.column("iscrowd", _flags, "0 or 1")},
    )
    sizes = segmentations.with_rle_sizes(known.sizes, image, unread)
    return assemble(
        known._replace(sizes=sizes),
        image,
        stored,
        classes=class_names,
        class_id=class_id,
        confidence=confidence,
    )


def _images(rows: Records, listed: object, like: LabelSet | None, name: str) -> tuple[Images, Ints]:
    """Return the images, and that of each row."""
    keys = rows.column("image_id", _keys, _AN_ID)
    if listed is not None:
        known = _listed_images(Records(listed, f"{name} images"), like)
    else:
        known = like.images if like else Images.unsized(sorted(set(keys), key=_rising))
    return known, linking.find_images(keys, known.by_id(), known, rows.where)


def _listed_images(listed: Records, like: LabelSet | None) -> Images:
    keys = listed.column("id", _keys, _AN_ID)
    _require_distinct(listed, keys)
    sides = [listed.column(side, _sides, "whole pixels") for side in ("width", "height")]
    sizes = np.column_stack(sides)
    sizes[~sizes.all(axis=1)] = 0
    file_names = [name if isinstance(name, str) else "" for name in listed.field("file_name")]
    if like is None:
        order = sorted(range(len(keys)), key=list(map(_rising, keys)).__getitem__)
        return Images([keys[k] for k in order], sizes[order], [file_names[k] for k in order])

    lent = like.images
    places, all_sizes = lent.by_id(), lent.sizes.copy()
    for row, (key, size) in enumerate(zip(keys, sizes.tolist(), strict=True)):
        if key not in places:
            raise linking.unknown_image(listed.where(row), key, lent)
        if all(size):
            if (other := all_sizes[places[key]].tolist()) not in ([0, 0], size):
                raise ValueError(
                    f"{listed.where(row)}: its width and height are {size}, but {other} in `like`. "
                    "Check that both sets number their images alike."
                )
            all_sizes[places[key]] = size
    return lent._replace(sizes=all_sizes)


def _categories(listed: object, name: str) -> dict[int, str] | None:
    if listed is None or listed == []:
        return None
    categories = Records(listed, f"{name} categories")
    ids = categories.column("id", _whole, "a whole number").tolist()
    _require_distinct(categories, ids)
    names = [linking.tidy("" if own is None else str(own)) for own in categories.field("name")]
    return {class_id: own or str(class_id) for class_id, own in zip(ids, names, strict=True)}


def _require_distinct(listed: Records, ids: list[Any]) -> None:
    if len(set(ids)) < len(ids):
        first: dict[Any, int] = {}
        is_first = [first.setdefault(each, row) == row for row, each in enumerate(ids)]
        require(
            np.array(is_first), listed.where, "an earlier one has this id too. Give each its own."
        )


def _scores(rows: Records) -> Floats | None:
    scores = rows.column("score", _numbers, "a finite number")
    if (is_absent := np.isnan(scores)).all():
        return None
    require(~is_absent, rows.where, '"score" is missing, but others have one. Score all or none.')
    return scores


def _keys(values: list[Any]) -> list[Hashable]:
    """Return ids as ints where they spell one, and else as text."""
    return values if set(map(type, values)) <= {int} else list(map(_key, values))


def _key(value: Any) -> Hashable:
    if isinstance(value, str):
        return int(value) if _AN_INT.fullmatch(value) else str(value)
    if isinstance(value, bool) or value != int(value):
        raise ValueError
    return int(value)


def _rising(key: Any) -> tuple[bool, Any]:
    return isinstance(key, str), key


def _whole(values: list[Any]) -> Ints:
    return np.fromiter(_keys(values), np.int64, len(values))


def _numbers(values: list[Any]) -> Floats:
    """Return finite numbers, which may be written as text, with NaN for None."""
    if values and values[0] is None and values.count(None) == len(values):
        return np.full(len(values), np.nan)
    result = np.fromiter(values, np.float64, len(values))
    if any(values[row] is not None for row in (~np.isfinite(result)).nonzero()[0].tolist()):
        raise ValueError
    return result


def _sides(values: list[Any]) -> Ints:
    sides = np.nan_to_num(_numbers(values))
    if not ((sides >= 0) & (sides <= _checks.MAX_CELLS) & (sides % 1 == 0)).all():
        raise ValueError
    return sides.astype(np.int64)


def _flags(values: list[Any]) -> Array:
    return np.frombuffer(bytes(map(_FLAGS.__getitem__, values)), np.uint8).astype(np.int64)


def _boxes(values: list[Any]) -> Floats:
    """Return `(N, 4)` numbers, with NaN for None and `[]`."""
    types = set(map(type, values))
    if types <= JSON_LISTS and set(map(len, values)) <= {4}:
        return files.coordinates(values, 4 * len(values)).reshape(-1, 4)
    rows = [row for row, box in enumerate(values) if box is not None and len(box)]
    if len(rows) == len(values):
        raise ValueError
    boxes = np.full((len(values), 4), np.nan)
    boxes[rows] = _boxes([values[row] for row in rows])
    return boxes
