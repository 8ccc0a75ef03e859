import pickle
from enum import Enum

import numpy as np
import pytest
import supervision as sv
import supervision.metrics

import geomkit as gk


@pytest.mark.parametrize("name", gk.options.__all__)
def test_members_equal_their_namesakes_in_supervision(name):
    ours, theirs = getattr(gk, name), getattr(sv, name, None) or getattr(sv.metrics, name)
    for mine in ours:
        for other in theirs:
            same = mine.name == other.name
            assert (mine == other, other == mine, mine != other) == (same, same, not same)
        assert mine.name == "POLYGONS" or hash(mine) == hash(theirs[mine.name])
        assert mine not in (mine.name, mine.value, Enum("Another", [mine.name])[mine.name])
        assert pickle.loads(pickle.dumps(mine)) is mine


@pytest.mark.parametrize("name", ["CENTER", "TOP_LEFT", "BOTTOM_CENTER"])
def test_supervision_draws_labels_at_our_positions(name):
    found = sv.Detections(np.array([[30, 40, 70, 60]]), class_id=np.array([0]))
    ours, theirs = (
        sv.LabelAnnotator(text_position=library.Position[name]).annotate(
            np.zeros((99, 99, 3), np.uint8), found
        )
        for library in (gk, sv)
    )
    assert ours.any() and (ours == theirs).all()
