"""`Polygons` and the functions that measure them."""

import pickle

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import geomkit as gk
from geomkit._core import reference
from tests.support import oracles, random_input, scenes
from tests.support.backends import on_both

SQUARE = np.array([[0, 0], [4, 0], [4, 4], [0, 4]])
HOLE = SQUARE // 2 + 1


def moved(shape, change):
    return [[change(np.asarray(ring, dtype=float)) for ring in part] for part in shape]


@given(random_input.rngs, random_input.metrics)
def test_any_lattice_points(rng, metric):
    """Rings that cross, touch, repeat points and stray from their parts."""
    a, b = ([random_input.tangle(rng) for _ in range(2)] for _ in "ab")
    exact = np.array([oracles.polygon_overlap(p, q, metric) for p, q in zip(a, b, strict=True)])
    found = gk.polygon_iou_aligned(a, b, metric)
    np.testing.assert_allclose(found, exact, atol=1e-13, rtol=0)
    simple = np.isin(exact, np.arange(21) / 20)
    assert (found[simple] == exact[simple]).all()


@pytest.mark.parametrize("scale", [1e-100, 1e-6, 1, 1e100])
@pytest.mark.parametrize("offset", [0, 4e6, -1e8])
def test_outlines_at_any_scale_and_offset(scale, offset):
    rng = np.random.default_rng(abs(hash((scale, offset))))

    def shape():
        first, second = (
            random_input.outline(rng, 7),
            random_input.outline(rng, 5) + rng.uniform(0, 150, 2),
        )
        parts = [[first, first / 4 + 75], [second]]
        return moved(parts, lambda ring: (ring + offset) * scale)

    a, b = shape(), shape()
    assert gk.polygon_iou_aligned([a], [b])[0] == pytest.approx(
        oracles.polygon_overlap(a, b), abs=1e-12
    )
    again = moved(a[::-1], lambda ring: np.roll(ring, 2, axis=0)[::-1])
    assert gk.polygon_iou_aligned([a], [again]) == 1


@given(random_input.rngs, st.sampled_from([10, 3000]), st.sampled_from([0, 4e6]))
def test_a_shared_border_gives_0_and_the_same_border_1(rng, count, offset):
    ring = scenes.blob(count, int(rng.integers(99))) + offset
    frame = [SQUARE * 1000 - 1000 + offset, ring]
    found = gk.polygon_iou_batch([ring, frame], [ring[::-1], frame[:], frame[:1]], "IOS")
    assert found.tolist() == [[1, 0, 1], [0, 1, 1]]


def in_shapely(parts):
    def covered(ring):
        return shapely.make_valid(shapely.Polygon(ring), method="structure", keep_collapsed=False)

    return shapely.union_all([covered(ring) for ring in parts])


def test_coco_outlines_equal_shapelys(coco_objects):
    rng = np.random.default_rng(0)
    jittered = [[ring * 1.02 + rng.normal(0, 2, 2) for ring in parts] for parts in coco_objects]
    a, b = ([[[ring] for ring in parts] for parts in side] for side in (coco_objects, jittered))
    p, q = (np.array([in_shapely(parts) for parts in side]) for side in (coco_objects, jittered))
    shared = shapely.area(shapely.intersection(p, q))
    expected = shared / (shapely.area(p) + shapely.area(q) - shared)
    np.testing.assert_allclose(gk.Polygons(a).area, shapely.area(p), rtol=1e-12)
    np.testing.assert_allclose(gk.polygon_iou_aligned(a, b), expected, atol=1e-12, rtol=0)
    np.testing.assert_allclose(gk.polygon_iou_aligned(p, q), expected, atol=1e-12, rtol=0)
    assert (gk.polygon_iou_aligned(a, a) == 1).all()


def test_long_outlines_and_piles_of_parts_equal_shapelys():
    rings = [scenes.blob(10_000, seed) for seed in (0, 1)]
    pile = [scenes.blob(20, seed) for seed in range(300)]
    shapes = [*map(shapely.Polygon, rings), in_shapely(pile)]
    expected = [[(p & q).area / (p | q).area for q in shapes] for p in shapes]
    ours = [*rings, [[ring] for ring in pile]]
    np.testing.assert_allclose(gk.polygon_iou_batch(ours, ours[:]), expected, atol=1e-12, rtol=0)


@given(random_input.rngs, random_input.metrics, random_input.thresholds)
def test_quads_as_polygons_get_the_same_answers(rng, metric, threshold):
    count = int(rng.integers(0, 40))
    quads = random_input.lattice_quads(rng, count)
    rows = random_input.predictions(rng.random(count), rng.integers(0, 2, count))

    def both(name, *arguments, **options):
        return [
            getattr(gk, f"{k}_{name}")(*arguments, **options) for k in ("polygon", "oriented_box")
        ]

    np.testing.assert_allclose(*both("iou_batch", quads, quads, metric), atol=1e-14)
    np.testing.assert_allclose(
        *both("iou_pairs", quads, None, metric, min_overlap=threshold), atol=1e-14
    )
    np.testing.assert_array_equal(*both("non_max_suppression", rows, quads, threshold, metric))
    np.testing.assert_allclose(*both("soft_non_max_suppression", rows, quads, 0.5, metric))
    ours, expected = both("non_max_merge", rows, quads, threshold, metric)
    assert ours == expected


