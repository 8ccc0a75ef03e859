"""The input rules, run against every public function from one table."""

import inspect
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import is_dataclass, replace
from functools import partial

import numpy as np
import pytest
import supervision as sv

import geomkit as gk
from tests.support import random_input, scenes
from tests.support.tensors import tensor_forms

pytestmark = pytest.mark.filterwarnings("error")

BOXES = np.array([[0, 0, 100, 90], [20, 10, 120, 100], [110, 105, 127, 127]])
CORNERS = np.array([[[50, 0], [100, 50], [60, 90], [10, 40]], *gk.xyxy_to_polygons(BOXES[1:])])
MASKS = gk.xyxy_to_mask(BOXES // 10, (13, 14))
FIELDS = {"mask": MASKS, "confidence": np.array([3, 2, 1]), "class_id": np.array([0, 0, 1])}
DETECTIONS = gk.Detections.from_oriented_boxes(CORNERS, **FIELDS)

# One valid value for each kind of argument. Arrays hold whole numbers that fit every dtype.
VALID = {
    "box": BOXES[0],
    "boxes": BOXES,
    "corners": CORNERS,
    "angled": np.column_stack([BOXES, [0, 1, 2]]),
    "predictions": random_input.predictions([3, 2, 1], [0, 0, 1], BOXES),
    "polygon": np.array([[0, 0], [60, 2], [120, 0], [127, 100], [60, 127], [3, 100]]),
    "polygons": list(CORNERS),
    "shapes": list(CORNERS),
    "masks": MASKS,
    "mask": MASKS[0] ^ MASKS[1],
    "vector": np.array([0, 1, 0]),
    "offset": np.array([3, 100]),
    "counts": np.array([2, 127, 53]),
    "resolution": (13, 14),
    "fraction": 0.3,
    "fractions": [0.3],
    "positive": 0.5,
    "number": 2,
    "metric": "ios",
    "target": "obb",
    "detections": DETECTIONS,
    "objects": replace(DETECTIONS, mask=None),
    "tile": (8, 8),
    "overlap": (3, 3),
    "tiles": [replace(DETECTIONS, mask=None)] * 2,
    "windows": np.array([[0, 0, 120, 127], [9, 0, 127, 127]]),
    "matrix": np.array([[0, 2, 1], [1, 0, 3]]),
    "output": np.array([[10, 20, 90, 100, 1, 2], [15, 20, 95, 100, 1, 2], [0, 0, 9, 9, 0, 1]]),
    "letterbox": gk.Letterbox((254, 200), (127, 127)),
    "task": "detect",
}
ARRAYS = [kind for kind, value in VALID.items() if isinstance(value, np.ndarray)]


def scored(name):
    def run(predictions, targets, metric_target, iou_thresholds):
        metric = getattr(gk.metrics, name)(metric_target, iou_thresholds=iou_thresholds)
        return str(metric.update(predictions, targets).compute())

    return run


# Each function's arguments in order, by kind. A dash leaves one at its default.
TABLE = {
    "box_iou": "box box metric",
    "box_iou_batch": "boxes boxes metric",
    "box_iou_batch_with_jaccard": "boxes boxes vector",
    "box_giou_batch": "boxes boxes",
    "box_diou_batch": "boxes boxes",
    "oriented_box_giou_batch": "corners corners",
    "oriented_box_diou_batch": "corners corners",
    "box_iou_pairs": "boxes boxes metric fraction",
    "mask_iou_batch": "masks masks metric number",
    "oriented_box_iou_aligned": "corners corners metric",
    "oriented_box_iou_batch": "corners corners metric",
    "oriented_box_iou_pairs": "corners corners metric fraction",
    "polygon_iou_aligned": "shapes shapes metric",
    "polygon_iou_batch": "shapes shapes metric",
    "polygon_iou_pairs": "shapes shapes metric fraction",
    **{
        f"{kind}_{action}": f"predictions {shapes} {setting} metric"
        for kind, shapes in [
            ("box", ""),
            ("oriented_box", "corners"),
            ("mask", "masks"),
            ("polygon", "shapes"),
        ]
        for action, setting in [
            ("non_max_suppression", "fraction"),
            ("non_max_merge", "fraction"),
            ("soft_non_max_suppression", "positive"),
        ]
    },
    "box_weighted_box_fusion": "predictions fraction metric",
    "min_area_rect": "shapes",
    "fraction_inside": "objects shapes",
    "fraction_inside_pairs": "objects shapes",
    "decode_yolo": "output letterbox task fraction",
    "tile_windows": "resolution tile overlap",
    "merge_tiles": "tiles windows fraction - number",
    "match_detections": "detections detections fraction - target",
    "simplify_polygon": "polygon fraction",
    "approximate_polygon": "polygon fraction positive",
    "filter_polygons_by_area": "polygons number",
    "merge_multi_segment": "polygons",
    "get_polygon_center": "polygon",
    "polygon_area": "polygon",
    "polygon_to_xyxy": "polygon",
    "polygon_to_mask": "polygon resolution",
    "xyxy_to_mask": "boxes resolution",
    "mask_to_polygons": "mask",
    "mask_to_polygon_groups": "mask",
    "mask_to_roi": "mask",
    "mask_to_rle": "mask",
    "rle_to_mask": "counts resolution",
    "contains_holes": "mask",
    "contains_multiple_segments": "mask",
    "filter_segments_by_distance": "mask number",
    "mask_to_xyxy": "masks",
    "calculate_masks_centroids": "masks",
    "move_masks": "masks offset resolution",
    "cxcywhr_to_xyxyxyxy": "angled",
    "xyxyxyxy_to_cxcywhr": "corners",
    "xyxyxyxy_to_xyxy": "corners",
    "move_oriented_boxes": "corners offset",
    "move_boxes": "boxes offset",
    "xywh_to_xyxy": "boxes",
    "xyxy_to_xywh": "boxes",
    "xcycwh_to_xyxy": "boxes",
    "xyxy_to_xcycarh": "boxes",
    "xcycarh_to_xyxy": "boxes",
    "xyxy_to_polygons": "boxes",
    "clip_boxes": "boxes resolution",
    "pad_boxes": "boxes number number",
    "scale_boxes": "boxes number",
    "denormalize_boxes": "boxes resolution positive",
    "Detections.from_arrays": "boxes",
    "Detections.from_oriented_boxes": "corners",
    "Detections.from_polygons": "shapes",
    "Detections.with_nms": "fraction - metric",
    "Detections.with_nmm": "fraction - metric",
    "Detections.with_soft_nms": "positive - number metric",
    "Detections.translate": "offset resolution",
    "Detections.transform": "matrix resolution",
    "Detections.complement": "resolution",
    **dict.fromkeys(
        ["Precision", "Recall", "F1Score", "MeanAverageRecall", "MeanAveragePrecision"],
        "detections detections target fractions",
    ),
}


def function(name):
    if name.startswith("Detections."):
        return getattr(DETECTIONS, name.split(".")[1])
    return getattr(gk, name) if hasattr(gk, name) else scored(name)


def kinds(name):
    named = zip(inspect.signature(function(name)).parameters, TABLE[name].split(), strict=False)
    return {argument: kind for argument, kind in named if kind != "-"}


def call(name, **changed):
    return function(name)(
        **{argument: VALID[kind] for argument, kind in kinds(name).items()} | changed
    )


def each(*wanted):
    cases = [(n, a, kind) for n in TABLE for a, kind in kinds(n).items() if kind in wanted]
    return pytest.mark.parametrize(("name", "argument", "kind"), cases)


def numbers_in(result):
    """Flatten any result to a list that `approx` can compare."""
    if is_dataclass(result):
        result = vars(result)
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, list | tuple):
        return [number for part in result for number in numbers_in(part)]
    if hasattr(result, "detach"):  # a tensor that was passed in, and is handed back
        result = result.tolist()
    return [] if result is None else np.ravel(result).tolist()


