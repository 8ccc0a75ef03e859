"""Results that version 0.1.0 pickled name this module, so it must stay for them to load."""

from geomkit._scoring.results import (
    F1ScoreResult,
    MeanAveragePrecisionResult,
    MeanAverageRecallResult,
    NotComputedError,
    PrecisionResult,
    RecallResult,
)

__all__ = [
    "F1ScoreResult",
    "MeanAveragePrecisionResult",
    "MeanAverageRecallResult",
    "NotComputedError",
    "PrecisionResult",
    "RecallResult",
]
