"""`Detections.transform`, and keypoints in `translate`."""

import cv2
import numpy as np
import pytest
import shapely
import supervision as sv
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

import geomkit as gk
from geomkit.compact import CompactMask
from tests.support import random_input
from tests.support.shapely_shapes import KINDS, detections_of, regions_of

HORIZON_AT_100 = [[1, 0, 0], [0, 1, 0], [0, -0.01, 1]]


def perspective(rng):
    spread = [[0.5, 0.5, 9], [0.5, 0.5, 9], [0.002, 0.002, 0]]
    return (np.eye(3) + rng.uniform(-0.9, 0.9, (3, 3)) * spread) * rng.choice([1, -3])


def by_opencv(points, matrix):
    return cv2.perspectiveTransform(np.array(points, float).reshape(1, -1, 2), matrix)[0]


@pytest.mark.parametrize("kind", ["boxes", "corners", "polygons"])
@given(random_input.rngs)
def test_shapes_go_where_opencv_takes_their_points(kind, rng):
    detections, matrix = detections_of(kind, random_input.angled(rng, 5, 70), rng), perspective(rng)
    before, moved = detections[:], detections.transform(matrix)
    expected = shapely.transform(
        regions_of(detections, kind), lambda points: by_opencv(points, matrix)
    )
    np.testing.assert_allclose(moved.xyxy, shapely.bounds(expected), atol=1e-9)
    if kind != "boxes":
        assert shapely.hausdorff_distance(regions_of(moved, kind), expected).max() < 1e-9
    assert detections == before and moved.confidence.tolist() == detections.confidence.tolist()


@given(random_input.rngs)
def test_each_new_pixel_shows_the_old_one_under_its_centre(rng):
    masks, matrix = random_input.masks(rng, 3, side=40), perspective(rng)
    masks[0] = True
    centres = np.indices((50, 45)).reshape(2, -1).T[:, ::-1] + 0.5
    x, y = np.floor(by_opencv(centres, np.linalg.inv(matrix))).astype(int).T
    padded = np.pad(masks, [(0, 0), (1, 1), (1, 1)])
    expected = padded[:, y.clip(-1, 31) + 1, x.clip(-1, 40) + 1].reshape(3, 50, 45)
    detections = gk.Detections(random_input.boxes(rng, 3, 40), masks)
    dense = detections.transform(matrix, resolution_wh=(45, 50))
    compact = detections.to_compact_masks().transform(matrix, resolution_wh=(45, 50))
    np.testing.assert_array_equal(dense.mask, expected)
    assert type(dense.mask) is np.ndarray and type(compact.mask) is CompactMask
    assert compact.mask == expected
    left = expected.any(axis=(1, 2))
    np.testing.assert_array_equal(dense.xyxy[left], sv.mask_to_xyxy(expected[left]) + [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("matrix", "by_numpy"),
    [
        ([[-1, 0, 40], [0, 1, 0]], lambda masks: masks[:, :, ::-1]),
        ([[0, 1, 0], [-1, 0, 40]], lambda masks: np.rot90(masks, axes=(1, 2))),
        ([[3, 0, 0], [0, 2, 0]], lambda masks: masks.repeat(2, axis=1).repeat(3, axis=2)),
        ([[0.5, 0, 0], [0, 1, -4]], lambda masks: masks[:, 4:, 1::2]),
    ],
)
def test_flips_turns_and_letterboxes_are_exact(matrix, by_numpy):
    masks = random_input.masks(np.random.default_rng(0), 5, side=40)
    expected = by_numpy(masks)
    detections = gk.Detections(np.zeros((5, 4)), masks)
    moved = detections.transform(matrix, resolution_wh=expected.shape[:0:-1])
    np.testing.assert_array_equal(moved.mask, expected)


def test_a_mask_that_leaves_the_canvas_keeps_its_box():
    detections = gk.Detections(np.array([[0, 0, 4, 4]]), np.ones((1, 4, 4), dtype=bool))
    moved = detections.transform([[1, 0, 50], [0, 1, 0]], resolution_wh=(9, 9))
    assert moved.xyxy.tolist() == [[50, 0, 54, 4]] and not moved.mask.any()


@pytest.mark.parametrize(
    "matrix", [[[0.1, 0, 5e5], [0, -0.1, 4e6]], [[1e-7, 0, 9], [0, -1e-7, 50]]]
)
def test_float32_goes_to_a_map_and_back(matrix):
    corners = random_input.quads(np.random.default_rng(0), 9).astype(np.float32)
    back = np.linalg.inv([*matrix, [0, 0, 1]])
    again = gk.Detections.from_oriented_boxes(corners).transform(matrix).transform(back)
    np.testing.assert_allclose(again["xyxyxyxy"], corners, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_no_rows_keep_their_kind(kind):
    nothing = detections_of(kind, np.empty((0, 5)), np.random.default_rng(0))
    assert nothing.transform(np.eye(3), resolution_wh=(70, 70)) == nothing


@pytest.mark.parametrize("kind", KINDS)
def test_a_shape_across_the_horizon_is_refused(kind):
    boxes = np.array([[50, 20, 20, 20, 0.3], [50, 100, 20, 20, 0.3]])
    detections = detections_of(kind, boxes, np.random.default_rng(0), side=130)
    with pytest.raises(ValueError, match="`detections` row 1 reaches the horizon"):
        detections.transform(HORIZON_AT_100, resolution_wh=(99, 99))


def test_only_the_finest_geometry_must_clear_the_horizon():
    diamond = gk.Detections.from_oriented_boxes([[30, 0, 60, 30, 30, 60, 0, 30]])
    matrix = np.array([[1, 0, 0], [0, 1, 0], [-0.01, -0.01, 1]])
    expected = by_opencv(diamond["xyxyxyxy"], matrix)
    np.testing.assert_allclose(diamond.transform(matrix)["xyxyxyxy"][0], expected)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.eye(2), r"`matrix` has shape \(2, 2\)"),
        ([[1, 0, 0], [0, np.inf, 0]], "`matrix` row 1"),
        ([[1, 0, 0], [0, 0, 5]], "cannot be inverted"),
        (np.arange(1, 10).reshape(3, 3) / 10, "cannot be inverted"),
        ([[1e300, 0, 0], [0, 1e300, 0]], "takes `detections` row 0 beyond"),
    ],
)
def test_bad_matrices_are_refused(matrix, message):
    with pytest.raises(ValueError, match=message):
        gk.Detections(np.array([[0, 0, 4, 1e10]])).transform(matrix)


