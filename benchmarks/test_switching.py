"""The slicer and an adapter, with a stub for the model."""

from functools import partial

import numpy as np
import pytest
import supervision as sv

import geomkit as gk
from benchmarks.groups import OURS, against
from tests.support.model_results import ultralytics_result
from tests.support.sliced_scenes import cars, coordinates, detector

pytestmark = pytest.mark.filterwarnings("ignore:InferenceSlicer detected", "ignore:.*slice bounds")


@against("supervision")
@pytest.mark.parametrize("kind", ["rotated", "upright"])
def test_slicer(group, kind):
    size = (1280, 720) if group.is_small else (6400, 4320)
    truth, image = cars(group.size(1500), size), coordinates(*size)
    boxes = gk.xyxyxyxy_to_xyxy(truth)

    def slicing(library):
        return partial(library.InferenceSlicer(detector(library, truth, kind == "rotated")), image)

    group.time(
        f"`InferenceSlicer`, 1,500 {kind} boxes in 6,400 × 4,320 pixels",
        {OURS: slicing(gk), "supervision": slicing(sv)},
        # Each has its defaults. supervision also keeps pieces, so compare which cars were found.
        answer=lambda found: np.any(gk.box_iou_batch(boxes, found.xyxy) > 0.3, axis=1),
    )


@against("supervision")
def test_from_ultralytics(group):
    result = ultralytics_result("segment", 3 if group.is_small else 30)
    group.time(
        "`from_ultralytics`, 30 masks on a 1080p frame",
        {
            OURS: partial(gk.Detections.from_ultralytics, result),
            "supervision": partial(sv.Detections.from_ultralytics, result),
        },
        answer=lambda found: np.packbits(found.mask),
    )
