"""Compact masks, against dense ones, supervision's and pycocotools."""

import copy
import pickle
import tracemalloc

import cv2
import numpy as np
import pytest
import supervision as sv
from pycocotools import mask as coco

import geomkit as gk
from geomkit.compact import CompactMask

SEEDS = range(12)


def scene(seed, count=9, size=None):
    """Blocks, some of them ragged, with a blank mask and a full one."""
    rng = np.random.default_rng(seed)
    height, width = size or rng.integers(1, 24, 2).tolist()
    masks = np.zeros((count, height, width), dtype=bool)
    for mask in masks[2:]:
        top, left = rng.integers(-3, height), rng.integers(-3, width)
        mask[max(top, 0) : top + rng.integers(4, 14), max(left, 0) : left + rng.integers(4, 14)] = 1
        mask &= rng.random(mask.shape) < rng.choice([0.7, 1])
    masks[1] = seed % 3 == 0
    return rng.permutation(masks), rng


def detections(masks, rng):
    scores, classes = rng.integers(1, 6, len(masks)) / 8, rng.integers(0, 2, len(masks))
    return gk.Detections(gk.mask_to_xyxy(masks, "exclusive").astype(float), masks, scores, classes)


def ours(masks):
    return gk.Detections(np.zeros((len(masks), 4)), masks).to_compact_masks().mask


def theirs(masks):
    return sv.Detections(np.zeros((len(masks), 4)), masks).to_compact_masks().mask


def with_masks(found, convert):
    return gk.Detections(**{**vars(found), "mask": convert(found.mask)})


def assert_same(got, expected):
    assert (got.shape, got.image_shape, got.dtype) == (
        expected.shape,
        expected.image_shape,
        expected.dtype,
    )
    for name in ("area", "offsets", "bbox_xyxy"):
        np.testing.assert_array_equal(getattr(got, name), getattr(expected, name), strict=True)
    np.testing.assert_array_equal(got.to_dense(), expected.to_dense(), strict=True)
    for row in range(len(got)):
        np.testing.assert_array_equal(got.crop(row), expected.crop(row), strict=True)
    for compressed in (True, False):
        assert got.to_coco_rle(compressed=compressed) == expected.to_coco_rle(compressed=compressed)
    assert pickle.loads(pickle.dumps(got)) == got  # loading checks that the spans are tidy


def test_it_has_every_public_member_of_supervisions():
    assert {name for name in dir(sv.CompactMask) if name[0] != "_"} <= set(dir(CompactMask))


@pytest.mark.parametrize("seed", SEEDS)
def test_every_member_equals_supervisions(seed):
    masks, rng = scene(seed)
    size = masks.shape[1:]
    corners = rng.uniform(-6, 14, (len(masks), 2))
    boxes = np.hstack([corners, corners + rng.uniform(-2, 25, corners.shape)])
    rles, other = theirs(masks).to_coco_rle(), tuple(rng.integers(1, 40, 2).tolist())
    crops, offsets = [mask[:5, :7] for mask in masks], rng.integers(0, 9, corners.shape, np.int32)
    lengths = [np.array(gk.mask_to_rle(crop), np.int32) for crop in crops]
    sizes, (dx, dy) = (
        np.array([crop.shape for crop in crops], np.int32),
        rng.integers(-9, 14, 2).tolist(),
    )
    builders = [
        lambda kind: kind.from_dense(masks, boxes, size),
        lambda kind: kind.from_coco_rle(rles, None, size),
        lambda kind: kind.from_coco_rle(rles, boxes, size),
        lambda kind: kind.from_coco_rle(rles, boxes, other, resize=True),
        lambda kind: kind.from_crops(crops, offsets, (13, 15)),
        lambda kind: kind(lengths, sizes, offsets, (13, 15)),
        lambda kind: (ours if kind is CompactMask else theirs)(masks),
    ]
    steps = [
        lambda m: m,
        lambda m: m.repack(),
        lambda m: m.resize(other),
        lambda m: m.with_offset(dx, dy, other),
        lambda m: m[::-2],
        lambda m: m[m.area > 4],
        lambda m: m.merge([m[[-1, 0]], m.repack()]),
    ]
    for build in builders:
        got, expected = build(CompactMask), build(sv.CompactMask)
        for step in steps:
            assert_same(step(got), step(expected))
        assert_same(CompactMask.merge([expected]), expected)


