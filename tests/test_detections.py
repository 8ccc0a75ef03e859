"""What `test_drop_in.py` cannot compare with supervision."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

import geomkit as gk
from tests import generate


@pytest.fixture
def found():
    return gk.Detections(**generate.fields(np.random.default_rng(0), 9, "both"))


def test_equality_is_by_value(found):
    as_arrays = {key: np.array(column) for key, column in found.data.items()}
    assert found == replace(found, class_id=found.class_id.astype(float), data=as_arrays)
    ragged = replace(found, data={"k": [np.arange(n) for n in range(9)]}, metadata={"m": np.eye(2)})
    assert ragged == ragged[:]
    for other in (found[:8], replace(found, mask=None), replace(found, metadata={}), ragged, 3):
        assert found != other
    assert gk.Detections.empty() != gk.Detections(np.empty((0, 4)))
    unknown = replace(found, confidence=np.full(9, np.nan))
    assert unknown != unknown[:]
    with pytest.raises(TypeError, match="unhashable"):
        hash(found)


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
def test_results_share_nothing_with_their_source(found, change):
    result = change(found)
    for name in ("xyxy", "mask", "confidence", "class_id", "tracker_id"):
        assert not np.shares_memory(getattr(result, name), getattr(found, name))
    assert not np.shares_memory(result["xyxyxyxy"], found["xyxyxyxy"])
    assert result["name"] is not found["name"] and result.metadata is not found.metadata


def test_translate_moves_every_geometry(found):
    moved = found.translate((30, 5), resolution_wh=(100, 66))
    assert (moved.xyxy == found.xyxy + [30, 5, 30, 5]).all()
    assert (moved["xyxyxyxy"] == found["xyxyxyxy"] + [30, 5]).all()
    assert (moved.mask == np.pad(found.mask, [(0, 0), (5, 0), (30, 0)])).all()
    assert moved["name"] == found["name"] and moved.metadata == found.metadata
    assert found[[]].translate((1, 1), resolution_wh=(3, 2)).mask.shape == (0, 2, 3)
    with pytest.raises(ValueError, match="resolution_wh"):
        found.translate((30, 5))
    with pytest.raises(ValueError, match="whole pixels"):
        found.translate((0.5, 0), resolution_wh=(100, 66))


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


def test_a_blank_mask_is_anchored_at_its_box():
    blank = gk.Detections(np.array([[0, 0, 3, 5]]), np.zeros((1, 2, 2), bool))
    assert blank.get_anchors_coordinates("center_of_mass").tolist() == [[1.5, 2.5]]


@pytest.mark.parametrize("labels", [["a", "b", "a"], [2**62, 2**62 + 1, 2**62], [-1, 0.5, -1]])
def test_any_labels_separate_classes(labels):
    same = gk.Detections(
        np.tile([0, 0, 2, 2], (3, 1)), None, np.ones(3), np.array(labels), np.arange(3)
    )
    assert same.with_nms().tracker_id.tolist() == [0, 1]


def test_a_mask_that_is_not_bool_warns_and_counts_alike(found):
    with pytest.warns(UserWarning, match="mask != 0"):
        bright = replace(found, mask=found.mask * np.uint8(255))
        assert bright.with_nmm(0.1) == found.with_nmm(0.1)
    assert (bright.area == found.mask.sum(axis=(1, 2))).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tracker_id": None}, "tracker_id"),
        ({"mask": np.ones((9, 2, 2), bool)}, "mask size"),
        ({"data": {}}, "data"),
        ({"metadata": {"camera": 4}}, "metadata"),
    ],
)
def test_merge_names_what_differs(found, change, message):
    with pytest.raises(ValueError, match=f"items 0 and 2 differ in .*{message}"):
        gk.Detections.merge([found, gk.Detections.empty(), replace(found, **change)])


def test_results_never_overflow_in_silence():
    with pytest.raises(ValueError, match="`xyxy` row 0"):
        _ = gk.Detections(np.array([[0, 0, 1e20, 1e20]], np.float32)).area
    with pytest.raises(ValueError, match="`confidence`"):
        gk.Detections(np.array([[0, 0, 1, 1]] * 2), None, np.full(2, 1e300)).with_nmm(0.5, True)
    flat = np.array([[0, 0, 1e10, 1e-310]])
    assert np.isnan(gk.Detections(flat).box_aspect_ratio) and gk.xyxy_to_xcycarh(flat)[0, 2] == 0


def test_the_result_of_where_selects_rows(found):
    assert found[np.where(found.class_id == 1)] == found[found.class_id == 1]
