"""The ONNX example, on networks that Ultralytics has just exported, against Ultralytics itself."""

import os
import runpy
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import shapely
import torch
from ultralytics import YOLO

import geomkit as gk
from tests.support.public_data import ROOT

EXAMPLE = ROOT / "docs/examples/run_onnx.py"
# The padding, 28 pixels above and below, is whole cells of the prototypes. Where it is not,
# Ultralytics' masks shift by part of a cell, which an untrained network's ragged ones magnify.
RESOLUTION_WH, INPUT_WH = (960, 600), (320, 256)
ROWS = 20


@pytest.fixture(scope="module")
def image():
    rng = np.random.default_rng(0)
    pixels = cv2.resize(rng.integers(90, 160, (10, 16, 3), np.uint8), RESOLUTION_WH)
    for _ in range(12):
        ellipse = rng.uniform(0, RESOLUTION_WH), rng.uniform(50, 200, 2), rng.uniform(0, 180)
        cv2.ellipse(pixels, ellipse, rng.uniform(0, 255, 3), cv2.FILLED)
    return pixels


@pytest.fixture(scope="module")
def bare_environment(tmp_path_factory):
    """Under `python -S`, this has only geomkit, its dependencies and onnxruntime."""
    folder = tmp_path_factory.mktemp("packages")
    for name in ("geomkit", "numpy", "cv2", "msgspec", "onnxruntime"):
        (folder / name).symlink_to(Path(import_module(name).__file__).parent)
    for libraries in Path(np.__file__).parents[1].glob("*.libs"):
        (folder / libraries.name).symlink_to(libraries)
    return os.environ | {"PYTHONPATH": str(folder)}


def exported(name, image, **options):
    """Return the ONNX file of an untrained network whose scores follow the image."""
    torch.manual_seed(0)
    model = YOLO(f"{name}.yaml")
    # As built, its signal fades to nothing. One pass sets the batch norms to this image's values.
    for layer in model.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    blob = cv2.dnn.blobFromImage(gk.Letterbox(RESOLUTION_WH, INPUT_WH).apply(image), 1 / 255)
    with torch.no_grad():
        model.model.train()(torch.tensor(blob).flip(1))
        for key, values in model.model.named_parameters():
            if "cv3." in key and key.endswith(".2.bias"):  # of the class scores
                values.fill_(-2)
    model.model.eval()
    return model.export(format="onnx", imgsz=INPUT_WH[::-1], device="cpu", **options)


def exact_nms(corners, class_id):
    """Return the rows that stay, of some that come best first."""
    quads, kept = shapely.polygons(corners), []
    for row, quad in enumerate(quads):
        rivals = [quads[other] for other in kept if class_id[other] == class_id[row]]
        if all((quad & rival).area <= 0.5 * (quad | rival).area for rival in rivals):
            kept.append(row)
    return kept


@pytest.mark.parametrize(("task", "suffix"), [("detect", ""), ("obb", "-obb"), ("segment", "-seg")])
@pytest.mark.parametrize("layout", ["anchors", "end to end"])
def test_the_example_agrees(task, suffix, layout, image, bare_environment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if layout == "anchors":
        path = exported(f"yolo11n{suffix}", image)
    else:
        path = exported(f"yolo26n{suffix}", image, nms=False)
    network = onnxruntime.InferenceSession(path)
    assert (network.get_outputs()[0].shape[1] == 300) == (layout == "end to end")
    detect = runpy.run_path(str(EXAMPLE))["detect"]
    confidence = float(detect(network, image, 0.1).confidence[ROWS - 1 : ROWS + 1].mean())
    ours = detect(network, image, confidence)

    # It suppresses rotated boxes by another measure, so take all of those and suppress them here.
    has_probiou = (task, layout) == ("obb", "anchors")
    options = {"conf": confidence, "iou": 1.0 if has_probiou else 0.7, "retina_masks": True}
    [result] = YOLO(path, task=task).predict(image, imgsz=INPUT_WH[::-1], device="cpu", **options)
    theirs = result.obb if task == "obb" else result.boxes
    if has_probiou:
        theirs = theirs[exact_nms(theirs.xyxyxyxy.numpy(), theirs.cls)]
    assert len(ours) == len(theirs) == ROWS
    assert ours.confidence == pytest.approx(theirs.conf.numpy(), abs=1e-4)
    assert ours["class_name"].tolist() == [result.names[int(label)] for label in theirs.cls]
    if task == "obb":  # its corners run the other way round
        assert ours["xyxyxyxy"][:, [2, 1, 0, 3]] == pytest.approx(theirs.xyxyxyxy.numpy(), abs=0.01)
    else:
        assert ours.xyxy == pytest.approx(theirs.xyxy.numpy(), abs=0.01)
    if task == "segment":
        a, b = ours.mask.to_dense(), result.masks.data.numpy() > 0
        assert ((a & b).sum(axis=(1, 2)) / (a | b).sum(axis=(1, 2))).mean() >= 0.98

    cv2.imwrite("image.png", image)
    command = [sys.executable, "-S", EXAMPLE, path, "image.png", "--confidence", str(confidence)]
    run = subprocess.run(command, env=bare_environment, capture_output=True, text=True)
    assert f"Found {ROWS} objects" in run.stdout, run.stderr
    assert 0 < (cv2.imread("found.png") != image).any(axis=2).mean() < 1


@pytest.mark.parametrize(
    "resolution_wh", [(1920, 1080), (97, 203), (640, 333), (640, 331), (21, 17)]
)
def test_the_letterbox_has_ultralytics_pixels(resolution_wh):
    from ultralytics.data.augment import LetterBox

    pixels = np.random.default_rng(0).integers(0, 256, (*resolution_wh[::-1], 3), np.uint8)
    ours = gk.Letterbox(resolution_wh, INPUT_WH).apply(pixels)
    assert np.array_equal(ours, LetterBox(INPUT_WH[::-1])(image=pixels))
