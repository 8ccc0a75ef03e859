"""What precision, recall and F1 share: they count matches."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from geomkit._arrays import Array, Floats
from geomkit._scoring.base import Metric, ResultT
from geomkit._scoring.curves import count_positives, count_targets, share
from geomkit._scoring.match import Matcher
from geomkit._scoring.reading import Reading
from geomkit._scoring.table import DISJOINT_RANGES, Bucket, Table
from geomkit.options import AveragingMethod, MetricTarget, parse_option


class CountingMetric(Metric[ResultT]):
    """A score that is a ratio of true positives, false positives and false negatives."""

    _AREA_RANGES = DISJOINT_RANGES
    _result: Callable[..., ResultT]

    def __init__(
        self,
        metric_target: MetricTarget | str = MetricTarget.BOXES,
        averaging_method: AveragingMethod | str = AveragingMethod.WEIGHTED,
        *,
        iou_thresholds: ArrayLike | None = None,
    ) -> None:
        super().__init__(metric_target, iou_thresholds)
        self.averaging_method = parse_option(AveragingMethod, averaging_method, "averaging_method")

    @staticmethod
    @abstractmethod
    def _ratio(true: Array, false: Array, missed: Array) -> Floats: ...

    def _how_to_read(self) -> Reading:
        return super()._how_to_read()._replace(prediction_areas=True)

    def _settings(self) -> dict[str, object]:
        return super()._settings() | {"averaging_method": self.averaging_method}

    def _scorer(self, table: Table) -> Callable[[Bucket], ResultT]:
        matcher = Matcher.by_overlap(table, self._thresholds)

        def score(bucket: Bucket) -> ResultT:
            true, false = count_positives(table, bucket, matcher.matches(bucket))
            targets = count_targets(table, bucket)
            present = (targets > 0) | false.any(axis=1)
            true, false, targets = true[present], false[present], targets[present]
            missed = targets[:, None] - true
            per_class = self._ratio(true, false, missed)
            if self.averaging_method is AveragingMethod.MICRO:
                overall = self._ratio(true.sum(axis=0), false.sum(axis=0), missed.sum(axis=0))
            else:
                is_macro = self.averaging_method is AveragingMethod.MACRO
                weights = np.ones(len(targets)) if is_macro else targets
                overall = share((weights[:, None] * per_class).sum(axis=0), weights.sum())
            return self._result(
                self._target,
                self.averaging_method,
                overall,
                per_class,
                self._thresholds.copy(),
                table.classes.narrow_ids(present),
                *[None] * 3,
                true_positives=true,
                false_positives=false,
                false_negatives=missed,
            )

        return score
