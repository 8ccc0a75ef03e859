"""Forwards an old name."""

from geomkit._geometry import wide_copy as wide_copy  # SWEEP
