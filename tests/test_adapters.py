"""The adapters against supervision's, on stubs. `peers/test_adapters.py` has real models."""

import base64
from types import SimpleNamespace as Stub

import cv2
import numpy as np
import pytest
import supervision as sv

import geomkit as gk
from tests.support.model_results import Tensor, ultralytics_masks, ultralytics_result
from tests.support.same_results import assert_same

NAMES = {0: "car", 1: "bus", 2: "bicycle"}


def compare(adapter, *arguments, **options):
    ours, theirs = (getattr(lib.Detections, adapter)(*arguments, **options) for lib in (gk, sv))
    if not len(theirs) and "class_name" in theirs.data:  # its empty names can be floats
        theirs["class_name"] = np.empty(0, str)
    assert_same(ours, theirs)
    return ours


def png(pixels):
    return cv2.imencode(".png", np.array(pixels, np.uint8))[1].tobytes()


@pytest.mark.parametrize("count", [0, 5])
@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("task", ["detect", "obb", "segment"])
def test_ultralytics(task, tracked, count):
    result = ultralytics_result(task, count, (270, 480), (96, 160), tracked=tracked)
    found = compare("from_ultralytics", result)
    assert len(found) == count
    assert not np.shares_memory(found.xyxy, (result.obb or result.boxes).xyxy.values)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(
    ("image", "letterbox"),
    [
        ((1080, 1920), (384, 640)),
        ((540, 960), (384, 640)),
        ((333, 500), (448, 640)),
        ((501, 333), (640, 448)),
        ((427, 640), (448, 640)),
        ((1000, 1500), (160, 160)),
        ((97, 131), (640, 640)),
        ((100, 100), (100, 100)),
    ],
)
def test_ultralytics_masks_leave_the_letterbox(image, letterbox, dtype):
    result = ultralytics_result("segment", 5, image, letterbox)
    masks = result.masks.data.values.astype(dtype)
    masks[0], masks[1] = 0, 1
    result.masks = ultralytics_masks(masks)
    assert compare("from_ultralytics", result).mask[1].all()


def test_an_object_keeps_its_size_and_place():
    result, masks = ultralytics_result("segment", 1, (1080, 1920)), np.zeros((1, 384, 640), "u1")
    masks[0, 112:212, 200:300] = 1
    result.masks = ultralytics_masks(masks)
    found = gk.Detections.from_ultralytics(result)
    assert gk.mask_to_roi(found.mask[0]) == (600, 300, 900, 600)
    assert found.area == 90_000 - 4  # interpolation takes a pixel off each corner


@pytest.mark.parametrize("names", [NAMES, {0: "road"}])
def test_ultralytics_without_boxes(names):
    result = ultralytics_result("segment", 2, (90, 160), (96, 160))
    result.boxes, result.names = None, names
    assert len(compare("from_ultralytics", result)) == 2
    result.masks = None
    assert len(compare("from_ultralytics", result)) == 0
    result.semantic_mask = Stub(data=Tensor(np.array([[0, 1, 255], [1, 1, 0]], np.uint8)))
    assert len(compare("from_ultralytics", result)) == min(len(names), 2)


def prediction(**more):
    box = {"x": 10, "y": 8.5, "width": 6, "height": 4}
    return box | {"confidence": 0.9, "class_id": 1, "class": "bus"} | more


def response(*predictions):
    return {"predictions": list(predictions), "image": {"width": 30, "height": 20}}


def runs(height, width):
    mask = np.zeros((height, width), bool)
    mask[2:9, 3:14] = True
    return {"size": [height, width], "counts": sv.mask_to_rle(mask, compressed=True)}


POINTS = [{"x": x, "y": y} for x, y in [(-3.5, 2.5), (12.7, 3.5), (12.4, 40)]]
SEMANTIC = {
    "segmentation_mask": base64.b64encode(png([[0, 1, 1], [2, 2, 255]])).decode(),
    "class_map": {"0": "background", "1": "road"},
}
SCORES = {"confidence_mask": base64.b64encode(png([[9, 100, 200], [255, 255, 0]])).decode()}


