import subprocess
import sys

import numpy as np
import pytest

from tests.support.public_data import ROOT, data_file


def run(script, folder, *arguments):
    command = [sys.executable, ROOT / "docs/examples" / script, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


def test_quickstart(tmp_path):
    printed = run("quickstart.py", tmp_path).stdout
    assert "Matched [[0, 1], [1, 0]]; labels left [2]; guesses left [2]" in printed


def test_dask(tmp_path):
    result = run("evaluate_with_dask.py", tmp_path)
    assert "Equal to one process: True" in result.stdout, result.stderr


def test_coco_to_yolo_reports_and_draws(tmp_path):
    instances = data_file("coco_val2014_100/instances.json")
    result = run("coco_to_yolo_segments.py", tmp_path, instances, "out")
    assert "Wrote 830 of 839 rows to 101 files" in result.stdout, result.stderr
    assert "lowest 0.950" in result.stdout and "Left out, crowd: 9" in result.stdout
    assert (tmp_path / "segments.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("form", ["dota", "yolo"])
def test_score_rotated_boxes_draws_the_worst_image(tmp_path, form):
    left, right = np.array([[10, 0, 40, 30, 30, 40, 0, 10]]) + np.array([[5], [55]])
    truth = [("calm", left), ("storm", left), ("storm", right)]
    found = [("calm", left), ("storm", left), ("storm", left + 1)]
    for name, rows, scores in [("truth", truth, [""] * 3), ("found", found, [0.9, 0.8, 0.7])]:
        (tmp_path / name).mkdir()
        for (image, quad), score in zip(rows, scores, strict=True):
            pixels, shares = (" ".join(map(str, values)) for values in (quad, quad / 100))
            stem, line = image, f"0 {shares} {score}"
            if form == "dota":
                stem = "Task1_ship" if score else image
                line = f"{image} {score} {pixels}" if score else f"{pixels} ship 0"
            with (tmp_path / name / f"{stem}.txt").open("a") as file:
                print(line, file=file)
    options = ["--yolo", "100", "100"] if form == "yolo" else []
    result = run("score_rotated_boxes.py", tmp_path, "truth", "found", *options)
    assert "storm: 1 duplicate, 1 hit, 1 missed" in result.stdout, result.stderr
