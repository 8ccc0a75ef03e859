"""Measure rotated boxes, match two sets, simplify an outline, and draw the results."""

import argparse
from pathlib import Path

import cv2
import numpy as np

import geomkit as gk

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "picture", nargs="?", type=Path, default="quickstart.png", help="the PNG to save"
)
path = parser.parse_args().picture

print(f"Backend: {gk.backend()}")

# Rows of (centre x, centre y, width, height, degrees clockwise).
labels = gk.cxcywhr_to_xyxyxyxy(
    [[100, 100, 130, 44, 30], [270, 110, 110, 50, -20], [190, 265, 150, 28, 45]], degrees=True
)
guesses = gk.cxcywhr_to_xyxyxyxy(
    [[276, 114, 104, 52, -14], [104, 98, 126, 48, 35], [190, 265, 150, 28, -45]], degrees=True
)

iou = gk.oriented_box_iou_batch(labels, guesses)
print(f"IoU of each label (row) with each guess (column):\n{iou.round(3)}")

pairs, missed, spurious = gk.match_detections(
    gk.Detections.from_oriented_boxes(labels),
    gk.Detections.from_oriented_boxes(guesses),
    class_agnostic=True,
)
print(f"Matched {pairs.tolist()}; labels left {missed.tolist()}; guesses left {spurious.tolist()}")

angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
radii = 115 + 30 * np.cos(5 * angles)
outline = np.column_stack([560 + radii * np.cos(angles), 180 + radii * np.sin(angles)])
simple = gk.approximate_polygon(outline, 0.93, epsilon_step=None)
kept = gk.polygon_area(simple) / gk.polygon_area(outline)
print(f"Simplified {len(outline)} vertices to {len(simple)}, keeping {kept:.1%} of the area")

picture = np.full((380, 740, 3), 255, np.uint8)
blue, orange, grey = (180, 110, 30), (20, 120, 240), (70, 70, 70)


def write(text, x, y):
    cv2.putText(
        picture, text, (int(x), int(y)), cv2.FONT_HERSHEY_SIMPLEX, 0.5, grey, 1, cv2.LINE_AA
    )


for shapes, colour in [(labels, blue), (guesses, orange), ([outline], blue), ([simple], orange)]:
    rings = [np.rint(shape).astype(np.int32) for shape in shapes]
    cv2.polylines(picture, rings, True, colour, 2, cv2.LINE_AA)
for row, corners in enumerate(labels):
    verdict = "no match" if row in missed else "match"
    write(f"IoU {iou[row].max():.2f}: {verdict}", corners[:, 0].min(), corners[:, 1].min() - 12)
write("labels (blue) and guesses (orange)", 50, 360)
write(f"{len(outline)} vertices (blue) to {len(simple)} (orange)", 430, 360)

path.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
print(f"Saved {path}")
