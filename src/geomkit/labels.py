"""Read and write label files and a detector's results: COCO, DOTA and YOLO, and read Pascal VOC."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, Literal

from geomkit import _checks
from geomkit._checks import state
from geomkit._formats import coco, dota, files, pickling, table, yolo, yolo_sets
from geomkit._formats.faults import Faults
from geomkit._formats.report import WriteReport
from geomkit._formats.table import LabelSet
from geomkit._geometry import DetectionsLike
from geomkit.detections import Detections
from geomkit.options import MetricTarget, parse_option

__all__ = [
    "Labels",
    "WriteReport",
    "read_coco",
    "read_dota",
    "read_voc",
    "read_yolo",
    "write_coco",
    "write_dota",
    "write_yolo",
]

WriteReport.__module__ = __name__  # pickles name the public place


class Labels(Mapping[Any, Detections]):
    """A read-only mapping from each image's key to its `Detections`, with the names of the classes.

    Args:
        mapping: Detections by key. Every row needs a whole number as its `class_id`. The arrays
            are not copied, so leave them unchanged. A `Labels` also passes on its images' sizes
            and file names.
        classes: Names by id, or a list of names for the ids from 0. None takes the names in
            `data["class_name"]`, or else each id's digits.
        resolution_wh: `(width, height)` of all images, or of each by key. Masks have their own.
        file_names: The name of each image's file, by key. Here and in `resolution_wh`, keys that
            `mapping` lacks are passed over.

    Raises:
        ValueError: For a class that is missing or not in `classes`, or a score, area or flag that
            is not finite, a size that is not that of the image's masks, or sizes for `Labels` that
            were read as normalised.
        TypeError: If `mapping` does not hold `Detections`, or `classes` does not hold names.

    Examples:
        >>> ship = Detections.from_arrays([[0, 0, 4, 2]], class_id=[1])
        >>> labels = Labels({"port": ship, "sea": Detections.empty()}, ["plane", "ship"])
        >>> labels
        <Labels: 2 images, 1 objects, 2 classes>
        >>> labels["port"] == ship, labels.classes
        (True, {0: 'plane', 1: 'ship'})
    """

    def __init__(
        self,
        mapping: Mapping[Any, DetectionsLike],
        classes: Mapping[int, str] | Sequence[str] | None = None,
        *,
        resolution_wh: tuple[int, int] | Mapping[Any, tuple[int, int]] | None = None,
        file_names: Mapping[Any, str] | None = None,
    ) -> None:
        self._table = table.from_detections(mapping, classes)
        if isinstance(mapping, Labels) and mapping._table.keys == self._table.keys:
            self._table = table.inherited(self._table, mapping._table)
        if resolution_wh is not None or file_names is not None:
            self._table = table.described(self._table, resolution_wh, file_names)

    @classmethod
    def _of(cls, label_set: LabelSet) -> Labels:
        labels = cls.__new__(cls)
        labels._table = label_set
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
        return self._of(table.mapped(self._table, function))

    def __getitem__(self, key: Hashable) -> Detections:
        return self._table.source.detections(self._table, self._table.places[key])

    def __contains__(self, key: object) -> bool:
        return key in self._table.places

    def __iter__(self) -> Iterator[Any]:
        return iter(self._table.keys)

    def __len__(self) -> int:
        return len(self._table.keys)

    def __repr__(self) -> str:
        objects, classes = len(self._table.class_id), len(self._table.classes)
        return f"<Labels: {len(self):,} images, {objects:,} objects, {classes:,} classes>"

    def __getstate__(self) -> dict[str, Any]:
        added = {name: value for name, value in vars(self).items() if name != "_table"}
        return state.write(1, **pickling.to_state(self._table), attributes=added)

    def __setstate__(self, stored: object) -> None:
        with state.reading(stored, self, latest=1) as (version, saved):
            saved = saved if version else saved.pop("_table").migrated(saved)  # see `_labels.py`
            vars(self).update(saved["attributes"], _table=pickling.from_state(saved))


def read_coco(
    source: str | PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]],
    *,
    classes: Mapping[int, str] | Sequence[str] | None = None,
    like: Labels | None = None,
    on_error: Literal["raise", "skip"] = "raise",
) -> Labels:
    """Read a COCO instances file or a list of results. Keys are image ids, in rising order.

    Each image has boxes, `data["area"]`, `data["iscrowd"]`, `data["class_name"]`, any scores, and
    its segmentations as compact masks and as polygons. Those are read and checked only when an
    image is looked up or they are scored, so leave a parsed `source` unchanged. CVAT's `"rotation"`
    and Ultralytics' `"poly"` give oriented boxes.

    Args:
        source: The path of a JSON file of at most 4 GiB, or its parsed dict or list.
        classes: The names of the file's category ids, in place of any `"categories"`: a list for
            the ids from 0, or a dict. For ids from 1, pass `dict(enumerate(names, 1))`.
        like: Another set, which lends its images, their sizes and its class ids. Rows find their
            image by their `"file_name"` or else their id, and named classes their id by name.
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
    faults = _faults(on_error)
    return _read(coco.read(source, classes, _lent(like), faults), faults)


