"""Whole conversions. Each writes to a new folder within `out`, and returns that.

Each imports its own library, so that its peak memory counts no other.
"""

import json
from tempfile import mkdtemp


def to_yolo(instances, out):
    import geomkit as gk

    folder = mkdtemp(dir=out)
    gk.labels.write_yolo(gk.labels.read_coco(instances), f"{folder}/labels", task="segment")
    return folder


def to_yolo_by_supervision(instances, images, out):
    import supervision as sv

    folder = mkdtemp(dir=out)
    dataset = sv.DetectionDataset.from_coco(
        str(images), str(instances), force_masks=True, mask_rasterizer="supervision"
    )
    dataset.as_yolo(annotations_directory_path=f"{folder}/labels")
    return folder


def blank_images(instances, folder):
    """Write the images of a set, which supervision opens to learn their sizes."""
    import cv2
    import numpy as np

    folder.mkdir()
    for image in json.loads(instances.read_bytes())["images"]:
        blank = np.zeros((image["height"], image["width"], 3), np.uint8)
        cv2.imwrite(str(folder / image["file_name"]), blank)
    return folder
