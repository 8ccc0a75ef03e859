"""Score a folder of rotated predictions by DOTA's rules, and draw the image with the most errors.

Predictions are drawn in the colour of their verdict, over the targets in grey.
"""

import argparse
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import geomkit as gk

SIDE, MARGIN, LEGEND = 1000, 20, 190  # pixels of the drawing
COLOURS = {  # blue, green, red
    "hit": (115, 158, 0),
    "duplicate": (0, 159, 230),
    "wrong class": (167, 121, 204),
    "loose": (233, 180, 86),
    "background": (0, 60, 213),
    "ignored": (90, 90, 90),
    "missed": (178, 70, 0),
}
TARGET_COLOUR = (190, 190, 190)


def draw(found, truth, verdicts):
    """Return a picture of one image's detections, given its `(prediction, target, verdict)`."""
    predictions, targets = found["xyxyxyxy"], truth["xyxyxyxy"]
    points = np.concatenate([predictions, targets]).reshape(-1, 2)
    low, span = points.min(axis=0), np.ptp(points, axis=0)
    scale = SIDE / max(span.max(), 1)
    width, height = np.ceil(span * scale).astype(int) + 2 * MARGIN
    canvas = np.full((max(height, 30 * len(COLOURS) + MARGIN), LEGEND + width, 3), 255, np.uint8)

    def outline(corners, colour, thickness):
        pixels = np.rint((corners - low) * scale + [LEGEND + MARGIN, MARGIN]).astype(np.int32)
        cv2.polylines(canvas, [pixels], True, colour, thickness, cv2.LINE_AA)

    for corners in targets:
        outline(corners, TARGET_COLOUR, 5)
    for prediction, target, verdict in verdicts:
        outline(
            predictions[prediction] if prediction >= 0 else targets[target], COLOURS[verdict], 2
        )
    counts = Counter(verdict for *_, verdict in verdicts)
    for line, (verdict, colour) in enumerate(COLOURS.items(), start=1):
        text = f"{counts[verdict]} {verdict}"
        cv2.putText(
            canvas, text, (10, 30 * line), cv2.FONT_HERSHEY_DUPLEX, 0.6, colour, 1, cv2.LINE_AA
        )
    return canvas


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, help="a folder of DOTA label files")
    parser.add_argument("predictions", type=Path, help="a folder of Task1_<class>.txt results")
    parser.add_argument(
        "--yolo",
        nargs=2,
        type=int,
        metavar=("WIDTH", "HEIGHT"),
        help="read both folders as YOLO-OBB, on images of this size",
    )
    parser.add_argument("--output", type=Path, default="worst_image.png", help="a PNG to write")
    arguments = parser.parse_args()
    read = gk.labels.read_dota
    if arguments.yolo:
        read = partial(gk.labels.read_yolo, task="obb", resolution_wh=arguments.yolo)
    try:
        truth = read(arguments.labels)
        found = read(arguments.predictions, like=truth)
        report = gk.metrics.evaluate(found, truth, protocol="voc07")
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    print(report)

    columns = report.verdicts()
    errors = Counter(columns["image"][~np.isin(columns["verdict"], ["hit", "ignored"])].tolist())
    if not errors:
        print("No image has an error.")
        return
    [(worst, _)] = errors.most_common(1)
    own = columns["image"] == worst
    picked = [columns[name][own].tolist() for name in ("prediction", "target", "verdict")]
    counts = ", ".join(
        f"{count} {verdict}" for verdict, count in sorted(Counter(picked[2]).items())
    )
    picture = draw(found[worst], truth[worst], list(zip(*picked, strict=True)))
    arguments.output.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
    print(f"\nThe most errors are in {worst}: {counts}. Drew it in {arguments.output}.")


if __name__ == "__main__":
    main()