def refused(name, argument, value, then=""):
    with pytest.raises((ValueError, TypeError)) as caught:
        call(name, **{argument: value})
    assert re.search(rf"`{argument}\b.*{then}", str(caught.value)), value


class HasArray:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


def test_the_table_has_every_function():
    functions = {name for name in gk.__all__ if inspect.isfunction(getattr(gk, name))}
    assert functions - set(TABLE) == {"is_compressed_rle", *gk.runtime.__all__}  # no arrays


@each(*ARRAYS)
def test_any_container_and_dtype(name, argument, kind):
    value, expected = VALID[kind], numbers_in(call(name))
    frozen = value.astype(float)
    frozen.flags.writeable = False
    forms = [value.tolist(), tuple(value.tolist()), frozen, HasArray(frozen)]
    forms += [
        np.asfortranarray(value),
        value.repeat(2, axis=-1)[..., ::2],
        value[::-1].copy()[::-1],
    ]
    forms += [value.astype(dtype) for dtype in ("i1", "u1", ">i2", "u8", "f4", ">f8", "g", "O")]
    for form in forms:
        assert numbers_in(call(name, **{argument: form})) == pytest.approx(expected, rel=1e-6)
    assert numbers_in(call(name, **{argument: value.astype("f2")})) == pytest.approx(expected, 1e-3)


