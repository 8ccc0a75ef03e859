"""Small calls, where the fixed cost is most of the time."""

import os
import subprocess
import sys
import time
from copy import deepcopy
from functools import partial

import cv2
import numpy as np
import pytest

import geomkit as gk
from benchmarks import samples
from benchmarks.groups import Call, against
from tests.support import scenes


@against("cv2-loop")
def test_angles_to_corners(group):
    boxes = scenes.in_degrees(scenes.scatter(30))

    def loop():
        return np.array([cv2.boxPoints(((x, y), (w, h), a)) for x, y, w, h, a in boxes.tolist()])

    calls = {
        "geomkit": partial(gk.cxcywhr_to_xyxyxyxy, boxes, degrees=True),
        "cv2-loop": Call(loop, tolerance=1e-3),
    }
    # They start at different corners.
    group.time("`cxcywhr_to_xyxyxyxy`, 30 rows", calls, answer=partial(np.sort, axis=1))


def rectangles_by_opencv(rings):
    return [cv2.minAreaRect(ring) for ring in rings]


@against("cv2-loop")
def test_corners_to_angles(group):
    quads = scenes.corners(scenes.scatter(30)).astype(np.float32)
    calls = {
        "geomkit": Call(
            partial(gk.xyxyxyxy_to_cxcywhr, quads),
            lambda rows: [[*row[:2], *sorted(row[2:4])] for row in rows],
        ),
        "cv2-loop": Call(
            partial(rectangles_by_opencv, quads),
            lambda rectangles: [[*centre, *sorted(size)] for centre, size, _ in rectangles],
            tolerance=1e-3,
        ),
    }
    group.time("`xyxyxyxy_to_cxcywhr`, 30 rows", calls)


@against("cv2-loop")
def test_min_area_rect(group):
    rings = [rings[0].astype(np.float32) for rings in samples.coco_objects(40)]
    calls = {
        "geomkit": Call(
            partial(gk.min_area_rect, rings),
            lambda quads: gk.xyxyxyxy_to_cxcywhr(quads)[:, 2:4].prod(axis=1),
        ),
        "cv2-loop": Call(
            partial(rectangles_by_opencv, rings),
            lambda rectangles: [width * height for _, (width, height), _ in rectangles],
            tolerance=0.1,  # square pixels, in float32
        ),
    }
    group.time("`min_area_rect`, 40 COCO outlines", calls)


@against("supervision")
def test_approximate_polygon(group):
    rings = [rings[0].astype(np.float32) for rings in samples.coco_objects(40)]
    calls = samples.in_both(lambda lib: lambda: [lib.approximate_polygon(r, 0.5) for r in rings])
    group.time("`approximate_polygon`, 40 COCO outlines", calls)


@against("supervision")
def test_build_filter_and_merge(group):
    xyxy = scenes.envelopes(scenes.scatter(30)).astype(np.float32)
    scores, class_id = scenes.scores(30).astype(np.float32), np.arange(30) % 3
    data = {"class_name": np.array(["car", "van", "bus"])[class_id]}

    def frame(library):
        found = library.Detections(xyxy, None, scores, class_id, data=data)
        return library.Detections.merge([found[found.confidence > 0.5], found[found.area > 2000]])

    calls = samples.in_both(lambda library: partial(frame, library))
    group.time("Build, filter and merge 30 detections", calls, answer=lambda found: found.xyxy)


@against("supervision")
def test_deep_copy(group):
    def copy(library):
        return partial(deepcopy, scenes.validation_set(library, 1, 30, 30, 3)[0][0])

    group.time(
        "`deepcopy` of 30 detections", samples.in_both(copy), answer=lambda found: found.xyxy
    )


@against("numpy")
@pytest.mark.benchmark(timer=time.perf_counter)
def test_import(group, tmp_path):
    """With cached bytecode for both, as after an installation."""
    caching = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(tmp_path)}
    start = partial(subprocess.check_call, env=os.environ | caching)
    calls = {
        name: partial(start, [sys.executable, "-c", f"import {name}"])
        for name in ("geomkit", "numpy")
    }
    calls[group.contender]()
    group.time("Start Python and import", calls)
