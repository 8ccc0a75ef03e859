"""Where `Labels` pickled by version 0.2.0 look for their rings. Only `pickle` imports this."""

import sys
from collections import namedtuple

Nested = namedtuple("Nested", "points ring_starts part_starts shape_starts")

sys.modules[f"{__name__}.nesting"] = sys.modules[__name__]  # this was a package
