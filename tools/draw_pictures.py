"""Draw the manual's pictures: `python tools/draw_pictures.py [FOLDER]`.

Every overlap, pixel and merged box in them is computed by geomkit.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

import geomkit as gk

BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#007a5a", "#666666"


def outline(axes, points, colour, opacity=0.25, **style):
    """Draw a ring with a tinted inside."""
    axes.add_patch(Polygon(points, facecolor=colour, alpha=opacity, linewidth=0))
    axes.add_patch(Polygon(points, edgecolor=colour, fill=False, **{"linewidth": 1.8, **style}))


def view(axes, title, left, top, right, bottom):
    """Show a part of the image, with y down."""
    axes.set(title=title, xlim=(left, right), ylim=(bottom, top), aspect="equal")


def iou_and_ios():
    """Four pairs of boxes, with both measures of their overlap."""
    whole = [0, 0, 100, 40, -20]
    others = {
        "A duplicate": [4, 3, 100, 40, -14],
        "A part of it": [30, -11, 32, 34, -20],
        "Half shared": [*(50 * np.cos(np.radians([-20, -110]))), 100, 40, -20],
        "Crossing": [0, 0, 100, 40, 70],
    }
    figure = Figure(figsize=(9, 2.7), layout="constrained")
    for axes, (title, other) in zip(figure.subplots(1, 4), others.items(), strict=True):
        pair = gk.cxcywhr_to_xyxyxyxy([whole, other], degrees=True)
        pair -= (pair.min(axis=(0, 1)) + pair.max(axis=(0, 1))) / 2
        iou, ios = (gk.oriented_box_iou_batch(pair, pair, name)[0, 1] for name in ("IOU", "IOS"))
        outline(axes, pair[0], BLUE)
        outline(axes, pair[1], ORANGE)
        axes.text(0, 74, f"IoU {iou:.2f}    IoS {ios:.2f}", ha="center", size=12)
        view(axes, title, -85, -60, 85, 80)
        axes.set_axis_off()
    figure.supxlabel(
        "IoU divides the shared area by the union, and IoS by the smaller shape.",
        color=GREY,
        size=11,
    )
    return figure


def fill_rules():
    """One polygon, filled by each rule of `polygon_to_mask`."""
    ring, (width, height) = np.array([[1, 2], [7, 1], [11, 5], [10, 9], [2, 9]]), (13, 11)
    y, x = np.indices((height, width)) + 0.5
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    for axes, rule in zip(figure.subplots(1, 3), ("opencv", "center", "coco"), strict=True):
        mask = gk.polygon_to_mask(ring, (width, height), rule=rule)
        axes.pcolormesh(
            mask, cmap=ListedColormap(["white", "#a6d0ea"]), edgecolor="#cccccc", lw=0.3
        )
        axes.scatter(x, y, s=2, color=GREY)
        axes.set_xticks(range(0, width, 2))
        outline(axes, ring, ORANGE, opacity=0)
        view(axes, f'"{rule}": {mask.sum()} pixels', 0, 0, width, height)
    figure.supxlabel(
        f"The polygon's area is {gk.polygon_area(ring):g}. Dots are the centres of the pixels.",
        color=GREY,
        size=11,
    )
    return figure


def cut_object():
    """What two tiles see of a long object and a short one, and what `merge_tiles` makes of it."""
    windows = gk.tile_windows((900, 200), (500, 200), (100, 0))
    seen = [  # cx, cy, w, h and degrees, in each tile's own coordinates
        [[340, 76, 316, 40, -6], [455, 155, 64, 28, 15]],
        [[180, 52, 356, 40, -6], [57, 157, 62, 28, 12]],
    ]
    tiles = [
        gk.Detections.from_oriented_boxes(
            gk.cxcywhr_to_xyxyxyxy(rows, degrees=True), confidence=scores, class_id=[0, 1]
        )
        for rows, scores in zip(seen, [[0.8, 0.9], [0.9, 0.7]], strict=True)
    ]
    scene = gk.merge_tiles(tiles, windows)

    figure = Figure(figsize=(8, 4.3), layout="constrained")
    before, after = figure.subplots(2)
    frames = gk.xyxy_to_polygons(windows)
    for tile, frame, colour in zip(tiles, frames, (BLUE, ORANGE), strict=True):
        for corners in tile.translate(frame[0])["xyxyxyxy"]:
            outline(before, corners, colour)
        outline(before, frame, colour, opacity=0.05, linestyle="--", linewidth=1)
        outline(after, frame, GREY, opacity=0.05, linestyle="--", linewidth=1)
    before.text(12, 186, "Left tile", color=BLUE, size=11)
    before.text(888, 186, "Right tile", color=ORANGE, size=11, ha="right")
    for corners in scene["xyxyxyxy"]:
        outline(after, corners, GREEN)
    view(before, f"As the tiles see it: {sum(map(len, tiles))} rows", -5, -5, 905, 205)
    view(after, f"After merge_tiles: {len(scene)} rows", -5, -5, 905, 205)
    before.set_axis_off()
    after.set_axis_off()
    return figure


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs/images"
    for draw in (iou_and_ios, fill_rules, cut_object):
        draw().savefig(folder / f"{draw.__name__}.png", dpi=130)
