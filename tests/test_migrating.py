"""One test for each row of the tables in `docs/migrating.md`, named after its first cell."""

import re
import subprocess
import sys
import threading
import warnings

import cv2
import numpy as np
import pytest
import shapely
import supervision as sv
import supervision.metrics

import geomkit as gk
from tests.support import random_input
from tests.support.model_results import ultralytics_result
from tests.support.public_data import ROOT
from tests.support.sliced_scenes import cars, coordinates, detector

SQUARE = np.array([[0, 0], [2, 0], [2, 2], [0, 2]])
PIXEL = np.ones((1, 1, 1), np.uint8)


def self_iou(quad):
    quads = np.array([quad], dtype=float)
    return [library.oriented_box_iou_batch(quads, quads.copy()).item() for library in (sv, gk)]


def nested(width):
    """Two scored boxes whose IoU is `width / 10`."""
    return np.array([[0, 0, 10, 1, 0.9], [0, 0, width, 1, 0.8]])


def perfect(count):
    ones, boxes = np.ones(count, int), np.arange(count)[:, None] * [9, 0, 9, 0] + [0, 0, 5, 5]
    return sv.Detections(boxes, confidence=ones * 1.0, class_id=ones)


def test_every_row_has_its_test():
    table = (
        (ROOT / "docs/migrating.md")
        .read_text(encoding="utf-8")
        .split("## Deliberate")[1]
        .split("\n## ")[0]
    )
    cases = re.findall(r"^\| (?!Case )([^|-][^|]*) \|", table, flags=re.MULTILINE)
    named = {"test_" + "_".join(re.findall(r"\w+", case.lower())) for case in cases}
    assert named == {name for name in globals() if name.startswith("test_")} - {
        "test_every_row_has_its_test"
    }


def test_self_iou():
    theirs, ours = self_iou(gk.cxcywhr_to_xyxyxyxy([[0, 0, 2, 1, 45]], degrees=True)[0])
    assert theirs < ours == 1


def test_concave_quads():
    assert self_iou([[0, 0], [4, 0], [1, 1], [0, 4]]) == [pytest.approx(0.2), 1]


def test_crossing_corners():
    assert self_iou(SQUARE[[0, 1, 3, 2]]) == [0, 1]
    assert gk.Detections.from_oriented_boxes([SQUARE[[0, 1, 3, 2]]]).area == 4


def test_masks_of_0_and_255():
    assert sv.mask_iou_batch(PIXEL * 255, PIXEL * 255) == pytest.approx(-1.008, abs=1e-3)
    assert gk.mask_iou_batch(PIXEL * 255, PIXEL * 255) == 1


def test_masks_of_fractions():
    assert sv.mask_to_roi(PIXEL[0] * 0.01) == (0, 0, 1, 1)
    with pytest.raises(ValueError, match="Threshold"):
        gk.mask_to_roi(PIXEL[0] * 0.01)


def test_mask_iou_precision():
    a, b = np.array([[[[1, 1, 0]]], [[[0, 1, 1]]]], dtype=bool)
    assert sv.mask_iou_batch(a, b).item() == float(np.float32(1 / 3))
    assert gk.mask_iou_batch(a, b).item() == 1 / 3


@pytest.mark.filterwarnings("error")
def test_memory_limit():
    masks = np.ones((30, 1000, 1000), bool)
    with pytest.warns(Warning, match="memory_limit"):
        sv.mask_iou_batch(masks, masks.copy(), memory_limit=1)
    assert (gk.mask_iou_batch(masks, masks, memory_limit=1) == 1).all()


def test_nms_at_the_threshold():
    assert [lib.box_non_max_suppression(nested(3), 0.3).sum() for lib in (sv, gk)] == [1, 2]


def test_nmm_just_below_the_threshold():
    assert [len(lib.box_non_max_merge(nested(5 - 1e-8), 0.5)) for lib in (sv, gk)] == [1, 2]


def test_numpy_thresholds():
    threshold = np.float64(0.7)
    a, b = (sv.Detections(row[None, :4]) for row in nested(7))
    assert len(gk.box_non_max_merge(nested(7), threshold)) == 1
    assert len(gk.match_detections(a, b, threshold, True)[0]) == 1
    if np.lib.NumpyVersion(np.__version__) >= "2.0.0":  # NumPy 1 rounds the threshold too
        assert len(sv.match_detections(a, b, threshold, True)[0]) == 0


