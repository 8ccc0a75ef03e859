"""Many objects in many zones."""

from functools import partial

import numpy as np
import shapely

import geomkit as gk
from benchmarks.groups import against
from tests.support import scenes

CELL = 200


def by_shapely(corners, rings):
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
            "geomkit": partial(gk.fraction_inside_pairs, objects, rings),
            "shapely": partial(by_shapely, corners, rings),
        },
        answer=partial(totals, objects=count, zones=len(rings)),
    )
