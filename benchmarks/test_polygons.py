"""Simplifying and writing outlines."""

from functools import partial

import numpy as np
import pytest
import shapely

import geomkit as gk
from benchmarks import samples
from benchmarks.groups import OURS, TENTH, Call, against

# The methods keep different vertices, so the answers are the shares of the area that they keep.
SAME_SHARE = 0.05


@against("shapely")
@pytest.mark.parametrize("bound", [{"tolerance": 1}, {"min_iou": 0.95}], ids=["tolerance", "iou"])
def test_simplify_polygon(group, bound):
    """Shapely has only a tolerance, and builds each polygon in the call."""
    rings = [rings[0] for rings in samples.coco_objects(group.size(830))]
    whole = gk.Polygons(rings).area.sum()
    calls = {
        OURS: lambda: [gk.simplify_polygon(ring, **bound) for ring in rings],
        "shapely": Call(
            lambda: [shapely.Polygon(ring).simplify(1) for ring in rings], tolerance=SAME_SHARE
        ),
    }
    [(name, value)] = bound.items()
    title = f"`simplify_polygon({name}={value})`, a call for each of 830 COCO outlines"
    group.time(title, calls, answer=lambda shapes: gk.Polygons(shapes).area.sum() / whole)


@against("shapely")
@pytest.mark.parametrize("kind", ["polygons", "masks"])
def test_simplify_detections(group, kind):
    """Shapely gets ready geometries: for masks, their outlines."""
    objects = samples.coco_objects(group.size(830))
    rows = gk.Detections.from_polygons([[[ring] for ring in rings] for rings in objects])
    rows = rows.to_geometry(kind, resolution_wh=(640, 640))
    features, whole = rows.__geo_interface__["features"], rows.area.sum()
    ready = [shapely.geometry.shape(row["geometry"]) for row in features if row["geometry"]]
    calls = {
        OURS: Call(partial(rows.simplify, tolerance=1), lambda new: new.area.sum() / whole),
        "shapely": Call(
            partial(shapely.simplify, np.array(ready), 1),
            lambda shapes: shapely.area(shapes).sum() / whole,
            SAME_SHARE,
        ),
    }
    group.time(f"`Detections.simplify(tolerance=1)`, 830 COCO {kind}", calls)


@against("supervision")
def test_approximate_polygon(group):
    rings = [rings[0].astype(np.float32) for rings in samples.coco_objects(40)]
    calls = samples.in_both(lambda lib: lambda: [lib.approximate_polygon(r, 0.5) for r in rings])
    group.time("`approximate_polygon`, 40 COCO outlines", calls)


def geojson_of_noise(pixels):
    side = round(pixels**0.5)
    mask = np.random.default_rng(0).random((1, side, side)) < 0.9
    return partial(
        getattr, gk.Detections(np.array([[0, 0, side, side]]), mask), "__geo_interface__"
    )


@against(TENTH)
def test_geojson(group):
    group.time_growth("GeoJSON of a noisy mask, 1,000,000 pixels", geojson_of_noise, 1_000_000)
