"""The work behind `Detections`: its fields, its geometry, merging rows and placing them."""
