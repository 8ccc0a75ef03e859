import pickle
from dataclasses import astuple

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
