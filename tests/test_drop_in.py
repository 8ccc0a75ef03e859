"""geomkit against supervision 0.34.3. The deliberate differences are in `test_migrating.py`."""

import inspect
from collections.abc import Iterator
from copy import deepcopy
from enum import Enum
from functools import partial

import numpy as np
import pytest
import supervision as sv  # never skipped: without it, nothing shows that geomkit is a drop-in
import supervision.metrics
from hypothesis import given
from hypothesis import strategies as st
from supervision.detection.shapes import boxes as sv_boxes

import geomkit as gk
from tests.support import random_input
from tests.support.same_results import assert_same
from tests.support.supervision_calls import FUNCTIONS, METHODS

ENUMS = [
    "OverlapMetric",
    "OverlapFilter",
    "OverlapOn",
    "Position",
    "MetricTarget",
    "AveragingMethod",
    "FusionBoxWeights",
]
METRICS = ["Precision", "Recall", "F1Score", "MeanAverageRecall", "MeanAveragePrecision"]
OTHER_METHODS = [
    "merge",
    "get_anchors_coordinates",
    "__setitem__",
    "remap_classes",
    "to_compact_masks",
    "fuse",
    "with_fusion",
    "fusion_groups",
    "from_ultralytics",
    "from_inference",
    "from_transformers",
]
SIGNATURES = [
    *FUNCTIONS,
    "match_detections",
    "box_weighted_box_fusion",
    "Point",
    "Rect",
    "Detections",
    "CompactMask",
    "InferenceSlicer",
    "InferenceSlicer.__call__",
    *(f"ConfusionMatrix{part}" for part in ("", ".from_detections", ".from_tensors", ".plot")),
    *(
        f"CompactMask.{name}"
        for name in dir(sv.CompactMask)
        if name[0] != "_" and callable(getattr(sv.CompactMask, name))
    ),
    *(f"Detections.{name}" for name in [*METHODS, *OTHER_METHODS] if METHODS.get(name, True)),
    *(
        f"metrics.{name}{part}"
        for name in METRICS
        for part in (
            "",
            "Result",
            ".update",
            ".reset",
            ".compute",
            "Result.plot",
            "Result.to_pandas",
        )
    ),
]
# Here None, the default, does the right thing for the input; `test_migrating.py` shows what.
OTHER_DEFAULTS = {"metric_target", "max_detection_thresholds", "overlap_filter"}


def find(library, path):
    for home in (library, library.metrics, sv_boxes):
        if hasattr(home, path.split(".")[0]) and (library is sv or home is gk):
            for name in path.split("."):
                home = getattr(home, name)
            return home
    raise AttributeError(path)


def outcome(function, arguments):
    try:
        result = function(*arguments)
    except Exception as error:
        return error
    return list(result) if isinstance(result, Iterator) else result


def test_the_peer_is_the_mirrored_version():
    assert sv.__version__ == "0.34.3"
    for name in set(gk.config.__all__) - {"POLYGON_DATA_FIELD"}:
        assert getattr(gk.config, name) == getattr(sv.config, name)


def test_every_shared_name_is_compared():
    shared = {name for name in gk.__all__ if hasattr(sv, name)}
    assert shared - {*SIGNATURES, *ENUMS} == {"config", "metrics"}


@pytest.mark.parametrize("path", SIGNATURES)
def test_signature(path):
    def parameters(library):
        return [
            (p.name, p.kind, p.default.name if isinstance(p.default, Enum) else repr(p.default))
            for p in inspect.signature(find(library, path)).parameters.values()
        ]

    ours, theirs = parameters(gk), parameters(sv)
    assert len(ours) >= len(theirs)
    for mine, (name, kind, default) in zip(ours, theirs, strict=False):
        assert mine[:2] == (name, kind)
        is_chosen = name in OTHER_DEFAULTS and mine[2] == "None"
        assert mine[2] == default or is_chosen or "_empty" in default  # required there, not here
    for _, kind, default in ours[len(theirs) :]:
        assert kind is inspect.Parameter.KEYWORD_ONLY and "_empty" not in default


@pytest.mark.parametrize("name", ENUMS)
def test_enum(name):
    ours, theirs = find(gk, name), find(sv, name)
    assert not issubclass(ours, str)
    added = {"POLYGONS": "polygons"} if name == "MetricTarget" else {}
    assert {k: m.value for k, m in ours.__members__.items()} == {
        k: m.value for k, m in theirs.__members__.items()
    } | added
    assert ours.list() == [*(member.value for member in theirs), *added.values()]
    for member in theirs:
        assert (
            ours.from_value(member) is ours.from_value(member.value.swapcase()) is ours[member.name]
        )
    for bad in ("nonsense", 3, None):
        with pytest.raises(ValueError, match="`value`"):
            ours.from_value(bad)
    assert gk.OverlapFilter("none") is gk.OverlapFilter.KEEP_ALL