def test_equal_scores():
    rows = np.array([[0, 0, 1, 1, 0.9]] * 2)
    assert [lib.box_non_max_suppression(rows).argmax() for lib in (sv, gk)] == [1, 0]


def warns_of_deprecation(library, function):
    """Supervision warns only once in a process."""
    code = f"import numpy, {library}; {library}.{function}(numpy.ones((1, 5)))"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr
    assert b"deprecated" in printed or not printed
    return bool(printed)


@pytest.mark.parametrize("function", ["box_non_max_suppression", "box_weighted_box_fusion"])
def test_nms_and_fusion_on_arrays(function):
    assert warns_of_deprecation("supervision", function)
    assert not warns_of_deprecation("geomkit", function)


def test_nan_and_infinity():
    box, polygon = np.array([[0, 0, np.nan, 1]]), np.array([[0, 0], [1, 0], [np.nan, 1]])
    assert sv.box_iou_batch(box, box) == 0 and sv.filter_polygons_by_area([polygon], 0) == []
    for attempt in (
        lambda: gk.box_iou_batch(box, box),
        lambda: gk.filter_polygons_by_area([polygon], 0),
    ):
        with pytest.raises(ValueError, match=r"row .* not finite"):
            attempt()


@pytest.mark.parametrize(
    ("name", "arguments", "theirs"),
    [
        ("box_non_max_suppression", [np.ones((2, 7))], None),
        ("box_non_max_suppression", [np.ones((2, 4))], IndexError),
        ("filter_segments_by_distance", [np.ones((2, 2), bool), -1], None),
        ("filter_segments_by_distance", [np.ones((2, 2), bool), 1, None, 3], cv2.error),
    ],
)
def test_wrong_shapes_and_settings(name, arguments, theirs):
    if theirs:
        with pytest.raises(theirs):
            getattr(sv, name)(*arguments)
    else:
        assert getattr(sv, name)(*arguments).all()
    with pytest.raises(ValueError):
        getattr(gk, name)(*arguments)


@pytest.mark.parametrize(
    ("call", "ours"),
    [
        (lambda lib: lib.xyxyxyxy_to_xyxy(SQUARE.reshape(1, 8)), [[0, 0, 2, 2]]),
        (lambda lib: lib.polygon_to_xyxy(SQUARE[:, None]), [0, 0, 2, 2]),
        (lambda lib: lib.xywh_to_xyxy([[1, 1, 1, 1]]), [[1, 1, 2, 2]]),
        (lambda lib: lib.Detections(np.ones((1, 4))).get_anchors_coordinates("center"), [[1, 1]]),
        (
            lambda lib: (
                lib.Detections(np.ones((1, 4)), data={"xyxyxyxy": SQUARE.reshape(1, 8)}).area
            ),
            [4],
        ),
    ],
)
def test_more_kinds_of_input(call, ours):
    with pytest.raises((ValueError, TypeError, AttributeError)):
        call(sv)
    assert call(gk).tolist() == ours


def test_arrays_for_single_settings():
    boxes, offsets = np.ones((2, 4)), np.eye(2)
    assert sv.move_boxes(boxes, offsets).tolist() == [[2, 1, 2, 1], [1, 2, 1, 2]]
    assert (sv.scale_boxes(boxes, offsets[0]) == boxes).all()
    with pytest.raises(ValueError, match="`offset`"):
        gk.move_boxes(boxes, offsets)
    with pytest.raises(TypeError, match="`factor`"):
        gk.scale_boxes(boxes, offsets[0])


def test_results_that_overflow():
    box = np.full((1, 4), 3e38, np.float32)
    with np.errstate(over="ignore"):
        assert np.isinf(sv.xywh_to_xyxy(box)).any()
    with pytest.raises(ValueError):
        gk.xywh_to_xyxy(box)


def test_text_for_a_flag():
    fields = {"xyxy": nested(3)[:, :4], "confidence": nested(3)[:, 4]}
    assert len(sv.Detections(**fields).with_nms(0.5, "IOS")) == 2
    with pytest.raises(TypeError, match="`class_agnostic`"):
        gk.Detections(**fields).with_nms(0.5, "IOS")


def test_masked_arrays():
    polygon = np.ma.masked_greater([*SQUARE, [9, 9]], 2)
    assert sv.polygon_to_xyxy(polygon).tolist() == [0, 0, 9, 9]
    with pytest.raises(ValueError, match="row 4 is masked"):
        gk.polygon_to_xyxy(polygon)


def test_merging_unlike_values():
    parts = [sv.Detections(np.ones((1, 4)), data={"k": np.array([value])}) for value in (0, "a")]
    assert [lib.Detections.merge(parts)["k"][0] for lib in (sv, gk)] == ["0", 0]


