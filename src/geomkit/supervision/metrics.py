"""`supervision.metrics`, with geomkit's metrics in place of those that it mirrors."""

# The order of the imports is as in `geomkit.supervision`.
# ruff: noqa: F403, I001
# mypy: disable-error-code="assignment"
from functools import wraps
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


def _for_either(name: str) -> Any:
    """Return geomkit's function of results, which leaves supervision's own to its namesake."""

    @wraps(getattr(_ours, name))
    def function(metric_results: Any, *arguments: Any, **options: Any) -> Any:
        results = list(metric_results)
        are_theirs = any(_theirs.MetricResult in type(result).__mro__ for result in results)
        return getattr(_theirs if are_theirs else _ours, name)(results, *arguments, **options)

    return function


if not TYPE_CHECKING:
    __all__ = sorted({*_theirs.__all__, *_ours.__all__})

    # Key points are scored by supervision.
    aggregate_metric_results = _for_either("aggregate_metric_results")
    plot_aggregate_metric_results = _for_either("plot_aggregate_metric_results")

    for _name in _ours.__all__:
        if _name.endswith("Result"):
            _theirs.MetricResult.register(getattr(_ours, _name))

    def __getattr__(name: str) -> Any:
        if name.startswith("_"):  # such as `__path__`, which would make this a package
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_theirs, name)
