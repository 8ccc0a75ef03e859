import numpy as np
import pytest
import supervision as sv
from hypothesis import given

import geomkit as gk
from tests.support import oracles, random_input, suppression_scenes


@pytest.mark.parametrize("kind", suppression_scenes.KINDS)
@given(random_input.rngs, random_input.metrics, random_input.thresholds)
def test_nmm_equals_the_sequential_loop(kind, rng, metric, threshold):
    arguments, overlaps, scores, classes = suppression_scenes.lattice_scene(kind, rng, metric)

    def overlap_with(group, row):
        if kind == "mask":
            return oracles.mask_overlap(arguments[1][group].any(axis=0), arguments[1][row], metric)
        return overlaps[group[0], row]

    groups = getattr(gk, f"{kind}_non_max_merge")(*arguments, threshold, overlap_metric=metric)
    assert groups == oracles.nmm(overlap_with, scores, classes, threshold, grow=kind == "mask")


@pytest.mark.parametrize("layout", suppression_scenes.LAYOUTS)
def test_awkward_layouts(layout):
    arguments, overlaps, scores, classes = suppression_scenes.awkward_scene(layout)
    for threshold in (0.3, 0.85):
        groups = oracles.nmm(lambda g, r: overlaps[g[0], r], scores, classes, threshold, False)
        assert gk.oriented_box_non_max_merge(*arguments, threshold) == groups


def test_a_long_chain_merges_in_twos():
    assert (
        gk.box_non_max_merge(suppression_scenes.chain(), 0.3)
        == np.arange(20_000).reshape(-1, 2).tolist()
    )


@pytest.mark.parametrize("metric", ["IOU", "IOS"])
def test_stacked_slanted_boxes_without_area_stay_apart(metric):
    groups = gk.oriented_box_non_max_merge(
        *suppression_scenes.stacked_without_area(10_000), 0, metric
    )
    assert groups == [[row] for row in range(9998)] + [[9998, 9999]]


@pytest.mark.parametrize("metric", ["IOU", "IOS"])
def test_a_jittered_parking_lot_equals_supervision(metric):
    rows, quads = suppression_scenes.parking_lot()
    groups = gk.oriented_box_non_max_merge(rows, quads, 0.6, metric)
    assert len(groups) < len(rows)
    assert groups == sv.oriented_box_non_max_merge(rows, quads, 0.6, metric)
