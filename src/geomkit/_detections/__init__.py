"""The work behind `Detections`: its fields, its columns, and new shapes for its rows."""
