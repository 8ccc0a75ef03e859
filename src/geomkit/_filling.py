"""Scan-line polygon fill."""

from geomkit._core import fill_edges as fill_edges
from geomkit._core import fill_rings as fill_rings
