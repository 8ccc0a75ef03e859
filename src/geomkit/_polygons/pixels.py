"""Moved."""

from geomkit._polygons.edges import of_masks as outlines
from geomkit._polygons.fill import PointMap, warped
from geomkit._polygons.min_rect import extremes

__all__ = ["PointMap", "extremes", "outlines", "warped"]
