"""What `test_drop_in.py` cannot compare with supervision."""

from fractions import Fraction

import numpy as np
import pytest

import geomkit as gk


@pytest.mark.parametrize("dtype", ["<f2", ">f2"])
def test_float16_is_denormalized_into_float32(dtype):
    boxes = np.array([[0.1, 0.3, 0.9, 1]], dtype)
    exact = [
        Fraction(x) * size for x, size in zip(boxes[0].tolist(), [7680, 70_000] * 2, strict=True)
    ]
    pixels = gk.denormalize_boxes(boxes, (7680, 70_000))
    assert pixels.dtype == np.float32
    assert pixels[0].tolist() == pytest.approx(exact, rel=2**-24)


def test_xcycarh_goes_back_to_the_boxes_that_it_came_from():
    low, size = np.random.default_rng(0).uniform(1, 99, (2, 50, 2))
    boxes = np.hstack([low, low + size])
    np.testing.assert_allclose(gk.xcycarh_to_xyxy(gk.xyxy_to_xcycarh(boxes)), boxes)