def read_dota(
    folder: str | PathLike[str],
    *,
    classes: Mapping[int, str] | Sequence[str] | None = None,
    like: Labels | None = None,
    on_error: Literal["raise", "skip"] = "raise",
) -> Labels:
    """Read a folder of DOTA label files, or of results. Keys are image names.

    Labels and `Task1_<class>.txt` results give oriented boxes in pixels; `Task2_<class>.txt` gives
    axis-aligned ones. Labels flag difficult objects in `data["difficult"]` and `data["ignore"]`.

    Args:
        folder: Holds `.txt` files in UTF-8, each of at most 1 GiB.
        classes: All names, as a list or by id, so that every split is numbered alike. Without it
            or `like`, the classes that occur are numbered in the order of their names.
        like: Another set, which lends its images, their sizes and, in place of `classes`, its ids.
        on_error: `"skip"` leaves out what cannot be read, with one warning. `Labels.skipped` then
            says where and why.

    Raises:
        ValueError: Naming the file, the line and the cause, for a line that is damaged, an image
            or class that is unknown, or results that still name tiles.
        OSError: If the folder or a file cannot be read.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = pathlib.Path(folder, "P1.txt").write_text("1 1 9 1 9 5 1 5 ship 1")
        ...     labels = read_dota(folder)
        >>> labels.classes, labels["P1"].xyxy.tolist(), labels["P1"]["difficult"].tolist()
        ({0: 'ship'}, [[1.0, 1.0, 9.0, 5.0]], [True])
    """
    faults = _faults(on_error)
    return _read(dota.read(folder, classes, _lent(like), faults), faults)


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
    from geomkit._formats import voc  # few need an XML parser

    faults = _faults(on_error)
    return _read(voc.read(folder, classes, _lent(like), faults), faults)


def read_yolo(
    folder: str | PathLike[str],
    *,
    task: Literal["detect", "obb", "segment"],
    split: str = "val",
    images: str | PathLike[str] | None = None,
    resolution_wh: tuple[int, int] | Mapping[Any, tuple[int, int]] | None = None,
    classes: Mapping[int, str] | Sequence[str] | None = None,
    like: Labels | None = None,
    on_error: Literal["raise", "skip"] = "raise",
) -> Labels:
    """Read YOLO labels or predictions, one file an image. Keys are file stems.

    Where the images are found, each is a key, with or without a label file, and has the size in
    its header. That needs Pillow, and a `data.yaml` needs PyYAML: the extra `labels` has both.

    Args:
        folder: A folder of `.txt` files in UTF-8, each of at most 1 GiB; a `data.yaml`; or an
            export's root, which holds that file or `labels/`.
        task: What follows the class on a line: `cx cy w h`, four corners, or a ring. One more
            number is the score. Rings become polygons, and masks too if sizes are known.
        split: Which split to read, where a `data.yaml` or a root has splits.
        images: The folder of the images, if there is no `data.yaml`.
        resolution_wh: `(width, height)` of all images, or of each by key; a key that has no file
            is an image without objects. With no size from here, `like` or the images, in that
            order, coordinates stay normalised.
        classes: A list of names, or names by id. None takes those in `data.yaml` or `classes.txt`.
        like: Another set, which lends its images, their sizes and its class ids. Files find their
            image by its key or its `file_name`, and named classes their id by name.
        on_error: `"skip"` leaves out what cannot be read, with one warning. `Labels.skipped` then
            says where and why.

    Raises:
        ValueError: Naming the file, the line and the cause, for a line that is damaged or does
            not fit `task`, or an image or class that is unknown.
        OSError: If the folder or a file cannot be read.
        ImportError: If PyYAML or Pillow is needed, and missing.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = pathlib.Path(folder, "a.txt").write_text("0 .5 .5 .25 .5 .9")
        ...     found = read_yolo(folder, task="detect", resolution_wh=(80, 40), classes=["cat"])
        >>> found["a"].xyxy.tolist(), found["a"].confidence.tolist()
        ([[30.0, 10.0, 50.0, 30.0]], [0.9])
    """
    yolo.check_task(task)
    lent, faults = _lent(like), _faults(on_error)
    found = yolo_sets.find(folder, split, images, classes, faults)
    return _read(yolo.read(found, task, resolution_wh, lent, faults), faults)


