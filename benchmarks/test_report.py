"""What a report adds, beside the scoring that made it."""

from functools import partial

import pytest

import geomkit as gk
from benchmarks import files
from benchmarks.groups import OURS, against

SCORING = "geomkit-scoring"


@against(SCORING)
def test_error_costs(group, written):
    if not hasattr(gk.metrics.EvaluationReport, "error_costs"):
        pytest.skip("This release has no error costs.")
    folder = written(files.write_coco, group.size(files.COCO_IMAGES))
    targets = gk.labels.read_coco(folder / "instances.json")
    predictions = gk.labels.read_coco(folder / "boxes.json", like=targets)
    score = partial(gk.metrics.evaluate, predictions, targets, metric_target="boxes")
    calls = {OURS: score().error_costs, SCORING: score}
    group.time("`error_costs` against `evaluate`, 500,000 boxes", calls)