@pytest.mark.parametrize(
    "result",
    [
        response(),
        response(prediction(), prediction(x=20, **{"class": "bicycle"})),
        response(prediction(tracker_id=7)),
        response(prediction(points=POINTS)),
        response(prediction(rle=runs(20, 30)), prediction(points=POINTS)),
        response(prediction(rle_mask=runs(10, 15), points=POINTS)),
        response(prediction(keypoints=POINTS)),
        {"predictions": SEMANTIC},
        {"predictions": SEMANTIC | SCORES},
    ],
)
def test_inference(result):
    dense = compare("from_inference", result)
    compare("from_inference", Stub(dict=lambda **_: result))
    compare("from_inference", Stub(json=lambda: result))
    compact = gk.Detections.from_inference(result, compact_masks=True)
    assert compact == dense and isinstance(compact.mask, gk.CompactMask | None)


OBJECTS = {
    "boxes": Tensor(np.array([[1, 2, 3, 4], [2, 3, 6, 5]], np.float32)),
    "scores": Tensor(np.array([0.9, 0.8], np.float32)),
    "labels": Tensor(np.array([1, 0])),
}
MAP = np.array([[0, 0, 1], [2, 2, 1], [-1, -1, 1]])
STACK = np.array([MAP == 2, MAP == 1], np.uint8)
SEGMENTS = [{"id": 2, "label_id": 0, "score": 0.7}, {"id": 1, "label_id": 2, "score": 0.6}]


@pytest.mark.parametrize("names", [None, NAMES])
@pytest.mark.parametrize(
    "result",
    [
        OBJECTS,
        {key: Tensor(value.values[:0]) for key, value in OBJECTS.items()},
        OBJECTS | {"text_labels": ["a cat", "a dog"]},
        OBJECTS | {"labels": ["a cat", "a dog"]},
        OBJECTS | {"masks": Tensor(STACK[:, None])},
        {"scores": OBJECTS["scores"], "labels": OBJECTS["labels"], "masks": Tensor(STACK)},
        {"segmentation": Tensor(MAP.astype(np.float32)), "segments_info": SEGMENTS},
        {"segmentation": Tensor(STACK), "segments_info": SEGMENTS},
        {"segmentation": Tensor(MAP * 0 - 1), "segments_info": []},
        {
            "png_string": png(MAP.clip(0)[..., None] * [0, 0, 1]),
            "segments_info": [{"id": 1, "category_id": 2}, {"id": 2, "category_id": 0}],
        },
    ],
)
def test_transformers(result, names):
    compare("from_transformers", result, names)


def test_transformers_semantic_map():
    torch = pytest.importorskip("torch", reason="torch is optional, and not installed")
    assert len(compare("from_transformers", torch.tensor(MAP.clip(0)), NAMES)) == 3


def test_transformers_segments_that_found_nothing():
    assert not gk.Detections.from_transformers({"segmentation": None, "segments_info": []}, NAMES)


@pytest.mark.parametrize(
    ("adapter", "arguments", "error", "message"),
    [
        ("ultralytics", [[ultralytics_result("detect", 1)]], TypeError, r"model\(image\)\[0\]"),
        ("inference", [[response()]], TypeError, r"infer\(image\)\[0\]"),
        ("inference", [{"message": "Forbidden"}], TypeError, "without `predictions`"),
        ("inference", [response({"class": "cat"})], ValueError, "lacks 'x'"),
        ("inference", [response(prediction(), prediction(x=np.nan))], ValueError, "`x` row 1"),
        ("inference", [{"predictions": [prediction(points=POINTS)]}], ValueError, "lacks 'image'"),
        (
            "inference",
            [response(prediction(), prediction(rle={"size": [20, 30], "counts": [1, 2]}))],
            ValueError,
            r"predictions\[1\]",
        ),
        ("inference", [{"predictions": {"segmentation_mask": "AAAA"}}], ValueError, "not a PNG"),
        ("transformers", [[OBJECTS]], TypeError, r"\(\.\.\.\)\[0\]"),
        ("transformers", [{"logits": 0}], ValueError, "lacks 'boxes'"),
        ("transformers", [Tensor(STACK)], ValueError, r"one \(H, W\)"),
        ("transformers", [OBJECTS, {"0": "a", "1": "b"}], ValueError, "no name for the class 1"),
        ("transformers", [OBJECTS | {"masks": STACK / 2}], ValueError, "Threshold"),
        ("transformers", [{"segmentation": [[1]], "segments_info": []}], ValueError, "runs"),
    ],
)
def test_bad_results_name_the_cause(adapter, arguments, error, message):
    with pytest.raises(error, match=message):
        getattr(gk.Detections, f"from_{adapter}")(*arguments)
