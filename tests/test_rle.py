from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

import geomkit as gk
from tests import generate


def check(mask):
    text = coco_mask.encode(np.asfortranarray(mask, dtype=np.uint8))["counts"]
    assert gk.mask_to_rle(mask, compressed=True) == text.decode()
    for rle in (text, text.decode(), gk.mask_to_rle(mask)):
        assert np.array_equal(gk.rle_to_mask(rle, mask.shape[::-1]), mask)


def test_real_masks_equal_pycocotools(coco_masks):
    for mask in coco_masks:
        check(mask)


@given(generate.rngs, st.integers(1, 9), st.integers(1, 9), st.sampled_from([0, 0.1, 0.5, 0.9, 1]))
def test_small_masks(rng, height, width, density):
    mask = rng.random((height, width)) < density
    runs = [len(list(run)) for _, run in groupby(mask.T.flat)]
    assert gk.mask_to_rle(mask) == [0] * int(mask[0, 0]) + runs
    check(mask)


@settings(max_examples=500)
@given(
    generate.rngs,
    st.integers(0, 40),
    st.integers(0, 3),
    st.text(max_size=20) | st.text("0123Oo`P", max_size=20),
)
def test_a_damaged_string_gives_a_mask_or_a_value_error(rng, at, cut, inserted):
    text = gk.mask_to_rle(rng.random((9, 7)) < 0.3, compressed=True)
    damaged = text[:at] + inserted + text[at + cut :]
    try:
        mask = gk.rle_to_mask(damaged, (7, 9))
    except ValueError as error:
        assert "`rle`" in str(error)
    else:
        assert (mask == coco_mask.decode({"size": [9, 7], "counts": damaged})).all()


@pytest.mark.parametrize(
    "rle",
    [
        [5, -1],
        [1.5, 2.5],
        [3],
        [2**63 - 1, 2**63 - 1, 6],
        [10**12],
        [10**30],
        "o" * 99 + "0",
        "P",
        "\ud800",
        b"\xff",
        "",
    ],
)
def test_impossible_counts_are_refused(rle):
    with pytest.raises(ValueError, match="`rle`"):
        gk.rle_to_mask(rle, (2, 2))
