"""Polygons as the signed edges that the core measures."""

from geomkit._core import prepare_polygons as prepare
from geomkit._core.edges import as_shapes, envelope_areas, in_order, signed_areas

__all__ = ["as_shapes", "envelope_areas", "in_order", "prepare", "signed_areas"]
