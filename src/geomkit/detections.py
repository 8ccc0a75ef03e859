"""The `Detections` container. Its methods only delegate."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks, _core, _inputs
from geomkit._arrays import Array, Floats
from geomkit._detections import derived, fields, inputs
from geomkit._detections.fields import Column, DetectionsLike
from geomkit._detections.geometry import BOXES, finest
from geomkit.boxes import xyxyxyxy_to_xyxy
from geomkit.config import ORIENTED_BOX_COORDINATES
from geomkit.options import OverlapMetric, OverlapOn, Position, parse_option

__all__ = ["Detections"]

Index = int | np.integer[Any] | slice | list[int] | list[bool] | Array


@dataclass(eq=False)
class Detections:
    """N detected objects, one array for each field. Arrays are stored without copy or cast.

    Attributes:
        xyxy: `(N, 4)` rows of `(x1, y1, x2, y2)`, usually in pixels.
        mask: `(N, H, W)` bools, or None.
        confidence: `(N,)` scores, or None.
        class_id: `(N,)` classes, or None.
        tracker_id: `(N,)` identities, or None.
        data: More columns, each a list or an array of N entries. `data["xyxyxyxy"]` holds the
            `(N, 4, 2)` corners of oriented boxes.
        metadata: Facts about all rows at once.

    Raises:
        ValueError: If a field has another type or shape, or `xyxy` is not finite.

    Examples:
        >>> found = Detections(np.array([[0, 0, 4, 2], [1, 1, 2, 2]]), class_id=np.array([7, 3]))
        >>> found[found.area > 1].class_id.tolist()
        [7]
    """

    xyxy: Array
    mask: Array | None = None
    confidence: Array | None = None
    class_id: Array | None = None
    tracker_id: Array | None = None
    data: dict[str, Column] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        fields.validate(self)

    @classmethod
    def empty(cls) -> Detections:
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
    ) -> Detections:
        """Return detections with `corners` in `data["xyxyxyxy"]` and their envelopes in `xyxy`.

        `corners` is `(N, 4, 2)` or `(N, 8)`, and is stored as `(N, 4, 2)`. The other arguments
        are the fields of the same name, and may be lists.

        Raises:
            ValueError: For other shapes, a corner that is not finite, or corners in `data` too.

        Examples:
            >>> Detections.from_oriented_boxes([[1, 0, 2, 1, 1, 2, 0, 1]], class_id=[3]).xyxy
            array([[0, 0, 2, 2]])
        """
        points = _checks.corners(corners, "corners")
        if data and ORIENTED_BOX_COORDINATES in data:
            raise ValueError("`data` holds 'xyxyxyxy' already. Pass the corners only as `corners`.")
        given = zip(fields.ARRAY_FIELDS[1:], (mask, confidence, class_id, tracker_id), strict=True)
        return cls(
            xyxyxyxy_to_xyxy(points),
            **{name: _checks.array(value, name) for name, value in given if value is not None},
            data={**(data or {}), ORIENTED_BOX_COORDINATES: points},
            metadata=dict(metadata or {}),
        )

    @classmethod
    def merge(cls, detections_list: Iterable[DetectionsLike]) -> Detections:
        """Return the rows of several objects in one. Objects with no rows are skipped.

        Raises:
            ValueError: If they differ in which fields are None, or in data keys, mask size or
                metadata.

        Examples:
            >>> one = Detections(np.array([[0, 0, 4, 2]]))
            >>> len(Detections.merge([one, Detections.empty(), one]))
            2
        """
        items = _checks.sequence(detections_list, "detections_list", "`Detections`")
        for place, item in enumerate(items):
            fields.check_detections(item, f"detections_list[{place}]")
        parts = {place: item for place, item in enumerate(items) if len(item.xyxy)}
        return cls(**fields.concatenate(parts)) if parts else cls.empty()

    def __len__(self) -> int:
        return len(self.xyxy)

    def __iter__(self) -> Iterator[tuple[Any, Any, Any, Any, Any, dict[str, Any]]]:
        """Yield `(xyxy, mask, confidence, class_id, tracker_id, data)` for each row."""
        columns = [getattr(self, name) for name in fields.ARRAY_FIELDS]
        for row in range(len(self)):
            xyxy, mask, score, label, track = (None if c is None else c[row] for c in columns)
            data = {k: [c[row]] if isinstance(c, list) else c[row] for k, c in self.data.items()}
            yield xyxy, mask, score, label, track, data

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Detections):
            return False
        names = (*fields.ARRAY_FIELDS, "data", "metadata")
        return all(fields.equal(getattr(self, name), getattr(other, name)) for name in names)

    @overload
    def __getitem__(self, index: str) -> Column | None: ...
    @overload
    def __getitem__(self, index: Index) -> Detections: ...
    def __getitem__(self, index: Index | str) -> Detections | Column | None:
        return self.get_data(index) if isinstance(index, str) else self.select(index)

    def __setitem__(self, key: str, value: Column) -> None:
        if not isinstance(value, list | np.ndarray):
            raise TypeError(f"`value` for {key!r} must be a list or an array, one entry a row.")
        with suppress(ValueError):  # a ragged list stays a list
            value = np.asarray(value)
        fields.validate_column(key, value, len(self))
        self.data[key] = value

    def is_empty(self) -> bool:
        """Return whether there are no rows.

        Examples:
            >>> Detections.empty().is_empty()
            True
        """
        return not len(self)

    def get_data(self, key: str) -> Column | None:
        """Return `data[key]`, or None. `detections[key]` does the same.

        Examples:
            >>> Detections(np.zeros((1, 4)), data={"name": ["car"]}).get_data("name")
            ['car']
        """
        return self.data.get(key)

    def select(self, index: Index) -> Detections:
        """Return a copy of some rows. `detections[index]` does the same.

        Args:
            index: An int, a slice, or a list or array of ints or of N bools.

        Raises:
            IndexError: For a row out of range, or another number of bools.
            TypeError: For another kind of index.

        Examples:
            >>> Detections(np.arange(8).reshape(2, 4)).select(-1).xyxy
            array([[4, 5, 6, 7]])
        """
        return type(self)(**fields.select(self, fields.row_numbers(index, len(self))))

    @property
    def area(self) -> Array:
        """`(N,)` areas: mask pixels (int64), else within the corners (float64), else `box_area`.

        Examples:
            >>> Detections.from_oriented_boxes([[1, 0, 2, 1, 1, 2, 0, 1]]).area
            array([2.])
        """
        geometry = finest(self)
        return geometry.area(geometry.read(self, "detections"))

    @property
    def box_area(self) -> Array:
        """`(N,)` width times height of `xyxy`. Integer boxes give float64.

        Examples:
            >>> Detections(np.array([[0, 0, 4, 2]])).box_area
            array([8.])
        """
        return BOXES.area(_inputs.boxes(self.xyxy, "xyxy"))

    @property
    def box_aspect_ratio(self) -> Floats:
        """`(N,)` float64 width over height of `xyxy`; NaN where the height is 0.

        Examples:
            >>> Detections(np.array([[0, 0, 4, 2], [0, 0, 4, 0]])).box_aspect_ratio.tolist()
            [2.0, nan]
        """
        x1, y1, x2, y2 = _checks.boxes(self.xyxy, "xyxy").astype(np.float64).T
        ratio = np.full(len(self), np.nan)
        np.divide(x2 - x1, y2 - y1, out=ratio, where=np.abs(y2 - y1) > _checks.NO_LENGTH)
        return ratio

    def get_anchors_coordinates(self, anchor: Position | str) -> Array:
        """Return one `(x, y)` on each detection, as `(N, 2)`.

        With corners, anchors lie on the rotated box: the side that spans more x runs left to
        right. `CENTER_OF_MASS` is the mask's centroid, or the box centre for a blank mask.

        Raises:
            ValueError: For an unknown anchor, or `CENTER_OF_MASS` without masks.

        Examples:
            >>> Detections(np.array([[0, 0, 4, 2]])).get_anchors_coordinates(Position.TOP_CENTER)
            array([[2., 0.]])
        """
        return derived.anchor_points(self, parse_option(Position, anchor, "anchor"))

    def complement(self, resolution_wh: tuple[int, int]) -> Detections:
        """Return one full-frame row of class 0, whose mask is every pixel that no row covers.

        Args:
            resolution_wh: `(width, height)` in pixels.

        Raises:
            ValueError: For a negative, fractional or oversized resolution.

        Examples:
            >>> Detections(np.array([[0, 0, 2, 1]])).complement((3, 1)).mask.tolist()
            [[[False, False, True]]]
        """
        canvas, geometry = _checks.canvas(resolution_wh), finest(self)
        mask = np.logical_not(geometry.cover(geometry.read(self, "detections"), *canvas))
        frame = np.array([[0, 0, *mask.shape[::-1]]], dtype=np.float32)
        return type(self)(frame, mask[None], class_id=np.array([0]), metadata=dict(self.metadata))

    def translate(
        self, offset: ArrayLike, *, resolution_wh: tuple[int, int] | None = None
    ) -> Detections:
        """Return a copy with boxes, corners and masks moved together, as from a tile to its scene.

        Args:
            offset: `(dx, dy)`; whole pixels if there are masks.
            resolution_wh: `(width, height)` of the new canvas, which masks need and are cropped
                to. Boxes and corners are never clipped.

        Raises:
            ValueError: For an offset that is not two finite numbers, or masks with no resolution.

        Examples:
            >>> Detections(np.array([[0, 0, 4, 2]])).translate((100, 50)).xyxy
            array([[100,  50, 104,  52]])
        """
        return type(self)(**derived.translated_fields(self, offset, resolution_wh))

    def with_nms(
        self,
        threshold: float = 0.5,
        class_agnostic: bool = False,
        overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
        overlap_on: OverlapOn | str | None = None,
    ) -> Detections:
        """Return the rows that non-maximum suppression keeps, in input order.

        Args:
            threshold: From 0 to 1. A kept row removes those that it overlaps by more.
            class_agnostic: Whether rows of different classes interact.
            overlap_metric: IoU or IoS.
            overlap_on: None measures masks, else corners, else `xyxy`. `"box"` skips the masks.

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
        if self.is_empty():
            return self
        rivals = inputs.rivals(self, finest(self, overlap_on), class_agnostic, overlap_metric)
        return self.select(_core.suppress(rivals, _inputs.threshold(threshold, "threshold")))

    def with_soft_nms(
        self,
        sigma: float = 0.5,
        class_agnostic: bool = False,
        score_threshold: float | None = None,
        overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
        overlap_on: OverlapOn | str | None = None,
    ) -> Detections:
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
        if self.is_empty():
            return self
        floor = -np.inf if score_threshold is None else score_threshold
        floor = _checks.number(floor, "score_threshold")
        rivals = inputs.rivals(self, finest(self, overlap_on), class_agnostic, overlap_metric)
        scores = _core.decay(rivals, _checks.positive(sigma, "sigma"))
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
    ) -> Detections:
        """Return one row for each group of non-maximum merging, by class and then by score.

        A merged row has its members' envelope, the union of their masks, the smallest rectangle
        around their corners that is aligned with the leader, and their mean score weighted by
        `xyxy` area. The other fields are the leader's.

        Args:
            threshold: From 0 to 1. A row joins a group at this overlap or more, and above 0.
            class_agnostic: Whether rows of different classes interact.
            overlap_metric: IoU or IoS. IoS also joins the pieces that tile edges cut off.
            overlap_on: As for `with_nms`.

        Returns:
            A new object; this one if it has no rows.

        Raises:
            ValueError: For a threshold out of range, or a needed field that is missing or not
                finite.

        Examples:
            >>> boxes, scores = np.array([[0, 0, 4, 2], [1, 0, 5, 2]]), np.array([0.5, 1.0])
            >>> merged = Detections(boxes, confidence=scores).with_nmm(class_agnostic=True)
            >>> merged.xyxy.tolist(), merged.confidence.tolist()
            ([[0, 0, 5, 2]], [0.75])
        """
        if self.is_empty():
            return self
        geometry = finest(self, overlap_on)
        rivals = inputs.rivals(self, geometry, class_agnostic, overlap_metric)
        groups = geometry.group(rivals, _inputs.threshold(threshold, "threshold"))
        return type(self)(**derived.merged_fields(self, groups))
