import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import scenes
from geomkit._pairs import Envelopes, Gate
from tests import generate

pytestmark = pytest.mark.usefixtures("every_path")


def envelopes(xyxy, group=None):
    columns = np.array(xyxy.T, dtype=float)
    return Envelopes(columns[:2], columns[2:], group)


def listed(gate):
    return sorted(pair for i, j in gate for pair in zip(i.tolist(), j.tolist(), strict=True))


@given(generate.rngs, st.integers(0, 60), st.integers(0, 60), st.integers(1, 4))
def test_each_overlapping_pair_comes_once(rng, count_a, count_b, groups):
    a, b = (generate.lattice_boxes(rng, n, 12) + [0, 0, 1, 1] for n in (count_a, count_b))
    a[:2, 2:] += rng.integers(0, 30, a[:2, 2:].shape)
    group_a, group_b = rng.integers(0, groups, count_a), rng.integers(0, groups, count_b)

    def naive(p, p_group, q, q_group):
        return [
            (i, j)
            for i, j in np.ndindex(len(p), len(q))
            if p_group[i] == q_group[j] and all(p[i, :2] < q[j, 2:]) and all(q[j, :2] < p[i, 2:])
        ]

    first, second = envelopes(a, group_a), envelopes(b, group_b)
    assert listed(Gate(first, second)) == naive(a, group_a, b, group_b)
    assert listed(Gate(first)) == [(i, j) for i, j in naive(a, group_a, a, group_a) if i < j]


@pytest.mark.parametrize("layout", scenes.LAYOUTS)
def test_candidates_stay_linear_on_awkward_layouts(layout):
    boxes, _, classes = scenes.LAYOUTS[layout](20_000)
    assert Gate(envelopes(scenes.envelopes(boxes), classes)).work < 40 * len(boxes)


@pytest.mark.parametrize("count", [150, 151, 251, 1024, 1025, 2048, 2049])
@pytest.mark.parametrize("scene", [scenes.scatter, scenes.clusters])
def test_sizes_on_both_sides_of_each_cutoff(scene, count):
    a, b = (scenes.envelopes(scene(count + 9, seed))[:count] for seed in (0, 1))

    def meet(p, q):
        return ((p[:, None, :2] < q[:, 2:]) & (q[:, :2] < p[:, None, 2:])).all(axis=2)

    alone, between = np.argwhere(np.triu(meet(a, a), 1)), np.argwhere(meet(a, b))
    np.testing.assert_array_equal(listed(Gate(envelopes(a))), alone)
    np.testing.assert_array_equal(listed(Gate(envelopes(a), envelopes(b))), between)


@pytest.mark.parametrize("count", [700, 2000])
def test_a_pile_comes_in_bounded_batches(count):
    sizes = [len(i) for i, _ in Gate(envelopes(scenes.envelopes(scenes.pile(count))))]
    assert sum(sizes) > 0.99 * count * (count - 1) / 2
    assert max(sizes) < 40_000
