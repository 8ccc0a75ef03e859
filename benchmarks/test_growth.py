"""Growth and memory.

Each job is easy to make quadratic. Ten times the input should take about ten times as long.
"""

from functools import partial

import numpy as np
import pytest

import geomkit as gk
from benchmarks.groups import TENTH, against
from tests.support import scenes


def rotated_nms(scene, count):
    boxes = scene(count)
    rows = np.column_stack([scenes.envelopes(boxes), scenes.scores(count)])
    return partial(gk.oriented_box_non_max_suppression, rows, scenes.corners(boxes))


def match(count):
    views = (scenes.detections(gk, boxes) for boxes in scenes.two_views(count))
    return partial(gk.match_detections, *views, metric_target="obb")


def match_optimally(count):
    """Scattered objects that have each moved 20 pixels."""
    before = scenes.scatter(count, side=100 * np.sqrt(count))
    heading, after = 2 * np.pi * scenes.scores(count), scenes.jitter(before)
    after[:, :2] += 20 * np.column_stack([np.cos(heading), np.sin(heading)])
    views = (scenes.detections(gk, boxes) for boxes in (before, after))
    options = {"metric_target": "obb", "similarity": "diou", "assignment": "optimal"}
    return partial(gk.match_detections, *views, -0.4, **options)


def merge_tiles(count, tile=1024, overlap=200, rows_a_tile=100):
    """Each tile has a noisy box on every object whose centre it holds."""
    across = max(round((count / rows_a_tile) ** 0.5), 2)
    side = overlap + across * (tile - overlap)
    windows = gk.tile_windows((side, side), (tile, tile), (overlap, overlap))
    objects, found = scenes.scatter(int(count * (side / (across * tile)) ** 2), side=side), []
    x, y = objects[:, :2].T.copy()
    for seed, (x1, y1, x2, y2) in enumerate(windows.tolist()):
        seen = objects[(x1 <= x) & (x < x2) & (y1 <= y) & (y < y2)] - [x1, y1, 0, 0, 0]
        found.append(scenes.detections(gk, scenes.jitter(seen, seed), seed=seed))
    return partial(gk.merge_tiles, found, windows)


# Each has its title, the function from a size to the call, and the size.
JOBS = {
    "nms": ("Rotated NMS, Clusters {:,}", partial(rotated_nms, scenes.clusters), 1_000_000),
    "nms_pile": ("Rotated NMS, Pile {:,}", partial(rotated_nms, scenes.pile), 50_000),
    "match": ("`match_detections`, {:,} rotated boxes a side", match, 200_000),
    "optimal": ("Optimal assignment by DIoU, {:,} rotated boxes a side", match_optimally, 100_000),
    "tiles": ("`merge_tiles`, {:,} rotated boxes", merge_tiles, 250_000),
}


@against(TENTH)
@pytest.mark.parametrize("job", JOBS)
def test_scene(group, job):
    title, make, count = JOBS[job]
    group.time_growth(title.format(count), make, count, peak_memory=True)
