"""Decoding a network's output.

Each group decodes one 1080p frame on one thread. "recipe" is the usual post-processing in NumPy
and `cv2.dnn`. "tuned-recipe" improves on it: it suppresses rotated boxes a class at a time, and
resizes only the part of a mask that is in its box.
"""

from functools import partial

import cv2
import numpy as np
import pytest

import geomkit as gk
from benchmarks.groups import Call, against

WIDTH, HEIGHT = 1920, 1080
CANDIDATES_AN_OBJECT = 10


@pytest.fixture(autouse=True)
def one_thread():
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    yield
    cv2.setNumThreads(before)


def letterbox_of(side):
    """Return the scale and the padding above, for a square input."""
    return side / WIDTH, (side - side * HEIGHT // WIDTH) // 2


def network_outputs(task, side, classes, objects, sizes):
    """Faint scores everywhere, and ten anchors on each object, of which any NMS leaves one."""
    rng = np.random.default_rng(0)
    anchors, top = 21 * (side // 32) ** 2, letterbox_of(side)[1]
    extras = {"detect": 0, "obb": 1, "segment": 32}[task]
    output = np.vstack(
        [
            rng.uniform(4, side, (4, anchors)),
            rng.uniform(0, 0.01, (classes, anchors)),
            rng.uniform(-0.7, 2.3, (extras, anchors)),
        ]
    )
    centres = rng.uniform([0, top], [side, side - top], (objects, 2))
    # Objects of one class lie far apart.
    class_id = centres[:, 0].argsort().argsort() % classes
    values = rng.normal(0, 1, (objects, extras))
    truth = np.hstack([centres, rng.uniform(*sizes, (objects, 2)), values])
    rows = truth.repeat(CANDIDATES_AN_OBJECT, axis=0)
    rows[:, :4] += rng.normal(0, 0.01 * sizes[0], (len(rows), 4))
    picked = rng.choice(anchors, len(rows), replace=False)
    output[np.r_[:4, 4 + classes : len(output)][:, None], picked] = rows.T
    output[4 + class_id.repeat(CANDIDATES_AN_OBJECT), picked] = rng.uniform(0.3, 0.95, len(rows))
    outputs = [output[None].astype(np.float32)]
    if task == "segment":
        noise = rng.normal(0, 1, (32, 32, 32)).astype(np.float32)
        smooth = [
            cv2.resize(plane, (side // 4,) * 2, interpolation=cv2.INTER_CUBIC) for plane in noise
        ]
        outputs.append(np.array(smooth)[None])
    return outputs


def candidates(output, classes):
    scores = output[4 : 4 + classes].max(axis=0)
    keep = scores > 0.25
    rows = output[:, keep].T
    return rows, scores[keep], rows[:, 4 : 4 + classes].argmax(axis=1)


def box_recipe(outputs, side, classes):
    rows, scores, class_id = candidates(outputs[0][0], classes)
    xywh = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]])
    kept = cv2.dnn.NMSBoxesBatched(xywh, scores, class_id, 0.25, 0.7)
    scale, top = letterbox_of(side)
    xyxy = np.hstack([xywh[kept, :2], xywh[kept, :2] + xywh[kept, 2:]])
    xyxy = ((xyxy - [0, top, 0, top]) / scale).clip(0, [WIDTH, HEIGHT] * 2)
    return xyxy, scores[kept], class_id[kept], rows[kept, 4 + classes :]


def nms_at_once(boxes, scores, class_id):
    """OpenCV's rotated NMS knows no classes, so move each class to a place of its own."""
    apart = boxes + np.outer(class_id, [2 * WIDTH, 0, 0, 0, 0])
    return cv2.dnn.NMSBoxesRotated(as_rects(apart), scores, 0.25, 0.5)


def nms_by_class(boxes, scores, class_id):
    kept = []
    for label in np.unique(class_id):
        own = np.flatnonzero(class_id == label)
        kept += list(own[cv2.dnn.NMSBoxesRotated(as_rects(boxes[own]), scores[own], 0.25, 0.5)])
    return sorted(kept, key=lambda row: -scores[row])


def as_rects(boxes):
    return [((x, y), (w, h), angle) for x, y, w, h, angle in boxes.tolist()]


def rotated_recipe(outputs, side, classes, nms=nms_at_once):
    rows, scores, class_id = candidates(outputs[0][0], classes)
    scale, top = letterbox_of(side)
    boxes = np.column_stack([(rows[:, :4] - [0, top, 0, 0]) / scale, np.degrees(rows[:, -1])])
    kept = nms(boxes, scores, class_id)
    corners = np.array([cv2.boxPoints(rect) for rect in as_rects(boxes[kept])])
    return corners, scores[kept], class_id[kept]


def boxes_and_logits(outputs, side, classes):
    xyxy, _, _, coefficients = box_recipe(outputs, side, classes)
    top = letterbox_of(side)[1] // 4
    prototypes = outputs[1][0, :, top:-top]
    logits = (coefficients @ prototypes.reshape(32, -1)).reshape(-1, *prototypes.shape[1:])
    return np.ceil(xyxy).astype(int), logits


def mask_recipe(outputs, side, classes):
    boxes, logits = boxes_and_logits(outputs, side, classes)
    masks = np.zeros((len(boxes), HEIGHT, WIDTH), bool)
    for mask, (x1, y1, x2, y2), own in zip(masks, boxes, logits, strict=True):
        mask[y1:y2, x1:x2] = cv2.resize(own, (WIDTH, HEIGHT))[y1:y2, x1:x2] > 0
    return masks


def mask_recipe_in_boxes(outputs, side, classes):
    """Return only the crops, and so spare the time for a stack of full size."""
    step, flags = side / WIDTH / 4, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crops = []
    for (x1, y1, x2, y2), own in zip(*boxes_and_logits(outputs, side, classes), strict=True):
        matrix = np.array([[1, 0, x1 + 0.5], [0, 1, y1 + 0.5]]) * step - [0, 0, 0.5]
        size = (x2 - x1, y2 - y1)
        crops.append(cv2.warpAffine(own, matrix, size, None, flags, cv2.BORDER_REPLICATE) > 0)
    return crops


def ultralytics_step(outputs, side, classes, task, tmp_path):
    """Return the step that follows the network in a predictor of Ultralytics."""
    ultralytics = pytest.importorskip("ultralytics", reason="Ultralytics is not installed")
    import torch

    suffix = {"detect": "", "obb": "-obb", "segment": "-seg"}[task]
    model = ultralytics.YOLO(f"yolo11n{suffix}.yaml")
    model.model.names = {class_id: str(class_id) for class_id in range(classes)}
    frame = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    model.predict(frame, imgsz=32, retina_masks=True, device="cpu", verbose=False, project=tmp_path)
    torch.set_num_threads(1)
    tensors = [torch.tensor(output) for output in outputs]
    boxes, blob = tensors[0][:, :4].clone(), torch.zeros(1, 3, side, side)

    @torch.inference_mode()
    def step():
        tensors[0][:, :4] = boxes  # it may write over them
        given = tensors if task == "segment" else tensors[0]
        return model.predictor.postprocess(given, blob, [frame])[0]

    return step


def contenders(group, tmp_path, task, side, classes, objects, sizes):
    """Return the arguments of a recipe, our call, and that of Ultralytics if it is its turn."""
    scene = network_outputs(task, side, classes, group.size(objects), sizes), side, classes
    box = gk.Letterbox((WIDTH, HEIGHT), (side, side))
    theirs = ultralytics_step(*scene, task, tmp_path) if group.contender == "ultralytics" else None
    return scene, partial(gk.decode_yolo, scene[0], box, task=task), theirs


@against("recipe", "ultralytics")
def test_boxes(group, tmp_path):
    scene, ours, theirs = contenders(group, tmp_path, "detect", 640, 80, 40, (20, 120))
    calls = {
        "geomkit": Call(ours, lambda found: found.xyxy),
        "recipe": Call(partial(box_recipe, *scene), lambda found: found[0], 0.01),
        "ultralytics": Call(theirs, lambda found: found.boxes.xyxy.numpy(), 0.01),
    }
    group.time("Decode boxes, 80 classes, 8,400 anchors, 400 candidates", calls)


@against("recipe", "tuned-recipe", "ultralytics")
def test_rotated_boxes(group, tmp_path):
    scene, ours, theirs = contenders(group, tmp_path, "obb", 1024, 15, 150, (15, 60))
    in_order = partial(np.sort, axis=1)  # each begins at another corner
    calls = {
        "geomkit": Call(ours, lambda found: in_order(found["xyxyxyxy"])),
        "recipe": Call(partial(rotated_recipe, *scene), lambda found: in_order(found[0]), 0.01),
        "tuned-recipe": Call(
            partial(rotated_recipe, *scene, nms_by_class), lambda found: in_order(found[0]), 0.01
        ),
        "ultralytics": Call(theirs, lambda found: in_order(found.obb.xyxyxyxy.numpy()), 0.01),
    }
    group.time("Decode rotated boxes, 15 classes, 21,504 anchors, 1,500 candidates", calls)


@against("recipe", "tuned-recipe", "ultralytics")
def test_masks(group, tmp_path):
    scene, ours, theirs = contenders(group, tmp_path, "segment", 640, 80, 30, (20, 120))

    def areas(masks):
        return [np.count_nonzero(mask) for mask in masks]

    # A logit within rounding of 0 may fall either way. OpenCV 4 warps in steps of 1/32 of a cell.
    calls = {
        "geomkit": Call(ours, lambda found: found.mask.area.tolist()),
        "recipe": Call(partial(mask_recipe, *scene), areas, 2),
        "tuned-recipe": Call(partial(mask_recipe_in_boxes, *scene), areas, 50),
        "ultralytics": Call(theirs, lambda found: areas(found.masks.data.numpy()), 2),
    }
    group.time("Decode 30 masks at 1080p", calls)