@each(*ARRAYS, "polygons", "shapes")
def test_tensors(name, argument, kind):
    expected = pytest.approx(numbers_in(call(name)), rel=1e-6)
    for tensor in tensor_forms(np.array(VALID[kind])):
        for form in (tensor, list(tensor)):
            assert numbers_in(call(name, **{argument: form})) == expected


@each("boxes", "corners", "masks", "polygons", "shapes")
def test_tensors_without_values(name, argument, kind):
    refused(name, argument, tensor_forms(np.array(VALID[kind]))[0].to("meta"), "cannot be read")


@each(*ARRAYS, "polygons", "shapes", "resolution", "fractions", "fraction")
def test_masked_arrays(name, argument, kind):
    value = np.ma.array(VALID[kind], mask=False, copy=True)
    whole = list(value) if kind == "polygons" else value
    assert numbers_in(call(name, **{argument: whole})) == numbers_in(call(name))
    is_mask = kind in ("mask", "masks")
    value[tuple(np.argwhere(value)[-1]) if is_mask else (-1,) * value.ndim] = np.ma.masked
    forms = [value] * (kind != "polygons") + ([list(value)] if value.ndim else [])
    for form in forms + ([[list(row) for row in value]] if value.ndim > 1 + is_mask else []):
        refused(name, argument, form, "masked.*filled")


@each("mask", "masks")
def test_masks_may_hide_their_background(name, argument, kind):
    for dtype in (bool, np.uint8, float):
        value = np.ma.masked_equal(VALID[kind].astype(dtype), 0)
        for form in (value, list(value)):
            assert numbers_in(call(name, **{argument: form})) == numbers_in(call(name))


@each(*ARRAYS, "polygons", "shapes")
def test_integers_past_float64(name, argument, kind):
    value = np.array(VALID[kind]).astype(object)
    value[1] = 10**400
    refused(name, argument, value.tolist(), r"(row 1|\[1\]).*too large")


@pytest.mark.parametrize("name", TABLE)
def test_inputs_are_unchanged(name):
    arguments = {
        a: VALID[k].astype(float) if k in ARRAYS else VALID[k] for a, k in kinds(name).items()
    }
    before = numbers_in(deepcopy([arguments, DETECTIONS]))
    function(name)(**arguments)
    assert numbers_in([arguments, DETECTIONS]) == before


@each("corners")
def test_corner_forms(name, argument, kind):
    expected = numbers_in(call(name))
    assert numbers_in(call(name, **{argument: CORNERS.reshape(-1, 8)})) == expected
    refused(name, argument, VALID["angled"], "cxcywhr_to_xyxyxyxy")
    rings = CORNERS[:, [0, 1, 2, 3, 0]]
    for closed in (rings, rings.reshape(-1, 10), rings[0]):
        refused(name, argument, closed, "drop the fifth point")
    if name not in ("move_oriented_boxes", "Detections.from_oriented_boxes"):  # they keep the order
        for order in ([2, 3, 0, 1], [3, 2, 1, 0], [0, 1, 3, 2], [0, 2, 1, 3]):
            assert numbers_in(call(name, **{argument: CORNERS[:, order]})) == pytest.approx(
                expected
            )


@each("masks", "mask")
def test_mask_values(name, argument, kind):
    assert numbers_in(call(name, **{argument: VALID[kind] * np.uint8(255)})) == numbers_in(
        call(name)
    )
    refused(name, argument, VALID[kind] * 0.5, "Threshold")


@each("masks")
def test_compact_masks(name, argument, kind):
    for library in (gk, sv):
        compact = library.Detections(BOXES, MASKS).to_compact_masks().mask
        assert numbers_in(call(name, **{argument: compact})) == numbers_in(call(name))


@each("shapes")
def test_forms_of_shapes(name, argument, kind):
    for form in (CORNERS, CORNERS.tolist(), CORNERS[:, None, None], gk.Polygons(CORNERS)):
        assert numbers_in(call(name, **{argument: form})) == numbers_in(call(name))


