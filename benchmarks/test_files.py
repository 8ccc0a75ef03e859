"""Whole jobs, from files to figures."""

from functools import partial

import pytest

from benchmarks import files, jobs
from benchmarks.groups import Call, against


@against("ultrafast-pycocotools", "hotcoco", slow=["faster-coco-eval", "pycocotools"])
@pytest.mark.parametrize("target", ["boxes", "masks"])
def test_score_coco(group, contender, written, target):
    folder = written(files.write_coco, group.size(files.COCO_IMAGES))
    job = folder / "instances.json", folder / f"{target}.json", target
    peer = Call(partial(jobs.score_coco_by_peer, contender, *job), tolerance=1e-9)
    calls = {contender: peer} | {"geomkit": partial(jobs.score_coco, *job)}
    group.time(f"COCO {target}, 500,000 predictions", calls, peak_memory=True)


def assert_plausible(mean_average_precision):
    """No peer reads these files. Two sets that failed to meet would be too quick to score."""
    assert 0.1 < mean_average_precision < 0.9


@against()
def test_score_yolo(group, written):
    folder = written(files.write_yolo, group.size(files.COCO_IMAGES))
    size = files.WIDTH, files.HEIGHT
    calls = {"geomkit": partial(jobs.score_yolo, folder / "labels", folder / "predictions", size)}
    group.time("YOLO boxes, 10,000 files", calls, answer=assert_plausible, peak_memory=True)


@against()
def test_score_dota(group, written):
    folder = written(files.write_dota, group.size(files.DOTA_IMAGES))
    calls = {"geomkit": partial(jobs.score_dota, folder / "labels", folder / "results")}
    group.time("DOTA, 290,000 predictions", calls, answer=assert_plausible, peak_memory=True)
