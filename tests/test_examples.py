import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
import shapely

from tests.data import ROOT, data_file


def run(script, folder, *arguments):
    command = [sys.executable, ROOT / "docs/examples" / script, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


def has_drawing(path):
    return 0.005 < (cv2.imread(str(path)) < 200).mean() < 0.5


def test_quickstart(tmp_path):
    printed = run("quickstart.py", tmp_path).stdout
    assert "Matched [[0, 1], [1, 0]]; labels left [2]; guesses left [2]" in printed
    assert has_drawing(tmp_path / "quickstart.png")


def test_merge_tiles(tmp_path):
    assert "49 after merging, 49 ships" in run("merge_tiles.py", tmp_path).stdout
    assert has_drawing(tmp_path / "merge_tiles.png")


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
    assert has_drawing(tmp_path / "out/steps.png")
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
            valid = shapely.make_valid(parts)
            nested = shapely.covers(valid[:, None].copy(), valid).sum(axis=0) > 1
            assert area == pytest.approx(shapely.area(parts)[~nested].sum(), rel=0.0201)
            before, after = before + sum(map(len, row["segmentation"])), after + ring.size
    assert after < 0.7 * before


def test_coco_to_yolo_reports_what_it_skips(tmp_path):
    square = [[0, 0, 8, 0, 8, 8, 0, 8]]
    rows = [
        {"segmentation": {"counts": [0, 50, 50], "size": [10, 10]}},
        {"segmentation": []},
        {"segmentation": [[0, 0, 1, 0, 0, 1]]},
        {"segmentation": [[0, 0, 1]]},
        {"segmentation": [[0, 0, 30, 0, 0, 30]]},
        {"segmentation": square, "category_id": 99},
    ]
    dataset = {
        "images": [{"id": 1, "file_name": "../../a.b.jpg", "width": 10, "height": 10}],
        "categories": [{"id": 7, "name": 'caf\u00e9\n"x"'}],
        "annotations": [
            {"id": k, "image_id": 1, "category_id": 7} | row for k, row in enumerate(rows)
        ],
    }
    (tmp_path / "in.json").write_text(json.dumps(dataset), encoding="utf-8-sig")
    printed = run("coco_to_yolo_segments.py", tmp_path, "in.json", "out").stdout.splitlines()
    reasons = ["no segmentation", "speck", "damaged", "outside the image", "unknown id"]
    for row, (line, reason) in enumerate(zip(printed[2:], reasons, strict=True), start=1):
        assert reason in line and line.endswith(f"[{row}]")
    [(index, ring)] = read_labels(tmp_path / "out/labels/a.b.txt")
    assert index == 0 and sorted(ring.tolist()) == [[0, 0], [0, 0.9], [0.4, 0], [0.4, 0.9]]
    assert json.loads((tmp_path / "out/classes.json").read_text()) == ['caf\u00e9\n"x"']

    (tmp_path / "in.json").write_text('{"images": []}')
    assert (
        "'categories' is missing"
        in run("coco_to_yolo_segments.py", tmp_path, "in.json", "out").stderr
    )
