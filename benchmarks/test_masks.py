"""Compact masks and run lengths."""

from functools import partial

import hotcoco
import numpy as np
import pytest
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
@pytest.mark.parametrize("order", ["C", "Fortran"])
def test_mask_to_rle(group, order):
    masks = [np.asarray(mask, order=order[0]) for mask in samples.coco_masks(40)]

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
    group.time(f"`mask_to_rle`, 40 COCO masks in {order} order", calls)


@against("rlemasklib")
def test_to_coco_rle(group):
    masks = samples.coco_masks(40)
    compact = gk.CompactMask.from_dense(masks, gk.mask_to_xyxy(masks), masks.shape[1:])
    objects = [rlemasklib.RLEMask.from_array(mask) for mask in masks]
    calls = {
        "geomkit": Call(compact.to_coco_rle, lambda rles: [rle["counts"] for rle in rles]),
        "rlemasklib": Call(for_each(rlemasklib.RLEMask.to_dict, objects), counts_of),
    }
    group.time("`CompactMask.to_coco_rle`, 40 COCO masks", calls)


@against("supervision")
@pytest.mark.parametrize("name", ["from_dense", "from_crops", "crop", "merge", "with_offset"])
def test_compact_method(group, name):
    masks = samples.coco_masks(40)
    xyxy, shape = gk.mask_to_xyxy(masks), masks.shape[1:]

    def call(library):
        kind = library.CompactMask
        compact = kind.from_dense(masks, xyxy, shape)
        crops = [compact.crop(row) for row in range(len(masks))]
        return {
            "from_dense": partial(kind.from_dense, masks, xyxy, shape),
            "from_crops": partial(kind.from_crops, crops, compact.offsets, shape),
            "crop": Call(for_each(compact.crop, range(len(masks))), list),
            "merge": partial(kind.merge, [compact[:20], compact[20:]]),
            "with_offset": partial(compact.with_offset, 9, 9, (700, 700)),
        }[name]

    title = f"`CompactMask.{name}`, 40 COCO masks"
    group.time(title, samples.in_both(call), answer=lambda compact: list(compact.to_dense()))


@against("supervision")
def test_compact_slice(group):
    calls = samples.in_both(lambda lib: partial(in_4k(lib, 40).mask.__getitem__, slice(1, None)))
    group.time("A slice of 40 compact masks", calls, answer=lambda part: part.bbox_xyxy)


@against("supervision")
def test_compact_rows_apart(group):
    masks = samples.coco_masks(40)

    def pick(library):
        compact = library.CompactMask.from_dense(masks, gk.mask_to_xyxy(masks), masks.shape[1:])
        return partial(compact.__getitem__, slice(None, None, 2))

    title = "Every other of 40 compact masks"
    group.time(title, samples.in_both(pick), answer=lambda part: part.bbox_xyxy)


@against("supervision")
def test_compact_constructor(group):
    masks = samples.coco_masks(40)
    compact = gk.CompactMask.from_dense(masks, gk.mask_to_xyxy(masks), masks.shape[1:])
    crops = [compact.crop(row) for row in range(len(masks))]
    rles = [np.int32(gk.mask_to_rle(crop)) for crop in crops]
    arguments = rles, np.int32([crop.shape for crop in crops]), compact.offsets, masks.shape[1:]
    calls = samples.in_both(lambda library: partial(library.CompactMask, *arguments))
    group.time("`CompactMask(...)`, the runs of 40 COCO masks", calls, answer=lambda own: own.area)


@against("supervision")
def test_iterate_compact(group):
    masks = samples.coco_masks(40)
    xyxy = gk.mask_to_xyxy(masks)

    def iterate(library):
        compact = library.CompactMask.from_dense(masks, xyxy, masks.shape[1:])
        return partial(list, library.Detections(xyxy, compact))

    title = "Iterating 40 detections with compact masks"
    group.time(title, samples.in_both(iterate), answer=lambda rows: [row[1] for row in rows])


@against("supervision")
def test_mask_to_polygons(group):
    masks = samples.coco_masks(40)
    calls = samples.in_both(lambda library: for_each(library.mask_to_polygons, masks))
    group.time("`mask_to_polygons`, 40 COCO masks", calls)
