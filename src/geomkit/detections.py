"""The `Detections` container: N objects, with their shapes, scores and classes."""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks, _core, _geojson, _geometry, _simplify, fusion
from geomkit._arrays import Array, Floats, ignoring_underflow
from geomkit._detections import adapters, columns, fields, reshaping
from geomkit._detections.fields import Column, equal
from geomkit._geometry import BOXES, MASKS, POLYGONS, QUADS, DetectionsLike, most_precise, present
from geomkit._runs import is_compact
from geomkit.compact import CompactMask
from geomkit.config import CLASS_NAME_DATA_FIELD
from geomkit.options import (
    FusionBoxWeights,
    MetricTarget,
    OverlapMetric,
    OverlapOn,
    Position,
    parse_option,
)
from geomkit.polygons import Polygons, PolygonsLike

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Detections"]

Index = int | np.integer[Any] | slice | list[int] | list[bool] | Array | EllipsisType


class _DetectionsType(ABCMeta):  # not `type`, so that a subclass may also be an `ABC`
    if not TYPE_CHECKING:  # where it would make every misspelt name pass

        def __getattr__(cls, name: str) -> Any:
            message = f"type object {cls.__name__!r} has no attribute {name!r}"
            if name.startswith("from_"):
                message += (
                    ". For all of supervision's adapters, `import geomkit.supervision as sv`."
                )
            raise AttributeError(message)


