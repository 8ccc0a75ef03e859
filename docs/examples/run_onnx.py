"""Run a YOLO network's ONNX file on an image, and save a picture of what it finds.

It needs geomkit and onnxruntime. The task, the input's size and the class names come from the
metadata that Ultralytics writes into the file.
"""

import argparse
from ast import literal_eval
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

import geomkit as gk

COLOURS = [(60, 76, 231), (219, 152, 52), (96, 174, 39), (182, 89, 155), (18, 156, 243)]


def detect(network, image, confidence=0.25):
    """Return the detections in a BGR image."""
    facts = network.get_modelmeta().custom_metadata_map
    box = gk.Letterbox(image.shape[1::-1], literal_eval(facts["imgsz"])[::-1])
    blob = cv2.dnn.blobFromImage(box.apply(image), swapRB=True) / 255
    [port] = network.get_inputs()
    outputs = network.run(None, {port.name: blob.astype("f2") if "16" in port.type else blob})
    names = literal_eval(facts["names"])
    return gk.decode_yolo(outputs, box, task=facts["task"], confidence=confidence, classes=names)


def draw(image, found):
    """Return a copy of the image with each row's mask, outline and label."""
    picture = image.copy()
    outlines = found.data.get("xyxyxyxy", gk.xyxy_to_polygons(found.xyxy)).round().astype(np.int32)
    for row in reversed(range(len(found))):  # the best on top
        colour = COLOURS[found.class_id[row] % len(COLOURS)]
        if found.mask is not None:
            (x, y), crop = found.mask.offsets[row], found.mask.crop(row)
            under = picture[y : y + crop.shape[0], x : x + crop.shape[1]]
            under[crop] = (under[crop] + np.array(colour)) // 2
        cv2.polylines(picture, [outlines[row]], True, colour, 2, cv2.LINE_AA)
        label = f"{found['class_name'][row]} {found.confidence[row]:.2f}"
        left, top = found.xyxy[row, :2].astype(int).tolist()
        place = max(left, 0), max(top - 5, 12)
        cv2.putText(picture, label, place, cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1, cv2.LINE_AA)
    return picture


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", type=Path, help="the ONNX file")
    parser.add_argument("image", type=Path)
    parser.add_argument(
        "picture", nargs="?", type=Path, default="found.png", help="the PNG to save"
    )
    parser.add_argument("--confidence", type=float, default=0.25, help="default: 0.25")
    options = parser.parse_args()

    network = onnxruntime.InferenceSession(options.network, providers=["CPUExecutionProvider"])
    if not {"task", "imgsz", "names"} <= network.get_modelmeta().custom_metadata_map.keys():
        parser.error(f"{options.network} lacks Ultralytics' metadata. Set its values in `detect`.")
    image = cv2.imdecode(np.fromfile(options.image, np.uint8), cv2.IMREAD_COLOR)
    if image is None:
        parser.error(f"{options.image} is not an image that OpenCV reads.")

    found = detect(network, image, options.confidence)
    options.picture.write_bytes(cv2.imencode(".png", draw(image, found))[1].tobytes())
    print(f"Found {len(found)} objects. Saved {options.picture}")


if __name__ == "__main__":
    main()
