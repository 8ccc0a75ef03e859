"""What fusion is asked to do, checked; and the score that it gives a cluster."""

from __future__ import annotations

import numpy as np

from geomkit import _checks
from geomkit._arrays import Array, Bools, Floats, ignoring_underflow
from geomkit._core.clusters import FusionRule as Rule
from geomkit._core.clusters import Sources, at_most_one

__all__ = ["Rule", "Sources"]

_WIDEST_WEIGHT_RATIO = 2.0**100


def check_sources(count: int, num_models: object, ids: object, weights: object) -> Sources:
    """Check `num_models`, `sources` and `source_weights`, for `count` rows."""
    if weights is not None and ids is None:
        raise ValueError("`source_weights` needs `sources`. Say which source each row came from.")
    if num_models is None and ids is None:
        return Sources()
    is_int = isinstance(num_models, int | np.integer) and not isinstance(num_models, bool)
    if not is_int or not 0 < (total := int(num_models)) < 2**63:  # type: ignore[call-overload]
        raise ValueError(
            f"`num_models` is {num_models!r}. Pass the number of sources, as a positive int."
        )
    if ids is None:
        return Sources(total)
    numbers = _one_a_row(ids, "sources", count, "iu", "int")
    problem = f"is not a source. Pass ints from 0 to {total - 1}, or raise `num_models`."
    _checks.require((numbers >= 0) & (numbers < total), numbers, "sources", problem)
    by_source = None if weights is None else _source_weights(weights, total)
    return Sources(total, numbers.astype(np.int64), by_source)


@ignoring_underflow
def _source_weights(value: object, total: int) -> Floats | None:
    weights = _checks.numbers(value, "source_weights").astype(np.float64)
    if weights.shape != (total,):
        raise ValueError(
            f"`source_weights` has shape {weights.shape}. Pass one weight a source: ({total},)."
        )
    _checks.finite(weights, "source_weights")
    enough = (weights > 0) & (weights >= weights.max() / _WIDEST_WEIGHT_RATIO)
    problem = "is too small. Pass weights above 0, within a factor of 2**100 of each other."
    _checks.require(enough, weights, "source_weights", problem)
    return None if weights.min() == weights.max() else at_most_one(weights)


def check_can_seed(value: object, count: int) -> Bools | None:
    """Check `can_seed`."""
    return None if value is None else _one_a_row(value, "can_seed", count, "b", "bool")


def _one_a_row(value: object, name: str, count: int, kinds: str, noun: str) -> Array:
    values = _checks.array(value, name)
    if values.shape != (count,) or (count and values.dtype.kind not in kinds):
        raise ValueError(
            f"`{name}` has shape {values.shape} and dtype {values.dtype}. "
            f"Pass one {noun} a row: ({count},)."
        )
    return values if count else np.empty(0, dtype=bool)


def check_rows(xyxy: Array, scores: Array, boxes_name: str, scores_name: str) -> None:
    """Raise a `ValueError` for the finite rows that cannot be averaged."""
    problem = "has x2 < x1 or y2 < y1. Put the top left corner first."
    ordered = (xyxy[:, 0] <= xyxy[:, 2]) & (xyxy[:, 1] <= xyxy[:, 3])
    _checks.require(ordered, xyxy, boxes_name, problem)
    problem = "has a negative score, but scores are weights here. Pass probabilities, not logits."
    _checks.require(scores >= 0, scores, scores_name, problem)
