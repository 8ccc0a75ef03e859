import json
import subprocess
import sys

import numpy as np
import pytest
import shapely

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


def read_labels(path):
    rows = [line.split() for line in path.read_text().splitlines()]
    return [(int(row[0]), np.array(row[1:], dtype=float).reshape(-1, 2)) for row in rows]


def test_coco_to_yolo_keeps_each_objects_area(coco, tmp_path):
    printed = run(
        "coco_to_yolo_segments.py", tmp_path, data_file("coco_val2014_100/instances.json"), "out"
    ).stdout
    assert "Wrote 830 of 839" in printed and "Skipped 9: a crowd" in printed
    names = json.loads((tmp_path / "out/classes.json").read_text())
    before = after = 0
    for image in coco.imgs.values():
        labels = read_labels((tmp_path / "out/labels" / image["file_name"]).with_suffix(".txt"))
        objects = [row for row in coco.imgToAnns[image["id"]] if not row["iscrowd"]]
        for (index, ring), row in zip(labels, objects, strict=True):
            assert names[index] == coco.cats[row["category_id"]]["name"]
            assert 0 <= ring.min() <= ring.max() <= 1
            area = shapely.Polygon(ring * [image["width"], image["height"]]).area
            parts = [shapely.Polygon(np.reshape(part, (-1, 2))) for part in row["segmentation"]]
            covered = shapely.union_all(shapely.make_valid(parts))
            assert area == pytest.approx(covered.area, rel=0.0201)
            before, after = before + sum(map(len, row["segmentation"])), after + ring.size
    assert after < 0.7 * before


def convert(folder, *segmentations):
    dataset = {
        "images": [{"id": 1, "file_name": "../../a.b.jpg", "width": 20, "height": 10}],
        "categories": [{"id": 7, "name": 'caf\u00e9 "x"'}],
        "annotations": [
            {"image_id": 1, "category_id": 7, "bbox": [0, 0, 1, 1], "segmentation": segmentation}
            for segmentation in segmentations
        ],
    }
    (folder / "in.json").write_text(json.dumps(dataset), encoding="utf-8-sig")
    return run("coco_to_yolo_segments.py", folder, "in.json", "out")


@pytest.mark.parametrize(
    "segmentation",
    [
        [[0, 0, 10, 0, 10, 10, 0, 10], [5, 0, 15, 0, 15, 10, 5, 10]],
        [[2, 2, 4, 2, 4, 4], [0, 0, 15, 0, 15, 10, 0, 10]],
        {"counts": [0, 150, 50], "size": [10, 20]},
    ],
)
def test_coco_to_yolo_writes_all_that_an_object_covers(tmp_path, segmentation):
    convert(tmp_path, segmentation)
    [(index, ring)] = read_labels(tmp_path / "out/labels/a.b.txt")
    assert index == 0 and shapely.Polygon(ring * [20, 10]).equals(shapely.box(0, 0, 15, 10))
    assert json.loads((tmp_path / "out/classes.json").read_text()) == ['caf\u00e9 "x"']


def test_coco_to_yolo_reports_what_it_skips(tmp_path):
    printed = convert(tmp_path, [], [[0, 0, 1, 0, 0, 1]], [[0, 0, 30, 0, 0, 30]]).stdout
    reasons = ["no segmentation", "speck", "outside the image"]
    for row, (line, reason) in enumerate(zip(printed.splitlines()[2:], reasons, strict=True)):
        assert reason in line and line.endswith(f"[(1, {row})]")


def test_coco_to_yolo_refuses_an_rle_of_another_size(tmp_path):
    result = convert(tmp_path, {"counts": [0, 150, 50], "size": [20, 10]})
    assert "annotations[0]" in result.stderr and "height first" in result.stderr
    assert "Traceback" not in result.stderr and not (tmp_path / "out").exists()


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
