"""Old names; see `fields`."""

from geomkit._detections.fields import classes

__all__ = ["classes"]
