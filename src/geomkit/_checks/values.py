"""Forwards an old name."""

from geomkit._checks import MAX_COORDINATE as MAX_COORDINATE  # SWEEP
