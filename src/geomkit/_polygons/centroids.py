"""Moved."""

from geomkit._polygons.edges import centroids as centroids
