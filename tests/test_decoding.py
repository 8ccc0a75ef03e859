"""`Letterbox` and `decode_yolo`, against Ultralytics' stored results and a naive decoder."""

import copy
import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
import shapely
import supervision as sv
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

import geomkit as gk
from tests.support import scenes
from tests.support.public_data import data_file
from tests.support.tensors import tensor_forms

pytestmark = pytest.mark.filterwarnings("error")

EXTRAS = {"detect": 0, "obb": 1, "segment": 32}
LAYOUTS = ["anchors", "end2end"]
NAMES = ["car", "bus", "van"]
BOX = gk.Letterbox((300, 171), (160, 96))
# Each letterbox, with the left, top, width and height of the image in the input, worked by hand.
PLACES = {
    BOX: (0, 2, 160, 91),
    gk.Letterbox((97, 203), (96, 160)): (10, 0, 76, 160),
    gk.Letterbox((20, 15), (128, 128)): (0, 16, 128, 96),
    gk.Letterbox((64, 96), (64, 96)): (0, 0, 64, 96),
    gk.Letterbox((500, 1), (64, 64)): (0, 31, 64, 1),
    gk.Letterbox((300, 90), (96, 128), stretch=True): (0, 0, 96, 128),
}

every_task = pytest.mark.parametrize("task", EXTRAS)
every_layout = pytest.mark.parametrize("layout", LAYOUTS)


