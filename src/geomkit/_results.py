"""Where pickles of version 0.1.0 look for the metrics' results. Only `pickle` imports this."""

from geomkit.metrics import (  # noqa: F401
    F1ScoreResult,
    MeanAveragePrecisionResult,
    MeanAverageRecallResult,
    NotComputedError,
    PrecisionResult,
    RecallResult,
)
