"""Seeded label sets with a simulated detector's results, of the size and form of real ones.

Each `write_*(folder, images)` fills a folder; the `written` fixture keeps it between runs.
"""

import json
from dataclasses import dataclass

import numpy as np
from pycocotools import mask as coco_mask

from tests.support import scenes

COCO_IMAGES, DOTA_IMAGES = 5000, 458
WIDTH, HEIGHT = 640, 480
CLASSES, PREDICTIONS_AN_IMAGE = 80, 100
DOTA_CLASSES = [f"class-{number:02}" for number in range(15)]


@dataclass
class Objects:
    """The labels of one image, or its predictions."""

    rings: np.ndarray  # (N, vertices, 2)
    class_id: np.ndarray
    scores: np.ndarray | None = None

    @property
    def xywh(self):
        return np.hstack([self.rings.min(axis=1), np.ptp(self.rings, axis=1)])


def _skewed_classes(rng, classes, count):
    """Zipf's law: the commonest class has a fifth of the objects or more."""
    weights = 1 / np.arange(1, classes + 1)
    return rng.choice(classes, count, p=weights / weights.sum())


def _blobs(rng, count, vertices=32):
    """About 40% are small and 25% large, by COCO's limits."""
    radii = np.exp(rng.normal(3.2, 0.95, (count, 1, 1)) + rng.normal(0, 0.3, (count, 1, 2)))
    angles = np.linspace(0, 2 * np.pi, vertices, endpoint=False)
    lobes = 1 + 0.2 * np.sin(rng.integers(2, 5, (count, 1)) * angles + rng.random((count, 1)) * 6)
    outline = lobes[..., None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return rng.uniform(0, [WIDTH, HEIGHT], (count, 1, 2)) + radii.clip(3, 300) * outline


def _detect(rng, truth, background, classes):
    """Return four guesses at most objects, each looser than the last, and then the background."""
    source = np.flatnonzero(rng.random(len(truth.rings)) < 0.9)
    count = len(background)
    looseness = np.repeat([0.04, 0.1, 0.2, 0.3], len(source))[:count]
    source = np.tile(source, 4)[:count]
    rings = truth.rings[source]
    centres, extents = rings.mean(axis=1, keepdims=True), np.ptp(rings, axis=1, keepdims=True)
    shift, stretch = rng.normal(0, looseness[:, None, None], (2, len(source), 1, 2))
    guesses = centres + extents * shift + (rings - centres) * np.exp(stretch)

    # Most mistakes are of a class that is in the image.
    class_id = rng.choice(truth.class_id, count)
    class_id[: len(source)] = truth.class_id[source]
    is_confused = rng.random(count) < 0.25
    class_id[is_confused] = _skewed_classes(rng, classes, is_confused.sum())
    scores = rng.beta(1, 12, count)
    scores[: len(source)] = rng.beta(2, 25 * looseness)
    return Objects(np.concatenate([guesses, background[len(source) :]]), class_id, scores)


def photographs(images):
    """Yield the labels and the predictions of each image. As in COCO, it has about 7 objects."""
    rng = np.random.default_rng(0)
    for _ in range(images):
        count = rng.geometric(1 / 7.3)
        class_id = rng.choice(_skewed_classes(rng, CLASSES, 4), count)
        truth = Objects(_blobs(rng, count), class_id)
        found = _detect(rng, truth, _blobs(rng, PREDICTIONS_AN_IMAGE), CLASSES)
        for objects in (truth, found):
            objects.rings = objects.rings.clip(0, [WIDTH, HEIGHT])
        yield truth, found


def _in_full(values):
    """A float32 has 17 digits or so once Python has printed it."""
    return values.astype(np.float32).tolist()


def _encode(rings):
    rles = coco_mask.frPyObjects(rings.reshape(len(rings), -1).tolist(), HEIGHT, WIDTH)
    return [{"size": rle["size"], "counts": rle["counts"].decode()} for rle in rles]


def _run_lengths(rle):
    pixels = coco_mask.decode(rle).ravel(order="F")
    return np.diff(np.flatnonzero(np.diff(pixels, prepend=0, append=2)), prepend=0).tolist()


def _annotations(rng, truth):
    """Outlines have two decimals. One object in a hundred is a crowd, given as run lengths."""
    rles = _encode(truth.rings)
    columns = truth.rings.round(2), truth.xywh.round(2), truth.class_id, coco_mask.area(rles)
    for rle, ring, box, class_id, area in zip(rles, *columns, strict=True):
        is_crowd = rng.random() < 0.01
        yield {
            "segmentation": (
                rle | {"counts": _run_lengths(rle)} if is_crowd else [ring.ravel().tolist()]
            ),
            "area": float(area),
            "iscrowd": int(is_crowd),
            "bbox": box.tolist(),
            "category_id": int(class_id) + 1,
        }


def write_coco(folder, images):
    """Write `instances.json`, and the results `boxes.json` and `masks.json`."""
    rng, annotations, boxes, masks = np.random.default_rng(1), [], [], []
    for image, (truth, found) in enumerate(photographs(images), start=1):
        for row in _annotations(rng, truth):
            annotations.append(row | {"image_id": image, "id": len(annotations) + 1})
        columns = found.class_id.tolist(), _in_full(found.xywh), _in_full(found.scores)
        for rle, class_id, box, score in zip(_encode(found.rings), *columns, strict=True):
            row = {"image_id": image, "category_id": class_id + 1, "bbox": box, "score": score}
            boxes.append(row)
            masks.append(row | {"segmentation": rle})
    instances = {
        "info": {"description": "Simulated"},
        "images": [
            {"id": image, "file_name": f"{image:012}.jpg", "width": WIDTH, "height": HEIGHT}
            for image in range(1, images + 1)
        ],
        "annotations": annotations,
        "categories": [{"id": n + 1, "name": f"class {n}"} for n in range(CLASSES)],
    }
    for name, content in {"instances": instances, "boxes": boxes, "masks": masks}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


def write_yolo(folder, images):
    """Write the same boxes to `labels/` and `predictions/`, with six digits."""
    for side in ("labels", "predictions"):
        (folder / side).mkdir(exist_ok=True)
    for image, both in enumerate(photographs(images), start=1):
        for side, objects in zip(("labels", "predictions"), both, strict=True):
            corner, size = np.hsplit(objects.xywh / [WIDTH, HEIGHT, WIDTH, HEIGHT], 2)
            scores = [] if objects.scores is None else [objects.scores]
            rows = np.column_stack([objects.class_id, corner + size / 2, size, *scores])
            np.savetxt(folder / side / f"{image:012}.txt", rows, fmt="%g")


def aerial_images(images):
    """Yield labels and ten times as many predictions. Images have 63 objects, a few thousands."""
    rng = np.random.default_rng(0)
    counts = rng.lognormal(0, 1.4, images)
    for image, count in enumerate(np.ceil(counts * 62.5 / counts.mean()).astype(int)):
        side = max(800, 100 * count**0.5)
        quads = scenes.corners(scenes.scatter(11 * count, image, side))
        class_id = rng.choice(_skewed_classes(rng, len(DOTA_CLASSES), 3), count)
        truth = Objects(quads[:count], class_id)
        yield truth, _detect(rng, truth, quads[count:], len(DOTA_CLASSES))


def write_dota(folder, images):
    """Write `labels/` with a file for each image, and `results/` with one for each class."""
    for side in ("labels", "results"):
        (folder / side).mkdir(exist_ok=True)
    rng, results = np.random.default_rng(1), {name: [] for name in DOTA_CLASSES}
    for image, (truth, found) in enumerate(aerial_images(images)):
        lines = ["imagesource:simulated\n", "gsd:0.146\n"]
        for quad, class_id in zip(truth.rings, truth.class_id, strict=True):
            corners = " ".join(f"{value:.1f}" for value in quad.flat)
            lines.append(f"{corners} {DOTA_CLASSES[class_id]} {int(rng.random() < 0.06)}\n")
        (folder / "labels" / f"P{image:04}.txt").write_text("".join(lines))
        for quad, class_id, score in zip(
            found.rings, found.class_id, _in_full(found.scores), strict=True
        ):
            corners = " ".join(f"{value:.2f}" for value in quad.flat)
            results[DOTA_CLASSES[class_id]].append(f"P{image:04} {score} {corners}\n")
    for name, lines in results.items():
        (folder / "results" / f"Task1_{name}.txt").write_text("".join(lines))
