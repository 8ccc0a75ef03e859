"""Moved."""

from geomkit._core.spans import concatenate as concatenate
from geomkit._core.spans import merge as merge
from geomkit._core.spans import split as split
from geomkit._core.spans import subtract as subtract
from geomkit._core.spans import union as union
from geomkit._masks.runs import from_mask as from_mask
from geomkit._masks.runs import paint as paint
from geomkit._masks.runs import to_mask as to_mask
