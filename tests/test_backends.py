"""The compiled core against the NumPy reference, and against input meant to trip it.

CI runs this file once more under AddressSanitizer and UBSan, so it imports no heavy peer.
"""

import runpy
import sys
import threading
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import geomkit as gk
from tests.support import random_input, scenes
from tests.support.backends import numpy_backend, on_both
from tests.support.hard_quads import FAMILIES
from tests.support.public_data import ROOT, oriented_labels

if gk.backend() != "native":
    pytest.skip("there is only one backend to compare", allow_module_level=True)

from geomkit import _core
from geomkit._core import reference, threads
from geomkit._core.native import compiled

COUNTS = st.sampled_from([0, 1, 2, 15, 17, 32, 33, 49, 65, 129, 257, 600])

INSTRUCTION_SETS = ["baseline", "AVX2", "AVX-512"]


def bits(result):
    if isinstance(result, np.ndarray):
        return result.dtype, result.shape, result.tobytes()
    return [bits(part) for part in result] if isinstance(result, list | tuple) else result


def same_bits(call):
    """The twin against the C for each instruction set that this processor has."""
    with numpy_backend():
        expected = bits(call())
    for number, name in enumerate(INSTRUCTION_SETS):
        if compiled.use_at_most(number) == (number,):
            assert bits(call()) == expected, name


def agree(name, *arguments, **options):
    same_bits(lambda: getattr(gk, name)(*arguments, **options))


def test_the_library_was_built_from_this_source():
    source_digest = runpy.run_path(str(ROOT / "tools/building/digest.py"))["source_digest"]
    expected = source_digest(ROOT / "src/geomkit/_core/native")
    assert expected == compiled.SOURCE_DIGEST, "Build it again: `pip install -e .`"


def test_the_second_backend_never_enters_c():
    quads, rows = random_input.quads(np.random.default_rng(0), 2), random_input.predictions([2, 1])

    def enters_c():
        called = []
        sys.setprofile(lambda frame, event, function: called.append(function))
        try:
            gk.oriented_box_non_max_suppression(rows, quads)
            gk.polygon_iou_batch(quads, quads)
        finally:
            sys.setprofile(None)
        return any(getattr(function, "__self__", None) is compiled for function in called)

    assert on_both(enters_c) == (True, False)


