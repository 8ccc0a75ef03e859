"""Detections from overlapping tiles in, one row for each ship out."""

import argparse
from pathlib import Path

import cv2
import numpy as np

import geomkit as gk

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "picture", nargs="?", type=Path, default="merge_tiles.png", help="the PNG to save"
)
path = parser.parse_args().picture

SIDE = 520
rng = np.random.default_rng(0)
# Long and short ships, as (cx, cy, length, width, radians), of which NMS leaves those apart.
lengths = np.geomspace(330, 36, 120)
berths = np.column_stack(
    [rng.uniform(0, SIDE, (120, 2)), lengths, 10 + lengths / 12, rng.uniform(0, np.pi, 120)]
)
fleet = gk.Detections.from_oriented_boxes(gk.cxcywhr_to_xyxyxyxy(berths), confidence=lengths)
fleet = fleet[((fleet.xyxy > 0) & (fleet.xyxy < SIDE)).all(axis=1)].with_nms(0, True)
pixels = gk.CompactMask.from_polygons(fleet["xyxyxyxy"], (SIDE, SIDE))


def detect(window):
    """Stand in for a detector: a noisy box on what it sees of each ship, in tile coordinates."""
    x1, y1, x2, y2 = window
    seen = pixels.with_offset(-x1, -y1, (y2 - y1, x2 - x1))
    boxes = gk.xyxyxyxy_to_cxcywhr(gk.min_area_rect(seen[seen.area > 60]))
    corners = gk.cxcywhr_to_xyxyxyxy(
        boxes + rng.normal(0, [0.4, 0.4, 0.4, 0.4, 0.004], boxes.shape)
    )
    scores, classes = rng.uniform(0.4, 1, len(boxes)), np.zeros(len(boxes), int)
    return gk.Detections.from_oriented_boxes(corners, confidence=scores, class_id=classes)


windows = gk.tile_windows((SIDE, SIDE), tile_wh=(300, 300), overlap_wh=(80, 80))
tiles = [detect(window) for window in windows]
scene = gk.merge_tiles(tiles, windows)

# For comparison: NMS leaves the pieces that the tiles' edges cut off.
raw = gk.Detections.merge(tile.translate(w[:2]) for tile, w in zip(tiles, windows, strict=True))
print(f"Ships: {len(fleet)}")
print(f"From {len(windows)} tiles: {len(raw)}")
print(f"NMS: {len(raw.with_nms())}")
print(f"merge_tiles: {len(scene)}")


def draw(detections, title, colour):
    panel = np.full((SIDE + 30, SIDE + 1, 3), 255, np.uint8)
    for x1, y1, x2, y2 in windows.tolist():
        cv2.rectangle(panel, (x1, y1), (x2, y2), (215, 215, 215))
    rings = list(np.rint(detections["xyxyxyxy"]).astype(np.int32))
    cv2.polylines(panel, rings, True, colour, 1, cv2.LINE_AA)
    text = f"{title}: {len(detections)} boxes"
    cv2.putText(panel, text, (4, SIDE + 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour, 1, cv2.LINE_AA)
    return np.pad(panel, [(8, 0), (8, 8), (0, 0)], constant_values=255)


picture = np.hstack(
    [draw(raw, "from the tiles", (20, 100, 220)), draw(scene, "merged", (160, 90, 20))]
)
path.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
print(f"Saved {path}")