def write_coco(
    labels: Mapping[Any, DetectionsLike],
    path: str | PathLike[str],
    *,
    target: MetricTarget | str | None = None,
    overwrite: bool = False,
) -> WriteReport:
    """Write a COCO instances file or, if the rows have scores, a list of results.

    Keys become image ids, and class ids, crowds and areas stay. Polygons and corners are written as
    rings. Masks, and shapes with holes, are written as run lengths.

    Args:
        labels: `Labels`, or `Detections` by key, in pixels.
        path: The file to write. Missing folders are made.
        target: The geometry to give every row: `"boxes"`, `"obb"`, `"polygons"` or `"masks"`.
            None writes each row as it is.
        overwrite: Replace a file that exists, in one step.

    Raises:
        ValueError: For normalised coordinates, scores on only some rows, two keys that would be
            one id, a damaged shape, or `"masks"` without the images' sizes.
        FileExistsError: If `path` exists, and `overwrite` is false or it is no regular file.
        OSError: If the file cannot be written. Any old one is then unchanged.

    Examples:
        >>> import pathlib, tempfile
        >>> ship = Detections.from_arrays([[1, 2, 31, 12]], class_id=[1], confidence=[0.5])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     report = write_coco({7: ship}, f"{folder}/results.json")
        ...     print(pathlib.Path(folder, "results.json").read_text())
        [{"image_id":7,"category_id":1,"score":0.5,"bbox":[1.0,2.0,30.0,10.0]}]
    """
    from geomkit._formats import to_coco  # it imports msgspec

    place = files.path_of(path, "path", "the path of a file")
    kind = None if target is None else parse_option(MetricTarget, target, "target")
    return to_coco.write(_to_write(labels), place, kind, _checks.flag(overwrite, "overwrite"))


def write_dota(
    labels: Mapping[Any, DetectionsLike],
    folder: str | PathLike[str],
    *,
    target: MetricTarget | str | None = None,
    overwrite: bool = False,
) -> WriteReport:
    """Write DOTA's label files, one an image, or, if the rows have scores, results, one a class.

    Crowds and the rows set in `data["difficult"]` or `data["ignore"]` get the difficulty 1. In a
    class's name, spaces and what else a field or a file's name cannot hold become `-`.

    Args:
        labels: `Labels`, or `Detections` by key, in pixels. An image is named by the stem of its
            file name, or else by its key.
        folder: Where the files go. It is made if need be.
        target: `"obb"` writes corners, those of the smallest rectangle for a polygon or a mask,
            and results as `Task1_<class>.txt`. `"boxes"` writes upright boxes, and results as
            `Task2_<class>.txt`. None is `"obb"`, unless the set has only boxes.
        overwrite: Write to a folder that has files, and replace those of the same names.

    Raises:
        ValueError: For normalised coordinates, scores outside 0 to 1 or on only some rows, a
            damaged shape, or names that are unfit or would collide.
        FileExistsError: If the folder has files and `overwrite` is false, or it has other `.txt`
            files, which would be read as part of the set.
        OSError: If a file cannot be written. Any old set is then unchanged.

    Examples:
        >>> import pathlib, tempfile
        >>> tank = Detections.from_oriented_boxes([[4, 0, 8, 4, 4, 8, 0, 4]], class_id=[0])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     report = write_dota(Labels({"P1": tank}, ["storage tank"]), folder)
        ...     pathlib.Path(folder, "P1.txt").read_text().splitlines()
        ['4.0 0.0 8.0 4.0 4.0 8.0 0.0 4.0 storage-tank 0']
    """
    from geomkit._formats import to_text  # it imports msgspec

    place = files.path_of(folder, "folder", "the path of a folder")
    kind = None if target is None else parse_option(MetricTarget, target, "target")
    if kind in (MetricTarget.POLYGONS, MetricTarget.MASKS):
        raise ValueError(f'`target` is {target!r}, which DOTA cannot hold. Pass "obb" or "boxes".')
    return to_text.write_dota(_to_write(labels), place, kind, _checks.flag(overwrite, "overwrite"))


