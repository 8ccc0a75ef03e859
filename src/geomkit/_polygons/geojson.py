"""SWEEP: forwards to the flat modules."""
# ruff: noqa
# mypy: ignore-errors

from geomkit._geojson import *  # SWEEP
