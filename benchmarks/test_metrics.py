"""Metrics, on detections in memory."""

from functools import partial

import pytest
import supervision.metrics  # noqa: F401 (`import supervision` leaves it out)

from benchmarks import samples
from benchmarks.groups import against
from tests.support import scenes


@against("supervision")
@pytest.mark.parametrize(("target", "kind"), [("boxes", "boxes"), ("obb", "rotated boxes")])
def test_mean_average_precision(group, target, kind):
    def score(library, found, truth):
        metric = library.metrics.MeanAveragePrecision(library.metrics.MetricTarget(target))
        return metric.update(found, truth).compute().map50_95

    sizes = {"images": group.size(200), "predictions": 100, "targets": 30, "classes": 15}
    calls = samples.in_both(lambda lib: partial(score, lib, *scenes.validation_set(lib, **sizes)))
    group.time(f"mAP, 200 images of 100 {kind}", calls)


@against("supervision")
def test_update_alone(group):
    """Geomkit checks and copies an image as it arrives. supervision only keeps a reference."""

    def update(library):
        found, truth = scenes.validation_set(library, 1, 30, 30, 3)
        return lambda: library.metrics.Recall().update(found, truth)

    title = "A metric's `update` without `compute`, 30 boxes"
    group.time(title, samples.in_both(update), answer=lambda metric: metric.compute().recall_scores)


@against("supervision")
@pytest.mark.parametrize("images", [1, 1000])
def test_confusion_matrix(group, images):
    def count(library):
        found, truth = scenes.validation_set(library, group.size(images), 10, 10, 3)
        return partial(library.ConfusionMatrix.from_detections, found, truth, ["car", "van", "bus"])

    title = f"`ConfusionMatrix`, {images:,} image{'s' * (images > 1)} of 10 boxes"
    group.time(title, samples.in_both(count), answer=lambda result: result.matrix)
