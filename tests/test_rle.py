from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

import geomkit as gk
from geomkit._core import reference
from tests.support import random_input


def check(mask):
    text = coco_mask.encode(np.asfortranarray(mask, dtype=np.uint8))["counts"]
    assert gk.mask_to_rle(mask, compressed=True) == text.decode()
    for rle in (text, text.decode(), gk.mask_to_rle(mask)):
        assert np.array_equal(gk.rle_to_mask(rle, mask.shape[::-1]), mask)
        assert np.array_equal(gk.rle_to_mask({"size": mask.shape, "counts": rle}), mask)


def test_real_masks_equal_pycocotools(coco_masks):
    for mask in coco_masks[::6] + coco_masks[-9:]:  # the last are crowds, with the most runs
        check(mask)


@given(
    random_input.rngs, st.integers(1, 9), st.integers(1, 9), st.sampled_from([0, 0.1, 0.5, 0.9, 1])
)
def test_small_masks(rng, height, width, density):
    mask = rng.random((height, width)) < density
    lengths = [len(list(run)) for _, run in groupby(mask.T.flat)]
    assert gk.mask_to_rle(mask) == [0] * int(mask[0, 0]) + lengths
    check(mask)


@given(random_input.rngs, st.text(max_size=20))
def test_a_damaged_string_gives_a_mask_or_a_value_error(rng, anything):
    text = gk.mask_to_rle(rng.random((9, 7)) < 0.3, compressed=True)
    plausible = ["".join(rng.choice(list("0123Oo`P"), size)) for size in [0, 1, 1, 2, 3, 20] * 3]
    for inserted in [anything, *plausible]:
        at, cut = rng.integers([41, 4])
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
        pytest.param("0" * 10**6 + "5", id="huge"),
        {"counts": [4]},
    ],
)
def test_impossible_counts_are_refused(rle):
    with pytest.raises(ValueError, match="`rle`"):
        gk.rle_to_mask(rle, (2, 2))


@pytest.mark.parametrize("size", [[2, 3], [-3, -2], [1.5, 4], [6], [2**31, 2**33], [np.nan, 2]])
def test_a_wrong_size_is_refused(size):
    assert gk.rle_to_mask({"size": [3, 2], "counts": [6]}, (2, 3)).shape == (3, 2)
    with pytest.raises(ValueError, match=r'`rle\["size"\]`'):
        gk.rle_to_mask({"size": size, "counts": [6]}, (2, 3))


def test_bare_counts_need_a_resolution():
    with pytest.raises(TypeError, match="`resolution_wh`"):
        gk.rle_to_mask([6])


@given(random_input.rngs, st.sampled_from([0, 0.5, 1]))
def test_many_masks_decode_at_once(rng, compressed):
    """Runs of length 0 included."""
    lists = [rng.choice([0, 1, 2, 40, 3000], rng.integers(0, 9)) for _ in range(rng.integers(9))]
    lists = [np.append(lengths, 30_000 - lengths.sum()) for lengths in lists]
    rles = [
        reference.compress(lengths) if rng.random() < compressed else lengths for lengths in lists
    ]
    dicts = [{"size": [30_000, 1], "counts": rle} for rle in rles]
    masks = gk.CompactMask.from_coco_rle(dicts, image_shape=(30_000, 1))
    for mask, lengths in zip(masks, lists, strict=True):
        assert np.array_equal(mask[:, 0], (np.arange(len(lengths)) % 2 == 1).repeat(lengths))


@given(random_input.rngs, st.integers(0, 399))
def test_a_damaged_mask_among_many_is_named(rng, row):
    rles = ["1" * 3 + "0" * 97] * 400
    rles[row] = [
        rles[row] + "P",
        "o" * 7 + rles[row],
        rles[row][:50] + "~",
        rng.integers(48, 112, 90).astype(np.uint8).tobytes(),
        "oooooo?" * 99,
        rng.integers(-(2**63), 2**63, 5),
        [2**62] * 4 + [100],
    ][rng.integers(7)]
    with pytest.raises(ValueError, match=rf"`rles\[{row}\]`"):
        gk.CompactMask.from_coco_rle([{"size": [10, 10], "counts": rle} for rle in rles])


@pytest.mark.parametrize("form", [list, tuple, np.array, lambda c: reference.compress(np.int64(c))])
def test_any_number_of_empty_runs_is_read(form):
    rle, expected = form([1, 3] + [0] * 1100), [[False, True], [True, True]]
    assert gk.rle_to_mask(rle, (2, 2)).tolist() == expected
    assert gk.CompactMask([rle], [[2, 2]], [[0, 0]], (2, 2))[0].tolist() == expected
    assert gk.CompactMask.from_coco_rle([{"size": [2, 2], "counts": rle}])[0].tolist() == expected
