"""The command line gives what the library gives, and behaves in a pipe and on a terminal."""

import json
import os
import re
import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest
import yaml

import geomkit as gk
from geomkit.__main__ import main
from tests.support.label_files import instances, is_link_to, picture, tags, tree, voc
from tests.support.public_data import ROOT, data_file

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and a pseudo-terminal")
PYTHON = re.compile(r"Labels|read_|write_|\w=|`(like|classes|task|split|images|\w+_\w+)`")
DIAMOND = ".4 0 .8 .3 .4 .6 0 .3"
IN_PIXELS = [40, 0, 80, 15, 40, 30, 0, 15]
RESULT = f"dock 0.9 {' '.join(map(str, IN_PIXELS))}"
VOC = """<annotation><size><width>100</width><height>50</height></size><object><name>ship</name>
<bndbox><xmin>0</xmin><ymin>0</ymin><xmax>80</xmax><ymax>30</ymax></bndbox></object></annotation>"""
FILES = {
    "data.yaml": "val: images/val\nnames: [plane, ship]",
    "labels/val/dock.txt": f"1 {DIAMOND}\n0 0 .7 .3 .7 .3 .9 0 .9",
    "predictions.json": json.dumps(
        [{"image_id": "dock", "category_id": 2, "poly": IN_PIXELS, "score": 0.9}]
    ),
    "dota/dock.txt": f"{' '.join(map(str, IN_PIXELS))} ship 0\n0 40 9 40 9 49 0 49 ship 1",
    "task1/Task1_ship.txt": RESULT,
    "yolo/dock.txt": f"0 {DIAMOND} 0.9",
    "names.txt": "\ufeffship\r\n",
    "voc/dock.xml": VOC,
    "broken/Task1_ship.txt": f"{RESULT}\ndock 0.8 1 2 \x1b[2J\ndock",
    "roboflow/valid/_annotations.coco.json": json.dumps(
        {
            "images": [{"id": 0, "file_name": "dock.png", "width": 100, "height": 50}],
            "categories": [
                {"id": 0, "name": "fleet", "supercategory": "none"},
                {"id": 1, "name": "ship", "supercategory": "fleet"},
            ],
            "annotations": [{"image_id": 0, "category_id": 1, "bbox": [0, 0, 80, 30]}],
        }
    ),
    "comment.json": "// results\n[]",
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command among the `FILES`, and return its status, output and lines of complaint."""
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    (tmp_path / "images/val").mkdir(parents=True)
    cv2.imwrite("images/val/dock.png", np.zeros((50, 100), np.uint8))

    def call(command, *paths):
        try:
            status = main([*command.split(), *map(str, paths)])
        except SystemExit as stop:
            status = stop.code
        printed = capsys.readouterr()
        return status, printed.out, printed.err.splitlines()

    return call


def sample(*names):
    return [data_file(f"coco_val2014_100/{name}.json") for name in names]


def test_the_coco_sample_gets_pycocotools_figures(run):
    files = sample("instances", "segm_results")
    status, printed, complaints = run("score --target masks --json", *files)
    figures = json.loads(printed)
    assert (status, complaints) == (0, [])
    assert [figures["map50_95"], figures["mar_10"]] == pytest.approx([0.3195452759, 0.4154486811])

    truth = gk.labels.read_coco(files[0])
    predictions = gk.labels.read_coco(files[1], like=truth)
    report = gk.metrics.evaluate(predictions, truth, metric_target="masks")
    assert figures == report.to_dict(error_costs=True)
    printed = run("score --target masks", *files)[1]
    assert printed.startswith(str(report))
    costs = [line.rsplit(None, 1) for line in printed.splitlines()[-5:]]
    assert costs == [[kind, f"{cost:.4f}"] for kind, cost in report.error_costs().items()]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("data.yaml predictions.json --target obb --classes-from 1", 0.5),
        ("data.yaml predictions.json", 0.5),
        (". task1", 0.5),
        ("labels/val yolo --target obb --format yolo --images images/val", 0),
        ("dota task1 --target obb --format dota --protocol voc12", 1),
        ("dota task1 --target obb --format dota --protocol voc12 --count-ignored", 0.5),
        ("dota yolo --target obb --format dota --classes names.txt --resolution 100 50", 1),
        ("dota yolo --target obb --format dota --classes names.txt --images images/val", 1),
        (
            "roboflow/valid/_annotations.coco.json yolo --target boxes --task obb --classes-from 0",
            1,
        ),
        ("voc yolo --target boxes --task obb --resolution 640 640", 1),
        ("voc yolo --target boxes --task obb --inclusive --iou 0.9 --max-detections none", 1),
    ],
)
def test_formats_follow_from_paths_and_flags(run, command, expected):
    status, printed, _ = run(f"score {command} --json")
    assert status == 0 and json.loads(printed)["mAP"] == pytest.approx(expected)


def test_the_plot_has_the_costs(run):
    run("score data.yaml task1 --target obb --plot chart.svg")
    with open("chart.svg", encoding="utf-8") as picture:
        text = picture.read()
    assert all(word in text for word in ("ship", "plane", "wrong class", "missed"))


def test_converting_writes_what_the_writer_does(run, tmp_path):
    [source] = sample("instances")
    command = "convert --to yolo --target polygons --min-iou 0.95"
    status, printed, _ = run(command, source, "out")
    labels = gk.labels.read_coco(source)
    report = gk.labels.write_yolo(labels, "expected", task="segment", min_iou=0.95)
    assert (status, printed) == (0, f"{report}\n")
    ours, expected = (
        {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}
        for name in ("out", "expected")
    )
    assert ours == expected
    status, _, [complaint] = run(command, source, "out")
    assert status == 1 and "--overwrite" in complaint
    assert run(f"{command} --overwrite", source, "out")[0] == 0


def test_results_convert_with_the_labels_that_they_are_like(run):
    run(
        "convert predictions.json submission --to dota --like data.yaml --task obb --classes-from 1"
    )
    written = gk.labels.read_dota("submission")["dock"]
    assert written["class_name"].tolist() == ["ship"]
    assert written["xyxyxyxy"].ravel().tolist() == IN_PIXELS


def test_a_set_without_sizes_gets_them_from_a_flag(run):
    command = "convert dota out --format dota --to yolo --target obb"
    assert "--resolution" in run(command)[2][0]
    assert "--classes" in run(f"{command} --resolution 100 50")[2][0]
    run(f"{command} --resolution 100 50 --classes names.txt")
    written = gk.labels.read_yolo("out", task="obb", resolution_wh=(100, 50))["dock"]
    assert written["xyxyxyxy"][0].ravel() == pytest.approx(IN_PIXELS)


def test_images_without_sizes_get_them_and_the_others_keep_theirs(run, tmp_path):
    images = [{"id": 1, "file_name": "dock.png"}, {"id": 2, "width": 7, "height": 5}]
    (tmp_path / "a.json").write_text(json.dumps({"images": images}))
    for flag in ("--resolution 100 50", "--images images/val"):
        assert run(f"convert a.json b.json --to coco --overwrite {flag}")[0] == 0
        written = gk.labels.read_coco("b.json")
        assert written.resolution_wh == {1: (100, 50), 2: (7, 5)}
        assert written.file_names == {1: "dock.png"}


def test_sizes_from_a_flag_do_not_close_the_list_of_classes(run, tmp_path):
    (tmp_path / "names.txt").write_text("ship\nplane")
    (tmp_path / "yolo/dock.txt").write_text(f"0 {DIAMOND} 0.9\n1 {DIAMOND} 0.8")
    flags = "--target obb --format dota --classes names.txt --resolution 100 50 --json"
    assert json.loads(run(f"score dota yolo {flags}")[1])["mAP"] == pytest.approx(1)

    result = {"image_id": "a", "category_id": 7, "bbox": [0, 0, 5, 5], "score": 0.5}
    (tmp_path / "a.json").write_text(json.dumps([result]))
    run("convert a.json out --to yolo --target boxes --resolution 10 10")
    assert (tmp_path / "out/a.txt").read_text() == "7 0.25 0.25 0.5 0.5 0.5\n"


def test_classes_number_a_converted_split(run, tmp_path):
    (tmp_path / "names.txt").write_text("plane\nship")
    run("convert voc out --to yolo --target boxes --classes names.txt")
    assert (tmp_path / "out/dock.txt").read_text() == "1 0.4 0.3 0.8 0.6\n"


def recipe(title):
    """Return the commands under a heading of the manual."""
    section = (ROOT / "docs/command-line.md").read_text("utf-8").partition(f"### {title}\n")[2]
    return re.findall(r"(?m)^geomkit (.*)", section.partition("\n#")[0])


@pytest.mark.parametrize("form", ["coco", "voc"])
def test_the_manuals_recipe_makes_a_set_with_one_list_of_classes(run, tmp_path, form):
    for split, names in {"train": ["dog", "cat"], "val": ["bird", "dog"]}.items():
        rows = [{"category_id": k, "bbox": [0, 0, 32, 24]} for k in (1, 2)]
        images = [{"id": 7, "file_name": f"{split}1.jpg", "width": 64, "height": 48}]
        listed = [{"id": k, "name": name} for k, name in enumerate(names, 1)]
        box = tags("bndbox", xmin=0, ymin=0, xmax=32, ymax=24)
        files = {
            f"{split}.json": json.dumps(instances(*rows, images=images, categories=listed)),
            f"{split}/{split}1.xml": voc(*(f"<name>{name}</name>{box}" for name in names)),
            f"photos/{split}1.jpg": picture(64, 48),
        }
        tree(tmp_path, files)
    commands = recipe("A YOLO set to train on")
    assert len(commands) == 2
    for command in commands:
        assert run(command.replace(".json", "/") if form == "voc" else command)[::2] == (0, [])
    names = yaml.safe_load((tmp_path / "pets/data.yaml").read_text())["names"]
    for split, expected in {"train": ["dog", "cat"], "val": ["bird", "dog"]}.items():
        lines = np.loadtxt(f"pets/labels/{split}/{split}1.txt")
        assert [names[each] for each in lines[:, 0]] == expected and len(names) == 3
        assert lines[:, 1:].tolist() == [[0.25, 0.25, 0.5, 0.5]] * 2
        assert is_link_to(f"pets/images/{split}/{split}1.jpg", f"photos/{split}1.jpg")


TILES = {
    "P1__100__0___0": [70, 10, 90, 10, 90, 20, 70, 20],
    "P1__100__60___0": [10, 10, 30, 10, 30, 20, 10, 20],
}


@pytest.mark.filterwarnings("ignore:.*has a label file")
def test_the_manuals_submission_is_of_whole_scenes(run, tmp_path):
    rows = [{"image_id": k, "category_id": 2, "poly": v, "score": 0.9} for k, v in TILES.items()]
    files = {f"images/test/{name}.jpg": picture(100, 100) for name in TILES}
    files["tiles.yaml"] = "val: images/val\ntest: images/test\nnames: [plane, ship]"
    tree(tmp_path, files | {"predictions.json": json.dumps(rows)})
    [command] = recipe("A DOTA submission")
    assert "--split test" in run(command.replace("--split test", ""))[2][0]
    assert run(command)[0] == 0
    written = (tmp_path / "submission/Task1_ship.txt").read_text()
    assert written == "P1 0.9 70.0 10.0 90.0 10.0 90.0 20.0 70.0 20.0\n"


@pytest.mark.parametrize(
    ("folder", "flags"),
    [
        ("by_class", ""),
        ("scaled", "--resolution 200 200"),
        ("by_tile", "--resolution 100 100"),
        ("by_tile", "--images tiles"),
    ],
)
def test_results_of_tiles_are_scored_against_their_scenes(run, tmp_path, folder, flags):
    def line(corners, scale):
        return " ".join(str(scale * each) for each in corners)

    files = {"scenes/P1.txt": f"{line(TILES['P1__100__0___0'], 1)} ship 0"}
    files["by_class/Task1_ship.txt"] = "\n".join(f"{k} .9 {line(v, 1)}" for k, v in TILES.items())
    files["scaled/Task1_ship.txt"] = f"P1__2__120___0 .9 {line(TILES['P1__100__60___0'], 2)}"
    files |= {f"by_tile/{name}.txt": f"0 {line(own, 0.01)} .9" for name, own in TILES.items()}
    tree(tmp_path, files | {f"tiles/{name}.jpg": picture(100, 100) for name in TILES})
    command = f"score scenes {folder} --format dota --json"
    assert "--merge-tiles" in run(f"{command} {flags}")[2][0]
    assert not flags or "--resolution" in run(f"{command} --merge-tiles")[2][0]
    assert json.loads(run(f"{command} {flags} --merge-tiles")[1])["mAP"] == pytest.approx(1)


def test_of_several_splits_convert_asks_and_score_names_that_of_the_predictions(run, tmp_path):
    files = {"images/test/quay.png": picture(100, 50), "labels/test/quay.txt": f"0 {DIAMOND}"}
    files |= {"found/quay.txt": f"0 {DIAMOND} .9"}
    tree(tmp_path, files | {"data.yaml": FILES["data.yaml"] + "\ntest: images/test"})
    status, _, [complaint] = run("convert data.yaml out --to dota")
    assert status == 1 and "val, test" in complaint and "--split" in complaint
    assert run("convert data.yaml out --to dota --split test")[0] == 0
    assert os.listdir("out") == ["quay.txt"]
    assert json.loads(run("score data.yaml task1 --json")[1])["mAP"] == pytest.approx(0.5)
    for flag in ("", "--skip-errors"):
        assert "--split test" in run(f"score data.yaml found {flag}")[2][0]
    assert json.loads(run("score data.yaml found --split test --json")[1])["mAP"] == pytest.approx(
        1
    )


@pytest.mark.parametrize("path", ["cvat", "cvat/obj.data", "cvat/obj_train_data"])
def test_darknet_needs_no_flag(run, tmp_path, path):
    files = {"obj.data": "train = data/train.txt\nnames = data/obj.names", "obj.names": "ship"}
    files |= {"train.txt": "data/obj_train_data/a.jpg", "obj_train_data/a.jpg": picture(8, 4)}
    tree(tmp_path / "cvat", files | {"obj_train_data/a.txt": "0 .5 .5 .5 .5"})
    assert run(f"convert {path} out --to dota")[0] == 0
    assert (tmp_path / "out/a.txt").read_text() == "2.0 1.0 6.0 1.0 6.0 3.0 2.0 3.0 ship 0\n"


def test_bare_numbers_are_not_converted_like_labels_with_other_ids(run):
    command = "convert yolo out --to dota --like roboflow/valid/_annotations.coco.json"
    assert "--classes-from" in run(command)[2][0]
    assert run(f"{command} --classes-from 0")[0] == 0 and os.listdir("out") == ["Task1_ship.txt"]


def test_labelme_needs_no_flag(run, tmp_path):
    ring = np.reshape(IN_PIXELS, (4, 2)).tolist()
    shapes = [{"label": "ship", "shape_type": "polygon", "points": ring}]
    content = {"imagePath": "dock.png", "imageWidth": 100, "imageHeight": 50, "shapes": shapes}
    tree(tmp_path, {"labelme/dock.json": json.dumps(content)})
    assert json.loads(run("score labelme task1 --json")[1])["mAP"] == pytest.approx(1)


def test_a_flag_says_what_iscrowd_means_and_writing_no_row_fails(run, tmp_path):
    tree(tmp_path, {"a.json": json.dumps(instances({"iscrowd": 1}))})
    status, printed, [complaint] = run("convert a.json out --to yolo --target boxes")
    assert (status, printed) == (1, "") and "crowd" in complaint and "--crowds no" in complaint
    status, printed, _ = run("convert a.json out --to yolo --target boxes --crowds no")
    assert status == 0 and "Wrote 1 of 1" in printed


@pytest.mark.parametrize(
    "flags",
    [
        "--to yolo --target boxes",
        "--to yolo --target boxes --as-split val",
        "--to dota",
        "--to coco",
    ],
)
def test_writing_no_row_leaves_the_old_files_and_makes_no_new_ones(run, tmp_path, flags):
    def everything():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    blank = {"bbox": ..., "segmentation": []}
    sources = {"good.json": instances({}), "bad.json": instances(blank, blank)}
    tree(tmp_path, {name: json.dumps(content) for name, content in sources.items()})
    assert run(f"convert good.json out {flags}")[0] == 0
    before = everything()
    for destination in ("out --overwrite", "new"):
        status, printed, [complaint] = run(f"convert bad.json {destination} {flags}")
        assert (status, printed) == (1, "")
        assert "no geometry: 2, the first at bad.json annotations[0]" in complaint
        assert everything() == before


def test_dropped_fields_are_printed(run):
    flags = "--format dota --to yolo --target obb --images images/val --as-split val"
    assert "'difficult': 1" in run(f"convert dota out {flags}")[1]


def test_an_image_of_another_size_is_refused_with_both(run, tmp_path):
    tree(tmp_path, {"small/dock.jpg": picture(50, 25)})
    for command in ("score voc yolo", "convert voc out --to yolo --target boxes --as-split val"):
        status, _, [complaint] = run(f"{command} --images small")
        assert status == 1 and "50 by 25" in complaint and "100 by 50" in complaint


@pytest.mark.filterwarnings("default")
def test_skipping_covers_the_writer_and_sums_up_but_not_every_row(run, tmp_path):
    row = {"image_id": 1, "category_id": 0, "bbox": [0, 0, 5, 5], "score": 7}
    tree(tmp_path, {"a.json": json.dumps([row | {"score": 1}, *[row] * 30])})
    [complaint] = run("convert a.json out --to dota")[2]
    assert "a.json results[1]" in complaint and "--skip-errors" in complaint
    status, printed, complaints = run("convert a.json out --to dota --skip-errors")
    assert status == 0 and "Wrote 1 of 31" in printed and len(complaints) == 2
    tree(tmp_path, {"a.json": json.dumps([row]), "bad/Task1_ship.txt": "x\n" * 5000})
    for command in ("convert a.json new --to dota", "score data.yaml bad"):
        status, printed, complaints = run(f"{command} --skip-errors")
        assert (status, printed, len(complaints)) == (1, "", 2) and not os.path.exists("new")


@pytest.mark.filterwarnings("default")
def test_skipping_leaves_an_absent_image_out_of_a_split(run, tmp_path):
    tree(tmp_path, {"voc/gone.xml": VOC})
    command = "convert voc out --to yolo --target boxes --as-split val --images images/val"
    [complaint] = run(command)[2]
    assert "'gone'" in complaint and "--skip-errors" in complaint
    status, printed, complaints = run(f"{command} --skip-errors")
    assert status == 0 and "Wrote 1 of 2" in printed and "'gone'" in complaints[1]
    assert (os.listdir("out/labels/val"), os.listdir("out/images/val")) == (
        ["dock.txt"],
        ["dock.png"],
    )


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("score absent.json task1 --target obb", ["absent.json"]),
        ("score dota task1 --target obb", ["dota", "--format dota", "--format yolo"]),
        ("score names.txt task1 --target obb", ["names.txt", ".json"]),
        ("score data.yaml comment.json --target obb", ["comment.json", "//"]),
        ("score data.yaml broken --target obb", ["Task1_ship.txt", "line 2", "--skip-errors"]),
        ("score data.yaml task1 --target obb --split test", ["data.yaml", "test"]),
        ("score voc task1 --target obb", ["dock.xml", "geomkit convert --to coco --target obb"]),
        ("convert yolo out --format yolo --task obb --to dota", ["by --images, --resolution or"]),
        ("score data.yaml task1 --target obb --iou 2", ["--iou"]),
        ("score data.yaml task1 --target obb --plot absent/chart.png", ["chart.png"]),
        ("score data.yaml task1 --target obb --classes-from 1", ["task1", "--classes-from"]),
        ("score roboflow yolo --target obb", ["_annotations.coco.json"]),
        ("score data.yaml", ["predictions", "--help"]),
        ("score voc yolo --split val", ["--split", "Leave it out"]),
        ("score voc yolo --crowds no", ["--crowds", "voc"]),
        ("score voc yolo --merge-tiles", ["--merge-tiles", "dock"]),
        ("convert voc out --to dota --as-split val", ["--as-split"]),
        ("convert voc out --to yolo --target boxes --as-split a/b", ["--as-split"]),
        ("convert voc out --to yolo --target boxes --min-iou 0.5", ["--min-iou"]),
        ("convert voc out --to yolo --target masks --min-iou 2", ["--min-iou"]),
        ("convert voc out --to dota --target masks", ["--target"]),
        ("convert voc out --to dota --images voc", ["--images"]),
        ("convert voc out --to dota --resolution 0 1", ["--resolution"]),
        ("convert data.yaml out --to dota --task obb --resolution 0 1", ["--resolution"]),
        ("convert voc out.json --to coco", ["--classes", "--as-split", "'ship'"]),
        ("convert voc out --to yolo", ["--target"]),
        ("convert voc out --to dota --min-iou 0.9", ["--min-iou"]),
        ("", ["score", "convert"]),
    ],
)
def test_bad_input_is_one_line(run, command, words):
    status, printed, [complaint] = run(command)
    assert status and not printed and complaint.startswith("geomkit: error: ")
    assert all(word in complaint for word in words), complaint
    assert complaint.isprintable() and not PYTHON.search(complaint), complaint


@pytest.mark.filterwarnings("default")
def test_warnings_stay_out_of_the_results(run):
    status, printed, complaints = run("score data.yaml broken --target obb --skip-errors --json")
    assert status == 0 and json.loads(printed)["mAP"] == 0.5
    assert all(line.startswith("geomkit: warning: ") for line in complaints)
    assert "2 rows" in complaints[0] and "2 such as" in complaints[1] and "line 2" in complaints[1]


@pytest.mark.filterwarnings("default")
def test_advice_names_the_flag_that_mends_shifted_classes(run, tmp_path):
    names = [{"id": number, "name": f"class {number}"} for number in range(4)]
    rows = [{"image_id": 1, "category_id": k % 3, "bbox": [20 * k, 0, 9, 9]} for k in range(60)]
    shifted = [row | {"category_id": row["category_id"] + 1, "score": 0.9} for row in rows]
    truth = {"images": [{"id": 1}], "categories": names, "annotations": rows}
    (tmp_path / "a.json").write_text(json.dumps(truth))
    (tmp_path / "b.json").write_text(json.dumps(shifted))
    command = "score a.json b.json --target boxes --json"
    assert "--classes-from 1" in run(command)[2][0]
    _, printed, complaints = run(f"{command} --classes-from 1")
    assert (json.loads(printed)["mAP"], complaints) == (1, [])


def test_help_has_examples_and_loads_no_more_than_the_import():
    code = (
        "import sys, geomkit; before = set(sys.modules); from geomkit.__main__ import main\n"
        "try: main(sys.argv[1:])\n"
        "finally: print(*set(sys.modules) - before, file=sys.stderr)"
    )
    for command in ("score", "convert"):
        for arguments in (["--help"], [command, "--help"]):
            result = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True)
            assert f"  geomkit {command} instances.json".encode() in result.stdout
            loaded = result.stderr.decode().split()
            others = [name for name in loaded if name.split(".")[0] not in sys.stdlib_module_names]
            assert set(others) <= {"geomkit.__main__", "geomkit._wording"}


SCORE = ["score", "data.yaml", "task1", "--target", "obb"]
# Scoring that says when it has begun, and then waits for a file, or at most a minute.
WAITING = """
import os, sys, time, geomkit as gk
from geomkit.__main__ import main

def evaluate(*sets, evaluate=gk.metrics.evaluate, **options):
    print("begun", flush=True)
    any(os.path.exists("go") or time.sleep(0.02) for _ in range(3000))
    return evaluate(*sets, **options)

gk.metrics.evaluate = evaluate
sys.exit(main())
"""


def start(*arguments, stderr=subprocess.PIPE):
    command = [sys.executable, *arguments, *SCORE]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr)


def test_a_closed_pipe_ends_it_quietly(run):
    with start("-m", "geomkit") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@posix
def test_ctrl_c_ends_it_quietly(run):
    restore = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with start("-c", restore + WAITING) as process:  # a job in the background ignores the signal
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"", 130)


@posix
def test_long_work_shows_a_bar_on_a_terminal(run):
    import fcntl
    import select
    import struct
    import termios

    screen, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    with start("-c", WAITING, stderr=terminal) as process:
        shown = b""
        while b"2/4" not in shown and select.select([screen], [], [], 60)[0]:
            shown += os.read(screen, 1000)
        os.mkdir("go")
        printed = process.communicate()[0]
    os.close(screen)
    os.close(terminal)
    assert b"scoring |" in shown and b"2/4" in shown
    assert process.returncode == 0 and b"missed" in printed and b"scoring |" not in printed


def test_names_print_in_any_encoding(run, monkeypatch):
    with open("data.yaml", "w", encoding="utf-8") as file:
        file.write("val: images/val\nnames: [飛行機, ship]")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    with start("-m", "geomkit") as process:
        assert "飛行機".encode("ascii", "backslashreplace") in process.communicate()[0]
