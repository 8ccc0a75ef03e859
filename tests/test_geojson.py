import datetime
import json
import runpy
import sys

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import geomkit as gk
from tests.support import quadratic_scenes, random_input
from tests.support.public_data import ROOT
from tests.support.shapely_shapes import KINDS, detections_of, of_mask, regions_of

SQUARE = np.array([[0, 0], [6, 0], [6, 6], [0, 6]])


def shapes_of(source):
    """Return the geometries after a trip through strict JSON. Each must be valid and well wound."""
    collection = json.loads(json.dumps(source.__geo_interface__, allow_nan=False))
    assert collection["type"] == "FeatureCollection"
    shapes = []
    for feature in collection["features"]:
        if (geometry := feature["geometry"]) is None:
            shapes.append(shapely.Polygon())
            continue
        parts = geometry["coordinates"]
        for outer, *holes in [parts] if geometry["type"] == "Polygon" else parts:
            assert all(ring[0] == ring[-1] for ring in (outer, *holes))
            assert shapely.LinearRing(outer).is_ccw
            assert not any(shapely.LinearRing(hole).is_ccw for hole in holes)
        shapes.append(shapely.geometry.shape(geometry))
        assert shapes[-1].is_valid, shapely.is_valid_reason(shapes[-1])
    return np.array(shapes, dtype=object)


@pytest.mark.parametrize("kind", KINDS)
def test_the_most_precise_geometry_is_written_without_shapely(kind, monkeypatch):
    rng = np.random.default_rng(0)
    boxes = np.column_stack([rng.uniform(25, 45, (9, 2)), rng.uniform(9, 30, (9, 3))])
    detections = detections_of(kind, boxes, rng)
    detections = detections.transform([[1, 0, 0], [0, -1, 70]], resolution_wh=(70, 70))
    assert shapely.equals(shapes_of(detections), regions_of(detections, kind)).all()
    monkeypatch.setitem(sys.modules, "shapely", None)
    assert len(detections.__geo_interface__["features"]) == 9


@given(random_input.rngs)
def test_tangles_on_a_grid_become_valid_and_cover_the_same(rng):
    def ring():
        return rng.integers(0, 5, (rng.integers(2, 7), 2))

    def some(make):
        return [make() for _ in range(rng.choice([1, 1, 2, 3]))]

    shapes = gk.Polygons([some(lambda: some(ring)) for _ in range(8)])
    written = shapes_of(gk.Detections.from_polygons(shapes))
    np.testing.assert_allclose(shapely.area(written), shapes.area, atol=1e-9)
    np.testing.assert_allclose(gk.polygon_iou_aligned(shapes, written), shapes.area > 0, atol=1e-9)


@given(random_input.rngs, st.sampled_from([0.3, 0.55, 0.8]))
def test_pixels_that_touch_at_corners_are_valid(rng, density):
    masks = rng.random((3, 9, 11)) < density
    detections = gk.Detections(np.zeros((3, 4)), masks)
    for source in (detections, detections.to_geometry("polygons")):
        assert shapely.equals(shapes_of(source), [of_mask(mask) for mask in masks]).all()


def test_no_mask_needs_shapely(monkeypatch):
    monkeypatch.setitem(sys.modules, "shapely", None)
    diagonal = gk.Detections(np.zeros((1, 4)), np.eye(3, dtype=bool)[None])
    assert len(diagonal.__geo_interface__["features"][0]["geometry"]["coordinates"]) == 3


def test_a_spiky_star_is_written_without_shapely(monkeypatch):
    monkeypatch.setitem(sys.modules, "shapely", None)
    spiky = quadratic_scenes.star(4000)
    [feature] = gk.Polygons([spiky]).__geo_interface__["features"]
    assert feature["geometry"]["coordinates"] == [[*spiky.tolist(), spiky[0].tolist()]]


@pytest.mark.parametrize("far", [0, 4e6])
@pytest.mark.parametrize(
    ("shape", "area", "needs_shapely"),
    [
        ([[SQUARE], [SQUARE + 3]], 63, True),
        ([[SQUARE], [SQUARE / 3 + 1]], 36, True),
        ([[SQUARE], [SQUARE + np.array([6, 0])]], 72, True),
        ([[np.vstack([SQUARE, SQUARE])]], 36, True),
        ([[np.vstack([SQUARE, [[0, 9]]])]], 36, True),
        ([[SQUARE, SQUARE * 2 / 3 + 1, SQUARE / 3 + 2]], 20, True),
        ([[SQUARE, SQUARE * 2 / 3 + 1], [SQUARE / 3 + 2]], 24, False),
        ([[SQUARE[[0, 0, 3, 2, 2, 1, 0]], SQUARE[:2] / 3 + 1], [SQUARE[:1]]], 36, False),
        ([[SQUARE[:2]]], 0, False),
        ([], 0, False),
    ],
)
def test_shapely_is_asked_only_where_rings_meet(shape, area, needs_shapely, far, monkeypatch):
    moved = [[ring + far for ring in part] for part in shape]
    detections = gk.Detections.from_polygons([SQUARE, moved])
    assert shapely.area(shapes_of(detections)).tolist() == [36, area]
    monkeypatch.setitem(sys.modules, "shapely", None)
    if needs_shapely:
        with pytest.raises(ImportError, match=r"row 1 .*pip install shapely"):
            _ = detections.__geo_interface__
    else:
        assert (detections.__geo_interface__["features"][1]["geometry"] is None) == (not area)


