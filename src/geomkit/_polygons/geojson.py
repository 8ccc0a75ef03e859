"""SWEEP: forwards to the flat modules."""
# ruff: noqa
# mypy: ignore-errors

from geomkit._geojson import *  # SWEEP
from geomkit._geojson import _with_edges_that_meet, _without_repeats, _wound_parts  # SWEEP