def test_it_reads_as_the_dense_array():
    masks, _ = scene(1)
    compact = ours(masks)
    assert np.array_equal(np.asarray(compact), masks)
    assert np.array_equal(list(compact), masks)
    for row in (-1, np.int8(2), np.array(3)):
        assert np.array_equal(compact[row], masks[row])
    for axis in (None, 0, (1, 2)):
        assert np.array_equal(np.sum(compact, axis=axis), masks.sum(axis=axis))
    for same in (masks, theirs(masks), compact.repack()):
        assert compact == same
    for other in (~masks, masks[1:], ours(~masks), "masks"):
        assert compact != other
    with pytest.raises(IndexError, match="out of range"):
        compact[len(masks)]


@pytest.mark.parametrize("size", [(7, 49), (100, 3), (333, 1001), (1, 1)])
def test_resizing_equals_opencv(size):
    masks = np.random.default_rng(0).random((2, 147, 91)) < 0.5
    expected = [cv2.resize(m.view(np.uint8), size[::-1], interpolation=0) for m in masks]
    assert np.array_equal(ours(masks).resize(size), expected)


def test_polygons_are_filled_as_by_pycocotools():
    rings = np.random.default_rng(0).uniform(-5, 45, (20, 6, 2))
    expected = coco.frPyObjects([ring.ravel().tolist() for ring in rings], 30, 40)
    assert CompactMask.from_polygons(rings, (30, 40)) == CompactMask.from_coco_rle(expected)
    centers = [gk.polygon_to_mask(ring, (40, 30), rule="center") for ring in rings]
    assert np.array_equal(CompactMask.from_polygons(rings, (30, 40), rule="center"), centers)


@pytest.mark.parametrize("convert", [ours, theirs])
@pytest.mark.parametrize("seed", SEEDS[:6])
def test_results_equal_the_dense_ones(seed, convert):
    masks, rng = scene(seed)
    dense = detections(masks, rng)
    compact = with_masks(dense, convert)
    rows = np.column_stack([dense.xyxy, dense.confidence, dense.class_id])
    offset, size = rng.integers(-9, 9, 2), tuple(rng.integers(0, 30, 2).tolist())
    for call in [
        lambda d: d.area,
        lambda d: d.get_anchors_coordinates("center_of_mass"),
        lambda d: gk.mask_iou_batch(d.mask, d.mask),
        lambda d: gk.mask_iou_batch(masks[:4], d.mask, "IOS"),
        lambda d: gk.mask_iou_batch(d.mask, []),
        lambda d: gk.mask_non_max_suppression(rows, d.mask, 0.2),
        lambda d: gk.mask_soft_non_max_suppression(rows, d.mask),
        lambda d: gk.mask_to_xyxy(d.mask),
        lambda d: gk.calculate_masks_centroids(d.mask),
        lambda d: np.asarray(gk.move_masks(d.mask, offset, size)),
        lambda d: gk.match_detections(dense[::-1], d, 0.1, metric_target="masks")[0],
        lambda d: [row[1] for row in d],
    ]:
        np.testing.assert_array_equal(call(compact), call(dense), strict=True)
    for call in [
        lambda d: d[d.area > 3],
        lambda d: d[[]],
        lambda d: d.with_nms(0.2),
        lambda d: d.with_soft_nms(score_threshold=0.2),
        lambda d: d.with_nmm(0.2),
        lambda d: d.with_nmm(0.5, True, "IOS"),
        lambda d: d.translate(offset, resolution_wh=size),
        lambda d: gk.Detections.merge([dense, d, d[:2]]),
        lambda d: gk.Detections.from_arrays(**vars(d)),
    ]:
        assert call(compact) == call(dense)
        assert not isinstance(call(compact).mask, np.ndarray)
    assert compact.complement(size) == dense.complement(size)
    assert compact != with_masks(dense, lambda masks: convert(~masks))


