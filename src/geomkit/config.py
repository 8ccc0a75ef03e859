"""Keys of `Detections.data` that have a meaning."""

ORIENTED_BOX_COORDINATES = "xyxyxyxy"
"""The `(N, 4, 2)` corners of rotated boxes."""
CLASS_NAME_DATA_FIELD = "class_name"
"""The name of each row's class."""
AREA_DATA_FIELD = "area"
"""The area by which the metrics sort a row by size, in place of its shape's."""
ISCROWD_DATA_FIELD = "iscrowd"
"""Whether a target is a crowd, which absorbs any number of predictions."""
KEYPOINTS_XY_DATA_FIELD = "keypoints_xy"
"""The `(K, 2)` points of each row, which move with it."""
NATIVE_OBB_DATA_FIELD = "native_obb"
"""Whether a row's order of corners marks its front, so that merging must not replace them."""
HEADING_DATA_FIELD = "heading"
"""The direction of that front."""
POLYGON_DATA_FIELD = "geomkit_polygons"
"""Each row's polygon. The key is not `"polygon"`, which programs use for data of their own."""

__all__ = [
    "AREA_DATA_FIELD",
    "CLASS_NAME_DATA_FIELD",
    "HEADING_DATA_FIELD",
    "ISCROWD_DATA_FIELD",
    "KEYPOINTS_XY_DATA_FIELD",
    "NATIVE_OBB_DATA_FIELD",
    "ORIENTED_BOX_COORDINATES",
    "POLYGON_DATA_FIELD",
]
