"""What `test_drop_in.py` cannot compare with supervision."""

import copy
import json
import pickle
import tracemalloc
from dataclasses import dataclass, replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import shapely
import supervision as sv
from PIL import Image

import geomkit as gk
from tests.support import random_input, scenes
from tests.support.dtypes import widened
from tests.support.tensors import tensor_forms

BOX = np.array([[0, 0, 1, 1]])


@pytest.fixture
def detections():
    return gk.Detections(**random_input.fields(np.random.default_rng(0), 9, "both"))


def test_equality_is_by_value(detections):
    as_arrays = {key: np.array(column) for key, column in detections.data.items()}
    assert detections == replace(
        detections, class_id=detections.class_id.astype(float), data=as_arrays
    )
    ragged = replace(
        detections, data={"k": [np.arange(n) for n in range(9)]}, metadata={"m": np.eye(2)}
    )
    assert ragged == ragged[:]
    for other in (
        detections[:8],
        replace(detections, mask=None),
        replace(detections, metadata={}),
        ragged,
        3,
    ):
        assert detections != other
    assert gk.Detections.empty() != gk.Detections(np.empty((0, 4)))
    unknown = replace(detections, confidence=np.full(9, np.nan))
    assert unknown == unknown != unknown[:]
    assert detections == mock.ANY
    with pytest.raises(TypeError, match="unhashable"):
        hash(detections)


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d[:],
        lambda d: d.translate((0, 0), resolution_wh=(70, 61)),
        lambda d: d.with_nms(1),
        lambda d: d.with_nmm(1),
        lambda d: d.with_nmm(0.1),
        lambda d: d.with_soft_nms(),
        lambda d: gk.Detections.merge([d]),
    ],
)
def test_results_share_nothing_with_their_source(detections, change):
    result = change(detections)
    for name in ("xyxy", "mask", "confidence", "class_id", "tracker_id"):
        assert not np.shares_memory(getattr(result, name), getattr(detections, name))
    assert not np.shares_memory(result["xyxyxyxy"], detections["xyxyxyxy"])
    assert result["name"] is not detections["name"] and result.metadata is not detections.metadata


def test_translate_moves_every_geometry(detections):
    moved = detections.translate((30, 5), resolution_wh=(100, 66))
    assert (moved.xyxy == detections.xyxy + [30, 5, 30, 5]).all()
    assert (moved["xyxyxyxy"] == detections["xyxyxyxy"] + [30, 5]).all()
    assert (moved.mask == np.pad(detections.mask, [(0, 0), (5, 0), (30, 0)])).all()
    assert moved["name"] == detections["name"] and moved.metadata == detections.metadata
    assert detections[[]].translate((1, 1), resolution_wh=(3, 2)).mask.shape == (0, 2, 3)
    with pytest.raises(ValueError, match="resolution_wh"):
        detections.translate((30, 5))
    with pytest.raises(ValueError, match="whole pixels"):
        detections.translate((0.5, 0), resolution_wh=(100, 66))


@pytest.mark.parametrize(
    "form", [lambda c: c, lambda c: c.reshape(-1, 8), list, lambda c: c[:, [0, 1, 3, 2]]]
)
def test_merged_corners_enclose_their_members_at_map_coordinates(form):
    quads = gk.cxcywhr_to_xyxyxyxy([[5e5, 4e6, 4, 2, 0.5], [5e5 + 0.5, 4e6, 4, 2, 0.6]])
    pair = gk.Detections(
        gk.xyxyxyxy_to_xyxy(quads), None, np.array([0.9, 0.8]), data={"xyxyxyxy": form(quads)}
    )
    merged = pair.with_nmm(class_agnostic=True)["xyxyxyxy"]
    assert type(merged) is type(form(quads)) and np.shape(merged)[1:] == np.shape(form(quads))[1:]
    outline = shapely.Polygon(np.reshape(merged, (4, 2)))
    assert outline.buffer(1e-8).covers(shapely.multipoints(quads.reshape(-1, 2)))
    assert not outline.buffer(-1e-3).covers(shapely.multipoints(quads.reshape(-1, 2)))
    assert gk.xyxyxyxy_to_cxcywhr(merged)[0, 4] == pytest.approx(0.5)


