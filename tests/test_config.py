import numpy as np
import pytest
import supervision.config

import geomkit as gk

SQUARE = np.array([[0, 0], [4, 0], [4, 4], [0, 4]])


@pytest.mark.parametrize("name", sorted(set(gk.config.__all__) & set(dir(supervision.config))))
def test_keys_equal_supervisions(name):
    assert getattr(gk.config, name) == getattr(supervision.config, name)


@pytest.mark.parametrize("key", [gk.config.ORIENTED_BOX_COORDINATES, gk.config.POLYGON_DATA_FIELD])
def test_shapes_under_these_keys_are_measured(key):
    assert gk.Detections(np.array([[0, 0, 9, 9]]), data={key: SQUARE[None]}).area.tolist() == [16]


def test_a_programs_own_polygon_column_stays_plain_data():
    found = gk.Detections(np.array([[0, 0, 9, 9]]), data={"polygon": [SQUARE]}).translate((5, 5))
    assert found.area.tolist() == [81] and np.array_equal(found["polygon"], [SQUARE])
