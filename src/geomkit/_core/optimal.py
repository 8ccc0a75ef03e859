"""Moved to `geomkit._assignment`."""  # SWEEP

from geomkit._assignment import assign as assign
