"""The operations on masks, on both backends and against plain loops.

CI runs this file once more under AddressSanitizer and UBSan, so it imports no heavy peer.
"""

from functools import partial
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import geomkit as gk
from geomkit import _core
from tests.support.backends import on_both
from tests.support.random_input import rngs

LAYOUTS = st.sampled_from(
    [
        np.ascontiguousarray,
        np.asfortranarray,
        lambda mask: np.pad(mask, 3, constant_values=True)[3:-3, 3:-3],
        lambda mask: mask[::-1].copy()[::-1],
        lambda mask: np.asfortranarray(mask[:, ::-1])[:, ::-1],
        lambda mask: mask.repeat(2, axis=1)[:, ::2],
        lambda mask: (mask * (np.indices(mask.shape).sum(0) % 255 + 1)).astype(np.uint8).view(bool),
    ]
)


def any_mask(rng):
    """Blank, full, noisy or blocky, with sides around the lengths that C compares at once."""
    height, width = rng.choice([0, 1, 2, 7, 8, 9, 33, 41, 75], 2)
    block = rng.choice([1, 5, 40])
    coarse = rng.random((height // block + 1, width // block + 1)) < rng.choice([0, 0.03, 0.5, 1])
    return coarse.repeat(block, axis=0).repeat(block, axis=1)[:height, :width]


def spans_of(mask):
    spans, position = [], 0
    for is_set, run in groupby(mask.T.ravel().tolist()):
        start, position = position, position + len(list(run))
        spans += [[start, position]] * is_set
    return spans


@given(rngs, LAYOUTS)
def test_bounds(rng, layout):
    mask = any_mask(rng)
    y, x = mask.nonzero()
    expected = (x.min(), y.min(), x.max() + 1, y.max() + 1) if len(x) else (0, 0, 0, 0)
    assert on_both(lambda: _core.bounds(layout(mask))) == (expected, expected)


@given(rngs, LAYOUTS)
def test_scanning_and_painting_a_part_of_a_canvas(rng, layout):
    mask, (left, top, below) = any_mask(rng), rng.choice([0, 0, 3], 3).tolist()
    canvas = np.pad(mask, [(top, below), (left, 0)])

    def there_and_back():
        spans, painted = (
            _core.scan(layout(mask), left, top, len(canvas)),
            np.zeros(mask.shape, bool),
        )
        _core.paint(painted, spans, left, top, len(canvas))
        return spans, painted

    for spans, painted in on_both(there_and_back):
        assert (spans.dtype, spans.shape[1], spans.tolist()) == (np.int64, 2, spans_of(canvas))
        assert painted.tobytes() == mask.tobytes()


@given(rngs)
def test_painting_runs_of_no_length(rng):
    counts = np.diff([0, *np.sort(rng.choice([0, 4, 5, 6, 10, 19, 20], rng.integers(9))), 20])
    expected = (np.arange(len(counts)) % 2).repeat(counts).reshape(4, 5).T
    for painted in on_both(lambda: gk.rle_to_mask(counts, (4, 5))):
        assert painted.tolist() == expected.tolist()


@given(rngs)
def test_strings_at_the_limits_of_each_group_of_bits(rng):
    lengths = [2**bits + step for bits in (1, 4, 9, 14, 19, 24) for step in (-1, 0, 1, 2)]
    lists = [rng.choice(lengths, rng.integers(1, 12)) for _ in range(rng.integers(5))]
    for counts in lists:
        counts[0] *= rng.integers(2)
    own = [counts.cumsum()[: len(counts) // 2 * 2].reshape(-1, 2) for counts in lists]
    spans = np.concatenate([np.empty((0, 2), np.int64), *own])
    offsets, sizes = np.cumsum([0, *map(len, own)]), np.int64([sum(each) for each in lists])
    ours, twin = on_both(lambda: _core.encode(spans, offsets, sizes))
    assert ours == twin
    decoded = _core.decode("".join(ours).encode(), np.cumsum([0, *map(len, ours)]), sizes, str)
    assert (decoded[0].tolist(), decoded[1].tolist()) == (spans.tolist(), offsets.tolist())


@given(rngs)
def test_moved_masks_stay_tidy(rng):
    crop, (left, top, below, dx, dy, spare) = any_mask(rng), rng.choice([0, 0, 2, 5], 6).tolist()
    crop = crop if crop.size else np.ones((1, 1), bool)
    height, width = crop.shape
    old = gk.CompactMask.from_crops([crop], [[left, top]], (top + height + below, left + width))
    expected = np.pad(crop, [(dy, spare), (dx, 0)])
    for new in on_both(lambda: old.with_offset(dx - left, dy - top, expected.shape)):
        assert new._runs.spans.tolist() == spans_of(expected)


def test_a_mask_that_takes_long_enough_for_other_threads_to_run():
    mask = np.random.default_rng(0).random((700, 900)) < 0.5
    for laid_out in (mask, np.asfortranarray(mask)):
        ours, twin = on_both(lambda laid_out=laid_out: gk.mask_to_rle(laid_out, compressed=True))
        assert ours == twin
        assert np.array_equal(gk.rle_to_mask(ours, (900, 700)), mask)


@pytest.mark.skipif(gk.backend() != "native", reason="it calls the compiled core")
@given(rngs)
def test_c_stays_within_its_arrays_whatever_the_spans(rng):
    from geomkit._core.native import compiled

    spans = rng.choice([-(2**63), -1, 0, 3, 17, 40, 2**63 - 1], (9, 2))
    guarded = np.zeros((3, 5, 4), bool)
    compiled.paint(guarded[1], spans, *rng.integers(-1, 7, 3).tolist())
    assert not guarded[::2].any()
    assert len(compiled.encode(spans, rng.integers(-1, 12, 4), spans[:3, 0].copy())) == 3
    with pytest.raises(ValueError):
        compiled.encode(spans, np.int64([0, 9]), np.int64([1, 1]))
    with pytest.raises(ValueError):
        compiled.scan(spans, 0, 0, 9)


@given(rngs, st.sampled_from([0, 0.2, 0.5]), st.sampled_from(["IOU", "IOS"]))
def test_fusion_of_masks(rng, threshold, metric):
    count = rng.choice([1, 2, 9, 40])
    masks = rng.random((count, rng.choice([1, 3, 9]), 4)) < rng.choice([0.1, 0.3, 0.7])
    scores = [
        rng.integers(0, 4, count) / 4,  # ties, and no weight at all
        rng.integers(1, 4, count) / 10,  # near ties
        0.5 ** rng.choice([0, 1, 41, 79, 200], count),  # in each of C's digits, and past them
        rng.random(count),
    ][rng.integers(4)]
    found = gk.Detections(gk.mask_to_xyxy(masks), masks, scores, rng.integers(0, 2, count))
    options = {"num_models": 9, "sources": rng.integers(0, 9, count)} if rng.integers(2) else {}
    arguments = threshold, bool(rng.integers(2)), metric
    for method in (found.fusion_groups, found.with_fusion):
        ours, twin = on_both(partial(method, *arguments, **options))
        assert ours == twin