@each("polygon")
def test_opencv_contours(name, argument, kind):
    assert numbers_in(call(name, **{argument: VALID[kind][:, None]})) == numbers_in(call(name))


@each("detections", "objects")
def test_detections_are_read_by_their_attributes(name, argument, kind):
    theirs = sv.Detections(**vars(VALID[kind]))
    assert numbers_in(call(name, **{argument: theirs})) == numbers_in(call(name))
    for value in (BOXES, None, "text"):
        refused(name, argument, value, "Detections")
    broken = VALID[kind][:]
    broken["xyxyxyxy"] = CORNERS * [[[1]], [[np.nan]], [[1]]]
    refused(name, argument, broken, "row 1")


PER_ROW = ("boxes", "corners", "angled", "predictions", "masks", "vector", "polygons", "shapes")


@pytest.mark.parametrize("name", [name for name in TABLE if set(kinds(name).values()) & {*PER_ROW}])
def test_no_rows(name):
    rowwise = {argument: kind for argument, kind in kinds(name).items() if kind in PER_ROW}
    full = call(name)
    for empty in ({a: VALID[k][:0] for a, k in rowwise.items()}, {a: [] for a in rowwise}):
        result = call(name, **empty)
        assert type(result) is type(full)
        assert numbers_in(result) == []
        if isinstance(full, np.ndarray) and name != "move_oriented_boxes":
            assert result.ndim == full.ndim


@each(*ARRAYS)
def test_bad_arrays(name, argument, kind):
    value = VALID[kind]
    for bad in (np.nan, np.inf, -np.inf):
        damaged = value.astype(float)
        damaged[1:] = bad
        refused(name, argument, damaged, "row 0" if kind == "box" else "row 1")
    ragged = [*value.tolist()[:-1], [[1], [1, 2]]]
    for bad in (value[None, None], 5, "text", value.astype(str), value * 1j, ragged, {"a": 1}):
        if not (kind == "offset" and bad is not ragged and np.ndim(bad) == 3):
            refused(name, argument, bad)
    if kind in ("boxes", "corners", "angled", "polygon", "box"):
        for bad in (value[..., :-1], value * 1e200, value * 1e-200):
            refused(name, argument, bad)


@each("polygons", "shapes")
def test_bad_lists_of_polygons(name, argument, kind):
    for bad in ([[0, 0], [np.nan, 1]], np.ones((3, 3)), "text", None):
        refused(name, argument, [CORNERS[0], bad], r"\[1\]")
    for bad in (5, np.array(5)):
        refused(name, argument, bad, "Pass a list")


@pytest.mark.parametrize(
    "name", [n for n in TABLE if re.match("(mask|oriented_box|polygon)_.*non_max", n)]
)
def test_box_columns_that_are_not_read_may_hold_nan(name):
    rows = VALID["predictions"].astype(float)
    rows[:, :4] = np.nan
    assert numbers_in(call(name, predictions=rows)) == numbers_in(call(name))


FLAGS = [
    (name, argument)
    for name in TABLE
    for argument, parameter in inspect.signature(function(name)).parameters.items()
    if isinstance(parameter.default, bool)
]


@pytest.mark.parametrize(("name", "argument"), FLAGS)
def test_flags(name, argument):
    for value in (0, 1, None, np.True_, np.array(False), 2.0):
        expected = numbers_in(call(name, **{argument: bool(value)}))
        assert numbers_in(call(name, **{argument: value})) == expected
    for bad in (
        "IOS",
        "false",
        "true",
        "",
        b"on",
        np.array("yes"),
        gk.OverlapMetric.IOS,
        np.ones(2),
    ):
        with pytest.raises(TypeError, match=f"`{argument}`"):
            call(name, **{argument: bad})


def with_specks(value, dtype, speck):
    """Shrink the first rows until their products underflow. The last keeps the array in range."""
    if isinstance(value, gk.Detections):
        corners = with_specks(CORNERS, dtype, speck)
        scores = with_specks(FIELDS["confidence"], dtype, speck)
        return gk.Detections.from_oriented_boxes(corners, confidence=scores, class_id=[0, 0, 1])
    if isinstance(value, list):
        return [with_specks(part, dtype, speck) for part in value]
    with np.errstate(under="ignore"):
        return np.concatenate([(value[:-1] + 1) * speck, value[-1:]]).astype(dtype)


def despite_raising(job):
    expected = numbers_in(job())
    with np.errstate(all="raise"):
        result = job()
    np.testing.assert_equal(numbers_in(result), expected)