def test_nan_in_comparisons():
    def compare(library):
        a, b = (library.Detections(np.ones((1, 4)), metadata={"k": float("nan")}) for _ in "ab")
        unknown = library.Detections(np.ones((1, 4)), confidence=np.array([np.nan]))
        return a == b, unknown == unknown, unknown == unknown[:]

    assert (compare(sv), compare(gk)) == ((False, False, False), (True, True, False))


def slanted_pair(library, dtype, **data):
    quads = gk.cxcywhr_to_xyxyxyxy([[5e3, 5e3, 90, 40, 0.5], [5e3, 5e3, 90, 40, 0.7]]).astype(dtype)
    xyxy, scores = gk.xyxyxyxy_to_xyxy(quads), np.array([0.9, 0.8])
    return library.Detections(xyxy, None, scores, np.zeros(2, int), data={"xyxyxyxy": quads} | data)


def test_merged_float16_corners():
    wide = slanted_pair(gk, "f2")
    wide["xyxyxyxy"] = wide["xyxyxyxy"].astype(float)
    theirs, ours = (
        np.abs(slanted_pair(lib, "f2").with_nmm()["xyxyxyxy"] - wide.with_nmm()["xyxyxyxy"]).max()
        for lib in (sv, gk)
    )
    assert ours < 1e-3 and theirs > 0.5


def test_incomplete_native_boxes():
    native = {"native_obb": np.ones(2, bool)}
    for data, score in [(native, 0.85), (native | {"heading": [True, False]}, 0.9)]:
        with pytest.raises(ValueError, match="heading"):
            slanted_pair(sv, "f8", **data).with_nmm()
        assert slanted_pair(gk, "f8", **data).with_nmm().confidence == pytest.approx(score, 0.01)


def test_fusing_skewed_quads():
    quads = np.array([[[0, 0], [10, 0], [12, 5], [1, 4]]] * 2, dtype=float)

    def fused(library, first):
        data = {"xyxyxyxy": np.roll(quads, first, axis=1)}
        found = library.Detections(gk.xyxyxyxy_to_xyxy(quads), None, np.ones(2), data=data)
        return found.with_fusion(class_agnostic=True).xyxy

    assert not np.allclose(fused(sv, 0), fused(sv, 1))
    np.testing.assert_allclose(fused(gk, 0), fused(gk, 1), atol=1e-12)


def test_fusing_only_empty_sources():
    facts = {"cameras": [1, 2]}
    theirs, ours = (
        library.Detections.fuse(library.Detections(np.empty((0, 4)), metadata=facts))
        for library in (sv, gk)
    )
    assert theirs.metadata["cameras"] is not ours.metadata["cameras"] is facts["cameras"]


def test_rotation_in_matching_and_metrics():
    bars = [[0, 1, 1, 0, 10, 9, 9, 10], [9, 0, 10, 1, 1, 10, 0, 9]]
    bars = (
        gk.Detections.from_oriented_boxes([bar], confidence=[1.0], class_id=[0]) for bar in bars
    )
    a, b = (sv.Detections(**vars(bar)) for bar in bars)

    def scores(library, **options):
        metric = library.metrics.MeanAveragePrecision(**options).update(a, b)
        matrix = library.ConfusionMatrix.from_detections([a], [b], ["bar"], **options).matrix
        pairs = library.match_detections(a, b, **options)[0]
        return pytest.approx([len(pairs), metric.compute().map50, matrix[0, 0]])

    assert scores(sv) == [1, 1, 1] == scores(gk, metric_target="boxes")
    assert scores(gk) == [0, 0, 0]


def test_the_slicer_s_default():
    truth, image = cars(60, (900, 700)), coordinates(900, 700)

    def rows(library, **options):
        detect = detector(library, truth, rotated=False)
        return len(library.InferenceSlicer(detect, 256, 60, **options)(image))

    assert rows(gk) == 60 < rows(sv) == rows(gk, overlap_filter="non_max_suppression")


def test_classes_numbered_differently():
    a, b = perfect(2), perfect(2)
    a.class_id = b.class_id = np.arange(2)
    a["class_name"], b["class_name"] = ["car", "bus"], ["bus", "car"]
    assert len(sv.match_detections(a, b)[0]) == 2
    with pytest.raises(ValueError, match="remap_classes"):
        gk.match_detections(a, b)