def test_a_group_without_box_area_keeps_its_leaders_score():
    pair = gk.Detections(np.zeros((2, 4)), np.ones((2, 2, 2), bool), np.array([0.25, 0.75]))
    assert pair.with_nmm(class_agnostic=True).confidence.tolist() == [0.75]


def test_a_merged_row_of_blank_polygons_keeps_the_box_around_its_members():
    boxes, data = np.array([[1, 1, 5, 5], [1, 1, 6, 5]]), {"geomkit_polygons": [[], []]}
    pair = gk.Detections(boxes, confidence=np.array([0.9, 0.8]), data=data)
    assert pair.with_nmm(0.5, True, overlap_on="box").xyxy.tolist() == [[1, 1, 6, 5]]


def test_a_blank_mask_is_anchored_at_its_box():
    blank = gk.Detections(np.array([[0, 0, 3, 5]]), np.zeros((1, 2, 2), bool))
    assert blank.get_anchors_coordinates("center_of_mass").tolist() == [[1.5, 2.5]]


@pytest.mark.parametrize("labels", [["a", "b", "a"], [2**62, 2**62 + 1, 2**62], [-1, 0.5, -1]])
def test_any_labels_separate_classes(labels):
    same = gk.Detections(
        np.tile([0, 0, 2, 2], (3, 1)), None, np.ones(3), np.array(labels), np.arange(3)
    )
    assert same.with_nms().tracker_id.tolist() == [0, 1]


def test_a_mask_that_is_not_bool_warns_and_counts_alike(detections):
    with pytest.warns(UserWarning, match="mask != 0"):
        bright = replace(detections, mask=detections.mask * np.uint8(255))
        assert bright.with_nmm(0.1) == detections.with_nmm(0.1)
    assert (bright.area == detections.mask.sum(axis=(1, 2))).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tracker_id": None}, "tracker_id"),
        ({"mask": np.ones((9, 2, 2), bool)}, "mask size"),
        ({"data": {}}, "data"),
        ({"metadata": {"camera": 4}}, "metadata"),
    ],
)
def test_merge_names_what_differs(detections, change, message):
    with pytest.raises(ValueError, match=f"items 0 and 2 differ in .*{message}"):
        gk.Detections.merge([detections, gk.Detections.empty(), replace(detections, **change)])


def test_results_never_overflow_in_silence():
    with pytest.raises(ValueError, match="`xyxy` row 0"):
        _ = gk.Detections(np.array([[0, 0, 1e20, 1e20]], np.float32)).area
    with pytest.raises(ValueError, match="`confidence`"):
        gk.Detections(np.array([[0, 0, 1, 1]] * 2), None, np.full(2, 1e300)).with_nmm(0.5, True)
    flat = np.array([[0, 0, 1e10, 1e-310]])
    assert np.isnan(gk.Detections(flat).box_aspect_ratio) and gk.xyxy_to_xcycarh(flat)[0, 2] == 0


def test_the_result_of_where_selects_rows(detections):
    assert detections[np.where(detections.class_id == 1)] == detections[detections.class_id == 1]


def compare_and_merge(make):
    """`make(1)` must equal itself and its copies, and differ from `make(2)` and other things."""
    one = gk.Detections(BOX, metadata={"key": make(1)})
    for same in (one, one[:], pickle.loads(pickle.dumps(one))):
        assert one == same and len(gk.Detections.merge([one, same])) == 2
    for value in (make(2), None, "text", [7, 8], np.full((2, 2), 7), {}):
        other = gk.Detections(BOX, metadata={"key": value})
        assert one != other and other != one
        with pytest.raises(ValueError, match="differ in `metadata`"):
            gk.Detections.merge([one, other])


@pytest.mark.parametrize(
    "make",
    [
        lambda n: Image.new("L", (2, 2), n),
        lambda n: pd.DataFrame({"a": [np.nan, n]}),
        lambda n: pd.DataFrame({n: [1, 2]}),
        lambda n: pd.Series([1, 2], index=[0, n]),
        lambda n: [float("nan"), n],
        lambda n: np.array([np.nan, n]),
        lambda n: np.array(n),
        lambda n: np.ma.array([1, 2, 3], mask=np.arange(3) == n),
        lambda n: scipy.sparse.csr_matrix(np.eye(2) * n),
        lambda n: SimpleNamespace(matrix=np.eye(2) * n),
        lambda n: np.array([2**60 + 1]) if n == 1 else np.array([2.0**60]),
        lambda n: {"deep": ({n}, b"bytes")},
    ],
)
def test_anything_in_metadata_is_compared_by_value(make):
    compare_and_merge(make)


