"""Fusion against supervision, and against the plain loop in exact arithmetic."""

import warnings
from fractions import Fraction

import numpy as np
import pytest
import shapely
import supervision as sv
from hypothesis import given
from hypothesis import strategies as st

import geomkit as gk
from geomkit.compact import CompactMask
from geomkit.fusion import box_weighted_box_fusion
from tests.support import random_input, scenes

KINDS = ["boxes", "corners", "masks"]


def fields_of(rng, count, kind, side=70):
    boxes = random_input.angled(rng, count, side)
    fields = {
        "xyxy": scenes.envelopes(boxes),
        "confidence": rng.random(count),
        "class_id": rng.integers(0, 2, count),
        "tracker_id": np.arange(count),
        "data": {"name": [f"row {row}" for row in range(count)]},
    }
    if kind == "corners":
        fields["data"]["xyxyxyxy"] = scenes.corners(boxes)
    if kind == "masks":
        fields["mask"] = scenes.masks(boxes, side)[:, : side - 9]
    return fields


def options_of(rng, count):
    options = {
        "threshold": rng.choice([0.0, 0.15, 0.3, 0.55]),
        "class_agnostic": bool(rng.integers(2)),
        "overlap_metric": str(rng.choice(["IOU", "IOS"])),
        "box_weights": str(rng.choice(["confidence", "uniform"])),
        "can_seed": rng.random(count) < 0.7 if rng.integers(2) else None,
    }
    level, models = rng.integers(4), int(rng.choice([2, 3, 20]))
    extras = {
        "num_models": models,
        "sources": rng.integers(0, models, count),
        "source_weights": rng.uniform(0.2, 3, models),
    }
    return options | dict(list(extras.items())[:level])


def assert_same(ours, theirs, tolerance=1e-9):
    for name in ("xyxy", "confidence"):
        assert getattr(ours, name).dtype == getattr(theirs, name).dtype
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=tolerance)
    for name in ("mask", "class_id", "tracker_id"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    assert ours.metadata == theirs.metadata and ours.data.keys() == theirs.data.keys()
    for key, column in theirs.data.items():
        assert type(ours[key]) is type(column)
        if key == "xyxyxyxy":
            assert (ours[key].shape, ours[key].dtype) == (column.shape, column.dtype)
            np.testing.assert_allclose(ours[key], column, atol=tolerance)
        else:
            assert list(ours[key]) == list(column)


@pytest.fixture(autouse=True)
def without_supervisions_notices():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="(?s).*deprecated")
        yield


@pytest.mark.parametrize("kind", KINDS)
@given(random_input.rngs)
def test_agrees_with_supervision(kind, rng):
    count = int(rng.integers(1, 30))
    fields, options = fields_of(rng, count, kind), options_of(rng, count)
    if kind == "corners" and options["overlap_metric"] == "IOS":
        options["overlap_metric"] = "IOU"  # its float32 breaks the ties at 1 at random
    if kind == "masks":
        options["overlap_on"] = rng.choice([None, "box", "mask"])
    ours, groups = gk.Detections(**fields).with_fusion(**options, return_groups=True)
    theirs, expected = sv.Detections(**fields).with_fusion(**options, return_groups=True)
    assert groups == expected == gk.Detections(**fields).fusion_groups(**options)
    assert_same(ours, theirs)


@pytest.mark.parametrize("seed", range(4))
def test_a_dense_field_is_clustered_as_by_supervision(seed):
    rng = np.random.default_rng(seed)
    fields, options = fields_of(rng, 400, "boxes", side=300), options_of(rng, 400)
    options |= {"threshold": 0.2, "overlap_metric": "IOU"}
    expected = sv.Detections(**fields).fusion_groups(**options)
    assert gk.Detections(**fields).fusion_groups(**options) == expected


@given(random_input.rngs)
def test_ties_go_to_the_lower_row_and_the_older_cluster(rng):
    """With two sources and equal weights, all arithmetic is exact in both libraries."""
    boxes, scores = random_input.lattice_boxes(rng, 40), rng.integers(1, 4, 40) / 4
    fields = {"xyxy": boxes, "confidence": scores, "class_id": rng.integers(0, 2, 40)}
    options = {"num_models": 2, "sources": rng.integers(0, 2, 40), "box_weights": "uniform"}
    expected = sv.Detections(**fields).fusion_groups(0.25, **options)
    assert gk.Detections(**fields).fusion_groups(0.25, **options) == expected


