"""`supervision.metrics`, with geomkit's metrics in place of those that it mirrors."""

# The order of the imports is as in `geomkit.supervision`.
# ruff: noqa: F403, I001
# mypy: disable-error-code="assignment"
from typing import TYPE_CHECKING, Any

import supervision.metrics as _theirs
import geomkit.metrics as _ours

from supervision.metrics import *
from geomkit.metrics import *
from supervision.metrics import (
    AveragingMethod as AveragingMethod,
    MetricTarget as MetricTarget,
    ObjectSizeCategory as ObjectSizeCategory,
)

if not TYPE_CHECKING:
    __all__ = sorted({*_theirs.__all__, *_ours.__all__})

    def __getattr__(name: str) -> Any:
        if name.startswith("_"):  # such as `__path__`, which would make this a package
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_theirs, name)