def test_tensors_in_metadata_are_compared_by_value():
    compare_and_merge(lambda n: tensor_forms(np.eye(2) * n)[1])


def test_merge_does_not_read_metadata_that_the_parts_share():
    class Unread(dict):
        def __getitem__(self, key):
            raise AssertionError(key)

    part = gk.Detections(BOX, metadata={"names": Unread(car=0)})
    assert len(gk.Detections.merge([part, part, part[:]])) == 3


@pytest.mark.parametrize(
    ("first", "second", "kind"),
    [
        (np.array([2**60 + 1], "u8"), np.array([-1], "i8"), "i"),
        (np.array([2**64 - 1], "u8"), np.array([1], "i1"), "u"),
        (np.array([3], "i8"), np.array([0.5], "f4"), "f"),
        (np.array(["a"]), np.array(["longer"]), "U"),
        (np.array([2**64 - 1], "u8"), np.array([-1], "i8"), "O"),
        (np.array([2**60 + 1], "i8"), np.array([0.5]), "O"),
        (np.array([0]), np.array(["a"]), "O"),
        (np.array([b"a"]), np.array(["a"]), "O"),
    ],
)
def test_merge_keeps_values_exact_or_refuses(first, second, kind):
    expected = first.tolist() + second.tolist()
    column = gk.Detections.merge(gk.Detections(BOX, data={"k": v}) for v in (first, second))["k"]
    assert (column.tolist(), column.dtype.kind) == (expected, kind)
    for name in ("class_id", "tracker_id"):
        parts = [gk.Detections(BOX, **{name: ids}) for ids in (first, second)]
        if kind == "O":
            with pytest.raises(ValueError, match=f"`{name}`.*one dtype"):
                gk.Detections.merge(parts)
        else:
            assert getattr(gk.Detections.merge(parts), name).tolist() == expected


def test_classes_that_mix_text_and_numbers_are_refused():
    mixed = gk.Detections.from_arrays(BOX.repeat(2, 0), confidence=[1, 1], class_id=[0, "0"])
    assert mixed.class_id.tolist() == [0, "0"]
    with pytest.raises(TypeError, match=r"class_id` mixes text.*rows 0 and 1"):
        mixed.with_nms()


def masked_at_4(detections, name):
    column = np.ma.array(vars(detections).get(name, detections["depth"]), copy=True)
    column[4] = np.ma.masked
    given = {"data": detections.data | {name: column}} if name == "depth" else {name: column}
    return replace(detections, **given)


@pytest.mark.parametrize("name", ["xyxy", "mask", "confidence", "class_id", "tracker_id", "depth"])
def test_masked_entries_are_carried_by_indexing_and_merging(detections, name):
    masked = masked_at_4(detections, name)
    merged = gk.Detections.merge([detections[:2], masked[[4, 0]]])
    column = np.ma.getmaskarray(vars(merged).get(name, merged["depth"]))
    assert column.reshape(4, -1).any(axis=1).tolist() == [False, False, True, False]


@pytest.mark.parametrize("name", ["xyxy", "confidence", "class_id"])
def test_masked_entries_are_refused_where_they_are_read(detections, name):
    with pytest.raises(ValueError, match=f"{name}.*row 4 is masked"):
        replace(masked_at_4(detections, name), mask=None, data={}).with_nms()


