"""Exact, fast geometry for object detections: overlap, suppress, merge, match, score, simplify."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from geomkit import _core  # noqa: F401 (the backend is chosen, or refused, on import)

__version__ = "0.3.0"

# A module is loaded on the first use of one of its names, so a program pays only for what it uses.
_SUBMODULES = ("config", "labels", "metrics")
_NAMES = {
    "angles": ["cxcywhr_to_xyxyxyxy", "xyxyxyxy_to_cxcywhr"],
    "boxes": [
        "clip_boxes",
        "denormalize_boxes",
        "move_boxes",
        "move_oriented_boxes",
        "pad_boxes",
        "scale_boxes",
        "xcycarh_to_xyxy",
        "xcycwh_to_xyxy",
        "xywh_to_xyxy",
        "xyxy_to_polygons",
        "xyxy_to_xcycarh",
        "xyxy_to_xywh",
        "xyxyxyxy_to_xyxy",
    ],
    "compact": ["CompactMask"],
    "confusion": ["ConfusionMatrix"],
    "detections": ["Detections"],
    "fusion": ["box_weighted_box_fusion"],
    "iou": [
        "box_diou_batch",
        "box_giou_batch",
        "box_iou",
        "box_iou_batch",
        "box_iou_batch_with_jaccard",
        "box_iou_pairs",
        "mask_iou_batch",
        "oriented_box_diou_batch",
        "oriented_box_giou_batch",
        "oriented_box_iou_aligned",
        "oriented_box_iou_batch",
        "oriented_box_iou_pairs",
        "polygon_iou_aligned",
        "polygon_iou_batch",
        "polygon_iou_pairs",
    ],
    "masks": [
        "calculate_masks_centroids",
        "contains_holes",
        "contains_multiple_segments",
        "filter_segments_by_distance",
        "mask_to_roi",
        "mask_to_xyxy",
        "move_masks",
    ],
    "matching": ["match_detections"],
    "nmm": [
        "box_non_max_merge",
        "mask_non_max_merge",
        "oriented_box_non_max_merge",
        "polygon_non_max_merge",
    ],
    "nms": [
        "box_non_max_suppression",
        "box_soft_non_max_suppression",
        "mask_non_max_suppression",
        "mask_soft_non_max_suppression",
        "oriented_box_non_max_suppression",
        "oriented_box_soft_non_max_suppression",
        "polygon_non_max_suppression",
        "polygon_soft_non_max_suppression",
    ],
    "options": [
        "AveragingMethod",
        "FusionBoxWeights",
        "MetricTarget",
        "OverlapFilter",
        "OverlapMetric",
        "OverlapOn",
        "Position",
    ],
    "polygons": [
        "Point",
        "Polygons",
        "approximate_polygon",
        "filter_polygons_by_area",
        "get_polygon_center",
        "merge_multi_segment",
        "polygon_area",
        "polygon_to_xyxy",
        "simplify_polygon",
    ],
    "primitives": ["Rect", "Vector"],
    "raster": ["mask_to_polygon_groups", "mask_to_polygons", "polygon_to_mask", "xyxy_to_mask"],
    "regions": ["fraction_inside", "fraction_inside_pairs", "min_area_rect"],
    "rle": ["is_compressed_rle", "mask_to_rle", "rle_to_mask"],
    "runtime": ["backend", "get_num_threads", "set_num_threads"],
    "tiles": ["merge_tiles", "tile_windows"],
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names}

if TYPE_CHECKING:  # the same names, for type checkers and for tools that freeze programs
    # ruff: noqa: F403
    from geomkit import config as config
    from geomkit import labels as labels
    from geomkit import metrics as metrics
    from geomkit.angles import *
    from geomkit.boxes import *
    from geomkit.compact import *
    from geomkit.confusion import *
    from geomkit.detections import *
    from geomkit.fusion import *
    from geomkit.iou import *
    from geomkit.masks import *
    from geomkit.matching import *
    from geomkit.nmm import *
    from geomkit.nms import *
    from geomkit.options import *
    from geomkit.polygons import *
    from geomkit.primitives import *
    from geomkit.raster import *
    from geomkit.regions import *
    from geomkit.rle import *
    from geomkit.runtime import *
    from geomkit.tiles import *
else:
    __all__ = sorted([*_SUBMODULES, *_MODULE_OF])


def __getattr__(name: str) -> Any:
    if name in _NAMES or name in _SUBMODULES:
        return import_module(f"geomkit.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'geomkit' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"geomkit.{_MODULE_OF[name]}"), name))


def __dir__() -> list[str]:
    return sorted({*globals(), *_SUBMODULES, *_NAMES, *_MODULE_OF})
