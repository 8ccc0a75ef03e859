import subprocess
import sys
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import shapely
import supervision as sv
from hypothesis import given
from hypothesis import strategies as st

import geomkit as gk
from geomkit.compact import CompactMask
from geomkit.config import POLYGON_DATA_FIELD
from geomkit.tiles import merge_tiles, tile_windows
from tests.support import random_input, scenes, tile_detector
from tests.support.public_data import ROOT, oriented_labels
from tests.support.shapely_shapes import KINDS, detections_of, regions_of

TWO = [[0, 0, 1024, 1024], [824, 0, 1848, 1024]]


@given(*[st.integers(1, 60)] * 4, st.integers(0, 59), st.integers(0, 59))
def test_windows_cover_the_scene(width, height, tile_w, tile_h, overlap_w, overlap_h):
    def spans(length, tile, overlap):
        result, start = [], 0
        while start + tile < length:
            result.append((start, start + tile))
            start += tile - overlap
        return [*result, (max(length - tile, 0), length)]

    overlap = overlap_w % tile_w, overlap_h % tile_h
    across, down = spans(width, tile_w, overlap[0]), spans(height, tile_h, overlap[1])
    expected = [[x1, y1, x2, y2] for y1, y2 in down for x1, x2 in across]
    assert tile_windows((width, height), (tile_w, tile_h), overlap).tolist() == expected


def test_a_scene_without_pixels_has_no_windows():
    assert tile_windows((0, 50), (10, 10), (2, 2)).shape == (0, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (((99, 99), (10, 10), (10, 0)), "larger than their overlap"),
        (((99, 99), (10, 10), (0.2, 0.2)), "`overlap_wh` .* whole pixels"),
        (((-1, 99), (10, 10), (0, 0)), "`resolution_wh`"),
        (((99, 99), 10, (0, 0)), "`tile_wh`"),
        (((10**9, 10**9), (10, 10), (0, 0)), "the limit is"),
    ],
)
def test_bad_tilings_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        tile_windows(*arguments)


def ships(*rows):
    """One tile of `TWO` for each `(box in the scene, score)`."""
    return [
        gk.Detections.from_oriented_boxes(
            gk.cxcywhr_to_xyxyxyxy([box], degrees=True) - window[:2],
            confidence=[score],
            class_id=[0],
        )
        for (box, score), window in zip(rows, TWO, strict=True)
    ]


def test_a_long_ship_is_joined():
    tiles = ships(([762, 100, 524, 40, 0], 0.7), ([1124, 100, 600, 40, 0], 0.8))
    scene = merge_tiles(tiles, TWO)
    np.testing.assert_allclose(
        scene["xyxyxyxy"], [[[500, 80], [1424, 80], [1424, 120], [500, 120]]]
    )
    assert scene.confidence.tolist() == [0.8]


@pytest.mark.parametrize("far", [0, 4_000_000])
def test_the_turned_box_of_a_cut_off_corner_does_not_widen_the_object(far):
    windows, turned = tile_windows((520, 520), (300, 300), (80, 80)) + far, 0
    for degrees in range(5, 180, 10):
        corners = gk.cxcywhr_to_xyxyxyxy([[340, 150, 330, 38, degrees]], degrees=True) + far
        ship = shapely.Polygon(corners[0]) & shapely.box(far, far, far + 520, far + 520)
        pieces = shapely.intersection(ship, shapely.box(*windows.T))
        seen = shapely.area(pieces) > 30
        tiles = [
            gk.Detections.from_oriented_boxes(
                gk.min_area_rect([piece]) - window[:2], confidence=[1]
            )
            for piece, window in zip(pieces[seen], windows[seen], strict=True)
        ]
        scene = merge_tiles(tiles, windows[seen], class_agnostic=True)
        turned += is_turned(shapely.oriented_envelope(pieces[seen]))
        [sides] = gk.xyxyxyxy_to_cxcywhr(scene["xyxyxyxy"])[:, 2:4]
        assert sides.min() == pytest.approx(38, rel=0.05)
        assert (regions_of(scene, "corners")[0] & ship).area > 0.95 * ship.area
    assert turned >= 3


def test_a_turned_end_does_not_widen_an_upright_object():
    scene = merge_tiles(ships(([762, 100, 524, 40, 0], 0.7), ([940, 100, 230, 40, 12], 0.8)), TWO)
    assert gk.xyxyxyxy_to_cxcywhr(scene["xyxyxyxy"])[0, 2:4] == pytest.approx([548, 40], abs=1)