SPECKS = [("f8", 1), ("f8", 1e-155), ("f8", 1e-200), ("f8", 5e-324), ("f4", 1e-44), ("f2", 1e-7)]
SHRINKABLE = ("box", "boxes", "corners", "angled", "predictions", "polygon", "polygons", "shapes")


@pytest.mark.parametrize("name", [n for n in TABLE if not n.startswith("Detections.")])
def test_numpy_may_be_set_to_raise(name):
    for dtype, speck in SPECKS:
        changed = {
            argument: with_specks(VALID[kind], dtype, speck)
            for argument, kind in kinds(name).items()
            if kind in (*SHRINKABLE, "detections", "objects")
        }
        despite_raising(partial(call, name, **changed))


@pytest.mark.parametrize(
    "use",
    [
        "area",
        "box_area",
        "box_aspect_ratio",
        "get_anchors_coordinates",
        "with_nms",
        "with_nmm",
        "with_soft_nms",
        "translate",
        "complement",
    ],
)
def test_numpy_may_be_set_to_raise_for_detections(use):
    def job(found):
        member = getattr(found, use)
        if use == "get_anchors_coordinates":
            return [member("center"), member("top_left")]
        arguments = [(13, 14)] if use in ("translate", "complement") else [0.3]
        return member(*arguments) if callable(member) else member

    for dtype, speck in SPECKS:
        oriented = with_specks(DETECTIONS, dtype, speck)
        despite_raising(partial(job, oriented))
        despite_raising(partial(job, replace(oriented, data={})))
        outlined = {gk.config.POLYGON_DATA_FIELD: oriented["xyxyxyxy"]}
        despite_raising(partial(job, replace(oriented, data=outlined)))


@pytest.mark.parametrize(
    ("name", "argument"),
    [
        ("oriented_box_iou_aligned", "b"),
        ("polygon_iou_aligned", "b"),
        ("box_iou_batch_with_jaccard", "is_crowd"),
        *(
            (n, "predictions")
            for n in TABLE
            if re.match("(mask|oriented_box|polygon)_.*non_max", n)
        ),
    ],
)
def test_unequal_lengths(name, argument):
    refused(name, argument, VALID[kinds(name)[argument]][:2])


@each(
    "fraction",
    "fractions",
    "positive",
    "number",
    "metric",
    "target",
    "resolution",
    "tile",
    "overlap",
)
def test_bad_settings(name, argument, kind):
    out_of_range = {
        "fraction": [-0.1, 1.1, None],
        "fractions": [[], [0.5, 1.1]],
        "positive": [0, -1, np.inf],
        "resolution": [(-1, 5), (5, np.nan), (1, 2, 3), (10**400, 1), None],
    }
    if name == "Detections.transform":  # without a canvas, masks become polygons
        out_of_range["resolution"].remove(None)
    for bad in (np.nan, "text", [[1, 2, 3]], *out_of_range.get(kind, [])):
        refused(name, argument, bad)


@pytest.mark.parametrize("scale", [1e-100, 1e-30, 1e30, 1e100])
@pytest.mark.parametrize(
    "name", [n for n in TABLE if re.match("(oriented_box|box|polygon)_(iou|non|soft)", n)]
)
def test_overlap_does_not_depend_on_scale(name, scale):
    factors = dict.fromkeys(["box", "boxes", "corners", "shapes"], scale) | {
        "predictions": [scale] * 4 + [1, 1]
    }
    scaled = {
        a: VALID[kind] * np.array(factors[kind])
        for a, kind in kinds(name).items()
        if kind in factors
    }
    assert numbers_in(call(name, **scaled)) == pytest.approx(numbers_in(call(name)), abs=1e-13)


@pytest.mark.parametrize("large", [7, 2**60, 2**60 + 1])
def test_classes_may_be_objects_of_ints_and_whole_floats(large):
    found = replace(DETECTIONS, class_id=np.array([large, 2.0, np.float32(2)], object))
    for metric in (gk.metrics.Recall, gk.metrics.MeanAveragePrecision):
        assert metric().update(found, found).compute().matched_classes.tolist() == [2, large]


@pytest.mark.parametrize("ids", [(2**60, 1.5), (2**63, -1)])
def test_large_ids_merge_with_others_where_floats_hold_them(ids):
    parts = [gk.Detections(BOXES[:1], tracker_id=np.array([value])) for value in ids]
    assert gk.Detections.merge(parts).tracker_id.tolist() == list(ids)


