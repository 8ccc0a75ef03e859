"""Objects in zones."""

from functools import partial

import numpy as np
import shapely

import geomkit as gk
from benchmarks.groups import OURS, Call, against
from tests.support import scenes

BOXES, VERTICES_A_BOX = 30_000, 3
CELL = 200


def scene(count):
    corners = np.random.default_rng(0).uniform(0, 2000, (count, 2))
    return np.hstack([corners, corners + 5]), scenes.blob(VERTICES_A_BOX * count)


def fraction_inside(count):
    xyxy, zone = scene(count)
    return partial(gk.fraction_inside, gk.Detections(xyxy), [zone])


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


def pairs_by_shapely(corners, rings):
    """Query a tree of the zones, and intersect only the objects that are not wholly inside."""
    objects, zones = shapely.polygons(corners), shapely.polygons(rings)
    shapely.prepare(zones)
    i, j = shapely.STRtree(zones).query(objects)
    order = np.lexsort((j, i))
    i, j = i[order], j[order]
    share, cut = np.ones(len(i)), ~shapely.contains_properly(zones[j], objects[i])
    shared = shapely.intersection(objects[i[cut]], zones[j[cut]])
    share[cut] = shapely.area(shared) / shapely.area(objects[i[cut]])
    return i, j, share


def totals(pairs, objects, zones):
    """Sum the shares by object and by zone, so that a sliver that rounds to 0 does not count."""
    i, j, share = pairs
    return np.bincount(i, share, objects), np.bincount(j, share, zones)


@against("shapely")
def test_fraction_inside_pairs(group):
    count, across = group.size(200_000), group.size(120)
    corners = scenes.corners(scenes.scatter(count, side=across * CELL))
    rings = gk.xyxy_to_polygons(gk.tile_windows((across * CELL,) * 2, (CELL, CELL), (0, 0)))
    objects = gk.Detections.from_oriented_boxes(corners)
    group.time(
        "`fraction_inside_pairs`, 200,000 rotated boxes in 14,400 zones",
        {
            OURS: partial(gk.fraction_inside_pairs, objects, rings),
            "shapely": partial(pairs_by_shapely, corners, rings),
        },
        answer=partial(totals, objects=count, zones=len(rings)),
    )
