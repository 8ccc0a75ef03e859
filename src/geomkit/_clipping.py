"""Prepare and measure polygons of very different scales."""

from geomkit import _core
from geomkit._core.shapes import Rings, Shapes


def prepare_polygons(rings: Rings) -> Shapes:
    """Return nested rings, made valid and ready to be measured."""
    return _core.prepare_polygons(rings)