def test_a_whole_list_of_results():
    results = [ultralytics_result("detect", 3)]
    assert len(sv.Detections.from_ultralytics(results)) == 0
    with pytest.raises(TypeError, match="one image"):
        gk.Detections.from_ultralytics(results)


def inferred(library, *extras, **options):
    box = {"x": 2, "y": 2, "width": 2, "height": 2, "confidence": 1, "class": "a", "class_id": 0}
    result = {"predictions": [box | extra for extra in extras], "image": {"width": 9, "height": 9}}
    return library.Detections.from_inference(result, **options)


def test_a_prediction_without_its_mask_or_track():
    points = [{"x": x, "y": y} for x, y in SQUARE.tolist()]
    extras = {"points": points, "tracker_id": 4}, {"points": points[:2]}
    theirs, ours = inferred(sv, *extras), inferred(gk, *extras)
    assert theirs.mask is theirs.tracker_id is None
    assert (ours.area.tolist(), ours.tracker_id.tolist()) == ([9, 0], [4, -1])


def test_compact_masks_from_runs():
    full = {"rle": {"size": [9, 9], "counts": [0, 81]}}
    assert [inferred(lib, full, compact_masks=True).area.item() for lib in (sv, gk)] == [9, 81]


@pytest.mark.filterwarnings("ignore:InferenceSlicer detected")
def test_threads_with_rotated_boxes():
    def threads(library):
        seen, detect = set(), detector(library, cars(12, (300, 300)), rotated=True)

        def callback(tile):
            seen.add(threading.get_ident())
            return detect(tile)

        library.InferenceSlicer(callback, 200, 60, thread_workers=2)(coordinates(300, 300))
        return len(seen)

    assert threads(sv) == 1 < threads(gk)


def test_masks_of_another_size_than_their_tile():
    found, image = perfect(1), np.zeros((20, 20))
    found.mask = np.ones((1, 5, 5), bool)
    assert sv.mask_to_roi(sv.InferenceSlicer(lambda _: found)(image).mask[0]) == (0, 0, 5, 5)
    with pytest.raises(ValueError, match="resizing"):
        gk.InferenceSlicer(lambda _: found)(image)


def test_corners_outside_their_box():
    found = perfect(1)
    found["xyxyxyxy"] = SQUARE[None] + 100.0
    assert len(found.with_nms()) == 1
    with pytest.raises(ValueError, match="outside"):
        gk.Detections(**vars(found)).with_nms()


@pytest.mark.parametrize(("radius", "theirs"), [(0.03, 100), (0.4, 8)])
def test_simplifying_small_polygons(radius, theirs):
    assert len(sv.approximate_polygon(random_input.circle(100, radius), 0.5)) == theirs
    assert 30 <= len(gk.approximate_polygon(random_input.circle(100, radius), 0.5)) <= 50


def test_simplifying_in_many_steps(monkeypatch):
    def calls(library):
        made, real = [], cv2.approxPolyDP
        with monkeypatch.context() as patch:
            for home in (cv2, getattr(library, "_cv2", cv2)):
                patch.setattr(home, "approxPolyDP", lambda *a, **k: made.append(1) or real(*a, **k))
            library.approximate_polygon(random_input.circle(100, 1000), 0.9)
        return len(made)

    assert calls(sv) > 1000 and 0 < calls(gk) < 20


def test_simplified_vertices():
    polygon = np.array([[0, 0], [5, 0], [10.1, 0], [10.1, 10.1], [0, 10.1]])
    assert [lib.approximate_polygon(polygon, 0.2).max() for lib in (sv, gk)] == [
        float(np.float32(10.1)),
        10.1,
    ]


def test_long_zigzags_and_spirals():
    for count, agree in [(2000, True), (4000, False)]:
        steps = np.arange(count)
        zigzag = np.column_stack([steps, steps * (-1) ** steps])
        theirs, ours = (lib.approximate_polygon(zigzag, 0.5, 1000) for lib in (sv, gk))
        assert np.array_equal(theirs, ours) == agree
        assert set(map(tuple, ours)) < set(map(tuple, zigzag))


def test_equally_short_seams():
    rng, point = np.random.default_rng(0), np.array([[-1, 0]])
    columns = [
        np.column_stack([np.zeros(40, int), rng.permutation(40) * 2 - 39]) for _ in range(20)
    ]
    lower = [column[np.abs(column[:, 1]).argmin()].tolist() for column in columns]
    theirs, ours = (
        [lib.merge_multi_segment([point, c])[2].tolist() for c in columns] for lib in (sv, gk)
    )
    assert theirs != lower == ours


