"""`Labels`: the public face of a table, with what makes one, remakes it and pickles it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from geomkit import _checks, tiles
from geomkit._arrays import BOX_CORNERS, Array, Bools, Floats, Ints, owners_of
from geomkit._checks import state
from geomkit._checks.state import require
from geomkit._detections import fields
from geomkit._formats import geometries, linking, reading
from geomkit._formats.linking import NOT_FOUND, Classes, Images
from geomkit._formats.reading import Faults, Places
from geomkit._formats.table import FARTHEST_NORMALISED, LabelSet, from_detections, with_classes
from geomkit._geometry import DetectionsLike, held
from geomkit._wording import either
from geomkit.detections import Detections
from geomkit.polygons import Polygons

# The first number in a tile's name is a scale below this, and from here on the window's side.
_SMALLEST_WINDOW = 16


class Labels(Mapping[Any, Detections]):
    """A read-only mapping from each image's key to its `Detections`, with the names of the classes.

    Args:
        mapping: Detections by key. Every row needs a whole number as its `class_id`. The arrays
            are not copied, so leave them unchanged. A `Labels` passes on all that it knows.
        classes: Names by id, or a list of names for the ids from 0. None takes the names in
            `data["class_name"]`, or else each id's digits.
        resolution_wh: `(width, height)` of all images, or of each by key. Masks have their own.
        file_names: The name of each image's file, by key. Here and in `resolution_wh`, keys that
            `mapping` lacks are passed over.

    Raises:
        ValueError: For a class that is missing or not in `classes`, or a score, area or flag that
            is not finite, a size that is not that of the image's masks or the one it was read with,
            or sizes for `Labels` that were read as normalised.
        TypeError: If `mapping` does not hold `Detections`, or `classes` does not hold names.

    Examples:
        >>> from geomkit import Detections
        >>> ship = Detections.from_arrays([[0, 0, 4, 2]], class_id=[1])
        >>> labels = Labels({"port": ship, "sea": Detections.empty()}, ["plane", "ship"])
        >>> labels
        <Labels: 2 images, 1 objects, 2 classes>
        >>> labels["port"] == ship, labels.classes
        (True, {0: 'plane', 1: 'ship'})
    """

    _table: LabelSet

    def __init__(
        self,
        mapping: Mapping[Any, DetectionsLike],
        classes: Mapping[int, str] | Sequence[str] | None = None,
        *,
        resolution_wh: tuple[int, int] | Mapping[Any, tuple[int, int]] | None = None,
        file_names: Mapping[Any, str] | None = None,
    ) -> None:
        if not isinstance(mapping, Labels):
            table = from_detections(mapping, classes)
        elif (table := with_classes(mapping._table, classes)).classes == mapping.classes:
            # Handing the classes on does not make their list complete.
            is_declared = table.declared and mapping._table.declared
            own = replace(mapping._table.class_list, declared=is_declared)
            table = replace(table, class_list=own)
        self._table = _described(table, resolution_wh, file_names)

    @classmethod
    def _of(cls, table: LabelSet) -> Labels:
        labels = cls.__new__(cls)
        labels._table = table
        return labels

    @property
    def classes(self) -> dict[int, str]:
        """A new dict from each class id to its name, by rising id."""
        return dict(self._table.classes)

    @property
    def resolution_wh(self) -> dict[Any, tuple[int, int]]:
        """A new dict from key to `(width, height)`, for the images whose size is known."""
        sized = zip(self._table.keys, self._table.sizes.tolist(), strict=True)
        return {key: (width, height) for key, (width, height) in sized if width}

    @property
    def file_names(self) -> dict[Any, str]:
        """A new dict from key to the name of the image's file, where that is known."""
        named = zip(self._table.keys, self._table.file_names or (), strict=False)
        return {key: name for key, name in named if name}

    @property
    def skipped(self) -> list[str]:
        """A new list of what `on_error="skip"` left out: the file, place and cause of each."""
        return list(self._table.skipped)

    def map(self, function: Callable[[Detections], DetectionsLike]) -> Labels:
        """Return the set of what `function` makes of each image's `Detections`.

        It keeps the keys, sizes, file names and classes. An image whose new masks are of another
        size takes that size, and normalised coordinates that `function` scales up count as pixels.

        Raises:
            ValueError: For a class that a set with listed classes lacks, and as `Labels` does.
            TypeError: If `function` does not return `Detections`.

        Examples:
            >>> ships = Detections.from_arrays([[0, 0, 4, 2], [0, 0, 1, 1]], class_id=[1, 1])
            >>> labels = Labels({"port": ships}, ["plane", "ship"], resolution_wh=(8, 6))
            >>> large = labels.map(lambda image: image[image.area > 2])
            >>> large, large.resolution_wh
            (<Labels: 1 images, 1 objects, 2 classes>, {'port': (8, 6)})
        """
        if not callable(function):
            raise TypeError(
                f"`function` is of type {type(function).__name__}. Pass a function from one "
                "image's `Detections` to new ones."
            )
        old = self._table
        each = {key: function(image) for key, image in self.items()}
        new = from_detections(each, None, "labels.map(function)")
        added = {k: name for k, name in new.classes.items() if k not in old.classes}
        if added and old.declared:
            raise ValueError(
                f"`function` returns class {next(iter(added))}, which is not among `classes`. To "
                "change those, build `Labels(mapping, classes, resolution_wh=..., file_names=...)`."
            )
        reach = 2 * FARTHEST_NORMALISED  # a box's centre and its size may each be that far
        stays = old.normalised and all((np.abs(own.xyxy) <= reach).all() for own in each.values())
        classes = replace(old.class_list, names=dict(sorted((old.classes | added).items())))
        remade = _inheriting(new, old, old.images)
        # Labels that gain scores are results, which are no instances file any more.
        header = old.header if new.is_scored <= old.is_scored else None
        return self._of(replace(remade, class_list=classes, normalised=stays, header=header))

    def merge_tiles(
        self, *, threshold: float = 0.5, class_agnostic: bool = False, margin: float = 3
    ) -> Labels:
        """Return the results on tiles as those of their scenes, joined by `geomkit.merge_tiles`.

        A tile's key or file name is such as `P0019__1024__0___824`: the scene, the side of the
        window, its left and its top. DOTA's toolkit puts a scale in place of the side. That scale
        is undone, and the window is then of the tile's own size. Other images stay as they are, so
        results that were read `like` the scenes' labels get just their keys. Masks become polygons.

        Args:
            threshold: The overlap at which rows of two tiles are one object, from 0 to 1.
            class_agnostic: Whether rows of different classes interact.
            margin: A row is cut if it comes this many pixels close to the edge of its tile.

        Raises:
            ValueError: For rows without scores or pixels, a set without tiles, a scaled tile of
                unknown size, or a scene that has rows of its own too.

        Examples:
            >>> left = Detections.from_arrays([[30, 10, 100, 20]], confidence=[0.8], class_id=[0])
            >>> right = Detections.from_arrays([[0, 10, 70, 20]], confidence=[0.9], class_id=[0])
            >>> scenes = Labels({"P1__100__0___0": left, "P1__100__80___0": right}).merge_tiles()
            >>> list(scenes), scenes["P1"].xyxy.tolist()
            (['P1'], [[30.0, 10.0, 150.0, 20.0]])
        """
        images, scenes, each = _scenes(self._table)
        for key, parts in scenes.items():
            found, windows = zip(*parts, strict=True)
            each[key] = tiles.merge_tiles(
                found, windows, threshold=threshold, class_agnostic=class_agnostic, margin=margin
            )
        new = from_detections(each, None, "labels.merge_tiles()")
        return self._of(_inheriting(new, self._table, images))

    def __getitem__(self, key: Hashable) -> Detections:
        return self._table.detections_of(self._table.images.places[key])

    def __contains__(self, key: object) -> bool:
        return key in self._table.images.places

    def __iter__(self) -> Iterator[Any]:
        return iter(self._table.keys)

    def __len__(self) -> int:
        return len(self._table.keys)

    def __repr__(self) -> str:
        objects, classes = len(self._table.class_id), len(self._table.classes)
        return f"<Labels: {len(self):,} images, {objects:,} objects, {classes:,} classes>"

    def __getstate__(self) -> dict[str, Any]:
        added = {name: value for name, value in vars(self).items() if name != "_table"}
        return state.write(2, **_to_state(self._table), attributes=added)

    def __setstate__(self, stored: object) -> None:
        with state.reading(stored, self, latest=2) as (version, saved):
            saved = saved if version else saved.pop("_table").migrated(saved)  # see `_labels.py`
            saved = saved if version == 2 else _from_version_1(saved)
            vars(self).update(saved["attributes"], _table=_from_state(saved))


