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
def test_an_update_for_each_image(group):
    def score(library, found, truth):
        metric = library.metrics.F1Score(library.metrics.MetricTarget.BOXES)
        for image in zip(found, truth, strict=True):
            metric.update(*image)
        return metric.compute().f1_scores

    sizes = {"images": group.size(200), "predictions": 30, "targets": 30, "classes": 3}
    calls = samples.in_both(lambda lib: partial(score, lib, *scenes.validation_set(lib, **sizes)))
    group.time("F1, an `update` for each of 200 images of 30 boxes", calls)


@against("supervision")
@pytest.mark.parametrize("images", [1, 1000])
def test_confusion_matrix(group, images):
    def count(library):
        found, truth = scenes.validation_set(library, group.size(images), 10, 10, 3)
        arguments = (
            found,
            truth,
            ["car", "van", "bus"],
            0.3,
            0.5,
            library.metrics.MetricTarget.BOXES,
        )
        return partial(library.ConfusionMatrix.from_detections, *arguments)

    title = f"`ConfusionMatrix`, {images:,} image{'s' * (images > 1)} of 10 boxes"
    group.time(title, samples.in_both(count), answer=lambda result: result.matrix)