@pytest.mark.parametrize("name", FUNCTIONS)
@given(random_input.rngs)
def test_function(name, rng):
    def identities(result):
        inputs = [arguments[0], *(arguments[0] if isinstance(arguments[0], list) else [])]
        return [result is value for value in inputs if isinstance(value, list | np.ndarray)]

    arguments = FUNCTIONS[name](rng)
    ours, theirs = (outcome(find(library, name), arguments) for library in (gk, sv))
    assert_same(ours, theirs)
    assert identities(ours) == identities(theirs)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("box_iou_batch", [np.ones((1, 4))] * 2 + ["giou"]),
        ("box_iou_batch_with_jaccard", [[[0, 0, 1, 1]], [[0, 0, 1, 1]], []]),
        ("mask_iou_batch", [np.ones((0, 2, 2)), np.ones((1, 2, 3))]),
        ("mask_iou_batch", [np.ones((2, 2))] * 2),
        ("oriented_box_iou_batch", [np.ones((1, 5))] * 2),
        ("box_non_max_suppression", [np.ones((0, 5)), 1.5]),
        ("box_non_max_merge", [np.ones((0, 5)), np.nan]),
        ("box_soft_non_max_suppression", [np.ones((1, 5)), 0]),
        ("oriented_box_non_max_suppression", [np.ones((2, 5)), np.ones((1, 4, 2))]),
        ("oriented_box_non_max_merge", [np.ones((1, 7)), np.ones((1, 4, 2))]),
        ("approximate_polygon", [np.ones((2, 2)), 1]),
        ("approximate_polygon", [np.ones((2, 2)), -0.1]),
        ("approximate_polygon", [np.ones((2, 2)), 0.5, 0]),
        ("polygon_to_mask", [np.ones((3, 3)), (4, 4)]),
        ("mask_to_xyxy", [np.ones((3, 3), bool)]),
        ("mask_to_xyxy", [np.ones((1, 3, 3), bool), "closed"]),
        ("xyxy_to_mask", [np.ones((1, 4)), (4, 4), "closed"]),
        ("xyxyxyxy_to_xyxy", [np.ones((4, 2))]),
        ("mask_to_rle", [np.ones((0, 3), bool)]),
        ("rle_to_mask", [[1, 2], (2, 2)]),
        ("contains_multiple_segments", [np.ones((3, 3), bool), 6]),
        ("filter_segments_by_distance", [np.ones((3, 3), bool), None, None]),
        ("get_polygon_center", [np.ones((0, 2))]),
        ("Detections", [[[0, 0, 1, 1]]]),
        ("Detections", [np.full((1, 4), np.nan)]),
        ("Detections", [np.ones((1, 4)), np.ones((2, 3, 3), bool)]),
        ("Detections", [np.ones((1, 4)), None, [0.5]]),
        ("Detections", [np.ones((1, 4)), None, None, np.ones((1, 1))]),
        ("Detections", [np.ones((1, 4)), None, None, None, None, {"a": (1,)}]),
        ("Detections", [np.ones((1, 4)), None, None, None, None, {"a": [1, 2]}]),
    ],
)
def test_both_raise_value_error(name, arguments):
    assert [type(outcome(find(library, name), arguments)) for library in (gk, sv)] == [
        ValueError
    ] * 2


def both(rng, geometry, count=None):
    """The same detections in each library, now and then without scores or classes."""
    given_fields = random_input.fields(
        rng, rng.choice([0, 7, 20]) if count is None else count, geometry
    )
    given_fields["xyxy"] = given_fields["xyxy"].astype(rng.choice(["f8", "f4", "i4"]))
    given_fields["confidence"] = given_fields["confidence"].astype(rng.choice(["f8", "f4"]))
    if rng.random() < 0.1:
        del given_fields[rng.choice(["confidence", "class_id"])]
    return [library.Detections(**deepcopy(given_fields)) for library in (gk, sv)]


geometries = st.sampled_from(["boxes", "obb", "masks", "both"])


@pytest.mark.parametrize("name", METHODS)
@given(random_input.rngs, geometries)
def test_method(name, rng, geometry):
    ours, theirs = pair = both(rng, geometry)
    if METHODS[name] is None:
        results = [getattr(detections, name) for detections in pair]
    else:
        arguments = METHODS[name](rng)
        results = [outcome(getattr(detections, name), arguments) for detections in pair]
    assert_same(*results)
    assert (results[0] is ours) == (results[1] is theirs)
    assert_same(ours, theirs)


@given(random_input.rngs, geometries, st.sampled_from(list(sv.Position)))
def test_anchors(rng, geometry, anchor):
    assert_same(*(outcome(d.get_anchors_coordinates, [anchor]) for d in both(rng, geometry)))


@given(random_input.rngs, st.lists(st.sampled_from(["boxes", "boxes", "both"]), max_size=3))
def test_merge(rng, kinds):
    pairs = [both(rng, kind) for kind in kinds]
    ours, theirs = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    expected = outcome(sv.Detections.merge, [theirs])
    assert_same(outcome(gk.Detections.merge, [ours]), expected)
    assert_same(outcome(gk.Detections.merge, [theirs]), expected)


@pytest.mark.parametrize(
    "value", [[1, 2], [[1], [2, 3]], np.ones((2, 3)), [1], (1, 2), "ab", np.array(3)]
)
def test_setitem(value):
    pair = both(np.random.default_rng(0), "boxes", 2)
    assert_same(*(outcome(detections.__setitem__, ["key", value]) for detections in pair))
    assert_same(*pair)


