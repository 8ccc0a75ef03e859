import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import geomkit as gk
from tests import generate


def check_round_trip(mask, **options):
    """Every pixel comes back, and any new one lies on a seam."""
    groups = gk.mask_to_polygon_groups(mask)
    assert len(groups) == ndimage.label(mask, np.ones((3, 3)))[1]
    rings = [ring for group in groups for ring in group]
    assert len(rings) - len(groups) == ndimage.label(np.pad(~mask, 1, constant_values=1))[1] - 1
    merged = gk.merge_multi_segment(rings, **options)
    again = gk.polygon_to_mask(merged, mask.shape[::-1]).astype(bool)
    assert again[mask].all()

    def edges(ring):
        return set(map(tuple, np.hstack([ring, np.roll(ring, -1, axis=0)]).tolist()))

    own = set().union(*map(edges, rings), *(edges(ring[::-1]) for ring in rings))
    seams = shapely.MultiLineString([np.reshape(edge, (2, 2)) for edge in edges(merged) - own])
    added = shapely.points(np.argwhere(again & ~mask)[:, ::-1])
    assert (shapely.distance(added, seams) < 1).all()


def test_real_masks_survive(coco_masks):
    for mask in coco_masks:
        check_round_trip(mask, orient=True, shortest_seams=True)


@given(generate.rngs, st.sampled_from([0, 1, 2]), st.booleans(), st.booleans())
def test_noise_survives(rng, blur, orient, shortest):
    mask = ndimage.gaussian_filter(rng.normal(size=(23, 31)), blur) > 0
    check_round_trip(mask, orient=orient, shortest_seams=shortest)


def test_an_island_in_a_hole_is_its_own_component():
    mask = np.hypot(*(np.indices((61, 61)) - 30)) % 12 < 6
    mask &= np.hypot(*(np.indices((61, 61)) - 30)) < 30
    groups = gk.mask_to_polygon_groups(mask)
    assert sorted(map(len, groups)) == [1, 2, 2]
    area = sum(cv2.contourArea(g[0]) - sum(map(cv2.contourArea, g[1:])) for g in groups)
    rings = [ring[::-1] if k % 2 else ring for k, group in enumerate(groups) for ring in group]
    assert gk.polygon_area(gk.merge_multi_segment(rings, orient=True)) == area
    check_round_trip(mask)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 3)])
def test_a_blank_mask_has_no_outline(shape):
    blank = np.zeros(shape, bool)
    assert gk.mask_to_polygon_groups(blank) == gk.mask_to_polygons(blank) == []


def test_a_far_vertex_is_refused_not_wrapped():
    with pytest.raises(ValueError, match=r"`polygon` row 1 .* 2\*\*24"):
        gk.polygon_to_mask([[0, 0], [2**32, 0], [0, 5]], (8, 8))