def write_yolo(
    labels: Mapping[Any, DetectionsLike],
    folder: str | PathLike[str],
    *,
    task: Literal["detect", "obb", "segment"],
    min_iou: float = 1.0,
    overwrite: bool = False,
) -> WriteReport:
    """Write a YOLO file for each image, and `classes.txt`. A score is the last number of its line.

    Classes are numbered from 0, in the order of their ids. Crowds are left out, and reported.

    Args:
        labels: `Labels` that know their images' sizes or are normalised, or `Detections` with masks
            by key. A file is named by the stem of its image's file name, or else by its key.
        folder: Where the files go. It is made if need be.
        task: `"detect"` writes boxes, clipped to the image. `"obb"` writes corners, unclipped:
            those of the smallest rectangle for a polygon or a mask. `"segment"` writes one clipped
            ring for each row, which the even-odd rule and the winding rule fill alike.
        min_iou: From 0 to 1, for `"segment"`: vertices are dropped while the ring's exact IoU with
            the original is at least this. Only clipping can take a row below it.
        overwrite: Write to a folder that has files, and replace those of the same names.

    Raises:
        ValueError: For an image without a size, scores outside 0 to 1 or on only some rows, a
            damaged shape, names that are unfit or would collide, or `"obb"` of normalised rings.
        FileExistsError: If the folder has files and `overwrite` is false, or it has other `.txt`
            files, which would be read as part of the set.
        OSError: If a file cannot be written. Any old set is then unchanged.

    Examples:
        >>> import pathlib, tempfile
        >>> roof = [[0, 0], [40, 1], [80, 0], [80, 20], [0, 20]]
        >>> image = Detections.from_polygons([roof], class_id=[3])
        >>> labels = Labels({"a": image}, {3: "roof"}, resolution_wh=(80, 40))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     report = write_yolo(labels, folder, task="segment", min_iou=0.95)
        ...     pathlib.Path(folder, "a.txt").read_text().splitlines(), report.iou.tolist()
        (['0 0.0 0.0 1.0 0.0 1.0 0.5 0.0 0.5'], [0.975])
    """
    from geomkit._formats import to_text  # it imports msgspec

    place = files.path_of(folder, "folder", "the path of a folder")
    yolo.check_task(task)
    if (min_iou := _checks.number(min_iou, "min_iou", 0, 1)) < 1 and task != "segment":
        raise ValueError(f'`min_iou` is {min_iou}, but only "segment" simplifies. Leave it out.')
    overwrite = _checks.flag(overwrite, "overwrite")
    return to_text.write_yolo(_to_write(labels), place, task, min_iou, overwrite)


def _to_write(labels: object) -> LabelSet:
    return (
        labels._table
        if isinstance(labels, Labels)
        else table.from_detections(labels, None, "labels")
    )


def _faults(on_error: str) -> Faults:
    _checks.choice(on_error, "on_error", ("raise", "skip"))
    return Faults(on_error)


def _read(label_set: LabelSet, faults: Faults) -> Labels:
    """Return what a reader found, and give its warnings at the reader's caller."""
    if skipped := label_set.skipped:
        faults.warnings.append(
            f"{len(skipped):,} rows or files were left out, and {len(label_set.class_id):,} rows "
            f"were read. `Labels.skipped` has every cause; the first is: {skipped[0]}"
        )
    for message in faults.warnings:
        warnings.warn(message, stacklevel=3)
    return Labels._of(label_set)


def _lent(like: object) -> LabelSet | None:
    if like is not None and not isinstance(like, Labels):
        raise TypeError(
            f"`like` is of type {type(like).__name__}. Pass what a reader returned, or "
            "`Labels(mapping, classes)`."
        )
    return None if like is None else like._table
