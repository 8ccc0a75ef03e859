"""Detections from overlapping tiles in, one clean scene out.

Usage: python merge_tiles.py [picture.png]
"""

import sys
from itertools import product
from pathlib import Path

import cv2
import numpy as np

import geomkit as gk

SCENE, TILE, STRIDE = 520, 240, 140
rng = np.random.default_rng(0)
centres = np.array(list(product(range(50, SCENE, 70), repeat=2))) + rng.uniform(-7, 7, (49, 2))
ships = np.column_stack([centres, rng.uniform([36, 14, 0], [54, 20, np.pi], (49, 3))])


def detect(offset):
    """Stand in for a detector: two noisy boxes on each ship in the tile, in tile coordinates."""
    local = ships - [*offset, 0, 0, 0]
    seen = local[((local[:, :2] >= 0) & (local[:, :2] < TILE)).all(axis=1)].repeat(2, axis=0)
    corners = gk.cxcywhr_to_xyxyxyxy(seen + rng.normal(0, [1.5, 1.5, 1, 1, 0.04], seen.shape))
    scores, classes = rng.uniform(0.4, 1, len(seen)), np.zeros(len(seen), int)
    return gk.Detections.from_oriented_boxes(corners, confidence=scores, class_id=classes)


offsets = list(product(range(0, SCENE - TILE + 1, STRIDE), repeat=2))

moved = [detect(offset).translate(offset) for offset in offsets]
raw = gk.Detections.merge(moved)
clean = raw.with_nmm(threshold=0.5, overlap_metric="IOS")

print(f"{len(offsets)} tiles, {len(raw)} boxes, {len(clean)} after merging, {len(ships)} ships")


def draw(detections, title, colour):
    panel = np.full((SCENE + 30, SCENE + 1, 3), 255, np.uint8)
    for x, y in offsets:
        cv2.rectangle(panel, (x, y), (x + TILE, y + TILE), (215, 215, 215))
    rings = list(np.rint(detections["xyxyxyxy"]).astype(np.int32))
    cv2.polylines(panel, rings, True, colour, 1, cv2.LINE_AA)
    text = f"{title}: {len(detections)} boxes"
    cv2.putText(panel, text, (4, SCENE + 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour, 1, cv2.LINE_AA)
    return np.pad(panel, [(8, 0), (8, 8), (0, 0)], constant_values=255)


picture = np.hstack(
    [draw(raw, "from the tiles", (20, 100, 220)), draw(clean, "merged", (160, 90, 20))]
)
path = Path(sys.argv[1] if sys.argv[1:] else "merge_tiles.png")
path.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
print(f"Saved {path}")
