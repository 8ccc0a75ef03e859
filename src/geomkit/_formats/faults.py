"""Forwards."""

from geomkit._formats.reading import Faults as Faults  # SWEEP
