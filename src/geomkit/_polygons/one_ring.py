"""SWEEP: forwards to the flat modules."""
# ruff: noqa
# mypy: ignore-errors

from geomkit._bridges import *  # SWEEP
from geomkit._rings import clip as clip  # SWEEP