@given(
    random_input.rngs, geometries, st.sampled_from([list, np.array, lambda n: np.array(n)[:, None]])
)
def test_remap_classes(rng, geometry, form):
    known = np.array(["car", "van", "tree", "ship", "harbour"])
    pair = both(rng, geometry, 7)
    names, classes = rng.choice(known, 7).tolist(), rng.choice(known, rng.integers(4)).tolist()
    renames = [None, dict(rng.choice(known, (2, 2)).tolist())][rng.integers(2)]
    if rng.random() < 0.9:
        for detections in pair:
            detections.data["class_name"] = form(names)
    assert_same(*(outcome(d.remap_classes, [classes, renames]) for d in pair))
    assert_same(*pair)


@given(random_input.rngs, st.sampled_from(["obb", "both"]), st.sampled_from([0, 1, 2, "by row"]))
def test_nmm_of_native_oriented_boxes(rng, geometry, native_classes):
    given_fields = random_input.fields(rng, 20, geometry)
    by_row = native_classes == "by row"
    native = rng.random(20) < 0.9 if by_row else given_fields["class_id"] < native_classes
    given_fields["data"] |= {"native_obb": native, "heading": rng.uniform(1, 2, 20)}
    assert_same(*(outcome(lib.Detections(**given_fields).with_nmm, [0.2]) for lib in (gk, sv)))


@pytest.mark.parametrize(
    "use",
    [
        lambda lib, boxes: lib.denormalize_boxes(boxes / 99, (7680, 4320)),
        lambda lib, boxes: lib.Detections(boxes, None, np.arange(20.0)).with_nmm(0.1, True),
        lambda lib, boxes: lib.Detections(boxes, None, np.arange(20.0)).with_nmm(1, True),
        lambda lib, boxes: lib.Detections(boxes).area,
        lambda lib, boxes: lib.Detections(boxes)[...],
        lambda lib, boxes: lib.Detections(boxes)[()],
        lambda lib, boxes: lib.Detections(boxes, data={"k": np.array(3)})[2:],
        lambda lib, boxes: list(lib.Detections(boxes, data={"k": np.array(3)})),
    ],
)
def test_unusual_dtypes_columns_and_indices(use):
    boxes = random_input.boxes(np.random.default_rng(0), 20, 70).astype(np.float16)
    assert_same(use(gk, boxes), use(sv, boxes))


@given(random_input.rngs, geometries, st.floats(-0.1, 1.1), st.booleans())
def test_match_detections(rng, geometry, threshold, agnostic):
    (a, their_a), (b, their_b) = both(rng, geometry), both(rng, geometry)
    target = None if geometry in ("boxes", "masks") else "boxes"
    match = partial(gk.match_detections, metric_target=target)
    expected = outcome(sv.match_detections, [their_a, their_b, threshold, agnostic])
    assert_same(outcome(match, [a, b, threshold, agnostic]), expected)
    assert_same(outcome(match, [their_a, their_b, threshold, agnostic]), expected)


def confusion(library, targets, threshold=0.5):
    found = sv.Detections(
        np.array([[0, 0, 4, 2]] * 2), None, np.array([0.9, 0.8]), np.zeros(2, int)
    )
    truth = sv.Detections(np.array([[0, 0, 4, 2]]), class_id=np.zeros(1, int), data=targets)
    return library.ConfusionMatrix.from_detections([found], [truth], ["a"], 0.3, threshold).matrix


def far_apart(library, dtype):
    vector = gk.Vector if library is gk else sv.geometry.core.Vector
    return vector(*(library.Point(*row) for row in np.array([[300, 400], [0, 0]], dtype))).magnitude


@pytest.mark.parametrize(
    "use",
    [
        lambda lib: confusion(lib, {"iscrowd": np.ones(1, int)}),
        lambda lib: confusion(lib, {"ignore": np.ones(1, int)}),
        lambda lib: confusion(lib, {}, threshold=1.0),
        lambda lib: lib.polygon_to_mask(np.array([[-5, 0], [-0.5, 0], [-0.5, 4], [-5, 4]]), (6, 6)),
        lambda lib: far_apart(lib, np.int16),
        lambda lib: far_apart(lib, np.uint16),
    ],
)
def test_crowds_thresholds_edges_and_narrow_integers(use):
    assert_same(use(gk), use(sv))


@pytest.mark.parametrize("name", METRICS)
def test_metric_attributes(name):
    """Their values on many scenes are compared in `test_metrics.py`."""
    found = sv.Detections(**random_input.fields(np.random.default_rng(0), 20))
    ours, theirs = (
        find(library, f"metrics.{name}")().update(found, found[:9]).compute()
        for library in (gk, sv)
    )
    for attribute in (a for a in dir(theirs) if not a.startswith("_")):
        mine, other = getattr(ours, attribute), getattr(theirs, attribute)
        if isinstance(other, np.ndarray | float | tuple | bool):
            assert_same(mine, other)
