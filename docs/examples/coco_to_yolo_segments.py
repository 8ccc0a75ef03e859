"""Convert a COCO instances file to YOLO segmentation labels: one ring for each object.

Writes OUTPUT/labels/*.txt, OUTPUT/classes.json (names by YOLO index) and OUTPUT/steps.png.
Each ring's area is within 2% of the summed area of its object's parts. An RLE object is measured
along its outline, through the centres of its edge pixels. Whatever is skipped is reported.
"""

import argparse
import json
import sys
from collections import defaultdict
from pathlib import Path, PureWindowsPath

import cv2
import numpy as np

import geomkit as gk

AREA_BOUND = 0.02
SPECK_AREA = 4.0  # square pixels


class Skip(Exception):
    """Why an object gets no label."""


def parts_of(annotation, size):
    if annotation.get("iscrowd") not in (None, 0, "0"):
        raise Skip("a crowd region, which YOLO cannot express")
    segmentation = annotation.get("segmentation")
    if not segmentation:
        raise Skip("no segmentation")
    if isinstance(segmentation, dict):
        mask = gk.rle_to_mask(segmentation["counts"], size)
        return [ring for group in gk.mask_to_polygon_groups(mask) for ring in group]
    parts = [np.array(part, dtype=float).reshape(-1, 2) for part in segmentation]
    # In COCO an object is the union of its polygons: one inside another is no hole.
    kept = []
    for part in sorted(parts, key=gk.polygon_area, reverse=True):
        if all(gk.polygon_area(join([other, part])) >= gk.polygon_area(other) for other in kept):
            kept.append(part)
    return kept


def join(parts):
    return gk.merge_multi_segment(parts, orient=True, shortest_seams=True)


def convert(parts, size):
    """Return the rings after each step, for the strongest simplification that keeps the area."""
    area = gk.polygon_area(join(parts))
    if area < SPECK_AREA:
        raise Skip(f"a speck, under {SPECK_AREA:g} square pixels")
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
    raise Skip(f"over {AREA_BOUND:.0%} of it lies outside the image")


def label_path(file_name):
    """Keep subfolders, with either kind of slash, but never leave the output folder."""
    path = PureWindowsPath(file_name)
    inside = [path.name] if path.anchor or ".." in path.parts else path.parts
    return Path(*inside).with_suffix(".txt")


def read(path):
    """Return class names, class indices, each image's label file and size, and the objects."""
    dataset = json.loads(path.read_bytes())
    categories = sorted(dataset["categories"], key=lambda category: int(category["id"]))
    images = {}
    for image in dataset["images"]:
        size = int(image["width"]), int(image["height"])
        if min(size) <= 0:
            raise ValueError(f"image {image['id']!r} has size {size}")
        images[str(image["id"])] = label_path(image["file_name"]), size
    if len({str(label).lower() for label, _ in images.values()}) < len(dataset["images"]):
        raise ValueError("two images share an id, or a file name without its extension")
    indices = {str(category["id"]): index for index, category in enumerate(categories)}
    return (
        [c["name"] for c in categories],
        indices,
        images,
        [dict(a) for a in dataset["annotations"]],
    )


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
        names, indices, images, annotations = read(arguments.instances)
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
        sys.exit(f"Cannot read {arguments.instances} as a COCO instances file: {cause}")

    lines = {label: [] for label, _ in images.values()}
    skipped, shown, specks = defaultdict(list), {"input": []}, 0
    for annotation in annotations:
        try:
            label, size = images[str(annotation["image_id"])]
            index = indices[str(annotation["category_id"])]
            steps = convert(parts_of(annotation, size), size)
        except Skip as reason:
            skipped[str(reason)].append(annotation.get("id"))
        except KeyError as error:
            skipped[f"a missing key or unknown id, {error}"].append(annotation.get("id"))
        except (ValueError, TypeError) as error:
            skipped[f"a damaged segmentation ({error})"].append(annotation.get("id"))
        else:
            normalised = (steps["merged"][0] / size).ravel()
            lines[label].append(f"{index} {' '.join(f'{value:.8f}' for value in normalised)}\n")
            specks += len(steps["input"]) - len(steps["specks dropped"])
            shown = max(shown, steps, key=lambda candidate: len(candidate["input"]))

    arguments.output.mkdir(parents=True, exist_ok=True)
    for label, rows in lines.items():
        path = arguments.output / "labels" / label
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(rows))
    (arguments.output / "classes.json").write_text(json.dumps(names, indent=1))
    if shown["input"]:
        (arguments.output / "steps.png").write_bytes(draw(shown))

    print(
        f"Wrote {sum(map(len, lines.values()))} of {len(annotations)} objects to {len(lines)} files"
    )
    print(f"Dropped {specks} parts or holes under {SPECK_AREA:g} square pixels from those objects")
    for reason, ids in skipped.items():
        print(f"Skipped {len(ids)}: {reason}. Annotation ids: {ids}")


if __name__ == "__main__":
    main()
