"""Peak memory. `python -m benchmarks.memory TITLE SIZE` runs one job and prints megabytes."""

import re
import sys
from pathlib import Path

import numpy as np

import geomkit as gk
from tests import scenes


def method(name, scene):
    return lambda count: getattr(scenes.detections(gk, scene(count)), name)()


def pairs(count):
    gk.oriented_box_iou_pairs(scenes.corners(scenes.clusters(count)))


def match(count):
    a, b = (scenes.detections(gk, boxes) for boxes in scenes.two_views(count))
    gk.match_detections(a, b, metric_target="obb")


def box_map(count):
    gk.metrics.MeanAveragePrecision().update(
        *scenes.validation_set(gk, count, 100, 7, 80)
    ).compute()


def concentric_rings(count):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    gk.merge_multi_segment([ring * 1000, ring * 900], orient=True)


# Title: the job, its size, and the most megabytes that it may take.
JOBS = {
    "Oriented NMS, Clusters 1,000,000": (method("with_nms", scenes.clusters), 1_000_000, 1500),
    "with_nmm, Clusters 1,000,000": (method("with_nmm", scenes.clusters), 1_000_000, 1500),
    "Sparse pairs, Clusters 1,000,000": (pairs, 1_000_000, 1500),
    "Oriented NMS, Pile 50,000": (method("with_nms", scenes.pile), 50_000, 500),
    "with_nmm, Pile 50,000": (method("with_nmm", scenes.pile), 50_000, 500),
    "Soft-NMS, Clusters 20,000": (method("with_soft_nms", scenes.clusters), 20_000, 500),
    "Match rotated boxes, 200,000 a side": (match, 200_000, 1000),
    "Box mAP, 5,000 images": (box_map, 5000, 1000),
    "Merge two parts of 100,000 points": (concentric_rings, 100_000, 500),
}

if __name__ == "__main__":
    JOBS[sys.argv[1]][0](int(sys.argv[2]))
    # Unlike `ru_maxrss`, this does not inherit the parent's peak.
    print(int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6)