@given(random_input.rngs)
def test_votes_are_counted_exactly(rng):
    masks = rng.random((6, 5, 7)) < 0.6
    scores = rng.choice([0.5, 0.3, 0.2, 0.1, 0.25, 1e-40], 6)
    detections = gk.Detections(np.zeros((6, 4)), masks, scores)
    fused, groups = detections.with_fusion(0, True, return_groups=True)
    for mask, group in zip(fused.mask, groups, strict=True):
        weights = np.array([Fraction(score) for score in scores[group]])
        votes = (masks[group] * weights[:, None, None]).sum(axis=0)
        np.testing.assert_array_equal(mask, 2 * votes >= weights.sum())


def test_a_vote_that_no_pixel_wins_gives_the_best_mask():
    masks = np.zeros((5, 1, 8), dtype=bool)
    for mask, pixels in zip(masks, [(0, 1), (1, 2), (2, 3), (1, 4), (2, 5)], strict=True):
        mask[0, pixels] = True
    fields = {"xyxy": np.zeros((5, 4)), "mask": masks, "confidence": np.full(5, 0.5)}
    for order in np.random.default_rng(0).permuted(np.tile(np.arange(5), (30, 1)), axis=1):
        ours, theirs = (lib.Detections(**fields)[order].with_fusion(0, True) for lib in (gk, sv))
        assert_same(ours, theirs)


@pytest.mark.parametrize("scores", [[0, 0, 0], [0.5, 0, 0], [3, 2, 1]])
def test_scores_of_zero_and_above_one(scores):
    boxes = np.array([[0, 0, 10, 10], [1, 1, 11, 11], [2, 0, 12, 10]])
    fields = {"xyxy": boxes, "confidence": np.array(scores, float), "class_id": np.zeros(3, int)}
    options = {"num_models": 3, "sources": [0, 1, 2], "source_weights": [1, 2, 5]}
    assert_same(*(lib.Detections(**fields).with_fusion(**options) for lib in (gk, sv)))


@pytest.mark.parametrize("kind", KINDS)
def test_no_seeds_leave_no_rows(kind):
    fields, options = fields_of(np.random.default_rng(0), 5, kind), {"can_seed": [False] * 5}
    ours, groups = gk.Detections(**fields).with_fusion(**options, return_groups=True)
    assert groups == []
    assert_same(ours, sv.Detections(**fields).with_fusion(**options))


@given(random_input.rngs)
def test_compact_masks_fuse_as_dense_ones_and_stay_compact(rng):
    first, second = (gk.Detections(**fields_of(rng, 8, "masks")) for _ in range(2))
    fused = gk.Detections.fuse(first, second.to_compact_masks(), threshold=0.2)
    assert isinstance(fused.mask, CompactMask)
    assert fused.mask == gk.Detections.fuse(first, second, threshold=0.2).mask


@given(random_input.rngs, st.sampled_from([0, 3]))
def test_the_order_of_corners_does_not_matter(rng, skew):
    """Not even for quads that are not rectangles, or at map coordinates."""
    origin = np.array([5e5, 4e6])
    quads = scenes.corners(scenes.clusters(40, int(rng.integers(99))))
    quads += rng.uniform(-skew, skew, quads.shape)
    steps = rng.integers(4, size=(40, 1)) + rng.choice([1, -1], (40, 1)) * np.arange(4)
    relisted = np.take_along_axis(quads, steps[:, :, None] % 4, axis=1) + origin
    (a, groups), (b, again) = (
        gk.Detections.from_oriented_boxes(each, confidence=scenes.scores(40)).with_fusion(
            class_agnostic=True, return_groups=True
        )
        for each in (quads, relisted)
    )
    assert groups == again and len(groups) < 20
    regions = shapely.polygons(a["xyxyxyxy"]), shapely.polygons(b["xyxyxyxy"] - origin)
    assert shapely.hausdorff_distance(*regions).max() < 1e-6


