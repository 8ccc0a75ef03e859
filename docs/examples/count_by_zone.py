"""From the tiles of an aerial image to the cars in each lot, and a GeoJSON file for a map."""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np

import geomkit as gk

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", type=Path, default=".", help="where to save the files")
folder = parser.parse_args().folder

WIDTH, HEIGHT = 900, 420
# From pixels of 10 cm to UTM zone 32N. With rasterio, this is `dataset.transform`.
TO_MAP = np.array([[0.1, 0, 500_000], [0, -0.1, 5_400_000]])
LOTS = {
    "West": [[20, 20], [380, 20], [300, 400], [20, 400]],
    "North": [[380, 20], [800, 20], [800, 200], [342, 200]],
    "South": [[342, 200], [800, 200], [700, 400], [300, 400]],
}

rng = np.random.default_rng(0)
spots = rng.uniform([30, 30, 42, 17, 0], [WIDTH - 30, HEIGHT - 30, 50, 20, np.pi], (130, 5))
truth = gk.Detections.from_oriented_boxes(gk.cxcywhr_to_xyxyxyxy(spots), confidence=np.ones(130))
truth = truth.with_nms(0.03, class_agnostic=True)
pixels = truth.to_geometry("masks", resolution_wh=(WIDTH, HEIGHT))


def detect(window):
    """Stand in for a detector: a box on what it sees of each car, in tile coordinates."""
    seen = pixels.translate(-window[:2], resolution_wh=window[2:] - window[:2])
    seen.class_id, seen.confidence = np.zeros(len(seen), int), rng.uniform(0.5, 1, len(seen))
    return seen[seen.area > 60].to_geometry("obb")


# One row for each car, in metres on the map.
windows = gk.tile_windows((WIDTH, HEIGHT), tile_wh=(360, 250), overlap_wh=(80, 80))
tiles = [detect(window) for window in windows]
cars = gk.merge_tiles(tiles, windows).transform(TO_MAP)
lots = gk.Detections.from_polygons(LOTS.values()).transform(TO_MAP)

car, lot, share = gk.fraction_inside_pairs(cars, lots)

# The cars that reach into a lot make one shape, their union, so ground under two counts once.
unions = [cars[car[lot == k]].__geo_interface__ for k in range(len(lots))]
covered = [gk.fraction_inside(lots[k], [union])[0, 0] for k, union in enumerate(unions)]

# Each car counts once, in the lot that holds most of it, if that is a quarter or more.
best = np.argsort(-share, kind="stable")[: np.count_nonzero(share >= 0.25)]
best = best[np.unique(car[best], return_index=True)[1]]
counts = np.bincount(lot[best], minlength=len(lots))

names = np.full(len(cars), None)
names[car[best]] = np.array(list(LOTS))[lot[best]]
cars["lot"] = names
# GeoJSON means longitude and latitude unless it says otherwise. GDAL and QGIS read this "crs".
crs = {"type": "name", "properties": {"name": "EPSG:32632"}}
(folder / "cars.geojson").write_text(json.dumps(cars.__geo_interface__ | {"crs": crs}))

print(f"{len(truth)} cars, {sum(map(len, tiles))} rows from {len(tiles)} tiles, {len(cars)} merged")
lines = [f"{n}: {k} cars, {c:.1%} covered" for n, k, c in zip(LOTS, counts, covered, strict=True)]
print(*lines, sep="\n")

COLOURS = {"West": (178, 114, 0), "North": (0, 94, 213), "South": (90, 122, 0), None: (170,) * 3}
picture = np.full((HEIGHT + 36, WIDTH + 1, 3), 255, np.uint8)
for x1, y1, x2, y2 in windows.tolist():
    cv2.rectangle(picture, (x1, y1), (x2, y2), (225, 225, 225))
in_pixels = cars.transform(cv2.invertAffineTransform(TO_MAP))
for corners, name in zip(np.rint(in_pixels["xyxyxyxy"]).astype(np.int32), names, strict=True):
    cv2.fillPoly(picture, [corners], COLOURS[name], cv2.LINE_AA)
    cv2.polylines(picture, [corners], True, (255, 255, 255), 1, cv2.LINE_AA)
for place, (name, ring) in enumerate(LOTS.items()):
    cv2.polylines(picture, [np.array(ring, np.int32)], True, (60, 60, 60), 1, cv2.LINE_AA)
    at = 20 + 295 * place, HEIGHT + 24
    cv2.putText(picture, lines[place], at, 0, 0.55, COLOURS[name], 1, cv2.LINE_AA)
(folder / "count_by_zone.png").write_bytes(cv2.imencode(".png", picture)[1].tobytes())
print(f"Saved cars.geojson and count_by_zone.png in {folder}")
