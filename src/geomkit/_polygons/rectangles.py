"""Moved."""

from geomkit._polygons.min_rect import TIE as TIE
from geomkit._polygons.min_rect import around_points as around_points
from geomkit._polygons.min_rect import around_quads as around_quads
from geomkit._polygons.min_rect import corners_of as corners_of
from geomkit._polygons.min_rect import facing as facing
from geomkit._polygons.min_rect import first_edge_angles as first_edge_angles
