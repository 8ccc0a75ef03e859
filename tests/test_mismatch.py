"""Two sets that missed each other are refused, or get a hint; a poor model gets neither."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pytest

import geomkit as gk
from geomkit.labels import Labels, read_coco, read_yolo
from geomkit.metrics import MeanAveragePrecision, evaluate
from tests.support.public_data import data_file

pytestmark = pytest.mark.filterwarnings("error")


def simulated(seed=0, images=30, objects=6, classes=5, confused=0.2, jitter=0.04):
    """Return predictions and targets. Classes are skewed, and a third of the rows are noise."""
    rng, sets = np.random.default_rng(seed), ([], [])
    weights = 1 / np.arange(1, classes + 1)
    for _ in range(images):
        count = objects + objects // 2
        size = rng.uniform(20, 90, (count, 2))
        low = rng.uniform(0, [550, 390], (count, 2))
        xyxy, class_id = (
            np.hstack([low, low + size]),
            rng.choice(classes, count, p=weights / sum(weights)),
        )
        guess = np.where(rng.random(count) < confused, rng.integers(0, classes, count), class_id)
        scores = rng.random(count) / 2 + (np.arange(count) < objects) / 3
        moved = xyxy + np.tile(size, 2) * rng.normal(0, jitter, (count, 4))
        sets[0].append(gk.Detections(moved, confidence=scores, class_id=guess))
        sets[1].append(gk.Detections(xyxy[:objects], class_id=class_id[:objects]))
    return sets


def renumbered(images, ids):
    return [replace(image, class_id=np.take(ids, image.class_id)) for image in images]


def messages(predictions, targets):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        evaluate(predictions, targets, metric_target="boxes")
    assert all(warning.filename == __file__ for warning in caught)
    return " ".join(str(warning.message) for warning in caught)


def refusal(predictions, targets, **options):
    with pytest.raises(ValueError) as caught:
        evaluate(predictions, targets, **options)
    return str(caught.value)


def as_results(images, **options):
    """Return predictions as `read_coco` reads them from a list of results, which has no names."""
    rows = [
        {"image_id": key, "category_id": int(label), "bbox": box, "score": float(score)}
        for key, image in enumerate(images)
        for box, label, score in zip(
            gk.xyxy_to_xywh(image.xyxy).tolist(), image.class_id, image.confidence, strict=True
        )
    ]
    return read_coco(rows, **options)


@pytest.mark.parametrize("shift", [1, -1, 100])
@pytest.mark.parametrize(("images", "classes"), [(1, 1), (3, 2), (30, 5), (30, 80)])
def test_shifted_classes_warn(shift, images, classes):
    predictions, targets = simulated(images=images, classes=classes)
    predictions = renumbered(predictions, np.arange(classes) + shift)
    said = messages(predictions, targets)
    assert f"shifted by {shift:+}" in said and "read_coco(" in said
    with pytest.warns(UserWarning, match="shifted"):
        MeanAveragePrecision().update(predictions, targets).report()


@pytest.mark.parametrize(
    ("ids", "confused", "example"),
    [
        ([3, 0, 4, 1, 2], 0.3, "0 is predicted as 3"),
        ([1, 3, 4, 7, 9], 0.3, "0 is predicted as 1"),  # with gaps, as COCO's
        ([0, 1, 3, 2, 4], 0, "2 is predicted as 3"),
        ([1, 0, 2, 3, 4], 0.3, "0 is predicted as 1"),  # a swap, by a model that errs too
        ([0, 9, 2, 3, 4], 0.05, "1 is predicted as 9"),
    ],
)
def test_renamed_classes_warn(ids, confused, example):
    predictions, targets = simulated(confused=confused)
    said = messages(renumbered(predictions, ids), targets)
    assert "renaming" in said and example in said and "classes=" in said


@pytest.mark.parametrize(
    ("ids", "words"),
    [
        ([1, 2, 3, 4, 5], "shifted by +1"),
        ([3, 0, 4, 1, 2], "renaming"),
        ([0, 2, 1, 3, 4], "renaming"),
    ],
)
def test_ids_that_a_reader_took_on_trust_are_refused_until_they_are_named(ids, words):
    predictions, targets = simulated(images=100)
    targets, names = (
        Labels(dict(enumerate(targets)), list("abcde")),
        dict(zip(ids, "abcde", strict=True)),
    )
    said = refusal(as_results(renumbered(predictions, ids)), targets)
    assert words in said and "classes=" in said
    named = as_results(renumbered(predictions, ids), like=targets, classes=names)
    assert evaluate(named, targets) == evaluate(as_results(predictions, like=targets), targets)


def test_named_ids_are_scored_as_they_are_named():
    predictions, targets = simulated()
    targets = Labels(dict(enumerate(targets)), list("abcde"))
    found = as_results(
        renumbered(predictions, [3, 0, 4, 1, 2]), like=targets, classes=list("abcde")
    )
    assert "renaming" in messages(found, targets)


def test_the_only_class_under_another_id_is_refused():
    predictions, targets = simulated(classes=1)
    found, targets = as_results(renumbered(predictions, [1])), dict(enumerate(targets))
    assert "shifted by +1" in refusal(found, Labels(targets, ["car"]))
    # Among two classes, a model may well take every car for a van.
    assert "shifted by +1" in messages(found, Labels(targets, ["car", "van"]))


def test_one_object_is_enough_where_the_ids_may_count_from_0_or_1():
    car = gk.Detections.from_arrays([[0, 0, 9, 9]], confidence=[1], class_id=[0])
    targets, found = Labels({0: car}, ["car", "van", "bus"]), renumbered([car], [1])
    assert "shifted by +1" in refusal(as_results(found, like=targets), targets)
    for first, expected in ((0, 0), (1, 1)):
        classes = dict(enumerate(targets.classes.values(), first))
        assert evaluate(as_results(found, like=targets, classes=classes), targets).mAP == expected


def test_what_a_model_could_get_by_guessing_is_not_refused():
    """Of two classes, one guesser in 2**objects takes each object for the other."""

    def swapped(objects):
        xyxy, ids = np.arange(objects)[:, None] * 20 + [0, 0, 9, 9], np.arange(objects) % 2
        found = as_results([gk.Detections(xyxy, None, np.ones(objects), 1 - ids)])
        return found, {0: gk.Detections(xyxy, class_id=ids)}

    assert "renaming" in messages(*swapped(18))
    assert "renaming" in refusal(*swapped(26))


@pytest.mark.parametrize("resolution_wh", [None, (640, 480)])
@pytest.mark.parametrize("task", ["detect", "obb"])
def test_a_score_in_the_second_column_is_refused(tmp_path, task, resolution_wh):
    for name, images in zip(("found", "truth"), simulated(), strict=True):
        (tmp_path / name).mkdir()
        for key, image in enumerate(images):
            xyxy = (image.xyxy / [640, 480, 640, 480]).clip(0, 1)
            shapes = np.hstack([(xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]])
            shapes = shapes if task == "detect" else gk.xyxy_to_polygons(xyxy).reshape(-1, 8)
            scores = [] if image.confidence is None else [image.confidence]
            rows = np.column_stack([image.class_id, *scores, shapes])
            np.savetxt(tmp_path / name / f"{key}.txt", rows, "%g")
    targets = read_yolo(tmp_path / "truth", task=task, resolution_wh=resolution_wh)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the reader may have its doubts too
        predictions = read_yolo(tmp_path / "found", task=task, like=targets)
    assert "score right after the class" in refusal(predictions, targets)


@pytest.mark.parametrize("classes", [1, 2, 5, 80])
@pytest.mark.parametrize("images", [2, 30])
@pytest.mark.parametrize(("confused", "jitter"), [(0.2, 0.04), (1, 0.04), (0.2, 0.5), (1, 3)])
def test_a_poor_model_does_not_warn(classes, images, confused, jitter):
    for seed in range(4):
        predictions, targets = simulated(seed, images, 6, classes, confused, jitter)
        assert not messages(predictions, targets)


@pytest.mark.parametrize("ids", [[0] * 5, [1] * 5, [4] * 5, [0, 0, 2, 2, 4], [1, 1, 2, 3, 4]])
def test_a_model_that_lumps_classes_together_does_not_warn(ids):
    predictions, targets = simulated(confused=0)
    assert not messages(as_results(renumbered(predictions, ids)), dict(enumerate(targets)))


def test_a_model_that_finds_nothing_does_not_warn():
    predictions, targets = simulated()
    assert not messages(simulated(seed=1)[0], targets)
    assert not messages([replace(image, xyxy=image.xyxy + 1000) for image in predictions], targets)
    assert not messages([image[:0] for image in predictions], targets)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda xyxy: xyxy / [640, 480, 640, 480], "predictions look normalised"),
        (gk.xyxy_to_xywh, "xywh_to_xyxy"),
        (
            lambda b: np.hstack([b[:, :2] + b[:, 2:], 2 * (b[:, 2:] - b[:, :2])]) / 2,
            "xcycwh_to_xyxy",
        ),
        (lambda xyxy: xyxy[:, [1, 0, 3, 2]], "x and y swapped"),
        (lambda xyxy: xyxy / 2 + [0, 40, 0, 40], "rescaled"),
    ],
)
def test_other_coordinates_are_refused(change, words):
    predictions, targets = simulated()
    changed = [replace(image, xyxy=change(image.xyxy)) for image in predictions]
    assert words in refusal(changed, targets)


def test_a_model_that_ignores_its_input_is_never_refused():
    """Every object is near the centre, so one box would find them all if it were larger."""
    noise = np.random.default_rng(0).normal(0, 3, (2, 200, 1, 4))
    sets = (
        [gk.Detections(box + off, None, np.ones(1), np.zeros(1, int)) for off in own]
        for box, own in zip(([90, 90, 130, 130], [50, 50, 200, 200]), noise, strict=True)
    )
    assert "hardly overlap" in messages(*sets)


def test_one_normalised_box_in_a_mapping_is_refused():
    small, large = (
        {"a": gk.Detections.from_arrays([box], confidence=[0.5], class_id=[0])}
        for box in ([0.1, 0.1, 0.3, 0.3], [10, 10, 30, 30])
    )
    assert "predictions look normalised" in refusal(small, large)
    assert "targets look normalised" in refusal(large, small)
    assert not messages(small, small)


def test_other_images_are_noticed():
    predictions, targets = simulated()
    assert "next image" in refusal(predictions[1:], targets[:-1])
    assert "previous image" in refusal(predictions[:-1], targets[1:])
    nothing = [gk.Detections.empty()] * len(targets)
    assert "same keys" in messages(predictions + nothing, nothing + targets)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_extreme_coordinates_are_tried_in_silence(scale):
    sets = simulated(seed=1)[0], simulated()[1]
    scaled = ([replace(image, xyxy=image.xyxy * scale) for image in side] for side in sets)
    with np.errstate(all="raise"):
        assert evaluate(*scaled, metric_target="boxes", protocol="voc12").mAP < 0.1


def test_a_name_that_is_spelled_otherwise_is_refused():
    predictions, targets = (dict(enumerate(side)) for side in simulated(images=1, classes=1))
    predictions = Labels({0: renumbered([predictions[0][:1]], [1])[0]}, {1: "Storage tank"})
    said = refusal(predictions, Labels(targets, ["storage-tank"]))
    assert "'Storage tank' the id 1, but `targets` gives it 0" in said


@pytest.fixture(scope="module")
def coco_sample():
    targets = read_coco(data_file("coco_val2014_100/instances.json"))
    return json.loads(data_file("coco_val2014_100/bbox_results.json").read_text()), targets


def test_the_advice_for_a_shift_works(coco_sample):
    results, targets = coco_sample
    expected = evaluate(read_coco(results, like=targets), targets, metric_target="boxes")
    shifted = [row | {"category_id": row["category_id"] + 1} for row in results]
    advice = "classes={k + 1: name for k, name in targets.classes.items()}"
    assert advice in refusal(read_coco(shifted), targets)
    classes = {k + 1: name for k, name in targets.classes.items()}
    predictions = read_coco(shifted, like=targets, classes=classes)
    assert evaluate(predictions, targets, metric_target="boxes") == expected


@pytest.mark.parametrize(
    "to_input",
    [
        lambda xyxy, size: xyxy * 640 / size,
        lambda xyxy, size: xyxy * 1024 / size.max(),
        lambda xyxy, size: (xyxy - size / 2) * 640 / size.max() + 320,
    ],
)
def test_predictions_in_the_models_frame_are_refused(coco_sample, to_input):
    results, targets = coco_sample
    sizes = targets.resolution_wh
    predictions = {
        key: replace(image, xyxy=to_input(image.xyxy, np.tile(sizes[key], 2)))
        for key, image in read_coco(results, like=targets).items()
    }
    assert "model's input" in refusal(predictions, targets)


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (lambda x, y, w, h: [x, y, x + w, y + h], "had (x1, y1, x2, y2) in their file"),
        (lambda x, y, w, h: [x + w / 2, y + h / 2, w, h], "had centres in their file"),
        (lambda x, y, w, h: [x - w / 2, y - h / 2, w, h], "had top left corners in their file"),
    ],
)
def test_boxes_in_another_form_than_their_file_says_are_refused(coco_sample, written, words):
    results, targets = coco_sample
    predictions = read_coco(
        [row | {"bbox": written(*row["bbox"])} for row in results], like=targets
    )
    assert words in refusal(predictions, targets)


def test_image_ids_that_are_the_stems_of_other_images_are_refused():
    predictions, targets = simulated()
    stems = np.random.default_rng(0).permutation(len(targets)).tolist()
    names = {key: f"{stem:06}.jpg" for key, stem in enumerate(stems)}
    targets = Labels(dict(enumerate(targets)), file_names=names)
    said = refusal(dict(zip(stems, predictions, strict=True)), targets)
    assert f"their image {stems[0]} looks like 0 of the targets" in said
    assert not messages(dict(enumerate(simulated(seed=1)[0])), targets)
