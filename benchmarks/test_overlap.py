"""Overlap."""

from functools import partial

import cython_bbox
import numpy as np
import powerboxes
import pytest
import shapely
import supervision as sv

import geomkit as gk
from benchmarks import samples
from benchmarks.groups import Call, against
from tests.support import iou_baselines, scenes


def from_distance(distances):
    return 1 - distances


@against("powerboxes", "shapely", "supervision")
@pytest.mark.parametrize(("scene", "count"), [("Scatter", 10), ("Scatter", 1000), ("Crowd", 300)])
def test_rotated_iou(group, scene, count):
    sides = [samples.SCENES[scene](group.size(count), seed) for seed in (0, 1)]
    quads, degrees = [*map(scenes.corners, sides)], [*map(scenes.in_degrees, sides)]
    calls = {
        "geomkit": partial(gk.oriented_box_iou_batch, *quads),
        "powerboxes": Call(partial(powerboxes.rotated_iou_distance, *degrees), from_distance),
        "shapely": partial(iou_baselines.shapely_tree, *quads),
        "supervision": Call(partial(sv.oriented_box_iou_batch, *quads), tolerance=1e-4),
    }
    group.time(f"Rotated IoU, {scene} {count:,} a side", calls)


@against("cython_bbox", "powerboxes", "supervision")
@pytest.mark.parametrize(("scene", "count"), [("Crowd", 100), ("Scatter", 1000)])
def test_box_iou(group, scene, count):
    sides = [scenes.envelopes(samples.SCENES[scene](group.size(count), seed)) for seed in (0, 1)]
    calls = {
        "geomkit": partial(gk.box_iou_batch, *sides),
        "cython_bbox": partial(cython_bbox.bbox_overlaps, *map(samples.inclusive, sides)),
        "powerboxes": Call(partial(powerboxes.iou_distance, *sides), from_distance),
        "supervision": partial(sv.box_iou_batch, *sides),
    }
    group.time(f"Box IoU, {scene} {count:,} a side", calls)


@against("supervision")
def test_dense_mask_iou(group):
    boxes = scenes.scatter(group.size(200), side=640) * [1, 1, 2, 2, 1]
    sides = scenes.masks(scenes.jitter(boxes), 640), scenes.masks(boxes, 640)
    calls = samples.in_both(lambda library: partial(library.mask_iou_batch, *sides))
    group.time("Mask IoU, 200 dense masks a side", calls)


def polygon_iou(first, second):
    """Each side lists each object's rings. Both libraries make their geometries beforehand."""
    nested = [[[[ring] for ring in rings] for rings in side] for side in (first, second)]

    def geometry(rings):
        parts = [*map(shapely.Polygon, rings)]
        return shapely.union_all(shapely.make_valid(parts, method="structure"))

    a, b = (np.array([*map(geometry, side)]) for side in (first, second))

    def by_shapely():
        shared = shapely.area(shapely.intersection(a, b))
        return shared / (shapely.area(a) + shapely.area(b) - shared)

    return {
        "geomkit": partial(gk.polygon_iou_aligned, *map(gk.Polygons, nested)),
        "geomkit-from-arrays": partial(gk.polygon_iou_aligned, *nested),
        "shapely": by_shapely,
    }


@against("geomkit-from-arrays", "shapely")
def test_polygon_iou_of_coco_outlines(group):
    """Each copy is moved as a whole, and each of its vertices a little more."""
    objects, rng = samples.coco_objects(group.size(830)), np.random.default_rng(0)
    shifts = rng.normal(0, 2, (len(objects), 2))
    copies = [
        [ring + shift + rng.normal(0, 0.5, ring.shape) for ring in rings]
        for rings, shift in zip(objects, shifts, strict=True)
    ]
    group.time("Polygon IoU, 830 pairs of COCO outlines", polygon_iou(objects, copies))


@against("shapely")
def test_polygon_iou_of_smooth_blobs(group):
    blobs = [[scenes.blob(group.size(10_000), seed)] for seed in range(20)]
    calls = polygon_iou(blobs[:10], blobs[10:])
    group.time("Polygon IoU, 10 pairs of smooth 10,000-vertex blobs", calls)