def test_results_too_large_for_their_dtype_are_refused():
    for dtype, large in [("f2", 60_000), ("f4", 3e38), ("i8", 2**63 - 1), ("u8", 2**64 - 1)]:
        with pytest.raises(ValueError, match=r"`xywh` row 1.*Pass float"):
            gk.xywh_to_xyxy(np.array([[0] * 4, [large] * 4], dtype))


def test_threads_agree():
    quads, scores = scenes.corners(scenes.clusters(3000)), scenes.scores(3000)
    found = gk.Detections.from_oriented_boxes(quads, confidence=scores, class_id=[0] * 3000)

    def job(_):
        merged = found.with_nmm()
        small = [call(name) for name in TABLE]
        return numbers_in(
            [gk.oriented_box_iou_pairs(quads), merged, gk.match_detections(found, merged), small]
        )

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, range(8))) == [job(0)] * 8


OVERSIZED = """
import resource
import numpy as np
import geomkit as gk

resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
n, huge = 200_000, (10**6, 10**6)
boxes, one = np.tile([0, 0, 1, 1], (n, 1)), np.ones((1, 2, 2), bool)
for attempt in (
    lambda: gk.box_iou_batch(boxes, boxes),
    lambda: gk.box_iou_batch_with_jaccard(boxes, boxes, np.zeros(n)),
    lambda: gk.oriented_box_iou_batch(*[gk.xyxy_to_polygons(boxes)] * 2),
    lambda: gk.mask_iou_batch(*[one.repeat(n, axis=0)] * 2),
    lambda: gk.polygon_to_mask([[0, 0], [1, 0], [0, 1]], huge),
    lambda: gk.xyxy_to_mask(boxes[:1], huge),
    lambda: gk.xyxy_to_mask(boxes, (4000, 4000)),
    lambda: gk.move_masks(one, (0, 0), huge),
    lambda: gk.Detections(boxes).complement(huge),
    lambda: gk.rle_to_mask([10**12], huge),
):
    try:
        attempt()
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's address space limit")
def test_oversized_requests_are_refused_within_2_gb(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread reserves address space
    run = subprocess.run([sys.executable, "-c", OVERSIZED], capture_output=True, text=True)
    assert len(run.stdout.splitlines()) == 10, run.stderr
    for line in run.stdout.splitlines():
        assert re.search(r"limit.*(_pairs|match_detections|tiles)", line)


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr("geomkit._core.threads.MAX_PAIRS", 1000)
    with pytest.raises(ValueError, match="min_overlap"):
        gk.oriented_box_iou_pairs(scenes.corners(scenes.pile(300)))


def test_numpy_may_be_set_to_raise_for_tiles_fusion_and_transforms():
    for dtype, speck in SPECKS:
        oriented = replace(with_specks(DETECTIONS, dtype, speck), mask=None)
        outlined = {gk.config.POLYGON_DATA_FIELD: oriented["xyxyxyxy"]}
        plain = replace(oriented, data={})
        for found in (oriented, plain, replace(plain, mask=MASKS)):
            despite_raising(partial(gk.Detections.fuse, found, found, source_weights=[1, 1e-20]))
        for found in (oriented, plain, replace(plain, data=outlined)):
            right, bottom = found.xyxy[:, :2].max(axis=0) + 1  # it cuts the farthest row
            windows = [[0, 0, right, bottom], [0, 0, right + 21, bottom]]
            despite_raising(partial(gk.merge_tiles, [found] * 2, windows))
            despite_raising(partial(found.transform, [[1e-9, 0, 0], [0, 1, 0], [1e-9, 0, 1]]))


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda found: gk.box_iou_batch(found, found), r"is a `Detections`.*\.xyxy"),
        (lambda found: gk.Detections(found["xyxyxyxy"]), "from_oriented_boxes"),
        (lambda found: gk.polygon_to_mask(found["xyxyxyxy"], (9, 9)), 'Holes.*rule="center"'),
        (lambda found: gk.CompactMask.from_dense(np.ones((2, 3, 4)), found.xyxy, (4, 3)), "height"),
        (lambda found: gk.Polygons({"type": "FeatureCollection", "features": []}), '"features"'),
    ],
)
def test_usual_mistakes_get_the_advice_that_fits(mistake, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        mistake(gk.Detections.from_oriented_boxes([[1, 0, 2, 1, 1, 2, 0, 1]] * 2))
