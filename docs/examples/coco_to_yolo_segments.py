"""Convert a COCO instances file to YOLO segmentation labels: one ring for each object.

Writes OUTPUT/labels/*.txt, OUTPUT/classes.json (names by YOLO index) and OUTPUT/steps.png.
To read the labels back, pass that list of names to `read_yolo` as `classes`.
Each ring's area is within 2% of the area that its object covers. An RLE object is outlined along
the edges of its pixels. Whatever is skipped is reported, and a damaged file is refused.
"""

import argparse
import json
import sys
from collections import defaultdict
from pathlib import Path, PureWindowsPath

import cv2
import numpy as np

import geomkit as gk
from geomkit.config import POLYGON_DATA_FIELD

AREA_BOUND = 0.02
SPECK_AREA = 4.0  # square pixels
FINE_PIXELS = 2048  # the most across an object whose parts are united


class Skip(Exception):
    """Why an object gets no label."""


def shapes_of(image):
    """Return each row's parts, `[[outer, *holes], ...]`; none if it has no segmentation."""
    if POLYGON_DATA_FIELD in image.data:
        return image[POLYGON_DATA_FIELD]
    if image.mask is None:
        return [[]] * len(image)
    return [gk.mask_to_polygon_groups(mask, outline="edges") for mask in image.mask]


def united(shape):
    """Return rings that do not cross, around all that a shape covers, by way of a fine mask."""
    points = np.vstack([ring for part in shape for ring in part])
    low, span = np.floor(points.min(axis=0)), np.ptp(points, axis=0) + 1
    scale = 2 ** np.floor(np.log2(FINE_PIXELS / span.max()))
    fine = [[(ring - low) * scale for ring in part] for part in shape]
    mask = gk.polygon_to_mask(fine, np.ceil(span * scale), rule="center")
    rings = [ring for part in gk.mask_to_polygon_groups(mask, outline="edges") for ring in part]
    return [cv2.approxPolyDP(ring, 1, True)[:, 0] / scale + low for ring in rings]


def join(parts):
    return gk.merge_multi_segment(parts, orient=True, shortest_seams=True)


def convert(shape, is_crowd, size):
    """Return the rings after each step, for the strongest simplification that keeps the area."""
    if is_crowd:
        raise Skip("a crowd region, which YOLO cannot express")
    parts = [ring for part in shape for ring in part if len(ring)]
    if not parts:
        raise Skip("no segmentation")
    [area] = gk.Polygons([shape]).area
    if area < SPECK_AREA:
        raise Skip(f"a speck, under {SPECK_AREA:g} square pixels")
    # An object is the union of its parts, but in one ring their overlap would be a hole.
    if not np.isclose(gk.polygon_area(join(parts)), area, rtol=1e-9):
        parts = united(shape)
    for speck_area, percentage in [
        (SPECK_AREA, 0.75),
        (SPECK_AREA, 0.5),
        (SPECK_AREA, 0.25),
        (SPECK_AREA, 0),
        (0, 0),
    ]:
        kept = gk.filter_polygons_by_area(parts, min_area=speck_area)
        # Parts are simplified before they are merged, so that the seams keep zero width.
        simple = [gk.approximate_polygon(part, percentage, epsilon_step=None) for part in kept]
        ring = join(simple).clip(0, size)
        if abs(gk.polygon_area(ring) - area) <= AREA_BOUND * area:
            return {"input": parts, "specks dropped": kept, "simplified": simple, "merged": [ring]}
    raise Skip(f"over {AREA_BOUND:.0%} of it lies outside the image, or is too thin to outline")


def label_path(file_name):
    """Keep subfolders, with either kind of slash, but never leave the output folder."""
    path = PureWindowsPath(file_name)
    inside = [path.name] if path.anchor or ".." in path.parts else path.parts
    return Path(*inside).with_suffix(".txt")


def label_paths(labels):
    """Return each image's label file."""
    names, sizes = labels.file_names, labels.resolution_wh
    if lacking := [key for key in labels if key not in names or key not in sizes]:
        raise ValueError(f"image {lacking[0]!r} lacks a file name, a width or a height")
    paths = {key: label_path(name) for key, name in names.items()}
    if len({str(path).lower() for path in paths.values()}) < len(paths):
        raise ValueError("two images share a file name without its extension")
    return paths


def convert_all(labels):
    """Return the lines of each file, the rows skipped, a count of specks, and steps to draw."""
    indices = {class_id: index for index, class_id in enumerate(labels.classes)}
    lines = {path: [] for path in label_paths(labels).values()}
    skipped, shown, specks = defaultdict(list), {"input": []}, 0
    for (key, size), rows in zip(labels.resolution_wh.items(), lines.values(), strict=True):
        image = labels[key]
        for row, shape in enumerate(shapes_of(image)):
            try:
                steps = convert(shape, image["iscrowd"][row], size)
            except Skip as reason:
                skipped[str(reason)].append((key, row))
                continue
            numbers = " ".join(f"{value:.8f}" for value in (steps["merged"][0] / size).flat)
            rows.append(f"{indices[image.class_id[row]]} {numbers}\n")
            specks += len(steps["input"]) - len(steps["specks dropped"])
            shown = max(shown, steps, key=lambda candidate: len(candidate["input"]))
    return lines, skipped, specks, shown


def draw(steps):
    points = np.vstack(steps["input"])
    low, scale = points.min(axis=0), 260 / np.ptp(points, axis=0).max()
    panels = []
    for title, rings in steps.items():
        panel = np.full((330, 300, 3), 255, np.uint8)
        pixels = [np.rint((ring - low) * scale + [20, 50]).astype(np.int32) for ring in rings]
        cv2.polylines(panel, pixels, True, (160, 90, 20), 1, cv2.LINE_AA)
        for x, y in np.vstack(pixels).tolist():
            cv2.circle(panel, (x, y), 2, (20, 100, 220), -1, cv2.LINE_AA)
        text = f"{title}: {sum(map(len, rings))} points"
        cv2.putText(panel, text, (20, 25), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)
        panels.append(panel)
    return cv2.imencode(".png", np.hstack(panels))[1].tobytes()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("instances", type=Path, help="a COCO instances file")
    parser.add_argument("output", type=Path, help="a folder, which is made if need be")
    arguments = parser.parse_args()
    try:
        labels = gk.labels.read_coco(arguments.instances)
        lines, skipped, specks, shown = convert_all(labels)
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot convert {arguments.instances}: {error}")

    arguments.output.mkdir(parents=True, exist_ok=True)
    for label, rows in lines.items():
        path = arguments.output / "labels" / label
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(rows))
    (arguments.output / "classes.json").write_text(json.dumps([*labels.classes.values()], indent=1))
    if shown["input"]:
        (arguments.output / "steps.png").write_bytes(draw(shown))

    written, left_out = (sum(map(len, groups.values())) for groups in (lines, skipped))
    print(f"Wrote {written} of {written + left_out} objects to {len(lines)} files")
    print(f"Dropped {specks} parts or holes under {SPECK_AREA:g} square pixels from those objects")
    for reason, rows in skipped.items():
        print(f"Skipped {len(rows)}: {reason}. Image ids and rows: {rows}")


if __name__ == "__main__":
    main()