def test_a_confident_stub_yields_to_the_whole():
    tiles = ships(([937, 100, 174, 44, 4], 0.9), ([950, 100, 200, 40, 0], 0.8))
    assert merge_tiles(tiles, TWO) == tiles[1].translate(TWO[1][:2])


def plain_groups(pairs, tile):
    groups = [{row} for row in range(len(tile))]
    for i, j in pairs:
        if not {tile[row] for row in groups[i]} & {tile[row] for row in groups[j]}:
            united = groups[i] | groups[j]
            for row in united:
                groups[row] = united
    return {frozenset(group) for group in groups}


@given(random_input.rngs)
def test_piles_of_boxes_are_grouped_as_by_the_plain_loop(rng):
    """Nine tiles see one place, so most pairs are between groups that share a tile."""
    windows, tile = np.array([[0, 0, 99, 99]] * 9), np.sort(rng.integers(0, 9, 40))
    boxes, scores = rng.uniform(0, 20, (40, 4)) + np.array([9, 9, 40, 40]), rng.random(40)
    tiles = [gk.Detections(boxes[tile == k], confidence=scores[tile == k]) for k in range(9)]
    expected = plain_merge(shapely.box(*boxes.T), scores, 0 * tile, tile, windows, 0.5, 3)
    scene = merge_tiles(tiles, windows, class_agnostic=True)
    assert scene.confidence.tolist() == scores[list(expected)].tolist()


def plain_merge(regions, scores, classes, tile, windows, threshold, margin):
    """Return `{best row: members to join}`, by shapely and loops."""
    scene = [*windows[:, :2].min(axis=0), *windows[:, 2:].max(axis=0)]
    gaps = (shapely.bounds(regions) - windows[tile]) * [1, 1, -1, -1]
    is_cut = ((gaps <= margin) & (windows[tile] != scene)).any(axis=1)
    frames, pairs = shapely.box(*windows.T), []
    for i, j in combinations(range(len(tile)), 2):
        if tile[i] == tile[j] or classes[i] != classes[j] or regions[i].disjoint(regions[j]):
            continue
        seen = frames[tile[i]] & frames[tile[j]]
        if shared := shapely.area(regions[i] & regions[j] & seen):
            areas = shapely.area(shapely.intersection(regions[[i, j]], seen))
            iou, shares = round(shared / (areas.sum() - shared), 10), shared / areas
            is_piece = shares.max() >= threshold and any(shares[is_cut[[i, j]]] >= threshold / 2)
            if iou >= threshold or is_piece:
                pairs.append((-iou, i, j))
    result = {}
    for group in plain_groups([pair[1:] for pair in sorted(pairs)], tile):
        reach = shapely.total_bounds(regions[list(group)])
        for row in group:
            own = windows[tile[row]]
            is_cut[row] |= any(((reach - own) * [1, 1, -1, -1] < 0) & (own != scene))
        best = min(group, key=lambda row: (is_cut[row], -scores[row], row))
        result[best] = sorted(group) if is_cut[best] else [best]
    return dict(sorted(result.items()))


def is_turned(rectangles):
    """Whether any two differ in direction by over 2 degrees, but for quarter turns."""
    sides = np.array(
        [np.diff(shape.exterior.coords[:2], axis=0)[0] @ [1, 1j] for shape in rectangles]
    )
    return np.abs(np.angle((sides[:, None] / sides) ** 4)).max() > np.radians(8)


JOINED = {
    "boxes": shapely.envelope,
    "corners": shapely.oriented_envelope,
    "masks": lambda union: union,
    "polygons": lambda union: union,
}