@pytest.mark.parametrize("compact", [False, True])
def test_without_a_canvas_masks_become_their_exact_polygons(compact):
    boxes = random_input.angled(rng := np.random.default_rng(0), 5, 70)
    masked = detections_of("masks", boxes, rng)
    to_map = [[0.5, 0, 5e5], [0, -0.5, 4e6]]
    moved = (masked.to_compact_masks() if compact else masked).transform(to_map)
    expected = shapely.transform(
        regions_of(masked, "masks"), lambda p: p * [0.5, -0.5] + [5e5, 4e6]
    )
    found = [
        shapely.geometry.shape(each["geometry"]) for each in moved.__geo_interface__["features"]
    ]
    assert moved.mask is None and shapely.equals(found, expected).all()
    assert moved.area.tolist() == (masked.area / 4).tolist()


def test_without_a_canvas_a_mask_stands_in_only_for_a_blank_polygon():
    both = gk.Detections.from_polygons([[[0, 0], [2, 0], [0, 2]], []], mask=np.ones((2, 2, 2)))
    assert both.transform(np.eye(3)).area.tolist() == [2, 4]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        (np.eye(3), [9.5, 8, 52, 41]),
        ([[-2, 0, 140], [0, 1, 5]], [36, 13, 121, 46]),
        (cv2.getRotationMatrix2D((35, 35), 90, 1), [8, 18, 41, 60.5]),
    ],
)
def test_a_matrix_that_keeps_boxes_upright_maps_the_detectors_box(kind, matrix, expected):
    found = detections_of(kind, np.array([[30, 25, 30, 12, 0.4]]), np.random.default_rng(0))
    found.xyxy = np.array([[9.5, 8, 52, 41]])
    for canvas in (None, (140, 70)):
        np.testing.assert_allclose(found.transform(matrix, resolution_wh=canvas).xyxy, [expected])