@dataclass(eq=False)
class Detections(metaclass=_DetectionsType):
    """N detected objects, one array for each field. Arrays are stored without copy or cast.

    `from_arrays` takes lists and tensors too. Objects compare by value. Each equals itself, but
    otherwise NaN equals NaN only in `metadata`. A masked array keeps its mask through every method,
    and is a `ValueError` only where a masked value would have to be read. Every method that returns
    detections keeps a subclass.

    Attributes:
        xyxy: `(N, 4)` rows of `(x1, y1, x2, y2)`, usually in pixels.
        mask: `(N, H, W)` bools, a `CompactMask` (ours or supervision's), or None.
        confidence: `(N,)` scores, or None.
        class_id: `(N,)` classes, or None.
        tracker_id: `(N,)` identities, or None.
        data: More columns, each a list or an array of N entries, or a 0-d array that holds for
            every row. `data["xyxyxyxy"]` holds the `(N, 4, 2)` corners of oriented boxes, and
            `data["geomkit_polygons"]` the shapes of `from_polygons`.
        metadata: Facts about all rows at once. None gives an empty dict.

    Raises:
        ValueError: If a field has another type or shape, or `xyxy` is not finite.

    Examples:
        >>> two = Detections(np.array([[0, 0, 4, 2], [1, 1, 2, 2]]), class_id=np.array([7, 3]))
        >>> two[two.area > 1].class_id.tolist()
        [7]
    """

    xyxy: Array
    mask: Any = None
    confidence: Array | None = None
    class_id: Array | None = None
    tracker_id: Array | None = None
    data: dict[str, Column] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.metadata is None:
            self.metadata = {}
        fields.validate(self)

    @classmethod
    def empty(cls) -> Self:
        """Return an object with no rows: float32 boxes and scores, int64 classes.

        Examples:
            >>> Detections.empty().xyxy.shape
            (0, 4)
        """
        return cls(
            np.empty((0, 4), np.float32),
            confidence=np.empty(0, np.float32),
            class_id=np.empty(0, np.int64),
        )

    @classmethod
    def from_arrays(
        cls,
        xyxy: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        confidence: ArrayLike | None = None,
        class_id: ArrayLike | None = None,
        tracker_id: ArrayLike | None = None,
        data: Mapping[str, Any] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Self:
        """Return detections from what a model returns: lists, arrays or torch tensors.

        Tensors may need gradients or sit on any device. bfloat16 becomes float32, masks become
        bool, and float classes and identities become int64. Tensors are copied, and NumPy arrays
        only to convert them. The arguments are the fields of the same name, with the same shapes;
        but `mask` may also be `(N, 1, H, W)`, and scores, classes and identities `(N, 1)`.

        Raises:
            ValueError: For another shape, a box that is not finite or is masked, or fractions in
                `mask`, `class_id` or `tracker_id`.
            TypeError: For boxes, masks or scores that are not numbers.

        Examples:
            >>> Detections.from_arrays([[0, 0, 4, 2]], confidence=[0.9], class_id=[3.0]).class_id
            array([3])
        """
        others = mask, confidence, class_id, tracker_id, data, metadata
        return cls(*fields.from_arguments(BOXES, xyxy, "xyxy", *others))

    @classmethod
    def from_oriented_boxes(
        cls,
        corners: ArrayLike,
        *,
        confidence: ArrayLike | None = None,
        class_id: ArrayLike | None = None,
        tracker_id: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        data: dict[str, Column] | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> Self:
        """Return detections with `corners` in `data["xyxyxyxy"]` and their envelopes in `xyxy`.

        `corners` is `(N, 4, 2)` or `(N, 8)`, and is stored as an `(N, 4, 2)` copy. The other
        arguments are as for `from_arrays`, but keep their dtypes.

        Raises:
            ValueError: For other shapes, a corner that is not finite, or corners in `data` too.

        Examples:
            >>> Detections.from_oriented_boxes([[1, 0, 2, 1, 1, 2, 0, 1]], class_id=[3]).xyxy
            array([[0, 0, 2, 2]])
        """
        others = mask, confidence, class_id, tracker_id, data or None, dict(metadata or {})
        return cls(*fields.from_arguments(QUADS, corners, "corners", *others, keeps_dtypes=True))

    @classmethod
    def from_polygons(
        cls,
        polygons: PolygonsLike,
        *,
        confidence: ArrayLike | None = None,
        class_id: ArrayLike | None = None,
        tracker_id: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        data: Mapping[str, Any] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Self:
        """Return detections that are measured by exact polygons, with their envelopes in `xyxy`.

        `polygons` is N shapes as for `Polygons`, or one of those. `data["geomkit_polygons"]` gets
        a list with each shape's parts, `[[outer, *holes], ...]`, as `(K, 2)` float64 copies. The
        other arguments are as for `from_arrays`.

        Raises:
            ValueError: For other nesting or shapes, a value that is not finite, or polygons in
                `data` too.
            TypeError: For something that is not a shape.

        Examples:
            >>> detections = Detections.from_polygons([[[0, 0], [4, 0], [0, 2]]], class_id=[3])
            >>> detections.xyxy.tolist(), detections.area.tolist()
            ([[0.0, 0.0, 4.0, 2.0]], [4.0])
        """
        others = mask, confidence, class_id, tracker_id, data, metadata
        return cls(*fields.from_arguments(POLYGONS, polygons, "polygons", *others))

    @classmethod
    def from_ultralytics(cls, ultralytics_results: Any) -> Self:
        """Return the detections of one image from Ultralytics, as in `model(image)[0]`.

        Boxes, rotated boxes, masks, track ids and class names are read. Masks are dense, and are
        taken out of the letterbox to the image's size. A semantic map gives a row for each class.
        Key points are not read, and a result without shapes, as of a classifier, has no rows.

        Raises:
            ValueError: For a class without a name, or a box that is not finite.
            TypeError: For anything else, such as the whole list of results.

        Examples:
            >>> from types import SimpleNamespace as Stub
            >>> boxes = Stub(xyxy=[[0, 0, 4, 2]], conf=[0.9], cls=[1.0], id=None)
            >>> Detections.from_ultralytics(Stub(boxes=boxes, names={1: "car"}))["class_name"]
            array(['car'], dtype='<U3')
        """
        return cls(**adapters.ultralytics(ultralytics_results))

    @classmethod
    def from_inference(cls, roboflow_result: Any, *, compact_masks: bool = False) -> Self:
        """Return the detections of one image from Roboflow Inference or its hosted API.

        Boxes, masks as polygons or runs, track ids and class names are read. A prediction that
        lacks a mask or a track id where others have one gets a blank mask, or the id -1. A
        semantic map gives a row for each class but 0.

        Args:
            roboflow_result: A dict with `"predictions"`, or a response object that holds one.
            compact_masks: Whether masks come as a `CompactMask`, with all their pixels.

        Raises:
            ValueError: For a missing key, damaged runs, or a number that is not finite.
            TypeError: For anything else, such as the whole list of responses.

        Examples:
            >>> car = {"x": 5, "y": 4, "width": 6, "height": 2, "confidence": 0.9}
            >>> result = {"predictions": [car | {"class": "car", "class_id": 1}]}
            >>> Detections.from_inference(result).xyxy.tolist()
            [[2.0, 3.0, 8.0, 5.0]]
        """
        return cls(**adapters.inference(roboflow_result, compact_masks))

    @classmethod
    def from_transformers(
        cls, transformers_results: Any, id2label: Mapping[int, str] | None = None
    ) -> Self:
        """Return the detections of one image from a Transformers image processor.

        Args:
            transformers_results: One item of what `post_process_object_detection` returns, or its
                namesake for grounded detection, or instance, panoptic or semantic segmentation.
                Masks without boxes get those of `mask_to_xyxy`.
            id2label: The name of each class, such as `model.config.id2label`.

        Raises:
            ValueError: For a missing key, a class that `id2label` lacks, or fractions in a mask.
            TypeError: For anything else, such as the whole list of results.

        Examples:
            >>> result = {"boxes": [[0, 0, 4, 2]], "scores": [0.9], "labels": [1]}
            >>> Detections.from_transformers(result, {1: "car"})["class_name"]
            array(['car'], dtype='<U3')
        """
        return cls(**adapters.transformers(transformers_results, id2label))

    @classmethod
    def merge(cls, detections_list: Iterable[DetectionsLike]) -> Self:
        """Return the rows of several objects in one. Objects with no rows are skipped.

        No value changes: a column of `data` that no other dtype can hold has dtype `object`.
        If any masks are compact, so are the result's.

        Raises:
            ValueError: If they differ in which fields are None, or in data keys, mask size or
                metadata; or if no dtype holds a field exactly, as for classes `0` and `"a"`.

        Examples:
            >>> one = Detections(np.array([[0, 0, 4, 2]]))
            >>> len(Detections.merge([one, Detections.empty(), one]))
            2
        """
        items = _checks.sequence(detections_list, "detections_list", "`Detections`")
        for place, item in enumerate(items):
            fields.check_detections(item, f"detections_list[{place}]")
        parts = {place: item for place, item in enumerate(items) if len(item.xyxy)}
        kind = fields.subclass_among(items, cls)
        return kind(**fields.concatenate(parts, "detections_list")) if parts else kind.empty()

    def __len__(self) -> int:
        return len(self.xyxy)

    def __iter__(self) -> Iterator[tuple[Any, Any, Any, Any, Any, dict[str, Any]]]:
        """Yield `(xyxy, mask, confidence, class_id, tracker_id, data)` for each row."""
        for row in range(len(self.xyxy)):
            data: dict[str, Any] = {}
            for key, column in self.data.items():
                if isinstance(column, list):
                    data[key] = [column[row]]  # a list of one, as in supervision
                else:
                    data[key] = column[row] if column.ndim else column
            yield (
                self.xyxy[row],
                None if self.mask is None else self.mask[row],
                None if self.confidence is None else self.confidence[row],
                None if self.class_id is None else self.class_id[row],
                None if self.tracker_id is None else self.tracker_id[row],
                data,
            )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Detections):
            return NotImplemented
        for name in (*fields.ARRAY_FIELDS, "data"):
            if not equal(getattr(self, name), getattr(other, name)):
                return False
        return equal(self.metadata, other.metadata, equal_nan=True)

    @overload
    def __getitem__(self, index: str) -> Column | None: ...
    @overload
    def __getitem__(self, index: Index) -> Self: ...
    def __getitem__(self, index: Index | str) -> Self | Column | None:
        return self.get_data(index) if isinstance(index, str) else self.select(index)

    def __setitem__(self, key: str, value: Column) -> None:
        value = fields.as_column(key, value)
        fields.validate_column(key, value, len(self.xyxy))
        self.data[key] = value

    def __getstate__(self) -> Any:
        return fields.state_of(self)

    def __setstate__(self, stored: Any) -> None:
        fields.restore(self, stored, type(self).__getstate__ is Detections.__getstate__)

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        """A GeoJSON FeatureCollection, as `json.dumps` and geopandas take it.

        Each row has its most precise geometry, valid and wound as RFC 7946 asks; or None, if that
        has no area. Its properties are `confidence`, `class_id`, `tracker_id` and each column of
        `data` that has one value a row. NaN, infinity and masked entries are None.

        Raises:
            ImportError: Without shapely, if a polygon has parts that overlap or rings that touch.

        Examples:
            >>> car = Detections.from_arrays([[0, 0, 4, 2]], class_id=[3])
            >>> [feature] = car.__geo_interface__["features"]
            >>> feature["geometry"]["type"], feature["properties"]
            ('Polygon', {'class_id': 3})
        """
        geometry = most_precise(self)
        polygons = geometry.as_polygons(geometry.read(self, "detections"))
        if geometry is MASKS:
            shapes = _geojson.valid_geometries(polygons._nested)
        else:
            shapes = _geojson.geometries(polygons._nested, polygons.area, "detections")
        return _geojson.feature_collection(shapes, columns.properties(self, geometry.key))

    def is_empty(self) -> bool:
        """Return whether there are no rows.

        Examples:
            >>> Detections.empty().is_empty()
            True
        """
        return not len(self.xyxy)

    def get_data(self, key: str) -> Column | None:
        """Return `data[key]`, or None. `detections[key]` does the same.

        Examples:
            >>> Detections(np.zeros((1, 4)), data={"name": ["car"]}).get_data("name")
            ['car']
        """
        return self.data.get(key)

    def select(self, index: Index) -> Self:
        """Return a copy of some rows. `detections[index]` does the same.

        Args:
            index: An int, a slice, `...`, or a list or array of ints or of N bools.

        Raises:
            IndexError: For a row out of range, or another number of bools.
            TypeError: For another kind of index.

        Examples:
            >>> Detections(np.arange(8).reshape(2, 4)).select(-1).xyxy
            array([[4, 5, 6, 7]])
        """
        # As in supervision, any index suits an empty object.
        rows = _checks.rows(index if len(self.xyxy) else [], len(self.xyxy))
        return type(self)(**fields.select(self, rows))

    def remap_classes(
        self, classes: Sequence[str], class_name_mapping: Mapping[str, str] | None = None
    ) -> Self:
        """Return the rows whose `data["class_name"]` is in `classes`, numbered as they are there.

        A name that is not there as it is matches the one that differs only in case, spaces,
        hyphens and underscores, and takes that spelling.

        Args:
            classes: Distinct names. A name's place in them is its new `class_id`.
            class_name_mapping: Old names to new ones, applied first. Other names stay.

        Raises:
            ValueError: Without one class name a row, for a name twice in `classes`, or for a new
                name that is not in it.
            TypeError: If `classes` or the keys of `class_name_mapping` are not names.

        Examples:
            >>> named = Detections(np.zeros((3, 4)), data={"class_name": ["van", "tree", "ship"]})
            >>> kept = named.remap_classes(["ship", "vehicle"], {"van": "vehicle"})
            >>> kept.class_id.tolist(), kept["class_name"].tolist()
            ([1, 0], ['vehicle', 'ship'])
        """
        id_of, names = _ids_by_name(classes), _class_names(self)
        renames = _checked_renames({} if class_name_mapping is None else class_name_mapping, id_of)
        # Together, so that a class's own name wins over another spelling of a name to replace.
        new = {name: name for name in id_of} | renames
        meant = _checks.match_names(set(names), new)
        names = [new[meant[name]] if name in meant else name for name in names]
        class_id = np.array([id_of.get(name, -1) for name in names], np.int64)
        result = self.select(kept := class_id >= 0)
        result.class_id = class_id[kept]
        result.data[CLASS_NAME_DATA_FIELD] = np.array(names, dtype=str)[kept]
        return result

    def to_compact_masks(self) -> Self:
        """Return the same rows with every pixel of their masks in a `CompactMask`.

        Returns:
            A new object that shares the other arrays; this one if its masks are None or ours.

        Examples:
            >>> Detections(np.zeros((1, 4)), np.ones((1, 2, 3), bool)).to_compact_masks().mask
            <CompactMask of shape (1, 2, 3)>
        """
        if self.mask is None or (mask := CompactMask._read(self.mask, "mask")) is self.mask:
            return self
        return replace(self, mask=mask, data=dict(self.data), metadata=dict(self.metadata))

    def to_geometry(
        self, target: MetricTarget | str, *, resolution_wh: tuple[int, int] | None = None
    ) -> Self:
        """Return a copy that has only the `target` geometry, made from the most precise one.

        `xyxy` is the envelope of the new shape, where a mask's pixels count as unit squares. A row
        whose mask or polygon is blank keeps its box, and its corners or else the box's; as a mask
        or polygon it stays blank. All other fields and columns are copied, `data["area"]` too.

        Args:
            target: `"boxes"`, the envelopes; `"obb"`, a box's corners or the smallest rectangle
                around a polygon or mask; `"polygons"`, the outlines, with their holes; or
                `"masks"`, which are compact, and filled by COCO's rule.
            resolution_wh: `(width, height)` of the canvas for `"masks"`, which crops them. None
                keeps the canvas of the masks that there are.

        Raises:
            ValueError: For an unknown target, a shape that is not finite, or `"masks"` with
                neither masks nor a resolution.

        Examples:
            >>> diamond = Detections.from_oriented_boxes([[4, 0, 8, 4, 4, 8, 0, 4]])
            >>> [diamond.to_geometry(kind).area.tolist() for kind in ("boxes", "polygons")]
            [[64.0], [32.0]]
            >>> diamond.to_geometry("masks", resolution_wh=(10, 8)).mask
            <CompactMask of shape (1, 8, 10)>
        """
        geometry = _geometry.BY_TARGET[parse_option(MetricTarget, target, "target")]
        return type(self)(**reshaping.converted(self, geometry, resolution_wh))

    def simplify(self, *, min_iou: float | None = None, tolerance: float | None = None) -> Self:
        """Return `to_geometry("polygons")` with as few vertices as a stated loss allows.

        Each row is simplified as a whole, by the method of `simplify_polygon`. It keeps all its
        parts and holes, and a valid shape stays valid. The outline of a mask always is.

        Args:
            min_iou: From 0 to 1: the least exact IoU of each row with its original.
            tolerance: How far any point of a row's outline may be from the result's, in its unit.

        Raises:
            ValueError: For a bound out of range, neither bound, or a shape that is not finite.
                With `min_iou`, for a shape that is tangled past the limits of `Polygons`.

        Examples:
            >>> stairs = Detections(np.array([[0, 0, 9, 9]]), np.tri(9, dtype=bool)[None])
            >>> stairs.simplify(tolerance=1).data["geomkit_polygons"][0][0][0].tolist()
            [[0.0, 0.0], [0.0, 9.0], [9.0, 9.0]]
        """
        bounds = _simplify.check_bounds(min_iou, tolerance)

        def simpler(polygons: Polygons) -> Polygons:
            return Polygons._around(_simplify.simplified(polygons._nested, *bounds))

        return type(self)(**reshaping.converted(self, POLYGONS, None, simpler))

    @property
    def area(self) -> Array:
        """`(N,)` areas of the first there is of polygons, masks, corners and `xyxy`.

        Masks give int64 pixel counts, polygons and corners float64, and `xyxy` gives `box_area`.

        Examples:
            >>> Detections.from_oriented_boxes([[1, 0, 2, 1, 1, 2, 0, 1]]).area
            array([2.])
        """
        geometry, masks = most_precise(self), MASKS.stored(self)
        if geometry is MASKS and is_compact(masks) and len(masks) == len(self):
            return np.asarray(masks.area)  # so supervision's are not converted
        return geometry.area(geometry.read(self, "detections"))

    @property
    def box_area(self) -> Array:
        """`(N,)` width times height of `xyxy`. Integer boxes give float64.

        Examples:
            >>> Detections(np.array([[0, 0, 4, 2]])).box_area
            array([8.])
        """
        return BOXES.area(BOXES.check(self.xyxy, "xyxy"))

    @property
    @ignoring_underflow
    def box_aspect_ratio(self) -> Floats:
        """`(N,)` float64 width over height of `xyxy`; NaN where the height is 0.

        Examples:
            >>> Detections(np.array([[0, 0, 4, 2], [0, 0, 4, 0]])).box_aspect_ratio.tolist()
            [2.0, nan]
        """
        x1, y1, x2, y2 = BOXES.check(self.xyxy, "xyxy").astype(np.float64, copy=False).T
        height = y2 - y1
        height[np.abs(height) <= _checks.NO_LENGTH] = np.nan
        return np.asarray((x2 - x1) / height)

    def get_anchors_coordinates(self, anchor: Position | str) -> Array:
        """Return one `(x, y)` on each detection, as `(N, 2)`.

        With corners, anchors lie on the rotated box: the side that spans more x runs left to
        right. `CENTER_OF_MASS` is the centroid of the polygon, else of the mask; for one without
        area it is the box centre.

        Raises:
            ValueError: For an unknown anchor, or `CENTER_OF_MASS` without masks or polygons.

        Examples:
            >>> Detections(np.array([[0, 0, 4, 2]])).get_anchors_coordinates(Position.TOP_CENTER)
            array([[2., 0.]])
        """
        anchor = parse_option(Position, anchor, "anchor")
        on_sides = anchor is not Position.CENTER_OF_MASS
        # With neither masks nor polygons, reading the masks says what is missing.
        geometry = [kind for kind in (MASKS, *present(self)) if kind.has_sides == on_sides][-1]
        return geometry.anchors(geometry.read(self, "detections"), anchor, self.xyxy)

    def complement(self, resolution_wh: tuple[int, int]) -> Self:
        """Return one full-frame row of class 0, whose mask is every pixel that no row covers.

        A polygon covers the pixels whose centres are inside it.

        Args:
            resolution_wh: `(width, height)` in pixels.

        Raises:
            ValueError: For a negative, fractional or oversized resolution.

        Examples:
            >>> Detections(np.array([[0, 0, 2, 1]])).complement((3, 1)).mask.tolist()
            [[[False, False, True]]]
        """
        canvas, geometry = _checks.canvas(resolution_wh), most_precise(self)
        mask = np.logical_not(geometry.cover(geometry.read(self, "detections"), *canvas))
        frame = np.array([[0, 0, *mask.shape[::-1]]], dtype=np.float32)
        return type(self)(
            frame, mask[None], class_id=np.zeros(1, np.int64), metadata=dict(self.metadata)
        )

    def translate(self, offset: ArrayLike, *, resolution_wh: tuple[int, int] | None = None) -> Self:
        """Return a copy with all its geometry moved together, as from a tile to its scene.

        `data["keypoints_xy"]` moves too, except for the points that supervision takes as missing:
        those at `(0, 0)` or not finite.

        Args:
            offset: `(dx, dy)`; whole pixels if there are masks.
            resolution_wh: `(width, height)` of the new canvas, which masks need and are cropped
                to. Boxes, corners and polygons are never clipped.

        Raises:
            ValueError: For an offset that is not two finite numbers, or masks with no resolution.

        Examples:
            >>> Detections(np.array([[0, 0, 4, 2]])).translate((100, 50)).xyxy
            array([[100,  50, 104,  52]])
        """
        return type(self)(**reshaping.translated(self, _geometry.offset(offset), resolution_wh))

    def transform(self, matrix: ArrayLike, *, resolution_wh: tuple[int, int] | None = None) -> Self:
        """Return a copy with boxes, corners, polygons, masks and keypoints mapped together.

        Use it to undo a letterbox, flip or quarter turn, or to go to map coordinates. Pixel
        `(x, y)` is the square from there to `(x + 1, y + 1)`, so a flip is `x -> width - x`.

        Coordinates come back as float64. Corners keep their order, and are `(N, 4, 2)`. A mask
        gets the pixels whose centres lie in its image, and stays dense or compact. `xyxy` is the
        mapped box if the matrix keeps boxes upright, and else the envelope of the most precise
        geometry. Keypoints are as for `translate`. `data["area"]` grows as the shape does.
        `data["heading"]` turns with it, in radians from the x axis towards the y axis.

        Args:
            matrix: `(2, 3)`, affine, or `(3, 3)`, perspective. It multiplies `(x, y, 1)`. Or
                an `affine.Affine`, such as the `transform` of a rasterio dataset.
            resolution_wh: `(width, height)` of the new canvas, to which masks are cropped. Nothing
                else is clipped. With None, masks become their exact polygons.

        Raises:
            ValueError: For a matrix of another shape, or one that is not finite or cannot be
                inverted; a shape that reaches its horizon; or a heading beyond 2π that must turn.

        Examples:
            >>> Detections(np.array([[0, 0, 4, 2]])).transform([[-1, 0, 10], [0, 2, 0]]).xyxy
            array([[ 6.,  0., 10.,  4.]])
        """
        return type(self)(**reshaping.transformed(self, matrix, resolution_wh))

    def with_nms(
        self,
        threshold: float = 0.5,
        class_agnostic: bool = False,
        overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
        overlap_on: OverlapOn | str | None = None,
    ) -> Self:
        """Return the rows that non-maximum suppression keeps, in input order.

        Args:
            threshold: From 0 to 1. A kept row removes those that it overlaps by more.
            class_agnostic: Whether rows of different classes interact.
            overlap_metric: IoU or IoS.
            overlap_on: None measures polygons, else masks, else corners, else `xyxy`. `"mask"`
                asks for the masks, and `"box"` skips both polygons and masks.

        Returns:
            A new object; this one if it has no rows.

        Raises:
            ValueError: For a threshold out of range, or a needed field that is missing or not
                finite.

        Examples:
            >>> boxes, scores = np.array([[0, 0, 4, 2], [1, 0, 5, 2]]), np.array([0.6, 0.9])
            >>> Detections(boxes, confidence=scores).with_nms(class_agnostic=True).xyxy
            array([[1, 0, 5, 2]])
        """
        class_agnostic = _checks.flag(class_agnostic, "class_agnostic")
        if not len(self.xyxy):
            return self
        geometry = most_precise(self, overlap_on)
        candidates = fields.candidates(self, geometry, class_agnostic, overlap_metric)
        kept = _core.suppress(candidates, _geometry.threshold(threshold, "threshold"))
        return type(self)(**fields.select(self, kept.nonzero()[0]))

    def with_soft_nms(
        self,
        sigma: float = 0.5,
        class_agnostic: bool = False,
        score_threshold: float | None = None,
        overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
        overlap_on: OverlapOn | str | None = None,
    ) -> Self:
        """Return the rows in input order, with float64 scores decayed by soft-NMS.

        Args:
            sigma: Above 0. Each better row multiplies a score by `exp(-overlap**2 / sigma)`.
            class_agnostic: Whether rows of different classes interact.
            score_threshold: If given, only rows that end above it are kept.
            overlap_metric: IoU or IoS.
            overlap_on: As for `with_nms`.

        Returns:
            A new object; this one if it has no rows.

        Raises:
            ValueError: For `sigma` out of range, or a needed field that is missing or not finite.

        Examples:
            >>> boxes, scores = np.array([[0, 0, 4, 2], [0, 0, 2, 2]]), np.array([0.9, 0.8])
            >>> Detections(boxes, confidence=scores).with_soft_nms(0.5, True).confidence.round(3)
            array([0.9  , 0.485])
        """
        class_agnostic = _checks.flag(class_agnostic, "class_agnostic")
        if not len(self.xyxy):
            return self
        floor = -np.inf if score_threshold is None else score_threshold
        floor = _checks.number(floor, "score_threshold")
        geometry = most_precise(self, overlap_on)
        candidates = fields.candidates(self, geometry, class_agnostic, overlap_metric)
        scores = _core.decay(candidates, _checks.positive(sigma, "sigma"))
        kept = scores > floor
        result = self.select(kept)
        result.confidence = scores[kept]
        return result

    def with_nmm(
        self,
        threshold: float = 0.5,
        class_agnostic: bool = False,
        overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
        overlap_on: OverlapOn | str | None = None,
    ) -> Self:
        """Return one row for each group of non-maximum merging, by class and then by score.

        A merged row has its members' envelope, the union of their masks or polygons, the smallest
        rectangle around their corners that is aligned with the leader, and their mean score
        weighted by `xyxy` area. `data["area"]` grows as the leader's shape does, and the other
        fields are the leader's. Merged float16 becomes float32.

        If there is a `data["heading"]`, a group of rows that are true in `data["native_obb"]`
        gives its best row unchanged, since their order of corners marks the front.

        Args:
            threshold: From 0 to 1. A row joins a group at this overlap or more, and above 0.
            class_agnostic: Whether rows of different classes interact.
            overlap_metric: IoU or IoS.
            overlap_on: As for `with_nms`.

        Returns:
            A new object; this one if it has no rows.

        Raises:
            ValueError: For a threshold out of range, or a needed field that is missing or not
                finite; or for a group that mixes native rows with others.

        Examples:
            >>> boxes, scores = np.array([[0, 0, 4, 2], [1, 0, 5, 2]]), np.array([0.5, 1.0])
            >>> merged = Detections(boxes, confidence=scores).with_nmm(class_agnostic=True)
            >>> merged.xyxy.tolist(), merged.confidence.tolist()
            ([[0, 0, 5, 2]], [0.75])
        """
        class_agnostic = _checks.flag(class_agnostic, "class_agnostic")
        if not len(self.xyxy):
            return self
        geometry, own = most_precise(self, overlap_on), fields.with_own_masks(self)
        candidates = fields.candidates(own, geometry, class_agnostic, overlap_metric)
        groups = geometry.group(candidates, _geometry.threshold(threshold, "threshold"))
        return type(self)(**reshaping.merged(own, groups))

    @overload
    def with_fusion(
        self, *arguments: Any, return_groups: Literal[False] = False, **options: Any
    ) -> Self: ...
    @overload
    def with_fusion(
        self, *arguments: Any, return_groups: Literal[True], **options: Any
    ) -> tuple[Self, list[list[int]]]: ...
    def with_fusion(  # type: ignore[misc]
        self,
        threshold: float = 0.5,
        class_agnostic: bool = False,
        overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
        overlap_on: OverlapOn | str | None = None,
        num_models: int | None = None,
        sources: ArrayLike | None = None,
        box_weights: FusionBoxWeights | str = FusionBoxWeights.CONFIDENCE,
        source_weights: ArrayLike | None = None,
        can_seed: ArrayLike | None = None,
        *,
        return_groups: bool = False,
    ) -> Self | tuple[Self, list[list[int]]]:
        """Return one averaged row for each cluster of weighted box fusion, by falling score.

        By falling score, each row joins the cluster whose fused shape so far it overlaps most,
        or starts one. Boxes are averaged side by side, and rotated boxes along the sides of the
        best member. Masks keep the pixels that have half the weight or more, and if there are
        none, the best member's. The score is the mean; the other fields are the best member's.

        Args:
            threshold: From 0 to 1. A row joins a cluster only at an overlap above it.
            class_agnostic: Whether rows of different classes interact.
            overlap_metric: IoU or IoS.
            overlap_on: As for `with_nms`. With `"box"`, a cluster has the union of its masks.
            num_models: How many models or passes there are. A cluster with fewer rows is scored
                as if the missing ones had score 0.
            sources: `(N,)` ints below `num_models`. A cluster holds at most one row of each.
            box_weights: Whether a row's weight in the shape is its `"confidence"` or `"uniform"`.
            source_weights: `(num_models,)` factors on each source's weight in both the shape and
                the score. A source with 0 is left out. It needs `sources`.
            can_seed: `(N,)` bools. A row that is false is left out unless it joins a cluster.
            return_groups: Whether to return the result of `fusion_groups` too.

        Returns:
            A new object; this one if it has no rows. Corners are float64. `xyxy` and scores have
            the common dtype of both, of float32, and of `class_id` if that is used.

        Raises:
            ValueError: For an argument out of range, a needed field that is missing or not
                finite, a negative score or size, polygons, or masks together with corners.

        Examples:
            >>> boxes, scores = np.array([[0, 0, 8, 4], [2, 0, 8, 4]]), np.array([0.75, 0.25])
            >>> fused = Detections(boxes, confidence=scores).with_fusion(class_agnostic=True)
            >>> fused.xyxy.tolist(), fused.confidence.tolist()
            ([[0.5, 0.0, 8.0, 4.0]], [0.5])
        """
        options = threshold, class_agnostic, overlap_metric, overlap_on, box_weights, can_seed
        request = fusion.check_request(len(self), num_models, sources, source_weights, *options)
        weighted = self if len(request.rows) == len(self) else self[request.rows]
        return weighted._fused(request, return_groups)

    def fusion_groups(
        self,
        threshold: float = 0.5,
        class_agnostic: bool = False,
        overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
        overlap_on: OverlapOn | str | None = None,
        num_models: int | None = None,
        sources: ArrayLike | None = None,
        box_weights: FusionBoxWeights | str = FusionBoxWeights.CONFIDENCE,
        source_weights: ArrayLike | None = None,
        can_seed: ArrayLike | None = None,
    ) -> list[list[int]]:
        """Return the rows behind each row of `with_fusion`, with its arguments and errors.

        Each group comes by falling score. Among equal scores the lower index goes first.

        Examples:
            >>> boxes = np.array([[0, 0, 8, 4], [20, 0, 28, 4], [2, 0, 8, 4]])
            >>> Detections(boxes, confidence=np.array([0.6, 0.9, 0.8])).fusion_groups(0.5, True)
            [[1], [2, 0]]
        """
        options = threshold, class_agnostic, overlap_metric, overlap_on, box_weights, can_seed
        request = fusion.check_request(len(self), num_models, sources, source_weights, *options)
        weighted = self if len(request.rows) == len(self) else self[request.rows]
        return fusion.members(fusion.cluster(weighted, request), request) if weighted else []

    @overload
    @classmethod
    def fuse(
        cls, *detections: DetectionsLike, return_groups: Literal[False] = False, **options: Any
    ) -> Self: ...
    @overload
    @classmethod
    def fuse(
        cls, *detections: DetectionsLike, return_groups: Literal[True], **options: Any
    ) -> tuple[Self, list[list[int]]]: ...
    @classmethod  # type: ignore[misc]
    def fuse(
        cls,
        *detections: DetectionsLike,
        threshold: float = 0.5,
        class_agnostic: bool = False,
        overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
        overlap_on: OverlapOn | str | None = None,
        box_weights: FusionBoxWeights | str = FusionBoxWeights.CONFIDENCE,
        source_weights: ArrayLike | None = None,
        can_seed: ArrayLike | None = None,
        return_groups: bool = False,
    ) -> Self | tuple[Self, list[list[int]]]:
        """Return `with_fusion` of what several models or passes found, each as one source.

        A source that missed an object counts as score 0 for it, even if it found nothing at all.
        Only the fields, columns and metadata that all sources with rows share are kept. Masks are
        compact if any source's are. `can_seed` and the groups count rows through all sources.

        Raises:
            ValueError: For no sources, sources of different geometries, masks of different sizes,
                a class name that two sources give different ids, or as in `with_fusion`.
            TypeError: For an argument that is not a `Detections`, such as a list of them.

        Examples:
            >>> one = Detections.from_arrays([[0, 0, 8, 4]], confidence=[0.75], class_id=[0])
            >>> Detections.fuse(one, one, Detections.empty()).confidence.tolist()
            [0.5]
        """
        sources = fusion.source_ids(detections)
        options = threshold, class_agnostic, overlap_metric, overlap_on, box_weights, can_seed
        total = len(detections)
        request = fusion.check_request(len(sources), total, sources, source_weights, *options)
        pooled = fields.subclass_among(detections, cls)(**fusion.pooled(detections, request))
        return pooled._fused(request, return_groups)

    def _fused(
        self, request: fusion.Request, return_groups: bool
    ) -> Self | tuple[Self, list[list[int]]]:
        return_groups = _checks.flag(return_groups, "return_groups")
        if self.is_empty():
            return (self, []) if return_groups else self
        own = fields.with_own_masks(self)
        found = fusion.cluster(own, request)
        result = type(self)(**fusion.fused_fields(own, found))
        return (result, fusion.members(found, request)) if return_groups else result


def _ids_by_name(classes: object) -> dict[str, int]:
    names = list(classes) if isinstance(classes, Mapping) else classes
    id_of: dict[str, int] = {}
    for place, name in enumerate(_checks.sequence(names, "classes", "class names")):
        if not isinstance(name, str):
            raise TypeError(f"`classes` item {place} is {name!r}. Pass class names, as text.")
        if id_of.setdefault(name, place) != place:
            raise ValueError(f"`classes` item {place} repeats {name!r}. List each name once.")
    return id_of


def _checked_renames(renames: object, id_of: Mapping[str, int]) -> dict[str, str]:
    """Return each old name's new one, spelled as in `classes`."""
    renames = fields.check_dict(renames, "class_name_mapping")
    meant = _checks.match_names([new for new in renames.values() if isinstance(new, str)], id_of)
    for old, new in renames.items():
        if not isinstance(old, str):
            raise TypeError(f"`class_name_mapping` has the key {old!r}. Use class names, not ids.")
        if not isinstance(new, str) or new not in meant:
            raise ValueError(
                f"`class_name_mapping` turns {old!r} into {new!r}, which `classes` lacks. Add it."
            )
    return {old: meant[new] for old, new in renames.items()}


def _class_names(detections: DetectionsLike) -> list[str]:
    label, count = f"detections.data[{CLASS_NAME_DATA_FIELD!r}]", len(detections.xyxy)
    if CLASS_NAME_DATA_FIELD not in detections.data:
        raise ValueError(f"`{label}` is missing. Give each row its class name.")
    names = _checks.array(fields.per_row(detections.data[CLASS_NAME_DATA_FIELD], count), label)
    if names.shape not in ((count,), (count, 1)):
        raise ValueError(f"`{label}` has shape {names.shape}. Pass one name a row: ({count},).")
    as_text: list[str] = (names if names.dtype.kind == "T" else names.astype(str)).ravel().tolist()
    return as_text