def naive_groups(masks, scores, classes, threshold, metric):
    def overlap(a, b):
        return (a & b).sum() / max((a | b).sum() if metric == "IOU" else min(a.sum(), b.sum()), 1)

    free, groups = np.lexsort((-scores, classes)).tolist(), []
    while free:
        group, joining = [], free[:1]
        while joining:
            group += joining
            free, union = [row for row in free if row not in joining], masks[group].any(axis=0)
            candidates = [row for row in free if classes[row] == classes[group[0]]]
            joining = [
                row for row in candidates if overlap(union, masks[row]) >= max(threshold, 1e-9)
            ]
        groups.append(group)
    return groups


@pytest.mark.parametrize(("threshold", "metric"), [(0, "IOU"), (0.15, "IOU"), (0.5, "IOS")])
@pytest.mark.parametrize("seed", SEEDS[:8])
def test_merging_equals_a_naive_loop(seed, threshold, metric):
    found = detections(*scene(seed, 60, (30, 50)))
    rows = np.column_stack([found.xyxy, found.confidence, found.class_id])
    expected = naive_groups(found.mask, found.confidence, found.class_id, threshold, metric)
    for masks in (found.mask, ours(found.mask)):
        groups = gk.mask_non_max_merge(rows, masks, threshold, overlap_metric=metric)
        assert groups == expected


def test_the_largest_canvas_needs_no_dense_mask():
    tile, side = with_masks(detections(*scene(3, size=(20, 20))), ours), 1_000_000
    tracemalloc.start()
    far = tile.translate((side - 20, side - 20), resolution_wh=(side, side))
    both = gk.Detections.merge([far, far])
    merged, kept = both.with_nmm(1), both.with_nms(0.99)
    centres = far.get_anchors_coordinates("center_of_mass")
    free = far.complement((8, 8))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22
    assert set(merged.area) == set(kept.area) == set(tile.area)
    assert np.array_equal(centres - (side - 20), tile.get_anchors_coordinates("center_of_mass"))
    assert free.mask.all()
    for call in (far.mask.to_dense, far.mask.to_coco_rle, lambda: far.mask[0]):
        with pytest.raises(ValueError, match="2,147,483,647"):
            call()


def test_a_few_counts_cannot_ask_for_endless_memory():
    wide = CompactMask.from_coco_rle([{"size": [2, 10**6], "counts": [0, 2 * 10**6]}] * 200)
    with pytest.raises(ValueError, match="200,000,000 runs"):
        wide.with_offset(0, 1, (9, 10**6))


