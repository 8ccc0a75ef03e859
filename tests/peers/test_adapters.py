"""The adapters against supervision's, on what real networks return.

The Ultralytics networks are built from their configurations, with random weights.
"""

from types import SimpleNamespace

import numpy as np
import pytest
import supervision as sv
import torch
import transformers
from matplotlib import cbook
from PIL import Image
from ultralytics import YOLO

import geomkit as gk
from tests.support.same_results import assert_same

DETR = "facebook/detr-resnet-50"


@pytest.fixture(scope="module")
def portrait():
    """A photograph of a person, 512 x 600, that comes with matplotlib."""
    with cbook.get_sample_data("grace_hopper.jpg") as file:
        return Image.open(file).convert("RGB")


def network(suffix, image):
    """A network whose output depends on the image, which that of a fresh one hardly does."""
    torch.manual_seed(0)
    model = YOLO(f"yolo26n{suffix}.yaml")
    for layer in model.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    pixels = torch.tensor(np.array(image.resize((320, 320)))).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        model.model.train()(torch.cat([pixels, pixels.flip(3)]))
    model.model.eval()
    return model


def predict(model, image, **options):
    return model(image, **{"conf": 1e-6, "max_det": 20, "imgsz": 320, "verbose": False} | options)[
        0
    ]


def compare(adapter, *arguments):
    ours, theirs = (getattr(lib.Detections, adapter)(*arguments) for lib in (gk, sv))
    assert len(theirs)
    assert_same(ours, theirs)
    return ours


@pytest.mark.parametrize("suffix", ["", "-seg", "-obb", "-pose"])
def test_ultralytics_objects(suffix, portrait):
    model = network(suffix, portrait)
    result = predict(model, portrait)
    found = compare("from_ultralytics", result)
    compare("from_ultralytics", result.numpy())
    assert ("xyxyxyxy" in found.data, found.mask is not None) == (
        suffix == "-obb",
        suffix == "-seg",
    )
    assert not gk.Detections.from_ultralytics(predict(model, portrait, conf=1.0))

    # A tracker puts its ids before the scores.
    kind = "obb" if suffix == "-obb" else "boxes"
    rows = getattr(result, kind).data
    result.update(**{kind: torch.cat([rows[:, :-2], torch.ones(len(rows), 1), rows[:, -2:]], 1)})
    assert (compare("from_ultralytics", result).tracker_id == 1).all()


@pytest.mark.parametrize("size", [(512, 600), (1920, 1080), (500, 333), (201, 150)])
@pytest.mark.parametrize("options", [{}, {"rect": False}, {"retina_masks": True}])
def test_ultralytics_masks_lie_in_their_boxes(size, options, portrait):
    result = predict(network("-seg", portrait), portrait.resize(size), **options)
    found = compare("from_ultralytics", result)
    assert found.mask.shape[:0:-1] == size and found.area.any()
    reach = 6 * max(size) / 320  # a cell of the prototypes, and interpolation
    assert not (found.mask & ~gk.xyxy_to_mask(gk.pad_boxes(found.xyxy, reach), size)).any()


def test_ultralytics_semantic_map(portrait):
    found = compare("from_ultralytics", predict(network("-sem", portrait), portrait))
    assert len(found) > 1 and found.area.sum() == 512 * 600


@pytest.mark.parametrize("suffix", ["-cls", "-depth"])
def test_ultralytics_results_without_shapes(suffix, portrait):
    result = predict(YOLO(f"yolo26n{suffix}.yaml"), portrait)
    assert_same(gk.Detections.from_ultralytics(result), sv.Detections.from_ultralytics(result))


@pytest.mark.parametrize("suffix", ["", "-seg", "-obb"])
def test_one_network_serves_the_slicers_threads(suffix, portrait):
    def sliced(workers):
        model = network(suffix, portrait)

        def callback(tile):
            return gk.Detections.from_ultralytics(predict(model, tile))

        return gk.InferenceSlicer(callback, 320, 64, thread_workers=workers)(portrait)

    alone = sliced(1)
    assert len(alone) and sliced(3) == alone


def test_detr(portrait):
    processor = transformers.AutoImageProcessor.from_pretrained(DETR)
    model = transformers.AutoModelForObjectDetection.from_pretrained(DETR)
    outputs = model(**processor(images=portrait, return_tensors="pt"))  # these need gradients

    def result(threshold):
        return processor.post_process_object_detection(outputs, threshold, [(600, 512)])[0]

    found = compare("from_transformers", result(0.9), model.config.id2label)
    assert found[int(found.area.argmax())]["class_name"] == ["person"]
    assert len(compare("from_transformers", result(0.0))) == 100
    assert not gk.Detections.from_transformers(result(1.0), model.config.id2label)


@pytest.mark.parametrize("task", ["semantic", "instance", "panoptic"])
def test_transformers_segmentation(task):
    """The real post-processing, on logits that show two rectangles."""
    outputs = SimpleNamespace()
    outputs.logits = torch.tensor([[[9.0, 0, 0, 0], [0, 0, 8, 0]]])
    outputs.pred_masks = torch.full((1, 2, 20, 30), -9.0)
    outputs.pred_masks[0, 0, 2:8, 3:9] = outputs.pred_masks[0, 1, 10:18, 12:28] = 9
    process = getattr(transformers.DetrImageProcessor(), f"post_process_{task}_segmentation")
    [result] = process(outputs, target_sizes=[(40, 60)])
    found = compare("from_transformers", result, {0: "a", 1: "b", 2: "c"})
    assert found["class_name"].tolist() == ["a", "c"]
