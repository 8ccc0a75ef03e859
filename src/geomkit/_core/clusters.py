"""Moved to `geomkit._fusion`."""  # SWEEP

from geomkit._fusion import *  # noqa: F403