def test_angles_either_side_of_a_right_angle_average_to_it():
    sources = [
        gk.Detections.from_oriented_boxes(
            scenes.corners(np.array([[50, 50, 80, 20, np.radians(angle)]])),
            confidence=[0.5],
            class_id=[0],
        )
        for angle in (89, -89)
    ]
    [fused] = shapely.polygons(gk.Detections.fuse(*sources)["xyxyxyxy"])
    upright = shapely.box(40, 10, 60, 90)
    assert (fused & upright).area / (fused | upright).area > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_fuse_keeps_what_all_sources_share(kind):
    rng = np.random.default_rng(1)
    first, second = fields_of(rng, 9, kind), fields_of(rng, 7, kind)
    first["data"] |= {"own": np.arange(9), "mixed": list(range(9))}
    second["data"] |= {"mixed": np.arange(7)}
    if kind == "corners":
        first["data"]["xyxyxyxy"] = first["data"]["xyxyxyxy"].reshape(-1, 8)
    first["metadata"], second["metadata"] = {"a": 1, "b": 2, "c": 3}, {"a": 1, "b": 3}
    second["tracker_id"] = None
    options = {"threshold": 0.2, "source_weights": [1, 5, 2], "return_groups": True}
    (ours, groups), (theirs, expected) = (
        lib.Detections.fuse(
            lib.Detections(**first), lib.Detections.empty(), lib.Detections(**second), **options
        )
        for lib in (gk, sv)
    )
    assert groups == expected
    assert_same(ours, theirs)
    empties = [[lib.Detections(**fields)[:0] for fields in (first, second)] for lib in (gk, sv)]
    assert_same(gk.Detections.fuse(*empties[0]), sv.Detections.fuse(*empties[1]))


@pytest.mark.parametrize("dtypes", ["f4 f4 i8", "f4 f4 i2", "i8 f4 i2", "f2 f2 u1", "i2 f4 i1"])
@pytest.mark.parametrize("class_agnostic", [False, True])
def test_dtypes_are_supervisions(dtypes, class_agnostic):
    fields = fields_of(np.random.default_rng(0), 12, "boxes")
    for name, dtype in zip(("xyxy", "confidence", "class_id"), dtypes.split(), strict=True):
        fields[name] = fields[name].astype(dtype)
    results = (lib.Detections(**fields).with_fusion(0.2, class_agnostic) for lib in (gk, sv))
    assert_same(*results, tolerance=1e-5)


@given(random_input.rngs, st.sampled_from([5, 6]), st.sampled_from([None, 3]), st.integers(0, 40))
def test_the_array_function_agrees_with_supervision(rng, columns, models, count):
    rows = random_input.predictions(
        rng.random(count), rng.integers(0, 3, count), random_input.boxes(rng, count, 70)
    )[:, :columns].astype(rng.choice(["f4", "f8"]))
    expected = sv.box_weighted_box_fusion(rows, 0.3, num_models=models)
    before, result = rows.copy(), box_weighted_box_fusion(rows, 0.3, num_models=models)
    assert result.dtype == expected.dtype and np.array_equal(rows, before)
    np.testing.assert_allclose(result, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 1.5}, "`threshold` is 1.5"),
        ({"num_models": 0}, "`num_models` is 0"),
        ({"num_models": 2.0}, "`num_models` is 2.0"),
        ({"num_models": True}, "`num_models` is True"),
        ({"sources": [0, 1, 0]}, "`num_models` is None"),
        ({"num_models": 2, "sources": [0, 2, 0]}, "`sources` row 1"),
        ({"num_models": 2, "sources": [0.0, 1, 0]}, "`sources` .* float64"),
        ({"num_models": 2, "sources": [0, 1]}, r"`sources` has shape \(2,\)"),
        ({"num_models": 2, "source_weights": [1, 2]}, "needs `sources`"),
        ({"num_models": 2, "sources": [0, 1, 0], "source_weights": [1]}, "one weight a source"),
        ({"num_models": 2, "sources": [0, 1, 0], "source_weights": [1, -1]}, "weights` row 1"),
        ({"num_models": 2, "sources": [0, 1, 0], "source_weights": [0, 0]}, "are all 0"),
        ({"num_models": 2, "sources": [0, 1, 0], "source_weights": [1, 1e40]}, "weights` row 0"),
        ({"num_models": 2, "sources": [0, 1, 0], "source_weights": [1, np.nan]}, "not finite"),
        ({"can_seed": [1, 0, 1]}, f"`can_seed` .* {np.dtype(int)}"),
        ({"box_weights": "area"}, "`box_weights` is 'area'"),
        ({"overlap_on": "mask"}, "`detections.mask` is missing"),
    ],
)
def test_what_supervision_refuses_is_refused(options, message):
    fields = fields_of(np.random.default_rng(0), 3, "boxes")
    with pytest.raises(ValueError, match=r"."):
        sv.Detections(**fields).with_fusion(**options)
    with pytest.raises(ValueError, match=message):
        gk.Detections(**fields).with_fusion(**options)