@pytest.mark.parametrize(
    "method",
    [
        lambda d: d.with_nms(),
        lambda d: d.with_soft_nms(),
        lambda d: d.with_nmm(),
        lambda d: d.with_fusion(),
        lambda d: gk.Detections.fuse(d, d),
        lambda d: d.translate((1, 2)),
        lambda d: d.transform([[2, 0, 0], [0, 2, 0]]),
        lambda d: d.remap_classes(["car"]),
        lambda d: gk.merge_tiles([d], [[0, 0, 99, 99]]),
        lambda d: gk.Detections.from_arrays(**vars(d)),
        lambda d: pickle.loads(pickle.dumps(d)),
    ],
)
def test_masked_columns_keep_their_mask_through_every_method(method):
    depth = np.ma.masked_invalid([1, np.nan, 2, 3])
    given = gk.Detections.from_arrays(
        [[1, 1, 5, 5], [11, 1, 15, 5], [1, 1, 5, 6], [21, 1, 25, 5]],
        confidence=[0.9, 0.8, 0.7, 0.6],
        class_id=[0] * 4,
        tracker_id=depth,
        data={"row": np.arange(4), "class_name": ["car"] * 4},
    )
    given["depth"] = depth
    result = method(given)
    expected = depth[result["row"]].tolist()
    assert None in expected
    assert result["depth"].tolist() == result.tracker_id.tolist() == expected


def test_masked_keypoints_move_and_stay_masked():
    points = np.ma.masked_equal([[[1, 2], [-1, -1]]], -1)
    moved = gk.Detections(BOX, data={"keypoints_xy": points}).translate((10, 20))
    assert moved["keypoints_xy"].tolist() == [[[11, 22], [None, None]]]


def test_a_row_of_strided_fields_costs_only_that_row():
    table, masks = np.arange(60_000.0).reshape(-1, 6), np.eye(100, 10_000, dtype=bool)
    masks = masks.reshape(10, 10, -1).T
    detections = gk.Detections(
        table[:, :4], masks, table[:, 4], table[:, 5], data={"k": table[:, ::2]}
    )
    tracemalloc.start()
    row = detections[7]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < detections.confidence.nbytes / 4
    assert row == gk.Detections.from_arrays(
        table[7:8, :4], mask=masks[7:8], confidence=[46], class_id=[47], data={"k": table[7:8, ::2]}
    )
    assert row.mask.flags.c_contiguous


def test_a_0d_column_holds_for_every_row(detections):
    detections["frame"] = np.array(3)
    assert detections[2:]["frame"] == detections.with_nmm(0.1)["frame"] == 3
    later = replace(detections, data=detections.data | {"frame": np.array(4)})
    assert gk.Detections.merge([detections[:2], later[:1]])["frame"].tolist() == [3, 3, 4]


@pytest.mark.parametrize("values", [[0, "a"], [2**63 + 1, 1], [2**60 + 1, 0.5], [None, {}]])
def test_a_list_that_is_set_as_a_column_keeps_its_values(detections, values):
    pair = detections[:2]
    pair["key"] = values
    assert pair["key"].tolist() == values


def test_metadata_may_be_none():
    assert gk.Detections(BOX, metadata=None)[0] == gk.Detections(BOX)


def test_an_index_past_int64_is_out_of_range(detections):
    with pytest.raises(IndexError, match="`index`"):
        detections[10**400]


def test_from_arrays_takes_lists_and_tensors():
    given = {
        "xyxy": np.array([[0, 0, 4, 2], [1, 1, 2, 2]]),
        "mask": np.eye(2, dtype=bool)[:, None],
        "confidence": np.array([0.5, 0.75]),
        "class_id": np.array([7, 3]),
        "tracker_id": np.array([1, 2]),
    }
    expected = gk.Detections(**given, data={"k": given["xyxy"]}, metadata={"camera": 3})
    for form in [np.ndarray.tolist, *(lambda v, n=n: tensor_forms(v)[n] for n in range(3))]:
        detections = gk.Detections.from_arrays(
            **{name: form(value) for name, value in given.items()},
            data={"k": form(given["xyxy"])},
            metadata={"camera": 3},
        )
        assert detections == expected
        assert detections.mask.dtype == bool
        assert widened(detections.class_id.dtype) == widened(detections.tracker_id.dtype) == "i8"
        detections["k"] = form(given["xyxy"])
        assert detections[form(given["class_id"])[:0]].is_empty() and detections == expected