def any_quads(rng, count):
    """Ordinary, piled, tied, crossing, flat or thin quads, at any scale and offset."""
    side = rng.choice([20, 200, 2000])
    makers = [
        lambda: random_input.quads(rng, count, side),
        lambda: scenes.corners(
            scenes.jitter(
                random_input.angled(rng, count, side)[
                    rng.integers(0, count // 9 + 1, count) % max(count, 1)
                ]
            )
        ),
        lambda: scenes.corners(random_input.angled(rng, count, side) * [1, 1, 9, 0.01, 0.01]),
        lambda: random_input.lattice_quads(rng, count, side // 4),
        lambda: gk.xyxy_to_polygons(random_input.lattice_boxes(rng, count, side // 4) / 10),
        lambda: rng.integers(0, 6, (count, 4, 2)) + rng.integers(0, side // 4, (count, 1, 2)),
    ]
    quads = makers[rng.integers(len(makers))]() + rng.choice([0, 0, -100, 4e6, 2.0**48])
    scale = rng.choice([1, 1, 1, 1e-100, 1e100])
    return quads.astype(rng.choice(["f8", "f4"])) if scale == 1 else quads * scale


def shapes_of(kind, rng, count):
    """Return two sets that overlap each other."""
    if kind == "polygon":
        offset, scale = rng.choice([0, 4e6]), rng.choice([1, 0.1, 1e-100, 1e100])
        both = [
            random_input.tangle(rng, 9) + [[random_input.outline(rng, 30, 4)]]
            for _ in range(2 * min(count, 17))
        ]
        both = [[[(ring + offset) * scale for ring in part] for part in shape] for shape in both]
    elif kind == "mask":
        both = random_input.masks(rng, 2 * min(count, 65), 140)
    else:
        both = any_quads(rng, 2 * count)
        both = gk.xyxyxyxy_to_xyxy(both) if kind == "box" else both
    return both[::2], both[1::2].copy()


@given(random_input.rngs, COUNTS)
def test_rectangles_have_the_same_bits(rng, count):
    quads = any_quads(rng, count) * rng.choice([1, -1])
    agree("xyxyxyxy_to_cxcywhr", quads, convention=rng.choice([None, "le90", "oc"]))
    agree("cxcywhr_to_xyxyxyxy", gk.xyxyxyxy_to_cxcywhr(quads), clockwise=False)
    steps = rng.integers(-9, 9, (40, 1))
    rings = [
        *quads[:20],
        *np.split(quads.reshape(-1, 2), np.sort(rng.integers(0, 4 * count + 1, 5))),
        *(rng.integers(-2, 3, (size, 2)) * rng.choice([1.0, -0.1]) for size in range(12)),
        steps * rng.normal(size=2) + rng.choice([0, 4e6]),  # on one line, but for rounding
        steps * [1e-17, 1] + rng.integers(0, 2, (40, 1)) * [1, 0],
        random_input.circle(count),
        *(random_input.near_copies(rng, size) for size in [3, 4, 5, 6] * 5),
    ]
    agree("min_area_rect", [ring.astype(float) for ring in rings])


@pytest.mark.parametrize("kind", ["box", "oriented_box"])
@pytest.mark.parametrize("similarity", _core.Similarity)
@given(random_input.rngs, COUNTS)
def test_similarities_have_the_same_bits(kind, similarity, rng, count):
    a, b = shapes_of(kind, rng, min(count, 65))
    if kind == "box":
        a[::5] = a[::5, ::-1]  # some are inverted
    batch = getattr(gk, f"{kind}_{similarity.name.lower()}_batch")
    i, j = rng.integers(0, max(len(a), 1), (2, 3 * len(a)))

    def measure():
        p, q = (
            _core.prepare(_core.Kind.BOXES if kind == "box" else _core.Kind.QUADS, s)
            for s in (a, b)
        )
        aligned = _core.aligned(p, i, q, j, similarity)
        return [batch(a, b[:19]), batch(b, b), batch(a.tolist(), b), aligned]

    same_bits(measure)


@pytest.mark.parametrize("columns", [4096, 4097, 8300])
def test_similarities_on_both_sides_of_a_panel(columns):
    quads = random_input.quads(np.random.default_rng(0), columns)
    for kind, shapes in (("oriented_box", quads), ("box", gk.xyxyxyxy_to_xyxy(quads))):
        agree(f"{kind}_giou_batch", shapes[-3:], shapes)
        agree(f"{kind}_diou_batch", shapes[-3:].tolist(), shapes)


@pytest.mark.parametrize("kind", ["box", "oriented_box", "mask", "polygon"])
class TestSameBits:
    @given(random_input.rngs, COUNTS, random_input.metrics, random_input.thresholds)
    def test_overlap(self, kind, rng, count, metric, floor):
        a, b = shapes_of(kind, rng, min(count, 257))
        agree(f"{kind}_iou_batch", a, b[: rng.choice([3, count])], metric)
        agree(f"{kind}_iou_batch", b, b, metric)
        if kind != "mask":
            agree(f"{kind}_iou_pairs", a, b, metric, min_overlap=floor)
            agree(f"{kind}_iou_pairs", a, None, metric, min_overlap=floor)
            agree(f"{kind}_iou_pairs", a, a, metric)
        if kind == "oriented_box":
            agree("oriented_box_iou_aligned", a, b, metric)
        if kind == "box":
            agree("box_iou_batch_with_jaccard", a, b, rng.random(len(a)) < 0.5)

    @given(random_input.rngs, COUNTS, random_input.metrics, random_input.thresholds)
    def test_decisions(self, kind, rng, count, metric, threshold):
        shapes = shapes_of(kind, rng, count)[0]
        count = len(shapes)
        classes = rng.choice([0, 1, rng.choice([2, 2**31 - 1, -1, 0.5])], count)
        scores = rng.integers(-2, 6, count) / 5 if rng.random() < 0.5 else rng.random(count)
        rows = random_input.predictions(
            scores, classes if rng.random() < 0.5 else None, shapes if kind == "box" else None
        )
        arguments = [rows] if kind == "box" else [rows, shapes]
        agree(f"{kind}_non_max_suppression", *arguments, threshold, metric)
        agree(f"{kind}_non_max_merge", *arguments, threshold, overlap_metric=metric)
        rows[:, 4] += rng.choice([0, 0.4])  # with and without negative scores
        agree(f"{kind}_soft_non_max_suppression", *arguments, rng.choice([0.5, 9]), metric)


@pytest.mark.parametrize("family", FAMILIES)
def test_hard_pairs(family):
    for metric in ("IOU", "IOS"):
        agree("oriented_box_iou_aligned", *FAMILIES[family](5000), metric)


@pytest.mark.parametrize("layout", scenes.LAYOUTS)
def test_deep_trees(layout):
    boxes, scores, classes = scenes.LAYOUTS[layout](5000)
    rows, quads = random_input.predictions(scores, classes), scenes.corners(boxes)
    agree("oriented_box_non_max_merge", rows, quads, 0.3)
    agree("oriented_box_iou_pairs", quads[:2000], min_overlap=0.2)


@pytest.mark.parametrize("classes", [1, 3])
def test_a_scene_whose_rows_ask_by_position(classes):
    views = [
        scenes.detections(gk, view, np.arange(9000) % classes) for view in scenes.two_views(9000)
    ]
    agree("match_detections", *views, 0.3, return_similarity=True)
    agree("box_iou_pairs", views[0].xyxy)


@pytest.mark.parametrize("columns", [63, 64, 65, 1023, 1024, 1025, 2100])
@pytest.mark.parametrize("layout", ["row", "column", "outlier", "one huge box", "UTM"])
def test_matrices_on_both_sides_of_a_word_and_a_panel(layout, columns):
    xyxy = scenes.envelopes(scenes.LAYOUTS[layout](columns + 9)[0])[:columns]
    for a in (xyxy, xyxy[::7] + 1):
        expected, (i, j, values) = np.zeros((len(a), columns), "f4"), gk.box_iou_pairs(a, xyxy)
        expected[i, j] = values
        np.testing.assert_array_equal(gk.box_iou_batch(a, xyxy), expected)


def test_soft_nms_breaks_ties_alike():
    corners = np.indices((10, 10)).reshape(2, -1).T * 4
    rows = random_input.predictions(np.full(100, 0.9), xyxy=np.hstack([corners, corners + 10]))
    agree("box_soft_non_max_suppression", rows)


@given(random_input.rngs, COUNTS, random_input.metrics, random_input.thresholds)
def test_fusion_of_boxes(rng, count, metric, threshold):
    xyxy, models = gk.xyxyxyxy_to_xyxy(any_quads(rng, count)), int(rng.choice([2, 5, 99]))
    scores = rng.integers(0, 4, count) / 3 if rng.random() < 0.5 else rng.random(count)
    rows = random_input.predictions(scores, rng.integers(0, rng.choice([1, 4]), count), xyxy)
    agree("box_weighted_box_fusion", rows, threshold, metric)

    options = {"num_models": models, "sources": rng.integers(0, models, count)}
    options |= {"source_weights": rng.uniform(0.1, 2, models), "can_seed": rng.random(count) < 0.7}
    found = gk.Detections(xyxy, confidence=scores)
    ours, twin = on_both(lambda: found.fusion_groups(threshold, True, metric, **options))
    assert ours == twin


@pytest.mark.parametrize("kind", ["oriented_box", "mask"])
@given(random_input.rngs, st.sampled_from([1, 17, 65, 129]), random_input.metrics)
def test_fusion_of_quads_and_masks(kind, rng, count, metric):
    shapes = shapes_of(kind, rng, count)[0]
    count, models = len(shapes), int(rng.choice([2, 5, 99]))
    scores = rng.integers(0, 4, count) / 3 if rng.random() < 0.5 else rng.random(count)
    fields = {"confidence": scores, "class_id": rng.integers(0, rng.choice([1, 4]), count)}
    if kind == "mask":
        found = gk.Detections(np.zeros((count, 4)), shapes, **fields)
    else:
        found = gk.Detections.from_oriented_boxes(shapes, **fields)
    options = {"num_models": models, "sources": rng.integers(0, models, count)}
    options = options | {"can_seed": rng.random(count) < 0.7} if rng.random() < 0.5 else {}
    threshold = rng.choice([0, 0.2, 0.5])
    same_bits(lambda: found.fusion_groups(threshold, False, metric, **options))


def test_a_cluster_is_found_wherever_it_has_drifted():
    """Each row draws its cluster to the right, until it is far from the seed and its neighbours."""
    drift = 10 * np.log(np.arange(1, 41))[:, None] * [0.9, 0, 0.9, 0] + [0, 0, 10, 10]
    origins = np.indices((9, 9)).reshape(2, -1).T[:, [0, 1, 0, 1]] * 100
    rows = random_input.predictions(np.ones(81 * 40), xyxy=np.vstack(origins[:, None] + drift))
    assert len(gk.box_weighted_box_fusion(rows, 0)) == 81
    agree("box_weighted_box_fusion", rows, 0)


def test_fusion_of_many_sources():
    models = 65
    # Each model saw one object twice, and a group takes one row from each.
    found = gk.Detections(
        np.tile([0.0, 0, 10, 10], (2 * models, 1)), confidence=np.linspace(1, 0.5, 2 * models)
    )
    groups = found.fusion_groups(
        0.5, True, num_models=models, sources=np.arange(2 * models) % models
    )
    assert groups == [list(range(models)), list(range(models, 2 * models))]


def test_shapes_at_the_end_of_float64():
    sliver = np.array([[0, 0, 3e-320, 1e100]] * 2)
    agree("box_iou_pairs", sliver, sliver, min_overlap=1)
    flat = gk.xyxy_to_polygons([[0, 0, 1, 1], [0, 0, 1, 1e-15]])
    agree("polygon_non_max_suppression", random_input.predictions([2, 1]), flat, 0.9995, "IOS")
    bow_ties = [[[0, 0], [4, 4], [4, 0], [x, 4]] for x in (1e-170, 0)]
    assert on_both(lambda: gk.Polygons(bow_ties).area.tolist()) == ([8, 8], [8, 8])


def test_needles_too_thin_to_measure_are_decided_alike():
    quads = np.array([[[0, 0], [4, 0], [4, 1], [0, top]] for top in (4, 3.9)]) * [1e-110, 1]
    agree("oriented_box_non_max_suppression", random_input.predictions([0.9, 0.8]), quads)


def test_scales_within_scales():
    sizes = 0.5 ** np.arange(350).repeat(3)[:, None]
    agree("box_iou_pairs", sizes * [1, 1, 2.5, 2.5])


@pytest.mark.parametrize("name", ["pklot_obb", "wedtect_obb", "pens_obb"])
def test_real_labels(name):
    quads, classes = map(np.concatenate, zip(*oriented_labels(name), strict=True))
    found = gk.Detections.from_oriented_boxes(quads, class_id=classes)
    moved = gk.Detections.from_oriented_boxes(quads[::-1] + 1.5, class_id=classes[::-1])
    agree("oriented_box_iou_batch", quads, quads)
    for target in ("boxes", "obb"):
        agree("match_detections", found, moved, metric_target=target)


@given(random_input.rngs, st.integers(0, 400), st.integers(1, 50))
def test_assign(rng, count, rows):
    i, j = rng.integers(0, rows, (2, count))
    assert bits(_core.assign(i, j)) == bits(reference.assign(i, j))
    values = rng.choice([-0.5, 1e-60, 0, 0.5, 0.5 + 1e-12, *rng.random(5)], count)
    same_bits(lambda: _core.match(i, j, values, rows, rows + 3))


def layouts(values):
    """The same numbers in every odd place in memory, with nothing to spare around them."""
    for dtype in (
        "f8",
        "f4",
        "g",  # on some platforms a float64 under another name
        "i8",
        "i4",
        "i2",
        "u8",
        ">f8",
        ">i4",
        np.dtype("f8").newbyteorder("<"),
    ):
        typed = values.astype(dtype)
        misaligned = np.empty(typed.nbytes + 1, np.uint8)[1:].view(dtype).reshape(typed.shape)
        misaligned[:] = typed
        record = np.zeros(len(typed), [("row", dtype, typed.shape[1:]), ("byte", "u1")])
        record["row"] = typed
        frozen = np.frombuffer(typed.tobytes(), dtype).reshape(typed.shape)
        yield from (typed, misaligned, record["row"], frozen, np.asfortranarray(typed))
        yield np.flip(np.flip(typed).copy())
        yield np.broadcast_to(typed[:1], typed.shape)


@pytest.mark.parametrize("count", [1, 70])
def test_any_memory_layout(count):
    rng = np.random.default_rng(0)
    quads = random_input.lattice_quads(rng, count) + 20
    rows = random_input.predictions(
        rng.permutation(count), np.arange(count) % 2, gk.xyxyxyxy_to_xyxy(quads)
    )
    for row_form, quad_form in zip(layouts(rows), layouts(quads), strict=True):
        agree("box_non_max_suppression", row_form)
        agree("box_iou_batch", row_form[:, :4], rows[:, :4])
        agree("oriented_box_non_max_suppression", row_form, quad_form)
        agree("oriented_box_non_max_merge", row_form, quad_form)
        agree("oriented_box_iou_batch", quad_form, quad_form.reshape(-1, 8))
        agree("oriented_box_iou_aligned", quad_form, quads)


def same_outcome(function, *arguments):
    def outcome():
        try:
            return bits(function(*arguments))
        except (ValueError, TypeError) as error:
            return type(error), str(error)

    ours, twin = on_both(outcome)
    assert ours == twin


@pytest.mark.parametrize(
    "name",
    [
        "box_iou_batch",
        "oriented_box_iou_batch",
        "box_non_max_suppression",
        "oriented_box_non_max_suppression",
    ],
)
def test_bad_input_gets_the_same_error(name):
    quads = random_input.quads(np.random.default_rng(0), 4)
    rows = random_input.predictions([4, 3, 2, 1], [0, 0, 1, 1], gk.xyxyxyxy_to_xyxy(quads))
    good = {
        "box_iou_batch": [rows[:, :4], rows[:, :4].copy(), "IOU"],
        "oriented_box_iou_batch": [quads, quads.copy(), "IOU"],
        "box_non_max_suppression": [rows, 0.5, "IOU"],
        "oriented_box_non_max_suppression": [rows, quads, 0.5, "IOU"],
    }[name]

    def spoiled(value):
        if not isinstance(value, np.ndarray):
            yield from (np.nan, -0.1, 1.5, True, None, "text", np.float32(0.5), np.array([0.5]))
            return
        for place in range(value[0].size):
            for bad in (np.nan, -np.inf, 1e121):
                damaged = value.copy()
                damaged[2].flat[place] = bad
                yield damaged
        yield from (value * 1e-130, value * 0, value[:3], value[:0], value[..., :-1], value[0])
        yield from (
            value.reshape(4, 2, -1) if value[0].size % 2 == 0 else value.T,
            value[..., None],
        )
        yield from (value > 0, value * 1j, value.astype("m8[s]"), np.ma.masked_less(value, 50))

    for place, value in enumerate(good):
        for bad in spoiled(value):
            arguments = [*good[:place], bad, *good[place + 1 :]]
            same_outcome(getattr(gk, name), *arguments)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_arrays_that_another_thread_is_changing():
    """The answers mean nothing then. But they keep their shape, and no memory is touched."""
    rng, count = np.random.default_rng(0), 3000
    clean = scenes.corners(scenes.clusters(count))
    found = gk.Detections.from_oriented_boxes(
        clean.copy(), confidence=scenes.scores(count), class_id=np.arange(count) % 3
    )
    quads, rows = found["xyxyxyxy"], random_input.predictions(found.confidence, found.class_id)
    arrays = [(array, array.copy()) for array in (quads, rows, found.confidence, found.class_id)]
    done = threading.Event()

    def scribble():
        while not done.is_set():
            for array, original in arrays:
                is_float = array.dtype.kind == "f"
                array[rng.integers(0, count, 200)] = rng.choice(
                    [np.nan, np.inf, -1e308, 0] if is_float else [-1, 2**40, 7]
                )
                done.wait(1e-5)
                array[:] = original
            done.wait(1e-3)

    scribbler = threading.Thread(target=scribble)
    scribbler.start()
    try:
        for _ in range(25):
            for call in (
                lambda: gk.oriented_box_non_max_suppression(rows, quads),
                lambda: gk.oriented_box_soft_non_max_suppression(rows, quads),
                lambda: np.concatenate(gk.oriented_box_non_max_merge(rows, quads)),
                lambda: gk.oriented_box_iou_batch(quads, quads[:50]),
                lambda: np.concatenate([*map(np.ravel, gk.match_detections(found, found[:0])[:2])]),
            ):
                with suppress(ValueError):
                    assert len(call()) == count
    finally:
        done.set()
        scribbler.join()


def test_values_that_turn_bad_after_the_checks():
    rng, count = np.random.default_rng(0), 700
    quads, scores = scenes.corners(scenes.clusters(count)), scenes.scores(count)
    for values in (quads, scores):
        values.flat[rng.integers(0, values.size, 99)] = rng.choice([np.nan, np.inf, -1e308], 99)
    shapes = _core.Shapes(
        _core.Kind.QUADS, quads, compiled.extents(_core.Kind.QUADS, quads, None, None)[1]
    )
    candidates = _core.Candidates(shapes, scores, None, _core.Divisor.UNION)
    assert sorted(_core.group(candidates, 0.5).members) == list(range(count))
    assert len(_core.decay(candidates, 0.5)) == count
    i, j, _ = _core.pairs(shapes, None, _core.Divisor.UNION, 0.1)
    assert len(i) > count and (i < j).all() and j.max() < count


@pytest.mark.parametrize("order", "CF")
def test_scanning_noise_can_be_stopped(monkeypatch, order):
    """Noise takes a hundred times as long as blank pixels do, and must check in that often."""
    noise = np.asarray(np.random.default_rng(0).random((160, 160)) < 0.5, order=order)
    monkeypatch.setattr(threads._helping, "abandoned", threading.Event(), raising=False)
    threads._helping.abandoned.set()
    assert not len(_core.scan(np.zeros_like(noise), 0, 0, 160))
    with pytest.raises(InterruptedError):
        _core.scan(noise, 0, 0, 160)


def test_the_binding_trusts_no_size():
    union, quads = _core.Divisor.UNION, random_input.quads(np.random.default_rng(0), 5)
    five, three = (_core.prepare(_core.Kind.QUADS, quads[:count]) for count in (5, 3))
    short, ones = _core.Shapes(five.kind, three.values, five.extents), np.ones(5)
    boxes = _core.prepare(_core.Kind.BOXES, np.ones((5, 4)))
    search = compiled.search(five, None, five, None)
    for attempt in (
        lambda: compiled.extents(_core.Kind.QUADS, np.ones((5, 4)), None, None),
        lambda: compiled.extents(9, quads, None, None),
        lambda: compiled.extents(
            _core.Kind.RUNS, np.ones((1, 2), np.int64), np.int64([0, 1]), ones
        ),
        lambda: compiled.search(five, None, short, None),
        lambda: compiled.search(five, np.arange(3), five, None),
        lambda: compiled.search(five, None, five, np.arange(5) - 1),
        lambda: compiled.matrix(five, five, union, np.zeros((5, 4)), 0, 5),
        lambda: compiled.matrix(five, five, union, np.zeros((5, 5)), 0, 6),
        lambda: compiled.pairs(five, three, search, union, 0, 0, 5),
        lambda: compiled.pairs(three, five, search, union, 0, 0, 3),
        lambda: compiled.matrix(boxes, five, union, np.zeros((5, 5)), 0, 5),
        lambda: compiled.pairs(five, five, None, union, 0, 0, 5),
        lambda: compiled.suppress(five, np.ones(3), None, union, 0.5, None),
        lambda: compiled.fuse((five, ones, None, union, 0.5, None), ones, None, None, ones, 0),
        lambda: compiled.fuse((boxes, ones, None, union, 0.5, None), ones[:3], None, None, None, 0),
        lambda: compiled.fuse((boxes, ones, None, union, 0.5, None), ones, ones[:3], None, None, 0),
        lambda: compiled.match(np.arange(5), np.arange(5), ones, 5, 4),
        lambda: compiled.match(np.arange(5), np.arange(4), ones, 5, 5),
        lambda: compiled.assign(np.arange(3), np.arange(2), 3),
    ):
        with pytest.raises(ValueError):
            attempt()
    for row in (-1, 5):
        with pytest.raises(IndexError):
            _core.aligned(five, np.array([row]), five, np.array([0]), union)


@given(random_input.rngs, st.text("0123@AO_PQ`o/p\xe9\0", max_size=9), st.booleans())
def test_run_lengths_that_may_be_damaged(rng, junk, damage):
    lengths = np.int64([0, 1, 15, 16, 600, 2**27])
    runs = [rng.choice(lengths, rng.integers(0, 12)) for _ in range(5)]
    texts, sizes = list(map(reference.compress, runs)), np.int64([sum(each) for each in runs])
    bounds = np.cumsum([0, *map(len, texts)], dtype=np.int64)
    assert compiled.decode("".join(texts).encode(), bounds, sizes)
    for _ in range(20 if damage else 1):
        changed, mask = list(texts), rng.integers(5)
        start, stop = np.sort(rng.integers(0, len(texts[mask]) + 1, 2))
        if damage:
            changed[mask] = (
                texts[mask][:start] + junk * rng.choice([0, 1, 1, 400]) + texts[mask][stop:]
            )
        encoded = [text.encode() for text in changed]
        arguments = b"".join(encoded), np.cumsum([0, *map(len, encoded)]), sizes, "rle {}".format
        same_outcome(lambda *each: _core.decode(*each), *arguments)


@given(random_input.rngs, st.sampled_from([1, 0.1, 9, 1e9]), st.sampled_from([1, 10, 1000]))
def test_filling_by_cocos_rule(rng, scale, fineness):
    def ring():
        return (
            rng.integers(-9 * fineness, 40 * fineness, (rng.integers(0, 9), 2)) / fineness * scale
        )

    rings, canvases = [ring() for _ in range(20)], rng.integers(0, 50, (12, 2))
    ring_starts, shape_starts = np.cumsum([0, *map(len, rings)]), np.sort(rng.integers(0, 21, 13))
    same_bits(lambda: _core.fill_as_coco(np.vstack(rings), ring_starts, shape_starts, canvases))


def test_filling_in_bands_of_columns():
    """Each edge crosses about 700 columns, which makes 2.8 million crossings."""
    points = np.random.default_rng(0).uniform([-9, -9], [2100, 30], (4000, 2))
    offsets = np.array([0, 1500, 4000]), np.array([0, 2])
    same_bits(lambda: _core.fill_as_coco(points, *offsets, np.array([[20, 2000]])))


@given(random_input.rngs)
def test_rectangles_and_similarities_survive_any_doubles_and_rows(rng):
    values = rng.choice([np.nan, np.inf, -np.inf, 1e308, -1e308, 5e-324, 0, 1, 2, 3], (70, 4, 2))
    offsets = rng.integers(-5, 300, 20)
    assert compiled.enclose_quads(values).shape == (70, 6)
    assert compiled.enclose_points(values, offsets).shape == (19, 6)
    with pytest.raises(ValueError, match="malformed"):
        compiled.corners(np.ones((3, 5)), np.ones(3), np.ones(2))
    kind, rows = _core.Kind.QUADS, np.arange(70, dtype=np.int64)
    quads = _core.Shapes(kind, values, compiled.extents(kind, values, None, None)[1])
    for similarity in _core.Similarity:
        compiled.matrix(quads, quads, similarity, np.zeros((70, 70)), 0, 70)
        with pytest.raises(ValueError, match="malformed"):
            compiled.matrix(quads, quads, similarity, np.zeros((70, 70), "f4"), 0, 70)
        with pytest.raises(IndexError):
            compiled.aligned(quads, rows, quads, rows + 1, similarity, np.zeros(70))
