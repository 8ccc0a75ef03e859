"""Forwards an old name."""

from geomkit._detections.fields import equal as equal  # SWEEP