def test_from_arrays_keeps_ids_exact():
    for ids in ([2**63 + 1, 1], [2**63 + 1, -1], [np.uint64(2**60 + 1), np.int64(-1)]):
        detections = gk.Detections.from_arrays(BOX.repeat(2, 0), tracker_id=ids)
        assert detections.tracker_id.tolist() == list(map(int, ids))
    with pytest.raises(ValueError, match=r"`class_id` row 0.*whole"):
        gk.Detections.from_arrays(BOX, class_id=[0.9])
    nothing = gk.Detections.from_arrays([], confidence=[], class_id=[])
    assert nothing == gk.Detections.empty() and nothing.class_id.dtype == np.int64


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (["car"], TypeError, "`classes`"),
        ([["car", 1]], TypeError, "`classes` item 1"),
        ([["car", "van", "car"]], ValueError, "`classes` item 2"),
        ([["car"], {0: "car"}], TypeError, "`class_name_mapping`"),
        ([["car"], ["car"]], TypeError, "`class_name_mapping`"),
        ([["car"], {"van": "bus"}], ValueError, "`class_name_mapping`.*'bus'"),
    ],
)
def test_remap_classes_names_what_is_wrong(arguments, error, message):
    with pytest.raises(error, match=message):
        gk.Detections(BOX, data={"class_name": ["car"]}).remap_classes(*arguments)


@pytest.mark.parametrize(
    ("classes", "renames", "expected"),
    [
        (["ship", "small vehicle"], None, {0: 1, 1: 1, 2: 0, 3: 0}),
        (["Ship", "ship"], None, {2: 0, 3: 1}),
        (["road user"], {"Small Vehicle": "road_user"}, {0: 0, 1: 0}),
        (["ship", "boat"], {"Ship": "boat"}, {2: 1, 3: 0}),
        (["cafe\u0301"], None, {4: 0}),
    ],
)
def test_remap_classes_matches_names_as_the_readers_do(classes, renames, expected):
    names = ["small-vehicle", "Small_Vehicle", "Ship", "ship", "caf\u00e9"]
    named = gk.Detections(np.zeros((5, 4)), tracker_id=np.arange(5), data={"class_name": names})
    kept = named.remap_classes(classes, renames)
    assert dict(zip(kept.tracker_id, kept.class_id, strict=True)) == expected
    assert kept["class_name"].tolist() == [classes[number] for number in expected.values()]


@pytest.mark.parametrize("method", ["with_nmm", "with_fusion"])
@pytest.mark.parametrize("target", ["boxes", "obb", "masks"])
def test_the_area_of_a_merged_row_follows_its_shape(method, target):
    boxes = [[0, 0, 10, 10], [0, 0, 16, 10], [0, 0, 16, 10], [20, 0, 22, 2]]
    given = gk.Detections.from_arrays(boxes, confidence=[0.9, 0.8, 0.8, 0.1], class_id=[0] * 4)
    given = given.to_geometry(target, resolution_wh=(30, 10))
    given["area"] = [25, 40, 40, 1]
    result = getattr(given, method)()
    assert result.area[0] > 130 and result["area"] == pytest.approx(result.area / 4)
    assert given["area"].tolist() == [25, 40, 40, 1]


def outlined(seed=0):
    """Detections of rings with holes, some in two parts, and the same shapes for shapely."""
    rng = np.random.default_rng(seed)
    shapes = []
    for centre in rng.uniform(5, 35, (14, 2)):
        disc = shapely.Point(centre).buffer(rng.uniform(4, 9), int(rng.integers(2, 5)))
        shape = disc - shapely.Point(centre + 1).buffer(1.5, 1)
        shapes.append(shape | shapely.box(*centre + 9, *centre + 11) if rng.integers(2) else shape)
    fields = {"confidence": rng.random(14), "class_id": rng.integers(0, 2, 14)}
    return gk.Detections.from_polygons(shapes, **fields), np.array(shapes)


def assert_outlines(detections, shapes):
    np.testing.assert_allclose(detections.xyxy, shapely.bounds(shapes))
    np.testing.assert_allclose(detections.area, shapely.area(shapes))
    centroids = shapely.get_coordinates(shapely.centroid(shapes))
    np.testing.assert_allclose(detections.get_anchors_coordinates("center_of_mass"), centroids)
    np.testing.assert_allclose(gk.polygon_iou_aligned(detections["geomkit_polygons"], shapes), 1)


