"""Moved."""

from geomkit._polygons.fill import fill_polygon as fill_polygon
from geomkit._polygons.fill import runs as runs
