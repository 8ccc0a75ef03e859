"""Moved."""

from geomkit._polygons.edges import shared_boxes as shared_boxes
from geomkit._polygons.edges import within as within
