"""COCO's mAR and mAP, in which only each image's best predictions of a class count."""

from __future__ import annotations

from collections.abc import Callable
from math import inf

import numpy as np

from geomkit._arrays import Ints
from geomkit._scoring.base import Metric, ResultT
from geomkit._scoring.curves import Ranking, count_hits, count_targets
from geomkit._scoring.match import Matcher
from geomkit._scoring.reading import Reading
from geomkit._scoring.results import Caps, MeanAveragePrecisionResult, MeanAverageRecallResult
from geomkit._scoring.table import COCO_LARGEST, Bucket, Table


def left_out(table: Table, caps: Caps) -> list[str]:
    """Return a warning for each reason that rows do not count."""
    messages = []
    if dropped := np.count_nonzero(table.rank >= (caps[2] or inf)):
        messages.append(
            f"The cap of {caps[2]} for each image and class dropped {dropped:,} predictions. "
            f"Pass `max_detection_thresholds={(*caps[:2], None)}` to score them all."
        )
    if huge := np.count_nonzero(table.targets.area > COCO_LARGEST):
        messages.append(
            f"{huge:,} targets have an area above {COCO_LARGEST:g}, which COCO's size ranges "
            "leave out. Rescale the coordinates to pixels."
        )
    return messages


class CappedMetric(Metric[ResultT]):
    """A metric with caps on the predictions for each image and class."""

    _caps: Caps

    @property
    def _cap(self) -> float:
        return self._caps[2] or inf

    def _how_to_read(self) -> Reading:
        return super()._how_to_read()._replace(cap=self._cap)

    def _settings(self) -> dict[str, object]:
        return super()._settings() | {"max_detection_thresholds": self._caps}

    def _left_out(self, table: Table) -> list[str]:
        return left_out(table, self._caps)

    def _recall_scorer(self, table: Table) -> Callable[[Bucket], MeanAverageRecallResult]:
        matcher = Matcher.by_score(table, self._thresholds, flagged=False)

        def score(bucket: Bucket) -> MeanAverageRecallResult:
            targets = count_targets(table, bucket)
            present = targets > 0
            true = count_hits(table, matcher.matches(bucket), self._caps)
            per_class = true[:, present] / targets[present, None]
            return MeanAverageRecallResult(
                self._target,
                per_class.mean(axis=(1, 2)) if present.any() else np.full(3, -1.0),
                per_class,
                np.array(self._caps),
                self._thresholds.copy(),
                table.classes.narrow_ids(present),
                *[None] * 3,
            )

        return score

    def _precision_scorer(
        self, table: Table, image_ranks: Ints | None, class_agnostic: bool
    ) -> Callable[[Bucket], MeanAveragePrecisionResult]:
        matcher = Matcher.by_score(table, self._thresholds, flagged=True)
        ranking = Ranking(table, self._cap, image_ranks)

        def score(bucket: Bucket) -> MeanAveragePrecisionResult:
            curves = ranking.peaks(bucket, matcher.matches(bucket)).sampled()
            per_class = curves.mean(axis=2)
            scored = per_class[per_class[:, 0] >= 0]
            return MeanAveragePrecisionResult(
                self._target,
                class_agnostic,
                scored.mean(axis=0) if len(scored) else np.full(len(self._thresholds), -1.0),
                per_class,
                self._thresholds.copy(),
                table.classes.narrow_ids(ranking.classes),
                max_detection_thresholds=self._caps,
                precision_curves=curves,
            )

        return score