def test_merged_polygons_are_dissolved():
    pair = gk.Detections.from_polygons([SQUARE, SQUARE + 1], confidence=[0.9, 0.8])
    [merged] = shapes_of(pair.with_nmm(class_agnostic=True))
    assert merged.equals(shapely.box(0, 0, 6, 6) | shapely.box(1, 1, 7, 7))


def test_properties_are_plain():
    detections = gk.Detections.from_oriented_boxes(
        [SQUARE, SQUARE],
        confidence=np.float32([0.5, np.nan]),
        class_id=[2**62, 1],
        tracker_id=np.ma.masked_equal([7, -1], -1),
        data={
            "class_name": np.array(["café", 'a"\n']),
            "confidence": np.array([[True], [False]]),
            "camera": np.array(b"north"),
            "seen": np.array(["2024-05-01", "NaT"], "datetime64[ns]"),
            3: [np.int8(1), datetime.date(2024, 5, 1)],
            "depth": [np.inf, 2.5],
            "embedding": np.zeros((2, 5)),
            "tags": [["a"], []],
        },
    )
    features = json.loads(json.dumps(detections.__geo_interface__, allow_nan=False))["features"]
    first, second = (feature["properties"] for feature in features)
    assert {key: [first[key], second[key]] for key in first} == {
        "confidence": [0.5, None],
        "class_id": [2**62, 1],
        "tracker_id": [7, None],
        "class_name": ["café", 'a"\n'],
        "data.confidence": [True, False],
        "camera": ["north", "north"],
        "seen": ["2024-05-01T00:00:00.000000000", None],
        "3": [1, "2024-05-01"],
        "depth": [None, 2.5],
    }


def test_no_rows_give_no_features():
    assert gk.Detections.empty().__geo_interface__["features"] == []


def test_geopandas_takes_detections():
    geopandas = pytest.importorskip("geopandas")
    detections = gk.Detections.from_polygons(
        [[[SQUARE], [SQUARE + 3]], SQUARE, []], class_id=[4, 5, 6]
    )
    frame = geopandas.GeoDataFrame.from_features(detections)
    assert frame.area.tolist()[:2] == [63, 36] and frame["class_id"].tolist() == [4, 5, 6]
    assert frame.dissolve().area.tolist() == [63]
    assert gk.fraction_inside(detections[1], frame[:2]).tolist() == [[1, 1]]


def test_what_pandas_calls_missing_is_null_and_no_column_hides_the_shapes():
    pandas = pytest.importorskip("pandas")
    data = {"seen": [pandas.NA, pandas.NaT], "geometry": ["round", "flat"]}
    features = gk.Detections.from_polygons([SQUARE, SQUARE], data=data).__geo_interface__
    assert [feature["properties"] for feature in features["features"]] == [
        {"seen": None, "data.geometry": shape} for shape in data["geometry"]
    ]


@pytest.mark.parametrize("make", [gk.Polygons, gk.Detections.from_polygons])
def test_our_own_containers_are_never_read_as_one_shape(make):
    two = make([SQUARE, SQUARE + 9])
    for attempt in (
        lambda: gk.Polygons([two]),
        lambda: gk.polygon_to_mask(two, (9, 9), rule="coco"),
    ):
        with pytest.raises((TypeError, ValueError)):
            attempt()
    assert gk.fraction_inside(gk.Detections(np.array([[0, 0, 6, 6]])), two).tolist() == [[1, 0]]


def test_the_recipe_counts_each_car_once_and_covered_ground_once(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["count_by_zone.py", str(tmp_path)])
    example = runpy.run_path(str(ROOT / "docs/examples/count_by_zone.py"))
    features = json.loads((tmp_path / "cars.geojson").read_text())["features"]
    assert len(features) == len(example["truth"])
    cars = np.array([shapely.geometry.shape(feature["geometry"]) for feature in features])
    lots = regions_of(example["lots"], "polygons")
    shares = shapely.area(shapely.intersection(cars[:, None], lots)) / shapely.area(cars)[:, None]
    expected = [[*example["LOTS"]][row.argmax()] if row.max() >= 0.25 else None for row in shares]
    assert [feature["properties"]["lot"] for feature in features] == expected
    assert example["counts"].tolist() == [expected.count(name) for name in example["LOTS"]]
    ground = shapely.area(shapely.intersection(lots, shapely.union_all(cars)))
    np.testing.assert_allclose(example["covered"], ground / shapely.area(lots))
    assert ground.sum() < shapely.area(cars) @ shares.sum(axis=1) - 0.1


def test_polygons_are_features_without_properties():
    shapes = gk.Polygons([SQUARE[::-1], [[SQUARE], [SQUARE + 3]], []])
    assert shapely.area(shapes_of(shapes)).tolist() == [36, 63, 0]
    assert [feature["properties"] for feature in shapes.__geo_interface__["features"]] == [{}] * 3