def test_rows_that_have_no_mean_are_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match=r"`predictions` row 1 .* negative score"):
        box_weighted_box_fusion([[0, 0, 1, 1, 0.5], [0, 0, 1, 1, -0.5]])
    with pytest.raises(ValueError, match=r"`predictions` row 0 .* x2 < x1"):
        box_weighted_box_fusion([[2, 0, 1, 1, 0.5]])
    outlined = gk.Detections.from_polygons(
        [random_input.outline(rng, 6)], confidence=[1], class_id=[0]
    )
    with pytest.raises(ValueError, match="has polygons"):
        gk.Detections.fuse(outlined, outlined)
    both = gk.Detections(**fields_of(rng, 3, "masks"))
    both["xyxyxyxy"] = random_input.quads(rng, 3)
    with pytest.raises(ValueError, match="both masks and rotated boxes"):
        both.with_fusion()
    with pytest.raises(TypeError, match="Unpack it"):
        gk.Detections.fuse([both, both])
    with pytest.raises(ValueError, match="`detections` is empty"):
        gk.Detections.fuse()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_a_source_with_weight_0_is_left_out(kind):
    rng = np.random.default_rng(2)
    a, b, c = (gk.Detections(**fields_of(rng, 8, kind)) for _ in range(3))
    can_seed, options = rng.random(24) < 0.8, {"threshold": 0.1, "return_groups": True}
    others = np.r_[:8, 16:24]
    expected, groups = gk.Detections.fuse(
        a, c, source_weights=[2, 1], can_seed=can_seed[others], **options
    )
    groups = [others[group].tolist() for group in groups]
    assert max(map(len, groups)) == 2
    options |= {"source_weights": [2, 0, 1], "can_seed": can_seed}
    assert gk.Detections.fuse(a, gk.Detections(b.xyxy), c, **options) == (expected, groups)
    options |= {"num_models": 3, "sources": np.arange(24) // 8}
    pooled = gk.Detections.merge([a, b, c])
    assert pooled.with_fusion(**options) == (expected, groups)
    del options["return_groups"]
    assert pooled.fusion_groups(**options) == groups
    assert not gk.Detections.fuse(a, a[:0], source_weights=[0, 1])


@pytest.mark.parametrize("kind", ["corners", "masks"])
def test_sources_of_different_geometries_are_refused(kind):
    finer = gk.Detections(**fields_of(np.random.default_rng(0), 4, kind))
    assert gk.Detections.fuse(finer, gk.Detections.empty(), finer)
    upright = gk.Detections(finer.xyxy, None, finer.confidence, finer.class_id)
    with pytest.raises(ValueError, match=r"\[1\]` has '\w+' but `detections\[0\]`.*to_geometry"):
        gk.Detections.fuse(upright, finer)


@pytest.mark.parametrize(
    ("second", "conflicts"),
    [
        ({0: "automobile"}, False),
        ({5: "car"}, True),
        ({5: "C-AR"}, True),
        ({0: "car", 5: "Car"}, False),
        ({0: "bus", 1: "car"}, True),
        ({0: "Car", 7: "dog"}, False),
        ({1: "bus", 2: "bus"}, False),
    ],
)
def test_a_class_name_with_two_ids_is_refused(second, conflicts):
    sources = [
        gk.Detections.from_arrays(
            [[0, 0, 4, 4]] * len(names),
            confidence=[0.5] * len(names),
            class_id=list(names),
            data={"class_name": list(names.values())},
        )
        for names in ({0: "car", 1: "bus"}, second)
    ]
    for combine in (gk.Detections.fuse, gk.match_detections):
        assert len(combine(*sources, class_agnostic=True)[0])
        if conflicts:
            with pytest.raises(ValueError, match=r"the class '\w+' the id \d.*remap_classes"):
                combine(*sources)
        else:
            assert len(combine(*sources)[0])