@pytest.mark.parametrize("kind", KINDS)
@given(random_input.rngs)
def test_agrees_with_the_plain_method(kind, rng):
    windows = tile_windows((150, 110), (70, 70), (30, 25))
    boxes, tiles = random_input.angled(rng, 7, 130), []
    for window in windows:
        seen = scenes.jitter(boxes, int(rng.integers(999))) - [*window[:2], 0, 0, 0]
        seen = seen[(np.abs(seen[:, :2] - 35) < 42).all(axis=1)]
        found = detections_of(kind, seen, rng, side=70)
        tiles.append(found[(found.xyxy[:, :2] <= 70).all(1) & (found.xyxy[:, 2:] >= 0).all(1)])
    tile = np.arange(len(tiles)).repeat([len(each) for each in tiles])
    local = np.concatenate([regions_of(each, kind) for each in tiles])
    moves = zip(local, windows[tile, :2], strict=True)
    regions = np.array([shapely.transform(shape, lambda p, by=by: p + by) for shape, by in moves])
    scores, classes = (
        np.concatenate([getattr(each, name) for each in tiles])
        for name in ("confidence", "class_id")
    )
    threshold, margin, agnostic = rng.choice([0, 0.3, 0.6]), rng.choice([0, 3]), rng.random() < 0.5
    expected = plain_merge(
        regions, scores, classes * ~np.bool_(agnostic), tile, windows, threshold, margin
    )

    scene = merge_tiles(tiles, windows, threshold=threshold, class_agnostic=agnostic, margin=margin)
    assert scene.confidence.tolist() == scores[list(expected)].tolist()
    assert scene.class_id.tolist() == classes[list(expected)].tolist()
    for region, members in zip(regions_of(scene, kind), expected.values(), strict=True):
        union = shapely.union_all(regions[members])
        if kind == "corners" and is_turned(regions[members]):
            assert region.area <= JOINED[kind](union).area * (1 + 1e-9)
            continue
        assert region.area == pytest.approx(JOINED[kind](union).area)
        assert region.buffer(1e-6).covers(union) or union.is_empty
    if kind != "masks":
        np.testing.assert_allclose(scene.xyxy, shapely.bounds(regions_of(scene, kind)), atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("longest", [60, 700])
def test_simulated_scenes_come_out_better_than_by_nms_or_nmm(seed, longest):
    truth = tile_detector.objects(150, 3400, 30, longest, seed)
    windows = tile_windows((3400, 3400), (1024, 1024), (200, 200))
    tiles = [tile_detector.detect(truth, window, seed) for window in windows]
    scene, pooled = merge_tiles(tiles, windows), tile_detector.pooled(tiles, windows)
    assert len(scene) == len(truth) < len(pooled)
    candidates = [pooled.with_nms()]
    if longest > 200:
        candidates += [pooled.with_nmm(), pooled.with_nmm(overlap_metric="IOS")]
    best_candidate = max(
        tile_detector.average_precision(candidate, truth) for candidate in candidates
    )
    assert tile_detector.average_precision(scene, truth) >= best_candidate


def test_a_small_whole_object_does_not_swallow_a_large_cut_one():
    tiles = ships(([762, 100, 524, 80, 0], 0.7), ([900, 100, 30, 20, 0], 0.8))
    assert len(merge_tiles(tiles, TWO)) == 2


def test_a_mask_across_a_huge_scene_stays_compact():
    windows = tile_windows((60_000, 256), (256, 256), (56, 56)) + np.array([0, 90_000] * 2)
    road = np.zeros((1, 256, 256), dtype=bool)
    road[:, 100:110] = True
    tile = gk.Detections.from_arrays([[0, 100, 256, 110]], mask=road, confidence=[1], class_id=[0])
    scene = merge_tiles([tile] * len(windows), windows)
    assert isinstance(scene.mask, CompactMask) and scene.mask.shape == (1, 90_256, 60_000)
    assert scene.area.tolist() == [10 * 60_000]
    assert scene.xyxy.tolist() == [[0, 90_100, 60_000, 90_110]]


def test_rows_of_one_tile_never_merge():
    twins = sv.Detections(np.array([[900, 5, 950, 50]] * 2), None, np.ones(2), np.zeros(2, int))
    other = gk.Detections(twins.xyxy[:1] - [824, 0, 824, 0], None, np.ones(1), np.zeros(1, int))
    assert merge_tiles([twins, other], TWO).xyxy.tolist() == twins.xyxy.tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_a_scene_with_no_objects_keeps_its_kind(kind):
    nothing = detections_of(kind, np.empty((0, 5)), np.random.default_rng(0), side=1024)
    scene = merge_tiles([gk.Detections.empty(), nothing], TWO)
    assert len(scene) == 0
    assert ("xyxyxyxy" in scene.data) == (kind == "corners")
    assert (POLYGON_DATA_FIELD in scene.data) == (kind == "polygons")
    assert getattr(scene.mask, "shape", None) == ((0, 1024, 1848) if kind == "masks" else None)


def test_no_tiles_give_no_rows():
    assert merge_tiles([], []).is_empty()


def test_bad_input_names_the_tile():
    rng = np.random.default_rng(0)
    good, masked = (detections_of(kind, random_input.angled(rng, 2), rng) for kind in KINDS[:3:2])
    unscored, broken = gk.Detections(good.xyxy, class_id=good.class_id), good[:]
    broken.xyxy[1, 0] = np.nan
    for tiles, windows, message in [
        ([good], TWO, "`detections` has 1 rows but `windows` has 2"),
        ([good, good], [TWO[0], [824, 0, 200, 200]], "`windows` row 1 .* no area"),
        ([good, unscored], TWO, r"`detections\[1\].confidence` is None"),
        ([good, broken], TWO, r"`detections\[1\]`, `xyxy` row 1"),
        ([good, masked], [[0, 0, 70, 70]] * 2, "`detections` items 0 and 1 differ"),
        ([masked, masked], TWO, r"`detections\[0\].mask` has .* \(70, 70\)"),
        ([masked], [[0.5, 0, 70.5, 70]], "`windows` row 0 .* whole pixels"),
    ]:
        with pytest.raises(ValueError, match=message):
            merge_tiles(tiles, windows)
    with pytest.raises(ValueError, match="`margin` is -1"):
        merge_tiles([good], TWO[:1], margin=-1)
    with pytest.raises(TypeError, match="one for each tile"):
        merge_tiles(good, TWO)


def test_the_example_finds_each_ship_once(tmp_path):
    command = [sys.executable, ROOT / "docs/examples/merge_tiles.py", tmp_path / "ships.png"]
    lines = subprocess.check_output(command, text=True).splitlines()
    counts = {line.split(":")[0]: int(line.split()[-1]) for line in lines[:-1]}
    assert counts["merge_tiles"] == counts["Ships"] < counts["NMS"]


@pytest.mark.parametrize("kind", KINDS)
def test_rows_that_are_in_the_scenes_coordinates_already_are_refused(kind):
    boxes = np.array([[2, 9, 12, 9, 0], [66, 40, 12, 9, 0]])
    tile = detections_of(kind, boxes, np.random.default_rng(0), side=70)
    windows = [[0, 0, 70, 70], [50, 0, 120, 70]]
    assert len(merge_tiles([tile, tile], windows)) == 4
    moved = replace(tile.translate((50, 0), resolution_wh=(120, 70)), mask=tile.mask)
    with pytest.raises(ValueError, match=r"`detections\[1\]` row 1 lies wholly outside"):
        merge_tiles([tile, moved], windows)


@pytest.mark.parametrize("short", [4, 10, 17])
def test_a_fragment_that_stops_short_of_its_edge_yields_to_the_whole(short):
    piece = gk.Detections.from_arrays([[600, 100, 640 - short, 140]], confidence=[0.9])
    whole = gk.Detections.from_arrays([[88, 100, 188, 140]], confidence=[0.8])
    scene = merge_tiles(
        [piece, whole], [[0, 0, 640, 640], [512, 0, 1152, 640]], class_agnostic=True
    )
    assert scene.xyxy.tolist() == [[600, 100, 700, 140]]


def test_no_car_is_lost_to_a_noisy_fragment():
    """Ten copies of each of three parking lots, with 3 px of noise on each side of a box."""
    lots, rng = [quads for quads, _ in oriented_labels("pklot_obb")], np.random.default_rng(0)
    quads = np.concatenate([lots[k % 3] + [1280 * (k % 5), 720 * (k // 5)] for k in range(30)])
    cars, tiles = gk.Detections(gk.xyxyxyxy_to_xyxy(quads)), []
    windows = tile_windows((6400, 4320), (640, 640), (128, 128))
    for window in windows:
        seen = gk.Detections((cars.xyxy - np.tile(window[:2], 2)).clip(0, 640))
        boxes = seen.xyxy[seen.area > 0.1 * cars.area]
        boxes = (boxes + rng.normal(0, 3, boxes.shape)).clip(0, 640)
        tiles.append(gk.Detections(boxes, confidence=rng.uniform(0.5, 1, len(boxes))))
    scene = merge_tiles(tiles, windows, class_agnostic=True)
    assert len(gk.match_detections(scene, cars, class_agnostic=True)[0]) == len(cars) == 1560


def test_a_partner_past_the_scenes_edge_cuts_nothing():
    tiles = ships(([900, 22, 60, 40, 0], 0.9), ([900, 18, 60, 40, 0], 0.8))
    assert merge_tiles(tiles, TWO) == tiles[0]


@pytest.mark.parametrize("kind", KINDS)
def test_the_area_of_a_joined_row_is_that_of_the_whole(kind):
    rng, windows = np.random.default_rng(0), [[0, 0, 70, 70], [50, 0, 120, 70]]
    tiles = [detections_of(kind, np.array([[x, 30, 60, 20, 0]]), rng) for x in (45, 25)]
    for tile in tiles:
        tile["area"] = tile.area / 4
    scene = merge_tiles(tiles, windows, threshold=0.1, class_agnostic=True)
    assert len(scene) == 1 and scene.area > 1.3 * tiles[0].area
    assert scene["area"] == pytest.approx(scene.area / 4)
