import pickle
from dataclasses import astuple

import numpy as np
import pytest
import supervision as sv
from hypothesis import given
from hypothesis import strategies as st
from supervision.geometry.core import Vector

import geomkit as gk

numbers = st.integers(-99, 99) | st.floats(-1e6, 1e6)


@given(st.tuples(*[numbers] * 4), st.integers(-9, 9))
def test_rectangles_equal_supervisions(xyxy, padding):
    def shown(kind):
        rect = kind.from_xyxy(xyxy).pad(padding)
        return [*map(astuple, (rect, rect.top_left, rect.bottom_right)), rect.as_xyxy_int_tuple()]

    assert shown(gk.Rect) == shown(sv.Rect)


@given(st.tuples(*[st.tuples(numbers, numbers)] * 3))
def test_vectors_equal_supervisions(points):
    def shown(kind, point):
        start, end, other = (point(*xy) for xy in points)
        line = kind(start, end)
        return [line.magnitude, *astuple(line.center), line.cross_product(other)]

    assert shown(gk.Vector, gk.Point) == pytest.approx(shown(Vector, sv.Point))


@pytest.mark.parametrize("value", [gk.Rect(1, 2, 3, 4), gk.Vector(gk.Point(0, 1), gk.Point(2, 3))])
def test_pickles_load_unless_they_lack_a_field(value):
    stored = pickle.dumps(value)
    assert pickle.loads(stored) == value
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(stored.replace(b"width", b"wodth").replace(b"start", b"stort"))


@pytest.mark.parametrize("kind", [np.uint8, np.int16, np.uint16, np.int32, np.uint64, np.float16])
def test_small_numbers_do_not_overflow(kind):
    scale = {np.uint8: 1, np.int32: 2**23}.get(kind, 128)

    def shown(number):
        a, b, c, d = (number(value * scale) for value in (240, 250, 90, 50))
        line, rect = gk.Vector(gk.Point(a, b), gk.Point(c, d)), gk.Rect(d, c, a, b)
        measures = line.magnitude, line.center, line.cross_product(gk.Point(d, a))
        return *measures, rect.bottom_right, rect.pad(c), gk.Rect.from_xyxy((a, b, c, d))

    assert shown(kind) == shown(int) and shown(kind)[0] == 250 * scale
