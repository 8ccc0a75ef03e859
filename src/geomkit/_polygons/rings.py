"""Moved."""

from geomkit._polygons.pack import envelopes as envelopes
from geomkit._polygons.pack import following as following