def test_opposite_windings():
    parts = [SQUARE, SQUARE[::-1] + [5, 0]]
    assert [gk.polygon_area(lib.merge_multi_segment(parts)) for lib in (sv, gk)] == [0, 8]
    assert (gk.merge_multi_segment(parts, orient=False) == sv.merge_multi_segment(parts)).all()


def test_simplifying_a_simple_ring():
    ring = np.array([[9, 6], [0, 11], [3, 19], [15, 15], [14, 9], [6, 3], [5, 5]])
    theirs, ours = (shapely.LinearRing(lib.approximate_polygon(ring, 0.2)) for lib in (sv, gk))
    assert shapely.LinearRing(ring).is_simple and ours.is_simple and not theirs.is_simple
    assert shapely.LinearRing(gk.approximate_polygon(ring, 0.2, preserve_topology=False)) == theirs


def test_the_centre_of_a_small_polygon():
    centres = [lib.get_polygon_center(SQUARE / 8 + 0.125) for lib in (sv, gk)]
    assert [centre.as_xy_float_tuple() for centre in centres] == [(0, 0), (0.25, 0.25)]


def test_area_bounds():
    strip = SQUARE * [0.5, 0.05]
    assert [len(lib.filter_polygons_by_area([strip], max_area=0.1)) for lib in (sv, gk)] == [0, 1]


def test_crops_off_the_canvas():
    arguments = [np.array([0, 4], np.int32)], np.array([[2, 2]]), np.array([[3, 3]]), (4, 4)
    accepted = sv.CompactMask(*arguments)
    with pytest.raises(ValueError):
        accepted.to_dense()
    with pytest.raises(ValueError, match="`offsets` row 0"):
        gk.CompactMask(*arguments)


@pytest.mark.filterwarnings("error")
def test_the_cap():
    def score(library, **options):
        metric = library.metrics.MeanAveragePrecision(**options)
        return metric.update(perfect(500), perfect(500)).compute().map50_95

    assert score(sv) == pytest.approx(0.2, abs=0.01) and score(gk) == 1
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert score(gk, max_detection_thresholds=(1, 10, 100)) == pytest.approx(score(sv))


def test_missing_fields():
    theirs = sv.metrics.Recall(sv.metrics.MetricTarget.MASKS).update(perfect(1), perfect(1))
    with pytest.raises(ValueError):
        theirs.compute()
    with pytest.raises(ValueError, match="mask"):
        gk.metrics.Recall("masks").update(perfect(1), perfect(1))


def test_classes_on_one_side_only():
    found, truth = perfect(1), perfect(1)
    found.class_id, truth.class_id = None, np.zeros(1, int)
    assert sv.metrics.MeanAveragePrecision().update(found, truth).compute().map50 == pytest.approx(
        1
    )
    with pytest.raises(ValueError, match="class_id"):
        gk.metrics.MeanAveragePrecision().update(found, truth).compute()


def test_agnostic_map_without_classes():
    plain = sv.Detections(np.array([[0, 0, 5, 5]]))
    metrics = [lib.metrics.MeanAveragePrecision(class_agnostic=True) for lib in (sv, gk)]
    assert [m.update(plain, plain).compute().matched_classes.item() for m in metrics] == [0, -1]


def test_repeated_image_indices():
    theirs, ours = (
        lib.metrics.MeanAveragePrecision(image_indices=[3, 3]).update(
            [perfect(1)] * 2, [perfect(1)] * 2
        )
        for lib in (sv, gk)
    )
    assert theirs.compute().map50 == 1
    with pytest.raises(ValueError):
        ours.compute()


def test_class_dtype():
    assert [lib.metrics.Recall().compute().matched_classes.dtype for lib in (sv, gk)] == [
        int,
        "i4",
    ]
    large = sv.Detections(np.array([[0, 0, 5, 5]]), None, np.ones(1), np.array([2**40]))
    assert gk.metrics.Recall().update(large, large).compute().matched_classes == 2**40


@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_printing_and_plotting():
    theirs, ours = (
        lib.metrics.Recall().update(perfect(1), perfect(1)).compute() for lib in (sv, gk)
    )
    assert theirs.plot() is None and len(ours.plot().axes) == 1
    header, everything = (line.split() for line in str(ours).splitlines()[1:3])
    figures = [f"{theirs.recall_at_50:.4f}", f"{theirs.recall_at_75:.4f}"]
    assert (header, everything) == (["R@50", "R@75"], ["all", *figures])
