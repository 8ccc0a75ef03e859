"""Compact masks and run lengths."""

from functools import partial

import hotcoco
import numpy as np
import rlemasklib
import supervision as sv
from pycocotools import mask as coco_mask

import geomkit as gk
from benchmarks import samples
from benchmarks.groups import Call, against
from tests.support import mask_scenes


def in_4k(library, count):
    """The same pixels and crops in the library's own classes."""
    fields = mask_scenes.fields(count)
    masks = fields["mask"]
    crops = [masks.crop(row) for row in range(count)]
    own = library.CompactMask.from_crops(crops, masks.offsets, masks.image_shape)
    return library.Detections(**fields | {"mask": own})


@against("pycocotools", "hotcoco", "rlemasklib", "supervision")
def test_compact_iou(group):
    count = group.size(300)
    # Two objects for each library, so that none can take the shortcut for a set with itself.
    calls = samples.in_both(
        lambda lib: partial(lib.mask_iou_batch, in_4k(lib, count).mask, in_4k(lib, count).mask)
    )
    rles = mask_scenes.fields(count)["mask"].to_coco_rle()
    objects = [rlemasklib.RLEMask.from_dict(as_bytes(rle)) for rle in rles]
    calls |= {
        "pycocotools": partial(coco_mask.iou, rles, rles, [0] * count),
        "hotcoco": partial(hotcoco.mask.iou, rles, rles, [False] * count),
        "rlemasklib": partial(rlemasklib.RLEMask.iou_matrix, objects, objects),
    }
    group.time("Mask IoU, 300 compact masks a side in 4K", calls)


@against("supervision")
def test_compact_nmm(group):
    calls = samples.in_both(lambda library: in_4k(library, group.size(300)).with_nmm)
    title = "`with_nmm`, 300 compact masks in 4K"
    group.time(title, calls, answer=lambda merged: np.sort(merged.area))


def as_bytes(rle):
    return rle | {"counts": rle["counts"].encode()}


def counts_of(rles):
    return [rle["counts"].decode() for rle in rles]


def for_each(function, items, *arguments):
    return lambda: [function(item, *arguments) for item in items]


@against("rlemasklib", "hotcoco", "pycocotools", "supervision")
def test_mask_to_rle(group):
    masks = samples.coco_masks(40)

    def by_columns(encode):
        """These two take only bytes in Fortran order."""
        return for_each(lambda mask: encode(np.asfortranarray(mask).view(np.uint8)), masks)

    calls = {
        "geomkit": for_each(gk.mask_to_rle, masks, True),
        "rlemasklib": Call(for_each(rlemasklib.encode, masks), counts_of),
        "hotcoco": Call(by_columns(hotcoco.mask.encode), counts_of),
        "pycocotools": Call(by_columns(coco_mask.encode), counts_of),
        "supervision": for_each(sv.mask_to_rle, masks, True),
    }
    group.time("`mask_to_rle`, 40 COCO masks in C order", calls)


@against("supervision")
def test_mask_to_polygons(group):
    masks = samples.coco_masks(40)
    calls = samples.in_both(lambda library: for_each(library.mask_to_polygons, masks))
    group.time("`mask_to_polygons`, 40 COCO masks", calls)