def test_polygons_follow_their_rows():
    detections, shapes = outlined()
    assert_outlines(detections, shapes)
    assert_outlines(detections[[3, 1]], shapes[[3, 1]])
    assert_outlines(
        gk.Detections.merge([detections[9:], detections[:2]]), np.r_[shapes[9:], shapes[:2]]
    )
    moved = shapely.transform(shapes, lambda points: points + np.array([1000.5, -7]))
    assert_outlines(detections.translate((1000.5, -7)), moved)
    assert pickle.loads(pickle.dumps(detections)) == detections != detections.translate((0, 1e-9))
    assert gk.Polygons(row[-1]["geomkit_polygons"][0] for row in detections) == gk.Polygons(shapes)
    y, x = np.mgrid[:30, :40] + 0.5
    covered = shapely.contains_xy(shapely.union_all(shapes), x, y)
    assert np.array_equal(detections.complement((40, 30)).mask[0], ~covered)


@pytest.mark.parametrize("seed", range(3))
def test_polygons_are_suppressed_and_merged_by_their_own_overlap(seed):
    detections, shapes = outlined(seed)
    rows = np.column_stack([detections.xyxy, detections.confidence, detections.class_id])
    assert detections.with_nms(0.1) == detections[gk.polygon_non_max_suppression(rows, shapes, 0.1)]
    by_boxes = detections[gk.box_non_max_suppression(rows, 0.1)]
    assert detections.with_nms(0.1, overlap_on="box") == by_boxes
    scores = gk.polygon_soft_non_max_suppression(rows, shapes)
    assert np.array_equal(detections.with_soft_nms().confidence, scores)
    groups = gk.polygon_non_max_merge(rows, shapes, 0.1)
    assert 1 < len(groups) < len(detections)
    assert_outlines(
        detections.with_nmm(0.1), [shapely.union_all(shapes[group]) for group in groups]
    )


@pytest.mark.parametrize("scale", [1e-110, 1, 1e110])
def test_the_centre_of_a_polygon_at_any_scale_and_without_area(scale):
    rings = np.array([[[0, 0], [9, 0], [0, 3]], [[2, 2], [4, 4], [8, 8]]]) * scale
    detections = gk.Detections.from_polygons([*rings, []])
    with np.errstate(all="raise"):
        centres = detections.get_anchors_coordinates("center_of_mass")
    np.testing.assert_allclose(centres / scale, [[3, 1], [5, 5], [0, 0]])


@pytest.mark.parametrize("key", ["polygon", "polygons"])
def test_a_programs_own_polygons_are_plain_data(key):
    triangles = [np.array([[0, 0], [1, 0], [0, 1]])] * 2
    detections = gk.Detections(BOX.repeat(2, axis=0), confidence=np.ones(2), data={key: triangles})
    result = detections.with_nmm(class_agnostic=True).translate((5, 5))
    assert result.area.tolist() == [1]
    assert result[key][0] is triangles[0]


def test_polygons_go_through_supervision(tmp_path):
    detections, shapes = outlined()
    theirs = sv.Detections(**vars(detections))
    back = gk.Detections(**vars(sv.Detections.merge([theirs[[5, 2]], theirs[0]])))
    assert_outlines(back, shapes[[5, 2, 0]])
    assert sv.BoxAnnotator().annotate(np.zeros((50, 50, 3), np.uint8), detections).any()
    assert sv.PolygonZone(np.array([[0, 0], [99, 0], [99, 99], [0, 99]])).trigger(detections).all()
    for sink, name in [(sv.CSVSink, "a.csv"), (sv.JSONSink, "a.json")]:
        with sink(str(tmp_path / name)) as opened:
            opened.append(detections)
    assert len(pd.read_csv(tmp_path / "a.csv")) == len(detections)
    written = [row["geomkit_polygons"] for row in json.loads((tmp_path / "a.json").read_text())]
    assert gk.Polygons(written) == gk.Polygons(shapes)


def test_polygons_that_are_missing_or_given_twice():
    detections, shapes = outlined()
    with pytest.raises(ValueError, match="only as `polygons`"):
        gk.Detections.from_polygons(shapes, data=detections.data)
    with pytest.raises(ValueError, match=r"detections_b.*from_polygons"):
        gk.match_detections(detections, replace(detections, data={}), metric_target="polygons")


