"""The compiled loops of `decode_yolo` against their twins, and against input meant to trip them.

CI runs this file once more under AddressSanitizer and UBSan, so it imports no heavy peer.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geomkit import _core
from tests.test_backends import compiled, same_bits

SEEDS = st.integers(0, 2**32)
ODD = [np.nan, np.inf, -np.inf, -0.0, -1e-7, -(2.0**-6), -0.016, 1e-45, 0.25, 3e38]


@given(SEEDS, st.sampled_from([0, 1, 7, 8, 33, 525]), st.integers(1, 25), st.integers(0, 3))
def test_pick_anchors(seed, anchors, classes, extras):
    rng = np.random.default_rng(seed)
    output = rng.integers(0, 9, (4 + classes + extras, anchors)).astype(np.float32) / 8  # with ties
    output *= rng.uniform(size=output.shape) < rng.choice([0.05, 1])
    is_odd = rng.uniform(size=output.shape) < rng.choice([0, 0.02, 0.9])
    output[is_odd] = rng.choice(ODD, is_odd.sum())
    for threshold in (0.0, 0.25, 1.0):
        same_bits(lambda t=threshold: _core.pick_anchors(output, classes, t))


def mask_arguments(seed):
    rng = np.random.default_rng(seed)
    planes, cells, pixels = rng.integers(1, 34), rng.integers(1, 30, 2), rng.integers(1, 90, 2)
    prototypes = rng.normal(size=(planes, *cells[::-1])) * rng.choice([1, 1e-42, 1e36])
    coefficients = rng.normal(size=(6, planes)).astype(np.float32).astype(float)
    if seed % 2:  # logits of exactly 0
        prototypes, coefficients = np.sign(prototypes), coefficients.round()
    windows = np.sort(rng.integers(0, pixels + 1, (6, 2, 2)), axis=1).reshape(6, 4)
    windows[0], windows[1] = (0, 0, *pixels), windows[1, ::-1].clip(0, pixels.min())
    across, down = (
        np.sort(rng.uniform(-1, count, length).round(rng.choice([0, 1, 17]))).clip(0, count - 1)
        for count, length in zip(cells, pixels, strict=True)
    )
    return [prototypes.astype(np.float32), coefficients, windows, across, down]


@given(SEEDS, st.sampled_from([0, 1, 6]))
def test_draw_masks(seed, count):
    prototypes, coefficients, windows, *positions = mask_arguments(seed)
    same_bits(
        lambda: _core.draw_masks(prototypes, coefficients[:count], windows[:count], *positions)
    )


@given(SEEDS, st.integers(0, 4))
def test_any_value_leaves_the_spans_on_the_image(seed, spoiled):
    arguments, rng = mask_arguments(seed), np.random.default_rng(seed)
    values = arguments[spoiled].reshape(-1)
    odd = [-1, 2**62, -(2**63), 91] if values.dtype.kind == "i" else [*ODD, 5, 29]
    values[rng.integers(0, len(values), 5)] = rng.choice(odd, 5)
    count, spans, offsets = compiled.draw_masks(*arguments, 6 * 90 * 45)
    assert offsets[-1] == count and (spans[:count, 0] < spans[:count, 1]).all()
    assert (
        0
        <= spans[:count].min(initial=0)
        <= spans[:count].max(initial=0)
        <= len(arguments[3]) * len(arguments[4])
    )


def test_malformed_arguments_are_refused():
    output = np.zeros((6, 9), np.float32)
    for arguments in [(output, 0), (output, 3), (output[0], 1), (output.astype(float), 1)]:
        with pytest.raises(ValueError, match="malformed"):
            compiled.pick_anchors(*arguments, 0.5)
    prototypes, coefficients, *rest = mask_arguments(0)
    for first in [(prototypes[:, :0], coefficients), (prototypes, coefficients[1:])]:
        with pytest.raises(ValueError, match="malformed"):
            compiled.draw_masks(*first, *rest, 100)
