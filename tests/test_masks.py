import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import cdist

import geomkit as gk
from tests.support import random_input


@given(random_input.rngs, st.sampled_from([0.05, 0.3, 0.5]), st.sampled_from([4, 8]))
def test_segments_within_the_distance_stay(rng, density, connectivity):
    mask = rng.random(rng.integers(1, 25, 2)) < density
    mask[rng.integers(len(mask)), :3] = True
    labels, count = ndimage.label(mask, np.ones((3, 3)) if connectivity == 8 else None)
    largest = gk.filter_segments_by_distance(mask, 0, connectivity=connectivity)
    assert largest.sum() == np.bincount(labels[mask]).max()
    gaps = [cdist(np.argwhere(labels == k + 1), np.argwhere(largest)).min() for k in range(count)]
    gap = rng.choice(gaps)
    for limit in (gap, np.nextafter(gap, 0), rng.uniform(0, 9), math.inf):
        kept = gk.filter_segments_by_distance(mask, limit, connectivity=connectivity)
        assert np.array_equal(kept, np.append(False, np.less_equal(gaps, limit))[labels])


@pytest.mark.parametrize("gap", [2500, 4500, 65_536, 100_000])
@pytest.mark.parametrize("turns", range(4))
def test_distances_are_exact_at_any_size(gap, turns):
    mask = np.zeros((2, gap + 2), bool)
    mask[0, :2] = mask[1, -1] = True
    mask = np.rot90(mask, turns)
    assert gk.filter_segments_by_distance(mask, gap).sum() == 2
    assert gk.filter_segments_by_distance(mask, math.sqrt(gap**2 + 1)).sum() == 3


@given(random_input.rngs, st.sampled_from([0, 0.4, 0.6, 0.9, 1]))
def test_a_hole_is_what_filling_fills(rng, density):
    mask = rng.random(rng.integers(1, 8, 2)) < density
    assert gk.contains_holes(mask) is bool((ndimage.binary_fill_holes(mask) != mask).any())


@pytest.mark.parametrize("holed", [False, True])
def test_a_hole_among_thousands_of_notches(holed):
    mask = np.add(*np.indices((200, 200))) % 4 < 2
    mask[0] = True
    mask[:, 0] = holed
    assert gk.contains_holes(mask) is bool((ndimage.binary_fill_holes(mask) != mask).any()) is holed


@pytest.mark.parametrize("height, width", [(1080, 1920), (1, 70_000), (70_000, 1)])
def test_centroids_need_more_than_32_bits(height, width):
    masks = np.ones((1, height, width), bool)
    for stack in (masks, gk.CompactMask.from_crops(masks, [[0, 0]], (height, width))):
        assert gk.calculate_masks_centroids(stack).tolist() == [[width // 2, height // 2]]


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
@pytest.mark.parametrize("gap", [46_341, 65_536])
def test_squared_gaps_need_more_than_32_bits(gap, turn):
    mask = np.zeros((1, gap + 2), bool)
    mask[0, [0, 1, -1]] = True
    kept = [gk.filter_segments_by_distance(turn(mask), limit).sum() for limit in (9, gap - 1, gap)]
    assert kept == [2, 2, 3]


def test_a_mask_whose_background_is_masked_is_read():
    mask = np.pad(np.ones((3, 4), np.uint8), 2)
    hidden = np.ma.masked_equal(mask, 0)
    for call in (
        gk.mask_to_rle,
        gk.mask_to_polygons,
        gk.mask_to_polygon_groups,
        gk.mask_to_roi,
        gk.contains_holes,
        gk.contains_multiple_segments,
        gk.filter_segments_by_distance,
        lambda one: gk.mask_to_xyxy(one[None]),
        lambda one: gk.calculate_masks_centroids([one]),
        lambda one: gk.move_masks(one[None], (1, 1), (9, 9)),
        lambda one: gk.CompactMask.from_crops([one], [[0, 0]], (9, 9)).to_dense(),
    ):
        assert repr(call(hidden)) == repr(call(mask))
