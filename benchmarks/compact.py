"""Compact masks, against pycocotools and supervision's `CompactMask`."""

from dataclasses import replace
from functools import partial

import numpy as np
import supervision as sv
from pycocotools import mask as coco

import geomkit as gk
from benchmarks.harness import ON_NUMPY, OURS, add, each, named
from tests import ellipses


def detections(library, fields):
    """The same pixels and crops in the library's own classes."""
    masks = fields["mask"]
    crops = [masks.crop(row) for row in range(len(masks))]
    own = library.CompactMask.from_crops(crops, masks.offsets, masks.image_shape)
    return library.Detections(**{**fields, "mask": own})


def iou(count):
    fields = ellipses.fields(count)
    rles = fields["mask"].to_coco_rle()

    def call(library):
        masks = (detections(library, fields).mask for _ in range(2))
        return partial(library.mask_iou_batch, *masks)

    return each(call, released=False) | {
        "supervision": call(sv),
        "pycocotools": partial(coco.iou, rles, rles, [0] * count),
    }


def method(name, count):
    fields = ellipses.fields(count)

    def call(library):
        return getattr(detections(library, fields), name)

    return each(call, released=False) | {"supervision": call(sv)}


def on_masks(name, arguments, count):
    fields = ellipses.fields(count)

    def call(library):
        return partial(getattr(detections(library, fields).mask, name), *arguments)

    return {OURS: call(gk), "supervision": call(sv)}


def stitch_in_supervision(parts):
    moved = [
        replace(
            part,
            xyxy=sv.move_boxes(part.xyxy, np.array(corner)),
            mask=part.mask.with_offset(*corner, ellipses.SCENE),
        )
        for part, corner in parts
    ]
    return sv.Detections.merge(moved).with_nmm()


def stitch(count):
    tiles = ellipses.tiles(count)

    def parts(library):
        return [(detections(library, fields), corner) for fields, corner in tiles]

    return each(
        lambda library: partial(ellipses.stitch, library, parts(library)), released=False
    ) | {"supervision": partial(stitch_in_supervision, parts(sv))}


def on_numpy(build, count):
    """Puts the NumPy backend in geomkit's place, so that the target applies to it."""
    calls = build(count)
    return {OURS: calls[ON_NUMPY], "supervision": calls["supervision"]}


def growth(count):
    def merge(count):
        side = int(300 * count**0.5)
        found = gk.Detections(**ellipses.fields(count, (side, side)))
        return partial(found.with_nmm, 0.3, overlap_metric="IOS")

    return {OURS: merge(count), "a tenth": merge(count // 10)}


def small_outline():
    y, x = np.mgrid[:30, :40]
    mask = np.hypot((x - 20) / 12, (y - 15) / 9) < 1
    return named("mask_to_polygons", mask) | {"supervision": partial(sv.mask_to_polygons, mask)}


def add_both(title, build, count, against):
    add(f"Compact masks: {title}", build, (count,), against)
    add(f"Compact masks on NumPy: {title}", partial(on_numpy, build), (count,), {"supervision": 1})


for count in (100, 300):
    add_both(f"IoU, {count} a side in 4K", iou, count, {"pycocotools": 2, "supervision": None})
    for name in ("with_nms", "with_nmm"):
        add_both(f"{name}, {count} in 4K", partial(method, name), count, {"supervision": 8})
add_both("move, join and merge 1,200 from 121 tiles", stitch, 1200, {"supervision": 5})
for name, arguments in (("crop", [0]), ("with_offset", [9, 9, (8000, 8000)])):
    build = partial(on_masks, name, arguments)
    add(f"Compact masks: {name}, 100 in 4K", build, (100,), {"supervision": None})
add("Compact masks: with_nmm by IoS, 20,000", growth, (20_000,), {"a tenth": 1 / 15})
add("mask_to_polygons, 30 x 40", small_outline, (), {"supervision": 1})
