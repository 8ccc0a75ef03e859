"""The operations of the backend interface that no public function shows whole."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import geomkit as gk
from geomkit import _core, _geometry
from geomkit._runs import from_mask
from tests.support import oracles, random_input, scenes


def boxes(xyxy):
    return _core.prepare(_core.Kind.BOXES, xyxy)


def listed(gate):
    return sorted(pair for i, j in gate for pair in zip(i.tolist(), j.tolist(), strict=True))


@given(random_input.rngs, st.integers(0, 60), st.integers(0, 60), st.integers(1, 4))
def test_each_overlapping_pair_comes_once(rng, count_a, count_b, groups):
    a, b = (random_input.lattice_boxes(rng, n, 12) + [0, 0, 1, 1] for n in (count_a, count_b))
    a[:2, 2:] += rng.integers(0, 30, a[:2, 2:].shape)
    group_a, group_b = rng.integers(0, groups, count_a), rng.integers(0, groups, count_b)

    def naive(p, p_group, q, q_group):
        return [
            (i, j)
            for i, j in np.ndindex(len(p), len(q))
            if p_group[i] == q_group[j] and all(p[i, :2] < q[j, 2:]) and all(q[j, :2] < p[i, 2:])
        ]

    def paired(p, q, p_group, q_group):
        i, j, _ = _core.pairs(p, q, _core.Divisor.UNION, 0, p_group, q_group)
        return list(zip(i.tolist(), j.tolist(), strict=True))

    assert paired(boxes(a), boxes(b), group_a, group_b) == naive(a, group_a, b, group_b)
    within = [(i, j) for i, j in naive(a, group_a, a, group_a) if i < j]
    assert paired(boxes(a), None, group_a, None) == within


@pytest.mark.parametrize("layout", scenes.LAYOUTS)
def test_awkward_layouts(layout):
    boxes, _, classes = scenes.LAYOUTS[layout](2000)
    xyxy, key = scenes.envelopes(boxes), np.zeros(2000, np.int64) if classes is None else classes
    meets = (xyxy[:, None, :2] < xyxy[:, 2:]).all(axis=2)
    expected = np.argwhere(np.triu(meets & meets.T & (key[:, None] == key), 1))
    assert listed(_core.meeting(xyxy, None, key)) == list(map(tuple, expected.tolist()))


@pytest.mark.parametrize(
    "count", [15, 16, 17, 32, 33, 64, 65, 200, 201, 256, 257, 1024, 1025, 1500]
)
@pytest.mark.parametrize("scene", [scenes.scatter, scenes.clusters])
def test_sizes_on_both_sides_of_each_cutoff(scene, count):
    a, b = (scenes.envelopes(scene(count + 9, seed))[:count] for seed in (0, 1))

    def meet(p, q):
        return ((p[:, None, :2] < q[:, 2:]) & (q[:, :2] < p[:, None, 2:])).all(axis=2)

    alone, between = np.argwhere(np.triu(meet(a, a), 1)), np.argwhere(meet(a, b))
    assert listed(_core.meeting(a)) == list(map(tuple, alone.tolist()))
    assert listed(_core.meeting(a, b)) == list(map(tuple, between.tolist()))


@pytest.mark.parametrize(("count", "others"), [(2000, None), (8, 200_000)])
def test_a_pile_comes_in_bounded_batches(count, others):
    a, b = (n and scenes.envelopes(scenes.pile(n)) for n in (count, others))
    sizes = [len(i) for i, _ in _core.meeting(a, b)]
    assert sum(sizes) > 0.99 * count * (others or (count - 1) / 2)
    assert max(sizes) < 300_000


def test_envelopes_too_small_to_have_an_area_still_meet():
    specks = np.array([[-1, -1, 1, 1], [0, 0, 2, 2], [1, 0, 3, 3], [0, 0, 0, 1]]) * 1e-300
    assert listed(_core.meeting(specks)) == [(0, 1), (1, 2)]


@given(
    random_input.rngs, st.sampled_from([0, 8, 9, 32, 33, 70, 5000]), st.sampled_from([1, 3, 2**31])
)
def test_best_first_is_a_stable_sort(rng, count, keys):
    close = 1 + np.outer(np.arange(3), 2.0 ** np.array([-12, -13, -21, -37, -52])).ravel()
    scores = rng.choice([*close, *-close, 0.0, -0.0, 1e300, *rng.normal(size=count)], count)
    key = rng.integers(0, keys, count)
    expected = sorted(range(count), key=lambda row: (key[row], -scores[row]))
    assert _core.best_first(scores, key).tolist() == expected


@given(random_input.rngs, st.floats(0, 1), random_input.metrics)
def test_runs_measure_as_their_pixels_do(rng, density, metric):
    masks = rng.random((12, 5, 9)) < density
    masks[:4, :, :5], masks[4], masks[5:8, :2] = False, False, False
    each = [from_mask(mask) for mask in masks]
    runs = _core.prepare(_core.Kind.RUNS, np.vstack(each), np.cumsum([0, *map(len, each)]), 5)
    assert (runs.xyxy == gk.mask_to_xyxy(masks, "exclusive")).all()
    assert (runs.area == masks.sum(axis=(1, 2))).all()
    found = np.zeros((12, 12))
    _core.matrix(runs, runs, _geometry.divisor(metric), found)
    assert (found == oracles.matrix(oracles.mask_overlap, masks, masks, metric)).all()


def test_runs_may_each_have_their_own_height():
    rng = np.random.default_rng(0)
    masks = [rng.random(rng.integers(1, 9, 2)) < share for share in (0.3, 0, 0.2, 1, 0.3)]
    each, heights = [from_mask(mask) for mask in masks], np.array([len(mask) for mask in masks])
    offsets = np.cumsum([0, *map(len, each)], dtype=np.int64)
    runs = _core.prepare(_core.Kind.RUNS, np.concatenate(each), offsets, heights)
    for extent, mask in zip(runs.extents.tolist(), masks, strict=True):
        y, x = mask.nonzero()
        expected = [x.min(), y.min(), x.max() + 1, y.max() + 1, len(x)] if len(x) else [0] * 5
        assert extent == expected


def test_a_caller_may_lower_the_limit_on_pairs():
    pile = _core.prepare(_core.Kind.BOXES, np.tile([0.0, 0, 1, 1], (200, 1)))
    assert len(_core.pairs(pile, pile, _core.Divisor.UNION, 0, most=40_000)[0]) == 40_000
    with pytest.raises(_core.TooManyPairsError, match="39,999 pairs"):
        _core.pairs(pile, pile, _core.Divisor.UNION, 0, most=39_999)


def test_more_pairs_than_are_held_at_first_all_come():
    """They are counted first, and then found again."""
    i, j, overlaps = gk.box_iou_pairs(np.tile([0.0, 0, 1, 1], (4100, 1)))
    assert len(i) == 4100 * 4099 // 2 > 2**23 and (overlaps == 1).all()
    assert (i < j).all() and (np.diff(i * 4100 + j) > 0).all()


def test_the_advice_for_too_many_pairs_names_the_callers_own_argument(monkeypatch):
    monkeypatch.setattr("geomkit._core.threads.MAX_PAIRS", 1000)
    pile = gk.Detections(np.tile([0.0, 0, 1, 1], (300, 1)))
    with pytest.raises(ValueError, match=r"^[^`]*`iou_threshold`\.$"):
        gk.match_detections(pile, pile, class_agnostic=True)
    with pytest.raises(ValueError, match=r"^[^`]*`min_overlap`\.$"):
        gk.box_iou_pairs(pile.xyxy)
