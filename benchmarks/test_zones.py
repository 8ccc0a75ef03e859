"""Small shapes in a zone of many vertices."""

from functools import partial

import numpy as np
import pytest
import shapely

import geomkit as gk
from benchmarks.groups import OURS, TENTH, Call, against
from tests.support import scenes

BOXES, VERTICES_A_BOX = 30_000, 3


def scene(count):
    corners = np.random.default_rng(0).uniform(0, 2000, (count, 2))
    return np.hstack([corners, corners + 5]), scenes.blob(VERTICES_A_BOX * count)


def fraction_inside(count):
    xyxy, zone = scene(count)
    return partial(gk.fraction_inside, gk.Detections(xyxy), [zone])


def polygon_iou_pairs(count):
    xyxy, zone = scene(count)
    return partial(gk.polygon_iou_pairs, gk.xyxy_to_polygons(xyxy), [zone])


def with_prepared_shapely(xyxy, ring):
    """Only the boxes on the zone's border are intersected."""
    zone, boxes = shapely.Polygon(ring), shapely.box(*xyxy.T)
    shapely.prepare(zone)
    is_inside = shapely.contains_properly(zone, boxes)
    on_border = shapely.intersects(zone, boxes) & ~is_inside
    shares, cut = is_inside.astype(float), boxes[on_border]
    shares[on_border] = shapely.area(shapely.intersection(cut, zone)) / shapely.area(cut)
    return shares[:, None]


@against("shapely")
def test_fraction_inside(group):
    count = group.size(BOXES)
    group.time(
        f"Fraction inside, {BOXES:,} boxes and a zone of {VERTICES_A_BOX * BOXES:,} vertices",
        {
            OURS: fraction_inside(count),
            "shapely": Call(partial(with_prepared_shapely, *scene(count)), tolerance=1e-9),
        },
    )


@against(TENTH)
@pytest.mark.parametrize("make", [fraction_inside, polygon_iou_pairs])
def test_growth(group, make):
    title = f"`{make.__name__}`, {BOXES:,} boxes and a zone of {VERTICES_A_BOX * BOXES:,} vertices"
    group.time_growth(title, make, BOXES, peak_memory=True)