@pytest.mark.parametrize("kind", KINDS)
@given(random_input.rngs, st.booleans())
def test_area_follows_the_shape(kind, rng, is_affine):
    detections, matrix = detections_of(kind, random_input.angled(rng, 4, 70), rng), perspective(rng)
    matrix[2, :2] *= not is_affine
    regions = regions_of(detections, kind)
    detections["area"] = shapely.area(regions)
    expected = shapely.area(shapely.transform(regions, lambda points: by_opencv(points, matrix)))
    np.testing.assert_allclose(detections.transform(matrix, resolution_wh=(9, 9))["area"], expected)


@given(random_input.rngs)
def test_heading_follows_a_step_from_the_centre(rng):
    boxes, matrix = random_input.angled(rng, 5, 70), perspective(rng) * [rng.choice([1, -1]), 1, 1]
    detections, heading = detections_of("corners", boxes, rng), rng.uniform(-6, 6, 5)
    detections["heading"] = heading
    ahead = boxes[:, :2] + 1e-4 * np.column_stack([np.cos(heading), np.sin(heading)])
    step = (by_opencv(ahead, matrix) - by_opencv(boxes[:, :2], matrix)) @ [1, 1j]
    turned = np.exp(1j * detections.transform(matrix)["heading"])
    np.testing.assert_allclose(turned, step / np.abs(step), atol=1e-6)


def test_columns_keep_their_form_and_only_numbers_follow():
    def mapped(key, column, matrix=((0, -2, 9), (2, 0, 0))):
        return gk.Detections(np.ones((2, 4)), data={key: column}).transform(matrix)[key]

    assert mapped("area", [1, 3]) == [4, 12]
    assert mapped("area", np.array(2)).tolist() == [8, 8]
    assert mapped("area", np.ma.masked_equal([[5], [-1]], -1)).tolist() == [[20], [None]]
    assert mapped("area", ["north", "south"]) == ["north", "south"]
    assert mapped("heading", np.array([True, False])).tolist() == [True, False]
    assert mapped("heading", [0.0, np.nan]) == pytest.approx([np.pi / 2, np.nan], nan_ok=True)
    assert mapped("heading", [0, 270], [[2, 0, 5], [0, 2, 5]]) == [0, 270]
    with pytest.raises(ValueError, match=r"heading'\]` row 1 .* radians"):
        mapped("heading", [0, 270])


def test_keypoints_move_as_in_supervisions_slicer():
    points = np.array([[[0, 0], [3, 4], [np.nan, np.nan], [0, 7]]], np.float32)
    fields = {"xyxy": np.array([[0.0, 0, 9, 9]]), "confidence": np.ones(1), "class_id": np.ones(1)}
    slicer = sv.InferenceSlicer(
        lambda _: sv.Detections(**fields, data={"keypoints_xy": points.copy()}),
        slice_wh=(50, 50),
        overlap_wh=(0, 0),
    )
    expected = slicer(np.zeros((50, 100, 3), np.uint8))["keypoints_xy"][1:]
    detections = gk.Detections(**fields, data={"keypoints_xy": points})
    for moved in (detections.translate((50, 0)), detections.transform([[1, 0, 50], [0, 1, 0]])):
        np.testing.assert_array_equal(moved["keypoints_xy"], expected)
    assert points[0, 1].tolist() == [3, 4]


def test_keypoints_may_be_ragged_or_carry_a_score():
    ragged = [[[1, 2, 0.5], [3, 4, 0.25]], [], [[5, 6, 1]]]
    detections = gk.Detections(np.zeros((3, 4)), data={"keypoints_xy": ragged})
    moved = detections.transform([[2, 0, 0], [0, 1, 10]])["keypoints_xy"]
    expected = [[[2 * x, y + 10, score] for x, y, score in row] for row in ragged]
    assert [row.tolist() for row in moved] == expected
    detections["keypoints_xy"] = np.arange(3)
    with pytest.raises(ValueError, match=r"keypoints_xy'\]` has shape \(3,\)"):
        detections.translate((1, 1))


def test_rasterios_affine_is_a_matrix():
    affine = pytest.importorskip("affine")
    matrix = affine.Affine(0.5, 0.1, 500_000, 0.2, -0.5, 4_000_000)
    corners = [[(10, 0), (20, 10), (10, 20), (0, 10)]]
    on_map = gk.Detections.from_oriented_boxes(corners).transform(matrix)
    matrix.itransform(corners[0])
    np.testing.assert_allclose(on_map["xyxyxyxy"], corners, rtol=1e-15)


