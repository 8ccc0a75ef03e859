"""Exact, fast geometry for object detections: overlap, suppress, merge, match, score, simplify."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from geomkit import config
from geomkit.angles import cxcywhr_to_xyxyxyxy, xyxyxyxy_to_cxcywhr
from geomkit.boxes import (
    clip_boxes,
    denormalize_boxes,
    move_boxes,
    move_oriented_boxes,
    pad_boxes,
    scale_boxes,
    xcycarh_to_xyxy,
    xcycwh_to_xyxy,
    xywh_to_xyxy,
    xyxy_to_polygons,
    xyxy_to_xcycarh,
    xyxy_to_xywh,
    xyxyxyxy_to_xyxy,
)
from geomkit.compact import CompactMask
from geomkit.detections import Detections
from geomkit.fusion import box_weighted_box_fusion
from geomkit.iou import (
    box_diou_batch,
    box_giou_batch,
    box_iou,
    box_iou_batch,
    box_iou_batch_with_jaccard,
    box_iou_pairs,
    mask_iou_batch,
    oriented_box_diou_batch,
    oriented_box_giou_batch,
    oriented_box_iou_aligned,
    oriented_box_iou_batch,
    oriented_box_iou_pairs,
    polygon_iou_aligned,
    polygon_iou_batch,
    polygon_iou_pairs,
)
from geomkit.masks import (
    calculate_masks_centroids,
    contains_holes,
    contains_multiple_segments,
    filter_segments_by_distance,
    mask_to_roi,
    mask_to_xyxy,
    move_masks,
)
from geomkit.matching import match_detections
from geomkit.nmm import (
    box_non_max_merge,
    mask_non_max_merge,
    oriented_box_non_max_merge,
    polygon_non_max_merge,
)
from geomkit.nms import (
    box_non_max_suppression,
    box_soft_non_max_suppression,
    mask_non_max_suppression,
    mask_soft_non_max_suppression,
    oriented_box_non_max_suppression,
    oriented_box_soft_non_max_suppression,
    polygon_non_max_suppression,
    polygon_soft_non_max_suppression,
)
from geomkit.options import (
    AveragingMethod,
    FusionBoxWeights,
    MetricTarget,
    OverlapFilter,
    OverlapMetric,
    OverlapOn,
    Position,
)
from geomkit.polygons import (
    Point,
    Polygons,
    approximate_polygon,
    filter_polygons_by_area,
    get_polygon_center,
    merge_multi_segment,
    polygon_area,
    polygon_to_xyxy,
    simplify_polygon,
)
from geomkit.raster import mask_to_polygon_groups, mask_to_polygons, polygon_to_mask, xyxy_to_mask
from geomkit.rle import is_compressed_rle, mask_to_rle, rle_to_mask
from geomkit.runtime import backend, get_num_threads, set_num_threads

if TYPE_CHECKING:
    from geomkit import labels, metrics
    from geomkit.confusion import ConfusionMatrix
    from geomkit.primitives import Rect, Vector
    from geomkit.regions import fraction_inside, fraction_inside_pairs, min_area_rect
    from geomkit.tiles import merge_tiles, tile_windows

__version__ = "0.2.0"

__all__ = [
    "AveragingMethod",
    "CompactMask",
    "ConfusionMatrix",
    "Detections",
    "FusionBoxWeights",
    "MetricTarget",
    "OverlapFilter",
    "OverlapMetric",
    "OverlapOn",
    "Point",
    "Polygons",
    "Position",
    "Rect",
    "Vector",
    "approximate_polygon",
    "backend",
    "box_diou_batch",
    "box_giou_batch",
    "box_iou",
    "box_iou_batch",
    "box_iou_batch_with_jaccard",
    "box_iou_pairs",
    "box_non_max_merge",
    "box_non_max_suppression",
    "box_soft_non_max_suppression",
    "box_weighted_box_fusion",
    "calculate_masks_centroids",
    "clip_boxes",
    "config",
    "contains_holes",
    "contains_multiple_segments",
    "cxcywhr_to_xyxyxyxy",
    "denormalize_boxes",
    "filter_polygons_by_area",
    "filter_segments_by_distance",
    "fraction_inside",
    "fraction_inside_pairs",
    "get_num_threads",
    "get_polygon_center",
    "is_compressed_rle",
    "labels",
    "mask_iou_batch",
    "mask_non_max_merge",
    "mask_non_max_suppression",
    "mask_soft_non_max_suppression",
    "mask_to_polygon_groups",
    "mask_to_polygons",
    "mask_to_rle",
    "mask_to_roi",
    "mask_to_xyxy",
    "match_detections",
    "merge_multi_segment",
    "merge_tiles",
    "metrics",
    "min_area_rect",
    "move_boxes",
    "move_masks",
    "move_oriented_boxes",
    "oriented_box_diou_batch",
    "oriented_box_giou_batch",
    "oriented_box_iou_aligned",
    "oriented_box_iou_batch",
    "oriented_box_iou_pairs",
    "oriented_box_non_max_merge",
    "oriented_box_non_max_suppression",
    "oriented_box_soft_non_max_suppression",
    "pad_boxes",
    "polygon_area",
    "polygon_iou_aligned",
    "polygon_iou_batch",
    "polygon_iou_pairs",
    "polygon_non_max_merge",
    "polygon_non_max_suppression",
    "polygon_soft_non_max_suppression",
    "polygon_to_mask",
    "polygon_to_xyxy",
    "rle_to_mask",
    "scale_boxes",
    "set_num_threads",
    "simplify_polygon",
    "tile_windows",
    "xcycarh_to_xyxy",
    "xcycwh_to_xyxy",
    "xywh_to_xyxy",
    "xyxy_to_mask",
    "xyxy_to_polygons",
    "xyxy_to_xcycarh",
    "xyxy_to_xywh",
    "xyxyxyxy_to_cxcywhr",
    "xyxyxyxy_to_xyxy",
]


# Many programs never use these, so they do not pay for loading them.
_LOADED_ON_FIRST_USE = {
    "ConfusionMatrix": "confusion",
    "Rect": "primitives",
    "Vector": "primitives",
    "fraction_inside": "regions",
    "fraction_inside_pairs": "regions",
    "labels": "labels",
    "merge_tiles": "tiles",
    "metrics": "metrics",
    "min_area_rect": "regions",
    "tile_windows": "tiles",
}


def __getattr__(name: str) -> Any:
    if name not in _LOADED_ON_FIRST_USE:
        raise AttributeError(f"module 'geomkit' has no attribute {name!r}")
    home = _LOADED_ON_FIRST_USE[name]
    module = import_module(f"geomkit.{home}")
    return globals().setdefault(name, module if name == home else getattr(module, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
