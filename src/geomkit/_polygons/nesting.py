"""Moved."""

from geomkit._polygons.pack import Nested as Nested
from geomkit._polygons.pack import concatenate as concatenate
from geomkit._polygons.pack import read_shape as read_shape
from geomkit._polygons.pack import read_shapes as read_shapes
from geomkit._polygons.pack import take as take
