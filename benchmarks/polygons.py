"""Exact polygon overlap, packing included, against shapely on ready-made geometries."""

import json
from functools import partial

import numpy as np
import shapely

import geomkit as gk
from benchmarks.harness import add, named
from tests import scenes
from tests.data import data_file


def contenders(first, second):
    """Each side is a list of objects, and each object a list of rings."""
    nested = [[[[ring] for ring in rings] for rings in side] for side in (first, second)]
    a, b = (
        np.array(
            [
                shapely.union_all(shapely.make_valid([*map(shapely.Polygon, rings)]))
                for rings in side
            ]
        )
        for side in (first, second)
    )
    return named("polygon_iou_aligned", *nested, released=False) | {
        "shapely": lambda: shapely.area(shapely.intersection(a, b))
    }


def coco_outlines(count):
    """Each copy is moved as a whole, and each of its vertices a little more."""
    dataset = json.loads(data_file("coco_val2014_100/instances.json").read_text())
    drawn = [row["segmentation"] for row in dataset["annotations"] if not row["iscrowd"]][:count]
    objects, rng = (
        [[np.reshape(ring, (-1, 2)) for ring in rings] for rings in drawn],
        np.random.default_rng(0),
    )
    shifts = rng.normal(0, 2, (len(objects), 2))
    copies = [
        [ring + shift + rng.normal(0, 0.5, ring.shape) for ring in rings]
        for rings, shift in zip(objects, shifts, strict=True)
    ]
    return contenders(objects, copies)


def blobs(vertices):
    def sides(vertices):
        return [
            [[scenes.blob(vertices, seed + 10 * side)] for seed in range(10)] for side in (0, 1)
        ]

    tenth = [[ring for (ring,) in side] for side in sides(max(vertices // 10, 9))]
    return contenders(*sides(vertices)) | {"a tenth": partial(gk.polygon_iou_aligned, *tenth)}


def jittered_blobs(vertices):
    """Each vertex of a copy moves half a pixel in or out, so the outlines cross all the way."""
    rings, rng = [scenes.blob(vertices, seed) for seed in range(10)], np.random.default_rng(0)
    copies = [1000 + (ring - 1000) * rng.normal(1, 0.5 / 700, (vertices, 1)) for ring in rings]
    return contenders([[ring] for ring in rings], [[ring] for ring in copies])


add("Polygon IoU, 830 COCO objects with jittered copies", coco_outlines, (830,), {"shapely": 10})
add(
    "Polygon IoU, 10 pairs of smooth 10,000-vertex blobs",
    blobs,
    (10_000,),
    {"shapely": 3, "a tenth": 1 / 15},
)
add("Polygon IoU, 10 such blobs with jittered copies", jittered_blobs, (10_000,), {"shapely": 3})
