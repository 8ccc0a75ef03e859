"""Moved."""

from geomkit._core.clusters import Fused, fuse

__all__ = ["Fused", "fuse"]
