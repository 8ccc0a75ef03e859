"""Moved."""

from geomkit._masks.dense import crop as crop