def network(task, layout, box=BOX, seed=0, count=60):
    """Return outputs in which a third of the rows are background, and the rest overlap in pairs."""
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0, box.input_wh, (count // 2, 2))
    objects = np.hstack([centres, rng.uniform(8, 50, (count // 2, 2))]).repeat(2, axis=0)
    boxes = objects + rng.normal(0, 1, objects.shape)
    extras = rng.uniform(-0.7, 0.7, (count // 2, EXTRAS[task])).repeat(2, axis=0)
    scores = rng.uniform(0, 1, (count, 3)) * (rng.uniform(size=(count, 1)) < 0.67)
    if layout == "anchors":
        output = np.hstack([boxes, scores, extras]).T
    else:
        boxes = boxes if task == "obb" else gk.xcycwh_to_xyxy(boxes)
        output = np.column_stack([boxes, scores.max(axis=1), scores.argmax(axis=1), extras])
    prototypes = rng.normal(0, 1, (32, box.input_wh[1] // 4, box.input_wh[0] // 4))
    outputs = [output, prototypes] if task == "segment" else [output]
    return [values[None].astype(np.float32, order="C") for values in outputs]


def naive(outputs, box, task, layout, confidence=0.25, iou_threshold=None, class_agnostic=False):
    """Return a `(score, class, box or corners, mask)` for each row, by loops and at full size."""
    left, top, width, height = PLACES[box]
    scale = np.divide(box.resolution_wh, (width, height))
    table = (outputs[0][0].T if layout == "anchors" else outputs[0][0]).astype(float)
    rows = []
    for row in table:
        score, label = (row[4:7].max(), row[4:7].argmax()) if layout == "anchors" else row[4:6]
        if task == "obb" and box.stretch:
            shape = scenes.corners(row[None, [0, 1, 2, 3, -1]])[0] * scale
        elif task == "obb":
            angled = [*(row[:2] - (left, top)) * scale, *row[2:4] * scale, row[-1]]
            shape = scenes.corners(np.array([angled]))[0]
        else:
            ends = row[:2] + np.outer([-0.5, 0.5], row[2:4]) if layout == "anchors" else row[:4]
            shape = ((ends.reshape(2, 2) - (left, top)) * scale).ravel()
        outline = shapely.Polygon(shape) if task == "obb" else shapely.box(*shape)
        if score > confidence:
            rows.append((score, label, shape, outline, row[-32:]))

    is_done = layout == "end2end" and iou_threshold is None and not class_agnostic
    most = 1 if is_done else iou_threshold or (0.5 if task == "obb" else 0.7)
    kept = []
    for row in sorted(rows, key=lambda row: -row[0]):
        rivals = [other[3] for other in kept if class_agnostic or other[1] == row[1]]
        if all((row[3] & rival).area <= most * (row[3] | rival).area for rival in rivals):
            kept.append(row)

    result = []
    for score, label, shape, _, coefficients in kept:
        mask = None
        if task != "obb":
            shape = shape.clip(0, box.resolution_wh * 2)
        if task == "segment":
            logits = np.tensordot(coefficients, outputs[1][0].astype(float), 1)
            logits = logits[top // 4 : -(-(top + height) // 4), left // 4 : -(-(left + width) // 4)]
            y, x = np.indices(box.resolution_wh[::-1])
            at = (top % 4 + (y + 0.5) / scale[1]) / 4, (left % 4 + (x + 0.5) / scale[0]) / 4
            mask = map_coordinates(logits, np.array(at) - 0.5, order=1, mode="nearest") > 0
            mask &= (shape[0] <= x) & (x < shape[2]) & (shape[1] <= y) & (y < shape[3])
        if mask is None or mask.any():
            result.append((score, label, shape, mask))
    return result


def assert_as_naive(outputs, box, task, layout, **options):
    found = gk.decode_yolo(outputs, box, task=task, **options)
    scores, labels, shapes, masks = zip(*naive(outputs, box, task, layout, **options), strict=True)
    assert found.confidence.tolist() == list(scores) and found.class_id.tolist() == list(labels)
    assert (found["xyxyxyxy"] if task == "obb" else found.xyxy) == pytest.approx(np.array(shapes))
    if task == "obb":
        assert np.array_equal(found.xyxy, gk.xyxyxyxy_to_xyxy(found["xyxyxyxy"]))
    if task == "segment":
        assert isinstance(found.mask, gk.CompactMask)
        assert found.mask == gk.Detections(found.xyxy, np.array(masks)).to_compact_masks().mask


def refused(outputs, task, match, box=BOX, **options):
    with pytest.raises(ValueError, match=f"`outputs`.*{match}"):
        gk.decode_yolo(outputs, box, task=task, **options)


def stored(task, layout, number=0):
    case = np.load(data_file(f"yolo_outputs/{task}_{layout}_{number}.npz"))
    outputs = [case[key] for key in ("output0", "output1") if key in case]
    return outputs, gk.Letterbox(case["resolution_wh"], case["input_wh"]), case


# Results


@every_task
@every_layout
@pytest.mark.parametrize("number", [0, 1])
def test_real_outputs_give_ultralytics_results(task, layout, number):
    outputs, box, case = stored(task, layout, number)
    found = gk.decode_yolo(outputs, box, task=task)
    if (task, layout, number) == ("obb", "anchors", 0):
        # Its ProbIoU spares two weak duplicates, whose exact IoUs are 0.55 and 0.56.
        assert np.array_equal(found.confidence[:10], case["confidence"][:10]) and len(found) == 11
        found = gk.decode_yolo(outputs, box, task=task, iou_threshold=0.6)
    assert np.array_equal(found.confidence, case["confidence"])
    assert np.array_equal(found.class_id, case["class_id"])
    if task == "obb":  # its corners run the other way round
        assert np.abs(found["xyxyxyxy"][:, [2, 1, 0, 3]] - case["corners"]).max() < 0.01
    else:
        assert np.abs(found.xyxy - case["xyxy"]).max() < 0.01
    if task == "segment":
        ours, masks = found.mask.to_dense(), case["mask"]
        assert ((ours & masks).sum(axis=(1, 2)) / (ours | masks).sum(axis=(1, 2))).mean() >= 0.98


@every_task
@every_layout
@pytest.mark.parametrize("box", PLACES, ids=str)
def test_any_letterbox(task, layout, box):
    assert_as_naive(network(task, layout, box), box, task, layout)


@every_task
@every_layout
@pytest.mark.parametrize(
    "options",
    [{"confidence": 0}, {"confidence": 0.8}, {"iou_threshold": 0.1}, {"class_agnostic": True}],
    ids=str,
)
def test_options(task, layout, options):
    outputs = network(task, layout, seed=1)
    assert_as_naive(outputs, BOX, task, layout, **options)
    default = gk.decode_yolo(outputs, BOX, task=task)
    assert gk.decode_yolo(outputs, BOX, task=task, **options) != default


@every_task
@every_layout
def test_a_cap_keeps_the_best_and_there_is_none_unless_asked(task, layout):
    outputs = network(task, layout, count=1000)
    found = gk.decode_yolo(outputs, BOX, task=task)
    assert len(found) > 300
    for cap in (0, 1, np.int32(100), 10**6):
        assert gk.decode_yolo(outputs, BOX, task=task, max_detections=cap) == found[:cap]


@every_layout
def test_a_score_at_the_threshold_is_left_out_and_ties_keep_their_order(layout):
    rows = np.array([[10 * k, 9, 10 * k + 5, 20, score, 0] for k, score in enumerate([0.3, 1, 1])])
    output = rows[:, :5].T if layout == "anchors" else rows
    found = gk.decode_yolo(output, BOX, task="detect", confidence=0.3)
    assert found.confidence.tolist() == [1, 1] and found.xyxy[0, 0] < found.xyxy[1, 0]


def test_rows_with_a_blank_mask_go_before_the_cap():
    rows = [[0, 0, 50, 50, 0.9, 0] + [-1] * 32, [0, 0, 50, 50, 0.8, 1] + [1] * 32]
    outputs = np.array(rows), np.ones((32, 24, 40))
    assert gk.decode_yolo(outputs, BOX, task="segment", max_detections=1).class_id.tolist() == [1]


def test_masks_are_not_built_at_full_size():
    box = gk.Letterbox((1_000_000, 1_000_000), (160, 160))
    outputs = np.array([[80, 80, 80.125, 80.0625, 0.9, 0] + [1] * 32]), np.ones((32, 40, 40))
    assert gk.decode_yolo(outputs, box, task="segment").mask.area.tolist() == [782 * 391]


@every_task
@every_layout
def test_names(task, layout):
    outputs = network(task, layout)
    for classes in (NAMES, np.array(NAMES), {2: "van", 0: "car", 1: "bus"}):
        found = gk.decode_yolo(outputs, BOX, task=task, classes=classes)
        assert found["class_name"].tolist() == [NAMES[label] for label in found.class_id]


@every_task
@every_layout
def test_an_empty_result_has_the_fields_of_any_other(task, layout):
    def fields(found):
        columns = {**vars(found), **found.data}
        return {k: (v.dtype, v.shape[1:]) for k, v in columns.items() if hasattr(v, "dtype")}

    outputs = network(task, layout)
    found = gk.decode_yolo(outputs, BOX, task=task, classes=NAMES)
    no_rows = outputs[0][:, :, :0] if layout == "anchors" else outputs[0][:, :0]
    for output, confidence in [(outputs[0], 1), (outputs[0] * 0, 0), (no_rows, 0)]:
        options = {"task": task, "classes": NAMES, "confidence": confidence}
        empty = gk.decode_yolo([output, *outputs[1:]], BOX, **options)
        assert len(empty) == 0 and fields(empty) == fields(found)


def test_a_negative_size_gives_the_same_rotated_box():
    found = gk.decode_yolo([[50, 50, -20, 10, 0.9, 0, 0.5]], BOX, task="obb")
    assert found == gk.decode_yolo([[50, 50, 20, 10, 0.9, 0, 0.5]], BOX, task="obb")


def test_more_classes_than_anchors():
    output = np.zeros((4 + 1203, 21))
    output[:4], output[4 + 1202, 7] = 16, 0.9
    box = gk.Letterbox((32, 32), (32, 32))
    assert gk.decode_yolo(output, box, task="detect").class_id.tolist() == [1202]


# Forms of input


@every_task
@every_layout
def test_any_container_and_dtype(task, layout):
    outputs = [values.astype(np.float16) for values in network(task, layout)]
    expected = gk.decode_yolo([values.astype(np.float32) for values in outputs], BOX, task=task)
    frozen = [values.astype(np.float32) for values in outputs]
    for values in frozen:
        values.flags.writeable = False
    forms = [outputs, frozen, tuple(outputs), outputs[::-1], dict(enumerate(outputs))]
    forms += [[values[0] for values in outputs], [outputs[0][0], *outputs[1:]]]
    forms += [[values.astype(dtype) for values in outputs] for dtype in ("f8", ">f4")]
    forms += [[np.asfortranarray(values) for values in frozen]]
    if task != "segment":
        forms += [outputs[0], outputs[0][0], outputs[0].tolist(), list(outputs[0][0])]
    with np.errstate(all="raise"):
        for form in forms:
            assert gk.decode_yolo(form, BOX, task=task) == expected


@every_task
@every_layout
def test_tensors(task, layout):
    for tensors in zip(*map(tensor_forms, network(task, layout)), strict=True):
        arrays = [tensor.detach().cpu().float().numpy() for tensor in tensors]
        expected = gk.decode_yolo(arrays, BOX, task=task)
        assert len(expected) and gk.decode_yolo(tensors, BOX, task=task) == expected
        assert task == "segment" or gk.decode_yolo(tensors[0], BOX, task=task) == expected


def test_scores_may_be_off_by_a_runtimes_rounding():
    [output] = network("detect", "anchors")
    output[output == 0], output[0, 4, 0] = -6e-8, 1.004
    assert gk.decode_yolo(output, BOX, task="detect").confidence[0] == np.float32(1.004)


# Refusals


@every_task
@every_layout
def test_a_batch_is_refused(task, layout):
    outputs = network(task, layout)
    refused([values.repeat(2, axis=0) for values in outputs], task, "batch")
    refused([outputs[0]] * 3, task, "batch")


@every_task
@every_layout
@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf, 1e300])
def test_nan_is_refused_unless_its_row_scores_too_low(task, layout, fault):
    outputs = [values.astype(float) for values in network(task, layout)]
    expected = gk.decode_yolo(outputs, BOX, task=task)
    table = outputs[0][0].T if layout == "anchors" else outputs[0][0]
    kept, background = table[:, 4].argmax(), np.flatnonzero(table[:, 4] == 0)[0]
    table[background, :4] = fault
    assert gk.decode_yolo(outputs, BOX, task=task) == expected
    for place in [(kept, 0), (kept, 3), (kept, 4), (kept, 5), (kept, -1), (background, 4)]:
        sound, table[place] = table[place], fault
        refused(outputs, task, rf"NaN or infinity in (row|column) {place[0]}\..*float16")
        table[place] = sound
    refused([np.full_like(values, fault) for values in outputs], task, "NaN or infinity")


@every_layout
def test_prototypes_must_be_there_and_fit(layout):
    output, prototypes = network("segment", layout)
    refused(output, "segment", "second output")
    refused([output], "segment", "second output")
    refused([output, prototypes * np.nan], "segment", "NaN or infinity in its prototypes")
    for other in (prototypes[:, :16], prototypes.swapaxes(2, 3), prototypes.transpose(0, 2, 3, 1)):
        refused([output, other], "segment", "prototypes of shape.*input_wh")
    refused([output, prototypes], "segment", "input_wh", gk.Letterbox((300, 171), (320, 192)))
    refused([output, prototypes], "detect", 'task="segment"')


@every_layout
@pytest.mark.parametrize(("task", "named"), [(a, b) for a in EXTRAS for b in EXTRAS if a != b])
@pytest.mark.parametrize("number", [0, 1])
def test_another_task_is_refused(layout, task, named, number):
    outputs, box, _ = stored(task, layout, number)
    prototypes = stored("segment", layout, number)[0][1:] if named == "segment" else []
    refused([outputs[0], *prototypes], named, "task", box)


def test_another_task_is_refused_if_nearly_all_rows_are_padding():
    rows = np.zeros((300, 7))
    rows[0] = [50, 50, 20, 10, 0.9, 0, 0.5]
    refused(rows, "detect", "does not fit task='detect'")


def test_classes_settle_whether_small_angles_are_scores():
    [output] = network("obb", "anchors")
    output[0, -1] = 0.001
    refused(output, "obb", "looks like scores")
    assert len(gk.decode_yolo(output, BOX, task="obb", classes=NAMES))


@every_task
def test_classes_must_fit(task):
    for classes in (NAMES[:2], [*NAMES, "tram"]):
        refused(network(task, "anchors"), task, "3 classes.*`classes` names", classes=classes)
    refused(network(task, "end2end"), task, "class id 2.*`classes` names 2", classes=NAMES[:2])


@pytest.mark.parametrize("class_id", [-1, 1e30])
def test_class_ids_out_of_range(class_id):
    refused([[0, 0, 50, 50, 0.9, class_id]], "detect", "class id.*out of range")


@every_task
@pytest.mark.parametrize("classes", [1, 2, 80])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_yolov5_is_refused(task, classes, dtype):
    rng = np.random.default_rng(0)
    boxes = np.hstack([rng.uniform(0, 160, (945, 2)), rng.uniform(8, 50, (945, 2))])
    # With one class, its score is all but 1.
    scores = rng.uniform(0.9999 if classes == 1 else 0, 1, (945, classes))
    coefficients = rng.normal(0, 1, (945, 32 * (task == "segment")))
    output = np.hstack([boxes, rng.uniform(0, 1, (945, 1)), scores, coefficients]).astype(dtype)
    refused([output, *network(task, "anchors")[1:]], task, "YOLOv5")


@every_task
@every_layout
@pytest.mark.parametrize("confidence", [0.25, 0])
def test_coordinates_from_0_to_1_are_refused(task, layout, confidence):
    outputs, box, _ = stored(task, layout)
    (outputs[0][0] if layout == "anchors" else outputs[0][0].T)[:4] /= 160
    refused(outputs, task, "from 0 to 1, as TFLite", box, confidence=confidence)


@pytest.mark.parametrize("classes", [1, 2, 80])
def test_rt_detr_is_refused(classes):
    refused(np.random.default_rng(0).uniform(size=(1, 300, 4 + classes)), "detect", "RT-DETR")


@every_layout
@pytest.mark.parametrize("task", ["detect", "obb"])
def test_pose_is_refused(layout, task):
    [output] = network("detect", layout, count=100)
    points = np.random.default_rng(0).uniform(0, [160, 96, 1] * 17, (100, 51))
    refused(
        np.vstack([output[0], points.T]) if layout == "anchors" else np.hstack([output[0], points]),
        task,
        "Pose",
    )


def test_other_outputs_are_refused():
    [output] = network("detect", "anchors")
    refused(output[0].T, "detect", r"\(4 \+ classes, anchors\)")
    refused(output[0] - np.c_[[0, 0, 0, 0, 9, 9, 9]], "detect", "-9 to .* where scores")  # logits
    refused(np.ones((1, 1000)), "detect", "does not fit")  # a classifier
    refused([np.ones((1, 144, side, side)) for side in (8, 4, 2)], "detect", "head")
    refused([], "detect", "head")


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "outputs": [None, "model.onnx", {}],
        "letterbox": [None, (300, 171)],
        "task": ["pose", None],
        "confidence": [-0.1, 25, np.nan, None],
        "iou_threshold": [-0.1, 70, np.nan, "0.5"],
        "class_agnostic": ["false"],
        "max_detections": [-1, 2.5, np.nan, "all"],
        "classes": [3, "car", [0, 1, 2], {1: "a", 2: "b", 3: "c"}],
    }.items(),
)
@every_layout
@pytest.mark.parametrize("confidence", [0.25, 1])
def test_bad_arguments_are_named(name, values, layout, confidence):
    valid = {"outputs": network("detect", layout), "letterbox": BOX, "task": "detect"}
    for value in values:
        with pytest.raises((ValueError, TypeError), match=f"`{name}`"):
            gk.decode_yolo(**{**valid, "confidence": confidence, name: value})


# Letterbox


@pytest.mark.parametrize("box", PLACES, ids=str)
@pytest.mark.parametrize("channels", [(), (1,), (3,), (4,)])
def test_apply(box, channels):
    left, top, width, height = PLACES[box]
    image = np.random.default_rng(0).integers(0, 256, box.resolution_wh[::-1], np.uint8)
    steps = np.divide(image.shape, (height, width))[:, None, None]
    at = (np.indices((height, width)) + 0.5) * steps - 0.5
    expected = np.full(box.input_wh[::-1], 114.0)
    inside = expected[top : top + height, left : left + width]
    inside[:] = map_coordinates(image.astype(float), at, order=1, mode="nearest")
    result = box.apply(np.broadcast_to(image.T, (*channels, *box.resolution_wh)).T)
    assert result.dtype == np.uint8 and result.shape == (*expected.shape, *channels)
    assert np.abs(result.T - expected.T).max() <= 1


@pytest.mark.parametrize(
    "shape", [(300, 171, 3), (3, 171, 300), (171, 300, 3, 1), (171, 300, 0), ()]
)
def test_apply_refuses_another_size(shape):
    with pytest.raises(ValueError, match="`image` has shape"):
        BOX.apply(np.zeros(shape, np.uint8))


@pytest.mark.parametrize("image", [np.zeros((171, 300), np.float32), None])
def test_apply_refuses_what_114_is_not_grey_in(image):
    with pytest.raises(TypeError, match="`image`"):
        BOX.apply(image)


@given(*[st.tuples(st.integers(1, 300), st.integers(1, 300))] * 2, st.booleans())
def test_undo_takes_what_apply_drew_to_the_whole_image(resolution_wh, input_wh, stretch):
    box = gk.Letterbox(resolution_wh, input_wh, stretch=stretch)
    drawn = box.apply(np.zeros(resolution_wh[::-1], np.uint8)) == 0
    y, x = drawn.nonzero()
    corners = gk.xyxy_to_polygons([[x.min(), y.min(), x.max() + 1, y.max() + 1]])
    undone = box.undo(gk.Detections.from_oriented_boxes(corners, mask=drawn[None]))
    assert undone.xyxy[0] == pytest.approx([0, 0, *resolution_wh], abs=1e-9)
    assert undone.mask.shape == (1, *resolution_wh[::-1]) and undone.mask.all()


WIDE = gk.Letterbox((40, 20), (20, 20))  # halved, below 5 rows of padding


@pytest.mark.parametrize("library", [gk, sv])
def test_undo_clips_boxes_and_keeps_the_rest(library):
    xyxy, points = np.array([[2, 3, 25, 10], [0, 0, 4, 4]]), np.array([[[3, 6]], [[0, 0]]])
    found = library.Detections(xyxy, class_id=np.array([4, 7]), data={"keypoints_xy": points})
    before = copy.deepcopy(found)
    undone = WIDE.undo(found)
    assert undone.xyxy.tolist() == [[4, 0, 40, 10], [0, 0, 8, 0]]
    assert undone["keypoints_xy"].tolist() == [[[6, 2]], [[0, 0]]]
    assert undone.class_id.tolist() == [4, 7] and found == before
    assert len(WIDE.undo(library.Detections.empty())) == 0


@pytest.mark.parametrize("make", [gk.Detections.from_oriented_boxes, gk.Detections.from_polygons])
def test_undo_clips_no_corners_or_polygons(make):
    diamond = np.array([[[5, 0], [7, 2], [5, 4], [3, 2]]], float)
    undone = WIDE.undo(make(diamond))
    [shape] = undone.data.values()
    assert np.reshape(shape, (4, 2)).tolist() == [[10, -10], [14, -6], [10, -2], [6, -6]]
    assert undone.xyxy.tolist() == [[6, -10, 14, -2]] and undone.area.tolist() == [32]


@pytest.mark.parametrize("is_compact", [False, True])
def test_undo_masks(is_compact):
    masks = np.random.default_rng(0).uniform(size=(2, 20, 20)) < 0.5
    found = gk.Detections(np.array([[0, 0, 20, 20], [1, 6, 9, 9]]), masks)
    undone = WIDE.undo(found.to_compact_masks() if is_compact else found)
    assert isinstance(undone.mask, gk.CompactMask) == is_compact
    assert np.array_equal(undone.mask, masks[:, 5:15].repeat(2, axis=1).repeat(2, axis=2))
    assert undone.xyxy.tolist() == [[0, 0, 40, 20], [2, 2, 18, 8]]


def test_undo_keeps_a_subclass():
    class Mine(gk.Detections):
        pass

    assert type(WIDE.undo(Mine(np.ones((1, 4))))) is Mine


def test_undo_refuses_masks_of_another_size_and_plain_arrays():
    with pytest.raises(ValueError, match=r"`detections\.mask`.*input's size"):
        WIDE.undo(gk.Detections(np.ones((1, 4)), np.ones((1, 5, 5), bool)))
    with pytest.raises(TypeError, match="`detections`"):
        WIDE.undo(np.ones((1, 4)))


@pytest.mark.parametrize("name", ["resolution_wh", "input_wh"])
@pytest.mark.parametrize("size", [640, (0, 9), (9, -1), (9.5, 9), (9, 9, 3), (np.nan, 9), (9, 1e7)])
def test_bad_sizes_are_named(name, size):
    with pytest.raises(ValueError, match=f"`{name}`"):
        gk.Letterbox(**{"resolution_wh": (9, 9), "input_wh": (9, 9), name: size})


def test_a_letterbox_is_a_value():
    assert repr(gk.Letterbox(np.array([40.0, 20.0]), [20, 20], stretch=0)) == repr(WIDE)
    assert gk.Letterbox((40, 20), (20, 20), stretch=True) != WIDE
    with pytest.raises(FrozenInstanceError):
        WIDE.stretch = True
    for box in PLACES:
        assert pickle.loads(pickle.dumps(box)) == copy.deepcopy(box) == box


def test_the_pickled_state_is_public_and_checked():
    state = {"version": 1, "resolution_wh": (40, 20), "input_wh": (20, 20), "stretch": False}
    assert WIDE.__getstate__() == state
    for change, message in [({"input_wh": (0, 20)}, "damaged"), ({"version": 2}, "later geomkit")]:
        with pytest.raises(ValueError, match=message):
            object.__new__(gk.Letterbox).__setstate__(state | change)