def test_polygons_index_iterate_and_pickle():
    shapes = [[SQUARE, HOLE], [], [[SQUARE], [SQUARE + 2]], SQUARE[:2]]
    packed = gk.Polygons(shapes)
    assert len(packed) == 4 and packed.area.tolist() == [12, 0, 28, 0]
    assert packed.xyxy.tolist() == [[0, 0, 4, 4], [0, 0, 0, 0], [0, 0, 6, 6], [0, 0, 4, 0]]
    assert packed[-2][1][0].tolist() == (SQUARE + 2).tolist() and packed[1] == []
    for index in ([0, 2], np.array([-4, 2]), slice(0, 3, 2), packed.area > 0):
        assert packed[index] == gk.Polygons(shapes[::2]) != packed
    assert len(packed[[]]) == 0 and gk.Polygons([]).area.shape == (0,)
    assert gk.Polygons(list(packed)) == gk.Polygons(packed) == pickle.loads(pickle.dumps(packed))
    assert b"geomkit._" not in pickle.dumps(packed)
    packed[0][0][0][:], packed.area[:] = 0, 0
    assert packed == gk.Polygons(shapes) and packed.area[0] == 12
    for index in (4, -5, [4], [True]):
        with pytest.raises(IndexError):
            packed[index]


@pytest.mark.parametrize("count", [3000, 30_000, 100_000])
def test_a_scribble_is_refused(count):
    scribble = np.random.default_rng(0).random((count, 2))
    fault = "above each other" if count == 100_000 else "crosses or overlaps itself"
    with pytest.raises(ValueError, match=rf"Polygon 1 .*{fault}.* limit.*in order") as caught:
        gk.polygon_iou_pairs([SQUARE, scribble])
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def star(count, inner=0.01):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    radii = np.where(np.arange(count) % 2, 1, inner)
    return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


@pytest.mark.skipif(gk.backend() != "native", reason="the twin is all that there is")
def test_c_leaves_neither_a_refusal_nor_many_crossings_to_the_slower_twin(monkeypatch):
    monkeypatch.delattr(reference, "make_valid")
    with pytest.raises(ValueError, match=r"Polygon 2 .* above each other"):
        gk.polygon_iou_pairs([SQUARE, SQUARE, star(100_000)])
    bars = [SQUARE * [100, 0.25] + [0, 2 * k] for k in range(200)]
    mesh = [[bar] for bar in bars] + [[bar[:, ::-1]] for bar in bars]
    assert gk.Polygons([mesh]).area == 400 * 400 - 200 * 200


def test_edges_with_thousands_above_them():
    count = 2400
    spiky, square = star(count), SQUARE / 4
    ours, twin = on_both(lambda: gk.polygon_iou_batch([spiky], [spiky * 0.9, square]).tolist())
    p, q = shapely.Polygon(spiky), shapely.Polygon(square)
    assert ours == twin and ours[0][1] == pytest.approx((p & q).area / (p | q).area, abs=1e-10)
    assert gk.Polygons([spiky]).area == pytest.approx(count * 0.01 * np.sin(2 * np.pi / count) / 2)


def test_a_scene_of_many_parts_is_one_shape():
    """Made valid all at once, these parts would be past the limit."""
    corners = np.random.default_rng(0).integers(0, [40, 40_000], (25_000, 2))
    painted = np.zeros((44, 40_004), dtype=bool)
    for x, y in corners:
        painted[x : x + 4, y : y + 4] = True
    scene = gk.Polygons([SQUARE, [[SQUARE + corner] for corner in corners], HOLE])
    assert scene.area == pytest.approx([16, painted.sum(), 4], rel=1e-12)
    covered = gk.polygon_iou_batch([SQUARE * 10 + [0, 500]], scene, "IOS")
    assert covered[0] == pytest.approx([0, painted[:40, 500:540].mean(), 0], abs=1e-9)


@pytest.mark.parametrize(("offset", "as_holes"), [(0, False), (4e6, True)])
def test_bands_change_nothing_but_rounding(offset, as_holes):
    """There are enough rings above each other for the scene to be made valid in bands."""
    rng, frame = np.random.default_rng(1), SQUARE * [100, 10_000] - 100
    rings = [random_input.outline(rng, 6, 20) + rng.uniform(0, [30, 36_000]) for _ in range(2400)]
    rings = [ring + offset - offset for ring in rings]  # so that the offset is exact
    covered = shapely.union_all(shapely.make_valid(shapely.polygons(rings)))
    covered = shapely.Polygon(frame) - covered if as_holes else covered
    scene, zone = [[frame, *rings]] if as_holes else [[ring] for ring in rings], SQUARE * 2000
    shapes = [moved(shape, lambda ring: ring + offset) for shape in (scene, [[zone]])]
    ours, twin = on_both(lambda: gk.polygon_iou_batch(shapes[:1], shapes))
    expected = (covered & shapely.Polygon(zone)).area / (covered | shapely.Polygon(zone)).area
    assert ours[0, 1] == pytest.approx(expected, abs=1e-9 if offset else 1e-12)
    assert (ours == twin).all() and ours[0, 0] == 1


def test_a_refusal_within_a_band_names_the_shape():
    scribble = np.random.default_rng(0).random((3000, 2)) + [0, 9001]
    scene = [[SQUARE + [0, 5 * k]] for k in range(3000)]
    with pytest.raises(ValueError, match=r"Polygon 1 crosses"):
        gk.polygon_iou_pairs([SQUARE, [*scene, [scribble]]])
