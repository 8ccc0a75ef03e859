"""Keys of `Detections.data` that have a meaning."""

ORIENTED_BOX_COORDINATES = "xyxyxyxy"
CLASS_NAME_DATA_FIELD = "class_name"

__all__ = ["CLASS_NAME_DATA_FIELD", "ORIENTED_BOX_COORDINATES"]
