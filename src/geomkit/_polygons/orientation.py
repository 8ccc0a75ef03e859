"""Moved."""

from geomkit._core.edges import side

__all__ = ["side"]
