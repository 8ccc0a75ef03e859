"""Old names; see `_geometry`."""

from geomkit._geometry import BY_TARGET, MASKS, POLYGONS, Geometry

__all__ = ["BY_TARGET", "MASKS", "POLYGONS", "Geometry"]