ONE = {"size": [2, 2], "counts": [1, 3]}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda C: C([[1, 2]], [[2, 2]], [[0, 0]], (4, 4)), ValueError, r"rles\[0\]` covers 3"),
        (lambda C: C([[4]], [[2, 2]], [[3, 0]], (4, 4)), ValueError, "`offsets` row 0"),
        (lambda C: C([[4]], [[2, 2]], [[0.5, 0]], (4, 4)), ValueError, "`offsets` row 0"),
        (lambda C: C([[4]], [[-2, -2]], [[2, 2]], (4, 4)), ValueError, "`crop_shapes` row 0"),
        (lambda C: C([[4]], [[2, 2]], [], (4, 4)), ValueError, "`offsets` has 0"),
        (lambda C: C.from_crops([[[]]], [[0, 0]], (4, 4)), ValueError, "`crops` row 0"),
        (lambda C: C.from_crops([], [], (4, 2**40)), ValueError, "`image_shape`"),
        (lambda C: C.from_dense([[[1]]], [[0, 0, 1, 1]], (2, 2)), ValueError, "different sizes"),
        (lambda C: C.from_dense([[[1]]], [[0, 0, np.nan, 1]], (1, 1)), ValueError, "`xyxy` row 0"),
        (lambda C: C.from_coco_rle([]), TypeError, "`image_shape`"),
        (lambda C: C.from_coco_rle(ONE), TypeError, r"\[rle\]"),
        (lambda C: C.from_coco_rle([ONE, [1, 3]]), TypeError, r"rles\[1\]"),
        (lambda C: C.from_coco_rle([ONE, {**ONE, "size": [1, 4]}]), ValueError, r"rles\[1\]"),
        (lambda C: C.from_coco_rle([ONE, {**ONE, "counts": "1o"}]), ValueError, r"rles\[1\]"),
        (lambda C: C.from_coco_rle([ONE]).resize((0, 3)), ValueError, "`new_image_shape`"),
        (lambda C: C.from_coco_rle([ONE]).with_offset(0.5, 0, (3, 3)), ValueError, "`dx`"),
        (lambda C: C.from_coco_rle([ONE]).crop([0]), TypeError, "`index`"),
        (lambda C: C.from_polygons([], (2, 2), rule="opencv"), ValueError, "`rule`"),
        (lambda C: C.merge([]), ValueError, "`masks_list`"),
        (lambda C: C.merge([np.ones((1, 2, 2))]), TypeError, "item 0"),
        (lambda C: C.merge([C([], [], [], (1, 2)), C([], [], [], (2, 1))]), ValueError, "0 and 1"),
        (lambda C: gk.Detections(np.ones((2, 4)), C.from_coco_rle([ONE])), ValueError, "`mask`"),
        (lambda C: gk.mask_iou_batch([[[1]]], C.from_coco_rle([ONE])), ValueError, "sizes"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(CompactMask)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_name_only_the_public_class(protocol):
    masks = ours(scene(2)[0]).with_offset(-2, 1, (20, 20))
    stored = pickle.dumps(masks, protocol)
    assert b"geomkit.compact" in stored
    assert b"geomkit._" not in stored
    assert b"numpy" not in stored
    assert_same(pickle.loads(stored), masks)
    assert_same(copy.deepcopy(masks), masks)


def restored(state):
    masks = CompactMask.__new__(CompactMask)
    masks.__setstate__(state)
    return masks


def test_the_first_version_of_the_state_loads():
    numbers = {"spans": [1, 4], "offsets": [0, 1], "windows": [0, 0, 3, 2]}
    state = {key: np.array(value, "<i8").tobytes() for key, value in numbers.items()}
    masks = restored({"version": 1, "image_shape": (2, 4), **state})
    assert masks.crop(0).tolist() == [[False, True, False], [True, True, False]]


def test_a_damaged_state_is_refused_or_is_sound():
    masks, rng = scene(4, size=(9, 9))
    state = ours(masks).repack().__getstate__()
    damaged = [None, {}, *({**state, key: bad} for key in state for bad in (2, b"", b"1", "a"))]
    for bad in damaged:
        with pytest.raises(ValueError, match="damaged"):
            restored(bad)
    for key in ("spans", "offsets", "windows") * 100:
        numbers = np.frombuffer(state[key], "<i8").copy()
        numbers[rng.integers(len(numbers))] += rng.choice([-1, 1, -9, 9, 2**62, -(2**62)])
        try:
            loaded = restored({**state, key: numbers.tobytes()})
        except ValueError:
            continue
        assert loaded == ours(loaded.to_dense())
        assert [loaded.crop(row).sum() for row in range(len(loaded))] == loaded.area.tolist()


@pytest.mark.parametrize("name", ["MeanAveragePrecision", "MeanAverageRecall", "F1Score"])
def test_metrics_equal_the_dense_ones(name):
    found = [detections(*scene(seed)) for seed in range(3)]
    wanted = [with_masks(one, lambda masks: masks | np.roll(masks, 1, axis=2)) for one in found]

    def score(*converters):
        sides = zip((found, wanted), converters, strict=True)
        images = ([with_masks(one, convert) for one in side] for side, convert in sides)
        return str(getattr(gk.metrics, name)("masks").update(*images).compute())

    for converters in [(ours, ours), (theirs, ours), (np.asarray, ours), (theirs, np.asarray)]:
        assert score(*converters) == score(np.asarray, np.asarray)


def test_the_largest_canvas_is_filled_as_a_small_one():
    triangle, far = np.array([[1, 1], [17.3, 4], [6, 15.6]]), 10**6 - 20
    for rule in ("coco", "center"):
        large = CompactMask.from_polygons([triangle + far] * 2, (10**6, 10**6), rule=rule)
        small = CompactMask.from_polygons([triangle] * 2, (20, 20), rule=rule)
        assert large.with_offset(-far, -far, (20, 20)) == small


def test_supervision_draws_them():
    dense = detections(*scene(5, size=(20, 30)))
    images = [
        sv.MaskAnnotator().annotate(np.zeros((20, 30, 3), np.uint8), found)
        for found in (dense, dense.to_compact_masks())
    ]
    assert images[0].any()
    assert np.array_equal(*images)