@pytest.mark.parametrize("name", ["MeanAveragePrecision", "MeanAverageRecall", "F1Score"])
def test_metrics_score_rectangles_alike_as_polygons_and_as_corners(name):
    boxes = scenes.scatter(40)
    fields = {"confidence": scenes.scores(40), "class_id": np.arange(40) % 2}

    def score(build, target):
        sides = [build(scenes.corners(one), **fields) for one in (scenes.jitter(boxes), boxes)]
        metric = getattr(gk.metrics, name)(target).update(*sides)
        return metric.update(gk.Detections.empty(), sides[1]).compute().to_pandas()

    expected = score(gk.Detections.from_oriented_boxes, "obb")
    pd.testing.assert_frame_equal(score(gk.Detections.from_polygons, "polygons"), expected)


@dataclass(eq=False)
class Tagged(gk.Detections):
    tag: str = ""


@dataclass(eq=False, slots=True)
class Slotted(gk.Detections):
    tag: str = ""


@pytest.mark.parametrize("kind", [Tagged, Slotted])
@pytest.mark.parametrize(
    "again", [copy.copy, copy.deepcopy, lambda d: pickle.loads(pickle.dumps(d))]
)
def test_subclasses_and_extra_attributes_survive_pickling(detections, kind, again):
    before = kind(**vars(detections), tag="night")
    before.version = 7
    after = again(before)
    assert type(after) is kind and after == before and vars(after).keys() == vars(before).keys()
    assert (after.tag, after.version) == ("night", 7)


@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.parametrize(
    "make",
    [
        lambda d: d[:],
        lambda d: d.empty(),
        lambda d: d.from_arrays(d.xyxy),
        lambda d: d.from_oriented_boxes(gk.xyxy_to_polygons(d.xyxy)),
        lambda d: d.from_polygons(gk.xyxy_to_polygons(d.xyxy)),
        lambda d: d.with_nms(),
        lambda d: d.with_soft_nms(),
        lambda d: d.with_nmm(),
        lambda d: d.with_fusion(),
        lambda d: d.remap_classes(["car"]),
        lambda d: d.to_compact_masks(),
        lambda d: d.to_geometry("obb"),
        lambda d: d.simplify(tolerance=1),
        lambda d: d.complement((9, 9)),
        lambda d: d.translate((1, 1), resolution_wh=(9, 9)),
        lambda d: d.transform(np.eye(3)),
        lambda d: d.merge([]),
        lambda d: gk.Detections.merge([gk.Detections.empty(), d]),
        lambda d: gk.Detections.fuse(gk.Detections.empty(), d),
        lambda d: gk.merge_tiles([gk.Detections.empty(), d], [[0, 0, 2, 2]] * 2),
    ],
)
def test_a_subclass_stays_that_subclass(make, count):
    fields = BOX.repeat(2, 0), np.ones((2, 2, 2), bool), np.ones(2), np.zeros(2, int)
    assert type(make(Tagged(*fields, data={"class_name": ["car"] * 2})[:count])) is Tagged


def test_a_state_without_a_header_is_that_of_an_earlier_release(detections):
    loaded = gk.Detections.__new__(gk.Detections)
    loaded.__setstate__(vars(detections) | {"version": 7})
    assert loaded == detections and loaded.version == 7
    with pytest.raises(ValueError, match="later geomkit"):
        loaded.__setstate__(detections.__getstate__() | {"geomkit_state": {"version": 2}})


@pytest.mark.parametrize(
    "damage",
    [
        {"xyxy": np.zeros((9, 3))},
        {"xyxy": None},
        {"confidence": np.ones(8)},
        {"mask": 3},
        {"data": {"depth": [1]}},
        {"data": [1]},
        {"metadata": 3},
        {"geomkit_state": 3},
        "class_id",
        "data",
    ],
)
@pytest.mark.parametrize("state_of", [vars, gk.Detections.__getstate__])
def test_a_damaged_pickle_is_refused(detections, state_of, damage):
    state = dict(state_of(detections))
    state.pop(damage) if isinstance(damage, str) else state.update(damage)
    for stored in (state, None, [1, 2], (1, 2)):
        with pytest.raises(ValueError, match="pickled `Detections` is damaged"):
            gk.Detections.__new__(gk.Detections).__setstate__(stored)