__test__ = {"Labels": Labels}  # doctest would take it for a class of `geomkit.labels`


# For the readers and writers


def lent_by(like: object) -> LabelSet | None:
    """Return the table of a reader's argument `like`."""
    if like is not None and not isinstance(like, Labels):
        raise TypeError(
            f"`like` is of type {type(like).__name__}. Pass what a reader returned, or "
            "`Labels(mapping, classes)`."
        )
    return None if like is None else like._table


def table_of(labels: object) -> LabelSet:
    """Return the table of a writer's argument `labels`."""
    return labels._table if isinstance(labels, Labels) else from_detections(labels, None, "labels")


def as_labels(table: LabelSet, faults: Faults) -> Labels:
    """Return a reader's rows but for those refused. Warnings point at that reader's caller."""
    table = replace(table, origins=faults.places, skips=faults.skips)
    if faults.skips and table.records is not None:  # or damage would show only later
        sound = faults.are_sound().nonzero()[0]
        for rows in np.array_split(sound, len(sound) // geometries.ROWS_PER_BATCH + 1):
            for _ in reading.bisected(rows, table.complete_batch, faults.refuse):
                pass
    is_sound, skipped = faults.are_sound(), faults.messages
    if skipped and not is_sound.any():
        raise ValueError(
            f"No row could be read, and {len(skipped):,} rows or files were refused."
            + reading.summary(skipped)
        )
    if skipped:
        listed = either(" `Labels.skipped` has every cause.", "")
        faults.warnings.append(
            f"{len(skipped):,} rows or files were left out, and {is_sound.sum():,} rows were read."
            + listed
            + reading.summary(skipped)
        )
    for message in faults.warnings:
        warnings.warn(message, stacklevel=3)
    return Labels._of(replace(_in_order(table, is_sound), skipped=tuple(skipped)))


def _in_order(table: LabelSet, is_kept: Bools) -> LabelSet:
    if is_kept.all() and (table.image[1:] >= table.image[:-1]).all():
        return table
    rows = is_kept.nonzero()[0]
    return table.only(rows[table.image[rows].argsort(kind="stable")])


# One set from another


def _described(table: LabelSet, resolution_wh: object, file_names: object) -> LabelSet:
    """Return a set with these arguments of `Labels`."""
    places = table.images.places
    for name, given in (("resolution_wh", resolution_wh), ("file_names", file_names)):
        if isinstance(given, Mapping) and given and places and places.keys().isdisjoint(given):
            raise ValueError(
                f"`{name}` has keys such as {next(iter(given))!r:.60}, but `mapping` has others, "
                f"such as {table.keys[0]!r:.60}. Use the same keys."
            )
    if table.normalised and resolution_wh is not None:
        raise ValueError(
            "`mapping` has normalised coordinates, which would pass for pixels with a size. Pass "
            "`resolution_wh` to `read_yolo` instead, which scales them."
        )
    sizes = linking.with_resolution(table.sizes, resolution_wh, places)
    is_fixed = table.sizes.any(axis=1) if table.detections is None else _have_masks(table)
    for image in (is_fixed & (sizes != table.sizes).any(axis=1)).nonzero()[0][:1]:
        own = "it was read with" if table.detections is None else "its masks are"
        raise ValueError(
            f"`resolution_wh` is {tuple(sizes[image].tolist())} for {table.keys[image]!r:.60}, "
            f"but {own} {tuple(table.sizes[image].tolist())}. Both are (width, height)."
        )
    names: Any = table.file_names
    if file_names is not None:
        known = names or [""] * len(table.keys)
        names = (
            [*map(file_names.get, table.keys, known)] if isinstance(file_names, Mapping) else [0]
        )
        if not all(isinstance(name, str | os.PathLike) for name in names):
            raise TypeError("`file_names` must be a dict from each image's key to its file's name.")
        names = list(map(os.fspath, names))
    return replace(table, images=replace(table.images, sizes=sizes, file_names=names))


def _have_masks(table: LabelSet) -> Bools:
    images = table.detections or ()
    return np.array([image.mask is not None and len(image.xyxy) > 0 for image in images], bool)


def _inheriting(new: LabelSet, old: LabelSet, images: Images) -> LabelSet:
    """Return a set of detections that were made from `old`, with what that knows besides."""
    sizes = np.where(_have_masks(new)[:, None], new.sizes, images.sizes)
    return replace(
        new,
        images=replace(images, sizes=sizes),
        class_list=old.class_list,
        assumed=old.assumed,
        unkept={**old.unkept, **old.fields_in_records()},  # `labels[key]` does not show those
        skips=old.skips,
        skipped=old.skipped,
    )


_Tiles = dict[Hashable, list[tuple[Detections, Floats]]]


def _scenes(table: LabelSet) -> tuple[Images, _Tiles, dict[Hashable, Detections]]:
    """Return the images after merging, each scene's tiles and windows, and the other images."""
    if table.normalised:
        raise ValueError(f"Tiles are merged in pixels. {geometries.how_to_size()}")
    for row in np.isnan(table.confidence).nonzero()[0][:1]:
        raise ValueError(f"{table.where(row)} has no score. Only results can be merged.")
    names = zip(table.keys, table.file_names or table.keys, strict=True)
    found = [linking.tile_of(key) or linking.tile_of(file_name) for key, file_name in names]
    if len(table.image) and not any(found):
        raise ValueError(
            f"No image is named as a tile, such as P0019__1024__0___824: the first is "
            f"{table.keys[0]!r:.60}. "
            + either("For other windows, use `geomkit.merge_tiles`.", "Leave out --merge-tiles.")
        )
    images = table.images.only([place for place, tile in enumerate(found) if not tile])
    others = {key: table.detections_of(table.images.places[key]) for key in images.keys}
    scenes: _Tiles = {}
    for place, tile in enumerate(found):
        if tile:
            own = images.find(tile["scene"])
            key = tile["scene"] if own == NOT_FOUND else images.keys[own]
            if len(others.get(key, ())):
                raise ValueError(f"{key!r:.60} has rows, and so have its tiles. Keep one kind.")
            scenes.setdefault(key, []).extend(_in_scale(table, place, tile))
    added = [key for key in scenes if key not in others]
    others |= dict.fromkeys(added, Detections.empty())
    return images.with_keys(added), {key: own for key, own in scenes.items() if own}, others


def _in_scale(table: LabelSet, place: int, tile: Any) -> list[tuple[Detections, Floats]]:
    """Return a tile's rows and its window at the scale of its scene, unless they say nothing."""
    image, size, first = table.detections_of(place), table.sizes[place], float(tile["scale"])
    scale = 1.0 if first >= _SMALLEST_WINDOW else first
    if not size.all() and first >= _SMALLEST_WINDOW:
        size = np.array([first, first])
    if not size.all() or not scale:
        if not len(image):
            return []
        how = either("`Labels(labels, labels.classes, resolution_wh=...)`", "--resolution")
        raise ValueError(
            f"The tile {tile[0]!r:.100} has a scale in its name, which must be above 0, and so "
            f"needs a size. Give it by {how}."
        )
    for row in ((image.xyxy[:, :2] > size) | (image.xyxy[:, 2:] < 0)).any(axis=1).nonzero()[0][:1]:
        raise ValueError(
            f"{table.where(table.offsets[place] + row)} lies outside its tile {tile[0]!r:.100}, of "
            f"{size[0]:g} by {size[1]:g} pixels. Give results in their tile's own coordinates."
        )
    if held(image) & {"masks", "polygons"}:
        image = image.to_geometry("polygons")
    if scale != 1:
        image = image.transform(np.diag([1 / scale, 1 / scale, 1]))
    corner = np.array([tile["left"], tile["top"]], np.float64)
    return [(image, np.append(corner, corner + size) / scale)]


# The pickled state. Every later release reads each version.

_SWITCHES = ("normalised", "skips", "is_segmented")


def _to_state(table: LabelSet) -> dict[str, Any]:
    """Return the images and classes, and the caller's detections or else the rows of the files."""
    saved = {key: getattr(table.images, key) for key in ("keys", "sizes", "file_names", "ids")}
    for key in (*_SWITCHES, "classes", "declared", "skipped", "header", "unkept"):
        saved[key] = getattr(table, key)
    saved |= {"made_up": table.class_list.made_up, "assumed": tuple(sorted(table.assumed))}
    if table.detections is not None:
        return saved | {"detections": list(map(fields.as_dict, table.detections))}
    for key in ("image", "class_id", "xyxy", "corners", "data"):
        saved[key] = getattr(table, key)
    records = None if table.records is None else table.records.tolist()
    return saved | {
        **vars(table.origins),
        "confidence": table.confidence if table.is_scored else None,
        "rings": table.rings and Polygons._around(table.rings),
        "records": records and [bytes(r) if isinstance(r, reading.TEXTS) else r for r in records],
    }


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Return version 2. Version 1 had only the segmentation and the id of each of COCO's rows."""
    where, keys = saved.get("where", {}), saved["keys"]
    are_ids = "ids" in where and _are(keys, int | str) and not _are(keys, str)
    ids = keys if are_ids else None
    saved = saved | {"ids": ids if saved["ranks"] is None else list(map(str, keys))}
    saved |= {"made_up": False, "assumed": (), "header": None, "unkept": {}, "is_segmented": False}
    if "detections" in saved:
        return saved
    count, outlines = len(saved["image"]), saved["segmentations"]
    if "ids" not in where:
        source = owners_of(np.diff(where["first_rows"], append=count))
        places = Places(where["paths"], source, where["lines"])
        return saved | vars(places) | {"rings": outlines, "records": None}
    places = Places.of([where["name"]], [len(where["ids"])])
    places = places if where["places"] is None else places.only(where["places"])
    each = zip(places.number.tolist(), outlines or [None] * count, strict=True)
    records = [{"id": where["ids"][place], "segmentation": own} for place, own in each]
    if (corners := saved["corners"]) is not None:  # a row that was not turned had those of its box
        is_upright = (corners == saved["xyxy"][:, BOX_CORNERS]).all(axis=(1, 2), keepdims=True)
        saved["corners"] = np.where(is_upright, np.nan, corners)
    saved["is_segmented"] = any(map(geometries.is_outline, outlines or ()))
    return saved | vars(places) | {"rings": None, "records": records}


def _from_state(saved: dict[str, Any]) -> LabelSet:
    """Return the set that `_to_state` was given, after checking all that other code relies on."""
    for key in (*_SWITCHES, "declared", "made_up"):
        require(isinstance(saved[key], bool), key)
    for key in ("skipped", "assumed"):
        require(_are(saved[key], str), key)
    require(isinstance(saved["header"], dict | None), "header")
    require(isinstance(saved["unkept"], dict), "unkept")
    names = linking.checked_classes(saved["classes"])
    rest = {key: saved[key] for key in (*_SWITCHES, "header", "unkept")}
    rest |= {"skipped": tuple(saved["skipped"]), "assumed": frozenset(saved["assumed"])}
    rest["images"] = images = _images_in(saved)
    rest["class_list"] = Classes(names, saved["declared"], saved["made_up"])
    if "detections" not in saved:
        table = LabelSet(**rest, **_rows_in(saved, len(images.keys), names))
        return _in_order(table, np.ones(len(table.image), bool))
    each = zip(images.keys, saved["detections"], strict=True)
    table = from_detections({key: SimpleNamespace(**own) for key, own in each}, names)
    require((table.sizes == images.sizes)[_have_masks(table)].all(), "sizes")
    return replace(table, **rest)


def _images_in(saved: dict[str, Any]) -> Images:
    keys = saved["keys"]
    require(isinstance(keys, list) and len(set(keys)) == len(keys), "keys")
    sizes = _array(saved, "sizes", np.int64, len(keys), 2)
    require(((sizes >= 0) & (sizes <= _checks.MAX_CELLS)).all(), "sizes")
    for key, kind in (("file_names", str), ("ids", int | str)):
        require(
            saved[key] is None or (_are(saved[key], kind) and len(saved[key]) == len(keys)), key
        )
    return Images(keys, sizes, saved["file_names"], saved["ids"])


def _rows_in(saved: dict[str, Any], images: int, classes: dict[int, str]) -> dict[str, Any]:
    count = len(saved["image"])
    keys = "image", "class_id", "source", "number"
    image, class_id, source, number = (_array(saved, key, np.int64, count) for key in keys)
    require(_are_below(image, images), "image")
    require(np.isin(class_id, list(classes)).all(), "class_id")
    sources, layout = saved["sources"], saved["layout"]
    require(_are(sources, str) and len(set(sources)) == len(sources), "sources")
    require(_are_below(source, len(sources)) and (number >= 0).all(), "source")
    require(isinstance(layout, str) and layout.format("", 0), "layout")
    xyxy = _array(saved, "xyxy", np.float64, count, 4)
    is_box = _are_near(xyxy[:, BOX_CORNERS]) & (xyxy[:, :2] <= xyxy[:, 2:]).all(axis=1)
    require((is_box | np.isnan(xyxy).all(axis=1)).all(), "xyxy")
    rows: dict[str, Any] = {"image": image, "class_id": class_id, "xyxy": xyxy}
    rows |= {"data": {**saved["data"]}, "origins": Places(sources, source, number, layout)}
    rows["confidence"] = np.full(count, np.nan)
    if saved["confidence"] is not None:
        scores = _array(saved, "confidence", np.float64, count)
        rows["confidence"] = _checks.finite(scores, "confidence")
    if saved["corners"] is not None:
        rows["corners"] = corners = _array(saved, "corners", np.float64, count, 4, 2)
        require((_are_near(corners) | np.isnan(corners).all(axis=(1, 2))).all(), "corners")
    for key in rows["data"]:
        values = _array(saved["data"], key, np.float64, count)
        require(not ((values < 0) | np.isinf(values)).any(), key)
    if (rings := saved["rings"]) is not None:
        require(isinstance(rings, Polygons) and len(rings) == count, "rings")
        rows["rings"] = rings._nested
    if (records := saved["records"]) is not None:
        require(_are(records, bytes | Mapping) and len(records) == count, "records")
        rows["records"] = reading.as_array(records)
    return rows


def _array(saved: Mapping[str, Any], key: str, dtype: type, *shape: int) -> Array:
    values = saved[key]
    require(type(values) is np.ndarray and values.shape == shape, key)
    require(np.can_cast(values.dtype, dtype), key)
    return np.ascontiguousarray(values, dtype)


def _are(values: object, kind: Any) -> bool:
    return isinstance(values, list | tuple) and all(isinstance(each, kind) for each in values)


def _are_below(places: Ints, count: int) -> bool:
    return bool(((places >= 0) & (places < count)).all())


def _are_near(corners: Floats) -> Array:
    return np.asarray((np.abs(corners) <= _checks.MAX_COORDINATE).all(axis=(1, 2)))