TARGETS = dict(zip(["boxes", "obb", "masks", "polygons"], KINDS, strict=True))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", KINDS)
def test_each_geometry_becomes_each_other(kind, target):
    rng = np.random.default_rng(0)
    boxes = np.column_stack([rng.uniform(25, 45, (6, 2)), rng.uniform(9, 30, (6, 3))])
    source = detections_of(kind, boxes, rng)
    source["name"] = list("abcdef")
    result = source.to_geometry(target, resolution_wh=(70, 70))
    before, after = regions_of(source, kind), regions_of(result, TARGETS[target])

    assert set(result.data) == {"name"} | {
        "obb": {"xyxyxyxy"},
        "polygons": {"geomkit_polygons"},
    }.get(target, set())
    assert isinstance(result.mask, gk.CompactMask) if target == "masks" else result.mask is None
    assert result.confidence.tolist() == source.confidence.tolist()
    assert not np.shares_memory(result.xyxy, source.xyxy)
    np.testing.assert_allclose(result.xyxy, shapely.bounds(after), atol=1e-9)
    if target == "masks" and kind != "masks":
        for region, mask in zip(before, result.mask, strict=True):
            outer, *holes = (
                coco_mask.decode(coco_mask.frPyObjects([np.ravel(ring.coords).tolist()], 70, 70))
                for ring in (region.exterior, *region.interiors)
            )
            assert np.array_equal(mask, (outer > sum(holes))[..., 0])
        return
    around = {"boxes": shapely.envelope, "obb": shapely.oriented_envelope}.get(target, np.asarray)
    np.testing.assert_allclose(shapely.area(after), shapely.area(around(before)))
    assert shapely.covers(shapely.buffer(after, 1e-9), before).all()


@pytest.mark.parametrize("target", TARGETS)
def test_shapes_without_area_have_none_as_any_geometry(target):
    for source in (
        gk.Detections(np.array([[5, 5, 1, 1], [5, 1, 1, 5]])).to_geometry("obb"),
        gk.Detections(np.zeros((1, 4)), np.zeros((1, 9, 9), bool)),
        gk.Detections.from_polygons([[]]),
        gk.Detections.empty(),
    ):
        result = source.to_geometry(target, resolution_wh=(9, 9))
        assert len(result) == len(source) and not result.area.any()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("source", ["masks", "polygons"])
def test_a_row_with_a_blank_shape_keeps_its_box(source, target):
    rows = gk.Detections.from_polygons([[], [[1, 1], [4, 1], [4, 3], [1, 3]]])
    rows = rows.to_geometry(source, resolution_wh=(9, 9))
    rows.xyxy = np.array([[2, 2, 6.5, 4], [0, 0, 5, 5]])
    result = rows.to_geometry(target, resolution_wh=(9, 9))
    assert result.xyxy.tolist() == [[2, 2, 6.5, 4], [1, 1, 4, 3]]
    assert result.area.tolist() == [9 if target in ("boxes", "obb") else 0, 6]


def test_a_row_with_a_blank_shape_keeps_its_corners():
    diamond = gk.Detections.from_oriented_boxes([[4, 0, 8, 4, 4, 8, 0, 4]])
    diamond.mask = np.zeros((1, 9, 9), bool)
    assert diamond.to_geometry("obb").area.tolist() == [32]


def test_the_canvas_of_new_masks():
    boxes = gk.Detections(np.array([[1, 1, 5, 3]]))
    with pytest.raises(ValueError, match="`resolution_wh` is None"):
        boxes.to_geometry("masks")
    masks = boxes.to_geometry("masks", resolution_wh=(8, 4))
    assert masks.to_geometry("masks") == masks
    assert masks.to_geometry("masks", resolution_wh=(3, 9)).xyxy.tolist() == [[1, 1, 3, 3]]
    masks["geomkit_polygons"] = [[[1, 1], [3, 1], [3, 2], [1, 2]]]
    filled = masks.to_geometry("masks")
    assert (filled.mask.shape, filled.area.tolist()) == ((1, 4, 8), [2])


@pytest.mark.parametrize("target", ["obb", "masks", "polygons"])
def test_the_error_for_a_missing_geometry_says_how_to_derive_it(target):
    boxes = gk.Detections(np.array([[1, 1, 5, 3]]))
    with pytest.raises(ValueError, match=rf"to_geometry\('{target}'\)"):
        gk.match_detections(boxes, boxes, class_agnostic=True, metric_target=target)
