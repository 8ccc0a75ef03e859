"""Old names; see `_geometry`."""

from geomkit._geometry import MASKS

read, alike, prepare = MASKS.check, MASKS.alike, MASKS.prepare
