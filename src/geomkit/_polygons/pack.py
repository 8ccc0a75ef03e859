"""SWEEP: forwards to the flat modules."""
# ruff: noqa
# mypy: ignore-errors

from geomkit._rings import *  # SWEEP
from geomkit._geojson import read_shape as read_shape, read_shapes as read_shapes  # SWEEP
