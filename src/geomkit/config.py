"""Keys of `Detections.data` that have a meaning."""

ORIENTED_BOX_COORDINATES = "xyxyxyxy"
CLASS_NAME_DATA_FIELD = "class_name"
AREA_DATA_FIELD = "area"
ISCROWD_DATA_FIELD = "iscrowd"
KEYPOINTS_XY_DATA_FIELD = "keypoints_xy"
# Programs keep their own "polygon" columns, which must stay plain data.
POLYGON_DATA_FIELD = "geomkit_polygons"

__all__ = [
    "AREA_DATA_FIELD",
    "CLASS_NAME_DATA_FIELD",
    "ISCROWD_DATA_FIELD",
    "KEYPOINTS_XY_DATA_FIELD",
    "ORIENTED_BOX_COORDINATES",
    "POLYGON_DATA_FIELD",
]
