"""Peak memory. `python -m benchmarks.memory TITLE SIZE` runs one job and prints megabytes."""

import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

import geomkit as gk
from tests import ellipses, generate, scenes


def method(name, scene):
    def run(count):
        getattr(scenes.detections(gk, scene(count)), name)()

    return run


def status(field):
    # Unlike `ru_maxrss`, these do not inherit the parent's peak.
    return (
        int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6
    )


def nms_beyond_input(count):
    """Returns the megabytes in use before the call, which do not count."""
    rows, quads = generate.predictions(scenes.scores(count)), scenes.corners(scenes.clusters(count))
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak from building the scene
    before = status("VmRSS")
    gk.oriented_box_non_max_suppression(rows, quads)
    return before


def all_crowds(count):
    boxes = gk.xyxy_to_xywh(scenes.envelopes(scenes.crowd(count)))
    gk.box_iou_batch_with_jaccard(boxes, boxes, np.ones(count))


def too_many_pairs(count):
    with suppress(ValueError):
        gk.oriented_box_iou_pairs(scenes.corners(scenes.pile(count)))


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


def stitch(count):
    tiles = ellipses.tiles(count)
    ellipses.stitch(gk, [(gk.Detections(**fields), corner) for fields, corner in tiles])


# Title: the job, its size, and the most megabytes that it may take.
JOBS = {
    "Oriented NMS, Clusters 1,000,000, beyond the input": (nms_beyond_input, 1_000_000, 200),
    "Jaccard, 7,000 crowds a side (the result is 392 MB)": (all_crowds, 7000, 500),
    "Refusing the pairs of Pile 17,000": (too_many_pairs, 17_000, 500),
    "with_nms, Clusters 1,000,000": (method("with_nms", scenes.clusters), 1_000_000, 1500),
    "with_nmm, Clusters 1,000,000": (method("with_nmm", scenes.clusters), 1_000_000, 1500),
    "Sparse pairs, Clusters 1,000,000": (pairs, 1_000_000, 1500),
    "Oriented NMS, Pile 50,000": (method("with_nms", scenes.pile), 50_000, 500),
    "with_nmm, Pile 50,000": (method("with_nmm", scenes.pile), 50_000, 500),
    "Soft-NMS, Clusters 20,000": (method("with_soft_nms", scenes.clusters), 20_000, 500),
    "Match rotated boxes, 200,000 a side": (match, 200_000, 1000),
    "Box mAP, 5,000 images": (box_map, 5000, 1000),
    "Merge two parts of 100,000 points": (concentric_rings, 100_000, 500),
    "Compact masks: move, join and merge 1,200 from 121 tiles": (stitch, 1200, 150),
}


def measure(title, quick):
    """Return the megabytes that a job takes in a fresh process, and its limit."""
    _, size, limit = JOBS[title]
    command = [sys.executable, "-m", "benchmarks.memory", title, "40" if quick else str(size)]
    return float(subprocess.check_output(command, cwd=Path(__file__).parents[1])), limit


if __name__ == "__main__":
    uncounted = JOBS[sys.argv[1]][0](int(sys.argv[2])) or 0
    print(status("VmHWM") - uncounted)