def test_what_was_assigned_to_an_object_does_not_stop_it_loading(detections):
    detections.xyxy[0] = np.nan
    detections.confidence, detections.metadata = detections.confidence.tolist(), None
    detections.data["note"] = "dusk"
    loaded = gk.Detections.__new__(gk.Detections)
    loaded.__setstate__(vars(detections))
    assert (loaded["note"], loaded.confidence) == ("dusk", detections.confidence)
    detections.xyxy = detections.xyxy[:2]
    assert len(pickle.loads(pickle.dumps(detections))) == len(copy.deepcopy(detections)) == 2


CONSTRUCTORS = {
    gk.Detections.from_arrays: [[0.0, 0, 2, 2]],
    gk.Detections.from_oriented_boxes: [[[1.0, 0], [2, 1], [1, 2], [0, 1]]],
    gk.Detections.from_polygons: [[[0.0, 0], [2, 0], [0, 2]]],
}


@pytest.mark.parametrize("make", CONSTRUCTORS)
def test_a_later_change_to_a_tensor_changes_nothing(make):
    torch = pytest.importorskip("torch")
    shapes, score = torch.tensor(CONSTRUCTORS[make]), torch.tensor([0.5])
    mask, ids = torch.ones((1, 2, 2), dtype=torch.bool), torch.tensor([3])
    built = make(shapes, mask=mask, confidence=score, class_id=ids, data={"depth": score})
    built["again"] = score
    before = copy.deepcopy(built)
    for tensor in (shapes, score, mask, ids):
        tensor.zero_()
    assert built == before


def test_a_later_change_to_the_corners_changes_nothing():
    corners = np.array(CONSTRUCTORS[gk.Detections.from_oriented_boxes])
    built = gk.Detections.from_oriented_boxes(corners)
    corners *= 2
    assert built.area.tolist() == [2]


@pytest.mark.parametrize("make", CONSTRUCTORS)
@pytest.mark.parametrize("count", [0, 1, 3])
def test_the_extra_axis_that_models_return_is_dropped(make, count):
    shapes, rng = np.repeat(CONSTRUCTORS[make], count, axis=0), np.random.default_rng(0)
    given = {name: rng.integers(0, 9, count) for name in ("confidence", "class_id", "tracker_id")}
    given["mask"] = rng.random((count, 4, 5)) < 0.5
    assert make(shapes, **{k: v[:, None] for k, v in given.items()}) == make(shapes, **given)
    with pytest.raises(ValueError, match="`mask`"):
        make(shapes, mask=np.ones((count, 2, 4, 5), bool))


@pytest.mark.parametrize("make", list(CONSTRUCTORS)[1:])
@pytest.mark.parametrize(
    "use",
    [
        gk.Detections.with_nms,
        gk.Detections.with_nmm,
        gk.Detections.with_soft_nms,
        lambda d: d.area,
        lambda d: d.transform(np.eye(3)),
        lambda d: d.__geo_interface__,
        lambda d: gk.match_detections(d, d),
        lambda d: gk.merge_tiles([d], [[0, 0, 99, 99]]),
    ],
)
def test_shapes_that_stayed_in_their_tiles_are_refused(make, use):
    tiles = make(CONSTRUCTORS[make] * 4, confidence=[0.9] * 4, class_id=[0] * 4)
    for harmless in (tiles.xyxy + 1, tiles.xyxy * 0 - 1, tiles.xyxy.astype(int)):
        use(replace(tiles, xyxy=harmless))
    tiles.xyxy += np.tile([[0, 0], [9, 0], [0, 9], [9, 9]], 2)
    with pytest.raises(ValueError, match=r"row 1 lies outside its box.*3 such rows"):
        use(tiles)


@pytest.mark.filterwarnings("error")
def test_an_empty_polygon_is_not_outside_its_box():
    given = gk.Detections(BOX + 5, confidence=np.ones(1), data={"geomkit_polygons": [[]]})
    assert len(given.with_nms(class_agnostic=True)) == 1


class WithoutMasks(gk.Detections):
    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "mask"}


def test_a_subclass_may_leave_a_field_out_of_its_pickles(detections):
    loaded = pickle.loads(pickle.dumps(WithoutMasks(**vars(detections))))
    assert loaded == replace(detections, mask=None)
